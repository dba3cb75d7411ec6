"""Takes calls on sharded tables through their rounds, in each of which a shard gets one request.

A call is a generator. It yields what it wants of each shard, is given what they answered, and
returns its result. It reads the table only in its first round, and a write has no other. So the
calls of a batch see each shard at one instant.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scatterd._arrays import Array
from scatterd._errors import INVALID, RestartError, invalid
from scatterd._frame import BatchBody, call_request, call_route
from scatterd._parts import Shard, Write, on_all
from scatterd._reply import Json
from scatterd._transport import Request


class Part(NamedTuple):
    """What one shard does for a call."""

    op: str
    fields: Json
    into: Array | None = None  # where its result belongs, which a batch leaves to the call


Parts = Mapping[int, Part]  # by shard. Of n shards, n + s is a second part for s, only in a batch
Reading = Generator[Parts, Mapping[int, Array], Array]


@dataclass
class Writing:
    parts: Parts
    names: Sequence[str]  # of the tensors that it changes, on every shard


def write(shards: Sequence[Shard], call: Writing) -> None:
    def make(shard: int) -> Request:
        op, fields, _ = call.parts[shard]
        return call_request(call_route(op, True), fields).keyed()

    Write(shards).start(call.parts, make)


def read(shards: Sequence[Shard], call: Reading) -> Array:
    def fetch(shard: int) -> Array:
        op, fields, into = parts[shard]
        request = call_request(call_route(op, False), fields)
        request.into = into
        array = shards[shard].send(request).array
        assert array is not None
        return array

    try:
        parts = next(call)
        while True:
            parts = call.send(on_all(parts, fetch))
    except StopIteration as end:
        result: Array = end.value
        return result


class _Round:
    """The parts that each shard is to get, from several calls."""

    def __init__(self) -> None:
        self.bodies: dict[int, BatchBody] = {}
        self.positions: dict[int, list[int]] = {}  # in the batch, of each shard's parts
        self.keys: dict[int, list[int]] = {}  # of the same, among their calls' parts

    def add(self, position: int, parts: Parts, places: Sequence[int]) -> None:
        for key, (op, fields, _) in parts.items():
            place = places[key % len(places)]
            self.bodies.setdefault(place, BatchBody()).add({"op": op} | fields)
            self.positions.setdefault(place, []).append(position)
            self.keys.setdefault(place, []).append(key)

    def request(self, place: int, writes: bool) -> Request:
        request = self.bodies[place].request(writes)
        request.positions = self.positions[place]
        return request


class Calls:
    """A batch's calls. The daemons are numbered as the first table's shards, and then as met."""

    def __init__(self, begin: Callable[..., tuple[Sequence[Shard], Reading | Writing]]) -> None:
        self._begin = begin
        self._shards: list[Shard] = []
        self._calls: list[tuple[Reading | Writing, list[int]]] = []
        self._written: set[tuple[int, str]] = set()
        self._first = _Round()

    def _place_of(self, shard: Shard) -> int:
        for place, known in enumerate(self._shards):
            if known.client.url != shard.client.url:
                continue
            if not known.instance.carries_on(shard.instance):
                message = f"{shard.client.url} has restarted: call accept_restarts() on each table"
                raise RestartError(message, code=INVALID, status=409)
            return place
        self._shards.append(shard)
        return len(self._shards) - 1

    def add(self, table: Any, op: str, inputs: tuple[Any, ...], fields: Json) -> bool:
        """Returns whether it writes. No shard sees all calls, so their rules are checked here."""
        shards, call = self._begin(table, op, inputs, fields)
        places = [self._place_of(shard) for shard in shards]
        writes = isinstance(call, Writing)
        if self._calls and writes != bool(self._written):
            raise invalid(None, "in a batch either all calls change something or none does")
        if isinstance(call, Writing):
            written = {(place, name) for place in places for name in call.names}
            if not written.isdisjoint(self._written):
                raise invalid(None, f"another call of the batch changes {table} or its state")
            self._written |= written
        parts = call.parts if isinstance(call, Writing) else next(call)
        self._first.add(len(self._calls), parts, places)
        self._calls.append((call, places))
        return writes

    def send(self) -> list[Array | None]:
        results: list[Array | None] = [None] * len(self._calls)
        if self._written:
            Write(self._shards).start(self._first.bodies, lambda at: self._first.request(at, True))
            return results
        current, unfinished = self._first, list(range(len(self._calls)))
        while unfinished:
            answers, current = self._fetch(current), _Round()
            for position in unfinished:
                results[position] = self._advance(position, answers[position], current)
            unfinished = [position for position in unfinished if results[position] is None]
        return results

    def _fetch(self, current: _Round) -> list[dict[int, Array]]:
        """For each call, the answers to its parts."""
        replies = on_all(
            current.bodies, lambda at: self._shards[at].send(current.request(at, False))
        )
        answers: list[dict[int, Array]] = [{} for _ in self._calls]
        for place, reply in replies.items():
            own = zip(current.positions[place], current.keys[place], reply.arrays, strict=True)
            for position, key, array in own:
                answers[position][key] = array
        return answers

    def _advance(self, position: int, answers: dict[int, Array], following: _Round) -> Array | None:
        call, places = self._calls[position]
        assert not isinstance(call, Writing)
        try:
            following.add(position, call.send(answers), places)
        except StopIteration as end:
            result: Array = end.value
            return result
        return None
