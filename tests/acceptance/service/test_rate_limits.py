from sqlalchemy import select

from shiftboss.budget.ledger import Ledger
from shiftboss.store.tables import calls
from tests.support.waiting import wait_for


def test_calls_beyond_the_slack_get_evenly_spaced_places_that_a_newcomer_cannot_jump(redis_server):
    ledger = Ledger(redis_server.url, "test")

    def ask(**how):
        return ledger.pace(
            "model", [100, 1000], **{"slack": 2500, "has_place": False, "longest": 3000} | how
        )

    waits = [round(ask(), -2) for _ in range(6)]

    assert waits == [0, 0, 0, 500, 1500, 2500]  # the stricter limit sets the pace
    assert [round(ask(slack=10**6), -2) for _ in range(2)] == [3500, 3500]  # the line is full
    assert ask(slack=10**6, has_place=True) == 0
    assert ledger.pace("another", [100, 1000], slack=0, has_place=False, longest=1) == 0


def test_a_rate_limit_holds_across_workers_and_waiting_takes_no_slot(new_fleet, meter):
    fleet = new_fleet(models={"sim-worker": {"rpm": 240}}, fleet={"concurrency": 1})
    agents = fleet.settings.model_dump(mode="json", exclude_unset=True)["agents"]
    fleet.configure(agents=[*agents, {"name": "unlimited", "model": "sim-strong"}])
    fleet.start("api", "supervisor", "worker", "worker")

    def plan(agent, size):
        return [{"id": f"t{n}", "agent": agent, "instruction": "Go."} for n in range(size)]

    slow = [fleet.submit("Paced. [[job=paced]]", plan=plan("writer", 16)) for _ in range(2)]
    wait_for(lambda: meter.calls(job="paced"), "the first paced call")
    assert fleet.run("Free. [[job=free]]", plan=plan("unlimited", 1))["status"] == "succeeded"
    assert len(meter.calls(model="sim-worker")) < 32
    assert {fleet.wait(id)["status"] for id in slow} == {"succeeded"}

    with fleet.db.read() as conn:
        times = sorted(conn.scalars(select(calls.c.held_at).where(calls.c.model == "sim-worker")))
    assert len(times) == 32
    # Four a second, with a second's slack, and as much again for a start that was held up.
    assert all(later - earlier > 2 for earlier, later in zip(times, times[16:], strict=False))
