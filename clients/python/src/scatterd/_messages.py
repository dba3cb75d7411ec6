"""The operands that are dealt out to the shards, a message at a time.

Only what dealing needs is checked here, and what some shards would refuse while others went on.
"""

import numpy as np
from numpy.typing import ArrayLike

from scatterd._arrays import Array, DType, Selection, as_index, as_values, first_place, subscript
from scatterd._errors import invalid
from scatterd._layout import SKIPPED, resolved
from scatterd._reply import Json


def vector(array: Array, field: str, length: int | None) -> Array:
    if array.ndim != 1 or length not in (None, len(array)):
        rule = "a vector" if length is None else f"a vector of {length}, one for each message"
        raise invalid(field, f"{field} has shape {array.shape}, but it must be {rule}")
    return array


def as_rows(
    index: ArrayLike, field: str, bounds: str, size: int, count: int | None = None
) -> Array:
    return vector(resolved(index, field, bounds, size), field, count)


def as_ids(index: ArrayLike, field: str, bounds: str) -> Array:
    """Those of a keyed table, as int64."""
    if bounds != "strict":
        raise invalid("bounds", "bounds must be strict on a keyed table: give padding_id instead")
    return as_index(index, field).astype(np.int64)


def unpadded(ids: Array, padding_id: int | None) -> Array:
    """Whether each counts."""
    if padding_id is None:
        return np.ones(ids.shape, bool)
    counts: Array = ids.view(np.uint64) != np.uint64(int(padding_id) % 2**64)
    return counts


def as_weights(weights: ArrayLike | None, dtype: DType, count: int) -> Array | None:
    """A matrix has a column for each head, which every daemon checks alike."""
    if weights is None:
        return None
    array = as_values(weights, "weights", dtype)
    return array if array.ndim == 2 and len(array) == count else vector(array, "weights", count)


def _check_finite(array: Array, field: str, used: Array) -> None:
    finite = np.isfinite(array)
    if not finite.all() and not finite[used].all():
        first, *rest = first_place(~finite[used])
        place = (int(used[first]), *rest)
        raise invalid(field, f"{subscript(field, place)} is {array[place]}, but must be finite")


class Messages:
    """The rows of the operand `field`, which `sources` may pick and `weights` may scale."""

    def __init__(
        self,
        field: str,
        values: Array,
        sources: ArrayLike | None,
        weights: ArrayLike | None,
        bounds: str,
    ) -> None:
        if values.ndim == 0:
            raise invalid(field, f"{field} is 0-d, but it needs an axis of rows")
        self._field, self._values, self._sources = field, values, None
        if sources is not None:
            self._sources = as_rows(sources, f"{field}_index", bounds, len(values))
        self.count = len(values if self._sources is None else self._sources)
        self._weights = as_weights(weights, values.dtype, self.count)

    def have_source(self) -> Array:
        return np.ones(self.count, bool) if self._sources is None else self._sources != SKIPPED

    def check_finite(self, used: Array) -> None:
        at = np.flatnonzero(used)
        _check_finite(self._values, self._field, at if self._sources is None else self._sources[at])
        if self._weights is not None:
            _check_finite(self._weights, "weights", at)

    def at(self, positions: Array) -> Json:
        """The operands for these messages, with each row of values that they need just once."""
        fields: Json = {"weights": None if self._weights is None else self._weights[positions]}
        if self._sources is not None:
            positions, fields[f"{self._field}_index"] = np.unique(
                self._sources[positions], return_inverse=True
            )
        return fields | {self._field: Selection(self._values, positions)}
