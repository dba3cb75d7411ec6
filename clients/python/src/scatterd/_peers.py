"""Chooses which of a leader and its followers takes a request.

A search asks them all at once, and its choice stands until that daemon fails a request. A former
leader fails no read, so a reader also searches now and then. With one URL nobody is asked.
"""

import math
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from urllib3.util import wait_for_read

from scatterd._connection import NETWORK_ERRORS, Connections, failure_of
from scatterd._errors import Error, Transient, invalid
from scatterd._reply import INSTANCE, POSITION, ROLE, STORE, TERM, Reply

# A URL of this scheme is an HTTP resource that gives the daemon's present URL, as under Ray.
DIRECTORY = "directory://"
SEPARATOR = re.compile(r"\s*,\s*(?=https?://|unix:)")  # a socket's path may have commas too

SEARCH_SECONDS = 5.0
AFTER_LEADER, AFTER_FOLLOWER = 0.25, 1.0  # seconds for which a better answer is then awaited
SILENT_SECONDS = 5.0  # after which a call that waits looks for a successor
TRUST_SECONDS = 5.0  # for which reads stay with a daemon after a search, or a write that it took


@dataclass(frozen=True)
class Peer:
    """A daemon as a search found it."""

    connections: Connections
    instance: str = ""
    store: str = ""
    term: int = 0
    position: int = 0
    is_follower: bool = False
    problem: Exception | None = None  # why it can take no request

    def __str__(self) -> str:
        role = "follower" if self.is_follower else "former leader"
        return str(self.problem or f"{self.connections.url} is a {role}, in term {self.term}")


def _ask(connections: Connections, target: str) -> Reply:
    with closing(connections.with_timeout(SEARCH_SECONDS)) as brief:
        try:
            return brief.exchange("GET", target, {}, (), None, lambda: None)
        except NETWORK_ERRORS as cause:
            raise failure_of(connections.url, cause) from cause


def _probe(connections: Connections) -> Peer:
    try:
        reply = _ask(connections, "/readyz")
    except (Error, Transient) as problem:
        return Peer(connections, problem=problem)
    instance, store = reply.header(INSTANCE), reply.header(STORE)
    term = reply.number(TERM) if reply.header(TERM) else 1  # from before there were followers
    state = "not ready" if instance else "not a scatterd"
    unfit = Transient(Error(f"{connections.url} is {state}: HTTP {reply.status}"))
    own = instance, store, term, reply.number(POSITION), reply.header(ROLE) == "follower"
    return Peer(connections, *own, problem=None if instance and reply.status == 200 else unfit)


