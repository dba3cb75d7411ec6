"""Long runs against a real daemon on loopback."""

import argparse
import os
import time
from pathlib import Path

from soak import connections, kills, mixed, restarts


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tests/soak/run.sh [--sanitize LIST]", description=__doc__
    )
    parser.add_argument("run", choices=["mixed", "connections", "restarts", "kills"])
    parser.add_argument("--seconds", type=float, default=300, help="of mixed (%(default)s)")
    parser.add_argument("--clients", type=int, default=64, help="in mixed (%(default)s)")
    parser.add_argument("--connections", type=int, default=1000, help="(%(default)s)")
    parser.add_argument(
        "--cycles", type=int, default=200, help="of restarts or kills (%(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    program = Path(os.environ["SCATTERD_BIN"])
    start = time.monotonic()
    if options.run == "mixed":
        mixed.run(program, options.clients, options.seconds, options.seed)
    elif options.run == "connections":
        connections.run(program, options.connections, options.seed)
    elif options.run == "kills":
        kills.run(program, options.cycles, options.seed)
    else:
        restarts.run(program, options.cycles, options.seed)
    print(f"passed in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
