"""Runs a daemon on each node of a Ray cluster. Needs `pip install 'scatterd[ray]'`, and Linux."""

import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

try:
    import ray
    from ray.exceptions import GetTimeoutError, RayError, RayTaskError
    from ray.util.placement_group import placement_group, remove_placement_group
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
except ModuleNotFoundError as error:
    raise ImportError("scatterd.ray needs Ray: pip install 'scatterd[ray]'") from error

from scatterd._arrays import ShapeLike
from scatterd._client import Client
from scatterd._errors import Error, invalid
from scatterd._sharded import ShardedTensor
from scatterd._supervisor import Settings, Supervisor, free_port, match_shards

__all__ = ["Cluster", "Daemon", "start"]

# An actor that ends, as all do with their driver, would otherwise SIGKILL its daemon. This way the
# daemon gets only the SIGTERM that it has asked Linux for, and writes its last snapshot.
SPARE_CHILDREN = {"RAY_kill_child_processes_on_worker_exit": "false"}


@dataclass(frozen=True)
class Daemon:
    url: str
    pid: int  # on its own node
    restarts: int  # under its present actor


class _Shard(Supervisor):
    def __init__(self, settings: Settings, folder: str, port: int) -> None:
        super().__init__(settings, folder, ray.util.get_node_ip_address(), port)


def _survey(folders: Sequence[str]) -> tuple[int, list[int]]:
    """A port that is free on this node, and the shards whose folders are here."""
    found = [shard for shard, folder in enumerate(folders) if Path(folder).is_dir()]
    return free_port(ray.util.get_node_ip_address()), found


def _get(references: Any, seconds: float, awaited: str) -> Any:
    try:
        return ray.get(references, timeout=max(0, seconds))
    except GetTimeoutError:
        raise Error(f"timed out waiting for {awaited}") from None
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        raise Error(str(cause)) from error


class Cluster:
    """The daemons that `start` started. Any Ray task may be given this, or a table made on it."""

    def __init__(self, group: Any, token: str, timeout: float) -> None:
        self.token = token
        self._group = group
        self._timeout = timeout
        self._actors: list[Any] = []

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _launch(self, settings: Settings, folders: Sequence[str]) -> None:
        def on(node: int, remote: Any) -> Any:
            place = PlacementGroupSchedulingStrategy(self._group, node)
            return remote.options(num_cpus=0, scheduling_strategy=place)

        surveys = [on(node, ray.remote(_survey)).remote(folders) for node in range(len(folders))]
        ports, found = zip(*_get(surveys, self._timeout, "the nodes"), strict=True)
        shards = match_shards(found)
        # The port is an argument of the actor, so that Ray restarts it with the same one.
        lasting = {"max_restarts": -1, "max_task_retries": -1, "max_concurrency": 16}
        actor = ray.remote(runtime_env={"env_vars": SPARE_CHILDREN}, **lasting)(_Shard)
        for shard, folder in enumerate(folders):
            node = shards.index(shard)
            self._actors.append(on(node, actor).remote(settings, folder, ports[node]))
        self._daemons(patient=False)

    def daemons(self) -> list[Daemon]:
        """Waits until each has started, or restarted."""
        return self._daemons(patient=True)

    def _daemons(self, patient: bool) -> list[Daemon]:
        if not self._actors:
            raise Error("the daemons have been shut down")
        asked = [actor.status.remote(patient) for actor in self._actors]
        answers = _get(asked, self._timeout, "the daemons to start")
        return [Daemon(url, pid, starts - 1) for url, pid, starts in answers]

    @property
    def urls(self) -> list[str]:
        """A daemon keeps its URL, unless Ray moves it to another node."""
        return [daemon.url for daemon in self.daemons()]

    def clients(self, **client_options: Any) -> list[Client]:
        return [Client(url, token=self.token, **client_options) for url in self.urls]

    def create(
        self, name: str, shape: ShapeLike, dtype: Any = "float32", fill: complex = 0, **options: Any
    ) -> ShardedTensor:
        """ShardedTensor.create, and then a snapshot, so that a restarted daemon has the table."""
        options["token"] = self.token
        table = ShardedTensor.create(self.urls, name, shape, dtype, fill, **options)
        table.snapshot()
        return table

    def open(self, name: str, **client_options: Any) -> ShardedTensor:
        return ShardedTensor.open(self.urls, name, token=self.token, **client_options)

    def shutdown(self) -> None:
        """Returns once the daemons have ended. Raises if one may have missed its last snapshot."""
        actors, self._actors = self._actors, []
        stops = [actor.stop.remote(self._timeout) for actor in actors]
        deadline = time.monotonic() + 2 * self._timeout
        problems = []
        for shard, (actor, stop) in enumerate(zip(actors, stops, strict=True)):
            try:
                if status := _get(stop, deadline - time.monotonic(), "it to stop"):
                    problems.append(f"shard {shard} ended with status {status}")
            except Error as error:
                problems.append(f"shard {shard}: {error}")
            ray.kill(actor)
        remove_placement_group(self._group)
        if problems:
            raise Error("; ".join(problems))


