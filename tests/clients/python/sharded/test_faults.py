import pickle
import time

import numpy as np
import pytest
from rig import assert_same, refused

from scatterd import ShardedTensor

ROWS = np.arange(6)[:, None]
SCATTER = "POST /v1/ops/ScatterNd"


def create(urls):
    return ShardedTensor.create(urls, "t", 6, "int64", retries=0)


def add_ones(table):
    table.scatter_nd(ROWS, np.ones(6, int), "add")


@pytest.fixture
def nodes(new_node):
    return [new_node(durable=True) for _ in range(3)]


@pytest.fixture
def proxies(nodes, new_proxy):
    return [new_proxy(node) for node in nodes]


def test_lost_requests_and_replies_are_finished_once(proxies):
    table = create(proxy.url for proxy in proxies)
    proxies[1].fail(SCATTER, "lose reply")
    proxies[2].fail(SCATTER, "lose request")
    proxies[2].fail(SCATTER, "lose reply")
    with refused(
        r"applied \[0\]", applied=[0], unknown=[1, 2], pending=[], in_doubt=True
    ) as caught:
        add_ones(table)
    assert_same(table.numpy(), [1, 1, 0] * 2)
    with refused("shard 2", applied=[0, 1], unknown=[2]) as again:
        caught.value.finish()
    pickle.loads(pickle.dumps(again.value)).finish()
    again.value.finish()
    caught.value.finish()
    assert_same(table.numpy(), [1] * 6)
    assert [len(proxy.sent(SCATTER)) for proxy in proxies] == [1, 2, 4]


@pytest.mark.parametrize("shards", [1, 2])
def test_finishing_uses_the_arrays_as_they_were(proxies, shards):
    table = create(proxy.url for proxy in proxies[:shards])
    proxies[0].fail(SCATTER, "lose request")
    rows, updates = ROWS.copy(), np.arange(6)
    with refused("shard 0") as caught:
        table.scatter_nd(rows, updates)
    rows[:], updates[:] = 0, 99
    caught.value.finish()
    assert_same(table.numpy(), np.arange(6))


def test_a_shard_that_was_down_is_finished_after_its_restart_is_accepted(nodes):
    table = create(node.url for node in nodes)
    add_ones(table)
    table.snapshot()
    nodes[1].kill()
    with refused("no answer", applied=[0, 2], pending=[1], unknown=[], in_doubt=True) as caught:
        add_ones(table)
    assert_same(table.gather_nd([[0], [2]]), [2, 2])
    with refused("no answer"):
        table.accept_restarts()

    nodes[1].start()
    with refused("may have lost", applied=[0, 2], pending=[1], restarted=[1]):
        caught.value.finish()
    assert table.accept_restarts() == [1]
    caught.value.finish()
    assert_same(table.numpy(), [2] * 6)
    assert table.accept_restarts() == []


def test_every_call_notices_a_restart(nodes):
    table = create(node.url for node in nodes)
    table.snapshot()
    add_ones(table)
    copy = pickle.loads(pickle.dumps(table))
    nodes[2].restart()
    for call in (
        table.numpy,
        table.snapshot,
        copy.numpy,
        lambda: table.gather_nd([2]),
        lambda: table.write(2, [5]),
        lambda: table.scatter_nd([2], 5),
    ):
        with refused(r"shards \[2\] may have lost the updates", restarted=[2]) as caught:
            call()
    assert table.accept_restarts() == [2]
    assert_same(table.numpy(), [1, 1, 0] * 2)
    assert caught.value.pending == [2]


def test_a_restart_without_the_table_cannot_be_accepted(nodes):
    table = create(node.url for node in nodes)
    nodes[0].restart()
    with refused("shard 0: .*no tensor", status=404):
        table.accept_restarts()
    with refused("restarted", restarted=[0]):
        table.numpy()


def test_shards_that_change_places_cannot_be_accepted(proxies):
    table = create(proxy.url for proxy in proxies)
    proxies[0].node, proxies[1].node = proxies[1].node, proxies[0].node
    with refused("another one answers", restarted=[0, 1]):
        table.numpy()
    with refused("now has another shard"):
        table.accept_restarts()


def test_an_unknown_part_is_never_sent_to_a_restarted_shard(nodes, proxies):
    table = create(proxy.url for proxy in proxies)
    proxies[1].fail(SCATTER, "lose reply")
    with refused("shard 1", unknown=[1]) as caught:
        add_ones(table)
    table.snapshot()
    nodes[1].restart()
    table.accept_restarts()
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        with refused("may have taken effect", applied=[0, 2], unknown=[1], restarted=[1]):
            error.finish()
    assert_same(table.numpy(), [1] * 6)


def test_an_unknown_part_is_never_sent_once_its_key_may_be_forgotten(new_node, new_proxy):
    proxy = new_proxy(new_node("--idempotency-ttl", "100ms"))
    down = new_node("--idempotency-ttl", "100ms", durable=True)
    table = create([proxy.url, down.url])
    down.stop()
    proxy.fail(SCATTER, "lose reply")
    with refused("shard 0", unknown=[0], pending=[1]) as caught:
        add_ones(table)
    time.sleep(0.3)
    down.start()
    table.accept_restarts()
    with refused("forgotten", applied=[1], unknown=[0]):  # a pending part has no time limit
        pickle.loads(pickle.dumps(caught.value)).finish()
    assert_same(table.numpy(), [1] * 6)


def test_a_failed_read_has_nothing_to_finish(nodes):
    table = create(node.url for node in nodes)
    nodes[0].kill()
    with refused("shard 0") as caught:
        table.gather_nd(ROWS)
    with refused("make it again"):
        caught.value.finish()
