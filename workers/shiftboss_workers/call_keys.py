"""Telling whether a tool call is one that was made before."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from typing import Any, Self

from shiftboss.core.graph import Graph
from shiftboss.core.levels import lineage
from shiftboss.core.schemas import Misfit
from shiftboss.core.typed import read_typed
from shiftboss.llm.types import ToolCall
from shiftboss_workers.tools.toolbox import Offer


class CallKeys:
    """The nth call with the same arguments has the same key in each attempt at a subtask."""

    def __init__(self, job_id: str, graph: Graph, own: str, offers: Mapping[str, Offer]) -> None:
        self._job_id, self._own, self._offers = job_id, own, offers
        self._forerunners = _forerunners(graph, own)
        self._made: Counter[str] = Counter()

    def likeness(self, call: ToolCall, alias: str = "") -> str:
        """The same however the arguments are spelled."""
        offer = self._offers.get(call.name)
        fields = offer.tool.parameters.get("properties", {}) if offer else {}
        defaults = {k: v["default"] for k, v in fields.items() if _has_default(v)}
        try:
            arguments = _plain(defaults | read_typed(call.arguments, {"type": "object"}))
        except Misfit:
            arguments = call.arguments
        return json.dumps([alias or call.name, arguments], sort_keys=True)

    def next_key(self, call: ToolCall, known: Collection[str] = ()) -> str:
        """The subtask's own, unless the call is `known` from a forerunner or by another name."""
        offer, made = self._offers.get(call.name), self._made[self.likeness(call)]
        aliases = offer.aliases if offer else ()
        forms = [self.likeness(call, name) for name in (call.name, *aliases)]
        texts = (
            json.dumps([self._job_id, id, same, made])
            for id in (self._own, *self._forerunners)
            for same in forms
        )
        keys = [hashlib.sha256(text.encode()).hexdigest()[:32] for text in texts]
        return next((key for key in keys if key in known), keys[0])

    def count(self, call: ToolCall) -> None:
        self._made[self.likeness(call)] += 1

    def ahead(self) -> Self:
        """A copy, for looking at calls that are not made yet."""
        other = copy(self)
        other._made = self._made.copy()
        return other


def _forerunners(graph: Graph, own: str) -> list[str]:
    """Subtasks whose work this one may do again: replaced ones, and those of a retried team."""
    parents = lineage(own)[1:]
    redone = {node.id for node in graph if node.replaced or (node.id in parents and node.attempts)}
    return [node.id for node in graph if not redone.isdisjoint(lineage(node.id))]


def _has_default(field: Any) -> bool:
    return isinstance(field, dict) and "default" in field


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
