"""Which shard has which rows, and the record of this layout that each shard keeps.

Row r is row r // n of shard r % n. On each shard an empty tensor under the table's name holds the
record as its metadata, and the rows are in a tensor named after the table's random id. So a handle
to a table that has been replaced finds nothing, rather than rows in another order.
"""

import json
import math
from dataclasses import dataclass

import numpy as np

from scatterd._arrays import Array, DType, Shape, dtype_of, first_place, subscript
from scatterd._errors import invalid
from scatterd._handles import Tensor

VERSION = "1"
VERSION_KEY = "scatterd.layout"
ID_DIGITS = 16
LONGEST_NAME = 128 - 1 - ID_DIGITS
BOUNDS = ("strict", "wrap", "skip", "clip")


def check_bounds(bounds: str) -> None:
    if bounds not in BOUNDS:
        raise invalid("bounds", f"bounds is {bounds!r}, but must be {', '.join(BOUNDS)}")


@dataclass(frozen=True)
class Layout:
    name: str
    id: str
    dtype_name: str
    shape: Shape
    shards: int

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

    def record(self, shard: int, complete: bool) -> dict[str, str]:
        return {
            VERSION_KEY: VERSION,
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

    def check(self, indices: Array, bounds: str) -> None:
        """Refuses what one daemon would refuse."""
        check_bounds(bounds)
        if indices.ndim == 0 or indices.shape[-1] > len(self.shape):
            rule = f"its last axis must hold tuples of up to {len(self.shape)} coordinates"
            raise invalid("indices", f"indices has shape {indices.shape}, but {rule}")
        if bounds == "skip" or indices.size == 0:
            return
        ends = np.array(self.shape[: indices.shape[-1]])
        if bounds == "clip" and ends.all():  # an axis of size 0 has no nearest index
            return
        starts = -ends if bounds == "wrap" else 0 * ends
        columns = zip(np.moveaxis(indices, -1, 0), starts, ends, strict=True)
        if all(start <= column.min() and column.max() < end for column, start, end in columns):
            return
        place = first_place((indices < starts) | (indices >= ends))
        rule = f"the table has size {ends[place[-1]]} along dim {place[-1]}"
        raise invalid("indices", f"{subscript('indices', place)} is {indices[place]}, but {rule}")

    def split(self, tuples: Array, bounds: str) -> dict[int, tuple[Array, Array]]:
        """For each shard that the checked tuples name: their positions in order, and its tuples."""
        rows = tuples[:, 0].astype(np.int64)
        if bounds == "wrap":
            rows[rows < 0] += self.shape[0]
        if bounds == "clip":
            rows.clip(0, self.shape[0] - 1, out=rows)
        local = rows // self.shards
        owners = (rows - local * self.shards).astype(np.min_scalar_type(self.shards))
        if bounds == "skip":
            owners[(rows < 0) | (rows >= self.shape[0])] = self.shards
        order = np.argsort(owners, kind="stable")  # a radix sort, for integers this narrow
        ends = np.cumsum(np.bincount(owners, minlength=self.shards))[: self.shards]

        narrow = tuples.shape[1] == 1 and self.shape_on(0)[0] <= np.iinfo(np.int32).max
        moved = tuples.astype(np.int32 if narrow else np.int64)
        moved[:, 0] = local
        shares = enumerate(np.split(order, ends)[: self.shards])
        return {shard: (at, moved.take(at, axis=0)) for shard, at in shares if len(at)}


@dataclass(frozen=True)
class Record:
    layout: Layout
    shard: int
    complete: bool  # false while the table is being made or copied


def read_record(tensor: Tensor) -> Record:
    said, place = tensor.metadata, f'"{tensor.name}" at {tensor.client.url}'
    if VERSION_KEY not in said:
        raise invalid("name", f"{place} is a plain tensor, not a sharded table")
    if said[VERSION_KEY] != VERSION:
        version = f"layout version {said[VERSION_KEY]}"
        raise invalid("name", f"{place} has {version}, but this client knows only {VERSION}")
    try:
        shape = tuple(int(size) for size in json.loads(said["shape"]))
        layout = Layout(tensor.name, said["id"], said["dtype"], shape, int(said["shards"]))
        return Record(layout, int(said["shard"]), said["complete"] == "true")
    except (KeyError, TypeError, ValueError):
        raise invalid("name", f"{place} has a damaged layout: {said}") from None
