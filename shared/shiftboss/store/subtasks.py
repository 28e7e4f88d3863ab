"""Subtasks' rows. The caller holds the job's lock for every change."""

from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    case,
    cast,
    exists,
    func,
    insert,
    or_,
    select,
    update,
)

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Extent, Graph, Node
from shiftboss.core.levels import Level, lineage
from shiftboss.core.plan import Plan
from shiftboss.core.states import Reason, SubtaskStatus
from shiftboss.store.prepared import Prepared
from shiftboss.store.tables import subtasks

OF_JOB = subtasks.c.job_id == bindparam("job")
NAMED = subtasks.c.id.in_(bindparam("ids", expanding=True))
IN_ORDER = (subtasks.c.revision, subtasks.c.position, subtasks.c.id)
THIS = OF_JOB & (subtasks.c.id == bindparam("subtask"))
OF_NODE = dict(subtasks.c) | {"judged": subtasks.c.output.is_not(None).label("judged")}
NODES = select(*(OF_NODE[f.name] for f in fields(Node))).where(OF_JOB).order_by(*IN_ORDER)
GRAPH = Prepared(NODES)
WHOLE = Prepared(select(subtasks).where(OF_JOB).order_by(*IN_ORDER))
ONE = Prepared(select(subtasks).where(THIS))
ADD = Prepared(insert(subtasks))
# From any other status the new one would be null, which the database refuses. So the statement
# can travel with its COMMIT.
MOVED = case((subtasks.c.status == bindparam("source"), bindparam("target")))
MOVE = Prepared(update(subtasks).where(THIS).values(status=MOVED))


def _sum(amount: Any, *which: ColumnElement[bool]) -> ColumnElement[int]:
    return cast(func.coalesce(func.sum(amount).filter(*which), 0), BigInteger)


def _can_advance() -> ColumnElement[bool]:
    each = subtasks.alias()
    of_job = (each.c.job_id == bindparam("job"), ~each.c.replaced)
    up_to_last_slash = func.rtrim(each.c.id, func.replace(each.c.id, "/", ""))
    unfinished = or_(*(each.c.status == status for status in SubtaskStatus if not status.final))
    at_work = exists().where(*of_job, unfinished, up_to_last_slash == bindparam("prefix"))
    return ~at_work | exists().where(*of_job, each.c.status == SubtaskStatus.PENDING)


KEPT, ACCEPTED = ~subtasks.c.replaced, subtasks.c.status == SubtaskStatus.ACCEPTED
EXTENT = Prepared(
    select(
        func.count(), func.count().filter(KEPT), _sum(subtasks.c.output_bytes, KEPT, ACCEPTED)
    ).where(OF_JOB)
)
GRAPH_TO_ADVANCE = Prepared(NODES.where(_can_advance()))


def reason_columns(reason: Reason | None) -> dict[str, Any]:
    return {"reason_code": reason and reason.code, "reason_message": reason and reason.message}


def reason_from(row: Any) -> Reason | None:
    return Reason(row.reason_code, row.reason_message) if row.reason_code else None


def add_revision(conn: Connection, job_id: str, plan: Plan, *, revision: int = 1) -> None:
    """Grow the job's graph by a plan."""
    common = {
        "job_id": job_id,
        "revision": revision,
        "status": SubtaskStatus.PENDING,
        "attempts": 0,
        "output_bytes": 0,
        "retries": 0,
    } | dict.fromkeys(("moved", "vouched", "replaced"), False)
    rows = [
        each.model_dump() | common | {"position": n, "planned_for": each.agent}
        for n, each in enumerate(plan)
    ]
    ADD.send_each(conn, rows)


def read_graph(conn: Connection, job_id: str) -> Graph:
    return [Node(*row) for row in GRAPH.send(conn, {"job": job_id}).rows]


def graph_to_advance(conn: Connection, job_id: str, level: Level) -> Graph | None:
    """None while nothing is pending and some of the level is at work. A large plan is mostly so."""
    rows = GRAPH_TO_ADVANCE.send(conn, {"job": job_id, "prefix": level.full_id("")}).rows
    return [Node(*row) for row in rows] or None


def read_subtasks(conn: Connection, job_id: str) -> list[Subtask]:
    return [_subtask(row) for row in WHOLE.send(conn, {"job": job_id}).rows]


def read_both(conn: Connection, job_id: str) -> tuple[Graph, list[Subtask]]:
    whole = WHOLE.send(conn, {"job": job_id})
    return read_graph(conn, job_id), [_subtask(row) for row in whole.rows]


def read_some(conn: Connection, job_id: str, ids: Collection[str]) -> list[Subtask]:
    replies = [ONE.send(conn, {"job": job_id, "subtask": id}) for id in ids]
    return [_subtask(reply.first) for reply in replies]


def send_for(conn: Connection, job_id: str, id: str) -> Callable[[], tuple[Subtask, Extent]]:
    """One subtask, and the extent of its graph. They come with the next round trip."""
    one, extent = ONE.send(conn, {"job": job_id, "subtask": id}), EXTENT.send(conn, {"job": job_id})
    return lambda: (_subtask(one.first), Extent(*extent.first))


def read_inputs(conn: Connection, job_id: str, subtask: Subtask) -> list[Subtask]:
    """Its direct dependencies, and those of its parents, in the order of the graph."""
    parents = read_some(conn, job_id, lineage(subtask.id)[1:])
    needs = {need for each in (subtask, *parents) for need in each.depends_on}
    replies = [ONE.send(conn, {"job": job_id, "subtask": id}) for id in needs]
    rows = sorted((reply.first for reply in replies), key=lambda r: (r.revision, r.position, r.id))
    return list(map(_subtask, rows))


def _subtask(row: Any) -> Subtask:
    return Subtask(
        id=row.id,
        agent=row.agent,
        instruction=row.instruction,
        depends_on=row.depends_on,
        status=row.status,
        attempts=row.attempts,
        score=row.score,
        output=row.output,
        feedback=row.feedback,
        reason=reason_from(row),
        replaced=row.replaced,
        retries=row.retries,
        moved=row.moved,
        planned_for=row.planned_for,
        vouched=row.vouched,
    )


def move(
    conn: Connection,
    job_id: str,
    ids: Collection[str],
    source: SubtaskStatus,
    status: SubtaskStatus,
    **values: Any,
) -> None:
    """Take subtasks from one status to another, or abort the transaction if one is elsewhere."""
    for id in ids:
        MOVE.send(conn, {"job": job_id, "subtask": id, "source": source, "target": status} | values)


def mark_replaced(conn: Connection, job_id: str, ids: Collection[str]) -> None:
    if ids:
        named = update(subtasks).where(OF_JOB, NAMED).values(replaced=True)
        conn.execute(named, {"job": job_id, "ids": list(ids)})


def handed_in(conn: Connection, job_id: str, id: str) -> list[dict[str, Any]]:
    found = select(subtasks.c.handed_in).where(OF_JOB, subtasks.c.id == id)
    return conn.scalar(found, {"job": job_id}) or []
