"""Takes a whole table out of its daemons, and puts one back, on any number of shards.

A keyed table's rows move, so it is read as one export and replaced by one import, on each shard.
"""

from collections.abc import Collection
from io import BufferedIOBase
from typing import cast

import numpy as np

from scatterd._arrays import Array
from scatterd._client import Client, meta_request
from scatterd._errors import Error, invalid
from scatterd._frame import route
from scatterd._handles import Tensor, tensor_from
from scatterd._sharded import ShardedTensor
from scatterd._table_file import (
    COUNTERS,
    WHOLE,
    WITH_ROWS,
    Contents,
    as_file,
    full_name,
    read_table,
)
from scatterd._transport import Request

Table = Tensor | ShardedTensor


def clients_of(table: Table) -> list[Client]:
    if isinstance(table, ShardedTensor):
        return [shard.client for shard in table._shards]
    return [cast(Client, table.client)]


def stored_name(table: Table) -> str:
    return table._layout.rows_name if isinstance(table, ShardedTensor) else table.name


def refreshed(table: Table) -> Table:
    """A stored tensor's handle keeps the shape that it had, and may not know that it is keyed."""
    return table if isinstance(table, ShardedTensor) else clients_of(table)[0].tensor(table)


def shards_of(table: Table) -> list[Tensor]:
    """Fresh handles. It raises if a shard has restarted, and may have lost updates."""
    if isinstance(table, Tensor):
        return [clients_of(table)[0].tensor(table)]
    replies = table._on_shards(lambda shard: shard.send(meta_request(stored_name(table))))
    pairs = zip(clients_of(table), replies, strict=True)
    return [tensor_from(client, reply.json, reply.headers.get("etag")) for client, reply in pairs]


def _export(shard: Tensor) -> Contents:
    contents: Contents = {}

    def receive(body: BufferedIOBase) -> None:
        contents.update(read_table(shard.name, body))

    try:
        shard.client._send(Request("GET", route("export", prefix=shard.name), into=receive))
    except Error as error:
        if error.status != 404:
            raise
    if not contents:
        raise invalid("table", f'"{shard.name}" is keyed and has a ttl, so it has no checkpoint')
    return contents


def _download(shard: Tensor, parts: Collection[str]) -> Contents:
    if shard.keyed is not None:
        return {part: array for part, array in _export(shard).items() if part in parts}
    found = (part for part in parts if part in (WHOLE, *shard.parts))
    return {part: cast(Client, shard.client).get(full_name(shard.name, part)) for part in found}


def _merged(shards: list[Tensor], shares: list[Contents], part: str) -> Array:
    """A shard that lacks some state counts as having zeros."""
    found = [share[part] for share in shares if part in share]
    if part in COUNTERS or len(shards) == 1:
        return max(found, key=np.max) if part in COUNTERS else found[0]
    if shards[0].keyed is not None:
        blanks = (np.zeros((len(s["ids"]), *found[0].shape[1:]), found[0].dtype) for s in shares)
        return np.concatenate([s.get(part, blank) for s, blank in zip(shares, blanks, strict=True)])
    whole = np.zeros((sum(s.shape[0] for s in shards), *found[0].shape[1:]), found[0].dtype)
    for at, share in enumerate(shares):
        whole[at :: len(shards)] = share.get(part, 0)
    return whole


def download(table: Table, parts: Collection[str]) -> Contents:
    """Those of the parts that the table has. A keyed table's `ids` come too."""
    shards = shards_of(table)
    shares = [_download(shard, {*parts, "ids"}) for shard in shards]
    return {part: _merged(shards, shares, part) for part in set().union(*shares)}


def _realigned(state: Array, ids: Array, wanted: Array) -> Array:
    """The rows of `state`, which has `ids`, for the `wanted` ones. Any other gets zeros."""
    _, old, new = np.intersect1d(ids, wanted, assume_unique=True, return_indices=True)
    result = np.zeros((len(wanted), *state.shape[1:]), state.dtype)
    result[new] = state[old]
    return result


def _with_rows(old: Contents, given: Contents) -> Contents:
    """The state stays with the ids that remain."""
    ids, writes = given["ids"], given.get("writes", old["writes"])
    new = {p: _realigned(a, old["ids"], ids) if p in WITH_ROWS else a for p, a in old.items()}
    return new | {"last_write": writes.repeat(len(ids))} | given


def _with_state(shard: Tensor, old: Contents, given: Contents) -> Contents:
    """An id that has state and no row gets its initial row, since the rows may be loaded later."""
    ids = given.pop("ids")
    added = np.setdiff1d(ids, old["ids"], assume_unique=True)
    rows = {WHOLE: shard[added], "ids": added, "last_write": old["writes"].repeat(len(added))}
    new = _with_rows(old, {part: np.concatenate([old[part], rows[part]]) for part in rows})
    return new | {
        part: array if part in COUNTERS else _realigned(array, ids, new["ids"])
        for part, array in given.items()
    }


def _replace_keyed(shard: Tensor, given: Contents, dropped: Collection[str]) -> None:
    old = {part: array for part, array in _export(shard).items() if part not in dropped}
    new = _with_rows(old, given) if WHOLE in given else _with_state(shard, old, given)
    cast(Client, shard.client)._load(as_file(shard.name, new, shard.metadata))


def _replace_dense(shard: Tensor, given: Contents, dropped: Collection[str]) -> None:
    client = cast(Client, shard.client)
    for part in dropped:
        client.delete(full_name(shard.name, part), missing_ok=True)
    for part, array in given.items():
        if part:
            client.put(full_name(shard.name, part), array)
        elif array.size:
            client.write_rows(shard, 0, array)


def upload(table: Table, contents: Contents, dropped: Collection[str] = ()) -> None:
    """Replaces the rows, or else some state, which must have the right shape. Other parts stay.

    For a keyed table `contents` has `ids`, and beside the rows it may have the bookkeeping.
    """
    shards = shards_of(table)
    is_keyed = shards[0].keyed is not None
    if is_keyed and len(np.unique(contents["ids"])) < len(contents["ids"]):
        raise invalid("ids", "ids names a row twice")
    owners = None
    if is_keyed and isinstance(table, ShardedTensor):
        owners = table._layout.owners(contents["ids"])
    for at, shard in enumerate(shards):
        own = slice(at, None, len(shards)) if owners is None else owners == at
        share = {part: a if part in COUNTERS else a[own] for part, a in contents.items()}
        (_replace_keyed if is_keyed else _replace_dense)(shard, share, dropped)
