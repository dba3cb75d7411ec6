import itertools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from rig import DTYPES, PROGRAM, assert_same, random_array, refused

import scatterd
from scatterd import ShardedTensor
from support.daemon import daemon

REDUCTIONS = ["none", "add", "mul", "max", "min", "mean"]


@pytest.fixture(scope="module")
def five():
    with ExitStack() as stack:
        yield [stack.enter_context(daemon(PROGRAM, "--workers", "2")).url for _ in range(5)]


@pytest.fixture
def urls(five):
    yield five
    for tensor in stored(five):
        tensor.delete()


def stored(urls):
    return [tensor for url in urls for tensor in scatterd.Client(url).tensors()]


def holding(urls, array, name="t"):
    table = ShardedTensor.create(urls, name, array.shape, array.dtype, overwrite=True)
    table.write(0, array)
    return table


def random_tuples(rng, shape, positions, depth, bounds):
    ends = np.array(shape[:depth], int)
    low, high = {"strict": (0, ends), "wrap": (-ends, ends)}.get(bounds, (-2, ends + 2))
    return rng.integers(low, high, (*positions, depth)).astype(
        rng.choice(["int8", "int32", "int64"])
    )


def compare(client, table, array, rng, positions, depth, reduce, **options):
    indices = random_tuples(rng, array.shape, positions, depth, options["bounds"])
    updates = random_array(rng, (*positions, *array.shape[depth:]), array.dtype)
    table.write(0, array)
    table.scatter_nd(indices, updates, reduce, **options)
    expected = client.scatter_nd(array, indices, updates, reduce, **options)
    assert_same(table.numpy(), expected)
    slices = client.gather_nd(expected, indices, bounds=options["bounds"])
    assert_same(table.gather_nd(indices, bounds=options["bounds"]), slices)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_reduction_has_the_bits_of_one_daemon(client, urls, rng, dtype):
    array = random_array(rng, (11, 4), dtype)
    table = holding(urls[:3], array)
    undefined = {"b": ["mean"], "c": ["max", "min"]}.get(array.dtype.kind, [])
    for reduce, include_self in itertools.product(REDUCTIONS, [True, False]):
        if reduce not in undefined:
            options = {"include_self": include_self, "bounds": "strict"}
            compare(client, table, array, rng, (30,), 1, reduce, **options)


@pytest.mark.parametrize("shards", [1, 2, 5])
@pytest.mark.parametrize("shape", [(7, 3, 2), (3,)])
@pytest.mark.parametrize("bounds", ["strict", "wrap", "skip", "clip"])
def test_every_depth_has_the_bits_of_one_daemon(client, urls, rng, shards, shape, bounds):
    array = random_array(rng, shape, "float32")
    table = holding(urls[:shards], array)
    for depth, positions in itertools.product(range(len(shape) + 1), [(), (0,), (4, 9)]):
        reduce = str(rng.choice(["none", "add", "mean"]))
        compare(client, table, array, rng, positions, depth, reduce, bounds=bounds)


def test_an_unsigned_index_is_never_negative_and_updates_may_be_a_number(urls):
    table = ShardedTensor.create(urls[:3], "t", (4, 2), "uint32")
    indices = np.array([[1], [2**64 - 1], [1]], np.uint64)
    with refused(str(2**64 - 1)):
        table.scatter_nd(indices, 1, bounds="wrap")
    table.scatter_nd(indices, 2, "add", bounds="skip")
    table.scatter_nd(indices, 1, "add", bounds="clip")
    assert_same(table.numpy(), [[0, 0], [6, 6], [0, 0], [1, 1]], "uint32")


@pytest.mark.parametrize("order", "CF")
def test_a_large_skewed_call_has_the_bits_of_one_daemon(client, urls, rng, order):
    table = ShardedTensor.create(urls, "t", (20_000, 32), "float32", fill=1)
    indices = (rng.zipf(1.1, (60_000, 1)) - 1) % 20_000
    updates = np.asarray(rng.random((60_000, 32), np.float32), order=order)
    table.scatter_nd(indices, updates, "add")
    expected = client.scatter_nd(np.ones(table.shape, np.float32), indices, updates, "add")
    assert_same(np.asarray(table), expected)


