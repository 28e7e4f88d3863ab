"""`sql_query` on SQLite and PostgreSQL."""

import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from shiftboss.api_types import ToolContext
from shiftboss.errors import ConfigError, Unavailable
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools import sql_query
from shiftboss_workers.tools.sql_query import Rows, SqlQuery
from shiftboss_workers.tools.sql_read_only import Postgresql, Sqlite
from shiftboss_workers.tools.tool import Entry, Invocation, ToolError

CONTEXT = ToolContext(job_id="job", tenant="default", metadata={}, key="key")
SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INTEGER, customer INTEGER REFERENCES customers (id), "Net Total" REAL);
CREATE VIEW names AS SELECT name FROM customers;
INSERT INTO customers VALUES (1, 'Ada'), (2, 'Lin, Bo'), (3, NULL);
INSERT INTO orders VALUES (1, 1, 9.5);
"""
POSTGRESQL_EXTRAS = """
CREATE SEQUENCE tickets;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
CREATE SCHEMA archive;
CREATE TABLE archive.old (id int);
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
WRITES = [
    "DELETE FROM orders",
    "INSERT INTO orders VALUES (2, 1, 1) RETURNING id",
    "DROP TABLE orders",
    "CREATE TEMP TABLE made (id int)",
    "SELECT 1; DELETE FROM orders",
    "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
    "WITH one AS (SELECT 1) DELETE FROM orders",
    "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
    "SELECT * INTO made FROM orders",
    "ATTACH '{file}' AS other",
    "PRAGMA user_version = 7",
    "PRAGMA journal_mode = WAL",
    "VACUUM INTO '{file}'",
    "COPY orders TO '{file}'",
    "SET TRANSACTION READ WRITE",
    "SELECT set_config('transaction_read_only', 'off', false), wipe()",
    "SELECT nextval('tickets')",
    "SELECT wipe()",
    "SELECT lo_export(lo_from_bytea(0, 'x'), '{file}')",
]


class Shop:
    def __init__(self, url, folder):
        self.url, self.folder, self.is_sqlite = url, folder, url.startswith("sqlite")

    def change(self, script):
        if self.is_sqlite:
            with closing(sqlite3.connect(self.folder / "shop.db")) as connection:
                connection.executescript(script)
        else:
            with psycopg.connect(self.url) as connection:
                connection.execute(script)

    def contents(self):
        if self.is_sqlite:
            return {file.name: file.read_bytes() for file in self.folder.iterdir()}
        asked = ("TABLE orders", "TABLE tickets", "SELECT count(*) FROM pg_class")
        with psycopg.connect(self.url) as connection:
            rows = [connection.execute(query).fetchall() for query in asked]
        return rows, list(self.folder.iterdir())


def source(url, **settings):
    return SqlQuery(Entry("sales", ToolSettings(database_url=url, **settings), None, None))


def ask(url, query, seconds=60, **settings):
    [tool] = source(url, **settings).tools()
    return tool.run(Invocation({"query": query}, CONTEXT, seconds)).text


@pytest.fixture(scope="module")
def postgresql_shop(postgres):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)  # so that the server could write there, whoever it runs as
        shop = Shop(postgres.new_database(), Path(folder))
        shop.change(SHOP + POSTGRESQL_EXTRAS)
        yield shop


@pytest.fixture
def sqlite_shop(tmp_path):
    shop = Shop(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path)
    shop.change(SHOP)
    return shop


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request):
    return request.getfixturevalue(f"{request.param}_shop")


@pytest.fixture
def no_parser(monkeypatch):
    monkeypatch.setattr(sql_query, "check_query", lambda *_, **__: None)


def test_description_shows_the_dialect_and_the_schema(shop):
    [tool] = source(shop.url).tools()
    assert tool.name == "sales"
    assert ("SQLite" if shop.is_sqlite else "PostgreSQL") in tool.description
    assert '"Net Total" REAL, (customer) REFERENCES customers(id))' in tool.description
    assert "view names(name TEXT)" in tool.description
    assert shop.is_sqlite or "archive." in tool.description


