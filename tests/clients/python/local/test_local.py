import gc
import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from rig import DTYPES, FLOAT8_DTYPES, assert_same, random_array, refused

from scatterd import Error, local


def calls(rng, dtype):
    """The name and arguments of one call of each function."""
    x, src = random_array(rng, (5, 3), dtype), random_array(rng, (7, 3), dtype)
    cells, rows, weights = rng.integers(0, 5, (7, 3)), rng.integers(0, 5, 7), src[:, 0]
    return [
        ("scatter", (x, 0, cells, src, "add"), {}),
        ("scatter", (x, 0, cells - 2, x[0, 0]), {"bounds": "skip"}),
        ("scatter_nd", (x, rows[:, None], src, "mul"), {"include_self": False}),
        ("gather", (x, 0, cells.astype(np.uint8)), {}),
        ("gather_nd", (x, rows[:, None].tolist()), {}),
        ("index_select", (x, [[2], [0]], 1), {}),
        ("index_reduce", (x, rows, src), {"src_index": rows, "weights": weights}),
        ("segment_reduce", (src, [0, 2, 2, 7]), {}),
        ("run", ("onnx.GatherElements", x, cells), {"axis": np.int8(0)}),
        ("run", ("tf.ScatterNd", rows[:, None], src), {"shape": np.array([5, 3])}),
    ]


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_results_are_the_daemons(client, rng, dtype):
    for name, arguments, options in calls(rng, dtype):
        expected = getattr(client, name)(*arguments, **options)
        assert_same(getattr(local, name)(*arguments, **options), expected)


@pytest.mark.parametrize("dtype", FLOAT8_DTYPES)
def test_the_8_bit_floats(dtype):
    assert_same(local.scatter(np.zeros(2, dtype), 0, [1], [1.5]), [0, 1.5], dtype)


def test_an_optimiser_updates_its_arrays_as_the_daemon_does(client, rng):
    arrays = {name: np.zeros((4, 2), np.float32) for name in ("table", "m", "v")}
    arrays["step"] = np.zeros(1, np.int64)
    stored = {name: client.put(name, array) for name, array in arrays.items()}
    rest = {"index": [3, 0, 3], "grad": random_array(rng, (3, 2), "float32"), "lr": 0.1}
    client.sparse_adam(**stored, **rest)
    assert local.sparse_adam(**arrays, **rest) is arrays["table"]
    for name, array in arrays.items():
        assert_same(array, stored[name].numpy())
    with refused("overlaps", field="m"):
        local.sparse_adam(**arrays | {"v": arrays["m"]}, **rest)
    with refused(r"grad\[0\]\[0\] is nan", field="grad"):
        local.sparse_adam(**arrays, **rest | {"grad": np.full((3, 2), np.nan, np.float32)})
    with refused("always updates table", field="inplace"):
        local.sparse_adam(**arrays, **rest, inplace=False)


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def field_of_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("other", np.int32)])
    records["value"] = array
    return records["value"]


class Subclass(np.ndarray):
    pass


LAYOUTS = {
    "columns": np.asfortranarray,
    "gaps": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "records": field_of_records,
    "subclass": lambda array: array.copy().view(Subclass),
}


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)
def test_any_strides_and_byte_order(rng, lay_out, dtype):
    x, src = random_array(rng, (4, 3), dtype), random_array(rng, (6, 3), dtype)
    index = rng.integers(0, 4, (6, 3))
    expected = x.copy()
    np.add.at(expected, (index, np.arange(3)), src)
    operands = 0, lay_out(index), lay_out(src), "add"
    assert_same(local.scatter(lay_out(x), *operands), expected)
    target, out = lay_out(x), lay_out(np.zeros_like(x))
    assert local.scatter(target, *operands, inplace=True) is target
    assert local.scatter(x, *operands, out=out) is out
    assert (target == expected).all()
    assert (out == expected).all()


