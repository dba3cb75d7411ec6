"""Requests made from the OpenAPI document, and the daemon's replies held to it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import schemathesis
from rig import ROOT
from schemathesis.specs.openapi import checks as openapi_checks
from schemathesis_hooks import MAX_MEMORY

CHECKS = [
    openapi_checks.status_code_conformance,
    openapi_checks.content_type_conformance,
    openapi_checks.response_headers_conformance,
    openapi_checks.response_schema_conformance,
]
MEDIA_TYPES = {dict: "application/json", bytes: "application/octet-stream"}


def test_the_served_document_is_the_file(http):
    served = http.expect(200, "GET /v1/openapi.json").body
    assert served == (ROOT / "proto/openapi.json").read_bytes()
    schemathesis.openapi.from_dict(json.loads(served)).validate()


def test_generated_requests(start, tmp_path):
    http = start("--max-memory", MAX_MEMORY, "--data-dir", tmp_path / "data")
    http.expect(201, "PUT /v1/tensors/x", {"dtype": "float32", "data": [[1, 2], [3, 4]]})
    checks = ["no_server_error", *(check.__name__ for check in CHECKS)]
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run"),
        f"http://{http.host}:{http.port}/v1/openapi.json",
        *("--checks", ",".join(checks), "--phases", "examples,fuzzing", "--no-color"),
        *("--seed", os.environ.get("SCHEMATHESIS_SEED", "1"), "--generation-database", "none"),
        *("--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "10")),
        *("--exclude-operation-id", "setStandby"),  # after which every write would get 503
        *("--suppress-health-check", "all", "--request-timeout", "120"),
    ]
    hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py"))}
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | hooks, capture_output=True, text=True
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0


def test_each_operation_succeeds_as_described(start, tmp_path):
    """Generated requests seldom name a live executor or stream, so these are written out."""
    http = start("--data-dir", tmp_path)
    url = f"http://{http.host}:{http.port}"
    schema = schemathesis.openapi.from_dict(http.ask("GET /v1/openapi.json").json)
    names = {"name": "x", "op": "Scatter", "version": "1"}
    unseen = {
        (method, path) for path in schema for method in schema[path] if method != "parameters"
    }

    def check(method, path, body=None, headers=None, **query):
        operation = schema[path][method]
        case = operation.Case(
            path_parameters={key: value for key, value in names.items() if f"{{{key}}}" in path},
            query=query,
            headers=headers,
            **({} if body is None else {"body": body, "media_type": MEDIA_TYPES[type(body)]}),
        )
        response = case.call(base_url=url)
        assert response.status_code < 400, response.text
        case.validate_response(response, checks=CHECKS)
        unseen.discard((method, path))
        return response

    tensor = {"dtype": "complex64", "shape": [2], "fill": "NaN", "metadata": {"a": "b"}}
    call = {"self": "x", "dim": 0, "index": {"dtype": "int64", "data": [1]}, "src": 1}
    check("post", "/v1/tensors", tensor)
    for _ in range(2):
        check("put", "/v1/tensors/{name}", tensor)
    etag = check("patch", "/v1/tensors/{name}", np.float32(1).tobytes()).headers["etag"][0]
    check("get", "/v1/tensors/{name}", headers={"If-None-Match": etag})
    check("get", "/v1/tensors/{name}", headers={"Range": "bytes=1-2"}, format="raw")
    for form in ("base64", "values", "meta", "npy", "raw"):
        check("get", "/v1/tensors/{name}", format=form)
        check("post", "/v1/ops/{op}", call, format=form)
    for form in ("base64", "values", "meta", "raw"):
        check("post", "/v1/batch", {"calls": [call | {"op": "Scatter"}]}, format=form)
    check("post", "/v1/batch", {"calls": [call | {"op": "Scatter", "out": "z"}]})
    check("post", "/v1/batch", {"calls": [{"rename": "x", "to": "x"}, {"delete": "z"}]})
    check("get", "/v1/tensors", limit=1)
    check("post", "/v1/tensors/{name}/resize", {"rows": 3, "fill": [1, 2]})
    check("post", "/v1/tensors/{name}/rename", {"to": "x"})

    names["id"] = check("post", "/v1/streams").json()["stream"]
    check("post", "/v1/ops/{op}", call | {"inplace": True, "stream": names["id"]})
    check("post", "/v1/streams/{id}/synchronize")
    for method in ("get", "delete"):
        check(method, "/v1/streams/{id}")
    plan = check("post", "/v1/ops/{op}/workspace-size", call | {"repeatable": True})
    names["id"] = plan.json()["executor"]
    check("post", "/v1/executors/{id}/execute")
    for method in ("get", "delete"):
        check(method, "/v1/executors/{id}")

    http.expect(201, "PUT /v1/tensors/i", call["index"])
    stored = call | {"index": "i"}
    check("post", "/v2/models/{op}/infer", {"id": "a", "parameters": stored})
    check("post", "/v2/models/{op}/infer", {"parameters": stored | {"binary_data_output": True}})
    writes = {"parameters": stored | {"out": "y", "idempotency_key": "k"}}
    check("post", "/v2/models/{op}/versions/{version}/infer", writes)
    check("post", "/v2/repository/index", {"ready": True})
    keyed = {"dtype": "float32", "shape": [0, 2], "fill": 1, "keyed": {"max_rows": 9, "admit": 0.5}}
    check("put", "/v1/tensors/{name}", keyed)
    check("post", "/v1/import", http.expect(200, "GET /v1/export").body, prefix="copy.")
    check("post", "/v1/snapshot")
    check("delete", "/v1/tensors/{name}")
    check("post", "/v1/promote")
    for name in ("b", None):
        check("put", "/v1/standby", {"name": name})
    check("post", "/v1/log", follower="1" * 16, history="0" * 16, phase="copying")
    names["name"] = "manifest"
    for method, path in sorted(unseen):
        assert method == "get"
        check(method, path)
