"""A supervisor or worker process: a Celery worker that runs steps, and drains on SIGTERM."""

import gc
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NoReturn

from celery.app.trace import setup_worker_optimizations
from celery.worker import state

from shiftboss.core.controls import Controls
from shiftboss.core.queues import SUPERVISOR_QUEUE
from shiftboss.core.states import StepKind
from shiftboss.runtime.agreement import terms_of
from shiftboss.runtime.heartbeat import Heartbeat
from shiftboss.runtime.pool import WakingPool
from shiftboss.runtime.remote import Remote
from shiftboss.runtime.runner import Handler, run_step
from shiftboss.runtime.services import Services
from shiftboss.store.database import patiently
from shiftboss.store.fleet import change_controls
from shiftboss.tracing.setup import stop_tracing
from shiftboss.transport import task_name

log = logging.getLogger(__name__)
COLLECT_AFTER_OBJECTS = 20_000  # at the usual 700, the steps in flight are searched over and over


def node_name(role: str, pid: int) -> str:
    return f"{role}-{pid}@{socket.gethostname()}"


class Node:
    def __init__(
        self,
        services: Services,
        role: str,
        queues: Sequence[str],
        handlers: Mapping[StepKind, Handler],
    ) -> None:
        self._services = services
        admits_jobs = SUPERVISOR_QUEUE in queues
        terms = partial(terms_of, services.settings, services.models, admits_jobs=admits_jobs)
        self._heartbeat = Heartbeat(services.settings, node_name(role, os.getpid()), queues, terms)
        patiently(self._heartbeat.join)
        self._hurry = threading.Event()
        self._stopped = threading.Event()
        self._status = 0
        for kind, handler in handlers.items():
            services.broker.app.task(name=task_name(kind), shared=False)(self._task(handler))
        setup_worker_optimizations(services.broker.app, self._heartbeat.name)
        self._worker = services.broker.app.WorkController(
            hostname=self._heartbeat.name,
            queues=list(queues),
            pool_cls=WakingPool,
            concurrency=services.settings.fleet.concurrency,
            ready_callback=self._ready,
            task_events=True,  # or they could never be turned on; `Remote` holds them back
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )

    def serve(self) -> NoReturn:
        """A first SIGTERM or SIGINT lets running calls finish. A second does not wait for them."""
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self._on_signal)
        leaving = threading.Thread(target=self._leave, name="leaving")
        leaving.start()
        try:
            # This process may bring other caps or keys, so let blocked steps look again.
            patiently(lambda: change_controls(self._services.db, Controls.ease))
            self._worker.start()
        finally:
            self._status = 0 if self._services.draining.is_set() else 1
            self._stopped.set()
            self._services.draining.set()
            leaving.join()
        raise SystemExit(self._status)

    def _task(self, handler: Handler) -> Callable[[str, str], bool]:
        def task(job_id: str, step: str) -> bool:
            return run_step(self._services, self._heartbeat, handler, job_id, step)

        return task

    def _ready(self, consumer: object) -> None:
        Remote(consumer)
        gc.freeze()  # what was imported never becomes garbage
        gc.set_threshold(COLLECT_AFTER_OBJECTS)
        self._worker.pool.on_resize = self._resized
        self._heartbeat.start()
        log.info("Serving %s.", ", ".join(self._heartbeat.queues))

    def _resized(self, slots: int) -> None:
        self._heartbeat.report_slots(slots)
        log.info("Slots: %d.", slots)

    def _on_signal(self, *_: object) -> None:
        if self._services.draining.is_set():
            self._hurry.set()
        self._services.draining.set()
        state.should_stop = 0
        if self._worker.pool:
            self._worker.pool.wake()

    def _leave(self) -> None:
        self._services.draining.wait()
        deadline = time.monotonic() + self._services.settings.fleet.grace_seconds
        if not self._heartbeat.idle:
            log.info("Letting running calls finish. Signal again to stop at once.")
        while not self._heartbeat.idle and time.monotonic() < deadline:
            if self._hurry.wait(0.02):
                break
        if self._heartbeat.idle:
            self._stopped.wait(1.5)  # Celery puts back a message that it had just taken
        self._services.broker.send(self._heartbeat.stop(), now=time.time())
        stop_tracing()
        os._exit(self._status)  # threads that are still in a call cannot be ended otherwise
