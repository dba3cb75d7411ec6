"""A recommender's 26 tables as one batch, against the same rows in one table, and 26 calls."""

import subprocess
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.arrays import Array, random_values, require_same_bits
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import take_turns
from scatterd import Client
from scatterd._operators import Operators
from support.daemon import clean_environment, daemon

TABLES, WIDTH, LONGEST_BAG, RATE = 26, 16, 12, 0.05
TURNS_PER_ROUND = 10
C_SIZES = 0, 26, 100, 1000


class Model:
    """Tables of 4 to a million rows with Zipf ids. Every fourth has bags of several."""

    def __init__(self, bench: Context, client: Client, samples: int) -> None:
        rng = np.random.default_rng(bench.seed)
        sizes = np.geomspace(4, 1_000_000 // bench.shrink, TABLES).astype(np.int64)
        lengths = np.where(np.arange(TABLES) % 4 == 3, LONGEST_BAG, 1)
        starts = np.cumsum(sizes) - sizes
        self._client = client
        self._names = [f"t{at}" for at in range(TABLES)]
        self._ids = [
            rng.permutation(size)[(size ** rng.random(samples * length)).astype(np.int64) - 1]
            for size, length in zip(sizes, lengths, strict=True)
        ]
        self._offsets = [np.arange(samples + 1) * length for length in lengths]
        self._bags = [np.repeat(np.arange(samples), length) for length in lengths]
        self._grad = random_values(rng, (TABLES, samples, WIDTH), "float32")

        self._all_ids = np.concatenate(
            [ids + at for ids, at in zip(self._ids, starts, strict=True)]
        )
        self._all_offsets = np.r_[0, np.cumsum(np.repeat(lengths, samples))]
        self._all_bags = np.repeat(np.arange(TABLES * samples), np.repeat(lengths, samples))
        rows = random_values(rng, (int(sizes.sum()), WIDTH), "float32")
        parts = list(zip(self._names, np.split(rows, starts[1:]), strict=True))
        twins = [(f"{name}.apart", part) for name, part in parts]
        for name, part in [*parts, *twins, ("joined", rows)]:
            client.put(name, part)
            client.fill(f"{name}.state", part.shape)

    def _look_up(self, on: Operators[Any, Any]) -> list[Any]:
        return [
            on.segment_reduce(name, offsets, src_index=ids)
            for name, offsets, ids in zip(self._names, self._offsets, self._ids, strict=True)
        ]

    def look_up(self) -> list[Array]:
        with self._client.batch() as batch:
            results = self._look_up(batch)
        return [result.value for result in results]

    def look_up_apart(self) -> list[Array]:
        return self._look_up(self._client)

    def look_up_joined(self) -> Array:
        return self._client.segment_reduce("joined", self._all_offsets, src_index=self._all_ids)

    def _step(self, on: Operators[Any, Any], suffix: str) -> None:
        for at, name in enumerate(self._names):
            operands = name + suffix, self._ids[at], self._grad[at]
            on.sparse_adagrad(
                *operands, RATE, state=f"{name}{suffix}.state", grad_index=self._bags[at]
            )

    def step(self) -> None:
        with self._client.batch() as batch:
            self._step(batch, "")

    def step_apart(self) -> None:
        self._step(self._client, ".apart")

    def step_joined(self) -> None:
        grad = self._grad.reshape(-1, WIDTH)
        self._client.sparse_adagrad(
            "joined", self._all_ids, grad, RATE, state="joined.state", grad_index=self._all_bags
        )


def _from_python(bench: Context, mode: str, *flags: str) -> None:
    with (
        daemon(bench.program, "--workers", str(bench.workers), *flags) as server,
        Client(server.url) as client,
    ):
        for samples in 512, 4096:
            model = Model(bench, client, max(2, samples // bench.shrink))
            race = partial(take_turns, rounds=TURNS_PER_ROUND * bench.rounds, settle=0)
            look_ups = race(
                {
                    "batch": model.look_up,
                    "joined": model.look_up_joined,
                    "apart": model.look_up_apart,
                }
            )
            steps = race(
                {"batch": model.step, "joined": model.step_joined, "apart": model.step_apart}
            )
            require_same_bits("a batch", np.concatenate(model.look_up()), model.look_up_joined())
            for kind, took in ("Look-up", look_ups), ("Step", steps):
                ratios = (times(took["batch"] / took[other]) for other in ("joined", "apart"))
                row(kind, mode, samples, milliseconds(took["batch"]), *ratios)


def _from_c(bench: Context) -> None:
    command = [bench.program.with_name("time_bags"), TURNS_PER_ROUND * bench.rounds, *C_SIZES]
    with bench.daemon() as server:
        environment = clean_environment() | {"SCATTERD_URL": server.url}
        said = subprocess.check_output(list(map(str, command)), env=environment)
    took = [float(word) for word in said.split()]
    table("Bags of 12 ids from C, in microseconds", "Items", "Request", "Each", "Against one call")
    for items, each in zip(C_SIZES, took, strict=True):
        row(
            items or "One call", f"{each:.0f}", f"{each / max(items, 1):.1f}", times(each / took[0])
        )


def figures(bench: Context) -> None:
    headings = (
        "Call",
        "Data folder",
        "Samples",
        "Batch, ms",
        "Against one table",
        "Against 26 calls",
    )
    table("26 tables from Python", *headings)
    _from_python(bench, "None")
    with TemporaryDirectory() as folder:
        _from_python(bench, "sync", "--data-dir", folder)
    _from_c(bench)
