"""One exchange with a fleet: the request, its retries, and the reply or the error."""

import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from shiftboss import errors
from shiftboss.client.address import fleet_key, fleet_url
from shiftboss.client.wires import Wire

M = TypeVar("M", bound=BaseModel)

CONNECT_SECONDS, FIRST_CONNECT_SECONDS = 5, 2
REPLY_SECONDS = 90  # of silence: more than the API's longest wait, or the gap between its pings
PATIENCE_SECONDS = 30  # for retries, from the first fault
FIRST_PATIENCE_SECONDS = 1.5  # until the fleet has answered once: the address may be wrong
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 3
PASSING = (502, 503, 504)
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
ERRORS = {
    each.code: each
    for each in vars(errors).values()
    if isinstance(each, type) and issubclass(each, errors.ShiftbossError)
}


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: bytes | None = None  # JSON
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = True  # false: sent again only if it surely never arrived
    stream: bool = False
    patience: float | None = None  # in place of PATIENCE_SECONDS
    deadline: float = math.inf  # by time.monotonic()


class Problem(BaseModel):
    code: str
    detail: str


class Link:
    def __init__(self, url: str | None, api_key: str | None, wire: type[Wire]) -> None:
        address, self._key = fleet_url(url), fleet_key(api_key)
        self.url = str(address.copy_with(userinfo=b""))
        self.wire = wire(address)
        self.answered = False

    async def fetch(self, reply: type[M], call: Call) -> M:
        response = await self.send(call)
        return self.parse(reply, response.content, response)

    def parse(self, reply: type[M], text: bytes | str, response: httpx2.Response) -> M:
        try:
            document = reply.model_validate_json(text)
        except ValidationError:
            raise self.stranger(response) from None
        self.answered = True
        return document

    async def send(self, call: Call) -> httpx2.Response:
        """Return a successful response, or raise the last fault once patience has run out."""
        first_fault, pause = math.inf, FIRST_PAUSE_SECONDS
        while True:
            try:
                response = await self.wire.send(self._request(call), stream=call.stream)
            except httpx2.RequestError as fault:
                again = call.repeatable or isinstance(fault, NEVER_SENT)
                error, asked = self._silence(fault, in_doubt=not again), 0.0
                if isinstance(fault, httpx2.ConnectTimeout) and not self.answered:
                    again = False
            else:
                if response.is_success:
                    return response
                again = call.repeatable and response.status_code in PASSING
                error, asked = self._refusal(response), _retry_after(response)
            now = time.monotonic()
            first_fault = min(first_fault, now)
            usual = call.patience or PATIENCE_SECONDS
            patience = usual if self.answered or asked else FIRST_PATIENCE_SECONDS
            left = first_fault + patience - now
            if not again or left <= asked:
                raise error
            wanted = max(asked, pause * random.uniform(0.5, 1))
            await self.wire.sleep(max(0, min(wanted, left, call.deadline - now)))
            if time.monotonic() >= call.deadline:
                raise error
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def stranger(self, response: httpx2.Response) -> errors.ShiftbossError:
        return errors.Unavailable(
            f"{self.url} answered with status {response.status_code}, but not as a Shiftboss "
            "fleet does. Check --url or SHIFTBOSS_URL."
        )

    def _request(self, call: Call) -> httpx2.Request:
        headers = dict(call.headers)
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        if call.body is not None:
            headers["Content-Type"] = "application/json"
        connect = CONNECT_SECONDS if self.answered else FIRST_CONNECT_SECONDS
        # A reply that is sent at the deadline still needs time to arrive.
        reply = min(REPLY_SECONDS, max(0, call.deadline - time.monotonic()) + connect)
        return self.wire.http.build_request(
            call.method,
            call.path,
            content=call.body,
            params={name: value for name, value in call.query.items() if value is not None},
            headers=headers,
            timeout=httpx2.Timeout(reply, connect=connect),
        )

    def _silence(self, fault: httpx2.RequestError, *, in_doubt: bool) -> errors.ShiftbossError:
        cause = self._without_key(str(fault) or type(fault).__name__)
        if in_doubt:
            return errors.Unavailable(
                f"The reply from {self.url} was lost ({cause}), so the request may have taken "
                "effect. Check before you send it again."
            )
        return errors.Unavailable(
            f"No fleet answers at {self.url} ({cause}). Start one with `shiftboss up`, "
            "or give its address with --url or SHIFTBOSS_URL."
        )

    def _refusal(self, response: httpx2.Response) -> errors.ShiftbossError:
        try:
            problem = self.parse(Problem, response.content, response)
        except errors.Unavailable as stranger:
            return stranger
        error = ERRORS.get(problem.code, errors.ShiftbossError)(self._without_key(problem.detail))
        error.code = problem.code
        return error

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if len(self._key) >= 8 else text


def _retry_after(response: httpx2.Response) -> float:
    with suppress(KeyError, ValueError):
        return max(0, float(response.headers["Retry-After"]))
    return 0
