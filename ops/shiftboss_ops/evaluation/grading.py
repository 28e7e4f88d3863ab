"""Grades a job, and its judge, by the task's answer key. A key never leaves this process."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from shiftboss.api_types import Cost, Event, Job, Trace
from shiftboss.engine.typed_results import read_typed
from shiftboss.errors import Unavailable
from shiftboss.states import JobStatus
from shiftboss.util.json_schema import Misfit
from shiftboss.util.text import code_in
from shiftboss_workers.tools.sql_query import SqlQuery
from shiftboss_workers.tools.tool import Entry, ToolError

# A dash after a word or a bracket is a hyphen or a subtraction.
NUMBER = re.compile(
    r"(?P<minus>(?<![\w)%])-[$€£¥₹]?)?"
    r"(?P<digits>(\d{1,3}(,\d{3})+(?!\d)|\d+)(\.\d+)?|(?<![\w.])\.\d+)"
)
LATEX = re.compile(r"\\(?=\$)|(?<=,)\\!|\{(?=,\})|(?<=\{,)\}")  # as in \$1{,}200
WRAPPING = " *_`\"'\u2018\u2019\u201c\u201d"

Table = Sequence[Sequence[Any]]
Column = tuple[Hashable, ...]


@dataclass(frozen=True)
class AnswerKey:
    match: str
    answer: Any
    database: Entry | None = None

    def matches(self, reply: str, output: Any = None) -> bool:
        if self.database:
            return query_gives(self.database, code_in(reply, "sql"), self.answer)
        if self.match == "number":
            return (number := last_number(reply)) is not None and _equal(number, self.answer)
        if self.match == "json":
            return _same_json(output, self.answer)
        if self.match == "contains":
            return _contains(normalise(reply), normalise(self.answer))
        return normalise(reply) == normalise(self.answer)


def last_number(text: str) -> Decimal | None:
    found = list(NUMBER.finditer(LATEX.sub("", text.replace("\u2212", "-"))))
    if not found:
        return None
    return Decimal(("-" if found[-1]["minus"] else "") + found[-1]["digits"].replace(",", ""))


def _equal(number: Decimal, answer: float) -> bool:
    return number == answer if answer % 1 == 0 else math.isclose(number, answer)


def normalise(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).lstrip(WRAPPING).rstrip(f"{WRAPPING}.!")


def _contains(text: str, part: str) -> bool:
    """As whole words, so that "no" is not found in "know"."""
    before = r"(?<![a-z0-9])" if part[0].isalnum() else ""
    after = r"(?![a-z0-9])" if part[-1].isalnum() else ""
    return re.search(before + re.escape(part) + after, text) is not None


def _same_json(found: Any, wanted: Any) -> bool:
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(_same_json(found[k], wanted[k]) for k in found)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(_same_json, found, wanted))
    if {type(found), type(wanted)} <= {int, float}:
        return _close(found, wanted)
    return type(found) is type(wanted) and found == wanted


@dataclass(frozen=True)
class Judged:
    score: float
    accepted: bool
    right: bool


@dataclass(frozen=True)
class Grade:
    correct: bool
    answered: bool
    asked_a_person: bool
    cost: Cost
    judged: list[Judged]


def grade(job: Job, trace: Trace, key: AnswerKey) -> Grade:
    answered = job.status == JobStatus.SUCCEEDED
    return Grade(
        correct=answered and key.matches(job.answer or "", job.output),
        answered=answered,
        asked_a_person=asked_a_person(trace),
        cost=job.cost,
        judged=list(_judged(job, trace, key)),
    )


def asked_a_person(trace: Trace) -> bool:
    statuses = [event.data["status"] for event in trace.events if event.type == "status"]
    return statuses[-2:] == [JobStatus.WAITING, JobStatus.CANCELLED]


def _judged(job: Job, trace: Trace, key: AnswerKey) -> Iterator[Judged]:
    """One subtask among several has no key of its own, so its verdicts are left out."""
    outputs = {_place(e): e.data["output"] for e in trace.events if e.type == "attempt"}
    for event in trace.events:
        if event.type != "verdict" or event.data.get("score") is None:
            continue
        if event.subtask and len(job.subtasks) > 1:
            continue
        text = outputs.get(_place(event)) if event.subtask else event.data.get("answer")
        if text is not None and (right := _is_right(text, key)) is not None:
            yield Judged(event.data["score"], event.data["accepted"], right)


def _place(event: Event) -> tuple[Any, ...]:
    return event.subtask, event.data.get("attempt"), event.data.get("candidate")


def _is_right(text: str, key: AnswerKey) -> bool | None:
    """None for prose that was still to be turned into the job's JSON."""
    if key.match != "json":
        return key.matches(text)
    try:
        output = read_typed(text, {})
    except Misfit:
        return None
    return key.matches(text, output)


def check_database(database: Entry) -> None:
    try:
        _fetch(database, "SELECT 1", most_rows=1)
    except ToolError as error:
        raise Unavailable(
            f"Queries cannot be graded on the tool {database.name}: {error}"
        ) from None


def query_gives(database: Entry, query: str, accepted: Sequence[Table]) -> bool:
    try:
        rows = _fetch(database, query, most_rows=max(map(len, accepted)) + 1)
    except ToolError:
        check_database(database)  # an outage is not a wrong answer
        return False
    return any(same_rows(rows, wanted) for wanted in accepted)


def _fetch(database: Entry, query: str, *, most_rows: int) -> Table:
    """The limit on rows is the key's, since the tool's own could cut a right result short."""
    settings = database.settings.model_copy(update={"max_rows": most_rows})
    with closing(SqlQuery(replace(database, settings=settings))) as source:
        return source.fetch(query, settings.timeout_seconds).rows


def _close(one: float, other: float) -> bool:
    """Whole numbers have no noise, however large they are."""
    if one % 1 == 0 and other % 1 == 0:
        return one == other
    return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)


def same_rows(found: Table, wanted: Table) -> bool:
    """In any order of rows and of columns. A row that comes twice counts twice."""
    if len(found) != len(wanted) or (found and len(found[0]) != len(wanted[0])):
        return False
    tables = [[[_comparable(cell) for cell in row] for row in table] for table in (found, wanted)]
    canonical = _representatives(cell for table in tables for row in table for cell in row)
    ours, theirs = (
        [tuple(canonical.get(cell, cell) for cell in column) for column in zip(*table, strict=True)]
        for table in tables
    )
    return _columns_match([], ours, theirs)


def _comparable(cell: Any) -> Hashable:
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    return cell if cell is None or isinstance(cell, int | float | str) else str(cell)


def _representatives(cells: Iterable[Hashable]) -> dict[Hashable, float]:
    """For each number, the one that stands for all that are close to it."""
    numbers = {c for c in cells if isinstance(c, int | float) and abs(c) < 1e300}
    canonical: dict[Hashable, float] = {}
    first = None
    for number in sorted(numbers):
        first = canonical[number] = first if first is not None and _close(first, number) else number
    return canonical


def _columns_match(placed: list[Column], left: list[Column], wanted: list[Column]) -> bool:
    if _rows(placed) != _rows(wanted[: len(placed)]):
        return False
    choices = {column: index for index, column in enumerate(left)}
    return not left or any(
        _columns_match([*placed, column], left[:index] + left[index + 1 :], wanted)
        for column, index in choices.items()
    )


def _rows(columns: list[Column]) -> Counter[Column]:
    return Counter(zip(*columns, strict=True))
