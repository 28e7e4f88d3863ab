"""Reads a suite, checks all of it, and parts each row into a request and its key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shiftboss.core.schemas import Misfit, check_fit
from shiftboss.core.text import clip
from shiftboss.errors import InvalidRequest
from shiftboss.inputs import JobRequest
from shiftboss.settings.schema import Settings
from shiftboss_ops.cli.options import request_fields
from shiftboss_ops.evaluation.keys import Key, read_key
from shiftboss_ops.task_files.checking import MOST_FAULTS
from shiftboss_ops.task_files.fields import request_of
from shiftboss_ops.task_files.formats import read_rows
from shiftboss_ops.task_files.rows import Fault, Note, Row, folded
from shiftboss_ops.task_files.source import open_text
from shiftboss_orchestrator.submitting import check_request

OWN_COLUMNS = ("answer", "match", "tool", "agent")


@dataclass(frozen=True)
class Task:
    line: int
    request: JobRequest
    key: Key
    metadata: dict[str, Any]  # kept from the job, since a spare column may give the answer away


def read_suite(path: Path, files: Sequence[Settings], note: Note) -> list[Task]:
    """Each row must suit each settings file. Queries are graded on the first one's tools."""
    tasks: list[Task] = []
    faults: list[Fault] = []
    try:
        with open_text(path, note) as text:
            for row in read_rows(text, path.suffix.lower(), ["task"], note, templates=False):
                if isinstance(row, Fault):
                    faults.append(row)
                    continue
                try:
                    tasks.append(_task(row, files))
                except InvalidRequest as error:
                    faults.append(Fault(row.line, str(error)))
    except Fault as fault:
        faults.append(fault)
    except OSError as error:
        raise InvalidRequest(f"{path} cannot be read: {error.strerror}. Check its path.") from None
    if faults:
        cut = f" The first {MOST_FAULTS} faults:" if len(faults) > MOST_FAULTS else ""
        report = "".join(f"\n{path}, {fault}" for fault in faults[:MOST_FAULTS])
        raise InvalidRequest(f"Nothing was run.{cut}{report}")
    if not tasks:
        raise InvalidRequest(f"{path} holds no tasks. Add a row with a task and its answer.")
    if spare := dict.fromkeys(name for task in tasks for name in task.metadata):
        note(f"Kept from the jobs, and copied to the results: {clip(', '.join(spare), 300)}.")
    return tasks


def _task(row: Row, files: Sequence[Settings]) -> Task:
    own, rest = _parted(row)
    fields = request_of(replace(row, values=rest), None, {})
    if "agent" in own and "plan" in fields:
        raise InvalidRequest("It has both an agent and a plan. Keep one.")
    fields |= request_fields(None, None, own.get("agent"))
    metadata = fields.pop("metadata", {})
    fields.pop("idempotency_key", None)
    fields.pop("webhook_url", None)
    request = JobRequest.model_validate(fields)
    for number, settings in enumerate(files):
        try:
            check_request(request, settings)
        except InvalidRequest as error:
            raise InvalidRequest(f"{'With --against, ' if number else ''}{error}") from None
    match = folded(own["match"]) if "match" in own else None
    key = read_key(own.get("answer"), match, own.get("tool"), row.separator, files[0])
    if key.match == "json":
        _check_reachable(key.answer, request.output_schema)
    return Task(row.line, request, key, metadata)


def _check_reachable(answer: Any, schema: dict[str, Any] | None) -> None:
    if schema is None:
        raise InvalidRequest(
            "A JSON answer is compared with the job's output. Add an output_schema, "
            "or choose another match."
        )
    try:
        check_fit(answer, schema)
    except Misfit as error:
        raise InvalidRequest(
            f"answer: it does not fit the output_schema. {error} Correct one of the two."
        ) from None


def _parted(row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
    own: dict[str, Any] = {}
    rest = {}
    for name, value in row.values.items():
        column = folded(name)
        if column not in OWN_COLUMNS:
            rest[name] = value
        elif value is None or value == "":
            continue
        elif column in own:
            raise InvalidRequest(f"It gives {column} twice. Keep one.")
        elif column == "answer":
            own[column] = value
        elif isinstance(value, str):
            own[column] = value.strip()
        else:
            raise InvalidRequest(f"{column}: it should be a name. Write it as text.")
    return own, rest
