"""One arm's own database and fleet, which no other fleet shares."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from sqlalchemy import select

from shiftboss.core.states import UNFINISHED
from shiftboss.core.targets import DEFAULT
from shiftboss.documents import Job, Trace
from shiftboss.errors import Conflict
from shiftboss.folders import prepare_data_dir
from shiftboss.inputs import JobRequest
from shiftboss.locks import try_lock
from shiftboss.store import intake, tables, views
from shiftboss.store.database import Database
from shiftboss.tracing.setup import start_tracing
from shiftboss_ops.children import Child, Role, children
from shiftboss_ops.cli.terminal import say
from shiftboss_ops.evaluation.arms import Arm, digest
from shiftboss_ops.one_task import keep_alive, lasting_holdup
from shiftboss_ops.startup import prepared_database, storage
from shiftboss_orchestrator import steering, submitting


class Bench:
    def __init__(self, arm: Arm, db: Database) -> None:
        self.arm, self.db = arm, db
        self._fleet = ExitStack()
        self._children: list[Child] = []

    def keyed(self, asked: Iterable[JobRequest]) -> Iterator[JobRequest]:
        """A row that comes twice is two jobs."""
        seen: Counter[str] = Counter()
        for request in map(self.arm.request, asked):
            row = digest(request.model_dump(mode="json", exclude_defaults=True))
            seen[row] += 1
            key = f"{self.arm.version}-{row}-{seen[row]}"
            yield request.model_copy(update={"idempotency_key": key})

    def find(self, request: JobRequest) -> str | None:
        with self.db.read() as conn:
            found = intake.by_key(conn, request.tenant or DEFAULT, [request.idempotency_key or ""])
        return next((row.id for row in found.values()), None)

    def submit(self, request: JobRequest) -> str:
        return submitting.submit(self.db, self.arm.settings, request, request.tenant or DEFAULT).id

    def read(self, id: str) -> tuple[Job, Trace]:
        with self.db.snapshot() as conn:
            return views.read_job(conn, id), views.read_trace(conn, id)

    def resume(self, id: str) -> None:
        with self.db.transaction() as conn:
            steering.resume(conn, id, None)

    def cancel(self, id: str) -> None:
        start_tracing(self.arm.settings, "eval")
        steering.cancel(self.db, id)

    def cancel_all_but(self, wanted: Collection[str | None]) -> None:
        """What an interrupted run of other rows has left would be paid for and never reported."""
        unfinished = select(tables.jobs.c.id).where(tables.jobs.c.status.in_(UNFINISHED))
        with self.db.read() as conn:
            strays = set(conn.scalars(unfinished)).difference(wanted)
        for id in strays:
            self.cancel(id)

    def holdup(self, job: Job, trace: Trace) -> str | None:
        with self.db.snapshot() as conn:
            holdup = lasting_holdup(conn, job, trace)
        return holdup.message if holdup else None

    def start(self, hurry: Callable[[], bool]) -> None:
        settings = self._fleet.enter_context(storage(self.arm.settings, create=True))
        roles = [Role("supervisor"), Role("worker")]
        self._children = self._fleet.enter_context(
            children(settings, roles, hurry=hurry, relay=say)
        )

    def tend(self) -> None:
        keep_alive(self._children)

    def stop(self) -> None:
        self._fleet.close()


@contextmanager
def open_bench(arm: Arm) -> Iterator[Bench]:
    prepare_data_dir(arm.folder.parent.parent)
    with (prepare_data_dir(arm.folder) / "eval.lock").open("w") as lock:
        if not try_lock(lock):
            raise Conflict(
                f"Another `shiftboss eval` is running the same settings ({arm.name}). "
                "Wait for it to end, or stop it."
            )
        with closing(prepared_database(arm.settings, create=True)) as db:
            yield Bench(arm, db)
