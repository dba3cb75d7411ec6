"""As _dealing.py, for the calls that differ on a keyed table."""

from collections.abc import Generator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from scatterd._arrays import Array, as_index
from scatterd._dealing import pool, reduce_beside
from scatterd._errors import invalid
from scatterd._layout import SKIPPED, Layout
from scatterd._messages import as_ids, as_weights, unpadded, vector
from scatterd._reply import Json
from scatterd._rounds import Part, Parts, Reading, Writing


def _shares(layout: Layout, ids: Array) -> dict[int, tuple[Array, Array]]:
    """With no ids at all, one empty call still has a daemon check the attributes."""
    return layout.split_ids(ids) or {0: (ids[:0], ids[:0])}


def _ask(layout: Layout, op: str, fields: Json, ids: Array) -> Reading:
    """Gives each id's answer."""
    shares = _shares(layout, ids.reshape(-1))
    answers = yield {at: Part(op, fields | {"index": own}) for at, (_, own) in shares.items()}
    first = next(iter(answers.values()))
    result = np.empty((ids.size, *first.shape[1:]), first.dtype)
    for shard, answer in answers.items():
        result[shares[shard][0]] = answer
    return result.reshape((*ids.shape, *first.shape[1:]))


def index_select(
    layout: Layout,
    index: ArrayLike,
    *,
    bounds: str = "strict",
    missing: str | None = None,
    padding_id: int | None = None,
) -> Reading:
    fields = {"self": layout.rows_name, "missing": missing, "padding_id": padding_id}
    return _ask(layout, "IndexSelect", fields, as_ids(index, "index", bounds))


def contains(layout: Layout, index: ArrayLike, *, padding_id: int | None = None) -> Reading:
    fields = {"table": layout.rows_name, "padding_id": padding_id}
    return _ask(layout, "Contains", fields, as_ids(index, "index", "strict"))


def _fetch(
    layout: Layout, ids: Array, missing: str | None
) -> Generator[Parts, Mapping[int, Array], tuple[Array, Array]]:
    """Their rows, and each one's place among those or SKIPPED, as of one instant on each shard."""
    shares, parts = _shares(layout, ids), {}
    for shard, (_, own) in shares.items():
        fields = {"self": layout.rows_name, "index": own, "missing": missing}
        parts[shard] = Part("IndexSelect", fields)
        if missing == "skip":
            parts[layout.shards + shard] = Part(
                "Contains", {"table": layout.rows_name, "index": own}
            )
    answers = yield parts
    rows, places = np.empty((len(ids), *layout.shape[1:]), layout.dtype), np.arange(len(ids))
    for shard, (at, _) in shares.items():
        rows[at] = answers[shard]
        if missing == "skip":
            places[at[~answers[layout.shards + shard]]] = SKIPPED
    return rows, places


def segment_reduce(
    layout: Layout,
    offsets: ArrayLike,
    src_index: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    reduce: str | int = "add",
    bounds: str = "strict",
    missing: str | None = None,
    padding_id: int | None = None,
    pool_on_shards: bool = False,
) -> Reading:
    ids = vector(as_ids(src_index, "src_index", bounds), "src_index", None)
    used, factors = unpadded(ids, padding_id), as_weights(weights, layout.dtype, len(ids))
    if missing not in (None, "initial") and (pool_on_shards or missing != "skip"):
        allowed = "initial with pool_on_shards" if pool_on_shards else "initial or skip"
        raise invalid("missing", f"missing is {missing!r}, but it must be {allowed}")
    # These are copied, since a batch uses them after its caller has gone on.
    bags: Json = {"offsets": as_index(offsets, "offsets").copy(), "bounds": "skip"}
    sources = bags["src_index"] = np.where(used, 0, SKIPPED)
    if pool_on_shards:
        return (yield from pool(layout, bags, layout.split_ids(ids, used), factors, reduce))
    bags |= {"reduce": reduce, "weights": None if factors is None else factors.copy()}
    distinct, among_distinct = np.unique(ids[used], return_inverse=True)
    bags["src"], places = yield from _fetch(layout, distinct, missing)
    sources[used] = places[among_distinct]
    return (yield from reduce_beside(layout, layout.owners(ids[:1]), bags))


def remove_rows(
    layout: Layout,
    index: ArrayLike | None = None,
    *,
    idle: int | None = None,
    padding_id: int | None = None,
) -> Writing:
    fields = {"table": layout.rows_name, "idle": idle, "padding_id": padding_id}
    if index is None:
        parts = dict.fromkeys(range(layout.shards), Part("RemoveRows", fields))
    else:
        shares = _shares(layout, as_ids(index, "index", "strict").reshape(-1)).items()
        parts = {at: Part("RemoveRows", fields | {"index": own}) for at, (_, own) in shares}
    return Writing(parts, [layout.rows_name])
