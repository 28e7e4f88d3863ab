"""The Celery app, and how steps travel on it.

A message holds only a job's id and a step's name. It is a hint to look at a row, so one that
comes twice, late or early changes nothing, and one that is lost is sent again by the sweeper.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from celery import Celery
from celery.backends.base import DisabledBackend
from kombu.exceptions import KombuError
from kombu.transport.redis import Channel
from redis import RedisError

from shiftboss.core.queues import SUPERVISOR_QUEUE
from shiftboss.core.states import StepKind
from shiftboss.ids import inner_id
from shiftboss.messages import PRIORITY_STEPS, Message, list_key
from shiftboss.redis_client import Command, Express, connect, connection_options
from shiftboss.store.steps import Step, step_name

log = logging.getLogger(__name__)

WAKE_KEY = "shiftboss:wake"  # a sorted set, so that many wake-ups count as one
BROKER_ERRORS = (KombuError, RedisError, OSError)
SET_SLOTS, ENABLE_EVENTS = "set_slots", "enable_events"  # commands to running processes


def task_name(kind: StepKind) -> str:
    return f"shiftboss.{kind}"


class SqlJoinedChords(DisabledBackend):  # type: ignore[misc]
    """A result back end that stores nothing, because chords are joined in SQL.

    A header task returns True if its transaction made the callback's step ready, and that sends
    the chord's body. Redis holds no counter to lose, to count twice or to clean up.
    """

    def on_chord_part_return(self, request: Any, state: str, result: object, **_: Any) -> None:
        if result is True:
            self.app.send_message(Message.from_signature(request.chord))


def make_app(redis_url: str) -> Celery:
    options = connection_options(redis_url)
    broker = _broker_url(redis_url, options)
    app = Celery("shiftboss", backend=SqlJoinedChords, set_as_current=False, fixups=[])
    app.conf.update(
        broker_read_url=broker,  # unlike broker_url, these two win over $CELERY_BROKER_URL
        broker_write_url=broker,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            "priority_steps": list(PRIORITY_STEPS),
            "ack_emulation": False,  # leases recover work, so nothing tracks acknowledgements
            **{name: options[name] for name in Channel.from_transport_options if name in options},
        },
        broker_use_ssl={name: value for name, value in options.items() if name.startswith("ssl_")},
        task_default_queue=SUPERVISOR_QUEUE,
        task_ignore_result=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_detect_quorum_queues=False,
        worker_disable_prefetch=True,  # work waits in its queue, where any worker can take it
        worker_disable_rate_limits=True,
        worker_enable_prefetch_count_reduction=False,
        worker_prefetch_multiplier=0,
    )
    return app


def _broker_url(redis_url: str, options: Mapping[str, Any]) -> str:
    """The server, the login and the database. Celery takes the other options as settings."""
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    login = f"{user}:{password}@" if user or password else ""
    parts, db = urlsplit(redis_url), options.get("db", 0)
    if parts.scheme == "unix":
        return f"redis+socket://{login}{parts.path}?virtual_host={db}"
    return f"{parts.scheme}://{login}{parts.netloc.rpartition('@')[2]}/{db}"


class Broker:
    def __init__(self, redis_url: str) -> None:
        self.app = make_app(redis_url)
        self._redis = connect(redis_url)
        self._express = Express(self._redis)
        self.app.send_message = self.send_message  # for the result back end

    def send(self, steps: Sequence[Step], *, now: float) -> None:
        """Call this only after the steps are committed. A failure is left to the sweeper."""
        groups: defaultdict[Message, str] = defaultdict(inner_id)  # candidates share a chord
        pushes = []
        for step in steps:
            message = _message(step, now)
            body = _callback(step, now) if step.kind == StepKind.ATTEMPT else None
            encoded = message.encode(group=body and groups[body], body=body)
            pushes.append(("LPUSH", message.list_key, encoded))
        self._try(pushes)

    def send_message(self, message: Message) -> None:
        self._try([("LPUSH", message.list_key, message.encode())])

    def _try(self, commands: Sequence[Command]) -> None:
        try:
            self._express.run(commands)
        except RedisError as error:
            log.debug("Could not send %d messages: %s", len(commands), error)

    def oldest_messages(self, lanes: Collection[tuple[str, int]]) -> dict[tuple[str, int], float]:
        """When the next message of each queue and priority was sent. Empty ones are left out."""
        replies = self._express.run([("LINDEX", list_key(*lane), -1) for lane in lanes])
        heads = zip(lanes, replies, strict=True)
        return {lane: json.loads(head)["headers"].get("sent_at", 0) for lane, head in heads if head}

    def lengths(self, queues: Sequence[str]) -> dict[str, int]:
        """How many messages each queue holds, of all priorities."""
        priorities = range(len(PRIORITY_STEPS))
        keys = (list_key(queue, priority) for queue in queues for priority in priorities)
        counts = iter(self._express.run([("LLEN", key) for key in keys]))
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
        self._try([("ZADD", WAKE_KEY, 0, "wake")])

    def wait_for_wake(self, seconds: float) -> None:
        self._redis.bzpopmin([WAKE_KEY], timeout=seconds)


def _message(step: Step, now: float) -> Message:
    return Message(task_name(step.kind), step.job_id, step.name, step.queue, step.priority, now)


def _callback(attempt: Step, now: float) -> Message:
    kind, queue = StepKind.VALIDATE, SUPERVISOR_QUEUE
    name = step_name(kind, attempt.subtask_id, attempt.attempt)
    return Message(task_name(kind), attempt.job_id, name, queue, attempt.job_priority, now)
