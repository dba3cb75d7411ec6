"""What torch_scatter has under this name."""

from torch import Tensor

from scatterd.torch._groups import axis_of, with_rank_of

__all__ = ["broadcast"]


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. A vector runs along `dim`, and all else from axis 0."""
    return src.reshape(with_rank_of(src, other, axis_of(other, dim))).expand(other.shape)
