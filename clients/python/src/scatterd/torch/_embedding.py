"""Embedding modules whose table lives on a daemon, and is trained there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np
import torch
from torch import Tensor

from scatterd._arrays import Array
from scatterd.torch import _ops
from scatterd.torch._checks import check_choice, check_integers, check_tensors, refusal
from scatterd.torch._graph import propagate
from scatterd.torch._optimizers import Optimizer, Table, call

NO_PASS = -1  # autograd's id of the current backward pass, outside any


def _as_tensor(array: Array) -> Tensor:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(np.dtype(f"i{array.itemsize}")))
    return bits.view(getattr(torch, array.dtype.name))


@dataclass
class _Gradient:
    """Row `ids[e]` of the table has the gradient `rows[sources[e]] * weights[e]`."""

    ids: Tensor
    rows: Tensor
    sources: Tensor | None = None
    weights: Tensor | None = None


def _joined(parts: list[_Gradient]) -> _Gradient:
    if len(parts) == 1:
        return parts[0]
    sources, weights, first = [], [], 0
    for part in parts:
        count = len(part.ids)
        own = torch.arange(count, device="cpu") if part.sources is None else part.sources
        sources.append(own + first)
        weights.append(part.rows.new_ones(count) if part.weights is None else part.weights)
        first += len(part.rows)
    ids, rows = torch.cat([p.ids.long() for p in parts]), torch.cat([p.rows for p in parts])
    is_weighted = any(part.weights is not None for part in parts)
    return _Gradient(ids, rows, torch.cat(sources), torch.cat(weights) if is_weighted else None)


class _Step:
    """Collects one module's gradients during one backward pass, whose end then calls it."""

    def __init__(self, module: "_TableModule") -> None:
        self._module = module
        self.parts: list[_Gradient] = []

    def __call__(self) -> None:
        if self.parts:
            with torch.no_grad():
                self._module._apply_gradient(_joined(self.parts))


# By module and backward pass. Only its pass holds a step, so a pass that fails leaves nothing.
_steps: WeakValueDictionary[tuple[int, int], _Step] = WeakValueDictionary()


def _step_of_this_pass(module: "_TableModule") -> _Step:
    key = id(module), torch._C._current_graph_task_id()
    step = _steps.get(key)
    if step is None:
        step = _steps[key] = _Step(module)
        torch.autograd.Variable._execution_engine.queue_callback(step)
    return step


class _LookUp(torch.autograd.Function):
    """`anchor` stands for the table, so that autograd has a leaf to go back to."""

    @staticmethod
    def forward(
        ctx: Any,
        anchor: Tensor,
        module: "_TableModule",
        fetch: Callable[[], Array],
        gradient: Callable[..., _Gradient],
        *operands: Tensor | None,
    ) -> Tensor:
        ctx.module, ctx.gradient = module, gradient
        # A reentrant checkpoint looks up during one pass, and goes back in another within it. If
        # that one took a step, later checkpoints would compute their gradients from changed rows.
        is_in_pass = torch._C._current_graph_task_id() != NO_PASS
        ctx.outer_step = ref(_step_of_this_pass(module)) if is_in_pass else lambda: None
        ctx.save_for_backward(*operands)
        return _as_tensor(fetch())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, ...]:
        step = ctx.outer_step() or _step_of_this_pass(ctx.module)
        step.parts.append(ctx.gradient(grad, *ctx.saved_tensors))
        return (None,) * len(ctx.needs_input_grad)


