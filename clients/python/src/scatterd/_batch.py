"""Calls that are sent together, and take effect at one instant."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

from scatterd._arrays import Array
from scatterd._errors import Error, invalid
from scatterd._frame import UNKNOWN_ETAG, BatchBody, conditions
from scatterd._handles import Owner, ShardedCalls, Spread, Tensor, name_from, tensor_from
from scatterd._operators import Operators
from scatterd._reply import Json

MOST_CALLS = 1024
CONDITIONS = {"If-Match": "if_match", "If-None-Match": "if_none_match"}

V = TypeVar("V")


class Sender(Owner, Protocol):
    def _fields(self, op: str, inputs: tuple[Any, ...], named: Json) -> Json: ...
    def _stores(self, op: str, fields: Json) -> bool: ...


class Result(Generic[V]):
    """What one call of a batch gives, once the batch has been sent."""

    __slots__ = ("_etag", "_value")
    _value: V
    _etag: str

    def _check(self) -> None:
        if not hasattr(self, "_value"):
            raise Error("this call has no result: its batch has not been sent, or has failed")

    @property
    def value(self) -> V:
        """What the call alone would have returned."""
        self._check()
        return self._value

    @property
    def etag(self) -> str:
        """Of the tensor that the call wrote, or else of its first stored operand."""
        self._check()
        return self._etag


def _conditions(if_match: str | None, if_none_match: str | None) -> Json:
    return {CONDITIONS[name]: etag for name, etag in conditions(if_match, if_none_match).items()}


class Batch(Operators[Result[Array], Result[Tensor]]):
    """Has a client's operator methods, `rename` and `delete`. Get one from `Client.batch`.

    Either every call changes something or none does, and none may use a tensor that another
    changes. Each takes its arrays as they are when it is added. If the block raises, nothing is
    sent. One thread at a time may use a batch.
    """

    def __init__(self, client: Sender) -> None:
        self._client = client
        self._body = BatchBody()
        self._sharded: ShardedCalls | None = None
        self._results: list[Result[Any]] = []
        self._writes = False
        self._is_over = False

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        was_over, self._is_over = self._is_over, True
        if failure is not None or was_over or not self._results:
            return
        if self._sharded:
            for result, value in zip(self._results, self._sharded.send(), strict=True):
                result._value, result._etag = value, UNKNOWN_ETAG
        else:
            self._send()

    def _send(self) -> None:
        reply = self._client._send(self._body.request(self._writes))
        for at, (result, said) in enumerate(zip(self._results, reply.json["outputs"], strict=True)):
            result._etag = said.get("etag", UNKNOWN_ETAG) if said else UNKNOWN_ETAG
            if not self._writes:
                result._value = reply.arrays[at]
            else:
                result._value = said and tensor_from(self._client, said, result._etag)

    def _check_room(self, is_sharded: bool) -> None:
        if self._is_over:
            raise invalid(None, "this batch's block has ended: start another")
        if len(self._results) == MOST_CALLS:
            raise invalid("calls", f"a batch holds at most {MOST_CALLS} calls")
        if self._results and is_sharded != bool(self._sharded):
            raise invalid(None, "a batch's calls are either all on sharded tables, or none is")

    def _added(self, writes: bool) -> Result[Any]:
        self._writes |= writes
        result: Result[Any] = Result()
        self._results.append(result)
        return result

    def _add(self, call: Json, writes: bool) -> Result[Any]:
        self._check_room(is_sharded=False)
        self._body.add(call)
        self._sharded = None
        return self._added(writes)

    def _add_checked(
        self, call: Json, arrays: Mapping[str, Array | None], writes: bool
    ) -> Result[Any]:
        """For a caller that has done what `run` does, and lends its arrays until the block ends."""
        self._check_room(is_sharded=False)
        self._body.add_lent(call, arrays)
        return self._added(writes)

    def run(self, op: str, /, *inputs: Any, **fields: Any) -> Result[Any]:
        """As `Client.run`. The table may be a `ShardedTensor`, for the operators that it has."""
        if inputs and isinstance(table := inputs[0], Spread):
            self._check_room(is_sharded=True)
            self._sharded = self._sharded or table._new_calls()
            return self._added(self._sharded.add(table, op, inputs[1:], fields))
        call: Json = {"op": op}
        if "if_match" in fields or "if_none_match" in fields:
            call |= _conditions(fields.pop("if_match", None), fields.pop("if_none_match", None))
        call |= self._client._fields(op, inputs, fields)
        return self._add(call, self._client._stores(op, call))

    def rename(
        self,
        name: Tensor | str,
        to: Tensor | str,
        *,
        ttl: float | None = None,
        overwrite: bool = True,
        if_match: str | None = None,
    ) -> Result[Tensor]:
        call = {"rename": name_from(name), "to": name_from(to), "ttl": ttl}
        return self._add(call | _conditions(if_match, None if overwrite else "*"), writes=True)

    def delete(self, name: Tensor | str, *, if_match: str | None = None) -> Result[None]:
        return self._add({"delete": name_from(name)} | _conditions(if_match, None), writes=True)
