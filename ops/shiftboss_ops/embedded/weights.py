"""Download a model's weights from Hugging Face, going on from where an earlier try stopped."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import httpx2
from rich import progress
from rich.console import Console

from shiftboss.errors import Unavailable

WANTED = ("*.safetensors", "*config.json", "tokenizer.json", "special_tokens_map.json")


@dataclass(frozen=True)
class _File:
    name: str
    size: int
    sha256: str | None  # the hub gives one for large files only


def download_weights(repo: str, folder: Path, *, room_factor: float = 1) -> None:
    """Put the weights and tokenizer in `folder`, given disk for `room_factor` times as much."""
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
            if "/" not in entry["path"] and any(fnmatch(entry["path"], name) for name in WANTED)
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
