"""The Open Inference Protocol's bytes: what other clients send, and what none should."""

import gzip
import json
import zlib

import numpy as np
import pytest

INFER = "POST /v2/models/onnx.GatherElements/infer"
LENGTH = "Inference-Header-Content-Length"
DATA = {"name": "data", "datatype": "FP32", "shape": [2, 2], "data": [[1, 2], [3, 4]]}
INDICES = {"name": "indices", "datatype": "INT64", "shape": [1, 2], "data": [1, 0]}
BODY = json.dumps({"inputs": [INDICES, DATA]}).encode()
OUTPUT = {"name": "out", "datatype": "FP32", "shape": [1, 2], "data": [3, 2]}


def in_binary(size):
    return INDICES | {"data": None, "parameters": {"binary_data_size": size}}


def framed(request, tail):
    head = json.dumps(request).encode()
    return head + tail, {LENGTH: len(head)}


def test_nested_data_and_what_other_clients_add(http):
    extra = {"parameters": {"content_type": "np"}}
    request = {"model_name": "x", "inputs": [DATA | extra, INDICES], "outputs": []} | extra
    reply = http.expect(200, INFER, request)
    assert reply.headers["Content-Type"] == "application/json"
    assert LENGTH not in reply.headers
    assert reply.json == {
        "model_name": "onnx.GatherElements",
        "model_version": "1",
        "outputs": [OUTPUT],
    }


def test_binary_and_json_mix(http):
    request = {"inputs": [DATA, in_binary(16)], "parameters": {"binary_data_output": True}}
    indices = np.int64([1, 0]).tobytes()
    reply = http.expect(200, INFER, *framed(request, indices))
    length = int(reply.headers[LENGTH])
    assert json.loads(reply.body[:length])["outputs"][0]["parameters"] == {"binary_data_size": 8}
    assert reply.body[length:] == np.float32([3, 2]).tobytes()

    request["outputs"] = [{"name": "out", "parameters": {"binary_data": False}}]
    assert http.expect(200, INFER, *framed(request, indices)).json["outputs"] == [OUTPUT]


def test_complex_is_an_extension(http):
    data = DATA | {"datatype": "COMPLEX64", "data": [[1, -1], [2, -2], [3, -3], [4, -4]]}
    output = http.expect(200, INFER, {"inputs": [data, INDICES]}).json["outputs"][0]
    assert (output["datatype"], output["data"]) == ("COMPLEX64", [[3, -3], [2, -2]])


@pytest.mark.parametrize(
    ("changes", "tail", "message"),
    [
        ({"inputs": [DATA, in_binary(8)]}, bytes(8), "binary_data_size is 8, but INT64 of shape"),
        ({"inputs": [DATA, in_binary(16)]}, bytes(15), "only 15 bytes are left"),
        ({"inputs": [DATA, in_binary(16)]}, bytes(17), "1 bytes after the JSON"),
        ({"inputs": [DATA, in_binary(-16)]}, bytes(16), "binary_data_size is -16"),
        ({"inputs": [DATA, in_binary(16) | {"data": [1, 0]}]}, bytes(16), "but has both"),
        ({"inputs": [DATA, INDICES | {"data": None}]}, b"", "but has neither"),
        ({"inputs": [DATA, INDICES | {"shape": [2**62, 4]}]}, b"", "indices: "),
        ({"inputs": [DATA, INDICES | {"shape": [-1, 2]}]}, b"", "indices: shape"),
        ({"inputs": [DATA, INDICES | {"shape": [3]}]}, b"", "data has 2 elements"),
        ({"inputs": [DATA, INDICES, DATA]}, b"", "data is given twice"),
        ({"inputs": [DATA, 5]}, b"", "input: name is missing"),
        ({"inputs": {}}, b"", "inputs is an object, but must be an array"),
        ({"id": 5}, b"", "id is 5, but must be a string"),
        ({"input": []}, b"", 'did you mean "inputs"'),
        ({"parameters": []}, b"", "parameters is an array, but must be an object"),
        ({"parameters": {"idempotency_key": 1}}, b"", "idempotency_key is 1"),
        ({"parameters": {"idempotency_key": ""}}, b"", "must have 1 to 255"),
        ({"parameters": {"binary_data_output": "yes"}}, b"", "true or false"),
        ({"outputs": [{"name": "output"}]}, b"", 'unknown output "output"; did you mean "out"'),
        ({"outputs": [{"name": "out"}] * 2}, b"", "at most once"),
    ],
)
def test_malformed_requests(http, changes, tail, message):
    reply = http.expect(400, INFER, *framed({"inputs": [DATA, INDICES]} | changes, tail))
    assert message in reply.json["error"]


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("identity", BODY),
        ("GZIP", gzip.compress(BODY)),
        ("x-gzip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
        ("deflate", zlib.compress(BODY)),
        ("deflate", zlib.compress(BODY)[2:-4]),
    ],
    ids=["identity", "gzip", "two members", "zlib", "bare deflate"],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_request_codings(http, coding, body, chunked):
    reply = http.expect(
        200, INFER, [body[:5], body[5:]] if chunked else body, {"Content-Encoding": coding}
    )
    assert reply.json["outputs"] == [OUTPUT]


