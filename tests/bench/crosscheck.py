"""Every reduction and dtype against PyTorch, and the corners in which we differ on purpose."""

import json
from contextlib import closing

import numpy as np

from bench.arrays import DTYPES, Array, WrongResultError, as_bytes, close, random_values
from bench.call import Call
from bench.connection import Connection
from bench.context import Context
from bench.report import row, table

REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")


def _one_cell(dtype: str, reduce: str, start: float, updates: list[float]) -> Call:
    index = np.zeros(len(updates), np.int64)
    return Call(np.array([start], dtype), index, np.array(updates, dtype), 0, reduce)


CORNERS = {
    "max of 0 and -0": _one_cell("float32", "max", 0.0, [-0.0]),
    "max of -0 and 0": _one_cell("float32", "max", -0.0, [0.0]),
    "min of 1, NaN and 0": _one_cell("float32", "min", 1, [np.nan, 0]),
    "float16 sum of 2048, 1 and 1": _one_cell("float16", "add", 2048, [1, 1]),
    "float16 mean of 60000 twice": _one_cell("float16", "mean", 60000, [60000]),
    "int32 mean of -1 and -2": _one_cell("int32", "mean", -1, [-2]),
    "int8 mean of 100 and 299 zeros": _one_cell("int8", "mean", 100, [0] * 299),
}


def _ours(connection: Connection, call: Call, include_self: bool) -> Array:
    request: dict[str, object] = {"dim": call.dim}
    if call.updates is not None:
        request |= {"reduce": call.reduce, "include_self": include_self}
    for name, array in (("self", call.target), ("index", call.index), ("src", call.updates)):
        if array is not None:
            connection.put(name, array)
            request[name] = name
    reply = connection.request(
        "POST", f"/v1/ops/{call.op}?format=raw", json.dumps(request).encode()
    )
    shape = call.moved_shape if call.updates is None else call.target.shape
    return np.frombuffer(reply, call.target.dtype).reshape(shape)


def _theirs(call: Call, include_self: bool) -> Array:
    from bench.peers import with_torch  # only a run with peers has PyTorch

    assert call.dim is not None
    result = call.target.copy()
    tensor, index = with_torch.to_torch(result), with_torch.to_torch(call.index)
    if call.updates is None:
        result = np.empty(call.moved_shape, result.dtype)
        with_torch.to_torch(result).copy_(tensor.gather(call.dim, index))
    elif call.reduce == "none":
        tensor.scatter_(call.dim, index, with_torch.to_torch(call.updates))
    else:
        src, reduce = with_torch.to_torch(call.updates), with_torch.REDUCTIONS[call.reduce]
        tensor.scatter_reduce_(call.dim, index, src, reduce, include_self=include_self)
    return result


def _compare(connection: Connection, dtype: str, reduce: str | None) -> str:
    """Along each axis, with and without self. A `reduce` of None stands for Gather."""
    if (dtype, reduce) == ("bool", "mean") or ("complex" in dtype and reduce in ("max", "min")):
        return "refused"
    rng = np.random.default_rng(1)
    shape = (9, 14, 21)
    outcome = "same"
    for dim, include_self in ((d, flag) for d in range(len(shape)) for flag in (True, False)):
        updates = random_values(rng, shape, dtype) if reduce else None
        index = rng.integers(0, shape[dim], shape)
        call = Call(random_values(rng, shape, dtype), index, updates, dim, reduce or "none")
        ours, theirs = _ours(connection, call, include_self), _theirs(call, include_self)
        if not close(theirs, ours):
            raise WrongResultError(f"{call.op} {reduce} of {dtype} disagrees with PyTorch")
        if not np.array_equal(as_bytes(ours), as_bytes(theirs)):
            outcome = "rounding"
    return outcome


def against_pytorch(bench: Context) -> None:
    if "torch" not in bench.peers:
        return
    with bench.daemon() as server, closing(Connection(server)) as connection:
        table(
            "Against PyTorch: the same bits, or equal but for rounding", "", *REDUCTIONS, "Gather"
        )
        for dtype in DTYPES:
            row(dtype, *(_compare(connection, dtype, reduce) for reduce in (*REDUCTIONS, None)))
        table("Corners", "Case", "Ours", "PyTorch")
        for name, call in CORNERS.items():
            cells = _ours(connection, call, True), _theirs(call, True)
            row(name, *(f"{float(cell[0]):g}" for cell in cells))
