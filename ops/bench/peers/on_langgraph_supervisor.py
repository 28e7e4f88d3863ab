"""langgraph-supervisor, with the same checkpointer: three handoffs in turn, and no verdicts."""

from langgraph.prebuilt import create_react_agent
from langgraph_supervisor import create_supervisor

from bench.model_server import AGENTS
from bench.peers import work
from bench.peers.on_langgraph import chat_model, checkpointer, new_thread


async def start(model_url: str, database_url: str) -> work.Job:
    supervisor, worker = chat_model(model_url, work.SUPERVISOR), chat_model(model_url, work.WORKER)
    agents = [create_react_agent(worker, tools=[], name=name) for name in AGENTS]
    graph = create_supervisor(agents, model=supervisor, prompt="Coordinate.")
    app = graph.compile(checkpointer=await checkpointer(database_url))

    async def job(task: str) -> str:
        state = await app.ainvoke({"messages": [{"role": "user", "content": task}]}, new_thread())
        return state["messages"][-1].content

    return job
