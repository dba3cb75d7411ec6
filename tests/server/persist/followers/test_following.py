"""A follower has what its leader has, and gives nothing up by itself."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from driver import DRAWS, KILL, MIB, STOP, adding, uploading, wait_for
from pair import SANITIZED

from support.load import allocated_bytes

KEYED = {"dtype": "float32", "shape": [0, 4], "random": DRAWS, "keyed": {"max_rows": 300}}
IDS = {"dtype": "int64", "data": list(range(-50, 1000))}


def step(ids, table="keyed"):
    grad = {"dtype": "float32", "shape": [len(ids), 4], "fill": 0.5}
    return {"table": table, "index": [int(each) for each in ids], "grad": grad, "lr": 0.1}


def look_up(daemon):
    call = {"self": "keyed", "dim": 0, "index": IDS}
    return daemon.ask("POST /v1/ops/IndexSelect?format=raw", call).data


def change_in_every_way(leader, prefix):
    rng = np.random.default_rng(len(prefix))
    leader.ask(*uploading(f"{prefix}small", 1000))
    leader.ask(*uploading(f"{prefix}file", 3 * MIB))
    leader.ask(*uploading(f"{prefix}gone", 2 * MIB))
    leader.ask(f"DELETE /v1/tensors/{prefix}gone")
    drawn = {"dtype": "float16", "shape": [50, 4], "random": DRAWS, "metadata": {"a": "b"}}
    leader.ask(f"PUT /v1/tensors/{prefix}drawn", drawn)
    leader.ask(f"POST /v1/tensors/{prefix}drawn/resize", {"rows": 90, "random": DRAWS})
    leader.ask("POST /v1/ops/SparseAdam", step([1, 80], f"{prefix}drawn"))
    leader.ask(f"POST /v1/tensors/{prefix}drawn/resize", {"rows": 60})
    leader.ask(f"PATCH /v1/tensors/{prefix}file?offset=5", rng.bytes(MIB))
    name = leader.ask("POST /v1/tensors?dtype=uint8&shape=3", b"abc").json()["name"]
    leader.ask(f"POST /v1/tensors/{name}/rename", {"to": f"{prefix}published"})
    leader.ask("PUT /v1/tensors/keyed", KEYED)
    for _ in range(12):  # which evicts
        leader.ask("POST /v1/ops/SparseAdagrad", step(rng.integers(-50, 1000, 80)))
    leader.ask("POST /v1/ops/RemoveRows", {"table": "keyed", "index": list(range(300))})
    leader.ask(f"POST /v1/import?prefix={prefix}in.", leader.ask("GET /v1/export?prefix=k").data)
    calls = [adding("t", [1, 2]) | {"op": "ScatterNd"}, {"rename": f"{prefix}small", "to": "last"}]
    leader.ask("POST /v1/batch", {"calls": calls}, Idempotency_Key=prefix)


@pytest.mark.parametrize("durability", ["sync", "lazy"])
def test_every_kind_of_change_arrives_by_copy_and_by_log(node, durability):
    leader = node("leader").start("--durability", durability)
    leader.fill("t", [4])
    change_in_every_way(leader, "saved.")
    leader.ask("POST /v1/snapshot")
    change_in_every_way(leader, "logged.")
    follower = node("follower").follow(leader)
    follower.equals(leader)
    change_in_every_way(leader, "followed..")
    for how in None, KILL, STOP:
        if how:
            follower.restart(*follower.flags, how=how)
        follower.equals(leader)
        assert look_up(follower) == look_up(leader)
    assert "copied" not in follower.stop()


def test_an_overwrite_that_has_a_file_of_its_own_arrives(leader, node):
    follower = node("follower").follow(leader)
    leader.fill("big", [66, MIB // 4])
    leader.ask("PATCH /v1/tensors/big?offset=0", data := np.random.default_rng().bytes(66 * MIB))
    for copy in follower, node("later").follow(leader):
        copy.catch_up(leader)
        copy.restart(*copy.flags)
        assert copy.ask("GET /v1/tensors/big?format=raw").data == data


def test_it_reads_and_refuses_to_write(leader, node):
    leader.ask("PUT /v1/tensors/brief?ttl=100", {"dtype": "int8", "data": [1]})
    leader.add(Idempotency_Key="k")
    follower = node("follower").follow(leader)
    assert follower.names() == ["t"]
    stream = follower.ask("POST /v1/streams").json()["stream"]
    export = follower.ask("GET /v1/export").data
    for reply in (
        follower.add(),
        follower.add(Idempotency_Key="k"),
        follower.send("POST /v1/ops/ScatterNd", adding("t", [0], stream=stream)),
        follower.send("POST /v1/batch", {"calls": [{"delete": "t"}]}),
        follower.send("POST /v1/tensors", {"dtype": "int8", "data": [1]}),
        follower.send("POST /v1/import", export),
        follower.send("DELETE /v1/tensors/t"),
        follower.send("PUT /v1/standby", {"name": "c"}),
    ):
        assert (reply.status, reply.headers["Scatterd-Role"]) == (409, "follower")
        assert "leader" in reply.json()["error"]
    follower.ask("POST /v1/snapshot")
    assert follower.array("t").tolist() == [1, 0, 0, 0]


def test_each_reply_says_where_the_daemon_stands(leader, node):
    follower = node("follower").follow(leader, "--follow-as", "near")
    position = leader.add().headers["Scatterd-Position"]
    follower.catch_up(leader)
    for daemon, role in (leader, "leader"), (follower, "follower"):
        about = daemon.about()
        assert (about["role"], about["term"], about["position"]) == (role, 1, int(position))
        for line in "GET /readyz", "GET /nothing", "GET /v1/tensors/t":
            headers = daemon.send(line).headers
            found = [headers[f"Scatterd-{name}"] for name in ("Role", "Term", "Position")]
            assert found == [role, "1", position]
    wait_for(lambda: leader.about()["followers"] == [{"name": "near", "lag_bytes": 0}])
    assert (leader.metric("followers"), leader.metric("follower_lag_bytes")) == (1, 0)
    wait_for(lambda: follower.metric("lag_bytes") == follower.metric("lag_seconds") == 0)
    leader.end()
    wait_for(lambda: follower.metric("following") == 0 and follower.metric("lag_seconds") > 0)


def test_a_client_can_read_its_own_writes(leader, node):
    follower = node("follower").follow(leader)
    for count in range(1, 100):
        position = leader.add().headers["Scatterd-Position"]
        reply = follower.ask("GET /v1/tensors/t?format=values", Scatterd_Min_Position=position)
        assert reply.json()["data"][0] == count
    follower.ask("GET /v1/tensors/t", status=400, Scatterd_Min_Position="soon")
    late = follower.ask("GET /v1/tensors/t", status=503, Scatterd_Min_Position=f"{position}0")
    assert position in late.json()["error"]


def test_a_look_up_never_sees_half_of_a_record(leader, node):
    leader.fill("u", [4])
    leader.ask("PUT /v1/tensors/keyed", KEYED)
    follower, done = node("follower").follow(leader), Event()
    reads = [{"op": "IndexSelect", "self": name, "dim": 0, "index": [0]} for name in "tu"]

    def read():
        seen = [0]
        while not done.is_set():
            look_up(follower)
            outputs = follower.ask("POST /v1/batch?format=values", {"calls": reads}).json()
            [first], [second] = (each["data"] for each in outputs["outputs"])
            assert seen[-1] <= first == second
            seen.append(first)
        return seen

    def save():
        while not done.is_set():
            follower.ask("POST /v1/snapshot")

    with ThreadPoolExecutor() as pool:
        others = [pool.submit(work) for work in (read, read, save)]
        rng = np.random.default_rng(1)
        try:
            for _ in range(300):
                calls = [adding(name, [0]) | {"op": "ScatterNd"} for name in "tu"]
                calls.append(step(rng.integers(0, 1000, 50)) | {"op": "SparseAdagrad"})
                leader.ask("POST /v1/batch", {"calls": calls})
        finally:
            done.set()
    assert len(set(others[0].result() + others[1].result())) > 2
    others[2].result()
    assert follower.equals(leader) or look_up(follower) == look_up(leader)
    follower.restart(*follower.flags)
    follower.equals(leader)


@pytest.mark.parametrize("durability", ["sync", "lazy"])
def test_it_resumes_after_its_leader_restarts(node, durability):
    leader = node("leader").start("--durability", durability)
    leader.fill("t", [4])
    follower = node("follower").follow(leader)
    for how in STOP, KILL, STOP:
        leader.add()
        leader.restart(*leader.flags, how=how)
        leader.add()
        follower.equals(leader)
    assert "afresh" not in follower.stop()


def test_it_copies_afresh_if_the_log_has_gone_and_serves_the_old_copy_meanwhile(
    leader, node, relay
):
    leader.ask(*uploading("old", 2 * MIB))
    follower = node("follower").follow(relay)
    before = follower.everything()
    follower.stop()
    leader.ask("DELETE /v1/tensors/old")
    leader.ask(*uploading("new", 2 * MIB))
    leader.restart(how=STOP)

    relay.change = lambda data: data[:-1] if b"scatterd.xxh3" in data else data
    follower.again().await_error("transfer closed")
    assert follower.everything() == before
    follower.restart(*follower.flags)
    assert follower.everything() == before
    relay.change = bytes
    follower.equals(leader)
    assert not list(follower.folder.rglob("*old*")) + list(follower.folder.glob("*cop*"))
    follower.restart(*follower.flags)
    follower.equals(leader)


def test_a_download_outlasts_the_copy_that_it_reads(leader, node):
    line, data = uploading("large", 32 * MIB)
    leader.ask(line, data)
    follower = node("follower").follow(leader)
    leader.stop()
    url = f"{follower.url}/v1/tensors/large?format=raw"
    download = follower.pool.request("GET", url, preload_content=False)
    address, leader.address = leader.address, "127.0.0.1:0"  # where the follower does not look
    leader.again().fill("large", [1])
    leader.stop()
    leader.address = address
    follower.equals(leader.again())
    assert download.read() == data and "afresh" in follower.stop()


def test_only_a_connected_follower_holds_files_back(leader, node, relay):
    follower, may_pass = node("follower").follow(relay), Event()
    relay.change = lambda data: data if b"Content-Length: 0" in data or may_pass.wait() else b""
    leader.ask(*uploading("brief", 8 * MIB))
    leader.ask("DELETE /v1/tensors/brief")
    leader.ask("POST /v1/snapshot")
    assert allocated_bytes(leader.folder) > 8 * MIB
    may_pass.set()
    follower.equals(leader)
    wait_for(lambda: allocated_bytes(leader.folder) < 4 * MIB)
    assert "afresh" not in follower.stop()

    follower.again().freeze()
    leader.ask(*uploading("brief", 8 * MIB))
    leader.ask("DELETE /v1/tensors/brief")
    wait_for(lambda: allocated_bytes(leader.folder) < 4 * MIB and not leader.about()["followers"])
    follower.process.send_signal(signal.SIGCONT)
    follower.equals(leader)


@pytest.mark.skipif(SANITIZED, reason="it moves a gigabyte")
def test_a_follower_that_makes_no_progress_holds_a_bounded_amount(leader):
    line, data = uploading("brief", 32 * MIB)
    for _ in range(30):
        leader.ask(f"POST /v1/log?follower={'1' * 16}&history={'0' * 16}&phase=copying")
        leader.ask(line, data)
        assert allocated_bytes(leader.folder) < (512 + 6 * 32 + 8) * MIB
    assert allocated_bytes(leader.folder) > 400 * MIB


@pytest.mark.parametrize("fate", ["wiped", "restored", "restored and outgrown"])
def test_it_keeps_what_its_leader_has_lost(leader, node, tmp_path, fate):
    leader.stop()
    shutil.copytree(leader.folder, tmp_path / "backup")
    follower = node("follower").follow(leader.again())
    leader.add()
    follower.equals(leader)
    before = follower.everything()
    leader.end()
    shutil.rmtree(leader.folder)
    if fate != "wiped":
        shutil.copytree(tmp_path / "backup", leader.folder)
    leader.again().fill("other", [1])
    if "outgrown" in fate:
        leader.ask(*uploading("long", 50_000))
        leader.restart(how=STOP)
    follower.await_error("changes that this leader lacks")
    follower.restart(*follower.flags)
    follower.await_error("empty its folder")
    assert follower.is_ready() and follower.everything() == before
    assert "wiped, restored or replaced" in follower.stop()
    shutil.rmtree(follower.folder)
    follower.follow(leader).equals(leader)


def test_a_folder_that_was_only_ever_started_counts_as_empty(leader, node):
    follower = node("follower").start()
    follower.stop()
    follower.follow(leader)
    wait_for(lambda: follower.send("GET /v1/tensors/t").status == 200)
    follower.equals(leader)


def test_it_is_ready_and_can_be_promoted_without_its_leader(leader, node):
    follower = node("follower").follow(leader)
    old = leader.store()
    leader.end()
    for flags in follower.flags, ():
        follower.restart(*flags)
        assert follower.is_ready() and follower.add().status == 409
    assert "no --follow" in follower.error()
    for _ in range(2):
        reply = follower.ask("POST /v1/promote")
        assert (reply.headers["Scatterd-Role"], reply.json()["term"]) == ("leader", 2)
    assert follower.store() != old and follower.add(Scatterd_Store=old).status == 409
    store = follower.store()
    leader.again()
    for how in KILL, STOP:
        assert follower.add().status == 200
        follower.restart("--follow", leader.url, how=how)
        assert (follower.about()["role"], follower.about()["term"]) == ("leader", 2)
    assert follower.array("t").tolist() == [2, 0, 0, 0] and follower.store() == store


def test_a_first_copy_is_not_served_or_promoted(leader, node):
    leader.end()
    follower = node("follower").start("--follow", leader.url)
    follower.await_error("onnect")
    assert follower.ask("GET /healthz").headers["Scatterd-Role"] == "follower"
    assert "onnect" not in follower.ask("GET /readyz", status=503).json()["error"]
    assert "first copy" in follower.ask("POST /v1/promote", status=409).json()["error"]
    follower.stop()
    assert not follower.spawn() and "first copy is unfinished" in follower.process.stderr.read()
    follower.follow(leader.again()).equals(leader)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--follow http://127.0.0.1:1 --durability snapshot", "--follow needs a log"),
        ("--standby b --durability snapshot", "--standby needs a log"),
        ("--follow 127.0.0.1:1", "must be one address"),
        ("--follow http://me:secret@127.0.0.1:1", "must be one address"),
        ("--follow http://127.0.0.1:1,http://127.0.0.1:2", "must be one address"),
        ("--follow-as b", "needs --follow"),
        ("--standby a&b", "letters, digits"),
        ("--follow http://127.0.0.1:1 --follow-token-file /nowhere", "cannot read /nowhere"),
    ],
)
def test_wrong_flags_stop_the_start(daemon, flags, message):
    assert not daemon.spawn(*flags.split())
    said = daemon.process.communicate()[1]
    assert message in said and "secret" not in said
    assert not daemon.folder.exists()


def test_only_a_leader_with_a_log_can_be_followed(leader, node):
    plain = node("plain").start("--durability", "snapshot")
    node("one").start("--follow", plain.url).await_error("has no log")
    plain.ask("PUT /v1/standby", {"name": "b"}, status=409)
    follower = node("follower").follow(leader)
    node("other").start("--follow", follower.url).await_error("only a leader can be followed")
