"""What other work on the daemon costs a call: long kernels on every worker, or an open download."""

import json
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from bench.arrays import require_same_bits
from bench.connection import Connection, stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, seconds
from bench.workloads import Maker
from support.daemon import Server

SHORT_ROWS, SHORT_WIDTH = 300, 128
SAMPLING_SECONDS, PAUSE_SECONDS = 0.5, 0.002
DOWNLOADED = ("random-1d", "graph", "last-axis", "embedding", "kv-cache", "points")


@contextmanager
def repeating(actions: list[Action], pause: float = 0) -> Iterator[list[float]]:
    """Repeats each action on a thread of its own, and gives the list of their times."""
    stop, took = threading.Event(), []

    def repeat(action: Action) -> None:
        took.append(seconds(action))
        while not stop.wait(pause):
            took.append(seconds(action))

    with ThreadPoolExecutor(len(actions)) as threads:
        running = [threads.submit(repeat, action) for action in actions]
        try:
            yield took
        finally:
            stop.set()
            for future in running:
                future.result()


def _sample(action: Action, duration: float) -> list[float]:
    """With pauses, or else most samples would come from the moments when there is no wait."""
    end, samples = time.monotonic() + duration, [seconds(action)]
    while time.monotonic() < end:
        time.sleep(PAUSE_SECONDS)
        samples.append(seconds(action))
    return samples


def _as_json(connection: Connection, rows: list[int]) -> Action:
    """A look-up whose reply is numbers in JSON, which are encoded off the connection's thread."""
    indices = {"dtype": "int64", "data": [[row] for row in rows]}
    body = json.dumps({"input": "read.target", "indices": indices}).encode()
    return partial(connection.request, "POST", "/v1/ops/GatherNd?format=values", body)


def latency(bench: Context) -> None:
    make = Maker(bench.shrink)
    update = make.scatter_nd((100_000, SHORT_WIDTH), SHORT_ROWS * bench.shrink, "none")
    look_up = replace(update, updates=None)
    long = make.scatter((1 << 24,), (1 << 26,))
    duration = SAMPLING_SECONDS * bench.rounds / bench.shrink
    table(
        f"Calls of {SHORT_ROWS} rows while long calls fill every worker, in milliseconds",
        *("Call", "Idle, 95%", "Busy, median", "Busy, 95%", "A long call", "95% / long"),
    )
    with bench.daemon() as server, ExitStack() as stack:
        longs = [stack.enter_context(stored(server, long, f"l{i}")) for i in range(bench.workers)]
        read = stack.enter_context(stored(server, look_up, "read"))
        write = stack.enter_context(stored(server, update, "write"))
        connection = stack.enter_context(closing(Connection(server)))
        as_json = _as_json(connection, look_up.index[:, 0].tolist())
        shorts = {"Look-up": read.one_shot, "Update": write.one_shot, "Look-up as JSON": as_json}
        for name, action in shorts.items():
            idle = _sample(action, duration / 4)
            with repeating([each.one_shot for each in longs]) as long_times:
                busy = _sample(action, duration)
            figures = np.percentile(idle, 95), *np.percentile(busy, [50, 95])
            usual = statistics.median(long_times)
            row(name, *map(milliseconds, (*figures, usual)), f"{figures[-1] / usual:.1%}")
        require_same_bits("look-ups beside long calls", read.result(), look_up.expected())
        require_same_bits("updates beside long calls", write.result(), update.expected())


@contextmanager
def _stalled_download(server: Server, name: str) -> Iterator[None]:
    host, _, port = server.address.rpartition(":")
    with socket.socket() as download:
        download.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        download.connect((host, int(port)))
        download.sendall(
            f"GET /v1/tensors/{name}?format=raw HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
        )
        download.recv(1)
        yield


def beside_a_download(bench: Context) -> None:
    """The best time leaves out the copying, since only the first call has blocks to copy."""
    table(
        "In place while a download is open, in milliseconds", "Workload", "Alone", "Open", "Ratio"
    )
    with bench.daemon() as server:
        for name in (name for name in DOWNLOADED if name in bench.workloads):
            call = bench.make(name)
            with stored(server, call, "alone") as alone, stored(server, call, "read") as read:
                with _stalled_download(server, "read.target"):
                    took = bench.best_times({"alone": alone.one_shot, "read": read.one_shot})
                require_same_bits(f"{name} beside a download", read.result(), alone.result())
            row(name, *map(milliseconds, took.values()), times(took["read"] / took["alone"]))
