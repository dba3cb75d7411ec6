"""An optimiser's state as parts of its table, growth in place, and 16-bit rounding."""

import http.client
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from naive import same, split_mix
from rig import BFLOAT16, EXAMPLES, refused

import scatterd
from scatterd import ShardedTensor

ONES = np.ones((2, 3), np.float32)


@pytest.fixture
def table(client):
    client.sparse_adagrad(client.fill("t", (4, 3)), [0, 2], 2 * ONES, 1)
    return client.tensor("t")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_its_own_state_gives_the_bits_of_a_named_one(client, rng, dtype):
    start = rng.standard_normal((50, 3)).astype(dtype)
    own, named = client.put("own", start), client.put("named", start)
    shapes = {"adagrad": (50, 3), "adagrad_rows": 50, "adam_m": (50, 3), "adam_v": (50, 3)}
    states = {part: client.fill(part, shape, dtype) for part, shape in shapes.items()}
    states["adam_step"] = client.fill("adam_step", 1, "int64")
    moments = {field: f"adam_{field}" for field in ("m", "v", "step")}
    for _ in range(3):
        step = rng.integers(0, 50, 9), rng.standard_normal((9, 3)).astype(dtype), 0.1
        for table, adagrad, rowwise, adam in (
            (own, {}, {"rowwise": True}, {}),
            (named, {"state": "adagrad"}, {"state": "adagrad_rows"}, moments),
        ):
            client.sparse_adagrad(table, *step, **adagrad)
            client.sparse_adagrad(table, *step, **rowwise)
            client.sparse_adam(table, *step, **adam)
    same(own.numpy(), named.numpy())
    assert (client.tensor(own).parts, client.tensor(named).parts) == (tuple(states), ())
    for part, state in states.items():
        same(client.get(f"own:{part}"), state.numpy())


def test_a_refused_first_step_makes_no_part(client):
    table = client.fill("t", (4, 3))
    with refused("index"):
        client.sparse_adam(table, [0, 4], ONES, 1)
    assert (client.tensor(table).parts, client.tensor(table).etag) == ((), table.etag)


def test_parts_go_with_their_table(client, table):
    state = client.get("t:adagrad")
    client.write_rows(table, 0, ONES)
    client.index_select(np.ones((1, 3), np.float32), [0] * 4, out=table)
    assert client.rename(table, "u").parts == ("adagrad",)
    same(client.get("u:adagrad"), state)
    assert client.tensor("u:adagrad").etag == client.tensor("u").etag
    assert client.info()["memory"]["tensors"] == 2 * state.nbytes
    for replace in client.put, lambda name, rows: client.rename(client.put("x", rows), name):
        client.sparse_adagrad("u", [0, 1], ONES, 1)
        assert replace("u", state).parts == ()
        with refused("u:adagrad", status=404):
            client.get("u:adagrad")
    client.sparse_adagrad("u", [0, 1], ONES, 1)
    client.delete("u")
    assert client.info()["memory"]["tensors"] == 0


def test_state_is_resized_with_its_table(client, table):
    client.sparse_adam(table, [2, 3], ONES, 1)
    client.resize(table, 3)
    assert client.resize(table, 5, 9).parts == ("adagrad", "adam_m", "adam_v", "adam_step")
    assert client.get("t:adagrad")[:, 0].tolist() == [4, 0, 4, 0, 0]
    assert client.get("t:adam_m")[:, 0].astype(bool).tolist() == [0, 0, 1, 0, 0]
    assert client.get("t:adam_step").tolist() == [1]
    assert client.get(table)[3:].tolist() == [[9] * 3] * 2


def test_an_optimisers_part_can_be_replaced_and_deleted(client, table):
    state = np.full((4, 3), 3, np.float32)
    assert client.put("t:adagrad", state, if_match=table.etag).etag == client.tensor(table).etag
    client.rename(client.put("t.adam_m", 2 * state), "t:adam_m")
    assert [each.name for each in client.tensors()] == ["t"]
    same(client.index_reduce("t:adagrad", [0, 1, 2, 3], "t:adam_m"), 3 * state)
    etag = client.tensor(table).etag
    client.delete("t:adagrad")
    assert client.tensor(table).parts == ("adam_m",)
    assert client.tensor(table).etag != etag


