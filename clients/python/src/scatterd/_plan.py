"""Which daemons are to run on which nodes, when each shard has a standby.

Every node keeps a copy beside the data, since after a fail-over nothing else tells which folder has
a shard's latest writes.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

PLAN_FILE = "standbys.json"


@dataclass(frozen=True)
class Copy:
    """One daemon, and its folder."""

    name: str  # of the folder, and as a standby
    node: str
    address: str  # HOST:PORT
    follows: str | None = None  # the URL that it is started with, even once it has been promoted

    @property
    def url(self) -> str:
        return f"http://{self.address}"


class Pair(NamedTuple):
    leader: Copy
    standby: Copy | None = None  # one that has left the plan is never promoted
    is_named: bool = False  # the leader may have been told of that standby


@dataclass(frozen=True)
class Plan:
    run: str  # new at each start of the cluster
    version: int  # which counts on from one run to the next
    pairs: tuple[Pair, ...]  # by shard

    def copies(self) -> Iterator[Copy]:
        for pair in self.pairs:
            yield from filter(None, (pair.leader, pair.standby))

    def with_pair(self, shard: int, pair: Pair) -> "Plan":
        pairs = *self.pairs[:shard], pair, *self.pairs[shard + 1 :]
        return replace(self, version=self.version + 1, pairs=pairs)

    def save(self, folder: Path) -> None:
        """Other nodes may be doing the same, on shared storage."""
        folder.mkdir(0o700, parents=True, exist_ok=True)
        draft = folder / f"{PLAN_FILE}.{os.urandom(4).hex()}"
        try:
            with draft.open("w") as file:
                json.dump(asdict(self), file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / PLAN_FILE)
        finally:
            draft.unlink(missing_ok=True)
        entries = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(entries)
        finally:
            os.close(entries)


def load_plan(folder: Path) -> Plan | None:
    try:
        said = json.loads((folder / PLAN_FILE).read_text())
    except FileNotFoundError:
        return None
    pairs = (
        Pair(Copy(**leader), standby and Copy(**standby), is_named)
        for leader, standby, is_named in said["pairs"]
    )
    return Plan(said["run"], said["version"], tuple(pairs))
