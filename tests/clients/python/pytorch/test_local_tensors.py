"""scatterd.local on torch tensors."""

import numpy as np
import pytest
import torch
from rig import DTYPES, random_array, refused

from scatterd import local


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_gives_a_tensor_with_the_bits_of_an_array(rng, dtype):
    array = random_array(rng, (3, 4), dtype)
    tensor = torch.from_numpy(array.view(np.uint8)).view(getattr(torch, dtype))
    result = local.index_reduce(tensor.T, torch.tensor([3, 0, 3, 1]), tensor.T)
    assert result.dtype == tensor.dtype
    expected = local.index_reduce(array.T, [3, 0, 3, 1], array.T)
    assert result.view(torch.uint8).numpy().tobytes() == expected.tobytes()


def test_in_place_is_seen_by_autograd_and_leaves_the_tensor_resizable():
    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    assert local.scatter(x, 0, [1], 5, inplace=True) is x
    assert x.resize_(1000)[:2].tolist() == [1, 5]
    y = torch.ones(2)
    loss = (weight * y).sum()
    local.scatter(y, 0, [1], 5, inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_parameter_is_written_only_without_grad():
    weight = torch.nn.Parameter(torch.ones(2))
    assert not local.gather(weight, 0, [0]).requires_grad
    with refused("no_grad", field="table"):
        local.sparse_sgd(weight, [1], [2], 0.25)
    with torch.no_grad():
        local.sparse_sgd(weight, [1], [2], 0.25)
    assert weight.tolist() == [1, 0.5]


def test_a_lazy_conjugate_as_input_and_destination():
    lazy = torch.tensor([1 + 2j, 3j]).conj()
    assert local.scatter(lazy, 0, [1], lazy[:1], "add", inplace=True).tolist() == [1 - 2j, 1 - 5j]


def test_a_plan_follows_a_tensor_whose_memory_moves():
    x = torch.zeros(2)
    step = local.plan("Gather", x, [1], dim=0)
    x.data = torch.tensor([3.0, 4.0])
    assert step.execute().tolist() == [4]
