"""What each back end is sent, and the spans of jobs that wait, fail, end early or are resumed."""

import json
import logging
import os
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from sqlalchemy import update

from shiftboss.api_types import Decision
from shiftboss.settings.schema import Observability
from shiftboss.store import approvals
from shiftboss.store.tables import jobs
from shiftboss.telemetry.exporter import _Session
from shiftboss.telemetry.setup import start_tracing, stop_tracing
from shiftboss.testing import ScriptedReply
from shiftboss_orchestrator.approvals import take_decision
from shiftboss_orchestrator.sweeper import Sweeper
from tests.support.bench import agent, call, calling, open_bench
from tests.support.collector import Collector, assert_one_tree
from tests.support.user_tools import entry
from tests.support.waiting import wait_for

KEYS = {
    "LANGSMITH_API_KEY": "smith-key",
    "LANGFUSE_PUBLIC_KEY": "pk-lf-1",
    "LANGFUSE_SECRET_KEY": "sk-lf-2",
    "PHOENIX_API_KEY": "phoenix-key",
    "OTEL_EXPORTER_OTLP_HEADERS": "api-key=collector-key",
}
PRESETS = {
    "otlp": ("/v1/traces", {"api-key": "collector-key"}, {}),
    "langsmith": (
        "/otel/v1/traces",
        {"x-api-key": "smith-key", "langsmith-project": "shiftboss"},
        {"langsmith.span.kind": "llm", "gen_ai.system": "meter"},
    ),
    "langfuse": (
        "/api/public/otel/v1/traces",
        {
            "authorization": f"Basic {b64encode(b'pk-lf-1:sk-lf-2').decode()}",
            "x-langfuse-ingestion-version": "4",
        },
        {"langfuse.observation.type": "generation"},
    ),
    "phoenix": (
        "/v1/traces",
        {"authorization": "Bearer phoenix-key"},
        {"openinference.span.kind": "LLM", "llm.model_name": "sim-worker"},
    ),
}
ECHO = calling(call("echo", text="quince"))


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    tools = {"echo": entry("echo"), "add": entry("add", approval=True)}
    agents = [agent("clerk", tools=list(tools))]
    with open_bench(tmp_path_factory, tools=tools, agents=agents) as bench:
        yield bench


@pytest.fixture
def tracing(bench, monkeypatch):
    """Spans have all arrived when its block ends."""
    for name in [name for name in os.environ if name.startswith(("OTEL_", "LANGSMITH_"))]:
        monkeypatch.delenv(name)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("shiftboss.telemetry.exporter.FLUSH_SECONDS", 60)

    @contextmanager
    def tracing(backend="otlp", *replies, **more):
        with Collector(*replies) as collector:
            chosen = Observability(trace_backend=backend, trace_endpoint=collector.url, **more)
            start_tracing(bench.services.settings.model_copy(update={"observability": chosen}), "t")
            try:
                yield collector
            finally:
                stop_tracing()

    return tracing


@pytest.mark.parametrize("backend", PRESETS)
def test_back_end_gets_its_path_its_own_key_and_its_attributes_but_no_text(bench, tracing, backend):
    path, headers, attributes = PRESETS[backend]
    with tracing(backend) as collector:
        run = bench.run("clerk", says=[ECHO])
    [delivery] = collector.deliveries
    usual = ("host", "user-agent", "connection", "content-", "accept")
    assert delivery.path == path
    assert {k: v for k, v in delivery.headers.items() if not k.startswith(usual)} == headers
    assert delivery.headers["content-type"] == "application/x-protobuf"
    assert_one_tree(collector.spans(run.id))
    assert attributes.items() <= collector.spans(run.id, "chat")[0].attributes.items()
    for text in "crates", "quince", "Sales grew", *KEYS.values():
        assert text.encode() not in delivery.body


