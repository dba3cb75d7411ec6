"""torch_scatter's functions that take several reductions. 16-bit floats are rounded only once."""

import torch
from torch import Tensor

from scatterd.torch._checks import refusal
from scatterd.torch._groups import Groups, groups_of
from scatterd.torch._ops import widened

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "scatter_std"]

STD_EPS = 1e-6  # which torch_scatter adds to the count


def _floats(src: Tensor) -> Tensor:
    if not src.is_floating_point():
        raise refusal("src", f"src has dtype {src.dtype}, but must hold floating-point numbers")
    return widened(src)


def _below_maxima(groups: Groups, values: Tensor) -> Tensor:
    return values - groups.spread(groups.reduce(values.detach(), "max"))


def _result(value: Tensor, src: Tensor, out: Tensor | None) -> Tensor:
    return value.to(src.dtype) if out is None else out.copy_(value)


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax of each position within its group."""
    groups = groups_of(src, index, dim, None, dim_size)
    powers = _below_maxima(groups, _floats(src)).exp()
    return (powers / groups.spread(groups.reduce(powers, "sum"))).to(src.dtype)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, with `eps` added to each sum."""
    groups = groups_of(src, index, dim, None, dim_size)
    scores = _below_maxima(groups, _floats(src))
    return (scores - groups.spread((groups.reduce(scores.exp(), "sum") + eps).log())).to(src.dtype)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`out` counts as one more term. An empty group keeps `out`, or gives 0."""
    groups = groups_of(src, index, dim, out, dim_size)
    values = _floats(src)
    start = None if out is None else widened(out)
    shift = groups.reduce(values.detach(), "max", None if start is None else start.detach())
    shift = shift.nan_to_num(0, 0, 0)
    total = groups.reduce((values - groups.spread(shift)).exp(), "sum")
    is_empty = total == 0
    if start is not None:
        total = total + (start - shift).exp()
    logarithm = (total.masked_fill(is_empty, 1) + eps).log() + shift
    if start is None:
        start = torch.where(groups.counts() > 0, -torch.inf, 0).to(values.dtype)
    return _result(torch.where(is_empty, start, logarithm), src, out)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group. `out` is added to the sum of squares."""
    groups = groups_of(src, index, dim, out, dim_size)
    values = _floats(src)
    deviations = values - groups.spread(groups.reduce(values, "mean"))
    squares = groups.reduce(deviations * deviations, "sum", None if out is None else widened(out))
    variance = squares / ((groups.counts() - int(unbiased)).clamp(min=1).to(values.dtype) + STD_EPS)
    is_zero = variance == 0  # where the square root has no gradient
    return _result(variance.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0), src, out)
