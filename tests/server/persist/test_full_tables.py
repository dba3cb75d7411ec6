"""Keyed tables that have grown until memory ran out."""

import pytest
from driver import KILL, STOP

LIMIT, STEP = "--max-memory=12M", 1024


def grow_until_refused(daemon, names, width, op):
    for name in names:
        table = {"dtype": "float32", "shape": [0, width], "fill": 0, "keyed": {}}
        daemon.ask(f"PUT /v1/tensors/{name}", table)
    step = {"grad": [[1] * width], "grad_index": [0] * STEP, "lr": 1}
    for first in range(0, 1 << 20, STEP):
        for name in names:
            call = step | {"table": name, "index": list(range(first, first + STEP))}
            if (status := daemon.send(f"POST /v1/ops/{op}", call).status) != 200:
                assert status == 507 and first > 0
                return
    pytest.fail("memory never ran out")


@pytest.mark.parametrize("how", [KILL, STOP])
@pytest.mark.parametrize(
    ("names", "width", "op"),
    [("a", 1, "SparseSgd"), ("a", 16, "SparseAdam"), ("abc", 4, "SparseSgd")],
)
def test_they_load_again_even_if_the_rest_is_used_up(daemon, how, names, width, op):
    daemon.start(LIMIT)
    grow_until_refused(daemon, names, width, op)
    daemon.use_up_memory()
    before = daemon.listing()
    for _ in range(3):  # since each start hashes the ids anew
        daemon.restart(LIMIT, how=how)
        assert daemon.listing() == before


def test_their_rows_can_still_be_read_and_removed(daemon):
    daemon.start(LIMIT)
    grow_until_refused(daemon, "a", 16, "SparseAdam")
    daemon.ask("POST /v1/ops/IndexSelect", {"self": "a", "index": list(range(STEP))})
    left = daemon.ask("POST /v1/ops/RemoveRows", {"table": "a", "idle": 3}).json()
    assert left["output"]["shape"] == [3 * STEP, 16]
