"""The operators that are registered with torch.library, and their gradients.

An index here has its operand's rank, and may have size 1 along any axis but `dim`. Each gradient
is made of these same operators and of arithmetic cell by cell. So it has a gradient of its own,
and no sum in it depends on the number of threads.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scatterd import local
from scatterd._arrays import Array
from scatterd._errors import invalid
from scatterd.torch._graph_cache import derived
from scatterd.torch._library import Operator, is_transformed

PIECE_CELLS = 1 << 20  # the most cells of messages that exist at a time
LEAST_KEPT_EDGES = 1 << 13
USES_BEFORE_KEEPING = 2  # a sampled graph seldom has more

Gradients = tuple[Tensor | None, ...]


def run(op: str, *inputs: Tensor | None, **fields: Any) -> Tensor:
    return local.run(op, *inputs, workers=torch.get_num_threads(), **fields)


def resized(tensor: Tensor, dim: int, size: int) -> list[int]:
    """The tensor's shape, with another size along one axis."""
    return [*tensor.shape[:dim], size, *tensor.shape[dim + 1 :]]


def along_rows(factors: Tensor, like: Tensor) -> Tensor:
    """Lines their axes up with the first ones of `like`."""
    return factors.reshape(*factors.shape, *[1] * (like.dim() - factors.dim()))


def needs_grad(*tensors: Tensor | None) -> bool:
    """Under vmap, a tensor does not tell whether the one that it wraps needs a gradient."""
    learns = any(t is not None and t.requires_grad for t in tensors)
    return (torch.is_grad_enabled() and learns) or is_transformed()


def widened(tensor: Tensor) -> Tensor:
    """A 16-bit float can hold neither a large count nor a long sum."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def count(index: Tensor, dim: int, size: int, bounds: str = "strict") -> Tensor:
    """How many positions name each group."""
    ones = torch.ones((), dtype=torch.int64, device="cpu").expand(index.shape)
    return scatter(ones, index, dim, size, "sum", bounds, None)


def divided(total: Tensor, counts: Tensor) -> Tensor:
    return (widened(total) / counts.clamp(min=1)).to(total.dtype)


def _blank(like: Tensor, dim: int, size: int, reduce: str) -> Tensor:
    """What the empty groups hold. It takes no memory."""
    return like.new_full((), int(reduce == "mul")).expand(resized(like, dim, size))


def _pieces(length: int, cells_each: int) -> list[slice]:
    step = max(1, PIECE_CELLS // max(1, cells_each))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


# Cells


@Operator
def gather(src: Tensor, index: Tensor, dim: int, bounds: str) -> Tensor:
    everywhere = index.expand(resized(src, dim, index.shape[dim]))
    return run("Gather", src, everywhere, dim=dim, bounds=bounds)


@gather.register_fake
def _(src: Tensor, index: Tensor, dim: int, bounds: str) -> Tensor:
    return src.new_empty(resized(src, dim, index.shape[dim]))


def _keep_for_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    src, index, ctx.dim, ctx.bounds = inputs
    ctx.size = src.shape[ctx.dim]
    ctx.save_for_backward(index)


def _gather_backward(ctx: Any, grad: Tensor) -> Gradients:
    [index] = ctx.saved_tensors
    return scatter(grad, index, ctx.dim, ctx.size, "sum", ctx.bounds, None), None, None, None


gather.register_autograd(_gather_backward, setup_context=_keep_for_gather)


@Operator
def scatter(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str, bounds: str, start: Tensor | None
) -> Tensor:
    """Only `sum`, `mul` and `mean` have a gradient, and `mean` takes no `start`."""
    target = _blank(src, dim, size, reduce) if start is None else start
    resumes = start is not None or reduce in ("sum", "mul")
    fields = {"dim": dim, "reduce": reduce, "include_self": resumes, "bounds": bounds}
    return run("Scatter", target, index.expand(src.shape), src, **fields)


@scatter.register_fake
def _(src: Tensor, index: Tensor, dim: int, size: int, *_: Any) -> Tensor:
    return src.new_empty(resized(src, dim, size))


def _keep_for_scatter(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    src, index, ctx.dim, ctx.size, ctx.reduce, ctx.bounds, start = inputs
    ctx.resumes = start is not None
    ctx.save_for_backward(index, *((src, start) if ctx.reduce == "mul" else ()))


def _times_zeros(rest: Tensor, zeros: Tensor, their_sum: Tensor) -> Tensor:
    """`rest` times this many factors that are 0. A lone one keeps its second gradient."""
    vanished = torch.where((zeros == 1) & rest.isfinite(), rest, 0) * their_sum.conj()
    return torch.where(zeros == 0, rest, vanished)


def _product_backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
    """A factor's gradient is the product of the others, which dividing by a zero would lose."""
    index, src, start = ctx.saved_tensors

    def reduced(cells: Tensor, reduce: str) -> Tensor:
        return scatter(cells, index, ctx.dim, ctx.size, reduce, ctx.bounds, None)

    def spread(cells: Tensor) -> Tensor:
        return gather(cells, index, ctx.dim, ctx.bounds)

    is_zero = src == 0
    factors, own_zero = torch.where(is_zero, 1, widened(src)), torch.where(is_zero, src, 0)
    product = reduced(factors, "mul")
    zeros, their_sum = reduced(is_zero.int(), "sum"), reduced(own_zero, "sum")
    others = spread(grad * (product if start is None else product * start).conj()) / factors.conj()
    of_src = _times_zeros(others, spread(zeros) - is_zero.int(), spread(their_sum) - own_zero)
    of_start = _times_zeros(grad * product.conj(), zeros, their_sum)
    return of_src.to(src.dtype), of_start.to(src.dtype)


