"""The specialist's loop: the model calls tools, round by round, until it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from shiftboss.core.verdict import apply_rules
from shiftboss.llm.call import call_model
from shiftboss.llm.types import Json, Reply, Request, Schema, ToolCall
from shiftboss.runtime.work import Work
from shiftboss.settings.team import Agent
from shiftboss_workers.call_keys import CallKeys
from shiftboss_workers.conversation import (
    Conversation,
    Round,
    action_schema,
    described,
    read_action,
)
from shiftboss_workers.tool_calls import Caller
from shiftboss_workers.tools.escalate import ESCALATE, reason_in
from shiftboss_workers.tools.toolbox import Offer

MOST_CALLS_IN_A_REPLY = 32
ANSWER_NOW = "Call no more tools. Write the result now, from what you have."


@dataclass
class Findings:
    """What the attempt has found and used so far."""

    rounds: list[Round] = field(default_factory=list)
    evidence: list[dict[str, str]] = field(default_factory=list)  # for the judge
    files: list[str] = field(default_factory=list)
    seconds: float = 0  # in calls and tools; waiting does not count
    micro_usd: int = 0
    gave_up: str | None = None  # the specialist's reason, if it called `escalate`

    def add(self, reply: Reply) -> Reply:
        self.seconds += reply.seconds
        self.micro_usd += reply.micro_usd
        return reply


@dataclass(frozen=True)
class ToolLoop:
    work: Work
    agent: Agent
    offers: Mapping[str, Offer]
    keys: CallKeys
    native: bool
    schema: Json | None
    request: Callable[[Findings, list[Json]], Request]  # given the tools that it must list

    def run(self, found: Findings) -> Reply:
        """Every reply and result is in the journal, so a second run pays only for what is new."""
        caller = Caller(self.work, self.offers, self.keys)
        for number in range(self.agent.max_tool_rounds if self.offers else 0):
            if found.seconds >= self.agent.timeout_seconds:
                break
            reply = found.add(call_model(self.work, f"round {number}", self._with_tools(found)))
            calls = list(reply.tool_calls) if self.native else read_action(reply)
            if plea := next((c for c in calls if self.offers.get(c.name) is ESCALATE), None):
                found.gave_up = reason_in(plea)
                return replace(reply, text="")
            if calls and not reply.cut_off:
                self._carry_out(caller, number, reply, calls[:MOST_CALLS_IN_A_REPLY], found)
            elif self._is_the_answer(reply):
                return reply
            else:
                break
        return found.add(call_model(self.work, "output", self._without_tools(found)))

    def _is_the_answer(self, reply: Reply) -> bool:
        """A typed one may need a last call: given a schema, some servers call no tool."""
        fits = apply_rules(reply.text, cut_off=reply.cut_off, schema=self.schema).passed
        return self.native and (self.schema is None or fits)

    def _carry_out(
        self, caller: Caller, number: int, reply: Reply, calls: list[ToolCall], found: Findings
    ) -> None:
        outcomes = caller.call_all(
            number, calls, seconds=self.agent.timeout_seconds - found.seconds
        )
        for call, outcome in zip(calls, outcomes, strict=True):
            found.evidence.append({"call": f"{call.name} {call.arguments}", "result": outcome.text})
            found.files += outcome.files
            found.seconds += outcome.seconds
        results = [outcome.text for outcome in outcomes]
        found.rounds.append(Round(reply.text, calls, results, reply.opaque))

    def _with_tools(self, found: Findings) -> Request:
        tools = [offer.tool for offer in self.offers.values()]
        descriptions = [described(tool) for tool in tools]
        if self.native:
            return replace(self._continued(found, []), tools=descriptions)
        return replace(self._continued(found, descriptions), schema=action_schema(tools))

    def _without_tools(self, found: Findings) -> Request:
        request = self._continued(found, [], ANSWER_NOW if found.rounds else "")
        if self.native and found.rounds:  # some providers want the earlier calls' tools listed
            tools = [described(offer.tool) for offer in self.offers.values()]
            request = replace(request, tools=tools, may_call_tools=False)
        return replace(
            request, schema=None if self.schema is None else Schema("output", self.schema)
        )

    def _continued(self, found: Findings, listed: list[Json], last_words: str = "") -> Request:
        request = self.request(found, listed)
        conversation = Conversation(request.prompt, tuple(found.rounds), self.native, last_words)
        return replace(request, prompt=conversation)
