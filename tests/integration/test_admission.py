from contextlib import closing

import pytest

from shiftboss.inputs import BatchRequest
from shiftboss.store import views
from shiftboss_orchestrator.admission.admission import Admission
from shiftboss_orchestrator.submitting import submit_batch
from tests.support.by_hand import ByHand


@pytest.fixture
def hand(new_fleet, database_url):
    budget = {"day": {"max_cost_usd": 0.1, "per_tenant_usd": {"broke": 0}}}
    with closing(ByHand(new_fleet(fleet={"database_url": database_url}, budget=budget))) as hand:
        yield hand


def add(hand, tenant, name, count, cap=None):
    batch = BatchRequest(jobs=[{"task": "Go."}] * count, batch=name, max_cost_usd=cap)
    submit_batch(hand.db, hand.services.settings, batch, tenant)


def state(hand, tenant, name):
    with hand.db.snapshot() as conn:
        batch = views.read_batch(conn, tenant, name)
    return batch.counts.get("running", 0), [each.message for each in batch.holdups]


def test_the_cap_that_refuses_is_named_and_takes_no_earmark_from_other_lanes(hand):
    add(hand, "broke", "a", 5)
    add(hand, "acme", "empty", 5, cap=0)
    add(hand, "acme", "fine", 5)

    Admission(hand.services).admit()

    running, [message] = state(hand, "broke", "a")
    assert (running, "--max-cost-usd X --tenant broke`" in message) == (0, True)
    running, [message] = state(hand, "acme", "empty")
    assert (running, "--batch empty --tenant acme`" in message) == (0, True)
    assert state(hand, "acme", "fine") == (2, [])
