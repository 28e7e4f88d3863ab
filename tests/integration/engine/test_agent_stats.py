"""How agents stand, who gets a subtask, and trials of a new prompt."""

import json
from statistics import mean

import pytest
from sqlalchemy import delete, update

from shiftboss.api_types import Target
from shiftboss.store import fleet
from shiftboss.store.tables import marks
from shiftboss.util.names import SUPERVISOR_QUEUE, agent_queue
from shiftboss_orchestrator import fleet_control
from shiftboss_orchestrator.api.fleet_routes import agent_reports
from tests.support.bench import agent, in_turn, open_bench, score
from tests.support.stage import subtask
from tests.support.teams import team_files

AGENTS = [
    agent("dear", capabilities=["sql"]),
    agent("cheap", capabilities=["sql", "charts"], model="sim-cheap"),
    agent("writer"),
    agent("tried", prompt="OLD WAY", canary={"share": 0.5, "prompt": "NEW WAY"}),
]
CHEAP = {"provider": "meter", "input_usd_per_million": 1, "output_usd_per_million": 4}
FOR_DEAR = json.dumps({"subtasks": [subtask("t1", "dear")]})


def clerks(size):
    about = "Answers what customers ask about aisle {} of the shop, and checks its stock."
    usual = [agent(f"clerk{n}", description=about.format(n)) for n in range(size - 1)]
    return {"agents": [*usual, agent("packer", description="Knows all about crates.")]}


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    with open_bench(
        tmp_path_factory,
        agents=AGENTS,
        models={"sim-cheap": CHEAP},
        supervisor={"max_subtasks": 40, "retry_policy": {"max_retries_per_subtask": 1}},
        teams=team_files(tmp_path_factory, ten=clerks(10), sixty=clerks(60)),
    ) as bench:
        yield bench


@pytest.fixture
def bench(shared_bench):
    """With no record of any agent, and all of them up."""
    with shared_bench.db.write() as conn:
        conn.execute(delete(marks))
    serve(shared_bench)
    fleet.change_controls(shared_bench.db, all_clear)
    return shared_bench


def all_clear(controls):
    controls.paused, controls.breakers = set(), {}
    return controls.wake_blocked_steps()


def serve(bench, but=None):
    agents = (name for name in bench.services.settings.agent_names if name != but)
    with bench.db.write() as conn:
        queues = [SUPERVISOR_QUEUE, *map(agent_queue, agents)]
        fleet.report_alive(conn, "by-hand", queues, slots=8, seconds=3600)


def pause(bench, **whom):
    fleet_control.pause(bench.db, bench.services.settings, Target(**whom))


def trip(bench, model):
    fleet.change_controls(bench.db, lambda c: c.trip(model, "Down.", now=1e10, locked_out=False))


def report(bench, name):
    with bench.db.snapshot() as conn:
        return {a.name: a for a in agent_reports(conn, bench.services.settings)}[name]


def who_gets_it(bench):
    run = bench.run(plan=None, script=in_turn(plan=[FOR_DEAR]))
    assert run.outcome == ("succeeded", None)
    assert set(run.job.cost.by_agent) == {"supervisor", run.job.subtasks[0].agent}
    return run.job.subtasks[0].agent


def test_figures_are_the_meters_and_last_a_week(bench):
    run = bench.run("writer", "writer", "writer", script=in_turn(verdict=[score(2)]))

    writer, idle = report(bench, "writer"), report(bench, "dear")
    paid = mean(each.micro_usd for each in run.calls("attempt"))
    assert (writer.available, writer.attempts, writer.acceptance_rate) == (True, 4, 0.75)
    assert writer.mean_usd * 1e6 == pytest.approx(paid, abs=1)
    assert writer.p50_seconds > 0
    assert {each["version"] for each in run.events("attempt")} == {writer.version}
    assert (idle.attempts, idle.acceptance_rate, idle.mean_usd) == (0, None, None)

    with bench.db.write() as conn:
        conn.execute(update(marks).values(at=marks.c.at - 8 * 86_400))
    assert report(bench, "writer").attempts == 0


