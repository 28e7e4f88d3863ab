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
    """It reaches the database and Redis; under `shiftboss up`, every role has also started."""
    with desk.db.read() as conn:
        served = fleet.slots_by_queue(conn)
    if desk.redis_fault():
        raise Unavailable("The fleet cannot reach Redis. Jobs are accepted, and run once it can.")
    if any(queue not in served for queue in desk.expected_queues):
        raise Unavailable("Not every role has started yet. Try again shortly.")
    return {"status": "ready"}
