"""Replacing a saved call's hold with its cost, and warning of each cap that it brings near."""

from contextlib import suppress
from functools import partial

from redis import RedisError

from shiftboss.core.caps import Cap
from shiftboss.core.fit import crossed
from shiftboss.runtime.alerts import warn
from shiftboss.runtime.services import Services
from shiftboss.store.calls import Call
from shiftboss.store.database import patiently


def settle(services: Services, call: Call, caps: list[Cap], *, warn_at: float) -> None:
    with suppress(RedisError):  # the sweeper settles it from the saved row
        moved = services.ledger.settle(call.id, call.cost, watch=[cap.scope for cap in caps])
        for cap in caps:
            if cap.scope in moved and crossed(cap, *moved[cap.scope], threshold=warn_at):
                patiently(partial(warn, services, cap, call.job_id, warn_at))
