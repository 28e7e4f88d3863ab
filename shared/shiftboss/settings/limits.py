"""Runs the schema's own checks, and puts what they find in plain words."""

from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shiftboss.settings.faults import Faults
from shiftboss.settings.team import Section

S = TypeVar("S", bound=Section)
_SHARES = ("per_agent_cap_pct", "warning_threshold")
_AN_AGENT = "Add an agent, as in `agents: [{name: writer, model: gpt-6-luna}]`."
_IF_MISSING = {
    "supervisor": "Add it, as in `supervisor: {model: gpt-6-luna}`.",
    "agents": _AN_AGENT,
    "model": "Add it, as in `model: gpt-6-luna`.",
    "name": "Add it, as in `name: writer`.",
}
_BY_TYPE = {
    "greater_than": "is too low. Write a number above {gt:.15g}.",
    "greater_than_equal": "is too low. Write {ge:.15g} or more.",
    "less_than_equal": "is too high. Write {le:.15g} or less.",
    "finite_number": "is too large. Write a smaller number.",
    "int_parsing_size": "is too large. Write a smaller number.",
    "bool_parsing": "is a switch. Write true or false.",
    "string_too_short": "is empty. Write a name.",
    "string_too_long": "is too long. Use at most {max_length} characters.",
    "string_pattern_mismatch": (
        "is not a usable name. Start with a letter, and use up to 64 letters, digits, _ and -."
    ),
}


def validate(data: dict[str, Any], root: type[S], faults: Faults) -> S | None:
    try:
        return root.model_validate(data)
    except ValidationError as error:
        for detail in error.errors():
            key = tuple(part for part in detail["loc"] if part != "[key]")
            if key == ("agents",) and detail["type"] == "too_short":
                if not data["agents"]:  # otherwise its items failed, and each says why
                    faults.add(key, f"is empty. {_AN_AGENT}")
            else:
                faults.add(key, _explain(detail))
        return None


def _explain(detail: ErrorDetails) -> str:
    name, kind, value = str(detail["loc"][-1]), detail["type"], detail["input"]
    if kind == "missing":
        return f"is missing. {_IF_MISSING.get(name, 'Add it.')}"
    if name in _SHARES and kind == "less_than_equal" and value <= 100:
        return f"is a share from 0 to 1. For {value:g}%, write {value / 100:g}."
    template = _BY_TYPE.get(kind, "cannot be used. Correct it, or remove it.")
    return template.format(**detail.get("ctx", {}))
