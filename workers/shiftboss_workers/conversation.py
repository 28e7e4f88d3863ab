"""An attempt's prompt with its tool calls so far, in the form that the model takes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from shiftboss.core.schemas import Misfit
from shiftboss.core.text import find_object, storable, strict_object
from shiftboss.core.typed import read_typed
from shiftboss.llm.prompt import as_text, cut_to_fit, quote
from shiftboss.llm.types import Json, Promptable, Reply, Schema, ToolCall
from shiftboss_workers.tools.tool import Tool

NO_TOOL = "none"


@dataclass(frozen=True)
class Round:
    said: str
    calls: Sequence[ToolCall]
    results: Sequence[str]
    opaque: Json | None = None  # what the provider wants back with this turn


@dataclass(frozen=True)
class Conversation:
    prompt: Promptable
    rounds: Sequence[Round]
    native: bool  # the server knows tool calls; otherwise they are plain messages
    last_words: str = ""

    def messages(self, longest_material: int | None = None) -> list[Json]:
        messages, ids = self.prompt.messages(longest_material), set[str]()
        for each in self.rounds:
            cut = replace(each, results=[cut_to_fit(r, longest_material) for r in each.results])
            if self.native:
                messages += native_messages(cut, ids)
            elif self.last_words:  # a small model that sees its own actions answers with another
                messages[-1]["content"] += f"\n{_as_material(cut)}"
            else:
                messages += _plain(cut)
        if self.last_words and messages[-1]["role"] == "user":
            messages[-1]["content"] += f"\n\n{self.last_words}"
        elif self.last_words:
            messages.append({"role": "user", "content": self.last_words})
        return messages

    def inputs(self) -> list[str]:
        return self.prompt.inputs()

    def summarised(self, summaries: Mapping[str, str]) -> Self:
        return replace(self, prompt=self.prompt.summarised(summaries))


def native_messages(round: Round, ids: set[str]) -> list[Json]:
    calls, results = [], []
    for call, result in zip(round.calls, round.results, strict=True):
        id = call.id
        while id in ids:
            id += f"_{len(ids)}"
        ids.add(id)
        function = {"name": call.name or "unnamed", "arguments": json.dumps(_arguments(call))}
        calls.append({"id": id, "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": id, "content": result})
    turn = {"role": "assistant", "content": round.said or None, "tool_calls": calls}
    return [turn | ({"opaque": round.opaque} if round.opaque else {}), *results]


def _plain(round: Round) -> list[Json]:
    result = quote("tool_result", "\n".join(round.results))
    return [{"role": "assistant", "content": round.said}, {"role": "user", "content": result}]


def _as_material(round: Round) -> str:
    call = round.calls[0]
    return quote("tool_call", f"{call.name} {call.arguments}\nreturned:\n{round.results[0]}")


def _arguments(call: ToolCall) -> Json:
    """Some servers refuse a conversation that repeats the model's own malformed arguments."""
    try:
        return dict(read_typed(call.arguments, {"type": "object"}))
    except Misfit:
        return {}


def described(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def action_schema(tools: Sequence[Tool]) -> Schema:
    """One tool with its arguments, or none: what a small model chooses from."""
    choices, definitions = [], Json()
    for tool in tools:
        parameters = {key: each for key, each in tool.parameters.items() if key != "$schema"}
        text = json.dumps(parameters)
        if '"$ref": "#' in text:  # its references must go on leading into it
            home = f"#/$defs/{tool.name}"
            definitions[tool.name] = json.loads(text.replace('"$ref": "#', f'"$ref": "{home}'))
            parameters = {"$ref": home}
        choices.append(strict_object(tool=_exactly(tool.name), arguments=parameters))
    schema = strict_object(action={"anyOf": [*choices, strict_object(tool=_exactly(NO_TOOL))]})
    return Schema("action", schema | ({"$defs": definitions} if definitions else {}))


def _exactly(name: str) -> Json:
    return {"type": "string", "enum": [name]}


def read_action(reply: Reply) -> list[ToolCall]:
    outer = find_object(reply.text, "action") or {}
    action = outer.get("action") or find_object(reply.text, "tool")
    if not isinstance(action, dict) or action.get("tool") in (None, NO_TOOL):
        return []
    name, arguments = as_text(action["tool"]), as_text(action.get("arguments") or {})
    return [ToolCall("call", storable(name), storable(arguments))]
