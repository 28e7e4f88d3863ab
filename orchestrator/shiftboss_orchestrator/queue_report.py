"""How each queue stands. It is read from SQL alone, so it is right with no worker and no Redis."""

from collections import Counter

from sqlalchemy import Connection

from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.core.states import StepState
from shiftboss.documents import Queue
from shiftboss.settings.schema import Settings
from shiftboss.store import demand, fleet
from shiftboss_orchestrator.appetite import Appetite


def report(conn: Connection, settings: Settings) -> list[Queue]:
    """Every queue in the settings, and any other that still has steps or a worker."""
    state, processes = fleet.read_state(conn), fleet.live_processes(conn)
    piles = demand.piles(conn, eased_at=state.controls.eased_at)
    wanted = Appetite(conn, settings, state, piles).wanted_slots()
    workers = Counter(queue for process in processes for queue in process.queues)
    named = [SUPERVISOR_QUEUE, *map(agent_queue, settings.agent_names)]
    others = sorted({*workers, *(pile.queue for pile in piles)}.difference(named))

    def queue(name: str) -> Queue:
        ready = [pile for pile in piles if pile.queue == name and pile.state == StepState.READY]
        oldest = min((pile.since for pile in ready), default=state.now)
        return Queue(
            name=name,
            depth=sum(pile.count for pile in ready),
            oldest_seconds=round(max(state.now - oldest, 0), 3),
            workers=workers[name],
            slots=sum(process.slots for process in processes if name in process.queues),
            wanted_slots=wanted[name],
        )

    return [queue(name) for name in (*named, *others)]
