"""Tensors, calls and help."""

import json
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

X = '{"dtype": "float32", "data": [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]}'
SRC = '{"dtype": "float32", "data": [[-1, -2, -3], [-4, -5, -6]]}'
RESULT = [-3, 1, -1, 3, -1, 1, 0, 7, 8, 9, 10, 11]
DTYPES = ["?", "u1", "i1", "i2", "i4", "i8", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
COMMANDS = [
    "put",
    "get",
    "import",
    "export",
    "resize",
    "rename",
    "ls",
    "rm",
    "info",
    "ops",
    "plan",
    "run",
    "compare",
    "test",
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_files_go_there_and_back(ctl, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    np.save("in.npy", np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))))
    ctl("put", "t", "in.npy")
    ctl("get", "t", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), array, strict=True)
    ctl("get", "t", "-o", "out.bin")
    assert Path("out.bin").read_bytes() == array.tobytes()
    ctl("get", "t", "out.json")
    ctl("compare", "out.json", "in.npy")


def test_bfloat16_must_be_named(ctl):
    array = np.array([1.5, -2], ml_dtypes.bfloat16)
    np.save("b.npy", array)
    assert "--dtype bfloat16" in ctl("put", "b", "b.npy", status=2).err
    ctl("put", "b", "b.npy", "--dtype", "bf16")
    ctl("get", "b", "c.npy")
    assert np.load("c.npy").view(ml_dtypes.bfloat16).tolist() == [1.5, -2]


def test_pipes_and_raw_bytes(ctl):
    ctl("put", "p", "-", "--dtype", "int16", "--shape", "2", stdin=b"\1\0\2\0")
    assert ctl("get", "p", "--format", "raw").stdout == b"\1\0\2\0"
    ctl("put", "q", "-", stdin=ctl("get", "p", "-").stdout)
    assert ctl.json("get", "q") == {"dtype": "int16", "shape": [2], "data": [1, 2]}


def test_a_table_is_drawn_grown_and_renamed(ctl):
    random = '{"uniform": [5, 5], "seed": 1}'
    ctl("put", "draft", f'{{"dtype": "float16", "shape": [1], "random": {random}}}')
    ctl("resize", "draft", 2)
    ctl("resize", "draft", 3, "--fill", -1.5)
    etag = ctl.json("resize", "draft", 4, "--random", random)["etag"]
    assert "ROWS is" in ctl("resize", "draft", "1e3", status=2).err
    assert "--fill is" in ctl("resize", "draft", 5, "--fill", "0,5", status=2).err
    assert "--random is" in ctl("resize", "draft", 5, "--random", "normal", status=2).err
    assert "not both" in ctl("resize", "draft", 5, "--fill", 1, "--random", random, status=3).err
    ctl("put", "final", X)
    assert "exists" in ctl("rename", "draft", "final", "--if-absent", status=3).err
    assert "renamed to final" in ctl("rename", "draft", "final", "--if-match", etag).out
    assert ctl.json("get", "final")["data"] == [5, 0, -1.5, 5]
    ctl("get", "draft", status=3)


def test_a_rename_gives_a_ttl_or_clears_it(ctl):
    ctl("put", "aging.a", X, "--ttl", 3600)
    ctl("export", "-", "--prefix", "aging.", status=3)  # it leaves out what has a ttl
    assert "--ttl is" in ctl("rename", "aging.a", "aging.b", "--ttl", "soon", status=2).err
    ctl("rename", "aging.a", "aging.b")
    ctl("export", "-", "--prefix", "aging.")
    ctl("rename", "aging.b", "aging.c", "--ttl", 0.01)
    deadline = time.monotonic() + 60
    while ctl.json("ls", "aging.")["tensors"]:
        assert time.monotonic() < deadline


def test_a_descriptor_and_a_long_name_can_be_written(ctl):
    ctl("put", "x", X)
    for path in ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"]:
        with Path("held.npy").open("w+b") as held:
            command = [ctl.program, "--quiet", "get", "x", path]
            subprocess.run(command, env=ctl.environment, stdout=held, check=True)
            assert np.load(held).shape == (3, 4)
    longest = "n" * 251 + ".npz"
    ctl("get", "x", longest)
    with np.load(longest) as saved:
        assert saved["x"].shape == (3, 4)


