"""Takes the body of a reply to where it is wanted, and refuses one that is not whole.

A gateway may end a cut reply as if it were complete, so each body must also agree with what it says
of itself: a tensor with its shape, and JSON with its grammar.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from io import BufferedIOBase
from typing import Any, cast

import numpy as np
import urllib3

from scatterd._arrays import Array, DType, Shape, dtype_of, memory_of, write_pieces
from scatterd._errors import Error, invalid

JSON_LENGTH = "Inference-Header-Content-Length"
INSTANCE, STORE = "Scatterd-Instance", "Scatterd-Store"
ROLE, TERM, POSITION = "Scatterd-Role", "Scatterd-Term", "Scatterd-Position"

Json = dict[str, Any]
Destination = Array | Callable[[BufferedIOBase], None] | None


@dataclass
class Reply:
    status: int
    headers: dict[str, str]  # by their names in lower case
    text: bytes = b""
    json: Json = field(default_factory=dict)  # of a success
    array: Array | None = None  # the body of a raw tensor
    arrays: list[Array] = field(default_factory=list)  # the outputs of a raw batch

    def header(self, name: str) -> str:
        return self.headers.get(name.lower(), "")

    def number(self, name: str) -> int:
        """0 unless that header has one."""
        text = self.header(name)
        return int(text) if text.isdecimal() else 0


def fill(buffer: memoryview, body: BufferedIOBase) -> None:
    while buffer:
        if not (size := body.readinto(buffer)):
            raise HTTPException("the reply was cut short")
        buffer = buffer[size:]


def _decoded(response: HTTPResponse, headers: dict[str, str]) -> BufferedIOBase:
    """We ask for no compression, but a gateway may apply it all the same."""
    if "transfer-encoding" in headers and not response.chunked:
        raise Error(f"the reply has Transfer-Encoding {headers['transfer-encoding']}")
    coding = headers.get("content-encoding", "identity").lower()
    if coding == "identity":
        return response
    if coding not in urllib3.HTTPResponse.CONTENT_DECODERS:
        raise Error(f"the reply has Content-Encoding {coding}, which urllib3 cannot decode")
    decoder = urllib3.HTTPResponse(response, {"Content-Encoding": coding}, preload_content=False)
    return cast(BufferedIOBase, decoder)


@lru_cache(maxsize=256)
def _layout(dtype: str, shape: str) -> tuple[DType, Shape]:
    return dtype_of(dtype), tuple(int(size) for size in re.findall(r"\d+", shape))


def _array_for(reply: Reply, into: Array | None) -> Array:
    if into is not None and reply.status == HTTPStatus.PARTIAL_CONTENT:
        given = reply.headers.get("content-range", "")
        ends = re.match(r"bytes (\d+)-(\d+)", given)
        if not ends or int(ends[2]) - int(ends[1]) + 1 != into.nbytes:
            raise invalid("size", f"the range has only {given} in the tensor")
        return into
    dtype, shape = _layout(reply.headers["scatterd-dtype"], reply.headers.get("scatterd-shape", ""))
    if into is None:
        return np.empty(shape, dtype)
    if (into.dtype.name, into.shape) != (dtype.name, shape):
        given = f"{into.dtype.name} {into.shape}"
        raise invalid("out", f"out is {given}, but the tensor is {dtype.name} {shape}")
    return into


def _read_text(reply: Reply, body: BufferedIOBase) -> None:
    reply.text = body.read()
    is_text = reply.headers.get("content-type", "").startswith("text/")
    if reply.status < 300 and reply.status != HTTPStatus.NO_CONTENT and not is_text:
        try:
            reply.json = json.loads(reply.text)
        except ValueError:
            raise HTTPException(f"{reply.text[:80]!r} was cut short, or is not JSON") from None


_named_dtype = lru_cache(maxsize=256)(dtype_of)


def _read_outputs(reply: Reply, body: BufferedIOBase) -> None:
    """The arrays are views of one block of memory."""
    try:
        text = bytearray(int(reply.headers[JSON_LENGTH.lower()]))
        fill(memoryview(text), body)
        reply.json = json.loads(text)
        outputs = reply.json["outputs"]
        memory = np.empty(outputs[-1]["bytes_at"] + outputs[-1]["bytes"], np.uint8)
        fill(memory.data, body)
        reply.arrays = [
            np.ndarray(said["shape"], _named_dtype(said["dtype"]), memory, said["bytes_at"])
            for said in outputs
        ]
    except (ValueError, LookupError, TypeError):
        raise HTTPException("the reply is not that of a batch") from None


def read_reply(response: HTTPResponse, into: Destination) -> Reply:
    """Raises HTTPException for a reply that is broken. `into` may then hold a part of it."""
    headers = {name.lower(): value.strip() for name, value in response.headers.raw_items()}
    reply = Reply(response.status, headers)
    if response.length == 0 and response.chunked:  # a 204, whose chunks may never come
        return reply
    body = _decoded(response, headers)
    if callable(into) and reply.status == HTTPStatus.OK:
        into(body)
    elif not callable(into) and "scatterd-dtype" in reply.headers:
        reply.array = _array_for(reply, into)
        is_whole = into is None and body is response  # a decoder copies all that it is asked for
        for buffer in [memory_of(reply.array)] if is_whole else write_pieces(reply.array):
            fill(buffer, body)
    elif JSON_LENGTH.lower() in reply.headers:
        _read_outputs(reply, body)
    else:
        _read_text(reply, body)
    if body.read(1):
        raise HTTPException("the reply is longer than its contents")
    return reply
