"""Long runs against a real daemon on loopback."""

import argparse
import os
import time
from pathlib import Path

from soak import bounds, clicks, connections, kills, mixed, restarts, steps


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tests/soak/run.sh [--sanitize LIST]", description=__doc__
    )
    parser.add_argument(
        "run", choices=["mixed", "connections", "restarts", "kills", "bounds", "steps", "clicks"]
    )
    parser.add_argument("--seconds", type=float, default=300, help="of mixed (%(default)s)")
    parser.add_argument("--clients", type=int, default=64, help="in mixed (%(default)s)")
    parser.add_argument("--connections", type=int, default=1000, help="(%(default)s)")
    parser.add_argument(
        "--cycles", type=int, default=200, help="of restarts or kills (%(default)s)"
    )
    parser.add_argument("--table", type=int, default=1024, help="MiB, in bounds (%(default)s)")
    parser.add_argument("--tensors", type=int, default=1_000_000, help="in bounds (%(default)s)")
    parser.add_argument("--untimed", action="store_true", help="bounds judges no time")
    parser.add_argument("--requests", type=int, default=100_000, help="in steps (%(default)s)")
    parser.add_argument(
        "--max-rows", type=int, default=2_000_000, help="in clicks, a multiple of 80 (%(default)s)"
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
    elif options.run == "bounds":
        bounds.run(program, options.table, options.tensors, not options.untimed, options.seed)
    elif options.run == "steps":
        steps.run(program, options.requests, options.seed)
    elif options.run == "clicks":
        clicks.run(program, options.max_rows, options.seed)
    else:
        restarts.run(program, options.cycles, options.seed)
    print(f"passed in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
