"""The Python client's sharded table, on the embedding workload."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np

from bench.arrays import Array, require_same_bits
from bench.call import Call
from bench.connection import Connection, stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import take_turns
from scatterd import Client, ShardedTensor
from scatterd._dealing import _shares
from support.daemon import Server

COUNTS = (1, 2, 4, 8)
SMALL_ROUNDS = 15
NODES = 100
LINK_BYTES_A_SECOND = 25e9 / 8


@dataclass(frozen=True)
class Measured:
    """One call at one count of shards, in bytes and seconds."""

    sizes: list[int]
    kernels: list[float]
    client: float
    client_a_shard: float


def _holding(servers: list[Server], call: Call) -> ShardedTensor:
    urls = [server.url for server in servers]
    sharded = ShardedTensor.create(urls, "bench", call.target.shape, call.target.dtype, token="")
    sharded.write(0, call.target)
    return sharded


def _updates(call: Call) -> Array:
    assert call.updates is not None
    return call.updates


def _one_shard(bench: Context, server: Server, call: Call) -> float:
    """Gives the seconds of the direct call."""
    client, index, updates = Client(server.url, token=""), call.index, _updates(call)
    sharded, plain = _holding([server], call), client.put("plain", call.target)
    actions: dict[str, Callable[[], object]] = {
        "direct": lambda: client.scatter_nd(plain, index, updates, call.reduce, inplace=True),
        "sharded": lambda: sharded.scatter_nd(index, updates, call.reduce),
    }
    for action in actions.values():
        action()
    took = take_turns(actions, bench.rounds)
    require_same_bits("embedding on one shard", sharded.numpy(), plain.numpy())
    sharded.delete()
    plain.delete()

    ratio = took["sharded"] / took["direct"]
    table("One shard against a direct call, in milliseconds", "Direct", "One shard", "Ratio")
    row(milliseconds(took["direct"]), milliseconds(took["sharded"]), times(ratio))
    return took["direct"]


def _parts(sharded: ShardedTensor, call: Call) -> list[Call]:
    """The calls that the client makes of it."""
    count = len(sharded.urls)
    return [
        replace(call, target=call.target[shard::count], index=own, updates=_updates(call)[at])
        for shard, (at, own) in _shares(sharded._layout, call.index).items()
    ]


def _kernel_seconds(bench: Context, server: Server, part: Call) -> float:
    """On stored operands and alone on the machine, less the time of a request that does nothing."""
    with stored(server, part, "part") as on_daemon, closing(Connection(server)) as connection:
        actions: dict[str, Callable[[], object]] = {
            "call": on_daemon.one_shot,
            "nothing": lambda: connection.request("GET", "/healthz"),
        }
        for action in actions.values():
            action()
        took = take_turns(actions, bench.rounds, settle=0.02 / bench.shrink)
    return max(0, took["call"] - took["nothing"])


def _client_seconds(sharded: ShardedTensor, call: Call, rounds: int) -> float:
    """The processor time of this process, which the daemons beside it hardly change."""
    samples = []
    for _ in range(rounds):
        start = time.process_time()
        sharded.scatter_nd(call.index, _updates(call), call.reduce)
        samples.append(time.process_time() - start)
    return statistics.median(samples)


def _measure(bench: Context, servers: list[Server], call: Call, expected: Array) -> Measured:
    count = len(servers)
    sharded = _holding(servers, call)
    sharded.scatter_nd(call.index, _updates(call), call.reduce)
    require_same_bits(f"embedding on {count} shards", sharded.numpy(), expected)
    client = _client_seconds(sharded, call, bench.rounds)
    one_each = replace(call.head(count), index=np.arange(count)[:, None])
    client_a_shard = _client_seconds(sharded, one_each, SMALL_ROUNDS) / count
    parts = _parts(sharded, call)
    sharded.delete()
    sizes = [part.index.nbytes + _updates(part).nbytes for part in parts]
    kernels = [_kernel_seconds(bench, servers[0], part) for part in parts]
    return Measured(sizes, kernels, client, client_a_shard)


def _per_shard(bench: Context, servers: list[Server], spread: str, call: Call) -> Measured:
    """Gives the figures at the most shards."""
    expected = call.expected()
    for count in COUNTS:
        measured = _measure(bench, servers[:count], call, expected)
        row(
            spread,
            count,
            *(f"{pick(measured.sizes) / 1e6:.1f}" for pick in (statistics.mean, max)),
            *(milliseconds(pick(measured.kernels)) for pick in (statistics.mean, max)),
            *map(milliseconds, (measured.client, measured.client_a_shard)),
        )
    return measured


def _estimate(spread: str, call: Call, measured: Measured, direct: float) -> None:
    share = np.bincount(call.index[:, 0] % NODES).max() / len(call.index)
    client = measured.client + (NODES - len(measured.sizes)) * measured.client_a_shard
    busiest = sum(measured.kernels), direct, sum(measured.sizes) / LINK_BYTES_A_SECOND
    limits = (f"{1 / (share * seconds):,.0f}" if seconds else "-" for seconds in busiest)
    row(spread, f"{share:.1%}", *limits, f"{1 / client:,.0f}")


def figures(bench: Context) -> None:
    zipf = bench.make("embedding")
    evenly = np.random.default_rng(1).integers(0, len(zipf.target), zipf.index.shape)
    calls = {"uniform": replace(zipf, index=evenly), "Zipf": zipf}
    with ExitStack() as stack:
        servers = [stack.enter_context(bench.daemon()) for _ in range(max(COUNTS))]
        direct = _one_shard(bench, servers[0], zipf)
        table(
            "Shards, in megabytes and milliseconds",
            *("Rows", "Shards", "Bytes, mean", "Bytes, most", "Kernel, mean", "Kernel, most"),
            *("Client CPU", "Client CPU for each shard"),
        )
        measured = {name: _per_shard(bench, servers, name, call) for name, call in calls.items()}
    table(
        f"Estimate for {NODES} nodes, in calls a second",
        *("Rows", "Busiest shard's share", "Its kernel allows", "Its daemon allows"),
        *("Its link allows", "One client core makes"),
    )
    for name, call in calls.items():
        _estimate(name, call, measured[name], direct)
