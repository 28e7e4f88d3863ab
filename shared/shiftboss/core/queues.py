"""The names of the queues."""

SUPERVISOR_QUEUE = "supervisor"


def agent_queue(agent: str) -> str:
    return f"agent.{agent}"


def queue_agent(queue: str) -> str:
    return queue.removeprefix(agent_queue(""))
