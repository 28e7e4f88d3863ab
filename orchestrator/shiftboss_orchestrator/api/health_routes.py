"""Routes for load balancers and process managers."""

from fastapi import APIRouter

from shiftboss.errors import Unavailable
from shiftboss.store import fleet
from shiftboss_orchestrator.api.desk import AtDesk

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process lives."""
    return {"status": "ok"}


@router.get("/readyz")
def readyz(desk: AtDesk) -> dict[str, str]:
    """The database takes writes, Redis answers and, under `shiftboss up`, every role is up."""
    with desk.db.read() as conn:
        served = fleet.slots_by_queue(conn)
    redis_fault = desk.redis_fault()
    if fault := desk.database_fault(ask_others=not redis_fault):
        raise Unavailable(fault)
    if redis_fault:
        raise Unavailable("The fleet cannot reach Redis. Jobs are accepted, and run once it can.")
    if any(queue not in served for queue in desk.expected_queues):
        raise Unavailable("Not every role has started yet. Try again shortly.")
    return {"status": "ready"}
