"""The folder as others see it: who may read it, and what happens when they take it away."""

import shutil
import stat
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3
from driver import MIB, MODES, STOP, adding, uploading, wait_for

from support.daemon import PATIENCE_SECONDS


def modes(folder):
    return {stat.filemode(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("umask", [0, 0o277])
@pytest.mark.parametrize("mode", MODES)
def test_it_is_private_whatever_the_umask(daemon, umask, mode):
    daemon.umask = umask
    daemon.start("--durability", mode)
    daemon.fill("t", [1])
    daemon.ask("POST /v1/snapshot")
    daemon.ask(*uploading("large", 2 * MIB))
    assert modes(daemon.folder) == {"drwx------", "-rw-------"}


@pytest.mark.parametrize("fixture", ["format-1", "format-2"])
def test_an_open_one_is_closed(daemon, fixture):
    shutil.copytree(Path(__file__).with_name(fixture), daemon.folder)
    (daemon.folder / "lock").touch()
    for _ in "as a release left it", "as a careless restore did":
        for path in daemon.folder, *daemon.folder.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        daemon.start()
        assert modes(daemon.folder) == {"drwx------", "-rw-------"}
        daemon.end()


def replace(folder, copy):
    shutil.rmtree(folder)
    copy.rename(folder)


HARMS = {
    "removed": lambda folder, _: shutil.rmtree(folder),
    "emptied": lambda folder, _: shutil.rmtree(folder / "log"),
    "moved": lambda folder, _: folder.rename(folder.with_name("elsewhere")),
    "replaced": replace,
}
WRITES = [
    ("PUT /v1/tensors/new", {"dtype": "int8", "data": [1]}),
    ("PUT /v1/tensors/t?ttl=100", {"dtype": "int8", "data": [1]}),
    uploading("large", 2 * MIB),
    ("PATCH /v1/tensors/t?offset=0", b"\1"),
    ("POST /v1/ops/ScatterNd", adding("t", [0])),
    ("POST /v1/ops/GatherNd", {"input": "t", "indices": [[1]], "out": "made"}),
    ("POST /v1/tensors/t/resize", {"rows": 3}),
    ("POST /v1/tensors/t/rename", {"to": "other"}),
    ("POST /v1/tensors/passing/rename", {"to": "other"}),
    ("DELETE /v1/tensors/t", None),
    ("POST /v1/snapshot", None),
]


def start_and_copy(daemon, mode):
    daemon.start("--durability", mode)
    daemon.fill("t", [2], 7)
    daemon.ask("POST /v1/snapshot")
    return shutil.copytree(daemon.folder, daemon.folder.with_name("copy"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("harm", HARMS)
def test_without_it_writes_are_refused_and_the_data_can_be_rescued(daemon, mode, harm):
    copy = start_and_copy(daemon, mode)
    daemon.fill("passing?ttl=100", [1])
    before, export = daemon.everything(), daemon.ask("GET /v1/export").data
    HARMS[harm](daemon.folder, copy)
    for line, body in WRITES:
        assert "removed or replaced" in daemon.ask(line, body, status=507).json()["error"]
    assert (daemon.everything(), daemon.ask("GET /v1/export").data) == (before, export)
    daemon.ask("POST /v1/ops/ScatterNd", adding("passing", [0]))


@pytest.mark.parametrize("mode", MODES)
def test_once_it_is_moved_back_they_go_on(daemon, mode):
    start_and_copy(daemon, mode)
    away = daemon.folder.rename(daemon.folder.with_name("away"))
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0]), status=507)
    away.rename(daemon.folder)
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [1]))
    daemon.restart(how=STOP)
    assert daemon.array("t").tolist() == [7, 8]


def write_over(daemon, mode, since):
    """Copies an older state of the folder over it, file by file."""
    copy = start_and_copy(daemon, mode)
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0]))
    if since != "write":
        daemon.ask("POST /v1/snapshot")
    if since == "restart":
        daemon.restart("--durability", mode)
    if mode != "snapshot":
        wait_for(lambda: daemon.metric("log_unflushed_bytes") == 0)
    shutil.copytree(copy, daemon.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("mode", ["sync", "lazy"])
@pytest.mark.parametrize("since", ["write", "snapshot", "restart"])
def test_the_next_flush_notices_an_older_copy_that_is_written_over_it(daemon, mode, since):
    write_over(daemon, mode, since)
    with suppress(urllib3.exceptions.HTTPError):
        daemon.ask("POST /v1/ops/ScatterNd", adding("t", [1]))
        assert mode == "lazy"  # which answers before it flushes
    assert daemon.process.wait(PATIENCE_SECONDS) == 1
    assert "written over" in daemon.process.communicate()[1]


@pytest.mark.parametrize("since", ["write", "snapshot", "restart"])
def test_without_a_log_the_next_snapshot_mends_that(daemon, since):
    write_over(daemon, "snapshot", since)
    daemon.ask("POST /v1/ops/ScatterNd", adding("t", [1]))
    daemon.restart(how=STOP)
    assert daemon.array("t").tolist() == [8, 8]
