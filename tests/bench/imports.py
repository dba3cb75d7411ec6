"""`scatterctl import`, against raw uploads of the same tensors from memory."""

import json
import struct
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array, random_values, require_same_bits
from bench.connection import Connection
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, take_turns

COUNT, TENSOR_BYTES = 16, 32 << 20


def _save_safetensors(path: Path, tensors: dict[str, Array]) -> None:
    entries, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        entries[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.writelines([struct.pack("<Q", len(header)), header])
        file.writelines(tensor.data for tensor in tensors.values())


def _upload(connection: Connection, tensors: dict[str, Array]) -> None:
    for name, tensor in tensors.items():
        connection.put(name, tensor)


def speed(bench: Context) -> None:
    rng, shape = np.random.default_rng(1), (TENSOR_BYTES // 4 // bench.shrink,)
    tensors: dict[str, Any] = {f"t{n}": random_values(rng, shape, "float32") for n in range(COUNT)}
    with (
        tempfile.TemporaryDirectory() as folder,
        bench.daemon() as server,
        closing(Connection(server)) as connection,
    ):
        files = [Path(folder, "file.safetensors"), Path(folder, "file.npz")]
        _save_safetensors(files[0], tensors)
        np.savez(files[1], **tensors)
        actions: dict[str, Action] = {"raw upload": partial(_upload, connection, tensors)}
        for file in files:
            command = [bench.program.with_name("scatterctl"), "--url", server.url, "-q", "import"]
            action = partial(subprocess.check_call, [*map(str, command), file])
            actions[f"import of {file.suffix}"] = action
            action()
            for name, tensor in tensors.items():
                require_same_bits(f"{name} of {file.name}", connection.get_bytes(name), tensor)
                connection.delete(name)
        took = take_turns(actions, bench.rounds)

    title = f"Storing {COUNT} tensors of {TENSOR_BYTES / bench.shrink / 2**20:g} MiB"
    table(title, "Way", "Milliseconds", "Speed against a raw upload")
    for name, seconds in took.items():
        row(name, milliseconds(seconds), times(took["raw upload"] / seconds))
