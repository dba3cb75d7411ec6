"""The built-in operators as methods. The overloads say that a stored result is a handle."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypedDict, TypeVar, cast, overload

from numpy.typing import ArrayLike

from scatterd._handles import Spread, Stream, Tensor, View

if TYPE_CHECKING:
    from typing_extensions import Unpack

A = TypeVar("A")
T = TypeVar("T")

Stored: TypeAlias = Tensor | View | str | Spread
Operand: TypeAlias = "Stored | ArrayLike"


class Lookup(TypedDict, total=False):
    bounds: str
    missing: str  # for a keyed table, as is the next
    padding_id: int | None
    if_match: str | None
    if_none_match: str | None


class Pooling(Lookup, total=False):
    pool_on_shards: bool


class Reduction(Lookup, total=False):
    include_self: bool


class Placement(Lookup, total=False):
    out: Stored
    ttl: float
    stream: Stream
    workspace: Stored


class StoredReduction(Reduction, Placement, total=False):
    inplace: bool


class Step(Lookup, total=False):
    grad_index: Operand | None
    weights: Operand | None
    writes: int | None
    stream: Stream
    workspace: Stored


class Operators(ABC, Generic[A, T]):
    """Gives an A for a result that is sent back, and a T for one that is stored.

    The receiver is called `client` here, since `self` is one of Scatter's operands.
    """

    @abstractmethod
    def run(client, op: str, /, *inputs: Any, **fields: Any) -> A | T: ...

    @overload
    def scatter(
        client,
        /,
        self: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | int = "none",
        **options: Unpack[Reduction],
    ) -> A: ...
    @overload
    def scatter(
        client,
        /,
        self: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | int = "none",
        **options: Unpack[StoredReduction],
    ) -> T: ...
    def scatter(
        client,
        /,
        self: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | int = "none",
        **options: Any,
    ) -> A | T:
        """A copy of `self` in which the cells that `index` names along `dim` take `src`."""
        return client.run("Scatter", self, index, src, dim=dim, reduce=reduce, **options)

    @overload
    def scatter_nd(
        client,
        /,
        input: Operand,
        indices: Operand,
        updates: Operand,
        reduce: str | int = "none",
        **options: Unpack[Reduction],
    ) -> A: ...
    @overload
    def scatter_nd(
        client,
        /,
        input: Operand,
        indices: Operand,
        updates: Operand,
        reduce: str | int = "none",
        **options: Unpack[StoredReduction],
    ) -> T: ...
    def scatter_nd(
        client,
        /,
        input: Operand,
        indices: Operand,
        updates: Operand,
        reduce: str | int = "none",
        **options: Any,
    ) -> A | T:
        """A copy of `input` in which the slices that `indices` names take `updates`."""
        return client.run("ScatterNd", input, indices, updates, reduce=reduce, **options)

    @overload
    def gather(
        client, /, self: Operand, dim: int, index: Operand, **options: Unpack[Lookup]
    ) -> A: ...
    @overload
    def gather(
        client, /, self: Operand, dim: int, index: Operand, **options: Unpack[Placement]
    ) -> T: ...
    def gather(client, /, self: Operand, dim: int, index: Operand, **options: Any) -> A | T:
        """The cells of `self` that `index` names along `dim`."""
        return client.run("Gather", self, index, dim=dim, **options)

    @overload
    def gather_nd(client, /, input: Operand, indices: Operand, **options: Unpack[Lookup]) -> A: ...
    @overload
    def gather_nd(
        client, /, input: Operand, indices: Operand, **options: Unpack[Placement]
    ) -> T: ...
    def gather_nd(client, /, input: Operand, indices: Operand, **options: Any) -> A | T:
        """The slices of `input` that the tuples of `indices` name."""
        return client.run("GatherNd", input, indices, **options)

    @overload
    def index_select(
        client, /, self: Operand, index: Operand, dim: int = 0, **options: Unpack[Lookup]
    ) -> A: ...
    @overload
    def index_select(
        client, /, self: Operand, index: Operand, dim: int = 0, **options: Unpack[Placement]
    ) -> T: ...
    def index_select(
        client, /, self: Operand, index: Operand, dim: int = 0, **options: Any
    ) -> A | T:
        """The rows of `self` along `dim` that `index` names, as `numpy.take` gives them."""
        return client.run("IndexSelect", self, index, dim=dim, **options)

    @overload
    def index_reduce(
        client,
        /,
        self: Operand,
        index: Operand,
        src: Operand,
        reduce: str | int = "add",
        *,
        src_index: Operand | None = None,
        weights: Operand | None = None,
        dim: int = 0,
        **options: Unpack[Reduction],
    ) -> A: ...
    @overload
    def index_reduce(
        client,
        /,
        self: Operand,
        index: Operand,
        src: Operand,
        reduce: str | int = "add",
        *,
        src_index: Operand | None = None,
        weights: Operand | None = None,
        dim: int = 0,
        **options: Unpack[StoredReduction],
    ) -> T: ...
    def index_reduce(
        client,
        /,
        self: Operand,
        index: Operand,
        src: Operand,
        reduce: str | int = "add",
        *,
        src_index: Operand | None = None,
        weights: Operand | None = None,
        dim: int = 0,
        **options: Any,
    ) -> A | T:
        """A copy of `self` in which row `index[e]` takes `src[src_index[e]] * weights[e]`."""
        inputs = self, index, src, src_index, weights
        return client.run("IndexReduce", *inputs, dim=dim, reduce=reduce, **options)

    @overload
    def segment_reduce(
        client,
        /,
        src: Operand,
        offsets: Operand,
        reduce: str | int = "add",
        *,
        src_index: Operand | None = None,
        weights: Operand | None = None,
        **options: Unpack[Pooling],
    ) -> A: ...
    @overload
    def segment_reduce(
        client,
        /,
        src: Operand,
        offsets: Operand,
        reduce: str | int = "add",
        *,
        src_index: Operand | None = None,
        weights: Operand | None = None,
        **options: Unpack[Placement],
    ) -> T: ...
    def segment_reduce(
        client,
        /,
        src: Operand,
        offsets: Operand,
        reduce: str | int = "add",
        *,
        src_index: Operand | None = None,
        weights: Operand | None = None,
        **options: Any,
    ) -> A | T:
        """Row i reduces `src[src_index[e]] * weights[e]` for e in `offsets[i]:offsets[i + 1]`."""
        inputs = src, offsets, src_index, weights
        return client.run("SegmentReduce", *inputs, reduce=reduce, **options)

    def sparse_sgd(
        client, /, table: Stored, index: Operand, grad: Operand, lr: float, **options: Unpack[Step]
    ) -> T:
        """Each row that `index` names takes one step, in place, by the sum of its gradients."""
        return cast(T, client.run("SparseSgd", table, index, grad, lr=lr, **options))

    def sparse_adagrad(
        client,
        /,
        table: Stored,
        index: Operand,
        grad: Operand,
        lr: float,
        *,
        state: Stored | None = None,
        rowwise: bool = False,
        eps: float = 1e-10,
        **options: Unpack[Step],
    ) -> T:
        """As `sparse_sgd`, by Adagrad. Without a `state` it uses the table's own.

        `rowwise`, or a `state` of that shape, keeps one number a row.
        """
        inputs = table, index, grad, state
        numbers = {"lr": lr, "eps": eps, "rowwise": rowwise or None}
        return cast(T, client.run("SparseAdagrad", *inputs, **numbers, **options))

    def sparse_adam(
        client,
        /,
        table: Stored,
        index: Operand,
        grad: Operand,
        lr: float,
        *,
        m: Stored | None = None,
        v: Stored | None = None,
        step: Stored | None = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        **options: Unpack[Step],
    ) -> T:
        """As `sparse_sgd`, by Adam. Without `m`, `v` and `step` it uses the table's own."""
        inputs = table, index, grad, m, v, step
        numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps}
        return cast(T, client.run("SparseAdam", *inputs, **numbers, **options))

    def contains(client, /, table: Operand, index: Operand, **options: Unpack[Lookup]) -> A:
        """For each id in `index`, whether `table` has that row."""
        return cast(A, client.run("Contains", table, index, **options))

    def remove_rows(
        client,
        /,
        table: Stored,
        index: Operand | None = None,
        *,
        idle: int | None = None,
        **options: Unpack[Lookup],
    ) -> T:
        """Drops from a keyed table the ids in `index`, or those in none of `idle` writes."""
        return cast(T, client.run("RemoveRows", table, index, idle=idle, **options))
