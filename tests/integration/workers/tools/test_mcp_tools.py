import json
import logging
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from shiftboss.api_types import ToolContext
from shiftboss.errors import ConfigError, Unavailable
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools import mcp_connection
from shiftboss_workers.tools.mcp_connection import LAUNCHER
from shiftboss_workers.tools.mcp_tools import McpTools
from shiftboss_workers.tools.tool import Entry, Invocation, OutcomeUnknown, ToolError
from tests.support.pages import ROOT
from tests.support.servers import free_port
from tests.support.waiting import wait_for

SERVER = ROOT / "tests" / "support" / "mcp_server.py"
CONTEXT = ToolContext(job_id="j1", tenant="acme", metadata={}, key="k1")
KEY, URL_KEY = "header-0f3a9c71", "query-77b2e410"
HEADERS = {"Authorization": f"Bearer {KEY}"}


class HttpServer:
    def __init__(self):
        self.port = free_port()

    def url(self, path="mcp"):
        return f"http://127.0.0.1:{self.port}/{path}?sig={URL_KEY}"

    def start(self):
        environment = {"KEY": HEADERS["Authorization"]}
        self.process = subprocess.Popen([sys.executable, SERVER, str(self.port)], env=environment)
        wait_for(self.listens, "the MCP server's port", 60)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def http():
    server = HttpServer()
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as stack:

        def make(**mcp):
            entry = Entry("shop", ToolSettings(mcp=mcp), tmp_path, tmp_path / "data")
            return stack.enter_context(closing(McpTools(entry)))

        yield make


def run(source, name, seconds=60, **arguments):
    (tool,) = (tool for tool in source.tools() if tool.name == name)
    return tool.run(Invocation(arguments, CONTEXT, seconds))


def servers_in(folder, parent=None):
    """The running processes below a launcher that work in this folder."""
    found = []
    for process in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and str(LAUNCHER) not in process.cmdline():
                found.append(process)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_reference_server_is_found_beside_python_and_restarted(
    connect, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PATH", str(tmp_path))
    source = connect(command=["mcp-server-time", "--local-timezone=UTC"], only=["get_current_time"])
    assert servers_in(tmp_path) == []
    with ThreadPoolExecutor() as pool:
        (tool,), _ = pool.map(lambda _: source.tools(), range(2))
    assert (tool.name, tool.parameters["required"]) == ("get_current_time", ["timezone"])
    assert "+09:00" in run(source, tool.name, timezone="Asia/Tokyo").text
    with pytest.raises(ToolError, match="Atlantis") as failure:
        run(source, tool.name, timezone="Atlantis")
    assert not isinstance(failure.value, OutcomeUnknown)

    (first,) = servers_in(tmp_path)
    first.kill()
    wait_for(lambda: "was lost" in caplog.text, "the loss to be noticed")
    assert "+09:00" in run(source, tool.name, timezone="Asia/Tokyo").text
    (second,) = servers_in(tmp_path)
    source.close()
    assert second.pid != first.pid and has_ended(second)


def test_child_keeps_to_itself_and_is_replaced_when_it_hangs_or_dies(
    connect, tmp_path, monkeypatch, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", "the-workers-own")
    monkeypatch.setattr(mcp_connection, "CHECK_SECONDS", 0.2)
    given = {"SHOP_KEY": KEY, "TOWN": "Ghent", "MAX_TOKENS": "100"}
    source = connect(command=[sys.executable, str(SERVER)], env=given)
    seen = json.loads(run(source, "environment").text)
    assert [seen[name] for name in given] == ["[hidden]", "Ghent", "100"]
    assert seen["cwd"] == str(tmp_path)
    assert "OPENAI_API_KEY" not in seen
    wait_for(lambda: "My key is [hidden]" in caplog.text, "the server's standard error")

    (hung,) = servers_in(tmp_path)
    with pytest.raises(OutcomeUnknown, match="within 1 s"):
        run(source, "note_and_wait", 1, path="hung", block=True)
    wait_for(lambda: has_ended(hung), "the hung server to be ended")

    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(run, source, "note_and_wait", path="notes")
        wait_for(lambda: (tmp_path / "notes").exists(), "the call to arrive", 60)
        servers_in(tmp_path)[0].kill()
        assert isinstance(in_flight.exception(), OutcomeUnknown)
    assert servers_in(tmp_path) == []
    assert KEY not in caplog.text
    assert capfd.readouterr() == ("", "")


def test_server_that_heeds_nothing_ends_when_its_worker_is_killed(tmp_path):
    worker = f"""
from pathlib import Path
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools.mcp_tools import McpTools
from shiftboss_workers.tools.tool import Entry
settings = ToolSettings(mcp={{"command": ["sh", "-c", "trap '' TERM; sleep 100 & wait"]}})
McpTools(Entry("deaf", settings, Path({str(tmp_path)!r}), Path("unused"))).tools()
"""
    with subprocess.Popen([sys.executable, "-c", worker]) as process:
        try:
            wait_for(lambda: len(servers_in(tmp_path, process.pid)) == 2, "the server", 60)
            left = psutil.Process(process.pid).children(recursive=True)
        finally:
            os.kill(process.pid, signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, left)), "the server, its child and its launcher to end")


