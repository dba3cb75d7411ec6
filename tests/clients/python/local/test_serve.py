import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rig import PROGRAM, assert_same, refused

import scatterd


@pytest.fixture(autouse=True)
def on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(PROGRAM.parent), os.pathsep)


def process_of(client):
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(client.url.removeprefix("unix:"))
        return line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)


def test_the_daemon_is_private_and_goes_with_the_block(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("SCATTERD_DATA_DIR", str(tmp_path / "somebody's"))
    with scatterd.serve(flags=["--workers", 3]) as client:
        assert client.info()["workers"] == 3
        client.put("x", [1])
        assert_same(scatterd.Client(client.url).get("x"), [1])
        folder = Path(client.url.removeprefix("unix:")).parent
        assert folder.stat().st_mode & 0o077 == 0
    assert not client.healthy()
    assert not folder.exists()
    assert not any(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_data_folder_keeps_the_tensors_after_a_failure_too(tmp_path):
    with pytest.raises(ZeroDivisionError), scatterd.serve(tmp_path / "data") as client:
        client.put("x", [7])
        raise ZeroDivisionError
    with scatterd.serve(tmp_path / "data") as client:
        assert_same(client.get("x"), [7])


def test_flags_may_choose_the_address_and_a_token(tmp_path):
    (tmp_path / "token").write_text("a-long-enough-secret\n")
    flags = ["--listen", "127.0.0.1:0", "--token-file", tmp_path / "token"]
    with scatterd.serve(flags=flags, token="a-long-enough-secret") as client:
        assert client.url.startswith("http://127.0.0.1:")
        assert list(client.tensors()) == []


def test_a_temporary_folder_that_is_too_long_for_a_socket(tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with scatterd.serve() as client:
        assert client.ready()


def test_failures_name_their_cause(monkeypatch):
    with refused("did not start.*--wrokers"), scatterd.serve(flags=["--wrokers", "2"]):
        pass
    with refused("must be a list", field="flags"), scatterd.serve(flags="--workers 2"):
        pass
    with refused(r"did not end cleanly.*status -9"), scatterd.serve() as client:
        os.kill(process_of(client), signal.SIGKILL)
    monkeypatch.setenv("PATH", os.devnull)
    with refused("no scatterd on PATH.*pip install"), scatterd.serve():
        pass


def test_the_daemon_outlives_the_thread_that_started_it(cleanup):
    with ThreadPoolExecutor(1) as pool:
        client = pool.submit(cleanup.enter_context, scatterd.serve()).result()
    for number in range(50):
        assert_same(client.put("x", [number]).numpy(), [number])


SCRIPT = """
import os, signal, sys, scatterd
with scatterd.serve(flags=["--listen", sys.argv[1]]) as client:
    if (child := os.fork()) == 0:
        sys.exit()
    os.waitpid(child, 0)
    print(client.ready(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_daemon_outlives_a_fork_but_not_its_owner():
    with tempfile.TemporaryDirectory() as folder:
        url, environment = f"unix:{folder}/socket", os.environ | {"TMPDIR": folder}
        owner = subprocess.run(
            [sys.executable, "-c", SCRIPT, url], stdout=subprocess.PIPE, env=environment
        )
        assert owner.stdout == b"True\n"
        deadline = time.monotonic() + 60
        while scatterd.Client(url).healthy():
            assert time.monotonic() < deadline
            time.sleep(0.01)
