"""How the time follows the workers, the updates and the size of the target."""

import json
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from bench.arrays import DTYPES, require_same_bits
from bench.connection import Connection, stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, take_turns
from bench.workloads import MAIN

SPARSE_ROUNDS = 100  # small enough that every dtype counts this far exactly


def workers(bench: Context) -> None:
    counts = sorted({bench.workers, *(1 << i for i in range(bench.workers.bit_length()))})
    table("Workers, in milliseconds", "Workload", *map(str, counts), "Speed-up")
    with ExitStack() as daemons:
        servers = {str(count): daemons.enter_context(bench.daemon(count)) for count in counts}
        for name, call in bench.chosen(MAIN):
            with ExitStack() as stack:
                ours = {n: stack.enter_context(stored(each, call)) for n, each in servers.items()}
                took = bench.best_times({count: each.one_shot for count, each in ours.items()})
                for count, each in ours.items():
                    require_same_bits(f"{name} on {count}", each.result(), ours["1"].result())
            row(name, *map(milliseconds, took.values()), times(took["1"] / took[str(counts[-1])]))


def growth(bench: Context) -> None:
    table(
        "Ten times the updates, in milliseconds and bytes",
        *("Workload", "A tenth", "All", "Ratio", "Workspace of a tenth", "Workspace of all"),
    )
    # Takes its turn so that neither size finds its operands in the cache.
    flush = np.ones((256 << 20) // bench.shrink, np.uint8).max
    with bench.daemon() as server:
        for name, call in bench.chosen(MAIN):
            count = len(call.index) // 10
            tenth, whole = call.head(count), call.head(10 * count)
            with stored(server, tenth, "few") as few, stored(server, whole, "many") as many:
                few.one_shot()
                many.one_shot()
                require_same_bits(f"a tenth of {name}", few.result(), tenth.expected())
                actions: dict[str, Action] = {
                    "few": few.one_shot,
                    "many": many.one_shot,
                    "flush": flush,
                }
                took = take_turns(actions, bench.rounds)
            durations = milliseconds(took["few"]), milliseconds(took["many"])
            sizes = (f"{each.plan['workspace_size']:,}" for each in (few, many))
            row(name, *durations, times(took["many"] / took["few"]), *sizes)


def _eight_updates(connection: Connection, dtype: str, sizes: dict[str, int]) -> dict[str, float]:
    connection.put("ones", np.ones(8, dtype))
    operands, actions = {}, {}
    for name, size in sizes.items():
        connection.fill(name, dtype, (size,))
        connection.put(f"{name}.index", np.linspace(0, size - 1, 8, dtype=np.int64))
        operands[name] = {"self": name, "dim": 0, "index": f"{name}.index"}
        body = json.dumps(operands[name] | {"src": "ones", "reduce": "add", "inplace": True})
        actions[name] = partial(connection.request, "POST", "/v1/ops/Scatter", body.encode())
    took = take_turns(actions, SPARSE_ROUNDS, settle=0)

    for name in sizes:
        gather = json.dumps(operands[name]).encode()
        cells = np.frombuffer(
            connection.request("POST", "/v1/ops/Gather?format=raw", gather), dtype
        )
        require_same_bits(f"eight {dtype} updates", cells, np.full(8, SPARSE_ROUNDS, dtype))
        connection.delete(name)
    return took


def sparse(bench: Context) -> None:
    table("Eight updates in place, in microseconds", "dtype", "2^10 cells", "2^26 cells", "Ratio")
    sizes = {"small": 1 << 10, "large": (1 << 26) // bench.shrink}
    with bench.daemon() as server, closing(Connection(server)) as connection:
        for dtype in DTYPES:
            took = _eight_updates(connection, dtype, sizes)
            ratio = times(took["large"] / took["small"])
            row(dtype, *(f"{took[name] * 1e6:.0f}" for name in sizes), ratio)
