"""Add what is new in the public surface to the files in `surface/`. It never removes a promise:

.venv/bin/python -m tests.compatibility.record_surface
"""

import re
from pathlib import Path

from tests.compatibility import facts

SURFACE = Path(__file__).with_name("surface")
PARTS = {part.__name__: part for part in (facts.python, facts.commands, facts.settings, facts.http)}
LIMIT = re.compile(r"needs (at most|less than|at least|more than) (\S+)")


def recorded(part):
    lines = (SURFACE / f"{part}.txt").read_text().splitlines()
    return {tuple(line.split(" | ", 1)) for line in lines}


def written(some):
    return "".join(f"{owner} | {fact}\n" for owner, fact in sorted(some))


def breaks(old, new):
    """What would stop a program that was written against `old`."""
    gone = {(owner, f"no longer {fact}") for owner, fact in old - new if not _is_demand(fact)}
    demands = {
        (owner, f"now {fact}")
        for owner, fact in new - old
        if _is_demand(fact)
        and (owner, facts.EXISTS) in old
        and not any(_eases(fact, earlier) for whose, earlier in old if whose == owner)
    }
    return gone | demands


def _is_demand(fact):
    return fact.startswith("needs ")


def _eases(fact, earlier):
    now, then = LIMIT.fullmatch(fact), LIMIT.fullmatch(earlier)
    if not (now and then and now[1] == then[1]):
        return False
    return (float(now[2]) > float(then[2])) == (now[1] in ("at most", "less than"))


def main():
    for part, read in PARTS.items():
        now = set(read())
        if broken := breaks(recorded(part), now):
            raise SystemExit(f"These would break released programs:\n{written(broken)}")
        (SURFACE / f"{part}.txt").write_text(written(now))


if __name__ == "__main__":
    main()
