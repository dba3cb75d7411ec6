"""Keeps a standby for each shard, promotes it when the leader's node dies, and tells the clients.

It alone decides, and every live node has its plan before it acts on that. So a warden that is
started again carries on from what the nodes have.
"""

import logging
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol

from scatterd._client import Client
from scatterd._errors import Error, invalid
from scatterd._host import Report, Survey
from scatterd._plan import Copy, Pair, Plan
from scatterd._reply import Json
from scatterd._supervisor import Daemon

ROUND_SECONDS = 0.25
CALL_SECONDS = 10.0
AWAY_SECONDS = 60.0  # after which a standby is replaced although its node lives
SMALL_LAG = 8 << 20  # writes wait while a standby that has just been named makes this up

log = logging.getLogger("scatterd")


class Nodes(Protocol):
    def look(self) -> tuple[Collection[str], list[str]]:
        """The nodes that are alive, and those of them that have a Host."""

    def call(self, nodes: Iterable[str], seconds: float, method: str, *arguments: Any) -> list[Any]:
        """Calls their hosts in parallel. Raises Error unless all answer in time."""


@dataclass(frozen=True)
class Status:
    """None stands for a daemon that is not ready yet, and an Error for one that has failed."""

    leader: Daemon | Error | None = None
    standby: Daemon | Error | None = None


def _copy_on(nodes: Nodes, node: str, name: str, follows: str | None = None) -> Copy:
    return Copy(name, node, nodes.call([node], CALL_SECONDS, "free_address")[0], follows)


def _holders(surveys: Iterable[Survey], name: str) -> list[str]:
    return [survey.node for survey in surveys if name in survey.folders]


def first_plan(nodes: Nodes, surveys: Sequence[Survey], shards: int | None) -> Plan:
    """Puts each daemon of an earlier run where its folder is. By default, one shard a node."""
    plans = [survey.plan for survey in surveys if survey.plan and survey.plan.version > 0]
    earlier = max(plans, key=lambda plan: plan.version, default=None)
    fresh = [Pair(Copy(f"shard-{shard}", "", "")) for shard in range(shards or len(surveys))]
    pairs = list(earlier.pairs if earlier else fresh)
    if shards not in (None, len(pairs)):
        raise invalid("shards", f"shards is {shards}, but data_dir has {len(pairs)}")
    load: Counter[str] = Counter()

    def place(name: str, choices: Sequence[str], follows: str | None = None) -> Copy:
        node = min(choices, key=load.__getitem__)
        load[node] += 1
        return _copy_on(nodes, node, name, follows)

    found = [_holders(surveys, pair.leader.name) for pair in pairs]
    for shard in sorted(range(len(pairs)), key=lambda at: (not found[at], len(found[at]))):
        pair = pairs[shard]
        if earlier and not found[shard]:
            raise Error(f"none of these nodes has shard {shard}'s folder, {pair.leader.name}")
        leader = place(pair.leader.name, found[shard] or [survey.node for survey in surveys])
        pairs[shard] = pair._replace(leader=leader)
    for shard, (leader, standby, is_named) in enumerate(pairs):
        others = [survey for survey in surveys if survey.node != leader.node]
        if standby and (holders := _holders(others, standby.name)):
            pairs[shard] = Pair(leader, place(standby.name, holders, leader.url), is_named)
        else:
            pairs[shard] = Pair(leader)
    return Plan(os.urandom(8).hex(), earlier.version + 1 if earlier else 0, tuple(pairs))


class _Question(BaseHTTPRequestHandler):
    server: "_Directory"
    timeout = CALL_SECONDS

    def do_GET(self) -> None:
        answer = self.server.answers.get(self.path, Error("it is starting, or is another cluster"))
        text = str(answer).encode()
        is_known = isinstance(answer, str)
        self.send_response_only(HTTPStatus.OK if is_known else HTTPStatus.SERVICE_UNAVAILABLE)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


