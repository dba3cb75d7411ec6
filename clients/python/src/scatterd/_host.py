"""Runs the daemons that the plan gives to one node. `scatterd.ray` makes an actor of this."""

import logging
import shutil
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from scatterd._errors import Error
from scatterd._plan import Copy, Plan, load_plan
from scatterd._supervisor import Daemon, Settings, Supervisor, address_of, free_port

log = logging.getLogger("scatterd")


@dataclass(frozen=True)
class Survey:
    node: str
    plan: Plan | None  # the last that was saved here
    folders: list[str]


@dataclass(frozen=True)
class Report:
    plan: Plan
    daemons: dict[str, Daemon | Error | None]  # by name, as `Supervisor.peek` gives them


class Host:
    def __init__(self, settings: Settings, folder: str, node: str, ip: str) -> None:
        self._settings = settings
        self._folder = settings.place_of(folder)
        self._node, self._ip = node, ip
        self._plan = load_plan(self._folder)
        self._running: dict[Copy, Supervisor] = {}
        self._is_stopped = False
        self._lock = threading.Lock()

    def survey(self) -> Survey:
        folders = [path.name for path in self._folder.glob("shard-*") if path.is_dir()]
        return Survey(self._node, self._plan, folders)

    def free_address(self) -> str:
        return address_of(self._ip, free_port(self._ip))

    def apply(self, plan: Plan) -> Report:
        """Goes by this plan, unless it has a later one."""
        with self._lock:
            old = self._plan
            if old and old.run == plan.run and old.version >= plan.version:
                plan = old
            else:
                self._adopt(plan)
            for copy in plan.copies():
                if copy.node == self._node and copy not in self._running and not self._is_stopped:
                    self._running[copy] = self._launch(copy)
            return Report(plan, {copy.name: each.peek() for copy, each in self._running.items()})

    def _adopt(self, plan: Plan) -> None:
        old, self._plan = self._plan, plan
        try:
            plan.save(self._folder)
        except OSError as error:  # one full disk must not hold up every fail-over
            log.warning("cannot record the shards' places in %s: %s", self._folder, error)
        for copy in self._running.keys() - set(plan.copies()):
            self._running.pop(copy).stop(0)
        if old and old.run == plan.run:  # another run's standby may be the last copy of its shard
            standbys = {pair.standby.name for pair in old.pairs if pair.standby}
            self._remove(standbys - {copy.name for copy in plan.copies()})

    def _remove(self, names: Collection[str]) -> None:
        for name in names:
            shutil.rmtree(self._folder / name, ignore_errors=True)

    def _launch(self, copy: Copy) -> Supervisor:
        settings = self._settings
        if copy.follows:
            flags = [*settings.flags, "--follow", copy.follows, "--follow-as", copy.name]
            settings = replace(settings, flags=flags, follows=True)
        port = int(copy.address.rpartition(":")[2])
        return Supervisor(settings, str(self._folder / copy.name), self._ip, port)

    def stop(self, seconds: float) -> dict[str, int | None]:
        """Gives the status of each daemon, by its name."""
        with self._lock, ThreadPoolExecutor() as pool:
            self._is_stopped = True
            stops = {c.name: pool.submit(each.stop, seconds) for c, each in self._running.items()}
        if self._settings.temporary:
            shutil.rmtree(self._folder, ignore_errors=True)
        return {name: stop.result() for name, stop in stops.items()}
