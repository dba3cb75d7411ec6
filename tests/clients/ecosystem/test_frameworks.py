"""ONNX's and TensorFlow's names. Some worked examples are those of the frameworks' manuals."""

import json

import numpy as np
import pytest
from plain import array, tensor
from rig import DTYPES, assert_same, random_array

f32, i32, i64 = np.float32, np.int32, np.int64
ROW = f32([[1, 2, 3, 4, 5]])
GRID = f32([[1, 2, 3], [4, 5, 6]])
ROWS = i32([[4], [3], [1], [7]])
NEW = f32([9, 10, 11, 12])


def call(http, op, **fields):
    return array(http.expect(200, f"POST /v1/ops/{op}?format=values", fields).json["output"])


def elements(indices, **fields):
    return {
        "data": ROW,
        "indices": i64([indices]),
        "updates": f32([[1.5, 2.5]]),
        "axis": 1,
    } | fields


def rows(**fields):
    return {"indices": ROWS, "updates": NEW} | fields


def cache(**fields):
    return {"past_cache": GRID, "update": f32([[7, 8], [9, 0]]), "axis": 1} | fields


def segments(**fields):
    return {"data": NEW, "segment_ids": i32([2, -1, 2, 0]), "num_segments": 3} | fields


def lookup(indices, name="params", **fields):
    return {name: GRID, "indices": i64(indices)} | fields


@pytest.mark.parametrize(
    ("op", "fields", "expected"),
    [
        ("onnx.ScatterElements", elements([1, 3]), [[1, 1.5, 3, 2.5, 5]]),
        ("onnx.ScatterElements", elements([1, -3]), [[1, 1.5, 2.5, 4, 5]]),
        ("onnx.ScatterElements", elements([1, 1], reduction="add"), [[1, 6, 3, 4, 5]]),
        ("onnx.ScatterElements", elements([1, 1], reduction="mul"), [[1, 7.5, 3, 4, 5]]),
        ("onnx.ScatterElements", elements([1, 1], reduction="max"), [[1, 2.5, 3, 4, 5]]),
        ("onnx.ScatterElements", elements([1, 1], reduction="min"), [[1, 1.5, 3, 4, 5]]),
        ("onnx.ScatterElements", elements([0, 0], reduction="mean"), [[5 / 3, 2, 3, 4, 5]]),
        ("onnx.ScatterElements", elements([0, -1], axis=None), [[1.5, 2.5, 3, 4, 5]]),
        ("onnx.ScatterND", rows(data=f32(range(1, 9))), [1, 11, 3, 10, 9, 6, 7, 12]),
        (
            "onnx.ScatterND",
            rows(data=f32([1, 1]), indices=i64([[-1], [1], [-2], [1]]), reduction="add"),
            [12, 32],
        ),
        (
            "onnx.GatherElements",
            {"data": f32([[1, 2], [3, 4]]), "indices": i64([[0, 0], [-1, 0]]), "axis": 1},
            [[1, 1], [4, 3]],
        ),
        (
            "onnx.GatherElements",
            {"data": f32([[1, 2], [3, 4]]), "indices": i64([[1, 0]])},
            [[3, 2]],
        ),
        ("tf.TensorScatterUpdate", rows(tensor=f32([1] * 8)), [1, 11, 1, 10, 9, 1, 1, 12]),
        ("tf.TensorScatterUpdate", rows(tensor=f32([1, 1]), indices=ROWS * 0), [12, 1]),
        ("tf.TensorScatterAdd", rows(tensor=f32([1] * 8)), [1, 12, 1, 11, 10, 1, 1, 13]),
        ("tf.TensorScatterAdd", rows(tensor=f32([1, 1]), indices=i32([1, 1, 0, 1])), [12, 32]),
        ("tf.ScatterNd", rows(shape=[8]), [0, 11, 0, 10, 9, 0, 0, 12]),
        ("tf.ScatterNd", rows(shape=i32([8])), [0, 11, 0, 10, 9, 0, 0, 12]),
        ("tf.ScatterNd", rows(shape=i64([2]), indices=ROWS % 2), [9, 33]),
        ("tf.ScatterNd", rows(shape=[4], bad_indices_policy="IGNORE"), [0, 11, 0, 10]),
        ("tf.ScatterNd", rows(shape=[2], indices=ROWS[:0], updates=NEW[:0]), [0, 0]),
        ("onnx.Scatter", elements([1, -2]), [[1, 1.5, 3, 2.5, 5]]),
        ("onnx.Gather", lookup(-1, "data"), [4, 5, 6]),
        ("onnx.GatherND", lookup([[2], [0]], "data", batch_dims=1), [3, 4]),
        ("onnx.TensorScatter", cache(), [[7, 8, 3], [9, 0, 6]]),
        ("onnx.TensorScatter", cache(write_indices=None), [[7, 8, 3], [9, 0, 6]]),
        (
            "onnx.TensorScatter",
            cache(write_indices=[2, 1], mode="circular"),
            [[8, 2, 7], [4, 9, 0]],
        ),
        ("tf.GatherV2", lookup([2, 0], axis=i32(1)), [[3, 1], [6, 4]]),
        ("tf.GatherV2", lookup([2, 0], axis=1, batch_dims=1), [3, 4]),
        ("tf.GatherNd", lookup([[1, 2], [2, 0]], bad_indices_policy="IGNORE"), [6, 0]),
        ("tf.TensorScatterSub", rows(tensor=f32([1, 1]), indices=ROWS % 2), [-8, -32]),
        ("tf.TensorScatterMin", rows(tensor=f32([1, 20]), indices=ROWS % 2), [1, 10]),
        ("tf.TensorScatterMax", rows(tensor=f32([1, 20]), indices=ROWS % 2), [9, 20]),
        ("tf.UnsortedSegmentSum", segments(), [12, 0, 20]),
        ("tf.UnsortedSegmentSum", segments(num_segments=i64(4)), [12, 0, 20, 0]),
        ("TF.scatter_nd", rows(shape=[8], bad_indices_policy=""), [0, 11, 0, 10, 9, 0, 0, 12]),
    ],
)
def test_worked_examples(http, op, fields, expected):
    assert_same(call(http, op, **fields), expected, f32)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scatter_nd_adds_to_zeros_in_every_dtype(client, rng, dtype):
    indices = rng.integers(0, 3000, (5000, 1))
    updates = random_array(rng, (5000, 70), dtype)
    expected = client.scatter_nd(np.zeros((3000, 70), dtype), indices, updates, reduce="add")
    actual = client.run("tf.ScatterNd", indices=indices, updates=updates, shape=[3000, 70])
    assert_same(actual, expected)


