"""A fleet of real processes on hosted providers: kills, caps and spent limits."""

import signal
from contextlib import ExitStack

import pytest

from tests.support import user_tools
from tests.support.audit import call_rows
from tests.support.fleet import Fleet, merged
from tests.support.hosted import OWN_PRICES, Hosted, Refusal, model_of
from tests.support.stage import subtask
from tests.support.waiting import wait_for

SIGNING = ("openai", "anthropic", "google", "deepseek", "openrouter")


@pytest.fixture
def hosted(meter):
    with Hosted(meter) as hosted:
        yield hosted


@pytest.fixture
def start(redis_server, tmp_path):
    with ExitStack() as stack:

        def start(settings, **changes):
            user_tools.equip(tmp_path)
            own = {"fleet": {"redis_url": redis_server.url, "lease_seconds": 2}}
            fleet = stack.enter_context(Fleet(tmp_path, merged(settings | own, changes)))
            fleet.start()
            return fleet

        yield start


def test_signed_turns_survive_the_death_of_their_worker(start, hosted, meter):
    settings = hosted.settings("openai") | {
        "providers": {kind: hosted.settings(kind)["providers"]["hosted"] for kind in SIGNING},
        "models": {model_of(kind): {"provider": kind, **OWN_PRICES} for kind in SIGNING},
        "agents": [{"name": kind, "model": model_of(kind), "tools": ["add"]} for kind in SIGNING],
    }
    fleet = start(settings)
    with meter.hold(role="attempt") as answers:
        plan = [subtask(kind, kind) for kind in SIGNING]
        id = fleet.submit("Count the crates. [[job=a tool=add]]", plan=plan)
        answers.wait(len(SIGNING))
        fleet.stop(fleet.processes[-1], signal.SIGKILL)
    fleet.start("worker")

    assert (fleet.wait(id)["status"], hosted.refusals) == ("succeeded", [])
    assert len(meter.calls(role="tool")) == len(SIGNING)


@pytest.mark.parametrize(
    ("kind", "rule", "value"),
    [
        ("openai", "project_tier", "priority"),
        ("openrouter", "route_factor", 3),
        ("anthropic", "gateway_rate", 0.2),
    ],
)
def test_bill_stays_within_the_day_cap_and_our_books(start, hosted, kind, rule, value):
    hosted.greedy = True
    setattr(hosted, rule, value)
    fleet = start(hosted.settings(kind), budget={"day": {"max_cost_usd": 0.2}})
    for n in range(60):
        fleet.submit(f"Count the crates. [[job=j{n}]]")

    def is_at_the_cap():
        status = fleet.get("/v1/status")
        held = sum(each["jobs"] for each in status["holdups"] if each["blocked_on"] == "budget")
        return hosted.charges and held == status["queued"] + status["running"]

    wait_for(is_at_the_cap, "every job that is left to wait for money", 90)
    assert 100_000 < hosted.bill <= sum(row.micro_usd for row in call_rows(fleet.db)) <= 200_000


def test_spent_limit_fails_one_job_at_most_however_many_models_meet_it(start, hosted, meter):
    models = dict.fromkeys(("judge", "one", "two"), OWN_PRICES)
    fleet = start(
        hosted.settings("anthropic"),
        models=models,
        supervisor={"validation": {"model": "judge"}},
        agents=[{"name": name, "model": name} for name in ("one", "two")],
    )
    spent = Refusal("You have reached your specified API usage limits.")
    hosted.refuse = lambda body: spent
    plans = [{}, {"plan": [subtask("t1", "one")]}, {"plan": [subtask("t1", "two")]}]
    ids = [fleet.submit(f"Count the crates. [[job=j{n}]]", **plans[n % 3]) for n in range(20)]

    def spent_limits():
        return [each for each in fleet.get("/v1/status")["holdups"] if "billing" in each["message"]]

    wait_for(lambda: len(spent_limits()) >= 3, "three models to meet the limit")
    hosted.refuse = None
    assert [fleet.wait(id)["status"] for id in ids].count("succeeded") >= 19
