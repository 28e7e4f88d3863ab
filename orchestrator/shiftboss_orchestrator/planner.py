"""The plan step: have a model write the graph, or the rest of it; check it, price it, send it."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from shiftboss.core.approvals import Choice
from shiftboss.core.grafting import accepted_ids, graft
from shiftboss.core.levels import parts
from shiftboss.core.plan import SUBTASKS, Plan, UnsoundPlan, check_plan, plan_schema, read_plan
from shiftboss.core.states import Reason, ReasonCode
from shiftboss.core.text import clip
from shiftboss.llm.call import call_model
from shiftboss.llm.types import Request, Schema
from shiftboss.runtime.interruptions import StepFailed
from shiftboss.runtime.work import Change, Work
from shiftboss.store import plan_cache
from shiftboss.store.progress import is_given, is_stepwise, stop_planning
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.adopting import adopt, review
from shiftboss_orchestrator.briefing import Briefing, agents_on_offer, briefing, supervisor_request
from shiftboss_orchestrator.pricing import estimate
from shiftboss_orchestrator.routing import route

MOST_REPAIRS = 2


@dataclass(frozen=True)
class Draft:
    plan: Plan
    text: str = ""  # as the planner wrote it
    cached_from: str | None = None


def plan(work: Work) -> Change:
    brief = briefing(work)
    if is_stepwise(work.job, work.level):
        return route(work, brief)
    try:
        return _approved(work, brief)
    except UnsoundPlan as error:
        fault = f"No sound plan was made. {clip(str(error), 500)} Reword the task, or give a plan."
        return partial(
            stop_planning, level=work.level, reason=Reason(ReasonCode.INVALID_PLAN, fault)
        )


def _approved(work: Work, brief: Briefing) -> Change:
    draft = _ready_made(work, brief) or _affordable(work, brief, 0, "", [])
    for number in count(1):
        ruling = review(work, number, draft.plan)
        if ruling.decision == Choice.APPROVE:
            break
        if ruling.decision == Choice.DENY:
            return partial(stop_planning, level=work.level, reason=ruling.denial("the plan"))
        wish = f"A person sent it back. {ruling.feedback or 'Try another way.'}"
        draft = _affordable(work, brief, number, draft.text, [wish])
    return partial(_adopt, work, brief, draft)


def _ready_made(work: Work, brief: Briefing) -> Draft | None:
    if is_given(work.job, work.level):
        return Draft(check_plan(SUBTASKS.validate_python(work.request["plan"]), work.team))
    if not (key := _cache_key(work, brief)):
        return None
    if (saved := work.recall("cached")) is None:  # another job may succeed before a replay
        found = work.read(lambda conn, _: plan_cache.find(conn, key))
        saved = [found[0], SUBTASKS.dump_json(list(found[1])).decode()] if found else []
        work.remember("cached", saved)
    if not saved:
        return None
    cached = SUBTASKS.validate_json(saved[1])
    fits = len(cached) < 2 or estimate(work, "price of the cached plan", cached).fits
    return Draft(cached, saved[1], saved[0]) if fits else None


def _cache_key(work: Work, brief: Briefing) -> str | None:
    wanted = work.team.supervisor.plan_cache and not (brief.graph or work.job.fixed)
    return plan_cache.key_of(work.job, work.request) if wanted else None


def _affordable(work: Work, brief: Briefing, number: int, last: str, faults: list[str]) -> Draft:
    """One that cannot fit goes back once. After that, as much of it runs as the money allows."""
    draft = _sound(work, brief, f"plan {number}", last, faults)
    price = estimate(work, f"price {number}", draft.plan)
    if price.fits or len(draft.plan) < 2:
        return draft
    most = max(1, int(len(draft.plan) * price.affordable_share))
    fewer = f"at most {most} subtask{'s' * (most > 1)}"
    fault = f"It would cost {price}. Plan {fewer}, or choose cheaper specialists."
    work.note("plan_too_dear", reply=draft.text, **price.to_event())
    if work.recall(f"no cheaper plan {number}"):  # an approval may have brought more money since
        return draft
    try:
        return _sound(work, brief, f"cheaper plan {number}", draft.text, [*faults, fault], tries=1)
    except UnsoundPlan:
        return draft
    except StepFailed as failure:
        if failure.reason.code != ReasonCode.BUDGET_EXCEEDED:
            raise
        work.remember(f"no cheaper plan {number}", True)
        return draft


def _sound(
    work: Work,
    brief: Briefing,
    name: str,
    last: str,
    wishes: list[str],
    tries: int = 1 + MOST_REPAIRS,
) -> Draft:
    done, faults = accepted_ids(work.level, brief.subtasks), list[str]()
    for number in range(tries):
        reply = call_model(
            work, f"{name}.{number}", _request(work, brief, last, [*wishes, *faults])
        )
        try:
            written = check_plan(read_plan(reply.text, cut_off=reply.cut_off), work.team, done)
            return Draft(graft(written, work.level, brief.subtasks), reply.text)
        except UnsoundPlan as error:
            last, faults = reply.text, error.faults
            work.note("plan_rejected", reply=last, faults=faults)
    raise UnsoundPlan(faults)


def _request(work: Work, brief: Briefing, last_plan: str, faults: list[str]) -> Request:
    agents, so_far = agents_on_offer(work, brief), parts(brief.subtasks, work.level.parent)
    return supervisor_request(
        work,
        brief,
        "plan",
        Schema("plan", plan_schema([agent.name for agent in agents])),
        agents=agents,
        earlier=[replace(each, id=work.level.local_id(each.id)) for each in so_far],
        last_plan=last_plan,
        faults=faults,
    )


def _adopt(work: Work, brief: Briefing, draft: Draft, t: Transition) -> None:
    if work.team.supervisor.plan_cache and work.level.parent is None:
        t.keep_plan_under(_cache_key(work, brief))  # a second plan takes the first out
    facts: dict[str, Any] = {"cached_from": draft.cached_from} if draft.cached_from else {}
    adopt(draft.plan, work.level, brief.graph, facts, t)
