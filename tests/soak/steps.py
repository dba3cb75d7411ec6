"""A C program serves bags from 26 durable tables while two Python processes train them.

No request may see two different steps. First, a short run trains a table at a time, to show that
the program notices a torn step.
"""

import multiprocessing
import subprocess
from contextlib import nullcontext
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scatterd import Client
from support.daemon import clean_environment, daemon

TABLES, ROWS, WIDTH, COUNTING_ROWS = 26, 10_000, 16, 8  # as in serve_bags.c
OTHER_ROWS = 56  # that a step changes
CONTROL_REQUESTS = 300


def _train(url: str, seed: int, in_batches: bool, has_begun: Event, is_over: Event) -> None:
    rng = np.random.default_rng(seed)
    grad = np.full((COUNTING_ROWS + OTHER_ROWS, WIDTH), -1, np.float32)
    with Client(url) as client:
        while not is_over.is_set():
            with client.batch() if in_batches else nullcontext(client) as step:
                for at in range(TABLES):
                    others = rng.integers(COUNTING_ROWS, ROWS, OTHER_ROWS)
                    step.sparse_sgd(f"table{at}", np.r_[:COUNTING_ROWS, others], grad, lr=1)
            has_begun.set()


def _serve(program: Path, url: str, requests: int, seed: int, in_batches: bool) -> list[int]:
    """How many requests were torn, and how many saw a new step."""
    has_begun, is_over = multiprocessing.Event(), multiprocessing.Event()
    trainers = [
        multiprocessing.Process(
            target=_train, args=(url, seed + at, in_batches, has_begun, is_over)
        )
        for at in range(2)
    ]
    for trainer in trainers:
        trainer.start()
    try:
        has_begun.wait(60)
        command = [str(program.with_name("serve_bags")), str(requests)]
        said = subprocess.check_output(command, env=clean_environment() | {"SCATTERD_URL": url})
    finally:
        is_over.set()
        for trainer in trainers:
            trainer.join()
    if any(trainer.exitcode for trainer in trainers):
        raise SystemExit("a trainer failed")
    return [int(word) for word in said.split()]


def run(program: Path, requests: int, seed: int) -> None:
    with TemporaryDirectory() as folder, daemon(program, "--data-dir", folder) as server:
        with Client(server.url) as client:
            for at in range(TABLES):
                client.fill(f"table{at}", (ROWS, WIDTH))
        for count, in_batches in (CONTROL_REQUESTS, False), (requests, True):
            torn, later = _serve(program, server.url, count, seed, in_batches)
            way = "in batches" if in_batches else "a table at a time"
            print(
                f"trained {way}: of {count} requests, {torn} were torn and {later} saw a new step"
            )
            if later < 2 or bool(torn) == in_batches:
                raise SystemExit("that is wrong")
