"""`with client.batch()`."""

import numpy as np
import pytest
from rig import assert_same, random_array, refused

import scatterd


def changes(rng, rows, count, dtype):
    """For each kind of write: its operator, the tensors that it changes, and its other fields."""
    table, ids = random_array(rng, (rows, 24), dtype), rng.integers(0, rows, count)
    grad, state = random_array(rng, (count, 24), dtype), np.zeros((rows, 24), "float32")
    step = {"index": ids, "grad": grad, "lr": 0.1}
    in_place = {"inplace": True, "reduce": "add"}
    cells = {"dim": 0, "index": rng.integers(0, rows, grad.shape), "src": grad} | in_place
    slices = {"indices": ids[:, None], "updates": grad}
    yield "SparseSgd", {"table": table}, step
    yield "SparseAdagrad", {"table": table, "state": state}, step
    yield "SparseAdam", {"table": table, "m": state, "v": state, "step": np.zeros(1, int)}, step
    yield "Scatter", {"self": table}, cells
    yield "Scatter", {"self": table}, cells | {"reduce": "mean"}
    yield "ScatterNd", {"input": table}, slices | in_place
    yield "IndexReduce", {"self": table}, {"index": ids, "src": grad} | in_place
    yield "IndexSelect", {"out": grad}, {"self": table, "index": ids}
    yield "tf.TensorScatterSub", {"tensor": table}, slices | {"inplace": True}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_each_item_has_the_bits_that_it_has_alone(client, rng, dtype):
    sizes = (5, 0), (5, 40), (3000, 300), (4000, 30_000)
    calls = [call for size in sizes for call in changes(rng, *size, dtype)]
    pairs = []
    with client.batch() as batch:
        for at, (op, written, fields) in enumerate(calls):
            alone, joined = (
                {port: client.put(f"{way}{at}.{port}", array) for port, array in written.items()}
                for way in ("alone", "joined")
            )
            client.run(op, **alone, **fields)
            batch.run(op, **joined, **fields)
            pairs += zip(alone.values(), joined.values(), strict=True)
    for alone, joined in pairs:
        assert_same(joined.numpy(), alone.numpy())


def test_look_ups_give_arrays_and_versions(client, rng):
    arrays = [random_array(rng, (9, 3), dtype) for dtype in ("int8", "bfloat16", "complex128")]
    tables = [client.put(f"t{at}", array) for at, array in enumerate(arrays)]
    with client.batch() as batch:
        rows = [batch.index_select(table, [[8], [0]]) for table in tables]
        bags = batch.segment_reduce("t2", [0, 2], src_index=[1, 1], if_match=tables[2].etag)
        inline, empty = batch.gather(np.float32([5, 6]), 0, [1]), batch.index_select("t0", [])
        with refused("has not been sent"):
            print(bags.value)
    for result, array, table in zip(rows, arrays, tables, strict=True):
        assert_same(result.value, array[[[8], [0]]])
        assert result.etag == table.etag and result.value.flags.writeable
    assert_same(bags.value, 2 * arrays[2][[1]])
    assert_same(inline.value, [6], "float32")
    assert empty.value.shape == (0, 3) and inline.etag == "unknown"


def test_changes_give_handles(client):
    old, new, gone = (client.put(name, [at]) for at, name in enumerate(["live", "next", "gone"]))
    with client.batch() as batch:
        renamed = batch.rename(new, old, if_match=new.etag)
        deleted = batch.delete(gone)
        made = batch.index_select(np.int8([4, 5]), [1], out="made")
    assert {tensor.name: tensor.etag for tensor in client.tensors()} == {
        "live": renamed.value.etag,
        "made": made.etag,
    }
    assert deleted.value is None and (renamed.value.numpy(), made.value.numpy()) == ([1], [5])


def test_an_array_counts_as_it_was_when_its_call_was_added(client):
    table, ids = client.put("t", np.arange(3)), np.zeros(100_000, int)
    with client.batch() as batch:
        results = []
        for at in range(3):
            ids[:] = at
            results.append(batch.index_select(table, ids))
    assert [set(result.value) for result in results] == [{0}, {1}, {2}]


def test_a_batch_that_fails_or_is_abandoned_changes_nothing(client):
    a, b = client.put("a", [0]), client.put("b", [0])
    with refused("is 1", status=400, field="indices", call=1), client.batch() as batch:
        first = batch.scatter_nd(a, [0], 1, inplace=True)
        batch.scatter_nd(b, [1], 1, inplace=True)
    with refused("has failed"):
        print(first.value)
    with refused("rules out", status=412, call=0), client.batch() as batch:
        batch.rename(a, b, overwrite=False)
    with pytest.raises(KeyError), client.batch() as batch:
        batch.delete(a)
        raise KeyError
    with refused("block has ended"):
        batch.delete(b)
    with refused("at most 1024"), client.batch() as batch:
        for at in range(1025):
            batch.index_select(a, [0], out=f"made{at}")
    with client.batch():
        pass
    assert [tensor.etag for tensor in client.tensors()] == [a.etag, b.etag]


def test_a_batch_whose_reply_is_lost_in_a_kill_applies_once(new_node, new_proxy):
    node = new_node(durable=True, durability="sync")
    proxy = new_proxy(node)
    with scatterd.Client(proxy.url) as client:
        tables = [client.put(f"t{at}", [0]) for at in range(26)]
        proxy.fail("POST /v1/batch", "lose reply", then=node.restart)
        with client.batch() as batch:
            results = [batch.scatter_nd(table, [0], 5, "add", inplace=True) for table in tables]
        assert [result.etag for result in results] == [client.tensor(t).etag for t in tables]
        proxy.fail("POST /v1/batch", "cut reply")
        with client.batch() as batch:
            results = [batch.index_select(table, [0] * 1000) for table in tables]
        assert {cell for result in results for cell in result.value} == {5}
    assert len(proxy.sent("POST /v1/batch")) == 4
