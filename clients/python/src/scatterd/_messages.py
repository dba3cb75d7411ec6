"""Checks the operands of a row operator as one daemon would, before any shard gets its share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scatterd._arrays import (
    Array,
    DType,
    Selection,
    as_array,
    as_index,
    first_place,
    is_untyped,
    subscript,
)
from scatterd._errors import invalid
from scatterd._layout import check_bounds

SKIPPED = -1


def wide_dtype(dtype: DType) -> DType:
    """What sums of this dtype are computed in."""
    return np.dtype("float32") if dtype.name in ("float16", "bfloat16") else dtype


def as_values(value: ArrayLike, field: str, dtype: DType) -> Array:
    """A list takes `dtype`. An array keeps its own, which the daemons judge."""
    return as_array(value, field, dtype if is_untyped(value) else None)


def row_numbers(index: ArrayLike, field: str, bounds: str, holder: str, size: int) -> Array:
    """The index as int64, each in [0, size) or SKIPPED."""
    check_bounds(bounds)
    given = as_index(index, field)
    is_huge = given.dtype.name == "uint64"  # one past 2^63 must not become negative
    rows = np.asarray(np.minimum(given, np.uint64(2**63 - 1)) if is_huge else given, np.int64)
    if bounds == "wrap":
        rows = np.where(rows < 0, rows + size, rows)
    if bounds == "clip":
        rows = np.asarray(rows.clip(0, size - 1))
    outside = (rows < 0) | (rows >= size)
    if not outside.any():
        return rows
    if bounds == "skip":
        return np.where(outside, SKIPPED, rows)
    place = first_place(outside)
    rule = f"{holder} has size {size} along dim 0"
    raise invalid(field, f"{subscript(field, place)} is {given[place]}, but {rule}")


def check_vector(array: Array, field: str, length: int | None = None) -> Array:
    if array.ndim != 1 or length not in (None, len(array)):
        rule = "a vector" if length is None else f"a vector of {length}, one for each message"
        raise invalid(field, f"{field} has shape {array.shape}, but it must be {rule}")
    return array


def as_weights(weights: ArrayLike | None, dtype: DType, count: int) -> Array | None:
    if weights is None:
        return None
    return check_vector(as_values(weights, "weights", dtype), "weights", count)


def as_offsets(offsets: ArrayLike, count: int) -> Array:
    array = check_vector(as_index(offsets, "offsets"), "offsets")
    if (
        len(array) == 0
        or int(array[0]) < 0
        or int(array[-1]) > count
        or np.any(array[1:] < array[:-1])
    ):
        rule = f"never decrease, and lie within [0, {count}], the number of messages"
        raise invalid("offsets", f"offsets must have an element or more, {rule}")
    return array.astype(np.int64)


def weights_at(weights: Array | None, positions: Array | slice) -> dict[str, Any]:
    return {} if weights is None else {"weights": weights[positions]}


class Gradients:
    """An optimiser's messages."""

    def __init__(
        self, grad: Array, grad_index: ArrayLike | None, weights: ArrayLike | None, bounds: str
    ) -> None:
        if grad.ndim == 0:
            raise invalid("grad", "grad is 0-d, but it needs an axis of rows")
        self._grad, self.sources = grad, None
        if grad_index is not None:
            sources = row_numbers(grad_index, "grad_index", bounds, "grad", len(grad))
            self.sources = check_vector(sources, "grad_index")
        self.count = len(grad if self.sources is None else self.sources)
        self._weights = as_weights(weights, grad.dtype, self.count)

    def at(self, positions: Array) -> dict[str, Any]:
        """The operands for these messages, with each row of `grad` that they need just once."""
        fields = weights_at(self._weights, positions)
        if self.sources is not None:
            positions, fields["grad_index"] = np.unique(
                self.sources[positions], return_inverse=True
            )
        return fields | {"grad": Selection(self._grad, positions)}
