"""Message passing over the edges of a graph."""

import torch
from torch import Tensor

from scatterd.torch import _ops
from scatterd.torch._checks import check_choice, check_integers, check_size, check_tensors, refusal


def _check_shapes(x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> None:
    if x.dim() == 0:
        raise refusal("x", "x has no axes, but needs a row for each node")
    if edge_index.dim() != 2 or edge_index.shape[0] != 2:
        given = f"edge_index has shape {list(edge_index.shape)}"
        raise refusal("edge_index", f"{given}, but must have [2, edges]")
    edges = edge_index.shape[1]
    if edge_weight is not None and edge_weight.shape not in ((edges,), (edges, *x.shape[1:2])):
        given = f"edge_weight has shape {list(edge_weight.shape)}"
        rule = f"[{edges}], or [{edges}, heads] beside an x of [nodes, heads, ...]"
        raise refusal("edge_weight", f"{given}, but must have {rule}")


def _chosen_messages(x: Tensor, sources: Tensor, weights: Tensor | None, edges: Tensor) -> Tensor:
    """Each cell is that of the message on the edge that `edges` names, or 0 past the last edge."""

    def of_edges(values: Tensor) -> Tensor:
        """There is one for each edge, or for each edge and head."""
        index = edges.flatten() if values.dim() == 1 else edges.movedim(1, -1).flatten(0, -2)
        found = _ops.gather(values, index, 0, "skip")
        if values.dim() == 1:
            return found.view(edges.shape)
        return found.view(edges.movedim(1, -1).shape).movedim(-1, 1)

    cells = _ops.gather(x, of_edges(sources.long() + 1) - 1, 0, "skip")
    return cells if weights is None else cells * of_edges(weights)


def propagate(
    x: Tensor,
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
    reduce: str = "sum",
    dim_size: int | None = None,
) -> Tensor:
    """Row `edge_index[1, e]` of the result takes `x[edge_index[0, e]] * edge_weight[e]`.

    `reduce` is `sum` (or `add`), `mean`, `min` or `max`. The result has `dim_size` rows, or as many
    as `x`, and one without messages is 0. The messages are never all in memory. For attention,
    `edge_weight` may be `[edges, heads]` beside an `x` of `[nodes, heads, ...]`.
    """
    check_tensors(x=x, edge_index=edge_index, edge_weight=edge_weight)
    check_integers(edge_index, "edge_index")
    check_choice(reduce, ("sum", "add", "mean", "min", "max"))
    _check_shapes(x, edge_index, edge_weight)
    size = x.shape[0] if dim_size is None else check_size(dim_size)
    return send(x, edge_index[0], edge_index[1], edge_weight, reduce, size)


def send(
    x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor | None, reduce: str, size: int
) -> Tensor:
    """The same, once the shapes are known to fit."""
    if weights is not None:
        dtype = torch.promote_types(x.dtype, weights.dtype)
        x, weights = x.to(dtype), weights.to(dtype)

    if reduce in ("min", "max") and _ops.needs_grad(x, weights):
        fixed = None if weights is None else weights.detach()
        edges = _ops.propagate_arg(x.detach(), sources, targets, fixed, size, reduce)
        return _chosen_messages(x, sources, weights, edges)
    return _ops.propagate(x, sources, targets, weights, size, "sum" if reduce == "add" else reduce)
