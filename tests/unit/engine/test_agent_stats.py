import math
from dataclasses import replace

import pytest

from shiftboss.engine.agent_stats import AgentStats, Mark, cheapest, p_value, preferred, stand_ins
from shiftboss.settings.team import Agent, JobBudget, Supervisor, Team


def record(accepted, rejected=0, each=100):
    marks = [Mark("v", True, n < accepted, each, n) for n in range(accepted + rejected)]
    return AgentStats(marks)


def agent(name, *capabilities, **settings):
    return Agent(name=name, model="m", capabilities=capabilities, **settings)


def test_cost_per_accepted_result_counts_the_rejected_attempts_too():
    assert record(5, 5).per_accepted == 200
    assert record(0, 10).per_accepted == math.inf
    assert record(9).per_accepted is None
    assert (record(3).median_seconds, record(0).median_seconds) == (1, None)


def test_stand_in_has_every_capability_and_the_same_form_and_needs_no_approval():
    agents = [
        agent("own", "sql", "charts"),
        agent("wider", "sql", "charts", "prose"),
        agent("narrower", "sql"),
        agent("typed", "sql", "charts", output_schema={"type": "object"}),
        agent("guarded", "sql", "charts", approval=True),
        agent("nested", "sql", "charts", team="other"),
        agent("plain"),
    ]
    team = Team(supervisor=Supervisor(model="m"), agents=agents, budget=JobBudget())

    found = {each.name: [other.name for other in stand_ins(team, each)] for each in agents}

    assert found == dict.fromkeys(team.by_name, []) | {  # noqa: RUF024
        "own": ["wider"],
        "narrower": ["own", "wider"],
    }


@pytest.mark.parametrize(
    ("own", "other", "up", "chosen"),
    [
        (record(10), record(10, each=50), "ab", "b"),
        (record(2, 8, each=50), record(10), "ab", "b"),
        (record(0, 10), record(1, 9), "ab", "b"),
        (record(10), record(10, each=95), "ab", "a"),
        (record(10), record(9, each=1), "ab", "a"),
        (record(0), record(10, each=1), "ab", "a"),
        (record(10, each=0), record(10, each=0), "ab", "a"),
        (record(10), record(10, each=1), "a", "a"),
        (record(10), record(10, each=900), "b", "b"),
        (record(10), record(10, each=1), "", "a"),
    ],
)
def test_planned_agent_gives_way_only_if_it_is_down_or_clearly_costs_more(own, other, up, chosen):
    stats = {"a": replace(own, available="a" in up), "b": replace(other, available="b" in up)}

    assert preferred(agent("a"), [agent("b")], stats).name == chosen


def test_proven_agents_come_first_then_new_ones_by_weight_then_hopeless_ones():
    left = [agent("hopeless"), agent("heavy", cost_weight=2), agent("light"), agent("proven")]
    stats = {"hopeless": record(0, 10), "heavy": record(0), "light": record(0)}
    order = []
    while first := cheapest(left, stats | {"proven": record(10)}):
        left.remove(first)
        order.append(first.name)

    assert order == ["proven", "light", "heavy", "hopeless"]


@pytest.mark.parametrize(
    ("one", "other", "p"),
    [
        ((3, 1), (1, 3), 34 / 70),  # Fisher's tea tasting
        ((1, 9), (11, 3), 0.002759),
        ((8, 2), (1, 5), 0.034965),
        ((10, 0), (0, 10), 2 / 184_756),
        ((500, 500), (500, 500), 1),
        ((7, 3), (0, 0), 1),
        ((0, 0), (0, 0), 1),
    ],
)
def test_p_value_is_that_of_fishers_two_sided_exact_test(one, other, p):
    assert p_value(record(*one), record(*other)) == pytest.approx(p, rel=1e-3)
    assert p_value(record(*other), record(*one)) == pytest.approx(p, rel=1e-3)


def test_canary_takes_its_share_and_changes_only_what_it_names():
    own = agent("a", prompt="Be brief.", canary={"share": 0.05, "model": "new"})

    variants = [own.variant(f"job{n}", "t1") for n in range(4000)]

    tried = [each for each in variants if each.version != own.version]
    assert 160 < len(tried) < 240
    assert {(each.model, each.prompt) for each in tried} == {("new", "Be brief.")}
