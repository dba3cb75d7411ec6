"""The rules of keyed tables."""

import json

import numpy as np
import pytest
from naive import MASK, same
from rig import refused

import scatterd
from scatterd._transport import Request

ONES = np.ones((3, 2), np.float32)


def send(client, method, target, body):
    return client._send(Request(method, target, [json.dumps(body).encode()])).json


@pytest.fixture
def table(client):
    client.fill("t", (0, 2), value=7, keyed={"max_rows": 5})
    client.sparse_adagrad("t", [5, -1, 2**62], ONES, 1)
    return client.tensor("t")


def everything(client, name="t"):
    parts = ["", *(f":{part}" for part in (*client.tensor(name).parts, "last_write", "writes"))]
    return client.tensor(name).etag, [client.get(name + part).tobytes() for part in parts]


def test_its_description(client, table):
    assert (table.shape, table.parts) == ((3, 2), ("ids", "adagrad"))
    assert table.keyed == {"max_rows": 5}
    assert [(each.name, each.parts, each.keyed) for each in client.tensors()] == [
        ("t", table.parts, table.keyed)
    ]
    assert client.get("t:ids").tolist() == [5, -1, 2**62]
    removed = client.remove_rows("t", [5, 5, 99])
    assert (removed.shape, removed.parts, removed.keyed) == ((2, 2), table.parts, table.keyed)
    assert removed.etag == client.tensor("t").etag != table.etag


def test_a_look_up_never_writes(client, table):
    before = everything(client)
    assert table[[-1, 8]].tolist() == [[6, 6], [7, 7]]
    assert client.index_select("t", [-1, 8], missing="skip").tolist() == [[6, 6], [0, 0]]
    means = [
        client.segment_reduce("t", [0, 3], "mean", src_index=[5, 8, 9], **options)[0, 0]
        for options in ({"padding_id": 9}, {"missing": "skip"})
    ]
    assert means == [6.5, 6]
    assert client.contains("t", [[5, 6], [-1, 2**62]], padding_id=MASK).tolist() == [
        [True, False],
        [False, True],
    ]
    assert everything(client) == before


def test_an_id_is_its_64_bits_in_any_dtype_or_view(client, table):
    for minus_one in np.int8([-1]), np.int32([-1]), np.uint64([MASK]), [MASK]:
        assert client.contains("t", minus_one).tolist() == [True]
    assert client.contains("t", np.uint32([2**32 - 1, 5])).tolist() == [False, True]
    ids = client.put("ids", np.int16([[5, 1], [2, -1], [3, 5]]))
    assert client.contains("t", ids.view((2, 3), (1, 2))).tolist() == [[1, 0, 0], [0, 1, 1]]
    assert client.contains("t", np.broadcast_to(-1, (2, 2))).all()
    assert client.sparse_sgd("t", [], ONES[:0], 1)[[-1]].tolist() == [[6, 6]]


def test_a_dense_table_contains_its_rows(client):
    table = client.fill("dense", (3, 0))
    assert client.contains(table, [-1, 0, 2, 3]).tolist() == [False, True, True, False]
    assert client.contains(np.zeros(0), [0]).tolist() == [False]


def test_its_own_parts_can_be_operands_of_a_call_that_changes_it(client, table):
    client.sparse_adagrad("t", "t:ids", "t:adagrad", 1)
    assert client.get("t:adagrad").tolist() == [[2, 2]] * 3
    client.sparse_adagrad("t", [1, 2, 3], "t:adagrad", 1)
    assert client.get("t:adagrad").sum() == 3 * 2 * 4 + 2 * 2 * 2
    assert client.remove_rows("t", "t:ids").shape == (0, 2)


