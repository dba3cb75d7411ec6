"""Connections to one address, and one exchange on one of them. Nothing here sends twice.

urllib3 connects and decodes. Replies are parsed by http.client, as urllib3's are, but without its
wrapper, which copies every body and costs as much as a small call.
"""

import http.client
import os
import socket
import ssl
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from scatterd._arrays import Array, Selection, read_pieces, small_bytes
from scatterd._errors import Error, Transient, invalid
from scatterd._reply import Destination, Reply, read_reply

CONNECT_SECONDS = 10.0
REUSE_SECONDS = 20  # less than a daemon's idle time-out, so that it does not close under a request
SMALL_PART = 64 << 10

NETWORK_ERRORS = (OSError, HTTPError, http.client.HTTPException)

Part = bytes | Array | Selection
Body = Sequence[Part]
Idle = tuple[HTTPConnection, float]  # and when it was last used


class _UnixConnection(HTTPConnection):
    path = ""

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(CONNECT_SECONDS)
        self.sock.connect(self.path)


def failure_of(url: str, cause: BaseException) -> Error | Transient:
    """What one of the NETWORK_ERRORS means."""
    if isinstance(cause, ssl.SSLCertVerificationError):
        hint = "name its authority in ca_file or SCATTERD_CA_FILE"
        return Error(f"cannot trust {url}: {cause.verify_message} ({hint})")
    reason = cause.__cause__ or cause  # urllib3 wraps the system's clearer message
    return Transient(Error(f"no answer came from {url}: {reason}"))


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


def _write(sock: socket.socket, message: Body, commit: Callable[[], None]) -> None:
    left = sum(map(size_of, message))
    for piece in filter(len, _pieces(message)):
        left -= len(piece)
        if left == 0:
            commit()
        sock.sendall(piece)


def _begin(response: http.client.HTTPResponse) -> None:
    response.begin()
    while response.status < 200:  # of the interim replies, http.client skips only 100
        response.headers = None  # type: ignore[assignment]
        response.begin()


def _close_all(idle: deque[Idle]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop()[0].close()


class Connections:
    """A pool without locks, so that it is safe in threads and across a fork."""

    def __init__(self, url: str, ca_file: str | None, timeout: float | None) -> None:
        self.url, self.ca_file, self.timeout = url, ca_file, timeout
        self._idle: deque[Idle] = deque()
        self._pid = os.getpid()
        self._prefix, self._authority = "", "localhost"
        self._tls: ssl.SSLContext | None = None
        weakref.finalize(self, _close_all, self._idle)
        if not url.startswith("unix:"):
            self._parse()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.url, self.ca_file, self.timeout)

    def with_timeout(self, timeout: float) -> "Connections":
        """Another pool, without the cost of reading the authorities again. Close it after use."""
        other = object.__new__(Connections)
        vars(other).update(vars(self), timeout=timeout, _idle=deque())
        return other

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
        await_reply: Callable[[socket.socket], None] | None = None,
    ) -> Reply:
        """Calls `commit` just before the last bytes go: from then on it may take effect."""
        message: Body = [self._head(method, target, headers, sum(map(size_of, body))), *body]
        connection = self._take()
        try:
            # The daemon refuses a large body without waiting for it, and its reason can be read.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                _write(connection.sock, message, commit)
            if await_reply:
                await_reply(connection.sock)
            with http.client.HTTPResponse(connection.sock, method=method) as response:
                _begin(response)
                reply = read_reply(response, into)
                is_reusable = response.isclosed() and not response.will_close
        except BaseException:
            connection.close()
            raise
        if is_reusable:
            self._idle.append((connection, time.monotonic()))
        else:
            connection.close()
        return reply

    def _head(self, method: str, target: str, headers: Mapping[str, str], size: int) -> bytes:
        """The library would write it apart from the body, and so wake the daemon twice."""
        own = {"Host": self._authority, "Accept-Encoding": "identity", **headers}
        if method != "GET":
            own["Content-Length"] = str(size)
        lines = [f"{name}: {value}" for name, value in own.items()]
        assert all(map(str.isprintable, lines))
        return "\r\n".join([f"{method} {self._prefix}{target} HTTP/1.1", *lines, "\r\n"]).encode()

    def _parse(self) -> None:
        try:
            parts = parse_url(self.url)
        except ValueError:
            parts = parse_url("")
        self._host = (parts.host or "").strip("[]")
        # Without a port, http.client would take the end of an IPv6 address for one.
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        if parts.scheme not in ("http", "https") or not self._host or parts.query or parts.auth:
            forms = "http://HOST:PORT, https://HOST:PORT or unix:PATH"
            raise invalid("url", f"the URL is {self.url!r}, but must be {forms}")
        self._prefix, self._authority = (parts.path or "").rstrip("/"), parts.netloc or ""
        if parts.scheme == "https":
            try:
                self._tls = ssl.create_default_context(cafile=self.ca_file)
            except OSError as error:
                raise invalid("ca_file", f"cannot use {self.ca_file}: {error}") from None

    def _new(self) -> HTTPConnection:
        if self.url.startswith("unix:"):
            connection = _UnixConnection("localhost")
            connection.path = self.url.removeprefix("unix:")
            return connection
        timeout = min(self.timeout or CONNECT_SECONDS, CONNECT_SECONDS)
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
        connection = self._new()
        try:
            connection.connect()
            connection.sock.settimeout(self.timeout)
        except BaseException:
            connection.close()
            raise
        return connection
