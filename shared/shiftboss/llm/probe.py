"""Small requests of our own, which belong to no job. They are held and billed like any other."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from redis import RedisError

from shiftboss.budget.ledger import Held, hold_of
from shiftboss.engine.controls import Controls
from shiftboss.llm.caller import CallingStep, CallServices
from shiftboss.llm.context import most_tokens
from shiftboss.llm.models import HostedModel
from shiftboss.llm.types import PROBE_PROMPT, ErrorKind, Failure, Payload, Reply
from shiftboss.settings.team import SUPERVISOR
from shiftboss.states import Blocker, Holdup
from shiftboss.store import calls, fleet
from shiftboss.store.calls import Call
from shiftboss.store.database import patiently, patiently_on
from shiftboss.util.names import DEFAULT, EVERYTHING, target

NO_JOB = ""
NO_ROOM = Holdup(Blocker.BUDGET, "The fleet's caps leave no room for it.")
PROBE_TOKENS, PROBE_SECONDS = 16, 60  # the Responses API takes no lower limit
ROOMY_PROBE_TOKENS = 4000
# So that no tenant pays for probes, or can stop them by its cap.
PROBING_TENANT = "shiftboss-probes"
MOST_FORMS = 4  # of a probe that a server refuses at no cost, while it teaches us its quirks


def check_model(
    work: CallingStep, model: str, *, since: float, tries: int
) -> Failure | Holdup | None:
    """None if the model has answered a request sent after `since`, on the monotonic clock.

    If it has answered none, it is probed. Then this is the error of the last of `tries` probes, or
    what keeps a probe from being sent. Steps that ask together share one probe.
    """
    hosted = work.services.models.get(model)
    health = hosted.health
    with health.probing:
        if health.answered_at >= since:
            return None
        if health.failure and health.failed_at >= since:
            return health.failure
        outcome = _ask(work, model, PROBE_TOKENS, tries)
        if isinstance(outcome, Failure) and outcome.fault == ErrorKind.BAD_REQUEST:
            room = hosted.reasoning_room(None, work.controls)  # some servers refuse so low a limit
            outcome = _ask(work, model, ROOMY_PROBE_TOKENS + room, 1)
        if isinstance(outcome, Failure):
            health.failure, health.failed_at = outcome, time.monotonic()
        return None if isinstance(outcome, Reply) else outcome


def _ask(work: CallingStep, model: str, limit: int, tries: int) -> Reply | Failure | Holdup:
    payload = Payload(model, [{"role": "user", "content": PROBE_PROMPT}], limit)
    send = partial(probe, work.services, payload, seconds=PROBE_SECONDS, asker=work.lease.token)
    for _ in range(tries + MOST_FORMS):
        outcome = patiently(send)
        if not isinstance(outcome, Failure) or outcome.retry_after:
            break
        if not outcome.needs_another_form:
            tries -= 1
        if not tries:
            break
    return outcome


def probe(
    services: CallServices, payload: Payload, *, seconds: float, asker: str = ""
) -> Reply | Failure | Holdup:
    """It counts as the supervisor's spend, under the fleet's caps, and a pause stops it.

    `asker` is the lease of the step that asks. There may be none to keep a hold alive, so it is
    recorded first and held afterwards.
    """
    with services.db.read() as conn:
        state = fleet.read_state(conn)
    if pause := state.controls.pause_of(target(model=payload.model)):
        return pause
    model = services.models.get(payload.model)
    size = most_tokens(payload.messages, payload.schema, payload.tools)
    worst = model.worst_case(size, payload.max_output_tokens + model.past_the_limit, state.controls)
    call = model.open_call(
        size,
        worst,
        state.controls,
        job_id=NO_JOB,
        round=0,
        lease=asker,
        tenant=PROBING_TENANT if asker else DEFAULT,
        team=DEFAULT,
        batch=None,
        role="probe",
        agent=SUPERVISOR,
        subtask_id=None,
        attempt=None,
        held_at=state.now,
    )
    targets = EVERYTHING, target(agent=call.agent), target(tenant=call.tenant)
    caps = services.shared_caps(state.controls, state.now, targets)
    with services.db.write() as conn:
        calls.add(conn, call)
    charged = call.freed()
    try:
        held = services.ledger.hold(hold_of(call), {cap.scope: cap.room for cap in caps})
        if not isinstance(held, Held):
            return NO_ROOM
        charged = _if_unanswered(model, call, payload, state.controls)
        outcome, charged = model.send(payload, charged, state.controls, seconds=seconds)
        return outcome
    finally:
        patiently_on(services.db.write, calls.save, charged)
        with suppress(RedisError):  # the sweeper settles it from the saved row
            services.ledger.settle(charged.id, charged.cost)


def _if_unanswered(model: HostedModel, held: Call, payload: Payload, controls: Controls) -> Call:
    """So small a request needs little thought. At its full hold, an outage would drain the caps."""
    if not model.past_the_limit:
        return held.unconfirmed()
    output = min(held.output_tokens, payload.max_output_tokens + ROOMY_PROBE_TOKENS)
    cost = model.highest_cost(held.input_tokens, output, controls)
    return replace(held.unconfirmed(), output_tokens=output, micro_usd=cost)
