"""The local model's life cycle, with a script in Ollama's place so that nothing is downloaded."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import httpx2
import psutil
import pytest

from shiftboss.errors import Unavailable
from shiftboss.util.programs import cache_folder
from shiftboss_ops.embedded.local_model import download_weights, local_model
from tests.support.model_hub import REPO, model_hub
from tests.support.waiting import wait_for

# `serve` starts a runner that it never stops, and answers any request with its environment.
OLLAMA = """
import http.server, json, os, pathlib, subprocess, sys

if sys.argv[1] == os.environ.get("FAILING_COMMAND"):
    sys.exit("Error: out of memory")
if sys.argv[1] == "create":
    assert pathlib.Path("Modelfile").exists() and pathlib.Path("model.safetensors").exists()
    store = pathlib.Path(os.environ["OLLAMA_MODELS"])
    for name in ("blobs/sha256-small", "blobs/sha256-full", "manifests/latest"):
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).write_text("sha256:small")
    sys.exit()

runner = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        settings = {k: v for k, v in os.environ.items() if k.startswith("OLLAMA_")}
        self.wfile.write(json.dumps({**settings, "pids": [os.getpid(), runner.pid]}).encode())

host, port = os.environ["OLLAMA_HOST"].split(":")
http.server.HTTPServer((host, int(port)), Handler).serve_forever()
"""

USER = """
import sys
from shiftboss_ops.embedded.local_model import local_model
with local_model(sys.argv[1]) as model:
    print(model.url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (tmp_path / "ollama.py").write_text(OLLAMA)
    program = tmp_path / "ollama"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$0.py" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with model_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def describe(url):
    return httpx2.get(url, trust_env=False).json()


def have_ended(pids):
    statuses = {p.pid: p.info["status"] for p in psutil.process_iter(["status"])}
    return all(statuses.get(pid) in (None, psutil.STATUS_ZOMBIE) for pid in pids)


def test_model_is_fetched_once_and_only_its_compressed_copy_is_kept(hub):
    for _ in range(2):
        with local_model(REPO) as model:
            assert model.name == "tiny-model"
    assert [name for name, _ in hub.sent] == ["config.json", "model.safetensors"]
    assert list(cache_folder().rglob("*.safetensors")) == []
    assert [blob.name for blob in cache_folder().rglob("sha256-*")] == ["sha256-small"]


def test_server_is_private_whatever_the_users_own_ollama_settings(hub, monkeypatch):
    monkeypatch.setenv("OLLAMA_ORIGINS", "*")
    with local_model(REPO) as model:
        settings = describe(model.url)
    assert model.url == f"http://{settings['OLLAMA_HOST']}/v1"
    assert settings["OLLAMA_HOST"].startswith("127.0.0.1:")
    assert settings["OLLAMA_NO_CLOUD"] == "1"
    assert settings["OLLAMA_MODELS"].startswith(str(cache_folder()))
    assert "OLLAMA_ORIGINS" not in settings


@pytest.mark.parametrize("killed", [False, True])
def test_server_and_its_runners_end_with_their_user(hub, killed):
    command = [sys.executable, "-c", USER, REPO]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        pids = describe(user.stdout.readline().decode().strip())["pids"]
        assert not have_ended(pids)
        if killed:
            user.kill()
    wait_for(lambda: have_ended(pids), "the server and its runner to end")


@pytest.mark.parametrize("command", ["serve", "create"])
def test_failure_is_reported_and_costs_no_second_download(hub, monkeypatch, command):
    monkeypatch.setenv("FAILING_COMMAND", command)
    with pytest.raises(Unavailable, match="out of memory"), local_model(REPO):
        pass
    monkeypatch.delenv("FAILING_COMMAND")
    with local_model(REPO):
        assert len(hub.sent) == 2


# Downloading weights


@pytest.fixture
def bare_hub(monkeypatch):
    """With no Ollama beside it."""
    with model_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def test_only_the_needed_files_are_fetched_and_the_size_is_told(bare_hub, tmp_path, capsys):
    download_weights(REPO, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        name: bare_hub.files[name] for name in ("config.json", "model.safetensors")
    }
    said = capsys.readouterr()
    assert f"Fetching {REPO} (2 MB)" in said.err
    assert said.out == ""


@pytest.mark.parametrize(("ranges", "resumed_at"), [(True, 1_000_000), (False, 0)])
def test_interrupted_download_is_finished_by_the_next_try(bare_hub, tmp_path, ranges, resumed_at):
    bare_hub.cut_after, bare_hub.ranges = 1_000_000, ranges
    with pytest.raises(Unavailable, match="goes on where it stopped"):
        download_weights(REPO, tmp_path)
    bare_hub.cut_after = None
    download_weights(REPO, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == bare_hub.files["model.safetensors"]
    assert bare_hub.sent[-1] == ("model.safetensors", resumed_at)


def test_damaged_weights_are_not_kept(bare_hub, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"the start of some other file")
    with pytest.raises(Unavailable, match="arrived damaged"):
        download_weights(REPO, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()


def test_small_disk_is_reported_before_anything_is_fetched(bare_hub, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5_000_000))
    with pytest.raises(Unavailable, match=r"takes 8 MB of disk .* has 5 MB"):
        download_weights(REPO, tmp_path, room_factor=4)
    assert bare_hub.sent == []


def test_unknown_model_is_reported_with_the_hubs_answer(bare_hub, tmp_path):
    with pytest.raises(Unavailable, match=r"nobody/nothing.*404"):
        download_weights("nobody/nothing", tmp_path)


def test_model_without_safetensors_is_refused(bare_hub, tmp_path):
    del bare_hub.files["model.safetensors"]
    with pytest.raises(Unavailable, match="lists no safetensors"):
        download_weights(REPO, tmp_path)
