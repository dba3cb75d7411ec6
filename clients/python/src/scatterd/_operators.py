"""The built-in operators as methods. The overloads say that a stored result is a handle."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, cast, overload

from numpy.typing import ArrayLike

from scatterd._arrays import Array
from scatterd._handles import Stream, Tensor, View

if TYPE_CHECKING:
    from typing_extensions import Unpack

Stored: TypeAlias = Tensor | View | str
Operand: TypeAlias = "Stored | ArrayLike"


class Lookup(TypedDict, total=False):
    bounds: str
    if_match: str | None
    if_none_match: str | None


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
    stream: Stream
    workspace: Stored


class Operators(ABC):
    """The receiver is called `client` here, since `self` is one of Scatter's operands."""

    @abstractmethod
    def run(client, op: str, /, *inputs: Any, **fields: Any) -> Array | Tensor: ...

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
    ) -> Array: ...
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
    ) -> Tensor: ...
    def scatter(
        client,
        /,
        self: Operand,
        dim: int,
        index: Operand,
        src: Operand,
        reduce: str | int = "none",
        **options: Any,
    ) -> Array | Tensor:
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
    ) -> Array: ...
    @overload
    def scatter_nd(
        client,
        /,
        input: Operand,
        indices: Operand,
        updates: Operand,
        reduce: str | int = "none",
        **options: Unpack[StoredReduction],
    ) -> Tensor: ...
    def scatter_nd(
        client,
        /,
        input: Operand,
        indices: Operand,
        updates: Operand,
        reduce: str | int = "none",
        **options: Any,
    ) -> Array | Tensor:
        """A copy of `input` in which the slices that `indices` names take `updates`."""
        return client.run("ScatterNd", input, indices, updates, reduce=reduce, **options)

    @overload
    def gather(
        client, /, self: Operand, dim: int, index: Operand, **options: Unpack[Lookup]
    ) -> Array: ...
    @overload
    def gather(
        client, /, self: Operand, dim: int, index: Operand, **options: Unpack[Placement]
    ) -> Tensor: ...
    def gather(
        client, /, self: Operand, dim: int, index: Operand, **options: Any
    ) -> Array | Tensor:
        """The cells of `self` that `index` names along `dim`."""
        return client.run("Gather", self, index, dim=dim, **options)

    @overload
    def gather_nd(
        client, /, input: Operand, indices: Operand, **options: Unpack[Lookup]
    ) -> Array: ...
    @overload
    def gather_nd(
        client, /, input: Operand, indices: Operand, **options: Unpack[Placement]
    ) -> Tensor: ...
    def gather_nd(client, /, input: Operand, indices: Operand, **options: Any) -> Array | Tensor:
        """The slices of `input` that the tuples of `indices` name."""
        return client.run("GatherNd", input, indices, **options)

    @overload
    def index_select(
        client, /, self: Operand, index: Operand, dim: int = 0, **options: Unpack[Lookup]
    ) -> Array: ...
    @overload
    def index_select(
        client, /, self: Operand, index: Operand, dim: int = 0, **options: Unpack[Placement]
    ) -> Tensor: ...
    def index_select(
        client, /, self: Operand, index: Operand, dim: int = 0, **options: Any
    ) -> Array | Tensor:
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
    ) -> Array: ...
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
    ) -> Tensor: ...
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
    ) -> Array | Tensor:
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
        **options: Unpack[Lookup],
    ) -> Array: ...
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
    ) -> Tensor: ...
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
    ) -> Array | Tensor:
        """Row i reduces `src[src_index[e]] * weights[e]` for e in `offsets[i]:offsets[i + 1]`."""
        inputs = src, offsets, src_index, weights
        return client.run("SegmentReduce", *inputs, reduce=reduce, **options)

    def sparse_sgd(
        client, /, table: Stored, index: Operand, grad: Operand, lr: float, **options: Unpack[Step]
    ) -> Tensor:
        """Each row that `index` names takes one step, in place, by the sum of its gradients."""
        return cast(Tensor, client.run("SparseSgd", table, index, grad, lr=lr, **options))

    def sparse_adagrad(
        client,
        /,
        table: Stored,
        index: Operand,
        grad: Operand,
        lr: float,
        *,
        state: Stored,
        eps: float = 1e-10,
        **options: Unpack[Step],
    ) -> Tensor:
        """As `sparse_sgd`, by Adagrad. A `state` with one element a row makes it row-wise."""
        inputs = table, index, grad, state
        return cast(Tensor, client.run("SparseAdagrad", *inputs, lr=lr, eps=eps, **options))

    def sparse_adam(
        client,
        /,
        table: Stored,
        index: Operand,
        grad: Operand,
        lr: float,
        *,
        m: Stored,
        v: Stored,
        step: Stored,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        **options: Unpack[Step],
    ) -> Tensor:
        """As `sparse_sgd`, by Adam. `step` is one int64, which counts the calls."""
        inputs = table, index, grad, m, v, step
        numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps}
        return cast(Tensor, client.run("SparseAdam", *inputs, **numbers, **options))
