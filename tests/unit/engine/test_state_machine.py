"""Whatever happens to a job, and in whatever order, `advance` keeps it sound."""

import re
import sys
from itertools import count, pairwise
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from shiftboss.engine.changes import Changes
from shiftboss.engine.graph import GraphSummary
from shiftboss.engine.outcomes import (
    Admitted,
    BudgetWarning,
    Cancelled,
    Merged,
    NotMerged,
    NotPlanned,
    Overdue,
    Park,
    Resumed,
    Reviewed,
    Ruling,
    StepFailed,
)
from shiftboss.states import Choice, Reason, ReasonCode, StepKind
from tests.support.memory_job import PASS, REJECT, MemoryJob, question, subtask, team

ARCHITECTURE = Path(__file__).parents[3] / "docs" / "architecture.md"
JOB_MOVES, SUBTASK_MOVES = (
    set(re.findall(r"(\w+) --> (\w+)", diagram.partition("```")[0]))
    for diagram in ARCHITECTURE.read_text().split("stateDiagram-v2")[1:3]
)
LIVE = ("ready", "running", "parked")
CRASH, NO_MONEY = Reason(ReasonCode.CRASHED, "Why."), Reason(ReasonCode.BUDGET_EXCEEDED, "Why.")
RULINGS = [Ruling(Choice.APPROVE, output="By hand."), Ruling(Choice.RETRY), Ruling(Choice.DENY)]
CHANCE = st.randoms(use_true_random=True)  # seeded by Hypothesis, and cheaper than its draws


def some_team(chance):
    return team(
        nested=chance.random() < 0.5,
        retries=chance.choice([0, 0, 1]),
        backoff=[chance.choice([0, 5])],
        mode=chance.choice(["plan", "plan", "plan", "stepwise"]),
        max_replans=chance.choice([0, 1, 2]),
        validation={"final": chance.random() < 0.3},
        escalation={
            "target": chance.choice(["partial", "human-in-loop"]),
            "fallback_model": chance.choice([None, None, "strong"]),
        },
    )


class CheckedJob(MemoryJob):
    """Checks what must hold from one outcome to the next."""

    def take(self, outcome):
        accepted = [each for each in self.graph() if each.accepted]
        with patch.object(Changes, "move", self._checked(Changes.move)):
            changes = super().take(outcome)
        assert [self.subtask(each.id) for each in accepted] == accepted
        new = {name for name, row in changes.new_steps.items() if row["state"] == "ready"}
        assert sorted(x.name for x in [*changes.to_send, *changes.callbacks]) == sorted(new)
        assert changes.row == self.row
        assert all(self.subtask(id, type(x)) == x for id, x in changes.job.nodes.items())
        return changes

    def _checked(self, move):
        is_resumed = self.row.status == "queued"

        def checked(changes, id, source, status, **values):
            # A subtask that the end of its job has cut short shows as skipped.
            shown = "skipped" if is_resumed and not source.final else source
            assert source == status or (shown, status) in SUBTASK_MOVES
            move(changes, id, source, status, **values)

        return checked


