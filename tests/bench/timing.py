"""The method: contenders take turns within one run."""

import math
import statistics
import time
from collections.abc import Callable, Collection, Mapping

Action = Callable[[], object]

SETTLE_SECONDS = 0.02
PEER_SPIN_SECONDS = 0.25  # PyTorch's threads spin after a call, and would slow whoever is next
CALLS_IN_A_ROW = 5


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


def best_times(
    actions: Mapping[str, Action], rounds: int, settle: float, quiet: Collection[str] = ()
) -> dict[str, float]:
    """The least seconds. In each round every contender has a pause, then a few calls in a row.

    The pause is short after one of the `quiet`, whose threads do not spin.
    """
    best = dict.fromkeys(actions, math.inf)
    pause = settle
    for _ in range(rounds):
        for name, action in actions.items():
            time.sleep(pause)
            best[name] = min(best[name], *(seconds(action) for _ in range(CALLS_IN_A_ROW)))
            pause = min(settle, SETTLE_SECONDS) if name in quiet else settle
    return best
