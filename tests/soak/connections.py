"""Many connections are open at once, each in the middle of a request, and all are answered."""

import random
import resource
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from soak.client import ADD, Client, Update, check_resident, check_sums, create_sums, encode
from support.daemon import daemon

MAX_MEMORY_MIB = 64
ROUNDS = 3


def run(program: Path, count: int, seed: int) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    chance = random.Random(seed)
    ledger: Counter[int] = Counter()
    flags = [f"--max-memory={MAX_MEMORY_MIB}M", "--trickle-timeout=5m", "--idle-timeout=5m"]
    with ExitStack() as still_open, daemon(program, *flags) as server:
        observer, *clients = (
            still_open.enter_context(closing(Client(server))) for _ in range(count + 1)
        )
        create_sums(observer)
        for _ in range(ROUNDS):
            updates = [Update(chance) for _ in clients]
            for client, update in zip(clients, updates, strict=True):
                client.send("POST", ADD, update.call(), short=1)
            check_sums(observer, ledger)  # it is served, and none of theirs has taken effect
            for client, update in zip(clients, updates, strict=True):
                client.connection.send(encode(update.call())[-1:])
                update.enter(ledger)
            for client in clients:
                client.response().read()
        check_sums(observer, ledger)
        print(f"{count} open connections made {ROUNDS} calls each, and the sums are exact")
        print(check_resident(server, MAX_MEMORY_MIB, count + 1))
