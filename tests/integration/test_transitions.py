"""Every change is guarded, so one that comes twice, late or without its lease changes nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from shiftboss.store.transition import transition
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from shiftboss.runtime.runner import perform
from shiftboss.runtime.work import Superseded, Work
from shiftboss.states import JobStatus, SubtaskStatus
from shiftboss.store import recovery, steps, subtasks, tables
from shiftboss.store.database import DatabaseDown
from shiftboss.store.steps import Lease
from tests.support.by_hand import ByHand
from tests.support.stage import subtask

JOB_TABLES = (tables.jobs, tables.subtasks, tables.steps, tables.events)
ATTEMPT, VALIDATE = "attempt:t1:1", "validate:t1:1"


@pytest.fixture
def hand(new_fleet, database_url):
    with closing(ByHand(new_fleet(fleet={"database_url": database_url}))) as hand:
        yield hand


def rows(hand, *wanted):
    with hand.db.snapshot() as conn:
        return [
            conn.execute(select(table).order_by(*table.primary_key)).all()
            for table in wanted or JOB_TABLES
        ]


def planned(hand, tag="", plan=None):
    id = hand.start(f"Compare. [[job=a {tag}]]", plan=plan or [subtask("t1")])
    hand.deliver(id, "plan")
    return id


def expire_leases(hand):
    with hand.db.write() as conn:
        conn.execute(update(tables.steps).values(due_at=0))
        assert recovery.take_expired(conn)


def at_once(actions):
    start = Barrier(len(actions))

    def act(action):
        start.wait(30)
        return action()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(act, actions))


def test_message_that_comes_again_at_any_later_time_changes_nothing(hand, meter):
    id, delivered = hand.start("Compare. [[job=a fan=2 reject=1]]"), []

    while names := hand.ready(id):
        delivered.append(min(names))
        hand.deliver(id, delivered[-1])
        before = rows(hand)
        assert not any(hand.deliver(id, name) for name in delivered)
        assert rows(hand) == before

    assert hand.finish(id).status == "succeeded"
    assert len(meter.calls()) == len(delivered) == 10


def test_message_that_comes_early_or_names_no_job_changes_nothing(hand, meter):
    id = planned(hand)
    before = rows(hand)

    for job_id, name in (id, VALIDATE), (id, "attempt:t1:2"), (id, "synthesize"), ("nope", "plan"):
        assert not hand.deliver(job_id, name)

    assert rows(hand) == before
    assert meter.calls() == []


def test_one_of_many_claims_wins_and_only_its_token_can_change_the_step(hand):
    id = planned(hand)
    leases = [Lease(id, ATTEMPT, f"token-{n}") for n in range(6)]

    claims = at_once([lambda lease=lease: Work.claim(hand.services, lease) for lease in leases])

    [winner] = [work.lease for work in claims if work]
    loser = next(lease for lease in leases if lease != winner)
    before = rows(hand)
    with pytest.raises(steps.LeaseGone), hand.db.write() as conn:
        steps.change(conn, loser, naps=5)
    with pytest.raises(steps.LeaseGone), hand.db.write() as conn:
        steps.remove(conn, loser)
    assert rows(hand) == before
    assert Work.claim(hand.services, winner), "a claim whose reply was lost can be repeated"


@pytest.mark.parametrize("read", ["team", "controls"])
def test_claim_outlasts_a_database_that_goes_away_just_after_it(hand, monkeypatch, read):
    lease = Lease(planned(hand), ATTEMPT, "token")
    real, outages = getattr(hand.services, read), [DatabaseDown("The database is away.")]

    def away_once(*arguments):
        if outages:
            raise outages.pop()
        return real(*arguments)

    monkeypatch.setattr(hand.services, read, away_once)

    assert Work.claim(hand.services, lease).subtask.id == "t1"
    assert not outages


def test_holder_of_a_lost_lease_can_start_no_call(hand, meter):
    id = planned(hand)
    stale = Work.claim(hand.services, Lease(id, ATTEMPT, "stale"))
    expire_leases(hand)
    before = rows(hand)

    with pytest.raises(Superseded):
        perform(stale, hand.handler(ATTEMPT))

    assert rows(hand) == before
    assert meter.calls() == []
    assert hand.services.ledger.contents()[1] == [], "its hold is freed"


def test_late_verdict_cannot_touch_a_newer_attempt_but_stays_on_the_bill(hand, meter):
    id = planned(hand, "reject=1")
    hand.deliver(id, ATTEMPT)
    stale = Work.claim(hand.services, Lease(id, VALIDATE, "stale"))
    late_change = hand.handler(VALIDATE)(stale)
    expire_leases(hand)
    hand.deliver(id, VALIDATE)
    hand.deliver(id, "attempt:t1:2")
    before = rows(hand)

    with pytest.raises(Superseded):
        stale.finish(late_change)

    assert rows(hand) == before
    job = hand.finish(id)
    assert (job.status, job.subtasks[0].attempts, job.cost.calls) == ("succeeded", 2, 5)
    assert round(job.cost.usd * 1e6) == meter.bill()


def test_siblings_that_finish_together_start_their_dependant_exactly_once(hand):
    siblings = [f"t{n}" for n in range(6)]
    id = planned(hand, plan=[*map(subtask, siblings), subtask("last", after=siblings)])
    for name in hand.ready(id):
        hand.deliver(id, name)
    claimed = [Work.claim(hand.services, Lease(id, name, name)) for name in hand.ready(id)]
    changes = {work: hand.handler(VALIDATE)(work) for work in claimed}

    at_once([lambda work=work: work.finish(changes[work]) for work in claimed])

    assert list(hand.ready(id)) == ["attempt:last:1"]
    [job], events = rows(hand, tables.jobs, tables.events)
    assert [event.seq for event in events] == list(range(1, job.last_event + 1))


def test_move_from_the_wrong_status_undoes_the_whole_transition(hand):
    id = planned(hand, plan=[subtask("t1"), subtask("t2", after=["t1"])])
    before = rows(hand)

    with (
        pytest.raises(IntegrityError),
        hand.db.transaction() as conn,
        transition(conn, id) as t,
    ):
        t.set_status(JobStatus.FAILED)
        subtasks.move(conn, id, ["t1", "t2"], SubtaskStatus.RUNNING, SubtaskStatus.FAILED)

    assert rows(hand) == before
