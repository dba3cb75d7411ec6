"""What a call costs from Python: in-process, and through the client with operands that travel."""

import http.client
import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.arrays import Array, WrongResultError, as_bytes, random_values, require_same_bits
from bench.call import Call
from bench.connection import stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Action, take_turns
from bench.wire import bare_socket
from bench.workloads import MAIN
from scatterd import Client, local

SMALL_CALLS = 200  # timed as one
CACHE_LINE = 64
BAGS, BAG_LENGTH = 4096, 40


def _each_small(bench: Context, actions: Mapping[str, Action]) -> dict[str, float]:
    """Median microseconds."""

    def many(action: Action) -> None:
        for _ in range(SMALL_CALLS):
            action()

    batches = {name: partial(many, action) for name, action in actions.items()}
    took = take_turns(batches, 3 * bench.rounds, settle=0)
    return {name: seconds / SMALL_CALLS * 1e6 for name, seconds in took.items()}


def _fields(call: Call) -> dict[str, Any]:
    """All but the target."""
    if call.dim is None:
        return {"indices": call.index, "updates": call.updates, "reduce": call.reduce}
    return {"index": call.index, "src": call.updates, "dim": call.dim, "reduce": call.reduce}


def _small_local_calls(bench: Context) -> None:
    arrays = np.zeros((3, 4), np.float32), np.zeros((2, 4), np.int64), np.ones((2, 4), np.float32)
    kinds: dict[str, Any] = {"NumPy": arrays}
    if "torch" in bench.peers:
        import torch

        kinds["PyTorch"] = map(torch.from_numpy, arrays)
    table("Small calls in-process, in microseconds", "Operands", "New result", "In place")
    for kind, (x, index, src) in kinds.items():
        scatter = partial(local.scatter, x, 0, index, src, "add")
        require_same_bits("a small call", np.asarray(scatter() - x)[0], np.full(4, 2, np.float32))
        took = _each_small(bench, {"new": scatter, "in place": partial(scatter, inplace=True)})
        row(kind, *(f"{each:.1f}" for each in took.values()))


def _aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as a torch tensor or a stored one does."""
    memory = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % CACHE_LINE)
    copy[...] = array
    return copy


def _local_call(bench: Context, call: Call, copy: Callable[[Array], Array]) -> Callable[[], Array]:
    assert call.updates is not None
    fields = _fields(replace(call, updates=copy(call.updates)))
    fields |= {"inplace": True} if call.inplace else {"out": copy(call.target)}
    return partial(local.run, call.op, copy(call.target), **fields, workers=bench.workers)


def in_process(bench: Context) -> None:
    _small_local_calls(bench)
    headings = "Workload", "NumPy's", "Aligned", "Stored", "NumPy's / stored", "Aligned / stored"
    table("Large calls on NumPy's own arrays and on aligned ones, in milliseconds", *headings)
    ratios = []
    with bench.daemon() as server:
        for name, call in bench.chosen(MAIN):
            here = {copy.__name__: _local_call(bench, call, copy) for copy in (np.copy, _aligned)}
            expected = call.expected()
            for action in here.values():
                require_same_bits(name, action(), expected)
            with stored(server, call) as there:
                took = bench.best_times({**here, "stored": there.one_shot})
            ratios.append([took[kind] / took["stored"] for kind in here])
            row(name, *map(milliseconds, took.values()), *map(times, ratios[-1]))
    means = (times(geometric_mean(column)) for column in zip(*ratios, strict=True))
    row("Geometric mean", "", "", "", *means)


def _one_row(bench: Context, address: str, client: Client, words: Array) -> None:
    """The bare request's body is ready-made, and its reply stays bytes."""
    body = json.dumps({"self": "words", "index": {"dtype": "int64", "data": [7]}}).encode()
    handle, ids = client.tensor("words"), np.array([7])
    with closing(http.client.HTTPConnection(address)) as connection:

        def bare() -> bytes:
            connection.request("POST", "/v1/ops/IndexSelect?format=raw", body)
            return connection.getresponse().read()

        actions: dict[str, Callable[[], Any]] = {
            "http.client": bare,
            "table[array]": lambda: handle[ids],
            "table[list]": lambda: handle[[7]],
            "gather_nd": partial(client.gather_nd, handle, ids[None]),
        }
        for name, action in actions.items():
            require_same_bits(name, np.frombuffer(action(), np.uint8), words[7])
        took = _each_small(bench, actions)
    table("A look-up of one row", "Request", "Microseconds", "Against http.client")
    for name, each in took.items():
        row(name, f"{each:.0f}", times(each / took["http.client"]))


def _bag(bench: Context, client: Client, words: Array) -> None:
    import torch

    torch.set_num_threads(bench.workers)
    rng = np.random.default_rng(bench.seed)
    ids = rng.integers(0, len(words), BAGS * BAG_LENGTH // bench.shrink)
    offsets = np.arange(0, len(ids) + 1, BAG_LENGTH)
    ours = partial(client.segment_reduce, "words", offsets, src_index=ids)
    operands = map(torch.from_numpy, (ids, words, offsets[:-1]))
    theirs = partial(torch.nn.functional.embedding_bag, *operands, mode="sum")
    if not np.allclose(ours(), theirs(), atol=1e-4):
        raise WrongResultError("a remote bag differs from PyTorch's")
    took = bench.best_times({"ours": ours, "theirs": theirs})
    ratio = times(took["ours"] / took["theirs"])
    row(" x ".join(map(str, words.shape)), *map(milliseconds, took.values()), ratio)


def _sent_call(bench: Context, client: Client, name: str, call: Call, on_daemon: Action) -> None:
    assert call.updates is not None
    target = client.put("target", call.target)
    sent = partial(client.run, call.op, target, **_fields(call), inplace=True)
    require_same_bits(name, np.asarray(sent()), call.expected())
    body = np.concatenate([as_bytes(call.stored_index), as_bytes(call.updates)])
    with bare_socket(body) as socket:
        took = bench.best_times({"sent": sent, "socket": socket, "stored": on_daemon})
    ratio = took["sent"] / (took["socket"] + took["stored"])
    row(name, f"{body.nbytes / 2**20:.0f}", *map(milliseconds, took.values()), times(ratio))


def remote(bench: Context) -> None:
    rng = np.random.default_rng(bench.seed)
    with bench.daemon() as server, Client(server.url) as client:
        words = random_values(rng, (1000, 64), "float32")
        client.put("words", words)
        _one_row(bench, server.address, client, words)

        if "torch" in bench.peers:
            title = f"{BAGS} bags of {BAG_LENGTH} ids, in milliseconds"
            table(title, "Table", "Remote", "embedding_bag", "Remote / embedding_bag")
            for rows, width in (100_000, 64), (1_000_000, 64), (1_000_000, 128):
                words = random_values(rng, (rows // bench.shrink, width), "float32")
                client.put("words", words)
                _bag(bench, client, words)
            client.delete("words")

        headings = "Workload", "MiB", "Sent", "Socket", "Stored", "Sent / (socket + stored)"
        table("Sending the index and the updates, in milliseconds", *headings)
        for name, given in bench.chosen(MAIN):
            call = replace(given, copies=False)
            with stored(server, call) as there:
                _sent_call(bench, client, name, call, there.one_shot)
