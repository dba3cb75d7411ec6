import numpy as np
import pytest
import torch
from rig import DTYPES, assert_same, random_array

import scatterd


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(client, rng, dtype):
    array = random_array(rng, (3, 4), dtype)
    tensor = torch.from_numpy(array.view(np.uint8)).view(getattr(torch, dtype))
    assert_same(client.put("x", tensor.T).numpy(), array.T.copy())
    assert client.fill("x", tensor.shape, tensor.dtype).dtype == array.dtype


def test_tensors_that_require_grad(client):
    weight = torch.nn.Parameter(torch.rand(5, 3))
    src = (torch.rand(4, 3, requires_grad=True) * 2).flip(0)
    index = torch.tensor([4, 0, 4, 2])[:, None].expand(4, 3)
    result = torch.from_numpy(client.scatter(weight, 0, index, src, reduce="add"))
    assert torch.equal(result, weight.scatter_add(0, index, src))


def test_an_expanded_index_travels_unexpanded(new_node, new_proxy):
    proxy = new_proxy(new_node())
    client = scatterd.Client(proxy.url)
    table, rows = torch.rand(9, 512), torch.randint(9, (100, 1))
    result = client.gather(client.put("x", table), 0, rows.expand(100, 512))
    assert_same(result, table[rows[:, 0]].numpy())
    assert proxy.sent("POST /v1/ops")[0].size < 1200


def test_a_sharded_table(new_node):
    table = scatterd.ShardedTensor.create(
        [new_node().url for _ in "ab"], "t", (4, 2), torch.bfloat16
    )
    updates = torch.ones(3, 2, dtype=torch.bfloat16, requires_grad=True)
    table.scatter_nd(torch.tensor([[1], [2], [1]]), updates, "add")
    assert_same(table.numpy()[:, 0].copy(), [0, 2, 1, 0], "bfloat16")
