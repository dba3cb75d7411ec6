"""A safetensors file, or all those of a model's index, as the body of one import."""

import json
from pathlib import Path, PurePosixPath

import numpy as np

from scatterd._arrays import Array
from scatterd._connection import Body
from scatterd._errors import invalid
from scatterd._frame import json_bytes
from scatterd._reply import Json
from scatterd._table_file import LONGEST_HEADER

NOTES = ("dtype", "xxh3", "metadata", "part")  # those that belong to one tensor


def _mapped(path: Path) -> Array:
    if path.stat().st_size == 0:
        raise invalid("path", f"{path} is empty")
    return np.memmap(path, np.uint8, "r")


def _read_index(path: Path) -> dict[str, PurePosixPath]:
    try:
        listed = json.loads(path.read_bytes())["weight_map"]
        files = {name: PurePosixPath(file) for name, file in listed.items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        files = {}
    if not files:
        raise invalid("path", f"{path} is not a model's index, which is JSON with a weight_map")
    for file in files.values():
        if file.is_absolute() or ".." in file.parts:
            raise invalid("path", f"{path} names {str(file)!r}, which is outside its folder")
    return files


def _read_shard(path: Path) -> tuple[Json, dict[str, tuple[Json, Array]]]:
    """Its notes, and each tensor's description and bytes."""
    whole = _mapped(path)
    length = min(int.from_bytes(whole[:8].tobytes(), "little"), LONGEST_HEADER)
    data, tensors, end = whole[8 + length :], {}, 0
    try:
        header = json.loads(whole[8 : 8 + length].tobytes())
        notes = dict(header.pop("__metadata__", None) or {})
        for name, said in sorted(header.items(), key=lambda entry: entry[1]["data_offsets"]):
            start, stop = said["data_offsets"]
            if start != end or stop < start:
                raise ValueError
            tensors[name], end = (said, data[start:stop]), stop
    except (ValueError, LookupError, TypeError, AttributeError):
        end = -1
    if end != data.size:
        raise invalid("path", f"{path} is not a safetensors file, or is damaged or cut short")
    return notes, tensors


def _merged(index: Path) -> Body:
    files = _read_index(index)
    header: Json = {"__metadata__": {}}
    pieces, start = [], 0
    for file in dict.fromkeys(files.values()):
        notes, tensors = _read_shard(index.parent / file)
        for name, (said, data) in tensors.items():
            if files.get(name, file) != file:
                continue
            if name in header:
                raise invalid("path", f"several of the files of {index} have the tensor {name!r}")
            header[name] = said | {"data_offsets": (start, start := start + data.size)}
            keys = (f"scatterd.{kind}.{name}" for kind in NOTES)
            header["__metadata__"] |= {key: notes[key] for key in keys if key in notes}
            pieces.append(data)
    for name, file in files.items():
        if name not in header:
            raise invalid("path", f"{file} lacks the tensor {name!r}, which {index} promises")
    text = json_bytes(header)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def body_of(path: Path) -> Body:
    return _merged(path) if path.suffix.lower() == ".json" else [_mapped(path)]
