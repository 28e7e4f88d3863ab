"""Hands our spans to OpenTelemetry's SDK, which batches them and sends them as OTLP over HTTP.

The provider is ours alone. The global one, and the current span, are left to users' tools.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

import requests
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    set_span_in_context,
)

from shiftboss.telemetry.spans import Attributes, Span, trace_id

log = logging.getLogger(__name__)
FLUSH_SECONDS = 1.5  # for the spans that are left when a process ends
BATCH_WITH_TEXT = 32  # spans; servers limit the size of a request
PLAIN_HEADERS = ("content-type", "content-length", "content-encoding", "user-agent")

# The library logs each failure, with URLs and headers. Users' own exporters may go on doing so.
_exporting = ContextVar("our export", default=False)
logging.getLogger(trace_exporter.__name__).addFilter(lambda _: not _exporting.get())


class Exporter:
    def __init__(
        self,
        sender: SpanExporter,
        attributes: Callable[[Span], Attributes],
        resource: Attributes,
        role: str,
        *,
        text: bool,
    ) -> None:
        """`attributes` and `resource` are what the back end reads beside our own."""
        self._attributes, self._ids = attributes, _GivenIds()
        self._provider = TracerProvider(
            ALWAYS_ON, _resource(resource, role), shutdown_on_exit=False, id_generator=self._ids
        )
        most = BATCH_WITH_TEXT if text else None
        processor = BatchSpanProcessor(sender, max_export_batch_size=most)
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
            _parent_context(span),
            SpanKind.CLIENT if span.kind == "model" else SpanKind.INTERNAL,
            _without_none(span.attributes | self._attributes(span)),
            start_time=_nanoseconds(span.start),
        )
        for name, at, attributes in span.events:
            made.add_event(name, attributes, _nanoseconds(at))
        if span.error:
            made.set_status(StatusCode.ERROR, span.error)
        made.end(_nanoseconds(max(span.start, span.end or time.time())))

    def close(self) -> None:
        self._closing.set()
        self._closer.join(FLUSH_SECONDS)

    def _close(self) -> None:
        self._closing.wait()
        self._provider.shutdown()


class _GivenIds(IdGenerator, threading.local):
    span: Span

    def generate_span_id(self) -> int:
        return self.span.id

    def generate_trace_id(self) -> int:
        return trace_id(self.span.job_id)


def _parent_context(span: Span) -> Context:
    if span.parent is None:
        return Context()
    parent = SpanContext(trace_id(span.job_id), span.parent, is_remote=False)
    return set_span_in_context(NonRecordingSpan(parent), Context())


def _resource(of_backend: Attributes, role: str) -> Resource:
    process: Attributes = {
        "service.name": "shiftboss",
        "service.version": version("shiftboss"),
        "host.name": socket.gethostname(),
        "process.pid": os.getpid(),
        "shiftboss.role": role,
    }
    from_variables = OTELResourceDetector().detect().attributes
    return Resource.create({**process, **from_variables, **of_backend})


def _without_none(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)


class Sender(SpanExporter):
    """Sends only the back end's own headers, and logs one line for an outage."""

    def __init__(self, url: str, headers: dict[str, str] | None, *, shown_as: str) -> None:
        self._address, self._session = shown_as, _Session(headers)
        self._otlp = trace_exporter.OTLPSpanExporter(url, session=self._session)
        self._problem: str | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._session.status = None
        token = _exporting.set(True)
        try:
            return self._otlp.export(spans)
        finally:
            _exporting.reset(token)
            self._report(_problem(self._session.status))

    def shutdown(self) -> None:
        self._session.close()

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("Spans are being dropped: %s %s", self._address, problem)
        elif self._problem and not problem:
            log.info("%s takes spans again.", self._address)
        self._problem = problem


def _problem(status: int | None) -> str | None:
    if status is None:
        return "does not answer. Check that it runs, and check its address."
    if status in (401, 403):
        return f"refuses the key (status {status}). Check the key, and the region's address."
    if status >= 300:
        return f"answers with status {status}. Check that it takes OTLP over HTTP at this address."
    return None


class _Session(requests.Session):
    def __init__(self, headers: dict[str, str] | None) -> None:
        super().__init__()
        self._own = headers
        self.status: int | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if self._own is not None:
            for name in [name for name in request.headers if name.lower() not in PLAIN_HEADERS]:
                del request.headers[name]
            request.headers.update(self._own)
        # Older exporters follow redirects, and the key would go along to any host.
        response = super().send(request, **options | {"allow_redirects": False})
        self.status = response.status_code
        return response
