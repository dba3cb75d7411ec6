"""A training step of a recommender: 26 tables on the daemon, against the same in-process."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle
from typing import Any

import numpy as np

from bench.arrays import Array, WrongResultError
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, take_turns
from scatterd import Client
from support.daemon import daemon

TABLES, WIDTH, NUMBERS, RATE = 26, 16, 13, 0.01
LONG_BAG, LONG_BAG_EVERY = 12, 5  # the other tables have one id a bag
BATCHES, STEPS_A_TURN = (512, 4096), 20
IN_PROCESS, FUSED = "torch.nn", "FBGEMM"

Features = dict[str, tuple[Any, Any]]
Tables = tuple[Callable[[Features], Any], list[Any]]  # what pools them, and their optimisers


def _zipf(rng: np.random.Generator, rows: int, count: int) -> Array:
    """The popular ids are scattered over the table."""
    ids: Array = (rows ** rng.random(count)).astype(np.int64) * 2_654_435_761 % rows
    return ids


def _batches(bench: Context, starts: dict[str, Any], size: int) -> Iterator[tuple[Any, ...]]:
    import torch

    rng = np.random.default_rng(bench.seed)
    for _ in range(STEPS_A_TURN):
        features = {}
        for at, (name, start) in enumerate(starts.items()):
            length = 1 if at % LONG_BAG_EVERY else LONG_BAG
            ids = torch.from_numpy(_zipf(rng, len(start), size * length))
            features[name] = ids, torch.arange(size) * length
        yield features, torch.randn(size, NUMBERS), torch.rand(size, 1).round()


def _in_process(starts: dict[str, Any]) -> Tables:
    import torch

    make = torch.nn.EmbeddingBag.from_pretrained
    bags = {
        name: make(rows.clone(), False, mode="sum", sparse=True) for name, rows in starts.items()
    }

    def pool(features: Features) -> Any:
        return torch.cat([bags[name](*given) for name, given in features.items()], 1)

    return pool, [torch.optim.Adagrad([bag.weight for bag in bags.values()], RATE)]


def _fused(starts: dict[str, Any]) -> Tables:
    """The module that TorchRec's fused tables run on a CPU. It steps inside the backward pass."""
    import torch
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    place = fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    bags = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*rows.shape, *place) for rows in starts.values()],
        optimizer=fbgemm.OptimType.EXACT_ADAGRAD,
        learning_rate=RATE,
        eps=1e-10,
    )
    for weight, rows in zip(bags.split_embedding_weights(), starts.values(), strict=True):
        weight.copy_(rows)
    joined: dict[int, tuple[Any, Any]] = {}  # kept, as its data loader would give them

    def pool(features: Features) -> Any:
        if id(features) not in joined:
            firsts = np.cumsum([0, *(len(ids) for ids, _ in features.values())]).tolist()
            offsets = [own + at for (_, own), at in zip(features.values(), firsts, strict=False)]
            ids = torch.cat([ids for ids, _ in features.values()])
            joined[id(features)] = ids, torch.cat([*offsets, torch.tensor(firsts[-1:])])
        return bags(*joined[id(features)])

    return pool, []


def _on_daemon(client: Client, starts: dict[str, Any]) -> Tables:
    import torch

    from scatterd.torch import Adagrad, EmbeddingBagCollection

    bags = EmbeddingBagCollection({n: client.put(n, rows) for n, rows in starts.items()}, "sum")
    return lambda features: torch.cat(list(bags(features).values()), 1), [Adagrad(bags, RATE)]


def _trainer(bench: Context, tables: Tables, batches: list[Any], losses: list[float]) -> Action:
    import torch
    from torch.nn import Linear, ReLU, Sequential

    torch.manual_seed(bench.seed)
    bottom = Sequential(Linear(NUMBERS, 64), ReLU(), Linear(64, WIDTH))
    top = Sequential(Linear((TABLES + 1) * WIDTH, 64), ReLU(), Linear(64, 1))
    pool, sparse = tables
    optimizers = [*sparse, torch.optim.Adagrad([*bottom.parameters(), *top.parameters()], RATE)]
    source = cycle(batches)

    def turn() -> None:
        for _ in range(STEPS_A_TURN):
            features, numbers, clicks = next(source)
            scores = top(torch.cat([bottom(numbers), pool(features)], 1))
            loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, clicks)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            losses.append(loss.item())

    return turn


def _compare(bench: Context, size: int, stack: ExitStack) -> None:
    import torch

    torch.manual_seed(bench.seed)
    sizes = np.geomspace(4, 1_000_000 // bench.shrink, TABLES).astype(int)
    starts = {f"table{at}": torch.randn(rows, WIDTH) / 10 for at, rows in enumerate(sizes)}
    tables = {IN_PROCESS: _in_process(starts)}
    with suppress(ImportError, OSError):  # it is built for one version of PyTorch
        tables[FUSED] = _fused(starts)
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=bench.program.parent))
    for name, flags in ("no data folder", []), ("sync", ["--data-dir", folder]):
        server = stack.enter_context(daemon(bench.program, f"--workers={bench.workers}", *flags))
        tables[name] = _on_daemon(stack.enter_context(Client(server.url)), starts)

    batches = list(_batches(bench, starts, size))
    losses: dict[str, list[float]] = {name: [] for name in tables}
    turns = {name: _trainer(bench, each, batches, losses[name]) for name, each in tables.items()}
    took = take_turns(turns, bench.rounds)
    for name, own in losses.items():
        if not np.allclose(own[:STEPS_A_TURN], losses[IN_PROCESS][:STEPS_A_TURN], rtol=1e-2):
            raise WrongResultError(f"the recommender's losses differ with {name}")
        row(
            size,
            name,
            milliseconds(took[name] / STEPS_A_TURN),
            times(took[IN_PROCESS] / took[name]),
        )


def against_torch(bench: Context) -> None:
    if "torch" not in bench.peers:
        return
    import torch

    torch.set_num_threads(bench.workers)
    table("A recommender's training step", "Batch", "Tables", "Milliseconds", "Speed-up")
    for size in BATCHES:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse invariant checks")
            _compare(bench, size, stack)
