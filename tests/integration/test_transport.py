"""We write Celery's messages ourselves, so they are held to what its own canvas publishes."""

import base64
import json

import pytest
from celery import Celery, chord
from celery.backends.base import DisabledBackend
from shiftboss.messages import Message

from shiftboss.celery import Broker, list_key
from shiftboss.engine.job import Step
from shiftboss.states import StepKind


class Uncounted(DisabledBackend):
    def ensure_chords_allowed(self):
        pass

    def apply_chord(self, *_, **__):
        pass


def take(redis_server, queue, priority):
    """The next message, with its body decoded and its random ids made alike."""
    message = json.loads(redis_server.client.rpop(list_key(queue, priority)))
    arguments, keywords, canvas = json.loads(base64.b64decode(message["body"]))
    message["body"] = {"arguments": arguments, "keywords": keywords, "canvas": canvas}
    assert message["headers"].pop("id") and message["properties"].pop("delivery_tag")
    message["headers"]["group"] = bool(message["headers"]["group"])
    return message


def cut_to(ours, theirs):
    if not isinstance(ours, dict):
        return theirs
    return {key: cut_to(value, theirs[key]) for key, value in ours.items()}


@pytest.mark.parametrize("priority", [0, 2])
def test_chord_and_its_callback_are_as_celery_would_send_them(redis_server, priority):
    broker = Broker(redis_server.url)
    with Celery(broker=redis_server.url, backend=Uncounted, set_as_current=False) as celery:

        def task(kind, queue):
            options = {"queue": queue, "priority": 3 * priority, "headers": {"sent_at": 5}}
            arguments = ("job", f"{kind}:t1:1")
            return celery.signature(f"shiftboss.{kind}", arguments, ignore_result=True, **options)

        chord([task("attempt", "agent.a")], task("validate", "supervisor"), app=celery).delay()
        task("validate", "supervisor").delay()
    theirs = [take(redis_server, queue, priority) for queue in ("agent.a", "supervisor")]

    broker.send([Step("job", StepKind.ATTEMPT, "agent.a", priority, "t1", 1)], now=5)
    header = take(redis_server, "agent.a", priority)
    broker.send_message(Message.from_signature(header["body"]["canvas"]["chord"]))
    ours = [header, take(redis_server, "supervisor", priority)]

    assert ours == [cut_to(*pair) for pair in zip(ours, theirs, strict=True)]


def test_sending_goes_on_after_redis_has_restarted(redis_server):
    broker, step = Broker(redis_server.url), Step("job", StepKind.PLAN, "supervisor", 0)
    broker.send([step], now=0)
    redis_server.kill()
    broker.send([step], now=1)
    redis_server.start()
    broker.send([step], now=2)

    assert broker.oldest_messages([("supervisor", 0)]) == {("supervisor", 0): 2}