def test_description_of_a_big_database_is_bounded_and_says_so(sqlite_shop):
    columns = ", ".join(f"column_{n} TEXT" for n in range(20))
    tables = "".join(f"CREATE TABLE table_{n} ({columns});" for n in range(400))
    sqlite_shop.change(f"BEGIN; {tables} COMMIT")
    [tool] = source(sqlite_shop.url).tools()
    assert len(tool.description) < 8000
    assert "more, whose columns do not fit" in tool.description


def test_description_follows_the_schema_and_outlives_a_broken_view(sqlite_shop, monkeypatch):
    monkeypatch.setattr(sql_query, "SCHEMA_SECONDS", 0)
    sales = source(sqlite_shop.url)
    assert "customers(id INTEGER" in sales.tools()[0].description
    sqlite_shop.change("DROP TABLE customers")
    assert "customers(id INTEGER" not in sales.tools()[0].description


def test_rows_come_as_csv_or_as_values(shop):
    text = ask(shop.url, "SELECT * FROM customers ORDER BY id; -- all")
    assert text == 'Result (3 rows):\nid,name\n1,Ada\n2,"Lin, Bo"\n3,NULL'
    assert ask(shop.url, "SELECT id FROM orders WHERE id = 7") == "Result (0 rows):\nid"
    query = "SELECT name, ':x;%s?' AS odd FROM customers WHERE name LIKE 'A%'"
    assert source(shop.url).fetch(query, 60) == Rows(["name", "odd"], [("Ada", ":x;%s?")], False)


def test_only_as_many_rows_are_fetched_as_are_shown(shop):
    text = ask(shop.url, ENDLESS + "SELECT i FROM n", max_rows=2)
    assert text == "Cut to the first 2 rows. There are more: filter or aggregate.\ni\n1\n2"
    assert not source(shop.url, max_rows=3).fetch("SELECT * FROM customers", 60).cut


def test_long_cells_and_large_answers_are_cut(shop, monkeypatch):
    monkeypatch.setattr("shiftboss_workers.tools.sql_query.MOST_ANSWER_CHARS", 5000)
    query = f"{ENDLESS} SELECT '{'x' * 3000}' FROM n"
    answer = source(shop.url).fetch(query, 60)
    assert answer.rows == [("x" * 2000 + "[cut from 3000 characters]",)] * 3
    assert answer.cut


def test_endless_query_is_stopped_by_the_database(shop):
    with pytest.raises(ToolError, match=r"time limit of 0\.2 s"):
        ask(shop.url, ENDLESS + "SELECT count(*) FROM n", seconds=0.2)


@pytest.mark.parametrize("guards", ["all", "no parser", "the last alone"])
def test_writes_change_nothing(shop, guards, request, monkeypatch):
    writes = WRITES
    if guards != "all":
        request.getfixturevalue("no_parser")
    if guards == "the last alone":  # mode=ro, or the read-only transaction
        monkeypatch.setattr(Sqlite, "_allows", lambda *_: True)
        monkeypatch.setattr(Postgresql, "_refuse_side_effects", lambda *_: None)
        writes = [write for write in WRITES if "{file}" not in write]
    before, sales = shop.contents(), source(shop.url)
    for write in writes:
        with pytest.raises(ToolError):
            sales.fetch(write.format(file=shop.folder / "made"), 60)
        assert shop.contents() == before, write


def test_postgresql_functions_that_act_outside_the_transaction_are_refused(postgresql_shop):
    sales = source(postgresql_shop.url)
    for call in (
        "pg_advisory_lock(1)",
        "PG_CATALOG.\"pg_read_file\"/**/('PG_VERSION')",
        "set_config('statement_timeout', '0', false)",
        "query_to_xml('SELECT 1', true, true, '')",
        'U&"pg_advisory_loc\\006b"(1)',
    ):
        with pytest.raises(ToolError, match="not allowed"):
            sales.fetch(f"SELECT {call}", 60)
    harmless = (
        "SELECT random() < 2, pg_table_size('orders') > 0 FROM orders TABLESAMPLE system(100)"
    )
    assert sales.fetch(harmless, 60).rows == [(True, True)]


