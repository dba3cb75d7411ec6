"""Redis, with a flush before each answer, overwriting rows that are kept as strings."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.daemon import PATIENCE_SECONDS

BATCH = 1000


def version() -> str:
    return subprocess.check_output(["redis-server", "--version"], text=True).split()[2][2:]


def _command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def _connect(port: int) -> socket.socket:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _load(port: int, rows: int, row_bytes: int) -> None:
    with _connect(port) as connection, connection.makefile("rb") as replies:
        for first in range(0, rows, BATCH):
            keys = (b"%012d" % row for row in range(first, min(first + BATCH, rows)))
            words = (word for key in keys for word in (key, b"0" * row_bytes))
            connection.sendall(_command(b"MSET", *words))
            if (reply := replies.readline()) != b"+OK\r\n":
                raise RuntimeError(f"Redis answered {reply!r}")


@contextmanager
def serve(folder: Path, rows: int, row_bytes: int) -> Iterator[int]:
    """Gives its port on loopback, once it has all the rows."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
    with subprocess.Popen(["redis-server", *place, *durable], stdout=subprocess.DEVNULL) as process:
        try:
            _load(port, rows, row_bytes)
            yield port
        finally:
            subprocess.run(
                ["redis-cli", "-p", str(port), "shutdown", "nosave", "force"], check=False
            )
            process.kill()


def rate(port: int, rows: int, row_bytes: int, rows_a_call: int, calls: int) -> float:
    """Calls a second, from 16 connections that each set random rows."""
    load = ["-p", str(port), "-c", "16", "-n", str(calls), "-r", str(rows), "--csv"]
    call = ["MSET", *["__rand_int__", "1" * row_bytes] * rows_a_call]
    output = subprocess.check_output(["redis-benchmark", *load, *call], text=True)
    return float(output.splitlines()[-1].split('","')[1])
