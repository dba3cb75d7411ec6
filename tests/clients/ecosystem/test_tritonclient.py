"""The Open Inference Protocol, through NVIDIA's unmodified client."""

import json
import runpy
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from geventhttpclient.response import HTTPConnectionClosed
from google.protobuf.json_format import MessageToDict, ParseDict
from rig import DTYPES, PLUGINS, assert_same, random_array
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

f32, i64 = np.float32, np.int64
both_modes = pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])
SMALL = {"self": f32([0, 0, 0]), "index": i64([2, 0, 2]), "src": f32([1, 2, 3])}


@pytest.fixture
def connect(cleanup):
    return lambda address: cleanup.enter_context(triton.InferenceServerClient(address))


@pytest.fixture
def server(connect, url):
    return connect(url.removeprefix("http://"))


def infer(server, model, arrays, binary=True, **options):
    inputs = [
        triton.InferInput(
            name, list(array.shape), np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array, binary)
        for name, array in arrays.items()
    ]
    options.setdefault("outputs", [triton.InferRequestedOutput("out", binary)])
    return server.infer(model, inputs, **options)


def add_in_place(server, parameters, **options):
    parameters = {
        "self": "table",
        "dim": 0,
        "src": 1,
        "reduce": "add",
        "inplace": True,
    } | parameters
    return infer(server, "Scatter", {"index": i64([1])}, parameters=parameters, **options)


@contextmanager
def refused(status, match):
    with pytest.raises(InferenceServerException, match=match) as caught:
        yield
    assert caught.value.status() == str(status)


def test_health_and_server_metadata(server, http):
    assert server.is_server_live()
    assert server.is_server_ready()
    about = server.get_server_metadata()
    assert (about["name"], about["version"]) == ("scatterd", http.ask("GET /v1").json["version"])
    assert "binary_tensor_data" in about["extensions"]


def test_every_operator_is_a_model(server, http):
    for op in http.ask("GET /v1/ops").json["ops"]:
        lists = [attr for attr in op["attributes"] if attr["type"] == "int_list"]
        for version in ("", "1"):
            assert server.is_model_ready(op["name"], version)
            model = server.get_model_metadata(op["name"], version)
            assert (model["name"], model["versions"]) == (op["name"], ["1"])
            assert [t["name"] for t in model["inputs"]] == [t["name"] for t in op["inputs"] + lists]
            assert [t["name"] for t in model["outputs"]] == ["out"]
    assert server.get_model_metadata("gather")["inputs"][1] == {
        "name": "index",
        "datatype": "INT64",
        "shape": [-1],
        "parameters": {"datatypes": "UINT8,INT8,INT16,INT32,INT64,UINT16,UINT32,UINT64"},
    }


def test_the_index_and_the_configurations_are_tritons(server, http):
    # By its path, since importing the package would need gRPC.
    messages = runpy.run_path(str(Path(triton.__file__).parents[1] / "grpc/model_config_pb2.py"))
    names = [op["name"] for op in http.ask("GET /v1/ops").json["ops"]]
    always = ("write_indices", "src_index", "grad_index", "weights", "state", "m", "v", "step")
    index = [{"name": name, "version": "1", "state": "READY"} for name in names]
    assert server.get_model_repository_index() == index
    assert json.loads(http.expect(200, "POST /v2/repository/index", {"ready": True}).body) == index
    for name in names:
        optional = (*always, "index") if name == "RemoveRows" else always
        for version in ("", "1"):
            config = ParseDict(server.get_model_config(name, version), messages["ModelConfig"]())
            model = server.get_model_metadata(name)
            assert (config.name, config.max_batch_size) == (name, 0)
            for ours, theirs in ((config.input, "inputs"), (config.output, "outputs")):
                assert [MessageToDict(tensor) for tensor in ours] == [
                    {"name": t["name"], "dataType": "TYPE_" + t["datatype"], "dims": ["-1"]}
                    | ({"optional": True} if t["name"] in optional else {})
                    for t in model[theirs]
                ]
    with refused(404, 'no version "2"'):
        server.get_model_config("Scatter", "2")


