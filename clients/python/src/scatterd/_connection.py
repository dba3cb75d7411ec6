"""Connections to one address, and one exchange on one of them. Nothing here sends twice."""

import http.client
import os
import socket
import ssl
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from io import FileIO

import numpy as np
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from scatterd._arrays import PIECE_BYTES, Array, Selection, dtype_of, read_pieces, write_pieces
from scatterd._errors import Error, invalid

CONNECT_SECONDS = 10.0
REUSE_SECONDS = 20  # less than a daemon's idle time-out, so that it does not close under a request
SMALL_BODY = 32 << 10  # joined, to be sent in one write

NETWORK_ERRORS = (OSError, HTTPError, http.client.HTTPException)

Part = bytes | Array | Selection
Body = Sequence[Part]
Destination = Array | FileIO | None


@dataclass
class Reply:
    status: int
    headers: Message
    text: bytes = b""
    array: Array | None = None  # the body of a raw tensor


class _UnixConnection(HTTPConnection):
    path = ""

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(CONNECT_SECONDS)
        self.sock.connect(self.path)


def size_of(part: Part) -> int:
    return len(part) if isinstance(part, bytes) else part.nbytes


def _pieces(body: Body) -> Iterator[bytes | memoryview]:
    for part in body:
        if isinstance(part, bytes):
            yield part
        else:
            yield from part.pieces() if isinstance(part, Selection) else read_pieces(part)


def _write_body(sock: socket.socket, body: Body, size: int, commit: Callable[[], None]) -> None:
    for piece in [b"".join(_pieces(body))] if size <= SMALL_BODY else _pieces(body):
        size -= len(piece)
        if size == 0 and piece:
            commit()
        sock.sendall(piece)


def _destination(response: http.client.HTTPResponse, into: Array | None) -> Array:
    headers = response.headers
    if response.status == http.client.PARTIAL_CONTENT:
        assert into is not None
        if response.length != into.nbytes:
            raise invalid("size", f"the range has only {headers['Content-Range']} in the tensor")
        return into
    dtype = dtype_of(headers["Scatterd-Dtype"])
    shape = tuple(int(size) for size in headers.get("Scatterd-Shape", "").split(",") if size)
    if into is None:
        return np.empty(shape, dtype)
    if (into.dtype.name, into.shape) != (dtype.name, shape):
        given = f"{into.dtype.name} {into.shape}"
        raise invalid("out", f"out is {given}, but the tensor is {dtype.name} {shape}")
    return into


def _copy_body(response: http.client.HTTPResponse, file: FileIO) -> None:
    file.truncate(file.seek(0))  # an earlier attempt may have left a part
    while piece := memoryview(response.read(PIECE_BYTES)):
        try:
            while piece:
                piece = piece[file.write(piece) :]
        except OSError as error:  # which must not pass for a broken connection
            raise Error(f"cannot write {file.name}: {error}") from error
    if response.length:
        raise http.client.HTTPException("the reply was cut short")


def _read_reply(response: http.client.HTTPResponse, into: Destination) -> Reply:
    reply = Reply(response.status, response.headers)
    if isinstance(into, FileIO):
        if response.status == http.client.OK:
            _copy_body(response, into)
    elif "Scatterd-Dtype" in response.headers:
        reply.array = _destination(response, into)
        for buffer in write_pieces(reply.array):
            if response.readinto(buffer) != len(buffer):
                raise http.client.HTTPException("the reply was cut short")
    reply.text = response.read()
    return reply


def _close_all(idle: deque[tuple[HTTPConnection, float]]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop()[0].close()


class Connections:
    """A pool without locks, so that it is safe in threads and across a fork."""

    def __init__(self, url: str, ca_file: str | None, timeout: float | None) -> None:
        self._url, self._ca_file, self._timeout = url, ca_file, timeout
        self._idle: deque[tuple[HTTPConnection, float]] = deque()
        self._pid = os.getpid()
        self._prefix = ""
        self._tls: ssl.SSLContext | None = None
        weakref.finalize(self, _close_all, self._idle)
        if not url.startswith("unix:"):
            self._parse()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._url, self._ca_file, self._timeout)

    def close(self) -> None:
        _close_all(self._idle)

    def exchange(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body,
        into: Destination,
        commit: Callable[[], None],
    ) -> Reply:
        """Calls `commit` just before the last bytes go: from then on it may take effect."""
        connection = self._take()
        try:
            self._write(connection, method, target, headers, body, commit)
            # Unlike urllib3's own response, this one reads straight into an array.
            with http.client.HTTPConnection.getresponse(connection) as response:
                reply = _read_reply(response, into)
        except BaseException:
            connection.close()
            raise
        self._idle.append((connection, time.monotonic()))
        return reply

    def _parse(self) -> None:
        try:
            parts = parse_url(self._url)
        except ValueError:
            parts = parse_url("")
        self._host = (parts.host or "").strip("[]")
        # Without a port, http.client would take the end of an IPv6 address for one.
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        if parts.scheme not in ("http", "https") or not self._host or parts.query or parts.auth:
            forms = "http://HOST:PORT, https://HOST:PORT or unix:PATH"
            raise invalid("url", f"the URL is {self._url!r}, but must be {forms}")
        self._prefix = (parts.path or "").rstrip("/")
        if parts.scheme == "https":
            try:
                self._tls = ssl.create_default_context(cafile=self._ca_file)
            except OSError as error:
                raise invalid("ca_file", f"cannot use {self._ca_file}: {error}") from None

    def _new(self) -> HTTPConnection:
        if self._url.startswith("unix:"):
            connection = _UnixConnection("localhost")
            connection.path = self._url.removeprefix("unix:")
            return connection
        timeout = min(self._timeout or CONNECT_SECONDS, CONNECT_SECONDS)
        if self._tls:
            return HTTPSConnection(self._host, self._port, timeout=timeout, ssl_context=self._tls)
        return HTTPConnection(self._host, self._port, timeout=timeout)

    def _take(self) -> HTTPConnection:
        if self._pid != os.getpid():  # after a fork: close our copies of the parent's sockets
            self.close()
            self._pid = os.getpid()
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < REUSE_SECONDS and connection.is_connected:
                    return connection
                connection.close()
        return self._new()

    def _write(
        self,
        connection: HTTPConnection,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body,
        commit: Callable[[], None],
    ) -> None:
        if connection.sock is None:
            connection.connect()
        sock: socket.socket = connection.sock
        sock.settimeout(self._timeout)
        size = sum(map(size_of, body))
        connection.putrequest(method, self._prefix + target)
        for name, value in headers.items():
            connection.putheader(name, value)
        if method != "GET":
            connection.putheader("Content-Length", str(size))
        if size == 0:
            commit()
        # The daemon refuses a large body without waiting for it, and its reason can still be read.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            connection.endheaders()
            if size:
                _write_body(sock, body, size, commit)
