"""Pydantic's findings about a request, as one message for the person who sent it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from shiftboss.core.text import clip, storable
from shiftboss.errors import InvalidRequest

M = TypeVar("M", bound=BaseModel)
MOST_FAULTS = 10
WORDING = {
    "missing": "it is missing. Add it",
    "extra_forbidden": "there is no such field. Check its spelling, or leave it out",
    "json_invalid": "it is not valid JSON. Correct its syntax",
}
PATTERNS = {
    "tenant": "it must be up to 100 letters, digits and _.@-, with a letter or digit first",
    "cursor": "it is not one that a list gave. Use the last page's next_cursor",
    "group_by": "choose from tenant, day, team, agent and model, with commas between",
}


def explain(faults: Sequence[Mapping[str, Any]]) -> str:
    return " ".join(_sentence(fault) for fault in faults[:MOST_FAULTS])


def _sentence(fault: Mapping[str, Any]) -> str:
    path = () if fault["type"] == "json_invalid" else fault["loc"]
    place = clip(storable(".".join(map(str, path))), 100) or "The request"
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "string_pattern_mismatch":
        message = PATTERNS.get(path[-1] if path else "", message)
    return f"{place}: {WORDING.get(fault['type'], message)}."


def checked(model: type[M], fields: Mapping[str, Any]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequest(explain(error.errors())) from None
