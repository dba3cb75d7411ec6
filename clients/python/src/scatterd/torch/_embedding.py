"""Embedding modules whose table lives on a daemon. docs/pytorch.md has their rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from scatterd._arrays import Array, narrowed
from scatterd._checkpoint import Table
from scatterd.torch._checks import check_choice, check_tensors, is_hooked, refusal
from scatterd.torch._graph import propagate
from scatterd.torch._look_up import Bags, Query, Rows, is_used, look_up, refuse_tracing
from scatterd.torch._table_module import UPGRADE, TableModule, ids_of

Feature: TypeAlias = Tensor | Sequence[Tensor | None]  # the arguments of an EmbeddingBag


def _refuse_optimizer(more: tuple[Any, ...]) -> None:
    if more:
        raise refusal("optimizer", f"options are given by keyword, and {UPGRADE}")


class Embedding(TableModule):
    """As `torch.nn.Embedding`, over a stored or sharded table, which may be keyed."""

    def __init__(
        self,
        table: Table,
        *more: None,
        padding_idx: int | None = None,
        bounds: str = "strict",
        **options: Any,
    ) -> None:
        _refuse_optimizer(more)
        super().__init__(table, padding_idx, bounds, options)

    @torch.compiler.disable
    def forward(self, input: Tensor) -> Tensor:
        refuse_tracing()
        query = Rows(self.weight, self._ids(input), self.bounds == "skip", self.padding_idx)
        return look_up([query])[0]

    def to_torch(self) -> torch.nn.Embedding:
        """A copy of a dense table as torch.nn's module, whose bounds are always strict."""
        return torch.nn.Embedding.from_pretrained(**self._rows_for_torch()).train(self.training)


@lru_cache(maxsize=8)
def _counting(length: int) -> bytes:
    return np.arange(length, dtype=np.int64).tobytes()


def _offsets_of(ids: Array, starts: Array | None, include_last: bool) -> Array:
    """Where each bag starts, and where the last one ends."""
    if ids.ndim == 2 and starts is None:
        return np.arange(len(ids) + 1) * int(ids.shape[1])
    if ids.ndim != 1 or starts is None or starts.ndim != 1:
        raise refusal(
            "input", "input must be a matrix without offsets, or else both must be vectors"
        )
    if len(starts) == 0:
        return np.zeros(1, np.int64)
    if starts[0] != 0:
        raise refusal("offsets", f"offsets starts at {starts[0]}, but must start at 0")
    edges = starts if include_last else np.concatenate((starts, (len(ids),)))
    if edges[-1] != len(ids) or (edges[1:] < edges[:-1]).any():
        end = f"{'end at' if include_last else 'stay within'} the {len(ids)} ids of input"
        raise refusal("offsets", f"offsets must never decrease, and must {end}")
    return edges


def _are_single(ids: Array, starts: Array | None, include_last: bool) -> bool:
    """Whether each bag has one id, as most features do. Such bags are simply rows."""
    if starts is None:
        return ids.shape[1:] == (1,)
    is_one_each = ids.ndim == 1 and starts.shape == (len(ids) + include_last,)
    return is_one_each and starts.tobytes() == _counting(len(starts))


def _only(bags: Bags, used: Array) -> Bags:
    """With just the ids at these positions."""
    factors = None if bags.factors is None else bags.factors[torch.from_numpy(used)]
    return replace(
        bags, ids=bags.ids[used], offsets=used.searchsorted(bags.offsets), factors=factors
    )


def _pooled(wanted: Sequence[Query]) -> list[Tensor]:
    """The daemon pools a bag, unless its gradient depends on the rows. Those are then fetched."""
    queries, here = list(wanted), []
    for at, bags in enumerate(wanted):
        if isinstance(bags, Bags) and bags.needs_rows():
            distinct, sources = np.unique(bags.ids, return_inverse=True)
            queries[at] = Rows(bags.weight, distinct)
            here.append((at, bags, torch.from_numpy(np.stack([sources, bags.members()]))))
    results = list(look_up(queries))
    for at, bags, edges in here:
        results[at] = propagate(results[at], edges, bags.factors, bags.mode, len(bags.offsets) - 1)
    return results


