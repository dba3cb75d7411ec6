"""The in-process calls that could stand in for ours. A module for each library lists them."""

import time
from collections.abc import Callable, Iterator
from importlib import import_module

import numpy as np

from bench.arrays import Array, close
from bench.call import Call
from bench.timing import seconds

# Makes the call and returns its result. A scatter writes the array that it was offered as `output`.
Peer = Callable[[], Array]
Offers = Iterator[tuple[str, Peer]]

LIBRARIES = ("numba", "torch", "jax", "onnxruntime", "numpy", "scipy")

# A call is timed in every round unless a trial shows it this many times slower than the best.
HOPELESS_COLD, HOPELESS_WARM = 5.0, 2.0


def contenders(
    libraries: list[str], call: Call, expected: Array, threads: int, *, prepared: bool = False
) -> tuple[dict[str, Peer], list[str]]:
    """The calls that may be the fastest with a right result, and the names of the wrong ones.

    With `prepared`, they are instead those that have put the index in a form of their own.
    """
    output = np.empty_like(expected)
    trials: dict[str, tuple[float, Peer]] = {}
    wrong = []
    best = float("inf")
    for library in (name for name in LIBRARIES if name in libraries):
        module = import_module(f"bench.peers.with_{library}")
        offers = getattr(module, "prepared_offers" if prepared else "offers", lambda *_: ())
        for name, peer in offers(call, output, threads):
            output[...] = call.target if call.inplace else 0
            start = time.perf_counter()
            result = peer()
            if time.perf_counter() - start > HOPELESS_COLD * best:
                continue
            if close(result, expected):
                trials[name] = (min(seconds(peer), seconds(peer)), peer)
                best = min(best, trials[name][0])
            else:
                wrong.append(name)
    return {name: p for name, (took, p) in trials.items() if took <= HOPELESS_WARM * best}, wrong
