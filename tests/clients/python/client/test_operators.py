import subprocess
import sys

import numpy as np
import pytest
from rig import DTYPES, EXAMPLES, assert_same, random_array, refused

import scatterd
from support.daemon import clean_environment

X = np.arange(12, dtype=np.float32).reshape(3, 4)
INDEX = [[0, 0, 2], [1, 0, 2]]
SRC = [[-1, -2, -3], [-4, -5, -6]]
SUM = np.array([[-3, 1, -1, 3], [-1, 1, 0, 7], [8, 9, 10, 11]], np.float32)


def test_operands_in_every_form(client):
    x = client.put("x", X)
    index = client.put("i", INDEX)
    for target in X, x, "x", x.view(), scatterd.View("x"), {"dtype": "fp32", "data": X.tolist()}:
        result = client.scatter(target, 1, index, SRC, reduce="add")
        assert_same(result, SUM)
        assert result.flags.writeable
    assert_same(client.scatter(self=X, dim=np.int64(-1), index=INDEX, src=SRC, reduce=1), SUM)
    assert_same(x.numpy(), X)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_four_operators_against_numpy(client, rng, dtype):
    table, updates = random_array(rng, (5, 4), dtype), random_array(rng, (3, 4), dtype)
    index = np.argsort(rng.random((5, 4)), axis=0)[:3]
    expected = table.copy()
    np.put_along_axis(expected, index, updates, 0)
    assert_same(client.scatter(table, 0, index, updates), expected)
    assert_same(client.gather(expected, 0, index), updates)
    expected = table.copy()
    expected[index[:, 0]] = updates
    assert_same(client.scatter_nd(table, index[:, :1], updates), expected)
    assert_same(client.gather_nd(expected, index[:, :1]), updates)


@pytest.mark.parametrize(
    ("reduce", "with_self", "without"),
    [("none", 4, 4), ("add", 18, 6), ("mul", 96, 8), ("max", 12, 4), ("min", 2, 2), ("mean", 6, 3)],
)
def test_reductions(client, reduce, with_self, without):
    assert_same(client.scatter([12, 1], 0, [0, 0], [2, 4], reduce), [with_self, 1])
    result = client.scatter_nd([12, 1], [[0], [0]], [2, 4], reduce, include_self=False)
    assert_same(result, [without, 1])


def test_bounds(client):
    assert_same(client.scatter([0, 0], 0, [-1], [5], bounds="wrap"), [0, 5])
    assert_same(client.gather_nd([7, 8], [[-1], [1]], bounds="skip"), [0, 8])
    with refused(r"index\[0\] is -1", status=400, code=161002, field="index", in_doubt=False):
        client.gather([7, 8], 0, [-1])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float32", 2), ("float16", float("inf")), ("float32", np.float64(0.5)), ("int64", 2**62 + 1)],
)
def test_a_plain_number_as_src(client, dtype, value):
    assert_same(client.scatter(np.zeros(3, dtype), 0, [0, 2], value), [value, 0, value], dtype)


def test_other_scalars(client):
    assert_same(client.scatter([0j, 0j], 0, [1], 1 + 2j), [0, 1 + 2j])
    assert_same(client.scatter([False, False], 0, [1], True), [False, True])
    assert_same(client.scatter_nd(X[0], [2], 9), [0, 1, 9, 3], "float32")
    assert_same(client.gather_nd(X, [1, 2]), 6, "float32")


@pytest.mark.parametrize("dtype", ["uint8", "int16", ">i4", "uint32", "uint64"])
def test_an_index_of_any_integer_dtype(client, dtype):
    assert_same(client.gather([7, 8], 0, np.array([1, 0], dtype)), [8, 7])