@pytest.mark.parametrize(
    ("op", "fields", "field", "message"),
    [
        (
            "onnx.ScatterElements",
            elements([1, -6]),
            "indices",
            "onnx.ScatterElements: indices[0][1] is -6, but data has size 5 along axis 1",
        ),
        (
            "onnx.ScatterElements",
            elements([1, 3], axis=2),
            "axis",
            "axis is 2, but data has rank 2",
        ),
        (
            "onnx.ScatterElements",
            elements([1]),
            "updates",
            "must have the shape of indices, [1, 1]",
        ),
        ("onnx.ScatterElements", elements([1, 3], data=i32(ROW)), "updates", "the dtype of data"),
        ("onnx.ScatterElements", elements([1, 3], data=None), "data", "data is required"),
        ("onnx.ScatterElements", elements([1, 3], data="index"), "data", '"index"'),
        ("onnx.ScatterElements", elements([1, 3], dim=1), "dim", 'did you mean "axis"'),
        ("onnx.ScatterElements", elements([1, 3], reduction="sum"), "reduction", "one of none"),
        (
            "onnx.ScatterND",
            rows(data=np.ones(8, bool), updates=NEW > 0, reduction="mean"),
            "reduction",
            "reduction is mean, which is not defined for bool",
        ),
        ("onnx.GatherElements", {"data": ROW, "indices": i64([0])}, "indices", "the rank of data"),
        ("tf.TensorScatterAdd", rows(tensor=f32([[0, 0]])), "updates", "+ tensor.shape[K:]"),
        ("tf.TensorScatterAdd", rows(tensor=NEW, reduce="mul"), "reduce", "unknown field"),
        ("tf.ScatterNd", rows(), "shape", "shape is required"),
        ("tf.ScatterNd", rows(shape=[-1]), "shape", "-1"),
        ("tf.ScatterNd", rows(shape=[2] * 9), "shape", "9"),
        ("tf.ScatterNd", rows(shape=[2**62, 4]), "shape", "4611686018427387904"),
        ("tf.ScatterNd", rows(shape=f32([8])), "shape", "int32 or int64"),
        ("tf.ScatterNd", rows(shape="stored"), "shape", "an array of integers"),
        ("tf.ScatterNd", rows(shape=[7]), "indices", "indices[3][0] is 7, but out has size 7"),
        ("onnx.Scatter", elements([1, 3], reduction="add"), "reduction", "unknown field"),
        ("onnx.Gather", lookup([3], "data", axis=1), "indices", "data has size 3 along axis 1"),
        ("onnx.Gather", lookup([0], "data", axis=2), "axis", "must be in [-2, 1]"),
        ("onnx.Gather", {"data": f32(1), "indices": [0]}, "data", "data is 0-d"),
        ("onnx.Gather", lookup(np.zeros([1] * 8), "data"), "indices", "has rank 9"),
        ("onnx.GatherND", lookup([[0], [3]], "data", batch_dims=1), "indices", "3 along axis 1"),
        ("onnx.GatherND", lookup([[0]], "data", batch_dims=1), "indices", "starts with [1]"),
        ("onnx.GatherND", lookup([[0, 0]] * 2, "data", batch_dims=1), "indices", "after its batch"),
        ("onnx.GatherND", lookup([0, 0], "data", batch_dims=1), "batch_dims", "less than the"),
        ("onnx.TensorScatter", cache(axis=None), "axis", "axis is -2, but that is the batch axis"),
        ("onnx.TensorScatter", cache(update=ROW), "update", "update has shape [1, 5]"),
        ("onnx.TensorScatter", cache(update=i32(GRID)), "update", "the dtype of past_cache"),
        ("onnx.TensorScatter", cache(write_indices=[0]), "write_indices", "must be [2]"),
        ("onnx.TensorScatter", cache(write_indices=[0, 2]), "write_indices", "[1] is 2, but"),
        ("onnx.TensorScatter", cache(write_indices=[-1, 0]), "write_indices", "[0] is -1, but"),
        (
            "onnx.TensorScatter",
            cache(write_indices=np.uint64([0, 2**63]), mode="circular"),
            "write_indices",
            "[1] is 9223372036854775808",
        ),
        ("tf.GatherV2", lookup([-1]), "indices", "is -1, but params has size 2 along axis 0"),
        ("tf.GatherV2", lookup([0, 0], batch_dims=1), "axis", "must be at least 1"),
        ("tf.GatherV2", lookup([0, 0], batch_dims=2), "batch_dims", "indices has only rank 1"),
        ("tf.GatherV2", lookup([0], axis=i32([0, 1])), "axis", "must be one int32 or int64"),
        ("tf.GatherNd", lookup([[0, 3]]), "indices", "params has size 3"),
        ("tf.TensorScatterSub", rows(tensor=NEW > 0), "tensor", "tensor has dtype bool"),
        ("tf.UnsortedSegmentSum", segments(num_segments=2), "segment_ids", "[0] is 2, but out"),
        ("tf.UnsortedSegmentSum", segments(num_segments=-1), "num_segments", "0 or more"),
        ("tf.UnsortedSegmentSum", segments(segment_ids=[0]), "segment_ids", "starts with [1]"),
        ("tf.UnsortedSegmentSum", segments(segment_ids=ROWS), "segment_ids", "has rank 2"),
    ],
)
def test_errors_use_the_frameworks_words(http, op, fields, field, message):
    reply = http.ask(f"POST /v1/ops/{op}", fields)
    assert reply.status in (400, 404)
    assert reply.json["field"] == field
    assert message in reply.json["error"]


