"""No answered write is lost with its leader."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest
from driver import KILL, STOP, adding, wait_for
from pair import SANITIZED
from urllib3.exceptions import HTTPError

WRITERS = 4


def leave_in_doubt(leader, standby, pool, **headers):
    """Starts a write that is logged while the standby is frozen. Gives its future reply."""
    while True:
        leader.await_standby("ready")
        logged = leader.metric("log_bytes")
        standby.freeze()
        reply = pool.submit(leader.add, Idempotency_Key="doubt", **headers)
        wait_for(lambda: reply.done() or leader.metric("log_bytes") > logged)  # noqa: B023
        if not reply.done():
            return reply
        assert reply.result().status == 503  # since this machine stalled for seconds
        standby.process.send_signal(signal.SIGCONT)


@pytest.fixture
def pool(node):
    made = ThreadPoolExecutor()
    yield made
    made.shutdown(wait=False)


def test_200_leaders_are_killed_under_retrying_writers(node):
    nodes = [node("a").start("--log-level=error"), node("b")]
    nodes[0].fill("t", [WRITERS])
    store, done, answered = nodes[0].store(), Event(), [0] * WRITERS

    def write(row):
        while not done.is_set():
            key = {"Idempotency_Key": f"{row}-{answered[row]}", "Scatterd_Store": store}
            body = adding("t", [row])
            while True:
                try:
                    reply = nodes[0].send("POST /v1/ops/ScatterNd", body, **key)
                    if reply.status == 200:
                        break
                    assert reply.status == 503 or reply.headers["Scatterd-Role"] == "follower"
                except HTTPError:
                    pass
                if not nodes[0].process:
                    return
                time.sleep(0.002)
            answered[row] += 1

    rounds = 20 if SANITIZED else 200
    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write, row) for row in range(WRITERS)]
        try:
            for term in range(2, rounds + 2):
                leader, standby = nodes
                leader.appoint(standby)
                goal = sum(answered) + random.randrange(1, 20)
                wait_for(lambda: sum(answered) >= goal or writers[0].done())  # noqa: B023
                leader.end()
                shutil.rmtree(leader.folder)
                known = list(answered)
                assert standby.ask("POST /v1/promote").json()["term"] == term
                assert (standby.array("t") >= known).all()
                nodes.reverse()
        except BaseException:
            nodes[0].close()
            nodes[0].process = None
            raise
        finally:
            done.set()
    for writer in writers:
        writer.result()
    assert nodes[0].array("t").tolist() == answered and nodes[0].store() == store


@pytest.mark.parametrize("durability", ["sync", "lazy"])
def test_a_write_in_doubt_is_shown_to_nobody_until_the_standby_has_it(node, pool, durability):
    leader = node("leader").start("--durability", durability)
    leader.fill("t", [1])
    leader.fill("other", [1])
    standby, follower = leader.appoint(node("standby")), node("follower").follow(leader)
    write = leave_in_doubt(leader, standby, pool)
    lines = ["GET /v1/tensors/t?format=meta", "GET /v1/tensors", "GET /v1/export"]
    waiting = [write, pool.submit(leader.array, "t"), *(pool.submit(leader.ask, x) for x in lines)]
    waiting.append(pool.submit(leader.add, Idempotency_Key="doubt"))
    leader.await_standby("away")
    assert leader.metric("standby_ready") == 0
    assert 'standby "b" is away' in leader.add("other").json()["error"]
    assert leader.ask("DELETE /v1/tensors/other", status=503)
    assert leader.array("other").tolist() == follower.array("t").tolist() == [0]
    leader.ask("GET /v1/tensors/other?format=meta")
    assert not any(each.done() for each in waiting)
    standby.process.send_signal(signal.SIGCONT)
    assert write.result().status == waiting[-1].result().status == 200
    assert waiting[1].result().tolist() == [1]
    follower.equals(leader)


def test_a_write_in_doubt_gets_no_reply_rather_than_a_wrong_one(node, pool):
    leader = node("leader").start("--idle-timeout=1", "--grace=100ms")
    leader.fill("t", [1])
    standby = leader.appoint(node("standby"))
    with pytest.raises(HTTPError, match="without response"):
        leave_in_doubt(leader, standby, pool).result()
    leader.pool.clear()
    read = pool.submit(leader.array, "t")
    wait_for(lambda: read.done() or leader.metric("requests_in_flight") > 1)
    leader.end(STOP)
    assert isinstance(read.exception(), HTTPError)


@pytest.mark.parametrize("how", [KILL, STOP])
def test_a_restart_keeps_the_standby_and_the_doubt(leader, node, pool, how):
    leader.restart("--grace=100ms")
    standby = leader.appoint(node("standby"))
    assert leader.add().status == 200
    standby.stop()
    for _ in range(2):
        leader.restart(*leader.flags, how=STOP)
        assert leader.array("t")[0] == 1 and leader.add().status == 503
    leave_in_doubt(leader, standby.again(), pool)
    leader.end(how)
    read = pool.submit(leader.again().array, "t")
    wait_for(lambda: leader.metric("requests_in_flight") > 1)
    assert leader.add().status == 503 and not read.done()
    standby.process.send_signal(signal.SIGCONT)
    assert read.result()[0] == 2
    standby.equals(leader)
    assert "afresh" not in standby.stop()


def test_a_write_for_the_old_store_is_not_answered_under_a_new_one(leader, node, pool):
    standby = leader.appoint(node("standby"))
    write = leave_in_doubt(leader, standby, pool, Scatterd_Store=leader.store())
    leader.ask("PUT /v1/standby", {"name": None})
    assert isinstance(write.exception(), HTTPError)


def test_waiting_requests_do_not_lock_the_standby_out(leader, node, pool):
    leader.restart("--max-connections=8")
    standby = leader.appoint(node("standby"))
    write = leave_in_doubt(leader, standby, pool)
    standby.end()
    host, port = leader.address.split(":")
    with ExitStack() as stack:
        for _ in range(12):
            reader = stack.enter_context(socket.create_connection((host, int(port))))
            reader.sendall(b"GET /v1/tensors/t HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        standby.again()
        assert write.result().status == 200


def test_a_copy_of_a_promoted_folder_does_not_lead_too(leader, node):
    first, twin = node("first").follow(leader), node("twin")
    first.stop()
    shutil.copytree(first.folder, twin.folder)
    first.again().ask("POST /v1/promote")
    for saves in False, True:
        if saves:  # so that the twin has to copy afresh
            first.add()
            first.restart(how=STOP)
        twin.follow(first).await_error('remove the file "follower"')
        twin.restart()
        assert twin.add().status == 409
        twin.stop()
    (twin.folder / "follower").unlink()
    twin.follow(first).equals(first)


def test_a_new_folder_answers_no_write_before_its_standby_is_there(node):
    leader = node("leader").start("--standby", "b")
    assert leader.about()["standby"] == {"name": "b", "state": "waiting"} and not leader.names()
    other = node("other").follow(leader, "--follow-as", "c")
    leader.ask("PUT /v1/tensors/t", {"dtype": "int8", "data": [1]}, status=503)
    standby = node("standby").follow(leader, "--follow-as", "b")
    leader.await_standby("ready")
    leader.fill("t", [1])
    assert standby.about()["standby"]["state"] == "ready" and other.about()["standby"] is None

    twin = node("twin").start("--follow", leader.url, "--follow-as", "b")
    twin.await_error("bound to another folder")
    leader.ask("PUT /v1/standby", {"name": None})
    leader.restart("--standby", "b")
    assert leader.about()["standby"] is None and leader.add().status == 200
    assert "acts only on a new folder" in leader.stop()


@pytest.mark.parametrize("successor", [None, "c"])
@pytest.mark.parametrize("fate", ["told", "away", "discarded"])
def test_one_store_id_never_has_two_leaders(leader, node, pool, fate, successor):
    standby = leader.appoint(node("standby"))
    node("next").follow(leader, "--follow-as", "c")
    store = leader.store()
    write = None if fate == "told" else leave_in_doubt(leader, standby, pool)
    leader.ask("PUT /v1/standby", {"name": successor, "discarded": fate == "discarded"})
    assert not write or write.result().status == 200
    wait_for(lambda: leader.add().status == 200)
    assert (leader.store() == store) == (fate != "away")
    standby.end()
    after = leader.store()
    leader.restart()
    assert leader.store() == after
    if fate != "discarded":
        leader.end()
        assert standby.again().ask("POST /v1/promote").json()["store"] != after


def test_other_followers_go_on_from_the_new_leader_and_the_old_one_rejoins_empty(
    leader, node, pool
):
    standby, follower = leader.appoint(node("standby")), node("follower").follow(leader)
    follower.stop()
    leader.add()
    leave_in_doubt(leader, standby, pool)
    leader.end()
    standby.end()
    standby.again().ask("POST /v1/promote")
    assert standby.add(Idempotency_Key="doubt").status == 200
    assert leader.again().add().status == 503
    follower.follow(standby).equals(standby)
    assert follower.array("t")[0] == follower.about()["term"] == 2
    assert "afresh" not in follower.stop()

    leader.end()
    leader.follow(standby).await_error("empty its folder")
    assert leader.add().status == 409
    leader.end()
    shutil.rmtree(leader.folder)
    standby.appoint(leader, "a").equals(standby)


@pytest.mark.parametrize(
    ("body", "message"),
    [({}, "name is required"), ({"name": ""}, "1 to 64"), ({"name": "b", "nam": 1}, "nam")],
)
def test_a_wrong_body_names_no_standby(leader, body, message):
    assert message in leader.ask("PUT /v1/standby", body, status=400).json()["error"]
    assert leader.add().status == 200


class Machine:
    """A network namespace, which lasts for as long as its holder's input is open."""

    def __init__(self, stack, *launcher):
        command = [*launcher, "sh", "-c", "ip link set lo up && echo up && exec cat"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        holder = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        if holder.stdout.readline() != "up\n":
            pytest.skip(f"there are no network namespaces here: {holder.stderr.read()}")
        self.pid = str(holder.pid)
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        self.enter = ["nsenter", "--target", self.pid, "--net", *user]

    def ip(self, *commands):
        for command in commands:
            subprocess.run([*self.enter, "ip", *command.split()], check=True)

    def ask(self, daemon, line, body=None, patience=60):
        """Gives the status, which is 0 without a reply, and the JSON."""
        method, path = line.split()
        curl = ["curl", "-s", "--noproxy", "*", "-m", str(patience), "-w", "%{http_code}"]
        curl += ["-X", method, daemon.url + path, *(["-d", json.dumps(body)] if body else [])]
        said = subprocess.run([*self.enter, *curl], capture_output=True, text=True).stdout
        return int(said[-3:]), json.loads(said[:-3] or "{}")


def test_a_leader_that_is_cut_off_answers_no_write_after_the_promotion(node):
    leader, standby = node("leader"), node("standby")
    write = ("POST /v1/ops/ScatterNd", adding("t", [0]))
    with ExitStack() as stack:
        a = Machine(stack, "unshare", "--net", *(["--map-root-user"] if os.geteuid() else []))
        b = Machine(stack, *a.enter, "unshare", "--net")
        a.ip(f"link add wire type veth peer name wire netns {b.pid}")
        for machine, daemon, host in (a, leader, "10.27.0.1"), (b, standby, "10.27.0.2"):
            machine.ip(f"address add {host}/24 dev wire", "link set wire up")
            daemon.launcher, daemon.address = machine.enter, f"{host}:0"
        leader.start("--allow-anonymous", "--standby=b")
        standby.start("--allow-anonymous", "--follow-as=b", "--follow", leader.url)
        zero = {"dtype": "int32", "data": [0]}
        wait_for(lambda: a.ask(leader, "PUT /v1/tensors/t", zero)[0] == 201)
        assert a.ask(leader, *write)[0] == 200

        b.ip("link set wire down")
        assert a.ask(leader, *write, patience=0.3)[0] in (0, 503)
        assert (
            b.ask(standby, "POST /v1/promote")[1]["store"] == a.ask(leader, "GET /v1")[1]["store"]
        )
        assert b.ask(standby, *write)[0] == 200
        for link in "down", "up":
            b.ip(f"link set wire {link}")
            assert {a.ask(leader, *write, patience=0.5)[0] for _ in range(6)} <= {0, 503}
        wait_for(lambda: a.ask(leader, *write, patience=0.5)[0] == 503)
        wait_for(lambda: a.ask(standby, "GET /v1/tensors/t?format=values")[1].get("data") == [2])
