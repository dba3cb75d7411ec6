"""What followers cost, under the load of durability.py, with all daemons on this machine."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from bench.arrays import WrongResultError
from bench.connection import Connection
from bench.context import Context
from bench.durability import (
    COLUMNS,
    REDIS_CALLS,
    ROW_BYTES,
    ROWS,
    ROWS_A_CALL,
    TURN_SECONDS,
    Load,
    killed_daemon,
    metric,
    seconds_of,
    write_row,
)
from bench.peers import redis
from bench.report import milliseconds, row, table, times
from support.daemon import Server

COPIED_ROWS = 4_000_000


def _ask(server: Server, path: str, position: int = 0) -> int:
    with closing(HTTPConnection(server.address)) as connection:
        connection.request("GET", path, headers={"Scatterd-Min-Position": str(position)})
        return connection.getresponse().status


def _await(follower: Connection, leader: Connection) -> None:
    position = json.loads(leader.request("GET", "/v1"))["position"]
    while _ask(follower.server, "/v1", position) != 200:
        time.sleep(0.005)


@contextmanager
def _follower(
    bench: Context, leader: Connection, folder: Path, *flags: str
) -> Iterator[Connection]:
    url = leader.server.url
    with killed_daemon(bench, "--data-dir", folder, "--follow", url, *flags) as follower:
        _await(follower, leader)
        yield follower


def _check(follower: Connection, leader: Connection) -> None:
    _await(follower, leader)
    path = "/v1/tensors/table?format=raw"
    if follower.request("GET", path) != leader.request("GET", path):
        raise WrongResultError("a follower's table differs from its leader's")


def _lags(leader: Server, follower: Server, goes_on: Callable[[], bool]) -> Iterator[float]:
    """From the reply to a write until the follower's reply that shows it."""
    with (
        closing(HTTPConnection(leader.address)) as writer,
        closing(HTTPConnection(follower.address)) as reader,
    ):
        while goes_on():
            writer.request("PATCH", "/v1/tensors/table?offset=0", bytes(ROW_BYTES))
            with writer.getresponse() as reply:
                wanted = {"Scatterd-Min-Position": reply.headers["Scatterd-Position"]}
                reply.read()
            start = time.perf_counter()
            reader.request("GET", "/v1/tensors/table?format=raw&rows=0:1", headers=wanted)
            reader.getresponse().read()
            yield time.perf_counter() - start
            time.sleep(0.005)


def _catch_up_rate(load: Load, leader: Connection, follower: Connection) -> float:
    """The follower is frozen for a second of the load, and then has the machine to itself."""
    _await(follower, leader)
    before = metric(leader, "kernels_total")
    os.kill(follower.server.pid, signal.SIGSTOP)
    try:
        load.rate(leader.server, 1)
    finally:
        os.kill(follower.server.pid, signal.SIGCONT)
    seconds = seconds_of(lambda: _await(follower, leader))
    return (metric(leader, "kernels_total") - before) / seconds


