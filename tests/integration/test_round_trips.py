"""Round trips decide the fleet's speed, so a new one must be added on purpose."""

import re
from contextlib import closing

import psycopg
import pytest
from redis.connection import AbstractConnection
from shiftboss.store.pipeline import Pipeline
from sqlalchemy import event

from tests.support.by_hand import ByHand

# For the standard job, from its submission to its answer. Lower them when a change saves some.
# Polls, heartbeats and a process's fetch of each message are not counted.
MOST_STATEMENTS = 143
MOST_SQL_TRIPS = 56
MOST_REDIS_TRIPS = 24
OF_SUBTASKS = [f"{kind}:t{n}:1" for kind in ("attempt", "validate") for n in (1, 2, 3)]
STEPS = ["plan", *OF_SUBTASKS, "synthesize"]


@pytest.fixture
def standard_job(new_fleet, postgres, monkeypatch):
    """Its database's address, and what it sent in each round trip to SQL and to Redis."""
    sql_trips, redis_trips = [], []
    send, exchange = AbstractConnection.send_packed_command, Pipeline._exchange

    def counted_send(connection, command, *rest, **options):
        redis_trips.append(b"".join(command))
        return send(connection, command, *rest, **options)

    def counted_exchange(pipeline, queued):
        sql_trips.append([compiled.sql.decode() for compiled, *_ in queued])
        return exchange(pipeline, queued)

    url = postgres.new_database()
    with closing(ByHand(new_fleet(fleet={"database_url": url}))) as hand:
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
    assert (job.status, job.cost.calls) == ("succeeded", 8)
    return url, sql_trips, redis_trips


def test_standard_job_takes_no_more_round_trips_than_it_did(standard_job):
    _, sql_trips, redis_trips = standard_job
    statements = [statement for trip in sql_trips for statement in trip]
    assert sum(b"EVALSHA" in trip for trip in redis_trips) == 2 * 8, "a hold and a settle a call"
    assert statements.count("COMMIT") == 2 + 8, "submission, admission, and one for each call"
    assert len(statements) <= MOST_STATEMENTS, "\n".join(statements)
    assert len(sql_trips) <= MOST_SQL_TRIPS
    assert len(redis_trips) <= MOST_REDIS_TRIPS


def test_no_statement_about_one_job_searches_those_of_a_status(standard_job):
    """PostgreSQL keeps a plan that it made while the tables were nearly empty."""
    url, sql_trips, _ = standard_job
    about_one = {sql for trip in sql_trips for sql in trip if re.search(r"[._]id = \$", sql)}
    assert len(about_one) > 10
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute("SET plan_cache_mode = force_generic_plan")
        for number, sql in enumerate(about_one):
            nulls = ", ".join(["NULL"] * len(set(re.findall(r"\$\d+", sql))))
            conn.execute(f"PREPARE p{number} AS {sql}")
            plan = str(conn.execute(f"EXPLAIN EXECUTE p{number}({nulls})").fetchall())
            assert not re.search("jobs_by_status|steps_by_state", plan), sql
