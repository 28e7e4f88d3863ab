import pytest

from shiftboss.budget.caps import (
    FLOOR_TOKENS,
    UNLIMITED,
    Exhausted,
    OwnCap,
    Quote,
    SharedCap,
    crossed,
    largest_fit,
)
from shiftboss.util.money import Cost, Period

PROMPT = Cost(500, 200)


def job(micro_usd, tokens=UNLIMITED, carried=0, agent=None):
    return OwnCap(agent or "job", Cost(micro_usd, tokens), Cost(carried), agent)


def day(micro_usd):
    return SharedCap("day", Cost(micro_usd, UNLIMITED), Period.DAY, "fleet")


def fit(*caps, wanted=1000, spent=0, spare=0):
    """An output token costs 10, so the call as wanted needs 10,500."""

    def quote(limit):
        return Quote(PROMPT + Cost(10 * limit, limit), Cost(spare))

    return largest_fit(quote, wanted, caps, {cap.scope: Cost(spent) for cap in caps})


@pytest.mark.parametrize(
    ("caps", "facts", "limit"),
    [
        ([job(10_500)], {}, 1000),
        ([job(10_499)], {}, 999),
        ([job(10_500)], {"spent": 3000}, 700),
        ([job(10_500, carried=3000)], {}, 700),
        ([job(10_500, tokens=600)], {}, 400),
        ([job(9500), job(8500, agent="writer"), day(5500)], {}, 500),
        ([job(500 + 10 * FLOOR_TOKENS)], {}, FLOOR_TOKENS),
        ([job(1500)], {"wanted": 100}, 100),
        ([job(10_500)], {"spare": 4000}, 600),
        ([job(10_500, agent="writer"), day(10_500)], {"spare": 4000}, 1000),
    ],
    ids=[
        "exact fit",
        "a micro-dollar short",
        "spent",
        "spent before a resume",
        "tokens",
        "the tightest cap",
        "the floor",
        "wanted less than the floor",
        "a reserve",
        "a reserve is only the job's",
    ],
)
def test_output_limit_is_the_largest_that_fits_under_every_cap(caps, facts, limit):
    assert fit(*caps, **facts) == limit


@pytest.mark.parametrize(
    ("cap", "facts", "in_tokens"),
    [
        (job(499 + 10 * FLOOR_TOKENS), {}, False),
        (job(10_500, tokens=199 + FLOOR_TOKENS), {}, True),
        (job(1499), {"wanted": 100}, False),
        (job(10_500), {"spare": 9000}, False),
        (day(10_500), {"spent": 20_000}, False),
    ],
)
def test_below_the_floor_the_cap_that_is_in_the_way_is_named(cap, facts, in_tokens):
    assert fit(job(10**9, agent="writer"), cap, **facts) == Exhausted(cap, in_tokens)


@pytest.mark.parametrize(
    ("cap", "before", "after", "warns"),
    [
        (job(1000), Cost(0), Cost(799), False),
        (job(1000), Cost(799), Cost(801), True),
        (job(1000), Cost(801), Cost(900), False),
        (job(1000, tokens=100), Cost(1, 79), Cost(2, 81), True),
        (job(1000, tokens=100), Cost(799, 81), Cost(801, 82), False),
        (job(1000, carried=700), Cost(99), Cost(101), True),
        (day(1000), Cost(0), Cost(2000), True),
    ],
)
def test_only_the_charge_that_passes_the_threshold_warns(cap, before, after, warns):
    assert crossed(cap, before, after, threshold=0.8) is warns
