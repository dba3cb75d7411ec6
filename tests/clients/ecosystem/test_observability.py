"""/metrics, the request log, X-Request-Id and Server-Timing."""

import json
import re
import shutil
import subprocess
import sys
import time
from http.client import HTTPResponse
from pathlib import Path

import numpy as np
import pytest
from rig import PLUGINS, PROGRAM

CALL = {"self": np.float32([0, 0]), "dim": 0, "index": np.int64([1]), "src": 1}
LARGE_CALL = CALL | {"index": {"dtype": "int32", "shape": [2**22], "fill": 1}, "reduce": "add"}


def scrape(http):
    lines = http.expect(200, "GET /metrics").body.decode().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("scatterd_"): float(value) for name, value in pairs}


def send_line(http, line):
    """For a request line that http.client would refuse to send."""
    http.send(line + b" HTTP/1.1\r\nHost: localhost\r\n\r\n")
    with HTTPResponse(http.sock) as reply:
        reply.begin()
        reply.read()


def timing_of(reply):
    pattern = r"decode;dur=(\d+\.\d{3}), queue;dur=(\d+\.\d{3}), kernel;dur=(\d+\.\d{3})"
    return [float(part) for part in re.fullmatch(pattern, reply.headers["Server-Timing"]).groups()]


def test_promtool_accepts_the_metrics(start, tmp_path):
    promtool = shutil.which("promtool") or shutil.which(
        "promtool", path=Path(sys.executable).parent
    )
    if not promtool:
        pytest.skip("there is no promtool; tests/run.sh fetches one")
    http = start("--data-dir", tmp_path)
    for line in ("POST /v1/ops/Scatter", "POST /v1/ops/Gather", "POST /v1/snapshot", "GET /no"):
        http.ask(line, CALL)
    reply = http.expect(200, "GET /metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    checked = subprocess.run([promtool, "check", "metrics"], input=reply.body, capture_output=True)
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, b"", b"")


def test_requests_are_counted_by_route_and_operator(start):
    http = start("--plugin-dir", PLUGINS)
    http.expect(200, "POST /v1/ops/scatter", LARGE_CALL)
    http.expect(400, "POST /v1/ops/Scatter", CALL | {"dim": 1})
    executor = http.expect(201, "POST /v1/ops/Scatter/workspace-size", CALL).json["executor"]
    http.expect(200, f"POST /v1/executors/{executor}/execute")
    http.expect(201, "PUT /v1/tensors/x?dtype=int8&shape=5", bytes(5))
    http.expect(200, "POST /v2/models/less/infer", {"parameters": {"x1": "x", "x2": "x"}})

    seen = scrape(http)
    route = 'method="POST",route="/v1/ops/{op}"'
    assert seen[f'requests_total{{{route},status="200"}}'] == 1
    assert seen[f'requests_total{{{route},status="400"}}'] == 1
    assert seen['request_received_bytes_total{method="PUT",route="/v1/tensors/{name}"}'] == 5
    assert {name: count for name, count in seen.items() if name.startswith("op_calls")} == {
        'op_calls_total{op="Scatter",status="200"}': 2,
        'op_calls_total{op="Scatter",status="400"}': 1,
        'op_calls_total{op="Less",status="200"}': 1,
    }
    for family, labels, count in (("request", route, 2), ("op", 'op="Scatter"', 3)):
        name = f"{family}_duration_seconds"
        buckets = [n for key, n in seen.items() if key.startswith(f"{name}_bucket{{{labels},")]
        assert buckets == sorted(buckets)
        assert buckets[0] < buckets[-1] == seen[f"{name}_count{{{labels}}}"] == count
    kernel = seen['op_kernel_seconds_total{op="Scatter"}']
    assert 0 < kernel < seen['op_duration_seconds_sum{op="Scatter"}']
    assert seen["kernels_total"] == 3


def test_gauges_follow_the_state(start, tmp_path):
    http = start("--data-dir", tmp_path, "--max-memory", "64M")
    http.expect(201, "PUT /v1/tensors/x?dtype=int8&shape=1000", bytes(1000))
    http.expect(201, "POST /v1/ops/Scatter/workspace-size", CALL)
    http.expect(201, "POST /v1/streams")
    expected = {
        **dict.fromkeys(["tensors", "executors", "streams", "snapshot_stale"], 1),
        "tensor_bytes": 1000,
        "memory_limit_bytes": 2**26,
        "workers": 2,
        "queue_depth": 0,
    }
    seen = scrape(http)
    assert {name: seen[name] for name in expected} == expected
    assert seen["memory_used_bytes"] >= 1000

    http.expect(200, "POST /v1/snapshot")
    seen = scrape(http)
    assert (seen["snapshots_total"], seen["snapshot_stale"]) == (1, 0)
    time.sleep(0.01)  # the age is in whole milliseconds
    assert 0 <= seen["snapshot_age_seconds"] < scrape(http)["snapshot_age_seconds"]


