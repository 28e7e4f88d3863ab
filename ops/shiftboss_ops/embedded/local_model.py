"""A real open model, fetched once and served by a private Ollama, to try Shiftboss with no key."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import httpx2
from rich import progress
from rich.console import Console

from shiftboss.errors import Unavailable
from shiftboss.util.files import locked
from shiftboss.util.programs import cache_folder, find_program
from shiftboss_ops.embedded.process_group import process_group

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUANTISATION = "q4_K_M"  # 1 GB for the default model, and no worse than q8_0 in a short trial
CONTEXT_TOKENS = 8192
# An import holds the download, Ollama's copy of it, two converted copies and the result.
IMPORT_ROOM_FACTOR = 4.5
START_SECONDS = 60

WEIGHT_FILES = ("*.safetensors", "*config.json", "tokenizer.json", "special_tokens_map.json")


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
        with process_group(
            [self.program, "serve"], env=self.environment(address), log=log
        ) as server:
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


@dataclass(frozen=True)
class _File:
    name: str
    size: int
    sha256: str | None  # the hub gives one for large files only


def download_weights(repo: str, folder: Path, *, room_factor: float = 1) -> None:
    """Put the weights and tokenizer in `folder`, given disk for `room_factor` times as much.

    They come from Hugging Face, and a download goes on from where an earlier try stopped.
    """
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with httpx2.Client(base_url=hub, follow_redirects=True, timeout=120) as client:
            files = _list_files(client, repo)
            size = sum(file.size for file in files)
            _check_room(folder, needed=int(size * room_factor))
            console.print(f"Fetching {repo} ({_amount(size)}), once.")
            with _progress_bar(console) as bar:
                task = bar.add_task("", total=size)
                for file in files:
                    _download(client, repo, file, folder, bar, task)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise Unavailable(
            f"Could not fetch {repo} into {folder}: {cause}. Check the network, or set "
            "HF_ENDPOINT to a mirror, then try again: the download goes on where it stopped."
        ) from error


def _list_files(client: httpx2.Client, repo: str) -> list[_File]:
    reply = client.get(f"/api/models/{repo}/tree/main").raise_for_status()
    try:
        files = [
            _File(entry["path"], entry["size"], entry.get("lfs", {}).get("oid"))
            for entry in reply.json()
            if "/" not in entry["path"]
            and any(fnmatch(entry["path"], name) for name in WEIGHT_FILES)
        ]
    except (ValueError, KeyError, TypeError):
        files = []
    if not any(file.name.endswith(".safetensors") for file in files):
        raise Unavailable(
            f"{reply.url.host} lists no safetensors weights for {repo}. "
            "Check the model's name, and HF_ENDPOINT if it is set."
        )
    return files


def _check_room(folder: Path, *, needed: int) -> None:
    free = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.iterdir())
    if free < needed:
        raise Unavailable(
            f"Preparing the model takes {_amount(needed)} of disk for a while, and {folder} has "
            f"{_amount(free)}. Free some space, or set XDG_CACHE_HOME to a larger disk."
        )


def _download(
    client: httpx2.Client,
    repo: str,
    file: _File,
    folder: Path,
    bar: progress.Progress,
    task: progress.TaskID,
) -> None:
    path = folder / file.name
    have = path.stat().st_size if path.exists() else 0
    if have < file.size:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        with client.stream("GET", f"/{repo}/resolve/main/{file.name}", headers=headers) as reply:
            resumed = reply.raise_for_status().status_code == httpx2.codes.PARTIAL_CONTENT
            bar.advance(task, have if resumed else 0)
            with path.open("ab" if resumed else "wb") as output:
                for chunk in reply.iter_bytes():
                    bar.advance(task, output.write(chunk))
    else:
        bar.advance(task, file.size)
    if not _is_intact(path, file):
        path.unlink()
        raise Unavailable(f"{file.name} of {repo} arrived damaged and was deleted. Try again.")


def _is_intact(path: Path, file: _File) -> bool:
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    return path.stat().st_size == file.size and file.sha256 in (None, digest)


def _progress_bar(console: Console) -> progress.Progress:
    return progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
    )


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
