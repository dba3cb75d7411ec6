"""Converts lists, NumPy arrays and torch tensors to the daemon's dtypes and bytes."""

import math
import operator
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from scatterd._errors import Error, invalid

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]

# Each dtype, and its name in safetensors files.
DTYPES = {
    "bool": "BOOL",
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "complex64": "C64",
    "complex128": None,
}
INTEGER_DTYPES = {name for name in DTYPES if "int" in name}
INDEX_DTYPES = {"int32", "int64"}  # those that every operator takes, plug-ins too
PIECE_BYTES = 1 << 20  # the most that is copied at a time to reorder an array
LONGEST_SUM = 1 << 16  # the operators take a longer mean in runs, as a float32 sum would stall
NARROWED_BYTES = range(128 << 10, 4 << 20)

_UNTYPED = (list, tuple, range, int, float, complex)
_NOT_IN_NUMPY = {"bfloat16", "float8_e4m3fn", "float8_e5m2"}
_ALIASES = {code: name for name, code in DTYPES.items() if code}
_ALIASES |= {"FLOAT": "float32", "FP16": "float16", "FP32": "float32", "FP64": "float64"}


@lru_cache(maxsize=256)
def name_of(dtype: DType) -> str:
    """`dtype.name`, which takes NumPy microseconds."""
    return dtype.name


def dtype_of(given: Any, field: str = "dtype") -> DType:
    """The little-endian NumPy dtype for a name, a NumPy dtype or a torch dtype."""
    if isinstance(given, np.dtype) and name_of(given) in DTYPES and not _is_big_endian(given):
        return given
    if isinstance(given, str) or type(given).__module__ == "torch":
        name = str(given).lower().removeprefix("torch.")
        # Case matters in NumPy's codes: B is uint8, and i8 has 64 bits, unlike safetensors' I8.
        is_numpy_code = str(given) in ("i8", "u8") or len(name.lstrip("<>=|")) == 1
        given = given if is_numpy_code else _ALIASES.get(name.upper(), name)
        if given in _NOT_IN_NUMPY:
            return _from_ml_dtypes(given)
    try:
        dtype: DType = np.dtype(given)
    except TypeError:
        raise invalid(field, f"{given!r} is not a dtype: use {', '.join(DTYPES)}") from None
    if name_of(dtype) not in DTYPES:
        raise invalid(field, f"{field} is {dtype.name}, but must be one of {', '.join(DTYPES)}")
    return dtype.newbyteorder("<") if _is_big_endian(dtype) else dtype


@lru_cache(maxsize=256)
def _is_big_endian(dtype: DType) -> bool:
    return dtype.str[0] == ">"


def _from_ml_dtypes(name: str) -> DType:
    try:
        import ml_dtypes
    except ImportError:
        raise invalid("dtype", f"{name} arrays need ml_dtypes: pip install ml_dtypes") from None
    dtype: DType = np.dtype(getattr(ml_dtypes, name))
    return dtype


def wide_dtype(dtype: DType) -> DType:
    """What sums of this dtype are computed in."""
    return np.dtype("float32") if dtype.name in ("float16", "bfloat16") else dtype


def shape_of(given: ShapeLike, field: str = "shape") -> Shape:
    try:
        sizes = given if isinstance(given, Iterable) else [given]
        return tuple(operator.index(size) for size in sizes)
    except TypeError:
        raise invalid(field, f"{field} is {given!r}, but must be whole numbers") from None


def is_untyped(value: object) -> bool:
    """Whether it is a list or a number, which has no dtype of its own."""
    return isinstance(value, _UNTYPED)


def refuse_unless_dense(tensor: Any, field: str) -> None:
    if not tensor.is_cpu or tensor.is_nested or tensor.layout is not sys.modules["torch"].strided:
        kind = f"{'nested' if tensor.is_nested else tensor.layout} on {tensor.device}"
        raise invalid(field, f"{field} is {kind}, but must be a dense tensor on the CPU")


def storage_address(tensor: Any) -> int | None:
    """None for a ZeroTensor or a wrapper, of which `tensor.data_ptr()` would give no sign."""
    try:
        return int(tensor.untyped_storage().data_ptr())
    except RuntimeError:
        return None


