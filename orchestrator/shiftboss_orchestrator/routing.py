"""Stepwise mode: the supervisor picks one specialist at a time. Each turn is a plan of one."""

from collections.abc import Sequence
from functools import partial
from itertools import count

from shiftboss.core.approvals import Choice
from shiftboss.core.plan import PlannedSubtask
from shiftboss.core.states import Reason
from shiftboss.core.turns import BadTurn, read_turn, route_schema
from shiftboss.llm.call import call_model
from shiftboss.llm.types import Request, Schema
from shiftboss.runtime.work import Change, Work
from shiftboss.store.progress import stop_planning
from shiftboss_orchestrator.adopting import adopt, review
from shiftboss_orchestrator.briefing import Briefing, agents_on_offer, supervisor_request

MOST_ASKS = 2
LATEST_CHARACTERS, EARLIER_CHARACTERS = 4000, 600  # of a turn's output on the scratchpad


def route(work: Work, brief: Briefing) -> Change:
    def stop(reason: Reason) -> Change:
        return partial(stop_planning, level=work.level, reason=reason)

    wishes: list[str] = []
    for draft in count():
        try:
            turn = _next_turn(work, brief, draft, wishes)
        except BadTurn as error:
            return stop(error.reason)
        ruling = review(work, draft, turn)
        if ruling.decision == Choice.APPROVE:
            break
        if ruling.decision == Choice.DENY:
            return stop(ruling.denial("the next turn"))
        wishes = [f"A person refused a turn for {turn[0].agent}. {ruling.feedback or ''}"]
    return partial(adopt, turn, work.level, brief.graph, {})


def _next_turn(work: Work, brief: Briefing, draft: int, wishes: list[str]) -> list[PlannedSubtask]:
    """Empty once the supervisor says FINISH."""
    turns, faults = work.level.all_of(brief.subtasks), list[str]()
    for number in count(1):
        reply = call_model(
            work, f"route {draft}.{number}", _request(work, brief, [*wishes, *faults])
        )
        try:
            turn = read_turn("" if reply.cut_off else reply.text, work.level, turns)
            break
        except BadTurn as error:
            work.note("plan_rejected", reply=reply.text, faults=[error.fault])
            if number == MOST_ASKS or error.final:
                raise
            faults = [error.fault]
    return [turn] if turn else []


def _request(work: Work, brief: Briefing, faults: Sequence[str]) -> Request:
    agents = agents_on_offer(work, brief)
    return supervisor_request(
        work,
        brief,
        "route",
        Schema("route", route_schema([agent.name for agent in agents])),
        agents=agents,
        turns=work.level.all_of(brief.subtasks),
        faults=faults,
        latest=LATEST_CHARACTERS,
        earlier=EARLIER_CHARACTERS,
    )
