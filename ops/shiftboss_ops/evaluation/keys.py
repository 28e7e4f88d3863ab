"""A task's answer key, and whether a reply meets it. A key never leaves this process."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from shiftboss.core.text import clip, code_in
from shiftboss.errors import InvalidRequest
from shiftboss.settings.schema import Settings
from shiftboss_ops.evaluation.queries import close, query_gives
from shiftboss_ops.task_files.numbers import read_number
from shiftboss_workers.tools.sql_query import MOST_CELL_CHARS
from shiftboss_workers.tools.tool import Entry

MATCHES = ("number", "text", "contains", "json", "sql")
# A dash after a word or a bracket is a hyphen or a subtraction.
NUMBER = re.compile(
    r"(?P<minus>(?<![\w)%])-[$€£¥₹]?)?"
    r"(?P<digits>(\d{1,3}(,\d{3})+(?!\d)|\d+)(\.\d+)?|(?<![\w.])\.\d+)"
)
LATEX = re.compile(r"\\(?=\$)|(?<=,)\\!|\{(?=,\})|(?<=\{,)\}")  # as in \$1{,}200
WRAPPING = " *_`\"'\u2018\u2019\u201c\u201d"
RESULT_SETS = 'a list of accepted results, each a list of rows, as in [[["Rome", 3], ["Oslo", 1]]]'


@dataclass(frozen=True)
class Key:
    match: str
    answer: Any
    database: Entry | None = None

    def met_by(self, reply: str, output: Any = None) -> bool:
        if self.database:
            return query_gives(self.database, code_in(reply, "sql"), self.answer)
        if self.match == "number":
            return (number := last_number(reply)) is not None and _equal(number, self.answer)
        if self.match == "json":
            return _same_json(output, self.answer)
        if self.match == "contains":
            return _holds(_normal(reply), _normal(self.answer))
        return _normal(reply) == _normal(self.answer)


def read_key(
    answer: Any, match: str | None, tool: str | None, separator: str | None, settings: Settings
) -> Key:
    """`separator` is that of the table which the row is from. Raises InvalidRequest."""
    if answer is None:
        raise InvalidRequest("answer: it is missing. Add the known answer.")
    match = match or ("sql" if tool else _match_for(answer, in_table=separator is not None))
    if match not in MATCHES:
        raise InvalidRequest(f"match: {clip(match, 40)!r} is none of {', '.join(MATCHES)}.")
    if tool and match != "sql":
        raise InvalidRequest("tool: it goes only with the match sql. Leave it out.")
    try:
        value = _value(answer, match, separator)
    except (ValueError, OverflowError) as error:
        raise InvalidRequest(f"answer: {str(error).removesuffix(', or leave it empty')}.") from None
    return Key(match, value, _database(tool, settings) if match == "sql" else None)


def _match_for(answer: Any, *, in_table: bool) -> str:
    """A table's cells have no type, so there the look of the answer decides."""
    if not isinstance(answer, str):
        return "number" if type(answer) in (int, float) else "json"
    if in_table and re.fullmatch(r"[-+]?\$?(?!0\d)[\d.,' ]*\d", answer):
        return "number"
    return "json" if in_table and answer.startswith(("{", "[")) else "text"


def _value(answer: Any, match: str, separator: str | None) -> Any:
    if match == "number":
        if isinstance(answer, str):
            return read_number(answer.replace("$", ""), money=False, separator=separator)
        if type(answer) not in (int, float) or not math.isfinite(answer):
            raise ValueError("it is not a number. Write one, or choose another match")
        return answer
    if match in ("text", "contains"):
        if isinstance(answer, list | dict) or not _normal(str(answer)):
            raise ValueError("it holds no text. Write some, or choose another match")
        return str(answer)
    if separator is not None:
        try:
            answer = json.loads(answer)
        except (ValueError, RecursionError):
            raise ValueError("it is not JSON. Correct it, or choose another match") from None
    if match == "sql" and not (answer and isinstance(answer, list) and all(map(_is_table, answer))):
        raise ValueError(f"for the match sql, write {RESULT_SETS}")
    if match == "sql" and any(len(str(c)) > MOST_CELL_CHARS for t in answer for r in t for c in r):
        raise ValueError(f"a query's cells are cut at {MOST_CELL_CHARS} characters. Ask for less")
    return answer


def _is_table(rows: Any) -> bool:
    if not isinstance(rows, list) or not all(row and isinstance(row, list) for row in rows):
        return False
    nested = any(isinstance(cell, list | dict) for row in rows for cell in row)
    return not nested and len({len(row) for row in rows}) <= 1


def _database(name: str | None, settings: Settings) -> Entry:
    names = [each for each, tool in settings.tools.items() if tool.kind(each) == "sql_query"]
    if not names:
        raise InvalidRequest("The match sql needs a sql_query tool. Add one to the settings.")
    if name not in names and (name or len(names) > 1):
        raise InvalidRequest(f"tool: name the sql_query tool to run it on: {', '.join(names)}.")
    name = name or names[0]
    return Entry(name, settings.tools[name], settings.folder, settings.fleet.data_dir)


def last_number(text: str) -> Decimal | None:
    found = list(NUMBER.finditer(LATEX.sub("", text.replace("\u2212", "-"))))
    if not found:
        return None
    return Decimal(("-" if found[-1]["minus"] else "") + found[-1]["digits"].replace(",", ""))


def _equal(number: Decimal, answer: float) -> bool:
    return number == answer if answer % 1 == 0 else math.isclose(number, answer)


def _normal(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).lstrip(WRAPPING).rstrip(f"{WRAPPING}.!")


def _holds(text: str, part: str) -> bool:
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
        return close(found, wanted)
    return type(found) is type(wanted) and found == wanted
