"""Daemons that can be killed and started again, and a proxy that breaks connections."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import scatterd
from support.daemon import READY, clean_environment

PROGRAM = Path(os.environ["SCATTERD_BIN"])
ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "clients/python/examples"
PLUGINS = PROGRAM.parents[1] / "tests/clients/plugins"
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
]
FLOAT8_DTYPES = ["float8_e4m3fn", "float8_e5m2"]  # which take no arithmetic


def random_array(rng, shape, dtype):
    values = rng.uniform(0, 2, shape)
    kind = np.dtype(dtype).kind
    if kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(
        {"b": values > 1, "i": values * 50, "u": values * 50}.get(kind, values), dtype
    )


def assert_same(actual, expected, dtype=None):
    expected = np.asarray(expected, dtype)
    assert type(actual) is np.ndarray
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"{actual} != {expected}"


@contextmanager
def refused(match, **attributes):
    with pytest.raises(scatterd.Error, match=match) as caught:
        yield caught
    assert {name: getattr(caught.value, name) for name in attributes} == attributes


def wait_for(condition):
    """Gives its first true value."""
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


class Node:
    """A daemon on a Unix socket, an address that nobody else can take while it is down."""

    def __init__(self, folder, *flags):
        self.path = f"{folder}/socket"
        self.url = f"unix:{self.path}"
        self._flags = ["--listen", self.url, "--workers", "2", "--snapshot-interval", "0", *flags]
        self.start()

    def start(self):
        self._process = subprocess.Popen(
            [PROGRAM, *self._flags], stdout=subprocess.PIPE, env=clean_environment(), text=True
        )
        with self._process.stdout as output:
            assert output.readline().startswith(READY)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def pause(self):
        """As if it were cut off: nothing is refused, and nothing is answered."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)

    def wipe(self):
        shutil.rmtree(Path(self.path).with_name("data"))

    def restart(self):
        self.kill()
        self.start()

    def stop(self):
        if self._process.poll() is None:
            self._process.terminate()
            assert self._process.wait() == 0


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    size: int


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.seen.append(Seen(self.command, self.path, self.headers, len(body)))
        fault, then = None, None
        if proxy.faults and f"{self.command} {self.path}".startswith(proxy.faults[0][0]):
            _, fault, then = proxy.faults.popleft()
        self.close_connection = fault is not None
        if fault == "lose request":
            return
        status, headers, body = self.forward(body)
        if then:
            then()
        if fault == "stall":
            self.rfile.read()
        if fault in ("lose reply", "stall"):
            return
        if fault == "gateway":
            status, headers, body = 502, [("Content-Length", "3")], b"Bad"
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut reply" else body)

    def forward(self, body):
        with closing(http.client.HTTPConnection("localhost")) as upstream:
            upstream.sock = socket.socket(socket.AF_UNIX)
            upstream.sock.connect(self.server.node.path)
            upstream.request(self.command, self.path, body or None, dict(self.headers))
            reply = upstream.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay


class Proxy(ThreadingHTTPServer):
    def __init__(self, node):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.node = node
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.faults = deque()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fail(self, start, fault, then=None):
        """Breaks the next request whose line has this start. `then` runs once it took effect."""
        self.faults.append((start, fault, then))

    def sent(self, start):
        return [seen for seen in self.seen if f"{seen.method} {seen.path}".startswith(start)]

    def stop(self):
        self.shutdown()
        self.server_close()
