"""NumPy, which has one thread."""

import math

import numpy as np

from bench.arrays import Array, along_axis
from bench.call import UFUNCS, Call
from bench.peers import Offers


def _place(call: Call) -> tuple[Array, ...]:
    if call.rows is not None:
        return (call.rows,)
    if call.dim is None:
        return tuple(np.moveaxis(call.index, -1, 0))
    return along_axis(call.index, call.dim)


def _flat_cells(call: Call) -> Array:
    """The number of each cell that the call moves, which makes ufunc.at take its fast path."""
    place = _place(call)
    slices: Array = np.ravel_multi_index(place, call.target.shape[: len(place)]).reshape(-1)
    length = math.prod(call.target.shape[len(place) :])
    return slices if length == 1 else np.add.outer(slices * length, np.arange(length)).reshape(-1)


def _reduce_at(reduce: str, target: Array, cells: Array, values: Array) -> None:
    wide = target.astype(np.float32) if target.dtype == np.float16 else target
    UFUNCS[reduce].at(wide, cells, values.astype(wide.dtype, copy=False))
    if reduce == "mean":
        wide /= np.bincount(cells, minlength=len(wide)) + 1
    if wide is not target:
        target[...] = wide


def offers(call: Call, output: Array, _threads: int) -> Offers:
    place, rows, updates = _place(call), call.rows, call.updates

    def scatter() -> Array:
        assert updates is not None
        if call.copies:
            np.copyto(output, call.target)
        if call.reduce == "none":
            output[place] = updates
            return output
        cells = rows if rows is not None and output.size == len(output) else _flat_cells(call)
        _reduce_at(call.reduce, output.reshape(-1), cells, updates.reshape(-1))
        return output

    if updates is None and rows is not None:
        yield "numpy take", lambda: np.take(call.target, rows, axis=0)
    elif updates is None:
        yield "numpy indexing", lambda: call.target[place]
    elif call.reduce == "none":
        yield "numpy assignment", scatter
    else:
        yield f"numpy {UFUNCS[call.reduce].__name__}.at", scatter
