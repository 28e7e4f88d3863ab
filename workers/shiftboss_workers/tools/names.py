"""The names by which a model calls tools.

The journal, approvals and the keys of side effects hold them, so they depend only on which tools
there are: not on their order, the process or the provider.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence

LONGEST_NAME = 64
_UNFIT = re.compile("[^A-Za-z0-9_-]")
_GOOD_START = re.compile("[A-Za-z_]")


def cleaned(names: Collection[str]) -> dict[str, str]:
    """One server's names in the characters and the length that providers take."""
    plain = {name: _UNFIT.sub("_", name) for name in names}
    uses = Counter(plain.values())

    def fit(name: str) -> str:
        short = 0 < len(plain[name]) <= LONGEST_NAME
        clear = plain[name] == name or uses[plain[name]] == 1
        return plain[name] if short and clear else _with_checksum(name)

    return {name: fit(name) for name in names}


def told_apart(tools: Sequence[tuple[str, str]], reserved: Collection[str]) -> list[str]:
    """A name for each (prefix, name). One that clashes or starts badly gets its prefix, if any."""
    names = [name for _, name in tools]
    uses = Counter([*reserved, *names])
    taken = set(uses)
    for place, (prefix, name) in sorted(enumerate(tools), key=lambda each: each[1]):
        if prefix and (uses[name] > 1 or not _GOOD_START.match(name)):
            names[place] = prefixed(prefix, name, taken)
            taken.add(names[place])
    return names


def prefixed(prefix: str, name: str, taken: Collection[str] = ()) -> str:
    name = f"{prefix}_{name}"
    while len(name) > LONGEST_NAME or name in taken:
        name = _with_checksum(name)
    return name


def _with_checksum(name: str) -> str:
    checksum = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{_UNFIT.sub('_', name)[: LONGEST_NAME - 9]}_{checksum}"
