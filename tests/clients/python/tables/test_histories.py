"""Seeded histories on a keyed table give the bits of a naive map with dense arithmetic."""

from functools import partial

import numpy as np
import pytest
from naive import MASK, History, NaiveTable, Stored, same, split_mix, unsigned

import scatterd
from scatterd import ShardedTensor

WIDTH = 5
DRAWS = {"uniform": (0, 1), "seed": 11}
LIMITS = [{}, {"admit": 0.4}, {"max_rows": 41}, {"max_rows": 30, "admit": 0.7}]


def create(client, dtype, keyed):
    client.fill("t", (0, WIDTH), dtype, random=DRAWS, keyed=keyed)
    return Stored(client, "t")


def naive_history(client, dtype, keyed, seed):
    return History(NaiveTable(client, dtype, WIDTH, DRAWS["seed"], **keyed), seed)


def counter(client, name):
    return int(client.metrics().split(f"\nscatterd_{name}_total ")[1].split()[0])


@pytest.mark.parametrize("keyed", LIMITS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_at_any_worker_count(client, new_node, dtype, keyed):
    clients = [scatterd.Client(new_node("--workers", str(count)).url) for count in (1, 5)]
    tables = [create(each, dtype, keyed) for each in clients]
    history = naive_history(client, dtype, keyed, seed=len(dtype) + len(str(keyed)))
    for _ in range(4):
        for _ in range(40):
            history.play(*tables)
        history.naive.check(tables[0].read(":ids"), tables[0].read)
        same(tables[0].read(":ids"), tables[1].read(":ids"))
        same(tables[0].read(""), tables[1].read(""))
    assert counter(clients[0], "inserted_rows") == history.naive.inserted
    assert counter(clients[0], "evicted_rows") == history.naive.evicted
    assert bool(history.naive.evicted) == ("max_rows" in keyed)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_through_kills_checkpoints_renames_and_imports(client, new_node, tmp_path, dtype):
    node, keyed = new_node(durable=True, durability="sync"), LIMITS[-1]
    durable = scatterd.Client(node.url)
    tables = create(durable, dtype, keyed), create(client, dtype, keyed)

    def export_and_import():
        durable.export(tmp_path / "all.safetensors")
        durable.delete("t")
        assert durable.load(tmp_path / "all.safetensors", prefix="new.") == 1
        durable.rename("new.t", "t")

    def lose_and_regain_durability():
        durable.rename("t", "passing", ttl=600)
        durable.rename("passing", "t")

    def stop_and_start():
        node.stop()
        node.start()

    history = naive_history(client, dtype, keyed, seed=1)
    mishaps = [node.restart, durable.snapshot, export_and_import, lose_and_regain_durability]
    for mishap in [*mishaps, stop_and_start, *mishaps]:
        mishap()
        for _ in range(15):
            history.play(*tables)
        node.restart()
        history.naive.check(tables[0].read(":ids"), tables[0].read)
        same(tables[0].read(":ids"), tables[1].read(":ids"))


def read_shards(table, part):
    names = [next(scatterd.Client(url).tensors(f"{table.name}.")) for url in table.urls]
    return np.concatenate([each.client.get(each.name + part) for each in names])


@pytest.mark.parametrize("keyed", LIMITS[:2], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_over_any_shards_and_after_a_move_to_others(client, new_node, dtype, keyed):
    urls = [new_node().url for _ in range(3)]
    made = partial(ShardedTensor.create, shape=(0, WIDTH), dtype=dtype, random=DRAWS, keyed=keyed)
    tables = [made(urls[:1], "one"), made(urls, "three")]
    history = naive_history(client, dtype, keyed, seed=2)
    for moves in False, True:
        if moves:
            tables = [tables[0].copy_to(urls[1:], "two"), ShardedTensor.open(urls[::-1], "three")]
        for _ in range(70):
            history.play(*tables)
        for table in tables:
            assert table.shape == (len(history.naive.rows), WIDTH)
            history.naive.check(table.ids(), partial(read_shards, table))
            same(table.numpy(), read_shards(table, ""))


def test_each_shard_has_the_ids_of_the_documented_hash_and_its_share_of_the_limit(new_node, rng):
    urls = [new_node().url for _ in range(3)]
    table = ShardedTensor.create(urls, "t", (0, 2), keyed={"max_rows": 100})
    for _ in range(20):
        table.index_reduce(rng.integers(0, 2**64, 20, np.uint64), np.ones((20, 2), np.float32))
    for shard, url in enumerate(urls):
        rows = next(scatterd.Client(url).tensors("t."))
        assert rows.keyed == {"max_rows": 34}
        assert 31 <= rows.shape[0] <= 34
        owners = {split_mix(id, 0) % 3 for id in unsigned(rows.client.get(f"{rows.name}:ids"))}
        assert owners == {shard}
    before = table.ids()
    with pytest.raises(scatterd.Error, match="too many distinct ids"):
        table.sparse_sgd(np.arange(100), np.ones((100, 2), np.float32), 1)
    same(table.ids(), before)


@pytest.mark.parametrize("calls", [1, 3, 700], ids="written by {} calls".format)
def test_a_large_eviction_takes_the_oldest_and_then_the_least_unsigned_ids(client, rng, calls):
    """Its search runs in parallel, and must split the ids of one write, even if they are close."""
    limit, count = 150_000, 5000
    ids = np.r_[
        rng.integers(0, 2**64, limit // 3, np.uint64), MASK - np.arange(100_000, dtype="u8")
    ]
    ids[: limit // 3 : 2] = np.arange(limit // 6) + 7
    ids = rng.permutation(ids)
    client.fill("t", (0,), "uint64", keyed={"max_rows": limit})
    last = np.zeros(limit, np.int64)
    for call, at in enumerate(np.array_split(np.arange(limit), calls)):
        client.index_reduce("t", ids[at], ids[at], inplace=True)
        last[at] = call
    named = np.r_[ids[:count:2], np.arange(count, dtype=np.uint64) + 2**40]
    last[:count:2] = calls
    client.index_reduce("t", named, named, "none", inplace=True)

    all_ids, last = np.r_[ids, named[-count:]], np.r_[last, np.full(count, calls)]
    kept = all_ids[np.lexsort((all_ids, last))[-limit * 9 // 10 :]]
    same(np.sort(client.get("t:ids").view(np.uint64)), np.sort(kept))
    same(client.get("t"), client.get("t:ids").view(np.uint64))
    same(client.index_select("t", all_ids), np.where(np.isin(all_ids, kept), all_ids, 0))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_large_calls_give_the_bits_of_a_dense_table_with_the_same_draws(client, rng, dtype):
    rows, width, count, draws = 30_000, 24, 20_000, {"normal": (0, 0.1), "seed": 3}
    client.fill("dense", (rows, width), dtype, random=draws)
    client.fill("keyed", (0, width), dtype, random=draws, keyed={})
    for _ in range(3):
        ids = rng.integers(0, rows, count)
        grad = rng.standard_normal((count, width), np.float32)
        bags = []
        for name in "dense", "keyed":
            bags.append(client.segment_reduce(name, np.arange(0, count, 40), src_index=ids))
            client.sparse_adam(name, ids, grad, 0.01)
            client.index_reduce(name, ids[:9].astype(np.uint16), bags[-1][:9], inplace=True)
        same(*bags)
    same(client.index_select("keyed", np.arange(rows)), client.get("dense"))
    same(client.get("keyed:adam_v"), client.get("dense:adam_v")[client.get("keyed:ids")])
