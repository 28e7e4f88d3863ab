"""Fetching programs, from a one-package conda channel that the tests build on disk."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile

import pytest

from shiftboss.errors import Unavailable
from shiftboss.util import programs
from shiftboss.util.programs import cache_folder, find_program

FETCH = """
import sys
from shiftboss.util import programs
programs.CHANNEL = sys.argv[1]
print(programs.find_program("greet", package="greeter"))
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    """The channel's one archive, with the cache and the channel pointed into `tmp_path`."""
    record = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": []}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/greet", "path_type": "hardlink"}]}
    files = {
        "bin/greet": "#!/bin/sh\necho hello\n",
        "info/index.json": json.dumps(record),
        "info/paths.json": json.dumps(paths),
    }
    path = tmp_path / "channel" / "noarch" / "greeter-1-0.tar.bz2"
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    record |= {"size": 3_000_000, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    (path.parent / "repodata.json").write_text(json.dumps({"packages": {path.name: record}}))
    monkeypatch.setattr(programs, "CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return path


def test_program_on_the_path_is_used_and_nothing_is_fetched():
    assert find_program("greet", "sh", package="greeter").name == "sh"
    assert not cache_folder().exists()


def test_missing_program_is_fetched_once_and_its_size_is_told(package, capsys):
    program = find_program("greet", package="greeter")
    assert subprocess.check_output([program]) == b"hello\n"
    said = capsys.readouterr()
    assert "Fetching greeter (3 MB)" in said.err
    assert said.out == ""

    package.unlink()
    assert find_program("greet", package="greeter") == program
    assert capsys.readouterr().err == ""


def test_interrupted_install_is_not_trusted():
    half_written = cache_folder() / "programs" / "greeter" / "bin" / "greet"
    half_written.parent.mkdir(parents=True)
    half_written.write_text("#!/bin/s")
    assert subprocess.check_output([find_program("greet", package="greeter")]) == b"hello\n"


def test_processes_that_race_fetch_it_once_between_them():
    command = [sys.executable, "-c", FETCH, programs.CHANNEL]
    racers = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0, 0]
    assert len({path for path, _ in outputs}) == 1
    assert sum("Fetching" in said for _, said in outputs) == 1


def test_failed_fetch_names_the_remedy_and_can_be_tried_again(package):
    hidden = package.rename(package.with_name("hidden"))
    with pytest.raises(Unavailable, match="install greeter with your package manager"):
        find_program("greet", package="greeter")
    hidden.rename(package)
    assert find_program("greet", package="greeter").exists()
