"""Subtasks' rows. The caller holds the job's lock for every change."""

from collections.abc import Collection
from dataclasses import fields
from functools import partial
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Graph, Node
from shiftboss.core.levels import lineage
from shiftboss.core.plan import Plan
from shiftboss.core.states import Reason, SubtaskStatus
from shiftboss.store.prepared import Prepared
from shiftboss.store.tables import subtasks

OF_JOB = subtasks.c.job_id == bindparam("job")
NAMED = subtasks.c.id.in_(bindparam("ids", expanding=True))
IN_ORDER = (subtasks.c.revision, subtasks.c.position, subtasks.c.id)
THIS = OF_JOB & (subtasks.c.id == bindparam("subtask"))
OF_NODE = dict(subtasks.c) | {"judged": subtasks.c.output.is_not(None).label("judged")}
GRAPH = Prepared(select(*(OF_NODE[f.name] for f in fields(Node))).where(OF_JOB).order_by(*IN_ORDER))
WHOLE = Prepared(select(subtasks).where(OF_JOB).order_by(*IN_ORDER))
ONE = Prepared(select(subtasks).where(THIS))
ADD = Prepared(insert(subtasks))
MOVE = Prepared(update(subtasks).where(THIS, subtasks.c.status == bindparam("source")))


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


def read_subtasks(conn: Connection, job_id: str) -> list[Subtask]:
    return [_subtask(row) for row in WHOLE.send(conn, {"job": job_id}).rows]


def read_some(conn: Connection, job_id: str, ids: Collection[str]) -> list[Subtask]:
    replies = [ONE.send(conn, {"job": job_id, "subtask": id}) for id in ids]
    return [_subtask(reply.first) for reply in replies]


def read_brief(conn: Connection, job_id: str, id: str) -> tuple[Graph, Subtask, list[Subtask]]:
    """The graph, one subtask, and its inputs: its direct dependencies, and those of its parents."""
    subtask = ONE.send(conn, {"job": job_id, "subtask": id})
    graph, own = read_graph(conn, job_id), lineage(id)
    needs = {need for node in graph if node.id in own for need in node.depends_on}
    inputs = read_some(conn, job_id, [node.id for node in graph if node.id in needs])
    return graph, _subtask(subtask.first), inputs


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
        guard = {"job": job_id, "subtask": id, "source": source}
        elsewhere = partial(RuntimeError, f"Subtask {id} of job {job_id} is not {source}.")
        MOVE.send(conn, guard | values | {"status": status}, if_none=elsewhere)


def mark_replaced(conn: Connection, job_id: str, ids: Collection[str]) -> None:
    if ids:
        named = update(subtasks).where(OF_JOB, NAMED).values(replaced=True)
        conn.execute(named, {"job": job_id, "ids": list(ids)})


def handed_in(conn: Connection, job_id: str, id: str) -> list[dict[str, Any]]:
    found = select(subtasks.c.handed_in).where(OF_JOB, subtasks.c.id == id)
    return conn.scalar(found, {"job": job_id}) or []
