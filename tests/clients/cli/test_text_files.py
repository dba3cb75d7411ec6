"""Lines of numbers, as people and spreadsheets save them."""

from pathlib import Path

import numpy as np
import pytest

MATRIX = {"dtype": "float32", "shape": [2, 3], "data": [1, -2.5, 3, 40, 0.5, 6]}


@pytest.mark.parametrize(
    "text",
    [
        "1,-2.5,3\n40,0.5,6\n",
        "1;-2.5;3\r\n40;0.5;6",
        "1\t-2.5\t3\r40\t0.5\t6\r",
        "   1  -2.5\t 3\n  40   0.5   6  \n",
        '"1", "-2.5" ,"3"\n" 40 ",0.5,6\n',
        '"1" "-2.5" "3"\n40 0.5 6\n',
        "\ufeff1,-2.5,3\n40,0.5,6\n",
        "\n1,-2.5,3,\n,,,\n \n40,0.5,6,\n;;\n",
        ",1,-2.5,3\n,40,0.5,6\n",
        'Results 2024,,\n# run 7, 8, 9\n\nx1,"y, in m",z\n1,-2.5,3\n40,0.5,6\n',
        "2024 results of run #2\n1 -2.5 3\n40 0.5 6\n",
        "Table 1\na b c\n1 -2.5 3\n40 0.5 6\n",
        "sep=;\n+1.;\u22122.5;003\n4E+1;.5;6.000000000000000000e+00\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_every_spelling_gives_the_same_matrix(ctl, text, encoding):
    Path("m.CSV").write_bytes(text.encode(encoding))
    ctl("put", "m", "m.CSV", "--dtype", "float32")
    assert ctl.json("get", "m") == MATRIX


def test_one_column_is_a_vector_and_shape_overrides(ctl):
    Path("ids.txt").write_text("id\n18446744073709551615\n9007199254740993\n0\n1e3\n")
    ctl("put", "ids", "ids.txt", "--dtype", "uint64")
    data = [2**64 - 1, 2**53 + 1, 0, 1000]
    assert ctl.json("get", "ids") == {"dtype": "uint64", "shape": [4], "data": data}
    assert ctl.json("put", "ids", "ids.txt", "--dtype=uint64", "--shape=2,2")["shape"] == [2, 2]
    assert "has 4 numbers" in ctl("put", "x", "ids.txt", "--dtype=u64", "--shape=5", status=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n\n3\n", "line 3 has 1 number, but line 1 has 2"),
        ("a,b\r\n1,2\r\n3,4,5\r\n", "line 3 has 3 numbers, but line 2 has 2"),
        ("1,2\n3,x\n", 'line 2, column 2: "x" is not a number'),
        ("1,2\ntotal,2\n", 'line 2, column 1: "total"'),
        ("1\n#N/A\n3\n", 'line 2, column 1: "#N/A"'),
        ('1\n""\n3\n', "line 2 has 0 numbers"),
        ("1,x\n3,4\n", 'line 1, column 2: "x" is not a number; if the line is a header'),
        ("#DIV/0!,2\n3,4\n", 'line 1, column 1: "#DIV/0!" is not a number'),
        ("id\n#N/A\n3\n", 'line 2, column 1: "#N/A"'),
        ("\t1\n2\t3\n", "line 2 has 2 numbers, but line 1 has 1"),
        ("1 2 # the first row\n3 4\n", "line 1 has a # comment after its numbers"),
        ("id\n1 # first\n3\n", "line 2 has a # comment"),
        ("1,2,check this,later\n3,4\n", 'line 1, column 3: "check this"'),
        ("5,unsure\n6\n", 'line 1, column 2: "unsure"'),
        ("1O\n20\n", 'line 1, column 1: "1O"'),
        ("NA,NA\n3,4\n", 'line 1, column 1: "NA"'),
        ("1,5;2,5\n3;4\n", 'line 1, column 1: "1,5" is not a number: use a decimal point'),
        ("a;b\n1,5;2,5\n", 'line 2, column 1: "1,5"'),
        ("1\t\t3\n4\t5\t\n", "line 2, column 2: only one of this line and line 1"),
        (",3,4\n0,7,8\n", "--header or --no-header"),
        ("1.5,2\n", '"1.5" is not a whole number'),
        ("1\n70000\n", 'line 2, column 1: "70000" does not fit int16'),
        ("1 2\n3 4-5\n", '"4-5" is not a number'),
        ("a,b\n", "no line of numbers"),
        ("", "no line of numbers"),
        ("\1\2\3\0", "it is not text"),
    ],
)
def test_what_is_not_a_matrix_is_refused_by_line(ctl, text, message):
    Path("bad.csv").write_text(text, newline="")
    error = ctl("put", "never", "bad.csv", "--dtype", "int16", status=2).err
    assert "bad.csv: " in error and message in error
    assert ctl("ls", "never").out == ""


def test_text_is_never_taken_for_raw_bytes(ctl):
    text, options = b"1,2\n3,4\n", ["--dtype", "int16", "--shape", "4"]
    Path("t.txt").write_bytes(text)
    Path("t.dat").write_bytes(text)
    Path("t.dump").write_bytes(text)
    assert "needs a dtype" in ctl("put", "t", "t.txt", status=2).err
    for source in (["t.txt"], ["t.dat"], ["-", "--format=text"]):
        ctl("put", "t", *source, *options, stdin=text)
        assert ctl.json("get", "t")["data"] == [1, 2, 3, 4]
    for source in ("t.dump", "-"):
        assert "numbers in text" in ctl("put", "t", source, *options, stdin=text, status=2).err
    ctl("put", "t", "t.txt", "--format=raw", *options)
    assert ctl("get", "t", "--format=raw").stdout == text
    for name in ("t.dat", "t.png"):
        Path(name).write_bytes(text)
        ctl("put", "t", name, "--dtype=uint8", "--shape=8")


def test_no_other_file_is_taken_for_raw_bytes(ctl):
    np.save("a.npy", np.int16([1, 2]))
    np.savez("ab.npz", ab=np.int16([1, 2]))
    for contents, kind in [
        (Path("a.npy").read_bytes(), "a .npy file"),
        (Path("ab.npz").read_bytes(), "a zip archive"),
        (b"[1, 2]", "JSON"),
        (b"1,5;2,5\n", "numbers in text"),
        (b"1,2,3\n4\n", "numbers in text"),
        ("1,2\r\n3,4\r\n".encode("utf-16"), "numbers in text"),
    ]:
        Path("t.dat").write_bytes(contents)
        put = ["put", "t", "t.dat", "--dtype=int16", f"--shape={len(contents) // 2}"]
        assert f"looks like {kind}" in ctl(*put, status=2).err


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t"), ("a.txt", " ")])
@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, -0.0, np.nan], [np.inf, -np.inf, 1e-45]], np.float32),
        np.array([2**63 - 1, -(2**63)]),
        np.array([[True, False], [False, True]]),
    ],
)
def test_text_goes_there_and_back(ctl, name, separator, array):
    np.save("a.npy", array)
    ctl("put", "a", "a.npy")
    ctl("get", "a", name)
    assert np.loadtxt(name, array.dtype, delimiter=separator).tobytes() == array.tobytes()
    ctl("compare", "a", name)
    ctl("put", "b", name, "--dtype", array.dtype)
    ctl("compare", "a", "b")


