"""One tensor on many daemons."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from scatterd import _catalog
from scatterd._arrays import (
    Array,
    DType,
    Selection,
    Shape,
    ShapeLike,
    as_elements,
    as_index,
    dtype_of,
    row_ids,
    shape_of,
)
from scatterd._client import Client, patch_request, range_request
from scatterd._errors import invalid
from scatterd._frame import call_request, number, route
from scatterd._layout import ID_DIGITS, LONGEST_NAME, Layout
from scatterd._messages import (
    SKIPPED,
    Gradients,
    as_offsets,
    as_values,
    as_weights,
    check_vector,
    row_numbers,
    weights_at,
    wide_dtype,
)
from scatterd._parts import Shard, Write, on_all
from scatterd._transport import Instance, Request

if TYPE_CHECKING:
    from typing_extensions import Unpack

Urls = Iterable[str | Client]
Progress = Callable[[int, int], object]

COPY_PIECE_BYTES = 64 << 20

# A shard's share of a call: its positions in the updates or the result, and its index tuples.
Share = tuple[Array | tuple[slice, ...], Array]


class Step(TypedDict, total=False):
    grad_index: ArrayLike | None
    weights: ArrayLike | None
    bounds: str


def _new_layout(name: str, shape: Shape, dtype: DType, shards: int) -> Layout:
    if not shape or min(shape) < 0:
        raise invalid("shape", f"shape is {shape}, but needs an axis to split and no negative size")
    if len(name) > LONGEST_NAME:
        raise invalid("name", f"the name has {len(name)} characters, but may have {LONGEST_NAME}")
    return Layout(name, os.urandom(ID_DIGITS // 2).hex(), dtype.name, shape, shards)


class ShardedTensor:
    """A tensor whose rows are dealt out to several daemons. Get one from `create` or `open`.

    Results have the same bits as on one daemon, but a call is atomic only within each shard.
    A handle may be shared by threads, inherited by a fork, and pickled.
    """

    def __init__(self, layout: Layout, shards: list[Shard]) -> None:
        self._layout = layout
        self._shards = shards

    @classmethod
    def create(
        cls,
        urls: Urls,
        name: str,
        shape: ShapeLike,
        dtype: Any = "float32",
        fill: complex = 0,
        *,
        random: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        **client_options: Any,
    ) -> "ShardedTensor":
        """Makes a table with a shard at each URL. If the name is taken, the status is 412.

        `random` is as for `Client.fill`, and gives the same table on any number of shards.
        """
        shards = _catalog.connect(urls, client_options)
        layout = _new_layout(name, shape_of(shape), dtype_of(dtype), len(shards))
        if overwrite:
            _catalog.remove(shards, name)
        with _catalog.making(shards, layout, fill, random):
            return cls(layout, shards)

    @classmethod
    def open(cls, urls: Urls, name: str, **client_options: Any) -> "ShardedTensor":
        """The URLs may come in any order, but must be all of the table's and no others."""
        return cls(*_catalog.find(_catalog.connect(urls, client_options), name))

    @staticmethod
    def remove(urls: Urls, name: str, **client_options: Any) -> None:
        """Deletes whatever these daemons have of a table, also of one that cannot be opened."""
        _catalog.remove(_catalog.connect(urls, client_options), name)

    def __repr__(self) -> str:
        about = f"{self.name!r}, {self._layout.dtype_name}, {self.shape}"
        return f"ShardedTensor({about}, shards={len(self._shards)})"

    @property
    def name(self) -> str:
        return self._layout.name

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def urls(self) -> list[str]:
        """By shard number."""
        return [shard.client.url for shard in self._shards]

    # Operators

    def scatter_nd(
        self,
        indices: ArrayLike,
        updates: ArrayLike,
        reduce: str | int = "none",
        *,
        include_self: bool = True,
        bounds: str = "strict",
    ) -> None:
        """Updates in place. A bad index changes nothing. A ShardError can finish the call."""
        tuples, shape = self._tuples(indices, bounds)
        values = as_elements(updates, "updates", self.dtype)
        if values.ndim == 0 and not isinstance(updates, np.ndarray):  # a plain number
            values = np.broadcast_to(values, shape)
        if values.shape != shape:
            rule = f"indices.shape[:-1] + the table's shape[K:] is {shape}"
            raise invalid("updates", f"updates has shape {values.shape}, but {rule}")
        values = values.reshape(len(tuples), *self.shape[tuples.shape[1] :])
        shares = self._shares(tuples, bounds)
        fields = {"reduce": reduce, "include_self": include_self, "bounds": bounds, "inplace": True}

        def make(shard: int) -> Request:
            at, own = shares[shard]
            part = values[at] if isinstance(at, tuple) else Selection(values, at)
            operands = {"input": self._layout.rows_name, "indices": own, "updates": part}
            return call_request(route("ops", "ScatterNd"), operands | fields).keyed()

        Write(self._shards).start(shares, make)

    def gather_nd(self, indices: ArrayLike, *, bounds: str = "strict") -> Array:
        """The slices that the tuples along the last axis of `indices` name."""
        tuples, shape = self._tuples(indices, bounds)
        make = np.zeros if bounds == "skip" else np.empty
        result = make((len(tuples), *self.shape[tuples.shape[1] :]), self.dtype)
        shares = self._shares(tuples, bounds)

        def fetch(shard: int) -> None:
            at, own = shares[shard]
            fields = {"input": self._layout.rows_name, "indices": own, "bounds": bounds}
            request = call_request(route("ops", "GatherNd", format="raw"), fields)
            if isinstance(at, tuple):
                request.into = result[at]
                self._shards[shard].send(request)
            else:
                result[at] = self._shards[shard].send(request).array

        on_all(shares, fetch)
        return result.reshape(shape)

    def _tuples(self, indices: ArrayLike, bounds: str) -> tuple[Array, Shape]:
        """The checked tuples, one a row, and the shape of the slices that they name."""
        array = as_index(indices, "indices")
        self._layout.check(array, bounds)
        if array.dtype.name == "uint64":  # one past 2^63 must not become negative
            array = np.minimum(array, np.uint64(2**63 - 1)).astype(np.int64)
        *positions, depth = array.shape
        return array.reshape(math.prod(positions), depth), (*positions, *self.shape[depth:])

    def _shares(self, tuples: Array, bounds: str) -> Mapping[int, Share]:
        count, every = len(self._shards), slice(None)
        if tuples.shape[1] == 0:  # each names the whole table
            return {at: ((every, slice(at, None, count)), tuples) for at in range(count)}
        if count == 1:
            return {0: ((every,), tuples)}
        # With no tuples at all, one empty call still has a daemon check the attributes.
        return self._layout.split(tuples, bounds) or {0: ((slice(0),), tuples[:0])}

    # Look-ups and bags

    def index_select(self, index: ArrayLike, *, bounds: str = "strict") -> Array:
        """The rows that `index` names. It may have any rank."""
        return self.gather_nd(self._rows(index, "index", bounds)[..., None], bounds=bounds)

    def __getitem__(self, ids: ArrayLike) -> Array:
        """The rows that `ids` names. As in NumPy, a negative one counts from the end."""
        return self.index_select(row_ids(ids), bounds="wrap")

    __iter__ = None  # or Python would iterate by one call for each row

    def segment_reduce(
        self,
        offsets: ArrayLike,
        reduce: str | int = "add",
        *,
        src_index: ArrayLike,
        weights: ArrayLike | None = None,
        bounds: str = "strict",
        pool_on_shards: bool = False,
    ) -> Array:
        """Row i reduces `self[src_index[e]] * weights[e]` for e in `offsets[i]:offsets[i + 1]`.

        The distinct rows are fetched, and one daemon reduces them. With `pool_on_shards`, only
        each shard's sums travel, but they round differently from one daemon's.
        """
        rows = check_vector(self._rows(src_index, "src_index", bounds), "src_index")
        starts, factors = as_offsets(offsets, len(rows)), as_weights(weights, self.dtype, len(rows))
        if pool_on_shards:
            return self._pool(starts, rows, factors, reduce)
        src: Array | str = self._layout.rows_name
        shard = int(rows[0]) % len(self._shards) if len(rows) else 0  # which spreads the load
        if len(self._shards) > 1:
            distinct, places = np.unique(rows, return_inverse=True)
            src = self.index_select(distinct, bounds="skip")
            rows = np.where(rows == SKIPPED, SKIPPED, places)
        fields = {"src": src, "offsets": starts, "src_index": rows, "reduce": reduce}
        fields |= {"bounds": "skip"} | weights_at(factors, slice(None))
        return on_all([shard], lambda at: self._reduce_on(at, fields))[shard]

    def _pool(self, offsets: Array, rows: Array, weights: Array | None, reduce: str | int) -> Array:
        wide = wide_dtype(self.dtype)
        if reduce not in ("add", "sum", "mean") or wide.name not in ("float32", "float64"):
            rule = "it needs add or mean, and floats of 16 bits or more"
            raise invalid("pool_on_shards", f"this is {reduce!r} of {self.dtype.name}, but {rule}")
        shares = self._layout.split(rows[:, None], "skip")

        def pool(shard: int) -> Array:
            at, own = shares[shard]
            fields = {"offsets": np.searchsorted(at, offsets), "src_index": own[:, 0]}
            source = {"src": self._layout.rows_name}
            return self._reduce_on(shard, {**source, **fields, **weights_at(weights, at)})

        total = np.zeros((len(offsets) - 1, *self.shape[1:]), wide)
        for sums in on_all(shares, pool).values():
            total += sums.astype(wide, copy=False)
        if reduce == "mean":
            counts = np.diff(np.searchsorted(np.flatnonzero(rows != SKIPPED), offsets))
            total /= counts.clip(1).astype(wide).reshape(-1, *[1] * (total.ndim - 1))
        return total.astype(self.dtype, copy=False)

    def _reduce_on(self, shard: int, fields: Mapping[str, Any]) -> Array:
        request = call_request(route("ops", "SegmentReduce", format="raw"), fields)
        return np.asarray(self._shards[shard].send(request).array)

    def _rows(self, index: ArrayLike, field: str, bounds: str) -> Array:
        return row_numbers(index, field, bounds, "the table", self.shape[0])

    # Optimisers

    def state(
        self, name: str, shape: ShapeLike | None = None, dtype: Any = None
    ) -> "ShardedTensor":
        """Opens an optimiser's state on this table's shards, and first makes it of zeros if needed.

        By default it has the table's shape and dtype, but float32 beside 16 bits. Any number of
        trainers may call this at once.
        """
        shape = self.shape if shape is None else shape_of(shape)
        dtype = wide_dtype(self.dtype) if dtype is None else dtype_of(dtype)
        wanted = _new_layout(name, shape, dtype, len(self._shards))
        _catalog.ensure(self._shards, replace(wanted, id=self._layout.id))
        found = ShardedTensor(*_catalog.find(self._shards, name))
        if (found.shape, found.dtype) != (shape, dtype):
            raise invalid("name", f"{found} exists, but the state must be {dtype.name}, {shape}")
        return found

    def sparse_sgd(
        self, index: ArrayLike, grad: ArrayLike, lr: float, **options: "Unpack[Step]"
    ) -> None:
        """Each row that `index` names takes one step, by the sum of its gradients.

        A refused call changes nothing. A ShardError can finish the call.
        """
        self._step("SparseSgd", index, grad, {}, {"lr": lr}, **options)

    def sparse_adagrad(
        self,
        index: ArrayLike,
        grad: ArrayLike,
        lr: float,
        *,
        state: "ShardedTensor",
        eps: float = 1e-10,
        **options: "Unpack[Step]",
    ) -> None:
        """As `sparse_sgd`, by Adagrad. A `state` with one element a row makes it row-wise."""
        self._step(
            "SparseAdagrad", index, grad, {"state": state}, {"lr": lr, "eps": eps}, **options
        )

    def sparse_adam(
        self,
        index: ArrayLike,
        grad: ArrayLike,
        lr: float,
        *,
        m: "ShardedTensor",
        v: "ShardedTensor",
        step: "ShardedTensor",
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        **options: "Unpack[Step]",
    ) -> None:
        """As `sparse_sgd`, by Adam. `step` has an int64 for each shard, which counts every call."""
        numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps}
        self._step("SparseAdam", index, grad, {"m": m, "v": v, "step": step}, numbers, **options)

    def _step(
        self,
        op: str,
        index: ArrayLike,
        grad: ArrayLike,
        states: Mapping[str, "ShardedTensor"],
        numbers: Mapping[str, float],
        grad_index: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        bounds: str = "strict",
    ) -> None:
        fields = self._written_names(states) | {key: number(n) for key, n in numbers.items()}
        gradients = Gradients(as_values(grad, "grad", self.dtype), grad_index, weights, bounds)
        rows = check_vector(self._rows(index, "index", bounds), "index", gradients.count)
        if gradients.sources is not None:
            rows = np.where(gradients.sources == SKIPPED, SKIPPED, rows)
        shares = self._layout.split(rows[:, None], "skip")

        def make(shard: int) -> Request:
            at, own = shares.get(shard, (rows[:0], rows[:0]))
            operands = {"index": own.reshape(-1)} | gradients.at(at)
            return call_request(route("ops", op), fields | operands).keyed()

        # With no rows at all, one empty call still has a daemon check the attributes.
        takers = range(len(self._shards)) if "step" in states else list(shares) or [0]
        Write(self._shards).start(takers, make)

    def _written_names(self, states: Mapping[str, "ShardedTensor"]) -> dict[str, Any]:
        """Refuses what only some of the shards would refuse."""
        names = {"table": self._layout.rows_name}
        for field, state in states.items():
            if not isinstance(state, ShardedTensor) or state.urls != self.urls:
                rule = "it must be on the table's URLs, in their order: use the table's state()"
                raise invalid(field, f"{field} is {state!r:.100}, but {rule}")
            rows = len(self._shards) if field == "step" else self.shape[0]
            if state.shape[0] != rows:
                raise invalid(field, f"{field} has shape {state.shape}, but it needs {rows} rows")
            if state._layout.rows_name in names.values():
                raise invalid(field, f"{field} is {state}, which is another operand too")
            names[field] = state._layout.rows_name
        return names

    # Rows

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """Downloads the rows from `start` up to `stop`."""
        return self._read(start, self.shape[0] if stop is None else stop, {})

    def numpy(self) -> Array:
        """Downloads the whole table."""
        return self.read()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a sharded tensor cannot become an array without a copy")
        return self.read() if dtype is None else self.read().astype(dtype, copy=False)

    def write(self, start: int, rows: ArrayLike) -> None:
        """Overwrites the rows from `start` on. A ShardError can finish the call."""
        array = as_elements(rows, "rows", self.dtype)
        if array.ndim == 0 or array.shape[1:] != self.shape[1:]:
            raise invalid("rows", f"rows has shape {array.shape}, but the table {self.shape}")
        self._check_range(start, start + len(array))
        stripes = self._layout.stripes(start, array)

        def make(shard: int) -> Request:
            offset, stripe = stripes[shard]
            return patch_request(self._layout.rows_name, offset, [stripe], None)

        Write(self._shards).start(sorted(stripes), make)

    def _check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.shape[0]:
            raise invalid("start", f"rows {start} to {stop} are not among its {self.shape[0]}")

    def _read(self, start: int, stop: int, etags: Mapping[int, str | None]) -> Array:
        self._check_range(start, stop)
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
        stripes = self._layout.stripes(start, rows)

        def fetch(shard: int) -> None:
            request = range_request(self._layout.rows_name, *stripes[shard], etags.get(shard))
            self._shards[shard].send(request)

        on_all(sorted(stripes), fetch)
        return rows

    # The table as a whole

    def copy_to(
        self,
        urls: Urls,
        name: str | None = None,
        *,
        progress: Progress | None = None,
        piece_bytes: int = COPY_PIECE_BYTES,
        **client_options: Any,
    ) -> "ShardedTensor":
        """Copies the table to any number of shards, a piece at a time.

        `progress` is told the rows done and the rows in all. A write to this table meanwhile fails
        the copy with status 412. A daemon that has both tables needs another `name` for the copy.
        """
        shards = _catalog.connect(urls, client_options)
        layout = _new_layout(name or self.name, self.shape, self.dtype, len(shards))
        copy = ShardedTensor(layout, shards)
        etags = on_all(range(len(self._shards)), self._etag)
        total, step = self.shape[0], max(1, piece_bytes // max(1, layout.row_bytes))
        with _catalog.making(shards, layout, 0):
            for start in range(0, total, step):
                stop = min(start + step, total)
                copy.write(start, self._read(start, stop, etags))
                if progress:
                    progress(stop, total)
            on_all(etags, lambda at: self._etag(at, {"If-Match": etags[at]}))
        return copy

    def _etag(self, shard: int, condition: dict[str, str] | None = None) -> str:
        target = route("tensors", self._layout.rows_name, format="meta")
        return self._shards[shard].send(Request("GET", target, (), condition or {})).headers["ETag"]

    def snapshot(self) -> None:
        """Has each daemon write its tensors to disk. The shards do not share one moment."""

        def save(shard: int) -> None:
            self._shards[shard].send(Request("POST", route("snapshot")).keyed())

        on_all(range(len(self._shards)), save)

    def accept_restarts(self) -> list[int]:
        """Goes on with what the restarted shards have now, and gives their numbers.

        A restart that lost no answered write is not counted, and needs no such call. Raises if
        one is down or no longer has its part of this table.
        """

        def look(at: int) -> Instance:
            client = self._shards[at].client
            instance = client._transport.refresh()
            record = _catalog.inspect(client, self.name)
            if (record.layout, record.shard) != (self._layout, at):
                raise invalid("urls", f"{client.url} now has another shard or table")
            return instance

        found = on_all(range(len(self._shards)), look)
        restarted = [at for at in found if not found[at].carries_on(self._shards[at].instance)]
        for at in found:
            self._shards[at].instance = found[at]
        return sorted(restarted)

    def delete(self) -> None:
        """Frees the table on every shard. After a failure it can be called again."""
        _catalog.remove(self._shards, self.name, self._layout)
