"""Reads the rows of a file that a person wrote: JSON, JSON Lines, a table, or a task a line.

The encoding, the format, the separator and the header are all detected.
"""

import codecs
import csv
import json
import re
import shutil
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, TextIO

from shiftboss.api_types import DEEPEST_JSON, LARGEST_BODY
from shiftboss.util.text import clip, guess_encoding

Note = Callable[[str], None]  # tells the user how their file was understood


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    values: dict[str, Any]
    separator: str | None = None  # of the table that it is from


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    titles: int  # rows above it that hold something
    fits: bool  # the rows below it are as wide as it is


class RowError(Exception):
    """A reader yields one for a bad row, and raises one when it cannot go on."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """The same for `Max cost (USD)`, `maxCostUsd` and `max_cost_usd`."""
    return re.sub(r"[\s_.()\u200b-]", "", unicodedata.normalize("NFKC", name).casefold())


# Choosing the format

TABLE_ENDINGS = (".csv", ".tsv", ".tab")
JSON_LINES_ENDINGS = (".jsonl", ".ndjson")
JSON_START = re.compile(r"""(\s*(//|```).*\n)*\s*(\{\s*["'}]|\[\s*[{"]|\[\s*\]\s*\Z)""")
HEAD_LINES = 50


def read_rows(
    text: TextIO, ending: str, wanted: Sequence[str], note: Note, *, templates: bool = True
) -> Iterator[Row | RowError]:
    """`wanted` names the columns that a task is made from. `templates`: the command has them."""
    start = text.read(CHUNK)
    text.seek(0)
    if not start.strip() and len(start) < CHUNK:
        return iter(())
    if ending in (".json", *JSON_LINES_ENDINGS) or JSON_START.match(start):
        return _json_lines(text) if _a_value_a_line(start.lstrip(), ending) else _json_values(text)
    head = list(islice(_lines(text), HEAD_LINES))
    text.seek(0)
    names = {*map(fold_name, wanted)}
    surely_a_table = ending in TABLE_ENDINGS or names != {"task"}
    header = _find_header(head, names)
    if header and (surely_a_table or _heads_a_table(head, header)):
        if header.titles:
            note(f"The column names are on line {header.line}. What is above them is left out.")
        return _table_rows(text, header)
    other = _likely_header(head)
    if surely_a_table or (other and _plainly_a_table(head, other)):
        raise _missing_column(other, wanted, templates=templates)
    numbered = enumerate(map(str.strip, _lines(text)), 1)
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


def _missing_column(header: Header | None, wanted: Sequence[str], *, templates: bool) -> RowError:
    names = [name for name in header.names if name] if header else []
    line, seen = header.line if header else 1, clip(", ".join(names), 300)
    missing = [name for name in wanted if fold_name(name) not in map(fold_name, names)]
    if not missing:
        return RowError(line, "It is not clear which row names the columns. Make it the first.")
    if not templates:
        remedy = "Name one so."
    elif fold_name(missing[0]) == "task":
        remedy = (
            "Name one so, or make tasks from the columns with --template. "
            "A file with a task a line and no header should end in .txt."
        )
    else:
        remedy = "Correct the name in --template, or the header."
    return RowError(line, f"No column is named {missing[0]!r}. The columns are: {seen}. {remedy}")


# Bytes into text

STANDARD_INPUT = Path("-")
CHUNK = 2**20
NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel or Word document",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text",
    b"PAR1": "a Parquet file",
}
SAVE_AS_UTF8 = "Save the file as UTF-8."
STRAY_BYTE = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of a byte it cannot read
BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
OTHER_ALPHABET = re.compile("[\udcc0-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]")


@contextmanager
def open_text(path: Path, note: Note) -> Iterator[TextIO]:
    """A temporary copy, with no byte-order marks and with \\n for every line end."""
    with ExitStack() as stack:
        raw = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        copy = stack.enter_context(TemporaryFile())
        shutil.copyfileobj(raw, copy)
        text = stack.enter_context(TemporaryFile("w+", encoding="utf-8", newline="\n"))
        _transcode(copy, _encoding_of(copy, note), text)
        text.seek(0)
        yield text


def _lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LARGEST_BODY), ""), 1):
        if len(line) == LARGEST_BODY:
            raise RowError(number, f"It is over {LARGEST_BODY >> 20} MiB long. Write a job a line.")
        yield line


