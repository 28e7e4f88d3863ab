"""docker-compose.yml with no Docker engine: its own services, run as local processes.

Each gets the command, environment and mounts that `docker-compose config` renders, in a folder of
its own. Only host names, ports and mount paths are changed, to those of the test.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from shiftboss.util.programs import find_program
from tests.support import forks
from tests.support.servers import free_port
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
PATIENCE = 180


def write_env(folder):
    return subprocess.run(
        ["sh", ROOT / "ops/compose/new-env.sh"], cwd=folder, capture_output=True, text=True
    )


def config(folder, *overrides, **variables):
    """Run `docker-compose config` on the .env in `folder`. It needs no engine."""
    command = [find_program("docker-compose", package="docker-compose"), "--profile", "*"]
    for file in "docker-compose.yml", *overrides:
        command += ["--file", ROOT / file]
    return subprocess.run(
        [*command, "--env-file", folder / ".env", "config", "--format", "json"],
        env={"HOME": str(folder), **variables},
        capture_output=True,
        text=True,
    )


def services_of(folder, *overrides, **variables):
    rendered = config(folder, *overrides, **variables)
    assert (rendered.returncode, rendered.stderr) == (0, "")
    return json.loads(rendered.stdout)["services"]


@dataclass
class Container:
    name: str
    folder: Path
    environment: dict
    health_check: list
    process: subprocess.Popen

    @property
    def output(self):
        return (self.folder / "stdout").read_text()

    @property
    def log(self):
        return (self.folder / "stderr").read_text()

    def wait(self):
        return self.process.wait(PATIENCE)

    def check(self):
        """Run the health check. Returns what it printed if it failed, or else None."""
        kind, program, *arguments = self.health_check
        assert (kind, program) == ("CMD", "python")
        ran = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        return ran.stderr if ran.returncode else None

    def wait_until_healthy(self):
        def spoke():
            assert self.process.poll() is None, f"{self.name} ended:\n{self.log}"
            return re.search("Serving|is at", self.log)

        wait_for(spoke, f"{self.name} to start", PATIENCE)  # cheaper to poll than the check
        wait_for(lambda: self.check() is None, f"{self.name} to be healthy", PATIENCE)


class Stack:
    """Use it in a `with` block, which ends every process that it started."""

    def __init__(self, folder, services, *, database_url, redis):
        self.services = services
        self.containers = []
        self.ports = {name: free_port() for name in ("api", "flower")}
        self._folder = folder
        self._places = {
            "postgres:5432/shiftboss": database_url.partition("@")[2],
            "redis:6379": f"127.0.0.1:{redis.port}",
            "//api": "//127.0.0.1",
            "0.0.0.0": "127.0.0.1",
            **{str(services[name]["ports"][0]["target"]): str(n) for name, n in self.ports.items()},
        }
        _, *options = services["redis"]["command"]
        for name, value in zip(options[::2], options[1::2], strict=True):
            redis.client.config_set(name.removeprefix("--"), value)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self.containers:
            each.process.kill()
            each.process.wait()

    def start(self, name, *command, **variables):
        """As in `docker compose run`, a command or a variable replaces the service's own."""
        service = self.services[name]
        folder = self._folder / f"{len(self.containers)}-{name}"
        places = dict(self._places)
        for mount in service["volumes"]:
            inside = folder / mount["target"].lstrip("/")
            places[mount["target"]] = str(shutil.copytree(mount["source"], inside))

        def mapped(text):
            whole = rf"(?<![\w.-])({'|'.join(map(re.escape, places))})(?![\w-])"
            return re.sub(whole, lambda found: places[found[1]], text)

        environment = {k: mapped(v) for k, v in service["environment"].items()}
        for variable in os.environ:  # the interpreter's own, so that it can be forked
            if variable.startswith(forks.READ_AT_START):
                environment[variable] = os.environ[variable]
        environment |= {"HOME": str(folder), **variables}
        arguments = [mapped(each) for each in command or service["command"]]
        with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
            options = {"cwd": folder, "env": environment, "stdout": out, "stderr": err}
            if entrypoint := service.get("entrypoint"):
                assert entrypoint[0] == "python"
                program = [sys.executable, *map(mapped, entrypoint[1:])]
                process = subprocess.Popen([*program, *arguments], **options)
            else:
                process = forks.start(arguments, **options)
        check = [mapped(each) for each in service.get("healthcheck", {}).get("test", [])]
        self.containers.append(Container(name, folder, environment, check, process))
        return self.containers[-1]

    def run(self, name, *command, **variables):
        """What a service that ends by itself printed. It must succeed."""
        container = self.start(name, *command, **variables)
        assert container.wait() == 0, container.log
        return container.output
