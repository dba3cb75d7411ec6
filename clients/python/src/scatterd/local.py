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

from scatterd._arrays import DType, as_array, dtype_of
from scatterd._errors import Error, invalid
from scatterd._handles import Tensor, View
from scatterd._memory import Place, array_place, binding, new_array, new_tensor, tensor_place
from scatterd._operands import NUMBER_TYPES, Prototype
from scatterd._operators import Operators

__all__ = [
    "Executor",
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
    if given.requires_grad and torch.is_grad_enabled():
        way = "write to it under torch.no_grad(), or use scatterd.torch"
        raise invalid(name, f"{name} requires grad, but no gradient flows here: {way}")


class _Call:
    """A call's arguments as the binding takes them."""

    __slots__ = ("allocate", "arguments", "written")

    def __init__(self, op: str, inputs: tuple[Any, ...], fields: dict[str, Any]) -> None:
        prototype = _prototype(op)
        ports = prototype.ports
        runtime = _runtime(fields.pop("workers", None))
        out, inplace = fields.pop("out", None), fields.pop("inplace", False) or ports[0].is_written
        if inplace and out is not None:
            raise invalid("out", f"out cannot be given with inplace, which updates {ports[0].name}")
        destinations = self._destinations(prototype, inputs, fields) if inplace else ()

        torch = sys.modules.get("torch")  # whoever has a torch tensor has imported it
        ready = (torch.Tensor, *_STORED) if torch else _STORED
        operands = prototype.bind(inputs, fields, ready, _dtype_of_tensor)
        leader = operands[prototype.leader]
        places: list[Any] = []
        numbers = 0
        for at, operand in enumerate(operands):
            if type(operand) is np.ndarray:
                places.append(array_place(operand))
            elif operand is None:
                places.append(None)
            elif isinstance(operand, NUMBER_TYPES):
                dtype = getattr(leader, "dtype", "float64")
                places.append(_number_place(operand, repr(operand), ports[at].name, dtype))
                numbers |= 1 << at
            else:
                places.append(self._place(operand, ports[at].name))

        # What the caller gave as each destination, with the result first, and where it is written.
        self.written = [(given, places[at]) for at, given in destinations] if inplace else []
        if out is not None:
            _check_writable(out, "out")
            self.written = [(out, self._place(out, "out"))]
        output = self.written[0][1] if self.written else None
        self.arguments = runtime, op, places, output, numbers, inplace, fields
        self.allocate = new_array if isinstance(leader, np.ndarray) else new_tensor

    @staticmethod
    def _destinations(
        prototype: Prototype, inputs: tuple[Any, ...], fields: dict[str, Any]
    ) -> list[tuple[int, Any]]:
        """The inputs that are updated in place, before any of them is converted."""
        found = []
        for at in prototype.written or (0,):
            name = prototype.names[at]
            given = inputs[at] if at < len(inputs) else fields.get(name)
            if given is not None:  # or else libscatter says that it is missing
                _check_writable(given, name)
                found.append((at, given))
        return found

    @staticmethod
    def _place(operand: Any, name: str) -> Place:
        if isinstance(operand, _STORED):
            raise invalid(name, f"{name} is stored on a daemon: use its Client, or download it")
        if isinstance(operand, np.ndarray):
            return array_place(as_array(operand, name))
        return tensor_place(operand, name)

    def run(self) -> Any:
        result = binding.run(self.arguments, self.allocate)
        for given, place in self.written:
            _finish_write(given, place[0])
        return self.written[0][0] if self.written else result


def _finish_write(given: Any, written: Any) -> None:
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
        return _Call(op, inputs, fields).run()
    except (binding.Refusal, MemoryError) as refusal:
        raise _error(refusal) from None


@dataclass(eq=False)
class Executor:
    """A checked call. It holds its operands, and reads them each time that it runs."""

    workspace_size: int
    output: dict[str, Any]
    tiling: dict[str, Any]
    _repeatable: bool = field(repr=False)
    _call: tuple[str, tuple[Any, ...], dict[str, Any]] | None = field(repr=False)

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
        size, output, tiling = binding.plan(_Call(op, inputs, dict(fields)).arguments)
    except (binding.Refusal, MemoryError) as refusal:
        raise _error(refusal) from None
    return Executor(size, output, tiling, repeatable, (op, inputs, fields))


class _InProcess(Operators):
    run = staticmethod(run)


_operators = _InProcess()
scatter: Callable[..., Any] = _operators.scatter
scatter_nd: Callable[..., Any] = _operators.scatter_nd
gather: Callable[..., Any] = _operators.gather
gather_nd: Callable[..., Any] = _operators.gather_nd
index_select: Callable[..., Any] = _operators.index_select
index_reduce: Callable[..., Any] = _operators.index_reduce
segment_reduce: Callable[..., Any] = _operators.segment_reduce
sparse_sgd: Callable[..., Any] = _operators.sparse_sgd
sparse_adagrad: Callable[..., Any] = _operators.sparse_adagrad
sparse_adam: Callable[..., Any] = _operators.sparse_adam
