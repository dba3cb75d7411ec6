"""The row operators and the optimisers, over random widths, sizes and skews.

Each contender gets its favourite form: 32-bit indices for a CSR product, and 64-bit for the rest.
Ours is timed on the daemon's stored operands and, for messages, in-process too.
"""

import json
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.arrays import Array, WrongResultError, random_values
from bench.connection import Connection
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action
from scatterd import local

WIDTHS = (8, 16, 24, 32, 48, 64, 100, 128, 200, 256, 512)
CALLS_SHARE = 15  # each kind of call gets this fraction of --calls
RATE = 0.01

warnings.filterwarnings("ignore", message=".*(is in beta|invariant checks).*")


@dataclass(frozen=True)
class Shape:
    rng: np.random.Generator
    rows: int
    width: int
    messages: int
    skewed: bool

    def __str__(self) -> str:
        spread = "skewed" if self.skewed else "even"
        return f"{self.messages} messages, {self.rows} x {self.width}, {spread}"

    def ids(self) -> Array:
        """A skewed row's share falls as 1 / rank, and the hot rows lie anywhere."""
        if not self.skewed:
            return self.rng.integers(0, self.rows, self.messages)
        ranks = (self.rows ** self.rng.random(self.messages)).astype(np.int64) - 1
        return self.rng.permutation(self.rows)[ranks]

    def values(self, *shape: int) -> Array:
        return random_values(self.rng, shape or (self.rows, self.width), "float32")


@dataclass(frozen=True)
class Race:
    kind: str
    stored: Action
    peers: dict[str, Action]  # we are compared with the fastest
    in_process: Action | None = None  # without it, the daemon says how long its kernel took


def _between(rng: np.random.Generator, low: float, high: float) -> int:
    return max(2, int(math.exp(rng.uniform(math.log(low), math.log(high)))))


