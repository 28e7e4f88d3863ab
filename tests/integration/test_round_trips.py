"""Round trips decide the fleet's speed, so a new one must be added on purpose."""

from contextlib import closing

from redis.connection import AbstractConnection
from sqlalchemy import event

from shiftboss.store.pipeline import Pipeline
from tests.support.by_hand import ByHand

# For the standard job, from its submission to its answer. Lower them when a change saves some.
# Polls, heartbeats and a process's fetch of each message are not counted.
MOST_STATEMENTS = 151
MOST_SQL_TRIPS = 67
MOST_REDIS_TRIPS = 24
OF_SUBTASKS = [f"{kind}:t{n}:1" for kind in ("attempt", "validate") for n in (1, 2, 3)]
STEPS = ["plan", *OF_SUBTASKS, "synthesize"]


def test_standard_job_takes_no_more_round_trips_than_it_did(new_fleet, postgres, monkeypatch):
    sql_trips, redis_trips = [], []
    send, exchange = AbstractConnection.send_packed_command, Pipeline._exchange

    def counted_send(connection, command, *rest, **options):
        redis_trips.append(b"".join(command))
        return send(connection, command, *rest, **options)

    def counted_exchange(pipeline, queued):
        sql_trips.append([compiled.sql.decode() for compiled, *_ in queued])
        return exchange(pipeline, queued)

    with closing(ByHand(new_fleet(fleet={"database_url": postgres.new_database()}))) as hand:
        hand.finish(hand.start("Open the connections and load the scripts. [[job=first]]"))
        monkeypatch.setattr(AbstractConnection, "send_packed_command", counted_send)
        monkeypatch.setattr(Pipeline, "_exchange", counted_exchange)
        event.listen(
            hand.services.db.engine, "before_cursor_execute", lambda *e: sql_trips.append([e[2]])
        )
        id = hand.start("Compare. [[job=counted]]")
        for name in STEPS:
            hand.deliver(id, name)
        monkeypatch.undo()
        job = hand.finish(id)

    statements = [statement for trip in sql_trips for statement in trip]
    assert (job.status, job.cost.calls) == ("succeeded", 8)
    assert sum(b"EVALSHA" in trip for trip in redis_trips) == 2 * 8, "a hold and a settle a call"
    assert statements.count("COMMIT") == 2 + 8, "submission, admission, and one for each call"
    assert len(statements) <= MOST_STATEMENTS, "\n".join(statements)
    assert len(sql_trips) <= MOST_SQL_TRIPS
    assert len(redis_trips) <= MOST_REDIS_TRIPS
