"""The log, against the real daemon. format-2 is never to be regenerated, as format-1 is not."""

import io
import json
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import urllib3

from support.daemon import PATIENCE_SECONDS, READY, clean_environment

SCATTERD = Path(os.environ["SCATTERD_BIN"])
MIB = 1 << 20
HEADER = 4096  # of a segment
DRAWS = {"normal": [0, 1], "seed": 7}


class Daemon:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.pool = urllib3.PoolManager(retries=False)

    def spawn(self, *flags):
        command = [SCATTERD, "--listen=127.0.0.1:0", "--data-dir", self.folder, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=clean_environment(), text=True, **pipes)
        return self.process.stdout.readline()

    def start(self, *flags):
        line = self.spawn(*flags)
        assert line.startswith(READY), self.process.stderr.read()
        self.url = line.removeprefix(READY).strip()

    def end(self, how=signal.SIGKILL):
        """Gives what it has logged."""
        self.process.send_signal(how)
        return self.process.communicate()[1]

    def restart(self, *flags, how=signal.SIGKILL):
        self.end(how)
        self.start(*flags)

    def ask(self, line, body=None, status=None, **headers):
        method, path = line.split()
        data = json.dumps(body) if isinstance(body, dict) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        reply = self.pool.request(method, self.url + path, body=data, headers=headers)
        assert reply.status == status or (not status and reply.status < 300), reply.data
        return reply

    def fill(self, name, shape, value=0, dtype="int32"):
        return self.ask(f"PUT /v1/tensors/{name}", {"dtype": dtype, "shape": shape, "fill": value})

    def array(self, name):
        return np.load(io.BytesIO(self.ask(f"GET /v1/tensors/{name}?format=npy").data))

    def everything(self):
        """Each tensor's description, ETag and bytes."""
        listed = self.ask("GET /v1/tensors").json()["tensors"]
        replies = [self.ask(f"GET /v1/tensors/{each['name']}?format=raw") for each in listed]
        return listed, [(reply.headers["ETag"], reply.data) for reply in replies]

    def store(self):
        return self.ask("GET /v1").headers["Scatterd-Store"]

    def metric(self, name):
        return float(
            self.ask("GET /metrics").data.decode().split(f"\nscatterd_{name} ")[1].split()[0]
        )

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def daemon(tmp_path):
    made = Daemon(tmp_path / "data")
    yield made
    if made.process.returncode is None:
        made.end()


def adding(name, rows, amount=1, **fields):
    fixed = {"input": name, "updates": amount, "reduce": "add", "inplace": True}
    return fixed | {"indices": [[row] for row in rows]} | fields


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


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


def test_only_a_folder_without_a_log_claims_format_1(daemon):
    daemon.start()
    daemon.fill("t", [1])
    assert (daemon.folder / "manifest").read_text().startswith("scatterd-snapshot 2\n")
    daemon.end(signal.SIGTERM)
    assert (daemon.folder / "manifest").read_text().startswith("scatterd-snapshot 1\n")
    assert not list(daemon.folder.glob("log/*.log"))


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


