"""Telling a database that cannot be used from a statement that is wrong."""

from sqlalchemy import exc

from shiftboss.core.text import clip
from shiftboss.errors import Unavailable

DRIVER_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.DatabaseError, exc.TimeoutError)
READ_ONLY = "25006"
FROM_A_TRIGGER = "P0001"  # its text could quote a tenant's row
OVER_A_LIMIT = "54"  # the driver counts it among outages, but it is one statement's fault
GRANT = "Grant its role SELECT, INSERT, UPDATE and DELETE on every Shiftboss table."
MAKE_ROOM = "Make room on its disk."
RESTORE = "Check fleet.database_url, or restore a backup."
REMEDIES = {  # by the start of PostgreSQL's SQLSTATE, or of SQLite's name for the error
    "42501": GRANT,
    "42P01": RESTORE,  # a table is missing
    "42703": RESTORE,  # a column is missing
    "53100": MAKE_ROOM,
    FROM_A_TRIGGER: "Remove or mend the trigger.",
    "XX00": RESTORE,  # the data is damaged
    "SQLITE_READONLY": "Let Shiftboss write to its file and its folder.",
    "SQLITE_FULL": MAKE_ROOM,
    "SQLITE_CORRUPT": RESTORE,
    "SQLITE_NOTADB": RESTORE,
    "SQLITE_ERROR": RESTORE,  # as when a table is missing
}
LOGIN_REFUSALS = (  # libpq gives no SQLSTATE for a connection that failed
    "authentication failed",
    "no password supplied",
    "pg_hba.conf",
    "not permitted to log in",
    "permission denied for database",
    "does not exist",
)


class DatabaseDown(Unavailable):
    """The statement may or may not have taken effect. Trying again later can succeed."""

    def __init__(self, message: str, summary: str | None = None) -> None:
        super().__init__(message)
        # For the API's clients, so it names no server.
        self.summary = summary or "The fleet cannot reach its database. Try again shortly."


class DatabaseBroken(DatabaseDown):
    """Trying again will not succeed until a person has mended the cause."""


def as_outage(error: exc.DBAPIError | exc.TimeoutError, database: str) -> DatabaseDown | None:
    """None if the statement is at fault."""
    original = getattr(error, "orig", error)
    code = getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", "")
    cause = clip(str(original).partition("\n")[0], 200)
    opening = f"The database {database} cannot be used: {cause}."
    if code == READ_ONLY:
        return DatabaseDown(
            f"{opening} Unless it is failing over, point fleet.database_url at the primary.",
            "The fleet's database is read-only, as in a failover. Try again shortly.",
        )
    for start, remedy in REMEDIES.items():
        if code.startswith(start):
            shown = "a trigger refuses a write" if code == FROM_A_TRIGGER else cause
            summary = f"The fleet's database cannot be used: {shown}. {remedy}"
            return DatabaseBroken(f"{opening} {remedy}", summary)
    is_cut_off = getattr(error, "connection_invalidated", False)
    if code.startswith(OVER_A_LIMIT) or not (type(error) in DRIVER_OUTAGES or is_cut_off):
        return None
    if not code and any(words in str(original) for words in LOGIN_REFUSALS):
        remedy = "Check the user, the password and the database's name in fleet.database_url."
        summary = f"The fleet's database refuses its login. {remedy}"
        return DatabaseBroken(f"{opening} {remedy}", summary)
    return DatabaseDown(f"{opening} Check that it is running, and check fleet.database_url.")
