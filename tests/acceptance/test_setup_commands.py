"""`init`, `doctor` and `db upgrade`."""

import json
import math
from contextlib import closing

import pytest

from shiftboss.settings.loader import load_settings
from shiftboss.store.database import Database
from shiftboss.store.schema import VERSION
from tests.support import user_tools
from tests.support.audit import call_rows
from tests.support.bench import call, calling, in_turn
from tests.support.fleet import MODELS, team_settings
from tests.support.hosted import Hosted, Refusal, model_of
from tests.support.shell import Shell


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path / "home") as shell:
        yield shell


def test_init_writes_a_file_that_passes_the_offline_check_and_never_overwrites_it(shell, meter):
    assert shell.run("init").returncode == 0
    checked = shell.run("doctor", "--offline", env={"OPENAI_BASE_URL": meter.url})

    assert checked.returncode == 0, checked.stdout
    assert f"{shell.config}: researcher, analyst, coder, writer" in checked.stdout
    assert sorted(shell.folder.iterdir()) == [shell.config, shell.temporary]

    shell.config.write_text("# mine\n")
    again = shell.run("init")
    assert (again.returncode, shell.config.read_text()) == (2, "# mine\n")
    assert "--config" in again.stderr


def test_doctor_checks_every_part_with_one_small_call(shell, meter):
    shell.configure(team_settings(meter.url))

    done = shell.run("doctor", "--json")

    checks = {check["subject"]: check["ok"] for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 0
    assert all(checks.values())
    assert {"settings", "database", "Redis", "provider meter"} <= set(checks)
    assert {f"model {name}" for name in MODELS} <= set(checks)
    [asked] = meter.calls()
    assert (asked.model, asked.request["max_tokens"]) == ("sim-worker", 200)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_doctor_makes_a_tool_call_that_is_on_the_books_and_under_the_caps(shell, meter, kind):
    meter.script = in_turn(attempt=[calling(call("add", a=2, b=3))])
    user_tools.equip(shell.folder)
    with Hosted(meter) as hosted:
        shell.configure(hosted.settings(kind))
        done = shell.run("doctor")
        shell.configure(hosted.settings(kind) | {"budget": {"day": {"max_cost_usd": 0.0018}}})
        capped = shell.run("doctor")

    assert done.returncode == 0, done.stdout
    assert f"tool call of {model_of(kind)}: made and answered, for $0.001" in done.stdout
    assert "not tried. The fleet's caps leave no room" in capped.stdout
    with closing(Database(load_settings(shell.config).database_url)) as db:
        booked = sum(row.micro_usd for row in call_rows(db))
    assert (len(hosted.charges), booked) == (2, sum(math.ceil(c.micro_usd) for c in hosted.charges))


def test_doctor_fails_a_model_that_refuses_the_tools_that_an_agent_needs(shell, meter):
    user_tools.equip(shell.folder)
    with Hosted(meter) as hosted:
        hosted.refuse = lambda body: Refusal("This model has no tools.")
        shell.configure(hosted.settings("groq"))
        done = shell.run("doctor")

    [fault] = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert done.returncode == 2
    assert "This model has no tools." in fault


def test_doctor_tells_of_a_shutdown_date_and_of_a_limit_that_does_not_bind(shell, meter):
    with Hosted(meter) as hosted:
        urls = {
            kind: {"kind": kind, "base_url": hosted.url_of(kind), "api_key": "a-key"}
            for kind in ("openai", "xai")
        }
        shell.configure(
            {
                "providers": urls,
                "models": {"grok-4.3": {"provider": "xai"}},
                "supervisor": {"model": "grok-4.3"},
                "agents": [{"name": "writer", "model": "gpt-4o-mini"}],
            }
        )
        done = shell.run("doctor")

    assert (
        "gpt-4o-mini: listed by its server. Its provider shuts it down on 2027-01-14" in done.stdout
    )
    assert (
        "does not bind its reasoning, so each call is held for 128,000 tokens more" in done.stdout
    )


def test_init_for_a_provider_writes_a_day_cap_and_a_wrong_kind_writes_nothing(shell):
    wrong = shell.run("init", "--provider", "antropic")
    assert (wrong.returncode, shell.config.exists()) == (2, False)
    assert "anthropic" in wrong.stderr

    assert shell.run("init", "--provider", "anthropic").returncode == 0
    settings = load_settings(shell.config)
    assert (settings.supervisor.model, settings.budget.day.max_cost_usd) == ("claude-haiku-5-5", 20)


def test_run_with_no_file_uses_the_provider_whose_key_is_set(shell, meter):
    with Hosted(meter) as hosted:
        keys = {"ANTHROPIC_API_KEY": "a-key", "ANTHROPIC_BASE_URL": hosted.url_of("anthropic")}
        done = shell.run("run", "Count the crates. [[job=a]]", env=keys)

    assert (done.returncode, done.stdout[:7]) == (0, "FINAL a"), done.stderr
    assert {each.body["model"] for each in hosted.charges} == {"claude-haiku-5-5"}


def test_doctor_objects_to_a_redis_that_may_evict_work(shell, meter, redis_server):
    redis_server.client.config_set("maxmemory", "100mb")
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    shell.configure(team_settings(meter.url, fleet={"redis_url": redis_server.url}))

    done = shell.run("doctor")

    [fault] = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert done.returncode == 2
    assert "noeviction" in fault


def test_role_asks_for_db_upgrade_which_creates_the_tables_and_can_be_repeated(
    shell, meter, database_url
):
    shell.configure(team_settings(meter.url, fleet={"database_url": database_url}))

    early = shell.run("worker")
    first, second = shell.run("db", "upgrade"), shell.run("db", "upgrade")

    assert (early.returncode, first.returncode, second.returncode) == (2, 0, 0)
    assert "Run `shiftboss db upgrade`" in early.stderr
    assert f"now has format {VERSION}" in first.stderr
    assert f"already has format {VERSION}" in second.stderr
