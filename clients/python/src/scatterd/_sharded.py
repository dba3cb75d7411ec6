"""One tensor on many daemons."""

import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from scatterd import _catalog, _dealing, _keyed_dealing
from scatterd._arrays import (
    Array,
    DType,
    Shape,
    ShapeLike,
    as_elements,
    dtype_of,
    row_ids,
    shape_of,
    wide_dtype,
)
from scatterd._batch import Batch
from scatterd._client import (
    Client,
    download_request,
    meta_request,
    patch_request,
    range_request,
    snapshot_request,
)
from scatterd._errors import invalid
from scatterd._frame import UNKNOWN_ETAG, json_bytes
from scatterd._handles import Spread
from scatterd._layout import ID_DIGITS, LONGEST_NAME, Layout
from scatterd._parts import Shard, Write, on_all
from scatterd._reply import Json
from scatterd._resharding import Resharding, find_parts
from scatterd._rounds import Calls, Reading, Writing, read, write
from scatterd._table_file import WHOLE
from scatterd._transport import Instance, Request

if TYPE_CHECKING:
    from typing_extensions import Unpack

Urls = Iterable[str | Client]
T = TypeVar("T")
Progress = Callable[[int, int], object]

COPY_PIECE_BYTES = 64 << 20

STATES = {"SparseSgd": (), "SparseAdagrad": ("state",), "SparseAdam": ("m", "v", "step")}
DEALERS: dict[str, Callable[..., Reading | Writing]] = {
    "ScatterNd": _dealing.scatter_nd,
    "GatherNd": _dealing.gather_nd,
    "IndexSelect": _dealing.index_select,
    "IndexReduce": _dealing.index_reduce,
    "SegmentReduce": _dealing.segment_reduce,
}
KEYED_DEALERS: dict[str, Callable[..., Reading | Writing]] = {
    "IndexSelect": _keyed_dealing.index_select,
    "IndexReduce": _dealing.index_reduce,
    "SegmentReduce": _keyed_dealing.segment_reduce,
    "Contains": _keyed_dealing.contains,
    "RemoveRows": _keyed_dealing.remove_rows,
}


class Rows(TypedDict, total=False):
    bounds: str
    missing: str  # for a keyed table, as is the next
    padding_id: int | None


class Step(Rows, total=False):
    grad_index: ArrayLike | None
    weights: ArrayLike | None


