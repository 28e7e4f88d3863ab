"""Makes a task from a row. A name in braces is only ever a column's name."""

import json
import re
from collections.abc import Mapping
from typing import Any

from shiftboss.errors import InvalidRequest
from shiftboss_ops.task_files.rows import folded

PART = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
HOW = "Write a column as {name}, and a brace that is part of the text as {{ or }}."


class Template:
    def __init__(self, text: str) -> None:
        self._text = text
        self.columns: list[str] = []
        for part in PART.finditer(text):
            if part[1] and part[1].strip():
                self.columns.append(part[1].strip())
            elif part[0] not in ("{{", "}}"):
                raise InvalidRequest(f"--template: {part[0]!r} names no column. {HOW}")
        if not self.columns:
            raise InvalidRequest(f"--template names no column, so all tasks would be one. {HOW}")

    def fill(self, values: Mapping[str, Any]) -> str:
        cells = {name: _cell(values, name) for name in self.columns}
        if not any(cell.strip() for cell in cells.values()):
            raise InvalidRequest("Each column in --template is empty. Fill one, or delete the row.")
        return PART.sub(lambda part: cells[part[1].strip()] if part[1] else part[0][0], self._text)


def _cell(values: Mapping[str, Any], name: str) -> str:
    keys = [name] if name in values else [key for key in values if folded(key) == folded(name)]
    if not keys:
        raise InvalidRequest(f"It has no {name!r}, which --template needs. Add it.")
    if len(keys) > 1:
        raise InvalidRequest(f"{{{name}}} could be {keys[0]!r} or {keys[1]!r}. Spell it exactly.")
    value = values[keys[0]]
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
