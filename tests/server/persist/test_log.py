"""What the log brings back, what it costs, and what happens when it is damaged."""

import resource
import signal
import time

import pytest
import urllib3
from driver import DRAWS, adding

HEADER = 4096  # of a segment


def keyed_requests(daemon):
    """One of each kind that changes a tensor."""
    executor = daemon.ask("POST /v1/ops/ScatterNd/workspace-size", adding("t", [2])).json()
    stream = daemon.ask("POST /v1/streams").json()["stream"]
    index = {"name": "indices", "datatype": "INT64", "shape": [1, 1], "data": [3]}
    row = {"name": "updates", "datatype": "INT32", "shape": [1, 2], "data": [5, 6]}
    settings = {"input": "t", "inplace": True, "reduce": "add"}
    view = {"tensor": "t", "shape": [4], "strides": [2], "offset": 1}
    return stream, [
        ("PUT /v1/tensors/new", {"dtype": "float16", "data": [1, 2]}, {"If_None_Match": "*"}),
        ("PATCH /v1/tensors/t?row=1", "[[7, 8]]", {}),
        ("PATCH /v1/tensors/t?offset=1", b"\x01", {}),
        ("POST /v1/ops/ScatterNd", adding("t", [0, 0]), {}),
        ("POST /v1/ops/ScatterNd", adding(view, [3]), {}),
        ("POST /v1/ops/GatherNd", {"input": "t", "indices": [[1]], "out": "made"}, {}),
        (f"POST /v1/executors/{executor['executor']}/execute", None, {}),
        ("POST /v2/models/ScatterNd/infer", {"inputs": [index, row], "parameters": settings}, {}),
        ("PUT /v1/tensors/drawn", {"dtype": "bfloat16", "shape": [3, 5], "random": DRAWS}, {}),
        ("POST /v1/tensors/drawn/resize", {"rows": 7, "random": DRAWS | {"row_step": 3}}, {}),
        ("POST /v1/tensors/drawn/rename", {"to": "made"}, {}),
        ("POST /v1/tensors/new/resize", {"rows": 5}, {}),
        ("POST /v1/tensors/new/rename", {"to": "new"}, {}),
        ("DELETE /v1/tensors/old", None, {}),
        ("POST /v1/ops/ScatterNd", adding("t", [1], stream=stream), {}),
    ]


@pytest.mark.parametrize("ending", ["kill", "snapshot", "stop"])
def test_every_write_comes_back_with_its_etag_and_key(daemon, ending):
    daemon.start()
    daemon.ask("PUT /v1/tensors/noted", {"dtype": "bool", "data": [True], "metadata": {"k": "v"}})
    daemon.fill("t", [4, 2], 10)
    daemon.fill("old", [1])
    stream, requests = keyed_requests(daemon)

    def send_all():
        replies = [
            daemon.ask(line, body, Idempotency_Key=f"k{at}", **more)
            for at, (line, body, more) in enumerate(requests)
        ]
        return [(each.status, each.headers.get("ETag"), each.data) for each in replies]

    first = send_all()
    daemon.ask(f"POST /v1/streams/{stream}/synchronize")
    before, store = daemon.everything(), daemon.store()
    if ending == "snapshot":
        daemon.ask("POST /v1/snapshot")
    for _ in range(2):
        daemon.restart(how=signal.SIGTERM if ending == "stop" else signal.SIGKILL)
        assert send_all() == first
        assert (daemon.everything(), daemon.store()) == (before, store)
    daemon.ask("DELETE /v1/tensors/t", status=422, Idempotency_Key="k0")
    assert daemon.fill("old", [1]).headers["ETag"] not in [etag for _, etag, _ in first]


def test_what_has_a_ttl_is_not_kept_and_its_key_is_not_replayed(daemon):
    daemon.start()
    daemon.fill("t", [1])
    passing = ("PUT /v1/tensors/t?ttl=100", {"dtype": "int32", "data": [1]})
    etag = daemon.ask(*passing, Idempotency_Key="k").headers["ETag"]
    logged = daemon.metric("log_bytes")
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0]))
    assert daemon.metric("log_bytes") == logged
    daemon.restart()
    daemon.ask("GET /v1/tensors/t", status=404)
    again = daemon.ask(*passing, status=201, Idempotency_Key="k")
    assert "Idempotent-Replayed" not in again.headers and again.headers["ETag"] != etag


@pytest.mark.parametrize(
    ("first", "how", "second", "is_same"),
    [
        ("sync", signal.SIGKILL, "lazy", True),
        ("lazy", signal.SIGTERM, "sync", True),
        ("lazy", signal.SIGKILL, "lazy", False),
        ("sync", signal.SIGKILL, "snapshot", False),
        ("snapshot", signal.SIGTERM, "sync", False),
    ],
)
def test_the_store_changes_if_a_write_may_have_been_lost(daemon, first, how, second, is_same):
    daemon.start("--durability", first)
    store, etag = daemon.store(), daemon.fill("t", [2], 7).headers["ETag"]
    daemon.restart("--durability", second, how=how)
    assert daemon.array("t").tolist() == [7, 7]
    daemon.ask("GET /v1/tensors/t", status=200 if is_same else 409, Scatterd_Store=store)
    daemon.ask("GET /v1/tensors/t", status=200 if is_same else 412, If_Match=etag)
    store = daemon.store()
    daemon.restart()
    assert (daemon.store() == store) == (second == "sync")


