"""Request bodies: JSON, and after it the bytes of the arrays that it names."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from scatterd._arrays import (
    Array,
    Selection,
    broadcast_strides,
    name_of,
    unbroadcast,
    wire_bytes,
)
from scatterd._connection import SMALL_PART, Body, Part
from scatterd._errors import invalid
from scatterd._reply import JSON_LENGTH, Json
from scatterd._transport import Request

ALIGNMENT = 64  # lets the daemon use an operand where it lies
ARRAY_TYPES = (np.ndarray, Selection)
UNKNOWN_ETAG = "unknown"


def route(*segments: str, **query: object) -> str:
    """route("tensors", "x", format="raw", ttl=None) is /v1/tensors/x?format=raw."""
    path = "/".join(quote(segment, safe="") for segment in ("v1", *segments))
    given = {name: value for name, value in query.items() if value is not None}
    return f"/{path}?{urlencode(given, quote_via=quote)}" if given else f"/{path}"


@lru_cache(maxsize=256)
def call_route(op: str, stores: bool) -> str:
    return route("ops", op, format=None if stores else "raw")


def _checked_etag(field: str, etag: str) -> str:
    if etag == UNKNOWN_ETAG:
        way = "take a handle from tensor(), after synchronize() if it came from a stream"
        raise invalid(field, f"{field} is from a handle whose ETag is unknown: {way}")
    if not (isinstance(etag, str) and etag.strip() and etag.isascii() and etag.isprintable()):
        raise invalid(field, f"{field} is {etag!r}, but must be an ETag, as one line of ASCII")
    return etag


def conditions(if_match: str | None, if_none_match: str | None = None) -> dict[str, str]:
    given = {"If-Match": if_match, "If-None-Match": if_none_match}
    return {name: _checked_etag(name, etag) for name, etag in given.items() if etag is not None}


def number(value: Any) -> Any:
    """A Python or NumPy number as the daemon reads it."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, complex):
        return [number(value.real), number(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # "NaN", "Infinity" or "-Infinity"
    return value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise invalid(None, f"{value!r} cannot be sent as JSON")


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain)


def json_bytes(document: Mapping[str, Any]) -> bytes:
    return _ENCODER.encode(document).encode()


class _Frame:
    """Collects the arrays of one call or of many, each without the repeats of a broadcast."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._size = 0

    def keep(self, padding: int, array: Array | Selection) -> None:
        self.parts += bytes(padding), array

    def _make_room(self, array: Array | Selection, size: int) -> tuple[int, Json]:
        """Gives the padding before the array's `size` bytes, and the operand that names them."""
        padding = -self._size % ALIGNMENT
        start = self._size + padding
        self._size = start + size
        return padding, {"dtype": name_of(array.dtype), "shape": array.shape, "bytes_at": start}

    def place(self, fields: Json) -> Json:
        """Replaces each array among the fields by where it lies."""
        for name, array in fields.items():
            if not isinstance(array, ARRAY_TYPES):
                continue
            sent = unbroadcast(array) if isinstance(array, np.ndarray) and array.size else array
            padding, fields[name] = self._make_room(array, sent.nbytes)
            if sent is not array and sent.shape != array.shape:
                fields[name]["strides"] = broadcast_strides(sent.shape)
            self.keep(padding, sent)
        return fields


def _framed(target: str, document: Json, binary: Body) -> Request:
    text = json_bytes(document)
    if not binary:
        return Request("POST", target, [text], {"Content-Type": "application/json"})
    text += b" " * (-len(text) % ALIGNMENT)
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(text))}
    return Request("POST", target, [text, *binary], headers)


def call_request(target: str, fields: Mapping[str, Any]) -> Request:
    frame = _Frame()
    return _framed(target, frame.place(dict(fields)), frame.parts)


class BatchBody(_Frame):
    """The calls of a batch for one daemon. Arrays are copied, as they are sent only later."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Json] = []
        self._bytes = bytearray()  # which come after `parts`

    def keep(self, padding: int, array: Array | Selection) -> None:
        self._bytes += bytes(padding)
        self._bytes += wire_bytes(array)

    def _end_part(self) -> None:
        self.parts.append(np.frombuffer(self._bytes, np.uint8))
        self._bytes = bytearray()

    def add(self, call: Json) -> None:
        self._calls.append(self.place(call))

    def add_lent(self, call: Json, arrays: Mapping[str, Array | None]) -> None:
        """The arrays are contiguous, in the machine's byte order, and stay as they are."""
        for name, array in arrays.items():
            if array is None:
                continue
            padding, call[name] = self._make_room(array, array.nbytes)
            self._bytes += bytes(padding)
            if array.nbytes <= SMALL_PART:
                self._bytes += array.tobytes()
            else:
                self._end_part()
                self.parts.append(array)
        self._calls.append(call)

    def request(self, writes: bool) -> Request:
        self._end_part()
        target = "/v1/batch" if writes else "/v1/batch?format=raw"
        request = _framed(target, {"calls": self._calls}, self.parts)
        return request.keyed() if writes else request
