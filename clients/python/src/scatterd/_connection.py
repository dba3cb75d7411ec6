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
from functools import lru_cache
from http import HTTPStatus
from io import FileIO

import numpy as np
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url, wait_for_read

from scatterd._arrays import (
    PIECE_BYTES,
    Array,
    DType,
    Selection,
    Shape,
    dtype_of,
    memory_of,
    read_pieces,
    small_bytes,
    write_pieces,
)
from scatterd._errors import Error, invalid
from scatterd._http import Headers, Response, request_head

CONNECT_SECONDS = 10.0
REUSE_SECONDS = 20  # less than a daemon's idle time-out, so that it does not close under a request
SMALL_PART = 64 << 10

NETWORK_ERRORS = (OSError, HTTPError, http.client.HTTPException)

Part = bytes | Array | Selection
Body = Sequence[Part]
Destination = Array | FileIO | None


@dataclass
class Reply:
    status: int
    headers: Headers
    text: bytes = b""
    array: Array | None = None  # the body of a raw tensor


class _UnixConnection(HTTPConnection):
    path = ""

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(CONNECT_SECONDS)
        self.sock.connect(self.path)


class _Line:
    """An open connection. urllib3 only makes it."""

    def __init__(self, opened: HTTPConnection, timeout: float | None) -> None:
        try:
            opened.connect()
        except BaseException:
            opened.close()
            raise
        self.sock: socket.socket = opened.sock
        self.sock.settimeout(timeout)
        self.reader = self.sock.makefile("rb")
        self.idle_since = 0.0

    def is_usable(self) -> bool:
        """An idle connection becomes readable when its peer closes it."""
        is_recent = time.monotonic() - self.idle_since < REUSE_SECONDS
        return is_recent and not wait_for_read(self.sock, timeout=0)

    def close(self) -> None:
        self.reader.close()
        self.sock.close()


def size_of(part: Part) -> int:
    return len(part) if isinstance(part, bytes) else part.nbytes


def _pieces(message: Body) -> Iterator[bytes | memoryview]:
    """What to pass to each write. Small parts are joined, since each write may wake the daemon."""
    joined = b""
    for part in message:
        if size_of(part) <= SMALL_PART:
            joined += part if isinstance(part, bytes) else small_bytes(part)
            continue
        yield joined
        joined = b""
        if isinstance(part, bytes):
            yield part
        else:
            yield from part.pieces() if isinstance(part, Selection) else read_pieces(part)
    yield joined


def _write(sock: socket.socket, message: Body, size: int, commit: Callable[[], None]) -> None:
    for piece in filter(len, _pieces(message)):
        size -= len(piece)
        if size == 0:
            commit()
        sock.sendall(piece)


@lru_cache(maxsize=256)
def _layout(dtype: str, shape: str) -> tuple[DType, Shape]:
    return dtype_of(dtype), tuple(int(size) for size in shape.split(",") if size)


def _destination(response: Response, dtype_name: str, into: Array | None) -> Array:
    headers = response.headers
    if into is not None and response.status == HTTPStatus.PARTIAL_CONTENT:
        if response.length != into.nbytes:
            raise invalid("size", f"the range has only {headers['Content-Range']} in the tensor")
        return into
    dtype, shape = _layout(dtype_name, headers["Scatterd-Shape"])
    if into is None:
        return np.empty(shape, dtype)
    if (into.dtype.name, into.shape) != (dtype.name, shape):
        given = f"{into.dtype.name} {into.shape}"
        raise invalid("out", f"out is {given}, but the tensor is {dtype.name} {shape}")
    return into


def _copy_body(response: Response, file: FileIO) -> None:
    file.truncate(file.seek(0))  # an earlier attempt may have left a part
    while piece := memoryview(response.read(PIECE_BYTES)):
        try:
            while piece:
                piece = piece[file.write(piece) :]
        except OSError as error:  # which must not pass for a broken connection
            raise Error(f"cannot write {file.name}: {error}") from error


def _read_reply(response: Response, into: Destination) -> Reply:
    reply = Reply(response.status, response.headers)
    if isinstance(into, FileIO):
        if response.status == HTTPStatus.OK:
            _copy_body(response, into)
    elif dtype_name := response.headers["Scatterd-Dtype"]:
        reply.array = _destination(response, dtype_name, into)
        for buffer in [memory_of(reply.array)] if into is None else write_pieces(reply.array):
            response.fill(buffer)
    while piece := response.read(PIECE_BYTES):
        reply.text += piece
    return reply


def _close_all(idle: deque[_Line]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop().close()


class Connections:
    """A pool without locks, so that it is safe in threads and across a fork."""

    def __init__(self, url: str, ca_file: str | None, timeout: float | None) -> None:
        self._url, self._ca_file, self._timeout = url, ca_file, timeout
        self._idle: deque[_Line] = deque()
        self._pid = os.getpid()
        self._prefix, self._authority = "", "localhost"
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
        size = sum(map(size_of, body))
        own = {"Host": self._authority, "Accept-Encoding": "identity", **headers}
        if method != "GET":
            own["Content-Length"] = str(size)
        head = request_head(method, self._prefix + target, own)
        line = self._take()
        try:
            # The daemon refuses a large body without waiting for it, and its reason can be read.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                _write(line.sock, [head, *body], len(head) + size, commit)
            response = Response(line.reader)
            reply = _read_reply(response, into)
        except BaseException:
            line.close()
            raise
        if response.closes:
            line.close()
        else:
            line.idle_since = time.monotonic()
            self._idle.append(line)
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
        self._prefix, self._authority = (parts.path or "").rstrip("/"), parts.netloc or ""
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

    def _take(self) -> _Line:
        if self._pid != os.getpid():  # after a fork: close our copies of the parent's sockets
            self.close()
            self._pid = os.getpid()
        while True:
            try:
                line = self._idle.pop()
            except IndexError:
                break
            if line.is_usable():
                return line
            line.close()
        return _Line(self._new(), self._timeout)