def _new_layout(
    name: str, shape: Shape, dtype: DType, shards: int, keyed: str | None = None
) -> Layout:
    if not shape or min(shape) < 0:
        raise invalid("shape", f"shape is {shape}, but needs an axis to split and no negative size")
    if len(name) > LONGEST_NAME:
        raise invalid("name", f"the name has {len(name)} characters, but may have {LONGEST_NAME}")
    return Layout(name, os.urandom(ID_DIGITS // 2).hex(), dtype.name, shape, shards, keyed)


class ShardedTensor(Spread):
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
        keyed: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        **client_options: Any,
    ) -> "ShardedTensor":
        """Makes a table with a shard at each URL. If the name is taken, the status is 412.

        In a list of URLs, each may be those of a leader and its followers, as for `Client`.

        `random` and `keyed` are as for `Client.fill`, and give the same table on any number of
        shards. Only `max_rows` does not, since each shard has its share of that.
        """
        shards, shape = _catalog.connect(urls, client_options), shape_of(shape)
        if keyed is not None and shape[:1] != (0,):
            raise invalid("shape", f"shape is {shape}, but a keyed table starts with no rows")
        settings = None if keyed is None else json_bytes(keyed).decode()
        layout = _new_layout(name, shape, dtype_of(dtype), len(shards), settings)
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
        about = f"{self.name!r}, {self._layout.dtype_name}, {self._layout.shape}"
        about += f", keyed={self._layout.keyed}" if self._layout.keyed else ""
        return f"ShardedTensor({about}, shards={len(self._shards)})"

    @property
    def name(self) -> str:
        return self._layout.name

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def shape(self) -> Shape:
        """For a keyed table it asks the shards how many rows are present."""
        if not self._layout.keyed:
            return self._layout.shape
        rows = self._on_shards(lambda shard: shard.send(meta_request(self._layout.rows_name)))
        return (sum(reply.json["shape"][0] for reply in rows), *self._layout.shape[1:])

    @property
    def keyed(self) -> Json | None:
        keyed: Json | None = json.loads(self._layout.keyed or "null")
        return keyed

    def _on_shards(self, action: Callable[[Shard], T]) -> list[T]:
        return list(on_all(range(len(self._shards)), lambda at: action(self._shards[at])).values())

    @property
    def urls(self) -> list[str]:
        """By shard number."""
        return [shard.client.url for shard in self._shards]

    @property
    def positions(self) -> list[int]:
        """Each shard's `Client.position`."""
        return [shard.client.position for shard in self._shards]

    @property
    def min_positions(self) -> list[int]:
        """Each shard's `Client.min_position`. Set it to the `positions` of a writer's handle."""
        return [shard.client.min_position for shard in self._shards]

    @min_positions.setter
    def min_positions(self, positions: Sequence[int]) -> None:
        if len(positions) != len(self._shards):
            rule = f"the table has {len(self._shards)} shards"
            raise invalid("min_positions", f"there are {len(positions)} positions, but {rule}")
        for shard, position in zip(self._shards, positions, strict=True):
            shard.client.min_position = position

    # Operators

    def batch(self) -> Batch:
        """As `Client.batch`, for calls on any sharded tables. It is atomic on each shard only."""
        return self._shards[0].client.batch()

    def _new_calls(self) -> Calls:
        return Calls(_begin_call)

    def _deal(self, op: str, *inputs: Any, **fields: Any) -> Reading | Writing:
        dealers = KEYED_DEALERS if self._layout.keyed else DEALERS
        kind = "keyed" if self._layout.keyed else "dense"
        if op not in dealers:
            known = ", ".join([*dealers, *STATES])
            raise invalid("op", f"a {kind} sharded table cannot take {op}, but only {known}")
        if not self._layout.keyed:
            fields.pop("missing", None)  # since none is
            if fields.pop("padding_id", None) is not None:
                raise invalid("padding_id", "padding_id goes only with a keyed table")
        return dealers[op](self._layout, *inputs, **fields)

    def _run(self, op: str, *inputs: Any, **fields: Any) -> Any:
        call = self._deal(op, *inputs, **fields)
        return write(self._shards, call) if isinstance(call, Writing) else read(self._shards, call)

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
        options: Json = {"reduce": reduce, "include_self": include_self, "bounds": bounds}
        self._run("ScatterNd", indices, updates, **options)

    def gather_nd(self, indices: ArrayLike, *, bounds: str = "strict") -> Array:
        """The slices that the tuples along the last axis of `indices` name."""
        return np.asarray(self._run("GatherNd", indices, bounds=bounds))

    def index_select(self, index: ArrayLike, **options: "Unpack[Rows]") -> Array:
        """The rows that `index` names. It may have any rank."""
        return np.asarray(self._run("IndexSelect", index, **options))

    def index_reduce(
        self,
        index: ArrayLike,
        src: ArrayLike,
        reduce: str | int = "add",
        *,
        src_index: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        include_self: bool = True,
        **options: "Unpack[Rows]",
    ) -> None:
        """Row `index[e]` takes `src[src_index[e]] * weights[e]`, in place."""
        inputs = index, src, src_index, weights
        self._run("IndexReduce", *inputs, reduce=reduce, include_self=include_self, **options)

    def contains(self, index: ArrayLike, *, padding_id: int | None = None) -> Array:
        """For each id, whether a keyed table has that row."""
        return np.asarray(self._run("Contains", index, padding_id=padding_id))

    def remove_rows(self, index: ArrayLike | None = None, *, idle: int | None = None) -> None:
        """Drops from a keyed table the ids in `index`, or those in none of `idle` writes."""
        self._run("RemoveRows", index, idle=idle)

    def __getitem__(self, ids: ArrayLike) -> Array:
        """The rows that `ids` names. Unless it is keyed, a negative one counts from the end."""
        return self.index_select(row_ids(ids), bounds="strict" if self._layout.keyed else "wrap")

    __iter__ = None  # or Python would iterate by one call for each row

    def segment_reduce(
        self,
        offsets: ArrayLike,
        reduce: str | int = "add",
        *,
        src_index: ArrayLike,
        weights: ArrayLike | None = None,
        pool_on_shards: bool = False,
        **options: "Unpack[Rows]",
    ) -> Array:
        """Row i reduces `self[src_index[e]] * weights[e]` for e in `offsets[i]:offsets[i + 1]`.

        The distinct rows are fetched, and one daemon reduces them. With `pool_on_shards`, only
        each shard's sums travel, but they round differently from one daemon's.
        """
        fields: Json = {"reduce": reduce, "pool_on_shards": pool_on_shards, **options}
        if options.get("missing") != "skip":
            return np.asarray(self._run("SegmentReduce", offsets, src_index, weights, **fields))
        with self.batch() as batch:  # since each shard is asked two things
            bags = batch.run("SegmentReduce", self, offsets, src_index, weights, **fields)
        return np.asarray(bags.value)

    # Optimisers

    def state(
        self, name: str, shape: ShapeLike | None = None, dtype: Any = None
    ) -> "ShardedTensor":
        """Opens a state to name in a step, on this table's shards. It makes it of zeros if needed.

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
        write(self._shards, self._step("SparseSgd", index, grad, {}, lr=lr, **options))

    def sparse_adagrad(
        self,
        index: ArrayLike,
        grad: ArrayLike,
        lr: float,
        *,
        state: "ShardedTensor | None" = None,
        rowwise: bool = False,
        eps: float = 1e-10,
        **options: "Unpack[Step]",
    ) -> None:
        """As `sparse_sgd`, by Adagrad. Without a `state` it uses the table's own."""
        settings = {"lr": lr, "eps": eps, "rowwise": rowwise, **options}
        write(self._shards, self._step("SparseAdagrad", index, grad, {"state": state}, **settings))

    def sparse_adam(
        self,
        index: ArrayLike,
        grad: ArrayLike,
        lr: float,
        *,
        m: "ShardedTensor | None" = None,
        v: "ShardedTensor | None" = None,
        step: "ShardedTensor | None" = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        **options: "Unpack[Step]",
    ) -> None:
        """As `sparse_sgd`, by Adam. Without `m`, `v` and `step` it uses the table's own."""
        numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps}
        states = {"m": m, "v": v, "step": step}
        write(self._shards, self._step("SparseAdam", index, grad, states, **numbers, **options))

    def _step(
        self,
        op: str,
        index: ArrayLike,
        grad: ArrayLike,
        states: Mapping[str, "ShardedTensor | None"],
        **options: Any,
    ) -> Writing:
        return _dealing.step(self._layout, op, index, grad, self._written_names(states), **options)

    def _written_names(self, states: Mapping[str, "ShardedTensor | None"]) -> dict[str, Any]:
        """Refuses what only some of the shards would refuse."""
        names = {"table": self._layout.rows_name}
        for field, state in states.items():
            if state is None:
                continue
            if self._layout.keyed:
                raise invalid(field, f"{field} is given, but a keyed table keeps its own state")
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
        """Downloads the whole table. A keyed one's rows come in the order of `ids`."""
        return self._download(self._layout.rows_name) if self._layout.keyed else self.read()

    def ids(self) -> Array:
        """Those that a keyed table has, shard by shard."""
        return self._download(f"{self._layout.rows_name}:ids")

    def _download(self, name: str) -> Array:
        replies = self._on_shards(lambda shard: shard.send(download_request(name)))
        return np.concatenate([np.asarray(reply.array) for reply in replies])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a sharded tensor cannot become an array without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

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

    def resize(
        self, rows: int, fill: complex = 0, *, random: Mapping[str, Any] | None = None
    ) -> None:
        """As `Client.resize`. Other handles keep the old size until they are opened again.

        After a failure the table has the rows that all shards agree on, and this can be repeated.
        """
        self._refuse_keyed("resized")
        if rows < 0:
            raise invalid("rows", f"rows is {rows}, but must be 0 or more")
        layout = self._layout.with_rows(operator.index(rows))
        _catalog.resize(self._shards, layout, fill, random)
        self._layout = layout

    def _refuse_keyed(self, use: str) -> None:
        if self._layout.keyed:
            raise invalid("name", f'"{self.name}" is a keyed table, which cannot be {use}')

    def _check_range(self, start: int, stop: int) -> None:
        self._refuse_keyed("read or written by position")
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
        """Copies the table to any number of shards: a piece at a time, or with parts a shard.

        `progress` is told the rows done and the rows in all. A write to this table meanwhile fails
        the copy with status 412. A daemon that has both tables needs another `name` for the copy.
        """
        shards, old = _catalog.connect(urls, client_options), self._layout
        layout = _new_layout(name or self.name, old.shape, self.dtype, len(shards), old.keyed)
        copy = ShardedTensor(layout, shards)
        etags = on_all(range(len(self._shards)), self._etag)
        total, step = self.shape[0], max(1, piece_bytes // max(1, layout.row_bytes))
        clients = [shard.client for shard in self._shards]
        sources = [
            (client, find_parts(client, old, etags[at])) for at, client in enumerate(clients)
        ]

        def by_pieces() -> Iterator[int]:
            for start in range(0, total, step):
                rows = self._read(start, min(start + step, total), etags)
                copy.write(start, rows)
                yield len(rows)

        def by_shards() -> Iterator[int]:
            resharding = Resharding(sources, old, layout, step)
            return (resharding.make_shard(at, shard.client) for at, shard in enumerate(shards))

        has_parts = any(parts.keys() != {WHOLE} for _, parts in sources)
        with _catalog.making(shards, layout, 0):
            for done in accumulate(by_shards() if has_parts else by_pieces()):
                if progress:
                    progress(done, total)
            on_all(etags, lambda at: self._etag(at, etags[at]))
        return copy

    def _etag(self, shard: int, if_match: str | None = None) -> str:
        reply = self._shards[shard].send(meta_request(self._layout.rows_name, if_match))
        return reply.headers.get("etag", UNKNOWN_ETAG)

    def snapshot(self) -> None:
        """Has each daemon write its tensors to disk. The shards do not share one moment."""
        self._on_shards(lambda shard: shard.send(snapshot_request()))

    def accept_restarts(self) -> list[int]:
        """Goes on with what the restarted shards have now, and gives their numbers.

        A restart that lost no answered write is not counted, and needs no such call. Raises if
        one is down or no longer has its part of this table.
        """

        def look(at: int) -> Instance:
            client = self._shards[at].client
            instance = client._transport.refresh()
            record, _ = _catalog.inspect(client, self.name)
            if (record.layout.with_rows(0), record.shard) != (self._layout.with_rows(0), at):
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


def _begin_call(
    table: ShardedTensor, op: str, inputs: tuple[Any, ...], fields: Json
) -> tuple[list[Shard], Reading | Writing]:
    """For a batch, which gives the arguments as `Client.run` takes them."""
    if fields.pop("dim", 0) != 0 or not fields.pop("inplace", True):
        raise invalid(None, "a sharded table is read by rows, and written in place")
    if op in STATES:
        states = dict(zip(STATES[op], inputs[2:], strict=False))
        return table._shards, table._step(op, inputs[0], inputs[1], states, **fields)
    return table._shards, table._deal(op, *inputs, **fields)
