"""What the log and its checkpoints cost. The folders lie in TMPDIR, which must be on a disk."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from bench.arrays import WrongResultError
from bench.connection import Connection
from bench.context import Context
from bench.peers import redis
from bench.report import milliseconds, row, table, times
from support.daemon import READY, Server, clean_environment

ROWS, COLUMNS, ROWS_A_CALL, CONNECTIONS = 1_000_000, 64, 256, 16
ROW_BYTES = 4 * COLUMNS
DIFFERENT_CALLS = 2048
TURN_SECONDS = 2
REDIS_CALLS = 3000
DISK_CALLS = 8192
WRITTEN_PER_BYTE = 2.5  # by the log and its checkpoints


class Load:
    """wrk on 16 connections, each call adding ones to 256 random rows of the table."""

    def __init__(self, bench: Context, folder: Path, rows: int) -> None:
        self._path = folder / "requests"
        operands = {
            "indices": ("int64", [ROWS_A_CALL, 1], 0),
            "updates": ("float32", [ROWS_A_CALL, COLUMNS], 8 * ROWS_A_CALL),
        }
        call: dict[str, object] = {"input": "table", "reduce": "add", "inplace": True}
        for name, (dtype, shape, offset) in operands.items():
            call[name] = {"dtype": dtype, "shape": shape, "bytes_at": offset}
        text = json.dumps(call).ljust(320)  # which aligns the data
        head = (
            "POST /v1/ops/ScatterNd HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Inference-Header-Content-Length: {len(text)}\r\n"
            f"Content-Length: {len(text) + (8 + ROW_BYTES) * ROWS_A_CALL}\r\n\r\n{text}"
        ).encode()
        ones = np.ones((ROWS_A_CALL, COLUMNS), np.float32).tobytes()
        calls = DIFFERENT_CALLS // bench.shrink
        indices = np.random.default_rng(bench.seed).integers(0, rows, (calls, ROWS_A_CALL))
        self._path.write_bytes(b"".join(head + index.tobytes() + ones for index in indices))
        self._size = self._path.stat().st_size // calls

    @contextmanager
    def running(self, server: Server, seconds: int) -> Iterator[subprocess.Popen[str]]:
        script = Path(__file__).with_name("requests.lua")
        flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=60s", f"-s{script}"]
        command = ["wrk", *flags, server.url, "--", str(self._path), str(self._size)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def rate(self, server: Server, seconds: int) -> float:
        with self.running(server, seconds) as process:
            summary = json.loads(process.communicate()[0].splitlines()[-1])
        if summary["errors"] or not summary["requests"]:
            raise WrongResultError(f"wrk saw errors or no replies: {summary}")
        return float(summary["requests"] / summary["microseconds"] * 1e6)


@contextmanager
def killed_daemon(bench: Context, *flags: str | Path) -> Iterator[Connection]:
    """It is killed at the end, so that its log stays."""
    usual = ["--listen=127.0.0.1:0", "--log-level=warning", "--idle-timeout=1h"]
    command = [bench.program, *usual, *flags]
    environment = clean_environment() | {"SCATTERD_WORKERS": str(bench.workers)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as process:
        assert process.stdout
        try:
            url = process.stdout.readline().removeprefix(READY).strip()
            with closing(Connection(Server(url, process.pid))) as connection:
                yield connection
        finally:
            process.kill()


def metric(connection: Connection, name: str) -> float:
    text = connection.request("GET", "/metrics").decode()
    return float(text.split(f"\nscatterd_{name} ")[1].split()[0])


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def write_row(connection: Connection) -> float:
    path = "/v1/tensors/table?offset=0"
    return seconds_of(lambda: connection.request("PATCH", path, bytes(ROW_BYTES)))


def _lone_write(server: Server, folder: Path, count: int) -> None:
    """Takes turns with a bare write and flush. http.client would itself cost as much as that."""
    head = f"PATCH /v1/tensors/table?offset=0 HTTP/1.1\r\nHost: {server.address}\r\n"
    request = f"{head}Content-Length: {ROW_BYTES}\r\n\r\n".encode() + bytes(ROW_BYTES)
    host, _, port = server.address.rpartition(":")
    with (
        socket.create_connection((host, int(port))) as caller,
        (folder / "flushed").open("wb", buffering=0) as file,
    ):

        def call() -> None:
            caller.sendall(request)
            reply = caller.recv(4096)
            while reply and not reply.rstrip().endswith(b"}"):
                reply += caller.recv(4096)
            if not reply.startswith(b"HTTP/1.1 200"):
                raise WrongResultError(f"a lone write got {reply!r}")

        def flush() -> None:
            file.write(bytes(ROW_BYTES))
            os.fdatasync(file)

        pairs = [(seconds_of(call), seconds_of(flush)) for _ in range(count)]
    ours, bare = map(median, zip(*pairs, strict=True))
    table("A lone write of one row, under sync", "Call, ms", "Write and flush, ms", "Ratio")
    row(milliseconds(ours), milliseconds(bare), times(ours / bare))


def _disk_rate(folder: Path, calls: int) -> float:
    """The calls a second that the disk would allow if writing were all that they took."""
    piece = bytes(int(ROWS_A_CALL * ROW_BYTES * WRITTEN_PER_BYTE))
    with TemporaryFile(dir=folder, buffering=0) as file:
        start = time.perf_counter()
        for _ in range(calls):
            file.write(piece)
        os.fdatasync(file)
        return calls / (time.perf_counter() - start)


def rate(bench: Context) -> None:
    rows, seconds = ROWS // bench.shrink, max(TURN_SECONDS // bench.shrink, 1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        load = Load(bench, folder, rows)
        daemons = {"No data folder": stack.enter_context(killed_daemon(bench))}
        for mode in "lazy", "sync":
            flags = ["--data-dir", str(folder / mode), "--durability", mode]
            daemons[mode] = stack.enter_context(killed_daemon(bench, *flags))
        for connection in daemons.values():
            connection.fill("table", "float32", (rows, COLUMNS), 1)
        _lone_write(daemons["sync"].server, folder, 2560 // bench.shrink)
        turns = [
            [load.rate(each.server, seconds) for each in daemons.values()]
            for _ in range(bench.rounds)
        ]
    rates = dict(zip(daemons, map(median, zip(*turns, strict=True)), strict=True))
    with TemporaryDirectory() as own:
        disk = [_disk_rate(Path(own), DISK_CALLS // bench.shrink) for _ in range(bench.rounds)]
        rates["A plain file, written as much as they write"] = median(disk)
    if "redis" in bench.peers:
        with TemporaryDirectory() as own, redis.serve(Path(own), rows, ROW_BYTES) as port:
            call = (port, rows, ROW_BYTES, ROWS_A_CALL, REDIS_CALLS)
            rates["Redis"] = median(redis.rate(*call) for _ in range(bench.rounds))

    title = f"Adding {ROWS_A_CALL} rows of {COLUMNS} float32, on {CONNECTIONS} connections"
    table(title, "Server", "Calls a second", "Of that without a folder")
    for name, value in rates.items():
        row(name, f"{value:,.0f}", f"{value / rates['No data folder']:.0%}")


def _folder_bytes(folder: Path) -> int:
    total = 0
    for path in folder.glob("*/*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def _written(server: Server) -> int:
    return int(Path(f"/proc/{server.pid}/io").read_text().split("\nwrite_bytes:")[1].split()[0])


def _watch_cycles(connection: Connection, folder: Path, data: int, cycles: int) -> list[str]:
    """Writes beside the load, from one checkpoint's end to a later one's."""
    latencies: dict[bool, list[float]] = {False: [], True: []}  # by whether one is under way
    first = metric(connection, "snapshots_total") + 1
    while metric(connection, "snapshots_total") < first:
        time.sleep(0.01)
    calls, written, peak = metric(connection, "kernels_total"), _written(connection.server), 0
    while metric(connection, "snapshots_total") < first + cycles:
        for _ in range(10):
            is_under_way = len(list(folder.glob("log/*.log"))) > 1
            latencies[is_under_way].append(write_row(connection))
        peak = max(peak, _folder_bytes(folder))
    changed = (metric(connection, "kernels_total") - calls) * ROWS_A_CALL * ROW_BYTES
    calm, busy = (float(np.percentile(each or [np.nan], 99)) for each in latencies.values())
    cells = [times((_written(connection.server) - written) / changed), times(peak / data)]
    return [*cells, milliseconds(calm), milliseconds(busy)]


def _restart(bench: Context, folder: Path) -> float:
    with ExitStack() as stack:
        return seconds_of(lambda: stack.enter_context(killed_daemon(bench, "--data-dir", folder)))


def _measure_checkpoints(bench: Context, scratch: Path, rows: int, cycles: int) -> list[str]:
    folder, data = scratch / "data", rows * ROW_BYTES
    with killed_daemon(bench, "--data-dir", folder) as connection:
        connection.fill("table", "float32", (rows, COLUMNS), 1)
        with Load(bench, scratch, rows).running(connection.server, 600):
            cells = _watch_cycles(connection, folder, data, cycles)
            while metric(connection, "log_bytes") < 0.62 * data:  # nearly the longest log
                time.sleep(0.002)
    with_log = min(_restart(bench, folder) for _ in range(2))
    with killed_daemon(bench, "--data-dir", folder) as connection:
        connection.request("POST", "/v1/snapshot")
    without = min(_restart(bench, folder) for _ in range(2))
    return [*cells, milliseconds(with_log), milliseconds(without), times(with_log / without)]


def checkpoints(bench: Context, scale: int = 1) -> None:
    rows = ROWS * scale // bench.shrink
    costs = ("Written / changed", "Largest folder / data", "p99, ms", "p99 in a checkpoint, ms")
    restarts = ("Restart, ms", "Snapshot alone, ms", "Ratio")
    table("Checkpoints under sync, and a restart after a kill", "Rows", *costs, *restarts)
    with TemporaryDirectory() as scratch:
        cycles = 1 if scale * bench.shrink > 1 else 5
        row(f"{rows:,}", *_measure_checkpoints(bench, Path(scratch), rows, cycles))


def large_checkpoints(bench: Context) -> None:
    checkpoints(bench, 10)