class _Directory(ThreadingTCPServer):
    """Gives the URL of each shard's leader. Over HTTP, since Ray does not work in a fork."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, ip: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in ip else socket.AF_INET
        self.answers: dict[str, str | Error] = {}  # by path
        super().__init__((ip, port), _Question)
        threading.Thread(target=self.serve_forever, args=(ROUND_SECONDS,), daemon=True).start()


def directory_path(plan: Plan, shard: int) -> str:
    return f"/{plan.run}/{shard}"


class Warden:
    def __init__(self, nodes: Nodes, plan: Plan, token: str, ip: str, port: int) -> None:
        self._nodes, self._plan, self._token = nodes, plan, token
        self._alive: Collection[str] = ()
        self._hosts: list[str] = []
        self._daemons: dict[str, Daemon | Error | None] = {}
        self._clients: dict[Copy, Client] = {}
        self._ready_at: dict[Copy, float] = {}  # when each standby last was, or else was first seen
        self._statuses = [Status()] * len(plan.pairs)
        self._complaints: dict[str, str] = {}  # the last about each subject
        self._directory = _Directory(ip, port)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def statuses(self) -> list[Status]:
        return list(self._statuses)

    def stop(self, seconds: float) -> list[str]:
        """Gives the daemons that long to write their snapshots, and says which have failed."""
        self._stop_watching()
        ends = self._nodes.call(self._nodes.look()[1], 2 * seconds, "stop", seconds)
        return [
            f"{name} ended with status {end[name]}" for end in ends for name in end if end[name]
        ]

    def _stop_watching(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._directory.shutdown()
        self._directory.server_close()

    def _watch(self) -> None:
        while not self._stopping.is_set():
            with self._surviving("the nodes"):
                self._round()
            self._stopping.wait(ROUND_SECONDS)

    @contextmanager
    def _surviving(self, subject: str) -> Iterator[None]:
        """The next round tries again. That is usual while a node's death is not yet known."""
        try:
            yield
            self._complaints.pop(subject, None)
        except Exception as error:
            if self._complaints.get(subject) != str(error):
                log.warning("%s: %s", subject, error, exc_info=not isinstance(error, Error))
            self._complaints[subject] = str(error)

    def _round(self) -> None:
        self._alive, self._hosts = self._nodes.look()
        self._publish()
        for shard, pair in enumerate(self._plan.pairs):
            with self._surviving(f"shard {shard}"):
                if pair.leader.node in self._alive:
                    self._statuses[shard] = self._tend(shard)
                else:
                    self._statuses[shard] = Status(self._replace_leader(shard))

    def _publish(self) -> None:
        """Brings the plan to the nodes, or from them after a restart, and then to the clients."""
        reports: list[Report] = self._nodes.call(self._hosts, CALL_SECONDS, "apply", self._plan)
        if any(report.plan.version > self._plan.version for report in reports):
            self._plan = max((report.plan for report in reports), key=lambda plan: plan.version)
            return self._publish()
        copies = set(self._plan.copies())
        if any(copy.node in self._alive and copy.node not in self._hosts for copy in copies):
            raise Error("a node's actor has not answered yet")
        self._daemons = {name: each for report in reports for name, each in report.daemons.items()}
        self._clients = {copy: each for copy, each in self._clients.items() if copy in copies}
        for shard, pair in enumerate(self._plan.pairs):
            if pair.leader.node in self._alive:
                self._directory.answers[directory_path(self._plan, shard)] = pair.leader.url
        return None

    def _change(self, shard: int, pair: Pair) -> None:
        self._plan = self._plan.with_pair(shard, pair)
        self._publish()

    def _client(self, copy: Copy) -> Client:
        if copy not in self._clients:
            options: Json = {"token": self._token, "timeout": CALL_SECONDS, "retries": 0}
            self._clients[copy] = Client(copy.url, **options)
        return self._clients[copy]

    def _about(self, copy: Copy) -> Json | None:
        with suppress(Error):
            return self._client(copy).info()
        return None

    # A leader whose node has died

    def _replace_leader(self, shard: int) -> Error | None:
        """Gives an error if nothing can take its place."""
        leader, standby, is_named = self._plan.pairs[shard]
        if standby and is_named and standby.node in self._alive:
            if not (about := self._about(standby)):
                return None
            if about["role"] == "leader" or about["standby"]:  # any other may lack answered writes
                self._client(standby).promote()
                log.warning("shard %d has lost its node, and goes on at %s", shard, standby.url)
                self._change(shard, Pair(standby))
                return None
        surveys = self._nodes.call(self._hosts, CALL_SECONDS, "survey")
        if holders := _holders(surveys, leader.name):  # on shared storage, or its node is back
            self._change(shard, Pair(_copy_on(self._nodes, holders[0], leader.name)))
            return None
        lost = Error(f"the node of shard {shard} has died while it had no standby")
        self._directory.answers[directory_path(self._plan, shard)] = lost
        return lost

    # A leader whose node lives

    def _tend(self, shard: int) -> Status:
        leader, standby, _ = self._plan.pairs[shard]
        running = self._daemons.get(leader.name)
        if not (about := self._about(leader)):
            self._ready_at.pop(standby or leader, None)  # that is not the standby's fault
            return Status(running if isinstance(running, Error) else None)
        if about["durability"] == "snapshot":
            return Status(running, Error("--durability snapshot keeps no log for a standby"))
        if standby and self._has_failed(standby, about):
            log.warning("shard %d has lost its standby at %s", shard, standby.url)
            self._change(shard, Pair(leader))
            standby = None
        if about["standby"] and not (standby and about["standby"]["name"] == standby.name):
            self._client(leader).set_standby(None, discarded=True)
        elif not standby:
            self._add_standby(shard)
        elif not about["standby"] and _lag_of(standby, about) <= SMALL_LAG:
            self._change(shard, Pair(leader, standby, is_named=True))
            self._client(leader).set_standby(standby.name)
        elif isinstance(own := self._daemons.get(standby.name), Error) or _is_ready(standby, about):
            return Status(running, own)
        return Status(running)

    def _has_failed(self, standby: Copy, about: Json) -> bool:
        """A first copy may take any time, since no write waits for it."""
        is_copying = not about["standby"] and not isinstance(self._daemons.get(standby.name), Error)
        if is_copying or _is_ready(standby, about) or standby not in self._ready_at:
            self._ready_at[standby] = time.monotonic()
        is_overdue = time.monotonic() - self._ready_at[standby] > AWAY_SECONDS
        return is_overdue or standby.node not in self._alive

    def _add_standby(self, shard: int) -> None:
        leader = self._plan.pairs[shard].leader
        at = self._hosts.index(leader.node)
        if others := self._hosts[at + 1 :] + self._hosts[:at]:
            load = Counter(copy.node for copy in self._plan.copies())
            node, name = min(others, key=load.__getitem__), f"shard-{shard}.{os.urandom(4).hex()}"
            self._change(shard, Pair(leader, _copy_on(self._nodes, node, name, leader.url)))


def _is_ready(standby: Copy, about: Json) -> bool:
    said = about["standby"] or {}
    return (said.get("name"), said.get("state")) == (standby.name, "ready")


def _lag_of(standby: Copy, about: Json) -> float:
    lags = (each["lag_bytes"] for each in about["followers"] if each["name"] == standby.name)
    return float(next(lags, "inf"))