def test_clients_cannot_add_series(start):
    def traffic(word):
        for line in ("GET /{}", "GET /v1/tensors/{}", "POST /v1/ops/{}", "GET /v2/models/{}"):
            http.ask(line.format(word))
        http.ask(f"{word.upper()} /v1")
        scrape(http)
        return set(scrape(http))

    http = start()
    assert traffic("first") == traffic("second")


def test_metrics_need_the_token(start, tmp_path):
    (tmp_path / "token").write_text("sesame")
    http = start("--token-file", tmp_path / "token")
    http.expect(401, "GET /metrics")
    http.expect(200, "GET /metrics", headers={"Authorization": "Bearer sesame"})


def test_a_full_daemon_still_shows_its_state(start):
    http = start("--max-memory", "1M")
    for path, methods in http.ask("GET /v1/openapi.json").json["paths"].items():
        for method in methods.keys() - {"parameters"}:
            http.ask(f"{method.upper()} {path}")
    for size in (2**power for power in range(20, 10, -1)):
        http.ask(f"PUT /v1/tensors/t{size}", {"dtype": "int8", "shape": [size], "fill": 1})
    assert scrape(http)["memory_used_bytes"] > 0.9 * 2**20


def test_server_timing(http):
    decode, _, kernel = timing_of(http.expect(200, "POST /v1/ops/Scatter", LARGE_CALL))
    assert decode > 0
    assert kernel > 0
    plan = http.expect(201, "POST /v1/ops/Scatter/workspace-size", LARGE_CALL)
    assert timing_of(plan)[0] > 0 == timing_of(plan)[2]
    decode, queue, kernel = timing_of(
        http.expect(200, f"POST /v1/executors/{plan.json['executor']}/execute")
    )
    assert (decode, queue > 0, kernel > 0) == (0, True, True)
    assert timing_of(http.expect(400, "POST /v2/models/Scatter/infer", {}))[2] == 0
    assert "Server-Timing" not in http.ask("GET /healthz").headers


def test_request_ids(http):
    def id_for(given):
        return http.ask("GET /nowhere", headers={"X-Request-Id": given}).headers["X-Request-Id"]

    assert id_for("Root=1-5f84c7a7:x") == "Root=1-5f84c7a7:x"
    assert id_for("x" * 128) == "x" * 128
    made = [id_for(given) for given in ("", "x" * 129, 'a" status=200', "\xe9")]
    assert len(set(made)) == len(made)
    assert all(re.fullmatch(r"[0-9a-f]{8}-\d+", each) for each in made)


def logged(start, capfd, *flags):
    """The log of a call, a refusal, and a request whose text is meant to pass for the log's own."""
    http = start(*flags)
    http.ask("POST /v1/ops/Scatter?format=raw", CALL, {"X-Request-Id": "one"})
    http.ask("POST /v1/ops/Scatter", {'\n"\\\u2028': 1}, {"Authorization": "Bearer sesame"})
    http.ask("GET /healthz?" + "x" * 5000)
    send_line(http, b'G"T /"\\\x1b\xff')
    http.ask("GET /healthz")
    log = capfd.readouterr().err
    assert log.isascii()
    assert "sesame" not in log
    return [line for line in log.splitlines() if not re.search('"/healthz"', line)]


def test_nothing_is_logged_unless_asked(start, capfd):
    assert logged(start, capfd) == []


def test_the_log_as_text(start, capfd):
    call, refusal, long, hostile = logged(start, capfd, "--log-requests")
    assert re.fullmatch(
        r'\d{4}-\d\d-\d\dT[\d:.]{12}Z info: request id="one" method="POST" '
        r'path="/v1/ops/Scatter\?format=raw" status=200 received=\d+ ms=[\d.]+ op="Scatter" '
        r"decode_ms=[\d.]+ queue_ms=[\d.]+ kernel_ms=[\d.]+ "
        r'client="127\.0\.0\.1:\d+"',
        call,
    )
    assert " status=400 " in refusal
    assert r'error="unknown field \"' in refusal
    assert 'xxx..." status=400' in long
    assert r'method="G\"T" path="/\"\\\x1b\xff" status=404' in hostile


def test_the_log_as_json(start, capfd):
    flags = ("--log-requests", "--log-format", "json", "--log-level", "info")
    ready, call, refusal, long, hostile = map(json.loads, logged(start, capfd, *flags))
    assert (ready["level"], "is ready" in ready["message"]) == ("info", True)
    assert (call["id"], call["status"], call["op"]) == ("one", 200, "Scatter")
    assert call["ms"] >= call["kernel_ms"]
    assert refusal["error"].startswith("unknown field")
    assert len(long["path"]) < 600
    assert (hostile["method"], hostile["path"]) == ('G"T', r'/"\\x1b\xff')


def test_an_unknown_log_format_stops_the_start():
    command = [PROGRAM, "--listen", "127.0.0.1:0", "--log-format", "xml"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode != 0
    assert "must be text or json" in ended.stderr