def test_bad_files_are_named(ctl):
    Path("short.bin").write_bytes(b"abc")
    Path("bad.json").write_text('{"dtype": "int8",\n "data": [1] "shape": [1]}')
    np.save("ints.npy", np.arange(3))
    np.savez("many.npz", a=[1])
    for words, message in [
        (["gone.npy"], "gone.npy: No such file"),
        (["short.bin"], "short.bin: raw bytes need --dtype and --shape"),
        (["short.bin", "--dtype=int16", "--shape=2"], "short.bin: the file has 3 bytes"),
        (["bad.json"], "bad.json: invalid JSON at line 2"),
        (["ints.npy", "--dtype=float32"], "ints.npy holds int64 [3]"),
        (["many.npz"], "many.npz: the file is a zip archive"),
        (["."], "Is a directory"),
    ]:
        assert message in ctl("put", "never", *words, status=2).err
    ctl("put", "x", X)
    assert "No space" in ctl("get", "x", "/dev/full", status=2).err


@pytest.mark.parametrize(
    "array",
    [
        np.array([[0, 1.5], [-20.25, np.nan]], np.float32),
        np.array([-np.inf, -0.0], np.float16),
        np.array([True, False, False]),
        np.array(7, np.int8),
        np.zeros((0, 3), np.int32),
        np.array([1 + 2j, -3.5 - 4j], np.complex64),
        np.arange(100, dtype=np.int32).reshape(2, 50),
        np.arange(24, dtype=np.uint8).reshape(2, 3, 4),
        np.arange(5000, dtype=np.int16),
        np.arange(2_000_000, dtype=np.int32).reshape(100, 2, 10_000),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="repr has no shape yet")
def test_printing_is_numpys(ctl, array):
    np.save("a.npy", array)
    ctl("put", "a", "a.npy")
    assert ctl("get", "a").out == repr(array).replace("False])", "False], dtype=bool)") + "\n"


def test_full_prints_everything(ctl):
    ctl("put", "ones", '{"dtype": "int8", "shape": [2000], "fill": 1}')
    assert ctl("get", "ones", "--full").out.count("1") == 2000


def test_listing_describing_and_deleting(ctl):
    Path("m.json").write_text('{"dtype": "int8", "data": [1], "metadata": {"a": "1"}}')
    ctl("put", "set.a", "m.json", "-m", "b=2=3", "--ttl", "600")
    assert ctl.json("put", "set.b", X)["bytes"] == 48
    ctl("put", "set.b", X, "--if-absent", status=3)
    assert ctl.json("info", "set.a")["metadata"] == {"a": "1", "b": "2=3"}
    assert ctl("ls", "set.").out.splitlines()[2].split(None, 4) == [
        *("set.b", "float32", "48", "B", "[3, 4]")
    ]
    assert '"nobody"' in ctl("rm", "nobody", "set.a", status=3).err
    assert [each["name"] for each in ctl.json("ls", "set.")["tensors"]] == ["set.b"]
    assert ctl.json("rm", "-f", "set.a", "set.b") == {"deleted": 1}
    assert ctl("ls", "set.").out == ""


def test_listing_follows_pages(ctl, server):
    connection = HTTPConnection(server.address)
    names = [f"page.{number:04}" for number in range(1100)]
    for name in names:
        connection.request("PUT", f"/v1/tensors/{name}?dtype=int8&shape=0")
        assert connection.getresponse().read()
    connection.close()
    assert [each["name"] for each in ctl.json("ls", "page.")["tensors"]] == names
    assert len(ctl("ls", "page.").out.splitlines()) == len(names) + 1


def test_run_takes_files_names_and_json(ctl):
    ctl("put", "x", X)
    np.save("i.npy", np.array([[0, 0, 2], [1, 0, 2]]))
    call = ["run", "scatter", "self=x", "dim=-1", "index=i.npy", f"src={SRC}", "reduce=add"]
    assert ctl.json(*call)["output"]["data"] == RESULT
    assert ctl(*call).out.startswith("array([[-3.,  1., -1.,  3.],\n")
    ctl(*call, "-o", "y.npy")
    assert np.load("y.npy").ravel().tolist() == RESULT
    assert ctl(*call, "out=y", "ttl=600").out == "stored y: float32 [3, 4]\n"
    ctl(*call, "inplace=true")
    ctl("compare", "x", "y")
    assert ctl.json("get", "x")["data"] == RESULT

    assert 'did you mean "dim"' in ctl(*call[:3], "axis=1", status=3).err
    assert ctl.json(*call[:4], status=3)["code"] == 161001
    assert "use -o" in ctl(*call, "out=y.npy", status=2).err
    assert "src: invalid JSON" in ctl(*call[:5], 'src={},"out":"x"', status=2).err
    assert "FIELD=VALUE" in ctl(*call, "stray", status=2).err


def test_plan_shows_the_tiling_and_leaves_nothing(ctl):
    index = 'index={"dtype": "int32", "data": [[9]]}'
    call = ["plan", "Scatter", f"self={X}", "dim=0", index, "src=NaN"]
    plan = ctl.json(*call)
    assert plan["output"] == {"dtype": "float32", "shape": [3, 4]}
    assert plan["tiling"]["mode"] in ctl(*call).out
    assert ctl.json("info")["executors"] == 0


def test_the_daemon_and_its_operators_are_described(ctl):
    assert f"{ctl.json('info')['version']}\n" in ctl("info").out
    assert "GatherNd" in [line.split()[0] for line in ctl("ops").out.splitlines()]
    assert "strict|wrap|skip|clip (default strict)" in ctl("ops", "scatter_nd").out
    assert json.loads(ctl("ops", "Gather", "--json").out)["name"] == "Gather"
    ctl("ops", "Scater", status=3)


def test_help_and_slips(ctl):
    overview = ctl("--help").out
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert ctl(command, "--help").out.startswith(f"Usage: scatterctl {command} ")
    assert ctl("--version").out.startswith("scatterctl ")
    for words, message in [
        ([], "Usage:"),
        (["compair"], 'did you mean "compare"'),
        (["ls", "--jsno"], "did you mean --json"),
        (["ls", "--url"], "--url needs URL"),
        (["ls", "--ascend"], "ls does not take --ascend"),
        (["ls", "--timeout=soon"], "must be a number"),
        (["get"], "usage: scatterctl get"),
        (["get", "x", "--format=csv"], '"csv"'),
    ]:
        assert message in ctl(*words, status=2).err


def test_rows_are_read_and_written(ctl):
    ctl("put", "r", '{"dtype": "int8", "shape": [4, 2], "fill": 0}')
    Path("rows.csv").write_text("1,2\n3,4\n")
    ctl("put", "r", "rows.csv", "--dtype=int8", "--row=1")
    ctl("put", "r", "rows.csv", "--row=1")
    ctl("put", "r", "[[3, 4]]", "--row=2")
    ctl("put", "r", '{"dtype": "int8", "data": [[5, 6]]}', "--row=3")
    ctl("put", "r", "rows.csv", "--dtype=uint8", "--row=0", status=3)
    for rows, data in ("1:3", [1, 2, 3, 4]), (":1", [0, 0]), ("3:", [5, 6]), ("2:2", []):
        assert ctl.json("get", "r", f"--rows={rows}")["data"] == data
    for rows in "1", "-1:", "1:2:3", "a:b":
        assert "A:B" in ctl("get", "r", f"--rows={rows}", status=2).err


def test_conditions_guard_every_command(ctl):
    zero = '{"dtype": "int64", "data": [0]}'
    add = ["run", "Scatter", "self=n", "dim=0", f"index={zero}", "src=1", "reduce=add"]
    first = ctl.json("put", "n", zero)["etag"]
    second = ctl.json(*add, "inplace=true", "--if-match", first.strip('"'))["etag"]
    assert second == ctl.json("info", "n")["etag"]
    for command in [*add, "inplace=true"], ["put", "n", zero], ["get", "n"], ["rm", "n"]:
        ctl(*command, "--if-match", first, status=3)
    ctl(*add, "out=n", "--if-none-match=*", status=3)
    assert ctl.json("get", "n", "--if-match", second)["data"] == [1]


def test_a_bare_array_takes_its_dtype_from_the_command(ctl):
    expected = {"dtype": "uint16", "shape": [2, 2], "data": [1, 2, 3, 65535]}
    text = "[[1, 2], [3, 65535]]"
    Path("plain.json").write_text(text)
    Path("windows.json").write_text(text, encoding="utf-16")
    for source in text, "plain.json", "windows.json", "-":
        assert "needs a dtype" in ctl("put", "b", source, stdin=text.encode(), status=2).err
        ctl("put", "b", source, "--dtype=U16", stdin=text.encode())
        assert ctl.json("get", "b") == expected
        ctl("rm", "b")
    ctl("put", "b", text, "--dtype=uint16")
    ctl("compare", "b", text)
    ctl("compare", "[[1, 2], [3, 4]]", "b", status=1)
    call = ["run", "Scatter", "self=b", "dim=0", "index=[[1, 0]]", "src=[[7, 8]]"]
    assert ctl.json(*call)["output"] == expected | {"data": [1, 8, 7, 65535]}
