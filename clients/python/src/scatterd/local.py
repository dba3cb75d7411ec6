"""The built-in operators, run in this process on NumPy arrays and CPU torch tensors.

The functions take the arguments of `Client`'s methods, and `workers`. A result is a torch tensor
if the first operand that is no index is one, and else an array. No gradient flows through a call.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np

from scatterd._arrays import DType, as_array, dtype_of, storage_address
from scatterd._errors import Error, invalid
from scatterd._handles import Tensor, View
from scatterd._memory import Place, array_place, binding, new_array, new_tensor, tensor_place
from scatterd._operands import NUMBER_TYPES, Prototype
from scatterd._operators import Operators
from scatterd._reply import Json

__all__ = [
    "Executor",
    "contains",
    "gather",
    "gather_nd",
    "index_reduce",
    "index_select",
    "plan",
    "run",
    "scatter",
    "scatter_nd",
    "segment_reduce",
    "sparse_adagrad",
    "sparse_adam",
    "sparse_sgd",
]

Allocate = Callable[[list[int], int], Place]

_STORED = (str, Tensor, View)  # refused, since they live on a daemon


def _error(refusal: Exception) -> Error:
    if isinstance(refusal, MemoryError):
        return Error("out of memory for the call's result or workspace")
    message, code, name = refusal.args
    return Error(message, code=code, field=name or None)


@lru_cache(maxsize=4, typed=True)  # a pool's threads end once it is dropped and no call uses it
def _runtime(workers: int | None) -> object:
    if workers is not None and not (isinstance(workers, int | np.integer) and 0 < workers < 2**31):
        raise invalid("workers", f"workers is {workers!r}, but must be a count of 1 or more")
    return binding.runtime(int(workers or 0))


os.register_at_fork(after_in_child=_runtime.cache_clear)  # threads do not survive a fork


@cache
def _prototype(op: str) -> Prototype:
    return Prototype(binding.describe(_runtime(1), op))


def _dtype_of_tensor(tensor: Any) -> DType | None:
    return None if isinstance(tensor, _STORED) else dtype_of(tensor.dtype)


@lru_cache(maxsize=256)
def _number_place(number: Any, _spelling: str, name: str, dtype: Any) -> Place:
    """`_spelling` keeps apart the numbers that compare equal, such as 0.0 and -0.0."""
    return array_place(as_array(number, name, dtype_of(dtype)))


def _check_writable(given: Any, name: str) -> None:
    if isinstance(given, np.ndarray):
        if not given.flags.writeable:
            raise invalid(name, f"{name} is read-only, so it cannot be a destination")
        return
    torch = sys.modules.get("torch")
    if not (torch and isinstance(given, torch.Tensor)):
        kind = f"{name} is a {type(given).__name__}"
        raise invalid(name, f"{kind}, but a destination must be a NumPy array or a torch tensor")
    if storage_address(given) is None:
        raise invalid(name, f"{name} has no memory of its own, so it cannot be a destination")
    if given.requires_grad and torch.is_grad_enabled():
        way = "write to it under torch.no_grad(), or use scatterd.torch"
        raise invalid(name, f"{name} requires grad, but no gradient flows here: {way}")


def _destinations(prototype: Prototype, inputs: tuple[Any, ...], fields: Json) -> dict[int, Any]:
    """The inputs that are updated in place, by position, before any of them is converted."""
    found = {}
    for at in prototype.written or (0,):
        name = prototype.names[at]
        given = inputs[at] if at < len(inputs) else fields.get(name)
        if given is not None:  # or else libscatter says that it is missing
            _check_writable(given, name)
            found[at] = given
    return found


def _places(prototype: Prototype, operands: list[Any]) -> tuple[list[Any], int]:
    """Where each operand lies, and a bit for each that is a plain number."""
    places: list[Place | None] = []
    numbers = 0
    for at, operand in enumerate(operands):
        if type(operand) is np.ndarray:
            places.append(array_place(operand))
        elif operand is None:
            places.append(None)
        elif isinstance(operand, NUMBER_TYPES):
            dtype = getattr(operands[prototype.leader], "dtype", "float64")
            places.append(_number_place(operand, repr(operand), prototype.names[at], dtype))
            numbers |= 1 << at
        elif isinstance(operand, _STORED):
            name = prototype.names[at]
            raise invalid(name, f"{name} is stored on a daemon: use its Client, or download it")
        else:
            places.append(tensor_place(operand, prototype.names[at]))
    return places, numbers


def _check_copied(given: Any, name: str, others: list[Any]) -> None:
    """libscatter refuses destinations that overlap, but cannot tell that from a copy."""
    array = as_array(given, name)
    if any(np.shares_memory(array, as_array(other, name)) for other in others):
        raise invalid(name, f"{name} overlaps another operand that is written")
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span and array.size:
            raise invalid(name, f"{name} is a destination, which must not overlap itself")
        span += stride * (size - 1)


def _out_place(out: Any) -> Place:
    _check_writable(out, "out")
    is_array = isinstance(out, np.ndarray)
    place = array_place(as_array(out, "out")) if is_array else tensor_place(out, "out")
    if place[0] is not out:
        _check_copied(out, "out", [])
    return place


def _prepare(
    op: str, inputs: tuple[Any, ...], fields: Json
) -> tuple[tuple[Any, ...], Allocate, list[tuple[Any, Place]]]:
    """The call as the binding takes it, what makes its result, and its destinations.

    A destination is what the caller gave, and the place that is written. The result comes first.
    """
    prototype = _prototype(op)
    runtime = _runtime(fields.pop("workers", None))
    out, inplace = fields.pop("out", None), fields.pop("inplace", None)
    if prototype.written and inplace is not None and not inplace:
        first = prototype.names[0]
        raise invalid("inplace", f"inplace is false, but {op} always updates {first}")
    inplace = inplace or prototype.written
    if inplace and out is not None:
        first = prototype.names[0]
        raise invalid("out", f"out cannot be given with inplace, which updates {first}")
    updated = _destinations(prototype, inputs, fields) if inplace else {}

    torch = sys.modules.get("torch")  # whoever has a torch tensor has imported it
    ready = (torch.Tensor, *_STORED) if torch else _STORED
    operands = prototype.bind(inputs, fields, ready, _dtype_of_tensor)
    places, numbers = _places(prototype, operands)
    written = [] if out is None else [(out, _out_place(out))]
    for at, given in updated.items():
        written.append((given, places[at]))
        if places[at][0] is not given:
            _check_copied(given, prototype.names[at], [updated[to] for to in updated if to != at])
    call = runtime, op, places, written[0][1] if written else None, numbers, inplace, fields
    return (
        call,
        new_array if type(operands[prototype.leader]) is np.ndarray else new_tensor,
        written,
    )


def _finish_write(given: Any, written: Any) -> None:
    """`written` is a copy if libscatter could not use the destination where it lies."""
    if isinstance(given, np.ndarray):
        if written is not given and not np.may_share_memory(given, written):
            given[...] = written
    elif written is not given:
        given.copy_(written)
    else:  # so that autograd notices a change to what it has saved
        sys.modules["torch"].autograd.graph.increment_version(given)


def run(op: str, /, *inputs: Any, **fields: Any) -> Any:
    """Calls any built-in operator. With `out` or `inplace` it gives that destination."""
    try:
        call, allocate, written = _prepare(op, inputs, fields)
        result = binding.run(call, allocate)
    except (binding.Refusal, MemoryError) as refusal:
        raise _error(refusal) from None
    for given, place in written:
        _finish_write(given, place[0])
    return written[0][0] if written else result


@dataclass(eq=False)
class Executor:
    """A checked call. It holds its operands, and reads them each time that it runs."""

    workspace_size: int
    output: Json
    tiling: Json
    _repeatable: bool = field(repr=False)
    _call: tuple[str, tuple[Any, ...], Json] | None = field(repr=False)

    def execute(self) -> Any:
        if self._call is None:
            raise invalid(None, "the executor was deleted, or has run and is not repeatable")
        # Planning again is cheap, and a torch tensor's memory may have moved since.
        op, inputs, fields = self._call
        result = run(op, *inputs, **fields)
        if not self._repeatable:
            self.delete()
        return result

    def delete(self) -> None:
        """Lets go of the operands."""
        self._call = None

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()


def plan(op: str, /, *inputs: Any, repeatable: bool = False, **fields: Any) -> Executor:
    """Phase one, with the arguments of `run`. `repeatable=True` keeps it after use."""
    try:
        size, output, tiling = binding.plan(_prepare(op, inputs, dict(fields))[0])
    except (binding.Refusal, MemoryError) as refusal:
        raise _error(refusal) from None
    return Executor(size, output, tiling, repeatable, (op, inputs, fields))


class _InProcess(Operators[Any, Any]):
    run = staticmethod(run)


_operators = _InProcess()
scatter: Callable[..., Any] = _operators.scatter
scatter_nd: Callable[..., Any] = _operators.scatter_nd
gather: Callable[..., Any] = _operators.gather
gather_nd: Callable[..., Any] = _operators.gather_nd
index_select: Callable[..., Any] = _operators.index_select
index_reduce: Callable[..., Any] = _operators.index_reduce
segment_reduce: Callable[..., Any] = _operators.segment_reduce
contains: Callable[..., Any] = _operators.contains
sparse_sgd: Callable[..., Any] = _operators.sparse_sgd
sparse_adagrad: Callable[..., Any] = _operators.sparse_adagrad
sparse_adam: Callable[..., Any] = _operators.sparse_adam
