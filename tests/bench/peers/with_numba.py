"""The plain loops that a user would write, compiled by numba with bounds checks. One thread."""

import math
from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from bench.arrays import Array
from bench.call import Call
from bench.peers import Offers, Peer

compiled = numba.njit(boundscheck=True)
Loop = Callable[[Array, Array, Array], None]
STEPS: dict[str, Callable[[float, float], float]] = {
    "none": lambda _, value: value,
    "add": lambda cell, value: cell + value,
    "max": lambda cell, value: max(cell, value),
    "min": lambda cell, value: min(cell, value),
}


@cache
def _scatter_loops(reduce: str) -> dict[str, Loop]:
    step = numba.njit(inline="always")(STEPS[reduce])

    def vector(target: Array, index: Array, values: Array) -> None:
        for i in range(len(index)):
            target[index[i]] = step(target[index[i]], values[i])

    def rows(target: Array, index: Array, values: Array) -> None:
        for i in range(len(index)):
            row = index[i]
            for j in range(values.shape[1]):
                target[row, j] = step(target[row, j], values[i, j])

    def lanes(target: Array, index: Array, values: Array) -> None:
        for i in range(index.shape[0]):
            for j in range(index.shape[1]):
                target[i, index[i, j]] = step(target[i, index[i, j]], values[i, j])

    def planes(target: Array, index: Array, values: Array) -> None:
        for i in range(index.shape[0]):
            for j in range(index.shape[1]):
                for k in range(index.shape[2]):
                    at = index[i, j, k]
                    target[i, at, k] = step(target[i, at, k], values[i, j, k])

    return {loop.__name__: compiled(loop) for loop in (vector, rows, lanes, planes)}


@cache
def _gather_loops() -> dict[str, Loop]:
    def vector(target: Array, index: Array, values: Array) -> None:
        for i in range(len(index)):
            values[i] = target[index[i]]

    def rows(target: Array, index: Array, values: Array) -> None:
        for i in range(len(index)):
            row = index[i]
            for j in range(values.shape[1]):
                values[i, j] = target[row, j]

    def lanes(target: Array, index: Array, values: Array) -> None:
        for i in range(index.shape[0]):
            for j in range(index.shape[1]):
                values[i, j] = target[i, index[i, j]]

    def planes(target: Array, index: Array, values: Array) -> None:
        for i in range(index.shape[0]):
            for j in range(index.shape[1]):
                for k in range(index.shape[2]):
                    values[i, j, k] = target[i, index[i, j, k], k]

    return {loop.__name__: compiled(loop) for loop in (vector, rows, lanes, planes)}


def _around(array: Array, dim: int) -> Array:
    """With the axes before `dim` as one, and those after it as another unless they are empty."""
    after = math.prod(array.shape[dim + 1 :])
    return array.reshape(-1, array.shape[dim], *([after] if after > 1 else []))


def _arranged(call: Call, target: Array, values: Array) -> tuple[str, Array, Array, Array] | None:
    """The name of the loop that makes the call, and its operands."""
    if call.rows is not None:
        if values.size == len(call.rows):
            return "vector", target.reshape(-1), call.rows, values.reshape(-1)
        return "rows", target.reshape(len(target), -1), call.rows, values.reshape(len(values), -1)
    if call.dim is None:
        return None
    operands = (_around(array, call.dim) for array in (target, call.index, values))
    target, index, values = operands
    return ("lanes" if target.ndim == 2 else "planes"), target, index, values


def _mean(call: Call, output: Array, updates: Array) -> Array:
    """A second loop counts. Rows share one count."""
    by_row = call.rows is not None
    counts = np.ones((len(output), 1) if by_row else output.shape, output.dtype)
    ones = np.broadcast_to(output.dtype.type(1), (len(updates), 1) if by_row else updates.shape)
    for target, values in ((output, updates), (counts, ones)):
        arranged = _arranged(call, target, values)
        assert arranged
        _scatter_loops("add")[arranged[0]](*arranged[1:])
    output /= counts.reshape(len(output), *[1] * (output.ndim - 1)) if by_row else counts
    return output


def offers(call: Call, output: Array, _threads: int) -> Offers:
    moves = call.reduce == "none"
    if call.copies or (output.itemsize == 2 and not moves):  # numba has no 16-bit floats
        return

    def bits(array: Array) -> Array:
        return array.view(f"u{array.itemsize}") if moves else array

    target, values = (call.target, output) if call.updates is None else (output, call.updates)
    if not (arranged := _arranged(call, bits(target), bits(values))):
        return
    name, *operands = arranged

    def run() -> Array:
        loops = _gather_loops() if call.updates is None else _scatter_loops(call.reduce)
        loops[name](*operands)
        return output

    peer: Peer = (lambda: _mean(call, output, values)) if call.reduce == "mean" else run
    peer()  # compiles it
    yield "numba loop", peer
