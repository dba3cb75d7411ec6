"""Checkpoints under writes, and on disks that are slow or odd."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from driver import MIB, MODES, STOP, adding, uploading, wait_for

from support.load import allocated_bytes

TABLE = [1024, 1024]
BOUND = 4 * 4 * MIB + 100 * MIB  # the manual's, for that table
TOO_MANY = 2 * BOUND // (4 * MIB)  # calls that each rewrite it
REWRITE = ("POST /v1/ops/ScatterNd", adding("t", range(1024)))


def repeating(name, times, **fields):
    """A call that is as long as it is told to be. The tensor `zero` is its index."""
    index = {"tensor": "zero", "shape": [times], "strides": [0]}
    return "POST /v1/ops/Scatter", {"self": name, "dim": 0, "index": index, "src": 1} | fields


def wait_for_start(daemon, call):
    wait_for(lambda: call.done() or daemon.metric("requests_in_flight") > 1)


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


@pytest.mark.parametrize("mode", MODES)
def test_they_work_without_sync_file_range(daemon, odd_disk, mode):
    (odd_disk / "no-write-back").touch()
    daemon.start("--durability", mode)
    daemon.fill("t", TABLE)
    for _ in range(10):
        daemon.ask(*REWRITE)
    if mode != "snapshot":
        wait_for(
            lambda: daemon.metric("snapshots_total") + daemon.metric("snapshot_failures_total")
        )
    daemon.ask("POST /v1/snapshot")
    assert daemon.metric("snapshot_failures_total") == 0
    daemon.restart(how=STOP)
    assert (daemon.array("t") == 10).all()


@pytest.mark.parametrize("mode", ["sync", "lazy"])
def test_writers_that_outrun_one_wait_for_it(daemon, odd_disk, mode):
    daemon.start("--durability", mode)
    daemon.fill("t", TABLE)
    daemon.fill("other", [1])
    (odd_disk / "hold-manifest").touch()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(lambda: [daemon.ask(*REWRITE) for _ in range(TOO_MANY)])
        try:
            wait_for((odd_disk / "held").exists)
            wait_for(lambda: writer.done() or is_held_back(daemon))
            assert allocated_bytes(daemon.folder) <= BOUND and not writer.done()
            daemon.ask("GET /v1/tensors/other")
        finally:
            (odd_disk / "hold-manifest").unlink()
        while not writer.done():
            assert allocated_bytes(daemon.folder) <= BOUND
        writer.result()
    daemon.restart()
    assert (daemon.array("t") == TOO_MANY).all()


def is_held_back(daemon):
    """Whether the log has stopped growing."""
    before = daemon.metric("log_bytes")
    time.sleep(0.3)
    return daemon.metric("log_bytes") == before


@pytest.mark.parametrize("mode", ["sync", "lazy"])
def test_writers_are_refused_for_as_long_as_they_fail(daemon, mode):
    daemon.start("--durability", mode)
    daemon.fill("t", TABLE)
    daemon.fill("spare", [1])
    obstacle = daemon.folder / "manifest.new"
    obstacle.mkdir()
    answered = 0
    while (reply := daemon.send(*REWRITE)).status == 200:
        answered += 1
        assert allocated_bytes(daemon.folder) <= BOUND
    assert reply.status == 507 and "manifest.new" in reply.json()["error"]
    daemon.ask("DELETE /v1/tensors/spare")
    daemon.restart("--durability", mode)
    daemon.ask(*REWRITE, status=507)
    obstacle.rmdir()
    wait_for(lambda: daemon.send(*REWRITE).status == 200)
    assert (daemon.array("t") == answered + 1).all()


def test_rows_that_a_resize_cut_count_against_the_bound(daemon):
    daemon.start()
    (daemon.folder / "manifest.new").mkdir()
    for count in range(20):
        if daemon.send(*uploading(f"t{count}", 20 * MIB)).status == 507:
            break
        daemon.send(f"POST /v1/tensors/t{count}/resize", {"rows": 1})
        assert allocated_bytes(daemon.folder) <= 100 * MIB


def test_writers_may_fill_the_log_while_one_waits_for_a_long_call(daemon):
    daemon.start("--workers=2", f"--max-work={1 << 36}")
    daemon.fill("t", TABLE)
    daemon.fill("zero", [1])
    daemon.fill("brief?ttl=1000", [1])
    with ThreadPoolExecutor() as pool:
        call = pool.submit(daemon.send, *repeating("brief", 1 << 36, reduce="add", inplace=True))
        try:
            wait_for_start(daemon, call)
            for mib in 33, 25:  # the first make a checkpoint due
                for _ in range(mib):
                    daemon.ask("PATCH /v1/tensors/t?offset=0", uploading("", MIB)[1])
                wait_for(lambda: is_held_back(daemon))
            assert not call.done()
        finally:
            daemon.end()


def test_a_large_write_that_waits_for_one_lets_small_writes_pass(daemon, odd_disk):
    daemon.start()
    daemon.fill("other", [1], dtype="uint8")
    daemon.fill("wide", [16 * MIB], dtype="uint8")
    (odd_disk / "hold-manifest").touch()
    with ThreadPoolExecutor() as pool:
        try:
            rewrite = "PATCH /v1/tensors/wide?offset=0", uploading("", 15 * MIB)[1]
            large = pool.submit(lambda: [daemon.ask(*rewrite) for _ in range(12)])
            wait_for((odd_disk / "held").exists)
            wait_for(lambda: is_held_back(daemon))
            daemon.ask("PATCH /v1/tensors/other?offset=0", b"x")
            assert not large.done()
        finally:
            (odd_disk / "hold-manifest").unlink()
        large.result()


def test_a_store_that_was_full_at_the_cut_loads_under_the_same_limit(daemon):
    """The checkpoint has a tensor from a long call, and the log a delete that ended before it."""
    flags = "--max-tensors=3", "--workers=2"
    daemon.start(*flags)
    for name in "old", "zero", "in":
        daemon.fill(name, [1], dtype="int32" if name == "zero" else "float16")
    segments = len(list(daemon.folder.glob("log/*")))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(daemon.send, *repeating("in", 1 << 27, reduce="add", out="new"))
        wait_for_start(daemon, call)
        snapshot = pool.submit(daemon.ask, "POST /v1/snapshot")
        wait_for(lambda: snapshot.done() or len(list(daemon.folder.glob("log/*"))) > segments)
        daemon.ask("DELETE /v1/tensors/old")
        snapshot.result(), call.result()
    before = daemon.everything()
    daemon.restart(*flags)
    assert daemon.everything() == before
