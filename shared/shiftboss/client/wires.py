"""All that the two clients do differently: sending, reading a stream, and sleeping."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing

import httpx2

from shiftboss.client.address import is_this_machine

# No limit, so that long waits never starve a submit. An idle connection is dropped well before
# the API would drop it, since a request that meets a closing connection may not be repeatable.
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)


class AsyncWire:
    def __init__(self, url: httpx2.URL) -> None:
        # With a transport of its own, httpx2 takes no proxy from the environment.
        direct = httpx2.AsyncHTTPTransport(limits=LIMITS) if is_this_machine(url) else None
        self.http = httpx2.AsyncClient(base_url=url, limits=LIMITS, transport=direct)

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        response = await self.http.send(request, stream=stream)
        if not is_event_stream(response):
            await response.aread()
        return response

    async def messages(self, response: httpx2.Response) -> AsyncGenerator[str]:
        async with aclosing(response):
            async for message in httpx2.EventSource(response, max_event_size=None):
                yield message.data

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self.http.aclose()


class BlockingWire:
    """Its coroutines block instead of suspending, so they need no event loop."""

    def __init__(self, url: httpx2.URL) -> None:
        direct = httpx2.HTTPTransport(limits=LIMITS) if is_this_machine(url) else None
        self.http = httpx2.Client(base_url=url, limits=LIMITS, transport=direct)

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        response = self.http.send(request, stream=stream)
        if not is_event_stream(response):
            response.read()
        return response

    async def messages(self, response: httpx2.Response) -> AsyncGenerator[str]:
        with closing(response):
            for message in httpx2.EventSource(response, max_event_size=None):
                yield message.data

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self.http.close()


Wire = AsyncWire | BlockingWire


def is_event_stream(response: httpx2.Response) -> bool:
    kind: str = response.headers.get("Content-Type", "")
    return response.is_success and kind.startswith("text/event-stream")
