"""POST /v1/batch, on a daemon with a data folder."""

import base64
import json
import re
import threading

import numpy as np
import pytest
from driver import KILL, MIB, SCATTERD, STOP, adding

BATCH = "POST /v1/batch"
JSON_LENGTH = "Inference-Header-Content-Length"


def add(name, rows=(0,), **fields):
    return {"op": "ScatterNd"} | adding(name, rows, **fields)


def select(name, rows=(0,), **fields):
    return {"op": "IndexSelect", "self": name, "index": list(rows)} | fields


def batch(daemon, *calls, query="", **more):
    return daemon.ask(BATCH + query, {"calls": calls}, **more)


def etag(daemon, name):
    return daemon.ask(f"GET /v1/tensors/{name}?format=meta").headers["ETag"]


@pytest.fixture
def abc(daemon):
    daemon.start("--workers=3", "--log-level=error", "--max-memory=64M")
    for value, name in enumerate("abc"):
        daemon.fill(name, [3], value)
    return daemon


def test_changes_of_every_kind_are_one_record_and_one_flush(abc):
    abc.ask("PUT /v1/tensors/next?ttl=60", {"dtype": "int8", "data": [7], "metadata": {"k": "v"}})
    flushes = abc.metric("log_flush_seconds_count")
    calls = add("a"), {"rename": "next", "to": "live"}, {"delete": "b"}, select("c", out="d")
    outputs = batch(abc, *calls).json()["outputs"]
    assert abc.metric("log_flush_seconds_count") == flushes + 1
    abc.restart()
    listed = {each["name"]: each for each in abc.listing()}
    assert outputs == [listed.pop("a"), listed.pop("live"), None, listed.pop("d")]
    assert list(listed) == ["c"] and outputs[1]["metadata"] == {"k": "v"}
    assert [abc.array(name).tolist() for name in ("a", "live", "d")] == [[1, 0, 0], [7], [2]]


@pytest.mark.parametrize("query", ["", "?format=base64", "?format=values", "?format=meta"])
@pytest.mark.parametrize("rows", [0, 2, 50_000])
def test_each_output_is_what_the_call_alone_gives(abc, query, rows):
    inline = {"dtype": "float16", "data": [[1.5, 2]]}
    calls = select("b", [2] * rows), select(inline), select("b", [1]), select({"tensor": "c"})
    outputs = batch(abc, *calls, query=query).json()["outputs"]
    for call, output in zip(calls, outputs, strict=True):
        alone = abc.ask(f"POST /v1/ops/{call.pop('op')}{query}", call)
        assert output.pop("etag", None) == alone.headers.get("ETag")
        assert output == alone.json()["output"]


def test_a_read_gives_the_etag_of_its_first_stored_operand(abc):
    call = {"self": {"dtype": "int8", "data": [5, 6, 7]}, "index": "b"}
    assert abc.ask("POST /v1/ops/IndexSelect", call).headers["ETag"] == etag(abc, "b")


@pytest.mark.parametrize("rows", [1, 100_001])
def test_bytes_go_in_and_come_out_in_one_run(abc, rows):
    index = {"dtype": "uint8", "shape": [rows], "bytes_at": 1}
    calls = [select("b") | {"index": index}, select("a", []), select("c") | {"index": index}]
    text = json.dumps({"calls": calls}).encode()
    body = text + b"\xff" + bytes(rows)
    reply = abc.ask(f"{BATCH}?format=raw", body, **{JSON_LENGTH: str(len(text))})
    length = int(reply.headers[JSON_LENGTH])
    outputs, data = json.loads(reply.data[:length])["outputs"], reply.data[length:]
    for output, expected in zip(outputs, [[1] * rows, [], [2] * rows], strict=True):
        assert (length + output["bytes_at"]) % 64 == 0
        assert data[output["bytes_at"] :][: output["bytes"]] == np.int32(expected).tobytes()
    assert len(data) == outputs[-1]["bytes_at"] + 4 * rows


def test_a_format_brings_the_data_of_what_was_written(abc):
    abc.fill("large", [100_000], 3)
    calls = add("a"), {"delete": "b"}, add("large"), {"rename": "c", "to": "d"}
    outputs = batch(abc, *calls, query="?format=base64").json()["outputs"]
    for at, name in (0, "a"), (2, "large"):
        assert base64.b64decode(outputs[at]["data"]) == abc.array(name).tobytes()
    assert outputs[1] is None and "data" not in outputs[3]


