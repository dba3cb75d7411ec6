"""A daemon with a log restarts, and the clients go on."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rig import assert_same, refused

import scatterd

SCATTER = "POST /v1/ops/ScatterNd"


@pytest.fixture
def node(new_node):
    return new_node(durable=True, durability="sync")


def test_a_call_whose_reply_is_lost_in_a_kill_applies_once(node, new_proxy, caplog):
    proxy = new_proxy(node)
    with scatterd.Client(proxy.url) as client:
        table = client.put("t", np.zeros(2, "int64"))
        proxy.fail(SCATTER, "lose reply", then=node.restart)
        client.scatter_nd(table, [[1]], [5], "add", inplace=True)
        node.restart()
        client.scatter_nd(table, [[1]], [1], "add", inplace=True)
        assert_same(table.numpy(), [0, 6])
    assert len(proxy.sent(SCATTER)) == 3 and not caplog.records


def test_a_lazy_daemon_that_was_killed_leaves_the_call_in_doubt(new_node, new_proxy):
    node = new_node(durable=True, durability="lazy")
    proxy = new_proxy(node)
    with scatterd.Client(proxy.url) as client:
        table = client.put("t", np.zeros(2, "int64"))
        proxy.fail(SCATTER, "lose reply", then=node.restart)
        with refused("restarted", in_doubt=True):
            client.scatter_nd(table, [[1]], [5], "add", inplace=True)
        assert_same(table.numpy(), [0, 5])


def test_a_pinned_client_still_fails(node):
    with scatterd.Client(node.url, pinned=True) as client:
        table = client.put("t", np.zeros(2))
        node.restart()
        with pytest.raises(scatterd.RestartError):
            table.numpy()


def test_a_sharded_tensor_goes_on(node, new_node, new_proxy):
    proxy = new_proxy(node)
    table = scatterd.ShardedTensor.create([proxy.url, new_node().url], "t", 4, "int64")
    proxy.fail(SCATTER, "lose reply", then=node.restart)
    table.scatter_nd(np.arange(4)[:, None], np.ones(4, int), "add")
    node.restart()
    assert_same(table.numpy(), [1] * 4)
    assert table.accept_restarts() == []


def test_by_default_calls_wait_through_a_slow_restart(node, new_node):
    client = scatterd.Client(node.url)
    client.put("t", [0])
    table = scatterd.ShardedTensor.create([node.url, new_node().url], "s", 2, "int64")
    copy = pickle.loads(pickle.dumps(client))
    node.kill()
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(client.scatter, "t", 0, [0], 1, "add", inplace=True),
            pool.submit(table.scatter_nd, [[0], [1]], 1, "add"),
            pool.submit(copy.info),
        ]
        time.sleep(2.5)  # longer than the four retries that any client makes
        node.start()
    for call in calls:
        call.result()
    assert_same(client.get("t"), [1])
    assert_same(table.numpy(), [1, 1])


@pytest.fixture
def pauses(monkeypatch):
    """Sleeping takes no time, but moves the clock."""
    slept, clock = [], time.monotonic
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(slept))
    return slept


@pytest.mark.parametrize(
    ("has_reached", "options", "least", "most"),
    [
        (True, {}, 55, 61),
        (True, {"timeout": 9}, 5, 10),
        (True, {"retries": 2}, 0.3, 0.4),
        (False, {}, 1.5, 2),
    ],
)
def test_how_long_a_client_waits_for_a_daemon(node, pauses, has_reached, options, least, most):
    client = scatterd.Client(node.url, **options)
    if has_reached:
        client.info()
    node.kill()
    with refused("no answer"):
        client.info()
    assert least <= sum(pauses) <= most