def _encoding_of(raw: BinaryIO, note: Note) -> str:
    raw.seek(0)
    head = raw.read(8)
    for signature, kind in NOT_TEXT.items():
        if head.startswith(signature):
            raise RowError(1, f"This is {kind}, not plain text. Save it as CSV or JSON Lines.")
    if (wide := guess_encoding(head)).startswith(("utf-16", "utf-32")):
        return wide
    stray, some_utf8 = None, False
    for line, chunk in _chunks(raw, "utf-8", "surrogateescape"):
        if chunk.isascii():
            continue
        some_utf8 = some_utf8 or bool(BEYOND_ASCII.search(chunk))
        if not stray and (found := STRAY_BYTE.search(chunk)):
            stray = _locate(line, found)
        if stray and some_utf8:
            raise RowError(stray[0], f"It is not UTF-8, unlike other text here. {SAVE_AS_UTF8}")
        if found := OTHER_ALPHABET.search(chunk):
            message = f"Its encoding is not UTF-8, UTF-16 or Windows-1252. {SAVE_AS_UTF8}"
            raise RowError(_locate(line, found)[0], message)
    if not stray:
        return "utf-8"
    note(f"Read as Windows-1252, in which line {stray[0]} has {stray[1]!r}.")
    return "cp1252"


def _locate(first_line: int, stray: re.Match[str]) -> tuple[int, str]:
    """The line of a stray byte, and the text around it as Windows-1252."""
    chunk, at = stray.string, stray.start()
    start = max(chunk.rfind("\n", 0, at) + 1, at - 15)
    around = chunk[start : at + 15].partition("\n")[0].encode("utf-8", "surrogateescape")
    return first_line + chunk.count("\n", 0, at), clip(around.decode("cp1252", "replace"), 40)


def _transcode(raw: BinaryIO, encoding: str, text: TextIO) -> None:
    try:
        for _, chunk in _chunks(raw, encoding, "strict"):
            text.write(chunk.replace("\ufeff", "").rstrip("\x1a"))
    except UnicodeError:
        damaged = (each for each in _chunks(raw, encoding, "replace") if "\ufffd" in each[1])
        line, chunk = next(damaged, (1, ""))
        line += chunk.partition("\ufffd")[0].count("\n")
        raise RowError(line, f"It is not valid {encoding.upper()}. {SAVE_AS_UTF8}") from None


def _chunks(raw: BinaryIO, encoding: str, errors: str) -> Iterator[tuple[int, str]]:
    """The text in pieces, each with the line on which it begins."""
    raw.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    line, held = 1, ""
    while True:
        data = raw.read(CHUNK)
        chunk = held + decoder.decode(data, final=not data)
        end = len(chunk.rstrip("\r")) if data else len(chunk)  # a line end may span two pieces
        chunk, held = re.sub(r"\r\r?\n|\r", "\n", chunk[:end]), chunk[end:]
        yield line, chunk
        line += chunk.count("\n")
        if not data:
            return


# JSON

WRAPPER = re.compile(r'\{\s*"(jobs|tasks)"\s*:\s*(?=\[)')
SPACE = re.compile(r"\s*")


class _RepeatedKey(ValueError): ...


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKey(f"The key {clip(key, 40)!r} is there twice. Keep one.")
            seen.add(key)
    return value


