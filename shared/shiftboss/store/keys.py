"""API keys. Only a digest is stored: a key is 256 random bits, so a fast hash is enough."""

import hashlib
import secrets
from typing import Annotated

from pydantic import BaseModel, BeforeValidator
from sqlalchemy import Connection, insert, select, update

from shiftboss.api_types import Time
from shiftboss.errors import NotFound
from shiftboss.store.database import Now
from shiftboss.store.tables import api_keys

PREFIX = "sb_"


class Key(BaseModel):
    id: str
    tenant: str
    admin: bool
    approver: Annotated[bool, BeforeValidator(bool)]  # null in an older key's row
    teams: list[str] | None  # the only ones that it may use; None for all
    created_at: Time
    revoked_at: Time | None


KEYS = select(*(column for column in api_keys.c if column.name != "digest"))


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create(
    conn: Connection,
    tenant: str,
    *,
    admin: bool,
    approver: bool = False,
    teams: list[str] | None = None,
) -> str:
    """The key, which begins with its id and can never be read again."""
    id = secrets.token_hex(4)
    key = f"{PREFIX}{id}_{secrets.token_hex(32)}"
    row = {"id": id, "digest": _digest(key), "tenant": tenant, "created_at": Now()}
    conn.execute(insert(api_keys).values(**row, admin=admin, approver=approver, teams=teams))
    return key


def find(conn: Connection, key: str) -> Key | None:
    valid = KEYS.where(api_keys.c.digest == _digest(key), api_keys.c.revoked_at.is_(None))
    row = conn.execute(valid).first()
    return Key(**row._asdict()) if row else None


def any_exist(conn: Connection) -> bool:
    """Revoked keys count: revoking the last one must not open the API to all."""
    return conn.execute(KEYS.limit(1)).first() is not None


def list_keys(conn: Connection) -> list[Key]:
    return [Key(**row._asdict()) for row in conn.execute(KEYS.order_by(api_keys.c.created_at))]


def revoke(conn: Connection, id: str) -> None:
    if id not in {key.id for key in list_keys(conn)}:
        raise NotFound("There is no key with that id. `shiftboss keys list` shows the ids.")
    in_use = (api_keys.c.id == id) & api_keys.c.revoked_at.is_(None)
    conn.execute(update(api_keys).where(in_use).values(revoked_at=Now()))
