"""The daemon is killed under clients that retry, again and again. Each call must apply once."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Semaphore

import numpy as np
from numpy.typing import NDArray

import scatterd
from soak.client import require
from support.daemon import PATIENCE_SECONDS, READY, clean_environment

WRITERS = 6
ROWS, COLUMNS = 2048, 256
MANY_ROWS = 1024  # now and then, so that the log soon makes a checkpoint due


def start(program: Path, folder: str) -> subprocess.Popen[str]:
    flags = ["--listen", f"unix:{folder}/socket", "--data-dir", f"{folder}/data"]
    process = subprocess.Popen(
        [program, *flags, "--log-level=warning"],
        stdout=subprocess.PIPE,
        env=clean_environment(),
        text=True,
    )
    assert process.stdout
    with process.stdout as output:
        require(output.readline().startswith(READY), "the daemon did not start")
    return process


def write(url: str, seed: int, answered: Semaphore, done: Event) -> tuple[NDArray[np.int64], int]:
    """What it has added to each row, and in how many calls. Any error ends the run."""
    chance = np.random.default_rng(seed)
    added, calls = np.zeros(ROWS, np.int64), 0
    with scatterd.Client(url, retries=100) as client:
        table = client.tensor("table")
        while not done.is_set():
            rows = chance.integers(0, ROWS, MANY_ROWS if chance.random() < 0.2 else 4)
            amount = int(chance.integers(1, 1000))
            client.scatter_nd(table, rows[:, None], amount, "add", inplace=True)
            np.add.at(added, rows, amount)
            calls += 1
            answered.release()
    return added, calls


def run(program: Path, cycles: int, seed: int) -> None:
    chance = random.Random(seed)
    answered, done = Semaphore(0), Event()
    with TemporaryDirectory() as folder, ThreadPoolExecutor(WRITERS) as pool:
        url = f"unix:{folder}/socket"
        process = start(program, folder)
        try:
            with scatterd.Client(url) as client:
                client.put("table", np.zeros((ROWS, COLUMNS), np.int64))
            writers = [pool.submit(write, url, seed + at, answered, done) for at in range(WRITERS)]
            for _ in range(cycles):
                while answered.acquire(blocking=False):
                    continue
                require(answered.acquire(timeout=PATIENCE_SECONDS), "no call was answered")
                time.sleep(chance.uniform(0, 0.1))
                process.kill()
                process.wait()
                process = start(program, folder)
            done.set()
            added, calls = map(sum, zip(*(writer.result() for writer in writers), strict=True))
            with scatterd.Client(url) as client:
                table = client.tensor("table").numpy()
            require(bool(np.all(added == table.T)), "a call was lost, torn or applied twice")
            segment = max(int(path.stem, 16) for path in Path(folder).glob("data/log/*.log"))
        finally:
            done.set()
            process.terminate()
            process.wait()
    print(f"{cycles} kills and {segment - 1} checkpoints begun: all {calls} calls applied once")
