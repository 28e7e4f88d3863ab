"""Metrics of the requests to providers."""

from collections.abc import Iterator, Mapping
from itertools import product

from prometheus_client.core import HistogramMetricFamily, Metric

from shiftboss.core.controls import Controls
from shiftboss.core.series import Series, Total
from shiftboss.llm.types import Fault
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import SUPERVISOR
from shiftboss.store.call_totals import BUCKETS
from shiftboss_orchestrator.metrics.families import PREFIX, Labels, counter, gauge, part_of


def callers(settings: Settings) -> list[Labels]:
    """Each agent with the models that it is likely to call."""
    own = [(name, agent.model) for name, agent in settings.specialists.items()]
    return [*own, *product([SUPERVISOR], settings.models_in_use)]


def of_models(
    settings: Settings, controls: Controls, totals: Mapping[Series, int]
) -> Iterator[Metric]:
    models = settings.models_in_use
    in_flight = part_of(totals, Total.IN_FLIGHT, product(models))
    yield gauge("calls_in_flight", "Requests that await a reply.", ("model",), in_flight)
    yield _durations(models, totals)
    errors = part_of(totals, Total.FAULTS, product(models, Fault))
    yield counter("provider_errors", "Requests that brought no reply.", ("model", "fault"), errors)
    tripped = {model for model, breaker in controls.breakers.items() if breaker.down}
    down: dict[Labels, int] = {(model,): int(model in tripped) for model in models}
    yield gauge("model_down", "1 while calls wait for a probe of the model.", ("model",), down)
    expected = [(*caller, way) for caller in callers(settings) for way in ("input", "output")]
    tokens = part_of(totals, Total.TOKENS, expected)
    labels = "agent", "model", "direction"
    yield counter("tokens", "Tokens that providers reported.", labels, tokens)


def _durations(models: frozenset[str], totals: Mapping[Series, int]) -> Metric:
    meaning = "How long requests took, failed ones included."
    family = HistogramMetricFamily(f"{PREFIX}call_duration_seconds", meaning, labels=["model"])
    timed = part_of(totals, Total.TIMED)
    for model in sorted(models.union(model for model, _ in timed)):
        own = {float(bound): count for (name, bound), count in timed.items() if name == model}
        buckets = [(le, sum(n for bound, n in own.items() if bound <= float(le))) for le in BUCKETS]
        family.add_metric([model], buckets, totals.get((Total.MICROSECONDS, model), 0) / 1e6)
    return family
