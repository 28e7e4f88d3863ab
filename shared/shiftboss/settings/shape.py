"""Fits what was read to the schema's shape: its sections, lists and keys.

A value of the wrong shape is reported and replaced with an empty one of the right shape, so the
later checks can still run, and need not test types.
"""

import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from shiftboss.settings.faults import Faults, Key, dotted, nearest
from shiftboss.settings.scalars import fit_scalar, fit_schema, typed
from shiftboss.settings.schema import Budget, Settings, TeamFile
from shiftboss.settings.team import JobBudget, JsonSchema, Section, Validator

_TRIGGER = ("supervisor", "escalation", "trigger")
_HOLD_SECRETS = ("providers", "fleet", "webhooks", "tools")
_IN_MAIN_FILE: dict[type[Section], type[Section]] = {TeamFile: Settings, JobBudget: Budget}


def fit_file(document: Any, root: type[Section], faults: Faults) -> dict[str, Any]:
    return _fit_section(document, root, (), faults)


def _fit(value: Any, annotation: Any, key: Key, faults: Faults) -> Any:
    kind = _bare(annotation)
    if kind is TeamFile:
        return _path(value, key, faults)
    if kind == JsonSchema and key[-1] == "extra_body":
        return typed(_mapping(value, key, faults))
    if kind == JsonSchema:
        return fit_schema(value, key, faults)
    if kind is Validator and isinstance(value, str):
        value = {"function": value}
    if _is_section(kind):
        return _fit_section(value, kind, key, faults)
    if get_origin(kind) is dict:
        inner = get_args(kind)[1]
        return {
            name: _fit(item, inner, (*key, name), faults)
            for name, item in _mapping(value, key, faults).items()
            if item is not None or not _is_section(inner)
        }
    if get_origin(kind) is tuple:
        inner, items = get_args(kind)[0], _list(value, key, faults)
        return [_fit(item, inner, (*key, index), faults) for index, item in enumerate(items)]
    return fit_scalar(value, kind, key, faults)


def _fit_section(value: Any, section: type[Section], key: Key, faults: Faults) -> dict[str, Any]:
    fitted = {}
    written = _mapping(value, key, faults)
    for name, item in written.items():
        here = (*key, name)
        if field := _fields(section).get(name):
            if not _is_absent(name, item, field.annotation):
                fitted[name] = _fit(item, field.annotation, here, faults)
        elif (item is None or ":" in name) and (cause := _explain_fragment(name, key)):
            faults.add(here, cause, shown_as=key)
        else:
            guess = nearest(name, _fields(section))
            faults.add(here, _explain_unknown(name, guess, section))
            if guess and guess not in written:
                faults.excuse((*key, guess))
    return fitted


def _fields(section: type[Section]) -> dict[str, Any]:
    """Those that a file may set."""
    return {name: field for name, field in section.model_fields.items() if name != "folder"}


def _is_absent(name: str, value: Any, annotation: Any) -> bool:
    """Nothing after the colon means the default. Not so for a number: it could mean no limit."""
    if value is None or (isinstance(value, str) and not value.strip()):
        if NoneType in get_args(annotation) or name.endswith(("_url", "_dir")):
            return True
        return value is None and _bare(annotation) not in (int, float)
    return False


def _mapping(value: Any, key: Key, faults: Faults) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if value is not None:
        faults.add(
            key, "must be a section. Write `key: value` lines, with a space after the colon."
        )
    return {}


def _list(value: Any, key: Key, faults: Faults) -> list[Any]:
    if isinstance(value, list):
        return value
    if key == _TRIGGER and isinstance(value, str):
        return list(value.split("|"))
    faults.add(key, "must be a list. Write [first, second], or start each item with a dash.")
    return []


def _path(value: Any, key: Key, faults: Faults) -> str:
    if isinstance(value, str) and value.strip():
        return str(fit_scalar(value, str, key, faults))
    faults.add(key, f"must be the path of the team's file, as in `{key[-1]}: {key[-1]}.yaml`.")
    return ""


def _explain_fragment(name: str, section: Key) -> str | None:
    """Inside { }, a slip turns part of a value into a key. It may be secret, so it is not shown."""
    if name.isdigit():
        return "a comma splits a number. Use a decimal point, and no thousands separator."
    if ":" in name:
        return "a key runs into its value. Put a space after the colon."
    if not re.fullmatch(r"[\w-]+", name) or (section and section[0] in _HOLD_SECRETS):
        return "holds a word that is not a setting. Remove it, or quote the text it is part of."
    return None


def _explain_unknown(name: str, guess: str | None, section: type[Section]) -> str:
    if name != name.strip():
        return "has a no-break space beside its name. Use ordinary spaces."
    if section in _IN_MAIN_FILE and name in _fields(_IN_MAIN_FILE[section]):
        return "is shared by all teams. Move it to the main settings file."
    hints = [f"Did you mean {guess}?"] if guess else []
    if homes := [home for home, kind in _sections(Settings, ()) if name in _fields(kind)]:
        places = " or ".join(dotted(home) for home in homes if home)
        hints.append(f"It belongs under {places}." if places else "It belongs at the top level.")
    remedy = " ".join(hints) or f"Remove it, or use one of: {', '.join(_fields(section))}."
    return f"is not a setting here. {remedy}"


def _sections(annotation: Any, key: Key) -> Iterator[tuple[Key, type[Section]]]:
    kind = _bare(annotation)
    if _is_section(kind):
        yield key, kind
        for name, field in kind.model_fields.items():
            yield from _sections(field.annotation, (*key, name))
    elif get_origin(kind) is dict:
        yield from _sections(get_args(kind)[1], (*key, "<name>"))
    elif get_origin(kind) is tuple:
        yield from _sections(get_args(kind)[0], key)


def _bare(annotation: Any) -> Any:
    """The type without its limits and without `| None`."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _is_section(kind: Any) -> bool:
    """A team counts as a single value, since it is written as the path of its file."""
    return isinstance(kind, type) and issubclass(kind, Section) and kind is not TeamFile
