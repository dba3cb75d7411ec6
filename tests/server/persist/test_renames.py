"""A rename decides afresh whether a tensor is kept."""

import pytest
from driver import KILL, MIB, STOP, uploading, wait_for


@pytest.mark.parametrize("size", [16, 2 * MIB])
@pytest.mark.parametrize(("mode", "how"), [("sync", KILL), ("lazy", STOP), ("snapshot", STOP)])
def test_a_table_that_is_published_by_rename_stays(daemon, size, mode, how):
    daemon.start("--durability", mode)
    daemon.fill("table", [1])
    _, data = uploading("", size)
    name = daemon.ask(f"POST /v1/tensors?dtype=uint8&shape={size}", data).json()["name"]
    daemon.ask(f"POST /v1/tensors/{name}/rename", {"to": "table"})
    daemon.ask("PATCH /v1/tensors/table?offset=0", b"new")
    daemon.restart(how=how)
    assert daemon.names() == ["table"]
    assert daemon.array("table").tobytes() == b"new" + data[3:]


def test_the_old_ttl_does_not_run_out_under_the_new_name(daemon):
    daemon.start()
    for name, to in ("a", "table"), ("same", "same"):
        daemon.fill(f"{name}?ttl=1", [1])
        daemon.ask(f"POST /v1/tensors/{name}/rename", {"to": to})
    daemon.fill("witness?ttl=1.2", [1])
    wait_for(lambda: "witness" not in daemon.names())
    assert daemon.names() == ["same", "table"]


@pytest.mark.parametrize("saved", [False, True])
def test_a_rename_that_gives_a_ttl_ends_both_kept_tensors(daemon, saved):
    daemon.start()
    for name in "a", "b", "c", "d":
        daemon.fill(name, [1])
    if saved:
        daemon.ask("POST /v1/snapshot")
    daemon.ask("POST /v1/tensors/a/rename", {"to": "b", "ttl": 500})
    daemon.ask("POST /v1/tensors/b/resize", {"rows": 2})
    daemon.ask("POST /v1/tensors/c/rename", {"to": "brief", "ttl": 0.05})
    wait_for(lambda: daemon.names() == ["b", "d"])
    daemon.restart()
    assert daemon.names() == ["d"]


def test_a_rename_that_gives_a_ttl_is_remembered_by_its_key(daemon):
    rename = "POST /v1/tensors/a/rename", {"to": "b", "ttl": 500}
    daemon.start()
    daemon.fill("a", [1])
    daemon.ask(*rename, Idempotency_Key="k")
    daemon.restart()
    daemon.fill("a", [2])
    assert daemon.ask(*rename, Idempotency_Key="k").headers["Idempotent-Replayed"]
    assert daemon.names() == ["a"]


def test_longer_names_given_in_a_full_store_load_under_the_same_flags(daemon):
    flags = "--max-memory=16M", "--durability=lazy"
    daemon.start(*flags)
    for count in range(3000):
        daemon.fill(f"t{count}", [1])
    daemon.use_up_memory()
    for count in range(3000):
        daemon.send(f"POST /v1/tensors/t{count}/rename", {"to": f"t{count}".ljust(128, "x")})
    before = daemon.metric("tensors")
    daemon.restart(*flags, how=STOP)
    assert daemon.metric("tensors") == before
