"""Trains one sharded table with Adam from several Ray workers, through a shard's restart."""

import time
from contextlib import suppress

import numpy as np
import ray

import scatterd
import scatterd.ray

WORDS, WIDTH, BATCH, RATE = 3000, 16, 256, 0.1
WORKERS, STEPS, MOST_FAILURES = 3, 300, 20


def wanted() -> np.ndarray:
    """Stands in for a model and its data."""
    return np.random.default_rng(0).standard_normal((WORDS, WIDTH), np.float32)


def train(table: scatterd.ShardedTensor, seed: int) -> None:
    rng, goal, failures = np.random.default_rng(seed), wanted(), 0
    m, v = table.state("embedding.m"), table.state("embedding.v")
    step = table.state("embedding.step", len(table.urls), "int64")
    for _ in range(STEPS):
        words = rng.integers(0, WORDS, BATCH)
        try:
            table.sparse_adam(words, table[words] - goal[words], RATE, m=m, v=v, step=step)
        except scatterd.ShardError:  # gradient descent can spare a few updates
            if (failures := failures + 1) > MOST_FAILURES:
                raise
            time.sleep(1)
            with suppress(scatterd.ShardError):  # it is still down
                table.accept_restarts()


if __name__ == "__main__":
    ray.init()
    with scatterd.ray.start() as cluster:
        table = cluster.create("embedding", (WORDS, WIDTH), random={"normal": (0, 0.1), "seed": 1})
        print(f"{table}: loss {np.mean((table.numpy() - wanted()) ** 2):.4f}")
        worker = ray.remote(train)
        ray.get([worker.remote(table, seed) for seed in range(1, WORKERS + 1)])
        table.accept_restarts()
        print(
            f"after {WORKERS} x {STEPS} steps: loss {np.mean((table.numpy() - wanted()) ** 2):.4f}"
        )
