"""Trains an embedding table that stays on the daemon. Only each batch's rows travel."""

import numpy as np

import scatterd

WORDS, WIDTH, BATCH, RATE = 1000, 16, 256, 0.2

rng = np.random.default_rng(0)
wanted = rng.standard_normal((WORDS, WIDTH), np.float32)  # stands in for a model and its data

client = scatterd.Client()
with client.fill(None, (WORDS, WIDTH), "float32") as table:
    for step in range(201):
        words = rng.integers(0, WORDS, (BATCH, 1))
        error = client.gather_nd(table, words) - wanted[words[:, 0]]
        client.scatter_nd(table, words, -RATE * error, reduce="add", inplace=True)
        if step % 50 == 0:
            print(f"step {step:3}: loss {np.mean(error**2):.4f}")
