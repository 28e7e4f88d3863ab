"""A meter that also lists the requests that it refuses, and plays replies that a test writes."""

import time
from dataclasses import dataclass, replace

from shiftboss.testing import ScriptedReply
from tests.support.meter import Meter


@dataclass(frozen=True)
class Request:
    at: float
    role: str
    model: str
    prompt: str


class FaultyMeter(Meter):
    def __init__(self):
        super().__init__()
        self._requests, self._scripts = [], {}

    def play(self, job, role, *replies):
        """Answer a job's next calls in one role with these. Text is billed; an error is not."""
        self._scripts[job, role] = list(replies)

    def requests(self, job=None, **where):
        """Every request that arrived, billed or not."""
        return [
            request
            for request in self._requests
            if (job is None or _is_for(job, request))
            and all(getattr(request, name) == value for name, value in where.items())
        ]

    def reset(self):
        """Behave well again. The bill is kept."""
        self.recover()
        self._scripts.clear()
        self.greedy = self.no_usage = False
        self.most_at_once = self.latency = 0

    def _answer(self, call):
        with self._changed:
            self._requests.append(Request(time.monotonic(), call.role, call.model, call.prompt))
            scripted = self._next_reply(call)
        if isinstance(scripted, ScriptedReply) and not scripted.drop:
            return scripted
        usual = super()._answer(call)
        if scripted is None:
            return usual
        if isinstance(scripted, str):
            return replace(usual, text=scripted)
        return replace(usual, drop=True)

    def _next_reply(self, call):
        for (job, role), replies in self._scripts.items():
            if replies and role == call.role and _is_for(job, call):
                return replies.pop(0)
        return None


def _is_for(job, call):
    return f"[[job={job} " in call.prompt or f"[[job={job}]]" in call.prompt
