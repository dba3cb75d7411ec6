"""The tables, graphs and word vectors that people have, however they were saved."""

import csv
import io
import json
import os
import pty
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import scatterd

F, I64 = "--dtype=float32", "--dtype=int64"


@pytest.fixture
def load(ctl, server):
    """Puts a file as the tensor t. The outcome has its `rows`, and a refusal changes nothing."""

    def put(text, *options, name="a.csv", status=0):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        before = [each.etag for each in client.tensors()]
        done = ctl("put", "t", name, *options, status=status)
        if status:
            assert [each.etag for each in client.tensors()] == before
        else:
            done.rows = client.get("t").tolist()
        return done

    with scatterd.Client(server.url) as client:
        yield put


# The file's name, its cells, the options, and the tensor.
KINDS = {
    "row labels": ("a.csv", [["", "x", "y"], [0, 1.5, 2], [1, 3, 4]], [F], [[1.5, 2], [3, 4]]),
    "labels from 1": ("a.csv", [["", "x"], [1, 7], [2, 8]], [I64], [7, 8]),
    "labels and numbered header": ("a.csv", [["", 0, 1], [0, 7, 8]], [I64], [[7, 8]]),
    "labels, chosen": ("a.csv", [["", 0, 1], [9, 7, 8]], [I64, "--columns=1:"], [[7, 8]]),
    "a pivot table": ("a.csv", [["", 10, 25], [1, 4, 5]], [I64, "--header"], [[4, 5]]),
    "numbered header": ("a.csv", [[0, 1, 2], [0.5, 0.25, 1]], [F, "--header"], [[0.5, 0.25, 1]]),
    "counting row": ("a.csv", [[0, 1], [0.5, 2]], [F, "--no-header"], [[0, 1], [0.5, 2]]),
    "counting row under names": ("a.csv", [["a", "b"], [0, 1], [0.5, 2]], [F], [[0, 1], [0.5, 2]]),
    "a plain header, said": ("a.csv", [["a", "b"], [1, 2]], [I64, "--header"], [[1, 2]]),
    "edges from 0,1": ("g.edgelist", [[0, 1], [1, 2]], [I64], [[0, 1], [1, 2]]),
    "names beside text": (
        "a.csv",
        [["user", "title", "item"], [1, 'Dawn, "The"; 2', 20], [3, "Dusk\n4,5,6", 40], [5, "", 60]],
        [I64, "--columns=item,user"],
        [[20, 1], [40, 3], [60, 5]],
    ),
    "numbers beside text": (
        "ratings.dat",
        [[1, "Apollo 13", 20, "a|b"], [3, "1984", 40, "c"]],
        [I64, "--columns=2,0"],
        [[20, 1], [40, 3]],
    ),
    "names with colons": ("a.inter", [["u:id", "i"], [1, 2]], [I64, "--columns=u:id"], [1]),
    "ranges": (
        "a.txt",
        [[1, 2, 3, 4], [5, 6, 7, 8]],
        [I64, "--columns=3:,:2"],
        [[4, 1, 2], [8, 5, 6]],
    ),
    "words": (
        "w.txt",
        [["{", 0.5, -1], [",", 2, 0.25], ['"', 1, 3], ["#", 4, 5], ["%", 6, 7], ["9", 8, 9]],
        [F, "--columns=1:"],
        [[0.5, -1], [2, 0.25], [1, 3], [4, 5], [6, 7], [8, 9]],
    ),
    "size line": (
        "w.vec",
        [[2, 2], ["#", 0.5, 1], ["a", 2, 3]],
        [F, "--columns=1:"],
        [[0.5, 1], [2, 3]],
    ),
}
REFUSED_KINDS = {
    "unnamed ids": ([["", "x", "y"], [17, 1.5, 2], [4, 3, 4]], [F], "--columns 1:"),
    "labels with a gap": ([["", "x"], [0, 5], [2, 6]], [F], "--columns 1:"),
    "unnamed words": ([["", "x"], ["a", 5], ["b", 6]], [F], "--columns"),
    "numbered header": ([[0, 1, 2], [5, 6, 7], [2, 3.5, 4]], [F], "--header or --no-header"),
    "the same, chosen": ([["w", 0, 1], ["a", 0.5, 1]], [F, "--columns=1:"], "--no-header"),
    "points not chosen": ([[0, 1, 2], [5, 6, 3.5]], [I64, "--columns=0,1"], "--no-header"),
    "years as names": ([["id", 2023, 2024], [7, 5, 6]], [F, "--columns=1:"], "--header"),
    "a first gap": ([["a", "", "x"], ["b", 2, "y"], ["c", 3, "z"]], [F, "--columns=1"], "no value"),
    "two levels of labels": ([["", "", "x"], [0, 0, 5], [0, 1, 6]], [F], "--columns"),
    "a pivot table": ([["user", 10, 25], [1, 4, 5]], [F, "--columns=1:"], "--header"),
    "an unnamed pivot": ([["", 10, 25], [1, 4, 5]], [F, "--columns=1:"], "--header"),
    "one year": ([["id", 2020], [1, 4.5]], [F, "--columns=1"], "--header"),
    "small floats": ([[0, 1], [1e-7, 2e-8]], [F], "--header or --no-header"),
    "timestamp": ([["u", "s", "t"], [1, 4.5, 881250949]], [F], "would become 881250944"),
    "no values": ([["u", "weight", "i"], [1, "", 2], [3, "", 4]], [I64], '"weight" has no value'),
    "no last values": ([["u", "i", "weight"], [1, 2, ""]], [I64], '"weight" has no value'),
    "no chosen values": ([["u", "w"], [1, ""], [3, ""]], [I64, "--columns=w"], '"w" has no value'),
    "gaps, by number": ([[1, "", 3], [4, "", 6]], [I64, "--columns=1"], "has no value"),
    "a bad first row": ([["a", "b"], ["x", "?"], ["y", 2], ["z", 3]], [F, "--columns=1"], '"?"'),
    "a short first row": ([["a", 1, ""], ["b", 2, 3]], [F, "--columns=1:"], "columns, but line"),
    "text chosen": ([["u", "t"], [1, "Dawn"]], [I64, "--columns=t"], '"Dawn" is not a number'),
    "unknown name": ([["u", "i"], [1, 2]], [I64, "--columns=x"], 'has "u", "i"'),
    "two of a name": ([["u", "u"], [1, 2]], [I64, "--columns=u"], "several columns"),
    "too few columns": ([[1, 2], [3, 4]], [I64, "--columns=0,2"], "has no column 2"),
}


