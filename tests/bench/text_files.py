"""`scatterctl put` of text files, against pandas.read_csv, and how its time and memory grow."""

import importlib
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array, require_same_bits
from bench.connection import Connection
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, take_turns

DISTINCT_LINES = 10_000  # which a file repeats


@dataclass
class Kind:
    lines: int
    header: str
    options: list[str]
    pandas: dict[str, Any]
    block: Callable[[int], tuple[list[str], Array]]  # that many lines, and their tensor


def _ratings(count: int) -> tuple[list[str], Array]:
    highs = [160_000, 200_000, 10, 1_600_000_000]
    cells = np.random.default_rng(1).integers(1, highs, (count, 4))
    lines = [f"{user},{item},{stars / 2},{time}\n" for user, item, stars, time in cells]
    return lines, cells[:, [0, 1, 3]]


def _vectors(count: int) -> tuple[list[str], Array]:
    values = np.random.default_rng(1).normal(0, 0.4, (count, 100)).round(5)
    lines = [f"word{n} {' '.join(map(str, line))}\n" for n, line in enumerate(values.tolist())]
    return lines, values.astype(np.float32)


KINDS = {
    "ratings": Kind(
        1_000_000,
        "user,item,rating,time\n",
        ["--dtype=int64", "--columns=user,item,time"],
        {"usecols": ["user", "item", "time"], "dtype": "int64"},
        _ratings,
    ),
    "word vectors": Kind(
        40_000,
        "",
        ["--dtype=float32", "--columns=1:"],
        {"sep": " ", "header": None, "quoting": 3, "usecols": range(1, 101), "dtype": "float32"},
        _vectors,
    ),
}


def _save(path: Path, kind: Kind, lines: int, shrink: int) -> Array:
    block, values = kind.block(DISTINCT_LINES // shrink)
    repeats = lines // DISTINCT_LINES
    with path.open("w") as file:
        file.writelines([kind.header, *["".join(block)] * repeats])
    return np.tile(values, (repeats, 1))


def _peak_bytes(command: list[str]) -> int:
    """Through GNU time, since a child of this process would start with this one's peak."""
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True)
    return int(done.stderr.split()[-1]) << 10


def _measure(bench: Context, name: str, folder: Path) -> None:
    kind = KINDS[name]
    actions: dict[str, Action] = {}
    sizes = {}
    with bench.daemon() as server, closing(Connection(server)) as connection:
        program = [str(bench.program.with_name("scatterctl")), "--url", server.url, "-q"]
        for scale in 1, 10:
            path = folder / f"{scale}.txt"
            values = _save(path, kind, scale * kind.lines, bench.shrink)
            command = [*program, "put", f"t{scale}", str(path), *kind.options]
            sizes[scale] = len(values), values.nbytes, _peak_bytes(command)
            require_same_bits(name, connection.get_bytes(f"t{scale}"), values)
            actions[f"ours {scale}"] = partial(subprocess.check_call, command)
            if "pandas" in bench.peers:
                read = partial(importlib.import_module("pandas").read_csv, path, **kind.pandas)
                require_same_bits(f"pandas' {name}", read().to_numpy().copy(), values)
                actions[f"pandas {scale}"] = read
        took = take_turns(actions, bench.rounds)
    for scale, (lines, size, peak) in sizes.items():
        ours, theirs = took[f"ours {scale}"], took.get(f"pandas {scale}")
        row(
            f"{lines:,} lines of {name}",
            milliseconds(ours),
            times(ours / took["ours 1"]),
            *((milliseconds(theirs), times(theirs / ours)) if theirs else ("", "")),
            f"{size / 2**20:.0f}",
            f"{peak / 2**20:.0f}",
        )


def against_pandas(bench: Context) -> None:
    table(
        "Text files: ours with the upload, and pandas into its own memory",
        *(
            "File",
            "Milliseconds",
            "Growth",
            "pandas",
            "Speed against it",
            "Tensor, MiB",
            "Peak, MiB",
        ),
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in KINDS:
            _measure(bench, name, Path(folder))
