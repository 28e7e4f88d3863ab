"""One job in memory: a store that writes down `Changes`, and reads only what `advance` asks for."""

from copy import deepcopy
from dataclasses import fields

from shiftboss.api_types import PlannedSubtask
from shiftboss.engine.advance import advance
from shiftboss.engine.agent_stats import AgentStats
from shiftboss.engine.graph import Node, Subtask
from shiftboss.engine.job import JobRow, JobState, LiveStep, Missing, Part, Step
from shiftboss.engine.outcomes import (
    AWAITING,
    ApprovalRequest,
    Attempted,
    Decided,
    Judged,
    Park,
    Planned,
    StepReport,
)
from shiftboss.engine.verdicts import Candidate, Verdict
from shiftboss.settings.team import Team
from shiftboss.states import ApprovalKind, Reason, StepState

AGENTS = {
    "writer": {},
    "twins": {"candidates": 2},
    "guarded": {"approval": True},
    "coder": {"capabilities": ["code"]},
    "spare": {"capabilities": ["code"]},
    "painter": {"tools": ["chart_gen"]},
}
PASS, REJECT = Verdict(True, "Good.", 9), Verdict(False, "Try again.", 3)


def team(*, retries=0, backoff=(0,), nested=False, name="default", **supervisor):
    """With `nested`, its agent `crew` is a team like itself."""
    policy = {"max_retries_per_subtask": retries, "backoff_seconds": backoff}
    agents = [{"name": each, "model": "small", **own} for each, own in AGENTS.items()]
    return Team(
        name=name,
        supervisor={"model": "large", "retry_policy": policy, **supervisor},
        agents=[*agents, {"name": "crew", "team": "crew"}] if nested else agents,
        budget={},
        nested={"crew": team(retries=retries, name="crew", **supervisor)} if nested else {},
    )


def subtask(id, agent="writer", after=()):
    return PlannedSubtask(id=id, agent=agent, instruction=f"Do {id}.", depends_on=tuple(after))


def question(*names):
    return Park(10**10, AWAITING, [ApprovalRequest(x, ApprovalKind.TOOL, "?", {}) for x in names])


def _made(kind, columns):
    return kind(**{each.name: columns[each.name] for each in fields(kind)})


