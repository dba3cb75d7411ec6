"""Trains an embedding table that stays on the daemon, with Adam. Only each batch's rows travel."""

import numpy as np

import scatterd

WORDS, WIDTH, BATCH, RATE = 1000, 16, 256, 0.1

rng = np.random.default_rng(0)
wanted = rng.standard_normal((WORDS, WIDTH), np.float32)  # stands in for a model and its data

client = scatterd.Client()
with (
    client.fill(None, (WORDS, WIDTH), random={"normal": (0, 0.1), "seed": 1}) as table,
    client.fill(None, table.shape) as m,
    client.fill(None, table.shape) as v,
    client.fill(None, 1, "int64") as step,
):
    for batch in range(401):
        words = rng.integers(0, WORDS, BATCH)
        error = table[words] - wanted[words]
        client.sparse_adam(table, words, error, RATE, m=m, v=v, step=step)
        if batch % 100 == 0:
            print(f"step {batch:3}: loss {np.mean(error**2):.4f}")
