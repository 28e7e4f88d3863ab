from datetime import UTC, datetime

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
    own_caps,
    scopes_of,
    shared_caps,
)
from shiftboss.engine.controls import Controls
from shiftboss.settings.schema import Budget
from shiftboss.util.money import Cost, Period

NOW = datetime(2026, 12, 25, 9, 30, tzinfo=UTC).timestamp()
TARGETS = ("fleet", "agent:writer", "tenant:default")
BUDGET = Budget(day={"max_cost_usd": 10, "per_agent_usd": {"writer": 2}}, month={"max_cost_usd": 0})


def caps_of(agent, share, **carried):
    return own_caps("j", 0, agent, limit=Cost(1_000_000, 5001), share=share, carried=carried)


def limits(budget, targets=TARGETS, **overrides):
    caps = shared_caps(budget, Controls(**overrides), NOW, targets)
    return {cap.scope: cap.limit.micro_usd for cap in caps}


def test_call_counts_for_its_job_first_and_for_the_fleet_its_agent_and_tenant_in_every_period():
    periods = ("hour:2026-12-25T09", "day:2026-12-25", "month:2026-12")
    shared = [f"{period}:{whom}" for period in periods for whom in TARGETS]

    assert scopes_of("j", 1, "writer", NOW) == ["job:j:1", "job:j:1:writer", *shared]


def test_every_cap_lies_on_a_scope_that_the_call_counts_in():
    caps = [*caps_of("writer", 0.5), *shared_caps(BUDGET, Controls(), NOW, TARGETS)]

    assert len(caps) == 5
    assert {cap.scope for cap in caps} <= set(scopes_of("j", 0, "writer", NOW))


@pytest.mark.parametrize(
    ("agent", "share", "parts"),
    [("writer", 1, []), ("writer", 0.4, [Cost(400_000, 2000)]), ("supervisor", 0.4, [])],
)
def test_share_binds_a_specialist_in_both_units_and_never_the_supervisor(agent, share, parts):
    assert [cap.limit for cap in caps_of(agent, share)] == [Cost(1_000_000, 5001), *parts]


def test_earlier_rounds_count_against_the_job_and_against_the_agent_that_spent():
    job, own = caps_of("writer", 0.4, writer=Cost(100, 1), analyst=Cost(900, 1000))

    assert (job.room, own.room) == (Cost(999_000, 4000), Cost(399_900, 1999))


@pytest.mark.parametrize(
    ("which", "in_tokens", "words"),
    [
        (0, False, ["job's cap, $1.00,", "Raise max_cost_usd and"]),
        (0, True, ["job's cap, 5,001 tokens,", "Raise max_total_tokens and"]),
        (1, False, ["share of writer, $0.40,", "max_cost_usd or per_agent_cap_pct"]),
    ],
)
def test_reason_names_the_cap_and_the_key_to_raise(which, in_tokens, words):
    reason = caps_of("writer", 0.4)[which].reason(in_tokens=in_tokens)

    assert reason.code == "budget_exceeded"
    for each in words:
        assert each in reason.message


def test_shared_caps_are_those_written_and_zero_is_a_cap():
    assert limits(Budget()) == {}
    assert limits(BUDGET) == {
        "day:2026-12-25:fleet": 10_000_000,
        "day:2026-12-25:agent:writer": 2_000_000,
        "month:2026-12:fleet": 0,
    }


def test_operators_caps_replace_and_add_to_those_written():
    found = limits(BUDGET, caps={"day:fleet": 5, "hour:agent:writer": 7})

    changed = {"day:2026-12-25:fleet": 5, "hour:2026-12-25T09:agent:writer": 7}
    assert found == limits(BUDGET) | changed


def test_star_caps_each_tenant_that_is_not_named():
    budget = Budget(day={"per_tenant_usd": {"acme": 25, "*": 5}})

    assert limits(budget, ["tenant:acme", "tenant:other", "fleet"]) == {
        "day:2026-12-25:tenant:acme": 25_000_000,
        "day:2026-12-25:tenant:other": 5_000_000,
    }


# Fitting a call under the caps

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
