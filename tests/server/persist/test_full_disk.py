"""Small and full disks."""

import errno
import os
import resource

import pytest
from driver import KILL, MIB, MODES, STOP, adding, uploading, wait_for

from support.load import pipeline, request

DISKS = ["tmpfs", "ext4", "btrfs"]


def fill_up(disk):
    """Somebody else takes every block that is left."""
    for size in MIB, 4096:
        with (disk / "ballast").open("ab", buffering=0) as ballast, pytest.raises(OSError) as end:
            while True:
                ballast.write(bytes(size))
        assert end.value.errno == errno.ENOSPC
        folder = os.open(disk, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)


def test_50_000_small_tensors_fit_a_disk_of_the_size_that_the_manual_gives(daemon, mount):
    count, size = 50_000, 256
    mount("tmpfs", 4 * count * (size + len("t49999") + 48) // MIB + 100)
    daemon.start("--log-level=error")
    puts = (
        request(f"PUT /v1/tensors/t{at}?dtype=uint8&shape={size}", os.urandom(size))
        for at in range(count)
    )
    assert pipeline(daemon.url, puts, connections=32) == {201: count}
    for _ in range(2):  # the second needs room beside the first
        daemon.ask("POST /v1/snapshot")
    before = daemon.ask("GET /v1/export").data
    daemon.restart(how=STOP)
    assert daemon.ask("GET /v1/export").data == before


@pytest.mark.parametrize("kind", DISKS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("how", [KILL, STOP])
def test_it_starts_reads_and_deletes_on_a_full_disk(daemon, mount, kind, mode, how):
    disk = mount(kind, 32)
    daemon.start("--durability", mode)
    daemon.fill("t", [2], 7)
    daemon.ask(*uploading("large", 6 * MIB))
    daemon.ask("POST /v1/snapshot")
    before = daemon.everything()[1]
    daemon.end(how)
    fill_up(disk)
    for _ in range(2):
        daemon.start("--durability", mode)
        assert [data for _, data in daemon.everything()[1]] == [data for _, data in before]
        daemon.end(how)
    daemon.start("--durability", mode)
    daemon.ask("DELETE /v1/tensors/large")
    if (mode, kind) == ("snapshot", "btrfs"):
        pytest.xfail(
            "the snapshot needs the log's spare room, and btrfs frees no part of an extent"
        )
    if mode == "snapshot":  # which keeps the last snapshot whole until there is another
        daemon.ask("POST /v1/snapshot")
    line, data = uploading("next", 2 * MIB)
    daemon.ask(line, data)
    daemon.restart("--durability", mode, how=STOP)
    assert daemon.names() == ["next", "t"]
    assert daemon.array("next").tobytes() == data


def test_a_keyed_write_that_does_not_fit_inserts_and_evicts_nothing(daemon, mount):
    def step(ids, status=None):
        call = {"table": "t", "index": list(ids), "grad": [[1] * 4096], "lr": 1}
        daemon.ask("POST /v1/ops/SparseAdagrad", call | {"grad_index": [0] * len(ids)}, status)

    disk = mount("tmpfs", 48)
    daemon.start()
    table = {"dtype": "float32", "shape": [0, 4096], "fill": 1, "keyed": {"max_rows": 1000}}
    daemon.ask("PUT /v1/tensors/t", table)
    step(range(10))
    before = daemon.ask("GET /v1/export").data
    fill_up(disk)
    step(range(5, 1005), 507)
    present = daemon.ask("POST /v1/ops/Contains?format=values", {"table": "t", "index": [0, 10]})
    assert present.json()["output"]["data"] == [True, False]
    assert daemon.ask("GET /v1/export").data == before
    daemon.restart()
    assert daemon.ask("GET /v1/export").data == before


@pytest.mark.parametrize("kind", DISKS)
@pytest.mark.parametrize("mode", ["sync", "lazy"])
def test_deleting_a_large_upload_makes_room_at_once(daemon, mount, kind, mode):
    disk = mount(kind, 48)
    daemon.start("--durability", mode)
    daemon.fill("table", [16 * MIB])  # too large for any checkpoint to succeed
    daemon.ask(*uploading("large", 12 * MIB))
    fill_up(disk)
    line, data = uploading("next", 4 * MIB)
    daemon.ask(line, data, status=507)
    daemon.ask("DELETE /v1/tensors/large")
    daemon.ask(line, data)
    daemon.ask("POST /v1/ops/ScatterNd", adding("table", [0]))
    daemon.restart()
    assert daemon.names() == ["next", "table"]
    assert daemon.array("next").tobytes() == data


def test_a_checkpoint_that_cannot_fit_leaves_the_room_to_writers(daemon, mount):
    mount("tmpfs", 24)
    daemon.start("--log-level=error")
    daemon.fill("table", [8 * MIB])
    daemon.ask(*uploading("huge", 30 * MIB), status=507)  # which calls for a checkpoint
    wait_for(lambda: daemon.metric("snapshot_failures_total") > 0)
    assert "cannot take a copy of a tensor" in daemon.end(STOP)


@pytest.mark.parametrize("kind", DISKS)
def test_room_that_the_log_has_reserved_holds(daemon, mount, kind):
    disk = mount(kind, 32)
    daemon.start()
    daemon.fill("t", [16, 1024])
    daemon.fill("spare", [1])
    answered = 0
    while (reply := daemon.send("POST /v1/ops/ScatterNd", adding("t", [0]))).status == 200:
        answered += 1
        if answered % 20 == 0:
            fill_up(disk)
    assert reply.status == 507 and answered > 20
    for _ in range(2):
        fill_up(disk)
        daemon.restart()
    assert (daemon.array("t")[0] == answered).all()
    daemon.ask("DELETE /v1/tensors/spare")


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
    daemon.ask(f"PUT /v1/tensors/t?dtype=int16&shape={MIB}", os.urandom(2 * MIB), status=507)
    assert daemon.everything() == before
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [1]))
    daemon.ask("DELETE /v1/tensors/spare")
    before = daemon.everything()
    daemon.restart()
    assert daemon.everything() == before
