"""The sandbox and `python_exec`, on real bubblewrap."""

import json
import platform
import select
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from shiftboss.api_types import ToolContext
from shiftboss.errors import ConfigError
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools import sandbox
from shiftboss_workers.tools.python_exec import PythonExec
from shiftboss_workers.tools.sandbox import RunResult, run_python
from shiftboss_workers.tools.tool import Entry, Invocation, ToolError
from tests.support.pages import ROOT
from tests.support.waiting import wait_for

CONTEXT = ToolContext(job_id="job", tenant="default", metadata={}, key="key")
ASLEEP = "import time; time.sleep(60)"


def run(code, **changes):
    return run_python(code, **{"seconds": 60, "memory_mb": 256} | changes)


def source(folder):
    return PythonExec(Entry("calculate", ToolSettings(memory_mb=64), folder, folder))


def call(folder, code):
    [tool] = source(folder).tools()
    return tool.run(Invocation({"code": code}, CONTEXT, 60)).text


def sandbox_under(parent):
    """Its three processes: bubblewrap, the first of the new namespace, and Python."""

    def whole():
        found = [
            p for c in parent.children() if c.name() == "bwrap" for p in [c, *c.children(True)]
        ]
        return found if len(found) == 3 else None

    return wait_for(whole, "the sandbox to start")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_tool_gives_what_was_printed_and_the_last_expression(tmp_path):
    assert call(tmp_path, "print('é')\nx = 6\nx * 7") == "é\n42"
    assert "printed nothing" in call(tmp_path, "x = 1")


def test_failed_run_is_an_error_with_the_output_and_the_line_at_fault(tmp_path):
    with pytest.raises(ToolError) as failure:
        call(tmp_path, "import json\nprint('so far')\njson.loads('{')")
    lines = str(failure.value).splitlines()
    assert lines[0] == "so far"
    assert lines[2] == "  code.py, line 3, in <module>: json.loads('{')"
    assert "JSONDecodeError" in lines[3]


def test_compiled_modules_threads_and_scratch_files_work():
    code = """
import asyncio, decimal, pathlib, sqlite3, zlib
pathlib.Path("note").write_text("kept")
asyncio.run(asyncio.to_thread(pathlib.Path("note").read_text))
"""
    assert run(code) == RunResult("'kept'\n", True)
    assert run("import os; os.listdir()") == RunResult("[]\n", True)


def test_code_sees_no_file_of_the_host_and_none_of_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "secret")
    (tmp_path / "planted").write_text("secret")
    with tempfile.NamedTemporaryFile(dir=ROOT, prefix=".planted") as beside:
        paths = [str(tmp_path / "planted"), beside.name, pytest.__file__, "/etc", "/proc"]
        ran = run(f"""
import importlib.util, json, os
seen = [path for path in {paths} if os.path.exists(path)]
writable = [path for path in ("/", os.__file__) if os.access(path, os.W_OK)]
print(json.dumps([seen, writable, dict(os.environ), bool(importlib.util.find_spec("pip"))]))
""")
    assert json.loads(ran.output) == [[], [], {}, False]


def test_code_cannot_reach_a_server_on_this_machine():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = run(f"import socket; socket.create_connection({server.getsockname()})")
        assert not select.select([server], [], [], 0)[0]
    assert not ran.ok
    assert "PermissionError" in ran.output


def test_endless_loop_is_stopped():
    assert run("while True: pass", seconds=0.5) == RunResult(
        "Stopped at the time limit of 0.5 s.", False
    )


def test_huge_allocation_ends_only_that_call(tmp_path):
    with pytest.raises(ToolError, match="memory limit of 64 MB"):
        call(tmp_path, "bytearray(200 * 2**20)")
    assert call(tmp_path, "len(bytearray(2**20))") == "1048576"


def test_flood_of_output_is_cut():
    ran = run("while True: print('x' * 99)", most_output_bytes=200)
    assert ran == RunResult(
        ("x" * 99 + "\n") * 2 + "Stopped at the output limit of 200 bytes.", False
    )


def test_scratch_folder_is_bounded_in_size_and_in_files():
    filled = run("for n in range(10): open(str(n), 'wb').write(bytes(10 * 2**20))")
    assert "No space left" in filled.output
    crowded = run(f"for n in range(10_100): open(str(n), 'w').close()\n{ASLEEP}")
    assert crowded == RunResult("Stopped at the limit of 10000 files.", False)


