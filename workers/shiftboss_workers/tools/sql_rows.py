"""A query's answer, bounded in size, and as the model reads it."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shiftboss.core.text import storable

MOST_CELL_CHARS = 2000
MOST_CHARS = 10_000_000


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[tuple[Any, ...]]
    cut: bool  # the query has more rows than these


def take(columns: list[str], coming: Iterable[Sequence[Any]], most_rows: int) -> Rows:
    rows: list[tuple[Any, ...]] = []
    chars = 0
    for row in coming:
        if len(rows) == most_rows or chars > MOST_CHARS:
            return Rows(columns, rows, cut=True)
        rows.append(tuple(map(_bounded, row)))
        chars += sum(len(_text(cell)) + 1 for cell in rows[-1])
    return Rows(columns, rows, cut=False)


def as_text(answer: Rows) -> str:
    """CSV, under a line that counts the rows: there it survives when the result is shortened."""
    count = f"{len(answer.rows)} row{'' if len(answer.rows) == 1 else 's'}"
    text = io.StringIO()
    if answer.cut:
        text.write(f"Cut to the first {count}. There are more: filter or aggregate.\n")
    else:
        text.write(f"Result ({count}):\n")
    lines = [answer.columns, *(map(_text, row) for row in answer.rows)]
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue().removesuffix("\n")


def _bounded(cell: Any) -> Any:
    if isinstance(cell, bytes | bytearray | memoryview):
        return bytes(cell) if len(cell) * 2 < MOST_CELL_CHARS else f"[{len(cell)} bytes]"
    if len(text := _text(cell)) > MOST_CELL_CHARS:
        return f"{text[:MOST_CELL_CHARS]}[cut from {len(text)} characters]"
    return cell


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return f"0x{cell.hex()}"
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "NULL" if cell is None else storable(str(cell))
