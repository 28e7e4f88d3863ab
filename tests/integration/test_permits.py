"""The learnt limit on calls in flight, in the real Lua script."""

from collections import deque
from contextlib import closing
from itertools import count
from random import Random

import pytest

from shiftboss.budget.ledger import Ledger


class Calls:
    """Keeps as many in flight as it may, and ends the oldest first."""

    def __init__(self, permits):
        self.permits, self.open, self._names = permits, deque(), map(str, count())

    def fill(self):
        while self.permits.take("p", name := next(self._names)):
            self.open.append(name)
        return len(self.open)

    def answer(self, times):
        for _ in range(times):
            self.fill()
            self.permits.give_back("p", self.open.popleft(), "answered")

    def refuse(self):
        return self.permits.give_back("p", self.open.pop(), "refused")


@pytest.fixture
def calls(redis_server):
    with closing(Ledger(redis_server.url, "fleet")) as ledger:
        yield Calls(ledger.permits)


def test_it_creeps_up_and_falls_back_at_a_refusal(calls):
    calls.permits.set_limit("p", 8)
    calls.answer(25)
    assert calls.fill() == 8
    for _ in range(15):
        calls.answer(calls.fill() == 8)
    assert calls.fill() == 9

    assert calls.refuse()

    calls.answer(25)
    assert calls.fill() == 8


def test_it_grows_fast_once_refusals_have_stopped(calls):
    calls.permits.set_limit("p", 2)
    calls.answer(400)
    assert calls.fill() > 20


def test_a_lone_refusal_far_below_the_limit_cuts_nothing(calls):
    calls.permits.set_limit("p", 8)
    assert calls.permits.take("p", "alone")
    assert not calls.permits.give_back("p", "alone", "refused")
    assert calls.fill() == 8


def test_refusals_that_strike_at_random_do_not_wear_it_down(calls):
    calls.permits.set_limit("p", 50)
    random = Random(1)
    for _ in range(1000):
        calls.fill()
        calls.refuse() if random.random() < 0.1 else calls.answer(1)
    assert calls.fill() >= 35


def test_a_dead_workers_permit_can_be_revoked(calls):
    assert calls.permits.holders("p") is None
    calls.permits.set_limit("p", 2)
    calls.fill()
    assert calls.permits.holders("p") == set(calls.open)

    calls.permits.revoke("p", [calls.open.pop()])

    assert calls.permits.take("p", "next")
    assert not calls.permits.take("p", "one too many")
