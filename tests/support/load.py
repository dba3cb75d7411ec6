"""Sends very many small requests to a daemon on loopback, and measures its folder."""

import os
import re
import socket
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Lock

from support.daemon import PATIENCE_SECONDS

BATCH = 100  # their replies fit a socket's buffer, so that sending cannot wait for reading
STATUS = re.compile(rb"HTTP/1\.1 (\d{3})")


def request(line: str, body: bytes = b"", key: str = "") -> bytes:
    keyed = f"Idempotency-Key: {key}\r\n" if key else ""
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\n{keyed}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def pipeline(url: str, requests: Iterable[bytes], connections: int = 4) -> Counter[int]:
    """Counts the replies by status. None may close its connection, or hold a tensor's bytes."""
    host, port = url.partition("://")[2].split(":")
    source, lock = iter(requests), Lock()

    def batches() -> Iterator[list[bytes]]:
        while True:
            with lock:
                batch = list(islice(source, BATCH))
            if not batch:
                return
            yield batch

    def converse(_: int) -> Counter[int]:
        statuses: Counter[int] = Counter()
        with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:
            for batch in batches():
                connection.sendall(b"".join(batch))
                statuses.update(read_statuses(connection, len(batch)))
        return statuses

    with ThreadPoolExecutor(connections) as pool:
        return sum(pool.map(converse, range(connections)), Counter())


def read_statuses(connection: socket.socket, count: int) -> list[int]:
    statuses: list[int] = []
    tail = b""  # too short for a whole status line
    while len(statuses) < count:
        received = connection.recv(1 << 16)
        if not received:
            raise ConnectionError(f"closed after {statuses[-1:]}")
        statuses += map(int, STATUS.findall(tail + received))
        tail = (tail + received)[-len("HTTP/1.1 20") :]
    return statuses


def allocated_bytes(folder: Path) -> int:
    """What the file system has given to a folder, which may be in use."""
    blocks = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(FileNotFoundError):
                blocks += Path(parent, name).stat().st_blocks
    return blocks * 512
