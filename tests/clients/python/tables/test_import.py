"""POST /v1/import."""

import http.client
import json
import re
import threading
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy
from naive import same
from rig import refused

import scatterd
from scatterd._transport import Request

ONES = np.ones((2, 3), np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.safetensors"


def names(client):
    return [each.name for each in client.tensors()]


def test_another_programs_file(client, path):
    arrays = {"dense:0": ONES, "t:ids": np.arange(2), "é/empty": ONES[:0], "z": np.array(3, "i1")}
    safetensors.numpy.save_file(arrays, path)
    assert client.load(path, prefix="p.") == 4
    assert names(client) == ["p.__empty", "p.dense_0", "p.t_ids", "p.z"]
    same(client.get("p.dense_0"), ONES)
    same(client.get("p.z"), arrays["z"])


def test_an_export_keeps_metadata_and_parts_and_other_programs_read_it(client, path):
    client.fill("t", (0, 3), keyed={"admit": 0.999}, metadata={"by": 'é"'})
    client.sparse_adagrad("t", [4, -4], ONES, 1)
    client.export(path)
    arrays = safetensors.numpy.load_file(path)
    assert sorted(arrays) == ["t", "t:adagrad", "t:ids", "t:last_write", "t:settings", "t:writes"]
    assert json.loads(arrays["t:settings"].tobytes()) == {"keyed": {"admit": 0.999}, "fill": 0}
    assert client.load(path, "x" * 127, ttl=600) == 1
    copy = client.tensor("x" * 127 + "t")
    assert (copy.metadata, copy.parts) == ({"by": 'é"'}, ("ids", "adagrad"))
    same(client.get(f"{copy.name}:adagrad"), arrays["t:adagrad"])
    with refused("nothing to export"):
        client.export(path, "x")


def keyed_file(**changes):
    settings = np.frombuffer(b'{"keyed":{},"fill":1}', np.uint8)
    parts = {"ids": [4, 5], "last_write": [1, 2], "writes": [2], "settings": settings} | changes
    arrays = {f"t:{part}": np.array(rows) for part, rows in parts.items() if rows is not None}
    notes = {f"scatterd.part.{name}": "t" for name in arrays}
    return safetensors.numpy.save({"a": ONES, "t": ONES} | arrays, notes)


FLAWS = {
    "more than once": keyed_file(ids=[4, 4]),
    r"ids of this table must be int64 \[2\]": keyed_file(ids=[4]),
    "past the count of writes": keyed_file(last_write=[1, 3]),
    "count of writes is out of range": keyed_file(writes=[-1]),
    "lacks the part settings": keyed_file(settings=None),
    "lacks the part ids": keyed_file(ids=None),
    "keyed": keyed_file(settings=np.frombuffer(b"[]", np.uint8)),
    "adagrad of this table must be float32": keyed_file(adagrad=[1.0]),
    "knows no such part": keyed_file(momentum=ONES),
    "lacks its table": safetensors.numpy.save({"u:ids": ONES}, {"scatterd.part.u:ids": "u"}),
    "would both be stored": safetensors.numpy.save({"a/b": ONES, "a:b": ONES}),
    "1 to 128 characters": safetensors.numpy.save({"a" * 129: ONES}),
    "must be a string": safetensors.numpy.save({"a": ONES}, {"scatterd.metadata.a": '{"k": 1}'}),
    "not match their checksum": safetensors.numpy.save({"a": ONES}, {"scatterd.xxh3.a": "0" * 16}),
    "cut short": keyed_file()[:-1],
    "cut short|not safetensors": b"abc",
    "belong to no tensor": keyed_file() + b"!",
    "not a safetensors file": b"id,value\n1,2\n",
}


def post(client, file, chunked):
    connection = http.client.HTTPConnection(client.url.partition("://")[2])
    pieces = [file[at : at + 5] for at in range(0, len(file), 5)]
    body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    headers = {"Transfer-Encoding": "chunked"} if chunked else {}
    connection.request("POST", "/v1/import", body if chunked else file, headers)
    with closing(connection), connection.getresponse() as reply:
        return reply.status, json.load(reply)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_flawed_file_stores_nothing(client, chunked):
    for message, file in FLAWS.items():
        status, said = post(client, file, chunked)
        assert status == 400
        assert re.search(message, said["error"])
        assert names(client) == []
    assert post(client, keyed_file(), chunked) == (200, {"tensors": 2})
    assert client.contains("t", [3, 4]).tolist() == [False, True]


def test_it_is_refused_whole_for_memory_or_for_the_count_of_tensors(new_node, path):
    client = scatterd.Client(new_node("--max-memory", "32M", "--max-tensors", "3").url)
    old = client.fill("a", 5 << 20)
    files = {
        "out of memory": {"a": np.zeros(5 << 20, np.float32)},
        "max-tensors": dict.fromkeys("abcd", ONES),
    }
    for message, arrays in files.items():
        safetensors.numpy.save_file({name: each.copy() for name, each in arrays.items()}, path)
        with refused(message, status=507):
            client.load(path)
        assert [(each.name, each.etag) for each in client.tensors()] == [("a", old.etag)]


def test_a_token_imports_only_what_it_may_write(new_node, tmp_path, path):
    tokens = tmp_path / "tokens"
    tokens.write_text(f"writer {'w' * 32} write team\nreader {'r' * 32} read\n")
    url = new_node("--access-file", str(tokens)).url
    writer, reader = (scatterd.Client(url, token=letter * 32) for letter in "wr")
    safetensors.numpy.save_file({"team.a": ONES, "other": 2 * ONES}, path)
    for client, prefix in (writer, ""), (reader, "team."):
        with refused("token", status=403):
            client.load(path, prefix)
    assert names(reader) == []
    assert writer.load(path, "team.") == 2


def test_no_reader_sees_a_part_of_it(client, tmp_path):
    tensors = [f"t{at}" for at in range(20)]
    for value in range(2):
        arrays = {name: np.full((1, 3000), value) for name in tensors}
        safetensors.numpy.save_file(arrays, tmp_path / str(value))
    client.load(tmp_path / "0")
    loader = threading.Thread(
        target=lambda: [client.load(tmp_path / f"{n % 2}") for n in range(60)]
    )
    loader.start()
    seen = set()
    while loader.is_alive():
        with client.batch() as batch:
            cells = [batch.gather_nd(name, [0, 0]) for name in tensors]
        seen.add(frozenset(int(cell.value) for cell in cells))
    loader.join()
    assert seen <= {frozenset({0}), frozenset({1})}
    assert client.get("t19").all()


def test_a_repeat_after_a_kill_is_applied_once(new_node):
    node = new_node(durable=True, durability="sync")
    client = scatterd.Client(node.url)
    request = Request("POST", "/v1/import", [keyed_file()], key="once")
    assert client._send(request).json == {"tensors": 2}
    client.remove_rows("t", [4])
    node.restart()
    assert client._send(request).json == {"tensors": 2}
    assert client.get("t:ids").tolist() == [5]
