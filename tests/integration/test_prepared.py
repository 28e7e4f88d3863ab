"""Prepared statements behave alike on both databases, though one sends them late."""

from contextlib import closing

import pytest
from shiftboss.store.prepared import Prepared
from sqlalchemy import bindparam, exc, insert, select, text, update

from shiftboss.states import StepKind
from shiftboss.store import libpq, schema
from shiftboss.store.database import Database, DatabaseDown
from shiftboss.store.tables import configs
from tests.support.waiting import wait_for

ADD, ALL = Prepared(insert(configs)), Prepared(select(configs).order_by(configs.c.version))
CHANGE = Prepared(update(configs).where(configs.c.version == bindparam("which")))


@pytest.fixture
def db(database_url):
    with closing(Database(database_url, connections=1)) as db:
        schema.prepare(db, create=True)
        yield db


def stored(db):
    with db.read() as conn:
        return [tuple(row) for row in ALL.send(conn).rows]


def wait_for_end(admin, pid):
    alive = text(f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}")
    with admin.read() as conn:
        wait_for(lambda: not conn.scalar(alive), "the server to end the session", 10)


@pytest.mark.parametrize(
    "value",
    ["", "'); DROP TABLE configs; --", "$1 %s \\ \n é 🙂", "x" * 2000, StepKind.PLAN],
    ids=lambda value: ascii(value)[:12],
)
@pytest.mark.parametrize("compiled", [True, False], ids=["compiled driver", "pure driver"])
def test_text_stays_text(db, value, compiled, monkeypatch):
    assert libpq._library, "the quick way works with the driver that the extra installs"
    if not compiled:
        monkeypatch.setattr(libpq, "_library", None)
    team = {"text": value * 3000, "numbers": [1, 0.1, None, True]}
    with db.write() as conn:
        ADD.send(conn, {"version": value, "team": team})

    assert stored(db) == [(value, team)]


def test_statements_of_both_kinds_run_in_the_order_of_the_code(db):
    with db.transaction() as conn:
        ADD.send(conn, {"version": "a", "team": 1})
        assert conn.execute(update(configs).values(team=2)).rowcount == 1
        before = ALL.send(conn)
        CHANGE.send(conn, {"which": "a", "team": 3})

    assert ([tuple(row) for row in before.rows], stored(db)) == ([("a", 2)], [("a", 3)])


def test_statement_that_meets_no_row_undoes_its_transaction(db):
    with pytest.raises(LookupError), db.transaction() as conn:
        ADD.send(conn, {"version": "a", "team": 1})
        CHANGE.send(conn, {"which": "absent", "team": 2}, if_none=LookupError)
        ADD.send(conn, {"version": "b", "team": 1})

    assert stored(db) == []


def test_error_in_python_leaves_nothing_for_the_next_user_of_the_connection(db):
    with pytest.raises(ZeroDivisionError), db.transaction() as conn:
        ADD.send(conn, {"version": "a", "team": 1})
        assert ALL.send(conn).rows
        ADD.send(conn, {"version": "b", "team": 1})
        raise ZeroDivisionError

    assert stored(db) == []


def test_error_of_the_database_is_no_outage_and_undoes_the_transaction(db):
    with pytest.raises(exc.IntegrityError), db.transaction() as conn:
        ADD.send_each(conn, [{"version": "a", "team": 1}] * 2)

    assert stored(db) == []


def test_nul_is_refused_rather_than_ending_the_text(postgres):
    with closing(Database(postgres.new_database())) as db:
        schema.prepare(db, create=True)
        with pytest.raises(ValueError, match="NUL"), db.write() as conn:
            ADD.send(conn, {"version": "a\0b", "team": 1})


@pytest.mark.parametrize("ping_first", [False, True])
def test_connections_that_were_cut_cost_one_failure_at_most(postgres, ping_first):
    url = postgres.new_database()
    others = "datname = current_database() AND pid != pg_backend_pid()"
    with closing(Database(url, ping_first=ping_first)) as db, closing(Database(url)) as admin:
        schema.prepare(db, create=True)
        with db.read(), db.read(), db.read(), admin.read() as conn:
            cut = f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {others}"
            conn.execute(text(cut))
        if not ping_first:
            with pytest.raises(DatabaseDown):
                stored(db)

        assert stored(db) == []


def test_statement_that_meets_no_row_is_heard_before_the_errors_that_follow_from_it(db):
    """As when a step has lost its lease, and its new owner has already added the same rows."""
    with pytest.raises(LookupError), db.transaction() as conn:
        CHANGE.send(conn, {"which": "absent", "team": 2}, if_none=LookupError)
        ADD.send_each(conn, [{"version": "a", "team": 1}] * 2)

    assert stored(db) == []


def test_transaction_that_timed_out_while_its_process_was_frozen_is_an_outage(postgres):
    url = postgres.new_database()
    with closing(Database(url, lease_seconds=0.2)) as db, closing(Database(url)) as admin:
        schema.prepare(admin, create=True)
        with pytest.raises(DatabaseDown), db.transaction() as conn:
            wait_for_end(admin, conn.scalar(text("SELECT pg_backend_pid()")))
            ADD.send(conn, {"version": "a", "team": 1})

        assert stored(db) == []


def test_statements_outlast_a_migration(db):
    with db.transaction() as conn:
        ADD.send(conn, {"version": "a", "team": 1})
        for _ in range(10):  # the driver prepares it, and so has something to drop after an ALTER
            conn.execute(select(configs)).all()
        conn.execute(text("ALTER TABLE configs ADD COLUMN note TEXT"))
        ADD.send(conn, {"version": "b", "team": 2})

    assert stored(db) == [("a", 1), ("b", 2)]


def test_text_is_not_garbled_in_a_database_of_another_encoding(postgres):
    with closing(Database(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))) as db:
        schema.prepare(db, create=True)
        with db.write() as conn:
            ADD.send(conn, {"version": "café", "team": 1})

        assert stored(db) == [("café", 1)]


def test_process_that_freezes_halfway_through_sending_loses_its_transaction(postgres, monkeypatch):
    def freezing(conn, name, parameters):
        if b"last" in parameters:
            wait_for_end(admin, conn.backend_pid)
        libpq.send_prepared(conn, name, parameters)

    monkeypatch.setattr("shiftboss.store.pipeline.send_prepared", freezing)
    url = postgres.new_database()
    with closing(Database(url, lease_seconds=0.2)) as db, closing(Database(url)) as admin:
        schema.prepare(admin, create=True)
        with pytest.raises(DatabaseDown), db.transaction() as conn:
            ADD.send(conn, {"version": "first", "team": 1})
            ADD.send(conn, {"version": "long", "team": "x" * 20_000})
            ADD.send(conn, {"version": "last", "team": 1})

        assert stored(db) == []


def test_error_undoes_a_transaction_that_is_sent_in_several_parts(db):
    with pytest.raises(exc.IntegrityError), db.transaction() as conn:
        ADD.send_each(conn, [{"version": each, "team": "x" * 20_000} for each in "aab"])

    assert stored(db) == []
