"""A real Prometheus scrapes two API processes of one fleet, and the files in ops/ fit them."""

import json
import re
from types import SimpleNamespace

import httpx2
import pytest
from ruamel.yaml import YAML
from sqlalchemy import select

from shiftboss.store import keys, totals
from tests.support.fleet import Fleet
from tests.support.meter import Meter
from tests.support.metrics import OPS, Prometheus, Scrape, promtool
from tests.support.stage import running_fleet
from tests.support.waiting import wait_for

ALERTS, DASHBOARD = OPS / "prometheus/alerts.yml", OPS / "grafana/dashboard.json"
KEDA, DOCS = OPS / "keda/scaled-object.yaml", OPS.parent / "docs"
RULES = [rule for group in YAML().load(ALERTS)["groups"] for rule in group["rules"]]
VARIABLES = {"$job": "shiftboss", "$__rate_interval": "1m", "$__range": "1h"}
BUDGET = {"day": {"max_cost_usd": 50}}


@pytest.fixture(scope="module")
def stage(request, tmp_path_factory):
    """A fleet on PostgreSQL that has finished two jobs."""
    with (
        Meter() as meter,
        running_fleet(request, meter.url, database="postgresql", budget=BUDGET) as fleet,
        Fleet(tmp_path_factory.mktemp("second"), json.loads(fleet.config.read_text())) as second,
    ):
        second.start("api")
        with fleet.db.write() as conn:
            key = keys.create(conn, "ops", admin=True)
        fleet.http.headers["Authorization"] = second.http.headers["Authorization"] = f"Bearer {key}"
        folder = tmp_path_factory.mktemp("prometheus")
        with Prometheus(folder, [fleet.port, second.port], key) as prometheus:
            for id in fleet.submit("One. [[job=a]]"), second.submit("Two. [[job=b reject=1]]"):
                assert fleet.wait(id)["status"] == "succeeded"
            done = 'shiftboss_jobs_finished_total{status="succeeded"}'
            prometheus.stay_where(f"count({done} == 2 and count_over_time({done}[1m]) > 1) == 2")
            yield SimpleNamespace(fleet=fleet, second=second, meter=meter, prometheus=prometheus)


def scrape(fleet):
    return Scrape(fleet.http.get("/metrics").raise_for_status().text)


def named_in(path):
    """Other names with this prefix are the packages', and that of the file with the key."""
    names = re.findall(r"\bshiftboss_(?!ops\b|orchestrator\b|workers\b|key\b)\w+", path.read_text())
    return set(names)


def test_spend_that_prometheus_shows_equals_the_meters_bill(stage):
    shown = stage.prometheus.values

    def micro_usd(query):
        return [round(value * 1_000_000) for value in shown(query)]

    assert stage.meter.bill() > 0
    assert micro_usd("sum by (instance) (shiftboss_spend_usd_total)") == [stage.meter.bill()] * 2
    judge = 'sum(max without (instance) (shiftboss_spend_usd_total{model="sim-judge"}))'
    assert micro_usd(judge) == [stage.meter.bill(model="sim-judge")]
    assert shown("sum(shiftboss_unconfirmed_usd + shiftboss_held_usd)") == [0]
    assert shown("sum(max without (instance) (shiftboss_tokens_total))") == [stage.meter.tokens()]


def test_two_api_processes_agree_once_the_supervisor_has_counted_everything(stage):
    before = scrape(stage.fleet)

    def all_counted():
        with stage.fleet.db.read() as conn:
            left = select(totals.ENDED_CALLS.exists() | totals.NEW_EVENTS.exists())
            return not conn.scalar(left)

    wait_for(all_counted, "the supervisor to count", 60)

    assert scrape(stage.fleet).samples == scrape(stage.second).samples == before.samples


def test_metrics_need_an_admin_key(stage):
    with stage.fleet.db.write() as conn:
        tenants = {"Authorization": f"Bearer {keys.create(conn, 'acme', admin=False)}"}

    assert httpx2.get(f"{stage.fleet.url}/metrics", trust_env=False).status_code == 401
    assert stage.fleet.http.get("/metrics", headers=tenants).status_code == 403


@pytest.mark.parametrize(
    "path", [ALERTS, DASHBOARD, KEDA, DOCS / "metrics.md"], ids=lambda path: path.name
)
def test_every_metric_that_a_file_names_exists(stage, path):
    stored = set(stage.prometheus.http.get("/api/v1/label/__name__/values").json()["data"])
    histograms = {name.removesuffix("_bucket") for name in stored} if path.suffix == ".md" else ()

    assert named_in(path)
    assert named_in(path) <= stored.union(histograms)


def test_docs_list_every_metric_with_its_type_and_labels(stage):
    rows = re.findall(
        r"^\| `(shiftboss_\w+)` \| (\w+) \|(.*?)\|", (DOCS / "metrics.md").read_text(), re.MULTILINE
    )
    listed = {name: (type, set(re.findall(r"\w+", labels))) for name, type, labels in rows}

    assert listed == {
        each.name + "_total" * (each.type == "counter"): (each.type, {*each.samples[-1].labels})
        for each in scrape(stage.fleet).families
    }


def test_prometheus_answers_each_query_of_the_dashboard(stage):
    panels = [each for each in json.loads(DASHBOARD.read_text())["panels"] if each["type"] != "row"]
    answers = {}
    for panel in panels:
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", lambda found: VARIABLES[found[0]], target["expr"])
            answers[panel["title"]] = stage.prometheus.values(query)
            assert answers[panel["title"]] or "> 0" in query, f"Nothing matches {query}"

    assert answers["Running"] == answers["Models down"] == [0]
    assert answers["Workers"] == [1] * 4, "two API processes must not double a figure"
    assert answers["Today against the cap"] == [50]


def test_autoscalers_query_gives_one_number(stage):
    [trigger] = YAML().load(KEDA)["spec"]["triggers"]

    assert stage.prometheus.values(trigger["metadata"]["query"]) == [0]


def test_healthy_fleet_raises_no_alert(stage):
    raised = [rule["alert"] for rule in RULES if stage.prometheus.values(rule["expr"])]

    assert raised == []


def test_promtool_accepts_the_settings_the_rules_and_the_scrape(stage):
    promtool("check", "config", stage.prometheus.config)
    promtool("check", "rules", ALERTS)
    promtool("check", "metrics", input=stage.fleet.http.get("/metrics").text)


def test_each_alert_passes_its_unit_test():
    cases = OPS / "prometheus/alerts_test.yml"

    promtool("test", "rules", cases)

    tested = set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert tested == {rule["alert"] for rule in RULES}


def test_each_alert_has_its_section_in_the_runbook():
    headings = re.findall(r"^#+ `?(\w+)`?$", (DOCS / "runbook.md").read_text(), re.MULTILINE)
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert rule["alert"] in headings
