"""A large write reaches the disk before its commit, and so holds up nobody else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from driver import MIB, adding, wait_for

ROWS = 66  # of 1 MiB: more than an overwrite may put in the log, or than a small store's log holds
COLUMNS = MIB // 4


def upload(daemon, array):
    line = f"PUT /v1/tensors/big?dtype=int32&shape={ROWS},{COLUMNS}"
    return lambda: daemon.ask(line, array.tobytes())


def publish(daemon, array):
    line = f"POST /v1/tensors?dtype=int32&shape={ROWS},{COLUMNS}"
    name = daemon.ask(line, array.tobytes()).json()["name"]
    return lambda: daemon.ask(f"POST /v1/tensors/{name}/rename", {"to": "big"})


def patch(daemon, array):
    daemon.fill("big", [ROWS, COLUMNS])
    return lambda: daemon.ask("PATCH /v1/tensors/big?offset=0", array.tobytes())


def call(daemon, array):
    daemon.fill("big", [ROWS, COLUMNS])
    daemon.ask(f"PUT /v1/tensors/rows?dtype=int32&shape={ROWS},{COLUMNS}&ttl=100", array.tobytes())
    return lambda: daemon.ask("POST /v1/ops/ScatterNd", adding("big", range(ROWS), "rows"))


@pytest.mark.parametrize("prepare", [upload, publish, patch, call])
def test_others_go_on_while_its_flush_hangs(daemon, odd_disk, prepare):
    array = np.arange(ROWS * COLUMNS, dtype="int32").reshape(ROWS, COLUMNS)
    daemon.start()
    daemon.fill("t", [1])
    write = prepare(daemon, array)
    (odd_disk / "hold-large").touch()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            wait_for((odd_disk / "held").exists)
            daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0]), Idempotency_Key="k")
            daemon.fill("new", [1])
            daemon.ask("DELETE /v1/tensors/new")
            assert "t" in daemon.names()
            daemon.ask("GET /metrics")
            assert not writer.done()
        finally:
            (odd_disk / "hold-large").unlink()
        writer.result()
    daemon.restart()
    assert daemon.array("t").tolist() == [1]
    assert (daemon.array("big") == array).all()


def test_a_call_with_no_memory_to_note_its_places_changes_nothing(daemon):
    size, places = 40 * MIB, 40_000
    daemon.start("--max-memory=64M")
    daemon.fill("big", [size], dtype="uint8")
    index = np.arange(places, dtype="int32") * (size // places)
    daemon.ask(f"PUT /v1/tensors/index?dtype=int32&shape={places}", index.tobytes())
    daemon.fill("workspace?ttl=1000", [4 * MIB], dtype="uint8")
    daemon.use_up_memory("?ttl=1000")
    call = {"self": "big", "dim": 0, "index": "index", "src": 1, "inplace": True}
    daemon.ask("POST /v1/ops/Scatter", call | {"workspace": "workspace"}, status=507)
    daemon.restart()
    assert not daemon.array("big").any()
