"""Runs a daemon on each node of a Ray cluster. Needs `pip install 'scatterd[ray]'`, and Linux."""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

try:
    import ray
    from ray.util.placement_group import placement_group, remove_placement_group
except ModuleNotFoundError as error:
    raise ImportError("scatterd.ray needs Ray: pip install 'scatterd[ray]'") from error

from scatterd._actors import LoneDaemons, PairedDaemons, get
from scatterd._arrays import ShapeLike
from scatterd._client import Client
from scatterd._errors import Error, invalid
from scatterd._sharded import ShardedTensor
from scatterd._supervisor import Daemon, Settings

__all__ = ["Cluster", "Daemon", "start"]


class Cluster:
    """The daemons that `start` started. Any Ray task may be given this, or a table made on it."""

    def __init__(self, group: Any, token: str, crew: LoneDaemons | PairedDaemons) -> None:
        self.token = token
        self._group = group
        self._crew: LoneDaemons | PairedDaemons | None = crew

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _running(self) -> LoneDaemons | PairedDaemons:
        if not self._crew:
            raise Error("the daemons have been shut down")
        return self._crew

    def daemons(self) -> list[Daemon]:
        """Each shard's leader. Waits until each has started, or restarted."""
        return self._running().daemons()

    def standbys(self) -> list[Daemon | None]:
        """Each shard's standby, or None while it has none that could take over."""
        return self._running().standbys()

    @property
    def urls(self) -> list[str]:
        """A daemon keeps its URL, unless Ray moves it to another node.

        With standbys, each leads a Python client to the shard's leader, wherever that is by then.
        """
        return self._running().urls()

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
        crew, self._crew = self._crew, None
        if not crew:
            return
        problems = crew.stop()
        for actor in crew.actors:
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
    standbys: bool = False,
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
        standbys: Gives each shard a standby on another node, which takes over if the leader's node
            dies. That needs two nodes or more, and twice the memory and disk.
        cpus: The CPUs to reserve on each node, and a daemon's workers. 0 shares them with Ray.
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
    if standbys and shards is None and count < 2:
        raise invalid("standbys", "a standby needs a second node, but only one has the CPUs")
    flags = [*(["--workers", str(cpus)] if cpus else []), *map(str, flags)]
    temporary = f"scatterd-{secrets.token_hex(8)}"
    count = max(count, 2) if standbys else count
    if data_dir is None:
        folders = [f"{temporary}-{node}" for node in range(count)]
    else:  # with standbys, a node has several shards' folders in its own
        folders = [str(Path(data_dir, "" if standbys else f"shard-{at}")) for at in range(count)]

    group = _reserve(count, cpus)
    crew = PairedDaemons(timeout, shards) if standbys else LoneDaemons(timeout)
    cluster = Cluster(group, secrets.token_urlsafe(32), crew)
    try:
        get(group.ready(), timeout, f"{count} nodes with {cpus} free CPUs each")
        settings = Settings(os.fspath(program), flags, cluster.token, temporary=data_dir is None)
        crew.launch(group, settings, folders)
    except BaseException:
        with suppress(Error):
            cluster.shutdown()
        raise
    return cluster
