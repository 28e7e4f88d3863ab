"""What an outcome changes: rows to write, events, and steps to send once those are committed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from shiftboss.engine.agent_stats import Mark
from shiftboss.engine.graph import Node, Subtask
from shiftboss.engine.job import FAIR_SHARE, JobRow, JobState, LiveStep, Part, Step
from shiftboss.engine.outcomes import ApprovalRequest
from shiftboss.engine.plans import Plan
from shiftboss.engine.series import Series, Total
from shiftboss.states import JobStatus, Reason, StepKind, StepState, SubtaskStatus

Values = dict[str, Any]  # by column


class Event(NamedTuple):
    seq: int
    type: str
    subtask_id: str | None
    data: Mapping[str, Any]
    series: Series | None = None  # the running total to which it adds one


class Changes:
    """Each method notes what is to be written, and keeps `job` as it will stand afterwards."""

    def __init__(self, job: JobState) -> None:
        self.job = job.copy()
        self.events: list[Event] = []
        self.job_values: Values = {}
        self.new_subtasks: dict[str, Values] = {}
        self.subtask_values: dict[str, Values] = {}
        self.new_steps: dict[str, Values] = {}
        self.step_values: dict[str, Values] = {}
        self.removed_steps: list[str] = []
        self.stops_waiting_steps = False
        self.new_approvals: list[tuple[Step, ApprovalRequest]] = []
        self.withdraws_approvals = False
        self.marks: list[tuple[str, Mark]] = []  # by the agent's full name
        self.to_send: list[Step] = []
        self.callbacks: list[Step] = []  # for the running chord to send
        self.superseded = False  # the job is over, so the step that reported must not go on
        self._attempts = 0

    @property
    def row(self) -> JobRow:
        return self.job.row

    @property
    def new_status(self) -> JobStatus | None:
        return self.job_values.get("status")

    @property
    def ended(self) -> bool:
        return self.new_status is not None and self.new_status.final

    def event(
        self,
        type: str,
        subtask_id: str | None = None,
        series: Series | None = None,
        /,
        **data: Any,
    ) -> None:
        seq = self.row.last_event + 1
        self.events.append(Event(seq, type, subtask_id, data, series))
        self.change_job(last_event=seq)

    # The job

    def change_job(self, **values: Any) -> None:
        self.job_values |= values
        self.job.row = _with(self.row, values)

    def set_status(self, status: JobStatus, reason: Reason | None = None, **values: Any) -> None:
        times = {"finished_at": self.job.now, "deadline_at": None} if status.final else {}
        lane = self.row.lane.key if status == JobStatus.QUEUED else None
        self.change_job(status=status, lane=lane, **_reason_columns(reason), **times, **values)
        series = (Total.JOBS, status, reason.code if reason else "") if status.final else None
        why = {"reason": asdict(reason)} if reason else {}
        self.event("status", None, series, status=status, **why)

    def keep_synthesis(self, text: str, *, made_of: str) -> None:
        self.change_job(merged=text, merged_from=made_of)
        self.job.parts[Part.MERGED] = text

    # Its subtasks

    def add_subtasks(self, plan: Plan, revision: int) -> None:
        if not self.row.graph_summary.subtasks:  # so these will be the whole graph
            self.job.parts |= {Part.GRAPH: True, Part.TEXTS: True}
        for position, planned in enumerate(plan):
            subtask = Subtask(**dict(planned), revision=revision, planned_for=planned.agent)
            columns = {k: v for k, v in vars(subtask).items() if k not in ("reason", "judged")}
            self.new_subtasks[subtask.id] = columns | _reason_columns(None) | {"position": position}
            self._put(None, subtask)

    def move(self, id: str, source: SubtaskStatus, status: SubtaskStatus, **values: Any) -> None:
        found = self.job.node(id).status
        assert found == source, f"subtask {id} should be {source}, but is {found}"
        self.change_subtask(id, status=status, **values)

    def change_subtask(self, id: str, **values: Any) -> None:
        node = self.job.node(id)
        self._put(node, _with(node, values | {"judged": node.judged or "output" in values}))
        if "reason" in values:
            values |= _reason_columns(values.pop("reason"))
        (self.new_subtasks.get(id) or self.subtask_values.setdefault(id, {})).update(values)

    def _put(self, old: Node | None, new: Node) -> None:
        self.job.nodes[new.id] = new
        if (summary := self.row.graph_summary.after(old, new)) != self.row.graph_summary:
            self.change_job(graph_summary=summary)

    # Its steps

    def add_step(self, step: Step, *, after_seconds: float = 0) -> None:
        self._attempts += step.kind == StepKind.ATTEMPT
        if step.kind == StepKind.ATTEMPT and self._attempts > FAIR_SHARE:
            step = step.deferred()
        self._add(step, StepState.PARKED if after_seconds else StepState.READY, after_seconds)
        if not after_seconds:
            self.to_send.append(step)

    def add_callback(self, step: Step) -> None:
        self._add(step, StepState.READY)
        self.callbacks.append(step)

    def add_stopped(self, step: Step) -> None:
        self._add(step, StepState.STOPPED)

    def _add(self, step: Step, state: StepState, after_seconds: float = 0) -> None:
        due_at = self.job.now + after_seconds
        unclaimed = dict.fromkeys(("lease", "blocked_on", "why", "revision"))
        columns = {name: value for name, value in vars(step).items() if name != "job_id"}
        self.new_steps[step.name] = columns | unclaimed | {"state": state, "due_at": due_at}
        self._track(step, state)

    def change_step(self, step: Step, state: StepState, **values: Any) -> None:
        """Save its journal and its counters. Only a running step keeps its lease."""
        saved = {
            key: getattr(step, key) for key in ("journal", "naps", "provider_errors", "deaths")
        }
        moved = {} if state == StepState.RUNNING else {"state": state, "lease": None}
        self.step_values[step.name] = saved | moved | values
        self._track(step, state, values.get("blocked_on"))

    def _track(self, step: Step, state: StepState, blocked_on: Any = None) -> None:
        if state == StepState.STOPPED:
            self.job.steps.pop(step.name, None)
            self.job.stopped[step.name] = step
        else:
            self.job.steps[step.name] = LiveStep(step.subtask_id, state, blocked_on)

    def remove_step(self, step: Step) -> None:
        self.removed_steps.append(step.name)
        for steps in self.job.steps, self.job.stopped, self.new_steps:
            steps.pop(step.name, None)

    def take_stopped(self, which: Callable[[Step], bool]) -> list[Step]:
        """Remove these of the job's stopped steps, and return them."""
        taken = list(filter(which, self.job.stopped_steps))
        for step in taken:
            self.remove_step(step)
        return taken

    def ask(self, step: Step, approval_requests: Iterable[ApprovalRequest]) -> None:
        for each in approval_requests:
            self.new_approvals.append((step, each))
            self.event(
                "approval", step.subtask_id, id=each.id, kind=each.kind, summary=each.summary
            )
            self.change_job(pending_approvals=self.row.pending_approvals + 1)


def _reason_columns(reason: Reason | None) -> Values:
    return {"reason_code": reason and reason.code, "reason_message": reason and reason.message}


def _with(row: Any, values: Values) -> Any:
    """A copy of a dataclass, with those of the values for which it has a field."""
    changed = object.__new__(type(row))  # `replace` takes several times as long
    vars(changed).update(vars(row), **{x: values[x] for x in values.keys() & vars(row).keys()})
    return changed