@pytest.mark.parametrize("shape", [(0, 3), (4, 0)])
def test_empty_tables(urls, shape):
    table = ShardedTensor.create(urls[:3], "t", shape)
    table.scatter_nd([[9]], np.zeros((1, shape[1]), np.float32), bounds="skip")
    assert_same(table.copy_to(urls[3:]).numpy(), np.zeros(shape, np.float32))


def test_low_rows_are_spread_over_the_shards(urls):
    ShardedTensor.create(urls[:3], "t", 10, "int8").write(0, range(10))
    rows = [tensor.numpy().tolist() for tensor in stored(urls) if tensor.nbytes]
    assert rows == [[0, 3, 6, 9], [1, 4, 7], [2, 5, 8]]


@pytest.mark.parametrize(
    ("indices", "updates", "options", "message"),
    [
        ([[0, 0], [1, 0], [5, 0]], [1] * 3, {}, r"indices\[2\]\[0\] is 5, but .* 5 along dim 0"),
        ([[0, 0], [1, 2]], [1] * 2, {}, r"indices\[1\]\[1\] is 2, but .* 2 along dim 1"),
        ([[0, 0], [-1, 0]], [1] * 2, {}, "is -1"),
        ([[0, 0], [1, -3]], [1] * 2, {"bounds": "wrap"}, "is -3"),
        ([[0, 0, 0]], [1], {}, "up to 2 coordinates"),
        (0, 1, {}, "tuples"),
        ([[0], [1]], [[1, 1]], {}, r"updates has shape \(1, 2\)"),
        ([[0], [1]], np.ones((2, 2)), {}, "updates has dtype float64"),
        ([[0, 0]], [1], {"bounds": "clamp"}, "bounds is .clamp."),
        ([[0, 0], [1, 0]], [1] * 2, {"reduce": "avg"}, "reduce"),
        ([[9, 0]], [1], {"reduce": "avg", "bounds": "skip"}, "reduce"),
    ],
)
def test_a_bad_call_changes_no_shard(urls, indices, updates, options, message):
    table = ShardedTensor.create(urls[:2], "t", (5, 2))
    with refused(message, code=161002):
        table.scatter_nd(indices, updates, **options)
    assert not table.numpy().any()


def test_ranges_of_rows(urls):
    expected = np.zeros((8, 2), np.int32)
    table = holding(urls[:3], expected)
    for start, stop in itertools.combinations_with_replacement(range(9), 2):
        expected[start:stop] += stop
        table.write(start, expected[start:stop])
        assert_same(table.read(start, stop), expected[start:stop])
    assert_same(table.numpy(), expected)
    for call in lambda: table.read(2, 9), lambda: table.write(-1, [[1, 1]]):
        with refused("not among its 8"):
            call()


def test_threads_and_copies_of_a_handle_lose_no_update(urls):
    table = ShardedTensor.create(urls[:3], "t", 6, "int64")

    def count(handle):
        for _ in range(20):
            handle.scatter_nd(np.arange(6)[:, None], [1] * 6, "add")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, [table, table, pickle.loads(pickle.dumps(table))]))
    assert_same(table.numpy(), [60] * 6)


def test_the_urls_may_come_in_any_order(urls):
    array = np.arange(20).reshape(10, 2)
    holding(urls[:3], array)
    for order in [*itertools.permutations(urls[:3]), ", ".join(urls[:3])]:
        table = ShardedTensor.open(order, "t")
        assert (table.urls, table.shape, table.dtype) == (urls[:3], (10, 2), array.dtype)
        assert_same(table.numpy(), array)


