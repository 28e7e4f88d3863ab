from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import JSON, inspect, select, text

from shiftboss.errors import ConfigError
from shiftboss.store import schema, tables
from shiftboss.store.database import Database


@pytest.fixture
def db(database_url):
    with closing(Database(database_url)) as db:
        yield db


def version(db):
    with db.read() as conn:
        return schema.stored_version(conn)


def stamp(db, number):
    schema.upgrade(db)
    with db.write() as conn:
        conn.execute(text("UPDATE shiftboss_version SET version_num = :n"), {"n": number})


def json_differs(_context, found, _column, found_default, _default, wanted_default):
    """PostgreSQL cannot compare JSON, so Alembic cannot. None leaves other types to it."""
    if isinstance(found.type, JSON) and found_default and wanted_default:
        return found_default.removesuffix("::json").strip("'") != wanted_default.strip("'")
    return None


def test_version_is_the_only_head_of_the_migrations():
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_heads() == [schema.VERSION]


def test_migrations_yield_exactly_the_tables_that_the_code_uses(db):
    assert schema.upgrade(db) is None

    options = {"version_table": "shiftboss_version", "compare_server_default": json_differs}
    with db.read() as conn:
        context = MigrationContext.configure(conn, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        for table in tables.metadata.sorted_tables:  # Alembic does not compare primary keys
            found = inspect(conn).get_pk_constraint(table.name)["constrained_columns"]
            assert found == table.primary_key.columns.keys()
    assert version(db) == schema.VERSION


def test_second_upgrade_keeps_the_fleets_identity(db):
    def fleet_rows():
        with db.read() as conn:
            return conn.execute(select(tables.fleet)).all()

    schema.upgrade(db)
    [first] = fleet_rows()

    assert schema.upgrade(db) == schema.VERSION
    assert fleet_rows() == [first]


def test_of_upgrades_that_start_together_one_creates_the_tables(database_url):
    def upgrade(_):
        with closing(Database(database_url)) as db:
            return schema.upgrade(db)

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(upgrade, range(3)))

    assert sorted(found, key=bool) == [None, schema.VERSION, schema.VERSION]


def test_empty_database_is_prepared_only_when_that_is_allowed(db):
    with pytest.raises(ConfigError, match=r"has no Shiftboss tables\. Run `shiftboss db upgrade`"):
        schema.prepare(db, create=False)
    assert db.file is None or not db.file.exists()

    schema.prepare(db, create=True)
    assert version(db) == schema.VERSION


def test_newer_format_is_refused_and_left_as_it_is(db):
    stamp(db, "9000")

    with pytest.raises(ConfigError, match="format 9000, which a newer Shiftboss wrote"):
        schema.prepare(db, create=True)
    with pytest.raises(ConfigError, match="Upgrade Shiftboss"):
        schema.upgrade(db)
    assert version(db) == "9000"


def test_older_format_is_not_migrated_unasked(db):
    stamp(db, "0000")

    with pytest.raises(ConfigError, match=r"format 0000\. Run `shiftboss db upgrade`"):
        schema.prepare(db, create=True)


def test_database_with_another_programs_table_of_our_name_is_refused_and_left_as_it_is(db):
    with db.write() as conn:
        conn.execute(text("CREATE TABLE events (party TEXT)"))

    with pytest.raises(ConfigError, match="events"):
        schema.upgrade(db)

    with db.read() as conn:
        assert inspect(conn).get_table_names() == ["events"]
