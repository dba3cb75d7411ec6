"""A table's gradient, which is a tensor of the table's shape that holds only the rows in use.

It starts as the messages that the backward pass left, and a step sends those as they are. They are
summed by row only when something looks at them, as clipping does. The sum has one more row, which
stands for all the others. So arithmetic cell by cell, and extremes, are exact, and so is a sum
while that row is 0. Anything else raises.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from scatterd._arrays import Array
from scatterd._errors import Error
from scatterd.torch import _ops
from scatterd.torch._checks import refusal

EXTREMES = {"max", "min", "amax", "amin", "any", "all", "_is_any_true", "_is_all_true"}
SUMS = {"sum", "nansum", "count_nonzero", "norm", "linalg_vector_norm"}
CELLWISE = {"_to_copy", "fill_"}  # besides those that torch calls pointwise
OVER_LISTS = {
    "_amp_foreach_non_finite_check_and_unscale_",
    *(f"_foreach_{name}" for name in ("norm", "mul_", "div_", "clamp_min_", "clamp_max_")),
}


class Messages(NamedTuple):
    """Row `ids[e]` of the table has the gradient `rows[sources[e]] * weights[e]`."""

    ids: Array
    rows: Array
    sources: Array | None = None
    weights: Array | None = None


def _joined(parts: Sequence[Messages]) -> Messages:
    if len(parts) == 1:
        return parts[0]
    sources, first = [], 0
    for part in parts:
        sources.append(first + (np.arange(len(part.ids)) if part.sources is None else part.sources))
        first += len(part.rows)
    ids, rows = np.concatenate([p.ids for p in parts]), np.concatenate([p.rows for p in parts])
    if all(part.weights is None for part in parts):
        return Messages(ids, rows, np.concatenate(sources))
    weights = [np.ones(len(p.ids), rows.dtype) if p.weights is None else p.weights for p in parts]
    return Messages(ids, rows, np.concatenate(sources), np.concatenate(weights))


@dataclass(slots=True)
class _Value:
    """What a gradient shares with its aliases: messages, or else the sum and its distinct ids."""

    is_keyed: bool
    parts: Sequence[Messages] = ()
    ids: Array | None = None
    rows: Tensor | None = None


def _unsupported(what: object) -> Error:
    return refusal(
        "grad",
        f"{what} cannot be applied to the gradient of a table on a daemon, which holds only the "
        "rows in use: it takes arithmetic with numbers, and norms, sums and extremes of all cells",
    )


class TableGradient(Tensor):
    _value: _Value
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: Any, shape: Sequence[int], dtype: torch.dtype, value: _Value) -> Any:
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device="cpu")
        self._value = value
        return self

    @property
    def is_keyed(self) -> bool:
        return self._value.is_keyed

    def __repr__(self) -> str:
        return f"TableGradient(shape={list(self.shape)}, dtype={self.dtype})"

    def __reduce_ex__(self, protocol: object) -> Any:
        raise _unsupported("pickling")

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, other: Tensor) -> None:
        self.copy_(other)

    def _sum(self) -> tuple[Array, Tensor]:
        value = self._value
        if value.ids is None:
            given = self.messages()
            value.ids, places = np.unique(given.ids, return_inverse=True)
            count = len(value.ids) + (value.is_keyed or len(value.ids) != len(self))
            zeros = torch.from_numpy(np.zeros((), given.rows.dtype)).expand(count, *self.shape[1:])
            value.rows = _ops.run(
                "IndexReduce", zeros, places, given.rows, given.sources, given.weights
            )
            value.parts = ()
        return value.ids, value.rows

    def _check_rest(self, what: object) -> None:
        """A NaN comes from one in the rows in use, which gives the same result or refusal."""
        ids, rows = self._sum()
        rest = rows[len(ids) :]
        if ((rest != 0) & ~rest.isnan()).any():
            raise refusal("grad", f"{what} needs a gradient of 0 for the rows that were not used")

    def _parts(self) -> Sequence[Messages]:
        """No later change to this gradient reaches them."""
        if self._value.ids is None:
            return self._value.parts
        messages = self.messages()
        return [messages._replace(rows=messages.rows.copy())]

    def messages(self) -> Messages:
        if self._value.ids is not None:
            self._check_rest("a table")
            ids, rows = self._sum()
            return Messages(ids, rows[: len(ids)].contiguous().numpy())
        if self._value.parts:
            return _joined(self._value.parts)
        nothing = torch.empty(0, *self.shape[1:], dtype=self.dtype, device="cpu")
        return Messages(np.empty(0, np.int64), _ops.widened(nothing).numpy())

    def summed(self) -> Messages:
        """One message for each row in use."""
        self._sum()
        return self.messages()

    def to_dense(self) -> Tensor:
        """A copy with every row, as torch.nn's gradient has."""
        if self._value.is_keyed or _ops.needs_grad(self):
            raise refusal("grad", "to_dense needs a dense table, and gives no second gradient")
        ids, rows = self._sum()
        dense = rows[-1].expand(self.shape).index_put((torch.from_numpy(ids),), rows[: len(ids)])
        return dense.to(self.dtype)

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if name in _WITHOUT_SUMMING and isinstance(args[0], cls):
            result = _WITHOUT_SUMMING[name](*args, **kwargs)
            if result is not None:
                return result
        if name in OVER_LISTS and not any(_holds_gradient(arg) for arg in args[1:]):
            return op([_rows_for(op, tensor) for tensor in args[0]], *args[1:], **kwargs)
        if name in EXTREMES | SUMS and not any(isinstance(arg, Tensor) for arg in args[1:]):
            return _reduced(op, *args, **kwargs)
        if name in CELLWISE or torch.Tag.pointwise in op.tags:
            return _cell_by_cell(op, *args, **kwargs)
        raise _unsupported(op)


