"""Torch tensors whose memory does not hold their values."""

import numpy as np
import pytest
import torch
from rig import refused
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_map_only

import scatterd.torch
from scatterd import local


class Wrapper(torch.Tensor):
    """As the tensors of quantisation and of distributed training are made."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        inner = tree_map_only(cls, lambda wrapper: wrapper.inner, args)
        result = function(*inner, **(kwargs or {}))
        return cls(result) if function is torch.ops.aten.detach.default else result


def zero_gradient(dtype=torch.float32):
    x = torch.ones(3, dtype=dtype, requires_grad=True)
    [grad] = torch.autograd.grad(x.sgn().sum(), x)
    assert grad._is_zerotensor()
    return grad


def freed():
    tensor = torch.ones(3)
    view = tensor[1:]
    tensor.untyped_storage().resize_(0)
    return view


def fake():
    with FakeTensorMode(allow_non_fake_inputs=True):
        return torch.ones(3)[1:]


@pytest.fixture(params=["local", "client"])
def operators(request, client):
    return local if request.param == "local" else client


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (zero_gradient, [0, 0, 0]),
        (lambda: zero_gradient()[1:], [0, 0]),
        (lambda: zero_gradient(torch.bfloat16)[1:], [0, 0]),
        (lambda: Wrapper(torch.tensor([1.0, 2.0])), [1, 2]),
        (lambda: torch.tensor([1 + 2j, 3j]).conj(), [1 - 2j, -3j]),
        (lambda: torch.tensor([1 + 2j, 3j]).conj().imag, [-2, -3]),
    ],
)
def test_it_is_made_real(operators, make, values):
    assert operators.index_select(make(), np.arange(len(values))).tolist() == values


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (freed, "no memory of its own"),
        (fake, "no memory of its own"),
        (lambda: torch.zeros(2, device="meta"), "dense tensor on the CPU"),
        (lambda: torch.zeros(2).to_sparse(), "dense tensor on the CPU"),
        (lambda: torch.nested.nested_tensor([[1.0], [2.0]]), "dense tensor on the CPU"),
    ],
)
def test_what_has_no_values_is_refused(operators, make, message):
    with refused(message, field="self"):
        operators.index_select(make(), [0])


def test_a_batched_tensor_is_refused(operators):
    with refused("no memory of its own", field="self"):
        torch.func.vmap(lambda row: operators.index_select(row, [0]))(torch.ones(2, 2))


def test_a_zero_gradient_is_no_destination():
    with refused("cannot be a destination", field="out"):
        local.index_select(torch.ones(3), [0, 1, 2], out=zero_gradient())


def test_a_zero_gradient_flows_back():
    x = torch.ones(3, 2, requires_grad=True)
    scatterd.torch.propagate(x, torch.tensor([[0, 1], [1, 2]])).sgn().sum().backward()
    assert not x.grad.any()
