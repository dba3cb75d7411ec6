"""Redis, with a flush before each answer, overwriting rows that are kept as strings."""

import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from random import Random

from support.daemon import PATIENCE_SECONDS

BATCH, CONNECTIONS = 1000, 16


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
def _started(folder: Path, *flags: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
    command = ["redis-server", *place, *durable, "--repl-diskless-sync-delay", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield port
        finally:
            subprocess.run(
                ["redis-cli", "-p", str(port), "shutdown", "nosave", "force"], check=False
            )
            process.kill()


@contextmanager
def serve(folder: Path, rows: int, row_bytes: int) -> Iterator[int]:
    """Gives its port on loopback, once it has all the rows."""
    with _started(folder) as port:
        _load(port, rows, row_bytes)
        yield port


@contextmanager
def replica(folder: Path, leader: int) -> Iterator[int]:
    """Likewise."""
    with _started(folder, "--replicaof", "127.0.0.1", str(leader)) as port:
        _connect(port).close()
        ask = ["redis-cli", "-p", str(port), "info", "replication"]
        while b"master_link_status:up" not in subprocess.check_output(ask):
            time.sleep(0.02)
        yield port


def replicated_rate(
    port: int, rows: int, row_bytes: int, rows_a_call: int, calls: int
) -> tuple[float, list[float]]:
    """As `rate`, but each call ends with WAIT, which redis-benchmark cannot send.

    Also gives how long each WAIT took.
    """
    value, draw = b"1" * row_bytes, Random(0).randrange
    words = ([b"%012d" % draw(rows), value] for _ in range(rows_a_call * calls))
    writes = [_command(b"MSET", *chain(*islice(words, rows_a_call))) for _ in range(calls)]

    def converse(first: int) -> Iterator[float]:
        with _connect(port) as connection, connection.makefile("rb") as replies:
            for write in writes[first::CONNECTIONS]:
                connection.sendall(write + _command(b"WAIT", b"1", b"0"))
                written, start = replies.readline(), time.perf_counter()
                if (reply := written + replies.readline()) != b"+OK\r\n:1\r\n":
                    raise RuntimeError(f"Redis answered {reply!r}")
                yield time.perf_counter() - start

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        start = time.perf_counter()
        waits = list(chain(*pool.map(lambda first: list(converse(first)), range(CONNECTIONS))))
        return calls / (time.perf_counter() - start), waits


def rate(port: int, rows: int, row_bytes: int, rows_a_call: int, calls: int) -> float:
    """Calls a second, from 16 connections that each set random rows."""
    load = ["-p", str(port), "-c", str(CONNECTIONS), "-n", str(calls), "-r", str(rows), "--csv"]
    call = ["MSET", *["__rand_int__", "1" * row_bytes] * rows_a_call]
    output = subprocess.check_output(["redis-benchmark", *load, *call], text=True)
    return float(output.splitlines()[-1].split('","')[1])
