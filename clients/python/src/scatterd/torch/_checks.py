"""Refusals that come before any operator runs."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from scatterd._arrays import refuse_unless_dense
from scatterd._errors import INVALID, Error

HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"


class ArgumentError(Error, ValueError):
    """Code that was written for torch_scatter expects a ValueError."""


def refusal(field: str, message: str) -> Error:
    return ArgumentError(message, code=INVALID, field=field)


def check_tensors(**tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if isinstance(tensor, Tensor):
            refuse_unless_dense(tensor, name)
            if unpack_dual(tensor).tangent is not None:  # torch.library would drop it in silence
                raise refusal(name, f"{name} has a tangent, but only backward gradients flow here")
        elif tensor is not None:
            raise refusal(name, f"{name} is a {type(tensor).__name__}, but must be a torch tensor")


def check_integers(index: Tensor, name: str) -> None:
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise refusal(name, f"{name} has dtype {index.dtype}, but must hold integers")


def check_choice(value: str, choices: Collection[str], name: str = "reduce") -> None:
    if value not in choices:
        raise refusal(name, f"{name} is {value!r}, but must be one of {', '.join(choices)}")


def is_hooked(module: torch.nn.Module) -> bool:
    """Whether a call of it runs hooks, of its own or for all modules."""
    own, shared = vars(module), vars(torch.nn.modules.module)
    return any(own[name] or shared[f"_global{name}"] for name in HOOKS)


def check_size(dim_size: int) -> int:
    size = int(dim_size) if isinstance(dim_size, Tensor) else dim_size
    if size < 0:
        raise refusal("dim_size", f"dim_size is {size}, but must be 0 or more")
    return size


def check_out(out: Tensor | None, shape: list[int], dtype: torch.dtype) -> None:
    if out is not None and (list(out.shape) != shape or out.dtype != dtype):
        given = f"{out.dtype} {list(out.shape)}"
        raise refusal("out", f"out is {given}, but the result is {dtype} {shape}")