NOT_FINITE = {"dtype": "float32", "data": ["NaN"]}
HUGE = {"dtype": "int8", "shape": [1, 1 << 20], "fill": 1}
REFUSED = [
    (add("c", [3]), 400, r"indices\[0\]\[0\] is 3"),
    (select("c", [9], out="new"), 400, "is 9"),
    (add("c", if_match='"0-0"'), 412, "ETag"),
    (add("c", if_none_match="*"), 412, "rules out"),
    (add("none"), 404, "none"),
    (add("c", redcue=1), 400, 'did you mean "reduce"'),
    (add("c", stream="0" * 32), 400, "batch cannot have stream"),
    (add("c", workspace="w"), 400, "batch cannot have workspace"),
    (add("c", repeatable=True), 400, "batch cannot have repeatable"),
    ({"op": "ScatterMd"}, 404, 'did you mean "ScatterNd"'),
    ({"op": 7}, 400, "must be a string"),
    ({"op": "SparseSgd", "table": "f", "index": [0], "grad": NOT_FINITE, "lr": 1}, 400, "finite"),
    (select(HUGE, [0] * 100, out="new"), 507, "memory"),
    ({"rename": "none", "to": "new"}, 404, "none"),
    ({"rename": "c", "to": "f", "if_none_match": "*"}, 412, "rules out"),
    ({"rename": "c", "to": "a/b"}, 400, "to"),
    ({"rename": "c"}, 400, 'needs "to"'),
    ({"delete": "c", "if_match": "0-0"}, 412, "ETag"),
    ({"delete": "none"}, 404, "none"),
    ({"delete": "c", "to": "x"}, 400, 'unknown field "to"'),
    ({}, 400, '"op", "rename" or "delete"'),
    (None, 400, '"op", "rename" or "delete"'),
    (select("c"), 400, "either all calls change something or none"),
    (add("a"), 400, 'shares tensor "a"'),
    (select("a", out="new"), 400, 'shares tensor "a"'),
    ({"rename": "c", "to": "b"}, 400, 'shares tensor "b"'),
    ({"delete": "moved"}, 400, 'shares tensor "moved"'),
    ({"delete": "shared"}, 400, 'shares tensor "shared"'),
]


def test_a_refusal_of_the_last_item_changes_nothing(abc):
    for name in "gone", "shared":
        abc.fill(name, [1])
    abc.fill("f", [1], 0, "float32")
    before = abc.everything()
    good = (
        add("a"),
        {"rename": "b", "to": "moved"},
        {"delete": "gone"},
        select("shared", out="made"),
    )
    for last, status, message in REFUSED:
        said = batch(abc, *good, last, status=status).json()
        assert said["call"] == 4 and re.search(message, said["error"]), said
        assert abc.everything() == before
    abc.restart()
    assert abc.everything() == before
    batch(abc, *good, select("shared", out="too", if_none_match="0-0"))


def test_the_first_of_several_refusals_is_reported(abc):
    calls = [select("a", [0 if at < 700 else 3] * 500) for at in range(1000)]
    assert batch(abc, *calls, status=400).json()["call"] == 700


def test_a_token_must_reach_every_item(daemon, tmp_path):
    (tmp_path / "access").write_text("ann ann-secret write ann\nall all-secret write\n")
    daemon.start("--access-file", tmp_path / "access")
    ann, everyone = ({"Authorization": f"Bearer {who}-secret"} for who in ("ann", "all"))
    for name in "ann.t", "ann.u", "bob.t":
        daemon.ask(f"PUT /v1/tensors/{name}", {"dtype": "int8", "data": [0]}, **everyone)
    before = daemon.ask("GET /v1/tensors", **everyone).data
    for last in add("bob.t"), add("bob.none"), select("bob.t", out="ann.x"), {"delete": "bob.t"}:
        assert batch(daemon, add("ann.t"), last, status=403, **ann).json()["call"] == 1
    batch(daemon, add("ann.t"), {"rename": "ann.u", "to": "bob.u"}, status=403, **ann)
    assert daemon.ask("GET /v1/tensors", **everyone).data == before


def test_a_full_disk_for_the_last_item_changes_nothing(daemon, mount):
    mount("tmpfs", 24)
    daemon.start("--log-level=error")
    daemon.fill("a", [3])
    before = daemon.everything()
    rows = {"dtype": "float32", "shape": [1, MIB], "random": {"normal": [0, 1], "seed": 1}}
    said = batch(daemon, add("a"), select(rows, [0] * 8, out="large"), status=507).json()
    assert said["call"] == 1 and daemon.everything() == before
    daemon.restart()
    assert daemon.everything() == before


def test_a_plug_in_is_refused(daemon):
    plugins = SCATTERD.parents[1] / "tests/clients/plugins"
    daemon.start("--plugin-dir", plugins)
    said = batch(daemon, {"op": "Less", "x1": "a", "x2": "a"}, status=400).json()
    assert "plug-in" in said["error"] and said["call"] == 0


