"""How the time follows the workers, the updates and the size of the target."""

import json
from contextlib import closing
from functools import partial

import numpy as np

from bench.arrays import DTYPES, require_same_bits
from bench.connection import Connection, stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import take_turns
from bench.workloads import MAIN

SPEEDUP_TARGET = 1.6
AT_THE_FLOOR = 1.25  # the floor is itself a measurement, so allow it some noise
PAGE = 4096  # a smaller workspace counts as this much
SPARSE_ROUNDS = 100  # small enough that every dtype counts this far exactly


def workers(bench: Context) -> None:
    table(
        "Two workers against one, in milliseconds",
        *("Workload", "Cores planned", "One", "Two", "Speed-up", "Two / floor"),
    )
    memcpy = bench.memcpy(threads=2)
    speedups, missed, undivided = {}, [], []
    with bench.daemon(workers=1) as single, bench.daemon(workers=2) as double:
        for name, call in bench.chosen(MAIN):
            with stored(single, call) as one, stored(double, call) as two:
                one.one_shot()
                two.one_shot()
                took = take_turns(
                    {"one": one.one_shot, "two": two.one_shot, "memcpy": memcpy}, bench.rounds
                )
                require_same_bits(f"{name} on two workers", two.result(), one.result())
            cores, speedup = two.plan["tiling"]["cores"], took["one"] / took["two"]
            over_floor = took["two"] / memcpy.floor(call.traffic, took["memcpy"])
            durations = milliseconds(took["one"]), milliseconds(took["two"])
            row(name, cores, *durations, times(speedup), times(over_floor))
            if cores == 1:
                undivided.append(name)
            else:
                speedups[name] = speedup
                if speedup < SPEEDUP_TARGET and over_floor > AT_THE_FLOOR:
                    missed.append(name)
    if speedups:
        shown = missed or [min(speedups, key=speedups.__getitem__)]
        bench.verdicts.add(
            "Two workers against one" + "".join(f"; {name} is not divided" for name in undivided),
            ", ".join(f"{name} {times(speedups[name])}" for name in shown),
            f"at least {SPEEDUP_TARGET}x, or within {AT_THE_FLOOR}x of the floor",
            not missed,
        )


def growth(bench: Context) -> None:
    table(
        "Ten times the updates, in milliseconds and bytes",
        *("Workload", "A tenth", "All", "Ratio", "Workspace of a tenth", "Workspace of all"),
    )
    memcpy = bench.memcpy()  # takes its turn so that neither size finds its operands in the cache
    time_ratios, space_ratios = {}, {}
    with bench.daemon() as server:
        for name, call in bench.chosen(MAIN):
            count = len(call.index) // 10
            tenth, whole = call.head(count), call.head(10 * count)
            with stored(server, tenth, "few") as few, stored(server, whole, "many") as many:
                few.one_shot()
                many.one_shot()
                require_same_bits(f"a tenth of {name}", few.result(), tenth.expected())
                took = take_turns(
                    {"few": few.one_shot, "many": many.one_shot, "memcpy": memcpy}, bench.rounds
                )
            small, large = few.plan["workspace_size"], many.plan["workspace_size"]
            time_ratios[name] = took["many"] / took["few"]
            space_ratios[name] = max(large, PAGE) / max(small, PAGE)
            durations = milliseconds(took["few"]), milliseconds(took["many"])
            row(name, *durations, times(time_ratios[name]), f"{small:,}", f"{large:,}")
    bench.verdicts.at_most("Ten times the updates: time", time_ratios, 12)
    bench.verdicts.at_most("Ten times the updates: workspace", space_ratios, 10)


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
    ratios = {}
    with bench.daemon() as server, closing(Connection(server)) as connection:
        for dtype in DTYPES:
            took = _eight_updates(connection, dtype, sizes)
            ratios[dtype] = took["large"] / took["small"]
            row(dtype, *(f"{took[name] * 1e6:.0f}" for name in sizes), times(ratios[dtype]))
    bench.verdicts.at_most("Eight updates into 2^26 cells against 2^10, any dtype", ratios, 2)
