import numpy as np
from rig import PLUGINS, assert_same, refused

import scatterd


def test_a_plug_in_is_called_like_a_built_in_operator(new_node):
    client = scatterd.Client(new_node("--plugin-dir", PLUGINS).url)
    column, row = np.array([[1], [3]], np.float16), [0, 2, 4]
    expected = column < row
    assert "Less" in [op["name"] for op in client.ops()]
    assert_same(client.run("Less", column, row), expected)
    assert_same(client.run("less", x1=client.put("x", column), x2=2), column < 2)
    assert_same(client.run("Less", np.broadcast_to(column, (2, 3)), row), expected)
    with client.stream() as stream:
        stored = client.plan("Less", "x", row, out="y").execute(stream=stream)
    assert_same(stored.numpy(), expected)
    with refused("x2 is required", code=161001, field="x2"):
        client.run("Less", column)
