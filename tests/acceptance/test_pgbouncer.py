"""A fleet behind a real PgBouncer, where each transaction may get another server session."""

import os
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.audit import audit
from tests.support.fleet import micro_usd
from tests.support.servers import PgBouncer, pgbouncer_program

CONNECTIONS, JOBS = 3, 24
LEFTOVERS = """
    SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
    UNION ALL SELECT statement FROM pg_prepared_statements
    UNION ALL SELECT 'advisory lock' FROM pg_locks
        WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION ALL SELECT pg_listening_channels()
"""


@pytest.fixture
def pgbouncer(tmp_path, postgres):
    if not pgbouncer_program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed.")
    with PgBouncer(tmp_path, postgres.new_database(), connections=CONNECTIONS) as pgbouncer:
        yield pgbouncer


def leftovers_by_session(url):
    """Transactions that are open at once hold every server session of the pool."""
    found = {}
    with ExitStack() as stack:
        for _ in range(CONNECTIONS):
            conn = stack.enter_context(psycopg.connect(url))
            [pid] = conn.execute("SELECT pg_backend_pid()").fetchone()
            found[pid] = conn.execute(LEFTOVERS).fetchall()
    return found


def test_fleet_works_through_pgbouncer_and_leaves_nothing_in_its_sessions(
    pgbouncer, new_fleet, meter
):
    sessions = leftovers_by_session(pgbouncer.url)
    fleet = new_fleet(fleet={"database_url": pgbouncer.url})
    upgrade = fleet.command("db", "upgrade")
    assert upgrade.returncode == 0, upgrade.stderr
    fleet.start()

    ids = [fleet.submit(f"Compare. [[job=j{n}]]") for n in range(JOBS)]
    jobs = [fleet.wait(id) for id in ids]

    assert [job["status"] for job in jobs] == ["succeeded"] * JOBS
    assert [len(meter.calls(job=f"j{n}")) for n in range(JOBS)] == [8] * JOBS
    assert sum(map(micro_usd, jobs)) == meter.bill()
    assert [fleet.stop(process) for process in fleet.processes] == [0, 0, 0]
    assert audit(fleet.db, fleet.settings.redis_url) == []
    assert "WARNING" not in fleet.log and "ERROR" not in fleet.log
    assert leftovers_by_session(pgbouncer.url) == {pid: [] for pid in sessions}
