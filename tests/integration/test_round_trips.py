"""Round trips decide the fleet's speed, so a new one must be added on purpose."""

from contextlib import closing

from redis.connection import AbstractConnection
from sqlalchemy import event

from tests.support.by_hand import ByHand

# For the standard job, from its submission to its answer. Lower them when a change saves some.
# Polls, heartbeats and a process's fetch of each message are not counted.
MOST_STATEMENTS = 137
MOST_REDIS_TRIPS = 26


def test_standard_job_takes_no_more_round_trips_than_it_did(new_fleet, database_url, monkeypatch):
    statements, trips = [], []
    send = AbstractConnection.send_packed_command

    def counted_send(connection, command, *rest, **options):
        trips.append(b"".join(command))
        return send(connection, command, *rest, **options)

    with closing(ByHand(new_fleet(fleet={"database_url": database_url}))) as hand:
        hand.finish(hand.start("Open the connections and load the scripts. [[job=first]]"))
        monkeypatch.setattr(AbstractConnection, "send_packed_command", counted_send)
        event.listen(
            hand.services.db.engine, "before_cursor_execute", lambda *e: statements.append(e[2])
        )

        job = hand.finish(hand.start("Compare. [[job=counted]]"))

    assert (job.status, job.cost.calls) == ("succeeded", 8)
    assert sum(b"EVALSHA" in trip for trip in trips) == 2 * 8, "a hold and a settle for each call"
    assert statements.count("COMMIT") == 2 + 8, "submission, admission, and one for each call"
    assert len(statements) <= MOST_STATEMENTS, "\n".join(statements)
    assert len(trips) <= MOST_REDIS_TRIPS