def test_statistics_count_calls(server):
    def stats(*model):
        return {row["name"]: row for row in server.get_inference_statistics(*model)["model_stats"]}

    before = stats()
    for _ in range(3):
        infer(server, "Scatter", SMALL, parameters={"dim": 0})
    with refused(400, "index"):
        infer(server, "Scatter", SMALL | {"index": i64([9])}, parameters={"dim": 0})
    after = stats()
    assert after["Gather"] == before["Gather"]
    assert stats("scatter") == stats("Scatter", "1") == {"Scatter": after["Scatter"]}

    old, new = before["Scatter"], after["Scatter"]
    assert new["inference_count"] == new["execution_count"] == old["inference_count"] + 3
    assert abs(new["last_inference"] / 1000 - time.time()) < 600
    for kind, count in (("success", 3), ("fail", 1), ("compute_infer", 3)):
        assert (
            new["inference_stats"][kind]["count"] == old["inference_stats"][kind]["count"] + count
        )
        assert new["inference_stats"][kind]["ns"] > old["inference_stats"][kind]["ns"]
    with refused(404, "unknown operator"):
        stats("resnet")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("tf.TensorScatterMul", "known here: tf."),
        ("ONNX.ScatterAdd", "known here: onnx."),
        ("torch.Scatter", "known here: Scatter, "),
        ("TensorScatterMul", "known here: Scatter, "),
        ("scatter_elements", 'did you mean "onnx.ScatterElements"'),
    ],
)
def test_a_framework_operator_is_not_suggested_for_a_similar_name(server, name, hint):
    with refused(404, hint):
        server.get_model_metadata(name)


def test_other_models_and_versions_are_not_found(server):
    assert not server.is_model_ready("Scatter", "2")
    assert not server.is_model_ready("resnet")
    with refused(404, 'did you mean "Scatter"'):
        server.get_model_metadata("Scater")
    with refused(404, 'no version "2"'):
        infer(server, "Scatter", SMALL, model_version="2", parameters={"dim": 0})


@both_modes
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if "complex" not in dtype])
def test_every_datatype(server, client, rng, dtype, binary):
    arrays = {
        "self": random_array(rng, (7, 5), dtype),
        "index": rng.integers(0, 7, (9, 5), np.int32),
        "src": random_array(rng, (9, 5), dtype),
    }
    result = infer(
        server,
        "Scatter",
        arrays,
        binary or dtype == "bfloat16",  # which the client will not write as JSON
        outputs=[triton.InferRequestedOutput("out", binary)],
        parameters={"dim": 0, "reduce": "add"},
    )
    assert ("data" in result.get_output("out")) != binary
    expected = client.scatter(arrays["self"], 0, arrays["index"], arrays["src"], reduce="add")
    assert_same(result.as_numpy("out"), expected)


@both_modes
@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_empty_and_0d_tensors(server, shape, binary):
    arrays = {"self": np.ones(shape, np.int16), "index": np.zeros(shape, i64)}
    result = infer(server, "Gather", arrays, binary, parameters={"dim": 0})
    assert_same(result.as_numpy("out"), arrays["self"])
    assert (result.get_output("out").get("data") == []) == (0 in shape)


@both_modes
def test_numbers_that_are_not_finite(server, binary):
    values = f32([np.inf, np.nan, -np.inf, -0.0])
    result = infer(
        server, "onnx.GatherElements", {"data": values, "indices": i64([0, 1, 2, 3])}, binary
    )
    assert_same(result.as_numpy("out"), values)


def test_the_id_is_echoed_and_the_clients_own_options_pass(server):
    request_id = 'a "b" \n é' * 300
    result = infer(
        server,
        "scatter",
        SMALL,
        outputs=None,
        model_version="1",
        request_id=request_id,
        priority=1,
        timeout=10**6,
        parameters={"dim": -1},
    )
    reply = result.get_response()
    assert (reply["id"], reply["model_name"], reply["model_version"]) == (
        request_id,
        "Scatter",
        "1",
    )
    assert_same(result.as_numpy("out"), [2, 0, 3], f32)


