"""Subtasks' rows. The caller holds the job's lock for every change."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Graph, Node
from shiftboss.core.levels import lineage
from shiftboss.core.plan import Plan
from shiftboss.core.states import Reason, SubtaskStatus
from shiftboss.store.tables import subtasks

OF_JOB = subtasks.c.job_id == bindparam("job")
NAMED = subtasks.c.id.in_(bindparam("ids", expanding=True))
IN_ORDER = (subtasks.c.revision, subtasks.c.position, subtasks.c.id)
OF_NODE = dict(subtasks.c) | {"judged": subtasks.c.output.is_not(None)}
GRAPH = select(*(OF_NODE[f.name] for f in fields(Node))).where(OF_JOB).order_by(*IN_ORDER)
WHOLE = select(subtasks).where(OF_JOB).order_by(*IN_ORDER)
SOME = WHOLE.where(NAMED)
MOVE = update(subtasks).where(OF_JOB, NAMED, subtasks.c.status == bindparam("source"))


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
    conn.execute(insert(subtasks), rows)


def read_graph(conn: Connection, job_id: str) -> Graph:
    return [Node(*row) for row in conn.execute(GRAPH, {"job": job_id})]


def read_subtasks(
    conn: Connection, job_id: str, ids: Collection[str] | None = None
) -> list[Subtask]:
    query = WHOLE if ids is None else SOME
    return [
        Subtask(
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
        for row in conn.execute(query, {"job": job_id, "ids": list(ids or ())})
    ]


def read_brief(conn: Connection, job_id: str, id: str) -> tuple[Graph, Subtask, list[Subtask]]:
    """The graph, one subtask, and its inputs: its direct dependencies, and those of its parents."""
    graph, own = read_graph(conn, job_id), lineage(id)
    needs = [need for node in graph if node.id in own for need in node.depends_on]
    found = {each.id: each for each in read_subtasks(conn, job_id, {id, *needs})}
    return graph, found.pop(id), list(found.values())


def move(
    conn: Connection,
    job_id: str,
    ids: Collection[str],
    source: SubtaskStatus,
    status: SubtaskStatus,
    **values: Any,
) -> None:
    """Take subtasks from one status to another, or abort the transaction if one is elsewhere."""
    if not ids:
        return
    guard = {"job": job_id, "ids": list(ids), "source": source}
    if conn.execute(MOVE, guard | values | {"status": status}).rowcount != len(ids):
        raise RuntimeError(f"Subtasks {list(ids)} of job {job_id} are not all {source}.")


def mark_replaced(conn: Connection, job_id: str, ids: Collection[str]) -> None:
    if ids:
        named = update(subtasks).where(OF_JOB, NAMED).values(replaced=True)
        conn.execute(named, {"job": job_id, "ids": list(ids)})


def handed_in(conn: Connection, job_id: str, id: str) -> list[dict[str, Any]]:
    found = select(subtasks.c.handed_in).where(OF_JOB, subtasks.c.id == id)
    return conn.scalar(found, {"job": job_id}) or []
