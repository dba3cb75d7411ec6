"""NumPy, which has one thread."""

import numpy as np

from bench.arrays import Array, along_axis
from bench.call import UFUNCS, Call
from bench.peers import Offers


def _place(call: Call) -> tuple[Array, ...]:
    if call.rows is not None:
        return (call.rows,)
    if call.dim is None:
        return tuple(np.moveaxis(call.index, -1, 0))
    return along_axis(call.index, call.dim)


def offers(call: Call, output: Array, _threads: int) -> Offers:
    place, rows, updates = _place(call), call.rows, call.updates

    def scatter() -> Array:
        if call.copies:
            np.copyto(output, call.target)
        if call.reduce == "none":
            output[place] = updates
        else:
            UFUNCS[call.reduce].at(output, place, updates)
        return output

    if updates is None and rows is not None:
        yield "numpy take", lambda: np.take(call.target, rows, axis=0)
    elif updates is None:
        yield "numpy indexing", lambda: call.target[place]
    elif call.reduce == "none":
        yield "numpy assignment", scatter
    elif call.reduce != "mean":
        yield f"numpy {UFUNCS[call.reduce].__name__}.at", scatter
