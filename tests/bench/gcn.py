"""A training step of a two-layer GCN, on a random graph with the sizes of ogbn-arxiv.

Each contender has a process of its own, so that its peak memory can be read.
"""

import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from bench.arrays import Array, WrongResultError
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import seconds
from bench.wire import peak_resident_bytes

NODES, CITATIONS, WIDTHS = 169_343, 1_166_243, (128, 256, 40)
OURS, THEIRS = "scatterd.torch", "PyTorch Geometric"


def _edges(rng: np.random.Generator, nodes: int, citations: int) -> Array:
    """Both ways, as is usual for this graph. A few papers are cited very often."""
    cited = rng.permutation(nodes)[(nodes * rng.random(citations) ** 2).astype(np.int64)]
    edges = np.stack([rng.integers(0, nodes, citations), cited])
    return np.concatenate([edges, edges[::-1]], axis=1)


def _layers(contender: str) -> list[Any]:
    """Both use PyTorch Geometric's layer, with its normalisation cached after the first call."""
    import torch

    # PyTorch 2.16 lacks this, but PyTorch Geometric 2.8 calls it on import for other layers.
    vars(torch.jit).setdefault("script", lambda function: function)
    from torch_geometric.nn import GCNConv

    from scatterd.torch import propagate

    layers = [GCNConv(*WIDTHS[at : at + 2], cached=True) for at in (0, 1)]
    for layer in layers if contender == OURS else ():
        layer.propagate = lambda edges, x, edge_weight: propagate(x, edges, edge_weight)
    return layers


def _train(contender: str, bench: Context) -> tuple[float, int, Array]:
    """Median seconds, the bytes that the steps add to the peak, and the first layer's gradient."""
    import torch

    torch.set_num_threads(bench.workers)
    torch.manual_seed(bench.seed)
    rng, nodes = np.random.default_rng(bench.seed), NODES // bench.shrink
    first, second = _layers(contender)
    x, labels = torch.randn(nodes, WIDTHS[0]), torch.randint(WIDTHS[-1], (nodes,))
    edges = torch.from_numpy(_edges(rng, nodes, CITATIONS // bench.shrink))

    def step() -> None:
        first.zero_grad()
        scores = second(first(x, edges).relu(), edges)
        torch.nn.functional.cross_entropy(scores, labels).backward()

    before = peak_resident_bytes(os.getpid())
    step()
    took = statistics.median(seconds(step) for _ in range(bench.rounds))
    return took, peak_resident_bytes(os.getpid()) - before, first.lin.weight.grad.numpy()


def against_pyg(bench: Context) -> None:
    if "torch_geometric" not in bench.peers:
        return
    results = {}
    for contender in OURS, THEIRS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[contender] = process.submit(_train, contender, bench).result()
    slowest, _, expected = results[THEIRS]
    table("A GCN, forward and backward", "Messages by", "Milliseconds", "Speed-up", "MiB added")
    for contender, (took, memory, gradient) in results.items():
        if not np.allclose(gradient, expected, rtol=0, atol=1e-3 * np.abs(expected).max()):
            raise WrongResultError("the GCN's gradient differs from PyTorch Geometric's")
        row(contender, milliseconds(took), times(slowest / took), memory >> 20)