STATE = np.zeros((4, 3), np.float32)
REFUSALS = {
    r"must be float32 \[4, 3\], not float32 \[2, 3\]": lambda c: c.put("t:adagrad", ONES),
    r"must be int64 \[1\]": lambda c: c.rename("plain", "t:adam_step"),
    "table's ttl": lambda c: c.put("t:adagrad", STATE, ttl=5),
    "table's ttl.": lambda c: c.rename("plain", "t:adagrad", ttl=5),
    'no tensor named "nobody"': lambda c: c.put("nobody:adagrad", STATE),
    'no tensor named "t:adam_m"': lambda c: c.delete("t:adam_m"),
    "If-None-Match rules out": lambda c: c.put("t:adagrad", STATE, overwrite=False),
    "can only be read": lambda c: c.put("t:writes", [1]),
    "can only be read.": lambda c: c.delete("t:ids"),
    "cannot become a part": lambda c: c.rename("t", "t:adam_m"),
    "is a part of a table": lambda c: c.rename("t:adagrad", "free"),
    "is a part of a table.": lambda c: c.resize("t:adagrad", 9),
    "is a part of a table..": lambda c: c.write_rows("t:adagrad", 0, STATE),
    "is a part of a table...": lambda c: c.gather(STATE, 0, [[0]], out="x", workspace="t:adagrad"),
    "write to a part": lambda c: c.index_select(STATE, range(4), out="t:adagrad"),
    "write to a part.": lambda c: c.sparse_adagrad("t", [0, 1], ONES, 1, state="t:adagrad"),
    "write to a part..": lambda c: c.sparse_sgd("t:adagrad", [0, 1], ONES, 1),
    "parts are :ids": lambda c: c.get("t:momentum"),
    "v is required": lambda c: c.sparse_adam("t", [0, 1], ONES, 1, m="plain"),
    "whole stored tensor": lambda c: c.sparse_adagrad(c.tensor("t").view((2, 3)), [0, 1], ONES, 1),
    "with rowwise": lambda c: c.sparse_adagrad("t", [0, 1], ONES, 1, state="plain", rowwise=True),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_done_to_a_part(client, table, message):
    client.put("plain", STATE)
    with refused(message.rstrip(".")):
        REFUSALS[message](client)
    assert [each.name for each in client.tensors()] == ["plain", "t"]
    assert client.tensor(table).etag == table.etag


def test_a_keyed_tables_part_needs_the_tables_etag(client):
    client.fill("t", (0, 3), keyed={})
    old = client.sparse_sgd("t", [8, 9], ONES, 1).etag
    client.remove_rows("t", [8])
    client.sparse_sgd("t", [8, 9], ONES, 1)
    for put in client.put, lambda to, rows, **if_: client.rename(client.put("x", rows), to, **if_):
        with refused("rows may have moved", status=400):
            put("t:adagrad", ONES)
        with refused("If-Match", status=412):
            put("t:adagrad", ONES, if_match=old)
        put("t:adagrad", ONES, if_match=client.tensor("t").etag)
        same(client.get("t:adagrad"), ONES)
        client.delete("t:adagrad")


def test_a_tensor_that_has_lost_its_parts_can_become_one(client, table):
    client.sparse_adagrad(client.fill("other", (4, 3), "float32", 5), [0], 0 * ONES[:1], 1)
    with refused("is a table"):
        client.rename("other", "t:adagrad")
    client.delete("other:adagrad")
    client.rename("other", "t:adagrad")
    assert np.all(client.get("t:adagrad") == 5)


def test_parts_have_their_tables_rights(new_node, tmp_path):
    secrets = {"writer": "w" * 32, "reader": "r" * 32}
    tokens = tmp_path / "tokens"
    tokens.write_text(f"writer {secrets['writer']} write t\nreader {secrets['reader']} read t\n")
    url = new_node("--access-file", str(tokens)).url
    writer, reader = (scatterd.Client(url, token=secret) for secret in secrets.values())
    writer.sparse_adagrad(writer.fill("t", (4, 3)), [0, 1], ONES, 1)
    assert reader.get("t:adagrad").sum() == 6
    for forbidden in lambda: reader.delete("t:adagrad"), lambda: writer.get("t2:adagrad"):
        with refused("token", status=403):
            forbidden()


@pytest.mark.parametrize("shards", [0, 3])
def test_the_upgrade_step_moves_named_state_into_the_table(client, new_node, shards):
    urls, step = [new_node().url for _ in range(max(shards, 1))], ([0, 2], ONES, 0.1)
    shapes = {"m": ((4, 3), "float32"), "v": ((4, 3), "float32"), "step": (len(urls), "int64")}
    old = scatterd.Client(urls[0])
    table = ShardedTensor.create(urls, "t", (4, 3)) if shards else old.fill("t", (4, 3))
    adam = table.sparse_adam if shards else partial(old.sparse_adam, table)
    make = table.state if shards else old.fill
    adam(*step, **{field: make(f"t.adam_{field}", *about) for field, about in shapes.items()})
    for _ in range(2):
        subprocess.run([sys.executable, EXAMPLES / "move_state.py", "t", *urls], check=True)
    assert not list(old.tensors("t.adam"))

    expected = client.fill("expected", (4, 3))
    client.sparse_adam(expected, *step)
    client.sparse_adam(expected, [2, 3], -ONES, 0.1)
    adam([2, 3], -ONES, 0.1)
    same(table.numpy(), expected.numpy())


# Growth


def test_a_table_grows_in_the_memory_of_its_new_rows(new_node):
    client = scatterd.Client(new_node("--max-memory", "64M").url)
    table = client.fill("t", (40 << 10, 256), random={"normal": (0, 1), "seed": 1})
    last = client.read_rows(table, (40 << 10) - 2)
    for rows in (40 << 10) + 1, 56 << 10:
        client.resize(table, rows, 3)
    same(client.read_rows(table, (40 << 10) - 2, (40 << 10) + 2), np.r_[last, last * 0 + 3])
    with refused("out of memory", status=507):
        client.resize(table, 70 << 10)
    client.resize(table, 1 << 10)
    assert client.info()["memory"]["used"] < 3 << 20
    assert not client.read_rows(client.resize(table, 56 << 10), 1 << 10).any()


@pytest.mark.parametrize("is_keyed", [False, True])
def test_a_download_outlasts_shrinking_and_growing(client, rng, is_keyed):
    rows = rng.standard_normal((100_001, 63), np.float32)
    client.fill("t", (0 if is_keyed else len(rows), 63), keyed={} if is_keyed else None)
    client.index_reduce("t", np.arange(len(rows)), rows, inplace=True)
    connection = http.client.HTTPConnection(client.url.partition("://")[2])
    connection.request("GET", "/v1/tensors/t?format=raw")
    reply = connection.getresponse()
    for size in 70_003, 150_000, 50_001, 0, 99_000:
        if is_keyed:
            client.remove_rows("t", np.arange(len(rows) - size, 2 * len(rows), 1 + bool(size)))
        else:
            client.resize("t", size, 5)
        ids = rng.integers(0, size or 1, size // 9)
        client.sparse_sgd("t", ids, rows[: len(ids)], 1)
    assert reply.read() == rows.tobytes()
    connection.close()


def test_a_sharded_table_is_resized_with_its_state(client, new_node):
    urls, draws = [new_node().url for _ in range(3)], {"normal": (0, 1), "seed": 5}
    sharded = ShardedTensor.create(urls, "t", (7, 3), random=draws)
    whole = client.fill("t", (7, 3), random=draws)
    for rows in 20, 5, 11:
        sharded.resize(rows, random=draws)
        client.resize(whole, rows, random=draws)
        sharded.sparse_adagrad([1, rows - 1], ONES, 1)
        client.sparse_adagrad(whole, [1, rows - 1], ONES, 1)
        same(ShardedTensor.open(urls, "t").numpy(), whole.numpy())

    # As if a resize to 40 rows had reached only one shard.
    first = scatterd.Client(urls[0])
    first.resize(next(first.tensors("t.")), 14, 99)
    sharded = ShardedTensor.open(urls, "t")
    assert sharded.shape == (11, 3)
    sharded.resize(40, 2)
    client.resize(whole, 40, 2)
    for table in sharded, sharded.copy_to(urls[:2], "copy"):
        table.sparse_adagrad([1, 10], ONES, 1)
    client.sparse_adagrad(whole, [1, 10], ONES, 1)
    same(sharded.numpy(), whole.numpy())
    same(ShardedTensor.open(urls[:2], "copy").numpy(), whole.numpy())


# Rounding


def rounded_as_documented(values, dtype, writes):
    """`values` are float32 and finite, in rows."""
    bits, columns = values.view(np.uint32), np.arange(values.shape[1], dtype=np.uint32)
    mixed = (bits ^ np.uint32(split_mix(0, writes) % 2**32)) + columns * np.uint32(0x9E3779B9)
    mixed = (mixed ^ mixed >> 16) * np.uint32(0x85EBCA6B)
    noise = ((mixed ^ mixed >> 13) * np.uint32(0xC2B2AE35) >> 16) / 2**16
    digits, least = (8, -133) if dtype == BFLOAT16 else (11, -24)
    magnitudes = np.abs(values).astype(np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(magnitudes)[1] - digits, least))
    return np.copysign(np.floor(magnitudes / unit + noise) * unit, values).astype(dtype)


@pytest.mark.parametrize("isa", ["portable", ""])
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_rounding_follows_the_documented_hash(new_node, monkeypatch, rng, dtype, isa):
    if isa:
        monkeypatch.setenv("SCATTER_ISA", isa)
    client = scatterd.Client(new_node().url)
    table = client.fill("t", (500, 37), dtype)
    for writes in range(3):
        grad = (rng.standard_normal((500, 37)) * 10.0 ** rng.uniform(-9, 3, (500, 1))).astype("f4")
        unrounded = table.numpy().astype(np.float32) - grad
        client.sparse_sgd(table, np.arange(500), grad, 1)
        same(table.numpy(), rounded_as_documented(unrounded, dtype, writes))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_small_steps_add_up_unless_state_is_named_or_the_table_is_a_view(client, dtype):
    own, named, viewed = (client.fill(name, (1, 512), dtype, 1) for name in "abc")
    grad, state = np.ones((1, 512), np.float32), client.fill("state", (1, 512), value=1e12)
    step = client.plan("SparseSgd", own, [0], grad, lr=1e-4, repeatable=True)
    for _ in range(1000):
        step.execute()
    for _ in range(20):
        client.sparse_adagrad(named, [0], grad, 100, state=state)
        client.sparse_sgd(viewed.view(), [0], grad, 1e-4)
    assert own.numpy().astype(np.float64).mean() == pytest.approx(0.9, abs=0.004)
    assert (named.numpy() == 1).all()
    assert (viewed.numpy() == 1).all()


def test_noise_never_makes_an_infinity(client):
    table = client.fill("t", (1, 4096), "float16", 65504)
    client.sparse_sgd(table, [0], np.full((1, 4096), -15, np.float32), 1)
    assert (table.numpy() == 65504).all()


def test_rounding_repeats_over_shards_and_after_an_import(client, new_node, rng, tmp_path):
    urls = [new_node().url for _ in range(3)]
    sharded = ShardedTensor.create(urls, "t", (9, 16), "bfloat16", 1)
    whole = client.fill("t", (9, 16), "bfloat16", 1)
    for turn in range(30):
        step = [turn % 9], rng.standard_normal((1, 16), np.float32), 1e-3
        sharded.sparse_sgd(*step)
        client.sparse_sgd(whole, *step)
        if turn == 15:
            client.export(tmp_path / "t.safetensors")
            client.load(tmp_path / "t.safetensors")
            sharded = sharded.copy_to(urls[:2], "copy")
    same(sharded.numpy(), whole.numpy())