def gradient_of(like: Any, parts: Sequence[Messages]) -> TableGradient:
    """`like` is a weight or a gradient. The messages' rows are float32 for a 16-bit table."""
    gradient: TableGradient = TableGradient(like.shape, like.dtype, _Value(like.is_keyed, parts))
    return gradient


def _holds_gradient(arg: object) -> bool:
    return any(isinstance(each, TableGradient) for each in (arg if type(arg) is list else [arg]))


def _rows_for(op: Any, tensor: Tensor) -> Tensor:
    if not isinstance(tensor, TableGradient):
        return tensor
    if op.overloadpacket.__name__.removeprefix("_foreach_") in SUMS:
        tensor._check_rest(op)
    return tensor._sum()[1]


def _reduced(op: Any, gradient: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    result = op(_rows_for(op, gradient), *args, **kwargs)
    if not isinstance(result, Tensor) or result.dim() > 0:
        raise _unsupported(f"{op} along an axis")
    return result


def _cell_by_cell(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    first = next((arg for arg in args if isinstance(arg, TableGradient)), None)
    if first is None or "out" in kwargs or (op._schema.is_mutable and args[0] is not first):
        raise _unsupported(op)
    ids, rows = first._sum()
    for arg in args:
        if isinstance(arg, TableGradient) and not np.array_equal(arg._sum()[0], ids):
            raise _unsupported(f"{op} with a gradient of other rows")
        if type(arg) is not TableGradient and isinstance(arg, Tensor) and arg.numel() != 1:
            raise _unsupported(f"{op} with a tensor of shape {list(arg.shape)}")
    result = op(*(_rows_for(op, arg) for arg in args), **kwargs)
    if op._schema.is_mutable:
        return first
    dtype = kwargs.get("dtype") or (first.dtype if result.dtype == rows.dtype else result.dtype)
    return TableGradient(first.shape, dtype, _Value(first.is_keyed, (), ids, _ops.widened(result)))


# What autograd and zero_grad do. Each gives None for arguments that need the general way.


def _alias(gradient: TableGradient) -> Tensor:
    return TableGradient(gradient.shape, gradient.dtype, gradient._value)


def _blank(gradient: TableGradient, *_: object, **__: object) -> Tensor:
    return gradient_of(gradient, ())


def _assign(gradient: TableGradient, parts: Sequence[Messages]) -> Tensor:
    value = gradient._value
    value.parts, value.ids, value.rows = parts, None, None
    return gradient


def _are_alike(first: Tensor, second: object) -> bool:
    return isinstance(second, TableGradient) and first.shape == second.shape


_WITHOUT_SUMMING: dict[str, Callable[..., Tensor | None]] = {
    "detach": _alias,
    "alias": _alias,
    "zeros_like": _blank,
    "new_empty_strided": _blank,
    "clone": lambda a, **_: gradient_of(a, a._parts()),
    "zero_": lambda a: _assign(a, ()),
    "copy_": lambda a, b, *_: _assign(a, b._parts()) if _are_alike(a, b) else None,
    "add": lambda a, b, alpha=1: (
        gradient_of(a, [*a._parts(), *b._parts()]) if _are_alike(a, b) and alpha == 1 else None
    ),
    "add_": lambda a, b, alpha=1: (
        _assign(a, [*a._parts(), *b._parts()]) if _are_alike(a, b) and alpha == 1 else None
    ),
}
