"""The names of the queues, and the limit on a process's slots."""

SUPERVISOR_QUEUE = "supervisor"
MOST_SLOTS = 10_000


def agent_queue(agent: str) -> str:
    return f"agent.{agent}"


def queue_agent(queue: str) -> str:
    return queue.removeprefix(agent_queue(""))