def saved(rows, separator=",", end="\n", above=(), extra=(), **dialect):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator[0], lineterminator=end, **dialect)
    writer.writerows([*above, *([*row, *extra] for row in rows)])
    return out.getvalue()


WAYS = {
    "commas": saved,
    "semicolons": lambda rows: saved(rows, ";", "\r\n").encode("utf-8-sig"),
    "tabs in UTF-16": lambda rows: saved(rows, "\t", "\r\n").encode("utf-16"),
    "bars": lambda rows: saved(rows, "|").rstrip("\n"),
    "colons": lambda rows: saved(rows, "\x01").replace("\x01", "::"),
    "all quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "trailing separators": lambda rows: saved(rows, extra=[""]) + ",,\n\n",
    "titles": lambda rows: saved(rows, above=[["% 2 40 40"], ["Results of 2024"], []]),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_kind_gives_one_result_however_it_was_saved(load, way):
    for kind, (name, rows, options, expected) in KINDS.items():
        assert load(WAYS[way](rows), *options, name=name).rows == expected, kind
    for kind, (rows, options, message) in REFUSED_KINDS.items():
        assert message in load(WAYS[way](rows), *options, status=2).err, kind


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("g.edges", "% sym unweighted\n% 2 40 40\n1 20\n3 40\n", [], [[1, 20], [3, 40]]),
        ("g.cites", "# From\tTo\n1\t20\n", ["--columns=To,From"], [[20, 1]]),
        ("a.csv", "# a,b\n1,2\n3,4\n", ["--header"], [[1, 2], [3, 4]]),
        ("r.txt", '"x" "y"\n"1" 5 6\n"2" 7 8\n', [], [[5, 6], [7, 8]]),
        ("r.txt", '"x" "y"\n"a" 5 6\n"b" 7 8\n', ["--columns=y"], [6, 8]),
        ("pandas.txt", " x y\n0 5 6\n1 7 8\n", [], [[5, 6], [7, 8]]),
        ("pandas.txt", " 0 1\n0 5 6\n1 7 8\n", [], [[5, 6], [7, 8]]),
        ("a.csv", ",x\n1.0,5\n2.0,6\n", [], [5, 6]),
        ("a.csv", "ID,id,Item\n1,2,3\n", ["--columns=id,item"], [[2, 3]]),
        ("a.txt", "My results\n1 5 6\n3 7 8\n", [], [[1, 5, 6], [3, 7, 8]]),
        ("r.txt", "x y\n1 5 6\n2 7 8\n", ["--columns=1:"], [[5, 6], [7, 8]]),
        ("r.txt", "x y\n1 5 6\n2 7 8\n", ["--columns=0:"], [[1, 5, 6], [2, 7, 8]]),
        (
            "w.txt",
            'the 5 1 \n" 2 3 \n"" 4 5 \na" 6 7 \n',
            ["--columns=1:"],
            [[5, 1], [2, 3], [4, 5], [6, 7]],
        ),
        ("w.txt", "Vectors 2024\nthe 5 1\na 2 3\n", ["--columns=1:"], [[5, 1], [2, 3]]),
        ("w.txt", "2 2\nthe 5 1\na 2 3\n", ["--columns=1:"], [[5, 1], [2, 3]]),
        ("a.tsv", '1\t"open\t5\n2\tshut"\t6\n', ["--columns=0,2"], [[1, 5], [2, 6]]),
        ("m.dat", '1::"Great" Cats: 2::5\n2::12" x::6\n', ["--columns=0,2"], [[1, 5], [2, 6]]),
        ("a.csv", "Title\nid\n1\n2\n", ["--columns=0"], [1, 2]),
        ("a.csv", "x,y\nm,s\n1,2\n3,4\n", ["--columns=y"], [2, 4]),
        ("a.csv", "x,y,note\n1,2\n3,4,ok\n5,6\n", ["--columns=y"], [2, 4, 6]),
        ("a.csv", 'ratings by user\n"a,b",user\n1,2\n', ['--columns=user,"a,b"'], [[2, 1]]),
        ("w.txt", 'a 1\n" 2\n" 3\n"b 4\n" 5\n', ["--columns=1:"], [1, 2, 3, 4, 5]),
        ("a.tsv", '1\t"\n2\t"\n3\tx\n', ["--columns=0"], [1, 2, 3]),
        ("g.edgelist", "0 3 {}\n0 2 {'w': 4}\n1 2 {}\n", ["--columns=1"], [3, 2, 2]),
        ("a.txt", "1 2 a very good one\n3 4 good\n5 6 bad\n", ["--columns=0"], [1, 3, 5]),
        ("a.svm", "1 1:0.5 3:1\n0 2:1\n", ["--columns=0"], [1, 0]),
        ("a.csv", "#,name,hp\n1,Ivy,45\n", ["--columns=#,hp"], [[1, 45]]),
        ("a.csv", "% done,n\n7,45\n", ["--columns=% done"], [7]),
        ("a.csv", b"caf\xe9,1\n", ["--columns=1"], [1]),
    ],
)
def test_files_as_other_programs_write_them(load, name, text, options, expected):
    assert load(text, I64, *options, name=name).rows == expected


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("g.txt", "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 2 .5\n", [], "import"),
        ("g.mtx", "3 3 1\n1 2 0.5\n", ["--columns=0,1"], "import"),
        ("g.edges", "1 2\n% late\n3 4\n", [], 'line 2, column 1: "%"'),
        ("w.vec", "3 2\na 1 2\nb 3 4\n", ["--columns=1:"], "promises 3 words of 2"),
        ("w.vec", "2 3\na 1 2\nb 3 4\n", ["--columns=1:"], "but there are 2 of 2"),
        ("w.vec", "2 2\na 1 2\nb 3 4\n", [], "--columns"),
        ("w.txt", "the 0.5 1\na 2 3\n", [], "--columns"),
        ("w.txt", "the 0.5\na 2 3\nb 4 5\n", ["--columns=1:"], "line 2 has 3 columns"),
        ("a.csv", "1,Dusk,5\n2,Apollo, 13,6\n", ["--columns=2"], "line 2 has 4 columns"),
        ("a.csv", "id,title\n1,Dawn\n2,Apollo 13\n", ["--columns=1"], '"Dawn" is not a number'),
        ("a.csv", "1;Dawn\n2;Dusk, 5\n", ["--columns=1"], "line 1 is like a row"),
        ("a.csv", "1,20,5\n3,4", ["--columns=0,1"], "line 2 has 2 columns"),
        ("a.csv", "1,5;2,5\n3,5;4,5\n", ["--columns=0"], "use a decimal point"),
        ("a.txt", "1,5 2,5\n3,5 4,5\n", ["--columns=0"], "use a decimal point"),
        ("a.csv", "a,b\n1,2,3\n", ["--columns=b"], "line 1 has 2 names"),
        ("a.csv", "Title\n2023,2024\n1,2\n", ["--header"], "could mean line 2"),
        ("a.csv", "a,b\n1,2\n", ["--no-header"], "line 1 is no row"),
        ("a.txt", "1 Dusk 5\n2 Apollo 13 6\n", ["--columns=2"], "line 2 has 4 columns"),
        ("a.txt", "1 2 good\n3\n", ["--columns=0"], "line 2 has 1 column"),
        ("r.txt", "x y\n1 5 6\n2 7 8\n", [], "--columns 1:"),
        ("r.csv", "x,y\n1,5,6\n2,7,8\n", [], "--columns 1:"),
        ("pandas.txt", "     a\n0  0.5\n1  2.0\n", [], "--columns 1:"),
        ("a.csv", "1,2\n", ["--header", "--no-header"], "either"),
        *(("a.csv", "1,2\n", [f"--columns={bad}"], "must list") for bad in ("", "0,", "1:1")),
        ("a.csv", "1,2\n", ["--columns=0:99999999999"], "has no column"),
        ("a.npy", "1,2\n", ["--columns=0"], "are for text"),
        ("a.csv.gz", b"\x1f\x8b\x08\x00" + bytes(20), ["--columns=0"], "zcat"),
        ("a.csv", "\x1b[2J,b\n1,2\n", ["--columns=c"], '"?[2J", "b"'),
        pytest.param("a.csv", "# note\n" * 700_000 + "1\n", [], "first 4 MiB", id="long head"),
    ],
)
def test_what_is_unclear_is_refused(load, name, text, options, message):
    assert message in load(text, F, *options, name=name, status=2).err


