"""Find a program on the PATH, or else fetch it once into the user's cache, without root."""

import shutil
import sys
from pathlib import Path

from platformdirs import user_cache_path

from shiftboss.errors import Unavailable
from shiftboss.util.files import locked

CHANNEL = "conda-forge"


def cache_folder() -> Path:
    """Where fetched programs and models are kept. It is safe to delete when nothing runs."""
    return user_cache_path("shiftboss")


def find_program(*names: str, package: str) -> Path:
    """Return the first of `names` on the PATH, or else the one that `package` holds."""
    for name in names:
        if found := shutil.which(name):
            return Path(found).absolute()
    folder = fetch_package(package)
    for name in names:
        if (folder / name).exists():
            return folder / name
    raise Unavailable(
        f"{folder} holds no {' or '.join(names)}. Delete {folder.parent} to fetch it again."
    )


def fetch_package(package: str, *, cache: Path | None = None) -> Path:
    """Return the `bin` folder of a conda package, given as a name and maybe a version and build."""
    name = package.split()[0]
    prefix = (cache or cache_folder()) / "programs" / name
    # Installed files have their own path written into them, so the folder cannot be built
    # elsewhere and renamed. A marker, written last, tells a whole install from a broken one.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.parent / f"{name}.lock"):
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install(package, prefix)
                complete.touch()
    except Exception as error:  # rattler's errors have no narrower common base
        raise Unavailable(
            f"{name} is not installed, and fetching it from {CHANNEL} into {prefix} failed: "
            f"{str(error).strip()}. Check the network and that folder, or install {name} "
            "with your package manager so that it is on the PATH."
        ) from error
    return prefix / "bin"


def _install(package: str, prefix: Path) -> None:
    import asyncio

    import rattler

    name, downloads = prefix.name, prefix / ".downloads"

    async def solve_and_install() -> None:
        records = await rattler.solve(
            [CHANNEL],
            [package],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Fetching {name} ({megabytes:.0f} MB) into {prefix}, once.", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    print(f"{name} is not installed. Looking it up on {CHANNEL}.", file=sys.stderr)
    asyncio.run(solve_and_install())
    shutil.rmtree(downloads, ignore_errors=True)
