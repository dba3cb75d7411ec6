"""The Ray actors that keep a cluster's daemons running, without standbys or with them."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from scatterd._errors import Error, invalid
from scatterd._host import Host
from scatterd._peers import DIRECTORY
from scatterd._plan import PLAN_FILE
from scatterd._supervisor import (
    Daemon,
    Settings,
    Supervisor,
    address_of,
    free_port,
    match_shards,
    require_private,
)
from scatterd._warden import ROUND_SECONDS, Status, Warden, directory_path, first_plan

# An actor that ends, as all do with their driver, would otherwise SIGKILL its daemon. This way the
# daemon gets only the SIGTERM that it has asked Linux for, and writes its last snapshot.
SPARE_CHILDREN = {"RAY_kill_child_processes_on_worker_exit": "false"}


def get(references: Any, seconds: float, awaited: str) -> Any:
    try:
        return ray.get(references, timeout=max(0, seconds))
    except GetTimeoutError:
        raise Error(f"timed out waiting for {awaited}") from None
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        raise Error(str(cause)) from error


def _on(group: Any, node: int, remote: Any, **options: Any) -> Any:
    place = PlacementGroupSchedulingStrategy(group, node)
    return remote.options(num_cpus=0, scheduling_strategy=place, **options)


def _lasting(kind: type, **options: Any) -> Any:
    """Ray restarts such an actor with the same arguments, so a port among them stays the same."""
    lasting = {"max_restarts": -1, "max_task_retries": -1, "max_concurrency": 16}
    return ray.remote(runtime_env={"env_vars": SPARE_CHILDREN}, **(lasting | options))(kind)


class _Shard(Supervisor):
    def __init__(self, settings: Settings, folder: str, port: int) -> None:
        super().__init__(settings, folder, ray.util.get_node_ip_address(), port)


def _survey(settings: Settings, folders: Sequence[str]) -> tuple[int, list[int]]:
    """A port that is free on this node, and the shards whose folders are here."""
    if not settings.temporary and Path(folders[0]).with_name(PLAN_FILE).exists():
        raise invalid("standbys", "the shards in data_dir have standbys, so pass standbys=True")
    found = [shard for shard, folder in enumerate(folders) if Path(folder).is_dir()]
    return free_port(ray.util.get_node_ip_address()), found


class LoneDaemons:
    """An actor for each shard, which Ray moves if its node is lost."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.actors: list[Any] = []

    def launch(self, group: Any, settings: Settings, folders: Sequence[str]) -> None:
        survey, nodes = ray.remote(_survey), range(len(folders))
        surveys = [_on(group, node, survey).remote(settings, folders) for node in nodes]
        ports, found = zip(*get(surveys, self._timeout, "the nodes"), strict=True)
        shards, actor = match_shards(found), _lasting(_Shard)
        for shard, folder in enumerate(folders):
            node = shards.index(shard)
            self.actors.append(_on(group, node, actor).remote(settings, folder, ports[node]))
        self.daemons(patient=False)

    def daemons(self, patient: bool = True) -> list[Daemon]:
        asked = [actor.status.remote(patient) for actor in self.actors]
        return list(get(asked, self._timeout, "the daemons to start"))

    def standbys(self) -> list[Daemon | None]:
        return [None] * len(self.actors)

    def urls(self) -> list[str]:
        return [daemon.url for daemon in self.daemons()]

    def stop(self) -> list[str]:
        """Says what went wrong."""
        stops = [actor.stop.remote(self._timeout) for actor in self.actors]
        deadline = time.monotonic() + 2 * self._timeout
        problems = []
        for shard, stop in enumerate(stops):
            try:
                if status := get(stop, deadline - time.monotonic(), "it to stop"):
                    problems.append(f"shard {shard} ended with status {status}")
            except Error as error:
                problems.append(f"shard {shard}: {error}")
        return problems


class _Host(Host):
    def __init__(self, settings: Settings, folder: str) -> None:
        node = ray.get_runtime_context().get_node_id()
        super().__init__(settings, folder, node, ray.util.get_node_ip_address())


