"""A proxy between the client and the daemon breaks the connection at each point of a call."""

import time

import numpy as np
import pytest
import safetensors.numpy
from rig import assert_same, refused

import scatterd

SCATTER = "POST /v1/ops/Scatter"


@pytest.fixture
def proxy(new_node, new_proxy):
    return new_proxy(new_node())


@pytest.fixture
def client(proxy):
    return scatterd.Client(proxy.url)


def add_one(client):
    return client.scatter("x", 0, [0], 1, "add", inplace=True)


@pytest.mark.parametrize("fault", ["lose request", "lose reply", "cut reply", "gateway"])
def test_a_broken_call_is_applied_once(proxy, client, fault):
    client.fill("x", 1, "int64")
    proxy.fail(SCATTER, fault)
    proxy.fail(SCATTER, fault)
    assert_same(add_one(client).numpy(), [1])
    keys = [seen.headers["Idempotency-Key"] for seen in proxy.sent(SCATTER)]
    assert len(keys) == 3 and len(set(keys)) == 1


def test_a_call_that_timed_out_is_applied_once(proxy):
    client = scatterd.Client(proxy.url, timeout=0.5, retries=10)
    client.fill("x", 1, "int64")
    proxy.fail(SCATTER, "stall")
    assert_same(add_one(client).numpy(), [1])
    assert len(proxy.sent(SCATTER)) >= 2


def test_every_change_survives_a_lost_reply(new_node, new_proxy):
    proxy = new_proxy(new_node(durable=True))
    client = scatterd.Client(proxy.url)

    def lost(method, call, *arguments, **named):
        proxy.fail(method, "lose reply")
        result = call(*arguments, **named)
        assert not proxy.faults
        return result

    x = lost("PUT", client.put, "x", [0], overwrite=False)
    lost("PATCH", client.patch, x, 0, b"\1", if_match=x.etag)
    unnamed = lost("POST", client.fill, None, 1)
    stream = lost("POST", client.stream)
    executor = lost("POST", client.plan, "Scatter", x, [0], 1, dim=0, reduce="add", inplace=True)
    assert [client.info()[kind] for kind in ("tensors", "streams", "executors")] == [2, 1, 1]
    lost("POST", executor.execute, stream=stream)
    lost("POST", client.scatter, x, 0, [9], 1, inplace=True, stream=stream)
    with refused("is 9", in_doubt=False):
        lost("POST", stream.synchronize)
    lost("POST", client.snapshot)
    lost("DELETE", stream.delete)
    lost("DELETE", unnamed.delete)
    assert_same(x.numpy(), [2])
    assert all(seen.headers["Idempotency-Key"] for seen in proxy.seen if seen.method != "GET")


def test_without_retries_a_call_is_sent_once_and_left_in_doubt(proxy):
    client = scatterd.Client(proxy.url, retries=0)
    client.fill("x", 1, "int64")
    proxy.fail(SCATTER, "lose reply")
    with refused("may have taken effect", in_doubt=True, status=None):
        add_one(client)
    assert len(proxy.sent(SCATTER)) == 1
    assert_same(client.get("x"), [1])


def test_a_refusal_ends_the_doubt(proxy, client):
    proxy.fail(SCATTER, "lose reply")
    with refused('"x"', status=404, in_doubt=False):
        add_one(client)


def test_what_changes_nothing_is_simply_asked_again(proxy, client, rng):
    array = rng.random(100_000)
    client.put("x", array)
    proxy.fail("GET /v1/tensors/x", "cut reply")
    proxy.fail("POST /v1/ops/GatherNd", "cut reply")
    assert_same(client.get("x"), array)
    assert_same(client.gather_nd("x", np.empty(0, int)), array)
    assert not proxy.faults


def test_a_call_that_stores_nothing_may_go_to_any_daemon(proxy, client, new_node):
    for _ in range(2):
        assert_same(client.scatter([0], 0, [0], 1), [1])
        proxy.node = new_node()
    assert [seen.headers["Scatterd-Instance"] for seen in proxy.seen] == [None] * 3