def _count_nodes(cpus: int) -> int:
    have = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    return sum(own > 0 and own >= cpus for own in have)


def _reserve(count: int, cpus: int) -> Any:
    if cpus:
        return placement_group([{"CPU": cpus}] * count, strategy="STRICT_SPREAD")
    # A bundle cannot be empty, and any fraction of a CPU would cost the node a whole task. With
    # only a byte of memory it would fit a node without CPUs, such as a head, so those are left out.
    idle = [node["NodeID"] for node in ray.nodes() if not node["Resources"].get("CPU")]
    others = [{"ray.io/node-id": f"!in({','.join(idle)})"}] * count if idle else None
    bundles = [{"memory": 1}] * count
    return placement_group(bundles, strategy="STRICT_SPREAD", bundle_label_selector=others)


def start(
    shards: int | None = None,
    *,
    cpus: int = 0,
    data_dir: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
    program: str | os.PathLike[str] = "scatterd",
    timeout: float = 300,
) -> Cluster:
    """Starts one daemon a node, on the node's private address and with a new token.

    The daemons end with `Cluster.shutdown`, or with the Ray job.

    Args:
        shards: How many nodes to use. Default: all that have the CPUs.
        cpus: The CPUs to reserve for each daemon, and its workers. 0 shares the node's with Ray.
        data_dir: Shard N keeps its data in `shard-N` under it, and they outlast the daemons.
            Default: a temporary folder on each node, which `shutdown` removes.
        flags: More flags for the daemons, such as `["--durability", "lazy"]`.
        program: The daemon on the nodes: a name in the native wheel or on PATH, or a path.
        timeout: Seconds to wait for the nodes, and for a daemon to load or to write its snapshot.
    """
    if not ray.is_initialized():
        raise Error("call ray.init() before scatterd.ray.start()")
    count = _count_nodes(cpus) if shards is None else shards
    if count < 1:
        raise invalid("shards", f"there would be {count} shards: is there a node with the CPUs?")
    flags = [*(["--workers", str(cpus)] if cpus else []), *map(str, flags)]
    temporary = f"scatterd-{secrets.token_hex(8)}"
    folders = [
        f"{temporary}-{shard}" if data_dir is None else str(Path(data_dir, f"shard-{shard}"))
        for shard in range(count)
    ]

    group = _reserve(count, cpus)
    cluster = Cluster(group, secrets.token_urlsafe(32), timeout)
    try:
        _get(group.ready(), timeout, f"{count} nodes with {cpus} free CPUs each")
        settings = Settings(os.fspath(program), flags, cluster.token, temporary=data_dir is None)
        cluster._launch(settings, folders)
    except BaseException:
        with suppress(Error):
            cluster.shutdown()
        raise
    return cluster
