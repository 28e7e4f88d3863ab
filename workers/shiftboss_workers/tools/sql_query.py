"""The built-in tool `sql_query`."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from sqlalchemy import URL, Connection, exc, make_url

from shiftboss.core.text import clip, storable
from shiftboss.errors import ConfigError, Unavailable
from shiftboss.extras import how_to_install
from shiftboss_workers.tools.read_only import Reader, reader_for, sqlite_file
from shiftboss_workers.tools.sql_check import ONLY_SELECT, check_query, require_parser
from shiftboss_workers.tools.sql_rows import Rows, as_text, take
from shiftboss_workers.tools.sql_schema import Schema
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Tool, ToolError

SCHEMA_SECONDS = 300  # for which a description is kept
MOST_QUERY_CHARS = 100_000
DIALECTS = {"sqlite": "SQLite", "postgresql": "PostgreSQL", "mysql": "MySQL", "mariadb": "MariaDB"}
PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "One SELECT statement."}},
    "required": ["query"],
    "additionalProperties": False,
}
UNKNOWN_TABLE = re.compile(r"(?:no such table: |^relation \"|^Table ')([^\"']*)")
UNKNOWN_COLUMN = re.compile(r"no such column|^column .* does not exist|^Unknown column|ambiguous")
WILL_NOT_PASS = re.compile(
    r"authentication failed|no password|does not exist|pg_hba|invalid .*(option|value)"
    r"|denied|Unknown database|not a database|unable to open|malformed"
)


class SqlQuery:
    def __init__(self, entry: Entry) -> None:
        self._name, self._settings = entry.name, entry.settings
        self._key = f"tools.{entry.name}.database_url"
        self._describing = threading.Lock()
        self._description, self._fresh_until = "", 0.0

    def tools(self) -> Sequence[Tool]:
        # Once there is a description, nobody waits for a newer one.
        if self._describing.acquire(blocking=not self._description):
            try:
                if time.monotonic() >= self._fresh_until:
                    self._description = self.describe()
                    self._fresh_until = time.monotonic() + SCHEMA_SECONDS
            finally:
                self._describing.release()
        return [Tool(self._name, self._description, PARAMETERS, self._run)]

    def close(self) -> None:
        """No connection outlasts a call."""

    def fetch(self, query: str, seconds: float) -> Rows:
        """Raises ToolError if the query fails, and ConfigError if the settings are at fault."""
        reader, most = self._reader, self._settings.max_rows
        if len(query) > MOST_QUERY_CHARS or storable(query) != query:
            raise ToolError(f"A query must be text of at most {MOST_QUERY_CHARS} characters.")
        check_query(query, reader.engine.name, must_parse=not reader.enforces)
        deadline = time.monotonic() + seconds
        try:
            with self._connected(seconds) as conn, reader.ask(conn, query, most + 1) as answer:
                return take(*answer, most)
        except self._failures as error:
            if (left := deadline - time.monotonic()) <= 0:
                raise ToolError(
                    f"The query was stopped at the time limit of {seconds:g} s."
                ) from None
            words = self._words(error)
            raise ToolError(f"{words}\n{self._hint(words, query, left)}".strip()) from None

    def _run(self, call: Invocation) -> Result:
        return Result(as_text(self.fetch(call.arguments["query"], call.seconds)))

    def describe(self) -> str:
        dialect = self._reader.engine.name
        try:
            with self._connected(self._settings.timeout_seconds) as conn:
                tables = Schema(conn).summary()
        except self._failures as error:
            words = self._words(error).rstrip(".")
            kind = ConfigError if WILL_NOT_PASS.search(words) else Unavailable
            raise kind(
                f"The database of the tool {self._name} cannot be read: {words}. "
                f"Check the database, and check {self._key}."
            ) from None
        return (
            f"Run one read-only SELECT on a {DIALECTS.get(dialect, dialect)} database, and get up "
            f"to {self._settings.max_rows} rows as CSV. Its tables:\n{tables}"
        )

    def _hint(self, words: str, query: str, seconds: float) -> str:
        if words in ("not authorized", "authorization denied"):
            return ONLY_SELECT
        table = UNKNOWN_TABLE.search(words)
        if table or UNKNOWN_COLUMN.search(words):
            with suppress(*self._failures), self._connected(seconds) as conn:
                schema = Schema(conn)
                return schema.tables_like(table[1]) if table else schema.columns_for(query)
        return ""

    @contextmanager
    def _connected(self, seconds: float) -> Iterator[Connection]:
        with self._reader.engine.connect() as conn:  # which ends in a rollback
            self._reader.restrict(conn, seconds)
            yield conn

    @cached_property
    def _url(self) -> URL:
        try:
            url = make_url(self._settings.database_url or "")
        except (exc.ArgumentError, ValueError):
            url = None
        if url is None or "@" in (url.host or ""):  # that host would be a part of the password
            raise ConfigError(
                f"{self._key} is not a database URL. Write it like sqlite:///sales.db or "
                "postgresql://user:password@host/name, with any @ in the password as %40."
            )
        return url

    @cached_property
    def _reader(self) -> Reader:
        require_parser()
        backend = self._url.get_backend_name()
        if backend == "sqlite" and not (file := sqlite_file(self._url)).is_file():
            raise ConfigError(f"There is no SQLite file at {file}. Correct {self._key}.")
        try:
            return reader_for(self._url)
        except (ImportError, exc.NoSuchModuleError) as error:
            remedy = (
                how_to_install("postgres")
                if backend.startswith("postgres")
                else "Install it, or name one that is installed, as in mysql+pymysql://"
            )
            raise ConfigError(
                f"The driver for {self._key} is missing ({error}). {remedy}"
            ) from None
        except (exc.SQLAlchemyError, ValueError, TypeError) as error:
            raise ConfigError(f"{self._key} cannot be used: {self._words(error)}") from None

    @property
    def _failures(self) -> tuple[type[Exception], ...]:
        unreadable = (ValueError, OverflowError, RecursionError)  # a value that Python cannot hold
        return exc.SQLAlchemyError, self._reader.engine.dialect.loaded_dbapi.Error, *unreadable

    def _words(self, error: Exception) -> str:
        """The database's own, without the query, which it may quote, or a password."""
        error = getattr(error, "orig", None) or error
        words = str(error)
        if (report := getattr(error, "diag", None)) and report.message_primary:
            words = f"{report.message_primary}. {report.message_hint or ''}"
        elif len(error.args) == 2 and isinstance(error.args[0], int):  # a code and a message
            words = str(error.args[1])
        named = self._url.normalized_query.items()
        hidden = [
            v for k, values in named if re.search("(?i)pass|pwd|secret|token", k) for v in values
        ]
        for secret in filter(None, (self._url.password, *hidden)):
            words = words.replace(secret, "***")
        return clip(words, 500)
