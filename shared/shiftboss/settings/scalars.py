"""Reads one value as the kind that the schema wants, and never guesses at an ambiguous one."""

import math
import re
from typing import Any, Literal, get_args, get_origin

from shiftboss.core.schemas import schema_for_output
from shiftboss.settings.document import Unquoted
from shiftboss.settings.faults import Faults, Key, one_of

_PROSE = ("prompt", "description", "criteria", "pattern", "python_tests")
_CURLY_QUOTES = tuple("\u2018\u2019\u201c\u201d\u201e")
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def fit_scalar(value: object, kind: Any, key: Key, faults: Faults) -> str | float:
    if value is None:
        faults.add(key, "has no value. Write one, or remove it.")
    elif not isinstance(value, str):
        faults.add(key, "must be a single value, not a list or a section. Put text in quotes.")
    elif key[-1] in _PROSE and kind is str:
        return str(value)
    elif problem := _problem(value.strip(), kind):
        faults.add(key, problem)
    else:
        return float(value) if kind in (int, float) else value.strip()
    return ""


def fit_schema(value: object, key: Key, faults: Faults) -> Any:
    try:
        return schema_for_output(typed(value))
    except ValueError as fault:
        faults.add(key, f"{fault}.")
        return {}


def typed(value: object) -> Any:
    """As JSON, in which YAML's own reading of numbers and switches holds."""
    if isinstance(value, dict):
        return {name: typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if _NUMBER.fullmatch(value) and math.isfinite(number := float(value)):
        return int(number) if value.lstrip("+-").isdigit() else number
    return {"true": True, "false": False}.get(value.lower(), str(value))


def _problem(text: str, kind: Any) -> str | None:
    if text.startswith(_CURLY_QUOTES):
        return 'is in curly quotes. Use straight ones (").'
    if get_origin(kind) is Literal and text not in get_args(kind):
        return f"is not one of the choices. {one_of(text, get_args(kind))}"
    return _number_problem(text, whole=kind is int) if kind in (int, float) else None


def _number_problem(text: str, *, whole: bool) -> str | None:
    if not text:
        return "is empty. Write a number, or remove it."
    if re.fullmatch(r"[-+]?\d[\d.]*,[\d.,]+", text):
        return f"{text} has a comma. Use a decimal point, and no thousands separator."
    if whole and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text):
        return f"{text} is ambiguous. Write a whole number, with no thousands separator."
    if percent := re.fullmatch(r"(\d+\.?\d*)\s*%", text):
        return f"must be a plain number. For {text}, write {float(percent[1]) / 100:g}."
    if not _NUMBER.fullmatch(text):
        return "must be a number. Write it in digits, with no unit, symbol or separator."
    if whole and not float(text).is_integer():
        return f"must be a whole number, not {text}. Round it."
    return None
