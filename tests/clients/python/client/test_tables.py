"""Random tables, resizing and renaming."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from rig import FLOAT8_DTYPES, assert_same, refused

import scatterd

NORMAL = {"normal": (0.5, 2), "seed": 7}
UNIFORM = {"uniform": (-3, 1), "seed": 2**63 - 1}
X = np.arange(8, dtype=np.float32).reshape(4, 2)
either = pytest.mark.parametrize("random", [NORMAL, UNIFORM], ids=["normal", "uniform"])


def split_mix(seed, positions):
    bits = np.uint64(seed) + (np.uint64(positions) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def documented(random, count):
    bits = split_mix(split_mix(random["seed"], [0])[0], np.arange(count))
    if "uniform" in random:
        low, high = random["uniform"]
        return low + (high - low) * ((bits >> 12) / 2**52)
    u, v = (((half & 0xFFFFFFFF) + 0.5) / 2**32 for half in (bits >> 32, bits))
    mean, deviation = random["normal"]
    return mean + deviation * np.sqrt(-2 * np.log(u)) * np.sin(np.pi * (v - 0.5))


def draw(client, shape, random, dtype="float64"):
    return client.fill("drawn", shape, dtype, random=random).numpy()


@either
def test_cells_follow_the_documented_formula(client, random):
    drawn = draw(client, (1000, 77), random).ravel()
    np.testing.assert_allclose(drawn, documented(random, drawn.size), rtol=0, atol=1e-14)
    assert_same(draw(client, (), random), drawn[0])
    assert draw(client, (3, 0), random).shape == (3, 0)


def test_the_bits_never_change(client):
    assert int(draw(client, 10_000, NORMAL).view(np.uint64).sum()) == 14240124974408735716
    assert_same(draw(client, 10_000, UNIFORM), documented(UNIFORM, 10_000))


def test_draws_have_the_right_moments_and_are_unrelated(client):
    count = 400_000
    one, other = (draw(client, count, {"normal": (0, 1), "seed": seed}) for seed in (0, 1))
    zeros = [one, one**2 - 1, one**3 / 3, (one**4 - 3) / 8, one * other, one[1:] * one[:-1]]
    assert np.abs([zero.mean() for zero in zeros]).max() < 5 / count**0.5


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", *FLOAT8_DTYPES])
def test_a_narrow_cell_is_the_nearest_to_the_wide_one(client, dtype):
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    for deviation in (2, float(ml_dtypes.finfo(dtype).smallest_normal)):
        random = {"normal": (0, deviation), "seed": 3}
        wide, narrow = draw(client, 5001, random), draw(client, 5001, random, dtype)
        cast = wide.astype(dtype)  # which may round twice
        errors = [np.abs(array.astype(np.float64) - wide) for array in (narrow, cast)]
        assert (errors[0] <= errors[1]).all()


@either
def test_a_part_has_the_cells_of_its_place(client, random):
    whole = draw(client, (100, 3, 5), random)
    assert_same(draw(client, (32, 3, 5), random | {"first_row": 4, "row_step": 3}), whole[4::3])
    operand = {"dtype": "float64", "shape": whole.shape, "random": random}
    assert_same(client.index_select(operand, [99, 0]), whole[[99, 0]])


@pytest.mark.parametrize(
    ("random", "dtype", "field", "message"),
    [
        (NORMAL, "int32", "random", "needs a float dtype"),
        (NORMAL, "complex64", "random", "needs a float dtype"),
        (NORMAL | UNIFORM, "float32", "random", "but has both"),
        ({"seed": 1}, "float32", "random", "but has neither"),
        ({"normal": (0, 1)}, "float32", "random.seed", "missing"),
        (NORMAL | {"seed": -1}, "float32", "random.seed", "0 or more"),
        (NORMAL | {"row_step": 0}, "float32", "random.row_step", "1 or more"),
        (NORMAL | {"sead": 1}, "float32", "sead", 'did you mean "seed"'),
        (NORMAL | {"normal": 1}, "float32", "random.normal", r"\[MEAN, STD\]"),
        (NORMAL | {"normal": (0, -1)}, "float32", "random.normal", "STD 0 or more"),
        (NORMAL | {"normal": (np.nan, 1)}, "float32", "random.normal", "finite"),
        (UNIFORM | {"uniform": (1, 0)}, "float32", "random.uniform", "LOW at most HIGH"),
        (NORMAL | {"normal": (0, 1e4)}, "float16", "random", "float16 cannot hold"),
        (UNIFORM | {"uniform": (-500, 0)}, "float8_e4m3fn", "random", "cannot hold"),
        (UNIFORM | {"uniform": (-1e308, 1e308)}, "float64", "random", "cannot hold"),
    ],
)
def test_bad_distributions_are_refused_by_name(client, random, dtype, field, message):
    before = client.fill("t", 2, dtype)
    with refused(message, field=field, status=400):
        client.fill("t", 2, dtype, random=random)
    with refused(message, field=field, status=400):
        client.resize("t", 3, random=random)
    assert client.tensor("t").etag == before.etag


def test_resizing_keeps_the_first_rows_and_the_metadata(client):
    old = client.put("t", X, metadata={"a": "b"})
    grown = client.resize(old, 5, -1, if_match=old.etag)
    assert (grown.shape, grown.metadata) == ((5, 2), {"a": "b"})
    assert grown.etag == client.tensor("t").etag != old.etag
    assert_same(grown.numpy(), [*X, [-1, -1]], "float32")
    assert_same(client.resize("t", 1).numpy(), X[:1])
    assert_same(client.resize("t", 300_000).numpy(), np.pad(X[:1], [(0, 299_999), (0, 0)]))
    assert client.resize("t", 0).shape == (0, 2)
    assert_same(client.resize("t", 1, np.inf).numpy(), [[np.inf] * 2], "float32")


@pytest.mark.parametrize("place", [{}, {"first_row": 2, "row_step": 3}])
def test_a_grown_table_is_one_that_was_made_large(client, place):
    client.fill("t", (7, 5), "float16", random=NORMAL | place)
    grown = client.resize("t", 200, random=NORMAL | place)
    assert_same(grown.numpy(), draw(client, (200, 5), NORMAL | place, "float16"))


def test_a_refused_resize_or_rename_changes_nothing(new_node):
    client = scatterd.Client(new_node("--max-memory", "64M").url)
    tags = {name: client.fill(name, shape, "uint8").etag for name, shape in [("t", 4), ("n", ())]}
    for status, message, call in [
        (400, "rows is -1", lambda: client.resize("t", -1)),
        (400, "rows is 1.5", lambda: client.resize("t", 1.5)),
        (400, "fill is 300", lambda: client.resize("t", 5, 300)),
        (400, "0-d", lambda: client.resize("n", 1)),
        (404, "no tensor", lambda: client.resize("missing", 1)),
        (412, "If-Match", lambda: client.resize("t", 1, if_match=tags["n"])),
        (507, "memory", lambda: client.resize("t", 2**40)),
        (400, "not a tensor name", lambda: client.rename("t", "a b")),
        (404, "no tensor", lambda: client.rename("missing", "t")),
        (412, "If-Match", lambda: client.rename("t", "n", if_match=tags["n"])),
        (412, '"n" exists', lambda: client.rename("t", "n", overwrite=False)),
    ]:
        with refused(message, status=status):
            call()
    assert {tensor.name: client.tensor(tensor).etag for tensor in client.tensors()} == tags


def test_renaming_replaces_and_needs_no_room(new_node):
    client = scatterd.Client(new_node("--max-memory", "64M", "--max-tensors", "2").url)
    client.put("live", X)
    made = client.fill("a", 40 << 20, "uint8", 3, metadata={"a": "b"})
    moved = client.rename(made, "b", overwrite=False, if_match=made.etag)
    moved = client.rename(client.rename(moved, "b"), "live")
    assert [tensor.name for tensor in client.tensors()] == ["live"]
    assert (moved.etag, moved.metadata) == (client.tensor("live").etag, {"a": "b"})
    assert moved[[0, -1]].tolist() == [3, 3]


def test_readers_never_miss_a_table_that_is_swapped(client):
    def swap():
        for number in range(1, 100):
            client.rename(client.fill("next", 50_000, "int32", number), "live")

    client.fill("live", 50_000, "int32")
    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        while not swapping.done():
            assert np.ptp(client.get("live")) == 0
        swapping.result()
    assert client.get("live")[0] == 99


@pytest.mark.parametrize("move", ["rename", "resize"])
def test_a_queued_call_counts_or_fails_when_its_tensor_moves(client, move):
    calls, name = 40, "t"
    client.fill(name, 1, "int64")
    slow = client.fill("slow", 4 << 20), client.fill("index", 4 << 20, "int32")
    with client.stream() as stream:
        for _ in range(calls):
            client.index_reduce(*slow, "slow", inplace=True, stream=stream)
        client.index_reduce(name, [0], [1], inplace=True, stream=stream)
        moved = client.rename(name, "u") if move == "rename" else client.resize(name, 2)
        counted = moved[0]
        if counted:
            stream.synchronize()
        else:
            with refused("was planned", status=409):
                stream.synchronize()
    assert moved[0] == counted


@pytest.mark.parametrize("snapshot", [False, True])
def test_tables_and_retries_outlast_a_kill(new_node, new_proxy, snapshot):
    node = new_node(durable=True, durability="sync")
    proxy = new_proxy(node)
    client = scatterd.Client(proxy.url)
    client.put("live", X)
    client.fill("next", (3, 4), random=NORMAL, metadata={"a": "b"})
    if snapshot:
        client.snapshot()
    proxy.fail("POST /v1/tensors/next/resize", "lose reply", node.restart)
    grown = client.resize("next", 9, random=NORMAL, if_match=client.tensor("next").etag)
    proxy.fail("POST /v1/tensors/next/rename", "lose reply", node.restart)
    moved = client.rename(grown, "live", if_match=grown.etag)
    assert not proxy.faults
    client.sparse_sgd(moved, [8], [[1, 1, 1, 1]], 1)
    if snapshot:
        client.snapshot()
    node.restart()

    assert [(tensor.name, tensor.metadata) for tensor in client.tensors()] == [("live", {"a": "b"})]
    expected = draw(client, (9, 4), NORMAL, "float32")
    expected[8] -= 1
    assert_same(client.get("live"), expected)


@pytest.mark.parametrize(("ttl", "kept"), [(None, ["live"]), (600, [])])
def test_a_rename_clears_the_ttl_unless_it_gives_one(new_node, ttl, kept):
    node = new_node(durable=True, durability="sync")
    client = scatterd.Client(node.url)
    client.put("live", X)
    client.rename(client.resize(client.put("brief", X, ttl=600), 9), "live", ttl=ttl)
    node.restart()
    assert [tensor.name for tensor in client.tensors()] == kept
