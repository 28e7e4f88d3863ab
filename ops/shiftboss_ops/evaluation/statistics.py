"""Intervals and tests that hold up on a few dozen tasks."""

import math
from collections.abc import Sequence
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)
HIGHEST_SCORE = 10


def wilson(correct: int, tasks: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    centre = (correct + Z**2 / 2) / (tasks + Z**2)
    reach = Z * math.sqrt(correct * (tasks - correct) / tasks + Z**2 / 4) / (tasks + Z**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def paired_interval(wins: int, losses: int, tasks: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval: Wald's, after adding one win and one loss."""
    won, lost = (wins + 1) / (tasks + 2), (losses + 1) / (tasks + 2)
    reach = Z * math.sqrt((won + lost - (won - lost) ** 2) / (tasks + 2))
    return max(-1.0, won - lost - reach), min(1.0, won - lost + reach)


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided chance of a split this uneven between arms that are equally good."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))


def best_threshold(scored: Sequence[tuple[float, bool]]) -> tuple[float, int]:
    """The lowest threshold that sorts the most scores as the truth does, and how many it sorts."""
    scores = {score for score, _ in scored}
    choices = sorted({*scores, min(HIGHEST_SCORE, math.floor(max(scores)) + 1)})
    agreed = {t: sum((score >= t) == right for score, right in scored) for t in choices}
    return max(agreed.items(), key=lambda each: each[1])
