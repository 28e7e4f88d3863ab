"""The servers that one run has to itself: PostgreSQL, Redis and the scripted model."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import psycopg
import redis

from bench import model_server
from bench.processes import BenchError, running
from tests.support.servers import PostgresServer, RedisServer, free_port
from tests.support.waiting import wait_for


class Model:
    """The controls of a model server."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/").removesuffix("/v1")
        self.http = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)

    def is_up(self) -> bool:
        with suppress(httpx2.TransportError):
            return self.http.get("/bill").is_success
        return False

    def reset(self, latency: float) -> None:
        self.http.post("/set", json={"latency": latency}).raise_for_status()

    def count(self, name: str) -> int:
        return int(self.http.get("/bill").json()["total"].get(name, 0))

    def expect_calls(self, expected: int) -> None:
        if (made := self.count("calls")) != expected:
            raise BenchError(f"The model got {made} calls, where the work needs {expected}.")


@dataclass(frozen=True)
class Stage:
    folder: Path
    model: Model
    database_url: str
    redis_url: str
    sql: psycopg.Connection[Any]
    redis: redis.Redis
    pids: dict[str, int]

    def value(self, query: str) -> Any:
        [(value,)] = self.sql.execute(query).fetchall()
        return value

    def connections(self) -> int:
        """To the database, other than our own."""
        clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        return int(self.value(clients)) - 1


@contextmanager
def new_stage(model_url: str | None) -> Iterator[Stage]:
    """The servers are new, so that no run pays for the vacuuming or checkpoints of another."""
    with ExitStack() as stack:
        enter = stack.enter_context
        folder = Path(enter(tempfile.TemporaryDirectory(prefix="shiftboss-bench-")))
        postgres = enter(PostgresServer(folder / "postgres", fsync=True))
        broker = enter(RedisServer(folder / "redis"))
        pids = {"PostgreSQL": postgres.process.pid, "Redis": broker.process.pid}
        if model_url is None:
            port = free_port()
            command = [sys.executable, "-I", model_server.__file__, str(port)]
            pids["model"] = enter(running(command, folder / "model.log")).pid
            model_url = f"http://127.0.0.1:{port}"
        model = Model(model_url)
        enter(model.http)
        wait_for(model.is_up, f"a model server at {model.url}")
        model.reset(latency=0)
        database_url = postgres.new_database()
        sql = enter(psycopg.connect(database_url, autocommit=True, prepare_threshold=None))
        yield Stage(folder, model, database_url, broker.url, sql, broker.client, pids)
