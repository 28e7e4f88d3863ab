"""What is compared."""

from dataclasses import dataclass


@dataclass(frozen=True)
class System:
    title: str
    durable: bool = True
    calls_per_job: int = 8
    supervisors: int = 0  # of a fleet of ours


OURS = "shiftboss"
SYSTEMS = {
    OURS: System("Shiftboss, one supervisor", supervisors=1),
    "shiftboss-2": System("Shiftboss, two supervisors", supervisors=2),
    "openai": System("openai package alone", durable=False),
    "dbos": System("DBOS"),
    "langgraph": System("LangGraph"),
    "langgraph-supervisor": System("langgraph-supervisor", calls_per_job=7),  # it judges nothing
}


def standard_task(name: str, subtasks: int = 3) -> str:
    """The tag steers the scripted model, whose answer then starts with `FINAL <name>`."""
    return f"Compare the quarters. [[job={name} fan={subtasks}]]"
