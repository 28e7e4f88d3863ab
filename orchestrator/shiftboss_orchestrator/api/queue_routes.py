"""Routes for the queues and their slots."""

from fastapi import APIRouter, Depends

from shiftboss.documents import Queues, Scaled
from shiftboss.inputs import NewSlots
from shiftboss_orchestrator import queue_report, scaling
from shiftboss_orchestrator.api.access import admin_only
from shiftboss_orchestrator.api.desk import AtDesk

router = APIRouter(prefix="/v1", tags=["fleet"], dependencies=[Depends(admin_only)])


@router.get("/queues")
def get_queues(desk: AtDesk) -> Queues:
    """Each queue's depth, oldest wait, workers and slots, and the slots that it could use."""
    with desk.db.snapshot() as conn:
        return Queues(queues=queue_report.report(conn, desk.settings))


@router.post("/scale")
def scale(desk: AtDesk, order: NewSlots) -> Scaled:
    """Give each running worker of one specialist this many slots, until it restarts."""
    scaled = scaling.scale(desk.db, desk.broker, desk.settings, order)
    desk.wake_admission()
    return scaled
