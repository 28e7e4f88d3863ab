"""The worker role."""

from collections.abc import Sequence
from typing import NoReturn

from shiftboss.core.queues import agent_queue
from shiftboss.core.states import StepKind
from shiftboss.runtime.node import Node
from shiftboss.runtime.services import Services
from shiftboss.settings.schema import Settings
from shiftboss_workers.attempt import attempt

MOST_AGENTS_IN_NAME = 3


def serve(settings: Settings, agents: Sequence[str] = ()) -> NoReturn:
    """Serve the queues of these agents, or of all."""
    queues = [agent_queue(name) for name in agents or settings.agent_names]
    named = 0 < len(agents) <= MOST_AGENTS_IN_NAME and len(agents) < len(settings.agent_names)
    role = "-".join(["worker", *agents]) if named else "worker"
    Node(Services(settings), role, queues, {StepKind.ATTEMPT: attempt}).serve()
