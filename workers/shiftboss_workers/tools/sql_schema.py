"""What a database holds, in few words, for a model to read."""

import difflib
import re
from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy import Connection, exc, inspect
from sqlalchemy.engine.interfaces import ReflectedColumn

from shiftboss.core.text import clip

MOST_CHARS = 6000  # of tables with their columns
MOST_TABLE_CHARS = 1500
MOST_NAMES_CHARS = 1500
MOST_HINTED_TABLES = 4


class Schema:
    def __init__(self, conn: Connection) -> None:
        self._dialect, self._inspector = conn.dialect, inspect(conn)
        self._quote = conn.dialect.identifier_preparer.quote
        self._tables = {
            self._full_name(schema, name): (schema, name, kind)
            for schema in self._schemas()
            for name, kind in self._names_in(schema)
        }

    def summary(self) -> str:
        lines, room = [], MOST_CHARS
        for table in self._tables:
            line = self._described(table)
            if (room := room - len(line) - 1) < 0:
                break
            lines.append(line)
        if rest := list(self._tables)[len(lines) :]:
            lines.append(
                f"{len(rest)} more, whose columns do not fit here (SELECT * with a limit of one "
                f"row shows them): {_listed(rest, MOST_NAMES_CHARS)}"
            )
        return "\n".join(lines) or "There are no tables."

    def tables_like(self, unknown: str) -> str:
        near = difflib.get_close_matches(unknown, self._tables, n=5)
        return f"The tables are: {_listed([*dict.fromkeys([*near, *self._tables])], 600)}."

    def columns_for(self, query: str) -> str:
        """The columns of the tables that the query names."""
        text = query.lower()
        named = [
            table
            for table, (_, name, _) in self._tables.items()
            if name.lower() in text and re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", text)
        ]
        hints = [
            f"{table} has: {_listed([self._quote(c['name']) for c in self._columns(table)], 600)}."
            for table in named[:MOST_HINTED_TABLES]
        ]
        return "\n".join(hints) or self.tables_like("")

    def _schemas(self) -> list[str | None]:
        if self._dialect.name != "postgresql":
            return [None]
        skipped = ("information_schema", self._inspector.default_schema_name)
        return [None, *(s for s in self._inspector.get_schema_names() if s not in skipped)]

    def _names_in(self, schema: str | None) -> list[tuple[str, str]]:
        tables, views = self._inspector.get_table_names(schema), []
        with suppress(NotImplementedError):
            views += self._inspector.get_view_names(schema)
            views += self._inspector.get_materialized_view_names(schema)
        return [(t, "") for t in sorted(tables)] + [(v, "view ") for v in sorted(views)]

    def _full_name(self, schema: str | None, name: str) -> str:
        return ".".join(self._quote(part) for part in (schema, name) if part)

    def _described(self, table: str) -> str:
        schema, name, kind = self._tables[table]
        parts = [f"{self._quote(c['name'])} {self._type(c)}".strip() for c in self._columns(table)]
        with suppress(NotImplementedError, exc.NoSuchTableError):
            for key in self._inspector.get_foreign_keys(name, schema) if parts else ():
                target = self._full_name(key["referred_schema"], key["referred_table"])
                own, theirs = key["constrained_columns"], key["referred_columns"]
                parts.append(f"({self._names(own)}) REFERENCES {target}({self._names(theirs)})")
        return f"{kind}{table}({_listed(parts, MOST_TABLE_CHARS)})"

    def _columns(self, table: str) -> list[ReflectedColumn]:
        schema, name, _ = self._tables[table]
        try:
            return self._inspector.get_columns(name, schema)
        except (exc.NoSuchTableError, exc.UnreflectableTableError):
            return []
        except exc.OperationalError:
            if self._dialect.name != "sqlite":
                raise
            return []  # a view of a table that is gone, or a virtual table of an unknown kind

    def _type(self, column: ReflectedColumn) -> str:
        if choices := getattr(column["type"], "enums", None):
            return f"ENUM({_listed([repr(choice) for choice in choices], 200)})"
        try:
            return column["type"].compile(self._dialect)
        except exc.CompileError:
            return ""

    def _names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self._quote, names))


def _listed(items: list[str], most_chars: int) -> str:
    shown: list[str] = []
    for item in items:
        item = clip(item, 300)
        if (most_chars := most_chars - len(item) - 2) < 0:
            return ", ".join([*shown, f"and {len(items) - len(shown)} more"])
        shown.append(item)
    return ", ".join(shown)