class JobMachine(RuleBasedStateMachine):
    @initialize(chance=CHANCE)
    def submit(self, chance):
        team, fixed = some_team(chance), chance.random() < 0.2
        self.job = CheckedJob(team, fixed=fixed, deadline_seconds=60, deadline_at=160)
        self.numbers = count(1)
        self.work(chance, steps=chance.randrange(12))

    @rule(chance=CHANCE, steps=st.integers(1, 8))
    def work(self, chance, steps):
        for _ in range(steps):
            self.move_on(chance)
            self.job_is_sound()

    @rule(chance=CHANCE)
    def interrupt_a_step(self, chance):
        if not (steps := self.runnable()):
            return
        step, entry = chance.choice(steps), f"entry {next(self.numbers)}"
        cause = CRASH if step.kind == StepKind.CONSULT else chance.choice([CRASH, NO_MONEY])
        failure = StepFailed(cause, ends_job=chance.random() < 0.2)
        asking = question(f"{entry} a", f"{entry} b")
        result = chance.choice([None, Park(), asking, failure])
        self.job.report(step.name, result, **{entry: "Paid."})

    @rule(outcome=st.sampled_from([Cancelled(), Overdue(), BudgetWarning("job", "Nearly.")]))
    def from_outside(self, outcome):
        self.job.now += 61
        self.job.take(outcome)

    @rule()
    def resume(self):
        self.job.take(Resumed())

    @rule()
    def cancel_and_resume_keeps_the_journals(self):
        job = self.job
        if job.row.status not in ("running", "waiting"):
            return
        # The synthesis of a partial job gives way to the work that was missing.
        paid = [x for x in job.steps(*LIVE) if x.journal and x.name != "synthesize"]
        job.take(Cancelled())
        for step in job.steps("running"):
            job.report(step.name, None)
        job.take(Resumed())
        job.take(Admitted(job.team))
        for step in paid:
            assert job.states[step.name] == "ready"
            assert step.journal.items() <= job.step(step.name).journal.items()

    def teardown(self):
        """Every job can be driven to an end."""
        if sys.exception() or not hasattr(self, "job"):
            return
        for _ in range(300):
            if self.job.row.status.final and not self.job.steps(*LIVE):
                return
            self.move_on(Lucky())
        raise AssertionError(f"The job is stuck: {self.job.row.status}, {self.job.states}")

    def runnable(self):
        asking = {name for name, _ in self.job.approvals}
        return [step for step in self.job.steps(*LIVE) if step.name not in asking]

    def move_on(self, chance):
        job, steps = self.job, self.runnable()
        if job.approvals and (not steps or chance.random() < 0.3):
            job.decide(chance.choice(range(len(job.approvals))))
        elif steps:
            self.finish(chance.choice(steps), chance)
        else:  # admission waits until no step is live
            job.take(Admitted(job.team))

    def finish(self, step, chance):
        """As the step's handler might."""
        job, name, goes_well = self.job, step.name, chance.random() < 0.75
        match step.kind:
            case StepKind.PLAN if goes_well:
                job.plan(*self.new_plan(step.level(job.team), chance), step=name)
            case StepKind.PLAN:
                job.report(name, NotPlanned(Reason(ReasonCode.INVALID_PLAN, "Why.")))
            case StepKind.ATTEMPT:
                job.hand_in(name, "é" * next(self.numbers), unsure=not goes_well)
            case StepKind.VALIDATE:
                job.judge(name, *(chance.choice([PASS, REJECT]) for _ in step.input["candidates"]))
            case StepKind.CONSULT:
                job.report(name, Reviewed(chance.choice(RULINGS)))
            case StepKind.SYNTHESIZE:
                rejected = NotMerged(Reason(ReasonCode.SYNTHESIS_FAILED, "Why."))
                job.report(name, Merged("Merged.") if goes_well else rejected)

    def new_plan(self, level, chance):
        known = [each.id for each in level.members(self.job.graph()) if each.accepted]
        agents, plan = [*level.team.by_name, *["crew"] * 2 * len(level.team.nested)], []
        for _ in range(chance.choice([0, 1, 2] if known else [1, 2, 3])):
            after = [id for id in known if chance.random() < 0.4]
            known.append(level.full_id(f"t{next(self.numbers)}"))
            plan.append(subtask(known[-1], chance.choice(agents), after))
        return plan

    @invariant()
    def job_is_sound(self):
        self.history_has_no_gap_and_only_drawn_moves()
        self.steps_fit_the_jobs_status()
        self.summary_is_the_sums_of_the_graph()
        self.subtasks_start_only_after_their_dependencies()

    def history_has_no_gap_and_only_drawn_moves(self):
        events, row = self.job.events, self.job.row
        assert [event.seq for event in events] == list(range(2, row.last_event + 1))
        statuses = ["queued", *(x.data["status"] for x in events if x.type == "status")]
        assert set(pairwise(statuses)) <= JOB_MOVES
        assert statuses[-1] == row.status

    def steps_fit_the_jobs_status(self):
        job, status = self.job, self.job.row.status
        assert job.row.pending_approvals == len(job.approvals)
        if status == "running":
            assert self.runnable()
        elif status == "waiting":
            assert job.approvals and not self.runnable()
        else:
            assert not job.approvals and not job.steps("ready", "parked")
        for each in job.graph() if status in ("running", "waiting") else ():
            is_busy = each.status in ("running", "validating", "waiting")
            assert is_busy == any(step.is_under(each.id) for step in job.steps(*LIVE)), each

    def summary_is_the_sums_of_the_graph(self):
        graph = self.job.graph()
        kept = [each for each in graph if not each.replaced]
        assert self.job.row.graph_summary == GraphSummary(
            subtasks=len(graph),
            nested=sum("/" in each.id for each in graph),
            kept=len(kept),
            pending=sum(each.status == "pending" for each in kept),
            unfinished=sum(not each.status.final for each in kept),
            accepted_bytes=sum(len(each.output.encode()) for each in kept if each.accepted),
        )

    def subtasks_start_only_after_their_dependencies(self):
        statuses = self.job.statuses
        for each in self.job.graph():
            if each.status not in ("pending", "skipped"):
                assert all(statuses[id] == "accepted" for id in each.depends_on)


class Lucky:
    """In place of chance: the first choice is always the one that leads to an end."""

    def choice(self, options):
        return options[0]

    def random(self):
        return 0


TestJobMachine = JobMachine.TestCase
TestJobMachine.settings = settings(
    max_examples=60,
    stateful_step_count=20,
    derandomize=True,
    phases=[Phase.generate],  # shrinking a long run would outlast the test's time limit
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