def test_no_child_process_starts():
    code = """
import os, subprocess, sys
refused = 0
for start in [os.fork, lambda: subprocess.Popen([sys.executable, "-V"])] * 10:
    try:
        if start() == 0:
            os._exit(0)
    except PermissionError:
        refused += 1
refused
"""
    assert run(code) == RunResult("20\n", True)


def test_burst_of_threads_is_stopped():
    ran = run("""
import threading, time
threading.stack_size(2**16)
for _ in range(100):
    threading.Thread(target=time.sleep, args=[60]).start()
""")
    assert not ran.ok
    assert "limit of 64 threads" in ran.output or "can't start new thread" in ran.output


def test_crash_of_the_interpreter_is_named():
    assert run("import os; os.abort()") == RunResult("Ended by a signal: Aborted.", False)


def test_no_process_outlasts_a_run_that_was_stopped():
    sandbox.require_sandbox()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, ASLEEP, seconds=3)
        processes = sandbox_under(psutil.Process())
        assert "time limit" in running.result().output
    wait_for(lambda: all(map(gone, processes)), "the sandbox to end", seconds=20)


def test_sandbox_dies_with_a_worker_that_is_killed():
    script = (
        "from shiftboss_workers.tools import sandbox\n"
        "sandbox.require_sandbox(); print(flush=True)\n"
        f"sandbox.run_python({ASLEEP!r}, seconds=60, memory_mb=64)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as worker:
        try:
            worker.stdout.readline()
            processes = sandbox_under(psutil.Process(worker.pid))
            wait_for(lambda: processes[-1].name() != "bwrap", "Python to start")
        finally:
            worker.kill()
    wait_for(lambda: all(map(gone, processes)), "the sandbox to end", seconds=20)


def test_run_waits_for_a_place_and_gives_up_at_its_time_limit(monkeypatch):
    monkeypatch.setattr(sandbox, "_slots", threading.BoundedSemaphore(1))
    with sandbox._slots, pytest.raises(ToolError, match="every sandbox was busy"):
        run("1", seconds=0.05)
    assert [run("1").ok, run("2").ok] == [True, True]


ADD = "def add(a, b): return a + b\n"
CHECK = "assert add(1, 2) == 3"
UNITTEST = """
import unittest
class Adding(unittest.TestCase):
    def test(self): self.assertEqual(add(1, 2), 3)
if __name__ == "__main__": unittest.main()
"""


@pytest.mark.parametrize(
    ("code", "tests", "ok", "says"),
    [
        (ADD + "if __name__ == '__main__': input()", CHECK, True, ""),
        (ADD, UNITTEST, True, "Ran 1 test"),
        ("add = max", UNITTEST, False, "2 != 3"),
        ("add = max", CHECK, False, f"tests.py, line 1, in <module>: {CHECK}"),
        ("import sys; sys.exit(0)", CHECK, False, "exited before the tests"),
        ("import os; os._exit(0)", CHECK, False, "exited before the tests"),
        ("def add(a, b): exit()", CHECK, False, "exited before the tests"),
        ("text = '''", CHECK, False, "SyntaxError"),
    ],
)
def test_code_passes_only_if_the_tests_reach_their_end(code, tests, ok, says):
    ran = run(code, tests=tests)
    assert ran.ok == ok
    assert says in ran.output


@pytest.fixture
def looking_afresh():
    sandbox.bubblewrap_command.cache_clear()
    yield
    sandbox.bubblewrap_command.cache_clear()


def test_nothing_runs_when_bubblewrap_does_not_work(tmp_path, monkeypatch, looking_afresh):
    broken = tmp_path / "bwrap"
    broken.write_text('#!/bin/sh\n[ "$1" = --help ] && echo --size || echo no namespace\nexit 1')
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(ConfigError, match=r"no namespace.*user namespaces"):
        source(tmp_path).tools()
    with pytest.raises(ConfigError):
        run(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()


def test_other_systems_are_refused(tmp_path, monkeypatch, looking_afresh):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(ConfigError, match=r"this is Darwin.*Use Linux"):
        source(tmp_path).tools()


@pytest.mark.parametrize(
    "tests",
    [
        "def test_it():\n    assert double(2) == 4",
        "async def test_it():\n    assert double(2) == 4",
        "class TestIt:\n    def test_it(self):\n        assert double(2) == 4",
        "import unittest\nclass It(unittest.TestCase):\n"
        "    def test_it(self):\n        self.assertEqual(double(2), 4)",
    ],
)
def test_tests_that_are_only_defined_are_run(tests):
    def passes(body):
        return run_python(
            f"def double(n): return {body}", tests=tests, seconds=30, memory_mb=512
        ).ok

    assert (passes("2 * n"), passes("n")) == (True, False)
