"""Reading a scrape, and a real Prometheus that scrapes a test's own fleet."""

import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from shiftboss.util.programs import find_program
from tests.support.servers import free_port
from tests.support.waiting import wait_for

OPS = Path(__file__).parents[2] / "ops"
SCRAPE_SECONDS = 2


class Scrape:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def __call__(self, name, /, **labels):
        """The sum of the series that have these labels. There must be one."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == f"shiftboss_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"There is no series shiftboss_{name} with {labels}."
        return sum(values)

    def micro_usd(self, name, /, **labels):
        return round(self(name, **labels) * 1_000_000)

    @property
    def names(self):
        return {sample.name for sample in self.samples}

    @property
    def counters(self):
        """Every series that must never fall."""
        return {
            (sample.name, *sample.labels.items()): sample.value
            for family in self.families
            for sample in family.samples
            if family.type in ("counter", "histogram")
        }


def promtool(*arguments, input=None):
    """conda-forge's package of Prometheus lacks it, so it must be on the PATH."""
    assert shutil.which("promtool"), "promtool is not on the PATH: apt-get install prometheus"
    done = subprocess.run(
        ["promtool", *arguments], input=input, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    """Runs on the settings in ops/prometheus, with the test's own targets and key."""

    def __init__(self, folder, ports, key):
        self.folder, self.port = Path(folder), free_port()
        self.config = self.folder / "prometheus.yml"
        self._moment = None
        self.http = httpx2.Client(
            base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False
        )
        shutil.copytree(OPS / "prometheus", self.folder, dirs_exist_ok=True)
        (self.folder / "key").write_text(key)
        settings = YAML().load(self.config)
        [job] = settings["scrape_configs"]
        job["authorization"]["credentials_file"] = str(self.folder / "key")
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        job["scrape_interval"] = f"{SCRAPE_SECONDS}s"
        YAML().dump(settings, self.config)

    def __enter__(self):
        command = [
            find_program("prometheus", package="prometheus"),
            f"--config.file={self.config}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(self._ready, "Prometheus to start", 90)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self.http.close()

    def stay_where(self, query):
        """Keep to a moment at which this has an answer, whatever later scrapes time out."""

        def answered():
            time.sleep(0.3)  # queries are dearer than most polls
            self._moment = time.time() - 2 * SCRAPE_SECONDS  # every earlier scrape has ended
            return self.values(query)

        wait_for(answered, query, 120)

    def values(self, query):
        """Fails if Prometheus refuses the query."""
        reply = self.http.post("/api/v1/query", data={"query": query, "time": self._moment}).json()
        assert reply["status"] == "success", f"{query}: {reply}"
        return [float(each["value"][1]) for each in reply["data"]["result"]]

    def _ready(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(httpx2.TransportError):
            return self.http.get("/-/ready").is_success
        return False
