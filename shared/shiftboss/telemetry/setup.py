"""Starts and stops this process's tracing, with the back end that `trace_backend` names.

OpenTelemetry is an extra, so `exporter` is imported only once there is a back end.
"""

import atexit
import json
import logging
import os
from base64 import b64encode
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from shiftboss.errors import ConfigError, how_to_install
from shiftboss.settings.schema import Observability, Settings
from shiftboss.settings.urls import HTTP, url_problem
from shiftboss.telemetry.spans import Attributes, Span, sink

TRACES = "/v1/traces"
PROJECT = "shiftboss"
_EXTRA = ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")

log = logging.getLogger(__name__)
_started = ExitStack()
_current: list[Observability] = []  # one, while it is started


def with_usable_backend(settings: Settings) -> Settings:
    """Leave out one that cannot be used, with a warning that child processes need not repeat."""
    try:
        find_backend(settings.observability)
    except ConfigError as error:
        _warn_left_out(settings, str(error))
        untraced = settings.observability.model_copy(update={"trace_backend": None})
        return settings.model_copy(update={"observability": untraced})
    return settings


def start_tracing(settings: Settings, role: str) -> None:
    """For any process that runs steps or ends jobs. Other settings replace those in force."""
    if settings.observability in _current:
        return
    stop_tracing()
    _current.append(settings.observability)
    if (backend := find_backend(with_usable_backend(settings).observability)) is None:
        return
    from shiftboss.telemetry.exporter import Exporter, Sender

    text = settings.observability.trace_text
    try:
        sender = Sender(backend.url, backend.headers, shown_as=backend.address)
        exporter = Exporter(sender, backend.attributes, backend.resource, role, text=text)
    except (ValueError, RuntimeError):
        _warn_left_out(settings, "OpenTelemetry refuses one of the OTEL_ variables. Check them.")
        return
    sink.open(exporter.take, text=text)
    atexit.register(stop_tracing)
    _started.callback(exporter.close)
    _started.callback(sink.shut)


def stop_tracing() -> None:
    """Send what is left, within a short time. Call it before `os._exit`."""
    _current.clear()
    _started.close()


def _warn_left_out(settings: Settings, why: str) -> None:
    log.warning("The trace back end %s is left out. %s", settings.observability.trace_backend, why)


# Where each back end takes spans, by the variables that its own libraries read


@dataclass(frozen=True)
class Backend:
    url: str = field(repr=False)
    # None leaves them to OTEL_EXPORTER_OTLP_HEADERS, whose keys are for no other back end.
    headers: dict[str, str] | None = field(default=None, repr=False)
    attributes: Callable[[Span], Attributes] = lambda _: {}
    resource: dict[str, str] = field(default_factory=dict)

    @property
    def address(self) -> str:
        """Safe to show. Any other part of the URL may hold a key."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def find_backend(settings: Observability) -> Backend | None:
    """Raises a ConfigError that says why the chosen one cannot be used."""
    if settings.trace_backend is None:
        return None
    backend = _PRESETS[settings.trace_backend](settings.trace_endpoint)
    if not all(map(_is_installed, _EXTRA)):
        raise ConfigError(f"It needs OpenTelemetry. {how_to_install('otel')}")
    return backend


def _otlp(endpoint: str | None) -> Backend:
    whole = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
    if not endpoint and (url := _address(whole)):
        return Backend(url)
    base = endpoint or _address("OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318"
    return Backend(_with_path(base, TRACES))


def _langsmith(endpoint: str | None) -> Backend:
    base = endpoint or _address("LANGSMITH_ENDPOINT") or "https://api.smith.langchain.com"
    headers = {
        "x-api-key": _key("LANGSMITH_API_KEY"),
        "Langsmith-Project": _header("LANGSMITH_PROJECT") or PROJECT,
    }
    return Backend(_with_path(base, f"/otel{TRACES}"), headers, _langsmith_attributes)


def _langfuse(endpoint: str | None) -> Backend:
    base = endpoint or _address("LANGFUSE_BASE_URL") or _address("LANGFUSE_HOST")
    login = f"{_key('LANGFUSE_PUBLIC_KEY')}:{_key('LANGFUSE_SECRET_KEY')}"
    headers = {
        "Authorization": f"Basic {b64encode(login.encode()).decode()}",
        "x-langfuse-ingestion-version": "4",
    }
    url = _with_path(base or "https://cloud.langfuse.com", f"/api/public/otel{TRACES}")
    return Backend(url, headers, _langfuse_attributes)


def _phoenix(endpoint: str | None) -> Backend:
    base = endpoint or _address("PHOENIX_COLLECTOR_ENDPOINT") or "http://localhost:6006"
    hosted = (urlsplit(base).hostname or "").endswith(".arize.com")
    key = (_key if hosted else _header)("PHOENIX_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    resource = {"openinference.project.name": _variable("PHOENIX_PROJECT_NAME") or PROJECT}
    return Backend(_with_path(base, TRACES), headers, _phoenix_attributes, resource)


_PRESETS = {"otlp": _otlp, "langsmith": _langsmith, "langfuse": _langfuse, "phoenix": _phoenix}


def _with_path(base: str, path: str) -> str:
    """People write the server's address, the whole URL, or something in between."""
    url = urlsplit(base)
    given = url.path.rstrip("/")
    if not given.endswith(TRACES):
        given = given.removesuffix(path.removesuffix(TRACES)) + path
    return url._replace(path=given).geturl()


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _address(name: str) -> str:
    if (url := _variable(name)) and (problem := url_problem(url, HTTP)):
        raise ConfigError(f"The environment variable {name} {problem}")
    return url