def test_replies_become_text_files_and_errors(connect, http, caplog):
    caplog.set_level(logging.DEBUG)
    source = connect(url=http.url(), headers=HEADERS)
    assert run(source, "notes_echo_v1", text="Grüße").text == "Grüße"
    assert len(run(source, "notes_echo_v1", text="x" * 1_100_000).text) == 1_100_000
    result = run(source, "picture")
    (file,) = result.files
    assert (file.media_type, file.content) == ("image/png", b"\x89PNG of a cat")
    assert result.text == f'A cat.\n{{"legs": 4}}\nMade the file {file.name}.'
    with pytest.raises(ToolError, match=r"Bad: \[hidden\] \[hidden\]"):
        run(source, "fail", text=f"Bad: {KEY} {URL_KEY}")
    assert KEY not in caplog.text and URL_KEY not in caplog.text


def test_calls_run_side_by_side_and_outlast_one_that_times_out(connect, http, tmp_path):
    source = connect(url=http.url(), headers=HEADERS)
    with ThreadPoolExecutor(3) as pool:
        early = [pool.submit(run, source, "meet", count=4) for _ in range(3)]
        with pytest.raises(OutcomeUnknown):
            run(source, "note_and_wait", 0.3, path=str(tmp_path / "notes"))
        last = run(source, "meet", count=4)
    assert [call.result() for call in early] == [last] * 3


def test_restarted_http_server_is_reached_again_and_gets_no_call_twice(connect, http, tmp_path):
    new, old, idle = (connect(url=http.url(p), headers=HEADERS) for p in ("mcp", "old", "old"))
    assert run(idle, "notes_echo_v1", text="Before").text == "Before"
    notes = tmp_path / "notes"
    notes.touch()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(run, each, "note_and_wait", path=str(notes)) for each in (new, old)]
        wait_for(lambda: notes.read_text().count("called") == 2, "both calls to arrive")
        http.kill()
    try:
        assert [type(call.exception()) for call in calls] == [OutcomeUnknown] * 2
        with pytest.raises(ToolError, match="was not run") as away:
            run(new, "notes_echo_v1", text="Away")
        assert not isinstance(away.value, OutcomeUnknown)
    finally:
        http.start()
    for source in (new, old, idle):
        assert run(source, "notes_echo_v1", text="After").text == "After"
    assert notes.read_text().count("called") == 2


def test_gateway_that_gives_up_leaves_the_outcome_unknown(connect, http):
    with pytest.raises(OutcomeUnknown):
        run(connect(url=http.url("gateway"), headers=HEADERS), "picture")


def test_wrong_key_and_unknown_tool_are_faults_in_the_settings(connect, http):
    with pytest.raises(ConfigError, match=r"status 401.*Correct `headers`"):
        connect(url=http.url(), headers={"Authorization": "Bearer wrong"}).tools()
    with pytest.raises(ConfigError, match=r"has no pitcure\. Choose from .*picture"):
        connect(url=http.url(), headers=HEADERS, only=["notes.echo/v1", "pitcure"]).tools()


@pytest.mark.parametrize(
    ("mcp", "error", "words"),
    [
        ({"command": [f"no-such-server --key {KEY}"]}, ConfigError, "no program 'no-such-server"),
        ({"command": ["sh"], "cwd": "nowhere"}, ConfigError, "no folder"),
        ({"url": f"127.0.0.1/?key={KEY}"}, ConfigError, "Correct `url`"),
        ({"url": "CLOSED", "headers": {"X-Key": f"{KEY}\nB: c"}}, ConfigError, "Correct `headers`"),
        ({"url": "CLOSED"}, Unavailable, "does not answer.*ConnectError"),
        (
            {"command": ["sh", "-c", "echo Bad login $LOGIN >&2"], "env": {"LOGIN": KEY}},
            Unavailable,
            r"last wrote: Bad login \[hidden\]",
        ),
    ],
)
def test_server_that_cannot_be_used_is_explained_without_its_key(connect, mcp, error, words):
    if mcp.get("url") == "CLOSED":
        mcp = mcp | {"url": f"http://me:{KEY}@127.0.0.1:{free_port()}/mcp"}
    with pytest.raises(error, match=words) as failure:
        connect(**mcp).tools()
    assert "tools.shop.mcp" in str(failure.value) and KEY not in str(failure.value)


def test_silent_server_is_given_up_and_ended(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 0.3)
    with pytest.raises(Unavailable, match=r"nothing came within 0\.3 s"):
        connect(command=["sh", "-c", "cat 3>&1 >/dev/null"]).tools()
    assert servers_in(tmp_path) == []