def test_a_checkpoint_finishes_under_writes_with_no_room_for_copies(daemon):
    daemon.start("--max-memory", "20M")
    daemon.fill("t", [4096, 1024])
    calls = 0
    while daemon.metric("snapshots_total") < 2:
        daemon.ask("POST /v1/ops/ScatterNd", adding("t", range(calls % 8, 4096, 8)))
        calls += 1
    assert daemon.metric("snapshot_failures_total") == 0
    daemon.restart("--max-memory", "20M")
    assert ((calls + 7 - np.arange(4096) % 8) // 8 == daemon.array("t").T).all()


def test_deleting_gives_the_disk_back(daemon):
    daemon.start()
    daemon.fill("t", [10 * MIB])
    daemon.ask("POST /v1/snapshot")
    daemon.ask("DELETE /v1/tensors/t")
    wait_for(lambda: not list(daemon.folder.glob("tensors/*")))


def test_a_full_disk_refuses_writes_but_not_reads_or_deletes(daemon):
    daemon.start()
    daemon.fill("t", [1024, 1024])
    daemon.fill("spare", [1])
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
    before = daemon.everything()
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", range(512)), status=507)
    daemon.ask("PATCH /v1/tensors/t?offset=0", os.urandom(MIB), status=507)
    refusal = daemon.ask(f"PUT /v1/tensors/t?dtype=uint8&shape={MIB}", os.urandom(MIB), status=507)
    assert ".log: cannot grow" in refusal.json()["error"]
    assert daemon.everything() == before
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [1]))
    daemon.ask("DELETE /v1/tensors/spare")
    before = daemon.everything()
    daemon.restart()
    assert daemon.everything() == before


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
    [("log/*.log", 3), ("log/*.log", HEADER + 9), ("log/*.log", HEADER + 70), ("log/*.state", 20)],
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


def test_an_export_under_load_restores_one_moment(daemon, tmp_path):
    def scatterctl(*words):
        environment = clean_environment() | {"SCATTERD_URL": daemon.url}
        subprocess.run([SCATTERD.with_name("scatterctl"), *words], env=environment, check=True)

    def write():
        while not done.is_set():
            for name in "ab":
                daemon.ask("POST /v1/ops/ScatterNd", adding(name, range(0, 4096, 64)))

    daemon.start()
    for name in "ab":
        daemon.fill(name, [4096, 1024])
    done, writer = threading.Event(), threading.Thread(target=write)
    writer.start()
    try:
        wait_for(lambda: daemon.metric("kernels_total") > 10)
        scatterctl("export", tmp_path / "backup.safetensors")
    finally:
        done.set()
        writer.join()
    daemon.end()
    shutil.rmtree(daemon.folder)
    daemon.start()
    scatterctl("import", tmp_path / "backup.safetensors")
    daemon.restart()
    (a,), (b,) = (np.unique(daemon.array(name)[::64]) for name in "ab")
    assert b >= 5 and a - b in (0, 1)


def test_an_export_that_an_upload_cuts_is_not_taken_for_a_whole_one(daemon, tmp_path):
    daemon.start("--max-memory", "64M")
    daemon.fill("t", [10 * MIB], 1)
    scatterctl = [SCATTERD.with_name("scatterctl"), "--url", daemon.url]
    with subprocess.Popen([*scatterctl, "export", "-"], stdout=subprocess.PIPE) as export:
        start = export.stdout.read(100)
        daemon.ask("DELETE /v1/tensors/t")
        daemon.fill("unrelated", [10 * MIB], 2)
        (tmp_path / "cut").write_bytes(start + export.stdout.read())
    assert export.returncode > 0
    restore = subprocess.run([*scatterctl, "import", tmp_path / "cut"], capture_output=True)
    assert restore.returncode == 2 and b"cut short" in restore.stderr
    daemon.ask("GET /v1/tensors/t", status=404)


def test_format_2_still_opens(daemon):
    shutil.copytree(Path(__file__).with_name("format-2"), daemon.folder)
    daemon.start()
    listed, _ = daemon.everything()
    assert [(each["name"], each.get("metadata")) for each in listed] == [
        ("drawn", None),
        ("filled", None),
        ("noted", {"k": "é"}),
        ("table", None),
    ]
    drawn = np.float16([[-0.013176, -0.749], [9, 9], [1.21875, 1.7744]])
    assert daemon.array("drawn").tolist() == drawn.tolist()
    assert daemon.array("filled").tolist() == [[2.5] * 3] * 2
    assert daemon.array("noted").tolist() == [1, -2]
    assert daemon.array("table")[:, 0].tolist() == [1, 10, 0, 0, 0, 0, 0, 11]
    daemon.ask("GET /v1/tensors/table", If_Match='"4c87df4da735862b-6"')
