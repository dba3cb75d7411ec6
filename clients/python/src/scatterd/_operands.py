"""Turns a call's arguments into its fields, as the operator's prototype directs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from scatterd._arrays import (
    INDEX_DTYPES,
    INTEGER_DTYPES,
    DType,
    as_array,
    as_index,
    dtype_of,
    is_untyped,
)
from scatterd._errors import invalid
from scatterd._frame import number
from scatterd._handles import Tensor, View, reference
from scatterd._transport import Json

LookUp = Callable[[str], Tensor]


def _dtype_of_operand(operand: Any, look_up: LookUp) -> DType | None:
    if isinstance(operand, Tensor | np.ndarray):
        return dtype_of(operand.dtype)
    said = {"tensor": operand} if isinstance(operand, str) else reference(operand) or {}
    if "dtype" in said:
        return dtype_of(said["dtype"])
    return look_up(said["tensor"]).dtype if "tensor" in said else None


def _dtypes_of(port: Json) -> list[str]:
    return [*port["dtypes"], *port.get("more_dtypes", [])]


def _is_index(port: Json) -> bool:
    return set(_dtypes_of(port)) in (INDEX_DTYPES, INTEGER_DTYPES)


def _input(port: Json, value: Any, first_dtype: Callable[[], DType | None]) -> Any:
    name, allowed = port["name"], _dtypes_of(port)
    if value is None or isinstance(value, str | Tensor | View | Mapping):
        return value
    if port.get("scalar") and isinstance(value, int | float | complex | np.generic):
        return {"value": number(value)}
    if _is_index(port):
        return as_index(value, name, allowed)
    if not is_untyped(value):
        return as_array(value, name)
    dtype = dtype_of(allowed[0]) if len(allowed) == 1 else first_dtype()
    return as_array(value, name, dtype if dtype is not None and dtype.name in allowed else None)


def call_fields(
    prototype: Json, inputs: Sequence[Any], named: Mapping[str, Any], look_up: LookUp
) -> Json:
    """Inputs that are not stored become arrays.

    Lists and numbers take the dtype of the first input that is no index.
    """
    ports = prototype["inputs"]
    names = [port["name"] for port in ports]
    if len(inputs) > len(names) or any(name in named for name in names[: len(inputs)]):
        raise invalid(None, f"{prototype['name']} takes each of {', '.join(names)} once")
    given = dict(zip(names, inputs, strict=False)) | dict(named)
    operands: Json = {}

    def first_dtype() -> DType | None:
        first = next(port["name"] for port in ports if not _is_index(port))
        return _dtype_of_operand(operands.get(first), look_up)

    for port in ports:
        operands[port["name"]] = _input(port, given.pop(port["name"], None), first_dtype)
    for name in (attribute["name"] for attribute in prototype["attributes"]):
        if isinstance(given.get(name), np.ndarray):
            given[name] = given[name].tolist()
    return {name: reference(v) for name, v in (operands | given).items() if v is not None}
