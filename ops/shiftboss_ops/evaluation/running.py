"""Takes each task through both arms in turn, going on from where an earlier run stopped."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from shiftboss.core.money import dollars, to_micro, to_usd
from shiftboss.core.states import JobStatus, ReasonCode
from shiftboss.documents import Job, Trace
from shiftboss.inputs import JobRequest
from shiftboss.settings.team import DEFAULT_TEAM
from shiftboss_ops.children import Signals
from shiftboss_ops.cli.terminal import say
from shiftboss_ops.evaluation.bench import Bench
from shiftboss_ops.evaluation.grading import Grade, asked_a_person, grade
from shiftboss_ops.evaluation.suite import Task
from shiftboss_ops.one_task import HELD_UP_SECONDS
from shiftboss_ops.startup import check_models, check_tools

POLL_SECONDS = 0.2
MOST_RESUMES = 2  # of one job, each time the command is run
MISHAPS = (ReasonCode.PROVIDER_ERROR, ReasonCode.CRASHED)


@dataclass(eq=False)
class Trial:
    """One task in one arm."""

    task: Task
    bench: Bench
    request: JobRequest
    id: str | None = None
    grade: Grade | None = None
    spent: int = 0  # micro-dollars
    resumes: int = 0
    held_since: float | None = None

    @property
    def cap(self) -> int:
        own = self.request.budget.max_cost_usd if self.request.budget else None
        team = self.bench.arm.settings.all_teams[self.request.team or DEFAULT_TEAM]
        return to_micro(team.budget.max_cost_usd if own is None else own)

    def read(self) -> tuple[Job, Trace]:
        assert self.id
        job, trace = self.bench.read(self.id)
        if job.status == JobStatus.WAITING:
            self.bench.cancel(self.id)
            job, trace = self.bench.read(self.id)
        self.spent = to_micro(job.cost.usd)
        return job, trace


Finished = Callable[[Trial, Job, Trace], None]


class Run:
    def __init__(self, tasks: Sequence[Task], benches: Sequence[Bench], finished: Finished) -> None:
        requests = zip(*(b.keyed(task.request for task in tasks) for b in benches), strict=True)
        self.pairs = [
            [Trial(task, b, each, b.find(each)) for b, each in zip(benches, both, strict=True)]
            for task, both in zip(tasks, requests, strict=True)
        ]
        self._trials = [trial for pair in self.pairs for trial in pair]
        self._benches, self._finished = benches, finished
        self._ahead: deque[Trial] = deque()
        self._going: list[Trial] = []

    def finish(self, *, at_once: int, max_usd: float | None) -> str | None:
        """Returns why it stopped early, if it did."""
        self._take_stock()
        if self._ahead and not self._going and not self._fits(max_usd):
            return self._out_of_money()
        busy = list(dict.fromkeys(trial.bench for trial in (*self._going, *self._ahead)))
        for bench in busy:
            bench.cancel_all_but({trial.id for trial in self._going})
            check_models(bench.arm.settings, bench.arm.settings.models_in_use)
            check_tools(bench.arm.settings)
        signals = Signals()
        try:
            for bench in busy:
                bench.start(hurry=lambda: signals.count > 1)
            stopped = self._work(signals, at_once, max_usd)
        finally:
            with ThreadPoolExecutor() as pool:  # or one arm would spend while the other drains
                list(pool.map(Bench.stop, busy))
        for trial in self._going:
            self._score(trial, *trial.read())
        return stopped

    def _take_stock(self) -> None:
        for trial in self._trials:
            if trial.id is None:
                self._ahead.append(trial)
                continue
            job, trace = trial.read()
            if not self._score(trial, job, trace):
                (self._ahead if job.status.final else self._going).append(trial)

    def _work(self, signals: Signals, at_once: int, max_usd: float | None) -> str | None:
        while self._going or self._ahead:
            if signals.count:
                say("Letting calls in flight finish. Signal again to stop at once.")
                return "It was interrupted."
            while self._ahead and len(self._going) < at_once and self._fits(max_usd):
                self._begin(self._ahead.popleft())
            if not self._going:
                return self._out_of_money()
            time.sleep(POLL_SECONDS)
            for bench in self._benches:
                bench.tend()
            for trial in self._going.copy():
                if holdup := self._look_at(trial):
                    return holdup
        return None

    def _fits(self, max_usd: float | None) -> bool:
        """Jobs count at their caps. To cut one short instead would change its answer."""
        if max_usd is None:
            return True
        unspent = sum(max(0, each.cap - each.spent) for each in (*self._going, self._ahead[0]))
        return sum(each.spent for each in self._trials) + unspent <= to_micro(max_usd)

    def _out_of_money(self) -> str:
        spent, cap = to_usd(sum(each.spent for each in self._trials)), to_usd(self._ahead[0].cap)
        return (
            f"The jobs have cost {dollars(spent)}, and the next one may cost {dollars(cap)}, "
            "which would pass --max-run-usd. Raise it."
        )

    def _begin(self, trial: Trial) -> None:
        if trial.id:
            trial.bench.resume(trial.id)
        else:
            trial.id = trial.bench.submit(trial.request)
        self._going.append(trial)

    def _look_at(self, trial: Trial) -> str | None:
        job, trace = trial.read()
        if job.status.final:
            self._going.remove(trial)
            if not self._score(trial, job, trace):
                self._mend(trial, job, trace)
        elif holdup := trial.bench.holdup(job, trace):
            trial.held_since = trial.held_since or time.monotonic()
            return holdup if time.monotonic() > trial.held_since + HELD_UP_SECONDS else None
        trial.held_since = None
        return None

    def _mend(self, trial: Trial, job: Job, trace: Trace) -> None:
        if trial.resumes < MOST_RESUMES:
            trial.resumes += 1
            self._ahead.appendleft(trial)
        else:
            self._finished(trial, job, trace)

    def _score(self, trial: Trial, job: Job, trace: Trace) -> bool:
        """False if the job has not had its fair try yet."""
        set_aside = job.status == JobStatus.CANCELLED and not asked_a_person(trace)
        if not job.status.final or set_aside or (job.reason and job.reason.code in MISHAPS):
            return False
        trial.grade = grade(job, trace, trial.task.key)
        self._finished(trial, job, trace)
        return True
