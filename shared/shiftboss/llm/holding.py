"""Getting a call's worst case held in the ledger, and recorded in SQL, before it is sent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from shiftboss.core.caps import Cap, OwnCap, batch_caps, own_caps
from shiftboss.core.controls import Overrun
from shiftboss.core.fit import Exhausted, Quote, largest_fit
from shiftboss.core.money import Cost
from shiftboss.core.states import CallState
from shiftboss.core.targets import EVERYTHING, target
from shiftboss.crash_points import reach
from shiftboss.ids import inner_id
from shiftboss.ledger.ledger import Aside, Held, Refused, Unopened
from shiftboss.ledger.upkeep import hold_of, open_batch
from shiftboss.llm.question import Question
from shiftboss.runtime.alerts import alert_exhausted
from shiftboss.runtime.interruptions import Park, StepFailed
from shiftboss.runtime.work import Work
from shiftboss.store import calls
from shiftboss.store.calls import Call
from shiftboss.store.database import patiently

NO_OVERRUN = Overrun()
RECHECK_SHARED_CAP_SECONDS = 60  # late usage can give a little back


@dataclass(frozen=True)
class Ticket:
    """Leave to send one request."""

    call: Call
    output_limit: int
    caps: list[Cap]


def most_billed(work: Work, model: str, input_tokens: int, output_tokens: int) -> tuple[int, int]:
    overrun = work.controls.overruns.get(model, NO_OVERRUN)
    return input_tokens + overrun.extra_input_tokens, math.ceil(
        output_tokens * overrun.output_factor
    )


def worst_case(work: Work, model: str, input_tokens: int, output_tokens: int) -> Cost:
    tokens = most_billed(work, model, input_tokens, output_tokens)
    return Cost(work.services.models.price(model).worst(*tokens), sum(tokens))


def take_ticket(
    work: Work, question: Question, model: str, input_tokens: int, wanted: int
) -> Ticket:
    """Hold and record, with a smaller output limit if need be; or else park, or fail."""
    time = work.now
    caps = _caps(work, question.agent, time)
    quote = partial(_quote, work, question, model, input_tokens)
    limit, rivals = wanted, question.margins and question.margins.defer_to
    defer_to: Sequence[str] | None = None if rivals else ()  # all, until that proves too many
    while True:
        call = _new_call(work, question, model, input_tokens, limit, time)
        ceiling = quote(limit).ceiling
        ceilings = {cap.scope: ceiling(cap) for cap in caps}
        aside = _aside(work, question, limit, defer_to)
        match work.services.ledger.hold(hold_of(call), ceilings, aside):
            case Held(epoch):
                reach("after_hold_before_record")
                _record(work, call, epoch)
                return Ticket(call, limit, caps)
            case Refused() if rivals and defer_to is None:
                defer_to = rivals()
            case Refused(spent):
                fit = largest_fit(quote, limit, caps, spent)
                if isinstance(fit, Exhausted):
                    raise _out_of_money(work, fit, time)
                if fit == limit:
                    raise Park  # only calls in flight are in the way
                limit = fit
            case Unopened() as account:
                patiently(partial(open_batch, work.services.db, work.services.ledger, account))
            case _:
                raise Park  # a supervisor is about to rebuild the ledger


def _caps(work: Work, agent: str, time: float) -> list[Cap]:
    job, budget = work.job, work.budget
    carried = {name: Cost(*amount) for name, amount in job.carried.items()}
    own = own_caps(
        job.id,
        job.round,
        agent,
        limit=job.cap(budget),
        share=budget.per_agent_cap_pct,
        carried=carried,
    )
    targets = (EVERYTHING, target(agent=agent), target(tenant=job.tenant))
    shared = work.services.shared_caps(work.controls, time, targets)
    return [*own, *shared, *batch_caps(job.tenant, job.batch, work.batch_cap)]


def _quote(work: Work, question: Question, model: str, input_tokens: int, limit: int) -> Quote:
    margins = question.margins
    spare = margins.reserve + margins.aside(limit) if margins else Cost()
    return Quote(worst_case(work, model, input_tokens, limit), spare)


def _aside(
    work: Work, question: Question, limit: int, defer_to: Sequence[str] | None
) -> Aside | None:
    margins, subtask_id = question.margins, work.step.subtask_id
    return Aside(subtask_id, margins.aside(limit), defer_to) if margins and subtask_id else None


def _new_call(
    work: Work, question: Question, model: str, input_tokens: int, limit: int, time: float
) -> Call:
    job = work.job
    most_input, most_output = most_billed(work, model, input_tokens, limit)
    return Call(
        id=inner_id(),
        job_id=job.id,
        round=job.round,
        lease=work.lease.token,
        tenant=job.tenant,
        team=job.team,
        batch=job.batch,
        role=question.role,
        agent=question.agent,
        model=model,
        subtask_id=work.step.subtask_id,
        attempt=work.step.attempt,
        state=CallState.OPEN,
        input_tokens=most_input,
        output_tokens=most_output,
        micro_usd=work.services.models.price(model).worst(most_input, most_output),
        held_at=time,
    )


def _record(work: Work, call: Call, epoch: int) -> None:
    def try_once() -> bool:
        with work.services.db.write() as conn:
            return calls.record(
                conn, call, work.lease, epoch=epoch, revision=work.controls.revision
            )

    if not patiently(try_once):
        work.owe(call.freed(), [])
        raise Park  # something has changed under this step, so it must look again


def _out_of_money(work: Work, exhausted: Exhausted, time: float) -> StepFailed | Park:
    cap = exhausted.cap
    patiently(partial(alert_exhausted, work.services, cap, work.job.id))
    if isinstance(cap, OwnCap):
        return StepFailed(cap.reason(in_tokens=exhausted.in_tokens))
    period_left = cap.period.around(time).end - time if cap.period else math.inf
    return Park(min(period_left, RECHECK_SHARED_CAP_SECONDS), cap.holdup)