def test_tensorflow_refuses_a_negative_index_without_advice_that_it_cannot_follow(http):
    reply = http.expect(400, "POST /v1/ops/tf.ScatterNd", rows(shape=[8], indices=-ROWS))
    assert reply.json["error"].endswith("is -4, but out has size 8 along dim 0")


def test_a_shape_in_binary_must_be_contiguous(http):
    def send(status, stride):
        shape = {"dtype": "int32", "shape": [2], "strides": [stride], "bytes_at": 0}
        fields = {"indices": i32([[1, 0]]), "updates": f32([5]), "shape": shape}
        head = json.dumps(fields, default=tensor).encode()
        return http.expect(
            status,
            "POST /v1/ops/tf.ScatterNd?format=values",
            head + i32([2, 1] * 5000).tobytes(),
            {"Inference-Header-Content-Length": len(head)},
        ).json

    assert_same(array(send(200, 1)["output"]), [[0], [5]], f32)
    for stride in (0, 9000):
        assert "contiguous" in send(400, stride)["error"]


def test_they_are_listed_with_their_own_fields_and_defaults(http):
    listed = {
        op["name"]: (
            [port["name"] for port in op["inputs"]],
            {attr["name"]: attr.get("default") for attr in op["attributes"]},
        )
        for op in http.expect(200, "GET /v1/ops").json["ops"]
        if "." in op["name"]
    }
    policy = {"bad_indices_policy": "ERROR"}
    assert listed == {
        "onnx.ScatterElements": (["data", "indices", "updates"], {"axis": 0, "reduction": "none"}),
        "onnx.ScatterND": (["data", "indices", "updates"], {"reduction": "none"}),
        "onnx.GatherElements": (["data", "indices"], {"axis": 0}),
        "tf.TensorScatterUpdate": (["tensor", "indices", "updates"], policy),
        "tf.TensorScatterAdd": (["tensor", "indices", "updates"], policy),
        "tf.ScatterNd": (["indices", "updates"], policy | {"shape": None}),
        "onnx.Gather": (["data", "indices"], {"axis": 0}),
        "onnx.GatherND": (["data", "indices"], {"batch_dims": 0}),
        "onnx.Scatter": (["data", "indices", "updates"], {"axis": 0}),
        "onnx.TensorScatter": (
            ["past_cache", "update", "write_indices"],
            {"axis": -2, "mode": "linear"},
        ),
        "tf.TensorScatterSub": (["tensor", "indices", "updates"], policy),
        "tf.TensorScatterMin": (["tensor", "indices", "updates"], policy),
        "tf.TensorScatterMax": (["tensor", "indices", "updates"], policy),
        "tf.UnsortedSegmentSum": (["data", "segment_ids"], {"num_segments": None}),
        "tf.GatherV2": (["params", "indices"], {"axis": 0, "batch_dims": 0}),
        "tf.GatherNd": (["params", "indices"], policy),
    }


def test_two_phases_in_place(http, client):
    client.put("table", f32([0] * 8))
    client.put("rows", ROWS)
    fields = rows(tensor="table", indices="rows", inplace=True, repeatable=True)
    plan = http.expect(201, "POST /v1/ops/tf.TensorScatterAdd/workspace-size", fields).json
    assert plan["op"] == "tf.TensorScatterAdd"
    execute = f"POST /v1/executors/{plan['executor']}/execute"
    for _ in range(2):
        http.expect(200, execute)
    client.put("rows", ROWS + 1)
    assert "is 8, but tensor has size 8" in http.expect(400, execute).json["error"]
    assert_same(http.read("table"), [0, 22, 0, 20, 18, 0, 0, 24], f32)


def test_scatter_nd_may_overwrite_its_updates(http, client):
    client.put("x", NEW)
    fields = {"indices": ROWS % 4, "updates": "x", "shape": [4], "out": "x"}
    http.expect(200, "POST /v1/ops/tf.ScatterNd", fields)
    assert_same(http.read("x"), [9, 11, 0, 22], f32)
