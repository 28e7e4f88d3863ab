"""The usual team file, with no providers, prices or tool settings, works as it is."""

import math
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from shiftboss.settings.loader import load_settings
from shiftboss.util.files import prepare_data_dir
from tests.support.collector import PROMPTLY, Collector
from tests.support.fleet import Fleet, micro_usd
from tests.support.waiting import wait_for

CLASSIC = Path(__file__).parents[2] / "examples" / "classic-team.yaml"
WRITTEN = YAML(typ="safe", pure=True).load(CLASSIC)
LISTED = {"gpt-6-sol": (2, 10), "gpt-6-luna": (0.1, 0.5)}  # dollars per million, in and out
ROOM = 8000  # for reasoning
KEY = "lsv2-key-77d0c3"


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path / "fleet", WRITTEN) as fleet:
        shutil.copy(CLASSIC, fleet.config)
        yield fleet


def leaves(value, key=()):
    if not isinstance(value, dict | list | tuple):
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in leaves(item, (*key, name)).items()}


def test_every_key_is_loaded_with_its_value():
    written, settings = leaves(WRITTEN), load_settings(CLASSIC)
    triggers = written.pop(("supervisor", "escalation", "trigger")).split(" | ")
    assert written.items() <= leaves(settings.model_dump(mode="json")).items()
    assert sorted(settings.supervisor.escalation.trigger) == sorted(triggers)


def test_doctor_finds_prices_and_says_that_the_back_end_lacks_its_key(fleet, meter):
    done = fleet.command("doctor", "--offline", env={"OPENAI_BASE_URL": meter.url})
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 0, said
    assert "LEFT OUT. It needs a key. Set the environment variable LANGSMITH_API_KEY." in said


def test_it_runs_a_job_at_listed_prices_and_traces_it_to_langsmith(fleet, meter):
    prepare_data_dir(fleet.settings.fleet.data_dir)
    with Collector() as collector:
        model = {"OPENAI_BASE_URL": meter.url, "OPENAI_API_KEY": "none"}
        langsmith = {"LANGSMITH_ENDPOINT": collector.url, "LANGSMITH_API_KEY": KEY}
        fleet.start(env=model | langsmith | PROMPTLY)
        job = fleet.run("Review the quarter. [[job=a]]")
        hard = fleet.submit("Review the year. [[job=b fan=1 reject=9]]")
        hard = fleet.get(f"/v1/jobs/{hard}", wait=60)
        [root] = collector.wait(job["id"], "job")

    assert job["status"] == root["langsmith.metadata.job_status"] == "succeeded"
    assert {(d.path, d.headers["x-api-key"]) for d in collector.deliveries} == {
        ("/otel/v1/traces", KEY)
    }
    calls = meter.calls(job="a")
    limits = [e.request.get("max_completion_tokens") or e.request["max_tokens"] for e in calls]
    asked = {(e.role, e.model, limit) for e, limit in zip(calls, limits, strict=True)}
    assert {
        ("plan", "gpt-6-luna", ROOM + 2000),
        ("attempt", "gpt-6-sol", ROOM + 4000),
        ("attempt", "gpt-6-luna", ROOM + 6000),
        ("verdict", "gpt-6-luna", ROOM + 1000),
    } <= asked
    assert not any("temperature" in e.request for e in calls)  # these models refuse it
    assert micro_usd(job) == sum(
        math.ceil(round(e.input_tokens * rate_in + e.output_tokens * rate_out, 6))
        for e in calls
        for rate_in, rate_out in [LISTED[e.model]]
    )

    assert hard["status"] == "waiting"
    assert len(meter.calls(job="b", role="attempt")) == 4  # two retries, then the fallback model
    assert [each["kind"] for each in fleet.get("/v1/approvals")["approvals"]] == ["escalation"]
    wait_for(lambda: "escalated to human-in-loop" in fleet.log, "the alert")
    assert "The tool web_search is left out" in fleet.log
    assert KEY not in fleet.log
