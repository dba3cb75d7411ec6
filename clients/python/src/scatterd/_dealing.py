"""Deals each operator's call out to the shards, and puts the answers together. See _rounds.py."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scatterd._arrays import (
    LONGEST_SUM,
    Array,
    Selection,
    Shape,
    as_elements,
    as_index,
    as_values,
    wide_dtype,
)
from scatterd._errors import invalid
from scatterd._frame import number
from scatterd._layout import SKIPPED, Layout, resolved
from scatterd._messages import Messages, as_ids, as_rows, as_weights, unpadded, vector
from scatterd._reply import Json
from scatterd._rounds import Part, Reading, Writing

SETTINGS = {"lr", "eps", "beta1", "beta2", "rowwise", "missing"}

# A shard's share of a call: its positions in the updates or the result, and its index tuples.
Share = tuple[Array | tuple[slice, ...], Array]


def _tuples(layout: Layout, indices: ArrayLike, bounds: str) -> tuple[Array, Shape]:
    """The checked tuples, one a row, and the shape of the slices that they name."""
    array = as_index(indices, "indices")
    if array.ndim == 0 or array.shape[-1] > len(layout.shape):
        rule = f"its last axis must hold tuples of up to {len(layout.shape)} coordinates"
        raise invalid("indices", f"indices has shape {array.shape}, but {rule}")
    *positions, depth = array.shape
    if layout.shards > 1:
        array = resolved(array, "indices", bounds, layout.shape[:depth])
    return array.reshape(math.prod(positions), depth), (*positions, *layout.shape[depth:])


def _shares(layout: Layout, tuples: Array) -> Mapping[int, Share]:
    count, every = layout.shards, slice(None)
    if tuples.shape[1] == 0:  # each names the whole table
        return {at: ((every, slice(at, None, count)), tuples) for at in range(count)}
    if count == 1:
        return {0: ((every,), tuples)}
    # With no tuples at all, one empty call still has a daemon check the attributes.
    return layout.split(tuples) or {0: ((slice(0),), tuples[:0])}


# Writes


def scatter_nd(
    layout: Layout,
    indices: ArrayLike,
    updates: ArrayLike,
    *,
    reduce: str | int = "none",
    include_self: bool = True,
    bounds: str = "strict",
) -> Writing:
    tuples, shape = _tuples(layout, indices, bounds)
    values = as_elements(updates, "updates", layout.dtype)
    if values.ndim == 0 and not isinstance(updates, np.ndarray):  # a plain number
        values = np.broadcast_to(values, shape)
    if values.shape != shape:
        rule = f"indices.shape[:-1] + the table's shape[K:] is {shape}"
        raise invalid("updates", f"updates has shape {values.shape}, but {rule}")
    values = values.reshape(len(tuples), *layout.shape[tuples.shape[1] :])
    fields = {"reduce": reduce, "include_self": include_self, "bounds": bounds, "inplace": True}
    parts = {}
    for shard, (at, own) in _shares(layout, tuples).items():
        share = values[at] if isinstance(at, tuple) else Selection(values, at)
        operands = {"input": layout.rows_name, "indices": own, "updates": share}
        parts[shard] = Part("ScatterNd", operands | fields)
    return Writing(parts, [layout.rows_name])


def _split_messages(
    layout: Layout, index: ArrayLike, messages: Messages, fields: Json
) -> tuple[Mapping[int, tuple[Array, Array]], Array]:
    """The shards' shares, and whether each message is in one."""
    if not layout.keyed:
        rows = as_rows(index, "index", fields["bounds"], layout.shape[0], messages.count)
        rows = np.where(messages.have_source(), rows, SKIPPED)
        return layout.split(rows[:, None]), rows != SKIPPED
    ids = vector(as_ids(index, "index", fields["bounds"]), "index", messages.count)
    used = unpadded(ids, fields["padding_id"])
    shares = layout.split_ids(ids, used)
    limit = (layout.keyed_on_shard() or {}).get("max_rows", math.inf)
    for shard, (_, own) in shares.items():
        if len(own) > limit and len(np.unique(own)) > limit:
            rule = f"each shard's share of max_rows is {limit}"
            raise invalid("index", f"index has too many distinct ids for shard {shard}: {rule}")
    return shares, used


def _write_rows(
    layout: Layout, op: str, index: ArrayLike, messages: Messages, fields: Json
) -> dict[int, Part]:
    shares, used = _split_messages(layout, index, messages, fields)
    if op != "IndexReduce":
        messages.check_finite(used)
    # Where writes are counted, each shard counts all. Else one shard checks an empty call.
    is_counted = layout.keyed or layout.dtype != wide_dtype(layout.dtype) or op == "SparseAdam"
    parts, nothing = {}, np.empty(0, np.int64)
    for shard in range(layout.shards) if is_counted else list(shares) or [0]:
        at, own = shares.get(shard, (nothing, nothing))
        parts[shard] = Part(op, fields | {"index": own.reshape(-1)} | messages.at(at))
    return parts


def index_reduce(
    layout: Layout,
    index: ArrayLike,
    src: ArrayLike,
    src_index: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    reduce: str | int = "add",
    include_self: bool = True,
    bounds: str = "strict",
    missing: str | None = None,
    padding_id: int | None = None,
) -> Writing:
    messages = Messages("src", as_elements(src, "src", layout.dtype), src_index, weights, bounds)
    fields: Json = {"self": layout.rows_name, "inplace": True, "reduce": reduce, "bounds": bounds}
    fields |= {"include_self": include_self, "missing": missing, "padding_id": padding_id}
    return Writing(_write_rows(layout, "IndexReduce", index, messages, fields), [layout.rows_name])


