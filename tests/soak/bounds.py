"""The manual's sizes for memory and disk hold under writes at full speed, and through restarts."""

import random
import signal
import subprocess
import time
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from soak.client import Client, check_resident, encode, require
from support.daemon import READY, Server, clean_environment
from support.load import allocated_bytes, pipeline, request

MIB = 1 << 20
CONNECTIONS = 16
SMALL = 64  # bytes
ROW, ROWS_IN_A_CALL = 4096, 64
LONGEST_NAME = len("t1000000")
SLOWEST = 5  # stopping and starting, against replaying the log


@dataclass
class Folder:
    """One table and many small tensors."""

    program: Path
    path: Path
    table_mib: int
    small: int
    keys: int = 0
    additions: int = 0  # to the table's first row

    @property
    def max_memory_mib(self) -> int:
        """Little more than the data needs, or else the bound would say nothing."""
        return self.table_mib + 32 + self.small * 900 // MIB

    @property
    def disk_bound(self) -> int:
        data = self.table_mib * MIB + self.small * (SMALL + LONGEST_NAME + 48)
        return 4 * (data + self.keys * (100 + LONGEST_NAME)) + 100 * MIB

    @contextmanager
    def served(self, mode: str, ending: signal.Signals, quiet: bool = False) -> Iterator[Server]:
        flags = [f"--data-dir={self.path}", f"--durability={mode}", "--log-level=error"]
        limits = [f"--max-memory={self.max_memory_mib}M", f"--max-tensors={self.small + 1}"]
        command = [str(self.program), "--listen=127.0.0.1:0", *flags, *limits]
        errors = subprocess.DEVNULL if quiet else None
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, env=clean_environment(), text=True
        ) as process:
            try:
                line = process.stdout.readline() if process.stdout else ""
                require(line.startswith(READY), "the daemon did not start")
                yield Server(line.removeprefix(READY).strip(), process.pid)
            finally:
                process.send_signal(ending)
        require(process.returncode in (0, -signal.SIGKILL), f"status {process.returncode}")

    def put_small(self, number: int, key: str = "") -> bytes:
        line = f"PUT /v1/tensors/t{number}?dtype=uint8&shape={SMALL}"
        return request(line, random.randbytes(SMALL), key)

    def create(self, server: Server) -> None:
        table = {"dtype": "int32", "shape": [self.table_mib * MIB // ROW, ROW // 4], "fill": 1}
        with closing(Client(server)) as client:
            client.ask("PUT", "/v1/tensors/table", table)
        statuses = pipeline(server.url, map(self.put_small, range(self.small)), CONNECTIONS)
        require(statuses[201] == self.small, f"the uploads got {statuses}")

    def writes(self) -> Iterator[bytes]:
        """Enough to fill the disk's bound twice over, among new values for small tensors."""
        rows = range(1, self.table_mib * MIB // ROW)
        call = {"input": "table", "updates": 1, "reduce": "add", "inplace": True}
        bodies = cycle(
            encode(call | {"indices": [[0], *zip(random.sample(rows, ROWS_IN_A_CALL - 1))]})
            for _ in range(len(rows) // 16)
        )
        calls = 2 * self.disk_bound // (ROWS_IN_A_CALL * ROW)
        for _ in range(calls):
            self.additions += 1
            yield request("POST /v1/ops/ScatterNd", next(bodies), self.new_key())
            for _ in range(self.small // 4 // calls):
                yield self.put_small(random.randrange(self.small), self.new_key())

    def new_key(self) -> str:
        self.keys += 1
        return f"k{self.keys}"

    def check(self, server: Server) -> str:
        with closing(Client(server)) as client:
            row = client.fetch("GET", "/v1/tensors/table?format=raw&rows=0:1")
            metrics = client.fetch("GET", "/metrics").decode()
        require(set(array("i", row)) == {1 + self.additions}, "a write was lost")
        require(f"\nscatterd_tensors {self.small + 1}\n" in metrics, "a tensor was lost")
        return check_resident(server, self.max_memory_mib, CONNECTIONS)


@contextmanager
def disk_within_bound(folder: Folder) -> Iterator[None]:
    def watch() -> tuple[int, int]:
        """The sample that came closest to its bound, and that bound."""
        samples = []
        while not done.wait(0.005):
            samples.append((allocated_bytes(folder.path), folder.disk_bound))
        return max(samples, key=lambda sample: sample[0] / sample[1])

    done = Event()
    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
    size, bound = watcher.result()
    verdict = f"the folder took {size / MIB:.0f} MiB when it might take {bound / MIB:.0f}"
    require(size <= bound, verdict)
    print(f"  {verdict}")


def press(folder: Folder) -> None:
    for mode in "sync", "lazy":
        print(f"{mode}, a table of {folder.table_mib} MiB and {folder.small} small tensors:")
        with disk_within_bound(folder):
            with folder.served(mode, signal.SIGKILL) as server:
                statuses = pipeline(server.url, folder.writes(), CONNECTIONS)
                require(set(statuses) == {200}, f"the writes got {statuses}")
                print(f"  under {statuses[200]} writes, {folder.check(server)}")
            with folder.served(mode, signal.SIGTERM) as server:
                print(f"  after a kill, {folder.check(server)}")


def time_restarts(folder: Folder) -> float:
    """Creates the tensors. Gives how many times slower than their replay a stop or a start is."""
    obstacle = folder.path / "manifest.new"  # to checkpoints, so that the log keeps them all
    with folder.served("lazy", signal.SIGKILL, quiet=True) as server:
        obstacle.mkdir()
        folder.create(server)
    began = time.monotonic()
    with folder.served("sync", signal.SIGTERM) as server:
        replay = time.monotonic() - began
        folder.check(server)
        obstacle.rmdir()
        began = time.monotonic()
    stop = time.monotonic() - began
    with folder.served("sync", signal.SIGTERM) as server:
        start = time.monotonic() - began - stop
        folder.check(server)
    print(f"{folder.small} tensors: replay {replay:.2f} s, stop {stop:.2f} s, start {start:.2f} s")
    return max(stop, start) / replay


def run(program: Path, table_mib: int, tensors: int, judges_time: bool, seed: int) -> None:
    random.seed(seed)
    with TemporaryDirectory() as path:
        folder = Folder(program, Path(path), table_mib, small=0)
        with folder.served("sync", signal.SIGTERM) as server:
            folder.create(server)
        press(folder)
    with TemporaryDirectory() as path:
        folder = Folder(program, Path(path), table_mib=4, small=tensors)
        ratio = time_restarts(folder)
        press(folder)
    require(not judges_time or ratio < SLOWEST, f"a stop or a start took {ratio:.1f} replays")
