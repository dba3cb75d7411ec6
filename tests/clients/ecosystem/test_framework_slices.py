"""The frameworks' operators on whole slices, against NumPy, with operands of any strides."""

from functools import partial

import numpy as np
import pytest
from rig import DTYPES, FLOAT8_DTYPES, assert_same, random_array, refused

NUMBERS = sorted({*DTYPES, "uint16", "uint32", "uint64"} - {"bool"})
INDEX_DTYPES = ["int8", "int16", "int32", "int64"]
ROUNDS = 150


def any_shape(rng, least, most):
    """Now and then an axis is empty, or long enough for the work to be shared among cores."""
    shape = rng.integers(1, 5, rng.integers(least, most + 1))
    if shape.size and rng.random() < 0.2:
        shape[rng.integers(shape.size)] = rng.choice([0, 40, 100])
    return tuple(shape.tolist())


def stored_view(client, rng, name, array):
    """The array as a view of a stored tensor that has its axes in another order."""
    order = rng.permutation(array.ndim)
    memory = array.transpose(order).copy()
    strides = np.array(memory.strides, int)[np.argsort(order)] // array.itemsize
    return client.put(name, memory).view(array.shape, strides.tolist())


def run(client, rng, op, *arrays, **attributes):
    views = [stored_view(client, rng, f"input{i}", np.asarray(a)) for i, a in enumerate(arrays)]
    return client.run(op, *views, **attributes)


def any_data(rng, shape):
    return random_array(rng, shape, rng.choice(NUMBERS + FLOAT8_DTYPES))


def per_sample(function, batch, shape, data, indices):
    result = np.empty(shape, data.dtype)
    for sample in np.ndindex(data.shape[:batch]):
        result[sample] = function(data[sample], indices[sample])
    return result


def test_onnx_gather_is_numpys_take(client, rng):
    for _ in range(ROUNDS):
        before, size, after = any_shape(rng, 0, 2), rng.integers(1, 9), any_shape(rng, 0, 2)
        data = any_data(rng, (*before, size, *after))
        indices = rng.integers(-size, size, any_shape(rng, 0, 2), rng.choice(INDEX_DTYPES))
        axis = len(before) - int(rng.integers(2)) * data.ndim
        actual = run(client, rng, "onnx.Gather", data, indices, axis=axis)
        assert_same(actual, np.take(data, indices, axis))


def test_tensorflows_gather_takes_from_each_sample(client, rng):
    for _ in range(ROUNDS):
        batch, outer, listed, inner = (any_shape(rng, 0, most) for most in (2, 1, 2, 1))
        params = any_data(rng, (*batch, *outer, 6, *inner))
        indices = rng.integers(0, 6, batch + listed)
        dims = len(batch) - (indices.ndim if listed and rng.integers(2) else 0)
        actual = run(
            client, rng, "tf.GatherV2", params, indices, axis=len(batch + outer), batch_dims=dims
        )
        take = partial(np.take, axis=len(outer))
        shape = batch + outer + listed + inner
        assert_same(actual, per_sample(take, len(batch), shape, params, indices))


def look_up(data, tuples):
    return data[tuple(np.moveaxis(tuples, -1, 0))]


def test_onnx_gather_nd_looks_up_in_each_sample(client, rng):
    for _ in range(ROUNDS):
        batch, listed, inner = (any_shape(rng, 0, 2) for _ in range(3))
        sizes = rng.integers(1, 6, rng.integers(1, 4))
        data = any_data(rng, (*batch, *sizes, *inner))
        indices = rng.integers(-sizes, sizes, (*batch, *listed, sizes.size))
        actual = run(client, rng, "onnx.GatherND", data, indices, batch_dims=len(batch))
        assert_same(actual, per_sample(look_up, len(batch), batch + listed + inner, data, indices))


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter_writes_a_run_into_each_sample(client, rng, mode):
    for _ in range(ROUNDS):
        before, size, after = any_shape(rng, 1, 3), int(rng.integers(1, 9)), any_shape(rng, 0, 2)
        length = int(rng.integers(0, size + 1))
        cache = any_data(rng, (*before, size, *after))
        update = random_array(rng, (*before, length, *after), cache.dtype)
        low, high = (0, size - length + 1) if mode == "linear" else (-30, 30)
        starts = rng.integers(low, high, before[0], rng.choice(INDEX_DTYPES))
        expected = cache.copy()
        for at in np.ndindex(before):
            expected[at][(starts[at[0]] + np.arange(length)) % size] = update[at]
        actual = run(
            client, rng, "onnx.TensorScatter", cache, update, starts, axis=len(before), mode=mode
        )
        assert_same(actual, expected)


def test_a_cache_is_updated_in_place_by_an_executor(client):
    cache = client.put("cache", np.zeros((2, 3, 1), np.int8))
    client.put("at", np.array([0, 1]))
    step = np.int8([[[1]], [[2]]])
    plan = client.plan("onnx.TensorScatter", cache, step, "at", inplace=True, repeatable=True)
    plan.execute()
    client.put("at", np.array([1, 2]))
    plan.execute()
    plan.execute()
    client.put("at", np.array([2, 3]))
    with refused(r"write_indices\[1\] is 3, but past_cache has size 3", field="write_indices"):
        plan.execute()
    assert_same(client.get("cache")[..., 0], [[1, 1, 0], [0, 2, 2]], np.int8)
    client.plan("onnx.TensorScatter", cache, step * 5, inplace=True).execute()
    assert_same(client.get("cache")[..., 0], [[5, 1, 0], [10, 2, 2]], np.int8)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_subtraction_has_the_bits_of_numpys(client, rng, dtype):
    table, updates = (random_array(rng, (rows, 7), dtype) for rows in (50, 31))
    if table.dtype.kind in "iu":
        updates[0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = rng.permutation(50)[:31]
    table[rows[1]] = updates[1, :3] = 0
    for given in (updates, np.broadcast_to(updates[:1], updates.shape)):
        expected = table.copy()
        expected[rows] -= given
        assert_same(client.run("tf.TensorScatterSub", table, rows[:, None], given), expected)
    expected = table.copy()
    expected[rows] -= updates
    assert_same(run(client, rng, "tf.TensorScatterSub", table, rows[:, None], updates), expected)


def test_segment_sums_drop_negative_ids(client, rng):
    for _ in range(ROUNDS):
        listed, inner, count = any_shape(rng, 0, 3), any_shape(rng, 0, 2), int(rng.integers(0, 9))
        data = random_array(rng, listed + inner, rng.choice(["float32", "int16", "complex128"]))
        ids = rng.integers(-2, count, listed, rng.choice(INDEX_DTYPES))
        expected = np.zeros((count, *inner), data.dtype)
        np.add.at(expected, ids[ids >= 0], data[ids >= 0])
        actual = run(client, rng, "tf.UnsortedSegmentSum", data, ids, num_segments=count)
        assert_same(actual, expected)


def test_an_executor_checks_segment_ids_that_have_changed(client):
    client.put("ids", np.array([1, -1, 1]))
    plan = client.plan("tf.UnsortedSegmentSum", [1, 2, 4], "ids", num_segments=2, repeatable=True)
    for _ in range(2):
        assert_same(plan.execute(), [0, 5])
    client.put("ids", np.array([1, -1, 2]))
    for _ in range(2):
        with refused(r"segment_ids\[2\] is 2, but out has size 2", field="segment_ids"):
            plan.execute()
