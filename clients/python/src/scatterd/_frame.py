"""Request bodies: JSON, and after it the bytes of the arrays that it names."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from scatterd._arrays import Array, Selection, Shape, broadcast_strides, name_of, unbroadcast
from scatterd._connection import Part, size_of
from scatterd._errors import invalid
from scatterd._transport import Json, Request

ALIGNMENT = 64  # lets the daemon use an operand where it lies
ARRAY_TYPES = (np.ndarray, Selection)


def route(*segments: str, **query: object) -> str:
    """route("tensors", "x", format="raw", ttl=None) is /v1/tensors/x?format=raw."""
    path = "/".join(quote(segment, safe="") for segment in ("v1", *segments))
    given = {name: value for name, value in query.items() if value is not None}
    return f"/{path}?{urlencode(given, quote_via=quote)}" if given else f"/{path}"


@lru_cache(maxsize=256)
def call_route(op: str, stores: bool) -> str:
    return route("ops", op, format=None if stores else "raw")


def conditions(if_match: str | None, if_none_match: str | None = None) -> dict[str, str]:
    given = {"If-Match": if_match, "If-None-Match": if_none_match}
    return {name: etag for name, etag in given.items() if etag is not None}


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


def _describe(array: Array | Selection, sent: Shape, offset: int) -> Json:
    operand = {"dtype": name_of(array.dtype), "shape": array.shape, "bytes_at": offset}
    if sent != array.shape:
        operand["strides"] = broadcast_strides(sent)
    return operand


def call_request(target: str, fields: Mapping[str, Any]) -> Request:
    """Each field that is an array travels as bytes, without the repeats of a broadcast."""
    document = dict(fields)
    binary: list[Part] = []
    for name, array in fields.items():
        if isinstance(array, ARRAY_TYPES):
            offset = sum(map(size_of, binary))
            padding = -offset % ALIGNMENT
            sent = unbroadcast(array) if isinstance(array, np.ndarray) and array.size else array
            document[name] = _describe(array, sent.shape, offset + padding)
            binary += [bytes(padding), sent]
    text = json_bytes(document)
    if not binary:
        return Request("POST", target, [text], {"Content-Type": "application/json"})
    text += b" " * (-len(text) % ALIGNMENT)
    headers = {
        "Content-Type": "application/octet-stream",
        "Inference-Header-Content-Length": str(len(text)),
    }
    return Request("POST", target, [text, *binary], headers)
