"""Reaching a daemon: tokens, TLS, Unix sockets, hints and the progress bar."""

import os
import pty
import select
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from support.daemon import daemon, serve


def test_no_daemon_gives_a_hint(ctl):
    for command in (["ls"], ["get", "x"]):
        done = ctl("--url", "unix:nobody.sock", *command, status=4)
        assert "hint: is a daemon running at unix:nobody.sock" in done.err


def test_unix_sockets(ctl, daemon_program):
    with (
        tempfile.TemporaryDirectory() as short,
        serve(daemon_program, "--listen", f"unix:{short}/s") as server,
    ):
        assert ctl.json("--url", server.url, "info")["tensors"] == 0


def test_an_import_goes_on_through_a_restart(ctl, daemon_program):
    names = [f"t{i:03}" for i in range(300)]
    np.savez("many.npz", **{name: [7] for name in names})
    with tempfile.TemporaryDirectory() as short:
        flags = ["--listen", f"unix:{short}/s", "--data-dir", f"{short}/data"]
        url = f"--url=unix:{short}/s"
        command = [ctl.program, url, "--retries=20", "import", "many.npz"]
        with serve(daemon_program, *flags):
            # The importer cannot finish while its small pipe goes unread.
            importer = subprocess.Popen(
                command, env=ctl.environment, stdout=subprocess.PIPE, bufsize=0, pipesize=4096
            )
            importer.stdout.readline()
        os.set_blocking(importer.stdout.fileno(), False)
        importer.stdout.read(4096)
        os.set_blocking(importer.stdout.fileno(), True)
        with serve(daemon_program, *flags):
            importer.communicate()
            assert importer.returncode == 0
            assert [each["name"] for each in ctl.json(url, "ls")["tensors"]] == names


def test_tokens_over_tls(ctl, daemon_program):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    token = "a-token-for-this-test"
    Path("token").write_text(token + "\n")
    Path("windows-token").write_text(token + "\r\n", encoding="utf-16")
    flags = ["--token-file=token", "--tls-cert=cert.pem", "--tls-key=key.pem"]
    with daemon(daemon_program, *flags) as server:
        ls = ["ls", "--url", server.url]
        assert "--ca-file" in ctl(*ls, status=4).err
        assert "SCATTERD_TOKEN" in ctl(*ls, "--ca-file=cert.pem", status=3).err
        ctl(*ls, "--ca-file=cert.pem", "--token-file=windows-token")
        ctl(*ls, SCATTERD_CA_FILE="cert.pem", SCATTERD_TOKEN=token)


def test_a_slow_transfer_shows_a_bar_on_a_terminal(ctl, server):
    """A relay holds back the end of a download until the bar has been seen."""
    ctl("put", "large", '{"dtype": "int8", "shape": [4194304], "fill": 1}')
    seen = threading.Event()

    def relay(listener):
        host, port = server.address.split(":")
        with listener.accept()[0] as near, socket.create_connection((host, port)) as far:
            passed = 0
            while True:
                source = select.select([near, far], [], [])[0][0]
                piece = source.recv(1 << 16)
                if not piece:
                    return
                (far if source is near else near).sendall(piece)
                passed += len(piece)
                if passed > 1 << 20:
                    seen.wait(60)

    screen, terminal = pty.openpty()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [ctl.program, "--url", url, "get", "large", "large.bin"]
        with subprocess.Popen(command, stderr=terminal, env=ctl.environment) as process:
            shown = b""
            while b"of 4.0 MiB" not in shown and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 4096)
            seen.set()
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0
    assert b"\r[#" in shown
    assert ctl("get", "large", "large.bin").err == ""
