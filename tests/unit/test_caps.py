from datetime import UTC, datetime

import pytest

from shiftboss.budget.caps import own_caps, scopes_of, shared_caps
from shiftboss.engine.controls import Controls
from shiftboss.settings.schema import Budget
from shiftboss.util.money import Cost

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
