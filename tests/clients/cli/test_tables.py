"""Keyed tables and parts, from the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support.daemon import daemon

TABLE = {"dtype": "float32", "shape": [0, 2], "fill": 1, "keyed": {"max_rows": 50}}


@pytest.fixture(autouse=True)
def table(ctl):
    Path("table.json").write_text(json.dumps(TABLE))
    ctl("put", "t", "table.json")
    ctl("run", "SparseAdagrad", "table=t", "index=[-1, 9]", "grad=[[2, 0], [0, 3]]", "lr=1")


def test_info_shows_parts_rows_and_the_limit(ctl):
    said = ctl.json("info", "t")
    assert (said["parts"], said["shape"]) == (["ids", "adagrad"], [2, 2])
    words = " ".join(ctl("info", "t").out.split())
    assert all(part in words for part in ("adagrad", "present_rows 2", "max_rows 50")), words


def test_rows_are_found_and_removed(ctl):
    ctl("run", "RemoveRows", "table=t", "index=[9]")
    ctl("run", "Contains", "table=t", "index=[9, -1]", "-o", "found.npy")
    assert np.load("found.npy").tolist() == [False, True]


@pytest.mark.parametrize("way", [[], ["--one-by-one"]])
def test_an_import_brings_the_parts(ctl, way):
    ctl("export", "t.safetensors", "--prefix=t")
    assert "imported 1 tensor," in ctl("import", "t.safetensors", "--prefix=copy.", *way).out
    assert ctl.json("info", "copy.t")["keyed"] == ctl.json("info", "t")["keyed"]
    for part in "", ":ids", ":adagrad", ":last_write":
        ctl("compare", f"t{part}", f"copy.t{part}")


def test_what_does_not_fit_at_once_goes_one_by_one(ctl, daemon_program):
    arrays = {name: np.arange(1 << 20) for name in "abc"}
    safetensors.numpy.save_file(arrays, "all.safetensors")
    with daemon(daemon_program, "--max-memory=40M") as small:
        ctl("-u", small.url, "import", "all.safetensors")
        assert "--one-by-one" in ctl("-u", small.url, "import", "all.safetensors", status=3).err
        ctl("-u", small.url, "import", "all.safetensors", "--one-by-one")