def test_other_sets_of_urls_are_refused(urls):
    a, b, c, d, e = urls
    holding([a, b], np.arange(4))
    holding([c, d], np.arange(4))
    for given, message in [
        ([a], r"has 2 shards, but the URLs give \[0\]"),
        ([a, b, e], '"t"'),
        ([a, d], "different tables"),
        ([a, b, a + "/"], "the same daemon"),
        ([], "at least one"),
    ]:
        with refused(message):
            ShardedTensor.open(given, "t")


def test_a_record_that_cannot_be_trusted_is_refused(urls):
    holding(urls[:1], np.arange(4))
    record, rows = stored(urls)
    for change, message in [
        ({"scatterd.layout": "3"}, "layout version 3"),
        ({"shape": "four"}, "damaged"),
        ({"shape": "[5]"}, "do not fit"),
    ]:
        record.client.fill("t", 0, metadata=record.metadata | change)
        with refused(message):
            ShardedTensor.open(urls[:1], "t")
    with refused("plain tensor"):
        ShardedTensor.open(urls[:1], rows.name)


def test_layout_version_1_stays_readable(urls):
    record = {"scatterd.layout": "1", "id": "0f", "dtype": "int64", "shape": "[3]", "shards": "2"}
    for shard, rows in enumerate([[10, 12], [11]]):
        client = scatterd.Client(urls[shard])
        client.fill("t", 0, "uint8", metadata=record | {"shard": str(shard), "complete": "true"})
        client.put("t.0f", rows)
    assert_same(ShardedTensor.open(urls[:2], "t").numpy(), [10, 11, 12])


def test_creating_again_leaves_the_table_whole(urls):
    holding(urls[:2], np.arange(4))
    for given in urls[:2], [urls[2], urls[1]]:
        with refused("exists", status=412):
            ShardedTensor.create(given, "t", 4)
    assert_same(ShardedTensor.open(urls[:2], "t").numpy(), np.arange(4))
    assert stored(urls[2:]) == []


def test_a_failed_creation_leaves_nothing(urls, new_node):
    small = new_node("--max-memory", "4M").url
    with refused("memory", status=507):
        ShardedTensor.create([urls[0], small], "t", 4 << 20)
    with refused("needs an axis"):
        ShardedTensor.create(urls, "t", ())
    assert stored([*urls, small]) == []


def test_a_handle_to_a_replaced_table_does_not_touch_the_new_one(urls):
    old = holding(urls[:2], np.zeros(4, int))
    new = holding(urls[1::-1], np.arange(4))
    for call in old.numpy, lambda: old.scatter_nd([[0]], [9]):
        with refused("no tensor", status=404):
            call()
    old.delete()
    assert_same(ShardedTensor.open(urls[:2], "t").numpy(), np.arange(4))
    new.delete()
    assert stored(urls) == []


def test_what_is_left_of_a_table_can_be_removed(urls):
    holding(urls[:3], np.arange(4))
    ShardedTensor.remove(urls[:1], "t")
    ShardedTensor.remove(urls, "t")
    assert stored(urls) == []


@pytest.mark.parametrize(("before", "after"), [(1, 4), (3, 2), (2, 5)])
def test_resharding(urls, rng, before, after):
    array = rng.random((103, 2))
    told = []
    holding(urls[:before], array).copy_to(
        urls[:after], "u", piece_bytes=400, progress=lambda *done: told.append(done)
    )
    assert told == [(25, 103), (50, 103), (75, 103), (100, 103), (103, 103)]
    assert_same(ShardedTensor.open(urls[:after], "u").numpy(), array)