class _TableModule(torch.nn.Module):
    def __init__(self, table: Table, optimizer: Optimizer | None) -> None:
        super().__init__()
        if not isinstance(table, Table):
            kinds = "a scatterd.Tensor or a scatterd.ShardedTensor"
            raise refusal("table", f"table is a {type(table).__name__}, but must be {kinds}")
        if not isinstance(optimizer, Optimizer | None):
            kinds = "Sgd, Adagrad or Adam from scatterd.torch"
            raise refusal("optimizer", f"optimizer is {optimizer!r}, but must be {kinds}")
        self.table, self.optimizer = table, optimizer

    def extra_repr(self) -> str:
        return f"{self.table!r}, optimizer={self.optimizer!r}"

    def _is_learning(self) -> bool:
        return self.optimizer is not None and torch.is_grad_enabled()

    def _look_up(
        self, fetch: Callable[[], Array], gradient: Callable[..., _Gradient], *operands: Any
    ) -> Tensor:
        """`gradient` is later given the result's gradient, and the operands."""
        if not self._is_learning():
            return _as_tensor(fetch())
        anchor = torch.empty(0, device="cpu", requires_grad=True)
        return _LookUp.apply(anchor, self, fetch, gradient, *operands)

    def _rows(self, ids: Tensor) -> Tensor:
        def gradient(grad: Tensor, ids: Tensor) -> _Gradient:
            return _Gradient(ids.flatten(), grad.reshape(ids.numel(), *grad.shape[ids.dim() :]))

        return self._look_up(lambda: call(self.table, "index_select", ids), gradient, ids)

    def _apply_gradient(self, gradient: _Gradient) -> None:
        if self.optimizer is not None:
            messages = {"grad_index": gradient.sources, "weights": gradient.weights}
            self.optimizer._step(self.table, gradient.ids, gradient.rows, **messages)


class Embedding(_TableModule):
    """As `torch.nn.Embedding`, over a stored or sharded table.

    With an `optimizer`, each backward pass ends with one step on the daemon. The module has no
    parameters, so its table is no part of a `state_dict`.
    """

    def __init__(self, table: Table, optimizer: Optimizer | None = None) -> None:
        super().__init__(table, optimizer)

    @torch.compiler.disable
    def forward(self, input: Tensor) -> Tensor:
        check_tensors(input=input)
        check_integers(input, "input")
        return self._rows(input)


def _bag_edges(ids: Tensor, offsets: Tensor | None) -> Tensor:
    """Where each bag starts, and where the last one ends."""
    if ids.dim() == 2 and offsets is None:
        return torch.arange(len(ids) + 1, device="cpu") * ids.shape[1]
    if ids.dim() != 1 or offsets is None or offsets.dim() != 1:
        raise refusal(
            "input", "input must be a matrix without offsets, or else both must be vectors"
        )
    check_integers(offsets, "offsets")
    if len(offsets) > 0 and offsets[0] != 0:
        raise refusal("offsets", f"offsets starts at {int(offsets[0])}, but must start at 0")
    return torch.cat([offsets.long(), torch.tensor([len(ids)], device="cpu")])


class EmbeddingBag(_TableModule):
    """As `torch.nn.EmbeddingBag`, with `mode` `sum`, `mean` or `max`. See `Embedding`."""

    def __init__(
        self, table: Table, mode: str = "mean", optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(table, optimizer)
        check_choice(mode, ("sum", "mean", "max"), "mode")
        self.mode = mode

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    @torch.compiler.disable
    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        check_tensors(input=input, offsets=offsets, per_sample_weights=per_sample_weights)
        check_integers(input, "input")
        edges, ids, weights = _bag_edges(input, offsets), input.flatten(), per_sample_weights
        if weights is not None:
            if self.mode != "sum" or weights.shape != input.shape:
                rule = 'needs the mode "sum", and the shape of input'
                raise refusal("per_sample_weights", f"per_sample_weights {rule}")
            weights = weights.flatten()
        if len(edges) == 1:  # without a bag, no id is used
            edges, ids, weights = edges * 0, ids[:0], None
        if _ops.needs_grad(weights) or (self.mode == "max" and self._is_learning()):
            return self._pool_here(ids, edges, weights)
        return self._pool_there(ids, edges, weights)

    def _pool_here(self, ids: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
        """For the gradients that depend on the rows, each of which is fetched once."""
        distinct, places = ids.unique(return_inverse=True)
        members = torch.stack([places, _ops.segment_ids(edges, len(ids))])
        return propagate(self._rows(distinct), members, weights, self.mode, len(edges) - 1)

    def _pool_there(self, ids: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
        mode = self.mode

        def fetch() -> Any:
            return call(self.table, "segment_reduce", edges, mode, src_index=ids, weights=weights)

        def gradient(grad: Tensor, ids: Tensor, weights: Tensor | None) -> _Gradient:
            if mode == "mean":
                grad = _ops.divided(grad, _ops.along_rows(edges.diff(), grad))
            return _Gradient(ids, grad, _ops.segment_ids(edges, len(ids)), weights)

        return self._look_up(fetch, gradient, ids, weights)
