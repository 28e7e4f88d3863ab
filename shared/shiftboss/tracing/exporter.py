"""Hands our spans to OpenTelemetry's SDK, which batches and sends them on a thread of its own.

The provider is ours alone. The global one, and the current span, are left to users' tools.
"""

import os
import socket
import threading
import time
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    set_span_in_context,
)

from shiftboss.tracing.backends import Backend
from shiftboss.tracing.delivery import Delivery
from shiftboss.tracing.spans import Attributes, Span, trace_id

LAST_SECONDS = 1.5  # for the spans that are left when a process ends
BATCH_WITH_TEXT = 32  # spans; servers limit the size of a request


class Exporter:
    def __init__(self, backend: Backend, role: str, *, text: bool) -> None:
        self._dialect, self._ids = backend.dialect, _GivenIds()
        self._provider = TracerProvider(
            ALWAYS_ON, _resource(backend, role), shutdown_on_exit=False, id_generator=self._ids
        )
        most = BATCH_WITH_TEXT if text else None
        processor = BatchSpanProcessor(Delivery(backend), max_export_batch_size=most)
        self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer("shiftboss", version("shiftboss"))
        # The SDK's shutdown takes no time limit, and no thread can be started as Python exits.
        self._closing = threading.Event()
        self._closer = threading.Thread(target=self._close, name="last spans", daemon=True)
        self._closer.start()

    def take(self, span: Span) -> None:
        self._ids.span = span
        span.attributes |= {"shiftboss.job.id": span.job_id, "error.type": span.error}
        made = self._tracer.start_span(
            span.name,
            _beneath(span),
            SpanKind.CLIENT if span.kind == "model" else SpanKind.INTERNAL,
            _given(span.attributes | self._dialect(span)),
            start_time=_nanoseconds(span.start),
        )
        for name, at, attributes in span.events:
            made.add_event(name, attributes, _nanoseconds(at))
        if span.error:
            made.set_status(StatusCode.ERROR, span.error)
        made.end(_nanoseconds(max(span.start, span.end or time.time())))

    def close(self) -> None:
        self._closing.set()
        self._closer.join(LAST_SECONDS)

    def _close(self) -> None:
        self._closing.wait()
        self._provider.shutdown()


class _GivenIds(IdGenerator, threading.local):
    span: Span

    def generate_span_id(self) -> int:
        return self.span.id

    def generate_trace_id(self) -> int:
        return trace_id(self.span.job_id)


def _beneath(span: Span) -> Context:
    if span.parent is None:
        return Context()
    parent = SpanContext(trace_id(span.job_id), span.parent, is_remote=False)
    return set_span_in_context(NonRecordingSpan(parent), Context())


def _resource(backend: Backend, role: str) -> Resource:
    process: Attributes = {
        "service.name": "shiftboss",
        "service.version": version("shiftboss"),
        "host.name": socket.gethostname(),
        "process.pid": os.getpid(),
        "shiftboss.role": role,
    }
    from_variables = OTELResourceDetector().detect().attributes
    return Resource.create({**process, **from_variables, **backend.resource})


def _given(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
