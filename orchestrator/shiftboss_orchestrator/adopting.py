"""A plan's last hurdle, a person's approval, and how it then joins the job's graph."""

from collections.abc import Mapping
from typing import Any

from shiftboss.core.approvals import ApprovalKind, Choice, Petition, Ruling
from shiftboss.core.graph import Graph
from shiftboss.core.levels import Level
from shiftboss.core.money import dollars, to_usd
from shiftboss.core.plan import Plan
from shiftboss.core.states import SubtaskStatus
from shiftboss.core.text import clip
from shiftboss.runtime.people import ask_people
from shiftboss.runtime.work import Work
from shiftboss.store import subtasks
from shiftboss.store.progress import advance, is_given, wrap_up
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.pricing import estimate


def review(work: Work, draft: int, plan: Plan) -> Ruling:
    if not (work.team.supervisor.approve_plan and plan):
        return Ruling(Choice.APPROVE)
    price = estimate(work, f"price for approval {draft}", plan)
    size = f"{len(plan)} subtask{'s' * (len(plan) > 1)}"
    usd = dollars(to_usd(price.needed.micro_usd))
    petition = Petition(
        name=f"approval {draft}",
        kind=ApprovalKind.PLAN,
        summary=f"A plan of {size}, for about {usd}: {clip(work.request['task'], 100)}",
        details={"subtasks": [each.model_dump() for each in plan], **price.to_event()},
        choices=(Choice.APPROVE, Choice.DENY) if is_given(work.job, work.level) else tuple(Choice),
    )
    return ask_people(work, petition)[0]


def adopt(plan: Plan, level: Level, graph: Graph, facts: Mapping[str, Any], t: Transition) -> None:
    """It takes the place of whatever was not accepted before it. An empty one replaces nothing."""
    if not plan:
        wrap_up(t, level, graph)
        return
    revision = 1 + max((node.revision for node in level.all_of(graph)), default=0)
    failed = [node.id for node in level.members(graph) if node.status != SubtaskStatus.ACCEPTED]
    subtasks.mark_replaced(t.conn, t.job.id, failed)
    subtasks.add_revision(t.conn, t.job.id, plan, revision=revision)
    later = {"revision": revision, "replaces": failed} if revision > 1 else {}
    t.event("plan", level.parent, subtasks=[each.model_dump() for each in plan], **later, **facts)
    advance(t, level)
