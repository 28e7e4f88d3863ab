"""Both clients behind one blocking face, so that a test of one is a test of the other."""

import asyncio
import inspect
from contextlib import ExitStack

import pytest

from shiftboss import AsyncClient, Client


class _OnALoop:
    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return self._each(result) if inspect.isasyncgen(result) else self._runner.run(result)

        return call

    def __repr__(self):
        return repr(self._client)

    def _each(self, items):
        async def following():
            return await anext(items, None)

        while (item := self._runner.run(following())) is not None:
            yield item


@pytest.fixture(params=["sync", "async"])
def connect(request, monkeypatch):
    """Makes a client of each kind, and closes it after the test."""
    monkeypatch.delenv("SHIFTBOSS_API_KEY", raising=False)
    with asyncio.Runner() as runner, ExitStack() as stack:

        def make(*args, **kwargs):
            if request.param == "sync":
                client = Client(*args, **kwargs)
            else:
                client = _OnALoop(AsyncClient(*args, **kwargs), runner)
            stack.callback(client.close)
            return client

        yield make