@pytest.mark.parametrize(
    ("variable", "value"),
    [("OTEL_SERVICE_NAME", "shop"), ("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop")],
)
def test_either_standard_variable_names_the_service(bench, tracing, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with tracing() as collector:
        run = bench.run("clerk")
    assert {span.resource["service.name"] for span in collector.spans(run.id)} == {"shop"}


@pytest.mark.parametrize(
    ("backend", "sent", "got"),
    [
        ("langsmith", "input.value", "output.value"),
        ("langfuse", "langfuse.observation.input", "langfuse.observation.output"),
        ("phoenix", "input.value", "output.value"),
    ],
)
def test_text_is_sent_on_request(bench, tracing, backend, sent, got):
    with tracing(backend, trace_text=True) as collector:
        run = bench.run("clerk", says=[ECHO])
    [root], [tool] = collector.spans(run.id, "job"), collector.spans(run.id, "execute_tool echo")
    first, second = collector.spans(run.id, "chat sim-worker")
    assert (root[sent], root[got]) == (run.job.task, run.job.answer)
    assert json.loads(tool[sent]) == {"text": "quince"}
    assert tool[got] == tool["gen_ai.tool.call.result"] == "quince"
    assert json.loads(first[sent])["messages"] == run.calls()[0].request["messages"]
    [asked] = json.loads(first["gen_ai.output.messages"])
    assert (asked["finish_reason"], asked["parts"][0]["name"]) == ("tool_call", "echo")
    assert "quince" in json.loads(second["gen_ai.input.messages"])[-1]["parts"][0]["response"]
    assert "Sales grew" in second[got]


def test_replayed_calls_make_no_new_spans(bench, tracing):
    with tracing() as collector:
        run = bench.run("clerk", says=[ECHO, calling(call("add", a=1, b=2))])
        with bench.db.transaction() as conn:
            [asked] = approvals.pending(conn, job_id=run.id)
            take_decision(conn, asked.id, Decision(decision="approve"), by="a test")
        assert run.skip_the_wait().finish().outcome == ("succeeded", None)
    assert_one_tree(collector.spans(run.id))
    runs = collector.spans(run.id, "invoke_agent")
    assert [span["shiftboss.step.outcome"] for span in runs] == ["parked", "finished"]
    assert len(collector.spans(run.id, "chat")) == len(run.calls())
    tools = collector.spans(run.id, "execute_tool")
    assert [span["gen_ai.tool.name"] for span in tools] == ["echo", "add"]


def test_resumed_job_stays_one_trace(bench, tracing):
    with tracing() as collector:
        run = bench.run("clerk", says=[ScriptedReply("No plums here.", status=400)])
        assert run.resume().finish().outcome == ("succeeded", None)
    assert_one_tree(collector.spans(run.id))
    [root], [again] = collector.spans(run.id, "job"), collector.spans(run.id, "resumed job")
    assert (root["shiftboss.job.status"], root.error) == ("failed", "provider_error")
    assert (again["shiftboss.job.status"], again.parent) == ("succeeded", root.id)
    assert root.end <= again.start <= again.end
    refused = collector.spans(run.id, "chat")[0]
    assert (refused.error, refused["shiftboss.cost_usd"]) == ("bad_request", 0)
    assert b"plums" not in collector.everything


def test_deadline_ends_the_trace_and_an_ending_that_is_undone_does_not(bench, tracing):
    transaction = bench.db.transaction

    @contextmanager
    def rolled_back():
        with transaction() as conn:
            yield conn
            raise LookupError

    with tracing() as collector:
        run = bench.begin("clerk")
        with pytest.raises(LookupError), patch.object(bench.db, "transaction", rolled_back):
            run.cancel()
        with bench.db.write() as conn:
            conn.execute(update(jobs).where(jobs.c.id == run.id).values(deadline_at=1))
        sweeper = Sweeper(bench.services)
        sweeper.tick()
        sweeper.sweep()
    assert [span.error for span in collector.spans(run.id, "job")] == ["deadline"]


def test_name_that_a_model_made_up_for_a_tool_is_not_sent(bench, tracing):
    with tracing() as collector:
        run = bench.run("clerk", says=[calling(call("medlars"))])
    assert [span.error for span in collector.spans(run.id, "execute_tool unknown")] == ["error"]
    assert b"medlars" not in collector.everything


def test_refused_key_is_logged_once_and_never_shown(bench, tracing, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    with caplog.at_level(logging.INFO), tracing("langsmith", *[401] * 100) as collector:
        bench.run("clerk")
        wait_for(lambda: collector.deliveries, "a first batch")
        assert bench.run("clerk").outcome == ("succeeded", None)
    [line] = [r.getMessage() for r in caplog.records if "telemetry" in r.name]
    assert "refuses the key (status 401)" in line
    assert "smith-key" not in caplog.text


def test_key_follows_no_redirect_whatever_the_exporter_allows():
    with Collector(307) as collector, _Session({"x-api-key": "smith-key"}) as session:
        session.post(f"{collector.url}/v1/traces", b"spans", allow_redirects=True)
    assert [delivery.path for delivery in collector.deliveries] == ["/v1/traces"]


def test_collector_that_hangs_up_is_reported_and_so_is_its_return(
    bench, tracing, caplog, monkeypatch
):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.7")  # too short for the first backoff
    with caplog.at_level(logging.INFO), tracing("otlp", *[lambda _: None] * 1000) as collector:
        assert bench.run("clerk").outcome == ("succeeded", None)
        wait_for(lambda: "does not answer" in caplog.text, "the warning")
        collector.replies.clear()
        wait_for(lambda: bench.run("clerk") and "takes spans again" in caplog.text, "the all-clear")


def test_step_that_still_runs_when_tracing_stops_is_sent(bench, tracing):
    with ThreadPoolExecutor() as pool, bench.meter.hold(role="attempt") as reply:
        with tracing() as collector:
            run = bench.begin("clerk")
            finished = pool.submit(run.finish)
            reply.wait()
        [span] = collector.spans(run.id, "invoke_agent")
    assert span["shiftboss.step.outcome"] == "interrupted"
    assert finished.result().outcome == ("succeeded", None)
