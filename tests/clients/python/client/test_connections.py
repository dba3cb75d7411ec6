import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rig import PROGRAM, assert_same, refused

import scatterd
from support.daemon import daemon


def test_the_environment_gives_the_url_and_the_token(new_node, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("a-long-enough-secret\n")
    monkeypatch.setenv("SCATTERD_URL", new_node("--token-file", tmp_path / "token").url)
    with refused("token", status=401, code=361001, in_doubt=False):
        scatterd.Client().put("x", [1])
    monkeypatch.setenv("SCATTERD_TOKEN", "a-long-enough-secret\r\n")
    client = scatterd.Client()
    assert_same(client.put("x", [1]).numpy(), [1])
    assert "secret" not in repr(client) + repr(client.tensor("x"))
    with refused("token", status=401):
        scatterd.Client(token="another").info()


def test_the_default_url():
    assert scatterd.Client().url == "http://127.0.0.1:8470"


def test_tls(tmp_path, monkeypatch, rng):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    with daemon(PROGRAM, "--tls-cert", certificate, "--tls-key", key) as server:
        with refused("cannot trust .* SCATTERD_CA_FILE"):
            scatterd.Client(server.url).info()
        with refused("cannot trust .*mismatch"):
            scatterd.Client(
                server.url.replace("127.0.0.1", "localhost"), ca_file=certificate
            ).info()
        with refused("cannot use", field="ca_file"):
            scatterd.Client(server.url, ca_file=tmp_path / "absent")
        monkeypatch.setenv("SCATTERD_CA_FILE", str(certificate))
        client = scatterd.Client(server.url)
        monkeypatch.delenv("SCATTERD_CA_FILE")
        array = rng.random(400_000)
        assert_same(pickle.loads(pickle.dumps(client.put("x", array))).numpy(), array)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"])
def test_a_malformed_url(url):
    with refused("must be http://HOST:PORT", field="url"):
        scatterd.Client(url)


def test_a_url_may_end_in_a_slash(url):
    assert scatterd.Client(url + "/").ready()


def test_no_daemon(tmp_path):
    client = scatterd.Client(f"unix:{tmp_path}/absent", retries=0)
    assert not client.healthy()
    with refused("no answer came from unix:.*absent", status=None, code=361001, in_doubt=False):
        client.put("x", [1])


def count(counter, cell):
    for expected in range(1, 41):
        counter.client.scatter(counter, 0, [cell, 4], 1, "add", inplace=True)
        assert counter.client.gather(counter, 0, [cell]) == expected


def test_threads_share_a_client(client):
    counter = client.fill("counter", 5, "int64")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, [counter] * 4, range(4)))
    assert_same(counter.numpy(), [40, 40, 40, 40, 160])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_share_a_client(client, method):
    counter = client.fill("counter", 5, "int64")  # which leaves a connection open
    context = multiprocessing.get_context(method)
    children = [context.Process(target=count, args=(counter, cell)) for cell in range(2)]
    for child in children:
        child.start()
    count(counter, 2)
    for child in children:
        child.join()
        assert child.exitcode == 0
    assert_same(counter.numpy(), [40, 40, 40, 0, 120])


def test_a_connection_is_reused(new_node, new_proxy):
    proxy = new_proxy(new_node())
    accepted = []
    proxy.verify_request = lambda *peer: not accepted.append(peer)
    client = scatterd.Client(proxy.url)
    client.put("x", np.zeros(100_000)).numpy()
    client.delete("absent", missing_ok=True)
    client.delete("x")
    assert len(accepted) == 1


def test_an_error_can_be_pickled(client):
    with refused("index") as caught:
        client.gather([1], 0, [1])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), vars(copy)) == (str(caught.value), vars(caught.value))


def test_the_optional_packages_are_optional(url):
    script = f"""
import sys
sys.modules.update(ml_dtypes=None, torch=None, ray=None)
import pytest, scatterd
client = scatterd.Client({url!r})
assert client.gather([1.5], 0, [0]) == 1.5
with pytest.raises(scatterd.Error, match="pip install ml_dtypes"):
    client.run("GatherNd", dict(dtype="bfloat16", data=[1]), [0])
with pytest.raises(ImportError, match="pip install"):
    import scatterd.ray
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_ipv6_address_without_a_port(monkeypatch):
    tried = []

    def refuse(host, port, *_):
        tried.append((host, port))
        raise ConnectionRefusedError

    monkeypatch.setattr("socket.getaddrinfo", refuse)
    for url in "http://[::1]", "https://[::1]/", "http://[::1]:81":
        assert not scatterd.Client(url).healthy()
    assert tried == [("::1", 80), ("::1", 443), ("::1", 81)]
