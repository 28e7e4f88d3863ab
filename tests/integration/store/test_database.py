"""Transactions, lost connections and answers, refused writes, and changes that must not part."""

from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest
from sqlalchemy import exc, insert, select, text, update

from shiftboss.api_types import BatchRequest, CapTarget, JobRequest
from shiftboss.budget.alerts import warn
from shiftboss.budget.caps import batch_caps
from shiftboss.runtime.work import Work
from shiftboss.store import batches, schema, tables, views
from shiftboss.store.bulk import Writes
from shiftboss.store.database import Database, DatabaseBroken, DatabaseDown, patiently
from shiftboss.store.steps import Lease
from shiftboss_orchestrator import sweeper
from shiftboss_orchestrator.fleet_control import set_cap
from shiftboss_orchestrator.submitting import submit_batch
from tests.support.by_hand import ByHand
from tests.support.relay import Relay
from tests.support.stage import subtask
from tests.support.waiting import wait_for

COMMITTED = b"COMMIT\0"


@pytest.fixture
def hand(new_fleet, postgres):
    url = postgres.new_database()
    with Relay(url) as relay:
        relayed = url.replace(urlsplit(url).netloc, f"shiftboss@{urlsplit(relay.url).netloc}")
        with closing(ByHand(new_fleet(fleet={"database_url": relayed}))) as hand:
            hand.relay, hand.url = relay, url
            yield hand


@pytest.fixture
def db(database_url):
    with closing(Database(database_url, connections=1)) as db:
        schema.prepare(db, create=True)
        yield db


def add(conn, version):
    conn.execute(insert(tables.configs).values(version=version, team=1))


def stored(db):
    with db.read() as conn:
        return conn.scalars(select(tables.configs.c.version)).all()


def wait_for_end(admin, pid):
    alive = text(f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}")
    with admin.read() as conn:
        wait_for(lambda: not conn.scalar(alive), "the server to end the session", 10)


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


def test_a_step_whose_last_answer_is_lost_still_sends_what_follows(hand, meter):
    usual = hand.start("Compare. [[job=usual]]", plan=[subtask("t1")])
    hand.finish(usual)
    id = hand.start("Compare. [[job=a]]", plan=[subtask("t1")])
    hand.deliver(id, "plan")
    work = Work.claim(hand.services, Lease(id, "attempt:t1:1", "token"))
    attempted = hand.handler("attempt")(work)
    hand.relay.lose = [COMMITTED]
    work.commit(attempted)

    assert work.callbacks and not hand.relay.lose
    assert hand.finish(id).status == "succeeded"
    assert event_types(hand, id) == event_types(hand, usual)
    assert len(meter.calls(job="a")) == len(meter.calls(job="usual"))


def test_a_warning_whose_answer_is_lost_is_written_once(hand):
    id, [cap] = hand.start("Compare. [[job=a]]"), batch_caps("default", "night", 1000)
    hand.relay.lose = [COMMITTED]
    patiently(lambda: warn(hand.services.db, hand.services.settings, cap, id, 0.8))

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


@pytest.mark.parametrize("error", [ZeroDivisionError, exc.IntegrityError])
def test_an_error_is_no_outage_and_leaves_nothing_for_the_connections_next_user(db, error):
    with pytest.raises(error), db.transaction() as conn:
        add(conn, "a")
        add(conn, "a" if error is exc.IntegrityError else 1 / 0)

    assert stored(db) == []


def test_a_snapshot_does_not_see_what_is_committed_meanwhile(db, database_url):
    with closing(Database(database_url)) as other, db.snapshot() as conn:
        assert conn.scalar(select(tables.configs.c.version)) is None
        with other.write() as writing:
            add(writing, "a")
        assert conn.scalar(select(tables.configs.c.version)) is None

    assert stored(db) == ["a"]


@pytest.mark.parametrize("ping_first", [False, True])
def test_connections_that_were_cut_cost_one_failure_at_most(postgres, ping_first):
    url = postgres.new_database()
    others = "datname = current_database() AND pid != pg_backend_pid()"
    with closing(Database(url, ping_first=ping_first)) as db, closing(Database(url)) as admin:
        schema.prepare(db, create=True)
        with db.read(), db.read(), db.read(), admin.read() as conn:
            cut = f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {others}"
            conn.execute(text(cut))
        if not ping_first:
            with pytest.raises(DatabaseDown):
                stored(db)

        assert stored(db) == []


def test_transaction_that_timed_out_while_its_process_was_frozen_is_an_outage(postgres):
    url = postgres.new_database()
    with closing(Database(url, lease_seconds=0.2)) as db, closing(Database(url)) as admin:
        schema.prepare(admin, create=True)
        with pytest.raises(DatabaseDown), db.transaction() as conn:
            wait_for_end(admin, conn.scalar(text("SELECT pg_backend_pid()")))
            add(conn, "a")

        assert stored(db) == []


def test_text_is_not_garbled_in_a_database_of_another_encoding(postgres):
    with closing(Database(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))) as db:
        schema.prepare(db, create=True)
        with db.write() as conn:
            writes = Writes(conn)
            writes.insert(tables.configs, {"version": "café", "team": "thé"})
            writes.send()
            found = conn.execute(text("SELECT version, length(version), team FROM configs"))
            assert found.all() == [("café", 4, "thé")]
