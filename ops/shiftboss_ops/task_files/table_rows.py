"""Reads the rows of a table below its header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from shiftboss.core.text import clip
from shiftboss_ops.task_files.header import Header
from shiftboss_ops.task_files.rows import Fault, Row
from shiftboss_ops.task_files.source import lines

TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?|```", re.IGNORECASE)
UNIT = re.compile(r"\([^()]{0,12}\)|\[[^][]{0,12}\]")
QUOTING = (
    'Put a cell in quotes if it holds a separator, a quote or a line break, and write " as "".'
)


def table_rows(text: TextIO, header: Header) -> Iterator[Row | Fault]:
    counts = Counter(name for name in header.names if name)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise Fault(header.line, f"Two columns are named {clip(twice[0], 40)!r}. Rename one.")
    line, first_cell = 0, ""
    for index, (line, cells) in enumerate(_records(text, header)):
        filled = [cell for cell in cells if cell]
        first_cell = filled[0]
        if index == 0 and len(filled) > 1 and all(map(UNIT.fullmatch, filled)):
            yield Fault(line, "It looks like a row of units, not a job. Delete it.")
        else:
            yield _row(line, cells, header)
    if TOTAL.fullmatch(first_cell):
        message = f"The last row, {first_cell!r}, looks like a footer. Delete it, or move it up."
        yield Fault(line, message)


def _records(text: TextIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Without blank rows, or the header, which files that were joined hold more than once."""
    below = islice(lines(text), header.line - 1, None)
    padding = re.compile(rf'(?<=") +(?={re.escape(header.separator)}|$)')
    taken: list[str] = []

    def remember(line: str) -> str:
        taken.append(line)
        return line

    line = header.line
    try:
        for cells in _split(map(remember, below), header.separator, strict=False):
            if any('"' in each for each in taken):
                # Only the lenient reader forgives a space after a closing quote, and only the
                # strict one notices a lone quote that swallows the rows below it.
                unpadded = (padding.sub("", each) for each in taken)
                list(_split(unpadded, header.separator, strict=True))
            cells = [cell.strip() for cell in cells]
            if any(cells) and cells != header.names:
                yield line, cells
            line += len(taken)
            taken.clear()
    except csv.Error:
        raise Fault(line, f"A quote is not closed where its cell ends. {QUOTING}") from None


def _split(source: Iterator[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)


def _row(line: int, cells: list[str], header: Header) -> Row | Fault:
    names = header.names
    if any(cells[len(names) :]):
        return Fault(line, f"It has {len(cells)} cells under {len(names)} columns. {QUOTING}")
    cells += [""] * (len(names) - len(cells))
    values = {}
    for number, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
        if cell and not name and not any(names[number:]):
            return Fault(line, f"Column {number} has a value but no name. Name it. {QUOTING}")
        if name or cell:
            values[name or f"column {number}"] = cell
    return Row(line, values, header.separator)
