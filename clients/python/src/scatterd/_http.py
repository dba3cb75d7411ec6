"""HTTP/1.1 messages. The standard library spends longer on a head than the daemon on a call."""

import re
from collections.abc import Mapping
from io import BufferedReader

from scatterd._errors import invalid

LONGEST_LINE = 64 << 10
MOST_HEADERS = 100
WITHOUT_BODY = (204, 304)

_STATUS_LINE = re.compile(rb"HTTP/1\.([01]) (\d{3})[ \r\n]")
_CHUNK_LINE = re.compile(rb"([0-9a-fA-F]{1,15})[;\s]")


class ProtocolError(OSError):
    """What came is not a whole HTTP reply."""


def request_head(method: str, target: str, headers: Mapping[str, object]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1"]
    for name, value in headers.items():
        line = f"{name}: {value}"
        if not (line.isascii() and line.isprintable()):
            raise invalid(None, f"{name} is {value!r}, but must be one line of ASCII")
        lines.append(line)
    return "\r\n".join([*lines, "\r\n"]).encode()


class Headers:
    """Names match in any case, and one that is absent gives an empty string."""

    __slots__ = ("_values",)

    def __init__(self, reader: BufferedReader) -> None:
        self._values: dict[bytes, bytes] = {}
        for _ in range(MOST_HEADERS):
            line = reader.readline(LONGEST_LINE)
            if line in (b"\r\n", b"\n"):
                return
            if not line.endswith(b"\n"):
                raise ProtocolError("the reply's head was cut short")
            name, _colon, value = line.partition(b":")
            self._values[name.lower()] = value
        raise ProtocolError("the reply has too many headers")

    def __getitem__(self, name: str) -> str:
        return self._values.get(name.lower().encode(), b"").strip().decode("latin-1")


class Response:
    """Reads the head at once, and the body on demand.

    Attributes:
        length: The bytes of the body, or None if the head does not say.
        closes: The connection cannot take another request.
    """

    def __init__(self, reader: BufferedReader) -> None:
        self._reader = reader
        self.status = 0
        while self.status < 200:  # an interim reply has nothing for us
            line = reader.readline(LONGEST_LINE)
            if not (start := _STATUS_LINE.match(line)):
                raise ProtocolError(f"it said {line[:80]!r}" if line else "it hung up")
            self.status, self.headers = int(start[2]), Headers(reader)
            is_old = start[1] == b"0"

        self._in_chunks = self.headers["Transfer-Encoding"].lower() == "chunked"
        stated = "0" if self.status in WITHOUT_BODY else self.headers["Content-Length"]
        self.length = int(stated) if stated.isdecimal() and not self._in_chunks else None
        self._until_closed = self.length is None and not self._in_chunks
        self._left = self.length or 0  # of the body, or of its current chunk
        is_last = is_old or "close" in self.headers["Connection"].lower()
        self.closes = is_last or self._until_closed

    def _next_chunk(self) -> None:
        line = self._reader.readline(LONGEST_LINE)
        if line == b"\r\n":  # which ends the chunk before
            line = self._reader.readline(LONGEST_LINE)
        if not (size := _CHUNK_LINE.match(line)):
            raise ProtocolError("the reply was cut short")
        self._left = int(size[1], 16)
        if self._left == 0:
            self._in_chunks = False
            Headers(self._reader)  # the trailers

    def _available(self, wanted: int) -> int:
        """How many of the wanted bytes come next, which is 0 at the end of the body."""
        if self._in_chunks and self._left == 0:
            self._next_chunk()
        return wanted if self._until_closed else min(wanted, self._left)

    def _took(self, got: int, expected: int) -> None:
        if got < expected and not self._until_closed:
            raise ProtocolError("the reply was cut short")
        self._left -= got

    def read(self, most: int) -> bytes:
        """The next bytes of the body, or none at its end."""
        size = self._available(most)
        piece = self._reader.read(size)
        self._took(len(piece), size)
        return piece

    def fill(self, buffer: memoryview) -> None:
        """Reads just enough of the body for the buffer, straight into it."""
        while buffer:
            size = self._available(len(buffer))
            got = self._reader.readinto(buffer[:size])
            self._took(got, size)
            if got == 0:
                raise ProtocolError("the reply was cut short")
            buffer = buffer[got:]
