"""A first look at a query, so that a refusal can say what to send instead."""

import logging

from shiftboss.errors import ConfigError
from shiftboss.extras import how_to_install
from shiftboss_workers.tools.tool import ToolError

SQLGLOT_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}
ONLY_SELECT = "The database is read-only. Send one SELECT statement."


def require_parser() -> None:
    try:
        import sqlglot  # noqa: F401
    except ImportError:
        raise ConfigError(f"sql_query needs sqlglot. {how_to_install('tools')}") from None
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # its warnings quote the query


def check_query(query: str, dialect: str, *, must_parse: bool) -> None:
    """Raise ToolError unless this is one statement that only reads."""
    import sqlglot
    from sqlglot import exp

    known = sqlglot.Dialect.get(SQLGLOT_NAMES.get(dialect, dialect))
    try:
        parsed = sqlglot.parse(query, read=known)
    except Exception as error:  # odd input raises more than sqlglot's own errors
        if must_parse:
            cause = str(error).partition("\n")[0][:200]
            raise ToolError(f"The query could not be parsed, so it was not run: {cause}") from None
        return
    statements = [s for s in parsed if s and not isinstance(s, exp.Semicolon)]
    if len(statements) != 1:
        raise ToolError(f"That is {len(statements)} statements. Send one SELECT statement.")
    [statement] = statements
    if statement.find(exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Into, exp.Lock, exp.NextValueFor):
        raise ToolError(ONLY_SELECT)
    acts = isinstance(statement, exp.Command | exp.Set | exp.Attach | exp.Transaction | exp.Commit)
    if acts or (must_parse and not isinstance(statement, exp.Query)):
        raise ToolError(ONLY_SELECT)
