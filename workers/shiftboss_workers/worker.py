"""The worker role."""

from collections.abc import Sequence
from typing import NoReturn

from shiftboss.core.queues import agent_queue
from shiftboss.core.states import StepKind
from shiftboss.runtime.node import Node
from shiftboss.runtime.services import Services
from shiftboss.settings.schema import Settings
from shiftboss_workers.attempt import attempt


def serve(settings: Settings, agents: Sequence[str] = ()) -> NoReturn:
    """Serve the queues of these agents, or of all."""
    queues = [agent_queue(name) for name in agents or settings.agent_names]
    Node(Services(settings), "worker", queues, {StepKind.ATTEMPT: attempt}).serve()
