"""Reading subtasks' rows."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, bindparam, select

from shiftboss.engine.graph import Graph, Node, Subtask, lineage
from shiftboss.states import Reason
from shiftboss.store.tables import subtasks

N = TypeVar("N", bound=Node)
PLAIN = ("id", "agent", "depends_on", "status", "attempts", "output_bytes", "revision", "replaced")
OF_SUBTASK = ("instruction", "score", "output", "feedback", "planned_for", "vouched")
NODE_COLUMNS = [
    *(subtasks.c[name] for name in (*PLAIN, "reason_code", "reason_message")),
    subtasks.c.output.is_not(None).label("judged"),
    *(subtasks.c[name] for name in ("retries", "moved", "handed_in")),
]
SUBTASK_COLUMNS = [*NODE_COLUMNS, *(subtasks.c[name] for name in OF_SUBTASK)]
OF_JOBS = subtasks.c.job_id.in_(bindparam("jobs", expanding=True))
IN_ORDER = (subtasks.c.revision, subtasks.c.position, subtasks.c.id)
GRAPHS = select(*NODE_COLUMNS, subtasks.c.job_id).where(OF_JOBS).order_by(*IN_ORDER)
WHOLE = select(*SUBTASK_COLUMNS, subtasks.c.job_id).where(OF_JOBS).order_by(*IN_ORDER)
SOME = WHOLE.where(subtasks.c.id.in_(bindparam("ids", expanding=True)))


def node_from(row: Sequence[Any]) -> Node:
    """From a row that begins with NODE_COLUMNS."""
    return Node(*_node_fields(row))


def subtask_from(row: Sequence[Any]) -> Subtask:
    """From a row that begins with SUBTASK_COLUMNS."""
    own = dict(zip(OF_SUBTASK, row[len(NODE_COLUMNS) :], strict=False))
    return Subtask(*_node_fields(row), **own)


def _node_fields(row: Sequence[Any]) -> list[Any]:
    code, message, *rest = row[len(PLAIN) : len(NODE_COLUMNS)]
    return [*row[: len(PLAIN)], Reason(code, message) if code else None, *rest]


def read_graphs(conn: Connection, job_ids: Collection[str]) -> dict[str, list[Node]]:
    return _by_job(conn, GRAPHS, job_ids, node_from)


def read_subtasks_of(conn: Connection, job_ids: Collection[str]) -> dict[str, list[Subtask]]:
    return _by_job(conn, WHOLE, job_ids, subtask_from)


def _by_job(
    conn: Connection,
    query: Select[*tuple[Any, ...]],
    job_ids: Collection[str],
    build: Callable[[Sequence[Any]], N],
) -> dict[str, list[N]]:
    found: dict[str, list[N]] = {id: [] for id in job_ids}
    for row in conn.execute(query, {"jobs": list(job_ids)}).all():
        found[row[-1]].append(build(row))
    return found


def read_graph(conn: Connection, job_id: str) -> Graph:
    return read_graphs(conn, [job_id])[job_id]


def read_subtasks(conn: Connection, job_id: str) -> list[Subtask]:
    return read_subtasks_of(conn, [job_id])[job_id]


def read_inputs(conn: Connection, job_id: str, subtask: Subtask) -> list[Subtask]:
    """Its direct dependencies, and those of its parents, in the order of the graph."""

    def read(ids: Collection[str]) -> list[Subtask]:
        rows = conn.execute(SOME, {"jobs": [job_id], "ids": list(ids)}) if ids else ()
        return list(map(subtask_from, rows))

    parents = read(lineage(subtask.id)[1:])
    return read({need for each in (subtask, *parents) for need in each.depends_on})
