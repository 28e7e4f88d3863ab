"""The whole command: check everything, run what is missing, and record each job as it ends."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from shiftboss.core.text import clip
from shiftboss.documents import Job, Trace
from shiftboss.errors import InvalidRequest
from shiftboss.settings.schema import Settings
from shiftboss_ops.cli.terminal import say
from shiftboss_ops.evaluation.arms import Arm, lone_arm, team_arm
from shiftboss_ops.evaluation.bench import open_bench
from shiftboss_ops.evaluation.queries import check_database
from shiftboss_ops.evaluation.report import Report, summarise
from shiftboss_ops.evaluation.running import Run, Trial
from shiftboss_ops.evaluation.suite import read_suite
from shiftboss_ops.task_files.formats import JSON_LINES_ENDINGS

AT_ONCE = 8


def evaluate(
    suite: Path,
    settings: Settings,
    against: Settings | None,
    *,
    limit: int | None,
    results: Path | None,
    at_once: int | None,
    max_usd: float | None,
) -> Report:
    files = [settings, against] if against else [settings]
    arms = _arms(settings, against)
    tasks = read_suite(suite, files, say)[:limit]
    for database in {t.key.database.name: t.key.database for t in tasks if t.key.database}.values():
        check_database(database)
    with ExitStack() as stack:
        benches = [stack.enter_context(open_bench(arm)) for arm in arms]
        file = stack.enter_context(_results_file(results, suite)) if results else None
        numbers = count(1)

        def finished(trial: Trial, job: Job, trace: Trace) -> None:
            place = f"line {trial.task.line}, {trial.bench.arm.name}"
            say(f"[{next(numbers)}/{2 * len(tasks)}] {place}: {_outcome(trial, job)}")
            if file:
                print(json.dumps(_result(trial, job, trace)), file=file, flush=True)

        for arm in arms:
            say(f"The jobs of {arm.name} are kept in {arm.folder}.")
        run = Run(tasks, benches, finished)
        at_once = at_once or min(AT_ONCE, *(each.fleet.concurrency for each in files))
        stopped = run.finish(at_once=at_once, max_usd=max_usd)
    return summarise(arms, [[trial.grade for trial in pair] for pair in run.pairs], stopped)


def _arms(settings: Settings, against: Settings | None) -> Sequence[Arm]:
    arms = (
        team_arm("team", settings),
        team_arm("other team", against) if against else lone_arm(settings),
    )
    if arms[0].version == arms[1].version:
        raise InvalidRequest("--against has the same teams, models and tools. Name another file.")
    return arms


@contextmanager
def _results_file(path: Path, suite: Path) -> Iterator[TextIO]:
    if path.suffix.lower() not in JSON_LINES_ENDINGS:
        raise InvalidRequest(f"--results {path} is written as JSON Lines. End it in .jsonl.")
    with suppress(OSError):
        if path.samefile(suite):
            raise InvalidRequest(f"--results {path} would overwrite the suite. Name another file.")
    try:
        file = path.open("w", encoding="ascii")
    except OSError as error:
        message = f"--results {path} cannot be written: {error.strerror}. Name another file."
        raise InvalidRequest(message) from None
    with file:
        yield file


def _outcome(trial: Trial, job: Job) -> str:
    why = clip(job.reason.message, 200) if job.reason else job.status
    if trial.grade is None:
        return f"not scored. {why}"
    if trial.grade.asked_a_person:
        return "no answer. It waited for a person, and was cancelled."
    if not trial.grade.answered:
        return f"no answer. {why}"
    return "right" if trial.grade.correct else "wrong"


def _result(trial: Trial, job: Job, trace: Trace) -> dict[str, Any]:
    return {
        "line": trial.task.line,
        "arm": trial.bench.arm.name,
        "correct": trial.grade.correct if trial.grade else None,
        "expected": trial.task.key.answer,
        **job.model_dump(
            mode="json", include={"id", "status", "reason", "task", "answer", "output", "cost"}
        ),
        "metadata": trial.task.metadata,
        "trace": trace.model_dump(mode="json"),
    }
