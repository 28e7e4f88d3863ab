"""Webhooks that wait to be sent. A finished row keeps its id, so that `once` still holds."""

import hashlib
import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, delete

from shiftboss.store.database import upsert
from shiftboss.store.tables import outbox


def add(
    conn: Connection,
    *,
    type: str,
    data: Mapping[str, Any],
    now: float,
    url: str | None,
    job_id: str | None = None,
    once: str | None = None,
) -> None:
    """A `url` of None is webhooks.alert_url. A second add with the same `once` does nothing."""
    id = uuid.uuid4().hex if once is None else hashlib.sha256(once.encode()).hexdigest()[:32]
    moment = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")
    body = {"type": type, "timestamp": moment.replace("+00:00", "Z"), "data": dict(data)}
    insert = upsert(conn, outbox).values(
        id=f"msg_{id}",
        job_id=job_id,
        url=url,
        body=json.dumps(body, separators=(",", ":")),
        tries=0,
        created_at=now,
        due_at=now,
    )
    conn.execute(insert.on_conflict_do_nothing())


def prune(conn: Connection, *, before: float) -> int:
    """Delete the finished rows that were added before then, and return their number."""
    finished = delete(outbox).where(outbox.c.due_at.is_(None), outbox.c.created_at < before)
    return conn.execute(finished).rowcount