def _header(name: str) -> str:
    value = _variable(name)
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(f"{name} holds characters that a header cannot carry. Correct it.")
    return value


def _key(name: str) -> str:
    if key := _header(name):
        return key
    raise ConfigError(f"It needs a key. Set the environment variable {name}.")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False


# The attributes that each back end reads, beside those of the GenAI conventions


def _langsmith_attributes(span: Span) -> Attributes:
    """It shows only the attributes that it knows, and metadata."""
    return _as_metadata(span, "langsmith.metadata.") | {
        "langsmith.span.kind": {"model": "llm", "tool": "tool"}.get(span.kind, "chain"),
        "gen_ai.system": span.attributes.get("gen_ai.provider.name"),
        "gen_ai.usage.total_tokens": _total_tokens(span),
        "input.value": span.input,
        "output.value": span.output,
    }


def _langfuse_attributes(span: Span) -> Attributes:
    cost = span.attributes.get("shiftboss.cost_usd")
    kinds = {"model": "generation", "tool": "tool", "agent": "agent"}
    return _as_metadata(span, "langfuse.observation.metadata.") | {
        "langfuse.observation.type": kinds.get(span.kind, "span"),
        "langfuse.observation.cost_details": None if cost is None else json.dumps({"total": cost}),
        "langfuse.observation.input": span.input,
        "langfuse.observation.output": span.output,
    }


def _phoenix_attributes(span: Span) -> Attributes:
    """The OpenInference conventions."""
    given, kinds = span.attributes.get, {"model": "LLM", "tool": "TOOL", "agent": "AGENT"}
    return {
        "openinference.span.kind": kinds.get(span.kind, "CHAIN"),
        "llm.provider": given("gen_ai.provider.name"),
        "llm.model_name": given("gen_ai.response.model") or given("gen_ai.request.model"),
        "llm.token_count.prompt": given("gen_ai.usage.input_tokens"),
        "llm.token_count.completion": given("gen_ai.usage.output_tokens"),
        "llm.token_count.total": _total_tokens(span),
        "llm.cost.total": given("shiftboss.cost_usd"),
        "tool.name": given("gen_ai.tool.name"),
        "input.value": span.input,
        "output.value": span.output,
    }


def _as_metadata(span: Span, prefix: str) -> Attributes:
    """Our own attributes under another prefix, with flat names and without the texts."""
    return {
        prefix + name.removeprefix("shiftboss.").replace(".", "_"): value
        for name, value in span.attributes.items()
        if name.startswith("shiftboss.") and not name.endswith((".task", ".answer"))
    }


def _total_tokens(span: Span) -> int | None:
    counts = [span.attributes.get(f"gen_ai.usage.{way}_tokens") for way in ("input", "output")]
    return None if None in counts else sum(filter(None, counts))