def draw_shape(rng: np.random.Generator, shrink: int, is_graph: bool) -> Shape:
    """A graph has 4 to 64 edges a node. A batch names few of a table's rows."""
    width = int(rng.choice(WIDTHS))
    messages = _between(rng, 2**22, 2**26 if is_graph else 2**24) // max(width, 32) // shrink
    rows = messages // _between(rng, 4, 64) if is_graph else _between(rng, 2**22, 2**26) // width
    return Shape(
        rng, max(2, rows if is_graph else rows // shrink), width, messages, rng.random() < 0.5
    )


def _call(daemon: Connection, op: str, **fields: Any) -> Action:
    return partial(daemon.request, "POST", f"/v1/ops/{op}", json.dumps(fields).encode())


def _result(daemon: Connection, call: Action, name: str = "y", dtype: str = "float32") -> Array:
    call()
    return daemon.get_bytes(name).view(dtype)


def _require_close(what: str, actual: Array, expected: Any) -> None:
    expected = np.asarray(expected).ravel()
    share = max(1e-3, 4 * float(np.finfo(actual.dtype).eps))
    if not np.allclose(actual, expected, rtol=0, atol=share * float(np.abs(expected).max())):
        raise WrongResultError(f"{what} differs from PyTorch's")


def _graph(bench: Context, daemon: Connection, shape: Shape) -> Iterator[Race]:
    import scipy.sparse
    import torch

    x, sources, targets, weights = (
        shape.values(),
        shape.ids(),
        shape.ids(),
        shape.values(shape.messages),
    )
    order = np.argsort(targets, kind="stable")
    offsets = np.searchsorted(targets[order], np.arange(shape.rows + 1))
    csr = offsets.astype(np.int32), sources[order].astype(np.int32), weights[order]
    size = shape.rows, shape.rows
    by_scipy = scipy.sparse.csr_array(csr[::-1], size)
    by_torch = torch.sparse_csr_tensor(*map(torch.from_numpy, csr), size=size)
    dense, start, end, factor = map(torch.from_numpy, (x, sources, targets, weights[:, None]))
    product = torch.empty_like(dense)
    products: dict[str, Action] = {
        "SciPy": lambda: by_scipy @ x,
        "PyTorch": lambda: by_torch @ dense,
        "PyTorch, out=": lambda: torch.addmm(product, by_torch, dense, beta=0, out=product),
    }
    expected = by_torch @ dense

    for name, array in zip(("x", "offsets", "sources", "weights"), (x, *csr), strict=True):
        daemon.put(name, array)
    messages: dict[str, Any] = {"src": "x", "src_index": "sources", "weights": "weights"}
    ours = _call(daemon, "SegmentReduce", **messages, offsets="offsets", out="y")
    _require_close("SegmentReduce", _result(daemon, ours), expected)
    edges = {"src_index": csr[1], "weights": csr[2], "workers": bench.workers}
    here = partial(local.segment_reduce, x, csr[0], **edges)
    _require_close("SegmentReduce in-process", here().ravel(), expected)
    yield Race("CSR product", ours, products, here)

    for name, array in (("targets", targets), ("sources", sources), ("weights", weights)):
        daemon.put(name, array)
    daemon.fill("y", "float32", x.shape)
    messages |= {"self": "y", "index": "targets", "inplace": True}
    ours = _call(daemon, "IndexReduce", **messages)
    _require_close("IndexReduce", _result(daemon, ours), expected)
    yield Race(
        "Edge list",
        ours,
        {"PyTorch": lambda: product.index_add_(0, end, dense.index_select(0, start).mul_(factor))},
    )
    plan = daemon.json(
        "POST", "/v1/ops/IndexReduce/workspace-size", messages | {"repeatable": True}
    )
    again = partial(daemon.request, "POST", f"/v1/executors/{plan['executor']}/execute")
    yield Race("Edge list, repeated", again, products)


def _bag(
    bench: Context, daemon: Connection, shape: Shape, dtype: str = "float32"
) -> Iterator[Race]:
    import torch

    words, ids = shape.values().astype(dtype), shape.ids()
    mode = str(shape.rng.choice(["sum", "mean"]))
    cuts = shape.rng.integers(0, len(ids), len(ids) // _between(shape.rng, 4, 100))
    offsets = np.sort([0, *cuts, len(ids)])
    for name, array in (("words", words), ("offsets", offsets), ("ids", ids)):
        daemon.put(name, array)
    fields = {"src": "words", "offsets": "offsets", "src_index": "ids", "reduce": mode, "out": "y"}
    ours = _call(daemon, "SegmentReduce", **fields)
    theirs = partial(
        torch.nn.functional.embedding_bag,
        *map(torch.from_numpy, (ids, words, offsets)),
        mode=mode,
        include_last_offset=True,
    )
    _require_close("A bag", _result(daemon, ours, dtype=dtype), theirs())
    bags = {"src_index": ids, "reduce": mode, "workers": bench.workers}
    here = partial(local.segment_reduce, words, offsets, **bags)
    _require_close("A bag in-process", here().ravel(), theirs())
    yield Race(f"Bag of {dtype}", ours, {"PyTorch": theirs}, here)


def _fbgemm_step(optimiser: str, words: Array, ids: Array, grad: Array) -> Action:
    """Its step is fused into the backward pass of a look-up, which alone is timed."""
    import torch
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops

    tables = ops.SplitTableBatchedEmbeddingBagsCodegen(
        [(*words.shape, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)],
        optimizer=getattr(ops.OptimType, optimiser),
        learning_rate=RATE,
    )
    looked_up = tables(torch.from_numpy(ids), torch.arange(len(ids) + 1))
    return partial(looked_up.backward, torch.from_numpy(grad), retain_graph=True)


def _steps(_: Context, daemon: Connection, shape: Shape) -> Iterator[Race]:
    import torch

    words, ids, grad = shape.values(), shape.ids(), shape.values(shape.messages, shape.width)
    sparse = torch.sparse_coo_tensor(
        torch.from_numpy(ids[None]), torch.from_numpy(grad), words.shape
    )
    daemon.put("index", ids)
    daemon.put("grad", grad)
    for op, peer, states, fbgemm in (
        ("SparseSgd", torch.optim.SGD, (), "EXACT_SGD"),
        ("SparseAdagrad", torch.optim.Adagrad, ("state",), "EXACT_ADAGRAD"),
        ("SparseAdam", torch.optim.SparseAdam, ("m", "v", "step"), None),
    ):
        daemon.put("table", words)
        for name in states:
            daemon.fill(name, *(("int64", (1,)) if name == "step" else ("float32", words.shape)))
        parameter = torch.nn.Parameter(torch.tensor(words))
        parameter.grad = sparse
        theirs = peer([parameter], lr=RATE).step
        ours = _call(daemon, op, lr=RATE, **{n: n for n in ("table", "index", "grad", *states)})
        theirs()
        errors = np.abs(_result(daemon, ours, "table") - parameter.detach().numpy().ravel())
        # Where the gradients nearly cancel, the order of their sum decides a first step's sign.
        if np.mean(errors > RATE / 100) > 1e-4:
            raise WrongResultError(f"{op} differs from PyTorch's")
        yield Race(op, ours, {"PyTorch": theirs})
        with suppress(ImportError, OSError):  # it is built for one version of PyTorch
            if fbgemm:
                yield Race(
                    f"{op}, FBGEMM", ours, {"FBGEMM": _fbgemm_step(fbgemm, words, ids, grad)}
                )


Maker = Callable[[Context, Connection, Shape], Iterator[Race]]


def _run(bench: Context, daemon: Connection, race: Race, shape: Shape) -> tuple[float, float]:
    """The speed-ups in-process and through the daemon."""
    daemon.replies.clear()
    if race.in_process:  # The daemon's copies would leave the caches cold for whoever came next.
        took = bench.best_times({"stored": race.stored})
        took |= bench.best_times({"here": race.in_process}, race.peers)
    else:
        took = bench.best_times({"stored": race.stored}, race.peers)
    peer = min(race.peers, key=took.__getitem__)
    here = took.get("here") or max(daemon.kernel_seconds(), 1e-6)
    durations = map(milliseconds, (here, took["stored"], took[peer]))
    row(race.kind, shape, *durations, times(took[peer] / here), peer)
    return took[peer] / here, took[peer] / took["stored"]


def _section(bench: Context, title: str, makers: list[Maker]) -> None:
    if not {"torch", "scipy"} <= set(bench.peers):
        return
    import torch

    torch.set_num_threads(bench.workers)
    rng = np.random.default_rng(bench.seed)
    speedups: dict[str, list[tuple[float, float]]] = {}
    headings = "Kind", "Call", "Ours, ms", "Daemon", "Peer, ms", "Speed-up", "Fastest peer"
    table(f"{title}: every call", *headings)
    for make in makers * max(1, bench.calls // CALLS_SHARE):
        shape = draw_shape(rng, bench.shrink, make is _graph)
        with bench.daemon() as server, closing(Connection(server)) as daemon:
            for race in make(bench, daemon, shape):
                speedups.setdefault(race.kind, []).append(_run(bench, daemon, race, shape))
    columns = "Kind", "Calls", "Geometric mean", "Worst", "Best", "Through the daemon"
    table(f"{title} with seed {bench.seed}", *columns)
    for kind, pairs in speedups.items():
        here, stored = zip(*pairs, strict=True)
        figures = geometric_mean(here), min(here), max(here), geometric_mean(stored)
        row(kind, len(pairs), *map(times, figures))


def messages(bench: Context) -> None:
    _section(bench, "Message passing", [_graph, _bag, partial(_bag, dtype="float16")])


def optimisers(bench: Context) -> None:
    _section(bench, "Optimiser steps", [_steps])
