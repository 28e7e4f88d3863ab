"""An alternative, as two processes that share the jobs. `peers/__main__.py` is the other end."""

import json
import select
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench.processes import BenchError, failure, running
from bench.stage import Stage

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".venv-peers/bin/python"
PROCESSES = 2


def install_peers() -> None:
    if subprocess.run(
        ["make", "--no-print-directory", ".venv-peers/.installed"], cwd=ROOT
    ).returncode:
        raise BenchError("The alternatives could not be installed. Try --systems shiftboss.")


class Peer:
    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self._input, self._output, self._log = process.stdin, process.stdout, log

    def send(self, tasks: list[str]) -> None:
        print(json.dumps(tasks), file=self._input, flush=True)

    def has_replied(self) -> bool:
        return bool(select.select([self._output], [], [], 0)[0])

    def reply(self) -> Any:
        if not (line := self._output.readline()):
            raise failure("A process of the alternative ended.", self._log)
        return json.loads(line)


class Pair:
    def __init__(self, peers: list[Peer]) -> None:
        self.pids = {f"process {n}": peer.pid for n, peer in enumerate(peers, 1)}
        self._peers = peers

    def submit(self, tasks: list[str]) -> None:
        for n, peer in enumerate(self._peers):
            peer.send(tasks[n :: len(self._peers)])

    def busy(self) -> bool:
        return not all(peer.has_replied() for peer in self._peers)

    def spans(self) -> list[tuple[float, float]]:
        return [(start, end) for peer in self._peers for start, end in peer.reply()]


@contextmanager
def new_pair(stage: Stage, name: str, *, at_once: int) -> Iterator[Pair]:
    log = stage.folder / "peers.log"
    arguments = [name, f"{stage.model.url}/v1", stage.database_url, str(at_once)]
    command = [str(PYTHON), "-m", "bench.peers", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        peers = []
        for _ in range(PROCESSES):
            process = stack.enter_context(running(command, log, cwd=ROOT / "ops", **pipes))
            peers.append(Peer(process, log))
            peers[-1].reply()  # one at a time, since the first creates the tables
        yield Pair(peers)