@pytest.mark.parametrize(
    "take_down",
    [
        lambda bench: serve(bench, but="dear"),
        lambda bench: pause(bench, agent="dear"),
        lambda bench: pause(bench, model="sim-worker"),
        lambda bench: trip(bench, "sim-worker"),
    ],
    ids=["no worker", "paused", "model paused", "model down"],
)
def test_subtask_goes_to_an_agent_that_is_up(bench, take_down):
    take_down(bench)

    assert (report(bench, "dear").available, report(bench, "cheap").available) == (False, True)
    assert who_gets_it(bench) == "cheap"


def test_no_agent_is_available_while_the_fleet_is_paused(bench):
    pause(bench)

    assert not report(bench, "writer").available


def test_agent_that_has_proved_cheaper_per_accepted_result_is_preferred(bench):
    assert who_gets_it(bench) == "dear"

    bench.run(*["dear"] * 9, *["cheap"] * 10)
    assert who_gets_it(bench) == "cheap"
    assert bench.run("dear").job.subtasks[0].agent == "dear"  # a fixed plan means what it says

    with bench.db.write() as conn:
        conn.execute(update(marks).where(marks.c.agent == "cheap").values(accepted=False))
    assert who_gets_it(bench) == "dear"


def test_failing_subtask_moves_to_another_agent_and_then_to_the_fallback_model(bench):
    run = bench.run("dear", tags="reject=9")

    attempts = run.events("attempt")
    assert [each["agent"] for each in attempts] == ["dear", "dear", "cheap", "cheap"]
    assert [each.model for each in run.calls("attempt")][1:] == [
        "sim-worker",
        "sim-cheap",
        "sim-strong",
    ]
    assert len({each["version"] for each in attempts}) == 3
    assert run.events("reassigned") == [{"agent": "cheap", "instead_of": "dear"}]
    assert run.outcome == ("failed", "max_retries")
    assert (report(bench, "dear").attempts, report(bench, "cheap").attempts) == (2, 2)


@pytest.mark.parametrize(("failing", "down"), [("cheap", None), ("dear", "cheap")])
def test_it_stays_if_the_other_agent_lacks_a_capability_or_is_down(bench, failing, down):
    serve(bench, but=down)

    run = bench.run(failing, tags="reject=2")

    assert [each["agent"] for each in run.events("attempt")] == [failing] * 3
    assert run.calls("attempt")[-1].model == "sim-strong"


def test_planners_prompt_for_sixty_agents_is_at_most_twice_that_for_ten(bench):
    runs = [bench.run(plan=None, team=team) for team in ("ten", "sixty")]

    ten, sixty = (json.dumps(run.calls("plan")[0].request) for run in runs)
    assert len(sixty) <= 2 * len(ten)
    assert "Knows all about crates." in sixty
    assert (runs[1].outcome, runs[1].job.subtasks[0].agent) == (("succeeded", None), "packer")


def test_canary_keeps_its_subtasks_on_retries_and_is_compared_on_first_attempts(bench):
    def new_way_starts_badly(call):
        return "" if "NEW WAY" in call.prompt and "<feedback>" not in call.prompt else None

    assert not report(bench, "tried").canary.significant

    run = bench.run(*["tried"] * 30, script=new_way_starts_badly)

    new = [each.subtask for each in run.calls("attempt") if "NEW WAY" in each.prompt]
    old = [each.subtask for each in run.calls("attempt") if "OLD WAY" in each.prompt]
    trial = report(bench, "tried").canary
    assert (len(new), len(old)) == (2 * len(set(new)), 30 - len(set(new)))
    assert (trial.current.attempts, trial.current.acceptance_rate) == (len(old), 1)
    assert (trial.canary.attempts, trial.canary.acceptance_rate) == (len(set(new)), 0)
    assert trial.significant
    versions = [each["version"] for each in run.events("attempt")]
    assert versions.count(trial.canary.version) == len(new)
    assert report(bench, "writer").canary is None
