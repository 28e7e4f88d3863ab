"""The bubblewrap command: new namespaces, and no file but those that Python needs to run."""

import os
import platform
import re
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

from shiftboss.errors import ConfigError, Unavailable
from shiftboss.programs import fetch_package, find_program
from shiftboss_workers.tools.sandbox_calls import PROCESSORS

SCRATCH_BYTES = 64 * 2**20
APART = (
    *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534"),
    *("--cap-drop", "ALL", "--hostname", "sandbox", "--die-with-parent", "--clearenv"),
)
# No /proc and no devices: under root the code would own the host's, and could change their modes.
SCRATCH = (
    *("--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"),
    *("--symlink", "/tmp/.null", "/dev/null"),
)


def no_sandbox(cause: str, remedy: str) -> ConfigError:
    return ConfigError(
        f"Python code runs only in a sandbox, and there is none here: {cause.rstrip('.')}. "
        f"{remedy}, or do without the tools and validators that run Python."
    )


@cache
def command() -> tuple[str, ...]:
    if platform.system() != "Linux" or platform.machine() not in PROCESSORS:
        raise no_sandbox(
            f"this is {platform.system()} on {platform.machine()}",
            f"Use Linux on {' or '.join(PROCESSORS)}",
        )
    try:
        return (str(_bubblewrap()), *APART, *SCRATCH, *_python())
    except (Unavailable, OSError, subprocess.SubprocessError) as error:
        raise no_sandbox(str(error), "Put bwrap (0.7 or later) and ldd on the PATH") from None


def _bubblewrap() -> Path:
    found = find_program("bwrap", package="bubblewrap")
    can_bound_scratch = "--size" in _printed_by(found, "--help")
    return found if can_bound_scratch else fetch_package("bubblewrap") / "bwrap"


def _python() -> list[str]:
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    libraries = _libraries(python, *standard.glob("lib-dynload/*.so"))
    arguments = []
    for path in (python, standard, *libraries):
        arguments += ["--ro-bind", str(path), str(path)]
    for added in standard.glob("*-packages"):
        if not added.is_symlink():  # a link leads nowhere in the sandbox
            arguments += ["--tmpfs", str(added), "--remount-ro", str(added)]
    folders = dict.fromkeys(str(library.parent) for library in libraries)
    return [
        *arguments,
        *("--remount-ro", "/"),
        *("--setenv", "LD_LIBRARY_PATH", ":".join(folders)),
        *("--setenv", "MALLOC_ARENA_MAX", "1"),  # else each thread reserves 64 MB of the limit
        *(str(python), "-I", "-S", "-B", "-u", "-X", "utf8", "-c"),
        Path(__file__).with_name("sandbox_inside.py").read_text(),
    ]


def _libraries(*programs: Path) -> list[Path]:
    listed = re.findall(r"^\s+(?:\S+ => )?(/.*) \(0x", _printed_by("ldd", *programs), re.MULTILINE)
    found = [Path(os.path.normpath(path)) for path in listed]
    # The C library loads this one late, to end a thread.
    found += [path.with_name("libgcc_s.so.1") for path in found if path.name.startswith("libc.")]
    return [path for path in dict.fromkeys(found) if path.exists()]


def _printed_by(*command: str | Path) -> str:
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return subprocess.run(command, capture_output=True, text=True, env=kept, timeout=60).stdout
