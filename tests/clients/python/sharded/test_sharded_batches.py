"""Batches of calls on sharded tables."""

import numpy as np
import pytest
from rig import assert_same, refused

from scatterd import ShardedTensor

BATCH = "POST /v1/batch"
DRAWS = {"normal": [0, 1], "seed": 3}


@pytest.fixture
def proxies(new_node, new_proxy):
    return [new_proxy(new_node()) for _ in range(3)]


def create(proxies, name):
    urls = [proxy.url for proxy in proxies]
    return ShardedTensor.create(urls, name, (30, 4), random=DRAWS, retries=0)


def look_up(table, on, ids):
    """`on` is a batch, or None for the calls alone."""
    bags = {"src_index": ids, "weights": np.arange(len(ids), dtype="float32"), "bounds": "skip"}
    for method, inputs, options in [
        ("index_select", [ids], {"bounds": "skip"}),
        ("gather_nd", [[[4, 1], [29, 3]]], {}),
        ("index_select", [[]], {}),
        ("segment_reduce", [[0, 2, 2, len(ids)], "mean"], bags),
        ("segment_reduce", [[1, 3, len(ids)], "mean"], bags | {"pool_on_shards": True}),
    ]:
        yield getattr(on or table, method)(*([table] if on else []), *inputs, **options)


def test_look_ups_take_the_rounds_of_the_slowest(proxies, rng):
    tables = [create(proxies, "a"), create(proxies[::-1], "b"), create(proxies[1:2], "c")]
    ids = rng.integers(-2, 30, 20)
    alone = [result for table in tables for result in look_up(table, None, ids)]
    for proxy in proxies:
        proxy.seen.clear()
    with tables[0].batch() as batch:
        joined = [result for table in tables for result in look_up(table, batch, ids)]
        ids[:] = 0
    for result, expected in zip(joined, alone, strict=True):
        assert_same(result.value, expected)
    assert {len(proxy.seen) for proxy in proxies} == {1, 2}


def train(tables, on, ids, grad):
    sgd, adagrad, adam, plain = tables
    moments = {name: adam.state(f"{adam.name}.{name}") for name in "mv"}
    moments["step"] = adam.state(f"{adam.name}.step", 3, "int64")
    for table, method, inputs, options in [
        (sgd, "sparse_sgd", [ids, grad[:1], 0.5], {"grad_index": 0 * ids}),
        (
            adagrad,
            "sparse_adagrad",
            [ids, grad, 0.5],
            {"state": adagrad.state(f"{adagrad.name}.s")},
        ),
        (adam, "sparse_adam", [ids[:1], grad[:1], 0.5], moments),
        (plain, "scatter_nd", [ids[:, None], grad, "max"], {}),
    ]:
        getattr(on or table, method)(*([table] if on else []), *inputs, **options)


def test_a_step_is_one_request_to_each_shard_and_can_be_finished(proxies, client, rng):
    alone, joined = ([create(proxies, f"{way}{at}") for at in range(4)] for way in "aj")
    ids, grad = rng.integers(0, 30, 20), rng.random((20, 4), "float32")
    train(alone, None, ids, grad)
    proxies[1].fail(BATCH, "lose reply")
    with refused("shard 1", applied=[0, 2], unknown=[1]) as caught, client.batch() as batch:
        train(joined, batch, ids, grad)
        grad[:] = 0
    caught.value.finish()
    for first, second in zip(alone, joined, strict=True):
        assert_same(second.numpy(), first.numpy())
    assert [len(proxy.sent(BATCH)) for proxy in proxies] == [1, 2, 1]


def test_a_shard_that_refuses_one_call_applies_none(proxies):
    a, b, c = (create(proxies, name) for name in "abc")
    before, ones = a.numpy(), np.ones((2, 4), "float32")
    with refused("shard 1.*reduce", applied=[0], pending=[1], call=2), a.batch() as batch:
        batch.scatter_nd(b, [[0], [3]], ones)
        batch.scatter_nd(a, [[0], [1]], ones)
        batch.scatter_nd(c, [[1], [4]], ones, "nonsense")
    before[0] = 1
    assert_same(a.numpy(), before)


def test_the_rules_of_a_batch_hold_before_anything_is_sent(proxies, client):
    a, b = create(proxies, "a"), create(proxies, "b")
    ones = np.ones((1, 4), "float32")
    for message, last in [
        ("another call of the batch changes", lambda on: on.sparse_sgd(a, [1], ones, 1)),
        ("either all calls change", lambda on: on.index_select(b, [1])),
        ("is 30", lambda on: on.sparse_sgd(b, [30], ones, 1)),
        ("cannot take Gather", lambda on: on.gather(b, 0, [[0]])),
        ("read by rows", lambda on: on.index_select(b, [0], dim=1)),
        ("either all on sharded tables", lambda on: on.delete("plain")),
    ]:
        with refused(message), client.batch() as batch:
            batch.sparse_sgd(a, [0], ones, 1)
            last(batch)
    assert not any(proxy.sent(BATCH) for proxy in proxies)
