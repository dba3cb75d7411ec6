"""Converts lists, NumPy arrays and torch tensors to the daemon's dtypes and bytes."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from scatterd._errors import invalid

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]

DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
INDEX_DTYPES = ("int32", "int64")
PIECE_BYTES = 1 << 20  # the most that is copied at a time to reorder an array

_ALIASES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp64": "float64"}


def dtype_of(given: Any, field: str = "dtype") -> DType:
    """The little-endian NumPy dtype for a name, a NumPy dtype or a torch dtype."""
    if isinstance(given, str) or type(given).__module__ == "torch":
        name = str(given).lower().removeprefix("torch.")
        given = _ALIASES.get(name, "float32" if name == "float" else name)
        if given == "bfloat16":
            return _bfloat16()
    try:
        dtype: DType = np.dtype(given)
    except TypeError:
        raise invalid(field, f"{given!r} is not a dtype: use {', '.join(DTYPES)}") from None
    if dtype.name not in DTYPES:
        raise invalid(field, f"{field} is {dtype.name}, but must be one of {', '.join(DTYPES)}")
    return dtype.newbyteorder("<") if _is_big_endian(dtype) else dtype


def _is_big_endian(dtype: DType) -> bool:
    return dtype.str[0] == ">"


def _bfloat16() -> DType:
    try:
        import ml_dtypes
    except ImportError:
        raise invalid("dtype", "bfloat16 arrays need ml_dtypes: pip install ml_dtypes") from None
    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def shape_of(given: ShapeLike, field: str = "shape") -> Shape:
    try:
        sizes = given if isinstance(given, Iterable) else [given]
        return tuple(operator.index(size) for size in sizes)
    except TypeError:
        raise invalid(field, f"{field} is {given!r}, but must be whole numbers") from None


def is_untyped(value: object) -> bool:
    """Whether it is a list or a number, which has no dtype of its own."""
    return isinstance(value, list | tuple | range | int | float | complex)


def _from_torch(tensor: Any, field: str) -> Any:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        kind = f"{tensor.layout} on {tensor.device}"
        raise invalid(field, f"{field} is {kind}, but must be a dense tensor on the CPU")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:  # which NumPy itself lacks
        return tensor.view(torch.int16).numpy().view(_bfloat16())
    return tensor.numpy()


def _any_array(value: Any, field: str) -> Array:
    torch = sys.modules.get("torch")  # whoever has a torch tensor has imported it
    try:
        if torch and isinstance(value, torch.Tensor):
            value = _from_torch(value, field)
        array: Array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise invalid(field, f"{field} is not an array: {error}") from None
    return array


def _convert(array: Array, dtype: DType, field: str) -> Array:
    """Rounds floats, but refuses what the dtype cannot hold, as the daemon does."""
    if array.dtype == dtype:
        return array
    numeric = array.dtype.kind in "biufc" or array.dtype.name == "bfloat16"
    if not numeric or (array.dtype.kind == "c" and dtype.kind != "c"):
        raise invalid(field, f"{field} has dtype {array.dtype.name}, which {dtype} cannot hold")
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        exact = dtype.kind in "biu"
        lost = result != array if exact else np.isfinite(array) & ~np.isfinite(result)
    if lost.any():
        place = first_place(lost)
        raise invalid(
            field, f"{subscript(field, place)} is {array[place]}, which {dtype} cannot hold"
        )
    return result


def first_place(mask: Array) -> Shape:
    return shape_of(np.unravel_index(np.argmax(mask), mask.shape))


def subscript(field: str, place: Shape) -> str:
    return field + "".join(f"[{at}]" for at in place)


def as_array(value: Any, field: str, dtype: DType | None = None) -> Array:
    """Shares memory with `value` where it can, so it may have any strides and byte order."""
    array = _any_array(value, field)
    if dtype is not None:
        return _convert(array, dtype, field)
    dtype_of(array.dtype, field)
    return array


def as_index(value: Any, field: str) -> Array:
    """An int32 or int64 array. Other integers are widened, and a broadcast stays one."""
    array = _any_array(value, field)
    if array.dtype.name in INDEX_DTYPES:
        return array
    if array.dtype.kind not in "iu" and array.size:
        raise invalid(field, f"{field} has dtype {array.dtype.name}, but must hold integers")
    return np.broadcast_to(_convert(unbroadcast(array), np.dtype("int64"), field), array.shape)


def unbroadcast(array: Array) -> Array:
    """The array with each broadcast axis cut to size 1."""
    return array[(*(slice(None if step else 1) for step in array.strides), ...)]


def broadcast_strides(shape: Shape) -> Shape:
    """Row-major strides in elements, but 0 along the axes of size 1, so that those can repeat."""
    return tuple(0 if size == 1 else math.prod(shape[at + 1 :]) for at, size in enumerate(shape))


def _blocks(array: Array) -> Iterator[Array]:
    """Views of at most PIECE_BYTES that make up the array in row-major order."""
    if array.nbytes <= PIECE_BYTES:
        yield array
    elif rows := PIECE_BYTES // (array.nbytes // len(array)):
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
    else:
        for row in array:
            yield from _blocks(row)


def _memory(contiguous: Array) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def _wire_dtype(array: Array) -> DType:
    return array.dtype.newbyteorder("<") if _is_big_endian(array.dtype) else array.dtype


def read_pieces(array: Array) -> Iterator[memoryview]:
    """The array's bytes as the daemon takes them. Only pieces that are out of order are copied."""
    for block in _blocks(array):
        yield _memory(np.ascontiguousarray(block, _wire_dtype(block)))


class Selection:
    """`array[positions]`, gathered a piece at a time as it is sent."""

    def __init__(self, array: Array, positions: Array) -> None:
        self._array, self._positions = array, positions
        self.dtype: DType = array.dtype
        self.shape: Shape = (len(positions), *array.shape[1:])
        self.nbytes = math.prod(self.shape) * array.itemsize

    def copy(self) -> Array:
        return self._take(self._positions)

    def pieces(self) -> Iterator[memoryview]:
        step = max(1, PIECE_BYTES * len(self._positions) // max(1, self.nbytes))
        for start in range(0, len(self._positions), step):
            yield from read_pieces(self._take(self._positions[start : start + step]))

    def _take(self, positions: Array) -> Array:
        flags = self._array.flags
        if flags.c_contiguous and flags.aligned:  # `take` is faster, but copies any other whole
            return self._array.take(positions, axis=0)
        return self._array[positions]


def write_pieces(array: Array) -> Iterator[memoryview]:
    """Buffers that fill the array, if the caller fills each before it asks for the next."""
    for block in _blocks(array):
        if block.flags.c_contiguous and not _is_big_endian(block.dtype):
            yield _memory(block)
        else:
            buffer = np.empty(block.shape, _wire_dtype(block))
            yield _memory(buffer)
            block[...] = buffer