def _scatter_backward(ctx: Any, grad: Tensor) -> Gradients:
    assert ctx.reduce in ("sum", "mul", "mean")
    index = ctx.saved_tensors[0]
    if ctx.reduce == "mean":
        grad = divided(grad, count(index, ctx.dim, ctx.size, ctx.bounds))
    if ctx.reduce == "mul":
        of_src, of_start = _product_backward(ctx, grad)
    else:
        of_src, of_start = gather(grad, index, ctx.dim, ctx.bounds), grad
    return of_src, None, None, None, None, None, of_start if ctx.resumes else None


scatter.register_autograd(_scatter_backward, setup_context=_keep_for_scatter)


@torch.library.custom_op("scatterd::scatter_", mutates_args=("out",))
def scatter_(out: Tensor, src: Tensor, index: Tensor, dim: int, reduce: str) -> None:
    """In place, so that its cost does not grow with `out`. It has no gradient."""
    run("Scatter", out.detach(), index.expand(src.shape), src, dim=dim, reduce=reduce, inplace=True)


# The arguments of minima and maxima. Gathering by one gives the extreme a gradient.


def _first_to_reach(
    extremes: Tensor, index: Tensor, dim: int, bounds: str, messages: Callable[[slice], Tensor]
) -> Tensor:
    """For each cell, the first position along `dim` that has its value, or else their count."""
    length = index.shape[dim]
    narrow = torch.int32 if length < 2**31 else torch.int64
    first = torch.full(extremes.shape, length, dtype=narrow, device="cpu")
    has_nan = extremes.isnan().any()
    for piece in _pieces(length, extremes.numel() // max(1, extremes.shape[dim])):
        values = messages(piece)
        own = index.narrow(dim, piece.start, values.shape[dim]).expand(values.shape)
        # In place, since torch compares much faster when it need not make bools.
        misses = run("Gather", extremes, own, dim=dim, bounds=bounds).ne_(values).to(narrow)
        if has_nan:
            misses.masked_fill_(values.isnan(), 0)  # a NaN is the extreme of its group
        positions = torch.arange(piece.start, piece.stop, dtype=narrow, device="cpu")
        hits = misses.mul_(length).clamp_(min=positions.view(-1, *[1] * (values.dim() - dim - 1)))
        run("Scatter", first, own, hits, dim=dim, reduce="min", bounds=bounds, inplace=True)
    return first.long()


@Operator
def scatter_arg(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str, bounds: str
) -> Tensor:
    extremes = scatter(src, index, dim, size, reduce, bounds, None)
    before = (slice(None),) * dim
    return _first_to_reach(extremes, index, dim, bounds, lambda piece: src[(*before, piece)])


@scatter_arg.register_fake
def _(src: Tensor, index: Tensor, dim: int, size: int, *_: Any) -> Tensor:
    return src.new_empty(resized(src, dim, size), dtype=torch.int64)


# Segments


@Operator
def segment_ids(indptr: Tensor, length: int) -> Tensor:
    """The segment of each of `length` positions along the last axis, or -1 outside them all."""
    offsets = indptr.to(torch.int64, copy=True).numpy()  # numpy() stops a tensor from resizing
    sizes = np.diff(offsets, prepend=0, append=length)
    if (sizes < 0).any():
        raise invalid("indptr", f"indptr must lie within [0, {length}], and never decrease")
    ids = np.arange(-1, indptr.shape[-1])
    ids[-1] = -1
    repeated = np.repeat(np.broadcast_to(ids, sizes.shape), sizes.reshape(-1))
    return torch.from_numpy(repeated.reshape(*indptr.shape[:-1], length))


@segment_ids.register_fake
def _(indptr: Tensor, length: int) -> Tensor:
    return indptr.new_empty(*indptr.shape[:-1], length, dtype=torch.int64)


@Operator
def segment(src: Tensor, indptr: Tensor, reduce: str) -> Tensor:
    """For a vector `indptr`. Only `sum` and `mean` have a gradient."""
    return run("SegmentReduce", src, indptr, reduce=reduce)


@segment.register_fake
def _(src: Tensor, indptr: Tensor, reduce: str) -> Tensor:
    return src.new_empty(resized(src, 0, indptr.shape[0] - 1))


def _keep_for_segment(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    src, indptr, ctx.reduce = inputs
    ctx.length = src.shape[0]
    ctx.save_for_backward(indptr)


def _segment_backward(ctx: Any, grad: Tensor) -> Gradients:
    assert ctx.reduce in ("sum", "mean")
    [indptr] = ctx.saved_tensors
    if ctx.reduce == "mean":
        grad = divided(grad, along_rows(indptr.long().diff(), grad))
    return gather(grad, along_rows(segment_ids(indptr, ctx.length), grad), 0, "skip"), None, None


segment.register_autograd(_segment_backward, setup_context=_keep_for_segment)


# Messages. Message e is `x[sources[e]] * weights[e]`, and goes to row `targets[e]`.


def _by_target(sources: Tensor, targets: Tensor, sizes: tuple[int, int]) -> list[Array] | None:
    """The edges in a stable order, their sources, and each row's offset. None if one is bad."""
    starts, ends = sources.long().numpy(), targets.long().numpy()
    if min(starts.min(), ends.min()) < 0 or starts.max() >= sizes[0] or ends.max() >= sizes[1]:
        return None
    order = np.sort(ends << 32 | np.arange(len(ends))).astype(np.int32)  # faster than argsort
    offsets = np.concatenate([[0], np.bincount(ends, minlength=sizes[1]).cumsum()])
    return [order, starts.astype(np.int32)[order], offsets]


def _sorted_edges(sources: Tensor, targets: Tensor, sizes: tuple[int, int]) -> Any:
    """Sorting takes most of a call's time, so a graph that keeps coming back is sorted for good."""
    if len(targets) < LEAST_KEPT_EDGES or max(len(targets), *sizes) >= 2**31:
        return None
    return derived(partial(_by_target, sizes=sizes), (sources, targets), sizes, USES_BEFORE_KEEPING)


@Operator
def propagate(
    x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor | None, size: int, reduce: str
) -> Tensor:
    """Only `sum` and `mean` have a gradient."""
    rows = x.contiguous() if len(sources) > len(x) else x  # worth a copy if each is read often
    if edges := _sorted_edges(sources, targets, (len(x), size)):
        order, sorted_sources, offsets = edges
        factors = None if weights is None else run("IndexSelect", weights, order)
        return run("SegmentReduce", rows, offsets, sorted_sources, factors, reduce=reduce)
    inputs = _blank(x, 0, size, reduce), targets, rows, sources, weights
    return run("IndexReduce", *inputs, reduce=reduce, include_self=False)


@propagate.register_fake
def _(x: Tensor, sources: Tensor, targets: Tensor, weights: Any, size: int, reduce: str) -> Tensor:
    return x.new_empty(resized(x, 0, size))


def _keep_for_propagate(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, sources, targets, weights, ctx.size, ctx.reduce = inputs
    ctx.rows = x.shape[0]
    ctx.save_for_backward(sources, targets, weights, x if ctx.needs_input_grad[3] else None)


def _propagate_backward(ctx: Any, grad: Tensor) -> Gradients:
    assert ctx.reduce in ("sum", "mean")
    sources, targets, weights, x = ctx.saved_tensors
    if ctx.reduce == "mean":
        grad = divided(grad, along_rows(count(targets, 0, ctx.size), grad))
    of_x = of_weights = None
    if ctx.needs_input_grad[0]:
        factors = None if weights is None else weights.conj()
        of_x = propagate(grad, targets, sources, factors, ctx.rows, "sum")
    if ctx.needs_input_grad[3]:
        of_weights = row_dots(grad, targets, x.conj(), sources, weights.dim() == 2)
    return of_x, None, None, of_weights, None, None


propagate.register_autograd(_propagate_backward, setup_context=_keep_for_propagate)


@Operator
def propagate_arg(
    x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor | None, size: int, reduce: str
) -> Tensor:
    def messages(piece: slice) -> Tensor:
        rows = run("IndexSelect", x, sources[piece])
        return rows if weights is None else rows.mul_(along_rows(weights[piece], x))

    extremes = propagate(x, sources, targets, weights, size, reduce)
    return _first_to_reach(extremes, along_rows(targets, x), 0, "strict", messages)


@propagate_arg.register_fake
def _(x: Tensor, sources: Tensor, targets: Tensor, weights: Any, size: int, reduce: str) -> Tensor:
    return x.new_empty(resized(x, 0, size), dtype=torch.int64)


@Operator
def row_dots(a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor, by_head: bool) -> Tensor:
    """Element e is the sum of `a[a_rows[e]] * b[b_rows[e]]`, or its sums by head."""
    dots = a.new_empty(len(a_rows), *a.shape[1 : 1 + by_head])
    width = a.shape[1 + by_head :].numel()
    for piece in _pieces(len(dots), 4 * a.shape[1:].numel()):
        left, right = (
            widened(run("IndexSelect", rows, index[piece])).reshape(*dots[piece].shape, width)
            for rows, index in ((a, a_rows), (b, b_rows))
        )
        # NumPy sums each row in one order, where torch may split it among threads.
        dots[piece] = torch.from_numpy(np.einsum("...j,...j->...", left.numpy(), right.numpy()))
    return dots


@row_dots.register_fake
def _(a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor, by_head: bool) -> Tensor:
    return a.new_empty(a_rows.shape[0], *a.shape[1 : 1 + by_head])


def _keep_for_row_dots(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])


def _row_dots_backward(ctx: Any, grad: Tensor) -> Gradients:
    a, a_rows, b, b_rows = ctx.saved_tensors
    of_a = propagate(b.conj(), b_rows, a_rows, grad, a.shape[0], "sum")
    of_b = propagate(a.conj(), a_rows, b_rows, grad, b.shape[0], "sum")
    return of_a, None, of_b, None, None


row_dots.register_autograd(_row_dots_backward, setup_context=_keep_for_row_dots)
