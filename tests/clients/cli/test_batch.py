"""scatterctl batch."""

import json
import re
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest

LOOK_UPS = [
    {"op": "IndexSelect", "self": "a", "index": "ids.csv"},
    {"index": [0], "self": {"tensor": "b"}, "dim": 0, "out": None, "op": "IndexSelect"},
]


@pytest.fixture(autouse=True)
def tables(ctl):
    ctl("put", "a", "[1, 2, 3]", "--dtype", "float32")
    ctl("put", "b", "[4, 5]", "--dtype", "int8")
    Path("ids.csv").write_text("2\n0\n")


def test_changes_are_confirmed_in_order(ctl):
    np.save("grad.npy", np.float32([10, 20]))
    etag = ctl.json("put", "old", "[0]", "--dtype", "int8")["etag"]
    calls = [
        {"op": "SparseSgd", "table": "a", "index": "ids.csv", "grad": "grad.npy", "lr": 0.5},
        {"rename": "b", "to": "c", "ttl": 60, "if_none_match": "*"},
        {"delete": "old", "if_match": etag},
    ]
    done = ctl("batch", json.dumps({"calls": calls}))
    assert done.out == "updated a: float32 [3]\nrenamed to c: int8 [2]\ndeleted old\n"
    assert ctl.json("get", "a")["data"] == [-9, 2, -2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_are_printed_or_saved(ctl, encoding):
    Path("calls.json").write_text(json.dumps(LOOK_UPS, indent=1), encoding, newline="\r\n")
    assert [output["data"] for output in ctl.json("batch", "calls.json")["outputs"]] == [
        [3, 1],
        [4],
    ]
    assert ctl("batch", "-", stdin=Path("calls.json").read_bytes()).out.count("[") >= 2
    ctl("batch", "calls.json", "-o", "rows.npy")
    assert [np.load(f"rows.{at}.npy").tolist() for at in range(2)] == [[3, 1], [4]]


def test_the_daemon_is_asked_about_each_operator_once(ctl, server):
    def questions():
        with urlopen(f"{server.url}/metrics") as reply:
            line = r'requests_total{method="GET",route="/v1/ops/{op}".*} (\d+)'
            return sum(map(int, re.findall(line, reply.read().decode())))

    before = questions()
    calls = [{"op": op, "self": "a", "index": [2], "dim": 0} for op in ("Gather", "IndexSelect")]
    outputs = ctl.json("batch", json.dumps(calls * 5))["outputs"]
    assert [output["data"] for output in outputs] == [[3]] * 10
    assert questions() - before == 2


def test_a_refusal_names_the_call_and_changes_nothing(ctl):
    calls = json.dumps([{"delete": "a"}, {"delete": "b", "if_match": "0-0"}])
    assert "call 1: " in ctl("batch", calls, status=3).err
    assert ctl.json("batch", calls, status=3)["call"] == 1
    for text, message in [
        ('[{"delete": "a"}, {"remove": "b"}]', 'call 1 must have "op"'),
        ('[{"delete": "a", "too": 1}]', 'unknown field "too"'),
        ('[{"delete": 1}]', "must be a string"),
        ('[{"delete": "a"}, 7]', "call 1 must be an object"),
        ('[{"rename": "a"}]', "to"),
        ('[{"delete": "a"},]', "invalid JSON"),
        ('{"delete": "a"}', "a batch must be"),
    ]:
        assert message in ctl("batch", text, status=2).err
    assert "stores its own" in ctl("batch", '[{"delete": "a"}]', "-o", "x.npy", status=2).err
    ctl("info", "a")
