"""A real Ray cluster of three nodes on this machine. Run it through loopback_only.py."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from rig import EXAMPLES, PROGRAM, assert_same, refused, wait_for

import scatterd

pytestmark = [
    pytest.mark.skipif("LOOPBACK_ONLY" not in os.environ, reason="needs loopback_only.py"),
    pytest.mark.filterwarnings("ignore"),  # Ray's own
]

FLAGS = ["--workers", "1", "--snapshot-interval", "0"]
ROWS = np.arange(6)[:, None]


def start_nodes(cluster_class, attempts=3):
    """A node gives its agents a fixed 15 seconds to start, which a loaded machine may miss."""
    nodes = cluster_class()
    try:
        for _ in range(3):
            nodes.add_node(num_cpus=2, node_ip_address="127.0.0.1", include_dashboard=False)
    except Exception:
        nodes.shutdown()
        if attempts == 1:
            raise
        return start_nodes(cluster_class, attempts - 1)
    return nodes


@pytest.fixture(scope="module")
def nodes():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks the clouds' metadata services, even if it reports no usage.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "TMPDIR": home,
            "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or it would report that it reports nothing
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback, without probing for an address
            "RAY_health_check_failure_threshold": "60",  # a loaded machine is not a dead node
            "RAY_health_check_period_ms": "100",  # but one that refuses connections soon is
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        ray = importlib.import_module("ray")  # it reads them here
        importlib.import_module("scatterd.ray")
        nodes = start_nodes(importlib.import_module("ray.cluster_utils").Cluster)
        try:
            patch.setenv("RAY_ADDRESS", nodes.address)
            ray.init()
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture
def ray(nodes):
    return sys.modules["ray"]


def status_of(pid):
    """The state and the parent."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "gone", None
    return state, int(parent)


def have_ended(pids):
    return all(status_of(pid)[0] in ("gone", "Z") for pid in pids)


def test_one_daemon_a_node_and_nothing_left_afterwards(ray):
    with scatterd.ray.start(flags=FLAGS) as cluster:
        daemons = cluster.daemons()
        actors = [status_of(daemon.pid)[1] for daemon in daemons]
        assert len({status_of(actor)[1] for actor in actors}) == 3  # each has its own raylet
        assert all(daemon.url.startswith("http://127.0.0.1:") for daemon in daemons)
        with refused("token", status=401):
            scatterd.Client(daemons[0].url).info()
        assert cluster.token not in Path(f"/proc/{daemons[0].pid}/cmdline").read_text()

        @ray.remote
        def use(cluster):
            cluster.open("t").scatter_nd([[4]], [7])
            return [client.info()["tensors"] for client in cluster.clients()]

        table = cluster.create("t", 6, "int64")
        assert ray.get(use.remote(cluster)) == [2, 2, 2]
        assert_same(table.numpy(), [0, 0, 0, 0, 7, 0])
        assert len(list(Path(os.environ["TMPDIR"]).glob("scatterd-*"))) == 3
    assert have_ended(daemon.pid for daemon in daemons)
    assert not list(Path(os.environ["TMPDIR"]).glob("scatterd-*"))
    wait_for(lambda: have_ended(actors))
    cluster.shutdown()


def test_a_shard_is_killed_under_the_workers(ray):
    @ray.remote
    def count(table, column):
        """Adds to its own column until it has seen the restart, and then ten times more."""
        cells, steps, last = np.hstack([ROWS, ROWS * 0 + column]), 0, None
        while steps != last:
            try:
                table.scatter_nd(cells, [1] * 6, "add")
            except scatterd.ShardError as error:
                assert error.applied == [0, 2]
                if error.restarted:
                    assert table.accept_restarts() == [1]
                    last = steps + 11
            steps += 1
            time.sleep(0.01)
        return steps

    with scatterd.ray.start(flags=[*FLAGS, "--durability", "snapshot"]) as cluster:
        table = cluster.create("t", (6, 3), "int64", fill=1000)
        workers = [count.remote(table, column) for column in range(3)]
        wait_for(lambda: table.numpy().min() > 1005)
        before = cluster.daemons()[1]
        os.kill(before.pid, signal.SIGKILL)
        steps = ray.get(workers, timeout=180)

        after = cluster.daemons()[1]
        assert (after.url, after.restarts) == (before.url, 1)
        with refused("may have lost", restarted=[1]):
            table.numpy()
        table.accept_restarts()
        assert_same(table.numpy() - 1000, [steps, [10] * 3, steps] * 2)


def test_a_training_run_whose_daemons_are_killed_ends_with_the_same_bits(ray):
    @ray.remote
    def train(table, worker):
        """Each worker has rows of its own on every shard, so timing does not decide the bits."""
        rng = np.random.default_rng(worker)
        for _ in range(150):
            rows = 30 * worker + rng.integers(0, 30, (16, 1))
            error = table.gather_nd(rows) - rng.normal(size=(16, 8)).astype("float32")
            table.scatter_nd(rows, np.float32(-0.1) * error, "add")

    def run(cluster, name, kills):
        table = cluster.create(name, (90, 8))
        workers = [train.remote(table, worker) for worker in range(3)]
        wait_for(lambda: table.numpy().any())
        for shard in kills:
            assert ray.wait(workers, num_returns=3, timeout=0)[1]
            os.kill(cluster.daemons()[shard].pid, signal.SIGKILL)
        ray.get(workers, timeout=180)
        return table.numpy()

    with scatterd.ray.start(flags=FLAGS) as cluster:
        assert_same(run(cluster, "killed", [0, 2]), run(cluster, "calm", []))
        assert [daemon.restarts for daemon in cluster.daemons()] == [1, 0, 1]