def test_a_lost_result_that_was_not_kept(proxy, client):
    executor = client.plan("GatherNd", np.zeros(100_000), np.empty(0, int))
    proxy.fail("POST /v1/executors", "lose reply")
    with refused("took effect, but its reply was lost"):
        executor.execute()


def test_a_retry_does_not_land_on_a_restarted_daemon(proxy, client):
    def restart_with_the_update():
        proxy.node.restart()
        scatterd.Client(proxy.node.url).put("x", [1])

    client.fill("x", 1, "int64")
    proxy.fail(SCATTER, "lose reply", then=restart_with_the_update)
    with refused("may have taken effect, but .* restarted", in_doubt=True) as caught:
        add_one(client)
    assert isinstance(caught.value, scatterd.RestartError)
    assert_same(client.get("x"), [1])


def test_a_retry_is_not_sent_once_its_key_may_be_forgotten(new_node, new_proxy):
    proxy = new_proxy(new_node("--idempotency-ttl", "100ms"))
    client = scatterd.Client(proxy.url)
    client.fill("x", 1, "int64")
    proxy.fail(SCATTER, "lose reply", then=lambda: time.sleep(0.2))
    with refused("forgotten", in_doubt=True):
        add_one(client)
    assert_same(client.get("x"), [1])


def test_a_new_call_follows_a_restart_and_logs_it(new_node, caplog):
    node = new_node()
    client = scatterd.Client(node.url, retries=0)
    client.put("x", [1])
    node.restart()
    client.put("y", [2])
    assert "has restarted" in caplog.text


def test_a_pinned_client_does_not(new_node):
    node = new_node()
    client = scatterd.Client(node.url, pinned=True)
    client.info()
    node.restart()
    for call in client.info, lambda: client.put("x", [1]):
        with pytest.raises(scatterd.RestartError):
            call()
    client.accept_restart()
    assert list(client.tensors()) == []


def test_a_busy_daemon_is_asked_again(new_node, new_proxy):
    proxy = new_proxy(new_node("--max-streams", "1"))
    stream = scatterd.Client(proxy.node.url).stream()
    with refused("max-streams", status=503, in_doubt=False):
        scatterd.Client(proxy.url, retries=0).stream()
    proxy.fail("POST", None, then=stream.delete)
    scatterd.Client(proxy.url).stream()
    assert len(proxy.sent("POST")) == 3


def test_an_export_starts_again_and_replaces_a_file_only_when_whole(proxy, client, tmp_path):
    array, path = np.arange(1000, dtype=np.uint32), tmp_path / "backup.safetensors"
    client.put("m.a", array)
    client.put("other", array)
    path.write_text("old")
    proxy.fail("GET /v1/export", "cut reply")
    with refused("cut short"):
        scatterd.Client(proxy.url, retries=0).export(path)
    with refused("another format"):
        client.export(path.with_suffix(".npz"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]

    proxy.fail("GET /v1/export", "cut reply")
    client.export(path, prefix="m.")
    saved = safetensors.numpy.load_file(path)
    assert list(saved) == ["m.a"]
    assert_same(saved["m.a"], array)


@pytest.mark.parametrize("prefix", ["", "typo"])
def test_an_export_of_nothing_fails_and_leaves_the_file(client, tmp_path, prefix):
    client.put("x", [1], ttl=None if prefix else 60)
    old = tmp_path / "old.safetensors"
    old.write_text("old")
    for path in old, tmp_path / "new.safetensors":
        with refused(prefix or "no tensor", status=404):
            client.export(path, prefix)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_slow_calls_outlast_the_timeout_while_the_daemon_is_alive(new_node, new_proxy):
    proxy = new_proxy(new_node(durable=True))
    client = scatterd.Client(proxy.url, timeout=0.3, retries=1)
    for call in client.snapshot, client.stream().synchronize:
        for _ in range(2):
            proxy.fail("POST", "stall")
        call()
    proxy.fail("POST", "stall", then=proxy.node.kill)
    with refused("no answer", in_doubt=True):
        client.snapshot()