@pytest.mark.parametrize(
    ("coding", "body", "message"),
    [
        ("br", BODY, "only gzip and deflate"),
        ("gzip", BODY, "not valid gzip"),
        ("gzip", gzip.compress(BODY)[:-1], "it ends early"),
        ("gzip", gzip.compress(BODY)[:-8] + bytes(8), "incorrect data check"),
        ("gzip", gzip.compress(b""), "empty"),
        ("deflate", zlib.compress(BODY) + b"x", "bytes follow its end"),
    ],
    ids=["unknown", "plain", "short", "checksum", "empty", "long"],
)
def test_bad_request_codings(http, coding, body, message):
    status = 415 if coding == "br" else 400
    assert message in http.expect(status, INFER, body, {"Content-Encoding": coding}).json["error"]


def test_inflation_stops_at_the_body_limit(start):
    http = start("--max-body", "100K")
    headers = {"Content-Encoding": "gzip"}
    http.expect(200, INFER, gzip.compress(BODY.ljust(100 << 10)), headers)
    reply = http.expect(413, INFER, gzip.compress(BODY.ljust((100 << 10) + 1)), headers)
    assert "--max-body" in reply.json["error"]


def test_inflation_stops_at_the_memory_budget(start):
    http = start("--max-memory", "8M")
    body = gzip.compress(b'{"inputs": [{"data": [') + gzip.compress(b"0," * 2**19) * 4096
    http.expect(507, INFER, body, {"Content-Encoding": "gzip"})
    assert http.ask("GET /v1").json["memory"]["used"] < 2**20
    http.expect(200, INFER, gzip.compress(BODY), {"Content-Encoding": "gzip"})


ENDLESS = {
    "spaces": (b"", b" "),
    "zeros": (b"", b"\0"),
    "string": (b'{"id": "', b"a"),
    "number": (b'{"id": 1', b"0"),
    "array": (b'{"x": [', b"0,"),
    "nesting": (b'{"inputs": [{"data": ', b"["),
    "UTF-16": (b"\xff\xfe", b" \0"),
    "trailer": (BODY, b"\n"),
}


@pytest.mark.parametrize("headers", [{}, {LENGTH: 2**29}], ids=["JSON", "framed"])
def test_inflation_stops_at_the_envelope_limit(start, headers):
    http = start("--max-memory", "8M")
    for kind, (head, filler) in ENDLESS.items():
        body = gzip.compress(head) + gzip.compress(filler * 2**20) * 512
        assert http.ask(INFER, body, headers | {"Content-Encoding": "gzip"}).status == 413, kind


@pytest.mark.parametrize("is_binary", [False, True])
def test_inflated_tensors_are_no_part_of_the_envelope(http, is_binary):
    count = 2**19
    data = {"name": "data", "datatype": "UINT8", "shape": [count, 2]}
    if is_binary:
        data["parameters"] = {"binary_data_size": 2 * count}
        body, headers = framed({"inputs": [INDICES, data]}, b" " * 2 * count)
    else:
        data["data"] = [32] * 2 * count
        body, headers = json.dumps({"inputs": [INDICES, data]}).encode(), {}
    reply = http.expect(200, INFER, gzip.compress(body), headers | {"Content-Encoding": "gzip"})
    assert reply.json["outputs"][0]["data"] == [32, 32]


def test_a_repeat_may_be_compressed_anew(http):
    for mtime in (1, 2):
        headers = {"Content-Encoding": "gzip", "Idempotency-Key": "compressed anew"}
        reply = http.expect(200, INFER, gzip.compress(BODY, mtime=mtime), headers)
    assert reply.headers["Idempotent-Replayed"] == "true"


@pytest.mark.parametrize(
    ("accepted", "coding"),
    [
        ("gzip, deflate, br", "gzip"),
        ("br,DEFLATE", "deflate"),
        ("gzip;q=0.2, deflate ; q=0.9", "deflate"),
        ("gzip;q=0", None),
        ("identity, gzip;q=0.5", None),
        ("zstd", None),
        ("", None),
    ],
)
def test_reply_codings(http, accepted, coding):
    reply = http.expect(200, INFER, BODY, {"Accept-Encoding": accepted})
    assert reply.headers["Content-Encoding"] == coding
    inflate = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[coding]
    assert json.loads(inflate(reply.body))["outputs"] == [OUTPUT]
