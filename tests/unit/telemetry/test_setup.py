"""Choosing a trace back end, and the forms of a log line. Nothing here is dialled."""

import json
import logging
import os
import subprocess
import sys
from contextvars import copy_context

import pytest

from shiftboss.errors import ConfigError
from shiftboss.settings.loader import load_settings
from shiftboss.settings.schema import Observability
from shiftboss.telemetry import setup
from shiftboss.telemetry.setup import find_backend, with_usable_backend
from shiftboss.testing.fleet import load_without_secrets, write_scripted
from shiftboss.util.logs import _Json, _Readable, about_step

TEAM = "supervisor: {model: gpt-4o-mini}\nagents: [{name: writer, model: gpt-4o-mini}]\n"
KEYS = ("LANGSMITH_API_KEY", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
HOST = "https://traces.invalid"


@pytest.fixture(autouse=True)
def only_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OTEL_", "LANGSMITH_", "LANGFUSE_", "PHOENIX_", "OPENAI_")):
            monkeypatch.delenv(name)
    for name in KEYS:
        monkeypatch.setenv(name, "a-key")


@pytest.fixture
def file(tmp_path):
    def write(observability):
        (tmp_path / "team.yaml").write_text(f"{TEAM}observability: {{{observability}}}\n")
        return tmp_path / "team.yaml"

    return write


def url(backend, endpoint=None):
    return find_backend(Observability(trace_backend=backend, trace_endpoint=endpoint)).url


def test_default_addresses():
    assert url("otlp") == "http://localhost:4318/v1/traces"
    assert url("langsmith") == "https://api.smith.langchain.com/otel/v1/traces"
    assert url("langfuse") == "https://cloud.langfuse.com/api/public/otel/v1/traces"
    assert url("phoenix") == "http://localhost:6006/v1/traces"


@pytest.mark.parametrize(
    ("backend", "variable", "path"),
    [
        ("otlp", "OTEL_EXPORTER_OTLP_ENDPOINT", "/v1/traces"),
        ("otlp", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", ""),
        ("langsmith", "LANGSMITH_ENDPOINT", "/otel/v1/traces"),
        ("langfuse", "LANGFUSE_BASE_URL", "/api/public/otel/v1/traces"),
        ("langfuse", "LANGFUSE_HOST", "/api/public/otel/v1/traces"),
        ("phoenix", "PHOENIX_COLLECTOR_ENDPOINT", "/v1/traces"),
    ],
)
def test_variable_moves_a_back_end_and_the_setting_beats_it(monkeypatch, backend, variable, path):
    monkeypatch.setenv(variable, f"{HOST}/env")
    assert url(backend) == f"{HOST}/env{path}"
    assert url(backend, f"{HOST}/file").startswith(f"{HOST}/file/")


@pytest.mark.parametrize("path", ["", "/", "/api/public/otel", "/api/public/otel/v1/traces/"])
def test_path_is_added_once(path):
    assert url("langfuse", HOST + path) == f"{HOST}/api/public/otel/v1/traces"


def test_address_that_is_shown_holds_no_secret():
    chosen = Observability(trace_backend="otlp", trace_endpoint="https://me:pw@a.invalid/pw?k=pw")
    assert find_backend(chosen).address == "https://a.invalid"
    assert "pw" not in repr(chosen) + repr(find_backend(chosen))


@pytest.mark.parametrize(
    ("backend", "variable", "value", "remedy"),
    [
        ("langsmith", "LANGSMITH_API_KEY", " ", "Set the environment variable LANGSMITH_API_KEY"),
        ("langsmith", "LANGSMITH_API_KEY", "hush\nhush", "Correct it"),
        ("langsmith", "LANGSMITH_ENDPOINT", "hush:1", "Start it with http://"),
        ("langfuse", "LANGFUSE_SECRET_KEY", "", "LANGFUSE_SECRET_KEY"),
        ("phoenix", "PHOENIX_COLLECTOR_ENDPOINT", "https://app.phoenix.arize.com", "API_KEY"),
    ],
)
def test_unusable_back_end_is_left_out(file, monkeypatch, caplog, backend, variable, value, remedy):
    monkeypatch.setenv(variable, value)
    settings = with_usable_backend(load_settings(file(f"trace_backend: {backend}")))
    assert settings.observability.trace_backend is None
    assert f"{backend} is left out" in caplog.text
    assert remedy in caplog.text
    assert "hush" not in caplog.text


def test_missing_extra_is_named(file, monkeypatch, caplog):
    monkeypatch.setattr(setup, "_EXTRA", ("not_installed.sdk",))
    with_usable_backend(load_settings(file("trace_backend: otlp")))
    assert "Install the otel extra: pip install" in caplog.text


@pytest.mark.parametrize(
    ("written", "said"),
    [("trace_backend: langsmyth", "langsmith"), ("trace_endpoint: nowhere", "Start it with http")],
)
def test_wrong_setting_is_refused(file, written, said):
    with pytest.raises(ConfigError, match=said):
        load_settings(file(written))


def test_embedded_fleet_has_no_back_end(file, tmp_path):
    given = file("trace_backend: langsmith, trace_endpoint: '${NOT_SET}', log_format: json")
    scripted = write_scripted(load_without_secrets(given), "http://model.invalid", tmp_path)
    assert load_settings(scripted).observability == Observability()


def test_without_a_back_end_we_import_nothing_of_opentelemetry(file):
    program = (
        "import pathlib, sys\n"
        "from shiftboss.settings.loader import load_settings\n"
        "from shiftboss.llm import tracing\n"
        "from shiftboss.telemetry import jobs, setup, spans\n"
        "setup.start_tracing(load_settings(pathlib.Path(sys.argv[1])), 'worker')\n"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, file("")], check=True)


def record(message, error=None):
    failure = error and (type(error), error, None)
    return logging.LogRecord("shop", logging.ERROR, "", 0, message, (), failure)


def test_readable_line_names_its_step_only_while_that_runs():
    form = _Readable("worker")
    with about_step("19b5", "attempt:t1:1"):
        assert form.format(record("Hi.")).endswith(" worker ERROR [19b5 attempt:t1:1] Hi.")
        kept = copy_context()
    assert kept.run(form.format, record("Hi.")).endswith(" worker ERROR Hi.")


def test_json_line_is_one_line_whatever_it_says():
    with about_step("19b5", "plan"):
        line = _Json("worker").format(record('a\n"b"\x1b[2J', LookupError("Empty.")))
    assert line.isprintable()
    assert {
        "level": "ERROR",
        "role": "worker",
        "job_id": "19b5",
        "step": "plan",
        "message": 'a\n"b"\ufffd[2J',
        "exception": "LookupError: Empty.",
    }.items() <= json.loads(line).items()
