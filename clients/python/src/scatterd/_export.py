"""Saves an export, which replaces an earlier file only once it is whole and on the disk."""

import json
import os
from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from io import BufferedIOBase, FileIO
from pathlib import Path

from scatterd._arrays import PIECE_BYTES
from scatterd._errors import Error, invalid
from scatterd._frame import route
from scatterd._reply import fill
from scatterd._transport import Request

OTHER_FORMATS = {".npy", ".npz", ".json", ".csv", ".tsv", ".txt", ".pt", ".pth", ".h5", ".gz"}
LONGEST_HEADER = 100_000_000  # the limit of safetensors


def _take(body: BufferedIOBase, size: int) -> memoryview:
    piece = memoryview(bytearray(size))
    fill(piece, body)
    return piece


def _write(file: FileIO, piece: memoryview) -> None:
    try:
        while piece:
            piece = piece[file.write(piece) :]
    except OSError as error:  # which must not pass for a broken connection
        raise Error(f"cannot write {file.name}: {error}") from error


def _data_size(header: memoryview) -> int:
    try:
        entries = json.loads(bytes(header)).items()
        return max(int(said["data_offsets"][1]) for name, said in entries if name != "__metadata__")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise HTTPException("the reply is not a safetensors file with a tensor in it") from None


def _receive(file: FileIO, body: BufferedIOBase) -> None:
    """Goes by the size that the file's own header gives, since a gateway may not give one."""
    start = _take(body, 8)
    header = _take(body, min(int.from_bytes(start, "little"), LONGEST_HEADER))
    size = _data_size(header)
    file.truncate(file.seek(0))  # an earlier attempt may have left a part
    _write(file, start)
    _write(file, header)
    buffer = memoryview(bytearray(PIECE_BYTES))
    for left in range(size, 0, -PIECE_BYTES):
        fill(buffer[:left], body)
        _write(file, buffer[:left])


def export(send: Callable[[Request], object], path: Path, prefix: str) -> None:
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise invalid("path", f"{target} is not a regular file")
    if path.suffix.lower() in OTHER_FORMATS:
        raise invalid("path", f"{path} names another format, but an export is safetensors")
    source = route("export", prefix=prefix or None)
    draft = target.with_name(f"{target.name}.{os.urandom(4).hex()}")
    try:
        with FileIO(draft, "x") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            send(Request("GET", source, into=partial(_receive, file)))
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
