"""Requests, and the rules for sending one again.

A request that changes something carries an idempotency key. Only the instance of the daemon that
saw a key knows it, and only until it expires. So once a request may have arrived, it is "in doubt",
and is retried only on that instance and within that time, until that instance answers.

A daemon with a log names its store, which keeps its writes and keys through a restart. Unless the
client is pinned, any instance of the same store will do, and so will a promoted standby.
"""

import json
import logging
import math
import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scatterd._connection import NETWORK_ERRORS, Body, failure_of
from scatterd._errors import INVALID, RUNTIME, Error, RestartError, Transient, invalid
from scatterd._peers import Peer, Peers
from scatterd._reply import INSTANCE, POSITION, ROLE, STORE, Destination, Reply

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
FEW_RETRIES = 4
RESTART_PAUSE = 0.5  # between the attempts that come after those
DIRECTORY_TIMEOUTS = 2  # to retry for, since Ray may take over a minute to report a lost node
KEY_LIFE_USED = 0.5  # of the daemon's idempotency_ttl; the rest allows for delay and clock skew
TRANSIENT = (502, 503, 504)
FINAL = (400, 404, 409, 412, 507)  # given after the key was looked up, so the call had no effect

log = logging.getLogger("scatterd")


class Stopwatch:
    """Takes the later of two clocks: wall time can be set back, and monotonic time pauses."""

    def __init__(self, wall: float | None = None) -> None:
        self._wall = time.time() if wall is None else wall
        self._monotonic = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return type(self), (time.time() - self.seconds(),)

    def seconds(self) -> float:
        return max(time.time() - self._wall, time.monotonic() - self._monotonic)


@dataclass(frozen=True)
class Instance:
    """One run of a daemon, from its start to its exit."""

    id: str
    key_seconds: float
    store: str | None = None  # only with a log

    def carries_on(self, earlier: "Instance") -> bool:
        """Whether it has all the writes that `earlier` answered."""
        return (self.store or self.id) == (earlier.store or earlier.id)


@dataclass(frozen=True)
class Doubt:
    """Where and when a request may have taken effect."""

    instance: Instance
    since: Stopwatch = field(default_factory=Stopwatch)

    def check_in_time(self) -> None:
        if self.since.seconds() > self.instance.key_seconds * KEY_LIFE_USED:
            raise Error("the daemon may have forgotten its idempotency key (--idempotency-ttl)")


@dataclass
class Request:
    method: str
    target: str
    body: Body = ()
    headers: dict[str, str] = field(default_factory=dict)
    into: Destination = None  # takes the reply's bytes, in place of a new array
    is_slow: bool = False  # the daemon may be silent for minutes while it works on this
    is_about_daemon: bool = False  # and not its tensors, so that no position matters
    key: str | None = None
    doubt: Doubt | None = None
    positions: Sequence[int] = ()  # in the user's batch of each call here, if that has others too

    def keyed(self) -> "Request":
        self.key = os.urandom(16).hex()
        return self


def _refusal(peer: Peer, reply: Reply) -> Error:
    try:
        said = json.loads(reply.text)
        about = {"field": said.get("field"), "call": said.get("call")}
        return Error(said["error"], code=said["code"], status=reply.status, **about)
    except (ValueError, LookupError, TypeError):
        url = peer.connections.url
        message = (
            f"what answers at {url} is not a scatterd: HTTP {reply.status} {reply.text[:80]!r}"
        )
        return Error(message, code=RUNTIME, status=reply.status)


@dataclass
class Mark:
    """The furthest position in some replies. Those of different stores cannot be compared."""

    store: str = ""
    position: int = 0

    def note(self, reply: Reply) -> None:
        store, position = reply.header(STORE), reply.number(POSITION)
        if store and (store != self.store or position > self.position):
            self.store, self.position = store, position


