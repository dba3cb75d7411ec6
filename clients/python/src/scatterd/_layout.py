"""Which shard has which rows, and the record of this layout that each shard keeps.

Row r is row r // n of shard r % n, and an id of a keyed table is on the shard that its hash gives.
On each shard an empty tensor under the table's name holds the record as its metadata, and the rows
are in a tensor named after the table's random id. So a handle to a table that has been replaced
finds nothing, rather than rows in another order.
"""

import json
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scatterd._arrays import Array, DType, Shape, as_index, dtype_of, first_place, subscript
from scatterd._errors import invalid
from scatterd._handles import Tensor

VERSIONS = ("1", "2")  # the second is for a table that is keyed, or has been resized
VERSION_KEY = "scatterd.layout"
ID_DIGITS = 16
LONGEST_NAME = 128 - 1 - ID_DIGITS
SKIPPED = -1


def resolved(index: Any, field: str, bounds: str, sizes: int | Shape) -> Array:
    """The index as int64, each within its size or else SKIPPED. `sizes` go along its last axis.

    The daemons apply `bounds` too. But a row's shard depends on it, and no shard may get its part
    of a call that another would refuse.
    """
    given, ends = as_index(index, field), np.array(sizes, np.int64)
    is_huge = given.dtype.name == "uint64"  # one past 2^63 must not become negative
    rows = np.asarray(np.minimum(given, np.uint64(2**63 - 1)) if is_huge else given, np.int64)
    if bounds == "wrap":
        rows = np.where(rows < 0, rows + ends, rows)
    if bounds == "clip":
        rows = np.asarray(rows.clip(0, ends - 1))
    outside = rows.view(np.uint64) >= ends.view(np.uint64)
    if bounds == "skip":
        return np.where(outside, SKIPPED, rows)
    if outside.any():
        place = first_place(outside)
        dim = place[-1] if ends.ndim else 0
        rule = f"the size is {ends.flat[dim]} along dim {dim}, and bounds is {bounds!r}"
        raise invalid(field, f"{subscript(field, place)} is {given[place]}, but {rule}")
    return rows


def _grouped(owners: Array, count: int) -> list[Array]:
    """For each of `count` owners, the positions that it has, in order. Others are left out."""
    order = np.argsort(owners, kind="stable")  # a radix sort, for integers this narrow
    ends = np.cumsum(np.bincount(owners, minlength=count))[:count]
    return np.split(order, ends)[:count]


@dataclass(frozen=True)
class Layout:
    name: str
    id: str
    dtype_name: str
    shape: Shape
    shards: int
    keyed: str | None = None  # the JSON of the whole table's "keyed"; then shape[0] is 0

    @property
    def dtype(self) -> DType:
        return dtype_of(self.dtype_name)

    @property
    def rows_name(self) -> str:
        return f"{self.name}.{self.id}"

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def shape_on(self, shard: int) -> Shape:
        return (len(range(shard, self.shape[0], self.shards)), *self.shape[1:])

    def with_rows(self, rows: int) -> "Layout":
        return replace(self, shape=(rows, *self.shape[1:]))

    def keyed_on_shard(self) -> dict[str, Any] | None:
        keyed: dict[str, Any] | None = json.loads(self.keyed or "null")
        if keyed and type(keyed.get("max_rows")) is int:  # A daemon refuses anything else.
            keyed["max_rows"] = -(-keyed["max_rows"] // self.shards)
        return keyed

    def record(self, shard: int, complete: bool, resized: bool = False) -> dict[str, str]:
        traits = {"keyed": self.keyed} if self.keyed else {"resized": "true"} if resized else {}
        return traits | {
            VERSION_KEY: VERSIONS[bool(traits)],
            "id": self.id,
            "dtype": self.dtype_name,
            "shape": json.dumps(self.shape),
            "shards": str(self.shards),
            "shard": str(shard),
            "complete": json.dumps(complete),
        }

    def stripes(self, start: int, rows: Array) -> dict[int, tuple[int, Array]]:
        """Splits `rows`, which begin at row `start`, into each shard's byte offset and rows."""
        return {
            (start + skip) % self.shards: (
                (start + skip) // self.shards * self.row_bytes,
                rows[skip :: self.shards],
            )
            for skip in range(min(self.shards, len(rows)) if rows.size else 0)
        }

    def split(self, tuples: Array) -> dict[int, tuple[Array, Array]]:
        """For each shard that resolved tuples name: their positions in order, and its tuples."""
        rows = tuples[:, 0]
        local = rows // self.shards
        owners = (rows - local * self.shards).astype(np.min_scalar_type(self.shards))
        owners[rows == SKIPPED] = self.shards

        narrow = tuples.shape[1] == 1 and self.shape_on(0)[0] <= np.iinfo(np.int32).max
        moved = tuples.astype(np.int32 if narrow else np.int64)
        moved[:, 0] = local
        shares = enumerate(_grouped(owners, self.shards))
        return {shard: (at, moved.take(at, axis=0)) for shard, at in shares if len(at)}

    def owners(self, ids: Array) -> Array:
        """The shard of each int64 id, by the first output of SplitMix64 started from it."""
        bits = ids.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        owners: Array = (bits ^ bits >> np.uint64(31)) % np.uint64(self.shards)
        return owners.astype(np.min_scalar_type(self.shards))

    def split_ids(self, ids: Array, used: Array | None = None) -> dict[int, tuple[Array, Array]]:
        """As `split`, for a vector of ids. Only those that are `used` count."""
        owners = self.owners(ids)
        if used is not None:
            owners[~used] = self.shards
        shares = enumerate(_grouped(owners, self.shards))
        return {shard: (at, ids[at]) for shard, at in shares if len(at)}


@dataclass(frozen=True)
class Record:
    layout: Layout
    shard: int
    complete: bool  # false while the table is being made or copied
    resized: bool  # then the shards' rows give the table's size, and the layout does not


def read_record(tensor: Tensor) -> Record:
    said, place = tensor.metadata, f'"{tensor.name}" at {tensor.client.url}'
    if VERSION_KEY not in said:
        raise invalid("name", f"{place} is a plain tensor, not a sharded table")
    if said[VERSION_KEY] not in VERSIONS:
        version = f"layout version {said[VERSION_KEY]}"
        raise invalid("name", f"{place} has {version}, but this client knows only 1 and 2")
    try:
        shape = tuple(int(size) for size in json.loads(said["shape"]))
        about = said["id"], said["dtype"], shape, int(said["shards"]), said.get("keyed")
        is_complete = said["complete"] == "true"
        return Record(
            Layout(tensor.name, *about), int(said["shard"]), is_complete, "resized" in said
        )
    except (KeyError, TypeError, ValueError):
        raise invalid("name", f"{place} has a damaged layout: {said}") from None
