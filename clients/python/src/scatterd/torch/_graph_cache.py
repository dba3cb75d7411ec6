"""Remembers what was derived from a graph, such as its sorted edges or its normalised weights.

Each use first compares the graph with a copy, since a tensor's version misses a change through
`.data` or NumPy. An entry goes with any of its tensors, or when it is the least recently used.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

MOST_ENTRIES = 64
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass
class _Entry:
    owners: list[weakref.ref[Any]]
    uses: int = 0
    copies: Sequence[Tensor] = ()
    result: Any = None


_entries: dict[Hashable, _Entry] = {}  # the last used comes last


def _have_same_bits(first: Tensor, second: Tensor) -> bool:
    bits = INTEGERS[first.element_size()]
    return bool(torch.equal(first.view(bits), second.view(bits)))


def derived(
    derive: Callable[..., Any], graph: Sequence[Tensor], settings: Hashable, skipped: int = 0
) -> Any:
    """`derive(*graph)`, which depends only on those plain tensors and on `settings`.

    The caller must not change the result. It is None for the first `skipped` uses of a graph.
    """
    places = tuple((each.data_ptr(), each.shape, each.dtype) for each in graph)
    key = settings, places, torch.is_inference_mode_enabled()
    entry = _entries.pop(key, None)  # which keeps other threads away from it
    if entry is None or not all(map(_have_same_bits, graph, entry.copies)):
        forget = _entries.pop
        owners = (each.untyped_storage() for each in graph)
        entry = _Entry([weakref.ref(owner, lambda _: forget(key, None)) for owner in owners])
    if entry.uses == skipped:
        entry.copies = [each.clone() for each in graph]
        entry.result = derive(*entry.copies)  # so that it cannot keep the graph alive
    entry.uses += 1
    _entries[key] = entry
    for oldest in list(_entries)[:-MOST_ENTRIES]:
        _entries.pop(oldest, None)
    return entry.result
