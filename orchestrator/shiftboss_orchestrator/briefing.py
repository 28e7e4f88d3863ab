"""What the supervisor of a level knows when it plans or merges."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Graph
from shiftboss.core.levels import Level
from shiftboss.runtime.work import Work
from shiftboss.store import subtasks


@dataclass(frozen=True)
class Briefing:
    graph: Graph = ()  # the whole job's
    subtasks: Sequence[Subtask] = ()  # likewise
    assignment: Subtask | None = None  # what a nested team has taken on
    inputs: Sequence[Subtask] = ()  # of that assignment


def briefing(work: Work) -> Briefing:
    return Briefing() if work.step.input.get("first") else work.read(_read, work.level)


def _read(conn: Connection, job_id: str, level: Level) -> Briefing:
    whole = subtasks.read_subtasks(conn, job_id)
    if level.parent is None:
        return Briefing(subtasks.read_graph(conn, job_id), whole)
    graph, assignment, inputs = subtasks.read_brief(conn, job_id, level.parent)
    return Briefing(graph, whole, assignment, inputs)