def materialized(tensor: Any, field: str) -> Any:
    """The tensor itself if its memory holds its values, and else a copy whose memory does."""
    refuse_unless_dense(tensor, field)
    if (address := storage_address(tensor)) is None:
        with suppress(RuntimeError, TypeError):
            plain = sys.modules["torch"].zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
            tensor = plain.copy_(tensor.detach())
            address = storage_address(tensor)
    if address is None or (address == 0 and tensor.numel()):
        kinds = "it may be fake, freed, or within a torch.func transform"
        raise invalid(field, f"{field} has no memory of its own: {kinds}")
    is_lazy = tensor.is_conj() or tensor.is_neg()
    return tensor.detach().resolve_conj().resolve_neg() if is_lazy else tensor


def _from_torch(tensor: Any, field: str) -> Any:
    torch = sys.modules["torch"]
    tensor = materialized(tensor, field).detach()
    if str(tensor.dtype).removeprefix("torch.") in _NOT_IN_NUMPY:
        bits = torch.int16 if tensor.element_size() == 2 else torch.uint8
        return tensor.view(bits).numpy().view(dtype_of(tensor.dtype))
    return tensor.numpy()


def _any_array(value: Any, field: str) -> Array:
    torch = sys.modules.get("torch")  # whoever has a torch tensor has imported it
    try:
        if torch and isinstance(value, torch.Tensor):
            value = _from_torch(value, field)
        array: Array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise invalid(field, f"{field} is not an array: {error}") from None
    if hasattr(value, "mask") and np.ma.is_masked(value):  # asarray has dropped the mask
        raise invalid(field, f"{field} has masked elements; give them a value with .filled()")
    return array


def _convert(array: Array, dtype: DType, field: str) -> Array:
    """Rounds floats, but refuses what the dtype cannot hold, as the daemon does."""
    if array.dtype == dtype:
        return array
    numeric = array.dtype.kind in "biufc" or array.dtype.name in _NOT_IN_NUMPY
    if not numeric or (array.dtype.kind == "c" and dtype.kind != "c"):
        raise invalid(field, f"{field} has dtype {array.dtype.name}, which {dtype} cannot hold")
    if (
        array.dtype.kind in "if" and dtype.char in "fd"
    ):  # the usual case, which only overflow spoils
        with suppress(FloatingPointError), np.errstate(all="ignore", over="raise"):
            return array.astype(dtype)
    with np.errstate(all="ignore"):
        if array.dtype.name in _NOT_IN_NUMPY:  # which cannot all be cast to one another
            array = array.astype(np.float32)
        result = array.astype(dtype)
        exact = dtype.kind in "biu"
        lost = result != array if exact else np.isfinite(array) & ~np.isfinite(result)
        if dtype.kind in "iu" and array.dtype.kind == "f":  # ARM casts 2.0**63 to 2**63 - 1
            lost |= array >= float(np.iinfo(dtype).max + 1)
    if lost.any():
        raise _cannot_hold(array, first_place(lost), dtype, field)
    return result


def _cannot_hold(array: Array, place: Shape, dtype: DType, field: str) -> Error:
    return invalid(field, f"{subscript(field, place)} is {array[place]}, which {dtype} cannot hold")


def _may_be_rounded(array: Array) -> bool:
    """A list's integers become floats if it has a float too, or if no integer dtype fits them."""
    return array.dtype.kind == "f" and bool((np.abs(array) >= np.float64(2**53)).any())


def _holds_reals(items: Array) -> bool:
    """NumPy keeps a list as objects if it has an integer past 64 bits."""
    return all(
        isinstance(item, float) or (isinstance(item, int) and abs(item) <= sys.float_info.max)
        for item in items.flat
    )


def _exact_integers(items: Array, dtype: DType, field: str) -> Array:
    """Converts an array of Python objects one at a time."""
    limits, result = np.iinfo(dtype), np.empty(items.shape, dtype)
    for place, item in np.ndenumerate(items):
        if not (math.isfinite(item) and limits.min <= int(item) <= limits.max and item % 1 == 0):
            raise _cannot_hold(items, place, dtype, field)
        result[place] = int(item)
    return result


def first_place(mask: Array) -> Shape:
    return shape_of(np.unravel_index(np.argmax(mask), mask.shape))


