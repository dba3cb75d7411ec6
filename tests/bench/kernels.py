"""Each named workload against the fastest peer, one-shot and with its index kept."""

from statistics import geometric_mean

from bench import peers
from bench.arrays import require_same_bits
from bench.call import Call
from bench.connection import stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.workloads import MAIN, OTHERS, Workloads
from support.daemon import Server

HEADINGS = (
    *("Workload", "Mode", "One-shot", "Peer", "Speed-up", "Fastest peer"),
    *("Repeated", "Peer", "Speed-up", "Fastest peer"),
)


def _measure(bench: Context, server: Server, name: str, call: Call) -> list[float]:
    """Prints a row, and returns the two speed-ups unless there is no peer."""
    expected = call.expected()
    rivals, _ = peers.contenders(bench.peers, call, expected, bench.workers)
    prepared, _ = peers.contenders(bench.peers, call, expected, bench.workers, prepared=True)
    with stored(server, call) as ours:
        ours.repeated()  # the first run, which prepares the index
        actions = {"one-shot": ours.one_shot, "repeated": ours.repeated}
        for kind, action in actions.items():
            ours.reset()
            action()
            require_same_bits(f"{name}, {kind}", ours.result(), expected)
        took = bench.best_times({**actions, **rivals, **prepared})

    cells, speedups = [], []
    for kind, against in zip(actions, (rivals, rivals | prepared), strict=True):
        cells.append(milliseconds(took[kind]))
        if fastest := min(against, key=took.__getitem__, default=""):
            speedups.append(took[fastest] / took[kind])
        cells += [milliseconds(took[fastest]), times(speedups[-1]), fastest] if fastest else "---"
    row(name, ours.plan["tiling"]["mode"], *cells)
    return speedups


def _measure_group(bench: Context, title: str, group: Workloads) -> None:
    if group.keys().isdisjoint(bench.workloads):
        return
    table(f"{title}, in milliseconds", *HEADINGS)
    with bench.daemon() as server:
        speedups = [_measure(bench, server, name, call) for name, call in bench.chosen(group)]
    if all(len(pair) == 2 for pair in speedups):
        one_shot, repeated = (times(geometric_mean(kind)) for kind in zip(*speedups, strict=True))
        row("Geometric mean", "", "", "", one_shot, "", "", "", repeated, "")


def main_workloads(bench: Context) -> None:
    _measure_group(bench, "Named workloads", MAIN)


def others(bench: Context) -> None:
    _measure_group(bench, "Other reductions, dtypes, shapes and skews", OTHERS)
