"""Our fleet, started as a user would start it: the API, supervisors and a worker."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2

from bench.model_server import AGENTS
from bench.options import Options
from bench.processes import failure, running
from bench.report import say
from bench.stage import Stage
from tests.support.servers import free_port
from tests.support.waiting import wait_for

SHIFTBOSS = str(Path(sys.executable).with_name("shiftboss"))
MODELS = ("sim-supervisor", "sim-judge", "sim-worker")
PRICES = {"input_usd_per_million": 0.15, "output_usd_per_million": 0.6}
MOST_PER_REQUEST = 1000
BUSY = "SELECT EXISTS (SELECT FROM jobs WHERE status IN ('queued', 'running'))"
SPANS = """
    SELECT min(events.at), jobs.finished_at FROM jobs JOIN events ON events.job_id = jobs.id
    WHERE jobs.batch = %s AND jobs.status = 'succeeded' AND jobs.answer LIKE 'FINAL %%'
        AND events.type = 'status' AND events.data ->> 'status' = 'running'
    GROUP BY jobs.number
"""


def write_settings(stage: Stage, *, slots: int | None = None, big_plans: bool = False) -> None:
    """All is left at its default but the addresses, the team and, if given, the slots."""
    settings: dict[str, Any] = {
        "providers": {"scripted": {"base_url": f"{stage.model.url}/v1", "api_key": "none"}},
        "models": dict.fromkeys(MODELS, PRICES),
        "supervisor": {"model": "sim-supervisor", "validation": {"model": "sim-judge"}},
        "agents": [{"name": name, "model": "sim-worker"} for name in AGENTS],
        "fleet": {"database_url": stage.database_url, "redis_url": stage.redis_url},
    }
    if slots:
        settings["fleet"]["concurrency"] = slots
    if big_plans:
        settings["supervisor"] |= {"max_subtasks": 100, "max_planning_tokens": 8000}
        settings["budget"] = {"max_total_tokens": 5_000_000}
    (stage.folder / "shiftboss.yaml").write_text(json.dumps(settings))


class Fleet:
    """Takes jobs over HTTP. It is watched in SQL, which costs it less than a waiting client."""

    def __init__(self, stage: Stage, stack: ExitStack) -> None:
        self.port = free_port()
        self.http = stack.enter_context(
            httpx2.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=90, trust_env=False)
        )
        self.pids: dict[str, int] = {}
        self.processes: list[subprocess.Popen[str]] = []
        self._stage, self._stack = stage, stack
        self._log = stage.folder / "fleet.log"
        self._batches = 0

    def start(self, *command: str) -> subprocess.Popen[str]:
        process = self._stack.enter_context(running(command, self._log, cwd=self._stage.folder))
        self.processes.append(process)
        return process

    def prepare_database(self) -> None:
        if self.start(SHIFTBOSS, "db", "upgrade").wait():
            raise failure("The tables could not be created.", self._log)
        self.processes.pop()

    def is_ready(self) -> bool:
        self._check_alive()
        with suppress(httpx2.TransportError):
            return self.http.get("/readyz").is_success
        return False

    def new_pid(self) -> int | None:
        """From the name that it serves under, `worker-4211@host`, since it may be wrapped."""
        self._check_alive()
        names = self._stage.sql.execute("SELECT id FROM processes")
        pids = {int(name.partition("@")[0].rpartition("-")[2]) for (name,) in names}
        return min(pids - set(self.pids.values()), default=None)

    def submit(self, tasks: list[str]) -> None:
        self._batches += 1
        for first in range(0, len(tasks), MOST_PER_REQUEST):
            jobs = [{"task": task} for task in tasks[first : first + MOST_PER_REQUEST]]
            body = {"batch": f"run{self._batches}", "jobs": jobs}
            self.http.post("/v1/jobs/batch", json=body).raise_for_status()

    def busy(self) -> bool:
        self._check_alive()
        return bool(self._stage.value(BUSY))

    def spans(self) -> list[tuple[float, float]]:
        return self._stage.sql.execute(SPANS, [f"run{self._batches}"]).fetchall()

    def _check_alive(self) -> None:
        if any(process.poll() is not None for process in self.processes):
            raise failure("A process of the fleet ended.", self._log)


@contextmanager
def new_fleet(
    stage: Stage,
    options: Options,
    *,
    supervisors: int = 1,
    slots: int | None = None,
    big_plans: bool = False,
) -> Iterator[Fleet]:
    write_settings(stage, slots=slots or options.slots, big_plans=big_plans)
    roles = {f"supervisor{n + 1 if n else ''}": "supervisor" for n in range(supervisors)}
    with ExitStack() as stack:
        fleet, wrappers = Fleet(stage, stack), {}
        fleet.prepare_database()
        fleet.pids["api"] = fleet.start(SHIFTBOSS, "api", "--port", str(fleet.port)).pid
        for name, role in (roles | {"worker": "worker"}).items():
            wrap = shlex.split(options.wrap.replace("{role}", name))
            wrappers[name] = fleet.start(*wrap, SHIFTBOSS, role)
            fleet.pids[name] = wait_for(fleet.new_pid, f"the {role}", 120)
        wait_for(fleet.is_ready, "the API", 120)
        say("  pids: " + ", ".join(f"{name} {pid}" for name, pid in fleet.pids.items()))
        yield fleet
        if options.wrap:  # a profiler writes its file when its process ends
            for name, wrapper in wrappers.items():
                os.kill(fleet.pids[name], signal.SIGTERM)
                wrapper.wait(120)
