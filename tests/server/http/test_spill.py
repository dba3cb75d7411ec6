"""Exports, downloads and snapshots of a table that takes 60% of --max-memory, under writes."""

import re
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

ROWS, WIDTH = 2400, 16 << 10
SIZE = ROWS * WIDTH
MEMORY = ("--max-memory", "64M")
TABLE = "/v1/tensors/table"


def create(team):
    team.expect(201, "root", f"PUT {TABLE}", {"dtype": "uint8", "shape": [ROWS, WIDTH], "fill": 0})


def train(team):
    """Adds one to the first cell of each row, and so changes every block in one call."""
    call = {"self": "table", "dim": 1, "index": [[0]] * ROWS, "src": 1, "reduce": "add"}
    team.expect(200, "root", "POST /v1/ops/Scatter", call | {"inplace": True})


def after(steps):
    return (bytes([steps]) + bytes(WIDTH - 1)) * ROWS


def metric(team, name):
    text = team.expect(200, "root", "GET /metrics").body.decode()
    return float(re.search(rf"^scatterd_{name} (.*)$", text, re.MULTILINE)[1])


@contextmanager
def reading(team, path):
    """A reply that has been read as far as the table's first byte."""
    with team.connect() as connection:
        connection.request("GET", path, headers={"Authorization": "Bearer secret-of-root"})
        reply = connection.getresponse()
        assert reply.status == 200
        if path == "/v1/export":
            reply.read(*struct.unpack("<Q", reply.read(8)))
        yield reply


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_client_trains_while_it_reads(team, has_folder):
    flags = ("--data-dir", team.folder / "data") if has_folder else ()
    team.start(*MEMORY, "--workers=1", "--io-threads=1", *flags)
    create(team)
    with ExitStack() as stack:
        replies = []
        for path in ("/v1/export", f"{TABLE}?format=raw", "/v1/export"):
            replies.append(stack.enter_context(reading(team, path)))
            train(team)
        assert metric(team, "downloads_cut_total") == 0
        assert 0 < metric(team, "spill_bytes") <= 3 * SIZE
        for steps, reply in enumerate(replies):
            half = reply.read(SIZE // 2)
            train(team)
            assert half + reply.read() == after(steps)
    team.wait_for(lambda: metric(team, "spill_bytes") == 0)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_table_is_deleted_and_uploaded_again_under_an_export(team, is_chunked):
    team.start(*MEMORY)
    create(team)
    with reading(team, "/v1/export") as reply:
        train(team)
        team.expect(204, "root", f"DELETE {TABLE}")
        body = iter([after(7)]) if is_chunked else after(7)
        team.expect(201, "root", f"PUT {TABLE}?dtype=uint8&shape={ROWS},{WIDTH}", body)
        assert reply.read() == after(0)
    assert team.expect(200, "root", f"GET {TABLE}?format=raw").body == after(7)


def test_snapshots_and_exports_race_with_training_and_uploads(team):
    def export():
        with reading(team, "/v1/export") as reply:
            data = reply.read()
        assert data == after(data[0])

    def upload():
        line = f"PUT /v1/tensors/batch?dtype=uint8&shape={20 << 20}&ttl=60"
        team.expect(201, "root", line, bytes(20 << 20))
        team.expect(204, "root", "DELETE /v1/tensors/batch")

    def snapshot():
        team.expect(200, "root", "POST /v1/snapshot")

    def keep_training():
        while not finished.is_set():
            train(team)

    team.start(*MEMORY, "--data-dir", team.folder / "data", "--durability=snapshot")
    create(team)
    finished = threading.Event()
    with ThreadPoolExecutor(5) as pool:
        training = pool.submit(keep_training)
        try:
            for _ in range(3):
                for job in [pool.submit(each) for each in (export, snapshot, export, upload)]:
                    job.result()
        finally:
            finished.set()
        training.result()
