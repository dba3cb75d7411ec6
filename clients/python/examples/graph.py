"""Aggregates over a graph: each node takes the mean of the nodes that point to it, twice."""

import numpy as np

import scatterd

features = np.array([[0, 8], [4, 0], [8, 4], [2, 2]], np.float32)
sources, targets = np.array([[0, 1, 2, 3, 0], [1, 2, 0, 0, 2]])

client = scatterd.Client()
for _ in range(2):
    features = client.index_reduce(
        features, targets, features, "mean", src_index=sources, include_self=False
    )
print(features.tolist())
