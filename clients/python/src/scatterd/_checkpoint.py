"""Takes a whole table out of its daemons, and puts one back, on any number of shards.

A keyed table's rows move. So each shard is read as one export, its rows are replaced by one import,
and its state is replaced only if they have not moved meanwhile. Ranks may thus all load at once.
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

MOST_ATTEMPTS = 200  # each of which fails only if somebody else's write comes between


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
    if part in COUNTERS:
        return max(found, key=np.max)
    if len(shards) == 1:
        return found[0]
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


def _replace_keyed_rows(client: Client, shard: Tensor, given: Contents) -> None:
    """The state stays with the ids that remain."""
    old, ids = _export(shard), given["ids"]
    new = {p: _realigned(a, old["ids"], ids) if p in WITH_ROWS else a for p, a in old.items()}
    new["last_write"] = given.get("writes", old["writes"]).repeat(len(ids))
    client._load(as_file(shard.name, new | given, shard.metadata))


def _put_keyed_state(client: Client, name: str, part: str, given: Contents) -> None:
    for attempts_left in reversed(range(MOST_ATTEMPTS)):
        try:
            etag, state = client.tensor(name).etag, given[part]
            if part in WITH_ROWS:
                ids = client.get(full_name(name, "ids"), if_match=etag)
                state = _realigned(state, given["ids"], ids)
            client.put(full_name(name, part), state, if_match=etag)
            return
        except Error as error:
            if error.status != 412 or not attempts_left:
                raise


def _replace_keyed(client: Client, shard: Tensor, given: Contents) -> None:
    if WHOLE in given:
        _replace_keyed_rows(client, shard, given)
        return
    ids = given["ids"]
    if not client.contains(shard, ids).all():  # The rows may be loaded after their state.
        ones = np.broadcast_to(np.ones((), shard.dtype), (len(ids), *shard.shape[1:]))
        client.index_reduce(shard, ids, ones, "mul", inplace=True)
    for part in given.keys() - {"ids"}:
        _put_keyed_state(client, shard.name, part, given)


def _replace_dense(client: Client, shard: Tensor, given: Contents) -> None:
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
    for at, (client, shard) in enumerate(zip(clients_of(table), shards, strict=True)):
        for part in dropped:
            client.delete(full_name(shard.name, part), missing_ok=True)
        own = slice(at, None, len(shards)) if owners is None else owners == at
        share = {part: a if part in COUNTERS else a[own] for part, a in contents.items()}
        (_replace_keyed if is_keyed else _replace_dense)(client, shard, share)
