"""The built-in operators as methods. The overloads say that a stored result is a handle."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, overload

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
