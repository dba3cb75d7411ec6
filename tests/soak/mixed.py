"""Many clients do everything at once, rudely, to a daemon that is short of memory."""

import random
import time
from array import array
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from http.client import IncompleteRead
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from soak.client import (
    ADD,
    Client,
    Missing,
    Refused,
    Update,
    check_resident,
    check_sums,
    create_sums,
    require,
    resident_mib,
)
from support.daemon import PATIENCE_SECONDS, Server, daemon

MAX_MEMORY_MIB = 32
SHARED = [f"shared{i}" for i in range(8)]  # anyone may replace or delete these; each is uniform


class Actor:
    def __init__(self, server: Server, seed: int) -> None:
        self.client = Client(server)
        self.chance = random.Random(seed)
        self.name = f"actor{seed}"
        self.ledger: Counter[int] = Counter()
        self.counts: Counter[str] = Counter()

    def run(self, stop: Event) -> None:
        with closing(self.client):
            while not stop.is_set():
                action = self.chance.choice(ON_SHARED + ON_SUMS)
                try:
                    action(self)
                    self.counts[action.__name__] += 1
                except (Refused, Missing) as error:
                    if isinstance(error, Missing) and action not in ON_SHARED:
                        raise
                    self.counts[type(error).__name__.lower()] += 1

    @contextmanager
    def owning(self, path: str) -> Iterator[None]:
        try:
            yield
        finally:
            with suppress(Missing):
                self.insist("DELETE", path)

    def insist(self, method: str, path: str, body: Any = b"", key: str = "") -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self.client.ask(method, path, body, key)
            except Refused:
                require(time.monotonic() < deadline, f"{method} {path} is always refused")
                time.sleep(0.02)

    def vanish(self) -> None:
        time.sleep(self.chance.choice([0, 0, 0.001, 0.02]))
        self.client.vanish(reset=self.chance.random() < 0.5)

    def shared(self) -> str:
        return f"/v1/tensors/{self.chance.choice(SHARED)}"

    def uniform_upload(self) -> tuple[str, bytes]:
        size = self.chance.choice([100, 100_000, 1_000_000, 4_000_000])
        return f"{self.shared()}?dtype=uint8&shape={size}", self.chance.randbytes(1) * size

    def add(self) -> None:
        update = Update(self.chance)
        self.client.ask("POST", ADD, update.call())
        update.enter(self.ledger)

    def add_vanish_retry(self) -> None:
        update = Update(self.chance)
        key = self.chance.randbytes(16).hex()
        for _ in range(self.chance.randint(1, 3)):
            self.client.send("POST", ADD, update.call(), key, short=self.chance.choice([0, 0, 9]))
            self.vanish()
        self.insist("POST", ADD, update.call(), key)
        update.enter(self.ledger)

    def execute(self) -> None:
        update = Update(self.chance)
        index, path = update.index(), f"/v1/tensors/{self.name}"
        self.client.ask("PUT", f"{path}?dtype=int64&shape={len(index) // 8}", index)
        with self.owning(path):
            repeatable = self.chance.random() < 0.5
            call = update.call(index=self.name, src=update.amount, repeatable=repeatable)
            executor = self.client.ask("POST", f"{ADD}/workspace-size", call)["executor"]
            with self.owning(f"/v1/executors/{executor}"):
                for _ in range(3 if repeatable else 1):
                    self.client.ask("POST", f"/v1/executors/{executor}/execute")
                    update.enter(self.ledger)

    def stream(self) -> None:
        """The update comes last, so it is made if and only if nothing on the stream fails."""
        update = Update(self.chance)
        stream = self.client.ask("POST", "/v1/streams")["stream"]
        with self.owning(f"/v1/tensors/{self.name}"), self.owning(f"/v1/streams/{stream}"):
            copy = update.call(stream=stream, inplace=False, out=self.name)
            self.client.ask("POST", ADD, copy)
            self.client.ask("POST", ADD, update.call(stream=stream))
            self.client.ask("POST", f"/v1/streams/{stream}/synchronize")
            update.enter(self.ledger)

    def upload(self) -> None:
        self.client.ask("PUT", *self.uniform_upload())

    def upload_vanish(self) -> None:
        path, body = self.uniform_upload()
        self.client.send("PUT", path, body, short=self.chance.choice([0, 1, len(body) // 2]))
        self.vanish()

    def delete(self) -> None:
        self.client.ask("DELETE", self.shared())

    def call_vanish(self) -> None:
        """On a tensor that others may delete meanwhile."""
        index = {"dtype": "int32", "shape": [200_000], "fill": 7}
        call = {"self": self.chance.choice(SHARED), "dim": 0, "index": index}
        self.client.send("POST", "/v1/ops/Gather?format=values", call)
        self.vanish()

    def read_slowly(self, path: str) -> bytes:
        """Empty if the daemon cut the download to make room for a write."""
        self.client.send("GET", f"{path}?format=raw")
        response = self.client.response()
        size = response.length
        data = b""
        with suppress(IncompleteRead, ConnectionResetError):
            while piece := response.read(1 << 19):
                data += piece
                time.sleep(0.02)
        if len(data) == size:
            return data
        self.counts["cut"] += 1
        self.client.close()
        return b""

    def download_sums(self) -> None:
        sums = array("q", self.read_slowly("/v1/tensors/sums"))
        require(sums == sums[::-1], "a download shows half of an update")

    def download(self) -> None:
        data = self.read_slowly(self.shared())
        require(data == data[:1] * len(data), "a download mixes two uploads")

    def download_vanish(self) -> None:
        form = self.chance.choice(["raw", "base64", "values"])
        self.client.send("GET", f"{self.shared()}?format={form}")
        self.vanish()


ON_SHARED = [
    Actor.upload,
    Actor.upload_vanish,
    Actor.delete,
    Actor.call_vanish,
    Actor.download,
    Actor.download_vanish,
]
ON_SUMS = [Actor.add, Actor.add_vanish_retry, Actor.execute, Actor.stream, Actor.download_sums]


def holdings(client: Client) -> dict[str, int]:
    about = client.ask("GET", "/v1")
    counts = {name: about[name] for name in ("tensors", "executors", "streams", "queued")}
    return counts | {"bytes": about["memory"]["used"]}


def await_holdings(client: Client, expected: dict[str, int]) -> None:
    """The upload of a client that has vanished may still arrive, so this deletes as it waits."""
    deadline = time.monotonic() + 2 * PATIENCE_SECONDS
    while (found := holdings(client)) != expected:
        require(time.monotonic() < deadline, f"the daemon holds {found}, but began with {expected}")
        for name in SHARED:
            with suppress(Missing):
                client.ask("DELETE", f"/v1/tensors/{name}")
        time.sleep(0.1)


def perform(server: Server, actors: list[Actor], seconds: float) -> None:
    stop = Event()
    with ThreadPoolExecutor(len(actors)) as pool:
        runs = [pool.submit(actor.run, stop) for actor in actors]
        try:
            for tenth in range(1, 11):
                if wait(runs, seconds / 10, FIRST_EXCEPTION).done:
                    break
                print(f"{seconds * tenth / 10:6.1f} s: {resident_mib(server):.0f} MiB resident")
        finally:
            stop.set()
    for finished in runs:
        finished.result()


def run(program: Path, clients: int, seconds: float, seed: int) -> None:
    flags = [f"--max-memory={MAX_MEMORY_MIB}M", "--workers=4", "--io-threads=4"]
    flags += [f"--idempotency-ttl={PATIENCE_SECONDS}", "--snapshot-interval=1"]
    with (
        TemporaryDirectory() as folder,
        daemon(program, *flags, "--data-dir", folder) as server,
        closing(Client(server)) as client,
    ):
        create_sums(client)
        start = holdings(client)
        client.close()  # it would time out
        actors = [Actor(server, seed * clients + i) for i in range(clients)]
        perform(server, actors, seconds)

        await_holdings(client, start)
        check_sums(client, sum((actor.ledger for actor in actors), Counter()))
        counts = sum((actor.counts for actor in actors), Counter[str]())
        print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
        print(f"the sums are exact, and the budget is back at {start['bytes']} bytes")
        print(check_resident(server, MAX_MEMORY_MIB, clients))
