"""The headline benchmark: one-shot calls drawn at random, each against its fastest peer."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median, quantiles

from bench import chart, peers
from bench.arrays import require_same_bits
from bench.connection import stored
from bench.context import Context
from bench.in_process import local_call, local_of, streaming_seconds
from bench.recipes import WIDER, Dice, Recipe
from bench.report import milliseconds, row, table, times
from support.daemon import Server

WORST_SHOWN = 10
BEHIND = 0.95  # anything closer to the peer is noise
CALL_HEADINGS = (
    *("Call", "Mode", "Ours, ms", "Daemon", "Baseline", "Streaming", "Peer"),
    *("Speed-up", "Fastest peer"),
)
SUMMARY_HEADINGS = (
    *("Kind", "Calls", "Geometric mean", f"Below {BEHIND}", "Worst", "Best"),
    *("Through the daemon", "Over the baseline", "As long as streaming"),
)


@dataclass(frozen=True)
class Outcome:
    """Times are in seconds."""

    recipe: Recipe
    mode: str
    ours: float
    daemon: float
    baseline: float  # ours again, if there is no other build
    streaming: float
    peer: float
    peer_name: str

    @property
    def speedup(self) -> float:
        return self.peer / self.ours

    def print(self) -> None:
        durations = self.ours, self.daemon, self.baseline, self.streaming, self.peer
        speedup = times(self.speedup)
        row(self.recipe, self.mode, *map(milliseconds, durations), speedup, self.peer_name)


def _measure(bench: Context, server: Server, recipe: Recipe) -> Outcome:
    call = recipe.make()
    expected = call.expected()
    builds = {"ours": local_call(call, bench.workers)}
    if bench.baseline:
        builds["baseline"] = local_call(call, bench.workers, local_of(bench.baseline))
    require_same_bits(str(recipe), builds["ours"](), expected)
    with stored(server, call) as there, there.from_bare_socket() as through_daemon:
        through_daemon()
        require_same_bits(f"{recipe}, stored", there.result(), expected)
        streaming = streaming_seconds(bench, call)
        rivals, _ = peers.contenders(bench.peers, call, expected, bench.workers)
        took = bench.best_times({**builds, "daemon": through_daemon}, rivals)
    peer = min(rivals, key=took.__getitem__)
    ours = took["ours"], took["daemon"], took.get("baseline", took["ours"])
    outcome = Outcome(recipe, there.plan["tiling"]["mode"], *ours, streaming, took[peer], peer)
    outcome.print()
    return outcome


def _summarise(name: str, group: Sequence[Outcome]) -> None:
    speedups = [outcome.speedup for outcome in group]
    behind = f"{sum(speedup < BEHIND for speedup in speedups) / len(group):.1%}"
    ratios = [(o.peer / o.daemon, o.baseline / o.ours, o.ours / o.streaming) for o in group]
    figures = min(speedups), max(speedups), *map(geometric_mean, zip(*ratios, strict=True))
    row(name, len(group), times(geometric_mean(speedups)), behind, *map(times, figures))


def _report(title: str, groups: dict[str, list[Outcome]], outcomes: list[Outcome]) -> None:
    table(f"{title}: the worst calls", *CALL_HEADINGS)
    for outcome in sorted(outcomes, key=lambda each: each.speedup)[:WORST_SHOWN]:
        outcome.print()
    table(title, *SUMMARY_HEADINGS)
    for name, group in {**groups, "All": outcomes}.items():
        _summarise(name, group)
    added = [outcome.daemon - outcome.ours for outcome in outcomes]
    table(f"{title}: what the daemon adds, in ms", "Median", "90th percentile", "Worst")
    row(*map(milliseconds, (median(added), quantiles(added * 2, n=10)[-1], max(added))))


def _kind(recipe: Recipe) -> str:
    verb = "Scatter" if recipe.reduce else "Gather"
    return f"{verb} of {'rows' if recipe.dim is None else 'cells'}"


def plain(bench: Context) -> None:
    if not bench.peers:
        return
    table("The sweep: every call", *CALL_HEADINGS)
    draws = {}
    with bench.daemon() as server:
        for seed in range(bench.seed, bench.seed + bench.draws):
            dice = Dice(seed, bench.shrink)
            recipes = [dice.plain() for _ in range(bench.calls)]
            draws[f"Seed {seed}"] = [_measure(bench, server, recipe) for recipe in recipes]
    outcomes = [outcome for draw in draws.values() for outcome in draw]
    kinds: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        kinds.setdefault(_kind(outcome.recipe), []).append(outcome)
    _report("The sweep", dict(sorted(kinds.items())) | draws, outcomes)
    bench.chart.write_text(chart.draw([outcome.speedup for outcome in outcomes]))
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
    outcomes = [outcome for group in groups.values() for outcome in group]
    _report(f"The wider sweep with seed {bench.seed}", groups, outcomes)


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
