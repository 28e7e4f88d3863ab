"""Commands that work straight on the database, with no fleet running."""

import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shiftboss.errors import InvalidRequest
from shiftboss_ops.cli.options import Config, Json
from shiftboss_ops.terminal import out, print_count, print_json, say, table

if TYPE_CHECKING:
    from shiftboss.store.database import Database

app = typer.Typer()
db = typer.Typer(help="Create or migrate the tables.", no_args_is_help=True)
keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
PANEL = "The database"
app.add_typer(db, name="db", rich_help_panel=PANEL)
app.add_typer(keys, name="keys", rich_help_panel=PANEL)

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _database(config: Path | None, *, create: bool = False) -> "closing[Database]":
    from shiftboss.settings.loader import load_settings
    from shiftboss_ops.startup import prepared_database

    return closing(prepared_database(load_settings(config), create=create))


@db.command()
def upgrade(config: Config = None) -> None:
    """Create the tables, or migrate them to this version."""
    from shiftboss.settings.loader import load_settings
    from shiftboss.store import schema
    from shiftboss_ops.startup import open_database

    with closing(open_database(load_settings(config))) as database:
        already = "already " if schema.upgrade(database) == schema.VERSION else "now "
        say(f"The database {database.name} {already}has format {schema.VERSION}.")


@app.command(rich_help_panel=PANEL)
def prune(
    older_than: Annotated[str, Option(help="How long ago a job must have finished, such as 30d.")],
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Delete old finished jobs. What they cost stays in usage and under the caps."""
    from shiftboss.store import pruning

    age = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", older_than.strip())
    if age is None:
        raise InvalidRequest("--older-than needs a number and one of s, m, h, d or w, such as 30d.")
    with _database(config) as database:
        count = pruning.prune(database, older_than=float(age[1]) * UNIT_SECONDS[age[2]])
    print_count("Deleted", count, as_json=as_json)


@keys.command()
def create(
    tenant: Annotated[str, Option(help="Whose jobs the key submits and sees.")],
    admin: Annotated[
        bool, Option("--admin", help="It also sees and steers the whole fleet.")
    ] = False,
    approver: Annotated[
        bool, Option("--approver", help="It may decide its tenant's tool and subtask approvals.")
    ] = False,
    teams: Annotated[
        str | None, Option(metavar="A,B", help="The only teams it may use, such as default,legal.")
    ] = None,
    config: Config = None,
) -> None:
    """Print a new key. From the first key on, the API needs one."""
    from shiftboss.api_types import JobFilter, checked
    from shiftboss.store import keys

    checked(JobFilter, {"tenant": tenant})
    if admin and teams is not None:
        raise InvalidRequest("An admin key steers every team. Leave out --admin or --teams.")
    names = None if teams is None else _known_teams(teams, config)
    with _database(config, create=True) as database, database.write() as conn:
        print(keys.create(conn, tenant, admin=admin, approver=approver, teams=names))


def _known_teams(written: str, config: Path | None) -> list[str]:
    from shiftboss.settings.loader import load_settings

    known = load_settings(config).all_teams
    names = sorted({name.strip() for name in written.split(",")})
    if unknown := [name for name in names if name not in known]:
        choices = ", ".join(known)
        raise InvalidRequest(f"--teams: there is no team {unknown[0]!r}. Choose from: {choices}.")
    return names


@keys.command("list")
def list_keys(config: Config = None, as_json: Json = False) -> None:
    """List the keys by id. The keys themselves are not stored."""
    from shiftboss.store import keys

    with _database(config) as database, database.read() as conn:
        found = keys.list_keys(conn)
    if as_json:
        print_json({"keys": [key.model_dump(mode="json") for key in found]})
        return
    rows = [
        (
            key.id,
            key.tenant,
            "admin" if key.admin else "approver" if key.approver else "",
            ",".join(key.teams or ["(all)"]),
            f"{key.created_at:%Y-%m-%d}",
            "revoked" if key.revoked_at else "in use",
        )
        for key in found
    ]
    out.print(table(("id", "tenant", "role", "teams", "made", "state"), rows))


@keys.command()
def revoke(
    id: Annotated[str, Argument(metavar="ID", help="A key's id, from `keys list`.")],
    config: Config = None,
) -> None:
    """Refuse a key from now on."""
    from shiftboss.store import keys

    with _database(config) as database, database.write() as conn:
        keys.revoke(conn, id)
    say(f"The key {id} is revoked.")
