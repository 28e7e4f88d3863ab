"""A claimed step: what its handler may read, and how its results are committed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from shiftboss.core.answer import Subtask
from shiftboss.core.caps import Cap
from shiftboss.core.graph import Graph
from shiftboss.core.levels import parent_of
from shiftboss.core.money import Cost
from shiftboss.core.states import JobStatus, StepState
from shiftboss.crash_points import reach
from shiftboss.runtime.alerts import log_escalations, post_escalations
from shiftboss.runtime.failing_batches import pause_if_failing
from shiftboss.runtime.interruptions import Park, Superseded
from shiftboss.runtime.services import Services
from shiftboss.runtime.settling import settle
from shiftboss.store import approvals, calls, events, steps, subtasks
from shiftboss.store.calls import Call
from shiftboss.store.claiming import Claim, claim_step, read_request
from shiftboss.store.database import DatabaseDown, patiently
from shiftboss.store.jobs import job_from
from shiftboss.store.steps import Lease, LeaseGone, Step
from shiftboss.store.transition import Transition, transition
from shiftboss.tracing.steps import trace_events

T = TypeVar("T")
Change = Callable[[Transition], None]
Guard = Callable[[Connection], None]  # writes the step's row, if the lease still holds

FIRST_NAP_SECONDS, LONGEST_NAP_SECONDS = 0.05, 2
UNTOLD = "untold events"  # in the journal of a step whose job ended under it


class JobOver(Exception):
    """Undoes a transition that began as if the job still ran."""


class Work:
    """A reply is saved together with whatever the step commits next, to spare a transaction."""

    def __init__(self, services: Services, lease: Lease, claim: Claim) -> None:
        step, job_row, subject = claim
        self._clock_offset: float = job_row.now - time.monotonic()
        self.services = services
        self.lease = lease
        self.step = step
        self.job = job_from(job_row)
        if subject:  # only a step about a subtask has these
            self.subtask, self.extent = subject
        self.request: dict[str, Any] = job_row.request or {}  # see `with_request`
        self._request_bytes: int = job_row.request_bytes
        self.batch_cap: int | None = job_row.batch_cap
        self.level = step.level(services.team(self.job.config_version))
        self.team = self.level.team
        self.budget = self.level.root.budget  # a nested team spends the job's
        self.controls = services.controls(job_row.revision)
        self.naps = step.naps
        self.provider_errors = step.provider_errors
        self.callbacks: list[Step] = []  # made ready by this step, for its chord to send
        self._journal = dict(step.journal)
        self._replaying = False
        self._notes: list[tuple[str, dict[str, Any]]] = list(self._journal.pop(UNTOLD, ()))
        self._unsaved: tuple[Call, list[Cap]] | None = None
        self._in_doubt: Transition | None = None  # its commit has been sent, and not answered

    @staticmethod
    def claim(services: Services, lease: Lease) -> "Work | None":
        def try_once() -> Work | None:  # building the Work may read the database too
            size = services.large_requests.sizes.get(lease.job_id)
            claim = claim_step(services.db, lease, seconds=services.lease_seconds, size=size)
            return Work(services, lease, claim) if claim else None

        return patiently(try_once)

    @contextmanager
    def with_request(self) -> Iterator[None]:
        """A large request does not come with the claim, and is in memory only within this block."""
        if self.request:
            yield
            return
        job = self.job
        with self.services.large_requests.room_for(job.id, job.tenant, self._request_bytes):
            self.request = self.read(read_request)
            try:
                yield
            finally:
                self.request.clear()

    @property
    def now(self) -> float:
        """By the database's clock."""
        return time.monotonic() + self._clock_offset

    @property
    def owed(self) -> Cost:
        """What the last call cost, if it is not saved yet."""
        return self._unsaved[0].cost if self._unsaved else Cost()

    @cached_property
    def graph(self) -> Graph:
        """As it was when first asked for."""
        return self.read(subtasks.read_graph)

    @cached_property
    def inputs(self) -> list[Subtask]:
        """Of the step's subtask."""
        has_any = self.subtask.depends_on or parent_of(self.subtask.id)
        return self.read(subtasks.read_inputs, self.subtask) if has_any else []

    def read(self, query: Callable[..., T], *arguments: Any) -> T:
        """Run one of the store's queries about this job."""

        def try_once() -> T:
            with self.services.db.read() as conn:
                return query(conn, self.job.id, *arguments)

        return patiently(try_once)

    def recall(self, name: str) -> Any:
        """What an earlier run of this step put in the journal under this name, or None."""
        self._replaying = name in self._journal
        return self._journal.get(name)

    def remember(self, name: str, value: Any) -> None:
        self._journal[name] = value

    def forget(self, name: str) -> Any:
        return self._journal.pop(name, None)

    def note(self, type: str, **data: Any) -> None:
        """Add an event. One that follows a replayed entry is on record already."""
        if not self._replaying:
            self._notes.append((type, data))

    def owe(self, call: Call, caps: list[Cap]) -> None:
        """Have a call that has ended saved and settled with the next commit."""
        self._unsaved = (call, caps)

    def checkpoint(self) -> None:
        """Save the last reply now, before anything slow or costly follows it."""
        if self._unsaved:
            self.save()

    def save(self, change: Change | None = None) -> None:
        """Commit the journal as it stands, and go on."""
        self._commit(self._change_step, change)

    def finish(self, change: Change) -> None:
        self._commit(partial(steps.remove, lease=self.lease), change)

    def fail(self, change: Change) -> None:
        self._commit(self._shelve, change)

    def park(self, park: Park, **counters: int) -> None:
        seconds, holdup = park.seconds, park.holdup
        if seconds is None:
            seconds = min(FIRST_NAP_SECONDS * 2 ** min(self.naps, 16), LONGEST_NAP_SECONDS)
            self.naps += 1
        values: dict[str, Any] = {
            "state": StepState.PARKED,
            "lease": None,
            "blocked_on": holdup and holdup.blocked_on,
            "why": holdup and holdup.message,
            "revision": self.controls.revision if holdup and not park.petitions else None,
        } | counters
        self._commit(
            partial(self._change_step, due_at=self.now + seconds, **values),
            partial(approvals.file, step=self.step, petitions=park.petitions)
            if park.petitions
            else None,
        )

    def _change_step(self, conn: Connection, **values: Any) -> None:
        kept = {
            "journal": self._journal,
            "naps": self.naps,
            "provider_errors": self.provider_errors,
        }
        steps.change(conn, self.lease, **kept | values)

    def _shelve(self, conn: Connection, **values: Any) -> None:
        self._change_step(conn, state=StepState.STOPPED, lease=None, **values)

    def _commit(self, guard: Guard, change: Change | None = None) -> None:
        """Commit, settle, then send."""
        committed = patiently(partial(self._write, guard, change))
        self._in_doubt = None
        self._notes.clear()
        if self._unsaved:
            reach("after_save_before_settle")
            (call, caps), self._unsaved = self._unsaved, None
            settle(self.services, call, caps, warn_at=self.budget.warning_threshold)
        if committed is None:
            raise Superseded
        reach("after_settle_before_send")
        self.callbacks += committed.callbacks
        self.services.broker.send(committed.to_send, now=committed.now)
        trace_events(committed.new_events)
        log_escalations(self.services, committed)
        if committed.failed and (batch := self.job.batch):
            with suppress(DatabaseDown):  # the sweeper looks too
                pause_if_failing(self.services.db, self.job.tenant, batch)
        if committed.ended or committed.pending_approvals:
            self.services.broker.wake_admission()

    def _write(self, guard: Guard, change: Change | None) -> Transition | None:
        """None if the step may not go on. Its last call is saved all the same."""

        def opening(conn: Connection) -> None:
            self._save_call(conn)
            guard(conn)

        if self._in_doubt and self._took_effect(self._in_doubt):
            return self._in_doubt
        db = self.services.db
        with suppress(LeaseGone):
            with (
                suppress(JobOver),
                db.transaction() as conn,
                transition(conn, self.job.id, opening) as t,
            ):
                if t.job.status != JobStatus.RUNNING:
                    raise JobOver
                for type, data in self._notes:
                    t.event(type, self.step.subtask_id, **data)
                if change:
                    change(t)
                post_escalations(self.services, t)
                self._in_doubt = t
                return t
            # No resume can start the job meanwhile: admission waits for its running steps.
            with db.transaction() as conn, transition(conn, self.job.id, self._save_call):
                self._shelve(conn, journal=self._journal | {UNTOLD: self._notes})
            return None
        with db.write() as conn:
            self._save_call(conn)
        return None

    def _took_effect(self, earlier: Transition) -> bool:
        """Its events tell. A change that has none is safe to make again."""
        if not earlier.new_events:
            return False
        with self.services.db.transaction() as conn, transition(conn, self.job.id):
            return events.was_written(conn, earlier.new_events[0])

    def _save_call(self, conn: Connection) -> None:
        if self._unsaved:
            calls.save(conn, self._unsaved[0])
