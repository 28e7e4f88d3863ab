"""Going on with unfinished work. A shelved step keeps its journal, so nothing is rebought."""

from collections.abc import Sequence
from dataclasses import replace

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Graph
from shiftboss.core.levels import Level, lineage, makeup, parts
from shiftboss.core.queues import agent_queue
from shiftboss.core.states import ReasonCode, StepKind, SubtaskStatus
from shiftboss.store import jobs, steps, subtasks
from shiftboss.store.progress import STATUS_DURING, advance
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.synthesis import saved_answer

AFRESH = {"retries": 0, "moved": False} | subtasks.reason_columns(None)


class Reopening:
    """Takes the job's shelved steps, or those of one subtask. The ones not put back are dropped."""

    def __init__(
        self, t: Transition, *, under: str | None = None, feedback: str | None = None
    ) -> None:
        self._t = t
        self._values = AFRESH | ({"feedback": feedback} if feedback else {})
        self._graph = subtasks.read_subtasks(t.conn, t.job.id)
        self._shelved = [_afresh(step) for step in steps.take_stopped(t.conn, t.job.id, under)]

    def level(self, level: Level) -> bool:
        """False if nothing had begun on it."""
        own = {step.kind: step for step in self._steps_of(level.parent)}
        members = level.members(self._graph)
        unfinished = [each for each in members if not each.accepted]
        merging = own.get(StepKind.SYNTHESIZE)
        if merging and not (unfinished or StepKind.PLAN in own or "reason" in merging.input):
            self._put_back(level, [merging])
            return True
        if merging and level.parent is None:
            self._keep_answer(merging)
        if StepKind.PLAN in own:
            self._put_back(level, [own[StepKind.PLAN]])
        elif members:
            for each in unfinished:
                if not self.subtask(level, each):
                    self.move(each, SubtaskStatus.PENDING)
            advance(self._t, level)
        return bool(members) or StepKind.PLAN in own

    def subtask(self, level: Level, subtask: Subtask) -> bool:
        """False, changing nothing, if it needs a new attempt."""
        shelved = self._steps_of(subtask.id)
        if asking := next(filter(_still_stands, shelved), None):
            self._ask_again(level, subtask, asking)
            return True
        own = [step for step in shelved if step.kind in (StepKind.ATTEMPT, StepKind.VALIDATE)]
        beneath = level.beneath(subtask.id, subtask.agent)
        if own and not (beneath and own[0].kind == StepKind.ATTEMPT):
            self.move(subtask, STATUS_DURING[own[0].kind])
            self._put_back(level, [_to_its_agent(step, level, subtask) for step in own])
            return True
        if beneath and self._is_under_way(beneath, shelved):
            self.move(subtask, SubtaskStatus.RUNNING)
            return self.level(beneath)
        return False

    def move(self, subtask: Subtask, status: SubtaskStatus) -> None:
        t = self._t
        subtasks.move(t.conn, t.job.id, [subtask.id], subtask.status, status, **self._values)

    def _ask_again(self, level: Level, subtask: Subtask, asking: Step) -> None:
        """What the subtask has paid for stays on the shelf, in case the person says retry."""
        self.move(subtask, SubtaskStatus.WAITING)
        self._put_back(level, [asking])
        for step in self._shelved:
            if step is not asking and subtask.id in lineage(step.subtask_id):
                self._t.add_shelved(step)

    def _keep_answer(self, merging: Step) -> None:
        t = self._t
        schema = jobs.output_schema_of(t.conn, t.job.id) if t.job.typed else None
        if text := saved_answer(merging, schema):
            t.keep_synthesis(text, made_of=makeup(parts(self._graph)))

    def _is_under_way(self, level: Level, shelved: Sequence[Step]) -> bool:
        leading = any(step.kind in (StepKind.PLAN, StepKind.SYNTHESIZE) for step in shelved)
        return leading or not all(each.accepted for each in level.members(self._graph))

    def _steps_of(self, id: str | None) -> list[Step]:
        return [step for step in self._shelved if step.subtask_id == id]

    def _put_back(self, level: Level, shelved: Sequence[Step]) -> None:
        for step in shelved:  # the settings may name other teams by now
            self._t.add_step(replace(step, input={**step.input, "teams": list(level.path)}))


def lacking(level: Level, graph: Graph) -> set[str]:
    """The agents that the unfinished work needs, and that the settings no longer have."""
    found = set()
    for node in level.members(graph):
        if node.status == SubtaskStatus.ACCEPTED:
            continue
        if node.agent not in level.team.by_name:
            found.add(node.agent)
        elif beneath := level.beneath(node.id, node.agent):
            found |= lacking(beneath, graph)
    return found


def _still_stands(step: Step) -> bool:
    """A decision, or an open escalation. A resume is itself the answer to a lack of money."""
    cause = step.input.get("reason", {}).get("code")
    escalated = cause not in (None, ReasonCode.BUDGET_EXCEEDED)
    return step.kind == StepKind.CONSULT and (escalated or bool(step.journal))


def _to_its_agent(step: Step, level: Level, subtask: Subtask) -> Step:
    queue = agent_queue(level.team.full_name(subtask.agent))
    return replace(step, queue=queue) if step.kind == StepKind.ATTEMPT else step


def _afresh(step: Step) -> Step:
    own_model = {**step.input, "model": None}
    return replace(step, input=own_model, naps=0, provider_errors=0, lost_leases=0, deaths=0)