def test_what_is_skipped_in_doubt_is_mentioned(load):
    assert "left out the first column" in load(",x\n0,5\n", F).err
    assert "line 1 is like a row" in load("# 1 2\na 3 4\nb 5 6\n", F, "--columns=1:").err
    assert load("# 1 2\n3 4 5\n", F, "--columns=1:").err == ""
    for separator in ",", "\t":
        text = "1,2\n\n,\n3,4\n".replace(",", separator)
        assert "skipped line 3, which has only empty cells" in load(text, F).err
    assert load(",\n1,2\n \r\n3,4\n,\n", F).err == ""


def test_spaces_and_tabs_in_one_line_both_separate_numbers(load):
    assert load("1 20\t5\t900\n3 40\t6\t901\n", F, "--columns=2").rows == [5, 6]


@pytest.mark.parametrize(
    ("dtype", "exact", "changed"),
    [
        ("float8_e5m2", 8, 9),
        ("bfloat16", 256, 257),
        ("float16", -2050, -2049),
        ("float32", 2**100, 2**100 + 1),
        ("float64", 2**53 + 2, 2**53 + 1),
    ],
)
def test_an_integer_is_kept_exactly_or_refused(load, dtype, exact, changed):
    load(f"{exact}\n", "--dtype", dtype)
    error = load(f"{exact}\n{changed}\n", "--dtype", dtype, status=2).err
    assert "line 2" in error and "--round" in error
    rounded = load(f"{changed}\n", "--dtype", dtype, "--round").rows
    assert load(f"{changed}.0\n", "--dtype", dtype).rows == rounded