def test_an_empty_list_is_an_index(client):
    assert_same(client.scatter(X, 0, [], []), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.gather(X, 0, [[0.0]]), "index has dtype float64, but must hold integers"),
        (
            lambda c: c.gather(X[0], 0, np.array([2**63], np.uint64)),
            "is 9223372036854775808, but self",
        ),
        (lambda c: c.gather(X[0], 0, [True]), "must hold integers"),
        (lambda c: c.scatter([1, 2], 0, [0], [0.5]), r"src\[0\] is 0.5, which int64 cannot hold"),
        (lambda c: c.scatter(X[0], 0, [0], np.ones(1)), "src has dtype float64"),
        (lambda c: c.scatter(X, 0, [[0]], None), "src is required"),
        (lambda c: c.scatter(X, 0, [[0]], 1, reduction="add"), 'did you mean "reduce"'),
        (lambda c: c.scatter(X, 0, [[0]], 1, inplace=True), "inplace"),
        (lambda c: c.scatter(X, 0, [[0]], 1, out=X), "must be a stored tensor"),
        (lambda c: c.scatter(X, object(), [[0]], 1), "cannot be sent"),
        (lambda c: c.run("GatherNd", X, [0], [0]), "each of input, indices once"),
        (lambda c: c.run("Scater", X), "Scatter"),
    ],
)
def test_mistakes_are_named(client, call, message):
    with refused(message):
        call(client)


def test_stored_results_are_handles(client):
    x = client.put("x", X)
    out = client.scatter(x, 1, INDEX, SRC, "add", out="y")
    assert (out.name, out.shape) == ("y", (3, 4))
    assert_same(out.numpy(), SUM)
    changed = client.scatter(x, 1, INDEX, SRC, "add", inplace=True)
    assert changed.name == "x"
    assert changed.etag == client.tensor(x).etag != x.etag
    assert_same(x.numpy(), SUM)


def test_views(client):
    x = client.put("x", X)
    assert_same(client.gather(x.view(3, strides=4, offset=1), 0, [2, 0]), [9, 1], "float32")
    assert_same(client.gather(x.view(12, dtype="int32"), 0, [1]), X[0, 1:2].view(np.int32))
    client.gather(X[0], 0, [3, 3], out=x.view(2, offset=4))
    assert_same(x.numpy()[1], [3, 3, 6, 7], "float32")
    rows = client.put("rows", [[2], [0]])
    assert_same(client.gather(X, 0, rows.broadcast_to((2, 4))), X[[2, 0]])
    with refused("cannot be broadcast"):
        rows.broadcast_to((3, 4))


@pytest.mark.parametrize("dtype", ["int64", "uint16"])
def test_a_broadcast_index_travels_unexpanded(new_node, new_proxy, rng, dtype):
    proxy = new_proxy(new_node())
    client = scatterd.Client(proxy.url)
    table = rng.random((50, 256), np.float32)
    rows = rng.integers(0, 50, 1000).astype(dtype)
    index = np.broadcast_to(rows[::-1, None], (1000, 256))
    x = client.put("x", table)
    assert_same(client.gather(x, 0, index), table[rows[::-1]])
    assert_same(client.plan("Gather", x, index, dim=0).execute(), table[rows[::-1]])
    assert [seen.size < 9000 for seen in proxy.sent("POST /v1/ops")] == [True, True]


def test_many_ids_travel_as_int32_only_if_they_fit(new_node, new_proxy, rng):
    proxy = new_proxy(new_node())
    client, ids = scatterd.Client(proxy.url), rng.integers(0, 50, 100_000)
    assert_same(client.segment_reduce(np.arange(50), [0, len(ids)], src_index=ids), [ids.sum()])
    assert proxy.sent("POST /v1/ops")[0].size < ids.nbytes * 0.51
    for wrong in 2**32 + 1, -(2**32) + 1:
        ids[-1] = wrong
        with refused(f"is {wrong}, but", field="src_index"):
            client.segment_reduce(np.arange(50), [0, len(ids)], src_index=ids)


def test_any_axis_of_any_operand_may_be_broadcast(client, rng):
    shape = (3, 4, 5)
    for axes in np.ndindex(2, 2, 2):
        small = np.where(axes, 1, shape)
        dense = [rng.random(small), rng.integers(0, 4, small), rng.random(small)]
        x, index, src = (np.broadcast_to(array, shape) for array in dense)
        expected = client.scatter(x.copy(), 1, index.copy(), src.copy(), "add")
        assert_same(client.scatter(x, 1, index, src, "add"), expected)


def test_a_single_use_executor(client):
    executor = client.plan("Scatter", X, INDEX, SRC, dim=1, reduce="add")
    assert executor.output == {"dtype": "float32", "shape": [3, 4]}
    assert executor.describe()["tiling"] == executor.tiling
    with executor:
        assert_same(executor.execute(workspace_size=executor.workspace_size), SUM)
        with refused("executor", status=409):
            executor.execute()


