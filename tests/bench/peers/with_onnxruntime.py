"""ONNX Runtime. Input and output are bound to one buffer, which spares it the copy."""

import numpy as np
import onnxruntime
from onnx import helper

from bench.arrays import BFLOAT16, Array
from bench.call import Call
from bench.peers import Offers, Peer

# It refuses these only from within its threads, and then corrupts the heap.
REFUSED_ON_FLOAT16 = {"ScatterND": ("add", "mul", "max", "min"), "ScatterElements": ("add", "mul")}


def _bind(op: str, inputs: list[Array], output: Array, threads: int, **attributes: object) -> Peer:
    arrays = {f"input{i}": array for i, array in enumerate(inputs)} | {"output": output}
    *sources, sink = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    )
    node = helper.make_node(op, [source.name for source in sources], [sink.name])
    node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    graph = helper.make_graph([node], op, sources, [sink])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Idle threads would spin through the other contenders' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for name, array in arrays.items():
        bind = binding.bind_output if name == "output" else binding.bind_input
        bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def run() -> Array:
        session.run_with_iobinding(binding)
        return arrays["output"]  # holding `arrays` keeps the bound memory alive

    return run


def offers(call: Call, output: Array, threads: int) -> Offers:
    if call.reduce == "mean" or output.dtype == BFLOAT16:
        return
    forms: list[tuple[str, Array, dict[str, object]]] = []
    if call.rows is not None and call.updates is None:
        forms.append(("Gather", call.rows, {}))
    if call.rows is not None or call.dim is None:
        tuples = call.index if call.rows is None else call.rows[:, None]
        forms.append((call.op.removesuffix("Nd") + "ND", tuples.astype(np.int64), {}))
    if call.dim is not None and call.index.flags.c_contiguous:
        forms.append((call.op + "Elements", call.index, {"axis": call.dim}))

    for op, index, attributes in forms:
        if output.dtype == np.float16 and call.reduce in REFUSED_ON_FLOAT16.get(op, ()):
            continue
        inputs = [output if call.inplace else call.target, index]
        if call.updates is not None:
            inputs.append(call.updates)
            attributes["reduction"] = call.reduce
        peer = _bind(op, inputs, output, threads, **attributes)
        peer()  # the first run prepares the session
        yield f"onnxruntime {op}", peer
