"""The warden of `scatterd.ray`, with real daemons, on nodes that are folders in this process."""

import os
import shutil
import signal

import pytest
from rig import PROGRAM, assert_same, refused, wait_for

import scatterd
from scatterd import _warden
from scatterd._host import Host
from scatterd._plan import load_plan
from scatterd._supervisor import Settings, free_port
from scatterd._warden import Warden, directory_path, first_plan

IP, TOKEN = "127.0.0.1", "a-token-for-this-test"


class Nodes:
    def __init__(self, root, names, shards=None, flags=()):
        self.root, self.hosts, self.dying = root, {}, set()
        self._settings = Settings(str(PROGRAM), ["--workers", "1", *flags], TOKEN, temporary=False)
        for name in names:
            self.add(name)
        self._first = first_plan(self, self.call(self.hosts, 0, "survey"), shards)
        self._port = free_port(IP)
        paths = [directory_path(self._first, shard) for shard in range(len(self._first.pairs))]
        self.urls = [f"directory://{IP}:{self._port}{path}" for path in paths]
        self.start_warden()

    def start_warden(self):
        self.warden = Warden(self, self._first, TOKEN, IP, self._port)

    def end_warden(self):
        self.warden._stop_watching()

    def look(self):
        return set(self.hosts), list(self.hosts)

    def call(self, nodes, _, method, *arguments):
        if self.dying.intersection(nodes):
            raise scatterd.Error("that node is dead")
        return [getattr(self.hosts[node], method)(*arguments) for node in nodes]

    def add(self, name, disk=None):
        self.hosts[name] = Host(self._settings, str(self.root / (disk or name)), name, IP)

    def lose(self, name, with_disk=True):
        self.dying.add(name)
        self.hosts[name].stop(0)
        if with_disk:
            shutil.rmtree(self.root / name)
        del self.hosts[name]

    def places(self):
        """Once each shard has a standby, the nodes of its two daemons."""

        def are_protected():
            plan = load_plan(self.root / next(iter(self.hosts)))
            urls = [getattr(status.standby, "url", None) for status in self.warden.statuses()]
            planned = [pair.standby and pair.standby.url for pair in plan.pairs] if plan else []
            is_whole = all(urls) and urls == planned
            return is_whole and all(copy.node in self.hosts for copy in plan.copies()) and plan

        return [pair.leader.node + pair.standby.node for pair in wait_for(are_protected).pairs]

    def open(self, **options):
        return scatterd.ShardedTensor.open(self.urls, "t", token=TOKEN, **options)

    def create(self):
        self.places()
        return scatterd.ShardedTensor.create(self.urls, "t", len(self.urls), "int64", token=TOKEN)

    def stop(self):
        warden, self.warden = self.warden, None
        return warden and warden.stop(60)


@pytest.fixture
def new_nodes(tmp_path, cleanup):
    def make(*arguments, **options):
        nodes = Nodes(tmp_path, *arguments, **options)
        cleanup.callback(nodes.stop)
        return nodes

    return make


def add_one(table):
    table.index_reduce(range(table.shape[0]), [1] * table.shape[0])


def test_a_table_outlives_every_daemon_that_it_began_with(new_nodes):
    nodes = new_nodes("abc")
    table = nodes.create()
    assert nodes.places() == ["ab", "bc", "ca"]
    for lost, new in zip("abc", "def", strict=True):
        nodes.lose(lost)
        add_one(table)
        assert all(leader != standby for leader, standby in nodes.places())
        nodes.add(new)
    assert_same(table.numpy(), [3] * 3)
    assert table.accept_restarts() == [] and table.urls == nodes.open().urls


def test_a_warden_that_starts_again_carries_on(new_nodes):
    nodes = new_nodes("abc", shards=1)
    table = nodes.create()
    nodes.lose("a")
    assert nodes.places() == ["bc"]
    add_one(table)
    nodes.end_warden()
    add_one(table)
    nodes.lose("b")
    nodes.start_warden()
    add_one(table)
    assert_same(table.numpy(), [3])


def test_a_later_run_finds_the_promoted_folder_and_not_the_stale_one(new_nodes):
    nodes = new_nodes("ab", shards=1)
    table = nodes.create()
    nodes.lose("a", with_disk=False)
    add_one(table)
    nodes.add("c")
    assert nodes.places() == ["bc"]
    assert nodes.stop() == []

    with refused("none of these nodes has shard 0's folder"):
        new_nodes("ac")
    with refused("data_dir has 1"):
        new_nodes("abc", shards=3)
    nodes = new_nodes("abc")
    assert nodes.places() == ["bc"]
    add_one(nodes.open())
    assert nodes.stop() == []

    nodes = new_nodes("bd")  # without the node of the standby that the leader waits for
    assert nodes.places() == ["bd"]
    add_one(nodes.open())
    assert_same(nodes.open().numpy(), [3])


def test_a_node_that_joins_keeps_the_standby_of_another_run(new_nodes):
    nodes = new_nodes("ab", shards=1)
    nodes.create()
    nodes.stop()
    (folder,) = (nodes.root / "b").glob("shard-*")
    nodes = new_nodes("cd", shards=1)
    assert nodes.places() == ["cd"]
    nodes.add("b")
    nodes.lose("d")
    assert nodes.places() == ["cb"]
    assert folder.exists()


def test_a_shard_without_a_standby_waits_for_its_own_folder(new_nodes):
    nodes = new_nodes("ab", shards=1)
    table = nodes.create()
    nodes.lose("b", with_disk=False)
    add_one(table)
    nodes.lose("a", with_disk=False)
    nodes.add("b2", disk="b")  # whose copy was discarded
    wait_for(lambda: isinstance(nodes.warden.statuses()[0].leader, scatterd.Error))
    with refused("died while it had no standby"):
        nodes.open(retries=0)
    nodes.add("a2", disk="a")
    add_one(table)
    assert_same(table.numpy(), [2])


def test_a_standby_that_stays_away_is_replaced(new_nodes, monkeypatch):
    nodes = new_nodes("ab", shards=1)
    table = nodes.create()
    (folder,), standby = (nodes.root / "b").glob("shard-*"), nodes.warden.statuses()[0].standby
    monkeypatch.setattr(_warden, "AWAY_SECONDS", 0)
    os.kill(standby.pid, signal.SIGSTOP)
    wait_for(lambda: not folder.exists())
    monkeypatch.undo()
    add_one(table)
    assert nodes.places() == ["ab"]
    nodes.lose("a")
    assert_same(table.numpy(), [1])


def test_snapshot_durability_is_reported(new_nodes):
    nodes = new_nodes("ab", shards=1, flags=["--durability", "snapshot"])
    assert "keeps no log" in str(wait_for(lambda: nodes.warden.statuses()[0].standby))
