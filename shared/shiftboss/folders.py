"""The folders that hold a fleet's own files, closed to other users."""

import os
import stat
import tempfile
from pathlib import Path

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
