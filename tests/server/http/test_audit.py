"""What the log says of who did what."""

import json
import os
import re
import socket

import pytest

TENSOR = {"dtype": "int32", "data": [1, 2]}
GATHER = {"self": "a.x", "dim": 0, "index": [0]}
UPDATE = GATHER | {"src": 1, "inplace": True}
JSON_LOG = ("--log-format", "json")


def lines_with(team, field):
    return [line for line in map(json.loads, team.log().splitlines()) if field in line]


def events(team):
    return [(line["message"], line["tensor"], line["token"]) for line in lines_with(team, "tensor")]


def test_tensors_that_come_and_go_are_logged_unasked(team):
    team.start(*JSON_LOG).put("a.x", who="ann")
    team.put("a.x", who="twin")
    team.expect(200, "ann", "POST /v1/ops/Gather", GATHER | {"out": "a.y"})
    team.put("a.y", query="?ttl=60")
    team.put("a.y", who="ann")
    stream = team.expect(201, "twin", "POST /v1/streams").json["stream"]
    team.expect(202, "twin", "POST /v1/ops/Gather", GATHER | {"out": "a.z", "stream": stream})
    team.expect(200, "twin", f"POST /v1/streams/{stream}/synchronize")
    for _ in range(2):
        team.expect(204, "all", "DELETE /v1/tensors/a.x", Idempotency_Key="k", X_Request_Id="r1")
    assert events(team) == [
        ("created", "a.x", "ann"),
        ("replaced", "a.x", "twin"),
        ("created", "a.y", "ann"),
        ("replaced", "a.y", "(full access)"),
        ("replaced", "a.y", "ann"),
        ("created", "a.z", "twin"),
        ("deleted", "a.x", "all"),
    ]
    lines = lines_with(team, "tensor")
    assert all(re.fullmatch(r"127\.0\.0\.1:\d+", line["client"]) for line in lines)
    assert lines[-1]["id"] == "r1"


def test_resizing_and_renaming_are_logged_unasked(team):
    team.start(*JSON_LOG).put("a.x", "a.old", "a.other")
    team.put("a.t", query="?ttl=60")
    for name in ("a.x", "a.t"):
        team.expect(200, "ann", f"POST /v1/tensors/{name}/resize", {"rows": 5})
    for name, to in (("a.x", "a.y"), ("a.y", "a.old"), ("a.t", "a.u"), ("a.u", "a.other")):
        team.expect(200, "ann", f"POST /v1/tensors/{name}/rename", {"to": to})
    assert [(x["message"], x["tensor"], x.get("to")) for x in lines_with(team, "tensor")[3:]] == [
        ("resized", "a.x", None),
        ("renamed", "a.x", "a.y"),
        ("renamed", "a.y", "a.old"),
        ("replaced", "a.old", None),
        ("renamed", "a.t", "a.u"),
        ("renamed", "a.u", "a.other"),
        ("replaced", "a.other", None),
    ]


def test_updates_refusals_and_expiring_tensors_are_not(team):
    team.start(*JSON_LOG).put("a.x", who="ann")
    team.expect(200, "ann", "POST /v1/ops/Scatter", UPDATE)
    team.expect(200, "ann", "PATCH /v1/tensors/a.x?row=0", TENSOR)
    team.expect(403, "reader", "DELETE /v1/tensors/a.x")
    team.expect(412, "ann", "DELETE /v1/tensors/a.x", If_Match='"0"')
    team.expect(201, "ann", "POST /v1/tensors", TENSOR)
    team.put("a.t", "a.t", query="?ttl=60")
    team.expect(200, "ann", "POST /v1/ops/Gather", GATHER | {"out": "a.u", "ttl": 60})
    team.expect(204, "ann", "DELETE /v1/tensors/a.t")
    assert events(team) == [("created", "a.x", "ann")]


def test_a_request_line_says_who_wrote_what(team):
    def logged(status, who, line, body=None):
        id = team.expect(status, who, line, body).headers["X-Request-Id"]
        (found,) = team.wait_for(lambda: [x for x in lines_with(team, "status") if x["id"] == id])
        assert re.fullmatch(r"127\.0\.0\.1:\d+", found["client"])
        return found.get("token"), found.get("wrote")

    team.start("--log-requests", *JSON_LOG)
    assert logged(201, "ann", "PUT /v1/tensors/a.x", TENSOR) == ("ann", ["a.x"])
    assert logged(200, "reader", "POST /v1/ops/Gather", GATHER) == ("reader", None)
    assert logged(200, "ann", "POST /v1/ops/Gather", GATHER | {"out": "a.y"}) == ("ann", ["a.y"])
    renamed = logged(200, "ann", "POST /v1/tensors/a.y/rename", {"to": "a.z"})
    assert renamed == ("ann", ["a.y", "a.z"])
    assert logged(400, "ann", "POST /v1/ops/Scatter", UPDATE | {"index": [9]}) == ("ann", None)
    assert logged(403, "bob", "POST /v1/ops/Scatter", UPDATE) == ("bob", None)
    assert logged(401, "nobody", "POST /v1/ops/Scatter", UPDATE) == (None, None)
    assert logged(401, None, "GET /v1/tensors?access_token=secret-of-ann") == (None, None)

    plan = team.expect(201, "ann", "POST /v1/ops/Scatter/workspace-size", UPDATE).json
    assert logged(200, "ann", f"POST /v1/executors/{plan['executor']}/execute") == ("ann", ["a.x"])
    queued = UPDATE | {"stream": team.expect(201, "ann", "POST /v1/streams").json["stream"]}
    assert logged(202, "ann", "POST /v1/ops/Scatter", queued) == ("ann", ["a.x"])

    names = {field: f"a.{field}".ljust(128, "x") for field in ("table", "m", "v", "step")}
    for field, name in names.items():
        dtype = "int64" if field == "step" else "float32"
        zeros = {"dtype": dtype, "shape": [1], "fill": 0}
        team.expect(201, "ann", f"PUT /v1/tensors/{name}", zeros)
    step = names | {"index": [0], "grad": [1], "lr": 0.1}
    assert sorted(logged(200, "ann", "POST /v1/ops/SparseAdam", step)[1]) == sorted(names.values())
    assert "secret" not in team.log()


@pytest.mark.parametrize(
    ("log_format", "shown"),
    [("text", r'token="\"\\\x1b[2J\xc3\xa9" '), ("json", r'"token":"\"\\\\x1b[2J\\xc3\\xa9",')],
)
def test_a_name_stays_text(team, log_format, shown):
    team.access_file.write_bytes('"\\\x1b[2Jé secret-of-odd write'.encode())
    team.start("--log-format", log_format).put("x", who="odd")
    assert shown in team.log()


def test_a_client_on_a_unix_socket_is_named_by_its_process(team, monkeypatch):
    monkeypatch.chdir(team.folder)
    team.tokens = []
    team.start("--listen", "unix:socket")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("socket")
        client.sendall(b"PUT /v1/tensors/x?dtype=int8&shape=0 HTTP/1.1\r\nHost: h\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 201"
    client = f"unix:uid={os.getuid()},pid={os.getpid()}"
    assert re.search(rf' info: created tensor="x" id="[\w-]+" client="{client}"\n', team.log())