def test_our_own_floats_read_back(ctl):
    np.save("a.npy", np.float32([[0, 1, 2], [0.5, 881250949, 1e20]]))
    ctl("put", "a", "a.npy")
    ctl("get", "a", "a.csv")
    assert Path("a.csv").read_text() == "0.0,1.0,2.0\n0.5,881250940.0,1e+20\n"
    ctl("compare", "a", "a.csv")


def test_a_dump_called_dat_is_still_raw_and_a_tensor_called_edges_still_stored(ctl):
    np.int32([1, 0]).tofile("x.dat")
    ctl("put", "g.edges", "x.dat", "--dtype=int32", "--shape=2")
    call = ["run", "IndexSelect", "self=g.edges"]
    Path("g.edges").write_text("0\n")
    assert ctl.json(*call, "index=g.edges")["output"]["data"] == [0, 1]
    assert ctl.json(*call, "index=./g.edges")["output"]["data"] == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_and_characters_may_straddle_the_pieces_that_are_read(load, encoding):
    rows = [[n, "\U0001f600" * (n % 9) + "\r\n" * (n % 2), -n] for n in range(70_000)]
    text = saved(rows, end="\r\n")
    assert load(text.encode(encoding), I64, "--columns=0,2").rows == [r[::2] for r in rows]
    error = load(f"{text}1,a,b".encode(encoding), I64, "--columns=0,2", status=2).err
    assert "line 105001, column 3" in error


