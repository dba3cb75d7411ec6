"""One operator call with its operands, and the answer that the contract gives for it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bench.arrays import Array, along_axis

UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
CELLS_AT_A_TIME = 1 << 22
MEAN_RUN = 65536  # updates that a mean sums in float32 at a time


@dataclass(frozen=True)
class Call:
    target: Array
    index: Array  # may be a broadcast view
    updates: Array | None = None  # None: a gather
    dim: int | None = None  # None: the index holds tuples
    reduce: str = "none"
    copies: bool = False  # a scatter into a stored `out`, rather than in place

    @property
    def op(self) -> str:
        verb = "Gather" if self.updates is None else "Scatter"
        return verb + ("Nd" if self.dim is None else "")

    @property
    def inplace(self) -> bool:
        return self.updates is not None and not self.copies

    @property
    def stored_index(self) -> Array:
        """The index without its broadcast axes' repeats."""
        return self.index[tuple(slice(None if step else 1) for step in self.index.strides)]

    @property
    def rows(self) -> Array | None:
        """The row numbers, if the index's layout alone shows that the call moves whole rows."""
        if self.dim is None:
            by_rows = self.index.shape[1:] == (1,)
        else:
            whole = self.index.shape[1:] == self.target.shape[1:]
            by_rows = self.dim == 0 and whole and self.stored_index.size == len(self.index)
        return self.stored_index.reshape(-1) if by_rows else None

    @property
    def moved_shape(self) -> tuple[int, ...]:
        """The shape of the updates, or of a gather's result."""
        if self.dim is None:
            return (*self.index.shape[:-1], *self.target.shape[self.index.shape[-1] :])
        return self.index.shape

    @property
    def sums_rows(self) -> bool:
        """Whether a sparse matrix of ones, times the updates, does the same."""
        is_float = self.target.dtype.name in ("float32", "float64")
        return self.reduce == "add" and self.rows is not None and is_float

    def segments(self) -> tuple[Array, Array]:
        """That matrix in CSR form: where each row's updates start, and the updates by row."""
        assert self.rows is not None
        counts = np.bincount(self.rows, minlength=len(self.target))
        return np.concatenate([[0], np.cumsum(counts)]), np.argsort(self.rows, kind="stable")

    def head(self, count: int) -> "Call":
        """The same call with only the first `count` rows of index and updates."""
        updates = None if self.updates is None else self.updates[:count]
        return replace(self, index=self.index[:count], updates=updates)

    def expected(self) -> Array:
        """Exact, because ufunc.at and assignment apply a 1-D index in order."""
        flat = self.target.reshape(-1)
        if self.updates is None:
            return np.concatenate([flat[cells] for _, cells in self._cells()])

        is_half = flat.dtype.name in ("float16", "bfloat16") and self.reduce != "none"
        result = flat.astype(np.float32 if is_half else flat.dtype)
        counts = np.ones(flat.size if self.reduce == "mean" else 0, np.int64)
        for part, cells in self._cells():
            values = self.updates[part].reshape(-1).astype(result.dtype)
            if self.reduce == "none":
                result[cells.reshape(-1)] = values
            else:
                UFUNCS[self.reduce].at(result, cells.reshape(-1), values)
            if self.reduce == "mean":
                np.add.at(counts, cells.reshape(-1), 1)
        if self.reduce == "mean":
            result /= counts.astype(result.dtype)
            if result.dtype in (np.float32, np.complex64):
                self._redo_long_means(result, counts)
        return result.astype(flat.dtype, copy=False).reshape(self.target.shape)

    def _redo_long_means(self, result: Array, counts: Array) -> None:
        """Where a cell has several runs of updates, their sums are added in float64."""
        assert self.updates is not None
        is_long = counts > 1 + MEAN_RUN
        if not is_long.any():
            return
        owners, values = [], []
        for part, cells in self._cells():
            chosen = is_long[cells.reshape(-1)]
            owners.append(cells.reshape(-1)[chosen])
            values.append(self.updates[part].reshape(-1)[chosen].astype(result.dtype))
        by_cell = np.concatenate(values)[np.argsort(np.concatenate(owners), kind="stable")]
        ends = np.cumsum(counts[is_long] - 1)[:-1]
        wide = np.promote_types(result.dtype, np.float64)
        for cell, own in zip(np.flatnonzero(is_long), np.split(by_cell, ends), strict=True):
            terms = np.insert(own, 0, self.target.flat[cell])
            runs = np.split(terms, range(1 + MEAN_RUN, len(terms), MEAN_RUN))
            sums = np.array([np.cumsum(run)[-1] for run in runs], wide)  # cumsum keeps the order
            result[cell] = np.cumsum(sums)[-1] / counts[cell]

    def _cells(self) -> Iterator[tuple[slice, Array]]:
        """Piece by piece: some rows of the index, and the cells of the target that they name."""
        shape = self.target.shape
        step = max(1, CELLS_AT_A_TIME // math.prod(self.moved_shape[1:]))
        for start in range(0, len(self.index), step):
            part = slice(start, start + step)
            index = self.index[part].astype(np.int64)
            if self.dim is None:
                depth = index.shape[-1]
                slices = np.ravel_multi_index(tuple(np.moveaxis(index, -1, 0)), shape[:depth])
                length = math.prod(shape[depth:])
                cells = np.add.outer(slices * length, np.arange(length))
                yield part, cells.reshape(len(index), *self.moved_shape[1:])
            else:
                first, *rest = along_axis(index, self.dim)
                place = (first + start if self.dim else first, *rest)
                yield part, np.asarray(np.ravel_multi_index(place, shape))
