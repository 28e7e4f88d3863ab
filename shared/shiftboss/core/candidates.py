"""What an attempt hands in, and which of several is kept."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shiftboss.core.verdict import Verdict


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
