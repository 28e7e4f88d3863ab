"""Event loops that live as long as the process, each on a thread of its own."""

import asyncio
import threading
from contextlib import suppress

_lock = threading.Lock()
_loops: dict[str, asyncio.AbstractEventLoop] = {}


def loop_named(name: str) -> asyncio.AbstractEventLoop:
    with _lock:
        if name not in _loops:
            _loops[name] = loop = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(loop,), name=name, daemon=True).start()
        return _loops[name]


def _run(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # from a task, they stop the whole loop
            loop.run_forever()