JSON_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _json_lines(text: TextIO) -> Iterator[Row | RowError]:
    for number, line in enumerate(_lines(text), 1):
        if line := line.strip().removesuffix(","):
            try:
                yield _json_row(number, JSON_DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield RowError(number, _explain(error))


def _json_values(text: TextIO) -> Iterator[Row | RowError]:
    """Arrays of jobs, objects one after another, or one array under the key `jobs` or `tasks`."""
    stream = _Stream(text)
    if stream.peek() and stream.take(WRAPPER):
        yield from _array(stream)
        if not stream.take_mark("}") or stream.peek():
            raise RowError(stream.line, "Only } may follow the list of jobs. Keep just the list.")
    while mark := stream.peek():
        if mark == "[":
            yield from _array(stream)
        else:
            yield _json_row(stream.line, stream.value())


def _array(stream: "_Stream") -> Iterator[Row | RowError]:
    stream.take_mark("[")
    while not stream.take_mark("]"):
        if not stream.peek():
            raise RowError(stream.line, "The file ends before the list's ]. Is it complete?")
        yield _json_row(stream.line, stream.value())
        if not stream.take_mark(",") and stream.peek() not in ("]", ""):
            raise RowError(
                stream.line, "It is not valid JSON: a comma is missing before it. Add one."
            )


def _json_row(line: int, value: Any) -> Row | RowError:
    if isinstance(value, str):
        return Row(line, {"task": value})
    if isinstance(value, dict):
        return Row(line, value)
    return RowError(line, 'It is not an object or a text. Write a job as {"task": "..."}.')


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        found = clip(error.doc[error.pos : error.pos + 30], 30)
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        place = repr(found) if found else "its end"
        return f"It is not valid JSON: {cause[0].lower()}{cause[1:]} at {place}. Correct it."
    if isinstance(error, RecursionError):
        return f"It is nested more than {DEEPEST_JSON} levels deep. Flatten it."
    if isinstance(error, _RepeatedKey):
        return str(error)
    return "It holds a number with too many digits. Write it as text."


class _Stream:
    """A window on the text, which knows its line."""

    def __init__(self, text: TextIO) -> None:
        self.line = 1
        self._text, self._window, self._at = text, "", 0

    def peek(self) -> str:
        """The next character after any space, or "" at the end."""
        while self.take(SPACE) and self._at == len(self._window) and self._read_more():
            pass
        return self._window[self._at : self._at + 1]

    def take(self, pattern: re.Pattern[str]) -> bool:
        if found := pattern.match(self._window, self._at):
            self._move(found.end())
        return bool(found)

    def take_mark(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._at += 1
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = JSON_DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:  # perhaps only because the window ends
                if len(self._window) - self._at > LARGEST_BODY or not self._read_more():
                    self._move(error.pos)
                    raise RowError(self.line, _explain(error)) from None
            except (ValueError, RecursionError) as error:
                raise RowError(self.line, _explain(error)) from None
            else:
                self._move(end)
                return value

    def _move(self, to: int) -> None:
        self.line += self._window.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        if more := self._text.read(max(CHUNK, len(self._window) - self._at)):
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)


# A table's header

SEPARATORS = ",;\t|"
ONE_COLUMN = "\ufeff"  # never left in the text, so that a comma stays part of the only cell
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
NAME = re.compile(r"[^\W\d][\w .()#/-]{0,40}")

csv.field_size_limit(LARGEST_BODY)


def _find_header(head: Sequence[str], wanted: Set[str]) -> Header | None:
    """The first row that has every wanted name, unless it is only the title of a wider table."""
    found = []
    for separator in _separators(head):
        rows = [h for h in _candidates(head, separator) if wanted <= {*map(fold_name, h.names)}]
        found += rows[:1] + [each for each in rows[1:] if _plainly_a_table(head, each)]
    return max(found, key=lambda header: (_filled(header.names), len(header.names)), default=None)


def _likely_header(head: Sequence[str]) -> Header | None:
    """The widest row of names, for telling the user which columns there are."""
    found = (each for separator in _separators(head) for each in _candidates(head, separator))
    return max(found, key=lambda header: (_filled(header.names), -header.line), default=None)


def _plainly_a_table(head: Sequence[str], header: Header) -> bool:
    """Sentences have commas too, but with a space after them."""
    prose = f"{header.separator} " in head[header.line - 1]
    named = all(NAME.fullmatch(name) for name in header.names if name)
    return header.fits and named and not prose and len(header.names) > 1


def _separators(head: Sequence[str]) -> str:
    stated = SEPARATOR_LINE.fullmatch(head[0].rstrip("\n")) if head else None
    return stated[1] if stated and stated[1] not in '" ' else SEPARATORS


def _candidates(head: Sequence[str], separator: str) -> Iterator[Header]:
    """A row that goes on from a table above it is data, even if a cell says `Task`."""
    records = _head_records(head, separator)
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


def _head_records(head: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    records, line = [], 1
    with suppress(csv.Error):
        for cells in reader:
            records.append((line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    return records


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


# A table's rows

TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?|```", re.IGNORECASE)
UNIT = re.compile(r"\([^()]{0,12}\)|\[[^][]{0,12}\]")
QUOTING = (
    'Put a cell in quotes if it holds a separator, a quote or a line break, and write " as "".'
)


def _table_rows(text: TextIO, header: Header) -> Iterator[Row | RowError]:
    counts = Counter(name for name in header.names if name)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise RowError(header.line, f"Two columns are named {clip(twice[0], 40)!r}. Rename one.")
    line, first_cell = 0, ""
    for index, (line, cells) in enumerate(_body_records(text, header)):
        filled = [cell for cell in cells if cell]
        first_cell = filled[0]
        if index == 0 and len(filled) > 1 and all(map(UNIT.fullmatch, filled)):
            yield RowError(line, "It looks like a row of units, not a job. Delete it.")
        else:
            yield _table_row(line, cells, header)
    if TOTAL.fullmatch(first_cell):
        message = f"The last row, {first_cell!r}, looks like a footer. Delete it, or move it up."
        yield RowError(line, message)


def _body_records(text: TextIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Without blank rows, or the header, which files that were joined hold more than once."""
    below = islice(_lines(text), header.line - 1, None)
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
        raise RowError(line, f"A quote is not closed where its cell ends. {QUOTING}") from None


def _split(source: Iterator[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)


def _table_row(line: int, cells: list[str], header: Header) -> Row | RowError:
    names = header.names
    if any(cells[len(names) :]):
        return RowError(line, f"It has {len(cells)} cells under {len(names)} columns. {QUOTING}")
    cells += [""] * (len(names) - len(cells))
    values = {}
    for number, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
        if cell and not name and not any(names[number:]):
            return RowError(line, f"Column {number} has a value but no name. Name it. {QUOTING}")
        if name or cell:
            values[name or f"column {number}"] = cell
    return Row(line, values, header.separator)
