"""This build against another, such as the last release: the same bits, and how long each takes.

The two daemons take turns. A ratio above 1 means that this build is slower.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.arrays import Array, require_same_bits
from bench.connection import Connection, stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.rows import CALLS_SHARE, RATE, Shape, draw_shape
from bench.timing import SETTLE_SECONDS, Action, best_times
from bench.workloads import ALL

HEADINGS = "Kind", "Call", "Baseline, ms", "This build, ms", "Ratio"
Ratios = dict[str, list[float]]

# An operator's name, its stored operands, and its other fields. It writes the tensor "y".
RowCall = tuple[str, dict[str, Array], dict[str, Any]]


def _race(bench: Context, ratios: Ratios, kind: str, call: object, actions: list[Action]) -> None:
    contenders = dict(zip(("baseline", "ours"), actions, strict=True))
    took = best_times(contenders, bench.rounds, SETTLE_SECONDS / bench.shrink)
    ratios.setdefault(kind, []).append(took["ours"] / took["baseline"])
    row(kind, call, *map(milliseconds, took.values()), times(ratios[kind][-1]))


def _summarise(title: str, ratios: Ratios) -> None:
    table(title, "Kind", "Calls", "Geometric mean", "Worst", "Best")
    for kind, own in ratios.items():
        row(kind, len(own), *map(times, (geometric_mean(own), max(own), min(own))))


def named(bench: Context) -> None:
    if not bench.baseline:
        return
    table("Named workloads against the baseline: every call", *HEADINGS)
    ratios: Ratios = {}
    for name, call in bench.chosen(ALL):
        with ExitStack() as stack:
            pair = [stack.enter_context(stored(s, call)) for s in bench.both_daemons(stack)]
            for ours in pair:
                ours.one_shot()
                ours.repeated()
            require_same_bits(name, pair[1].result(), pair[0].result())
            _race(bench, ratios, "One-shot", name, [ours.one_shot for ours in pair])
            _race(bench, ratios, "Repeated", name, [ours.repeated for ours in pair])
    _summarise("Named workloads against the baseline", ratios)


def _messages(shape: Shape) -> Iterator[tuple[str, RowCall]]:
    x, targets, out = shape.values(), shape.ids(), {"out": "y"}
    edges = {"src": x, "src_index": shape.ids(), "weights": shape.values(shape.messages)}
    offsets = np.searchsorted(np.sort(targets), np.arange(shape.rows + 1))
    yield "CSR product", ("SegmentReduce", edges | {"offsets": offsets}, out)
    bags = {"src": x.astype(np.float16), "src_index": edges["src_index"], "offsets": offsets}
    yield "Bag of float16", ("SegmentReduce", bags, out | {"reduce": "mean"})
    edges |= {"y": x, "index": targets}
    yield "Edge list", ("IndexReduce", edges, {"inplace": True})
    yield "Edge list, repeated", ("IndexReduce", edges, {"inplace": True, "repeatable": True})


def _steps(shape: Shape) -> Iterator[tuple[str, RowCall]]:
    grad, rate = shape.values(shape.messages, shape.width), {"lr": RATE}
    step = {"y": shape.values(), "index": shape.ids(), "grad": grad}
    zeros = np.zeros_like(step["y"])
    yield "SparseSgd", ("SparseSgd", step, rate)
    halves = {name: step[name].astype(np.float16) for name in ("y", "grad")}
    view = {"tensor": "y", "shape": step["y"].shape}  # which rounds to nearest, as 0.2 does
    yield "SparseSgd on float16", ("SparseSgd", step | halves, rate | {"table": view})
    yield "SparseAdagrad", ("SparseAdagrad", step | {"state": zeros}, rate)
    moments = {"m": zeros, "v": zeros, "step": np.zeros(1, np.int64)}
    yield "SparseAdam", ("SparseAdam", step | moments, rate)


def _store(daemon: Connection, call: RowCall) -> Action:
    op, operands, fields = call
    for name, array in operands.items():
        daemon.put(name, array)
    target = "self" if op == "IndexReduce" else "table"
    request = {target if name == "y" else name: name for name in operands} | fields
    if "repeatable" not in fields:
        return partial(daemon.request, "POST", f"/v1/ops/{op}", json.dumps(request).encode())
    plan = daemon.json("POST", f"/v1/ops/{op}/workspace-size", request)
    return partial(daemon.request, "POST", f"/v1/executors/{plan['executor']}/execute")


def _send_gradient(daemon: Connection, call: RowCall) -> Action:
    """As in training, where each step has a new one."""
    step = _store(daemon, call)

    def send_and_step() -> None:
        daemon.put("grad", call[1]["grad"])
        step()

    return send_and_step


def _drawn(
    bench: Context,
    title: str,
    make: Callable[[Shape], Iterator[tuple[str, RowCall]]],
    prepare: Callable[[Connection, RowCall], Action] = _store,
) -> None:
    if not bench.baseline:
        return
    table(f"{title} against the baseline: every call", *HEADINGS)
    rng = np.random.default_rng(bench.seed)
    ratios: Ratios = {}
    for _ in range(max(1, bench.calls // CALLS_SHARE)):
        shape = draw_shape(rng, bench.shrink, is_graph=make is _messages)
        for kind, call in make(shape):
            with ExitStack() as stack:
                servers = bench.both_daemons(stack)
                pair = [stack.enter_context(closing(Connection(server))) for server in servers]
                actions = [prepare(daemon, call) for daemon in pair]
                _race(bench, ratios, kind, shape, actions)
                require_same_bits(f"{kind}, {shape}", *(each.get_bytes("y") for each in pair))
    _summarise(f"{title} against the baseline, with seed {bench.seed}", ratios)


def messages(bench: Context) -> None:
    _drawn(bench, "Message passing", _messages)


def steps(bench: Context) -> None:
    """Against version 0.2, this shows what it costs to refuse gradients that are not finite."""
    _drawn(bench, "Optimiser steps", _steps)
    _drawn(bench, "Optimiser steps that first send their gradient", _steps, _send_gradient)
