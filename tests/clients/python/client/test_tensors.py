import time
import tracemalloc
from collections import deque

import numpy as np
import pytest
from rig import DTYPES, FLOAT8_DTYPES, assert_same, random_array, refused

import scatterd


@pytest.mark.parametrize("dtype", [*DTYPES, "uint16", "uint32", "uint64", *FLOAT8_DTYPES])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5, 3), (1, 2) * 4])
def test_an_array_comes_back_the_same_and_writable(client, rng, dtype, shape):
    array = random_array(rng, shape, dtype)
    handle = client.put("x", array)
    assert (handle.name, handle.dtype, handle.shape) == ("x", array.dtype, shape)
    assert handle.nbytes == array.nbytes
    for copy in client.get("x"), handle.numpy(), np.asarray(handle):
        assert_same(copy, array)
        assert copy.flags.writeable


ARRANGEMENTS = {
    "fortran": np.asfortranarray,
    "transposed": np.transpose,
    "stepped": lambda a: a[::2, 1::3],
    "reversed": lambda a: a[::-1, ::-1],
    "big-endian": lambda a: a.astype(">f4"),
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
@pytest.mark.parametrize("shape", [(6, 7), (900, 700), (2, 600_000)])
def test_any_arrangement_in_memory_is_taken(client, rng, arrange, shape):
    array = arrange(rng.random(shape, np.float32))
    plain = np.array(array, np.float32, order="C")
    assert_same(client.put("x", array).numpy(), plain)
    assert_same(client.gather_nd(array, np.empty(0, int)), plain)
    out = arrange(np.zeros(shape, np.float32))
    if out.flags.writeable:
        assert client.get("x", out=out) is out
        assert np.array_equal(out, plain)


def test_transfers_make_no_copy_of_the_array(client):
    array, out = np.ones((4096, 2048), np.float32), np.empty((4096, 2048), np.float32)
    tracemalloc.start()
    try:
        client.put("x", array.T)
        client.put("x", array)
        client.scatter_nd("x", np.arange(4096)[:, None], array, "add", inplace=True)
        client.get("x", out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes / 8
    assert (out == 2).all()


def test_lists_and_dtypes(client):
    assert_same(client.put("x", [[1, 2], [3, 4]]).numpy(), [[1, 2], [3, 4]], "int64")
    assert_same(client.put("x", 2.5).numpy(), 2.5, "float64")
    assert_same(client.put("x", [2.0, 3], dtype=np.int8).numpy(), [2, 3], "int8")
    assert_same(client.put("x", [0.1], dtype="BF16").numpy(), [0.1], "bfloat16")
    assert_same(client.put("x", [2**63 - 1]).numpy(), [2**63 - 1], "int64")


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("I8", "int8"),
        ("i8", "int64"),
        ("U8", "uint8"),
        ("u8", "uint64"),
        ("U16", "uint16"),
        ("B", "uint8"),
        ("<H", "uint16"),
        ("F", "complex64"),
        ("F16", "float16"),
        ("f8", "float64"),
        ("F8_E4M3", "float8_e4m3fn"),
        ("torch.float", "float32"),
    ],
)
def test_other_names_for_dtypes(client, alias, name):
    assert client.fill("x", 1, alias).dtype.name == name


def test_large_integers_in_a_list_stay_exact(client):
    mixed, exact = [[1.0, 2**53 + 1], [np.int64(2**63 - 1), -2]], [[1, 2**53 + 1], [2**63 - 1, -2]]
    assert_same(client.put("x", mixed, dtype="int64").numpy(), exact)
    assert_same(client.put("x", deque(mixed), dtype="int64").numpy(), exact)
    assert_same(client.put("x", np.array(exact, object), dtype="int64").numpy(), exact)
    assert_same(client.put("x", [10**30, 1], dtype="float32").numpy(), [1e30, 1], "float32")
    assert_same(client.put("x", [1, 2**64 - 1]).numpy(), [1, 2**64 - 1], "uint64")
    assert_same(client.put("x", [0.5, 2**60]).numpy(), [0.5, 2**60], "float64")
    x = client.fill("x", (2, 2), "int64")
    assert_same(client.scatter_nd(x, [[0], [1]], mixed), exact)
    assert_same(client.patch(x, 0, mixed).numpy(), exact)


