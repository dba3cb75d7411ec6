"""Describes NumPy arrays and torch tensors to libscatter, where they lie."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from scatterd import __version__
from scatterd._arrays import Array, DType, dtype_of, materialized, name_of, unbroadcast
from scatterd._errors import INSTALL_NATIVE, invalid

try:
    from scatterd_native import binding as binding
except ImportError as error:
    raise ImportError(f"running in-process needs scatterd-native: {INSTALL_NATIVE}") from error
if __version__ != binding.VERSION:
    versions = f"scatterd {__version__} cannot use scatterd-native {binding.VERSION}"
    raise ImportError(f"{versions}: {INSTALL_NATIVE}")

# The owner of the memory, its address, the dtype's number, the shape, the strides, and what to
# divide those by to count elements.
Place = tuple[Any, int, int, tuple[int, ...], tuple[int, ...], int]

CACHE_LINE, LEAST_ALIGNED = 64, 1 << 20
_NUMBERS = {name: number for number, name in enumerate(binding.DTYPES)}


@cache
def _number_of(dtype: Any) -> int | None:
    """None for a NumPy dtype in the other byte order, or a torch dtype that libscatter lacks."""
    if isinstance(dtype, np.dtype):
        return _NUMBERS[name_of(dtype)] if dtype.isnative else None
    return _NUMBERS.get(str(dtype).removeprefix("torch."))


@cache
def _numpy_dtype(number: int) -> DType:
    return dtype_of(binding.DTYPES[number])


def _has_plain_strides(array: Array) -> bool:
    for size, stride in zip(array.shape, array.strides, strict=True):
        if size > 1 and (stride < 0 or stride % array.itemsize):
            return False
    return True


def array_place(array: Array) -> Place:
    """The owner is a copy if the array is reversed, unaligned or in the other byte order."""
    number, flags = _number_of(array.dtype), array.flags
    if number is None or not flags.aligned or not (flags.c_contiguous or _has_plain_strides(array)):
        once = unbroadcast(array) if array.size else array
        copy = np.array(once, dtype_of(array.dtype), order="C")
        return array_place(
            copy if once.shape == array.shape else np.broadcast_to(copy, array.shape)
        )
    address = binding.address(array.__array_struct__)
    return array, address, number, array.shape, array.strides, array.itemsize


def tensor_place(tensor: Any, field: str) -> Place:
    """Unlike `tensor.numpy()`, this leaves the tensor resizable. The owner may be a copy."""
    tensor = materialized(tensor, field)
    number = _number_of(tensor.dtype)
    if number is None:
        raise invalid(field, f"{field} is {tensor.dtype}, but must be one of {', '.join(_NUMBERS)}")
    return tensor, tensor.data_ptr(), number, tensor.shape, tensor.stride(), 1


def _aligned(array: Array) -> Array:
    """NumPy aligns to 16 bytes, which would spread a row over more cache lines than it needs."""
    memory = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    gap = -binding.address(memory.__array_struct__) % CACHE_LINE
    return np.ndarray(array.shape, array.dtype, memory, gap)


def new_array(shape: list[int], number: int) -> Place:
    array = np.empty(shape, _numpy_dtype(number))
    if array.nbytes >= LEAST_ALIGNED:
        array = _aligned(array)
    address = binding.address(array.__array_struct__)
    return array, address, number, array.shape, array.strides, array.itemsize


@cache
def _torch_empty(number: int) -> Callable[[list[int]], Any]:
    torch = sys.modules["torch"]
    dtype = getattr(torch, binding.DTYPES[number])
    return partial(torch.empty, dtype=dtype, device=torch.device("cpu"))


def new_tensor(shape: list[int], number: int) -> Place:
    try:
        tensor = _torch_empty(number)(shape)
    except RuntimeError as error:
        raise MemoryError from error
    return tensor, tensor.data_ptr(), number, tensor.shape, tensor.stride(), 1
