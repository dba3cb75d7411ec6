"""Which group each position belongs to, by torch_scatter's rules, and reductions over groups."""

from dataclasses import dataclass

import torch
from torch import Tensor

from scatterd._arrays import LONGEST_SUM
from scatterd.torch import _ops
from scatterd.torch._checks import check_integers, check_out, check_size, check_tensors, refusal


def with_rank_of(index: Tensor, src: Tensor, dim: int) -> list[int]:
    """The index's shape, padded with ones."""
    before = dim if index.dim() == 1 else 0
    return [*[1] * before, *index.shape, *[1] * (src.dim() - index.dim() - before)]


def lined_up(index: Tensor, src: Tensor, dim: int, length: int, name: str = "index") -> Tensor:
    """The index with the rank of `src`, and `length` along `dim`. Other axes may have size 1.

    A vector runs along `dim`, and any other index along the first axes.
    """
    check_integers(index, name)
    shape, wanted = with_rank_of(index, src, dim), _ops.resized(src, dim, length)
    if len(shape) != len(wanted) or any(
        a != b and a != 1 for a, b in zip(shape, wanted, strict=True)
    ):
        given = f"{name} has shape {list(index.shape)}"
        raise refusal(name, f"{given}, which cannot be broadcast to {wanted} with dim {dim}")
    lined = index.reshape(shape)
    return lined.expand(_ops.resized(lined, dim, length))


def axis_of(src: Tensor, dim: int) -> int:
    if not -src.dim() <= dim < src.dim():
        raise refusal("dim", f"dim is {dim}, but src has {src.dim()} axes")
    return dim % int(src.dim())


@dataclass(frozen=True)
class Groups:
    index: Tensor  # lined up
    dim: int
    size: int
    bounds: str = "strict"

    def reduce(self, src: Tensor, reduce: str, start: Tensor | None = None) -> Tensor:
        return _ops.scatter(src, self.index, self.dim, self.size, reduce, self.bounds, start)

    def spread(self, cells: Tensor) -> Tensor:
        """Gives each position the cell of its group."""
        return _ops.gather(cells, self.index, self.dim, self.bounds)

    def counts(self) -> Tensor:
        return _ops.count(self.index, self.dim, self.size, self.bounds)

    def accumulate(self, src: Tensor, reduce: str, out: Tensor | None) -> Tensor:
        """As `reduce`, into `out` if there is one."""
        if out is None:
            return self.reduce(src, reduce)
        if _ops.needs_grad(src, out):
            return out.copy_(self.reduce(src, reduce, out.clone()))
        _ops.scatter_(out, src, self.index, self.dim, reduce)
        return out

    def mean(self, src: Tensor, out: Tensor | None, rounding: str) -> Tensor:
        """`out` is added to the sum, but is not counted. `rounding` is for integers."""
        if not (src.is_floating_point() or src.is_complex()):
            total = self.accumulate(src, "sum", out)
            return total.copy_(total.div(self.counts().clamp(min=1), rounding_mode=rounding))
        if out is None:
            return self.reduce(src, "mean")
        total = self.reduce(_ops.widened(src), "sum", _ops.widened(out))
        counts = self.counts()
        mean = _ops.divided(total, counts)
        if src.shape[self.dim] > LONGEST_SUM:
            in_runs = self.reduce(_ops.widened(src), "mean") + _ops.divided(
                _ops.widened(out), counts
            )
            mean = torch.where(counts > LONGEST_SUM, in_runs, mean)
        return out.copy_(mean)

    def extreme(self, src: Tensor, reduce: str, out: Tensor | None) -> Tensor:
        if _ops.needs_grad(src, out):
            return self.extreme_and_arg(src, reduce, out)[0]
        return self.accumulate(src, reduce, out)

    def extreme_and_arg(
        self, src: Tensor, reduce: str, out: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The argument is the length of `src` in a cell that no position has set."""
        arg = _ops.scatter_arg(src.detach(), self.index, self.dim, self.size, reduce, self.bounds)
        found = _ops.gather(src, arg, self.dim, "skip")
        if out is None:
            return found, arg
        length = src.shape[self.dim]
        stays = (found <= out if reduce == "max" else found >= out) | out.isnan() | (arg == length)
        return out.copy_(torch.where(stays, out, found)), arg.masked_fill(stays, length)


def groups_of(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Groups:
    check_tensors(src=src, index=index, out=out)
    dim = axis_of(src, dim)
    lined = lined_up(index, src, dim, src.shape[dim])
    if out is not None:
        size = out.shape[dim] if dim < out.dim() else 0
    elif dim_size is not None:
        size = check_size(dim_size)
    elif lined.numel() == 0:
        size = 0
    else:
        size = (index.long().max() + 1).clamp(min=0).item()
        torch._check(size >= 0)  # for torch.compile, which does not know the number
    check_out(out, _ops.resized(src, dim, size), src.dtype)
    return Groups(lined, dim, size)