MISUSES = {
    "out": lambda c: c.index_select(ONES, [0, 1, 2], out="t"),
    "a view": lambda c: c.index_select(c.tensor("t").view((9, 9)), [0]),
    "PATCH": lambda c: c.write_rows("t", 0, ONES),
    "PATCH.": lambda c: c.patch("t", 0, b"1234"),
    "resize": lambda c: c.resize("t", 9),
    "workspace": lambda c: c.index_select(ONES, [0], out="x", workspace="t"),
    "without inplace": lambda c: c.index_reduce("t", [1, 2, 3], ONES),
    "without src_index": lambda c: c.segment_reduce("t", [0, 3]),
    "GatherNd: input": lambda c: c.gather_nd("t", [[0]]),
    "ScatterNd: input": lambda c: c.scatter_nd("t", [[0]], ONES[:1], inplace=True),
    "IndexReduce: src": lambda c: c.index_reduce(ONES, [0, 1, 2], "t"),
    "dim 0": lambda c: c.index_select("t", [0], dim=1),
    "own state": lambda c: c.sparse_adagrad("t", [1, 2, 3], ONES, 1, state=c.put("s", ONES)),
    "give padding_id": lambda c: c.index_select("t", [0], bounds="skip"),
}


@pytest.mark.parametrize("named", MISUSES)
def test_any_other_use_is_refused_by_name(client, table, named):
    before = everything(client)
    with refused(named, status=400) as caught:
        MISUSES[named](client)
    assert "keyed table" in str(caught.value)
    assert everything(client) == before