def test_limits(daemon):
    daemon.start("--max-work=2000", "--max-tensors=3")
    daemon.fill("a", [3])
    for _ in range(2):
        assert batch(daemon, Idempotency_Key="k").json() == {"outputs": []}
    assert len(batch(daemon, *[select("a")] * 1024).json()["outputs"]) == 1024
    assert "limit is 1024" in batch(daemon, *[select("a")] * 1025, status=413).json()["error"]
    assert "--max-work" in batch(daemon, *[select("a", [0] * 900)] * 3, status=413).json()["error"]
    made = [select("a", out=name) for name in "bcd"]
    assert batch(daemon, *made, status=507).json()["call"] == 2 and daemon.names() == ["a"]
    batch(daemon, *made[:2])
    for spaces, status in (4 * MIB - 100, 200), (4 * MIB, 413):
        daemon.ask(BATCH, b'{"calls": [' + b" " * spaces + b"]}", status)
    for body in b"{}", b"[]", b'{"calls": {}}', b'{"calls": [], "call": 1}':
        assert "call" not in daemon.ask(BATCH, body, 400).json()
    batch(daemon, select("a"), query="?format=npy", status=400)
    batch(daemon, add("a"), status=412, If_Match=etag(daemon, "a"))


@pytest.mark.parametrize(
    "text",
    [
        '{"calls": [{"self": "b", "index": [2], "op": "index_select"}]}',
        '{"calls": [{"index": [2], "dim": [0], "self": "b", "op": ["IndexSelect"]}]}',
        '{"calls": [{"index": [2], "\\u006fp": "Index\\u0053elect", "self": "b", "out": null}]}',
        '{"calls": [{"self": {"data": [0, 0, 1], "dtype": "int32"}, "index": [2],\r\n'
        '  "if_match": null, "op": "IndexSelect"}]}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_ways_to_write_a_batch(abc, text, encoding):
    reply = abc.ask(f"{BATCH}?format=values", text.encode(encoding))
    assert reply.json()["outputs"][0]["data"] == [1]


@pytest.mark.parametrize("how", [None, KILL, STOP])
@pytest.mark.parametrize("count", [2, 1000])
def test_a_repeat_applies_once_and_gets_the_same_reply(abc, how, count):
    made = [select("c", [0] * (at % 3), out=f"{at:0128}") for at in range(count)]
    calls = add("a"), {"delete": "b"}, *made
    first = batch(abc, *calls, Idempotency_Key="k")
    batch(abc, add("a", [1]))
    if how:
        abc.restart(how=how)
    again = batch(abc, *calls, Idempotency_Key="k")
    assert again.data == first.data and again.headers["Idempotent-Replayed"] == "true"
    assert abc.array("a").tolist() == [1, 1, 0]


def test_readers_and_exports_never_see_part_of_a_batch(daemon):
    names = [f"t{at}" for at in range(6)]
    daemon.start("--workers=2", "--log-level=error", "--durability=lazy")
    for name in names:
        daemon.fill(name, [20_000])
    is_over, steps = threading.Event(), set()

    def train():
        while not is_over.is_set():
            batch(daemon, *(add(name, [0, 19_999]) for name in names))

    trainers = [threading.Thread(target=train) for _ in range(2)]
    for trainer in trainers:
        trainer.start()
    try:
        while len(steps) < 100:
            calls = (select(name, [0, 19_999]) for name in names)
            outputs = batch(daemon, *calls, query="?format=values").json()["outputs"]
            assert len({cell for output in outputs for cell in output["data"]}) == 1
            assert len({output["etag"] for output in outputs}) == 1 or not outputs[0]["data"][0]
            export = daemon.ask("GET /v1/export").data
            tables = np.frombuffer(export[-len(names) * 80_000 :], np.int32).reshape(len(names), -1)
            (step,) = set(tables[:, [0, -1]].flat)
            steps.add(step)
    finally:
        is_over.set()
        for trainer in trainers:
            trainer.join()


def test_each_item_is_counted_and_logged_under_its_operator(daemon):
    daemon.start("--log-requests", "--log-format=json")
    for name in "abcd":
        daemon.fill(name, [1])
    batch(daemon, select("a"), select("a"), {"op": "Gather", "self": "a", "dim": 0, "index": [0]})
    batch(daemon, select("a"), select("a", [1]), status=400)
    batch(daemon, add("a"), {"rename": "b", "to": "e"}, {"delete": "c"}, add("d"), X_Request_Id="w")
    counted = re.findall(
        r'op_calls_total{op="(\w+)",status="(\d+)"} (\d+)', daemon.ask("GET /metrics").data.decode()
    )
    assert sorted(counted) == [
        ("Gather", "200", "1"),
        ("IndexSelect", "200", "2"),
        ("IndexSelect", "400", "2"),
        ("ScatterNd", "200", "2"),
    ]
    lines = [json.loads(line) for line in daemon.end(STOP).splitlines()]
    own = [line for line in lines if line.get("id") == "w"]
    assert [(line["message"], line["tensor"]) for line in own if "tensor" in line] == [
        ("renamed", "b"),
        ("deleted", "c"),
    ]
    assert [(line["call"], line.get("op"), line["wrote"]) for line in own if "call" in line] == [
        (0, "ScatterNd", ["a"]),
        (1, None, ["b", "e"]),
        (2, None, ["c"]),
        (3, "ScatterNd", ["d"]),
    ]
