"""The same task may reuse a plan that succeeded."""

import pytest

from shiftboss.api_types import JobRequest
from shiftboss.runtime.services import Services
from shiftboss.settings.loader import load_settings
from shiftboss_orchestrator.admission import Admission
from shiftboss_orchestrator.submitting import submit
from tests.support.bench import Run, in_turn, open_bench, score
from tests.support.stage import subtask
from tests.support.teams import team_files

CACHING = {
    "plan_cache": True,
    "max_replans": 1,
    "retry_policy": {"max_retries_per_subtask": 0},
    "escalation": {"fallback_model": None},
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    teams = team_files(tmp_path_factory, twin={"supervisor": CACHING}, usual={})
    with open_bench(tmp_path_factory, supervisor=CACHING, teams=teams) as bench:
        yield bench


@pytest.fixture
def again(bench, request):
    """Runs the test's own task, and returns the run with the number of plans that it bought."""
    name = f"job{abs(hash(request.node.name))}"

    def run(tenant="default", verdicts=(), services=bench.services, **fields):
        bench.meter.script = in_turn(verdict=map(score, verdicts))
        before = len(bench.meter.calls(role="plan"))
        asked = JobRequest(task=f"Count the crates. [[job={name} fan=2 shape=chain]]", **fields)
        id = submit(services.db, services.settings, asked, tenant).id
        services.broker.wake_admission()
        Admission(services).admit()
        return Run(bench, id, name).finish(), len(bench.meter.calls(role="plan")) - before

    return run


def test_same_task_reuses_the_plan_and_does_the_work_anew(again):
    (first, bought), (second, rebought) = again(), again(metadata={"row": 2})

    assert (bought, rebought, second.outcome) == (1, 0, ("succeeded", None))
    assert second.events("plan") == [first.events("plan")[0] | {"cached_from": first.id}]
    assert second.job.cost.calls == first.job.cost.calls - 1


def test_cache_is_off_by_default(again):
    assert [again(team="usual")[1] for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    "other",
    [
        {"tenant": "acme"},
        {"team": "twin"},
        {"context": "Red."},
        {"output_schema": {"type": "object"}},
    ],
)
def test_plan_is_not_shared_with_another_tenant_team_or_request(again, other):
    assert [again()[1], again(**other)[1], again(**other)[1]] == [1, 1, 0]


def test_changed_settings_need_a_new_plan(again, bench):
    changed = bench.folder / "changed.yaml"
    usual = (bench.folder / "shiftboss.yaml").read_text()
    changed.write_text(usual.replace('"max_replans": 1', '"max_replans": 2'))
    services = Services(load_settings(changed))
    try:
        assert [again()[1], again(services=services)[1]] == [1, 1]
    finally:
        services.broker.app.close()
        services.ledger.close()
        services.db.close()


@pytest.mark.parametrize(
    ("first", "status"),
    [
        ({"verdicts": [2, 2]}, "failed"),
        ({"verdicts": [9, 2, 2]}, "partial"),
        ({"verdicts": [9, 2]}, "succeeded"),
        ({"plan": [subtask("t1")]}, "succeeded"),
    ],
    ids=["failed", "partial", "only with a new plan", "fixed"],
)
def test_only_a_planners_plan_that_succeeded_as_it_stood_is_reused(again, first, status):
    assert again(**first)[0].job.status == status
    assert again()[1] == 1


def test_fixed_plan_goes_before_a_cached_one(again):
    again()

    assert [each.id for each in again(plan=[subtask("own")])[0].job.subtasks] == ["own"]


def test_cached_plan_that_cannot_fit_the_money_is_not_taken(again):
    again()

    poor, bought = again(budget={"max_cost_usd": 0.025})

    assert bought
    assert "cached_from" not in poor.events("plan")[0]
