"""Moving a large tensor: the speed against a bare socket, and the daemon's peak memory."""

import base64
import json
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bench.arrays import Array, as_bytes, random_values, require_same_bits
from bench.connection import Connection
from bench.context import Context
from bench.report import milliseconds, row, table
from bench.timing import Action, take_turns

MIB = 1 << 20
DIRECTIONS = ("upload", "download")


class Payload:
    """A tensor, encoded ahead of time so that the client's own work is not measured."""

    def __init__(self, bench: Context) -> None:
        count = 256 * MIB // 4 // bench.shrink
        self.tensor = random_values(np.random.default_rng(1), (count,), "float32")
        encoded = base64.b64encode(self.tensor.data)
        self.document = b'{"dtype":"float32","shape":[%d],"data":"%s"}' % (count, encoded)
        self.buffer = np.ones(len(self.document) + 4096, np.uint8)

    def transfers(self, connection: Connection) -> dict[str, Action]:
        path = "/v1/tensors/wire"
        return {
            "raw upload": lambda: connection.put("wire", self.tensor),
            "raw download": lambda: connection.read_into(f"{path}?format=raw", self.buffer),
            "base64 upload": lambda: connection.request("PUT", path, self.document),
            "base64 download": lambda: connection.read_into(path, self.buffer),
        }

    def check(self, connection: Connection) -> None:
        """Each kind of upload comes back whole through the other kind of download."""
        connection.request("PUT", "/v1/tensors/wire", self.document)
        require_same_bits("base64 up, raw down", connection.get_bytes("wire"), self.tensor)
        connection.delete("wire")
        connection.put("wire", self.tensor)
        reply = json.loads(connection.read_into("/v1/tensors/wire", self.buffer).tobytes())
        decoded = np.frombuffer(base64.b64decode(reply["data"]), np.uint8)
        require_same_bits("raw up, base64 down", decoded, self.tensor)


@contextmanager
def bare_socket(data: Array) -> Iterator[Action]:
    """One send and one receive into mapped memory, on a thread each: the kernel's time alone."""
    sink = np.ones_like(data)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
        ThreadPoolExecutor(1) as thread,
    ):

        def transfer() -> None:
            received = thread.submit(receiver.recv_into, sink.data, sink.size, socket.MSG_WAITALL)
            sender.sendall(data.data)
            received.result()

        transfer()
        require_same_bits("the bare socket", sink, data)
        yield transfer


def speed(bench: Context) -> None:
    payload = Payload(bench)
    with (
        bench.daemon() as server,
        closing(Connection(server)) as connection,
        bare_socket(as_bytes(payload.tensor)) as bare,
    ):
        payload.check(connection)
        took = take_turns({"bare socket": bare, **payload.transfers(connection)}, bench.rounds)

    size = payload.tensor.nbytes
    table(f"Moving {size / MIB:g} MiB", "Transfer", "Milliseconds", "GB of tensor a second")
    for name, seconds in took.items():
        row(name, milliseconds(seconds), f"{size / seconds / 1e9:.2f}")


def peak_resident_bytes(pid: int) -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024


def memory(bench: Context) -> None:
    payload = Payload(bench)
    size = payload.tensor.nbytes
    table(f"Peak memory of a new daemon that moves {size / MIB:g} MiB", "Transfer", "MiB")
    for name in (f"{form} {way}" for form in ("raw", "base64") for way in DIRECTIONS):
        with bench.daemon() as server, closing(Connection(server)) as connection:
            if name.endswith("download"):
                connection.fill("wire", "float32", payload.tensor.shape, 1)
            payload.transfers(connection)[name]()
            peak = peak_resident_bytes(server.pid)
        row(name, f"{peak / MIB:.0f}")
