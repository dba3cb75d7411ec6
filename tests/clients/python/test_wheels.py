"""Builds the wheels from their source archives, and uses them from a new environment."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest
from rig import EXAMPLES, ROOT

from support.daemon import clean_environment

ON_EVERY_LINUX = re.compile(r"lib(c|m|dl|pthread|resolv|rt|z|gcc_s)\.so|ld-linux|linux-vdso")
PROGRAM = """
import subprocess, sys
import numpy as np
import scatterd, scatterd.local

assert scatterd.__file__.startswith(sys.prefix)
print(scatterd.local.scatter(np.zeros(3), 0, [2, 2], [1, 2], reduce="add"))
with scatterd.serve() as client:
    client.put("from-the-wheel", [1, 2])
    subprocess.run([f"{sys.prefix}/bin/scatterctl", "--url", client.url, "ls"], check=True)
"""
PYG_PROGRAM = """
import torch
vars(torch.jit).setdefault("script", lambda function: function)  # see docs/pytorch.md
from torch_geometric.nn import GCN
import scatterd

model, x, edges = GCN(4, 8, 2), torch.randn(9, 4), torch.randint(9, (2, 30))
before = model(x, edges)
scatterd.pyg.accelerate(model)
with torch.profiler.profile() as profile:
    after = model(x, edges)
print(after.allclose(before, atol=1e-6), "scatterd::propagate" in profile.key_averages().table())
"""


def run(*command, folder=None, **settings):
    environment = clean_environment() | {"PYTHONPATH": ""} | settings
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run(ROOT / "deploy/wheels.sh", "made here", folder=folder)
    return sorted((folder / "made here").iterdir())


@pytest.fixture(scope="module")
def venv(wheels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", *wheels)
    return folder


def test_two_wheels_serve_every_python(wheels):
    pure, native = (wheel.name for wheel in wheels)
    assert re.fullmatch(r"scatterd-[\d.]+-py3-none-any\.whl", pure)
    assert re.fullmatch(r"scatterd_native-[\d.]+-cp310-abi3-manylinux.*\.whl", native)


def test_local_and_serve_need_nothing_on_the_path(venv):
    printed = run(venv / "bin/python", "-c", PROGRAM, folder=venv, PATH=os.devnull)
    assert printed.startswith("[0. 0. 3.]")
    assert "from-the-wheel" in printed
    assert run(venv / "bin/scatterd", "--version").startswith("scatterd ")


def test_every_library_comes_with_the_wheel(venv):
    [package] = venv.glob("lib/*/site-packages/scatterd_native")
    for binary in "bin/scatterd", "bin/scatterctl", "binding.abi3.so":
        lines = run("ldd", package / binary).splitlines()
        outside = [line for line in lines if str(venv) not in line]
        assert len(outside) < len(lines)
        assert [line for line in outside if not ON_EVERY_LINUX.search(line)] == []


def test_every_bundled_library_has_its_licence(venv):
    [libraries] = venv.glob("lib/*/site-packages/scatterd_native.libs")
    [licences] = libraries.parent.glob("scatterd_native-*.dist-info/licenses")
    listed = [line.split() for line in (licences / "BUNDLED").read_text().splitlines()]
    assert {name for name, *_ in listed} == {library.name for library in libraries.iterdir()}
    for _, package, _ in listed:
        text = (licences / package / "copyright").read_text()
        assert "copyright" in text.lower()
        for common in re.findall(r"/usr/share/(common-licenses/[\w.-]*\w)", text):
            assert (licences / common).is_file()


@pytest.fixture(scope="module")
def beside_torch(wheels, tmp_path_factory):
    """Runs a program outside the checkout, with the wheels and this environment's PyTorch."""
    folder = tmp_path_factory.mktemp("beside-torch")
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, *wheels)
    return partial(
        run, sys.executable, folder=folder, PYTHONPATH=str(folder), GLOO_SOCKET_IFNAME="lo"
    )


def test_a_dlrm_trains_on_two_ranks_and_resumes_to_the_same_losses(beside_torch, tmp_path):
    lines = beside_torch(shutil.copy(EXAMPLES / "dlrm.py", tmp_path)).splitlines()
    first, *_, last = (float(line.split()[-1]) for line in lines)
    assert len(lines) == 5 and lines[1:3] == lines[3:]
    assert last < first / 10


def test_one_line_sends_a_pyg_model_through_our_operators(beside_torch):
    assert beside_torch("-c", PYG_PROGRAM) == "True True\n"
