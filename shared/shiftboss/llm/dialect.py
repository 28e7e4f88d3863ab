"""Write a request in the words that one model, on one server, accepts."""

import hashlib
import json
import re
from collections.abc import Set
from dataclasses import dataclass

from shiftboss.core.schemas import is_strict
from shiftboss.llm.messages import Json, Request, Schema

_REASONING_MODEL = re.compile(r"(^|[/:])(o\d+(-|$)|gpt-[5-9]|codex-)")
_UNKNOWN_FIELD = re.compile(
    r"unsupported|not support|unrecognized|unknown|unexpected|extra (input|field)|deprecated"
)
_BAD_VALUE = re.compile(r"too (large|high|long)|exceed|at (most|least)|above|than|must be|invalid ")
_SCHEMA_FIELD = re.compile(r"response.format|json.schema|text\.format|structured output")


@dataclass(frozen=True)
class Dialect:
    responses_api: bool
    hosted_by_openai: bool  # or by Azure
    refused: Set[str]  # what the server has turned down for this model, as `objection` names it

    @property
    def path(self) -> str:
        return "responses" if self.responses_api else "chat/completions"

    def body(self, request: Request) -> Json:
        body: Json = {"model": request.model, self._limit(request): request.max_output_tokens}
        if self._sends_temperature(request):
            body["temperature"] = request.temperature
        if self.responses_api:
            items = [item for message in request.messages for item in _items(message)]
            body |= {"input": items, "store": False}
            tools = [{"type": "function", "strict": False, **tool} for tool in request.tools]
        else:
            body["messages"] = request.messages
            tools = [{"type": "function", "function": tool} for tool in request.tools]
        if tools:
            body["tools"] = tools
        if schema := self._schema(request):
            strict = is_strict(schema.definition)
            wanted = {"name": schema.name, "schema": schema.definition, "strict": strict}
            if self.responses_api:
                body["text"] = {"format": {"type": "json_schema", **wanted}}
            else:
                body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        return body

    def objection(self, request: Request, error: str) -> str | None:
        """The part of the request that an error turns down, if we can do without it."""
        error = error.lower()
        unknown, bad_value = _UNKNOWN_FIELD.search(error), _BAD_VALUE.search(error)
        # A complaint about the limit's size must not swap it for a field that may be ignored.
        limit = self._limit(request)
        has_other = not self.responses_api and self.refused.isdisjoint(self._limits(request))
        if has_other and limit in error and unknown and not bad_value:
            return limit
        if self._sends_temperature(request) and "temperature" in error and (unknown or bad_value):
            return "temperature"
        if (schema := self._schema(request)) and _SCHEMA_FIELD.search(error):
            # One user's schema that strict mode can't express says nothing about the others.
            return _label(schema) if re.search(r"invalid (json )?schema", error) else "json_schema"
        return None

    def _limits(self, request: Request) -> tuple[str, str]:
        """Best first. Local servers ignore the newer field; reasoning models refuse the older."""
        if self.hosted_by_openai or _REASONING_MODEL.search(request.model):
            return "max_completion_tokens", "max_tokens"
        return "max_tokens", "max_completion_tokens"

    def _limit(self, request: Request) -> str:
        if self.responses_api:
            return "max_output_tokens"
        best, other = self._limits(request)
        return other if best in self.refused else best

    def _sends_temperature(self, request: Request) -> bool:
        unwanted = "temperature" in self.refused or _REASONING_MODEL.search(request.model)
        return request.temperature is not None and not unwanted

    def _schema(self, request: Request) -> Schema | None:
        schema = request.schema
        if schema and self.refused and not self.refused.isdisjoint(("json_schema", _label(schema))):
            return None
        return schema


def _items(message: Json) -> list[Json]:
    """In the Responses API, a tool's call and its result are items beside the messages."""
    if message["role"] == "tool":
        call_id, output = message["tool_call_id"], message["content"]
        return [{"type": "function_call_output", "call_id": call_id, "output": output}]
    if "tool_calls" not in message:
        return [message]
    said = [{"role": "assistant", "content": message["content"]}] if message["content"] else []
    return said + [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message["tool_calls"]
    ]


def _label(schema: Schema) -> str:
    digest = hashlib.sha256(json.dumps(schema.definition, sort_keys=True).encode()).hexdigest()
    return f"the schema {schema.name} ({digest[:12]})"