def test_a_repeatable_executor_reads_new_contents(client):
    x, src = client.fill("x", 2, "float16"), client.put("src", [1], dtype="float16")
    with client.plan(
        "scatter", x, [1], src, dim=0, reduce="mean", inplace=True, repeatable=True
    ) as e:
        assert e.execute().name == "x"
        client.put(src, [3.5], dtype="float16")
        e.execute(workspace=client.fill(None, e.workspace_size, "uint8"))
    assert_same(x.numpy(), [0, 2], "float16")
    with refused("executor", status=404):
        e.describe()


def test_a_stream_runs_in_order(client):
    x = client.fill("x", 1, "int64", 1)
    double = client.plan("Scatter", x, [0], 2, dim=0, reduce="mul", inplace=True, repeatable=True)
    with client.stream() as stream:
        for _ in range(10):
            client.scatter(x, 0, [0], 1, "add", inplace=True, stream=stream)
            double.execute(stream=stream)
    assert_same(x.numpy(), [3 * 2**10 - 2])
    with refused("stream", status=404):
        stream.describe()


def test_a_stream_reports_its_failure_once(client):
    x = client.fill("x", 1)
    with refused("is 6", status=400), client.stream() as stream:
        client.scatter(x, 0, [5], 1, inplace=True, stream=stream)
        with refused("is 5", field="index"):
            stream.synchronize()
        assert stream.describe()["failed"] is False
        client.scatter(x, 0, [6], 1, inplace=True, stream=stream)


def test_descriptions(client):
    assert {"Scatter", "ScatterNd", "Gather", "GatherNd"} <= {op["name"] for op in client.ops()}
    assert client.op("gather_nd")["name"] == "GatherNd"
    assert client.info()["version"] == scatterd.__version__
    assert client.healthy() and client.ready()
    assert "# TYPE scatterd_" in client.metrics()
    assert "/v1/tensors/{name}" in client.openapi()["paths"]


def run_example(name, url):
    environment = clean_environment() | {"SCATTERD_URL": url}
    return subprocess.check_output([sys.executable, EXAMPLES / name], env=environment, text=True)


def test_the_embedding_example_learns(client):
    losses = [
        float(line.split()[-1]) for line in run_example("embedding.py", client.url).splitlines()
    ]
    assert losses[0] > 0.9 and losses[-1] < 0.001
    assert list(client.tensors()) == []


def test_the_graph_example(url):
    assert run_example("graph.py", url) == "[[2.0, 3.0], [5.0, 3.0], [2.5, 5.5], [2.0, 2.0]]\n"


def test_calls_and_executors_take_conditions(client):
    first = client.put("n", [0])
    second = client.scatter(first, 0, [0], 1, "add", inplace=True, if_match=first.etag)
    assert second.etag == client.tensor("n").etag != first.etag
    step = client.plan("Scatter", first, [0], 10, dim=0, reduce="add", inplace=True)
    for stale in (
        lambda: client.scatter(first, 0, [0], 1, "add", inplace=True, if_match=first.etag),
        lambda: client.gather(first, 0, [0], if_match=first.etag),
        lambda: client.gather([7], 0, [0], out="n", if_none_match="*"),
        lambda: step.execute(if_none_match=second.etag),
    ):
        with refused(None, status=412):
            stale()
    assert_same(step.execute(if_match=second.etag).numpy(), [11])


def test_a_list_never_takes_the_dtype_of_an_index(client):
    result = client.run("tf.ScatterNd", [[2], [0]], [1.5, 2], shape=[3])
    assert_same(result, [2, 0, 1.5])


@pytest.mark.parametrize("dtype", ["uint16", "uint64", "float8_e4m3fn", "float8_e5m2"])
def test_clip_and_a_plain_number_as_updates(client, dtype):
    table = client.fill("t", (3, 2), dtype)
    client.scatter_nd(table, np.array([[9]], np.uint8), 3, bounds="clip", inplace=True)
    assert_same(client.gather_nd(table, [[-5], [2]], bounds="clip"), [[0, 0], [3, 3]], dtype)
