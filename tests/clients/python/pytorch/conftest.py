import itertools
from contextlib import ExitStack

import pytest
import torch
from rig import PROGRAM
from twins import ROWS, WIDTH, ours_on, theirs_like

import scatterd
from support.daemon import daemon

# PyTorch 2.16 lacks this, but PyTorch Geometric 2.8 calls it on import for other layers.
vars(torch.jit).setdefault("script", lambda function: function)


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:Sparse invariant checks")
    for warning in "DeprecationWarning", "FutureWarning":  # which these give about each other
        config.addinivalue_line("filterwarnings", f"ignore::{warning}:torch")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shard_urls():
    with ExitStack() as stack:
        yield [stack.enter_context(daemon(PROGRAM, "--workers", "1")).url for _ in "ab"]


@pytest.fixture(params=["dense", "keyed", "sharded", "sharded keyed"])
def kind(request):
    return request.param


@pytest.fixture
def new_table(kind, client, shard_urls):
    """Tables of one kind. The names repeat from test to test, as when a user starts over."""
    numbers = itertools.count()

    def make(dtype="float32", **keyed):
        number = next(numbers)
        options = {"random": {"normal": (0, 1), "seed": number}}
        options |= {"keyed": keyed} if "keyed" in kind else {}
        arguments = f"table{'1' * number}", (0 if "keyed" in kind else ROWS, WIDTH), dtype
        if "sharded" in kind:
            return scatterd.ShardedTensor.create(shard_urls, *arguments, overwrite=True, **options)
        return client.fill(*arguments, **options)

    return make


@pytest.fixture
def table(new_table):
    return new_table()


@pytest.fixture
def new_twins(new_table):
    def make(optimizer="adagrad", dtype="float32"):
        ours = ours_on(new_table(dtype), new_table(dtype), optimizer)
        return ours, theirs_like(ours, optimizer)

    return make
