"""import of graphs and of models in several files, and that it is atomic."""

import json
import socket
import threading
import time
import urllib.parse
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import scatterd
from support.daemon import daemon

INDEX = "model.safetensors.index.json"


@pytest.fixture
def client(server):
    with scatterd.Client(server.url) as client:
        yield client
        for tensor in list(client.tensors()):
            client.delete(tensor)


def stored(client):
    return {each.name: client.get(each).tolist() for each in client.tensors()}


def market(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix coordinate {kind}", "% a note", *lines, ""])


@pytest.mark.parametrize(
    ("text", "row", "col", "data"),
    [
        (market("real general", "3 4 2", "1 4 .5", " 3  2\t-1e1"), [0, 2], [3, 1], [0.5, -10.0]),
        (market("pattern symmetric", "3 3 2", "2 2", "3 1"), [1, 2, 0], [1, 0, 2], [1.0] * 3),
        (market("integer skew-symmetric", "2 2 1", "2 1 5"), [1, 0], [0, 1], [5, -5]),
        (market("complex Hermitian", "2 2 1", "2 1 1 2"), [1, 0], [0, 1], [1 + 2j, 1 - 2j]),
        (market("real general", "2 2 0"), [], [], []),
    ],
)
@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_matrix_market_gives_three_vectors(ctl, client, text, row, col, data, end, encoding):
    Path("my.graph.txt").write_text(text, encoding, newline=end)
    ctl("import", "./my.graph.txt")
    assert stored(client) == {"my.graph.row": row, "my.graph.col": col, "my.graph.data": data}
    assert client.get("my.graph.row").dtype == np.int32
    assert client.get("my.graph.data").dtype == np.array(data).dtype


def test_a_large_matrix_has_wide_indices_and_its_data_takes_a_dtype(ctl, client):
    text = market("integer general", f"{2**40} 1 1", f"{2**40} 1 2049").encode()
    assert "--round" in ctl("import", "-", "--dtype=float16", stdin=text, status=2).err
    ctl("import", "-", "--dtype=float16", "--round", "--prefix=g.", stdin=text)
    assert stored(client) == {"g.row": [2**40 - 1], "g.col": [0], "g.data": [2048]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (market("real general", "3 3 2", "1 2 1"), "promises 2 entries, but it has 1"),
        (market("real general", f"3 3 {2**62}"), "but it has 0"),
        (market("real general", "3 3 1", "0 2 1"), "line 4: the row is 0"),
        (market("real general", "3 3 1", "1 4 1"), "the column is 4, but must be from 1 to 3"),
        (market("real general", "3 3 1", "1 2"), "line 4 has 2 columns"),
        (market("integer general", "3 3 1", "1 2 0.5"), "not a whole number"),
        (market("integer skew-symmetric", "2 2 1", f"2 1 {-(2**63)}"), "does not fit int64"),
        (market("real symmetric", "3 4 0"), "must be square"),
        (market("real general", "3 3"), "line 3 must give"),
        (market("real"), "first line must be like"),
        ("3 3 1\n1 2 1\n", "first line must be like"),
        ("%%MatrixMarket matrix array real general\n1 1\n5\n", "only coordinates"),
    ],
)
def test_a_flawed_matrix_stores_nothing(ctl, client, text, message):
    Path("g.mtx").write_text(text)
    assert message in ctl("import", "g.mtx", status=2).err
    assert stored(client) == {}


def test_npz_members_that_cannot_be_tensors_are_left_out(ctl, client):
    odd = {"format": b"csr", "objects": [{}], "deep": np.zeros([1] * 9), "r": np.zeros(1, "i4,f4")}
    np.savez("a.npz", indptr=[0, 1], **odd, data=[0.5])
    with zipfile.ZipFile("a.npz", "a") as file:
        file.writestr("README", "x")
    error = ctl("import", "a.npz").err
    assert all(f'left out "{name}"' in error for name in [*odd, "README"])
    assert stored(client) == {"indptr": [0, 1], "data": [0.5]}
    np.savez("a.npz", **odd)
    assert "nothing in it can be stored" in ctl("import", "a.npz", status=2).err


@pytest.fixture(params=["scatterctl", "python"])
def load(request, ctl, client, recwarn):
    """Imports a file, and gives the messages."""

    def with_python(path, status=0):
        if not status:
            client.load(path)
            return " ".join(str(each.message) for each in recwarn)
        with pytest.raises((scatterd.Error, FileNotFoundError)) as caught:
            client.load(path)
        return str(caught.value)

    if request.param == "python":
        return with_python
    return lambda path, status=0: ctl("import", path, status=status).err


def write_bytes_as(**kinds):
    header = {
        name: {"dtype": dtype, "shape": shape, "data_offsets": [at, at + 1]}
        for at, (name, (dtype, shape)) in enumerate(kinds.items())
    }
    text = json.dumps(header).encode()
    Path("m.safetensors").write_bytes(
        len(text).to_bytes(8, "little") + text + b"\0\1\2\3"[: len(kinds)]
    )


def test_safetensors_members_that_cannot_be_tensors_are_left_out(load, client):
    write_bytes_as(scales=("F4", [2]))
    assert "can be stored" in load("m.safetensors", status=2)
    write_bytes_as(scales=("F4", [2]), a=("U8", [1]), deep=("U8", [1] * 9), b=("I8", []))
    said = load("m.safetensors")
    assert all(word in said for word in ("left out", "scales", '"F4"', "deep", "9 axes"))
    assert stored(client) == {"a": [1], "b": 3}


