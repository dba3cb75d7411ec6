"""The headline benchmark: one-shot calls drawn at random, each against its fastest peer."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from bench import chart, peers
from bench.arrays import require_same_bits
from bench.connection import stored
from bench.context import Context
from bench.recipes import WIDER, Dice, Recipe
from bench.report import milliseconds, row, table, times
from support.daemon import Server

WORST_SHOWN = 10
SHORT_SECONDS = 0.001  # below this, the round trip is much of a call
CALL_HEADINGS = ("Call", "Mode", "Ours, ms", "Kernel", "Peer, ms", "Speed-up", "Fastest peer")
SUMMARY_HEADINGS = ("Calls", "Geometric mean", "Behind", "Worst", "Best")


@dataclass(frozen=True)
class Outcome:
    recipe: Recipe
    mode: str
    ours: float  # seconds
    kernel: float  # the part of `ours` that is not the round trip
    peer: float
    peer_name: str

    @property
    def speedup(self) -> float:
        return self.peer / self.ours

    def print(self) -> None:
        durations = map(milliseconds, (self.ours, self.kernel, self.peer))
        row(self.recipe, self.mode, *durations, times(self.speedup), self.peer_name)


def _measure(bench: Context, server: Server, recipe: Recipe) -> Outcome:
    call = recipe.make()
    expected = call.expected()
    with stored(server, call) as ours:
        ours.one_shot()
        require_same_bits(str(recipe), ours.result(), expected)
        rivals, _ = peers.contenders(bench.peers, call, expected, bench.workers)
        took = bench.best_times({"ours": ours.one_shot, **rivals})
        mode, kernel = ours.plan["tiling"]["mode"], ours.kernel_seconds()
    fastest = min(rivals, key=took.__getitem__)
    outcome = Outcome(recipe, mode, took["ours"], kernel, took[fastest], fastest)
    outcome.print()
    return outcome


def _summary(speedups: Sequence[float]) -> tuple[object, ...]:
    behind = sum(speedup < 1 for speedup in speedups) / len(speedups)
    extremes = times(min(speedups)), times(max(speedups))
    return len(speedups), times(geometric_mean(speedups)), f"{behind:.0%}", *extremes


def _report(bench: Context, title: str, groups: dict[str, list[Outcome]]) -> list[Outcome]:
    """Prints the worst calls and each group's figures, and returns all the calls, worst first."""
    ranked = sorted((each for group in groups.values() for each in group), key=lambda o: o.speedup)
    table(f"{title}: the worst calls", *CALL_HEADINGS)
    for outcome in ranked[:WORST_SHOWN]:
        outcome.print()
    table(f"{title} with seed {bench.seed}", "Kind", *SUMMARY_HEADINGS)
    long = [outcome for outcome in ranked if outcome.peer >= SHORT_SECONDS]
    for name, group in {**groups, "All": ranked, "Those that take the peer 1 ms": long}.items():
        if group:
            row(name, *_summary([outcome.speedup for outcome in group]))
    row("All, without the round trip", *_summary([o.peer / max(o.kernel, 1e-6) for o in ranked]))
    return ranked


def _kind(recipe: Recipe) -> str:
    verb = "Scatter" if recipe.reduce else "Gather"
    return f"{verb} of {'rows' if recipe.dim is None else 'cells'}"


def plain(bench: Context) -> None:
    if not bench.peers:
        return
    table("The sweep: every call", *CALL_HEADINGS)
    dice = Dice(bench.seed, bench.shrink)
    groups: dict[str, list[Outcome]] = {}
    with bench.daemon() as server:
        for recipe in (dice.plain() for _ in range(bench.calls)):
            groups.setdefault(_kind(recipe), []).append(_measure(bench, server, recipe))
    ranked = _report(bench, "The sweep", dict(sorted(groups.items())))
    bench.chart.write_text(chart.draw([outcome.speedup for outcome in ranked]))
    print(f"\nThe distribution is drawn in {bench.chart}.")


def wider(bench: Context) -> None:
    if not bench.peers:
        return
    table("The wider sweep: every call", *CALL_HEADINGS)
    dice, each = Dice(bench.seed, bench.shrink), max(1, bench.calls // 2 // len(WIDER))
    with bench.daemon() as server:
        groups = {
            name: [_measure(bench, server, draw(dice)) for _ in range(each)]
            for name, draw in WIDER.items()
        }
    _report(bench, "The wider sweep", groups)


def views(bench: Context) -> None:
    """The same memory, described as it lies and with every operand's axes reversed."""
    table("Transposed views", "Call", "Contiguous, ms", "Transposed, ms", "Ratio")
    dice, ratios = Dice(bench.seed, bench.shrink), []
    with bench.daemon() as server:
        for recipe in (dice.plain() for _ in range(max(1, bench.calls // 3))):
            call = recipe.make()
            expected = call.expected()
            with stored(server, call) as direct, stored(server, call, "t", transposed=True) as view:
                for ours in (direct, view):
                    ours.one_shot()
                    require_same_bits(str(recipe), ours.result(), expected)
                took = bench.best_times({"direct": direct.one_shot, "view": view.one_shot})
            ratios.append(took["view"] / took["direct"])
            row(recipe, *map(milliseconds, took.values()), times(ratios[-1]))
    row("Geometric mean", "", "", times(geometric_mean(ratios)))
    row("Worst", "", "", times(max(ratios)))
