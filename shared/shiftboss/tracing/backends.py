"""Where each `trace_backend` takes spans, by the variables that its own libraries read."""

import os
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from shiftboss.errors import ConfigError
from shiftboss.extras import how_to_install
from shiftboss.settings.addresses import HTTP, url_problem
from shiftboss.settings.schema import Observability
from shiftboss.tracing import dialects
from shiftboss.tracing.spans import Attributes, Span

TRACES = "/v1/traces"
PROJECT = "shiftboss"
_EXTRA = ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")


@dataclass(frozen=True)
class Backend:
    url: str = field(repr=False)
    # None leaves them to OTEL_EXPORTER_OTLP_HEADERS, whose keys are for no other back end.
    headers: dict[str, str] | None = field(default=None, repr=False)
    dialect: Callable[[Span], Attributes] = lambda _: {}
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
    return Backend(_with_path(base, f"/otel{TRACES}"), headers, dialects.langsmith)


def _langfuse(endpoint: str | None) -> Backend:
    base = endpoint or _address("LANGFUSE_BASE_URL") or _address("LANGFUSE_HOST")
    login = f"{_key('LANGFUSE_PUBLIC_KEY')}:{_key('LANGFUSE_SECRET_KEY')}"
    headers = {
        "Authorization": f"Basic {b64encode(login.encode()).decode()}",
        "x-langfuse-ingestion-version": "4",
    }
    url = _with_path(base or "https://cloud.langfuse.com", f"/api/public/otel{TRACES}")
    return Backend(url, headers, dialects.langfuse)


def _phoenix(endpoint: str | None) -> Backend:
    base = endpoint or _address("PHOENIX_COLLECTOR_ENDPOINT") or "http://localhost:6006"
    hosted = (urlsplit(base).hostname or "").endswith(".arize.com")
    key = (_key if hosted else _header)("PHOENIX_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    resource = {"openinference.project.name": _variable("PHOENIX_PROJECT_NAME") or PROJECT}
    return Backend(_with_path(base, TRACES), headers, dialects.phoenix, resource)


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
