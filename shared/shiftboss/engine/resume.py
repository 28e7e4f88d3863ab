"""Going on with unfinished work. A stopped step keeps its journal, so nothing is bought again."""

from collections.abc import Sequence
from dataclasses import replace

from shiftboss.engine.changes import Changes
from shiftboss.engine.graph import Graph, Level, Node, answer_parts, digest_of
from shiftboss.engine.job import Part, Step
from shiftboss.engine.progress import STATUS_DURING, move_on
from shiftboss.engine.typed_results import bare
from shiftboss.engine.verdicts import apply_rules
from shiftboss.states import ReasonCode, StepKind, SubtaskStatus
from shiftboss.util.names import agent_queue

AFRESH = {"retries": 0, "moved": False, "reason": None}


class Resumer:
    """Takes the job's stopped steps, or those of one subtask. The ones not put back are dropped."""

    def __init__(
        self, changes: Changes, *, under: str | None = None, feedback: str | None = None
    ) -> None:
        self._changes = changes
        self._values = AFRESH | ({"feedback": feedback} if feedback else {})
        self._graph = changes.job.graph
        taken = changes.take_stopped(lambda step: under is None or step.is_under(under))
        self._stopped = [_afresh(step) for step in taken]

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
            move_on(self._changes, level)
        return bool(members) or StepKind.PLAN in own

    def subtask(self, level: Level, subtask: Node) -> bool:
        """False, changing nothing, if it needs a new attempt."""
        stopped = self._steps_of(subtask.id)
        if asking := next(filter(_still_stands, stopped), None):
            self._ask_again(level, subtask, asking)
            return True
        own = [step for step in stopped if step.kind in (StepKind.ATTEMPT, StepKind.VALIDATE)]
        beneath = level.beneath(subtask.id, subtask.agent)
        if own and not (beneath and own[0].kind == StepKind.ATTEMPT):
            self.move(subtask, STATUS_DURING[own[0].kind])
            self._put_back(level, [_to_its_agent(step, level, subtask) for step in own])
            return True
        if beneath and self._is_under_way(beneath, stopped):
            self.move(subtask, SubtaskStatus.RUNNING)
            return self.level(beneath)
        return False

    def move(self, subtask: Node, status: SubtaskStatus) -> None:
        self._changes.move(subtask.id, subtask.status, status, **self._values)

    def _ask_again(self, level: Level, subtask: Node, asking: Step) -> None:
        """What the subtask has paid for stays stopped, in case the person says retry."""
        self.move(subtask, SubtaskStatus.WAITING)
        self._put_back(level, [asking])
        for step in self._stopped:
            if step is not asking and step.is_under(subtask.id):
                self._changes.add_stopped(step)

    def _keep_answer(self, merging: Step) -> None:
        """A valid answer that the synthesis of a partial job had bought when it was stopped."""
        job = self._changes.job
        schema = job.need(Part.OUTPUT_SCHEMA) if job.row.typed else None
        for name, reply in merging.journal.items():
            if not name.startswith("answer"):
                continue
            if apply_rules(reply["text"], cut_off=reply["cut_off"], schema=schema).passed:
                made_of = digest_of(answer_parts(self._graph))
                self._changes.keep_synthesis(bare(reply["text"], schema), made_of=made_of)
                return

    def _is_under_way(self, level: Level, stopped: Sequence[Step]) -> bool:
        leading = any(step.kind in (StepKind.PLAN, StepKind.SYNTHESIZE) for step in stopped)
        return leading or not all(each.accepted for each in level.members(self._graph))

    def _steps_of(self, id: str | None) -> list[Step]:
        return [step for step in self._stopped if step.subtask_id == id]

    def _put_back(self, level: Level, stopped: Sequence[Step]) -> None:
        for step in stopped:  # the settings may name other teams by now
            self._changes.add_step(replace(step, input={**step.input, "teams": list(level.path)}))


def missing_agents(level: Level, graph: Graph) -> set[str]:
    """Those that the unfinished work needs, and that the settings no longer have."""
    found = set()
    for node in level.members(graph):
        if node.accepted:
            continue
        if node.agent not in level.team.by_name:
            found.add(node.agent)
        elif beneath := level.beneath(node.id, node.agent):
            found |= missing_agents(beneath, graph)
    return found


def _still_stands(step: Step) -> bool:
    """A decision, or an open escalation. A resume is itself the answer to a lack of money."""
    cause = step.input.get("reason", {}).get("code")
    escalated = cause not in (None, ReasonCode.BUDGET_EXCEEDED)
    return step.kind == StepKind.CONSULT and (escalated or bool(step.journal))


def _to_its_agent(step: Step, level: Level, subtask: Node) -> Step:
    queue = agent_queue(level.team.full_name(subtask.agent))
    return replace(step, queue=queue) if step.kind == StepKind.ATTEMPT else step


def _afresh(step: Step) -> Step:
    own_model = {**step.input, "model": None}
    return replace(step, input=own_model, naps=0, provider_errors=0, lost_leases=0, deaths=0)
