"""One process of an alternative: `python -m bench.peers NAME MODEL_URL DATABASE_URL AT_ONCE`.

It speaks JSON lines. It says "ready", then answers each list of tasks with when each job began
and ended.
"""

import asyncio
import json
import os
import sys
import time
import traceback
from importlib import import_module

from bench.peers.work import Job


async def run_all(job: Job, tasks: list[str], at_once: int) -> list[tuple[float, float]]:
    waiting, spans = iter(tasks), []

    async def slot() -> None:
        for task in waiting:
            started = time.time()
            answer = await job(task)
            assert answer.startswith("FINAL "), answer
            spans.append((started, time.time()))

    await asyncio.gather(*(slot() for _ in range(at_once)))
    return spans


async def serve(name: str, model_url: str, database_url: str, at_once: str) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # whatever a library prints goes to the log
    peer = import_module(f"bench.peers.on_{name.replace('-', '_')}")
    job = await peer.start(model_url, database_url)
    print(json.dumps("ready"), file=replies, flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        spans = await run_all(job, json.loads(line), int(at_once))
        print(json.dumps(spans), file=replies, flush=True)


if __name__ == "__main__":
    try:
        asyncio.new_event_loop().run_until_complete(serve(*sys.argv[1:]))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)  # the libraries' threads would keep it alive
