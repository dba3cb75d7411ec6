from contextlib import ExitStack

import pytest
from pair import Node, Relay


@pytest.fixture
def node(tmp_path):
    """Makes daemons that have not been started."""
    with ExitStack() as made:

        def node(name):
            made.callback((new := Node(tmp_path / name)).close)
            return new

        yield node


@pytest.fixture
def daemon(node):
    """The one that `mount` and `odd_disk` act on."""
    return node("data")


@pytest.fixture
def leader(node):
    started = node("leader").start()
    started.fill("t", [4])
    return started


@pytest.fixture
def relay(leader):
    made = Relay(leader)
    yield made
    made.close()
