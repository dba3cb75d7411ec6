"""Calls drawn at random from a seed, so that nobody chooses the shapes that are measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bench.arrays import Array, random_values
from bench.call import Call
from bench.workloads import Shape, draw_index

ROW_WIDTHS = (1, 2, 3, 4, 8, 16, 50, 128, 768)
CELL_WIDTHS = (2, 20_000)
FEWEST_ROWS, MOST_CELLS = 200, 30_000_000
CELLS_MOVED = (1_000_000, 12_000_000)
SPREADS = ("uniform", "sorted", "zipf")
GATHERS = 0.3
ROWS = 2 / 3

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Recipe:
    """A call without its contents."""

    target: Shape
    positions: Shape  # the index's shape, less the axis of its tuples
    dim: int | None  # None: the index holds tuples
    reduce: str | None  # None: a gather
    dtype: str
    spread: str
    seed: int
    depth: int = 1
    index_dtype: str = "int64"

    def __str__(self) -> str:
        op = ("Scatter" if self.reduce else "Gather") + ("Nd" if self.dim is None else "")
        how = f"K = {self.depth}" if self.dim is None else f"dim {self.dim}"
        return (
            f"{' '.join(filter(None, (op, self.reduce)))}, {how}, {self.dtype} {list(self.target)}"
            f", {self.spread} {self.index_dtype} {list(self.positions)}"
        )

    def make(self) -> Call:
        rng = np.random.default_rng(self.seed)
        target = random_values(rng, self.target, self.dtype)
        call = Call(target, self._index(rng).astype(self.index_dtype, copy=False), dim=self.dim)
        if self.reduce is None:
            return call
        updates = random_values(rng, call.moved_shape, self.dtype)
        return replace(call, updates=updates, reduce=self.reduce)

    def _index(self, rng: np.random.Generator) -> Array:
        count = math.prod(self.positions)
        if self.dim is None:
            leading = self.target[: self.depth]
            slices = draw_index(rng, self.spread, math.prod(leading), count)
            return np.stack(np.unravel_index(slices, leading), axis=1)
        spread = "uniform" if self.spread == "sorted" else self.spread
        index = draw_index(rng, spread, self.target[self.dim], count).reshape(self.positions)
        return np.sort(index, axis=self.dim) if self.spread == "sorted" else index


class Dice:
    """Draws recipes. `shrink` divides the largest target and the cells moved."""

    def __init__(self, seed: int, shrink: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._shrink = shrink

    def plain(self) -> Recipe:
        """Rows or cells of a float matrix, by an int64 index."""
        return self._rows() if self._rng.random() < ROWS else self._cells()

    def tuples(self) -> Recipe:
        recipe, depth = self._rows(), self._choose((2, 3))
        rows, width = recipe.target
        return replace(recipe, target=(*self._factors(rows, depth), width), depth=depth)

    def higher_rank(self) -> Recipe:
        """Cells along any axis of three or four."""
        recipe, rank = self._cells(), self._choose((3, 4))
        target = self._factors(math.prod(recipe.target), rank)
        dim = self._choose(tuple(range(rank)))
        positions = _positions_along(target, dim, math.prod(recipe.positions))
        return replace(recipe, target=target, positions=positions, dim=dim)

    def int32_index(self) -> Recipe:
        return replace(self.plain(), index_dtype="int32")

    def replacing(self) -> Recipe:
        return replace(self.plain(), reduce="none")

    def integers(self) -> Recipe:
        recipe = replace(self.plain(), dtype=self._choose(("uint8", "int32", "int64")))
        return replace(recipe, reduce="min") if recipe.reduce == "mean" else recipe

    def _rows(self) -> Recipe:
        width = self._choose(ROW_WIDTHS)
        return self._recipe(self._matrix(width), (max(1, self._moved() // width),), None)

    def _cells(self) -> Recipe:
        target, dim = self._matrix(self._log_uniform(*CELL_WIDTHS)), self._choose((0, 1))
        return self._recipe(target, _positions_along(target, dim, self._moved()), dim)

    def _recipe(self, target: Shape, positions: Shape, dim: int | None) -> Recipe:
        reduce = None if self._rng.random() < GATHERS else self._choose(("add", "max", "mean"))
        dtype, spread = self._choose(("float32", "float64", "float16")), self._choose(SPREADS)
        return Recipe(target, positions, dim, reduce, dtype, spread, self._log_uniform(1, 1 << 62))

    def _matrix(self, width: int) -> Shape:
        most = MOST_CELLS // self._shrink // width
        return (self._log_uniform(FEWEST_ROWS, most) if most > FEWEST_ROWS else max(most, 2), width)

    def _moved(self) -> int:
        return self._log_uniform(*CELLS_MOVED) // self._shrink

    def _factors(self, product: int, count: int) -> Shape:
        shares = self._rng.dirichlet(np.full(count, 2.0))
        return tuple(max(2, round(product**share)) for share in shares)

    def _log_uniform(self, low: int, high: int) -> int:
        return round(math.exp(self._rng.uniform(math.log(low), math.log(high))))

    def _choose(self, choices: tuple[Choice, ...]) -> Choice:
        return choices[self._rng.integers(len(choices))]


def _positions_along(target: Shape, dim: int, moved: int) -> Shape:
    """The target's shape, but as long along `dim` as moves about so many cells."""
    lanes = math.prod(target) // target[dim]
    return (*target[:dim], max(1, round(moved / lanes)), *target[dim + 1 :])


# Each varies one thing that the plain draw holds fixed.
WIDER: dict[str, Callable[[Dice], Recipe]] = {
    "Tuples of 2 or 3": Dice.tuples,
    "Ranks 3 and 4": Dice.higher_rank,
    "int32 indices": Dice.int32_index,
    "reduce none": Dice.replacing,
    "Integers": Dice.integers,
}
