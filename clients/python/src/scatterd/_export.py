"""Saves an export, which replaces an earlier file only once it is whole and on the disk."""

import os
from collections.abc import Callable
from functools import partial
from io import BufferedIOBase, FileIO
from pathlib import Path

from scatterd._errors import Error, invalid
from scatterd._frame import route
from scatterd._table_file import pieces_of, read_header
from scatterd._transport import Request

OTHER_FORMATS = {".npy", ".npz", ".json", ".csv", ".tsv", ".txt", ".pt", ".pth", ".h5", ".gz"}


def _write(file: FileIO, piece: memoryview) -> None:
    try:
        while piece:
            piece = piece[file.write(piece) :]
    except OSError as error:  # which must not pass for a broken connection
        raise Error(f"cannot write {file.name}: {error}") from error


def _receive(file: FileIO, body: BufferedIOBase) -> None:
    """Goes by the size that the file's own header gives, since a gateway may not give one."""
    header = read_header(body)
    file.truncate(file.seek(0))  # an earlier attempt may have left a part
    _write(file, memoryview(header.text))
    for piece in pieces_of(body, header.data_size):
        _write(file, piece)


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