def test_patch_takes_only_bytes_or_the_tensors_own_dtype(client):
    x = client.fill("x", 4, "float32")
    one = np.ones(1, np.float32)
    for wrong in np.ones(2), np.ones(2, np.int32), np.int16(1), np.ones(2).data:
        with refused("data has dtype .*, but it must have the tensor's, float32", field="data"):
            client.patch(x, 0, wrong)
    with refused("a float32 starts at a multiple of 4", field="offset"):
        client.patch(x, 1, one)
    assert not x.numpy().any()
    for at, data in enumerate([one.astype(">f4"), one.view(np.uint8), bytearray(one), range(1, 2)]):
        client.patch(x, 4 * at, data)
    assert_same(x.numpy(), [1, 1, 1, 1], "float32")


@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        ([1, 300], "uint8", r"data\[1\] is 300, which uint8 cannot hold"),
        ([[0, 1.5]], "int32", r"data\[0\]\[1\] is 1.5"),
        ([float("nan")], "int64", "is nan"),
        ([1e6], "float16", "float16 cannot hold"),
        ([1j], "float32", "float32 cannot hold"),
        ([2], "bool", "bool cannot hold"),
        ([[1], [2, 3]], None, "not an array"),
        (["a"], None, "must be one of bool"),
        (np.zeros(1, "datetime64[s]"), None, "datetime64"),
        ([1.0, 2**63], "int64", r"data\[1\] is 9223372036854775808"),
        ([1, 2**70], "int64", r"data\[1\] is 1180591620717411303424"),
        ([1, None], "float32", "float32 cannot hold"),
        ([0.5, 2**53 + 1], "int64", r"data\[0\] is 0.5"),
        ([float("inf"), 1], "int64", r"data\[0\] is inf"),
        ([-1, 2**63 + 1], None, "int64 cannot hold"),
        (np.array([2.0**64]), "uint64", "uint64 cannot hold"),
        ([1000], "float8_e4m3fn", "cannot hold"),
        (np.ma.masked_equal([1, -999], -999), None, "masked elements"),
        ([1], "floot", "not a dtype"),
    ],
)
def test_what_a_dtype_cannot_hold_is_refused(client, data, dtype, message):
    with refused(message, code=161002, status=None):
        client.put("x", data, dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *[("float32", v) for v in (0, -0.0, float("-inf"), float("nan"), np.float32(0.1))],
        ("int64", 2**63 - 1),
        ("complex64", 1 - 2j),
        ("bool", True),
        ("bfloat16", 3),
    ],
)
def test_fill(client, dtype, value):
    assert_same(client.fill("x", (2, 3), dtype, value).numpy(), np.full((2, 3), value, dtype))


def test_a_name_cannot_reach_another_route(client):
    client.put("x", [1])
    for name in "x?format=meta", "../tensors/x", "x y", "é", "":
        with refused("name"):
            client.get(name)


def test_an_unnamed_tensor_in_a_with_block(client):
    with client.put(None, [1, 2]) as one, client.fill(None, 2) as other:
        assert one.name != other.name
        assert_same(client.get(one.name), [1, 2])
        other.delete()
    with refused(one.name, status=404, code=161001):
        one.numpy()
    client.delete(one, missing_ok=True)


def test_ttl(client):
    client.put("a", [1], ttl=0.01)
    client.fill("b", 1, ttl=0.01)
    client.gather([1], 0, [0], out="c", ttl=0.01)
    client.put("stays", [1])
    deadline = time.monotonic() + 60
    while [tensor.name for tensor in client.tensors()] != ["stays"]:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_metadata(client):
    metadata = {"unit": 'µm & "more" +%20', "": ""}
    assert client.put("a", [1], metadata=metadata).metadata == metadata
    client.fill("b", 1, metadata=metadata)
    assert client.tensor("b").metadata == metadata
    assert [tensor.metadata for tensor in client.tensors()] == [metadata] * 2
    largest = {"k": "é" * 8000}
    assert client.put("a", [1], metadata=largest).metadata == largest


