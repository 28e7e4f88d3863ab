"""An HTTP transport whose timeout is a wall-clock deadline, and that knows what it has sent."""

import time
from collections import deque
from contextlib import suppress

import httpcore2
import httpx2

from shiftboss.dialer import Dialer
from shiftboss.llm.http_reader import ResponseReader
from shiftboss.llm.route import Route

# Servers close idle connections after as little as 2 s. A request that crossed such a close could
# not be told from one that was dropped after billing, so we let go first.
IDLE_SECONDS = 1.5


class NoResponse(Exception):
    """A request ended without a whole response or an error status."""

    def __init__(self, reason: str, *, sent: bool, timed_out: bool) -> None:
        super().__init__(reason)
        self.sent = sent
        self.timed_out = timed_out


class Wire(httpx2.BaseTransport):
    """Serves one host, for any number of threads. The read timeout is taken as the deadline."""

    def __init__(self, address: str) -> None:
        self._route = Route(address)
        # A stack, where a shared pool would scan all its connections, under a lock, twice a call.
        self._idle: deque[_Line] = deque()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            line = self._idle.pop()
        except IndexError:
            line = _Line(self._route)
        try:
            return line.exchange(request)
        finally:
            self._idle.append(line)

    def close(self) -> None:
        for line in self._idle.copy():
            line.close()


class _Line:
    """One connection, reopened as needed, and the deadline of the request that is using it."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._dialer = Dialer()
        self._stream: httpcore2.NetworkStream | None = None
        self._used_at = 0.0

    def exchange(self, request: httpx2.Request) -> httpx2.Response:
        self._dialer.allow(request.extensions["timeout"]["read"])
        response, sent = ResponseReader(), False
        try:
            message, stream = self._route.head(request) + request.read(), self._open()
            with suppress(httpcore2.WriteError):  # a server may refuse before it has read all
                stream.write(message)
                sent = True
            response.read(stream)
        except Exception as error:
            if response.status < 300:  # an error status is a refusal, even if its body never ends
                late = isinstance(error, httpcore2.TimeoutException)
                reason = str(error) or type(error).__name__
                raise NoResponse(reason, sent=sent or response.status > 0, timed_out=late) from None
        finally:
            self._used_at = time.monotonic()
            if not (sent and response.keeps_alive):
                self.close()
        if response.status >= 300:
            return _refusal(response)
        body = httpx2.ByteStream(bytes(response.body))
        return httpx2.Response(response.status, headers=response.headers, stream=body)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def _open(self) -> httpcore2.NetworkStream:
        rested = time.monotonic() - self._used_at > IDLE_SECONDS
        if self._stream and (rested or self._stream.get_extra_info("is_readable")):
            self.close()
        self._stream = self._stream or self._route.open(self._dialer)
        return self._stream


def _refusal(response: ResponseReader) -> httpx2.Response:
    """Its status must reach the caller, even if its body cannot be decompressed."""
    status, headers = response.status, response.headers
    if status == 407:  # as for a tunnel: the provider has not seen the request
        raise NoResponse(f"the proxy answered {status}", sent=False, timed_out=False)
    try:
        return httpx2.Response(status, headers=headers, content=bytes(response.body))
    except httpx2.DecodingError:
        return httpx2.Response(status, headers=headers, content=b"")
