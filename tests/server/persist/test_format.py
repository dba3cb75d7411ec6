"""The files themselves. format-1 is never to be regenerated: every later version must open it."""

import json
import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import urllib3
from safetensors import safe_open

from support.daemon import daemon

SCATTERD = Path(os.environ["SCATTERD_BIN"])
REAL = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
NOTE = {"note": '"é"\n', "scatterd.format": "mine"}

TENSORS = {name: np.array([[0, 1, 2], [3, 4, 100]], name) for name in REAL} | {
    "bfloat16": np.array([[0, 1, 2], [3, 4, 100]], ml_dtypes.bfloat16),
    "bool": np.array([True, False]),
    "complex64": np.array([1 - 2j, 0.5 + 4j], "complex64"),
    "complex128": np.array([1 - 2j, 0.5 + 4j], "complex128"),
    "empty": np.zeros((0, 3), "int32"),
    "__metadata__": np.array(-1.5),
}


def assert_serves(folder, tensors):
    with daemon(SCATTERD, "--data-dir", str(folder)) as server:
        listed = urllib3.request("GET", f"{server.url}/v1/tensors").json()["tensors"]
        assert {each["name"] for each in listed} == set(tensors)
        for name, array in tensors.items():
            url = f"{server.url}/v1/tensors/{name}"
            meta = urllib3.request("GET", f"{url}?format=meta").json()
            assert (meta["dtype"], meta["shape"]) == (array.dtype.name, list(array.shape))
            assert meta.get("metadata") == (NOTE if name == "__metadata__" else None)
            assert urllib3.request("GET", f"{url}?format=raw").data == array.tobytes()


def test_format_1_still_opens(tmp_path):
    assert_serves(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"), TENSORS)


def test_the_safetensors_library_opens_what_is_written(tmp_path):
    tensors = TENSORS | {
        "Empty": np.ones((1,) * 8, "complex64"),
        "n" * 128: np.arange(1_000_003),
        "a..safetensors": np.array(1j),
    }
    with daemon(SCATTERD, "--data-dir", str(tmp_path)) as server:
        for name, array in tensors.items():
            body = {"dtype": array.dtype.name, "shape": array.shape, "fill": 0}
            body |= {"metadata": NOTE} if name == "__metadata__" else {}
            url = f"{server.url}/v1/tensors/{name}"
            assert urllib3.request("PUT", url, json=body).status == 201
            assert urllib3.request("PATCH", f"{url}?offset=0", body=array.tobytes()).status == 200

    files = [path.name for path in tmp_path.glob("tensors/*")]
    assert len({file.lower() for file in files}) == len(tensors)
    for file in files:
        name = file.rsplit(".", 2)[0]
        expected = tensors[name]
        with safe_open(tmp_path / "tensors" / file, "numpy") as opened:
            notes = opened.metadata()
            array = opened.get_tensor(name + "~" * (name == "__metadata__"))
        assert (notes["scatterd.format"], notes["scatterd.dtype"]) == ("1", expected.dtype.name)
        if name == "__metadata__":
            assert json.loads(notes["scatterd.metadata"]) == NOTE
        if np.iscomplexobj(expected):
            expected = np.stack([expected.real, expected.imag], axis=-1)
        np.testing.assert_array_equal(array, expected, strict=True)
    assert_serves(tmp_path, tensors)