@both_modes
@pytest.mark.parametrize("rows", [2, 100_000])
@pytest.mark.parametrize(
    ("up", "down"), [(None, None), ("gzip", "deflate"), ("deflate", "gzip"), (None, "gzip")]
)
def test_sizes_and_compression(server, rng, rows, up, down, binary):
    data, indices = rng.random(rows, f32), rng.integers(-rows, rows, rows)
    result = infer(
        server,
        "onnx.GatherElements",
        {"data": data, "indices": indices},
        binary,
        request_compression_algorithm=up,
        response_compression_algorithm=down,
    )
    assert_same(result.as_numpy("out"), data[indices])


@both_modes
def test_a_list_attribute_is_an_input(server, binary):
    arrays = {
        "shape": np.int32([2, 2]),
        "indices": i64([[1], [1]]),
        "updates": f32([[1, 2], [3, 4]]),
    }
    assert_same(
        infer(server, "tf.ScatterNd", arrays, binary).as_numpy("out"), [[0, 0], [4, 6]], f32
    )


@both_modes
def test_stored_operands(server, client, binary):
    client.put("table", f32([[1, 2], [3, 4]]))
    client.put("rows", i64([[1]]))
    result = infer(server, "GatherNd", {}, binary, parameters={"input": "table", "indices": "rows"})
    assert_same(result.as_numpy("out"), [[3, 4]], f32)


@both_modes
def test_a_stored_result_comes_back_only_if_it_is_asked_for(server, http, client, binary):
    for outputs in (None, [triton.InferRequestedOutput("out", binary)]):
        parameters = {"dim": 0, "out": "kept", "ttl": 600, "idempotency_key": str(uuid.uuid4())}
        result = infer(server, "Scatter", SMALL, binary, outputs=outputs, parameters=parameters)
        assert result.get_response()["parameters"] == {"out": "kept"}
        assert_same(http.read("kept"), [2, 0, 3], f32)
        if outputs:
            assert_same(result.as_numpy("out"), [2, 0, 3], f32)
        else:
            assert result.get_response()["outputs"] == []


@both_modes
def test_row_operators_and_optimisers(server, client, binary):
    client.put("words", f32([[1, 2], [3, 4]]))
    bag = {"offsets": i64([0, 2]), "src_index": i64([1, 1])}
    answer = infer(server, "SegmentReduce", bag, binary, parameters={"src": "words"})
    assert_same(answer.as_numpy("out"), f32([[6, 8]]))

    step = {"index": i64([1]), "grad": f32([[2, 4]])}
    parameters = {"table": "words", "lr": 0.5}
    with pytest.raises(InferenceServerException, match="key"):
        infer(server, "SparseSgd", step, binary, parameters=parameters)
    parameters["idempotency_key"] = str(uuid.uuid4())
    for _ in range(2):
        infer(server, "SparseSgd", step, binary, parameters=parameters, outputs=None)
    assert_same(client.get("words"), f32([[1, 2], [2, 2]]))


def test_a_write_needs_a_key(server, http, client):
    client.put("table", f32([0, 0]))
    with refused(400, "needs an idempotency_key"):
        add_in_place(server, {})
    with refused(400, "needs an idempotency_key"):
        infer(server, "Scatter", SMALL, parameters={"dim": 0, "out": "new"})
    http.expect(404, "GET /v1/tensors/new")
    assert_same(http.read("table"), [0, 0], f32)


def test_a_key_is_for_one_request(server, http, client):
    client.put("table", f32([0, 0]))
    key = {"idempotency_key": str(uuid.uuid4())}
    for coding in (None, "gzip", "deflate"):
        options = {
            "request_compression_algorithm": coding,
            "response_compression_algorithm": coding,
        }
        assert_same(add_in_place(server, key, **options).as_numpy("out"), [0, 1], f32)
    with refused(422, "another request"):
        add_in_place(server, key | {"src": 2})
    assert_same(http.read("table"), [0, 1], f32)


@pytest.mark.parametrize("request_id", ["short", "long" * 500])
def test_the_repeat_of_a_large_answer_has_no_outputs(server, http, client, request_id):
    client.put("table", np.zeros(100_000, f32))
    key = {"idempotency_key": str(uuid.uuid4())}
    assert add_in_place(server, key, request_id=request_id).as_numpy("out").sum() == 1
    repeat = add_in_place(server, key, request_id=request_id).get_response()
    assert (repeat["outputs"], repeat["parameters"]) == ([], {"out": "table"})
    assert repeat.get("id") == ("short" if request_id == "short" else None)
    assert http.read("table").sum() == 1


