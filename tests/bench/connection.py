"""The daemon as a client sees it: HTTP calls on one kept connection."""

import http.client
import json
import re
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from bench.arrays import Array, as_bytes
from bench.call import Call
from bench.timing import Action
from support.daemon import Server

Json = dict[str, Any]

REPLY_BYTES = 4096


class Connection:
    def __init__(self, server: Server, token: str | None = None) -> None:
        self.server = server
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = http.client.HTTPConnection(server.address, timeout=300)
        self.replies: deque[http.client.HTTPResponse] = deque(maxlen=100)  # the latest

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, body: bytes | memoryview | None = None) -> bytes:
        return self._send(method, path, body).read()

    def json(self, method: str, path: str, body: Json | None = None) -> Json:
        text = None if body is None else json.dumps(body).encode()
        reply: Json = json.loads(self.request(method, path, text))
        return reply

    def read_into(self, path: str, buffer: Array) -> Array:
        """A GET that allocates nothing. Returns the part of the bytes that it filled."""
        response = self._send("GET", path, None)
        size = response.readinto(buffer.data)
        if response.read():
            raise RuntimeError(f"GET {path}: the reply is longer than {size} bytes")
        return buffer[:size]

    def put(self, name: str, array: Array) -> None:
        shape = ",".join(map(str, array.shape))
        path = f"/v1/tensors/{name}?dtype={array.dtype.name}&shape={shape}"
        self.request("PUT", path, as_bytes(array).data)

    def fill(self, name: str, dtype: str, shape: tuple[int, ...], value: int = 0) -> None:
        fill = [value, 0] if dtype.startswith("complex") else value
        self.json("PUT", f"/v1/tensors/{name}", {"dtype": dtype, "shape": shape, "fill": fill})

    def get_bytes(self, name: str) -> Array:
        return np.frombuffer(self.request("GET", f"/v1/tensors/{name}?format=raw"), np.uint8)

    def delete(self, *names: str) -> None:
        for name in names:
            self.request("DELETE", f"/v1/tensors/{name}")

    def kernel_seconds(self) -> float:
        """The least time that the daemon says a recent run took, without the round trip."""
        timings = " ".join(reply.getheader("Server-Timing", "") for reply in self.replies)
        return min(float(ms) for ms in re.findall(r"kernel;dur=([\d.]+)", timings)) / 1000

    def _send(
        self, method: str, path: str, body: bytes | memoryview | None
    ) -> http.client.HTTPResponse:
        self._http.request(method, path, body, self._headers)
        response = self._http.getresponse()
        self.replies.append(response)
        if response.status >= http.client.MULTIPLE_CHOICES:
            raise RuntimeError(f"{method} {path}: {response.status} {response.read()!r}")
        return response


class StoredCall:
    """A call whose operands are on the daemon, under names that start with `prefix`.

    If `transposed`, it describes the same memory with every operand's axes reversed. Rows are then
    columns, which Scatter and Gather name by an index that is broadcast over the first axis.
    """

    def __init__(self, connection: Connection, call: Call, prefix: str, transposed: bool) -> None:
        self._connection = connection
        self._call = call
        self.names = [f"{prefix}.{role}" for role in ("target", "index", "data")]
        request = self._store(*self.names)
        self._path = f"/v1/ops/{call.op}"
        if transposed:
            request, self._path = self._transposed(*self.names), self._path.removesuffix("Nd")
        self._body = json.dumps(request).encode()
        self.plan = connection.json(
            "POST", f"{self._path}/workspace-size", request | {"repeatable": True}
        )
        connection.replies.clear()

    def one_shot(self) -> None:
        self._connection.request("POST", self._path, self._body)

    @contextmanager
    def from_bare_socket(self) -> Iterator[Action]:
        """`one_shot` with ready-made bytes, which leaves out the cost of Python's HTTP client."""
        host, _, port = self._connection.server.address.rpartition(":")
        head = f"POST {self._path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(self._body)}"
        request = head.encode() + b"\r\n\r\n" + self._body
        with socket.create_connection((host, int(port))) as connection:

            def call() -> None:
                connection.sendall(request)
                reply = connection.recv(REPLY_BYTES)
                while reply and not reply.rstrip().endswith(b"}"):
                    reply += connection.recv(REPLY_BYTES)
                if not reply.startswith(b"HTTP/1.1 20"):
                    raise RuntimeError(f"POST {self._path}: {reply!r}")

            yield call

    def repeated(self) -> None:
        self._connection.request("POST", f"/v1/executors/{self.plan['executor']}/execute")

    def kernel_seconds(self) -> float:
        return self._connection.kernel_seconds()

    def result(self) -> Array:
        """Its bytes."""
        return self._connection.get_bytes(self._output)

    def reset(self) -> None:
        """Undoes earlier runs without touching the index."""
        if self._call.inplace:
            self._connection.put(self._output, self._call.target)
        else:
            output = self.plan["output"]
            self._connection.fill(self._output, output["dtype"], output["shape"])

    def _store(self, target: str, index: str, data: str) -> Json:
        call = self._call
        self._connection.put(target, call.target)
        self._connection.put(index, call.stored_index)
        view = index if call.stored_index.shape == call.index.shape else _view(index, call.index)

        request: Json = {"input": target, "indices": view}
        if call.dim is not None:
            request = {"self": target, "index": view, "dim": call.dim}
        if call.updates is None:
            self._output = data
        else:
            self._connection.put(data, call.updates)
            request |= {"updates" if call.dim is None else "src": data, "reduce": call.reduce}
            self._output = f"{target}.out" if call.copies else target
        if call.copies:
            self.names.append(self._output)
        return request | ({"inplace": True} if call.inplace else {"out": self._output})

    def _transposed(self, target: str, index: str, data: str) -> Json:
        call, moved = self._call, np.empty(self._call.moved_shape, np.uint8)
        request = {
            "self": _view(target, call.target.T),
            "index": _view(index, np.broadcast_to(call.index, moved.shape).T),
            "dim": moved.ndim - 1 - (call.dim or 0),
        }
        if call.updates is not None:
            return request | {"src": _view(data, moved.T), "reduce": call.reduce, "inplace": True}
        self._connection.fill(data, call.target.dtype.name, moved.shape)
        return request | {"out": _view(data, moved.T)}


def _view(name: str, like: Array) -> Json:
    strides = [step // like.itemsize for step in like.strides]
    return {"tensor": name, "shape": like.shape, "strides": strides}


@contextmanager
def stored(
    server: Server, call: Call, prefix: str = "bench", *, transposed: bool = False
) -> Iterator[StoredCall]:
    """Uploads the operands and deletes them afterwards. The call must be run at least once."""
    with closing(Connection(server)) as connection:
        on_daemon = StoredCall(connection, call, prefix, transposed)
        yield on_daemon
        connection.request("DELETE", f"/v1/executors/{on_daemon.plan['executor']}")
        connection.delete(*on_daemon.names)