def test_a_dead_actor_comes_back_and_the_data_outlives_the_cluster(ray, tmp_path):
    with scatterd.ray.start(2, cpus=1, data_dir=tmp_path) as cluster:
        assert [client.info()["workers"] for client in cluster.clients()] == [1, 1]
        table = cluster.create("t", 6, "int64", fill=3)
        before = cluster.daemons()[0]
        os.kill(status_of(before.pid)[1], signal.SIGKILL)
        wait_for(lambda: have_ended([before.pid]))
        assert cluster.urls[0] == before.url
        assert table.accept_restarts() == []
        table.scatter_nd([[0], [1]], [1, 2], "add")
    with scatterd.ray.start(2, data_dir=tmp_path) as cluster:
        assert_same(cluster.open("t").numpy(), [4, 5, 3, 3, 3, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": 1, "program": "absent"}, "no program absent"),
        ({"shards": 1, "flags": ["--wrokers=1"]}, "did you mean --workers"),
        ({"shards": 1, "standbys": True, "program": "absent"}, "no program absent"),
        ({"shards": 4, "timeout": 1}, "waiting for 4 nodes"),
        ({"cpus": 99}, "0 shards"),
    ],
)
def test_a_failed_start_says_why_and_keeps_nothing(ray, options, message):
    with refused(message):
        scatterd.ray.start(**options)
    groups = ray.util.placement_group_table
    wait_for(lambda: all(group["state"] == "REMOVED" for group in groups().values()))


def test_the_daemons_end_with_a_driver_that_dies(ray):
    script = """
import os, ray, scatterd.ray
ray.init()
cluster = scatterd.ray.start(1)
print("pid", cluster.daemons()[0].pid, flush=True)
os._exit(0)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    wait_for(lambda: have_ended([int(output.partition("pid")[2].split()[0])]))


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_a_driver_that_exits_leaves_the_last_updates_on_disk(ray, tmp_path, ending):
    script = f"""
import os, ray, scatterd.ray
ray.init()
cluster = scatterd.ray.start(1, data_dir={str(tmp_path)!r}, flags={FLAGS})
cluster.create("t", 2**24, "int64", fill=1).scatter_nd([[4]], [7])  # slow enough to save
print("pid", cluster.daemons()[0].pid, flush=True)
{ending}
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    wait_for(lambda: have_ended([int(output.partition("pid")[2].split()[0])]))
    with scatterd.ray.start(1, data_dir=tmp_path) as cluster:
        assert_same(cluster.open("t").read(0, 6), [1, 1, 1, 1, 7, 1])


def test_sharing_a_node_takes_none_of_its_cpus(nodes, ray):
    added = [nodes.add_node(num_cpus=cpus, node_ip_address="127.0.0.1") for cpus in (0, 1)]
    try:
        with scatterd.ray.start(flags=FLAGS) as cluster:
            raylets = {status_of(status_of(daemon.pid)[1])[1] for daemon in cluster.daemons()}
            has_daemon = [node.all_processes["raylet"][0].process.pid in raylets for node in added]
            assert has_daemon == [False, True]
            there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
            task = ray.remote(num_cpus=1, scheduling_strategy=there(added[1].node_id, soft=False))
            assert ray.get(task(lambda: "ran").remote(), timeout=60) == "ran"
    finally:
        for node in added:
            nodes.remove_node(node)


def test_the_example_learns(ray):
    output = subprocess.check_output([sys.executable, EXAMPLES / "ray_training.py"], text=True)
    first, last = (float(line.split()[-1]) for line in output.splitlines() if ": loss" in line)
    assert "shards=3" in output
    assert first > 0.9 and last < 0.001


def test_the_shard_of_a_lost_node_moves_to_a_new_node(nodes, tmp_path):
    with scatterd.ray.start(data_dir=tmp_path, flags=FLAGS) as cluster:
        cluster.create("t", 6, "int64", fill=3)
        before = [daemon.pid for daemon in cluster.daemons()]
        nodes.remove_node(next(iter(nodes.worker_nodes)))
        wait_for(lambda: any(have_ended([pid]) for pid in before))
        nodes.add_node(num_cpus=2, node_ip_address="127.0.0.1")
        assert_same(cluster.open("t").numpy(), [3] * 6)
        assert len({daemon.pid for daemon in cluster.daemons()} - set(before)) == 1


def node_of(nodes, daemon):
    raylet = status_of(status_of(daemon.pid)[1])[1]
    everywhere = nodes.list_all_nodes()
    return next(n for n in everywhere if n.all_processes["raylet"][0].process.pid == raylet)


