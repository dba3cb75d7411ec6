"""PyTorch."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from bench.arrays import BFLOAT16, Array
from bench.call import Call
from bench.peers import Offers
from bench.timing import Action

REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}

warnings.filterwarnings("ignore", message=".*(is in beta|invariant checks|is not writable).*")


def to_torch(array: Array) -> torch.Tensor:
    """Shares the memory."""
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _gathers(call: Call, output: torch.Tensor) -> Iterator[tuple[str, Action]]:
    target, index = to_torch(call.target), to_torch(call.index)
    if call.rows is not None:
        rows = to_torch(call.rows)
        yield "index_select", lambda: torch.index_select(target, 0, rows, out=output)
    if (dim := call.dim) is not None:
        yield "gather", lambda: torch.gather(target, dim, index, out=output)


def _scatters(call: Call, output: torch.Tensor, src: torch.Tensor) -> Iterator[tuple[str, Action]]:
    dim, index, reduce = call.dim, to_torch(call.index), call.reduce
    place = index.unbind(-1) if dim is None else None
    if call.rows is not None:
        rows = to_torch(call.rows)
        # Rows can also be named by a stride-0 index, for which scatter has a fast path.
        dim, place = 0, (rows,)
        index = rows.view(-1, *[1] * (src.dim() - 1)).expand_as(src)

    if dim is not None:
        if reduce == "none":
            yield "scatter_", lambda: output.scatter_(dim, index, src)
        elif reduce == "add":
            yield "scatter_add_", lambda: output.scatter_add_(dim, index, src)
        else:
            name = REDUCTIONS[reduce]
            yield "scatter_reduce_", lambda: output.scatter_reduce_(dim, index, src, name)
    if call.rows is not None:
        if reduce == "none":
            yield "index_copy_", lambda: output.index_copy_(0, rows, src)
        elif reduce == "add":
            yield "index_add_", lambda: output.index_add_(0, rows, src)
        else:
            yield "index_reduce_", lambda: output.index_reduce_(0, rows, src, REDUCTIONS[reduce])
    if place is not None and reduce in ("none", "add"):
        yield "index_put_", lambda: output.index_put_(place, src, accumulate=reduce == "add")


def _widened(call: Call, output: torch.Tensor) -> None:
    """What a user must do where a sum of many 16-bit floats would otherwise stall."""
    assert call.updates is not None
    wide = output.float()
    _, scatter = next(_scatters(call, wide, to_torch(call.updates).float()))
    scatter()
    output.copy_(wide)


def offers(call: Call, output: Array, threads: int) -> Offers:
    torch.set_num_threads(threads)
    target, result = to_torch(call.target), to_torch(output)

    def run(action: Action) -> Array:
        if call.copies:
            result.copy_(target)
        action()
        return output

    if call.updates is None:
        actions = dict(_gathers(call, result))
    else:
        actions = dict(_scatters(call, result, to_torch(call.updates)))
    for name, action in actions.items():
        yield f"torch {name}", partial(run, action)
    if actions and call.reduce != "none" and output.dtype == np.float16:
        yield "torch through float32", partial(run, partial(_widened, call, result))


def prepared_offers(call: Call, output: Array, threads: int) -> Offers:
    if not call.sums_rows:
        return
    assert call.updates is not None
    torch.set_num_threads(threads)
    result = to_torch(output).view(len(output), -1)
    updates = to_torch(call.updates).view(len(call.updates), -1)
    offsets, order = map(to_torch, call.segments())
    ones = torch.ones(len(order), dtype=updates.dtype)
    matrix = torch.sparse_csr_tensor(offsets, order, ones, (len(result), len(updates)))

    def product() -> Array:
        result.addmm_(matrix, updates)
        return output

    def bag() -> Array:
        sums = torch.nn.functional.embedding_bag(order, updates, offsets[:-1], mode="sum")
        result.add_(sums)
        return output

    yield "torch CSR", product
    yield "torch embedding_bag", bag
