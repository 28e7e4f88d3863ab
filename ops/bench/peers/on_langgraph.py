"""LangGraph: a hand-built graph, with the PostgreSQL checkpointer at its default durability."""

import operator
import uuid
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from bench.peers import work


class State(TypedDict, total=False):
    task: str
    parts: list[str]
    results: Annotated[list[str], operator.add]
    answer: str


def chat_model(model_url: str, name: str) -> ChatOpenAI:
    return ChatOpenAI(model=name, base_url=model_url, api_key="none", max_tokens=work.MAX_TOKENS)


async def checkpointer(database_url: str) -> AsyncPostgresSaver:
    settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(database_url, max_size=20, kwargs=settings, open=False)
    await pool.open()
    saver = AsyncPostgresSaver(pool)
    await saver.setup()
    return saver


def new_thread() -> work.Json:
    return {"configurable": {"thread_id": uuid.uuid4().hex}}


async def start(model_url: str, database_url: str) -> work.Job:
    models = {name: chat_model(model_url, name) for name in work.MODELS}

    async def ask(model: str, messages: list[work.Json], further: work.Json) -> str:
        return (await models[model].ainvoke(messages, **further)).content

    async def plan(state: State) -> State:
        return {"parts": await work.plan(ask, state["task"])}

    async def fan_out(state: State) -> list[Send]:
        return [Send("subtask", {"task": part}) for part in state["parts"]]

    async def subtask(state: State) -> State:
        return {"results": [await work.judged_attempt(ask, state["task"])]}

    async def merge(state: State) -> State:
        return {"answer": await work.merge(ask, state["task"], state["results"])}

    graph = StateGraph(State).add_node(plan).add_node(subtask).add_node(merge)
    graph.add_edge(START, "plan").add_conditional_edges("plan", fan_out)
    graph.add_edge("subtask", "merge").add_edge("merge", END)
    app = graph.compile(checkpointer=await checkpointer(database_url))

    async def job(task: str) -> str:
        return (await app.ainvoke({"task": task}, new_thread()))["answer"]

    return job
