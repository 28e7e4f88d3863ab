"""Making a metric from a mapping of its labels' values to numbers."""

from collections.abc import Iterable, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from shiftboss.core.series import Series, Total

PREFIX = "shiftboss_"
Labels = tuple[str, ...]
Values = Mapping[Labels, float]


def gauge(name: str, meaning: str, labels: Labels, values: Values) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=labels), values)


def counter(name: str, meaning: str, labels: Labels, values: Values) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for labels, value in sorted(values.items()):
        family.add_metric([str(label) for label in labels], value)
    return family


def part_of(
    totals: Mapping[Series, int], name: Total, expected: Iterable[Labels] = ()
) -> dict[Labels, int]:
    """What is expected starts at 0, since Prometheus sees no rise in a series' first value."""
    found = {series[1:]: amount for series, amount in totals.items() if series[0] == name}
    return dict.fromkeys(expected, 0) | found
