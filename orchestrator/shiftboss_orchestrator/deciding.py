"""Taking a person's decision on an approval. It needs only SQL: the sweeper wakes the step."""

import json
from typing import Any

from sqlalchemy import Connection

from shiftboss.core.approvals import ApprovalKind, Choice
from shiftboss.core.reading import parse
from shiftboss.core.schemas import Misfit, check_fit
from shiftboss.core.states import JobStatus
from shiftboss.documents import Approval
from shiftboss.errors import Conflict, InvalidRequest
from shiftboss.inputs import Decision
from shiftboss.store import approvals, spending
from shiftboss.store.transition import Transition, transition
from shiftboss_orchestrator.steering import new_caps

TAKE_AN_OUTPUT = (ApprovalKind.ESCALATION, ApprovalKind.SUBTASK)


def decide(conn: Connection, id: str, decision: Decision, *, by: str) -> Approval:
    """The same decision again changes nothing."""
    written = decision.model_dump(mode="json", exclude_none=True)
    with transition(conn, approvals.read_row(conn, id).job_id) as t:
        row = approvals.read_row(conn, id)  # as it stands under the job's lock
        if row.decision != written:
            _check(row, decision)
            _take(t, row, decision, written, by)
    return approvals.document(approvals.read_row(conn, id))


def _check(row: Any, decision: Decision) -> None:
    if row.decision:
        raise Conflict(
            f"Approval {row.id} was decided otherwise ({row.decision['decision']}, by "
            f"{row.decided_by}). To undo that, cancel job {row.job_id}."
        )
    if row.pending_since is None:
        raise Conflict(
            f"Approval {row.id} was withdrawn when job {row.job_id} stopped. "
            "Resume it, if nobody has yet, and it asks again under a new id."
        )
    if decision.decision not in row.choices:
        raise InvalidRequest(f"decision: this approval takes only {' or '.join(row.choices)}.")
    if decision.output is not None and row.kind not in TAKE_AN_OUTPUT:
        raise InvalidRequest(f"output: a {row.kind} approval takes none. Leave it out.")
    try:
        if decision.output is not None and "output_schema" in row.details:
            value = json.loads(decision.output, parse_float=parse, parse_constant=parse)
            check_fit(value, row.details["output_schema"])
    except (Misfit, ValueError, RecursionError) as error:
        raise InvalidRequest(
            f"output: it must be JSON that fits the agent's schema. {error}"
        ) from None
    takes_best = row.kind == ApprovalKind.ESCALATION and decision.decision == Choice.APPROVE
    if takes_best and decision.output is None and row.details["best_output"] is None:
        raise InvalidRequest("output: no attempt gave one to approve. Give one, retry, or deny.")


def _take(t: Transition, row: Any, decision: Decision, written: dict[str, Any], by: str) -> None:
    ruling = decision.model_dump(mode="json", exclude={"budget"})
    t.event("decision", row.subtask_id, id=row.id, kind=row.kind, by=by, **written)
    if decision.budget:
        t.set_budget(new_caps(t, decision.budget))
    if approvals.close(t, row, written, ruling, by) and t.job.status == JobStatus.WAITING:
        # The ledger keeps no account for a job that waits, so it goes on in a new round.
        carried = spending.carried(t.conn, t.job.id)
        t.set_status(JobStatus.RUNNING, round=t.job.round + 1, carried=carried)