class MemoryJob:
    """Its rows are dictionaries, by column."""

    def __init__(self, team, **columns):
        self.team, self.now = team, 100.0
        self.columns = vars(JobRow("job", "tenant", team.name)) | {"merged": None} | columns
        self.subtask_rows, self.step_rows = {}, {}
        self.events, self.approvals, self.away = [], [], set()
        self.parts_read = []  # for the latest outcome

    # Reading

    @property
    def row(self):
        return _made(JobRow, self.columns)

    @property
    def ending(self):
        return self.columns["status"], self.columns["reason_code"]

    @property
    def statuses(self):
        return {id: row["status"] for id, row in self.subtask_rows.items()}

    @property
    def states(self):
        return {name: row["state"] for name, row in self.step_rows.items()}

    def step(self, name):
        return _made(Step, self.step_rows[name] | {"job_id": "job"})

    def steps(self, *states):
        return [self.step(name) for name, state in sorted(self.states.items()) if state in states]

    def subtask(self, id, kind=Subtask):
        row = self.subtask_rows[id]
        reason = row["reason_code"] and Reason(row["reason_code"], row["reason_message"])
        return _made(kind, row | {"reason": reason, "judged": row["output"] is not None})

    def graph(self, kind=Subtask):
        rows = sorted(self.subtask_rows.values(), key=lambda x: (x["revision"], x["position"]))
        return [self.subtask(row["id"], kind) for row in rows]

    # Outcomes

    def take(self, outcome):
        state, self.parts_read = JobState(self.row, self.now), []
        if isinstance(outcome, StepReport) and (id := outcome.step.subtask_id):
            state.nodes[id] = self.subtask(id, Node)
        while True:
            before = deepcopy((state, self._contents(outcome)))
            try:
                changes = advance(state, outcome)
                break
            except Missing as missing:
                lacking = missing
            finally:
                assert (state, self._contents(outcome)) == before, "advance changed its input"
            self._read(state, lacking)
        self._write(changes)
        return changes

    def claim(self, name):
        """A parked step is woken first."""
        assert self.step_rows[name]["state"] != StepState.STOPPED
        self.step_rows[name] |= {"state": StepState.RUNNING, "blocked_on": None}

    def report(self, name, result, *, events=(), **journal):
        self.claim(name)
        step = self.step(name)
        step = _made(Step, vars(step) | {"journal": {**step.journal, **journal}})
        return self.take(StepReport(step, self.team, result, events, controls_revision=7))

    def plan(self, *subtasks, step="plan"):
        return self.report(step, Planned(subtasks))

    def hand_in(self, name, output="Done.", **more):
        return self.report(name, Attempted(Candidate(output, self.step(name).candidate, **more)))

    def judge(self, name, *verdicts):
        candidates = [Candidate(**each) for each in self.step(name).input["candidates"]]
        return self.report(name, Judged(list(zip(candidates, verdicts, strict=True))))

    def attempt(self, id, verdict=PASS, output="Done.", **more):
        """The subtask's next attempt and its verdict."""
        number = self.subtask_rows[id]["attempts"] + 1
        self.hand_in(f"attempt:{id}:{number}", output, **more)
        return self.judge(f"validate:{id}:{number}", verdict)

    def decide(self, place=0, **more):
        name, entry = self.approvals.pop(place)
        is_last = all(name != other for other, _ in self.approvals)
        return self.take(Decided(self.step(name), entry, {"decision": "approve"}, is_last, **more))

    # The store

    @staticmethod
    def _contents(outcome):
        """Without the team, which is frozen and slow to copy."""
        return repr({name: value for name, value in vars(outcome).items() if name != "team"})

    def _read(self, state, missing):
        part = missing.part
        assert part == Part.AGENTS or part not in state.parts, f"{part} was asked for twice"
        self.parts_read.append(part)
        if part in (Part.GRAPH, Part.TEXTS):
            state.nodes = {x.id: x for x in self.graph(Node if part == Part.GRAPH else Subtask)}
            state.parts[Part.GRAPH] = True
        elif part == Part.LIVE_STEPS:
            state.steps = {
                name: LiveStep(row["subtask_id"], row["state"], row["blocked_on"])
                for name, row in self.step_rows.items()
                if row["state"] != StepState.STOPPED
            }
        elif part == Part.STOPPED_STEPS:
            state.stopped = {step.name: step for step in self.steps(StepState.STOPPED)}
        elif part == Part.AGENTS:
            state.agents |= {x: AgentStats([], x not in self.away) for x in missing.agents}
        state.parts[part] = {
            Part.MERGED: self.columns["merged"],
            Part.OUTPUT_SCHEMA: {"type": "object"},
            Part.ARTIFACTS: ["named.png", "stray.png"],
            Part.SPENDING: {"writer": [5, 50]},
        }.get(part, True)

    def _write(self, changes):
        """As in SQL, a row cannot be added twice, or changed unless it is there."""
        self.columns |= changes.job_values
        self.events += changes.events
        assert self.subtask_rows.keys().isdisjoint(changes.new_subtasks)
        self.subtask_rows |= deepcopy(changes.new_subtasks)
        for id, values in changes.subtask_values.items():
            self.subtask_rows[id] |= values
        for name, values in changes.step_values.items():
            self.step_rows[name] |= values
        for name in changes.removed_steps:
            self.step_rows.pop(name, None)
        assert self.step_rows.keys().isdisjoint(changes.new_steps)
        self.step_rows |= deepcopy(changes.new_steps)
        for row in self.step_rows.values():
            if changes.stops_waiting_steps and row["state"] != StepState.RUNNING:
                row["state"] = StepState.STOPPED
        self.approvals += [(step.name, each.name) for step, each in changes.new_approvals]
        if changes.withdraws_approvals:
            self.approvals.clear()
