"""Write this version's databases for `test_old_databases.py`, once for each release:

    .venv/bin/python -m tests.compatibility.write_database

The fleet's own code writes every row. Steps are delivered by hand, so that they stop at known
places. Each database is kept as SQL text, beside what the API said about it.
"""

import json
import re
import sqlite3
import subprocess
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from shiftboss.store import keys, totals
from shiftboss.store.fleet import report_gone
from shiftboss.util import crash_points
from shiftboss_orchestrator.admission import Admission
from tests.support.bench import agent
from tests.support.by_hand import ByHand
from tests.support.fleet import Fleet, merged, team_settings
from tests.support.meter import Meter
from tests.support.servers import PostgresServer, RedisServer, postgres_programs
from tests.support.stage import subtask

DATABASES = Path(__file__).with_name("databases")
SETTINGS = team_settings(
    None,
    agents=[
        agent("researcher"),
        agent("writer", validators=[{"min_words": 3}]),  # so its reply is saved before its check
        agent("treasurer", approval=True),
    ],
    budget={"day": {"max_cost_usd": 10}},
)
REQUESTS = {
    "succeeded": {
        "task": "Décris le café ☕. [[job=succeeded fan=2 shape=chain reject=1]]",
        "context": {"rows": [1, 2.5, None]},
        "metadata": {"row": 17},
        "output_schema": {"type": "object", "properties": {"text": {"type": "string"}}},
        "idempotency_key": "first",
    },
    "queued": {"task": "Wait your turn. [[job=queued fan=1]]", "idempotency_key": "second"},
    "cancelled": {"plan": [subtask("t1"), subtask("t2", after=["t1"])]},
    "saved": {"plan": [subtask("t1")]},
    "in_flight": {"plan": [subtask("t1")]},
    "unclaimed": {"plan": [subtask("t1")]},
    "waiting": {"plan": [subtask("t1", "treasurer")]},
}


class Death(BaseException):
    """Leaves a step as a killed process would."""


def die():
    raise Death


def fill(fleet, hand):
    """Returns the jobs' ids, by name."""
    ids = {}

    def submit(name, *, in_batch=False):
        request = {"task": f"Count the crates. [[job={name}]]"} | REQUESTS[name]
        if in_batch:
            batch = {"batch": "guide", "max_cost_usd": 5, "jobs": [request]}
            [job] = fleet.post("/v1/jobs/batch", batch)["jobs"]
        else:
            job = fleet.post("/v1/jobs", request)
        ids[name] = job["id"]

    def run(name, *steps, in_batch=False):
        submit(name, in_batch=in_batch)
        Admission(hand.services).admit()
        for step in steps:
            hand.deliver(ids[name], step)
        return ids[name]

    fleet.post("/v1/budget/set", {"period": "day", "max_cost_usd": 50})
    hand.finish(run("succeeded", in_batch=True))
    fleet.post(f"/v1/jobs/{run('cancelled', 'plan', 'attempt:t1:1', 'validate:t1:1')}/cancel")
    totals.catch_up(hand.db)
    hand.finish(run("waiting"))
    run("unclaimed", "plan", "attempt:t1:1")
    deaths = {"saved": "after_save_before_settle", "in_flight": "after_reply_before_save"}
    for name, point in deaths.items():
        id = run(name, "plan")
        with patch.dict(crash_points.armed, {point: die}), suppress(Death):
            hand.deliver(id, "attempt:t1:1")
    submit("queued", in_batch=True)
    return ids


def write(folder, meter, database_url):
    """Returns what the API says about the database, once it is filled."""
    with RedisServer(folder / "redis") as redis:
        servers = {
            "providers": {"meter": {"base_url": meter.url}},
            "fleet": {"redis_url": redis.url, "database_url": database_url, "lease_seconds": 10},
        }
        with Fleet(folder, merged(SETTINGS, servers)) as fleet, closing(ByHand(fleet)) as hand:
            with fleet.db.write() as conn, patch("secrets.token_hex", lambda size: "00" * size):
                key = keys.create(conn, "acme", admin=True)
            fleet.http.headers["Authorization"] = f"Bearer {key}"
            fleet.start("api")
            ids = fill(fleet, hand)
            with fleet.db.write() as conn:
                report_gone(conn, "by-hand")
            return {
                "settings": SETTINGS,
                "key": key,
                "jobs": {name: fleet.job(id) for name, id in ids.items()},
                "traces": {name: fleet.trace(id) for name, id in ids.items()},
                "approvals": fleet.get("/v1/approvals"),
                "batch": fleet.get("/v1/batches/guide"),
                "usage": fleet.get("/v1/usage", group_by="tenant,day,agent"),
            }


def dump_sqlite(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        return "\n".join(["PRAGMA journal_mode = WAL;", *connection.iterdump()])


def dump_postgresql(url):
    """Without comments, psql's commands and session settings, which depend on pg_dump's version."""
    options = ["--inserts", "--no-owner", "--no-privileges", "--encoding=UTF8"]
    dump = subprocess.check_output([postgres_programs() / "pg_dump", *options, url], text=True)
    return re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog\.set_config).*\n+", "", dump).rstrip()


def main():
    target = DATABASES / version("shiftboss")
    target.mkdir(parents=True)  # a release's files are never written twice
    with TemporaryDirectory() as name, Meter() as meter, PostgresServer(name) as postgres:
        kinds = {
            "sqlite": (f"sqlite:///{name}/shiftboss.db", dump_sqlite),
            "postgresql": (postgres.new_database(), dump_postgresql),
        }
        for kind, (url, dump) in kinds.items():
            said = write(Path(name) / kind, meter, url)
            (target / f"{kind}.json").write_text(json.dumps(said) + "\n")
            (target / f"{kind}.sql").write_text(dump(url) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
