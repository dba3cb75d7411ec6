"""Runs the commands of the Compose file and of the Kubernetes pods, as plain processes.

Only what a container would bring is replaced: its paths, its address and those of the others.
"""

import os
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

import scatterd
from support.daemon import serve

DEPLOY = Path(__file__).parents[2] / "deploy"
PROGRAMS = Path(os.environ["SCATTERD_BIN"]).parent
TOKEN = "a-token-for-this-test"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{PROGRAMS}:{os.environ['PATH']}")
    (tmp_path / "token").write_text(TOKEN)
    paths = {"/etc/scatterd": str(tmp_path), "/dev/shm/": f"{tmp_path}/shm-"}

    def start(name, command, variables, addresses):
        image = {"SCATTERD_LISTEN": "127.0.0.1:0", "SCATTERD_DATA_DIR": tmp_path / name}
        script = tmp_path / f"{name}.sh"  # since a token does not go into arguments
        words = [f"{key}={value}" for key, value in (image | variables).items()]
        text = f"export {shlex.join(words)}; exec {shlex.join(command)}"
        for inside, here in (paths | addresses).items():
            text = text.replace(inside, here)
        script.write_text(text)
        return scatterd.Client(stack.enter_context(serve("sh", script)).url, token=TOKEN)

    with ExitStack() as stack:
        yield start


def assert_follows(follower, leader, value):
    leader.put("t", [value])
    follower.min_position = leader.position
    assert follower.get("t").tolist() == [value]
    assert follower.info()["role"] == "follower"


def test_compose(run):
    text = (DEPLOY / "compose.yaml").read_text()
    text = re.sub(r"\$\{\w+:-(\w+)\}", r"\1", re.sub(r"\$\{SCATTERD_TOKEN:.*?\}", TOKEN, text))
    clients, addresses = {}, {}
    for name, service in yaml.safe_load(text.replace("$$", "$"))["services"].items():
        command = service.get("entrypoint", ["scatterd"])
        clients[name] = run(name, command, service["environment"], addresses)
        addresses[f"http://{name}:8470"] = clients[name].url
    assert_follows(clients["follower"], clients["scatterd"], 1)
    assert clients["scatterd"].set_standby("follower")["standby"]["name"] == "follower"
    assert_follows(clients["follower"], clients["scatterd"], 2)


def test_kubernetes(run):
    def container_of(workload):
        return workload["spec"]["template"]["spec"]["containers"][0]

    headless, shards, _ = yaml.safe_load_all((DEPLOY / "kubernetes/shards.yaml").read_text())
    items = yaml.safe_load((DEPLOY / "kubernetes/followers.yaml").read_text())["items"]
    assert len(items) == 2 * shards["spec"]["replicas"]
    for shard, (service, followers) in enumerate(zip(items[::2], items[1::2], strict=True)):
        labels = followers["spec"]["template"]["metadata"]["labels"]
        assert service["metadata"]["name"] == f"scatterd-lookups-{shard}"
        assert service["spec"]["selector"] == labels

        pod = f"{shards['metadata']['name']}-{shard}"
        leader = run(pod, ["scatterd", *container_of(shards)["args"]], {}, {})
        addresses = {f"http://{pod}.{headless['metadata']['name']}:8470": leader.url}
        arguments = container_of(followers)["args"]
        arguments = [each.replace("$(SHARD)", labels["scatterd/shard"]) for each in arguments]
        assert f"--follow={next(iter(addresses))}" in arguments
        assert_follows(run(f"copy-{shard}", ["scatterd", *arguments], {}, addresses), leader, shard)
