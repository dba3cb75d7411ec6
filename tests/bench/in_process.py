"""Our calls as the peers make theirs: in this process, on the same arrays."""

import ctypes
import importlib.util
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.call import Call
from bench.context import Context
from scatterd import local

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from <malloc.h>
HEAP = 8 << 30
READ, UPDATED, WRITTEN = range(3)


def use_one_heap() -> None:
    """From here on, all arrays lie on huge pages, and a new result reuses those of an old one.

    Left alone, NumPy asks for huge pages and JAX does not, and each large result faults anew.
    """
    for option, value in (M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1):
        ctypes.CDLL(None).mallopt(option, value)
    np.empty(HEAP, np.uint8)  # whose advice to Linux outlasts it


def _run_apart(section: Callable[[Context], None], bench: Context) -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, use_one_heap) as process:
        process.submit(section, bench).result()


def on_one_heap(section: Callable[[Context], None]) -> Callable[[Context], None]:
    """The section, run in a process of its own, so that the others keep malloc's defaults."""
    return partial(_run_apart, section)


def _load(name: str, path: Path | str) -> Any:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def local_of(daemon: Path) -> ModuleType:
    """`scatterd.local` on the libscatter of the build folder that has this daemon."""
    module = _load("other_local", local.__file__)
    module.binding = _load("binding", daemon.parents[1] / "python/scatterd_native/binding.abi3.so")
    built: ModuleType = module
    return built


def local_call(call: Call, workers: int, build: ModuleType = local) -> Callable[[], Array]:
    """A gather gives a new array. A scatter updates a copy of the target, and gives that."""
    fields: dict[str, Any] = {"indices": call.index}
    if call.dim is not None:
        fields = {"index": call.index, "dim": call.dim}
    if call.updates is not None:
        fields |= {"updates" if call.dim is None else "src": call.updates, "reduce": call.reduce}
    if call.inplace:
        fields["inplace"] = True
    target = call.target.copy() if call.inplace else call.target
    return partial(build.run, call.op, target, **fields, workers=workers)


class _Operand(ctypes.Structure):
    _fields_ = ("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("use", ctypes.c_int)


def streaming_seconds(bench: Context, call: Call) -> float:
    """To pass once over the index, the values, and as much of the target as there are values."""
    is_gather = call.updates is None
    values = np.empty(call.moved_shape, call.target.dtype) if call.updates is None else call.updates
    touched = min(call.target.nbytes, values.nbytes)
    operands = (_Operand * 3)(
        _Operand(call.index.ctypes.data, call.index.nbytes, READ),
        _Operand(values.ctypes.data, values.nbytes, WRITTEN if is_gather else READ),
        _Operand(call.target.ctypes.data, touched, READ if is_gather else UPDATED),
    )
    stream = ctypes.CDLL(str(bench.program.parents[1] / "tests/bench/libstream.so")).stream_seconds
    stream.restype = ctypes.c_double
    return float(stream(operands, ctypes.c_size_t(len(operands)), bench.workers))
