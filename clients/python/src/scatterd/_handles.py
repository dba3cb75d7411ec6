"""Handles to what lives on a daemon. Each can be pickled, and none frees anything by itself."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from scatterd._arrays import (
    Array,
    DType,
    Shape,
    ShapeLike,
    broadcast_strides,
    dtype_of,
    row_ids,
    shape_of,
)
from scatterd._errors import Error, invalid
from scatterd._frame import UNKNOWN_ETAG, call_request, conditions, route
from scatterd._reply import Json, Reply
from scatterd._transport import Request

_Self = TypeVar("_Self", bound="_Resource")


class Owner(Protocol):
    """What a handle needs of the `Client` that made it."""

    @property
    def url(self) -> str: ...
    def get(self, name: Tensor) -> Array: ...
    def delete(self, name: Tensor) -> None: ...
    def run(self, op: str, /, *inputs: Any, **fields: Any) -> Array | Tensor: ...
    def _send(self, request: Request) -> Reply: ...


class ShardedCalls(Protocol):
    """What a batch needs of its calls on sharded tables."""

    def add(self, table: Any, op: str, inputs: tuple[Any, ...], fields: Json) -> bool: ...
    def send(self) -> list[Array | None]: ...


class Spread:
    """The base of `ShardedTensor`, by which a batch knows one."""

    def _new_calls(self) -> ShardedCalls:
        raise NotImplementedError


class _Resource:
    """Deleted at the end of a `with` block, unless it is gone by then."""

    def delete(self) -> None:
        raise NotImplementedError

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self.delete()
        except Error as error:
            if failure is None and error.status not in (404, 409):
                raise


@dataclass(frozen=True)
class View:
    """Some cells of a stored tensor, as an operand. Strides and offset count elements."""

    tensor: str
    shape: Shape | None = None
    strides: Shape | None = None
    offset: int = 0
    dtype: str | None = None


@dataclass(frozen=True, eq=False)
class Tensor(_Resource):
    """A stored tensor's name, and what it looked like when the handle was made."""

    client: Owner = field(repr=False)
    name: str
    dtype_name: str
    shape: Shape
    nbytes: int = field(repr=False)
    metadata: dict[str, str] = field(repr=False)
    etag: str = field(repr=False)  # "unknown" for a call on a stream, which no condition accepts
    # A handle that an operator gave has neither these nor the metadata.
    parts: tuple[str, ...] = field(default=(), repr=False)  # each is a tensor called NAME:PART
    keyed: Json | None = field(default=None, repr=False)  # then shape[0] counts the present rows

    @property
    def dtype(self) -> DType:
        return dtype_of(self.dtype_name)

    def numpy(self) -> Array:
        """Downloads its contents as they are now."""
        return self.client.get(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a stored tensor cannot become an array without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __getitem__(self, ids: ArrayLike) -> Array:
        """The rows that `ids` names. Unless it is keyed, a negative one counts from the end."""
        try:
            if self.keyed is None:
                return np.asarray(self.client.run("IndexSelect", self, row_ids(ids), bounds="wrap"))
        except Error as error:
            if error.field != "bounds":  # or else it is keyed after all
                raise
        return np.asarray(self.client.run("IndexSelect", self, row_ids(ids)))

    __iter__ = None  # or Python would iterate by one call for each row

    def view(
        self,
        shape: ShapeLike | None = None,
        strides: ShapeLike | None = None,
        offset: int = 0,
        dtype: Any = None,
    ) -> View:
        return View(
            self.name,
            None if shape is None else shape_of(shape),
            None if strides is None else shape_of(strides, "strides"),
            offset,
            self.dtype_name if dtype is None else dtype_of(dtype).name,
        )

    def broadcast_to(self, shape: ShapeLike) -> View:
        """A view that repeats the axes of size 1, by NumPy's rules."""
        shape = shape_of(shape)
        own = (1,) * (len(shape) - len(self.shape)) + self.shape
        if len(own) != len(shape) or any(a not in (1, b) for a, b in zip(own, shape, strict=True)):
            raise invalid("shape", f"shape {self.shape} cannot be broadcast to {shape}")
        return self.view(shape, broadcast_strides(own))

    def delete(self) -> None:
        self.client.delete(self)


def tensor_from(client: Owner, said: Json, etag: str | None) -> Tensor:
    shape, metadata = tuple(said["shape"]), said.get("metadata", {})
    etag = etag or UNKNOWN_ETAG  # as None, it would turn a condition into none
    traits = tuple(said.get("parts", ())), said.get("keyed")
    return Tensor(
        client, said["name"], said["dtype"], shape, said["bytes"], metadata, etag, *traits
    )


def result_from(client: Owner, reply: Reply) -> Array | Tensor:
    if reply.array is not None:
        return reply.array
    output = reply.json.get("output", {})
    if "name" not in output:
        raise Error("the call took effect, but its reply was lost and was too large to be kept")
    return tensor_from(client, output, reply.headers.get("etag"))


@dataclass(frozen=True, eq=False)
class Stream(_Resource):
    """An ordered queue of calls. A `with` block ends by waiting for it, and raises its failure."""

    client: Owner = field(repr=False)
    id: str

    def synchronize(self) -> None:
        """Waits for the calls queued so far, and raises the first failure among them, once."""
        target = route("streams", self.id, "synchronize")
        self.client._send(Request("POST", target, is_slow=True).keyed())

    def describe(self) -> Json:
        """`queued` and `failed`. It renews the stream, and neither waits nor clears a failure."""
        return self.client._send(Request("GET", route("streams", self.id))).json

    def delete(self) -> None:
        self.client._send(Request("DELETE", route("streams", self.id)).keyed())

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self.synchronize()
        finally:
            with suppress(Error):  # it would expire anyway
                self.delete()


@dataclass(frozen=True, eq=False)
class Executor(_Resource):
    """A planned call. It binds stored operands by name, and reads them each time it runs."""

    client: Owner = field(repr=False)
    id: str
    workspace_size: int
    output: Json
    tiling: Json
    stores: bool = field(repr=False)

    def execute(
        self,
        *,
        stream: Stream | None = None,
        workspace: Tensor | View | str | None = None,
        workspace_size: int | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Array | Tensor:
        """Phase two. Gives a handle if the plan had `out` or `inplace`, and else an array."""
        given = {"stream": stream, "workspace": workspace, "workspace_size": workspace_size}
        fields = {name: reference(value) for name, value in given.items() if value is not None}
        target = route("executors", self.id, "execute", format=None if self.stores else "raw")
        request = call_request(target, fields).keyed()
        request.headers |= conditions(if_match, if_none_match)
        return result_from(self.client, self.client._send(request))

    def describe(self) -> Json:
        """The plan as the daemon has it. This renews the executor."""
        return self.client._send(Request("GET", route("executors", self.id))).json

    def delete(self) -> None:
        self.client._send(Request("DELETE", route("executors", self.id)).keyed())


def name_from(tensor: Tensor | str) -> str:
    name = tensor.name if isinstance(tensor, Tensor) else tensor
    if not isinstance(name, str) or not name:
        raise invalid("name", f"the name is {name!r:.40}, but must be a Tensor or a non-empty str")
    return name


def reference(value: Any) -> Any:
    """How a request names a handle. Anything else stays as it is."""
    if isinstance(value, Tensor):
        return value.name
    if isinstance(value, View):
        return {name: given for name, given in vars(value).items() if given is not None}
    return value.id if isinstance(value, Stream) else value
