"""The method: contenders take turns within one run, and each is quoted by its median."""

import ctypes
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

Action = Callable[[], object]

# Long enough for the threads of the last contender to stop spinning.
SETTLE_SECONDS = 0.02


def seconds(action: Action) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def take_turns(
    actions: Mapping[str, Action], rounds: int, settle: float = SETTLE_SECONDS
) -> dict[str, float]:
    """Median seconds. Each round starts with another contender, so that none is always first."""
    names = list(actions)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            if settle:
                time.sleep(settle)
            samples[name].append(seconds(actions[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


class Memcpy:
    """libc's memcpy on several threads, between buffers that are mapped and too large to cache."""

    def __init__(self, size: int, threads: int) -> None:
        self._source, self._copy = np.ones(size, np.uint8), np.ones(size, np.uint8)
        self._threads = threads
        self._share = size // threads
        self._pool = ThreadPoolExecutor(threads)
        self()

    def __call__(self) -> None:
        list(self._pool.map(self._copy_share, range(self._threads)))

    def floor(self, traffic: int, copy_seconds: float) -> float:
        """Seconds for `traffic` bytes. A copy reads and writes, so its bytes count twice."""
        return copy_seconds * traffic / (2 * self._share * self._threads)

    def _copy_share(self, thread: int) -> None:
        start = thread * self._share  # ctypes releases the interpreter's lock
        ctypes.memmove(
            self._copy.ctypes.data + start, self._source.ctypes.data + start, self._share
        )
