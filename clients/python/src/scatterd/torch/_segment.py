"""torch_scatter's reductions and gathers by segments, along the last axis of the index."""

import torch
from torch import Tensor

from scatterd.torch import _ops
from scatterd.torch._checks import check_choice, check_integers, check_out, check_tensors, refusal
from scatterd.torch._groups import Groups, groups_of, lined_up

REDUCTIONS = ("sum", "add", "mean", "min", "max")


def _last_axis(src: Tensor, index: Tensor, name: str, out: Tensor | None) -> int:
    check_tensors(src=src, out=out, **{name: index})
    check_integers(index, name)
    if not 0 < index.dim() <= src.dim():
        raise refusal(name, f"{name} has {index.dim()} axes, but must have 1 to {src.dim()}")
    return int(index.dim()) - 1


def _coo_groups(src: Tensor, index: Tensor, out: Tensor | None, dim_size: int | None) -> Groups:
    return groups_of(src, index, _last_axis(src, index, "index", out), out, dim_size)


def _csr_groups(src: Tensor, indptr: Tensor, dim: int, length: int) -> Groups:
    ids = lined_up(_ops.segment_ids(indptr, length), src, dim, length, "indptr")
    return Groups(ids, dim, max(indptr.shape[-1] - 1, 0), "skip")


def _reduce(groups: Groups, src: Tensor, reduce: str, out: Tensor | None) -> Tensor:
    if reduce == "mean":
        return groups.mean(src, out, "trunc")
    if reduce in ("min", "max"):
        return groups.extreme(src, reduce, out)
    return groups.accumulate(src, "sum", out)


def _overwrite(out: Tensor | None, result: Tensor) -> Tensor:
    check_out(out, list(result.shape), result.dtype)
    return result if out is None else out.copy_(result)


def _csr_extreme(
    src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str
) -> tuple[Tensor, Tensor]:
    dim = _last_axis(src, indptr, "indptr", out)
    found, arg = _csr_groups(src, indptr, dim, src.shape[dim]).extreme_and_arg(src, reduce, None)
    return _overwrite(out, found), arg


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """As `scatter` along the last axis of `index`, which need not be sorted here."""
    check_choice(reduce, REDUCTIONS)
    return _reduce(_coo_groups(src, index, out, dim_size), src, reduce, out)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Group i reduces the positions from `indptr[..., i]` up to the next. `out` is overwritten."""
    check_choice(reduce, REDUCTIONS)
    dim = _last_axis(src, indptr, "indptr", out)
    needs_arg = reduce in ("min", "max") and _ops.needs_grad(src)
    if dim == 0 and len(indptr) > 0 and src.is_floating_point() and not needs_arg:
        result = _ops.segment(src, indptr, "sum" if reduce == "add" else reduce)
    else:
        groups = _csr_groups(src, indptr, dim, src.shape[dim])
        result = _reduce(groups, src, reduce, None)
    return _overwrite(out, result)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Position p takes the cells of group `index[..., p]`."""
    dim = _last_axis(src, index, "index", out)
    return _overwrite(
        out, _ops.gather(src, lined_up(index, src, dim, index.shape[-1]), dim, "strict")
    )


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each position takes the cells of its segment. One in no segment keeps `out`'s, or is 0."""
    dim = _last_axis(src, indptr, "indptr", out)
    if src.shape[dim] != max(indptr.shape[-1] - 1, 0):
        sizes = f"indptr has {indptr.shape[-1]} offsets, but src has {src.shape[dim]} segments"
        raise refusal("indptr", f"{sizes} along dim {dim}, and so needs one more than that")
    if out is not None and dim < out.dim():
        length = out.shape[dim]
    elif indptr.numel() == 0:
        length = 0
    else:
        length = indptr[..., -1].long().max().clamp(min=0).item()
        torch._check(length >= 0)  # for torch.compile, which does not know the number
    check_out(out, _ops.resized(src, dim, length), src.dtype)
    groups = _csr_groups(src, indptr, dim, length)
    cells = groups.spread(src)
    return cells if out is None else out.copy_(torch.where(groups.index < 0, out, cells))


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _coo_groups(src, index, out, dim_size).extreme_and_arg(src, "min", out)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _coo_groups(src, index, out, dim_size).extreme_and_arg(src, "max", out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    return _csr_extreme(src, indptr, out, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    return _csr_extreme(src, indptr, out, "max")


segment_add_coo = segment_sum_coo
segment_add_csr = segment_sum_csr
