"""Run the chosen parts. The exit status is 1 if a target was missed."""

import os
import signal
import sys
from importlib import import_module

from bench.options import parse_options
from bench.processes import BenchError
from bench.report import Target, say


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} before the start")
    missed = False
    for name in options.only:
        part = import_module(f"bench.parts.{name}")
        say(f"\n== {name}: {part.__doc__}")
        targets: list[Target] = part.run(options)
        for target in targets:
            say(str(target))
            missed |= not target.held
    sys.exit(missed)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
