"""Look-ups in tables, which are sent together and leave each table a gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scatterd._arrays import Array, as_array
from scatterd._layout import SKIPPED
from scatterd.torch import _ops
from scatterd.torch._calls import Call, run_together
from scatterd.torch._checks import refusal
from scatterd.torch._gradient import Messages, gradient_of
from scatterd.torch._library import is_transformed
from scatterd.torch._weight import TableWeight, as_tensor


def _owned(tensor: Tensor) -> Array:
    """A contiguous copy, since autograd or the caller may change the original before the step."""
    array: Array = _ops.widened(tensor).clone(memory_format=torch.contiguous_format).numpy()
    return array


def is_used(ids: Array, skips: bool, padding: int | None) -> Array:
    used: Array = np.ones(ids.shape, bool) if padding is None else ids != padding
    return used & (ids != SKIPPED) if skips else used


@dataclass(slots=True)
class Rows:
    """The rows that `ids` names. With `skips`, SKIPPED gives zeros."""

    weight: TableWeight
    ids: Array
    skips: bool = False
    padding: int | None = None  # which is looked up, but has no gradient

    def call(self) -> Call:
        settings = {"bounds": "skip"} if self.skips else {}
        return Call(self.weight, "IndexSelect", {"index": self.ids}, settings)

    def messages(self, grad: Tensor) -> Messages:
        ids, rows = self.ids, _owned(grad)
        if ids.ndim != 1:
            ids, rows = ids.reshape(-1), rows.reshape(ids.size, *self.weight.shape[1:])
        if not self.skips and self.padding is None:
            return Messages(ids, rows)
        used = np.flatnonzero(is_used(ids, self.skips, self.padding))
        return Messages(ids[used], rows, used)


@dataclass(slots=True)
class Bags:
    """Bag i pools the rows of `ids[offsets[i] : offsets[i + 1]]`, each times its factor."""

    weight: TableWeight
    ids: Array
    offsets: Array
    factors: Tensor | None
    mode: str

    def call(self) -> Call:
        factors = None if self.factors is None else as_array(self.factors, "per_sample_weights")
        arrays = {"offsets": self.offsets, "src_index": self.ids, "weights": factors}
        return Call(self.weight, "SegmentReduce", arrays, {"reduce": self.mode})

    def needs_rows(self) -> bool:
        """Whether a gradient depends on them."""
        return _ops.needs_grad(self.factors, self.weight if self.mode == "max" else None)

    def members(self) -> Array:
        """The bag of each id."""
        sizes = self.offsets[1:] - self.offsets[:-1]
        return np.arange(len(sizes), dtype=np.int32 if len(sizes) < 2**31 else None).repeat(sizes)

    def messages(self, grad: Tensor) -> Messages:
        assert self.mode in ("sum", "mean")
        rows = _owned(grad)
        if self.mode == "mean":
            rows.T[...] /= np.diff(self.offsets).clip(1).astype(rows.dtype)
        factors = None if self.factors is None else _owned(self.factors.detach())
        return Messages(self.ids, rows, self.members(), factors)


Query = Rows | Bags


def _fetch(queries: Sequence[Query]) -> tuple[Tensor, ...]:
    return tuple(map(as_tensor, run_together([query.call() for query in queries])))


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Sequence[Query], *weights: Tensor) -> tuple[Tensor, ...]:
        results = _fetch(queries)
        ctx.queries = queries
        ctx.set_materialize_grads(False)
        pairs = zip(results, weights, strict=True)
        ctx.mark_non_differentiable(*(rows for rows, weight in pairs if not weight.requires_grad))
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *(
            None if grad is None else gradient_of(query.weight, [query.messages(grad)])
            for query, grad in zip(ctx.queries, grads, strict=True)
        )


def refuse_tracing() -> None:
    """The rows that come back would become a constant of the trace."""
    is_captured = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    if torch.jit.is_tracing() or torch.compiler.is_compiling() or is_captured:
        way = "export a model in which to_torch() has replaced its module"
        raise refusal("table", f"a table on a daemon cannot be traced or exported: {way}")
    if is_transformed():
        raise refusal("table", "a table on a daemon cannot be used under vmap or torch.func")


def look_up(queries: Sequence[Query]) -> tuple[Tensor, ...]:
    weights = [query.weight for query in queries]
    if not all(isinstance(weight, TableWeight) for weight in weights):
        raise refusal("weight", "another tensor has taken the place of a table on a daemon")
    if not _ops.needs_grad(*weights):
        return _fetch(queries)
    for weight in weights:
        rival = weight.successor()
        if rival is not None and rival.requires_grad and weight.requires_grad:
            raise weight.untied()
    results: tuple[Tensor, ...] = _LookUp.apply(queries, *weights)
    return results
