"""DBOS: a workflow started in process, with no queue, in which each call is a stored step."""

import asyncio
import uuid

from dbos import DBOS

from bench.peers import work
from bench.peers.on_openai import asker


async def start(model_url: str, database_url: str) -> work.Job:
    own = {"name": "bench", "executor_id": uuid.uuid4().hex, "log_level": "ERROR"}
    DBOS(config={"system_database_url": database_url, **own})
    ask = DBOS.step()(asker(model_url))

    @DBOS.workflow()
    async def job(task: str) -> str:
        # In waves, since a workflow's steps have to start in a fixed order.
        parts = await work.plan(ask, task)
        results = await asyncio.gather(*(work.attempt(ask, part) for part in parts))
        await asyncio.gather(*(work.judge(ask, *pair) for pair in zip(parts, results, strict=True)))
        return await work.merge(ask, task, results)

    DBOS.launch()
    return job
