"""JAX, compiled, with the target donated so that a scatter works in place."""

import jax
import numpy as np

from bench.arrays import Array
from bench.call import Call
from bench.peers import Offers

jax.config.update("jax_enable_x64", True)

METHODS = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def _place(call: Call, index: jax.Array) -> tuple[jax.Array, ...]:
    if call.rows is not None:
        return (index,)
    if call.dim is None:
        return tuple(jax.numpy.moveaxis(index, -1, 0))
    own = jax.numpy.indices(index.shape, sparse=True)
    return (*own[: call.dim], index, *own[call.dim + 1 :])


def offers(call: Call, _output: Array, _threads: int) -> Offers:
    if call.reduce not in METHODS:
        return

    def scatter(target: jax.Array, index: jax.Array, updates: jax.Array) -> jax.Array:
        return getattr(target.at[_place(call, index)], METHODS[call.reduce])(updates)

    def gather(target: jax.Array, index: jax.Array) -> jax.Array:
        return target[_place(call, index)]

    arrays = (call.target, call.index if call.rows is None else call.rows, call.updates)
    operands = [jax.numpy.array(array) for array in arrays if array is not None]
    donated = (0,) if call.inplace else ()
    function = jax.jit(gather if call.updates is None else scatter, donate_argnums=donated)
    compiled = function.lower(*operands).compile()

    def run() -> Array:
        result = compiled(*operands).block_until_ready()
        if call.inplace:
            operands[0] = result
        return np.asarray(result)

    yield "jax", run
