"""Markdown tables on standard output, a row at a time, and the verdicts at the end."""

from collections.abc import Mapping
from dataclasses import dataclass, field


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds >= 0.01 else 2}f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *headings: str) -> None:
    print(f"\n### {title}\n")
    row(*headings)
    print("|" + "---|" * len(headings), flush=True)


@dataclass
class Verdicts:
    rows: list[tuple[str, str, str, str]] = field(default_factory=list)

    def add(self, measure: str, figure: str, target: str, met: bool) -> None:
        self.rows.append((measure, figure, target, "met" if met else "MISSED"))

    def at_least(self, measure: str, ratios: float | Mapping[str, float], bound: float) -> None:
        self._judge(measure, ratios, bound, sign=1)

    def at_most(self, measure: str, ratios: float | Mapping[str, float], bound: float) -> None:
        self._judge(measure, ratios, bound, sign=-1)

    def print(self) -> None:
        if self.rows:
            table("Targets", "Measure", "Figure", "Target", "Verdict")
        for cells in self.rows:
            row(*cells)

    def _judge(
        self, measure: str, ratios: float | Mapping[str, float], bound: float, sign: int
    ) -> None:
        """Of several ratios, shows those that miss, or else the worst. Of none, shows nothing."""
        named = ratios if isinstance(ratios, Mapping) else {"": ratios}
        worst_first = sorted(named, key=lambda name: sign * named[name])
        missed = [name for name in worst_first if sign * named[name] < sign * bound]
        shown = [f"{name} {times(named[name])}".strip() for name in missed or worst_first[:1]]
        if shown:
            target = f"{'at least' if sign > 0 else 'at most'} {bound:.3g}x"
            self.add(measure, ", ".join(shown), target, not missed)
