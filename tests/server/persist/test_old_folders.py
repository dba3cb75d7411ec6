"""Folders that releases wrote. None is ever to be regenerated: all later versions must open them.

Those with a .json beside them went through the same requests, with renames, resizes, random
tables, writes under a fuzzy checkpoint and two checkpoints that failed. The .json has what the
daemon answered. Its clock was a century ahead, so that the keys last, and most of the zeros at the
end of the log were cut off. For format 3 the limits of st_sizes were a few bytes.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from driver import KILL, STOP, adding

HERE = Path(__file__).parent
OLD = ["format-2-stopped", "format-2-killed"]


def restore(daemon, fixture):
    shutil.copytree(HERE / fixture, daemon.folder)
    return json.loads((HERE / f"{fixture}.json").read_bytes())


def tensors_of(daemon):
    found = {}
    for each, (etag, data) in zip(*daemon.everything(), strict=True):
        digest = hashlib.sha256(data).hexdigest()[:16]
        found[each["name"]] = [each["dtype"], each["shape"], each.get("metadata"), etag, digest]
    return found


def assert_whole(daemon, known):
    for at, (line, body, status, etag, reply) in enumerate(known["keyed"]):
        again = daemon.ask(line, body, Idempotency_Key=f"k{at}")
        assert (again.status, again.headers.get("ETag")) == (status, etag)
        assert again.data.decode() == reply.replace(',"metadata":{"k":"é"}', "")  # never logged
        assert again.headers["Idempotent-Replayed"]
    assert (daemon.store(), tensors_of(daemon)) == (known["store"], known["tensors"])


@pytest.mark.parametrize("fixture", [*OLD, "format-3-killed"])
@pytest.mark.parametrize("how", [KILL, STOP])
def test_it_opens_whole_with_its_store_etags_and_keys(daemon, fixture, how):
    known = restore(daemon, fixture)
    daemon.start()
    assert_whole(daemon, known)
    daemon.restart(how=how)
    assert_whole(daemon, known)

    daemon.ask("POST /v1/ops/ScatterNd", adding("table", [0]))
    changed = tensors_of(daemon)
    assert changed["table"][3] not in [etag for *_, etag, _ in known["keyed"]]
    daemon.restart(how=how)
    assert tensors_of(daemon) == changed
    assert not list(daemon.folder.glob("log/*.state"))


@pytest.mark.parametrize("fixture", OLD)
@pytest.mark.parametrize("mode", ["lazy", "snapshot"])
def test_the_other_modes_convert_it_too(daemon, fixture, mode):
    def contents(tensors):
        return {name: [*about, digest] for name, (*about, _, digest) in tensors.items()}

    known = restore(daemon, fixture)
    daemon.start("--durability", mode)
    daemon.restart()
    assert contents(tensors_of(daemon)) == contents(known["tensors"])


@pytest.mark.parametrize("fixture", OLD)
def test_a_conversion_that_fails_leaves_the_old_folder(daemon, fixture):
    known = restore(daemon, fixture)
    obstacle = daemon.folder / "manifest.new"
    before = daemon.files()
    obstacle.mkdir()
    assert daemon.spawn() == ""
    assert str(obstacle) in daemon.process.communicate()[1]
    after, manifest = daemon.files(), daemon.folder / "manifest"
    assert after[manifest] == before[manifest] and before.keys() <= after.keys()
    obstacle.rmdir()
    daemon.start()
    assert_whole(daemon, known)


def test_the_first_folder_of_format_2_still_opens(daemon):
    shutil.copytree(HERE / "format-2", daemon.folder)
    daemon.start()
    listed, _ = daemon.everything()
    assert [(each["name"], each.get("metadata")) for each in listed] == [
        ("drawn", None),
        ("filled", None),
        ("noted", {"k": "é"}),
        ("table", None),
    ]
    drawn = np.float16([[-0.013176, -0.749], [9, 9], [1.21875, 1.7744]])
    assert daemon.array("drawn").tolist() == drawn.tolist()
    assert daemon.array("filled").tolist() == [[2.5] * 3] * 2
    assert daemon.array("noted").tolist() == [1, -2]
    assert daemon.array("table")[:, 0].tolist() == [1, 10, 0, 0, 0, 0, 0, 11]
    daemon.ask("GET /v1/tensors/table", If_Match='"4c87df4da735862b-6"')


def test_keyed_tables_and_parts_of_format_3_still_open(daemon):
    """Some are in the checkpoint. The log evicts, resizes, and removes a part."""
    known = restore(daemon, "format-3-tables")
    daemon.start()
    assert tensors_of(daemon) == known["tensors"]
    for name, digest in known["parts"].items():
        data = daemon.ask(f"GET /v1/tensors/{name}?format=raw").data
        assert hashlib.sha256(data).hexdigest()[:16] == digest, name
    look_up = daemon.ask("POST /v1/ops/IndexSelect?format=values", known["look_up"])
    assert look_up.json() == known["rows"]
