"""Commits whose answer is lost, writes that are refused, and changes that must not be parted."""

from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest
from sqlalchemy import select, text, update

from shiftboss.api_types import BatchRequest, CapTarget, JobRequest
from shiftboss.budget.alerts import warn
from shiftboss.budget.caps import batch_caps
from shiftboss.runtime.work import Work
from shiftboss.store import batches, schema, tables, views
from shiftboss.store.database import Database, DatabaseBroken, DatabaseDown, patiently
from shiftboss.store.steps import Lease
from shiftboss_orchestrator import sweeper
from shiftboss_orchestrator.fleet_control import set_cap
from shiftboss_orchestrator.submitting import submit_batch
from tests.support.by_hand import ByHand
from tests.support.relay import Relay
from tests.support.stage import subtask

COMMITTED = b"COMMIT\0"


@pytest.fixture
def hand(new_fleet, postgres):
    url = postgres.new_database()
    with Relay(url) as relay:
        relayed = url.replace(urlsplit(url).netloc, f"shiftboss@{urlsplit(relay.url).netloc}")
        with closing(ByHand(new_fleet(fleet={"database_url": relayed}))) as hand:
            hand.relay, hand.url = relay, url
            yield hand


def administer(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def refuse_updates(url, table, code):
    administer(
        url,
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE 'a private row' USING ERRCODE = '{code}'; END $$; "
        f"CREATE TRIGGER refuse BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION refuse()",
    )


def event_types(hand, id):
    with hand.db.snapshot() as conn:
        return [event.type for event in views.read_events(conn, id)]


def test_a_save_whose_answer_is_lost_takes_effect_once(hand):
    id = hand.start("Compare. [[job=a]]")
    work = Work.claim(hand.services, Lease(id, "plan", "token"))
    work.note("noted")
    hand.relay.lose = [COMMITTED]
    work.save(lambda t: t.count_approvals(1))

    assert not hand.relay.lose
    assert event_types(hand, id).count("noted") == 1
    with hand.db.read() as conn:
        assert conn.scalar(select(tables.jobs.c.pending_approvals)) == 1


def test_a_step_whose_last_answer_is_lost_still_sends_what_follows(hand, meter):
    usual = hand.start("Compare. [[job=usual]]", plan=[subtask("t1")])
    hand.finish(usual)
    id = hand.start("Compare. [[job=a]]", plan=[subtask("t1")])
    hand.deliver(id, "plan")
    hand.relay.lose = [COMMITTED]
    sends_callback = hand.deliver(id, "attempt:t1:1")

    assert sends_callback and not hand.relay.lose
    assert hand.finish(id).status == "succeeded"
    assert event_types(hand, id) == event_types(hand, usual)
    assert len(meter.calls(job="a")) == len(meter.calls(job="usual"))


def test_a_warning_whose_answer_is_lost_is_written_once(hand):
    id, [cap] = hand.start("Compare. [[job=a]]"), batch_caps("default", "night", 1000)
    hand.relay.lose = [COMMITTED]
    patiently(lambda: warn(hand.services, cap, id, 0.8))

    assert not hand.relay.lose
    assert event_types(hand, id).count("budget_warning") == 1


@pytest.mark.parametrize("by", ["submitter", "operator"])
def test_a_batchs_cap_is_not_saved_without_its_revision(hand, by):
    def submit(usd):
        batch = BatchRequest(batch="night", max_cost_usd=usd, jobs=[JobRequest(task="Count.")])
        submit_batch(hand.db, hand.services.settings, batch, "acme")

    def set_by_operator(usd):
        set_cap(hand.db, hand.services.settings, CapTarget(tenant="acme", batch="night"), usd)

    submit(2)
    refuse_updates(hand.url, "fleet", "disk_full")
    with pytest.raises(DatabaseDown):
        (submit if by == "submitter" else set_by_operator)(1)

    with hand.db.read() as conn:
        assert batches.cap_of(conn, "acme", "night") == 2_000_000


def test_leases_that_a_full_disk_kept_from_renewal_get_one_more_term(hand, monkeypatch):
    clock, lease = SimpleNamespace(now=0), hand.services.lease_seconds
    monkeypatch.setattr(sweeper, "time", SimpleNamespace(monotonic=lambda: clock.now))
    sweep = sweeper.Sweeper(hand.services).sweep

    def sweep_later():
        clock.now += 0.4 * lease
        sweep()
        return list(hand.ready(id))

    id = hand.start("Compare. [[job=a]]")
    Work.claim(hand.services, Lease(id, "plan", "token"))
    assert [sweep_later() for _ in range(4)] == [[]] * 4
    with hand.db.write() as conn:
        conn.execute(update(tables.steps).values(due_at=0))
    refuse_updates(hand.url, "steps", "disk_full")
    for _ in range(3):
        with pytest.raises(DatabaseBroken, match="Make room on its disk"):
            sweep_later()
    administer(hand.url, "DROP TRIGGER refuse ON steps")

    assert [sweep_later() for _ in range(4)] == [[], [], [], ["plan"]]


def test_a_triggers_words_are_not_shown_to_clients(hand):
    refuse_updates(hand.url, "fleet", "raise_exception")
    with pytest.raises(DatabaseBroken, match="a private row") as caught, hand.db.write() as conn:
        conn.execute(update(tables.fleet).values(epoch=9))

    assert "trigger" in caught.value.summary and "private" not in caught.value.summary


def test_each_missing_privilege_is_found_without_a_write(postgres):
    url = postgres.new_database()
    role = f"role_{urlsplit(url).path[1:]}"
    with closing(Database(url)) as db:
        schema.prepare(db, create=True)
    administer(url, f"CREATE ROLE {role} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    with closing(Database(url.replace("shiftboss@", f"{role}@"))) as db:
        for privilege in "SELECT", "INSERT", "UPDATE", "DELETE":
            schema.check_writable(db)
            administer(url, f"REVOKE {privilege} ON calls FROM {role}")
            with pytest.raises(DatabaseBroken, match="denied for table calls"):
                schema.check_writable(db)
            administer(url, f"GRANT {privilege} ON calls TO {role}")


def test_a_refused_login_raises_the_alarm_and_tells_clients_of_no_server(postgres):
    heard = []
    db = Database(postgres.new_database().replace("shiftboss@", "nobody@"), on_broken=heard.append)
    with pytest.raises(DatabaseBroken, match="nobody"), db.read():
        pass

    assert "login" in heard[0].summary and "127.0.0.1" not in heard[0].summary


def test_a_connection_that_stays_read_only_is_dropped(postgres):
    with closing(Database(postgres.new_database(), connections=1)) as db:
        with db.write() as conn:
            conn.execute(text("SET default_transaction_read_only = on"))
        with pytest.raises(DatabaseDown, match="read-only"):
            schema.upgrade(db)
        schema.upgrade(db)
