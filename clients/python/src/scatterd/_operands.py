"""Sorts and converts a call's arguments, as the operator's prototype directs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
    name_of,
)
from scatterd._errors import invalid

NUMBER_TYPES = (int, float, complex, np.generic)
PLAIN_TYPES = {bool, int, float, str}


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    dtypes: frozenset[str]
    is_index: bool
    takes_number: bool
    is_written: bool


def _port(said: Mapping[str, Any]) -> Port:
    dtypes = frozenset(said["dtypes"])
    is_index = dtypes in (INDEX_DTYPES, INTEGER_DTYPES)
    return Port(said["name"], dtypes, is_index, bool(said.get("scalar")), bool(said.get("written")))


class Prototype:
    """An operator's inputs and attributes, from its description by the daemon or by libscatter."""

    def __init__(self, said: Mapping[str, Any]) -> None:
        self.name: str = said["name"]
        self.ports = [_port(port) for port in said["inputs"]]
        self.names = [port.name for port in self.ports]
        self.attributes = {attribute["name"] for attribute in said["attributes"]}
        self.written = [at for at, port in enumerate(self.ports) if port.is_written]
        # Lists and numbers take the dtype of this input.
        self.leader = next((at for at, port in enumerate(self.ports) if not port.is_index), 0)

    def bind(
        self,
        inputs: Sequence[Any],
        named: dict[str, Any],
        ready: tuple[type, ...],
        dtype_of_ready: Callable[[Any], DType | None],
    ) -> list[Any]:
        """An operand for each port: None, an array, a plain number, or one of the `ready` types.

        Takes the inputs and any None out of `named`, and makes its attributes plain Python values.
        """
        names, count = self.names, len(inputs)
        if count > len(names) or not named.keys().isdisjoint(names[:count]):
            raise invalid(None, f"{self.name} takes each of {', '.join(names)} once")
        operands = list(inputs)
        for name in names[count:]:
            operands.append(named.pop(name, None))

        for at, value in enumerate(operands):
            if type(value) is np.ndarray and name_of(value.dtype) in self.ports[at].dtypes:
                continue
            if value is not None and not isinstance(value, ready):
                operands[at] = self._convert(at, operands, dtype_of_ready)
        for name, value in list(named.items()):
            if value is None:
                del named[name]
            elif type(value) not in PLAIN_TYPES and name in self.attributes:
                named[name] = value.tolist() if hasattr(value, "tolist") else value
        return operands

    def _convert(
        self, at: int, operands: list[Any], dtype_of_ready: Callable[[Any], DType | None]
    ) -> Any:
        port, value = self.ports[at], operands[at]
        if port.takes_number and isinstance(value, NUMBER_TYPES):
            return value
        if port.is_index:
            return as_index(value, port.name, port.dtypes)
        dtype = None
        if is_untyped(value) and len(port.dtypes) == 1:
            dtype = dtype_of(*port.dtypes)
        elif is_untyped(value) and at > self.leader:
            dtype = self.leading_dtype(operands, dtype_of_ready)
        is_allowed = dtype is not None and name_of(dtype) in port.dtypes
        return as_array(value, port.name, dtype if is_allowed else None)

    def leading_dtype(
        self, operands: list[Any], dtype_of_ready: Callable[[Any], DType | None]
    ) -> DType | None:
        leader = operands[self.leader]
        if leader is None or isinstance(leader, NUMBER_TYPES):
            return None
        return dtype_of(leader.dtype) if isinstance(leader, np.ndarray) else dtype_of_ready(leader)
