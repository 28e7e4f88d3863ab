"""Sorts a row's values into the fields of a request and its metadata."""

import json
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shiftboss.core.text import clip
from shiftboss.errors import InvalidRequest
from shiftboss.faults import checked
from shiftboss.inputs import JobRequest, RequestBudget
from shiftboss_ops.task_files.numbers import read_number
from shiftboss_ops.task_files.rows import Row, folded
from shiftboss_ops.task_files.template import Template

CAPS = tuple(RequestBudget.model_fields)
NUMBERS = (*CAPS, "deadline_seconds")
STRUCTURES = ("plan", "metadata", "budget", "output_schema")
FIELDS = {
    **{folded(name): name for name in (*JobRequest.model_fields, *CAPS)},
    **{folded(f"budget.{name}"): name for name in CAPS},
    **dict.fromkeys(("budgetusd", "budget$", "maxcost", "maxcost$"), "max_cost_usd"),
}
# A template reads a sheet that was made for something else. Its Team, Plan or Budget is its own.
FIELDS_BESIDE_A_TEMPLATE = {
    folded(name): name for name in (*NUMBERS, "idempotency_key", "webhook_url", "metadata")
}


def request_of(row: Row, template: Template | None, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The checked request, with only the fields that were given. Raises InvalidRequest."""
    fields, columns = _sorted(row, FIELDS_BESIDE_A_TEMPLATE if template else FIELDS)
    if template:
        fields["task"] = template.fill(row.values)
    if isinstance(fields.get("task"), str):
        fields["task"] = unicodedata.normalize("NFC", fields["task"])
    caps = {name: fields.pop(name) for name in CAPS if name in fields}
    if budget := defaults.get("budget", {}) | fields.pop("budget", {}) | caps:
        fields["budget"] = budget
    own = fields.pop("metadata", {})
    if both := own.keys() & columns.keys():
        raise InvalidRequest(f"{min(both)!r} is both in metadata and beside it. Rename one.")
    if own or columns:
        fields["metadata"] = own | columns
    request = checked(JobRequest, {**defaults, **fields})
    return request.model_dump(exclude_unset=True, exclude_none=True)


def _sorted(row: Row, known: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    fields: dict[str, Any] = {}
    columns, sources = {}, dict[str, str]()
    for name, value in _flattened(row.values, known):
        field = known.get(folded(name))
        if field and (value is None or value == ""):
            continue
        if field in STRUCTURES and isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if field is None or (field == "metadata" and not isinstance(value, dict)):
            columns[name] = value
            continue
        if field == "budget" and not isinstance(value, dict):
            field = "max_cost_usd"
        if sources.setdefault(field, name) != name:
            raise InvalidRequest(f"{sources[field]!r} and {name!r} both give {field}. Keep one.")
        try:
            fields[field] = _typed(field, value, row.separator)
        except ValueError as error:
            raise InvalidRequest(f"{clip(name, 40)}: {error}.") from None
    return fields, columns


def _flattened(values: Mapping[str, Any], known: Mapping[str, str]) -> list[tuple[str, Any]]:
    """The caps in a `budget` object are read like columns, so that their spelling is as free."""
    pairs = []
    for name, value in values.items():
        if isinstance(value, dict) and known.get(folded(name)) == "budget":
            caps = {key for key in value if folded(key) in map(folded, CAPS)}
            pairs += [(f"{name}.{key}", value[key]) for key in caps]
            value = {key: each for key, each in value.items() if key not in caps}
        pairs.append((name, value))
    return pairs


def _typed(field: str, value: Any, separator: str | None) -> Any:
    if field in NUMBERS and isinstance(value, str):
        value = read_number(value, money=field == "max_cost_usd", separator=separator)
    if field == "max_total_tokens" and isinstance(value, float) and value.is_integer():
        return int(value)
    if field == "priority" and isinstance(value, str):
        return folded(value)
    if field == "idempotency_key" and type(value) is int:
        return str(value)
    if field == "plan" and isinstance(value, str):
        raise ValueError("it is not a JSON list of subtasks. Correct it, or rename the column")
    return value
