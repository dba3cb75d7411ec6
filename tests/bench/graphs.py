"""A training step of two-layer graph networks, with and without scatterd.pyg.accelerate.

Each contender has a process of its own, so that its peak memory can be read, and they take turns.
"""

import multiprocessing
import os
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from bench.arrays import Array, WrongResultError
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, seconds
from bench.wire import peak_resident_bytes

NODES, CITATIONS, CLASSES, HEADS = 40_000, 250_000, 40, 4
WIDTHS = 64, 128, 256
MODELS = "GCN", "GraphSAGE", "GAT"
OURS, EDGE_LIST, CSR = "accelerated", "edge list", "CSR"


def _edges(rng: np.random.Generator, nodes: int, citations: int) -> Array:
    """Distinct, both ways, and in no order. A few papers are cited very often."""
    cited = rng.permutation(nodes)[(nodes * rng.random(citations) ** 2).astype(np.int64)]
    edges = np.stack([rng.integers(0, nodes, citations), cited])
    edges = edges[:, edges[0] != edges[1]]
    return rng.permutation(np.unique(np.concatenate([edges, edges[::-1]], axis=1), axis=1), axis=1)


def _layers(model: str, width: int, is_cached: bool) -> list[Any]:
    from torch_geometric.nn import GATConv, GCNConv, SAGEConv

    if model == "GAT":
        return [GATConv(width, width // HEADS, HEADS), GATConv(width, CLASSES // HEADS, HEADS)]
    if model == "GCN":
        return [GCNConv(width, size, cached=is_cached) for size in (width, CLASSES)]
    return [SAGEConv(width, size) for size in (width, CLASSES)]


class _Trainer:
    """The one of this process."""

    step: Action
    first: Any
    resident: int

    @classmethod
    def start(cls, bench: Context, model: str, width: int, contender: str) -> None:
        import torch

        # PyTorch 2.16 lacks this, but PyTorch Geometric 2.8 calls it on import for other layers.
        vars(torch.jit).setdefault("script", lambda function: function)
        from torch_geometric.utils import to_torch_csr_tensor

        from scatterd.pyg import accelerate

        warnings.simplefilter("ignore")  # that sparse tensors are in beta
        torch.set_num_threads(bench.workers)
        torch.manual_seed(bench.seed)
        rng, nodes = np.random.default_rng(bench.seed), NODES // bench.shrink
        layers = torch.nn.ModuleList(_layers(model, width, is_cached=contender == CSR))
        x, labels = torch.randn(nodes, width), torch.randint(CLASSES, (nodes,))
        graph = torch.from_numpy(_edges(rng, nodes, CITATIONS // bench.shrink).copy())
        if contender == CSR:
            graph = to_torch_csr_tensor(graph.flip(0), size=nodes)
        first, second = accelerate(layers) if contender == OURS else layers

        def step() -> None:
            layers.zero_grad()
            scores = second(first(x, graph).relu(), graph)
            torch.nn.functional.cross_entropy(scores, labels).backward()

        cls.step, cls.first, cls.resident = step, first, peak_resident_bytes(os.getpid())

    @classmethod
    def turn(cls) -> float:
        """The first step waits out the threads of the contender before."""
        return [seconds(cls.step) for _ in range(2)][-1]

    @classmethod
    def outcome(cls) -> tuple[int, Array]:
        """The bytes that the steps have added to the peak, and the first layer's gradient."""
        cells = [weight.grad.numpy().ravel() for weight in cls.first.parameters()]
        return peak_resident_bytes(os.getpid()) - cls.resident, np.concatenate(cells)


def _compare(bench: Context, model: str, width: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                ProcessPoolExecutor(1, spawn, _Trainer.start, (bench, model, width, name))
            )
            for name in (OURS, EDGE_LIST, *([] if model == "GAT" else [CSR]))
        }
        turns = [
            [process.submit(_Trainer.turn).result() for process in processes.values()]
            for _ in range(bench.rounds)
        ]
        memory, gradients = zip(
            *(process.submit(_Trainer.outcome).result() for process in processes.values()),
            strict=True,
        )
    for gradient in gradients[1:]:
        # Each ReLU that rounding tips over makes about 5e-4, even between the peer's two ways.
        if not np.linalg.norm(gradients[0] - gradient) <= 5e-3 * np.linalg.norm(gradient):
            raise WrongResultError(f"the gradient of {model} differs from PyTorch Geometric's")
    ours, *theirs = map(statistics.median, zip(*turns, strict=True))
    speed_ups = [*(times(each / ours) for each in theirs), ""][:2]
    row(model, width, milliseconds(ours), *speed_ups, memory[0] >> 20, memory[1] >> 20)


def against_pyg(bench: Context) -> None:
    if "torch_geometric" not in bench.peers:
        return
    headings = "Model", "Width", "Milliseconds", "Against the edge list", "Against CSR"
    table("Graph networks, forward and backward", *headings, "MiB added", "MiB of the edge list")
    for model in MODELS:
        for width in WIDTHS:
            _compare(bench, model, width)