@pytest.mark.parametrize("as_header", [True, False])
def test_a_call_whose_reply_was_lost_adds_once(connect, new_node, new_proxy, as_header):
    proxy = new_proxy(new_node())
    server = connect(proxy.url.removeprefix("http://"))
    infer(server, "Scatter", SMALL, parameters={"dim": 0, "out": "table", "idempotency_key": "a"})

    proxy.seen.clear()
    proxy.fail("POST /v2", "lose reply")
    key, headers = ({}, {"Idempotency-Key": "b"}) if as_header else ({"idempotency_key": "b"}, {})
    try:
        result = add_in_place(server, key, headers=headers)
    except HTTPConnectionClosed:  # older releases of geventhttpclient send it again themselves
        result = add_in_place(server, key, headers=headers)
    assert len(proxy.sent("POST /v2")) == 2
    assert_same(result.as_numpy("out"), [2, 1, 3], f32)
    assert_same(add_in_place(server, {"idempotency_key": "c"}).as_numpy("out"), [2, 2, 3], f32)


def test_a_call_on_a_stream_succeeds_once_it_is_queued(server, http, client):
    client.put("table", f32([0, 0]))
    stream = http.expect(201, "POST /v1/streams").json["stream"]
    result = add_in_place(server, {"stream": stream, "idempotency_key": stream})
    assert result.as_numpy("out") is None
    http.expect(200, f"POST /v1/streams/{stream}/synchronize")
    assert_same(http.read("table"), [0, 1], f32)


@pytest.mark.parametrize(
    ("status", "message", "arrays", "parameters"),
    [
        (400, r"index\[0\] is 3, but self has size 3", {"index": i64([3])}, {}),
        (400, 'unknown input "indices"; did you mean "index"', {"indices": i64([0])}, {}),
        (400, "src has dtype uint16", {"src": np.uint16([1])}, {}),
        (400, 'datatype is "BYTES"', {"src": np.array([b"a"], object)}, {}),
        (400, "belongs in parameters", {"reduce": i64([1])}, {}),
        (400, 'did you mean "reduce"', {}, {"reduction": "add"}),
        (400, "src is given twice", {}, {"src": "stored"}),
        (400, "src is required", {"src": None}, {}),
        (404, "nowhere", {"src": None}, {"src": "nowhere"}),
    ],
)
def test_errors_reach_the_caller(server, status, message, arrays, parameters):
    arrays = {name: array for name, array in (SMALL | arrays).items() if array is not None}
    with refused(status, message):
        infer(
            server,
            "Scatter",
            arrays,
            parameters={"dim": 0} | parameters,
            response_compression_algorithm="gzip",
        )


def test_extensions_that_we_lack_are_refused(server):
    with refused(400, "sequence_id"):
        infer(server, "Scatter", SMALL, parameters={"dim": 0}, sequence_id=1)
    with refused(400, "classification"):
        outputs = [triton.InferRequestedOutput("out", class_count=1)]
        infer(server, "Scatter", SMALL, parameters={"dim": 0}, outputs=outputs)


def test_tokens(connect, start, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    http = start("--token-file", tmp_path / "token")
    server = connect(f"{http.host}:{http.port}")
    assert server.is_server_live()
    assert server.is_server_ready()
    with refused(401, "token"):
        server.get_model_metadata("Scatter")
    with refused(401, "token"):
        infer(server, "Scatter", SMALL, parameters={"dim": 0})
    headers = {"Authorization": "Bearer sesame"}
    result = infer(server, "Scatter", SMALL, parameters={"dim": 0}, headers=headers)
    assert_same(result.as_numpy("out"), [2, 0, 3], f32)


@both_modes
def test_a_plug_in_is_a_model(connect, start, binary):
    http = start("--plugin-dir", PLUGINS)
    server = connect(f"{http.host}:{http.port}")
    assert server.get_model_metadata("Less")["outputs"][0]["datatype"] == "BOOL"
    x1, x2 = f32([[1], [2]]), f32([0, 1.5, 3])
    assert_same(infer(server, "Less", {"x1": x1, "x2": x2}, binary).as_numpy("out"), x1 < x2)
