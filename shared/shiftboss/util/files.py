"""A fleet's own folders, closed to other users, and file locks between its processes."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from shiftboss.errors import ConfigError


def prepare_data_dir(data_dir: Path) -> Path:
    """Create the data folder if need be, check that it takes files, and return its real path."""
    try:
        if not data_dir.is_dir():
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            (data_dir / ".gitignore").write_text("*\n")
        tempfile.TemporaryFile(dir=data_dir).close()
    except OSError as error:
        raise ConfigError(
            f"Cannot write to the data folder {data_dir}: {error.strerror}. "
            "Set fleet.data_dir to a folder that you can write to."
        ) from error
    return data_dir.resolve()


def make_private_folder(folder: Path) -> None:
    """Make sure that `folder` exists, is this user's own, and lets nobody else in."""
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            raise ConfigError(
                f"{folder} is not a folder of your own, so it cannot be kept private. "
                "Remove it, run as its owner, or set another fleet.data_dir."
            ) from None
        folder.chmod(0o700)


def try_lock(file: IO[str], mode: int = fcntl.LOCK_EX) -> bool:
    """Take the lock if that needs no waiting."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Whether some process holds this lock exclusively."""
    try:
        with path.open() as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock exclusively, waiting for it as long as it takes."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
