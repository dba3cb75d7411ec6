"""Makes the layers of a PyTorch Geometric model pass their messages through our operators.

A layer goes on running its own `forward`, so that every option means what it did. That code is only
given other helpers: for `self` a view of the layer with our `propagate`, and our versions of the
functions that it takes from its module. Neither the library nor any other layer is changed.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

import torch
import torch_geometric.nn
from torch import Tensor
from torch_geometric import EdgeIndex

from scatterd.pyg._messages import Scoring, Sending, View, softmax
from scatterd.torch._graph_cache import derived
from scatterd.torch._library import is_transformed

__all__ = ["accelerate"]

M = TypeVar("M")

LAYERS = {
    getattr(torch_geometric.nn, name)
    for name in (
        *("GCNConv", "SAGEConv", "GraphConv", "GINConv", "GATConv", "GATv2Conv"),
        *("SGConv", "APPNP", "LGConv"),
    )
}
GRAPH_FUNCTIONS = ("gcn_norm", "remove_self_loops", "add_self_loops")
METHODS = ("propagate", "message", "aggregate", "update", "edge_updater", "edge_update")
HOOKS = [
    f"_{stage}_forward_{kind}"
    for stage in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
]


def _cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of `edge_index`, a tensor or None for its edges, and some settings."""

    def look_up(edge_index: Tensor, values: Tensor | None = None, *more: Any, **named: Any) -> Any:
        def derive(edges: Tensor, own: Tensor | None = None) -> Any:
            return function(edges, own, *more, **named)

        graph = [edge_index] if values is None else [edge_index, values]
        settings = (function, *more, *named, *named.values())
        if any(isinstance(each, Tensor) for each in settings) or not all(map(_is_constant, graph)):
            return derive(*graph)
        return derived(derive, graph, settings)

    return look_up


def _is_constant(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and not tensor.requires_grad and not tensor.is_complex()


def _copied(value: Any) -> Any:
    """For a pair of edges and weights that a user gets, and may change. All else stays as it is."""
    if type(value) is not tuple:
        return value
    return tuple(each.clone() if isinstance(each, Tensor) else each for each in value)


@cache
def _with_our_helpers(method: Any) -> Callable[..., Any]:
    theirs = method.__globals__
    ours = {name: _cached(theirs[name]) for name in GRAPH_FUNCTIONS if name in theirs}
    names = theirs | ours | {"softmax": softmax}
    copy = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
    copy.__kwdefaults__ = method.__kwdefaults__
    return copy


class _Accelerated(View):
    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layer, name, _copied(value))  # as with cached=True, which keeps a graph

    def propagate(self, *arguments: Any, **keywords: Any) -> Any:
        return type(self._layer).propagate(Sending(self._layer), *arguments, **keywords)

    def edge_updater(self, *arguments: Any, **keywords: Any) -> Any:
        kind = type(self._layer)
        view = Scoring(self._layer, _with_our_helpers(kind.edge_update))
        return kind.edge_updater(view, *arguments, **keywords)


def _is_stock(layer: Any) -> bool:
    """Whether nothing watches its messages, or has replaced a step of theirs."""
    own, kind = vars(layer), type(layer)
    for name in "forward", *METHODS:
        home = getattr(getattr(kind, name), "__globals__", {}).get("__name__", "")
        if not home.startswith("torch_geometric."):
            return False
    # The library itself binds the class's method to the layer, when an explanation ends.
    replaced = [n for n in METHODS if getattr(own.get(n), "__func__", None) is not getattr(kind, n)]
    return not (layer.explain or any(own.get(name) for name in (*replaced, *HOOKS)))


def _is_plain(value: Any) -> bool:
    """Whether an argument of a layer is a setting, or dense and on the CPU."""
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    if type(value) in (Tensor, torch.nn.Parameter, EdgeIndex):
        return bool(value.is_cpu and value.layout is torch.strided and not value.is_nested)
    return value is None or isinstance(value, int)


class _Forward:
    """An object, so that a copy or a pickle of the layer is accelerated too."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer

    @property
    def __wrapped__(self) -> Any:
        """For `inspect.signature`."""
        return type(self._layer).forward.__get__(self._layer)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        layer, forward = self._layer, type(self._layer).forward
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or is_transformed()
        inputs = *arguments, *keywords.values()
        if is_traced or not _is_stock(layer) or not all(map(_is_plain, inputs)):
            return forward(layer, *arguments, **keywords)
        result = _with_our_helpers(forward)(_Accelerated(layer), *arguments, **keywords)
        return (result[0], _copied(result[1])) if isinstance(result, tuple) else result


def accelerate(model: M) -> M:
    """Returns the model, whose parameters, outputs and gradients stay the same, to rounding.

    It covers the layers that the model has now. Any other layer, and any subclass, option or input
    that is not known to give the same result, runs as before.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")
    for layer in model.modules():
        if type(layer) in LAYERS and "forward" not in vars(layer):
            layer.forward = _Forward(layer)
    return model
