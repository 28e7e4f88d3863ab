"""What every kind of tool looks like to the specialist's loop."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from shiftboss.core.schemas import schema_fault
from shiftboss.core.text import clip
from shiftboss.llm.types import Json
from shiftboss.settings.schema import ToolSettings
from shiftboss.tool_context import ToolContext


class ToolError(Exception):
    """The call failed. The message goes to the model and on record, so it holds no key."""


class OutcomeUnknown(ToolError):
    """The call was started and gave no result, so it may or may not have had its effect."""


class SandboxesBusy(ToolError):
    """The code was not run, which says nothing about the code."""


@dataclass(frozen=True)
class File:
    name: str  # letters, digits, dots and dashes; the same name means the same content
    media_type: str
    content: bytes


@dataclass(frozen=True)
class Result:
    text: str
    files: Sequence[File] = ()  # stored with the job


@dataclass(frozen=True)
class Invocation:
    arguments: Json  # they fit the tool's `parameters`
    context: ToolContext
    seconds: float  # the tool should stop by itself then; soon after, nobody waits for it


@dataclass(frozen=True)
class Tool:
    name: str  # up to 64 letters, digits, _ and -
    description: str
    parameters: Json  # a JSON Schema of an object
    run: Callable[[Invocation], Result]  # from any thread, and from many at once
    fault: str | None = None  # why no model is offered it, and the remedy


def parameters_fault(schema: Any) -> str | None:
    """Why this cannot be a tool's `parameters`, as the end of a sentence about the schema."""
    if fault := schema_fault(schema):
        return fault
    kind = schema.get("type")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        return f"has the type {clip(str(kind), 80)}, but a tool's arguments are an object"
    try:
        json.dumps(schema, allow_nan=False)
    except ValueError:
        return "holds NaN or Infinity, which JSON does not have"
    return None


@dataclass(frozen=True)
class Entry:
    """One entry under `tools`, and where this process may look and write."""

    name: str
    settings: ToolSettings
    folder: Path  # of the settings file
    data_dir: Path  # may not exist yet, and is not shared between machines


class Source(Protocol):
    """The tools of one entry. There is one for each process, and making it costs nothing."""

    def __init__(self, entry: Entry) -> None: ...

    def tools(self) -> Sequence[Tool]:
        """Called for each attempt, from any thread, so only the first call may be slow.

        Raises ConfigError if the settings or the installation must be mended, and Unavailable
        if a server is away for now.
        """

    def close(self) -> None: ...
