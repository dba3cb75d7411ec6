"""Small calls: how many a second, and how long they wait behind a long kernel."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench.arrays import WrongResultError, require_same_bits
from bench.call import Call
from bench.connection import Connection, stored
from bench.context import Context
from bench.report import row, table
from bench.timing import Action, seconds
from support.daemon import Server, serve

PATH = "/v1/ops/Scatter?format=values"
REQUEST = {
    "self": {"dtype": "float32", "data": [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]},
    "dim": 1,
    "index": {"dtype": "int64", "data": [[0, 0, 2], [1, 0, 2]]},
    "src": {"dtype": "float32", "data": [[-1, -2, -3], [-4, -5, -6]]},
    "reduce": "add",
}
ANSWER = [-3, 1, -1, 3, -1, 1, 0, 7, 8, 9, 10, 11]
TURN_SECONDS = 1


def _wrk(url: str, *body: str) -> float:
    """Requests a second."""
    script = Path(__file__).with_name("wrk.lua")
    command = ["wrk", "-t1", "-c16", f"-d{TURN_SECONDS}s", "--timeout=60s", f"-s{script}", url]
    output = subprocess.check_output([*command, "--", *body], text=True)
    summary = json.loads(output.splitlines()[-1])
    if summary["errors"] or not summary["requests"]:
        raise WrongResultError(f"wrk saw errors or no replies:\n{output}")
    return float(summary["requests"] / summary["microseconds"] * 1e6)


def _checked_load(server: Server) -> tuple[str, str]:
    with closing(Connection(server)) as connection:
        if (data := connection.json("POST", PATH, REQUEST)["output"]["data"]) != ANSWER:
            raise WrongResultError(f"the small call gave {data}")
    return server.url + PATH, json.dumps(REQUEST)


def rate(bench: Context) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(bench.daemon())
        loads = {"/healthz": (server.url + "/healthz",), "Inline Scatter": _checked_load(server)}
        if "fastapi" in bench.peers:
            peer = serve(sys.executable, "-m", "bench.peers.web_service", str(bench.workers))
            loads["FastAPI and NumPy"] = _checked_load(stack.enter_context(peer))
        turns = [[_wrk(*load) for load in loads.values()] for _ in range(bench.rounds)]

    rates = dict(zip(loads, map(median, zip(*turns, strict=True)), strict=True))
    table("Small calls, from wrk on 16 connections", "Request", "A second")
    for name, value in rates.items():
        row(name, f"{value:,.0f}")
    for name, bound in (("/healthz", 1 / 3), ("FastAPI and NumPy", 10)):
        if name in rates:
            ratio = rates["Inline Scatter"] / rates[name]
            bench.verdicts.at_least(f"Small inline calls a second against {name}", ratio, bound)


def _sample(action: Action, duration: float) -> list[float]:
    end = time.monotonic() + duration
    samples = [seconds(action)]
    while time.monotonic() < end:
        samples.append(seconds(action))
    return samples


def _sample_beside(background: Action, sample: partial[list[float]]) -> list[float]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            background()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            return sample()
        finally:
            stop.set()
            running.result()


def latency(bench: Context) -> None:
    counters = Call(np.zeros(1024, np.int64), np.arange(8), np.ones(8, np.int64), 0, "add")
    idle: list[float] = []
    busy: list[float] = []
    with (
        bench.daemon() as server,
        stored(server, bench.make("random-1d"), "long") as long,
        stored(server, counters, "small") as small,
    ):
        sample = partial(_sample, small.one_shot, TURN_SECONDS / bench.shrink)
        for _ in range(bench.rounds):
            idle += sample()
            busy += _sample_beside(long.one_shot, sample)
        counted = counters.expected() * (len(idle) + len(busy))
        require_same_bits("small calls beside a long one", small.result(), counted)

    table("Small calls on a stored tensor, in microseconds", "Daemon", "Calls", "Median", "99%")
    for name, samples in (("idle", idle), ("running random-1d", busy)):
        row(name, len(samples), *(f"{t * 1e6:.0f}" for t in np.percentile(samples, [50, 99])))
    ratio = float(np.percentile(busy, 99) / np.percentile(idle, 99))
    bench.verdicts.at_most("99th percentile beside a long kernel, against idle", ratio, 10)
