from shiftboss.celery import list_key
from tests.support.waiting import wait_for


def test_subtasks_wait_in_the_queue_of_a_stopped_specialist_while_the_others_finish(
    new_fleet, database_url, redis_server, meter
):
    fleet = new_fleet(fleet={"database_url": database_url})
    *_, analyst = fleet.start(
        "api", "supervisor", "worker --agents researcher,writer", "worker --agents analyst"
    )
    assert fleet.stop(analyst) == 0

    id = fleet.submit("Compare. [[job=a fan=6]]")

    wait_for(lambda: len(fleet.events(id, "verdict")) == 4, "the other subtasks' verdicts")
    job = fleet.job(id)
    assert {(each["agent"], each["status"]) for each in job["subtasks"]} == {
        ("researcher", "accepted"),
        ("analyst", "pending"),
        ("writer", "accepted"),
    }
    assert (job["status"], job["blocked_on"]) == ("running", "worker")
    assert redis_server.client.llen(list_key("agent.analyst", 1)) == 2

    fleet.start("worker --agents analyst")
    assert fleet.wait(id)["status"] == "succeeded"
    assert len(meter.calls(job="a")) == 14