def step(
    layout: Layout,
    op: str,
    index: ArrayLike,
    grad: ArrayLike,
    written: Mapping[str, str],
    *,
    grad_index: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    bounds: str = "strict",
    padding_id: int | None = None,
    **settings: Any,
) -> Writing:
    if unknown := settings.keys() - SETTINGS:
        raise TypeError(f"a step on a sharded table takes no {min(unknown)}")
    fields: Json = {**written, "bounds": bounds, "padding_id": padding_id}
    fields |= {key: number(value) for key, value in settings.items()}
    gradients = Messages("grad", as_values(grad, "grad", layout.dtype), grad_index, weights, bounds)
    return Writing(_write_rows(layout, op, index, gradients, fields), list(written.values()))


# Look-ups


def _gather(layout: Layout, tuples: Array, shape: Shape, bounds: str) -> Reading:
    make = np.zeros if bounds == "skip" else np.empty
    result = make((len(tuples), *layout.shape[tuples.shape[1] :]), layout.dtype)
    shares = _shares(layout, tuples)
    parts = {}
    for shard, (at, own) in shares.items():
        fields = {"input": layout.rows_name, "indices": own, "bounds": bounds}
        parts[shard] = Part("GatherNd", fields, result[at] if isinstance(at, tuple) else None)
    answers = yield parts
    for shard, rows in answers.items():
        if rows is not parts[shard].into:
            result[shares[shard][0]] = rows
    return result.reshape(shape)


def gather_nd(layout: Layout, indices: ArrayLike, *, bounds: str = "strict") -> Reading:
    return _gather(layout, *_tuples(layout, indices, bounds), bounds)


def index_select(layout: Layout, index: ArrayLike, *, bounds: str = "strict") -> Reading:
    rows = resolved(index, "index", bounds, layout.shape[0])
    return _gather(layout, rows.reshape(-1, 1), (*rows.shape, *layout.shape[1:]), bounds)


# Bags


def reduce_beside(layout: Layout, rows: Array, fields: Json) -> Reading:
    """On the shard of the first row, which spreads the load."""
    shard = int(rows[0]) % layout.shards if len(rows) else 0
    answers = yield {shard: Part("SegmentReduce", fields)}
    return answers[shard]


def segment_reduce(
    layout: Layout,
    offsets: ArrayLike,
    src_index: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    reduce: str | int = "add",
    bounds: str = "strict",
    pool_on_shards: bool = False,
) -> Reading:
    rows = as_rows(src_index, "src_index", bounds, layout.shape[0])
    # These are copied, since a batch uses them after its caller has gone on.
    bags: Json = {
        "offsets": as_index(offsets, "offsets").copy(),
        "src_index": rows,
        "bounds": bounds,
    }
    factors = as_weights(weights, layout.dtype, len(rows))
    if pool_on_shards:
        return (yield from pool(layout, bags, layout.split(rows[:, None]), factors, reduce))
    bags |= {"src": layout.rows_name, "reduce": reduce}
    bags["weights"] = None if factors is None else factors.copy()
    first = rows[:1].copy()
    if layout.shards > 1:
        distinct, places = np.unique(rows, return_inverse=True)
        bags["src_index"] = np.where(rows == SKIPPED, SKIPPED, places)
        bags["src"] = yield from index_select(layout, distinct, bounds=bounds)
    return (yield from reduce_beside(layout, first, bags))


def _count_rows(layout: Layout, bags: Json) -> Reading:
    """Of each bag. Offsets that look wrong go to a daemon, which says what is wrong with them."""
    offsets, rows = bags["offsets"], bags["src_index"]
    is_vector = offsets.ndim == 1 and len(offsets) > 0
    if (
        is_vector
        and offsets[0] >= 0
        and offsets[-1] <= len(rows)
        and (offsets[:-1] <= offsets[1:]).all()
    ):
        before: Array = np.r_[0, np.cumsum(rows != SKIPPED)][offsets]
        return np.diff(before)
    ones = {"src": np.ones(1, np.int64), "src_index": np.minimum(rows, 0)}
    return (yield from reduce_beside(layout, rows, bags | ones))


def pool(
    layout: Layout,
    bags: Json,
    shares: Mapping[int, tuple[Array, Array]],
    weights: Array | None,
    reduce: str | int,
) -> Reading:
    """The `src_index` of `bags` only tells which messages count. Each shard's are in `shares`."""
    wide = wide_dtype(layout.dtype)
    if reduce not in ("add", "sum", "mean") or wide.name not in ("float32", "float64"):
        rule = "it needs add or mean, and floats of 16 bits or more"
        raise invalid("pool_on_shards", f"this is {reduce!r} of {layout.dtype.name}, but {rule}")
    counts = yield from _count_rows(layout, bags)
    is_long = reduce == "mean" and counts.max(initial=0) > LONGEST_SUM
    parts = {}
    for shard, (at, own) in shares.items():
        fields: Json = {"src": layout.rows_name, "src_index": own.reshape(-1)}
        fields["offsets"] = np.searchsorted(at, bags["offsets"])
        fields["weights"] = None if weights is None else weights[at]
        parts[shard] = Part("SegmentReduce", fields | {"reduce": "mean" if is_long else "add"})

    total = np.zeros((len(counts), *layout.shape[1:]), np.float64 if is_long else wide)
    for shard, sums in sorted((yield parts).items()):
        if is_long:
            total += (sums.T.astype(np.float64) * np.diff(parts[shard].fields["offsets"])).T
        else:
            total += sums.astype(total.dtype, copy=False)
    if reduce == "mean":
        total /= counts.clip(1).astype(total.dtype).reshape(-1, *[1] * (total.ndim - 1))
    return total.astype(layout.dtype, copy=False)
