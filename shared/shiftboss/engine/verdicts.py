"""Verdicts on outputs: how they are read, which candidate is kept, and what follows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shiftboss.engine.typed_results import bare
from shiftboss.settings.team import Supervisor
from shiftboss.states import Reason, ReasonCode
from shiftboss.util.json_reading import Unreadable, dump, scan
from shiftboss.util.json_schema import Json, Misfit
from shiftboss.util.text import clip, objects_with, storable, strict_object

# Feedback comes first: a model that reasons before it scores judges better.
VERDICT_SCHEMA = strict_object(feedback={"type": "string"}, score={"type": "integer"})
_NUMBER = r"(?<![\w./,-])(?P<score>-?\d{1,9}(?:[.,]\d{1,20})?)"
_SCALE = r"(?: ?\(?(?:/|out of) ?(?P<scale>\d{1,9}|ten)\)?)"
_LABEL = r"(?:score|rating|grade)(?: \((?:0 ?(?:-|to) ?10|out of 10)\))?"
_LABELLED = rf"{_LABEL}(?: is| of)?(?: ?[:=\uff1a]| -(?= ))? ?\n?"
_SENTENCE_START = r"(?:^[ #-]{0,8}|(?<=[.!?] ))"
_SENTENCE_END = r"(?= ?(?:$|[.,;!](?!\d)|[(\u2013\u2014-] ?[^\d ]|because))"
_SPEAKER = r"(?:I(?: would|'d)? (?:give|rate|score) (?:it|this|the \w+)(?: an?)? )"
_QUALIFIER = r"(?:(?:my|the|final|overall|total) ){0,3}"
_FLAGS = re.IGNORECASE | re.MULTILINE

_VALUE = re.compile(rf"{_NUMBER}{_SCALE}?", _FLAGS)
# A score counts when a sentence gives it, and not when it is part of one: "8 out of 10 tests fail".
_GIVEN = [
    re.compile(_SENTENCE_START + form + _SENTENCE_END, _FLAGS)
    for form in (
        rf"{_SPEAKER}?{_QUALIFIER}{_LABELLED}{_NUMBER}{_SCALE}?",
        rf"(?:{_SPEAKER}|(?:overall|verdict)[:,] )?{_NUMBER}{_SCALE}",
        rf"{_SPEAKER}{_NUMBER}{_SCALE}?",
    )
]
_MENTIONED = [
    re.compile(rf"{_LABELLED}{_NUMBER}{_SCALE}?", _FLAGS),
    re.compile(rf"{_NUMBER} ?(?:/|out of) ?(?P<scale>10|ten)(?![/\w])", _FLAGS),
]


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


@dataclass(frozen=True)
class Candidate:
    output: str
    number: int | None = None  # set if it is one of several
    objection: str | None = None  # of the rules or a validator; the judge then never sees it
    gist: str | None = None  # the same for candidates that come to the same result
    evidence: Sequence[Mapping[str, str]] = ()  # each tool call, and what it returned
    files: Sequence[str] = ()
    unsure: bool = False  # the specialist called `escalate`; the objection says why
    version: str = ""  # of the agent's prompt and model
    micro_usd: int = 0
    seconds: float = 0


def best(judged: Sequence[tuple[Candidate, Verdict]]) -> tuple[Candidate, Verdict]:
    """One that passed, with the highest score, and among equals the one that most agree with."""
    votes = Counter(each.gist for each, verdict in judged if verdict.passed and each.gist)

    def merit(pair: tuple[Candidate, Verdict]) -> tuple[bool, bool, float, int]:
        candidate, verdict = pair
        score = -1 if verdict.score is None else verdict.score
        return verdict.passed, not candidate.unsure, score, votes[candidate.gist or ""]

    return max(judged, key=merit)


def read_score(reply: str) -> tuple[float, str] | None:
    """The score and the feedback. The judge may quote a score, even from the output, so every
    score outside its feedback must be the same.
    """
    try:
        found = scan(reply)
        verdicts = [each.value for each in objects_with("score", found.values)]
    except Unreadable:
        return None
    prose = _plain("\n".join(found.prose))
    given = {_score(_VALUE.fullmatch(_plain(_text(each["score"])))) for each in verdicts}
    if not any("score" in each.source.lower() for each in found.broken):
        given |= {_score(each) for pattern in _GIVEN for each in pattern.finditer(prose)}
    if alone := _VALUE.fullmatch(_plain(reply)):
        given.add(_score(alone))
    mentioned = {_score(each) for pattern in _MENTIONED for each in pattern.finditer(prose)}
    if len(given) != 1 or mentioned - given or (score := given.pop()) is None:
        return None
    return score, _text(verdicts[-1].get("feedback") or "") if verdicts else reply.strip()


def _score(found: re.Match[str] | None) -> float | None:
    if found is None or (found["scale"] or "10").lower() not in ("10", "ten"):
        return None
    score = float(found["score"].replace(",", "."))
    return score if 0 <= score <= 10 else None


def _plain(text: str) -> str:
    """Without emphasis, the quotes around a key or a number, or blank lines."""
    text = re.sub(r'[*_`]|(?<=:)\s?"(?=\d)|"(?=\s?:)|(?<=\d)"|"(?=\w+")', "", text)
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dump(value)
