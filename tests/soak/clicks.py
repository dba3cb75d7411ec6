"""A click model trains on ten times as many ids as its keyed table may hold.

It runs twice, and the second time the daemon is killed twice on the way. Both runs must learn, stay
in flat memory, and end with the same bits.
"""

import hashlib
import random
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

import scatterd
from soak.client import is_sanitized, require, resident_mib
from soak.kills import start
from support.daemon import Server

WIDTH, FIELDS, RATE, STEPS = 16, 8, 0.05, 200
FREQUENT = 200  # ids, which fill half of the fields and decide the clicks
ALLOWED_GROWTH, SLACK_MIB = 1.1, 16


@dataclass
class Outcome:
    digest: str
    losses: list[float]
    resident: list[float]  # MiB, after each step


def _step(client: scatterd.Client, rng: np.random.Generator, rare: NDArray[np.uint64]) -> float:
    """A sample's logit is the sum of all its rows' cells. Gives the loss."""
    frequent = rng.integers(0, FREQUENT, rare.shape, np.uint64)
    clicked = (frequent % 2).sum(axis=1) + rng.normal(0, 0.3, len(rare)) > FIELDS / 4
    ids = np.hstack([frequent, rare + np.uint64(FREQUENT)]).ravel() * np.uint64(0x9E3779B97F4A7C15)
    bags = client.segment_reduce("clicks", np.arange(len(rare) + 1) * FIELDS, src_index=ids)
    logits = bags.sum(axis=1)
    errors = (1 / (1 + np.exp(-logits)) - clicked).astype(np.float32)
    grad = np.repeat(errors[:, None], WIDTH, axis=1)
    client.sparse_adagrad("clicks", ids, grad, RATE, grad_index=np.arange(len(ids)) // FIELDS)
    return float(np.mean(np.logaddexp(0, logits) - clicked * logits))


def _digest(client: scatterd.Client) -> str:
    parts = "", ":ids", ":adagrad", ":last_write", ":writes"
    arrays = (client.get(f"clicks{part}") for part in parts)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _train(program: Path, max_rows: int, seed: int, kills: Collection[int]) -> Outcome:
    rng, losses, resident = np.random.default_rng(seed), [], []
    stream = np.arange(10 * max_rows, dtype=np.uint64).reshape(STEPS, -1, FIELDS // 2)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(1) as trainer:
        url, process, took = f"unix:{folder}/socket", start(program, folder), 0.0
        try:
            with scatterd.Client(url) as client:
                initial = {"normal": [0, 0.01], "seed": seed}
                client.fill("clicks", (0, WIDTH), random=initial, keyed={"max_rows": max_rows})
                for number, rare in enumerate(stream):
                    begun, step = time.monotonic(), trainer.submit(_step, client, rng, rare)
                    if number in kills:
                        time.sleep(random.uniform(0, took))
                        process.kill()
                        process.wait()
                        process = start(program, folder)
                    losses.append(step.result())
                    took = time.monotonic() - begun
                    resident.append(resident_mib(Server(url, process.pid)))
                require(client.tensor("clicks").shape[0] <= max_rows, "there are too many rows")
                return Outcome(_digest(client), losses, resident)
        finally:
            process.terminate()
            process.wait()


def run(program: Path, max_rows: int, seed: int) -> None:
    digests = set()
    for kills in (), (STEPS // 3, 2 * STEPS // 3):
        outcome = _train(program, max_rows, seed, kills)
        first, last = outcome.losses[0], np.mean(outcome.losses[-STEPS // 10 :])
        early, peak = max(outcome.resident[: STEPS // 4]), max(outcome.resident)
        print(
            f"{len(kills)} kills: the loss fell from {first:.3f} to {last:.3f}, memory peaked at "
            f"{early:.0f} MiB in the first quarter and {peak:.0f} in all, "
            f"and the table's digest is {outcome.digest[:16]}"
        )
        require(bool(last < first * 0.75), "the model did not learn")
        require(is_sanitized(program) or peak <= early * ALLOWED_GROWTH + SLACK_MIB, "memory grew")
        digests.add(outcome.digest)
    require(len(digests) == 1, "the kills changed the table")
