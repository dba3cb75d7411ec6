"""Makes the layers of a PyTorch Geometric model pass their messages through our operators.

A layer goes on running its own `forward`, so that every option means what it did. That code is only
given other helpers: for `self` a view of the layer with our `propagate`, and our versions of the
functions that it takes from its module. Neither the library nor any other layer is changed.
"""

import copy
from functools import cache, wraps
from typing import Any, TypeVar

import torch
import torch_geometric.nn
from torch import Tensor
from torch.autograd import forward_ad
from torch_geometric import EdgeIndex

from scatterd.pyg._helpers import copied, is_theirs, with_our_helpers
from scatterd.pyg._messages import Scoring, Sending, View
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
METHODS = ("propagate", "message", "aggregate", "update", "edge_updater", "edge_update")
HOOKS = [
    f"_{stage}_forward_{kind}"
    for stage in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
]


class _Accelerated(View):
    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layer, name, copied(value))  # as with cached=True, which keeps a graph

    def propagate(self, *arguments: Any, **keywords: Any) -> Any:
        return type(self._layer).propagate(Sending(self._layer), *arguments, **keywords)

    def edge_updater(self, *arguments: Any, **keywords: Any) -> Any:
        kind = type(self._layer)
        view = Scoring(self._layer, with_our_helpers(kind.edge_update))
        return kind.edge_updater(view, *arguments, **keywords)


def _is_stock(layer: Any) -> bool:
    """Whether nothing watches its messages, or has replaced a step of theirs."""
    own, kind = vars(layer), type(layer)
    if not all(is_theirs(getattr(kind, name)) for name in METHODS):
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


def _is_intercepted() -> bool:
    """Whether something records or transforms torch's operators, as tracing and forward mode do."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or is_transformed():
        return True
    return bool(torch._C._len_torch_dispatch_stack() or forward_ad._current_level >= 0)


def _forward(layer: Any, theirs: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if _is_intercepted() or not (
        is_theirs(theirs) and _is_stock(layer) and _is_plain((*arguments, *keywords.values()))
    ):
        return theirs(layer, *arguments, **keywords)
    result = with_our_helpers(theirs)(_Accelerated(layer), *arguments, **keywords)
    return (result[0], copied(result[1])) if isinstance(result, tuple) else result


def _blank_layer(kind: Any) -> Any:
    return object.__new__(_subclass_of(kind))


@cache
def _subclass_of(kind: Any) -> type:
    """A class, and not a method on the layer, so that each copy of a layer runs as itself."""

    @wraps(kind.forward)
    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _forward(self, kind.forward, arguments, keywords)

    def as_stock(self: Any) -> Any:
        stock = copy.copy(self)
        stock.__class__ = kind
        return stock

    members = {
        "__module__": kind.__module__,  # by which the library finds its templates
        "__reduce_ex__": lambda self, _: (_blank_layer, (kind,), self.__getstate__()),
        "__prepare_scriptable__": as_stock,
        "forward": forward,
    }
    return type(kind.__name__, (kind,), members)


def accelerate(model: M) -> M:
    """Returns the model, whose parameters, outputs and gradients stay the same, to rounding.

    It covers the layers that the model has now. Any other layer, and any subclass, option or input
    that is not known to give the same result, runs as before.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")
    for layer in model.modules():
        if type(layer) in LAYERS:
            kind: Any = type(layer)
            layer.__class__ = _subclass_of(kind)
    return model
