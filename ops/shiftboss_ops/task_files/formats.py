"""Tells a file's format from its ending and its first lines."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TextIO

from shiftboss.core.text import clip
from shiftboss_ops.task_files.header import Header, find_header, likely_header, plainly_a_table
from shiftboss_ops.task_files.json_rows import WRAPPER, json_lines, json_values
from shiftboss_ops.task_files.rows import Fault, Note, Row, folded
from shiftboss_ops.task_files.source import CHUNK, lines
from shiftboss_ops.task_files.table_rows import table_rows

TABLE_ENDINGS = (".csv", ".tsv", ".tab")
JSON_LINES_ENDINGS = (".jsonl", ".ndjson")
JSON_START = re.compile(r"""(\s*(//|```).*\n)*\s*(\{\s*["'}]|\[\s*[{"]|\[\s*\]\s*\Z)""")
HEAD_LINES = 50


def read_rows(
    text: TextIO, ending: str, wanted: Sequence[str], note: Note, *, templates: bool = True
) -> Iterator[Row | Fault]:
    """`wanted` names the columns that a task is made from. `templates`: the command has them."""
    start = text.read(CHUNK)
    text.seek(0)
    if not start.strip() and len(start) < CHUNK:
        return iter(())
    if ending in (".json", *JSON_LINES_ENDINGS) or JSON_START.match(start):
        return json_lines(text) if _a_value_a_line(start.lstrip(), ending) else json_values(text)
    head = list(islice(lines(text), HEAD_LINES))
    text.seek(0)
    names = {*map(folded, wanted)}
    surely_a_table = ending in TABLE_ENDINGS or names != {"task"}
    header = find_header(head, names)
    if header and (surely_a_table or _heads_a_table(head, header)):
        if header.titles:
            note(f"The column names are on line {header.line}. What is above them is left out.")
        return table_rows(text, header)
    other = likely_header(head)
    if surely_a_table or (other and plainly_a_table(head, other)):
        raise _missing_column(other, wanted, templates=templates)
    numbered = enumerate(map(str.strip, lines(text)), 1)
    return (Row(number, {"task": line}) for number, line in numbered if line)


def _a_value_a_line(start: str, ending: str) -> bool:
    first = start.partition("\n")[0].strip()
    if first.startswith("[") or first == "{" or WRAPPER.match(first):
        return False
    if ending in JSON_LINES_ENDINGS:
        return True
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return False
    return True


def _heads_a_table(head: Sequence[str], header: Header) -> bool:
    """In a file that may be a task a line, where "Name the owner, task, and date" is a task."""
    if len(header.names) == 1:
        return header.titles <= 2
    sentence = f"{header.separator} " in head[header.line - 1]
    return not sentence or (header.fits and all(" " not in name for name in header.names))


def _missing_column(header: Header | None, wanted: Sequence[str], *, templates: bool) -> Fault:
    names = [name for name in header.names if name] if header else []
    line, seen = header.line if header else 1, clip(", ".join(names), 300)
    missing = [name for name in wanted if folded(name) not in map(folded, names)]
    if not missing:
        return Fault(line, "It is not clear which row names the columns. Make it the first.")
    if not templates:
        remedy = "Name one so."
    elif folded(missing[0]) == "task":
        remedy = (
            "Name one so, or make tasks from the columns with --template. "
            "A file with a task a line and no header should end in .txt."
        )
    else:
        remedy = "Correct the name in --template, or the header."
    return Fault(line, f"No column is named {missing[0]!r}. The columns are: {seen}. {remedy}")
