import os
import tempfile
from contextlib import ExitStack

import numpy as np
import pytest
from rig import PROGRAM, Node, Proxy, wait_for

import scatterd
from support.daemon import daemon


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in os.environ:
        if name.startswith("SCATTERD_") and name != "SCATTERD_BIN":
            monkeypatch.delenv(name)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def url():
    with daemon(PROGRAM, "--workers", "2") as server:
        yield server.url


@pytest.fixture
def client(url):
    with scatterd.Client(url) as client:
        yield client
        for tensor in list(client.tensors()):
            client.delete(tensor, missing_ok=True)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_node(cleanup):
    def make(*flags, durable=False, durability="snapshot"):
        folder = cleanup.enter_context(tempfile.TemporaryDirectory())  # short enough for a socket
        kept = ["--data-dir", f"{folder}/data", "--durability", durability]
        node = Node(folder, *flags, *(kept if durable else []))
        cleanup.callback(node.stop)
        return node

    return make


@pytest.fixture
def new_follower(new_node):
    def make(leader, *flags, standby=None):
        named = ["--follow-as", standby] if standby else []
        node = new_node("--follow", leader.url, *named, *flags, durable=True, durability="sync")
        wait_for(scatterd.Client(node.url).ready)
        if standby:
            client = scatterd.Client(leader.url)
            wait_for(lambda: client.set_standby(standby)["standby"]["state"] == "ready")
        return node

    return make


@pytest.fixture
def new_proxy(cleanup):
    def make(node):
        proxy = Proxy(node)
        cleanup.callback(proxy.stop)
        return proxy

    return make