def test_the_extension_is_a_promise(ctl):
    ctl("put", "c", '{"dtype": "complex64", "shape": [1], "fill": [1, 2]}')
    for name in ("c.pt", "c.H5", "c.csv.gz", "c.parquet", "c.csv"):
        assert "cannot" in ctl("get", "c", name, status=2).err
    assert not list(Path().iterdir())
    for name in ("c.csv", "c.safetensors", "c.npz", "c.pt"):
        ctl("get", "c", name, "--format=npy")
        assert np.load(name).tolist() == [1 + 2j]
        assert ctl.json("put", "d", name)["dtype"] == "complex64"
    ctl("get", "c", "c.txt", "--format=values")
    assert ctl.json("put", "d", "c.txt")["dtype"] == "complex64"


def test_run_takes_a_file_by_its_extension_unless_it_is_quoted(ctl):
    ctl("put", "v", '{"dtype": "int8", "data": [7, 8, 9]}')
    ctl("put", "i.csv", '{"dtype": "int64", "data": [0]}')
    Path("i.csv").write_text("2\n1\n")
    call = ["run", "Gather", "self=v", "dim=0"]
    ctl("put", "i.npz", '{"dtype": "int64", "data": [0]}')
    for name in "i.csv", "i.npz":
        assert ctl.json(*call, f'index="{name}"')["output"]["data"] == [7]
    ctl(*call, "index=i.csv", "--dtype=int64", "-o", "out.tsv")
    assert Path("out.tsv").read_text() == "9\n8\n"


def test_an_index_in_text_needs_no_dtype(ctl):
    ctl("put", "v", '{"dtype": "float32", "data": [7, 8, 9]}')
    Path("i.csv").write_text("2\n1\n")
    Path("s.csv").write_text("0.5\n2\n")
    assert ctl.json("run", "IndexSelect", "self=v", "index=./i.csv")["output"]["data"] == [9, 8]
    add = ["run", "IndexReduce", "self=v", "index=./i.csv", "src=./s.csv", "--dtype=float32"]
    assert ctl.json(*add)["output"]["data"] == [7, 10, 9.5]