class Peers:
    """Takes no locks, so that it is safe across a fork. Threads that race each make a search."""

    def __init__(self, url: str, ca_file: str | None, timeout: float | None) -> None:
        self.url, self.ca_file, self.timeout = url, ca_file, timeout
        self.directory: Connections | None = None
        self._all: list[Connections] = []
        if url.startswith(DIRECTORY):
            self.directory = Connections(f"http://{url.removeprefix(DIRECTORY)}", None, timeout)
        else:
            self._all = [Connections(each, ca_file, timeout) for each in SEPARATOR.split(url)]
        self._only = Peer(self._all[0]) if len(self._all) == 1 else None
        self._chosen: Peer | None = None
        self._trusted_at = 0.0
        self._store = ""  # of the last leader
        self._least_terms: dict[str, int] = {}  # by store
        self.have_answered = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_chosen": None}  # a pickle may be used long after

    @property
    def are_several(self) -> bool:
        return self._only is None

    def require_one(self, action: str) -> None:
        if self.are_several:
            raise invalid("url", f"{action} needs the URL of one daemon, but this is {self.url}")

    def close(self) -> None:
        for connections in self._all:
            connections.close()

    def choose(self, writes: bool) -> Peer:
        """The leader, or a follower if that will do. Otherwise a Transient failure."""
        if self._only:
            return self._only
        peer = self._chosen
        is_overdue = time.monotonic() - self._trusted_at > TRUST_SECONDS
        if not peer or (peer.is_follower if writes else is_overdue):
            self._chosen = None
            peer = self._best(self._search(), writes)
            self._chosen, self._trusted_at = peer, time.monotonic()
        return peer

    def note_write(self) -> None:
        self._trusted_at = time.monotonic()

    def forget(self, peer: Peer) -> None:
        if self._chosen is peer:
            self._chosen = None

    def await_reply(self, peer: Peer, sock: socket.socket) -> None:
        """A lost machine closes no connection, and the time-out may outlast the call's key."""
        deadline = time.monotonic() + (self.timeout or math.inf)
        while not wait_for_read(sock, max(0, min(SILENT_SECONDS, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                raise TimeoutError("timed out")
            with suppress(Error, Transient):
                if any(other.term > peer.term for other in self._search()):
                    raise ConnectionAbortedError("it has been replaced")

    def _consult(self, directory: Connections) -> None:
        try:
            reply = _ask(directory, "")
        except Transient:
            if self._all:  # the daemon is likely to be where it was
                return
            raise
        text = reply.text.decode(errors="replace")
        if reply.status != 200:
            raise Transient(Error(f"{self.url} knows of no daemon: {text[:200]}"))
        self.have_answered = True
        if text not in (known.url for known in self._all):
            self._all = [Connections(text, self.ca_file, self.timeout)]

    def _search(self) -> list[Peer]:
        if self.directory:
            self._consult(self.directory)
        answers: SimpleQueue[Peer] = SimpleQueue()
        found = {}
        for each in self._all:
            silence = Transient(Error(f"no answer came from {each.url} in time"))
            found[each] = Peer(each, problem=silence)
            threading.Thread(target=lambda to=each: answers.put(_probe(to)), daemon=True).start()
        deadline = time.monotonic() + min(self.timeout or SEARCH_SECONDS, SEARCH_SECONDS)
        with suppress(Empty):
            for _ in range(len(found)):
                peer = answers.get(timeout=max(0, deadline - time.monotonic()))
                found[peer.connections] = peer
                self.have_answered |= bool(peer.instance)
                self._raise_term(peer.store, peer.term)
                if self._is_usable(peer):
                    grace = AFTER_FOLLOWER if peer.is_follower else AFTER_LEADER
                    deadline = min(deadline, time.monotonic() + grace)
        return list(found.values())

    def _raise_term(self, store: str, term: int) -> None:
        if store:
            self._least_terms[store] = max(term, self._least_terms.get(store, 0))

    def _is_usable(self, peer: Peer) -> bool:
        return not peer.problem and peer.term >= self._least_terms.get(peer.store, 0)

    def _best(self, found: Sequence[Peer], writes: bool) -> Peer:
        usable = list(filter(self._is_usable, found))
        if leaders := [peer for peer in usable if not peer.is_follower]:
            return self._settle_on(leaders)
        if usable and not writes and not self._store:  # it may lack what that leader has shown
            return max(usable, key=lambda peer: (peer.term, peer.position))
        error = Error(f"no leader was found: {'; '.join(map(str, found))}")
        is_lasting = all(isinstance(peer.problem, Error) for peer in found)
        raise error if is_lasting else Transient(error)

    def _settle_on(self, leaders: Sequence[Peer]) -> Peer:
        def rank(peer: Peer) -> tuple[int, bool]:
            return peer.term, peer.store == self._store

        best = max(leaders, key=rank)
        for other in leaders:
            if rank(other) == rank(best) and other.instance != best.instance:
                both = f"{best.connections.url} and {other.connections.url} both lead"
                rule = "the URLs must be those of one leader and its followers"
                raise invalid("url", f"{both} in term {best.term}, but {rule}")
        self._store = best.store
        for store in self._least_terms.copy().keys() - {best.store}:  # they lack its writes
            self._raise_term(store, best.term + 1)
        return best
