"""Fills in `${NAME}` and `${NAME:-default}`, in values that are already parsed."""

import os
import re

from shiftboss.settings.faults import Faults, Key

_REFERENCE = re.compile(
    r"\$\$\{"  # the escape
    r"|\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\}"
    r"|\$\{"  # a broken reference
)


def expand(text: str, key: Key, faults: Faults) -> str:
    """As in a shell, the default also stands in for a variable that is empty."""
    problems: list[str] = []

    def fill(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if match[0] == "$${":
            return "${"
        if name is None:
            problems.append(
                "has a ${ that is neither ${NAME} nor ${NAME:-default}. "
                "Correct it, or write $${ to keep it as text."
            )
        elif default is not None:
            return os.environ.get(name) or default
        elif name not in os.environ:
            problems.append(
                f"the environment variable {name} is not set. "
                f"Set it, or give a default, as in ${{{name}:-value}}."
            )
        return os.environ.get(name or "", "")

    filled = _REFERENCE.sub(fill, text)
    if problems:
        faults.add(key, " Also, ".join(dict.fromkeys(problems)))
    return filled