def subscript(field: str, place: Shape) -> str:
    return field + "".join(f"[{at}]" for at in place)


def as_array(value: Any, field: str, dtype: DType | None = None) -> Array:
    """Shares memory with `value` where it can, so it may have any strides and byte order."""
    array = _any_array(value, field)
    if dtype is not None and array.dtype.kind == "O" and _holds_reals(array):
        if dtype.kind in "iu":
            return _exact_integers(array, dtype, field)
        array = array.astype(np.float64)
    is_mixed = is_untyped(value) or (dtype is not None and not hasattr(value, "dtype"))
    if is_mixed and (dtype is None or dtype.kind in "iu") and _may_be_rounded(array):
        items = np.array(value, object)
        if dtype is not None:
            return _exact_integers(items, dtype, field)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            return _exact_integers(items, np.dtype("int64" if array.min() < 0 else "uint64"), field)
    if dtype is not None:
        return _convert(array, dtype, field)
    dtype_of(array.dtype, field)
    return array


def as_index(value: Any, field: str, allowed: Collection[str] = INTEGER_DTYPES) -> Array:
    """An array of integers. Any that are not `allowed` become int64, and a broadcast stays one."""
    array = as_array(value, field)
    if name_of(array.dtype) in allowed:
        return array
    if array.dtype.kind not in "iu" and array.size:
        raise invalid(field, f"{field} has dtype {array.dtype.name}, but must hold integers")
    return np.broadcast_to(_convert(unbroadcast(array), np.dtype("int64"), field), array.shape)


def narrowed(index: Array) -> Array:
    """An int64 index as int32, where it fits and the copy costs less than sending the rest."""
    is_worth_it = index.nbytes in NARROWED_BYTES and index.dtype == np.int64 and all(index.strides)
    return index.astype(np.int32) if is_worth_it and index.view(np.uint64).max() < 2**31 else index


def as_values(value: Any, field: str, dtype: DType) -> Array:
    """A list or a number takes `dtype`, and an array keeps its own."""
    return as_array(value, field, dtype if is_untyped(value) else None)


def as_elements(value: Any, field: str, dtype: DType) -> Array:
    """For a stored tensor of this dtype. A list or a number takes it, and an array must have it."""
    array = as_values(value, field, dtype)
    if array.dtype.name != dtype.name:
        rule = f"it must have the tensor's, {dtype.name}"
        raise invalid(field, f"{field} has dtype {array.dtype.name}, but {rule}")
    return array


def unbroadcast(array: Array) -> Array:
    """The array with each broadcast axis cut to size 1."""
    if all(array.strides):
        return array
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


def memory_of(contiguous: Array) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def _wire_dtype(array: Array) -> DType:
    return array.dtype.newbyteorder("<") if _is_big_endian(array.dtype) else array.dtype


def read_pieces(array: Array) -> Iterator[memoryview]:
    """The array's bytes as the daemon takes them. Only pieces that are out of order are copied."""
    for block in _blocks(array):
        yield memory_of(np.ascontiguousarray(block, _wire_dtype(block)))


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


def small_bytes(array: Array | Selection) -> bytes:
    """What `read_pieces` gives, in one piece."""
    whole = array if isinstance(array, np.ndarray) else array.copy()
    return (whole.byteswap() if _is_big_endian(whole.dtype) else whole).tobytes()


def wire_bytes(array: Array | Selection) -> bytes | memoryview:
    """The same, without a copy if the array lies as it is to be sent."""
    if isinstance(array, np.ndarray) and array.flags.c_contiguous and array.dtype.isbuiltin == 1:
        return array.data
    return small_bytes(array)


def write_pieces(array: Array) -> Iterator[memoryview]:
    """Buffers that fill the array, if the caller fills each before it asks for the next."""
    for block in _blocks(array):
        if block.flags.c_contiguous and not _is_big_endian(block.dtype):
            yield memory_of(block)
        else:
            buffer = np.empty(block.shape, _wire_dtype(block))
            yield memory_of(buffer)
            block[...] = buffer


def row_ids(ids: Any) -> Any:
    """What stands between the brackets of `table[ids]`, where a tuple would mean several axes."""
    if isinstance(ids, tuple | slice | str):
        raise invalid("index", f"a table takes row numbers in brackets, not a {type(ids).__name__}")
    return ids
