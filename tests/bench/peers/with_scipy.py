"""SciPy's sparse product, for which the index is prepared once as a matrix of ones."""

import numpy as np
from scipy.sparse import csr_array

from bench.arrays import Array
from bench.call import Call
from bench.peers import Offers


def prepared_offers(call: Call, output: Array, _threads: int) -> Offers:
    if not call.sums_rows:
        return
    assert call.updates is not None
    updates = call.updates.reshape(len(call.updates), -1)
    offsets, order = call.segments()
    ones = np.ones(len(order), updates.dtype)
    matrix = csr_array((ones, order, offsets), shape=(len(output), len(updates)))
    yield "scipy CSR", lambda: np.add(output, (matrix @ updates).reshape(output.shape), out=output)
