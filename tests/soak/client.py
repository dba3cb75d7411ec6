"""A client that retries nothing, and the table of sums that all the runs add to."""

import json
import random
import socket
import struct
from array import array
from collections import Counter
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from support.daemon import PATIENCE_SECONDS, Server

CELLS = 1 << 17
ADD = "/v1/ops/Scatter"

Body = bytes | dict[str, Any]


class Refused(Exception):
    """503 or 507: the request changed nothing."""


class Missing(Exception):
    """404, or 409 for an executor that is spent."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def encode(body: Body) -> bytes:
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class Client:
    def __init__(self, server: Server) -> None:
        self.connection = HTTPConnection(server.address, timeout=PATIENCE_SECONDS)

    def close(self) -> None:
        self.connection.close()

    def send(self, method: str, path: str, body: Body = b"", key: str = "", short: int = 0) -> None:
        """Sends a request, but for the last `short` bytes of its body."""
        data = encode(body)
        headers = {"Content-Length": str(len(data))} | ({"Idempotency-Key": key} if key else {})
        self.connection.request(method, path, data[: len(data) - short], headers)

    def response(self) -> HTTPResponse:
        """A success, whose body is yet to be read."""
        response = self.connection.getresponse()
        if response.status < 300:
            return response
        kinds = {404: Missing, 409: Missing, 503: Refused, 507: Refused}
        raise kinds.get(response.status, AssertionError)(response.status, response.read())

    def fetch(self, method: str, path: str, body: Body = b"", key: str = "") -> bytes:
        self.send(method, path, body, key)
        return self.response().read()

    def ask(self, method: str, path: str, body: Body = b"", key: str = "") -> Any:
        return json.loads(self.fetch(method, path, body, key) or "null")

    def vanish(self, reset: bool) -> None:
        if reset:
            linger = struct.pack("ii", 1, 0)
            self.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.close()


class Update:
    """Adds to cells of `sums` and to their mirror images, so that half of one would show."""

    def __init__(self, chance: random.Random) -> None:
        cells = chance.sample(range(CELLS), 4)
        self.cells = cells + [CELLS - 1 - cell for cell in cells]
        self.amount = chance.randint(1, 1000)
        self.repeats = chance.choice([1, 1, 1, 4096])  # enough to need a worker

    def index(self) -> bytes:
        return array("q", self.cells).tobytes() * self.repeats

    def call(self, **fields: Any) -> dict[str, Any]:
        index = {"dtype": "int64", "data": self.cells * min(self.repeats, 512)}
        amount = self.amount * self.repeats // min(self.repeats, 512)
        fixed = {"self": "sums", "dim": 0, "reduce": "add", "inplace": True}
        return fixed | {"index": index, "src": amount} | fields

    def enter(self, ledger: Counter[int]) -> None:
        for cell in self.cells:
            ledger[cell] += self.amount * self.repeats


def create_sums(client: Client) -> None:
    client.ask("PUT", "/v1/tensors/sums", {"dtype": "int64", "shape": [CELLS], "fill": 0})


def check_sums(client: Client, ledger: Counter[int]) -> None:
    sums = array("q", client.fetch("GET", "/v1/tensors/sums?format=raw"))
    expected = array("q", bytes(8 * CELLS))
    for cell, amount in ledger.items():
        expected[cell] = amount
    if sums != expected:
        raise AssertionError(f"the sums total {sum(sums)}, but {sum(expected)} was acknowledged")


def resident_mib(server: Server, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def is_sanitized(program: Path) -> bool:
    return any(mark in program.read_bytes() for mark in (b"san.so", b"__sanitizer"))


def check_resident(server: Server, max_memory_mib: int, connections: int) -> str:
    """Holds the peak against the promise in docs/operations.md."""
    if is_sanitized(Path(f"/proc/{server.pid}/exe")):
        return "resident memory is not judged under a sanitizer"
    peak = resident_mib(server, "VmHWM")
    bound = max_memory_mib + 64 + connections * 450 / 1024
    verdict = f"resident memory peaked at {peak:.0f} MiB, and may reach {bound:.0f}"
    require(peak <= bound, verdict)
    return verdict
