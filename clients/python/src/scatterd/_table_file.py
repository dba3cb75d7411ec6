"""A table and its parts as a safetensors file, with the notes that docs/data-folder.md gives."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http.client import HTTPException
from io import BufferedIOBase

import numpy as np

from scatterd._arrays import DTYPES, PIECE_BYTES, Array, dtype_of, memory_of
from scatterd._connection import Body
from scatterd._frame import json_bytes
from scatterd._reply import Json, fill

WHOLE = ""  # in place of a part's name, for the table's own rows
WITH_ROWS = (WHOLE, "ids", "last_write", "adagrad", "adagrad_rows", "adam_m", "adam_v")
COUNTERS = ("adam_step", "writes")
LONGEST_HEADER = 100_000_000  # the limit of safetensors

Contents = dict[str, Array]  # by part


def full_name(table: str, part: str) -> str:
    return f"{table}:{part}" if part else table


def as_file(table: str, contents: Contents, metadata: Mapping[str, str] | None = None) -> Body:
    notes = {f"scatterd.metadata.{table}": json.dumps(metadata)} if metadata else {}
    header: Json = {"__metadata__": notes}
    start = 0
    for part, array in contents.items():
        name, shape = full_name(table, part), array.shape
        if part:
            notes[f"scatterd.part.{name}"] = table
        if array.dtype.kind == "c":
            notes[f"scatterd.dtype.{name}"], shape = array.dtype.name, (*shape, 2)
        said = {"dtype": DTYPES[array.real.dtype.name], "shape": shape}
        header[name] = said | {"data_offsets": (start, start := start + array.nbytes)}
    text = json_bytes(header)
    return [len(text).to_bytes(8, "little"), text, *contents.values()]


@dataclass
class Header:
    text: bytearray  # with the length that comes before it
    notes: dict[str, str]
    tensors: list[tuple[str, Json]]  # in the order of their bytes
    data_size: int


def _take(body: BufferedIOBase, size: int) -> bytearray:
    piece = bytearray(size)
    fill(memoryview(piece), body)
    return piece


def read_header(body: BufferedIOBase) -> Header:
    start = _take(body, 8)
    text = _take(body, min(int.from_bytes(start, "little"), LONGEST_HEADER))
    try:
        said = json.loads(text)
        notes = said.pop("__metadata__", {})
        tensors = sorted(said.items(), key=lambda entry: entry[1]["data_offsets"])
        return Header(start + text, notes, tensors, int(tensors[-1][1]["data_offsets"][1]))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise HTTPException("the reply is not a safetensors file with a tensor in it") from None


def pieces_of(body: BufferedIOBase, size: int) -> Iterator[memoryview]:
    """The next `size` bytes. Each piece overwrites the one before."""
    buffer = memoryview(bytearray(min(size, PIECE_BYTES)))
    for left in range(size, 0, -PIECE_BYTES):
        fill(buffer[:left], body)
        yield buffer[:left]


def read_table(table: str, body: BufferedIOBase) -> Contents:
    """Takes one table out of an export."""
    header, contents = read_header(body), {}
    for name, said in header.tensors:
        owner, _, part = name.partition(":")
        if owner != table:
            for _ in pieces_of(body, said["data_offsets"][1] - said["data_offsets"][0]):
                pass
            continue
        array = np.empty(said["shape"], dtype_of(said["dtype"]))
        fill(memory_of(array), body)
        is_complex = f"scatterd.dtype.{name}" in header.notes
        contents[part] = array.view(f"c{2 * array.itemsize}")[..., 0] if is_complex else array
    return contents
