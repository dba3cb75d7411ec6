"""Our versions of the functions that a layer's code takes from its module."""

from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import torch_geometric.utils
from torch import Tensor

from scatterd._errors import Error
from scatterd.pyg._messages import plain
from scatterd.torch import scatter_softmax
from scatterd.torch._graph_cache import derived

GRAPH_FUNCTIONS = ("gcn_norm", "remove_self_loops", "add_self_loops")


def softmax(src: Tensor, index: Tensor, ptr: Tensor | None, num_nodes: int) -> Tensor:
    with suppress(Error):
        return scatter_softmax(src, plain(index), 0, num_nodes)
    return torch_geometric.utils.softmax(src, index, ptr, num_nodes)


def _cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of `edge_index`, a tensor or None for its edges, and some settings."""

    def look_up(edge_index: Tensor, values: Tensor | None = None, *more: Any, **named: Any) -> Any:
        def derive(edges: Tensor, own: Tensor | None = None) -> Any:
            return function(edges, own, *more, **named)

        graph = [edge_index] if values is None else [edge_index, values]
        settings = (function, *more, *named, *named.values())
        is_small = values is None or values.dim() == 1  # unlike a row of features for each edge
        has_tensors = any(isinstance(each, Tensor) for each in settings)
        if is_small and not has_tensors and all(map(_is_constant, graph)):
            return derived(derive, graph, settings)
        return derive(*graph)

    return look_up


def _is_constant(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and not tensor.requires_grad and not tensor.is_complex()


def copied(value: Any) -> Any:
    """For a pair of edges and weights that a user gets, and may change. All else stays as it is."""
    if type(value) is not tuple:
        return value
    return tuple(each.clone() if isinstance(each, Tensor) else each for each in value)


def is_theirs(function: Any) -> bool:
    """Whether it is the library's own, and not somebody's replacement."""
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith("torch_geometric.")


def with_our_helpers(method: Any) -> Callable[..., Any]:
    """The same code, with other globals."""
    names = dict(method.__globals__)
    names |= {name: _cached(names[name]) for name in GRAPH_FUNCTIONS if is_theirs(names.get(name))}
    names |= {"softmax": softmax} if is_theirs(names.get("softmax")) else {}
    rebound = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
    rebound.__kwdefaults__ = method.__kwdefaults__
    return rebound
