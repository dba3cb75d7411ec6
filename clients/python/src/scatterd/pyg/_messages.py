"""Views of a layer, on which its own `propagate` and `edge_updater` run with our operators.

Those still decide which rows go where, and check the sizes. Wherever we might differ from the
layer, and for a bad graph, a step falls back on the layer's own.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import Index
from torch_geometric.nn import aggr

from scatterd._errors import Error
from scatterd.torch import _ops
from scatterd.torch._checks import is_hooked
from scatterd.torch._graph import send

REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
COLLECTORS = ("collect", "edge_collect", "_collect", "_lift")  # the callers of _index_select


def plain(index: Tensor) -> Tensor:
    return index.as_tensor() if isinstance(index, Index) else index


def _can_take(layer: Any, rows: Tensor, index: Tensor) -> bool:
    is_first = rows.dim() > 1 and layer.node_dim in (0, -rows.dim())
    return is_first and rows.dtype in FLOATS and index.dtype in (torch.int32, torch.int64)


class View:
    """The layer, but for the methods that a subclass has."""

    def __init__(self, layer: Any) -> None:
        vars(self)["_layer"] = layer

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._layer, name)
        return found.__func__.__get__(self) if name in COLLECTORS else found


class _Selected(NamedTuple):
    """`rows[sources]`, which is never made."""

    rows: Tensor
    sources: Tensor


class _Messages(NamedTuple):
    x_j: _Selected
    factors: dict[str, Tensor | None]  # the other arguments of the layer's `message`


class Sending(View):
    """Takes the rows, scales them and reduces them in one operator."""

    def _index_select(self, rows: Tensor, index: Tensor) -> Any:
        if _can_take(self._layer, rows, index):
            return _Selected(rows, index)
        return self._layer._index_select(rows, index)

    def message(self, x_j: Any, **factors: Tensor | None) -> Any:
        if isinstance(x_j, _Selected):
            return _Messages(x_j, factors)
        return self._layer.message(x_j, **factors)

    def aggregate(self, inputs: Any, index: Tensor, dim_size: int, **more: Any) -> Tensor:
        layer = self._layer
        if isinstance(inputs, _Messages):
            with suppress(Error):
                if (result := self._sent(inputs, index, dim_size)) is not None:
                    return result
            inputs = layer.message(layer._index_select(*inputs.x_j), **inputs.factors)
        return layer.aggregate(inputs, index, dim_size=dim_size, **more)

    def _sent(self, messages: _Messages, targets: Tensor, size: int) -> Tensor | None:
        (rows, sources), module = messages.x_j, self._layer.aggr_module
        weights = messages.factors.get("alpha")
        if (given := messages.factors.get("edge_weight")) is not None:
            if rows.dim() != 2 or given.shape not in (sources.shape, (len(sources), 1)):
                return None
            weights = given.flatten()
        reduce = REDUCTIONS.get(type(module))
        if reduce is None or is_hooked(module):
            return None
        if reduce in ("max", "min") and _ops.needs_grad(rows, weights):
            return None  # The layer shares the gradient among equal messages, which we do not.
        return send(rows, plain(sources), plain(targets), weights, reduce, size)


class Scoring(View):
    """Takes the rows at each end of each edge, from which `edge_update` makes the attention."""

    def __init__(self, layer: Any, edge_update: Callable[..., Tensor]) -> None:
        super().__init__(layer)
        self.edge_update = edge_update.__get__(layer)

    def _index_select(self, rows: Tensor, index: Tensor) -> Tensor:
        with suppress(Error):
            if _can_take(self._layer, rows, index):
                return _ops.gather(rows, _ops.along_rows(plain(index), rows), 0, "strict")
        return self._layer._index_select(rows, index)