class EmbeddingBag(TableModule):
    """As `torch.nn.EmbeddingBag`, with `mode` `sum`, `mean` or `max`. See `Embedding`."""

    def __init__(
        self,
        table: Table,
        mode: str = "mean",
        *more: None,
        padding_idx: int | None = None,
        include_last_offset: bool = False,
        bounds: str = "strict",
        **options: Any,
    ) -> None:
        _refuse_optimizer(more)
        check_choice(mode, ("sum", "mean", "max"), "mode")
        super().__init__(table, padding_idx, bounds, options)
        self.mode, self.include_last_offset = mode, include_last_offset

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def _query(
        self, input: Tensor, offsets: Tensor | None = None, factors: Tensor | None = None
    ) -> Query:
        ids, weight = self._ids(input), self._parameters["weight"]
        starts = None if offsets is None else ids_of(offsets, "offsets")
        skips, padding = self.bounds == "skip", self.padding_idx
        uses_all = not skips and padding is None
        if uses_all and factors is None and _are_single(ids, starts, self.include_last_offset):
            return Rows(weight, ids.reshape(-1))
        edges = _offsets_of(ids, starts, self.include_last_offset)
        if factors is not None:
            check_tensors(per_sample_weights=factors)
            if self.mode != "sum" or factors.shape != input.shape:
                rule = 'needs the mode "sum", and the shape of input'
                raise refusal("per_sample_weights", f"per_sample_weights {rule}")
            factors = factors.to(weight.dtype, copy=True).flatten().contiguous()
        bags = Bags(weight, ids.reshape(-1), edges, factors, self.mode)
        if uses_all and edges[-1] == ids.size:
            bags.ids = narrowed(bags.ids)
            return bags
        return _only(bags, np.flatnonzero(is_used(bags.ids[: edges[-1]], skips, padding)))

    @torch.compiler.disable
    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        refuse_tracing()
        return _pooled([self._query(input, offsets, per_sample_weights)])[0]

    def to_torch(self) -> torch.nn.EmbeddingBag:
        """A copy of a dense table as torch.nn's module, whose bounds are always strict."""
        options = {"mode": self.mode, "include_last_offset": self.include_last_offset}
        module = torch.nn.EmbeddingBag.from_pretrained(**self._rows_for_torch(), **options)
        return module.train(self.training)


def _is_stock(bag: Any) -> bool:
    """Whether calling it would do no more than its look-up."""
    return getattr(bag.forward, "__func__", None) is EmbeddingBag.forward and not is_hooked(bag)


class BagDict(torch.nn.ModuleDict):
    """Gives each feature to the bag of its name."""

    def __init__(self, bags: Mapping[str, torch.nn.Module]) -> None:
        super().__init__()
        for name in bags:
            if not isinstance(name, str) or not name or "." in name:
                raise refusal("tables", f"a feature is called {name!r}, but needs a name without .")
        self._modules.update(bags)  # add_module would refuse a name such as "items"

    def _calls(self, features: Mapping[str, Feature]) -> dict[str, tuple[Any, Sequence[Any]]]:
        """Each feature's bag, and its arguments."""
        if unknown := [name for name in features if name not in self._modules]:
            raise refusal("features", f"{unknown[0]!r} is not one of {', '.join(self)}")
        return {
            name: (self._modules[name], given if isinstance(given, (tuple, list)) else [given])
            for name, given in features.items()
        }

    def forward(self, features: Mapping[str, Feature]) -> dict[str, Tensor]:
        return {name: bag(*given) for name, (bag, given) in self._calls(features).items()}


class EmbeddingBagCollection(BagDict):
    """An `EmbeddingBag` for each feature, all of which are looked up in one request.

    `tables` gives each feature's table, or its own `EmbeddingBag` if it needs other options. A call
    takes a dict of the bags' arguments, each a matrix or a tuple, and gives a dict of results.
    """

    def __init__(
        self, tables: Mapping[str, Table | EmbeddingBag], mode: str = "mean", **options: Any
    ) -> None:
        super().__init__(
            {
                name: own if isinstance(own, EmbeddingBag) else EmbeddingBag(own, mode, **options)
                for name, own in tables.items()
            }
        )

    @torch.compiler.disable
    def forward(self, features: Mapping[str, Feature]) -> dict[str, Tensor]:
        refuse_tracing()
        calls = self._calls(features)
        queries = {
            name: bag._query(*given) for name, (bag, given) in calls.items() if _is_stock(bag)
        }
        pooled = dict(zip(queries, _pooled(list(queries.values())), strict=True))
        return {
            name: pooled[name] if name in pooled else bag(*given)
            for name, (bag, given) in calls.items()
        }

    def to_torch(self) -> BagDict:
        """A copy that is called the same way, and holds torch.nn's modules. Ties remain."""
        bags = {name: bag.to_torch() for name, bag in self.items()}
        weights: dict[Tensor, Tensor] = {}
        for name, bag in bags.items():
            bag.weight = weights.setdefault(self[name].weight, bag.weight)
        return BagDict(bags)
