"""Whatever goes wrong, a follower says so, and loses nothing."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from driver import DRAWS, MIB, STOP, adding, uploading, wait_for
from pair import SANITIZED

MARK = b"a byte of the tensor"


def test_a_follower_that_is_killed_at_any_moment_is_whole_or_plainly_unfinished(leader, node):
    leader.ask(*uploading("file", 4 * MIB))
    follower, done = node("follower"), Event()
    calls = [adding("t", [0, 1]) | {"op": "ScatterNd"}, adding("u", [0]) | {"op": "ScatterNd"}]
    leader.fill("u", [1])

    def write():
        while not done.is_set():
            for _ in range(20):
                leader.ask("POST /v1/batch", {"calls": calls})
            leader.ask(*uploading("file", 2 * MIB))

    start = time.monotonic()
    node("timed").follow(leader).end()
    span, outcomes, count = time.monotonic() - start, set(), 0
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            for attempt in range(15 if SANITIZED else 80):
                if attempt % 4 == 0:
                    follower, count = node(f"follower{attempt}"), 0
                if attempt % 8 == 3:
                    leader.ask("POST /v1/snapshot")
                follower.start("--follow", leader.url)
                if attempt % 4 == 2:
                    wait_for(follower.is_ready)
                time.sleep(random.uniform(0, span) * (attempt > 0))
                follower.end()
                outcomes.add(is_whole := bool(line := follower.spawn()))
                if is_whole:
                    follower.url = line.split()[-1]
                    first, second = follower.array("t")[:2]
                    assert count <= first == second == follower.array("u")[0]
                    count = first
                said = follower.end()
                assert is_whole or ("first copy is unfinished" in said and count == 0), said
        finally:
            done.set()
    writer.result()
    assert True in outcomes
    follower.follow(leader).equals(leader)


@pytest.mark.parametrize("left", [0, 1, 2, 3])
def test_a_crash_while_a_copy_takes_its_place_leaves_the_new_one(leader, node, left):
    """The folder is laid out as it is with so many of the copy's files still to move."""
    old = node("old").follow(leader)
    old.stop()
    for name in "ab":
        leader.ask(*uploading(name, 2 * MIB))
    new = node("new").follow(leader)
    new.end()
    files = [*new.folder.glob("tensors/*"), *new.folder.glob("log/*")]
    for name in "tensors", "log":
        (old.folder / "unfinished-copy" / name).mkdir(parents=True)
    (old.folder / "unfinished-copy/lock").touch()
    if left == 0:
        for segment in old.folder.glob("log/*"):
            segment.unlink()
    for place, path in enumerate(files):
        folder = old.folder / ("unfinished-copy" if place >= len(files) - left else "")
        path.rename(folder / path.relative_to(new.folder))
    (new.folder / "manifest").rename(old.folder / "manifest.copied")
    assert old.start().everything() == leader.everything()
    assert not list(old.folder.glob("*cop*"))


def flipping(data):
    return data.replace(MARK, MARK.upper())


def cutting(data):
    return data.partition(MARK)[0]


def of_a_later_format(data):
    return data.replace(b"Scatterd-Format: 3", b"Scatterd-Format: 4")


