"""Webhooks that wait to be sent. A finished row keeps its id, so that `once` still holds."""

import hashlib
import json
import re
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from shiftboss.engine.changes import Changes
from shiftboss.store.database import Now, upsert
from shiftboss.store.tables import outbox
from shiftboss.util.text import iso_time

FIRST_DUE = (
    select(outbox.c.id, outbox.c.url, outbox.c.due_at)
    # As a subquery the clock is read once, so PostgreSQL can bound its index scan by it.
    .where(outbox.c.due_at.between(bindparam("since"), select(Now()).scalar_subquery()))
    .order_by(outbox.c.due_at)
    .limit(1)
)


@dataclass(frozen=True)
class Due:
    id: str
    receiver: str
    since: float


@dataclass(frozen=True)
class Webhook:
    """A claimed row. `tries` counts this try, and guards against an earlier claim's late news."""

    id: str
    job_id: str | None
    url: str | None
    body: str
    tries: int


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
    moment = iso_time(datetime.fromtimestamp(now, UTC))
    body = {"type": type, "timestamp": moment, "data": dict(data)}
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


def add_escalations(conn: Connection, changes: Changes) -> None:
    job_id, now = changes.row.id, changes.job.now
    for event in changes.events:
        if event.type == "escalated":
            data = {"job_id": job_id, "subtask": event.subtask_id, **event.data}
            add(conn, type="job.escalated", data=data, now=now, url=None, job_id=job_id)


def first_due(
    conn: Connection,
    *,
    job_id: str | None = None,
    since: float = 0,
    to: str | None = None,
    not_to: Collection[str] = (),
) -> Due | None:
    """The row that has been due the longest. `to` and `not_to` take receivers, as in `Due`."""
    query = FIRST_DUE.where(*(~_goes_to(receiver) for receiver in not_to)) if not_to else FIRST_DUE
    if to is not None:
        query = query.where(_goes_to(to))
    if job_id is not None:
        query = query.where(outbox.c.job_id == job_id)
    row = conn.execute(query, {"since": since}).first()
    return None if row is None else Due(row.id, _receiver(row.url), row.due_at)


def _receiver(url: str | None) -> str:
    """The URL up to and with the mark that ends its host and port. For alerts, the mark alone."""
    start = re.match(r"(\w+://)?[^/?#]*.", f"{url or ''}/")
    assert start, "the added slash always matches"
    return start[0]


def _goes_to(receiver: str) -> ColumnElement[bool]:
    return func.substr(func.coalesce(outbox.c.url, "") + "/", 1, len(receiver)) == receiver


def claim(conn: Connection, id: str, *, seconds: float) -> Webhook | None:
    """None if another process was first. If the claimant dies, the row just falls due again."""
    row = conn.execute(
        update(outbox)
        .where(outbox.c.id == id, outbox.c.due_at <= Now())
        .values(due_at=Now() + seconds, tries=outbox.c.tries + 1)
        .returning(outbox.c.id, outbox.c.job_id, outbox.c.url, outbox.c.body, outbox.c.tries)
    ).first()
    return None if row is None else Webhook(*row)


def retry(conn: Connection, webhook: Webhook, *, seconds: float) -> None:
    still_mine = (outbox.c.tries == webhook.tries) & outbox.c.due_at.is_not(None)
    conn.execute(
        update(outbox).where(outbox.c.id == webhook.id, still_mine).values(due_at=Now() + seconds)
    )


def finish(conn: Connection, id: str) -> None:
    """It was delivered, or given up."""
    conn.execute(update(outbox).where(outbox.c.id == id).values(due_at=None, body=""))


def prune(conn: Connection, *, before: float) -> int:
    """Delete the finished rows that were added before then, and return their number."""
    finished = delete(outbox).where(outbox.c.due_at.is_(None), outbox.c.created_at < before)
    return conn.execute(finished).rowcount