def test_one_line_may_be_longer_than_a_head(ctl):
    Path("a.csv").write_text(("1234567890123456," * 260_000 + "5\n") * 2)
    assert ctl.json("put", "t", "a.csv", I64)["shape"] == [2, 260_001]


def test_a_slow_pipe_shows_progress_on_a_terminal(ctl):
    screen, terminal = pty.openpty()
    command = [ctl.program, "put", "t", "-", "--columns=0", I64]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=terminal, env=ctl.environment
    ) as put:
        os.close(terminal)
        for _ in range(4):
            put.stdin.write(b"123456789\n" * 60_000)
            time.sleep(0.15)
    shown = os.read(screen, 4096)
    os.close(screen)
    assert put.returncode == 0
    assert b"\rreading: " in shown and shown.endswith(b"\r\x1b[K")


def keyed(ctl, *row):
    ctl("put", "t", json.dumps({"dtype": "float16", "shape": [0, *row], "fill": 9, "keyed": {}}))


@pytest.mark.parametrize("way", WAYS)
def test_rows_go_into_a_keyed_table_under_their_ids(ctl, load, way):
    keyed(ctl, 2)
    rows = [["", "x", "user", "y"], [0, 1, 2**64 - 1, 2], [1, 3, 2**53 + 1, 4]]
    assert load(WAYS[way](rows), "--ids=user").rows == [[1, 2], [3, 4]]
    rows = [["a b", -1, 5, 6], ["c", 7, 0, 0], ["d", 7, 7, 8]]
    done = load(WAYS[way](rows), "--ids=1", "--columns=3,2")
    assert done.rows == [[6, 5], [3, 4], [8, 7]]
    assert "1 line repeats an earlier id, such as 7" in done.err
    assert ctl.json("get", "t:ids")["data"] == [-1, 2**53 + 1, 7]


def test_rows_take_the_shape_of_the_keyed_tables(ctl, load):
    keyed(ctl, 2, 1)
    assert load("1 2\n34 0.5 1\n", "--ids=0", name="nodes.emb").rows == [[[0.5], [1]]]
    keyed(ctl, 1)
    assert load("id,0\n34,0.5\n", "--ids=id").rows == [[0.5]]


def test_rows_that_do_not_suit_a_keyed_table_change_nothing(ctl, load):
    keyed(ctl, 2)
    for text, options, message in [
        ("1,2,3\n4.5,5,6\n", [], "not a whole number"),
        ("1,2,3\n,5,6\n", ["--columns=1:"], "line 2, column 1"),
        ("1,2\n", [], 'but a row of "t" has 2'),
        ("1,2,3\n", [F], "holds float16"),
        ("1,2,3\n", ["--row=0"], "does not take --row"),
        ("1,2,3\n", ["--ids=0:2"], "one column"),
    ]:
        assert message in load(text, "--ids=0", *options, status=2).err
    load("1,2,3\n", "--ids=0", "--if-match=stale", status=3)
    ctl("put", "t", "[[1, 2]]", F)
    assert "is not keyed" in load("0,2,3\n", "--ids=0", status=2).err
    ctl("rm", "t")
    assert '"keyed": {}' in load("0,2,3\n", "--ids=0", status=3).err
