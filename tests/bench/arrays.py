"""Arrays of every dtype that the daemon has."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)  # importing it also teaches NumPy the name
DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


class WrongResultError(Exception):
    """The daemon answered, but not with the right answer."""


def random_values(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    """Floats lie in [-1, 1), so that their sums stay small and a lost update shows."""
    kind = np.dtype(dtype).kind
    if kind in "biu":
        low, high = {"b": (0, 2), "u": (0, 100), "i": (-50, 50)}[kind]
        return rng.integers(low, high, shape, np.int8).astype(dtype)
    values: Array = rng.random(shape, np.float32)
    values *= 2
    values -= 1
    if kind == "c":
        values = values + 1j * random_values(rng, shape, "float32")
    return values.astype(dtype, copy=False)


def along_axis(index: Array, dim: int) -> tuple[Array, ...]:
    """The NumPy subscript for the cells that Scatter's index names."""
    own: tuple[Array, ...] = np.indices(index.shape, sparse=True)
    return (*own[:dim], index, *own[dim + 1 :])


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def require_same_bits(what: str, actual: Array, expected: Array) -> None:
    if not np.array_equal(as_bytes(actual), as_bytes(expected)):
        raise WrongResultError(f"{what}: the result does not have the expected bits")


def close(actual: Array, expected: Array) -> bool:
    """Equal but for rounding. A peer may add in another order, but may not lose an update."""
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(actual, expected)
    tolerance = {"float16": 2e-2, "bfloat16": 2e-1}.get(expected.dtype.name, 2e-3)
    differ = actual != expected
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    a, b = actual[differ].astype(wide), expected[differ].astype(wide)
    return np.allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
