"""An OTLP receiver on loopback, which reads the spans that it is sent."""

from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.receiver import Receiver
from tests.support.waiting import wait_for

PROMPTLY = {"OTEL_BSP_SCHEDULE_DELAY": "50"}
ONLY_AT_EXIT = {"OTEL_BSP_SCHEDULE_DELAY": "3600000"}


@dataclass(frozen=True)
class Received:
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    error: str
    attributes: dict
    events: dict
    resource: dict

    def __getitem__(self, name):
        return self.attributes[name]


class Collector(Receiver):
    def spans(self, job_id, name=""):
        """Those of the job's trace whose names begin so."""
        return [
            _read(span, process.resource)
            for delivery in list(self.deliveries)
            for process in ExportTraceServiceRequest.FromString(delivery.body).resource_spans
            for scope in process.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == job_id.zfill(32) and span.name.startswith(name)
        ]

    def wait(self, job_id, name):
        return wait_for(lambda: self.spans(job_id, name), f"a span named {name}", 90)

    @property
    def everything(self):
        return b"".join(delivery.body for delivery in self.deliveries)


def assert_one_tree(spans):
    ids = {span.id for span in spans}
    assert len(ids) == len(spans)
    assert [span.name for span in spans if not span.parent] == ["job"]
    assert {span.parent for span in spans if span.parent} <= ids


def _read(span, resource):
    return Received(
        span.name,
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.status.message,
        _values(span.attributes),
        {event.name: _values(event.attributes) for event in span.events},
        _values(resource.attributes),
    )


def _values(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}
