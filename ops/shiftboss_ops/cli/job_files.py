"""Handing over the files that a job's tools made."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from shiftboss.documents import Job
from shiftboss.errors import ShiftbossError
from shiftboss_ops.cli.terminal import say

if TYPE_CHECKING:
    from shiftboss.settings.schema import Settings


def save_files(job: Job, settings: "Settings", data_dir: Path) -> None:
    """Copy them from the database to a folder of the job's own. A fault never costs the answer."""
    if not job.artifacts:
        return
    from shiftboss.folders import prepare_data_dir
    from shiftboss.store import artifacts
    from shiftboss_ops.startup import open_database

    folder = data_dir / "files" / job.id
    try:
        prepare_data_dir(data_dir)
        folder.mkdir(parents=True, exist_ok=True)
        with closing(open_database(settings)) as db, db.read() as conn:
            for name in job.artifacts:
                _, content = artifacts.read(conn, job.id, name)
                with (folder / name).open("xb") as file:
                    file.write(content)
                say(f"Saved {folder / name}")
    except OSError as error:
        say(f"The job's files were not saved in {folder}: {error.strerror}. Check that folder.")
    except ShiftbossError as error:
        say(f"The job's files were not saved. {error}")


def list_files(job: Job, url: str, write: Callable[[str], None]) -> None:
    for name in job.artifacts:
        write(f"File: {url.rstrip('/')}/v1/jobs/{job.id}/artifacts/{name}")
