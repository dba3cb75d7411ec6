"""Sends a call's parts to the shards in parallel, and keeps those that failed for a retry."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from scatterd._client import Client
from scatterd._errors import Error, RestartError
from scatterd._reply import Reply
from scatterd._transport import Instance, Request

MOST_THREADS = 128

T = TypeVar("T")


@dataclass
class Shard:
    client: Client
    instance: Instance  # the instance of its daemon that is known to have every update

    def send(self, request: Request) -> Reply:
        return self.client._transport.send(request, self.instance)


def _attempt(action: Callable[[int], T], shard: int) -> T | Error:
    try:
        return action(shard)
    except Error as error:
        return error


def _on_each(
    shards: Iterable[int], action: Callable[[int], T]
) -> tuple[dict[int, T], dict[int, Error]]:
    """Runs in parallel, and gives the results and the failures. No thread outlives the call."""
    shards = list(shards)
    with ThreadPoolExecutor(MOST_THREADS) as pool:
        others = [pool.submit(_attempt, action, shard) for shard in shards[1:]]
        ends = [_attempt(action, shard) for shard in shards[:1]] + [f.result() for f in others]
    results: dict[int, T] = {}
    failures: dict[int, Error] = {}
    for shard, end in zip(shards, ends, strict=True):
        if isinstance(end, Error):
            failures[shard] = end
        else:
            results[shard] = end
    return results, failures


def on_all(shards: Iterable[int], action: Callable[[int], T]) -> dict[int, T]:
    """For calls that can simply be made again."""
    results, failures = _on_each(shards, action)
    if failures:
        raise ShardError(failures)
    return results


class Write:
    """The parts of a call that changes the table. Each keeps its key until it is applied."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards
        self._unsent: dict[int, Request] = {}
        self._lock = threading.Lock()
        self.applied: list[int] = []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def start(self, shards: Iterable[int], make: Callable[[int], Request]) -> None:
        def send(shard: int) -> None:
            request = self._unsent[shard] = make(shard)
            try:
                self._send(shard)
            except Error:  # the caller may reuse its arrays before this is finished
                request.body = [p if isinstance(p, bytes) else p.copy() for p in request.body]
                raise

        self._run(shards, send)

    def finish(self) -> None:
        with self._lock:
            self._run(sorted(self._unsent), self._send)

    def _send(self, shard: int) -> None:
        self._shards[shard].send(self._unsent[shard])
        del self._unsent[shard]

    def _run(self, shards: Iterable[int], send: Callable[[int], None]) -> None:
        results, failures = _on_each(shards, send)
        self.applied = sorted([*self.applied, *results])
        if failures:
            raise ShardError(failures, self)


class ShardError(Error):
    """A call failed on some shards. `code`, `status`, `field` and `call` are those of the first.

    Attributes:
        failures: The error of each shard that failed, by its number.
        applied: The shards that have applied their part of a write.
        pending: The shards that surely have not.
        unknown: The shards that may have: the part was sent, and no answer came.
        restarted: The shards that have restarted, and may have lost earlier updates.
    """

    def __init__(self, failures: Mapping[int, Error], write: Write | None = None) -> None:
        self.failures = dict(failures)
        self.applied = list(write.applied) if write else []
        self.unknown = [shard for shard, error in failures.items() if error.in_doubt]
        self.pending = [shard for shard in failures if shard not in self.unknown]
        self.restarted = [s for s, error in failures.items() if isinstance(error, RestartError)]
        self._write = write
        first = next(iter(failures.values()))
        super().__init__(
            self._describe(),
            code=first.code,
            status=first.status,
            field=first.field,
            call=first.call,
            in_doubt=bool(self.applied or self.unknown),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.failures, self._write)

    def _describe(self) -> str:
        lines = [f"shard {shard}: {error}" for shard, error in self.failures.items()]
        if self._write:
            outcome = f"applied {self.applied}, pending {self.pending}, unknown {self.unknown}"
            lines.append(f"parts by shard: {outcome}; finish() sends what is left")
        if self.restarted:
            lost = "may have lost the updates that were not yet on disk"
            lines.append(f"shards {self.restarted} {lost}; accept_restarts() goes on regardless")
        return "\n".join(lines)

    def finish(self) -> None:
        """Sends the parts that are left, none of which is then applied twice.

        Raises a new ShardError while any is left. An unknown part stays unknown for good once its
        shard is `restarted` or may have forgotten its key. Of pickled copies, finish only one.
        """
        if self._write is None:
            raise Error("this call left nothing to finish: make it again")
        self._write.finish()
