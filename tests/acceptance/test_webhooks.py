import signal

from sqlalchemy import select

from shiftboss.store.tables import outbox
from tests.support.receiver import SECRET, Receiver, hang
from tests.support.waiting import wait_for

WEBHOOKS = {"secret": SECRET, "allow_hosts": ["127.0.0.1"]}


def all_sent(fleet):
    with fleet.db.read() as conn:
        return not conn.execute(select(outbox.c.id).where(outbox.c.due_at.is_not(None))).first()


def test_webhook_survives_a_supervisor_that_is_killed_while_sending_it(new_fleet, database_url):
    fleet = new_fleet(fleet={"database_url": database_url}, webhooks=WEBHOOKS)
    _, supervisor, _ = fleet.start()
    with Receiver(hang) as receiver:
        job = fleet.run("Compare. [[job=a]]", webhook_url=receiver.url)
        wait_for(lambda: receiver.deliveries, "the first try")
        fleet.stop(supervisor, signal.SIGKILL)

        fleet.start("supervisor")
        wait_for(lambda: all_sent(fleet), "the second try", 60)

    first, second = receiver.deliveries
    assert (second.id, second.body) == (first.id, first.body)
    event = second.verified()
    assert (event["type"], event["data"]) == ("job.finished", job)


def test_each_budget_alert_reaches_alert_url_once_per_cap(new_fleet, database_url):
    with Receiver() as receiver:
        fleet = new_fleet(
            fleet={"database_url": database_url},
            webhooks=WEBHOOKS | {"alert_url": receiver.url},
            budget={"warning_threshold": 0.1, "month": {"max_cost_usd": 0.05}},
        )
        fleet.start()
        ids = [fleet.submit(f"Compare. [[job={name} fan=12 shape=chain]]") for name in "ab"]

        def alerts():
            return [delivery.verified() for delivery in receiver.deliveries]

        wait_for(lambda: "budget.exhausted" in str(alerts()), "the cap to be reached", 60)
        wait_for(lambda: all_sent(fleet), "the outbox to empty")

    assert sorted(alert["type"] for alert in alerts()) == ["budget.exhausted", "budget.warning"]
    for alert in alerts():
        assert alert["data"].keys() == {"scope", "message", "shared", "job_id"}
        assert alert["data"]["shared"] is True
        assert alert["data"]["job_id"] in ids
