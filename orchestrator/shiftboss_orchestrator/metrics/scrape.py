"""One scrape. No process counts anything in memory, so any of them gives the same figures."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from shiftboss.settings.schema import Settings
from shiftboss.store import fleet, totals
from shiftboss.store.database import Database
from shiftboss_orchestrator.metrics import models, money, work

MEDIA_TYPE = "text/plain; version=0.0.4"


class Snapshot(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def scrape(db: Database, settings: Settings, *, redis_up: bool) -> bytes:
    with db.snapshot() as conn:
        snapshot = Snapshot(list(_read(conn, settings, redis_up=redis_up)))
    registry = CollectorRegistry()
    registry.register(snapshot)
    return generate_latest(registry)


def _read(conn: Connection, settings: Settings, *, redis_up: bool) -> Iterator[Metric]:
    state = fleet.read_state(conn)
    counted = totals.read(conn, now=state.now)
    yield from work.of_jobs(conn, counted)
    yield from work.of_queues(conn, settings)
    yield from work.of_attempts(settings, counted)
    yield from work.of_people(conn, state)
    yield from work.of_faults(counted, redis_up=redis_up)
    yield from models.of_models(settings, state.controls, counted)
    if settings.observability.emit_cost_metrics:
        yield from money.of_spend(settings, counted)
        yield from money.of_budgets(settings, state, counted)
