"""Finds a table's separator and its row of column names, below any title."""

import csv
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

from shiftboss.inputs import LARGEST_BODY
from shiftboss_ops.task_files.rows import folded

SEPARATORS = ",;\t|"
ONE_COLUMN = "\ufeff"  # never left in the text, so that a comma stays part of the only cell
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
NAME = re.compile(r"[^\W\d][\w .()#/-]{0,40}")

csv.field_size_limit(LARGEST_BODY)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    titles: int  # rows above it that hold something
    fits: bool  # the rows below it are as wide as it is


def find_header(head: Sequence[str], wanted: Set[str]) -> Header | None:
    """The first row that has every wanted name, unless it is only the title of a wider table."""
    found = []
    for separator in _separators(head):
        rows = [h for h in _candidates(head, separator) if wanted <= {*map(folded, h.names)}]
        found += rows[:1] + [each for each in rows[1:] if plainly_a_table(head, each)]
    return max(found, key=lambda header: (_filled(header.names), len(header.names)), default=None)


def likely_header(head: Sequence[str]) -> Header | None:
    """The widest row of names, for telling the user which columns there are."""
    found = (each for separator in _separators(head) for each in _candidates(head, separator))
    return max(found, key=lambda header: (_filled(header.names), -header.line), default=None)


def plainly_a_table(head: Sequence[str], header: Header) -> bool:
    """Sentences have commas too, but with a space after them."""
    prose = f"{header.separator} " in head[header.line - 1]
    named = all(NAME.fullmatch(name) for name in header.names if name)
    return header.fits and named and not prose and len(header.names) > 1


def _separators(head: Sequence[str]) -> str:
    stated = SEPARATOR_LINE.fullmatch(head[0].rstrip("\n")) if head else None
    return stated[1] if stated and stated[1] not in '" ' else SEPARATORS


def _candidates(head: Sequence[str], separator: str) -> Iterator[Header]:
    """A row that goes on from a table above it is data, even if a cell says `Task`."""
    records = _records(head, separator)
    above: list[list[str]] = []
    for index, (line, cells) in enumerate(records):
        if not any(cells):
            continue
        previous = _filled(records[index - 1][1]) if index else 0
        if previous < max(2, _filled(cells)) and not _within_a_table(above, cells):
            below = [len(row) for _, row in records[index + 1 :] if any(row)]
            widths = {*(below[:-1] or below)}  # the head may end in the middle of a row
            split_on = separator if len(cells) > 1 else ONE_COLUMN
            yield Header(line, split_on, cells, len(above), widths == {len(cells)})
        above.append(cells)


def _within_a_table(above: list[list[str]], cells: list[str]) -> bool:
    return any(_filled(row) >= max(3, _filled(cells)) for row in above)


def _records(head: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    records, line = [], 1
    with suppress(csv.Error):
        for cells in reader:
            records.append((line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    return records


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
