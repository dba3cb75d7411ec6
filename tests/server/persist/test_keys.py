"""Idempotency keys: who may repeat a request, and what they leave of the memory."""

import json

import pytest
from driver import KILL, MIB, STOP, adding, wait_for

from support.load import pipeline, request

TENSOR = {"dtype": "int32", "data": [1, 2]}
LOOK_UP = {"input": "a.x.t", "indices": [[0]]}

# The names that each uses, and whether it writes.
REQUESTS = [
    ("PUT /v1/tensors/a.x.new", TENSOR, ["a.x.new"], True),
    ("PUT /v1/tensors/a.y.new", TENSOR, ["a.y.new"], True),
    ("DELETE /v1/tensors/a.y.new", None, ["a.y.new"], True),
    ("POST /v1/ops/ScatterNd", adding("a.x.t", [0]), ["a.x.t"], True),
    ("POST /v1/ops/ScatterNd", adding("a.x.t", [0, 1], "a.y.t"), ["a.x.t", "a.y.t"], True),
    ("POST /v1/ops/ScatterNd", adding("a.x.t", [0, 1], "a.x.u"), ["a.x.t", "a.x.u"], True),
    ("POST /v1/ops/ScatterNd", adding("a.x.t", [0, 1], "a.x1"), ["a.x.t", "a.x1"], True),
    ("POST /v1/ops/GatherNd", LOOK_UP | {"out": "a.y.out"}, ["a.x.t", "a.y.out"], True),
    ("POST /v1/tensors/a.y.out/rename", {"to": "a.x.out"}, ["a.y.out", "a.x.out"], True),
    ("POST /v1/ops/GatherNd", LOOK_UP, ["a.x.t"], False),
    ("POST /v1/ops/GatherNd", LOOK_UP | {"input": "a.y.t"}, ["a.y.t"], False),
    ("POST /v1/ops/GatherNd/workspace-size", LOOK_UP, ["a.x.t"], False),
    ("POST /v1/ops/GatherNd/workspace-size", LOOK_UP | {"input": "a.y.t"}, ["a.y.t"], False),
]


@pytest.mark.parametrize("rights", ["write a.x.", "write a.x", "read a.", "write b."])
@pytest.mark.parametrize("how", [None, KILL, STOP])
def test_a_narrowed_token_repeats_only_what_it_still_may_do(daemon, tmp_path, rights, how):
    def send(at):
        line, body, *_ = REQUESTS[at]
        return daemon.send(line, body, Authorization="Bearer ann-secret", Idempotency_Key=f"k{at}")

    access = tmp_path / "access"
    access.write_text("ann ann-secret write a.\n")
    daemon.start("--access-file", access)
    for name in "a.x.t", "a.x.u", "a.y.t", "a.x1":
        daemon.ask(f"PUT /v1/tensors/{name}", TENSOR, Authorization="Bearer ann-secret")
    first = [send(at) for at in range(len(REQUESTS))]
    assert all(reply.status < 300 for reply in first)

    access.write_text(f"ann ann-secret {rights}\n")
    if how:
        daemon.restart("--access-file", access, how=how)
    else:
        daemon.reload()
    may, prefix = rights.split()
    for at, (line, _, names, writes) in enumerate(REQUESTS):
        again = send(at)
        inside = all(name.startswith(prefix.rstrip(".") + ".") for name in names)
        if not inside or (writes and may == "read"):
            assert again.status == 403, (line, names)
        elif writes or not how:  # the log does not keep the key of a read
            assert again.headers.get("Idempotent-Replayed"), (line, names, again.data)
            assert (again.status, again.data) == (first[at].status, first[at].data)


def test_keys_leave_room_for_look_ups_and_load_under_the_same_flags(daemon):
    flags = ["--max-memory=24M", "--idempotency-memory=1G", "--durability=lazy"]
    counter = "n" * 128  # its keys are large, so that fewer are needed
    daemon.start(*flags)
    daemon.fill("t", [4096, 1024])
    daemon.fill(counter, [1])
    add = json.dumps(adding(counter, [0])).encode()
    answered = sent = 0
    while answered == sent:
        keys = range(sent, sent := sent + 5000)
        adds = (request("POST /v1/ops/ScatterNd", add, f"k{key}") for key in keys)
        statuses = pipeline(daemon.url, adds)
        assert set(statuses) <= {200, 503}
        answered += statuses[200]

    def check():
        rows = {"input": "t", "indices": [[row] for row in range(256)]}
        assert len(daemon.ask("POST /v1/ops/GatherNd", rows).data) > MIB
        again = daemon.ask("POST /v1/ops/ScatterNd", add, Idempotency_Key="k0")
        assert again.headers["Idempotent-Replayed"]
        assert daemon.array(counter).tolist() == [answered]

    check()
    wait_for(lambda: daemon.metric("log_unflushed_bytes") == 0)
    for how in KILL, STOP:
        daemon.restart(*flags, how=how)
        check()


def test_a_key_that_ran_out_and_was_used_again_comes_back_with_its_later_use(daemon):
    def put(name):
        return daemon.send(f"PUT /v1/tensors/{name}", TENSOR, Idempotency_Key="k")

    daemon.start()
    assert put("a").status == 201
    daemon.restart("--idempotency-ttl=1")
    wait_for(lambda: put("b").status == 201)
    daemon.restart()
    assert put("b").headers["Idempotent-Replayed"]
