"""Our versions of a layer's steps. Each gives None where the layer's own must run instead.

That includes a bad graph, so that the error is the library's.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import aggr

from scatterd._errors import Error
from scatterd.torch import _ops, scatter_softmax
from scatterd.torch._checks import check_tensors
from scatterd.torch._graph import send

REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)

Pair = tuple[Tensor | None, Tensor | None]


def is_plain(value: Any) -> bool:
    """Whether an argument of a layer is a setting, or dense and on the CPU."""
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    if type(value) in (Tensor, torch.nn.Parameter, EdgeIndex):
        return bool(value.is_cpu and value.layout is torch.strided and not value.is_nested)
    return value is None or isinstance(value, int)


class _Edges:
    """Raises Error unless the rows of `nodes` agree with the sizes that the caller gave."""

    def __init__(self, layer: Any, edge_index: Tensor, size: Any, nodes: Any) -> None:
        pair: Pair = (nodes, nodes) if isinstance(nodes, Tensor) else nodes
        sizes = layer._check_input(edge_index, size)
        source, target = (0, 1) if layer.flow == "source_to_target" else (1, 0)
        self.at_sources: Any = pair[source]
        self.at_targets = pair[target]
        if self.at_sources is None or edge_index.dtype not in (torch.int32, torch.int64):
            raise Error("no sources, or an index that torch refuses")
        for side, rows in enumerate(pair):
            if rows is not None and not _has_rows(layer, rows, sizes[side]):
                raise Error("not a float for each node")
        counts = [sizes[side] if rows is None else len(rows) for side, rows in enumerate(pair)]
        self.size = counts[source] if counts[target] is None else counts[target]
        self.index = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
        self.sources, self.targets = self.index[source], self.index[target]


def _has_rows(layer: Any, rows: Tensor, count: int | None) -> bool:
    is_first = rows.dim() > 1 and layer.node_dim in (0, -rows.dim())
    return is_first and rows.dtype in FLOATS and count in (None, len(rows))


def _reduction(layer: Any, *inputs: Tensor | None) -> str | None:
    """The library shares the gradient of a maximum among equal messages, which we do not."""
    module = layer.aggr_module
    reduce = REDUCTIONS.get(type(module))
    if reduce is None or module._forward_hooks or module._forward_pre_hooks:
        return None
    return None if reduce in ("max", "min") and _ops.needs_grad(*inputs) else reduce


def propagate(
    layer: Any,
    edge_index: Tensor,
    size: Any,
    x: Any,
    edge_weight: Tensor | None = None,
    alpha: Tensor | None = None,
) -> Tensor | None:
    with suppress(Error):
        edges = _Edges(layer, edge_index, size, x)
        rows, weights = edges.at_sources, alpha
        if edge_weight is not None:
            if rows.dim() != 2 or edge_weight.shape not in (
                (len(edges.sources), 1),
                edges.sources.shape,
            ):
                return None
            weights = edge_weight.flatten()
        check_tensors(x=rows, weights=weights)
        reduce = _reduction(layer, rows, weights)
        if reduce is None or (weights is not None and weights.is_complex()):
            return None
        return send(rows, edges.sources, edges.targets, weights, reduce, edges.size)
    return None


def _lifted(rows: Tensor | None, index: Tensor) -> Tensor | None:
    return None if rows is None else _ops.gather(rows, _ops.along_rows(index, rows), 0, "strict")


def edge_updater(
    layer: Any,
    update: Callable[..., Tensor],
    edge_index: Tensor,
    size: Any,
    edge_attr: Tensor | None,
    **nodes: Any,
) -> Tensor | None:
    """`nodes` has one pair, of which `update` takes the rows at each end of each edge."""
    [(name, pair)] = nodes.items()
    try:
        edges = _Edges(layer, edge_index, size, pair)
        ends = _lifted(edges.at_sources, edges.sources), _lifted(edges.at_targets, edges.targets)
        if ends[1] is None:
            _ops.count(edges.targets, 0, edges.size)  # which checks them
    except Error:
        return None
    lifted = {f"{name}_j": ends[0], f"{name}_i": ends[1]}
    where = {"index": edges.targets, "ptr": None, "dim_size": edges.size}
    return update(layer, **lifted, edge_attr=edge_attr, **where)


def softmax(src: Tensor, index: Tensor, ptr: None, num_nodes: int) -> Tensor:
    return scatter_softmax(src, index, 0, num_nodes)
