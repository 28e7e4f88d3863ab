"""Event loops that live until one is stuck or the process ends, each on a thread of its own."""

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


def retire_loop(name: str, loop: asyncio.AbstractEventLoop) -> None:
    """Give its name to a new loop. If it ever moves again, it finishes its tasks and stops."""

    async def stop_when_idle() -> None:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)
        loop.stop()

    with _lock:
        if _loops.get(name) is loop:
            del _loops[name]
            loop.call_soon_threadsafe(lambda: loop.create_task(stop_when_idle()))


def _run(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # from a task, they stop the whole loop
            loop.run_forever()
            if loop not in [*_loops.values()]:
                return loop.close()