NAN = np.float32([[1, 1], [1, 1], [1, np.nan]])
REFUSALS = {
    "must be finite": lambda c: c.sparse_adam("t", [1, 2, 3], NAN, 1),
    "more distinct ids": lambda c: c.sparse_sgd("t", range(6), np.ones((6, 2), "f4"), 1),
    r"grad_index\[1\] is 3": lambda c: c.sparse_sgd(
        "t", [1, 2, 3], ONES, 1, grad_index=[0, 3, 0], padding_id=3
    ),
    r"src_index\[1\] is -1": lambda c: c.index_reduce(
        "t", [1, 2, 3], ONES, src_index=[0, -1, 0], inplace=True
    ),
    "exactly one of index and idle": lambda c: c.remove_rows("t"),
    "idle is -1": lambda c: c.remove_rows("t", idle=-1),
    "must be a keyed table": lambda c: c.remove_rows(c.put("dense", ONES), [0]),
    "only with a keyed table": lambda c: c.index_select(ONES, [0], padding_id=0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refused_call_inserts_and_evicts_nothing(client, table, message):
    before = everything(client)
    with refused(message, status=400):
        REFUSALS[message](client)
    assert everything(client) == before
    assert client.contains("t", [1, 2, 3, 5]).tolist() == [False, False, False, True]


def test_a_call_may_name_as_many_distinct_ids_as_max_rows(client, table):
    ids = [1, 2, 3, 4, 6, 6, 0, 1]
    assert client.sparse_sgd("t", ids, np.ones((8, 2), "f4"), 1, padding_id=0).shape == (5, 2)
    assert sorted(client.get("t:ids")) == [1, 2, 3, 4, 6]


def test_a_write_that_does_not_fit_in_memory_changes_nothing(new_node):
    client = scatterd.Client(new_node("--max-memory", "48M").url)
    client.fill("t", (0, 256), keyed={})
    grad, count, start = np.ones((1, 256), np.float32), 1000, 0
    with refused("out of memory", status=507):
        while True:
            before, used = everything(client), client.info()["memory"]["tensors"]
            ids = np.arange(start, start := start + count)
            client.sparse_adagrad("t", ids, grad, 1, grad_index=np.zeros(count, np.int32))
    assert start > 15 * count
    assert (everything(client), client.info()["memory"]["tensors"]) == (before, used)
    assert not client.contains("t", ids).any()
    client.remove_rows("t", idle=1)
    client.sparse_adagrad("t", ids, grad, 1, grad_index=np.zeros(count, np.int32))


def test_in_a_batch(client, table):
    client.fill("u", (0, 2), keyed={})
    before = everything(client), everything(client, "u")
    with refused("finite", call=1), client.batch() as batch:
        batch.sparse_adagrad("t", [1, 2, 3], ONES, 1)
        batch.sparse_sgd("u", [1, 2, 3], NAN, 1)
    with refused("shares tensor", call=1), client.batch() as batch:
        batch.remove_rows("t", [5])
        batch.sparse_sgd("u", "t:ids", ONES, 1)
    assert (everything(client), everything(client, "u")) == before
    with client.batch() as batch:
        results = batch.remove_rows("t", [5]), batch.sparse_sgd("u", [1, 1, 3], ONES, 1)
    assert [each.value.shape for each in results] == [(2, 2), (2, 2)]
    with client.batch() as batch:
        rows, present = batch.index_select("u", [1, 2]), batch.contains("t", [5, -1])
    assert (rows.value.tolist(), present.value.tolist()) == ([[-2, -2], [0, 0]], [False, True])


def test_an_executor_and_a_stream_go_on_while_it_grows(client):
    table = client.fill("t", (0, 2), keyed={})
    ids = client.put("ids", [1, 2, 3])
    step = client.plan("SparseAdagrad", table, ids, ONES, lr=1, repeatable=True)
    look_up = client.plan("IndexSelect", table, ids, repeatable=True)
    assert (step.output["shape"], look_up.output["shape"]) == ([0, 2], [3, 2])
    assert step.execute().shape == (3, 2)
    client.put("ids", [3, 4, 5])
    assert look_up.execute()[:, 0].tolist() == [-1, 0, 0]
    with client.stream() as stream:
        step.execute(stream=stream, workspace=client.fill("w", step.workspace_size, "uint8"))
        client.sparse_sgd(table, [6, 7, 8], ONES, 1, stream=stream)
    assert client.get("t:ids").tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    client.fill("t", (0, 2))
    with refused("keyed float32", status=409):
        step.execute()


def test_a_write_can_answer_with_the_rows_that_are_left(client, table):
    call = {"table": "t", "index": [1, 2, 3], "grad": ONES.tolist(), "lr": 7}
    output = send(client, "POST", "/v1/ops/SparseSgd?format=values", call)["output"]
    assert output["shape"] == [5, 2]
    same(np.float32(output["data"]).reshape(5, 2), client.get("t"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": [4, 2]}, "starts with no rows"),
        ({"shape": []}, "starts with no rows"),
        ({"shape": [0, 0]}, "a row has 0 bytes"),
        ({"shape": [0, 2**40]}, "1 to 1073741824"),
        ({"data": []}, "no data"),
        ({"keyed": True}, "must be an object"),
        ({"keyed": {"max_row": 1}}, 'did you mean "max_rows"'),
        ({"keyed": {"max_rows": 0}}, "1 or more"),
        ({"keyed": {"admit": 0}}, "above 0"),
        ({"keyed": {"admit": "NaN"}}, "above 0"),
        ({"fill": 1e99}, "fill"),
        ({"random": {"normal": [0, 1], "seed": 1, "first_row": 2}}, "by its id"),
    ],
)
def test_what_cannot_be_made(client, changes, message):
    with refused(message, status=400):
        body = {"dtype": "float32", "shape": [0, 2], "keyed": {}} | changes
        send(client, "PUT", "/v1/tensors/t", body)
    assert not list(client.tensors())


@pytest.mark.parametrize(
    ("dtype", "value"), [("complex64", 1 - 2j), ("float16", -0.0), ("uint64", MASK), ("bool", True)]
)
def test_any_dtype_keeps_its_initial_value(client, dtype, value):
    table = client.fill("t", (0, 1, 2), dtype, value, keyed={})
    same(table[[9]], np.full((1, 1, 2), value, dtype))


def test_admission_takes_about_its_share_and_only_from_an_optimiser(client):
    client.fill("t", (0,), keyed={"admit": 0.25})
    ids, values = np.arange(40_000) << 44, np.ones(40_000, np.float32)
    counts = [client.sparse_sgd("t", ids, values, 1).shape[0] for _ in range(2)]
    assert counts == pytest.approx([10_000, 17_500], rel=0.03)
    assert client.index_reduce("t", ids, values, inplace=True).shape == (40_000,)