def test_the_log_takes_what_changed(daemon):
    daemon.start()

    def cost(line, body):
        before = daemon.metric("log_bytes")
        daemon.ask(line, body)
        return daemon.metric("log_bytes") - before

    table = {"dtype": "float32", "shape": [100_000, 64], "fill": 1.5}
    assert cost("PUT /v1/tensors/t", table) < 100
    assert 256 * 100 < cost("POST /v1/ops/ScatterNd", adding("t", range(0, 100_000, 1000))) < 27_000
    cells = {"tensor": "t", "shape": [6_400_000]}
    spread = adding(cells, range(0, 6_400_000, 160))
    assert cost("POST /v1/ops/ScatterNd", spread) < 3 * 4 * 40_000
    daemon.fill("small", [5000])
    assert cost("POST /v1/ops/ScatterNd", adding("small", list(range(0, 5000, 2)) * 9)) < 20_100
    assert cost("PUT /v1/tensors/r", {"dtype": "float32", "shape": [9999], "random": DRAWS}) < 200
    assert cost("POST /v1/tensors/r/resize", {"rows": 20_000, "random": DRAWS}) < 200
    for rows in 200_000, 190_000:
        assert cost("POST /v1/tensors/t/resize", {"rows": rows, "fill": 2}) < 100
    assert cost("POST /v1/tensors/t/rename", {"to": "small"}) < 100

    files, before = daemon.files(), daemon.everything()
    time.sleep(0.3)
    assert daemon.files() == files and daemon.metric("snapshots_total") == 0
    daemon.restart()
    assert daemon.everything() == before


def test_an_optimiser_comes_back_with_its_state(daemon):
    daemon.start()
    for name in "table", "m", "v":
        daemon.fill(name, [10_000, 8], 0.5, "float32")
    daemon.fill("step", [1], 0, "int64")
    grad = {"dtype": "float32", "shape": [3, 8], "random": DRAWS}
    call = {name: name for name in ("table", "m", "v", "step")} | {"grad": grad, "lr": 0.1}
    before, logged = daemon.everything(), daemon.metric("log_bytes")
    daemon.ask("POST /v1/ops/SparseAdam", call | {"index": [9000, 7, 9000]})
    assert 3 * 2 * 32 < daemon.metric("log_bytes") - logged < 400
    after = daemon.everything()
    assert all(old != new for old, new in zip(before[1], after[1], strict=True))
    daemon.restart()
    assert daemon.everything() == after


def test_a_failed_write_to_the_log_stops_the_daemon_without_an_answer(daemon):
    daemon.start()
    daemon.fill("t", [1])
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (HEADER, HEADER))
    with pytest.raises(urllib3.exceptions.ProtocolError):
        daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0]))
    assert "the log failed" in daemon.process.communicate()[1]
    assert daemon.process.returncode == 1
    daemon.start()
    assert daemon.array("t").tolist() == [0]


@pytest.mark.parametrize(
    ("pattern", "offset"),
    [("log/*.log", 3), ("log/*.log", HEADER + 9), ("log/*.log", HEADER + 60), ("manifest", 30)],
)
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_damage_before_the_tail_is_named_and_left_alone(daemon, pattern, offset, harm):
    daemon.start()
    daemon.fill("t", [1])
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0]))
    daemon.end()
    (path,) = daemon.folder.glob(pattern)
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data[: offset if harm == "cut" else None])
    if harm == "remove":
        path.unlink()
    files = daemon.files()
    assert daemon.spawn() == ""
    assert str(path) in daemon.process.communicate()[1]
    assert (daemon.process.returncode, daemon.files()) == (1, files)


def test_the_tail_is_cut_at_its_first_bad_record_for_good(daemon):
    daemon.start()
    daemon.fill("t", [1])
    (path,) = daemon.folder.glob("log/*.log")
    marks, start = path.read_bytes()[:HEADER], HEADER + int(daemon.metric("log_bytes"))
    for amount in 1, 10:
        daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0], amount))
    daemon.end()
    data = bytearray(marks + path.read_bytes()[HEADER:])  # as if neither had been flushed
    data[start + 12] ^= 1
    path.write_bytes(data)
    daemon.start()
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0], 100))
    daemon.restart()
    assert daemon.array("t").tolist() == [100]


def test_sighup_does_not_stop_it(daemon):
    daemon.start()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.fill("t", [1])
    daemon.end(signal.SIGTERM)
    assert daemon.process.returncode == 0
