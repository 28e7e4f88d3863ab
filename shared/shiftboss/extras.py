"""What to tell someone who lacks an extra.

The command names the extra's own packages. `.[tools]` would work only in a clone, and
`shiftboss[tools]` could send an installer to PyPI, where that name is not ours.
"""

import shlex
from importlib.metadata import requires
from typing import Literal


def how_to_install(extra: Literal["otel", "postgres", "tools"]) -> str:
    """It ends with a command to copy, so put it last in a message."""
    listed = (each.partition(";") for each in requires("shiftboss") or ())
    packages = [name.strip() for name, _, marker in listed if extra in shlex.split(marker)]
    return f"Install the {extra} extra: pip install {shlex.join(packages)}"