def test_resharding_holds_one_piece_at_a_time(urls):
    table = ShardedTensor.create(urls[:2], "t", (8192, 1024), fill=1)
    tracemalloc.start()
    try:
        copy = table.copy_to(urls[2:], piece_bytes=1 << 20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20
    assert (copy.numpy() == 1).all()


@pytest.mark.parametrize("moment", [1, 4])
def test_a_write_during_a_copy_fails_the_copy(urls, moment):
    table = holding(urls[:2], np.arange(4))

    def meddle(done, _):
        with refused("still being made or copied"):
            ShardedTensor.open(urls[2:], "t")
        if done == moment:
            table.scatter_nd([[0]], [9])

    with refused("ETag", status=412):
        table.copy_to(urls[2:], piece_bytes=1, progress=meddle)
    assert stored(urls[2:]) == []


# Row operators

every_layout = pytest.mark.parametrize("shards", [1, 2, 5])
every_bounds = pytest.mark.parametrize("bounds", ["strict", "wrap", "skip", "clip"])
RANDOM = {"normal": (0, 1), "seed": 5}


def random_rows(rng, size, count, bounds):
    return random_tuples(rng, (size,), (count,), 1, bounds)[:, 0]


@every_layout
def test_a_random_table_has_the_bits_of_one_daemon(client, urls, shards):
    table = ShardedTensor.create(urls[:shards], "t", (13, 3, 2), "float16", random=RANDOM)
    assert_same(table.numpy(), client.fill("t", table.shape, "float16", random=RANDOM).numpy())
    with refused("sets first_row", field="random"):
        ShardedTensor.create(urls[:shards], "u", 4, random=RANDOM | {"first_row": 1})


@every_layout
@every_bounds
def test_look_ups_and_bags_have_the_bits_of_one_daemon(client, urls, rng, shards, bounds):
    for dtype, count in [("float32", 60), ("bfloat16", 60), ("int16", 60), ("float32", 0)]:
        array = random_array(rng, (9, 2, 3), dtype)
        table, ids = holding(urls[:shards], array), random_rows(rng, 9, count, bounds)
        expected = client.index_select(array, ids.reshape(4, -1), bounds=bounds)
        assert_same(table.index_select(ids.reshape(4, -1), bounds=bounds), expected)
        assert_same(table[-2], array[-2])
        offsets = np.sort(rng.integers(0, count + 1, 12))
        for reduce, weights in itertools.product(
            REDUCTIONS,
            [None, random_array(rng, count, dtype), random_array(rng, (count, 2), dtype)],
        ):
            bags = {"src_index": ids, "weights": weights, "bounds": bounds}
            expected = client.segment_reduce(array, offsets, reduce, **bags)
            assert_same(table.segment_reduce(offsets, reduce, **bags), expected)


@every_layout
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_pooling_on_the_shards_differs_only_by_rounding(client, urls, rng, shards, dtype):
    array = rng.integers(-8, 8, (9, 3)).astype(dtype)  # whose sums are exact in any order
    table, offsets = holding(urls[:shards], array), [2, 9, 9, 10, 40]
    bags = {"src_index": rng.integers(-1, 9, 44), "bounds": "skip"}
    for reduce, weights in [("add", rng.integers(1, 4, 44).tolist()), ("mean", None)]:
        pooled = table.segment_reduce(offsets, reduce, weights=weights, pool_on_shards=True, **bags)
        assert_same(pooled, client.segment_reduce(array, offsets, reduce, weights=weights, **bags))
    with refused("needs add or mean", field="pool_on_shards"):
        table.segment_reduce(offsets, "max", pool_on_shards=True, **bags)
    for bad in ([], [2, 1], [0, 45], [-1, 0]):
        with refused("offsets", field="offsets"):
            table.segment_reduce(bad, pool_on_shards=True, **bags)


def test_a_long_pooled_mean_does_not_stall(urls):
    table = ShardedTensor.create(urls[:2], "t", (4, 2), fill=0.1)
    ids = np.arange(2_000_003) % 4
    means = table.segment_reduce([0, 3, 3, len(ids)], "mean", src_index=ids, pool_on_shards=True)
    np.testing.assert_allclose(means, [[0.1] * 2, [0] * 2, [0.1] * 2], rtol=2e-3)


def adam_state(table):
    step = table.state("step", len(table.urls), "int64")
    return {"m": table.state("m"), "v": table.state("v"), "step": step}


@every_layout
@every_bounds
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_optimisers_have_the_bits_of_one_daemon(client, urls, rng, shards, bounds, dtype):
    table = ShardedTensor.create(urls[:shards], "t", (4, 5), dtype, random=RANDOM)
    states = adam_state(table) | {"sums": table.state("sums", 4)}
    client.put("t", table.numpy())
    for name, state in states.items():
        client.fill(name, 1 if name == "step" else state.shape, state.dtype)
    optimisers = [
        ("sparse_sgd", {}),
        ("sparse_adagrad", {"state": "v"}),
        ("sparse_adagrad", {"state": "sums"}),
        ("sparse_adam", {"m": "m", "v": "v", "step": "step"}),
    ]
    for count, (method, names) in itertools.product([30, 0, 1, 30], optimisers):
        plain = {"grad": random_array(rng, (count, 5), dtype)}
        bagged = {
            "grad": random_array(rng, (7, 5), "float32"),
            "grad_index": random_rows(rng, 7, count, bounds),
            "weights": random_array(rng, count, "float32"),
        }
        for gradients in (plain, bagged):
            call = {"index": random_rows(rng, 4, count, bounds), "lr": 0.1, "bounds": bounds}
            getattr(client, method)("t", **call, **gradients, **names)
            own = {field: states[name] for field, name in names.items()}
            getattr(table, method)(**call, **gradients, **own)
    assert states.pop("step").numpy().tolist() == [8] * shards
    for name, sharded in (states | {"t": table}).items():
        assert_same(sharded.numpy(), client.get(name))


def test_a_refused_step_changes_no_shard(urls):
    table = ShardedTensor.create(urls[:3], "t", (2, 2))  # of which the last shard has no row
    call = adam_state(table) | {"index": [0, 1], "grad": np.ones((2, 2), np.float32), "lr": 1}
    changes = [
        {"index": [0, 2]},
        {"index": [0]},
        {"grad_index": [0, 2]},
        {"grad": np.ones((2, 3), np.float32)},
        {"grad": np.ones((2, 2))},
        {"grad": np.float32([[1, 1], [1, np.nan]])},
        {"weights": [1]},
        {"weights": [[1, 1], [1, 1]]},
        {"weights": [np.inf, 1]},
        {"bounds": "clamp"},
        {"lr": np.nan},
        {"m": table},
        {"m": "m"},
        {"v": table.state("longer", (3, 2))},
        {"v": table.state("wider", (2, 3))},
        {"v": ShardedTensor.create(urls[2::-1], "reversed", (2, 2))},
        {"step": table.state("one", 1, "int64")},
    ]

    def versions():
        return [tensor.client.tensor(tensor).etag for tensor in stored(urls)]

    before = versions()
    for change in changes:
        with refused(None, field=next(iter(change)), in_doubt=False):
            table.sparse_adam(**(call | change))
    assert versions() == before


def test_only_the_gradients_that_are_used_must_be_finite(urls):
    table = ShardedTensor.create(urls[:2], "t", (2, 1))
    grad = np.float32([[1], [np.nan], [2]])
    with refused(r"grad\[1\]\[0\] is nan"):
        table.sparse_sgd([0, 1], grad, 1, grad_index=[2, 1])
    table.sparse_sgd([0, 1], grad, 1, grad_index=[2, 0])
    table.sparse_sgd([0, -1, 1], grad, 1, weights=[1, np.inf, 1], bounds="skip")
    assert_same(table.numpy(), [[-3], [-3]], "float32")


def test_trainers_that_start_together_share_one_state(urls):
    table = ShardedTensor.create(urls[:3], "t", (3, 2))

    def train(row):
        table.sparse_adam([row % 2], [[1, 1]], 0.1, **adam_state(table))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(train, range(8)))
    assert adam_state(table)["step"].numpy().tolist() == [8, 8, 8]
    assert len(stored(urls)) == 4 * 3 * 2
    with refused("exists, but the state must be"):
        table.state("m", 3)
