"""Keyed tables against dense ones of the same size, and their map against Abseil's."""

import math
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from tempfile import TemporaryDirectory

import numpy as np

from bench.arrays import Array, WrongResultError, random_values, require_same_bits
from bench.busy import repeating
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import seconds, take_turns
from scatterd import Client
from soak.client import resident_mib
from support.daemon import Server, daemon

COUNTS, WIDTHS = (1_000_000, 50_000_000), (64, 16)
CALL_SIZES = 4096, 65536
INDICES = 16  # that take turns, so that no call finds its rows in the cache
LARGEST_TWIN = 3 << 30  # bytes
RANDOM = {"normal": [0, 0.01], "seed": 7}
RATE, PAUSE_SECONDS, EVICTIONS = 0.05, 0.002, 3


def _ids(rows: Array) -> Array:
    """Spreads row numbers over all 64 bits, one to one."""
    return rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Figures:
    calls: dict[tuple[str, int], tuple[float, float]] = field(default_factory=dict)  # and dense
    waits: dict[str, tuple[float, float]] = field(default_factory=dict)  # longest, a usual step
    resident: float = 0  # bytes
    start: float = 0


class Run:
    """One table on a daemon of its own, since two of the largest do not fit in memory."""

    def __init__(self, bench: Context, count: int, width: int, is_keyed: bool) -> None:
        self._bench, self._count, self._width, self._is_keyed = bench, count, width, is_keyed
        self._rng = np.random.default_rng(bench.seed)
        self._step_size = min(CALL_SIZES[-1] // bench.shrink, count // 16)
        self.figures = Figures()

    @contextmanager
    def _serve(self, folder: str) -> Iterator[tuple[Server, Client]]:
        flags = "--data-dir", folder, "--durability=snapshot", "--snapshot-interval=0"
        begun = time.perf_counter()
        with daemon(self._bench.program, f"--workers={self._bench.workers}", *flags) as server:
            self.figures.start = min(self.figures.start, time.perf_counter() - begun)
            with Client(server.url) as client:
                yield server, client

    def _index(self, rows: Array) -> Array:
        return _ids(rows) if self._is_keyed else rows

    def _insert(self, client: Client, first: int, end: int) -> tuple[float, float]:
        """Steps on new ids, by a gradient of zeros, while another thread looks one id up."""
        zeros, steps = np.zeros((1, self._width), np.float32), []
        look_up = partial(client.index_select, "t", [0])
        with repeating([look_up], PAUSE_SECONDS) as waits:
            for start in range(first, end, self._step_size):
                ids = _ids(np.arange(start, min(start + self._step_size, end)))
                step = partial(client.sparse_sgd, grad_index=np.zeros(len(ids), np.uint8))
                steps.append(seconds(partial(step, "t", ids, zeros, RATE)))
        return max(waits), statistics.median(steps)

    def _make(self, client: Client) -> None:
        if self._is_keyed:
            client.fill("t", (0, self._width), random=RANDOM, keyed={"max_rows": self._count})
            self.figures.waits["Growing"] = self._insert(client, 0, self._count)
        else:
            client.fill("t", (self._count, self._width), random=RANDOM)

    def _time_calls(self, client: Client, size: int) -> None:
        """In turns with a dense twin. That may have to be smaller, which is in its favour."""
        count = max(1, size // self._bench.shrink)
        twin_rows = min(self._count, LARGEST_TWIN // (4 * self._width))
        client.fill("twin", (twin_rows, self._width), "float32", 1)
        for at in range(INDICES):
            client.put(f"twin{at}", self._rng.integers(0, twin_rows, count))
            client.put(f"known{at}", _ids(self._rng.integers(0, self._count, count)))
            client.put(f"half{at}", _ids(self._rng.integers(0, 2 * self._count, count)))
        for name in "grad", "out":
            client.put(name, random_values(self._rng, (count, self._width), "float32"))
        turns = {index: cycle(range(INDICES)) for index in ("twin", "known", "half")}

        def look_up(name: str, index: str) -> None:
            client.index_select(name, f"{index}{next(turns[index])}", out="out")

        def step(name: str, index: str) -> None:
            client.sparse_sgd(name, f"{index}{next(turns[index])}", "grad", RATE)

        calls = {"Look-up": (look_up, "known"), "Half missing": (look_up, "half")}
        for kind, (call, index) in (calls | {"Step": (step, "known")}).items():
            rivals = {"keyed": partial(call, "t", index), "dense": partial(call, "twin", "twin")}
            took = take_turns(rivals, INDICES * self._bench.rounds, settle=0)
            self.figures.calls[kind, size] = took["keyed"], took["dense"]
        for tensor in client.tensors():
            if tensor.name != "t":
                client.delete(tensor)

    def _evict(self, client: Client) -> None:
        """First it shuffles the rows' ages, as a stream of clicks would."""
        rows, zeros = self._rng.permutation(self._count), np.zeros((1, self._width), np.float32)
        for piece in np.array_split(rows, self._count // self._step_size):
            client.sparse_sgd("t", _ids(piece), zeros, RATE, grad_index=np.zeros(len(piece), "u1"))
        end = self._count + EVICTIONS * (self._count // 10)
        self.figures.waits["Evicting"] = self._insert(client, self._count, end)
        newest = client.contains("t", _ids(np.array([rows[0], end - 1])))
        if newest.tolist() != [False, True] or client.tensor("t").shape[0] > self._count:
            raise WrongResultError("a keyed table evicted the wrong rows")

    def measure(self) -> Figures:
        sample = self._index(self._rng.integers(0, self._count, 1000))
        with TemporaryDirectory() as folder:
            with self._serve(folder) as (_, client):
                self._make(client)
                for size in CALL_SIZES if self._is_keyed else ():
                    self._time_calls(client, size)
                before = client.index_select("t", sample)
                client.snapshot()
            self.figures.start = math.inf
            with self._serve(folder):  # twice, since the first start may have to read the disk
                pass
            with self._serve(folder) as (server, client):
                self.figures.resident = resident_mib(server) * 2**20
                require_same_bits("a restart", client.index_select("t", sample), before)
                if self._is_keyed:
                    self._evict(client)
                client.delete("t")
        return self.figures


def _report(results: dict[tuple[int, int], tuple[Figures, Figures]]) -> None:
    table("Calls on a keyed table", "Ids", "Width", "Call", "Its ids", "Keyed, ms", "Against dense")
    for shape, (_, keyed) in results.items():
        for call, (took, twin) in keyed.calls.items():
            row(*shape, *call, milliseconds(took), times(took / twin))
    table("Memory and start-up", "Ids", "Width", "Bytes an id", "Start, ms", "Against dense")
    for shape, (dense, keyed) in results.items():
        extra = f"{(keyed.resident - dense.resident) / shape[0]:.0f}"
        row(*shape, extra, milliseconds(keyed.start), times(keyed.start / dense.start))
    against = "Against those steps", "Against one on known ids"
    table("The longest look-up", "Ids", "Width", "While", "It took, ms", *against)
    for shape, (_, keyed) in results.items():
        known, _ = keyed.calls["Step", CALL_SIZES[-1]]
        for phase, (longest, step) in keyed.waits.items():
            row(*shape, phase, milliseconds(longest), times(longest / step), times(longest / known))


def against_dense(bench: Context) -> None:
    results = {}
    for count in (count // bench.shrink for count in COUNTS):
        for width in WIDTHS:
            dense, keyed = (Run(bench, count, width, kind).measure() for kind in (False, True))
            results[count, width] = dense, keyed
    _report(results)


def against_abseil(bench: Context) -> None:
    table("Nanoseconds an id, on one thread", "Ids", "Work", "Ours", "Abseil", "Speed-up")
    for count in (count // bench.shrink for count in COUNTS):
        command = [str(bench.program.with_name("time_ids")), str(count), str(bench.rounds)]
        for line in subprocess.check_output(command, text=True).splitlines():
            work, ours, theirs = line.split()
            row(count, work, ours, theirs, times(float(theirs) / float(ours)))
