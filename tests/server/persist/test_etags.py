"""An ETag stands for one content, for ever."""

import shutil

import pytest
from driver import KILL, MODES, STOP, adding


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("how", [KILL, STOP])
def test_none_is_given_out_again_after_an_older_copy_is_restored(daemon, tmp_path, mode, how):
    def write(amount):
        daemon.start("--durability", mode)
        etags = set()
        for _ in range(5):
            daemon.ask("POST /v1/ops/ScatterNd", adding("t", [0], amount))
            etags.add(daemon.ask("GET /v1/tensors/t").headers["ETag"])
            etags.add(daemon.fill("new", [1], amount).headers["ETag"])
        return etags

    daemon.start("--durability", mode)
    daemon.fill("t", [1])
    daemon.ask("POST /v1/snapshot")
    daemon.end(how)
    copy = shutil.copytree(daemon.folder, tmp_path / "copy")
    first = write(1)
    daemon.end(how)
    shutil.rmtree(daemon.folder)
    copy.rename(daemon.folder)
    second = write(100)
    assert len(first | second) == 20
    for etag in first:
        daemon.ask("DELETE /v1/tensors/t", status=412, If_Match=etag)


def test_a_listing_gives_those_that_conditions_check(daemon):
    daemon.start()
    for name in "kept", "passing?ttl=100":
        daemon.fill(name, [1])
    for _ in range(2):
        for each in daemon.listing():
            path = f"/v1/tensors/{each['name']}"
            assert each["etag"] == daemon.ask(f"GET {path}").headers["ETag"]
            daemon.ask(f"PATCH {path}?offset=0", b"\1", If_Match=each["etag"])
            daemon.ask(f"PATCH {path}?offset=0", b"\2", status=412, If_Match=each["etag"])
        daemon.restart()
    assert daemon.names() == ["kept"]
