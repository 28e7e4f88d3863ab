"""docs/tutorial.md from its files onwards, as a reader would follow it, on one fleet."""

import csv
import signal
import subprocess
import sys

import httpx2
import pytest

from tests.support.pages import DOCS, blocks_in, commands_in
from tests.support.servers import free_port
from tests.support.shell import Shell
from tests.support.waiting import wait_for

BLOCKS = blocks_in(DOCS / "tutorial.md")
COMMANDS = [words for block in BLOCKS if block.language == "sh" for words in commands_in(block)]


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path, forked=True) as shell:
        for block in BLOCKS:
            if block.file:
                (shell.folder / block.file).write_text(block.text)
        yield shell


@pytest.fixture
def exported(shell, tmp_path_factory):
    """The line that the scripted model asks the reader to paste."""
    [(_, script)] = [words for words in COMMANDS if words[0] == "python"]
    with subprocess.Popen(
        [sys.executable, shell.folder / script],
        cwd=tmp_path_factory.mktemp("first-terminal"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as model:
        _export, *variables = model.stdout.readline().split()
        yield dict(each.split("=") for each in variables)
        model.communicate("\n", timeout=30)
    assert model.returncode == 0


def is_ready(url):
    try:
        return httpx2.get(f"{url}/readyz", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def test_a_reader_gets_what_the_tutorial_says(shell, exported):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    doctor, up, *rest = (words[1:] for words in COMMANDS if words[0] == "shiftboss")
    [(_, rows, _, file)] = [words for words in COMMANDS if words[0] == "printf"]
    (shell.folder / file).write_text(rows.replace("\\n", "\n"))

    def type_in(words):
        process = shell.start(*words, env={"SHIFTBOSS_URL": url})
        printed = "".join(process.communicate(timeout=90))
        assert process.returncode == (1 if "0.0001" in words else 0), printed
        return printed

    checked = shell.run(*doctor, env=exported)
    assert checked.returncode == 0, checked.stdout
    fleet = shell.start(*up, "--port", port, env=exported)
    wait_for(lambda: is_ready(url), "the fleet")
    printed = "".join(map(type_in, [*rest, rest[-1]]))  # the batch, twice
    jobs = httpx2.get(f"{url}/v1/jobs", trust_env=False).json()["jobs"]
    fleet.send_signal(signal.SIGINT)
    shell.finish(fleet)

    shown = [line for each in BLOCKS if each.language == "text" for line in each.text.splitlines()]
    for line in shown:
        assert all(part in printed for part in line.split("…")), line
    assert [job["status"] for job in jobs] == ["succeeded"] * 5
    entries = csv.DictReader((shell.folder / "entries.csv").read_text("utf-8-sig").splitlines())
    assert [(each["sku"], each["answer"]) for each in entries] == [
        ("0340", "A lamp to last a lifetime, for $64."),
        ("0107", "A stool to last a lifetime, for $35."),
        ("0415", "A blanket to last a lifetime, for $48."),
    ]