def test_empty_0_d_and_reversed_broadcast_operands():
    assert_same(local.scatter(np.float32(1), 0, np.array(0), np.array(2, np.float32)), 2, "float32")
    assert_same(local.index_select(np.ones((3, 2))[::-1][:0], np.zeros(0, int)), np.ones((0, 2)))
    index = np.broadcast_to(np.arange(2)[::-1, None], (2, 3))
    assert_same(local.gather(np.arange(6).reshape(2, 3), 0, index), [[3, 4, 5], [0, 1, 2]])


def test_numbers_that_compare_equal_stay_apart():
    for number in 0.0, -0.0, 0:
        assert_same(local.scatter(np.ones(1), 0, [0], number), [number], "float64")
    with refused("int8 cannot hold", field="src"):
        local.scatter(np.ones(1, np.int8), 0, [0], 300)


def test_nothing_is_copied():
    table, src = np.zeros((1 << 16, 16), np.float32), np.ones((16, 1 << 16), np.float32).T
    index = np.broadcast_to(np.arange(1 << 16)[:, None], src.shape)
    tracemalloc.start()
    local.scatter(table, 0, index, src, "add", inplace=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < table.nbytes // 100
    assert (table == 1).all()


def test_calls_and_refusals_leak_nothing():
    x, index = np.zeros((300, 1)), np.array([[299]])

    def use():
        for _ in range(1000):
            local.plan("tf.ScatterNd", index, x[:1], shape=[300, 1]).execute()
            local.gather(x, 0, index, out=x[:1])
            for wrong in {"bounds": [1, "a"]}, {"bounds": "none"}, {"out": x}:
                with suppress(Error):
                    local.gather(x, 0, index, **wrong)
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(x)

    (blocks, references), (later_blocks, later_references) = use(), use()
    assert later_blocks - blocks < 500
    assert later_references == references


def test_inputs_that_overlap_the_destination_are_read_as_they_were():
    x = np.arange(6)
    local.scatter(x, 0, x[1:], x[:-1], inplace=True)
    assert_same(x, [0, 0, 1, 2, 3, 4])
    assert_same(local.gather(x, 0, [5, 4, 3, 2, 1, 0], out=x), [4, 3, 2, 1, 0, 0])
    assert_same(local.scatter(x, 0, [0], x[:1], "add", out=x), [8, 3, 2, 1, 0, 0])


def test_what_cannot_be_a_destination():
    frozen = np.frombuffer(bytes(16))
    assert_same(local.scatter(frozen, 0, [1], 5), [0.0, 5.0])
    for array in frozen, frozen[::-1], np.broadcast_to(0.0, 2):
        with refused("read-only", field="self", code=161002):
            local.scatter(array, 0, [1], 5, inplace=True)
        with refused("read-only", field="out"):
            local.gather(np.ones(2), 0, [0, 1], out=array)
    with refused("read-only", field="state"):
        local.sparse_adagrad(np.ones(2), [0], [1], 0.1, state=frozen)
    with refused("self is a list"):
        local.scatter([1, 2], 0, [1], 5, inplace=True)
    with refused("must not overlap itself"):
        local.gather(
            np.ones(2), 0, [0, 1], out=np.lib.stride_tricks.as_strided(np.ones(1), [2], [0])
        )
    assert not frozen.any()


def test_destinations_that_are_copied_must_not_overlap_either():
    table = np.zeros((3, 2))
    swapped = table.view(">f8")
    for one, other in (table[::-1], table[::-1]), (table, table[::-1]), (swapped, swapped):
        with refused("overlaps another operand that is written"):
            local.sparse_adagrad(one, [0], [[1, 2]], 1, state=other)
    windows = np.lib.stride_tricks.sliding_window_view(table.ravel(), 2, writeable=True)[::-1]
    with refused("must not overlap itself", field="self"):
        local.index_reduce(windows, [0], [[1, 2]], inplace=True)
    with refused("must not overlap itself", field="out"):
        local.index_select(np.ones((5, 2)), range(5), out=windows)
    assert not table.any()
    local.sparse_adagrad(table[::-1, 0], [0], [2], 1, state=table[::-1, 1], eps=0)
    assert_same(table, [[0.0, 0], [0, 0], [-1, 4]])


@pytest.mark.parametrize(
    ("message", "field", "change"),
    [
        (r"index\[1\] is 2, but self has size 2", "index", {"index": [0, 2]}),
        ("src has dtype float32", "src", {"src": np.ones(2, np.float32)}),
        ("src is required", "src", {"src": None}),
        ("must be one of", "src", {"src": np.array(["a", "b"])}),
        ("stored on a daemon", "src", {"src": "name"}),
        ("rank", "src", {"src": np.ones((1,) * 9)}),
        ("one of none", "reduce", {"reduce": "median"}),
        ("64 bits", "dim", {"dim": 2**64}),
        ("must be a bool, a string", "bounds", {"bounds": object()}),
        ('no attribute "ttl"', "ttl", {"ttl": 3}),
        ("out cannot be given with inplace", "out", {"out": np.ones(2)}),
        ("count of 1 or more", "workers", {"workers": 0}),
        ("the most is", "workers", {"workers": 10**6}),
    ],
)
def test_a_refusal_changes_nothing(message, field, change):
    x = np.zeros(2)
    with refused(message, field=field, status=None, in_doubt=False):
        local.scatter(x, **{"dim": 0, "index": [0, 1], "src": [1, 1], "inplace": True} | change)
    assert not x.any()


def test_an_unknown_operator_and_a_result_that_is_too_large():
    with refused('no built-in operator "Less"'):
        local.run("Less", [1], [2])
    with refused("out of memory", code=361001):
        local.gather(np.ones(1), 0, np.broadcast_to(0, 1 << 56))


def test_a_plan_reads_its_operands_each_time():
    counts, index = np.zeros(3, np.int64), np.array([2, 2])
    call = "Scatter", counts, index, 1
    with local.plan(*call, dim=0, reduce="add", inplace=True, repeatable=True) as step:
        assert step.output == {"dtype": "int64", "shape": [3]}
        assert step.tiling["cores"] == 1
        assert not counts.any()
        step.execute()
        index[0] = 0
        assert_same(step.execute(), [1, 0, 3])
    once = local.plan(*call, dim=0)
    assert_same(once.execute(), [1, 0, 1])
    for spent in step, once:
        with refused("deleted, or has run"):
            spent.execute()
    with refused("dim is 1", field="dim"):
        local.plan(*call, dim=1)


def large_sum(workers=2):
    rng = np.random.default_rng(1)
    index, src = rng.integers(0, 5000, 200_000), rng.random((200_000, 16), np.float32)
    call = np.zeros((5000, 16), np.float32), index, src
    assert local.plan("IndexReduce", *call, workers=workers).tiling["cores"] >= min(workers, 2)
    return local.index_reduce(*call, workers=workers).tobytes()


def test_threads_and_worker_counts_give_the_same_bits():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(large_sum, [1, 2, 3, 4, 5, 6] * 2)) == {large_sum()}


def test_other_threads_run_during_a_call():
    cell, seen = np.zeros(1, np.int64), set()
    call = local.plan("Scatter", cell, np.broadcast_to(0, 1 << 20), 1, dim=0, repeatable=True)

    def work():
        while not seen:
            call.execute()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets this thread go on
    try:
        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        seen.add(worker.is_alive())
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == {True}


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_in_the_middle_of_calls():
    expected, done = large_sum(), threading.Event()

    def keep_busy():
        while not done.is_set():
            large_sum()

    with ThreadPoolExecutor(1) as threads:
        threads.submit(keep_busy)
        try:
            with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
                assert pool.map_async(large_sum, [2] * 6, 1).get(300) == [expected] * 6
        finally:
            done.set()


def test_without_the_native_package_the_import_says_what_to_install():
    script = "import sys; sys.modules['scatterd_native'] = None; import scatterd.local"
    failure = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError" in failure.stderr
    assert "pip install the scatterd_native wheel" in failure.stderr