def protected(nodes, cluster):
    """All the daemons, if each shard has a live leader and a live standby."""
    leaders, standbys = cluster.daemons(), cluster.standbys()
    if not all(daemon and not have_ended([daemon.pid]) for daemon in leaders + standbys):
        return None
    for leader, standby in zip(leaders, standbys, strict=True):
        assert node_of(nodes, leader) is not node_of(nodes, standby)
    return leaders + standbys


def destroy(nodes, node, daemons):
    """Kills the node, its actors and its daemons without warning, and removes its data."""
    pids = [daemon.pid for daemon in daemons if node_of(nodes, daemon) is node]
    words = Path(f"/proc/{pids[0]}/cmdline").read_text().split("\0")
    actor = status_of(pids[0])[1]
    os.kill(node.all_processes["raylet"][0].process.pid, signal.SIGSTOP)  # so nothing restarts
    os.kill(actor, signal.SIGSTOP)
    for pid in [*pids, actor]:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: have_ended(pids))
    shutil.rmtree(Path(words[words.index("--data-dir") + 1]).parent)
    nodes.remove_node(node, allow_graceful=False)


def test_a_recommender_that_loses_two_nodes_ends_with_the_same_bits(nodes, ray, tmp_path):
    here, enough = ray.get_runtime_context().get_node_id(), tmp_path / "enough"
    place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(here, soft=False)

    @ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=place)
    def train(users, items, number, least_steps):
        """Factorises ratings. It has users and items of its own, so timing decides no bit."""
        rng, steps = np.random.default_rng(number), 0
        while steps < least_steps or not enough.exists():
            user, item = rng.integers(0, 30, (2, 64)) + 30 * number
            noise = rng.normal(0, 0.05, 64)  # so that a step lost or repeated shows, however late
            ids, ratings = user * 0x2545F491, np.float32((user % 3 == item % 3) + noise)
            with users.batch() as look_up:
                u, i = look_up.index_select(users, ids), look_up.index_select(items, item)
            error = (u.value * i.value).sum(1, keepdims=True) - ratings[:, None]
            with users.batch() as step:
                step.sparse_adagrad(users, ids, error * i.value, lr=0.2)
                step.sparse_adagrad(items, item, error * u.value, lr=0.2, rowwise=True)
            steps += 1
        return steps, np.mean(error**2)

    def run(cluster, least_steps, victims):
        random = {"normal": (0, 0.1), "seed": 1}
        users = cluster.create("users", (0, 8), random=random, keyed={})
        items = cluster.create("items", (60, 8), random=random)
        trainers = [train.remote(users, items, *each) for each in enumerate(least_steps)]
        for victim in victims:
            daemons, rows = wait_for(lambda: protected(nodes, cluster)), items.numpy()
            wait_for(lambda rows=rows: (items.numpy() != rows).all())
            destroy(nodes, victim, daemons)
            nodes.add_node(num_cpus=2, node_ip_address="127.0.0.1")
        if victims:
            wait_for(lambda: protected(nodes, cluster))
        enough.touch()
        steps, losses = zip(*ray.get(trainers, timeout=300), strict=True)
        assert max(losses) < 0.02
        ids = np.sort(users.ids())  # their order shows which trainer came first
        return steps, (ids, users[ids], items.numpy())

    victims = [node for node in nodes.worker_nodes if node.node_id != here]
    with scatterd.ray.start(standbys=True, flags=FLAGS) as cluster:
        steps, harmed = run(cluster, [150, 150], victims)
        pids = [daemon.pid for daemon in wait_for(lambda: protected(nodes, cluster))]
        terms = [client.info()["term"] for client in cluster.clients()]
        assert len(victims) == 2 and sum(terms) >= 3 + 2
        assert all(cluster.token not in Path(f"/proc/{pid}/cmdline").read_text() for pid in pids)
    assert have_ended(pids)
    assert not list(Path(os.environ["TMPDIR"]).glob("scatterd-*/standbys.json"))

    with scatterd.ray.start(flags=FLAGS) as cluster:
        same_steps, calm = run(cluster, steps, [])
    assert same_steps == steps
    for mine, wanted in zip(harmed, calm, strict=True):
        assert_same(mine, wanted)


def test_standbys_outlive_their_actors_and_the_cluster(ray, tmp_path):
    options = {"data_dir": tmp_path, "flags": FLAGS}
    with scatterd.ray.start(1, standbys=True, **options) as cluster:
        table, (leader,) = cluster.create("t", 2, "int64", fill=3), cluster.daemons()
        warden = cluster._crew.actors[-1]
        for pid in (
            status_of(leader.pid)[1],
            ray.get(warden.__ray_call__.remote(lambda _: os.getpid())),
        ):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: have_ended([leader.pid]))
        table.scatter_nd([[1]], [2], "add")
    with refused("pass standbys=True"):
        scatterd.ray.start(1, **options)
    with scatterd.ray.start(1, standbys=True, **options) as cluster:
        cluster.open("t").scatter_nd([[0]], [1], "add")
        assert_same(cluster.open("t").numpy(), [4, 5])
