"""The workloads. They stand for kinds of work: no strategy of the planner may key on them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bench.arrays import Array, random_values
from bench.call import Call

Shape = tuple[int, ...]


def draw_index(rng: np.random.Generator, spread: str, size: int, count: int) -> Array:
    if spread == "distinct":
        return rng.permutation(size)[:count]
    if spread == "zipf":  # exponent 1.1, cut off at `size`; the low numbers are the hot ones
        weights = np.arange(1, size + 1) ** -1.1
        return rng.choice(size, count, p=weights / weights.sum())
    index = rng.integers(0, size, count)
    return np.sort(index) if spread == "sorted" else index


class Maker:
    """Makes seeded calls. Every leading axis is divided by `shrink`."""

    def __init__(self, shrink: int) -> None:
        self.shrink = shrink
        self.rng = np.random.default_rng(1)

    def scatter(
        self,
        target: Shape,
        updates: Shape,
        reduce: str = "add",
        *,
        dim: int = 0,
        dtype: str = "float32",
        spread: str = "uniform",
        by_row: bool = False,
    ) -> Call:
        """With `by_row`, the index is one column seen through a stride of 0."""
        target, updates = self._shrunk(target), self._shrunk(updates)
        drawn = (updates[0], 1) if by_row else updates
        index = draw_index(self.rng, spread, target[dim], math.prod(drawn)).reshape(drawn)
        if by_row:
            index = np.broadcast_to(index, updates)
        return Call(self._values(target, dtype), index, self._values(updates, dtype), dim, reduce)

    def scatter_nd(
        self,
        target: Shape,
        count: int,
        reduce: str = "add",
        *,
        depth: int = 1,
        dtype: str = "float32",
        spread: str = "uniform",
    ) -> Call:
        target, (count,) = self._shrunk(target), self._shrunk((count,))
        slices = draw_index(self.rng, spread, math.prod(target[:depth]), count)
        index = np.stack(np.unravel_index(slices, target[:depth]), axis=1)
        updates = self._values((count, *target[depth:]), dtype)
        return Call(self._values(target, dtype), index, updates, None, reduce)

    def _shrunk(self, shape: Shape) -> Shape:
        return (max(2, shape[0] // self.shrink), *shape[1:])

    def _values(self, shape: Shape, dtype: str) -> Array:
        return random_values(self.rng, shape, dtype)


def _graph(make: Maker, reduce: str) -> Call:
    return make.scatter((100_000, 64), (1_000_000, 64), reduce, by_row=True)


def _embedding(make: Maker) -> Call:
    return make.scatter_nd((1_000_000, 64), 200_000, spread="zipf")


def _dense(call: Call, dtype: str = "int64") -> Call:
    return replace(call, index=np.ascontiguousarray(call.index, dtype))


Workloads = dict[str, Callable[[Maker], Call]]

MAIN: Workloads = {
    "histogram": lambda m: m.scatter((65536,), (1 << 24,)),
    "random-1d": lambda m: m.scatter((1 << 24,), (1 << 24,)),
    "graph": lambda m: _graph(m, "add"),
    "row-constant": lambda m: _dense(m.scatter((556_416, 80), (481_385, 80), by_row=True)),
    "columns": lambda m: m.scatter((4096, 1024), (4096, 1024)),
    "last-axis": lambda m: m.scatter((4096, 4096), (4096, 1024), "none", dim=1),
    "half": lambda m: m.scatter((4096, 1024), (4096, 4096), dim=1, dtype="float16"),
    "embedding": _embedding,
    "kv-cache": lambda m: m.scatter_nd(
        (32, 4096, 8, 128), 8192, "none", depth=2, dtype="float16", spread="distinct"
    ),
    "points": lambda m: m.scatter_nd((256, 256, 256), 1 << 22, depth=3),
    "copy-out": lambda m: replace(
        m.scatter_nd((250_000, 64), 25_000, "none", spread="distinct"), copies=True
    ),
}

OTHERS: Workloads = {
    "graph-mean": lambda m: _graph(m, "mean"),
    "graph-max": lambda m: _graph(m, "max"),
    "look-up": lambda m: replace(_embedding(m), updates=None, reduce="none"),
    "int64-counts": lambda m: m.scatter((5000,), (6_000_000,), dtype="int64", spread="zipf"),
    "float64-sorted": lambda m: m.scatter(
        (700_000,), (7_000_000,), dtype="float64", spread="sorted"
    ),
    "int32-index-min": lambda m: _dense(m.scatter((3_000_000,), (5_000_000,), "min"), "int32"),
    "narrow-rows": lambda m: m.scatter((400_000, 3), (3_000_000, 3), by_row=True),
    "hub-graph": lambda m: m.scatter((50_000, 100), (200_000, 100), by_row=True, spread="zipf"),
    "middle-axis": lambda m: m.scatter((48, 1500, 50), (48, 2500, 50), dim=1),
    "bfloat16-rows": lambda m: m.scatter_nd((120_000, 192), 60_000, dtype="bfloat16"),
    "uint8-pixels": lambda m: m.scatter_nd((2160, 3840), 3_000_000, "max", depth=2, dtype="uint8"),
    "gather-last-axis": lambda m: replace(
        m.scatter((3000, 5000), (3000, 1500), "none", dim=1), updates=None
    ),
}

ALL = MAIN | OTHERS
