"""Carrying out one tool call: checked, approved, on record, and never twice if it has effects."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from shiftboss.core.approvals import ApprovalKind, Choice, Petition, Ruling
from shiftboss.core.schemas import Misfit
from shiftboss.core.states import JobStatus
from shiftboss.core.text import clip
from shiftboss.core.typed import read_typed
from shiftboss.crash_points import reach
from shiftboss.engine.outcomes import Park
from shiftboss.llm.prompt import as_text
from shiftboss.llm.types import Json, ToolCall
from shiftboss.runtime.work import Work
from shiftboss.store import artifacts, effects, steps, transitions
from shiftboss.store.database import patiently
from shiftboss.tool_context import ToolContext
from shiftboss.tracing.calls import trace_tool_call
from shiftboss_workers.call_keys import CallKeys
from shiftboss_workers.tool_runs import UNKNOWN, Outcome, refused, run_tool
from shiftboss_workers.tools.tool import File, Invocation
from shiftboss_workers.tools.toolbox import Offer

log = logging.getLogger(__name__)


class Caller:
    """Makes one attempt's calls, in order."""

    def __init__(self, work: Work, offers: Mapping[str, Offer], keys: CallKeys) -> None:
        self._work, self._offers, self._keys = work, offers, keys
        self._in_doubt: dict[str, Outcome] = {}  # by likeness: calls whose outcome is unknown

    def call_all(self, round: int, calls: Sequence[ToolCall], *, seconds: float) -> list[Outcome]:
        """People are asked about all of a reply's calls at once, before any of them runs."""
        named = {f"tool {round}.{n}": call for n, call in enumerate(calls)}
        has_effects = any(offer.settings.side_effects for offer in self._offers.values())
        known = self._work.read(effects.known) if has_effects else set()
        refusals, outcomes = self._ask_leave(named, known), []
        for name, call in named.items():
            same, key = self._keys.likeness(call), self._keys.next_key(call, known)
            refusal = self._in_doubt.get(same, refusals.get(name))
            outcome = self._call(name, call, key, seconds, refusal)
            if outcome.made:
                self._keys.count(call)
            if outcome.status == "unknown":
                self._in_doubt[same] = replace(outcome, seconds=0, repeat=True)
            outcomes.append(outcome)
            seconds -= outcome.seconds
        return outcomes

    def _ask_leave(self, named: Mapping[str, ToolCall], known: set[str]) -> dict[str, Outcome]:
        """The outcomes of the calls that need approval, and have none."""
        keys, petitions, refusals = self._keys.ahead(), {}, {}
        for name, call in named.items():
            offer = self._offers.get(call.name)
            will_not_run_again = keys.next_key(call, known) in known
            keys.count(call)
            if offer is None or not offer.settings.approval or self._work.recall(name):
                continue
            try:
                if not (offer.settings.side_effects and will_not_run_again):
                    petitions[name] = _petition(name, call.name, _arguments(offer, call))
            except Misfit as misfit:
                refusals[name] = refused(f"The arguments are wrong. {misfit}")
        rulings = zip(petitions, self._work.ask_people(*petitions.values()), strict=True)
        return refusals | {name: _denial(r) for name, r in rulings if r.decision != Choice.APPROVE}

    def _call(
        self, name: str, call: ToolCall, key: str, seconds: float, refusal: Outcome | None
    ) -> Outcome:
        """The outcome that the journal has under this name, got now if it has none."""
        work = self._work
        if saved := work.recall(name):
            return Outcome(**saved)
        if work.services.draining.is_set():
            raise Park(0)
        outcome = refusal or self._carry_out(call, key, seconds)
        if not outcome.repeat:
            known, status = call.name in self._offers, outcome.status
            trace_tool_call(
                call, known=known, status=status, text=outcome.text, seconds=outcome.seconds
            )
        which = {"candidate": work.step.candidate} if work.step.candidate else {}
        asked = {"attempt": work.step.attempt, "tool": call.name, "arguments": call.arguments}
        told = {k: v for k, v in asdict(outcome).items() if v and k not in ("text", "made")}
        work.remember(name, asdict(outcome))
        work.note("tool", **asked, **which, result=outcome.text, **told)
        work.commit()
        if outcome.status == "unknown":
            log.warning("Job %s: the outcome of a call to %s is unknown.", work.job.id, call.name)
        return outcome

    def _carry_out(self, call: ToolCall, key: str, seconds: float) -> Outcome:
        offer, work = self._offers.get(call.name), self._work
        if offer is None:
            known = ", ".join(self._offers) or "none"
            return refused(f"There is no tool {clip(call.name, 80)!r}. Your tools: {known}.")
        try:
            arguments = _arguments(offer, call)
        except Misfit as misfit:
            return refused(f"The arguments are wrong. {misfit}")
        if seconds <= 0 and not offer.settings.approval:
            return refused("The time for tools is over.")
        if not offer.settings.side_effects:
            work.checkpoint()
        elif earlier := self._earlier(key):
            return earlier
        metadata = work.request.get("metadata", {})
        context = ToolContext(
            job_id=work.job.id, tenant=work.job.tenant, metadata=metadata, key=key
        )
        limit = offer.settings.timeout_seconds
        weighty = offer.settings.side_effects or offer.settings.approval
        seconds = limit if weighty else min(limit, seconds)
        outcome, files = run_tool(offer, Invocation(arguments, context, seconds))
        reach("after_tool_before_save")
        if files or offer.settings.side_effects:
            patiently(lambda: self._keep(key, outcome, files))
        return outcome

    def _earlier(self, key: str) -> Outcome | None:
        """Put the call on record. If it is there already, it must not run again."""
        work = self._work

        def begin() -> effects.Earlier | None:
            with work.services.db.transaction() as conn:
                job = transitions.lock_job(conn, work.job.id).row
                if job.status != JobStatus.RUNNING or not steps.is_held(conn, work.lease):
                    raise Park  # its commit will find the step superseded
                return effects.begin(conn, work.lease, key)

        work.commit()
        earlier = patiently(begin)
        if earlier is None:
            reach("after_effect_before_tool")
            return None
        if earlier.result:
            return replace(Outcome(**earlier.result), seconds=0, repeat=True)
        if earlier.running:
            raise Park  # another candidate is making the same call
        return Outcome(UNKNOWN.format("Its worker stopped while it ran."), "unknown", repeat=True)

    def _keep(self, key: str, outcome: Outcome, files: Sequence[File]) -> None:
        job_id = self._work.job.id
        with self._work.services.db.transaction() as conn:
            for file in files:
                artifacts.add(conn, job_id, file.name, file.media_type, file.content)
            effects.end(conn, job_id, key, asdict(outcome))


def _arguments(offer: Offer, call: ToolCall) -> Json:
    arguments = read_typed(call.arguments, offer.tool.parameters | {"type": "object"})
    if not isinstance(arguments, dict):  # before 2019, a `$ref` hides the type beside it
        raise Misfit("They must be a JSON object.")
    return arguments


def _petition(name: str, tool: str, arguments: Json) -> Petition:
    summary = f"A call of {tool} with {clip(as_text(arguments), 200)}"
    details = {"tool": tool, "arguments": arguments}
    return Petition(f"approval of {name}", ApprovalKind.TOOL, summary, details)


def _denial(ruling: Ruling) -> Outcome:
    what = "denied this call" if ruling.decision == Choice.DENY else "wants this call changed"
    return Outcome(
        f"Not run: a person {what}. {ruling.feedback or ''}".strip(), "denied", made=False
    )
