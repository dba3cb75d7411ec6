"""scatterctl test. The case files in tests/system cover what passes; this covers the rest."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from support.daemon import daemon

SELF = {"name": "self", "type": "float32", "value": [10, 20, 30]}
INDEX = {"name": "index", "type": "int64", "value": [2, 0]}
DIM = {"name": "dim", "type": "int", "value": 0}


def gather(self=SELF, index=INDEX, out=None, **more):
    case = {"case_name": "g", "op": "Gather", "input_desc": [self, index], "attr": [DIM]}
    return case | ({"output_desc": [{"type": "float32"} | out]} if out else {}) | more


def random_index(low, high, size=2, **more):
    return {"name": "index", "type": "int32", "shape": [size], "value_range": [low, high]} | more


def run(ctl, cases, *options, status, path="cases.json"):
    Path(path).write_text(json.dumps(cases))
    return ctl.json("test", path, *options, status=status)["cases"]


@pytest.mark.parametrize(
    ("case", "result", "detail"),
    [
        (gather(), "passed", "equals the reference"),
        (gather(out={"value": [30, 10]}), "passed", "equals its value"),
        (gather(out={"value": [30, 11]}), "failed", "[1] is 10, expected 11"),
        (gather(out={"value": [30, 11]}, error_threshold=[0.1, 0]), "passed", "near its value"),
        (gather(out={"value": [30, 99]}, error_threshold=[0, 0.5]), "passed", "near its value"),
        (gather(out={"value": [30]}), "failed", "expected float32 [1]"),
        (gather(out={"shape": [3]}), "failed", "expected float32 [3]"),
        (gather(out={"type": "half"}), "failed", "expected float16 [2]"),
        (gather(expect="failed"), "failed", "should refuse"),
        (gather(index=random_index(0, 3)), "failed", "refused"),
        (gather(index=random_index(0, 3), expect="failed"), "passed", "is 3"),
        (gather(index=random_index(-1, 2), expect="failed"), "passed", "is -1"),
        (gather(index=random_index(-0.9, 2.9, 999)), "passed", "equals"),
        (gather(index=random_index(0, 2, 999, data_distribute="normal")), "passed", "equals"),
        (gather(op="Gahter", expect="failed"), "failed", "unknown operator"),
        (gather(SELF | {"name": None}, INDEX | {"name": None}), "passed", "equals"),
        (gather(SELF | {"format": "NCHW"}), "unsupported", "NCHW"),
        (gather(SELF | {"format": "NCHW"}, expect="failed"), "unsupported", "NCHW"),
        (gather(SELF | {"type": "int4"}), "unsupported", "int4"),
        (gather(index=random_index(0, 2, data_distribute="beta")), "unsupported", "beta"),
        (gather(out={"value": [30, 10]}, calc_expect_func_file="a.py:f"), "unchecked", "not run"),
    ],
)
def test_verdicts(ctl, case, result, detail):
    [row] = run(ctl, [case], status=int(result == "failed"))
    assert row["result"] == result
    assert detail in row["detail"]
    ctl("test", "cases.json", "--strict", status=int(result != "passed"))


def test_a_plugin_has_no_reference(ctl, daemon_program):
    inputs = [{"type": "float32", "value": [1, 3]}, {"type": "float32", "value": [2]}]
    bare = {"case_name": "less", "op": "Less", "input_desc": inputs}
    valued = bare | {"output_desc": [{"type": "bool", "value": [True, False]}]}
    plugins = daemon_program.parents[1] / "tests/clients/plugins"
    with daemon(daemon_program, "--plugin-dir", plugins) as server:
        rows = run(ctl, [bare, valued], "--url", server.url, status=0)
    assert [row["result"] for row in rows] == ["unchecked", "passed"]


def test_lists_run_in_parallel(ctl):
    self = {"name": "self", "format": ["ND", "ND", "FRACTAL_NZ"], "type": ["half", "int8", "float"]}
    self |= {"shape": [[3], [2], [3]], "data_distribute": ["uniform"], "value_range": [[0, 9]]}
    rows = run(ctl, [gather(self)], status=1)
    assert [(row["case_name"], row["dtype"], row["result"]) for row in rows] == [
        ("g[0]", "float16", "passed"),
        ("g[1]", "int8", "failed"),
        ("g[2]", "float32", "unsupported"),
    ]
    table = ctl("test", "cases.json", status=1).out.splitlines()
    assert table[1].split()[:4] == ["passed", "g[0]", "Gather", "float16"]
    assert table[-1] == "1 passed, 1 failed, 1 unsupported"


def test_random_data_follows_the_seed(ctl):
    self = {"name": "self", "type": "float32", "shape": [99], "value_range": [1, 2]}
    case = gather(self, out={"value": [0, 0]})
    first, again, other = (run(ctl, [case], f"--seed={n}", status=1)[0]["detail"] for n in "112")
    assert first == again != other


def test_values_come_from_files_beside_the_cases(ctl):
    Path("suite/data").mkdir(parents=True)
    np.save("suite/data/self.npy", np.array([10, 20, 30], np.float32))
    np.array([2, 0]).tofile("suite/data/index.bin")
    np.save("suite/right.npy", np.array([30, 10], np.float32))
    np.save("suite/wrong.npy", np.array([30, 20], np.float32))
    case = gather(
        {"name": "self", "value": "data/self.npy"},
        INDEX | {"shape": [2], "value": "data\\index.bin"},
        {"value": ["right.npy", "wrong.npy"]},
    )
    rows = run(ctl, [case], path="suite/cases.json", status=1)
    assert [row["result"] for row in rows] == ["passed", "failed"]
    [row] = run(ctl, [gather(INDEX | {"value": "suite/right.npy"})], status=2)
    assert "holds float32, but type is int64" in row["detail"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_saved_on_windows(ctl, encoding):
    text = json.dumps([gather(case_name="测试//1")], indent=2, ensure_ascii=False)
    text = text.replace('"Gather",', '"Gather", // the "operator')
    Path("cases.json").write_text(text, encoding=encoding, newline="\r\n")
    [row] = ctl.json("test", "cases.json")["cases"]
    assert (row["case_name"], row["result"]) == ("测试//1", "passed")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (gather(SELF | {"format": "ND "}), 'input_desc[0]: format is "ND "'),
        (gather(op=None), "op is missing"),
        (gather(expected="failed"), 'did you mean "expect"'),
        (gather(expect="maybe"), 'expect is "maybe"'),
        (gather(error_threshold=[0.1]), "error_threshold must be"),
        (gather(index=INDEX | {"type": "int"}), 'input_desc[1]: dtype is "int"'),
        (gather(index=INDEX | {"value": [0.5]}, expect="failed"), "input_desc[1]: value: data[0]"),
        (gather(index=INDEX | {"value": "gone.npy"}, expect="failed"), "gone.npy: No such file"),
        (gather(index=INDEX | {"value": None}), "input_desc[1]: an input needs value"),
        (gather(index=random_index(0.1, 0.9)), "int32 has no value"),
        (gather(index=random_index(0, 1, -1)), "input_desc[1]: shape[0] is -1"),
        (gather(attr=[DIM | {"value": "one"}]), 'attr[0]: value is "one"'),
        (gather(attr=[{"name": "out", "value": "table"}]), "leaves stored tensors alone"),
        (
            gather(SELF | {"type": ["half"] * 2}, INDEX | {"type": ["int32"] * 3}),
            "input_desc[1]: type has 3 entries, but input_desc[0].type has 2",
        ),
    ],
)
def test_a_malformed_case_is_named_with_its_place(ctl, case, message):
    Path("cases.json").write_text(json.dumps([gather(), case]))
    error = ctl("test", "cases.json", status=2).err
    assert "cases.json: case 2 (g): " in error
    assert message in error


def test_junit_holds_every_outcome(ctl):
    cases = [gather(case_name='<&"\x01é'), gather(expect="failed"), gather(SELF | {"format": "X"})]
    Path("good.json").write_text(json.dumps(cases))
    Path("broken.json").write_text('[\n{"op": }]')
    done = ctl("test", "broken.json", "good.json", "--junit=out.xml", status=2)
    assert "broken.json: invalid JSON at line 2, column 8" in done.err
    root = ElementTree.parse("out.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")
    assert [suite.get("name") for suite in root] == ["broken.json", "good.json"]
    assert [[child.tag for child in case] for case in root[1]] == [[], ["failure"], ["skipped"]]
    assert root[1][0].get("name") == '<&"?é'


def test_no_daemon_is_not_a_refusal(ctl):
    rows = run(ctl, [gather(expect="failed")] * 2, "--url=unix:nobody.sock", status=4)
    assert [row["result"] for row in rows] == ["error"]
