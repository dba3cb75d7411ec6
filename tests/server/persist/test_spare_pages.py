"""A gather fills spare pages, which then replace those of its `out`. None of that may show."""

import numpy as np
import pytest
from driver import MIB, MODES, STOP

CELLS = 4 * MIB  # more than a connection's buffers hold, so that a download stays unfinished
TABLE = np.arange(1, 1001, dtype="int32")
GATHER = {"self": "table", "dim": 0, "index": "index", "out": "out"}


def put(daemon, name, array):
    daemon.ask(f"PUT /v1/tensors/{name}?dtype={array.dtype}&shape={array.size}", array.tobytes())


def load(daemon, *flags):
    index = np.random.default_rng(1).integers(0, len(TABLE), CELLS, dtype="int32")
    daemon.start(*flags)
    put(daemon, "table", TABLE)
    put(daemon, "index", index)
    daemon.fill("out", [CELLS], -1)
    return index


def spoil_last_index(daemon):
    daemon.ask(f"PATCH /v1/tensors/index?offset={4 * (CELLS - 1)}", np.int32(1 << 30).tobytes())


@pytest.mark.parametrize("mode", MODES)
def test_the_result_lasts(daemon, mode):
    index = load(daemon, f"--durability={mode}")
    used = daemon.metric("memory_used_bytes")
    for _ in range(3):
        daemon.ask("POST /v1/ops/Gather", GATHER)
    assert daemon.metric("memory_used_bytes") < used + 4 * CELLS
    daemon.restart(**({} if mode == "sync" else {"how": STOP}))
    assert (daemon.array("out") == TABLE[index]).all()


@pytest.mark.parametrize("op", ["Gather", "Scatter"])
def test_a_bad_last_index_changes_nothing(daemon, op):
    load(daemon)
    daemon.fill("zeros", [CELLS])
    spoil_last_index(daemon)
    before = daemon.everything()
    fields = {"self": "zeros", "src": 1} if op == "Scatter" else {}
    daemon.ask(f"POST /v1/ops/{op}", GATHER | fields, status=400)
    assert daemon.everything() == before


def test_they_take_no_room_that_the_rest_of_a_batch_needs(daemon):
    index = load(daemon, "--max-memory=128M", "--durability=snapshot")
    large = {"self": {"tensor": "table", "shape": [1, 84 * MIB // 4], "strides": [0, 0]}}
    select = {"op": "IndexSelect", "index": [0], "out": "large", "ttl": 60} | large
    daemon.ask("POST /v1/batch", {"calls": [{"op": "Gather"} | GATHER, select]})
    daemon.ask("DELETE /v1/tensors/large")
    assert (daemon.array("out") == TABLE[index]).all()


def test_a_download_keeps_what_it_began_with(daemon):
    index = load(daemon)
    download = daemon.pool.request(
        "GET", f"{daemon.url}/v1/tensors/out?format=raw", preload_content=False
    )
    first = download.read(MIB)
    daemon.ask("POST /v1/ops/Gather", GATHER)
    assert (daemon.array("out") == TABLE[index]).all()
    assert first + download.read() == np.full(CELLS, -1, "int32").tobytes()


def test_a_daemon_without_room_for_them_gives_the_same(daemon):
    index = load(daemon, "--max-memory=60M")
    daemon.ask("POST /v1/ops/Gather", GATHER)
    assert (daemon.array("out") == TABLE[index]).all()
