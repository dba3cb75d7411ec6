"""The daemon is stopped under traffic, again and again, and keeps what it acknowledged."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Semaphore

from soak.client import ADD, Client, Refused, Update, check_sums, create_sums
from support.daemon import PATIENCE_SECONDS, Server, daemon

WRITERS = 8


def write_until_stopped(server: Server, seed: float, under_way: Semaphore) -> list[Update]:
    """The acknowledged updates. A 202 counts, since a stop finishes what waits on a stream."""
    chance = random.Random(seed)
    acknowledged = []
    with closing(Client(server)) as client, suppress(Refused, ConnectionError, HTTPException):
        stream = client.ask("POST", "/v1/streams")["stream"]
        while True:
            update = Update(chance)
            call = update.call(stream=stream) if chance.random() < 0.5 else update.call()
            client.ask("POST", ADD, call, chance.choice(["", chance.randbytes(16).hex()]))
            acknowledged.append(update)
            under_way.release()
    return acknowledged


def run(program: Path, cycles: int, seed: int) -> None:
    chance = random.Random(seed)
    ledger: Counter[int] = Counter()
    updates = 0
    with TemporaryDirectory() as folder, ThreadPoolExecutor(WRITERS) as pool:
        flags = ["--data-dir", folder, "--snapshot-interval=20ms", f"--grace={PATIENCE_SECONDS}"]
        with daemon(program, *flags) as server, closing(Client(server)) as client:
            create_sums(client)
        for _ in range(cycles):
            under_way = Semaphore(0)
            with daemon(program, *flags) as server, closing(Client(server)) as client:
                check_sums(client, ledger)
                writers = [
                    pool.submit(write_until_stopped, server, chance.random(), under_way)
                    for _ in range(WRITERS)
                ]
                if not under_way.acquire(timeout=PATIENCE_SECONDS):
                    raise TimeoutError("no update was acknowledged")
                time.sleep(chance.uniform(0, 0.1))
            for writer in writers:
                for update in writer.result():
                    update.enter(ledger)
                    updates += 1
        with daemon(program, *flags) as server, closing(Client(server)) as client:
            check_sums(client, ledger)
    print(f"{cycles} stops with status 0 kept the {updates} acknowledged updates, and no others")