def test_conditions(client):
    first = client.put("x", [1], overwrite=False)
    second = client.put("x", [2], if_match=first.etag)
    for stale in (
        lambda: client.put("x", [3], overwrite=False),
        lambda: client.fill("x", 1, overwrite=False),
        lambda: client.put("x", [3], if_match=first.etag),
        lambda: client.patch("x", 0, b"3", if_match=first.etag),
        lambda: client.get("x", if_match=first.etag),
        lambda: client.read("x", 0, 1, if_match=first.etag),
        lambda: client.delete("x", if_match=first.etag),
    ):
        with refused("ETag", status=412):
            stale()
    assert_same(client.get("x", if_match=second.etag), [2])


def test_ranges_and_patches(client):
    client.put("x", np.arange(6, dtype=np.int16))
    client.patch("x", 2, [10, 20])
    client.patch("x", 8, np.array([40], ">i2"))
    client.patch("x", 10, bytearray(b"\x32"))
    assert_same(client.get("x"), [0, 10, 20, 3, 40, 50], "int16")
    assert_same(client.read("x", 2, 4).view(np.int16), [10, 20], "int16")
    assert client.read("x", 0, 0).size == 0
    with refused("only bytes 10-11/12"):
        client.read("x", 10, 4)
    with refused("12 bytes", status=416):
        client.read("x", 12, 1)
    with refused("offset", status=400):
        client.patch("x", 11, b"ab")


def test_out_must_fit(client):
    client.put("x", np.arange(4))
    for out in np.zeros(3, int), np.zeros(4, float), np.broadcast_to(0, 4), [0] * 4:
        with refused("out", field="out"):
            client.get("x", out=out)
    assert_same(client.get("x"), np.arange(4))


def test_listing_goes_through_every_page(client):
    names = [f"p.{number:03}" for number in range(80)]
    for name in [*names, "q"]:
        client.fill(name, 1, metadata={"pad": "." * 16000})  # a page ends at 1 MiB
    assert [tensor.name for tensor in client.tensors("p.")] == names


def test_a_refusal_before_the_end_of_a_large_body_is_read(new_node):
    client = scatterd.Client(new_node("--max-memory", "8M").url)
    with refused("memory", status=507, in_doubt=False):
        client.put("x", np.broadcast_to(np.uint8(1), 100 << 20))
    assert client.put("x", [1]).shape == (1,)


def test_a_snapshot_outlives_the_daemon(new_node):
    node = new_node(durable=True)
    client = scatterd.Client(node.url)
    client.put("saved", [1])
    client.snapshot()
    client.put("lost", [2])
    node.restart()
    assert [tensor.name for tensor in client.tensors()] == ["saved"]


def test_rows_are_read_and_written(client):
    table = client.fill("t", (4, 2), "uint64")
    written = client.write_rows(table, 1, [[1.0, 2**63 + 1]], if_match=table.etag)
    client.write_rows(table, 2, np.array([[3, 5], [4, 6]], ">u8").T)
    assert_same(client.read_rows(table, 1), [[1, 2**63 + 1], [3, 4], [5, 6]], "uint64")
    out = np.ones((1, 2), np.uint64)
    assert client.read_rows(table, stop=1, out=out) is out and not out.any()

    before = client.get(table)
    for wrong in np.zeros((1, 2)), [[1, 2, 3]], [[1, 2]] * 5:
        with refused(None, status=400):
            client.write_rows(table, 0, wrong)
    with refused(None, status=412):
        client.write_rows(table, 0, [[1, 2]], if_match=written.etag)
    assert_same(client.get(table), before)
