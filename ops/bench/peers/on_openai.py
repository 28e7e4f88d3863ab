"""The openai package alone, with nothing stored, no queue and no budget: the ceiling."""

import asyncio

from openai import AsyncOpenAI

from bench.peers import work


def asker(model_url: str) -> work.Ask:
    client = AsyncOpenAI(base_url=model_url, api_key="none")

    async def ask(model: str, messages: list[work.Json], further: work.Json) -> str:
        reply = await client.chat.completions.create(
            model=model, messages=messages, max_tokens=work.MAX_TOKENS, **further
        )
        return reply.choices[0].message.content

    return ask


async def start(model_url: str, database_url: str) -> work.Job:
    ask = asker(model_url)

    async def job(task: str) -> str:
        parts = await work.plan(ask, task)
        results = await asyncio.gather(*(work.judged_attempt(ask, part) for part in parts))
        return await work.merge(ask, task, results)

    return job
