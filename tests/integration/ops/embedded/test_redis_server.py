import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import redis

from shiftboss.errors import ConfigError, Unavailable
from shiftboss_ops.embedded.redis_server import embedded_redis
from tests.support.waiting import wait_for

USER = """
import pathlib, sys
from shiftboss_ops.embedded.redis_server import embedded_redis
with embedded_redis(pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start_user():
    """Start another command on a data folder. It leaves when its input is closed."""
    users = []

    def start(data_dir, **environment):
        user = subprocess.Popen(
            [sys.executable, "-c", USER, data_dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | environment,
            start_new_session=True,
        )
        users.append(user)
        return user, user.stdout.readline().strip()

    yield start
    for user in users:
        with user:
            user.kill()


def ask(url, *command):
    with redis.Redis.from_url(url, decode_responses=True) as client:
        return client.execute_command(*command)


def server_at(url):
    with suppress(redis.ConnectionError):
        return psutil.Process(ask(url, "INFO")["process_id"])
    return None


def watchdogs_of(data_dir):
    processes = psutil.process_iter(["cmdline"])
    return [p for p in processes if str(data_dir / "redis") in (p.info["cmdline"] or [])]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_server_is_private_and_neither_saves_nor_evicts(tmp_path):
    data_dir = tmp_path / "data"
    with embedded_redis(data_dir) as url, redis.Redis.from_url(url) as client:
        wanted = {"port": "0", "save": "", "appendonly": "no", "maxmemory-policy": "noeviction"}
        assert {name: client.config_get(name)[name] for name in wanted} == wanted
        assert mode(Path(url.removeprefix("unix://")).parent) == 0o700
    assert mode(data_dir) == 0o700
    assert (data_dir / ".gitignore").read_text() == "*\n"


def test_folder_that_was_already_there_is_not_hidden_from_git(tmp_path):
    with embedded_redis(tmp_path):
        assert not (tmp_path / ".gitignore").exists()


def test_each_data_folder_has_a_server_of_its_own(tmp_path):
    with embedded_redis(tmp_path / "a") as first, embedded_redis(tmp_path / "b") as second:
        ask(first, "SET", "k", "v")
        assert ask(second, "GET", "k") is None


def test_last_user_leaves_no_process_behind(tmp_path):
    with embedded_redis(tmp_path) as url:
        server = server_at(url)
        watchdog = server.parent()
    assert not server.is_running()
    assert not watchdog.is_running()


@pytest.mark.parametrize("name", ["long" * 40, "two words?", "données"])
def test_awkward_path_gives_one_socket_whatever_tmpdir_is(tmp_path, start_user, name):
    with embedded_redis(tmp_path / name) as url:
        other, other_url = start_user(tmp_path / name, TMPDIR=str(tmp_path))
        other.communicate()
        assert other_url == url
        assert ask(url, "PING")
    assert not Path(url.removeprefix("unix://")).parent.exists()


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_server_outlives_the_user_that_started_it(tmp_path, start_user, ending):
    starter, url = start_user(tmp_path)
    ask(url, "SET", "k", "v")
    with embedded_redis(tmp_path):
        if ending:
            os.killpg(starter.pid, ending)
        starter.communicate(timeout=10)  # would hang if the watchdog held the starter's pipes
        assert ask(url, "GET", "k") == "v"
        server = server_at(url)
    assert has_ended(server)
    assert watchdogs_of(tmp_path) == []


def test_server_stops_when_its_only_user_is_killed(tmp_path, start_user):
    user, url = start_user(tmp_path)
    server = server_at(url)
    watchdog = server.parent()
    user.kill()
    wait_for(
        lambda: has_ended(server) and has_ended(watchdog), "the server and its watchdog to end"
    )


def test_killed_server_is_replaced(tmp_path):
    with embedded_redis(tmp_path) as url:
        first = server_at(url)
        first.kill()
        wait_for(lambda: server_at(url) not in (None, first), "a new server")


def test_killed_watchdog_is_replaced_and_the_data_kept(tmp_path, start_user):
    user, url = start_user(tmp_path)
    ask(url, "SET", "k", "v")
    server = server_at(url)
    watchdog = server.parent()
    watchdog.kill()
    wait_for(lambda: set(watchdogs_of(tmp_path)) - {watchdog}, "a new watchdog")
    assert ask(url, "GET", "k") == "v"
    user.kill()
    wait_for(lambda: has_ended(server), "the adopted server to end")


def test_last_user_stops_a_server_whose_watchdog_was_just_killed(tmp_path):
    with embedded_redis(tmp_path) as url:
        server = server_at(url)
        server.parent().kill()
    assert has_ended(server)
    assert watchdogs_of(tmp_path) == []


def test_users_that_come_and_go_together_never_lose_their_server(tmp_path):
    def visit(number):
        with embedded_redis(tmp_path) as url:
            ask(url, "SET", number, number)
            return int(ask(url, "GET", number))

    for _ in range(5):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(visit, range(12))) == list(range(12))
        assert watchdogs_of(tmp_path) == []


def test_data_folder_that_cannot_be_written_is_a_settings_error(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(ConfigError, match=r"Set fleet\.data_dir"),
        embedded_redis(tmp_path / "file" / "data"),
    ):
        pass


def test_folder_of_another_user_is_refused(tmp_path, monkeypatch):
    (tmp_path / "redis").mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(ConfigError, match="not a folder of your own"), embedded_redis(tmp_path):
        pass


def test_server_that_will_not_start_is_reported_in_its_own_words(tmp_path, monkeypatch):
    program = tmp_path / "redis-server"
    program.write_text("#!/bin/sh\necho 'libssl is missing'\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="libssl is missing"), embedded_redis(tmp_path):
        pass
    assert watchdogs_of(tmp_path) == []
