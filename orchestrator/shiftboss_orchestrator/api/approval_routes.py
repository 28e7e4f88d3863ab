"""Routes for the people whom jobs wait for."""

from typing import Annotated

from fastapi import APIRouter, Query

from shiftboss.documents import Approval, Approvals
from shiftboss.inputs import ApprovalQuery, Decision, Label
from shiftboss.store import approvals
from shiftboss_orchestrator import approvals as deciding
from shiftboss_orchestrator.api.access import Calling
from shiftboss_orchestrator.api.desk import AtDesk

router = APIRouter(prefix="/v1/approvals", tags=["approvals"])


@router.get("")
def list_approvals(
    desk: AtDesk, caller: Calling, query: Annotated[ApprovalQuery, Query()]
) -> Approvals:
    """The pending approvals, oldest first."""
    with desk.db.snapshot() as conn:
        return Approvals(
            approvals=approvals.pending(conn, tenant=caller.confined_to, **dict(query))
        )


@router.get("/{id}")
def get_approval(desk: AtDesk, caller: Calling, id: Label) -> Approval:
    """One approval, with its decision if it has one."""
    with desk.db.snapshot() as conn:
        return approvals.document(approvals.read_row(conn, id, caller.confined_to))


@router.post("/{id}")
def decide(desk: AtDesk, caller: Calling, id: Label, decision: Decision) -> Approval:
    """Approve, deny or retry. The same decision again changes nothing; another one is a 409."""
    with desk.db.transaction() as conn:
        row = approvals.read_row(conn, id, caller.confined_to)
        caller.check_approver(approvals.document(row))
        caller.check_teams([row.team], "Leave the decision to someone else")
        return deciding.decide(conn, id, decision, by=caller.name)
