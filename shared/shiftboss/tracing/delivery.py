"""OTLP over HTTP, with only the back end's own headers, and one line in the log for an outage."""

import logging
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from shiftboss.tracing.backends import Backend

log = logging.getLogger(__name__)
PLAIN_HEADERS = ("content-type", "content-length", "content-encoding", "user-agent")

# The library logs each failure, with URLs and headers. Users' own exporters may go on doing so.
_ours = ContextVar("our export", default=False)
logging.getLogger(trace_exporter.__name__).addFilter(lambda _: not _ours.get())


class Delivery(SpanExporter):
    def __init__(self, backend: Backend) -> None:
        self._address, self._session = backend.address, _Session(backend.headers)
        self._otlp = trace_exporter.OTLPSpanExporter(backend.url, session=self._session)
        self._trouble: str | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._session.status = None
        token = _ours.set(True)
        try:
            return self._otlp.export(spans)
        finally:
            _ours.reset(token)
            self._report(_trouble(self._session.status))

    def shutdown(self) -> None:
        self._session.close()

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("Spans are being dropped: %s %s", self._address, trouble)
        elif self._trouble and not trouble:
            log.info("%s takes spans again.", self._address)
        self._trouble = trouble


def _trouble(status: int | None) -> str | None:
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
