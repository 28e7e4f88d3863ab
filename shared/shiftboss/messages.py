"""Celery's messages, as they lie in Redis.

These are what a canvas would publish, written directly: building and sending them through Celery
took about a tenth of a job's CPU. A test holds the two alike.
"""

from base64 import b64encode
from typing import Any, NamedTuple, Self

from shiftboss.ids import inner_id
from shiftboss.quick_json import encode

PRIORITY_STEPS = (0, 3, 6, 9)  # Celery keeps a Redis list for each; ours are 0 to 3


class Message(NamedTuple):
    task: str
    job_id: str
    step: str
    queue: str
    priority: int
    sent_at: float

    @classmethod
    def from_signature(cls, signature: dict[str, Any]) -> Self:
        options = signature["options"]
        job_id, step = signature["args"]
        priority, sent_at = PRIORITY_STEPS.index(options["priority"]), options["headers"]["sent_at"]
        return cls(signature["task"], job_id, step, options["queue"], priority, sent_at)

    def as_signature(self) -> dict[str, Any]:
        options = {
            "queue": self.queue,
            "priority": PRIORITY_STEPS[self.priority],
            "headers": {"sent_at": self.sent_at},
        }
        return {"task": self.task, "args": [self.job_id, self.step], "options": options}

    def encode(self, *, group: str | None = None, body: Self | None = None) -> bytes:
        """With a group and a body, it is a part of that chord's header."""
        id, arguments = inner_id(), (self.job_id, self.step)
        canvas = {"chord": body and body.as_signature()}
        return encode(
            {
                "body": b64encode(encode([arguments, {}, canvas])).decode(),
                "content-encoding": "utf-8",
                "content-type": "application/json",
                "headers": {
                    "task": self.task,
                    "id": id,
                    "group": group,
                    "argsrepr": repr(arguments),
                    "kwargsrepr": "{}",
                    "ignore_result": True,
                    "sent_at": self.sent_at,
                },
                "properties": {
                    "delivery_info": {"exchange": "", "routing_key": self.queue},
                    "priority": PRIORITY_STEPS[self.priority],
                    "body_encoding": "base64",
                    "delivery_tag": id,
                },
            }
        )

    @property
    def list_key(self) -> str:
        return list_key(self.queue, self.priority)


def list_key(queue: str, priority: int) -> str:
    """The Redis list in which kombu keeps a queue's messages of one priority."""
    return f"{queue}\x06\x16{PRIORITY_STEPS[priority]}" if priority else queue