class Transport:
    def __init__(self, peers: Peers, token: str | None, retries: int | None, pinned: bool) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise invalid("token", "the token must be one line of ASCII")
        self.peers = peers
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._retries = retries
        self._pinned = pinned
        self._instance: Instance | None = None
        self._answered_by = ""  # the instance that gave the last reply
        self.min_position = 0
        self.seen = Mark()

    def settings(self) -> dict[str, Any]:
        """The arguments of `Client` that made it, but for the token."""
        ca_file, timeout = self.peers.ca_file, self.peers.timeout
        limits = {"timeout": timeout, "retries": self._retries, "pinned": self._pinned}
        return {"url": self.peers.url, "ca_file": ca_file, **limits}

    def instance(self) -> Instance:
        """The instance that was last seen."""
        return self._instance or self.refresh()

    def refresh(self) -> Instance:
        """Asks which instance answers now, and remembers it."""
        about = self._send(Request("GET", "/v1", is_about_daemon=True), None).json
        store = about["store"] if about["durability"] in ("sync", "lazy") else None
        self._instance = Instance(about["instance"], about["limits"]["idempotency_ttl"], store)
        return self._instance

    def send(self, request: Request, pin: Instance | None = None) -> Reply:
        """Raises Error for all but a success. A request that failed may be passed again."""
        try:
            if self._pinned:
                pin = pin or self.instance()
            if request.key and not pin:
                return self._send_to_latest(request)
            return self._send(request, pin)
        except Error as error:
            if request.positions and error.call is not None:
                error.call = request.positions[error.call]
            if request.doubt:
                error.in_doubt = True
                error.args = (f"the call may have taken effect, but {error}",)
            raise

    def answers(self, probe: str) -> bool:
        """Whether one attempt succeeds."""
        try:
            self._attempt(Request("GET", probe, is_about_daemon=True), None)
        except (Error, Transient):
            return False
        return True

    def _send_to_latest(self, request: Request) -> Reply:
        try:
            return self._send(request, self.instance())
        except RestartError as error:
            if request.doubt:
                raise
            log.warning("%s", error)
            return self._send(request, self.refresh())

    def _send(self, request: Request, instance: Instance | None) -> Reply:
        pauses = self._pauses()
        while True:
            worker = self._answered_by
            try:
                return self._attempt(request, request.doubt.instance if request.doubt else instance)
            except Transient as failure:
                if self._is_still_at_work(worker, request, failure):
                    request.doubt = request.doubt and Doubt(request.doubt.instance)
                    continue  # the repeat waits for the first reply, so its key stays fresh
                if (pause := next(pauses, None)) is None:
                    raise failure.error from failure.__cause__
                pause = min(failure.pause or pause, LONGEST_PAUSE)
            time.sleep(pause * (1 + random.SystemRandom().random() / 4))

    def _is_still_at_work(self, worker: str, request: Request, failure: Transient) -> bool:
        """A successor's answer does not count, since the key has been ageing there."""
        is_silent = request.is_slow and isinstance(failure.__cause__, TimeoutError)
        is_alive = is_silent and self._retries != 0 and self.answers("/healthz")
        return is_alive and self._answered_by == worker

    def _pauses(self) -> Iterator[float]:
        """One before each retry. The first is asked for when the first attempt has failed."""
        timeouts = DIRECTORY_TIMEOUTS if self.peers.directory else 1
        deadline = time.monotonic() + timeouts * (self.peers.timeout or math.inf)
        for failures in range(FEW_RETRIES if self._retries is None else self._retries):
            yield FIRST_PAUSE * 2 ** min(failures, 10)
        # A daemon that has answered before is likely to be restarting. Else the URL may be wrong.
        while self._retries is None and self.peers.have_answered and time.monotonic() < deadline:
            yield RESTART_PAUSE

    def _naming(self, instance: Instance) -> tuple[str, str]:
        """The header by which a request insists on this daemon, and its value."""
        by_store = instance.store and not self._pinned
        return (STORE, str(instance.store)) if by_store else (INSTANCE, instance.id)

    def _is_from(self, reply: Reply, instance: Instance) -> bool:
        header, expected = self._naming(instance)
        found = reply.header(header)
        is_loading = not found and reply.status in TRANSIENT
        return is_loading or found == expected

    def _attempt(self, request: Request, instance: Instance | None) -> Reply:
        """A request that the daemon has surely not applied goes on to its successor at once."""
        writes = request.key is not None
        tried = self.peers.choose(writes)
        try:
            return self._attempt_at(tried, request, instance)
        except Transient:
            if request.doubt or (peer := self.peers.choose(writes)).instance == tried.instance:
                raise
        return self._attempt_at(peer, request, instance)

    def _attempt_at(self, peer: Peer, request: Request, instance: Instance | None) -> Reply:
        earlier = request.doubt
        try:
            reply = self._exchange(peer, request, instance)
            if not reply.header(INSTANCE):  # a gateway's error says nothing about the call
                error = _refusal(peer, reply)
                raise Transient(error) if reply.status in TRANSIENT else error
            self.peers.have_answered, self._answered_by = True, reply.header(INSTANCE)
            request.doubt = earlier
            return self._accept(peer, request, instance, reply)
        except Transient:
            self.peers.forget(peer)
            raise

    def _accept(
        self, peer: Peer, request: Request, instance: Instance | None, reply: Reply
    ) -> Reply:
        is_from_follower = reply.header(ROLE) == "follower"
        is_misdirected = is_from_follower or reply.header(INSTANCE) != peer.instance
        if self.peers.are_several and reply.status == 409 and is_misdirected:
            raise Transient(_refusal(peer, reply))
        if instance and not self._is_from(reply, instance):
            url = peer.connections.url
            message = f"the daemon at {url} has restarted, or another one answers there"
            raise RestartError(message, code=INVALID, status=409)
        self.seen.note(reply)
        if reply.status < 300 or (reply.status in FINAL and not is_from_follower):
            request.doubt = None
        if reply.status in TRANSIENT:
            raise Transient(_refusal(peer, reply), reply.number("Retry-After"))
        if reply.status >= 300:
            raise _refusal(peer, reply)
        if request.key:
            self.peers.note_write()
        return reply

    def _headers(self, peer: Peer, request: Request, instance: Instance | None) -> dict[str, str]:
        headers = self.headers | request.headers
        if peer.instance and not peer.is_follower:  # after a restart it may no longer lead
            headers[INSTANCE] = peer.instance
        if instance:
            headers.update([self._naming(instance)])
        if request.key:
            headers["Idempotency-Key"] = request.key
        elif self.min_position and not request.is_about_daemon:
            headers["Scatterd-Min-Position"] = str(self.min_position)
        return headers

    def _exchange(self, peer: Peer, request: Request, instance: Instance | None) -> Reply:
        def commit() -> None:
            if request.doubt:
                request.doubt.check_in_time()
            elif request.key and instance:
                request.doubt = Doubt(instance)

        if request.doubt:
            request.doubt.check_in_time()
        headers = self._headers(peer, request, instance)
        watch = partial(self.peers.await_reply, peer) if self.peers.are_several else None
        try:
            return peer.connections.exchange(
                request.method, request.target, headers, request.body, request.into, commit, watch
            )
        except NETWORK_ERRORS as cause:
            raise failure_of(peer.connections.url, cause) from cause
