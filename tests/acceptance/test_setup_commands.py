"""`init`, `doctor` and `db upgrade`."""

import json

import pytest

from shiftboss.store.schema import VERSION
from tests.support.fleet import MODELS, team_settings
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


def test_doctor_checks_every_part_and_spends_nothing(shell, meter):
    shell.configure(team_settings(meter.url))

    done = shell.run("doctor", "--json")

    checks = {check["subject"]: check["ok"] for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 0
    assert all(checks.values())
    assert {"settings", "database", "Redis", "provider meter"} <= set(checks)
    assert {f"model {name}" for name in MODELS} <= set(checks)
    assert meter.calls() == []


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
