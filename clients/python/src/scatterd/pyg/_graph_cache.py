"""Remembers what a layer derives from a graph, such as its self-loops and normalised weights.

Results last as long as the `edge_index` that they came from. Each use first compares the graph with
a copy, since a tensor's version misses a change through `.data` or NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

PLAIN_TYPES = (type(None), bool, int, float, str, torch.dtype)
MOST_RESULTS = 4  # for one graph

_results = WeakIdKeyDictionary()


def _holds_the_same(given: Tensor | None, kept: Tensor | None) -> bool:
    if given is None or kept is None:
        return given is kept
    if given.shape != kept.shape or given.dtype != kept.dtype:
        return False
    bits = getattr(torch, f"int{8 * given.element_size()}")
    return bool(np.array_equal(np.from_dlpack(given.view(bits)), np.from_dlpack(kept.view(bits))))


def _is_constant(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and not tensor.requires_grad and not tensor.is_complex()


def copied(value: Any) -> Any:
    """For a pair of edges and weights that a user gets, and may change. All else stays as it is."""
    if type(value) is not tuple:
        return value
    return tuple(each.clone() if isinstance(each, Tensor) else each for each in value)


def cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of `edge_index`, a tensor or None for its edges, and some settings."""

    def lookup(edge_index: Tensor, values: Tensor | None = None, *more: Any, **named: Any) -> Any:
        graph, settings = (edge_index, values), (*more, *named.values())
        are_constant = all(tensor is None or _is_constant(tensor) for tensor in graph)
        if not (are_constant and all(isinstance(each, PLAIN_TYPES) for each in settings)):
            return function(*graph, *more, **named)
        modes = torch.is_inference_mode_enabled(), torch.get_default_dtype()
        key = function, settings, *named, modes
        known = _results.get(edge_index, {})
        kept, result = known.get(key, (None, None))
        if kept is None or not all(map(_holds_the_same, graph, kept)):
            kept = copied(graph)
            result = function(*kept, *more, **named)  # which thus holds no reference to the key
            others = known if len(known) < MOST_RESULTS else {}
            _results[edge_index] = others | {key: (kept, result)}
        return result

    return lookup
