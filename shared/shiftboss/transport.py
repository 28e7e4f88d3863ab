"""The Celery app, and how steps travel on it.

A message holds only a job's id and a step's name. It is a hint to look at a row, so one that
comes twice, late or early changes nothing, and one that is lost is sent again by the sweeper.
"""

import json
import logging
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from celery import Celery, chord, group
from celery.backends.base import DisabledBackend
from kombu.exceptions import KombuError
from redis import RedisError

from shiftboss.core.queues import SUPERVISOR_QUEUE
from shiftboss.core.states import StepKind
from shiftboss.redis_client import TIMEOUT_SECONDS, connect
from shiftboss.store.steps import Step, step_name

log = logging.getLogger(__name__)

PRIORITY_STEPS = (0, 3, 6, 9)  # Celery keeps a Redis list for each; ours are 0 to 3
WAKE_KEY = "shiftboss:wake"  # a sorted set, so that many wake-ups count as one
# Sending a group of chords takes a producer from Celery's pool at each level of nesting. If every
# producer went to a sender that still needs another, they would wait for each other for ever.
SENDERS, PRODUCERS_PER_SENDER = 4, 4
BROKER_ERRORS = (KombuError, RedisError, OSError)
SET_SLOTS, ENABLE_EVENTS = "set_slots", "enable_events"  # commands to running processes


def task_name(kind: StepKind) -> str:
    return f"shiftboss.{kind}"


class SqlJoinedChords(DisabledBackend):  # type: ignore[misc]
    """A result back end that stores nothing, because chords are joined in SQL.

    A header task returns True if its transaction made the callback's step ready, and that sends
    the chord's body. Redis holds no counter to lose, to count twice or to clean up.
    """

    def ensure_chords_allowed(self) -> None:
        """Celery refuses chords on a back end that cannot count their parts."""

    def apply_chord(self, *_: Any, **__: Any) -> None:
        """Celery's default would poll for the header's results."""

    def on_chord_part_return(self, request: Any, state: str, result: object, **_: Any) -> None:
        if result is True:
            with suppress(*BROKER_ERRORS):
                self.app.signature(request.chord).apply_async()


def make_app(redis_url: str) -> Celery:
    broker = redis_url
    if redis_url.startswith("unix://"):
        broker = "redis+socket://" + redis_url.removeprefix("unix://").replace(
            "db=", "virtual_host="
        )
    app = Celery("shiftboss", backend=SqlJoinedChords, set_as_current=False, fixups=[])
    app.conf.update(
        broker_read_url=broker,  # unlike broker_url, these two win over $CELERY_BROKER_URL
        broker_write_url=broker,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_pool_limit=SENDERS * PRODUCERS_PER_SENDER,
        broker_transport_options={
            "priority_steps": list(PRIORITY_STEPS),
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "ack_emulation": False,  # leases recover work, so nothing tracks acknowledgements
        },
        task_default_queue=SUPERVISOR_QUEUE,
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_detect_quorum_queues=False,
        worker_disable_prefetch=True,  # work waits in its queue, where any worker can take it
        worker_disable_rate_limits=True,
        worker_enable_prefetch_count_reduction=False,
        worker_prefetch_multiplier=0,
    )
    return app


class Broker:
    def __init__(self, redis_url: str) -> None:
        self.app = make_app(redis_url)
        self._redis = connect(redis_url)
        self._senders = threading.BoundedSemaphore(SENDERS)

    def send(self, steps: Sequence[Step], *, now: float) -> None:
        """Call this only after the steps are committed. A failure is left to the sweeper."""
        if not steps:
            return
        together: defaultdict[object, list[Step]] = defaultdict(list)
        for step in steps:
            together[step.job_id, step.kind, step.subtask_id, step.attempt].append(step)
        canvases = [self._canvas(each, now) for each in together.values()]
        try:
            with self._senders:
                (group(canvases, app=self.app) if canvases[1:] else canvases[0]).apply_async()
        except BROKER_ERRORS as error:
            log.debug("Could not send %d steps: %s", len(steps), error)

    def _canvas(self, steps: Sequence[Step], now: float) -> Any:
        """One step, or the candidates of one attempt."""
        step = steps[0]

        def task(kind: StepKind, name: str, queue: str) -> Any:
            return self.app.signature(
                task_name(kind),
                args=(step.job_id, name),
                immutable=True,
                queue=queue,
                priority=PRIORITY_STEPS[step.priority],
                headers={"sent_at": now},
                ignore_result=True,
            )

        if step.kind != StepKind.ATTEMPT:
            return task(step.kind, step.name, step.queue)
        header = [task(each.kind, each.name, each.queue) for each in steps]
        body = step_name(StepKind.VALIDATE, step.subtask_id, step.attempt)
        return chord(header, task(StepKind.VALIDATE, body, SUPERVISOR_QUEUE), app=self.app)

    def oldest_messages(self, lanes: Collection[tuple[str, int]]) -> dict[tuple[str, int], float]:
        """When the next message of each queue and priority was sent. Empty ones are left out."""
        pipeline = self._redis.pipeline(transaction=False)
        for lane in lanes:
            pipeline.lindex(list_key(*lane), -1)
        heads = zip(lanes, pipeline.execute(), strict=True)
        return {lane: json.loads(head)["headers"].get("sent_at", 0) for lane, head in heads if head}

    def lengths(self, queues: Sequence[str]) -> dict[str, int]:
        """How many messages each queue holds, of all priorities."""
        priorities = range(len(PRIORITY_STEPS))
        pipeline = self._redis.pipeline(transaction=False)
        for queue in queues:
            for priority in priorities:
                pipeline.llen(list_key(queue, priority))
        counts = iter(pipeline.execute())
        return {queue: sum(next(counts) for _ in priorities) for queue in queues}

    def command(self, name: str, *, to: Sequence[str] | None = None, **arguments: object) -> None:
        """Tell these processes, or all. Celery's own broadcast would wait for Redis for ever."""
        exchange = self.app.control.mailbox.exchange
        message = {"method": name, "arguments": arguments, "destination": to}
        with self.app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            connection.Producer().publish(message, exchange=exchange, declare=[exchange])

    def wake_admission(self) -> None:
        """Tell a supervisor that a job may be able to start. It would find out by itself, later."""
        with suppress(RedisError):
            self._redis.zadd(WAKE_KEY, {"wake": 0})

    def wait_for_wake(self, seconds: float) -> None:
        self._redis.bzpopmin([WAKE_KEY], timeout=seconds)


def list_key(queue: str, priority: int) -> str:
    """The Redis list in which kombu keeps a queue's messages of one priority."""
    return f"{queue}\x06\x16{PRIORITY_STEPS[priority]}" if priority else queue
