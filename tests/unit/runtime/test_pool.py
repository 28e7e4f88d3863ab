"""The pool wakes Celery's event loop only when that loop had stopped taking messages."""

import threading

import pytest
from celery import Celery

from shiftboss.runtime.pool import WakingPool


@pytest.mark.parametrize(("tasks", "wakes"), [(2, 0), (3, 1)])
def test_loop_is_woken_once_when_a_full_pool_frees_its_slots(tasks, wakes):
    pool, go, woken, results = (
        WakingPool(3, app=Celery(set_as_current=False)),
        threading.Event(),
        [],
        [],
    )
    pool.wake = lambda: woken.append(True)
    for _ in range(tasks):
        pool.on_apply(go.wait, (), {}, callback=results.append, accept_callback=lambda *_: None)

    go.set()
    pool.executor.shutdown()

    assert (len(results), len(woken)) == (tasks, wakes)