@pytest.mark.parametrize("size", [1000, 2 * MIB])
@pytest.mark.parametrize(
    ("change", "message"),
    [(flipping, "damaged"), (cutting, "transfer closed"), (of_a_later_format, "has format 4")],
)
def test_a_bad_stream_changes_nothing(leader, node, relay, size, change, message):
    follower = node("follower").follow(relay)
    before, relay.change = follower.everything(), change
    data = np.random.default_rng().bytes(size // 2) + MARK * 10
    leader.ask(f"PUT /v1/tensors/marked?dtype=uint8&shape={len(data * 2)}", data * 2)
    leader.add()
    newcomer = node("newcomer").start("--follow", relay.url)
    for each in follower, newcomer:
        each.await_error(message)
    assert follower.everything() == before and not newcomer.is_ready()
    assert message in follower.end()
    assert follower.again().everything() == before
    relay.change = bytes
    for each in follower, newcomer:
        each.equals(leader)


def test_a_server_that_is_no_leader_is_named_as_such(leader, node):
    follower = node("follower").start("--follow", f"{leader.url}/elsewhere/")
    follower.await_error("not as a scatterd that can be followed")


@pytest.mark.parametrize("sizes", [[24 * MIB], [MIB // 2] * 48], ids=["file", "log"])
def test_a_standby_with_a_full_disk_stops_the_writes_until_there_is_room(
    leader, daemon, mount, sizes
):
    ballast = mount("tmpfs", 96) / "ballast"
    standby = leader.appoint(daemon)
    ballast.write_bytes(bytes(80 * MIB))

    def write():
        for place, size in enumerate(sizes):
            line, data = uploading(f"n{place}", size)
            wait_for(lambda: leader.send(line, data).status == 201)  # noqa: B023

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            standby.await_error("No space left")
            leader.await_standby("away")
            assert leader.add().status == 503 and standby.array("t")[0] == 0
            assert not writer.done()
        finally:
            ballast.unlink()
    writer.result()
    standby.equals(leader)
    standby.restart(*standby.flags)
    standby.equals(leader)


def test_a_copy_that_does_not_fit_the_disk_leaves_the_old_one(leader, daemon, mount):
    mount("tmpfs", 16)
    before = daemon.follow(leader).everything()
    daemon.stop()
    leader.ask(*uploading("large", 20 * MIB))
    leader.restart(how=STOP)
    daemon.again().await_error("No space left")
    assert daemon.everything() == before
    leader.ask("DELETE /v1/tensors/large")
    daemon.equals(leader)


def test_a_leader_with_a_full_disk_drops_what_it_keeps_for_followers(daemon, mount):
    mount("tmpfs", 32)
    daemon.start()
    for _ in range(4):
        daemon.ask(f"POST /v1/log?follower={'1' * 16}&history={'0' * 16}&phase=copying")
        daemon.ask(*uploading("large", 12 * MIB))


def test_a_record_that_does_not_fit_the_memory_changes_nothing(leader, node):
    follower = node("follower").follow(leader, "--max-memory=16M")
    before = follower.everything()
    huge = {"dtype": "int32", "shape": [8 * MIB], "fill": 1}
    calls = [
        adding("t", [0]) | {"op": "ScatterNd"},
        {"op": "Scatter", "self": huge, "dim": 0, "index": [0], "src": 1, "out": "huge"},
    ]
    leader.ask("POST /v1/batch?format=meta", {"calls": calls}, Idempotency_Key="k")
    follower.await_error("--max-memory")
    assert follower.everything() == before
    node("newcomer").start("--follow", leader.url, "--max-memory=16M").await_error("--max-memory")
    follower.restart("--follow", leader.url)
    follower.equals(leader)


def test_a_copy_that_proves_too_large_when_it_is_loaded_leaves_the_old_one(leader, node):
    follower = node("follower").follow(leader, "--max-tensors=2")
    before = follower.everything()
    follower.stop()
    for name in "ab":
        leader.fill(name, [1])
    leader.add(Idempotency_Key="k")
    leader.restart(how=STOP)
    follower.again().await_error("--max-tensors")
    wait_for(lambda: follower.send("GET /v1/tensors").json().get("tensors") == before[0])
    wait_for(lambda: follower.send("POST /v1/promote").status == 200)
    assert "Idempotent-Replayed" not in follower.add(Idempotency_Key="k").headers
    follower.restart()
    assert follower.names() == ["t"] and follower.array("t")[0] == 1


def test_rights(node, tmp_path):
    access, token = tmp_path / "access", tmp_path / "token"
    access.write_text("all writes-all write\nreader reads-all read\nteam writes-some write team\n")
    leader = node("leader").start("--access-file", access)
    leader.ask(
        "PUT /v1/tensors/t", {"dtype": "int8", "data": [1]}, Authorization="Bearer writes-all"
    )
    for secret in "reads-all", "writes-some":
        for line in "POST /v1/promote", "PUT /v1/standby":
            leader.ask(line, {"name": "b"}, status=403, Authorization=f"Bearer {secret}")
    leader.ask("GET /v1/log/files/manifest", status=403, Authorization="Bearer writes-some")
    for name in "lock", "..%2Fmanifest", "0000000000000001.log":
        leader.ask(f"GET /v1/log/files/{name}", status=404, Authorization="Bearer reads-all")

    node("bare").start("--follow", leader.url).await_error("without --follow-token-file")
    token.write_text("not-the-token")
    flags = ["--follow", leader.url, "--follow-token-file", token]
    follower, standby = node("follower").start(*flags), node("b").start(*flags, "--follow-as=b")
    follower.await_error("refuses the token")
    token.write_text("writes-some")
    follower.await_error("may read every tensor")
    token.write_text("reads-all\r\n", encoding="utf-16")
    wait_for(follower.is_ready)
    standby.await_error("--follow-as needs a token that may write every tensor")
    token.write_text("writes-all\n")
    wait_for(standby.is_ready)
    assert "not-the-token" not in follower.stop()


def test_tls_and_unix_sockets(node, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.27", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    secure = node("secure").start("--tls-cert", certificate, "--tls-key", key)
    node("doubting").start("--follow", secure.url).await_error("certificate")
    node("trusting").follow(secure, "--follow-ca-file", certificate)
    node("near").follow(node("local").start("--listen", f"unix:{tmp_path}/socket"))


@pytest.mark.parametrize("turn", range(1 if SANITIZED else 3))
def test_copies_and_kills_among_the_checkpoints_of_both(leader, node, turn):
    """Routine checkpoints copy tables while they are written, and only the log mends them."""
    width, done = 1024, Event()
    keyed = {"dtype": "float32", "shape": [0, width], "random": DRAWS, "keyed": {"max_rows": 1000}}
    grad = {"dtype": "float32", "shape": [100, width], "fill": 0.5}

    def train(name):
        leader.ask(f"PUT /v1/tensors/{name}", keyed)
        while not done.is_set():
            step = {"table": name, "index": random.sample(range(2000), 100), "grad": grad, "lr": 1}
            assert leader.send("POST /v1/ops/SparseAdagrad", step).status in (200, 503)

    standby = leader.appoint(node("standby"))
    with ThreadPoolExecutor() as pool:
        trainers = [pool.submit(train, name) for name in "ab"]
        try:
            wait_for(lambda: standby.metric("snapshots_total") > turn)
            later = node("later").follow(leader)
        finally:
            done.set()
    for trainer in trainers:
        trainer.result()
    look_up = ("POST /v1/ops/IndexSelect", {"self": "a", "dim": 0, "index": list(range(2000))})
    for each in standby, later:
        each.equals(leader)
        assert each.ask(*look_up).data == leader.ask(*look_up).data
        each.restart(*each.flags)
        each.equals(leader)
