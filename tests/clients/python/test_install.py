"""Installs the package as users do, without the network, and runs an example on it."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from rig import EXAMPLES, ROOT

import scatterd

OFFLINE = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]


def pip(command, *arguments):
    subprocess.run([sys.executable, "-m", "pip", command, *OFFLINE, *arguments], check=True)


@pytest.fixture
def source(tmp_path):
    """A copy, since a build writes beside the sources."""
    ignore = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "clients/python", tmp_path / "source/clients/python", ignore=ignore)
    return tmp_path / "source"


def check_installation(folder, url):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder), "SCATTERD_URL": url}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    assert python("-c", "import scatterd; print(scatterd.__file__)").startswith(str(folder))
    assert python(EXAMPLES / "graph.py").startswith("[[2.0, 3.0]")
    assert (folder / "scatterd/py.typed").exists()
    [metadata] = folder.glob("scatterd-*.dist-info/METADATA")
    assert "Provides-Extra: ray" in metadata.read_text()


def test_a_wheel(source, tmp_path, url):
    pip("wheel", "--wheel-dir", tmp_path, source / "clients/python")
    [wheel] = tmp_path.glob("scatterd-*-py3-none-any.whl")
    pip("install", "--target", tmp_path / "installed", wheel)
    check_installation(tmp_path / "installed", url)


def test_a_git_url(source, tmp_path, url, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in "init --quiet", "add .", "commit --quiet --message=test":
        subprocess.run([*git, *command.split()], check=True)
    address = f"git+{source.as_uri()}#subdirectory=clients/python"
    pip("install", "--target", tmp_path / "installed", address)
    check_installation(tmp_path / "installed", url)


def test_the_two_packages_require_each_others_version():
    pure, native = (
        (ROOT / "clients" / name / "pyproject.toml").read_text()
        for name in ("python", "python-native")
    )
    version = scatterd.__version__
    assert set(re.findall(r'"scatterd-native([^"]*)"', pure)) == {f"=={version}"}
    assert f'\nversion = "{version}"\ndependencies = ["scatterd=={version}"]' in native