def test_postgresql_session_keeps_nothing_between_calls(postgresql_shop, monkeypatch):
    monkeypatch.setattr(Postgresql, "_refuse_side_effects", lambda *_: None)
    sales = source(postgresql_shop.url.replace("postgresql:", "postgres:"))
    sales.fetch("SELECT set_config('search_path', 'archive', false)", 60)
    assert sales.fetch("SELECT count(*) FROM orders", 60).rows == [(1,)]


def test_sqlite_virtual_tables_can_be_read(sqlite_shop):
    sqlite_shop.change("""
        CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('late parcel');
        CREATE VIRTUAL TABLE areas USING rtree(id, low, high); INSERT INTO areas VALUES (4, 0, 1);
    """)
    query = "SELECT body, areas.id, value FROM notes('parcel'), areas, json_each('[7]')"
    assert source(sqlite_shop.url).fetch(query, 60).rows == [("late parcel", 4, 7)]


def test_query_that_the_parser_cannot_read_runs_only_where_writes_are_barred(
    sqlite_shop, monkeypatch
):
    query = "SELECT CAST(1 AS VERY BIG INT)"
    assert source(sqlite_shop.url).fetch(query, 60).rows == [(1,)]
    monkeypatch.setattr(
        "shiftboss_workers.tools.sql_read_only.READERS", {}
    )  # as any other database
    other = source(sqlite_shop.url)
    with pytest.raises(ToolError, match="could not be parsed"):
        other.fetch(query, 60)
    with pytest.raises(ToolError, match="read-only"):
        other.fetch("PRAGMA user_version = 7", 60)
    assert other.fetch("SELECT count(*) FROM orders", 60).rows == [(1,)]


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("SELECT total FROM orders", r'total.*\norders has: id, customer, "Net Total"\.$'),
        ("SELECT * FROM ordrs", r"ordrs.*\nThe tables are: orders, "),
        ("SELECT FROM WHERE", "syntax error"),
        ("UPDATE orders SET id = 2", "read-only. Send one SELECT"),
        ("-- nothing", "0 statements"),
        ("SELECT 1\0", "must be text"),
    ],
)
def test_error_says_what_is_wrong_and_what_exists(shop, query, says):
    with pytest.raises(ToolError, match=says):
        source(shop.url).fetch(query, 60)


def test_missing_file_is_not_created_and_a_wrong_one_is_named(tmp_path):
    file = tmp_path / "50% #1.db"
    url = f"sqlite:///{tmp_path}/50%25 #1.db"
    with pytest.raises(ConfigError, match=r"no SQLite file.*tools\.sales\.database_url"):
        source(url).tools()
    assert not list(tmp_path.iterdir())
    file.write_text("name,price\n" * 100)
    with pytest.raises(ConfigError, match="not a database"):
        source(url).tools()


@pytest.mark.parametrize(
    ("url", "kind", "says"),
    [
        ("postgresql://me:hunter2@{closed}/shop", Unavailable, "cannot be read"),
        ("postgresql://shiftboss:hunter2@{ours}/hunter2", ConfigError, "does not exist"),
        ("postgresql://shiftboss@{ours}/hunter2?password=hunter2", ConfigError, "does not exist"),
        ("postgresql://me:a@hunter2@{closed}/shop", ConfigError, "%40"),
        ("me:hunter2", ConfigError, "not a database URL"),
        ("mysql+pymysql://me:hunter2@{closed}/shop", ConfigError, "driver.*missing"),
        ("unheard://me:hunter2@{closed}/shop", ConfigError, "driver.*missing"),
    ],
)
def test_bad_address_is_explained_without_the_password(postgres, monkeypatch, url, kind, says):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        closed, ours = f"127.0.0.1:{unheard.getsockname()[1]}", f"127.0.0.1:{postgres.port}"
        with pytest.raises(kind, match=says) as failure:
            source(url.format(closed=closed, ours=ours)).tools()
    assert "hunter2" not in str(failure.value)