def save_model(folder, value, tables=4, rows=1):
    """As Hugging Face's libraries do, in three files."""
    Path(folder).mkdir(exist_ok=True)
    files = {f"t{n}": f"model-{n % 3 + 1:05}-of-00003.safetensors" for n in range(tables)}
    for file in set(files.values()):
        names = [name for name in files if files[name] == file]
        arrays = {name: np.full((rows, 2), [value, int(name[1:])], np.float32) for name in names}
        safetensors.numpy.save_file(arrays, Path(folder, file), {"format": "pt"})
    Path(folder, INDEX).write_text(json.dumps({"metadata": {}, "weight_map": files}, indent=2))
    return files


def test_an_index_brings_all_of_a_models_files(load, client):
    files = save_model("m", 7)
    Path("m", files["t2"]).unlink()
    Path("m", files["t2"]).symlink_to("../blob")  # as in the hub's cache
    ones = np.ones(1)
    safetensors.numpy.save_file({"t2": ones, "t0": 2 * ones, "unlisted": 3 * ones}, "blob")
    Path("m", INDEX).write_text(Path("m", INDEX).read_text(), "utf-16")
    load(f"m/{INDEX}")
    assert stored(client) == {f"t{n}": [[7, n]] for n in (0, 1, 3)} | {"t2": [1], "unlisted": [3]}


def test_put_and_import_point_to_each_other(ctl):
    save_model("m", 7)
    assert "scatterctl import" in ctl("put", "t", f"m/{INDEX}", status=2).err
    Path("a.csv").write_text("user,item\n1,20\n")
    assert "scatterctl put" in ctl("import", "a.csv", status=2).err


def test_a_flawed_model_stores_nothing(load, client):
    files = save_model("m", 7)
    safetensors.numpy.save_file({"t9": np.ones(1)}, "outside")
    Path("m/cut").write_bytes(Path("outside").read_bytes()[:-1])
    for file, message in [
        ("../outside", "folder"),
        (str(Path("outside").resolve()), "folder"),
        ("absent", "No such file"),
        ("cut", "cut short"),
        (files["t0"], "lacks the tensor"),
    ]:
        Path("m", INDEX).write_text(json.dumps({"weight_map": files | {"t9": file}}))
        assert message in load(f"m/{INDEX}", status=2)
    Path("config.json").write_text('{"layers": 2}')
    assert "weight_map" in load("config.json", status=2)
    assert stored(client) == {}


def test_a_server_never_sees_a_mixture_of_two_versions(ctl, daemon_program):
    tables = [f"model.t{n}" for n in range(26)]
    save_model("v0", 0, 26, 2000)
    np.savez("v1.npz", **{f"t{n}": np.full((2000, 2), [1, n], np.float32) for n in range(26)})
    versions, is_done, seen = [f"v0/{INDEX}", "v1.npz"], threading.Event(), []

    def serve():
        while not is_done.is_set():
            with client.batch() as batch:
                rows = [batch.index_select(table, [1999]) for table in tables]
            assert [row.value[0, 1] for row in rows] == list(range(26))
            seen.append({int(row.value[0, 0]) for row in rows})

    with daemon(daemon_program, "--data-dir=data") as server, ThreadPoolExecutor() as pool:
        client = scatterd.Client(server.url)
        ctl("-u", server.url, "import", versions[0], "--prefix=model.")
        serving = pool.submit(serve)
        try:
            for turn in range(1, 21):
                ctl("-u", server.url, "import", versions[turn % 2], "--prefix=model.")
                due = len(seen) + 2
                while len(seen) < due and not serving.done():
                    time.sleep(0.001)
        finally:
            is_done.set()
        serving.result()
        client.close()
    assert set(map(frozenset, seen)) == {frozenset({0}), frozenset({1})}


def test_an_import_that_was_lost_is_read_and_sent_again(ctl, new_node, new_proxy):
    proxy = new_proxy(new_node())
    arrays = {"a": np.arange(100_000), "empty": np.ones(0), "b": np.arange(3)}
    np.savez_compressed("a.npz", **arrays)
    proxy.fail("POST /v1/import", "lose request")
    ctl("-u", proxy.url, "import", "a.npz", "--retries=2")
    assert len(proxy.sent("POST /v1/import")) == 2
    with scatterd.Client(proxy.node.url) as client:
        assert stored(client) == {name: array.tolist() for name, array in arrays.items()}


@pytest.mark.parametrize("ending", ["closed", "stalled"])
def test_an_interrupted_import_leaves_nothing_behind(ctl, daemon_program, ending):
    file = safetensors.numpy.save({"a": np.ones(1), "b": np.ones(3 << 20)})
    Path("whole.safetensors").write_bytes(file)
    head = b"POST /v1/import HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(file)
    with daemon(daemon_program, "--max-memory=40M", "--idle-timeout=1s") as server:
        ctl("-u", server.url, "put", "a", "[5]", "--dtype=int8")
        before = ctl.json("-u", server.url, "ls")
        with socket.create_connection(
            ("127.0.0.1", urllib.parse.urlsplit(server.url).port)
        ) as link:
            link.sendall(head + file[:-1])
            if ending == "closed":
                link.shutdown(socket.SHUT_WR)
            link.settimeout(60)
            while link.recv(4096):
                pass
        assert ctl.json("-u", server.url, "ls") == before
        ctl("-u", server.url, "import", "whole.safetensors")  # there is room for only one
