"""A real open model, served by a private Ollama, for trying Shiftboss with no key."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shiftboss.errors import Unavailable
from shiftboss.locks import locked
from shiftboss.programs import cache_folder, find_program
from shiftboss_ops.embedded.tether import tethered

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUANTISATION = "q4_K_M"  # 1 GB for the default model, and no worse than q8_0 in a short trial
CONTEXT_TOKENS = 8192
# An import holds the download, Ollama's copy of it, two converted copies and the result.
IMPORT_ROOM_FACTOR = 4.5
START_SECONDS = 60


@dataclass(frozen=True)
class LocalModel:
    """An OpenAI-compatible endpoint that accepts any key."""

    url: str
    name: str
    context_tokens: int


@contextmanager
def local_model(repo: str = DEFAULT_REPO) -> Iterator[LocalModel]:
    """Serve one of the SmolLM2 instruct models, fetching it and Ollama the first time."""
    name = repo.rpartition("/")[2].lower()
    folder = cache_folder() / "models" / f"{repo.replace('/', '--')}-{QUANTISATION}"
    ollama = _Ollama(find_program("ollama", package="ollama * cpu*"), folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(
            f"Cannot keep the model in {folder}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    with locked(folder / "import.lock"):
        if not (folder / ".complete").exists():
            _fetch_and_import(ollama, repo, name)
            (folder / ".complete").touch()
    with ollama.serving() as address:
        yield LocalModel(url=f"http://{address}/v1", name=name, context_tokens=CONTEXT_TOKENS)


@dataclass(frozen=True)
class _Ollama:
    program: Path
    folder: Path

    @property
    def store(self) -> Path:
        return self.folder / "store"

    def environment(self, address: str) -> dict[str, str]:
        """Ours alone: the user's own Ollama, with its settings and models, is left untouched."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OLLAMA_")}
        return inherited | {
            "HOME": str(self.folder),
            "OLLAMA_HOST": address,
            "OLLAMA_MODELS": str(self.store),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
            "OLLAMA_KEEP_ALIVE": "-1",
        }

    @contextmanager
    def serving(self) -> Iterator[str]:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        address, log = f"127.0.0.1:{port}", self.folder / "ollama.log"
        deadline = time.monotonic() + START_SECONDS
        with tethered([self.program, "serve"], env=self.environment(address), log=log) as server:
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise self.failure("did not start", log.read_text(errors="replace"))
                time.sleep(0.05)
            yield address

    def failure(self, what: str, output: str) -> Unavailable:
        last_line = output.strip().rpartition("\n")[2] or "it gave no reason"
        return Unavailable(
            f"Ollama ({self.program}) {what}: {last_line}\n"
            f"Its log is {self.folder / 'ollama.log'}. Update it, or take it off the PATH "
            "so that Shiftboss fetches its own."
        )


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def _fetch_and_import(ollama: _Ollama, repo: str, name: str) -> None:
    from shiftboss_ops.embedded.weights import download_weights

    download = ollama.folder / "download"
    shutil.rmtree(ollama.store, ignore_errors=True)  # what an interrupted import left
    download_weights(repo, download, room_factor=IMPORT_ROOM_FACTOR)
    shutil.copy(Path(__file__).with_name("Modelfile"), download)
    print(f"Compressing the model into {ollama.folder}. This takes minutes.", file=sys.stderr)
    with ollama.serving() as address:
        created = subprocess.run(
            [ollama.program, "create", name, "--quantize", QUANTISATION],
            cwd=download,
            env=ollama.environment(address),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if created.returncode != 0:
        raise ollama.failure(f"could not import {repo}", created.stderr)
    shutil.rmtree(download)
    _delete_unused_blobs(ollama.store)


def _delete_unused_blobs(store: Path) -> None:
    """Ollama keeps its copies of the full-size weights, though the model no longer needs them."""
    manifests = "".join(p.read_text() for p in (store / "manifests").rglob("*") if p.is_file())
    for blob in (store / "blobs").glob("sha256-*"):
        if blob.name.removeprefix("sha256-") not in manifests:
            blob.unlink()
