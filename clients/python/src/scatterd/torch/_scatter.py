"""torch_scatter's reductions by an index."""

from torch import Tensor

from scatterd.torch._checks import check_choice
from scatterd.torch._groups import groups_of


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the cells of `src` that `index` puts in one group, along `dim`.

    `reduce` is `sum` (or `add`), `mul`, `mean`, `min` or `max`. The result goes into `out`, whose
    contents take part. Without it there are `dim_size` groups, or as many as `index` needs, and an
    empty one gives 0, or 1 for `mul`.
    """
    check_choice(reduce, ("sum", "add", "mul", "mean", "min", "max"))
    groups = groups_of(src, index, dim, out, dim_size)
    if reduce == "mean":
        return groups.mean(src, out, "floor")
    if reduce in ("min", "max"):
        return groups.extreme(src, reduce, out)
    return groups.accumulate(src, "mul" if reduce == "mul" else "sum", out)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "sum")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mul")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The minima, and the first position of each along `dim`, or else `src.size(dim)`."""
    return groups_of(src, index, dim, out, dim_size).extreme_and_arg(src, "min", out)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The maxima, and the first position of each along `dim`, or else `src.size(dim)`."""
    return groups_of(src, index, dim, out, dim_size).extreme_and_arg(src, "max", out)


scatter_add = scatter_sum
