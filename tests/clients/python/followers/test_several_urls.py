"""Clients with the URLs of a leader and its followers."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rig import assert_same, refused, wait_for

import scatterd
from scatterd import _peers
from scatterd._client import snapshot_request

SCATTER = "POST /v1/ops/ScatterNd"


def joined(*nodes):
    return ",".join(node.url for node in nodes)


def add_one(client):
    client.scatter_nd("t", [[0]], np.int64([1]), "add", inplace=True)


def promote(node):
    return scatterd.Client(node.url).promote()


@pytest.fixture
def leader(new_node):
    node = new_node(durable=True, durability="sync")
    scatterd.Client(node.url).put("t", np.int64([0]))
    return node


@pytest.fixture
def follower(leader, new_follower):
    return new_follower(leader)


@pytest.fixture
def standby(leader, new_follower):
    return new_follower(leader, standby="second")


def test_one_url_is_never_searched(leader, new_proxy):
    proxy = new_proxy(leader)
    client = scatterd.Client(proxy.url)
    proxy.fail("GET /v1/tensors", "lose reply")
    client.get("t")
    client.delete("t")
    assert [seen.path for seen in proxy.seen] == [
        *["/v1/tensors/t?format=raw"] * 2,
        *("/v1", "/v1/tensors/t"),
    ]


def test_the_leader_is_found_once_and_without_the_token(leader, follower, new_proxy, monkeypatch):
    near, far = new_proxy(follower), new_proxy(leader)
    monkeypatch.setattr(_peers, "TRUST_SECONDS", math.inf)
    monkeypatch.setenv("SCATTERD_URL", f"unix:absent, {near.url} ,{far.url}")
    client = pickle.loads(pickle.dumps(scatterd.Client(token="secret")))
    for _ in range(3):
        add_one(client)
    assert_same(client.get("t"), [3])
    assert [seen.path for seen in near.seen] in ([], ["/readyz"])
    assert ["Authorization" in seen.headers for seen in far.sent("GET /readyz")] == [False]


def test_a_comma_may_be_part_of_a_sockets_path(leader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a,b").symlink_to(leader.path)
    assert scatterd.Client("unix:a,b").promote()["role"] == "leader"


def test_a_call_whose_reply_is_lost_in_a_fail_over_applies_once(leader, standby, new_proxy, caplog):
    old, new = new_proxy(leader), new_proxy(standby)
    client = scatterd.Client(joined(old, new))
    old.fail(SCATTER, "lose reply", then=lambda: (leader.kill(), promote(standby)))
    add_one(client)
    assert_same(client.get("t"), [1])
    first, second = (proxy.sent(SCATTER)[0].headers for proxy in (old, new))
    assert all(first[name] == second[name] for name in ("Idempotency-Key", "Scatterd-Store"))
    assert not caplog.records


def test_a_successor_does_not_keep_a_slow_calls_key_fresh(leader, standby, new_proxy, monkeypatch):
    def after_a_long_silence(probe):
        leader.kill()
        promote(standby)
        monkeypatch.setattr(request.doubt.since, "seconds", lambda: math.inf)
        return answers(probe)

    proxy, request = new_proxy(leader), snapshot_request()
    client = scatterd.Client(joined(proxy, standby), timeout=1, retries=20)
    answers, client._transport.answers = client._transport.answers, after_a_long_silence
    proxy.fail("POST /v1/snapshot", "stall")
    with refused("forgotten its idempotency key", in_doubt=True):
        client._send(request)


def test_writers_wait_for_the_promotion(leader, standby):
    client, steps = scatterd.Client(joined(leader, standby)), 100
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(lambda: [add_one(client) for _ in range(steps)]) for _ in range(3)]
        wait_for(lambda: client.get("t")[0] > 0)
        leader.kill()
        assert promote(standby)["term"] == 2
        for writer in writers:
            writer.result()
    assert_same(client.get("t"), [3 * steps])


@pytest.mark.parametrize(("timeout", "silence"), [(2, 60), (None, 0.1)])
def test_a_leader_that_falls_silent_is_left(
    leader, standby, cleanup, monkeypatch, timeout, silence
):
    monkeypatch.setattr(_peers, "SILENT_SECONDS", silence)
    client = scatterd.Client(joined(leader, standby), timeout=timeout, retries=20)
    add_one(client)
    cleanup.callback(leader.kill)
    leader.pause()
    promote(standby)
    add_one(client)
    assert_same(scatterd.Client(client.url, timeout=None).get("t"), [2])


def test_a_call_that_was_not_sent_needs_no_retry(leader, standby):
    client = scatterd.Client(joined(leader, standby), retries=0)
    add_one(client)
    leader.kill()
    promote(standby)
    add_one(client)
    assert_same(client.get("t"), [2])


@pytest.mark.parametrize("name", ["second", None])
def test_a_former_leader_is_never_gone_back_to(leader, new_follower, name):
    successor = new_follower(leader, standby=name)
    client = scatterd.Client(joined(leader, successor), retries=0)
    add_one(client)
    leader.kill()
    promote(successor)
    add_one(client)
    leader.start()
    successor.kill()
    with refused("former leader, in term 1"):
        client.get("t")


def test_a_reader_leaves_a_former_leader_that_still_answers(leader, standby, monkeypatch):
    reader = scatterd.Client(joined(leader, standby))
    wait_for(lambda: reader.info()["role"] == "leader")
    promote(standby)
    add_one(scatterd.Client(standby.url))
    monkeypatch.setattr(_peers, "TRUST_SECONDS", 0)
    wait_for(lambda: reader.get("t")[0] == 1)


def test_a_wiped_daemon_at_the_leaders_address_gets_no_call(leader, standby):
    reader, writer = (scatterd.Client(joined(leader, standby)) for _ in range(2))
    reader.get("t")
    add_one(writer)
    leader.kill()
    promote(standby)
    leader.wipe()
    leader.start()
    writer.put("u", [1])
    assert_same(reader.get("t"), [1])
    assert not list(scatterd.Client(leader.url).tensors())


def test_a_call_in_doubt_is_not_repeated_on_another_store(leader, follower, new_proxy):
    proxy = new_proxy(leader)
    client = scatterd.Client(joined(proxy, follower))
    proxy.fail(SCATTER, "lose reply", then=lambda: (leader.kill(), promote(follower)))
    with refused("restarted", in_doubt=True):
        add_one(client)
    assert client.get("t")[0] <= 1


def test_a_followers_refusal_does_not_end_a_doubt(leader, standby, new_proxy):
    proxy = new_proxy(leader)
    proxy.fail(SCATTER, "lose reply", then=lambda: setattr(proxy, "node", standby))
    with refused("may have taken effect", in_doubt=True, status=409):
        add_one(scatterd.Client(proxy.url))


def test_a_follower_serves_reads_until_a_leader_is_found(leader, standby):
    client = scatterd.Client(joined(leader, standby), retries=1)
    leader.kill()
    assert_same(client.get("t"), [0])
    assert client.info()["role"] == "follower"
    with refused(f"no leader was found.*{standby.url} is a follower", in_doubt=False):
        add_one(client)
    leader.start()
    wait_for(lambda: scatterd.Client(leader.url).info()["standby"]["state"] == "ready")
    add_one(client)
    assert client.info()["role"] == "leader"


def test_a_follower_does_not_stand_in_for_a_leader_that_was_found(leader, follower):
    writer, reader = (scatterd.Client(joined(leader, follower), retries=0) for _ in range(2))
    follower.kill()
    add_one(writer)
    assert_same(reader.get("t"), [1])
    leader.kill()
    follower.start()
    for client in writer, reader, pickle.loads(pickle.dumps(reader)):
        with refused("no leader was found.*is a follower"):
            client.get("t")


def test_two_leaders_of_one_term_are_refused(leader, new_node, new_proxy):
    both = joined(leader, new_node())
    with refused("both lead in term 1", field="url"):  # a search does not wait long for a second
        wait_for(lambda: not scatterd.Client(both).info())
    assert_same(scatterd.Client(joined(leader, new_proxy(leader))).get("t"), [0])


def test_a_writers_position_gives_a_reader_its_writes(leader, follower, new_proxy):
    proxy = new_proxy(follower)
    writer, reader = scatterd.Client(leader.url), scatterd.Client(proxy.url)
    for count in range(1, 30):
        add_one(writer)
        reader.min_position = writer.position
        assert_same(reader.get("t"), [count])
    assert proxy.seen[-1].headers["Scatterd-Min-Position"] == str(writer.position)
    assert reader.position >= writer.position == writer.info()["position"]
    with refused("0 or more"):
        reader.min_position = -1


def test_promote_and_set_standby_are_for_one_daemon(leader, standby):
    both = scatterd.Client(joined(leader, standby))
    for call in both.promote, lambda: both.set_standby(None):
        with refused("one daemon", field="url", status=None):
            call()
    assert both.info()["standby"] == {"name": "second", "state": "ready"}


@pytest.mark.parametrize("discarded", [False, True])
def test_dismissing_a_dead_standby_keeps_the_store_if_it_is_discarded(leader, standby, discarded):
    client = scatterd.Client(leader.url)
    store = client.info()["store"]
    standby.kill()
    said = client.set_standby(None, discarded=discarded)
    assert (said["standby"], said["store"] == store) == (None, discarded)
    add_one(client)


def test_each_shard_may_have_followers(leader, standby, new_node, new_follower):
    other = new_node(durable=True, durability="sync")
    copy = new_follower(other)
    table = scatterd.ShardedTensor.create([joined(leader, standby), joined(copy, other)], "s", 4)
    table.scatter_nd([[0], [1]], [1, 2], "add")
    leader.kill()
    promote(standby)
    table.scatter_nd([[0], [1]], [1, 2], "add")
    assert table.accept_restarts() == []

    wait_for(lambda: scatterd.Client(copy.url).info()["position"] >= table.positions[1])
    served = scatterd.ShardedTensor.open([copy.url, standby.url], "s")
    served.min_positions = table.positions
    assert_same(served.numpy(), [2, 4, 0, 0], "float32")
    with refused("2 shards"):
        served.min_positions = [0]