def _redis_rows(bench: Context, rows: int) -> None:
    with TemporaryDirectory() as own, TemporaryDirectory() as other, ExitStack() as stack:
        port = stack.enter_context(redis.serve(Path(own), rows, ROW_BYTES))
        call = (port, rows, ROW_BYTES, ROWS_A_CALL, max(REDIS_CALLS // bench.shrink, 16))
        alone = median(redis.rate(*call) for _ in range(bench.rounds))
        stack.enter_context(redis.replica(Path(other), port))
        turns = [redis.replicated_rate(*call) for _ in range(bench.rounds)]
    rate, lags = median(each[0] for each in turns), [lag for each in turns for lag in each[1]]
    row("Redis", f"{alone:,.0f}", "", "", "")
    shares = f"{rate / alone:.0%}", f"{min(each[0] for each in turns) / alone:.0%}"
    row("Redis with a replica and WAIT", f"{rate:,.0f}", *shares, _percentiles(lags))


def _percentiles(seconds: list[float]) -> str:
    return ", ".join(milliseconds(float(each)) for each in np.percentile(seconds, [50, 99, 100]))


def rates(bench: Context) -> None:
    rows, seconds = ROWS // bench.shrink, max(TURN_SECONDS // bench.shrink, 1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        load, leaders = Load(bench, folder, rows), []
        for name in "alone", "followed", "guarded":
            leaders.append(stack.enter_context(killed_daemon(bench, "--data-dir", folder / name)))
            leaders[-1].fill("table", "float32", (rows, COLUMNS), 1)
        _, followed, guarded = leaders
        follower = stack.enter_context(_follower(bench, followed, folder / "follower"))
        standby = stack.enter_context(
            _follower(bench, guarded, folder / "standby", "--follow-as=b")
        )
        guarded.request("PUT", "/v1/standby", b'{"name": "b"}')
        turns, lags = [], list[float]()
        for _ in range(bench.rounds):
            turn = [load.rate(each.server, seconds) for each in leaders]
            turns.append([*turn, _catch_up_rate(load, followed, follower)])
            with load.running(followed.server, seconds) as wrk:
                lags += _lags(followed.server, follower.server, lambda: wrk.poll() is None)
        _check(follower, followed)
        _check(standby, guarded)

    title = f"Adding {ROWS_A_CALL} rows of {COLUMNS} float32, on 16 connections"
    lag = "Lag in ms: median, p99, most"
    table(title, "Server", "Calls a second", "Of that alone", "In the worst turn", lag)
    names = "sync alone", "With a follower", "With a standby", "A follower that catches up"
    for place, name in enumerate(names):
        shares = [turn[place] / turn[0] for turn in turns]
        rate = f"{median(turn[place] for turn in turns):,.0f}"
        shown = _percentiles(lags) if place == 1 and lags else ""
        row(name, rate, f"{median(shares):.0%}", f"{min(shares):.0%}", shown)
    if "redis" in bench.peers:
        _redis_rows(bench, rows)


def _download(leader: Server, path: Path) -> None:
    url = f"{leader.url}/v1/tensors/table?format=raw"
    subprocess.run(["curl", "-sSf", "--noproxy", "*", "-o", path, url], check=True)
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file)


def _beside_a_writer(leader: Server, action: Callable[[], object]) -> tuple[float, list[float]]:
    with ThreadPoolExecutor(1) as pool, closing(Connection(leader)) as writer:
        work, latencies = pool.submit(seconds_of, action), list[float]()
        while not work.done() or not latencies:
            latencies.append(write_row(writer))
            time.sleep(0.005)
        return work.result(), latencies


def _copy_turn(bench: Context, leader: Connection) -> list[tuple[float, list[float]]]:
    with (
        TemporaryDirectory() as own,
        ExitStack() as stack,
        closing(Connection(leader.server)) as asker,
    ):
        actions: list[Callable[[], object]] = [
            lambda: _download(leader.server, Path(os.devnull)),
            lambda: _download(leader.server, Path(own) / "file"),
            lambda: stack.enter_context(_follower(bench, asker, Path(own) / "follower")),
        ]
        return [_beside_a_writer(leader.server, action) for action in actions]


def first_copy(bench: Context) -> None:
    rows = COPIED_ROWS // bench.shrink
    with TemporaryDirectory() as own, killed_daemon(bench, "--data-dir", own) as leader:
        leader.fill("table", "float32", (rows, COLUMNS), 1)
        leader.request("POST", "/v1/snapshot")
        turns = [_copy_turn(bench, leader) for _ in range(bench.rounds)]
    writer = "A writer's ms: median, p99, most"
    table(
        f"Copying {rows * ROW_BYTES:,} bytes", "Way", "MB/s", "First copy / this", "Worst", writer
    )
    names = "Raw download, dropped", "Raw download, to a flushed file", "First copy, until ready"
    for place, name in enumerate(names):
        speed = rows * ROW_BYTES / median(turn[place][0] for turn in turns) / 1e6
        ratios = [turn[place][0] / turn[-1][0] for turn in turns]
        latencies = [each for turn in turns for each in turn[place][1]]
        row(
            name,
            f"{speed:,.0f}",
            times(median(ratios)),
            times(min(ratios)),
            _percentiles(latencies),
        )
    if "redis" in bench.peers:
        with TemporaryDirectory() as own, TemporaryDirectory() as other, ExitStack() as stack:
            port = stack.enter_context(redis.serve(Path(own), rows, ROW_BYTES))
            seconds = seconds_of(lambda: stack.enter_context(redis.replica(Path(other), port)))
        ratio = times(seconds / median(turn[-1][0] for turn in turns))
        row(
            "Redis, until its replica is up",
            f"{rows * ROW_BYTES / seconds / 1e6:,.0f}",
            ratio,
            "",
            "",
        )
