"""Verdicts on outputs, and what follows from them."""

from dataclasses import dataclass

from shiftboss.core.schemas import Json, Misfit
from shiftboss.core.scores import read_score
from shiftboss.core.states import Reason, ReasonCode
from shiftboss.core.text import clip, storable, strict_object
from shiftboss.core.typed import bare
from shiftboss.settings.team import Supervisor

# Feedback comes first: a model that reasons before it scores judges better.
VERDICT_SCHEMA = strict_object(feedback={"type": "string"}, score={"type": "integer"})


@dataclass(frozen=True)
class Verdict:
    passed: bool
    feedback: str = ""
    score: float | None = None  # None unless a judge gave one


def apply_rules(output: str, *, cut_off: bool, schema: Json | None = None) -> Verdict:
    """The checks that cost nothing."""
    if cut_off:
        return Verdict(False, "The output was cut off before its end. Write a shorter one.")
    if not output.strip():
        return Verdict(False, "The output was empty. Write the result itself.")
    try:
        bare(output, schema)
    except Misfit as misfit:
        return Verdict(False, f"The output must be JSON that fits the schema. {misfit}")
    return Verdict(True)


def read_verdict(reply: str, *, cut_off: bool, threshold: float) -> Verdict | None:
    """None unless the judge's reply gives one clear score from 0 to 10."""
    read = None if cut_off else read_score(reply)
    if read is None:
        return None
    score, feedback = read
    return Verdict(score >= threshold, storable(feedback), score)


@dataclass(frozen=True)
class Accept: ...


@dataclass(frozen=True)
class Retry:
    after_seconds: float
    model: str | None = None  # instead of the agent's own
    agent: str | None = None  # instead of the subtask's own


@dataclass(frozen=True)
class GiveUp:
    reason: Reason


def decide(
    verdict: Verdict,
    *,
    retries: int,
    supervisor: Supervisor,
    attempts: int | None = None,
    stand_in: str | None = None,
    moved: bool = False,
    unsure: bool = False,
    has_model: bool = True,
) -> Accept | Retry | GiveUp:
    """Retry; then one attempt by a stand-in; then one on the fallback model; then give up.

    `retries` counts the attempts before this one, since the job was started or resumed.
    A specialist that is `unsure` has said that it cannot do the work, so it is not asked again.
    """
    if verdict.passed:
        return Accept()
    policy, escalation = supervisor.retry_policy, supervisor.escalation
    waits = policy.backoff_seconds or (0,)
    wait = 0 if unsure else waits[min(retries, len(waits) - 1)]
    beyond = retries - policy.max_retries_per_subtask
    code = ReasonCode.LOW_CONFIDENCE if unsure else ReasonCode.MAX_RETRIES
    if beyond < 0 and not unsure:
        return Retry(wait)
    if stand_in and beyond <= 0:
        return Retry(wait, agent=stand_in)
    may_fall_back = has_model and escalation.fallback_model and code in escalation.trigger
    if beyond <= moved and may_fall_back:
        return Retry(wait, escalation.fallback_model)
    if unsure:
        return GiveUp(Reason(code, clip(verdict.feedback, 400)))
    made = min(retries + 1, attempts or retries + 1)  # skipped retries were never made
    were = f"All {made} attempts were" if made > 1 else "The only attempt was"
    return GiveUp(
        Reason(code, f"{were} rejected. The last feedback: {clip(verdict.feedback, 300)}")
    )


def retries_after(retry: Retry, retries: int, supervisor: Supervisor) -> int:
    """A stand-in and the fallback model come after the plain retries, made or skipped."""
    skipped_to = (
        supervisor.retry_policy.max_retries_per_subtask if retry.agent or retry.model else 0
    )
    return max(retries, skipped_to) + 1