class _Nodes:
    """Knows where each host is. Ray moves that of a lost node to one that has none, once it can."""

    def __init__(self, names: Sequence[str], nodes: Sequence[str]) -> None:
        # By name, since Ray may fail to restart an actor that has handles among its arguments.
        self._hosts = dict(zip(nodes, names, strict=True))
        self._moving: dict[Any, str] = {}  # by the question of where it is

    def look(self) -> tuple[Collection[str], list[str]]:
        for question in ray.wait(list(self._moving), timeout=0)[0]:
            host = self._moving.pop(question)
            try:
                self._hosts[ray.get(question).node] = host
            except RayError:  # it has no node yet
                self._ask_where(host)
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        for node in self._hosts.keys() - alive:
            self._ask_where(self._hosts.pop(node))
        return alive, list(self._hosts)

    def _ask_where(self, host: str) -> None:
        self._moving[ray.get_actor(host).survey.remote()] = host

    def call(self, nodes: Iterable[str], seconds: float, method: str, *arguments: Any) -> list[Any]:
        hosts = (ray.get_actor(self._hosts[node]) for node in nodes)
        calls = [getattr(host, method).remote(*arguments) for host in hosts]
        ray.wait(calls, num_returns=len(calls), timeout=seconds)  # also if one fails early
        return list(get(calls, ROUND_SECONDS, "the nodes"))


class PairedDaemons:
    """A host on each node, and a warden on the driver's, without which the job ends anyway."""

    def __init__(self, timeout: float, shards: int | None) -> None:
        self._timeout, self._shards = timeout, shards
        self._warden: Any = None
        self._urls: list[str] = []
        self.actors: list[Any] = []

    def launch(self, group: Any, settings: Settings, folders: Sequence[str]) -> None:
        ip = ray.util.get_node_ip_address()
        require_private(ip)
        host = _lasting(_Host, max_task_retries=0)  # a call must not wait for a lost node
        names = [f"scatterd-{group.id.hex()}-{at}" for at in range(len(folders))]
        for at, folder in enumerate(folders):
            self.actors.append(_on(group, at, host, name=names[at]).remote(settings, folder))
        surveys = get([each.survey.remote() for each in self.actors], self._timeout, "the nodes")
        nodes = _Nodes(names, [survey.node for survey in surveys])
        plan, port = first_plan(nodes, surveys, self._shards), free_port(ip)

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        warden = _lasting(Warden, num_cpus=0, scheduling_strategy=here)
        self._warden = warden.remote(nodes, plan, settings.token, ip, port)
        self.actors.append(self._warden)
        paths = (directory_path(plan, shard) for shard in range(len(plan.pairs)))
        self._urls = [f"{DIRECTORY}{address_of(ip, port)}{path}" for path in paths]
        self._await(lambda status: [status.leader, status.standby], patient=False)

    def _statuses(self) -> list[Status]:
        return list(get(self._warden.statuses.remote(), self._timeout, "the daemons to start"))

    def _await(self, pick: Callable[[Status], list[Any]], patient: bool) -> list[Daemon]:
        deadline = time.monotonic() + self._timeout
        while True:
            picked = [each for status in self._statuses() for each in pick(status)]
            if all(isinstance(each, Daemon) for each in picked):
                return picked
            failure = next((each for each in picked if isinstance(each, Error)), None)
            if time.monotonic() > deadline or (failure and not patient):
                raise failure or Error("timed out waiting for the daemons to start")
            time.sleep(ROUND_SECONDS)

    def daemons(self) -> list[Daemon]:
        return self._await(lambda status: [status.leader], patient=True)

    def standbys(self) -> list[Daemon | None]:
        standbys = (status.standby for status in self._statuses())
        return [each if isinstance(each, Daemon) else None for each in standbys]

    def urls(self) -> list[str]:
        return list(self._urls)

    def stop(self) -> list[str]:
        """Says what went wrong."""
        if not self._warden:
            return []
        try:
            return list(get(self._warden.stop.remote(self._timeout), 3 * self._timeout, "them"))
        except Error as error:
            return [f"the daemons may not have stopped: {error}"]
