"""Registers an operator with torch.library, and makes it work under torch.func as well."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from scatterd.torch._checks import refusal


def is_transformed() -> bool:
    """Whether this runs under a transform of torch.func, such as `grad` or `vmap`."""
    return not torch.compiler.is_compiling() and bool(torch._C._are_functorch_transforms_active())


class Operator:
    """Is used as `torch.library.custom_op`'s result is, whose gradient no transform can see."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        name = function.__name__
        self._op = torch.library.custom_op(f"scatterd::{name}", function, mutates_args=())
        self.register_fake = self._op.register_fake
        methods: dict[str, Any] = {
            "forward": lambda *arguments: self._op(*arguments),
            "setup_context": lambda ctx, inputs, output: None,
            "vmap": self._one_by_one,
        }
        static = {key: staticmethod(method) for key, method in methods.items()}
        self._function: Any = type(name, (torch.autograd.Function,), static)

    def register_autograd(
        self, backward: Callable[..., Any], setup_context: Callable[..., None]
    ) -> None:
        self._op.register_autograd(backward, setup_context=setup_context)
        self._function.backward = staticmethod(backward)
        self._function.setup_context = staticmethod(setup_context)

    def __call__(self, *arguments: Any) -> Tensor:
        return (self._function.apply if is_transformed() else self._op)(*arguments)

    def _one_by_one(self, info: Any, axes: Any, *arguments: Any) -> tuple[Tensor, int]:
        if info.batch_size == 0:
            raise refusal("vmap", "vmap needs a batch of 1 or more here")
        pairs = list(zip(arguments, axes, strict=True))
        results = [
            self(*(each if axis is None else each.select(axis, at) for each, axis in pairs))
            for at in range(info.batch_size)
        ]
        return torch.stack(results), 0
