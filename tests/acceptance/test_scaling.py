"""Resizing running workers, judged by the calls in flight at the meter."""

import json
import signal

import pytest

from tests.support.stage import meter as meter
from tests.support.stage import running_fleet, subtask
from tests.support.waiting import wait_for

ROLES = ("api", "supervisor", "worker --agents writer", "worker --agents researcher,analyst")


@pytest.fixture(scope="module")
def fleet(request, meter):
    idle = {"name": "idle", "model": "sim-worker"}
    agents = [idle | {"name": name} for name in ("researcher", "analyst", "writer", "idle")]
    settings = {"agents": agents, "fleet": {"concurrency": 2, "lease_seconds": 600}}
    with running_fleet(request, meter.url, roles=ROLES, **settings) as fleet:
        yield fleet


def queue(fleet, name="agent.writer"):
    return {each["name"]: each for each in fleet.get("/v1/queues")["queues"]}[name]


def scale(fleet, agent, slots):
    return fleet.command("scale", agent, "--slots", slots)


def test_slots_follow_at_once_both_ways_and_nothing_is_lost_or_repeated(fleet, meter):
    with meter.hold(job="a", role="attempt", times=12) as first:
        ids = [fleet.submit("Write. [[job=a]]", plan=[subtask("t1")]) for _ in range(16)]
        first.wait(2)
        wait_for(lambda: queue(fleet)["depth"] == 6, "admission to fill its room", 90)
        assert (len(first.held), queue(fleet)["wanted_slots"]) == (2, 16)

        grown = scale(fleet, "writer", 12)  # more than the database's connections, and than 8 jobs

        assert grown.returncode == 0, grown.stderr
        assert grown.stdout.startswith("worker-writer-")
        assert grown.stdout.endswith(" now has 12 slots; it had 2.\n")
        assert queue(fleet)["slots"] == 12
        first.wait(12)

        assert scale(fleet, "writer", 1).returncode == 0
        assert (queue(fleet)["slots"], meter.open_calls) == (1, 12)
        with meter.hold(job="a", role="attempt") as second:
            first.release()
            second.wait(1)
            wait_for(lambda: queue(fleet)["depth"] == 3, "the other jobs to wait for the slot", 90)
            meter.wait_for(12, job="a", role="verdict")
            assert len(second.held) == 1

    assert {fleet.wait(id)["status"] for id in ids} == {"succeeded"}
    assert len(meter.calls(job="a", role="attempt")) == 16


def test_scale_says_that_a_workers_other_agents_share_the_slots(fleet):
    done = scale(fleet, "analyst", 5)

    assert "now has 5 slots; it had 2. It also serves agent.researcher," in done.stdout
    assert queue(fleet, "agent.researcher")["slots"] == 5
    assert "has 5 slots already" in scale(fleet, "researcher", 5).stdout


def test_scale_says_that_no_worker_runs(fleet):
    done = scale(fleet, "idle", 5)

    assert done.returncode == 1
    assert "nothing changed. Start `shiftboss worker --agents idle`." in done.stdout


def test_scale_names_a_worker_that_does_not_answer(fleet):
    [worker] = fleet.start("worker --agents idle")
    fleet.stop(worker, signal.SIGKILL)

    done = scale(fleet, "idle", 5)

    assert done.returncode == 1
    assert "did not answer, and is on record with 2 slots" in done.stdout


def test_wrong_names_and_numbers_are_refused(fleet):
    done = scale(fleet, "writter", 5)

    assert (done.returncode, "Choose from: analyst, idle," in done.stderr) == (2, True)
    for slots in 0, 10_001, True, "3":
        reply = fleet.http.post("/v1/scale", json={"agent": "writer", "slots": slots})
        assert reply.status_code == 422


def test_queues_prints_a_table_or_json(fleet):
    heading, *rows = fleet.command("queues").stdout.splitlines()
    listed = json.loads(fleet.command("queues", "--json").stdout)["queues"]

    assert " ".join(heading.split()) == "queue depth oldest s workers slots wanted slots"
    assert rows[0].split() == ["supervisor", "0", "-", "1", "2", "0"]
    assert [row.split()[0] for row in rows] == [each["name"] for each in listed]


def test_queues_and_scale_are_for_admins(fleet):
    """Last, since the fleet needs keys from here on."""
    key = fleet.command("keys", "create", "--tenant", "acme").stdout.strip()
    headers = {"Authorization": f"Bearer {key}"}

    scaled = fleet.http.post("/v1/scale", json={"agent": "writer", "slots": 3}, headers=headers)

    assert scaled.status_code == fleet.http.get("/v1/queues", headers=headers).status_code == 403
