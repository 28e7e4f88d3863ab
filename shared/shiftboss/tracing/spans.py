"""Spans in our own terms, and this process's outlet for them.

A trace's id and its root's id follow from the job's id, so processes need tell each other nothing.
"""

import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from shiftboss.core.text import shorten, storable

log = logging.getLogger(__name__)
LONGEST_TEXT = 20_000  # characters of one message, result or answer

Attributes = dict[str, Any]  # a value of None is left out


@dataclass
class Span:
    kind: Literal["job", "step", "agent", "model", "tool"]
    name: str
    job_id: str
    parent: int | None
    attributes: Attributes
    id: int = field(default_factory=lambda: secrets.randbits(64) or 1)
    start: float = field(default_factory=time.time)
    end: float | None = None  # None is the moment at which it is sent
    error: str | None = None  # a code, never a message: those may quote a prompt
    events: list[tuple[str, float, Attributes]] = field(default_factory=list)
    input: str | None = None  # these two are set only if the user has asked for text
    output: str | None = None


def trace_id(job_id: str) -> int:
    return int(job_id, 16)


def root_id(job_id: str) -> int:
    return int(job_id[-16:], 16) or 1


def excerpt(text: str) -> str:
    return shorten(storable(text), LONGEST_TEXT)


class Outlet:
    """Shut, unless the process has started tracing."""

    def __init__(self) -> None:
        self.wants_text = False
        self.unfinished: dict[int, Span] = {}
        self._take: Callable[[Span], None] | None = None

    @property
    def is_open(self) -> bool:
        return self._take is not None

    def open(self, take: Callable[[Span], None], *, text: bool) -> None:
        self._take, self.wants_text = take, text

    def send(self, span: Span) -> None:
        """Neither waits nor raises: a job matters more than its trace."""
        try:
            if take := self._take:
                take(span)
        except Exception:
            log.exception("A span was dropped.")

    def shut(self) -> None:
        """Steps that still run are sent as they stand, or their calls would have no parent."""
        for id in list(self.unfinished):
            if span := self.unfinished.pop(id, None):
                span.attributes["shiftboss.step.outcome"] = "interrupted"
                self.send(span)
        self._take, self.wants_text = None, False


outlet = Outlet()
