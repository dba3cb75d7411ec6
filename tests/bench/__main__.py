"""Measures the daemon against its peers, and checks every result.

The status is non-zero for a wrong result.
"""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Collection
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from bench import (
    baseline,
    batches,
    busy,
    crosscheck,
    durability,
    followers,
    graphs,
    imports,
    kernels,
    keyed,
    peers,
    python,
    recommender,
    rows,
    scaling,
    shards,
    small,
    sweep,
    text_files,
    wire,
    workloads,
)
from bench.arrays import WrongResultError
from bench.connection import Connection
from bench.context import Context
from bench.in_process import on_one_heap
from bench.peers import redis

SECTIONS: dict[str, Callable[[Context], None]] = {
    "sweep": on_one_heap(sweep.plain),
    "wider": on_one_heap(sweep.wider),
    "views": sweep.views,
    "main": kernels.main_workloads,
    "others": kernels.others,
    "messages": on_one_heap(rows.messages),
    "optimisers": rows.optimisers,
    "baseline": baseline.named,
    "baseline-messages": baseline.messages,
    "baseline-steps": baseline.steps,
    "local": python.in_process,
    "remote": python.remote,
    "batches": batches.figures,
    "keyed": keyed.against_dense,
    "ids": keyed.against_abseil,
    "recommender": recommender.against_torch,
    "graphs": graphs.against_pyg,
    "workers": scaling.workers,
    "growth": scaling.growth,
    "sparse": scaling.sparse,
    "wire": wire.speed,
    "memory": wire.memory,
    "import": imports.speed,
    "text": text_files.against_pandas,
    "rate": small.rate,
    "tokens": small.tokens,
    "latency": busy.latency,
    "download": busy.beside_a_download,
    "durability": durability.rate,
    "checkpoints": durability.checkpoints,
    "checkpoints-10x": durability.large_checkpoints,
    "followers": followers.rates,
    "first-copy": followers.first_copy,
    "shards": shards.figures,
    "crosscheck": crosscheck.against_pytorch,
}
TINY_SHRINK = 256


def _add_list(parser: argparse.ArgumentParser, flag: str, known: Collection[str]) -> None:
    def names(text: str) -> list[str]:
        chosen = [] if text == "none" else text.split(",")
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(known)}")
        return chosen

    text = f"none, or some of: {', '.join(known)} (default: all)"
    parser.add_argument(flag, type=names, default=list(known), metavar="A,B", help=text)


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run.sh", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--build", type=Path, required=True, metavar="DIR", help="default: build/bench")
    add("--baseline", type=Path, metavar="PATH", help="another scatterd, for the baseline sections")
    _add_list(parser, "--sections", SECTIONS)
    _add_list(parser, "--workloads", workloads.ALL)
    _add_list(
        parser, "--peers", (*peers.LIBRARIES, "fastapi", "pandas", "redis", "torch_geometric")
    )
    add("--rounds", type=_positive, default=7, help="turns for each contender (default: 7)")
    cpus = len(os.sched_getaffinity(0))
    add("--workers", type=_positive, default=cpus, help="threads, ours and theirs (default: all)")
    add("--chart", type=Path, metavar="SVG", help="default: sweep.svg in the build folder")
    add("--seed", type=int, default=1, help="of the sweep's calls (default: 1)")
    add("--draws", type=_positive, default=3, help="of the sweep, a seed each (default: 3)")
    add("--calls", type=_positive, default=120, help="in each draw (default: 120)")
    add("--tiny", action="store_true", help="shrink all sizes: the figures then mean nothing")
    return parser.parse_args()


def _version(peer: str) -> str:
    return redis.version() if peer == "redis" else version(peer)


def _describe(bench: Context) -> None:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    with bench.daemon() as server, closing(Connection(server)) as connection:
        about = connection.json("GET", "/v1")
    print(f"- {models[0] if models else platform.machine()}, Linux {platform.release()}")
    print(f"- scatterd {about['version']}, {bench.workers} workers, {about['isa']} kernels")
    print(f"- Peers: {', '.join(f'{name} {_version(name)}' for name in bench.peers) or 'none'}")
    print(f"- Load average {os.getloadavg()[0]:.1f} at the start")


def main() -> None:
    options = _arguments()
    bench = Context(
        program=options.build / "bin" / "scatterd",
        baseline=options.baseline,
        workers=options.workers,
        rounds=options.rounds,
        shrink=TINY_SHRINK if options.tiny else 1,
        peers=options.peers,
        workloads=options.workloads,
        seed=options.seed,
        draws=options.draws,
        calls=options.calls,
        chart=options.chart or options.build / "sweep.svg",
    )
    _describe(bench)
    try:
        for section in options.sections:
            SECTIONS[section](bench)
    except WrongResultError as error:
        sys.exit(f"WRONG RESULT: {error}")


if __name__ == "__main__":
    main()
