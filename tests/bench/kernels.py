"""Each workload against the fastest peer and the memory floor."""

from dataclasses import dataclass
from statistics import geometric_mean

from bench import chart, peers
from bench.arrays import require_same_bits
from bench.call import Call
from bench.connection import stored
from bench.context import Context
from bench.report import milliseconds, row, table, times
from bench.timing import Memcpy, take_turns
from bench.workloads import FAMILY, MAIN, OTHERS, ROW_WORKLOADS, Workloads
from support.daemon import Server

HEADINGS = (
    *("Workload", "Mode", "One-shot", "Repeated", "Floor", "Peer"),
    *("Peer / one-shot", "Peer / repeated", "One-shot / floor", "Fastest peer"),
)


@dataclass(frozen=True)
class Figures:
    """Median seconds."""

    one_shot: float
    repeated: float
    floor: float
    peer: float | None


def _measure(bench: Context, server: Server, memcpy: Memcpy, name: str, call: Call) -> Figures:
    expected = call.expected()
    rivals, wrong = peers.contenders(bench.peers, call, expected, bench.workers)
    with stored(server, call) as ours:
        ours.repeated()  # the first run, which prepares the index
        actions = {"one-shot": ours.one_shot, "repeated": ours.repeated}
        for kind, action in actions.items():
            ours.reset()
            action()
            require_same_bits(f"{name}, {kind}", ours.result(), expected)
        took = take_turns({**actions, **rivals, "memcpy": memcpy}, bench.rounds)

    fastest = min(rivals, key=took.__getitem__, default="")
    floor = memcpy.floor(call.traffic, took["memcpy"])
    figures = Figures(took["one-shot"], took["repeated"], floor, took.get(fastest))
    row(
        name,
        ours.plan["tiling"]["mode"],
        *(milliseconds(t) for t in (figures.one_shot, figures.repeated, floor)),
        milliseconds(figures.peer) if figures.peer else "-",
        *(times(figures.peer / took[kind]) if figures.peer else "-" for kind in actions),
        times(figures.one_shot / floor),
        fastest + (f" (wrong result: {', '.join(wrong)})" if wrong else ""),
    )
    return figures


def _measure_group(bench: Context, title: str, group: Workloads) -> dict[str, Figures]:
    if group.keys().isdisjoint(bench.workloads):
        return {}
    table(f"{title}, in milliseconds", *HEADINGS)
    memcpy = bench.memcpy()
    with bench.daemon() as server:
        return {
            name: _measure(bench, server, memcpy, name, call) for name, call in bench.chosen(group)
        }


def _speedups(results: dict[str, Figures]) -> tuple[dict[str, float], dict[str, float]]:
    """One-shot and repeated, for the workloads that had a peer."""
    return (
        {name: f.peer / f.one_shot for name, f in results.items() if f.peer},
        {name: f.peer / f.repeated for name, f in results.items() if f.peer},
    )


def main_workloads(bench: Context) -> None:
    results = _measure_group(bench, "Workloads", MAIN)
    one_shot, repeated = _speedups(results)
    verdicts = bench.verdicts
    if one_shot:
        mean = f"against the fastest peer, geometric mean of {len(one_shot)}"
        verdicts.at_least(f"One-shot call {mean}", geometric_mean(one_shot.values()), 2.5)
        verdicts.at_least("One-shot call against the fastest peer, each workload", one_shot, 1)
        verdicts.at_least(f"Repeated run {mean}", geometric_mean(repeated.values()), 3.5)
        if bench.chart:
            bench.chart.write_text(chart.draw({"one-shot": one_shot, "repeated": repeated}))
    rows = {name: f.one_shot / f.floor for name, f in results.items() if name in ROW_WORKLOADS}
    verdicts.at_most("Row workloads against the memory floor", rows, 1.5)


def family(bench: Context) -> None:
    speedups, _ = _speedups(_measure_group(bench, "Other reductions, and a gather", FAMILY))
    look_up = {"": speedups.pop("look-up")} if "look-up" in speedups else {}
    bench.verdicts.at_least("Graph mean and max against the fastest peer", speedups, 1.5)
    bench.verdicts.at_least("Embedding look-up against the fastest peer", look_up, 1)


def others(bench: Context) -> None:
    one_shot, repeated = _speedups(_measure_group(bench, "Other dtypes, shapes and skews", OTHERS))
    if one_shot:
        means = [times(geometric_mean(ratios.values())) for ratios in (one_shot, repeated)]
        row("geometric mean", *[""] * 5, *means, "", "")
