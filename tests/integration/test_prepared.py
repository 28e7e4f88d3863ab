"""Prepared statements behave alike on both databases, though one sends them late."""

from contextlib import closing

import pytest
from sqlalchemy import bindparam, exc, insert, select, text, update

from shiftboss.core.states import StepKind
from shiftboss.store import schema
from shiftboss.store.database import Database, DatabaseDown
from shiftboss.store.prepared import Prepared
from shiftboss.store.tables import configs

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


@pytest.mark.parametrize(
    "value",
    ["", "'); DROP TABLE configs; --", "$1 %s \\ \n é 🙂", "x" * 2000, StepKind.PLAN],
    ids=lambda value: ascii(value)[:12],
)
def test_text_stays_text(db, value):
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
