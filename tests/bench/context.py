"""What every section of the benchmark is given."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.call import Call
from bench.timing import PEER_SPIN_SECONDS, Action, best_times
from bench.workloads import ALL, Maker, Workloads
from support.daemon import Server, daemon


@dataclass
class Context:
    program: Path
    baseline: Path | None  # another build of it
    workers: int
    rounds: int
    shrink: int  # divides every size; 1 for real figures
    peers: list[str]
    workloads: list[str]
    seed: int
    draws: int  # of the sweep, from consecutive seeds
    calls: int  # in each
    chart: Path

    def daemon(self, workers: int | None = None) -> AbstractContextManager[Server]:
        return daemon(self.program, "--workers", str(workers or self.workers))

    def both_daemons(self, stack: ExitStack) -> list[Server]:
        """The baseline and then this build, which run for as long as `stack` is open."""
        assert self.baseline
        theirs = daemon(self.baseline, "--workers", str(self.workers))
        return [stack.enter_context(theirs), stack.enter_context(self.daemon())]

    def best_times(
        self, ours: Mapping[str, Action], peers: Mapping[str, Action] | None = None
    ) -> dict[str, float]:
        rounds, settle = -(-self.rounds // 3), PEER_SPIN_SECONDS / self.shrink
        return best_times({**ours, **(peers or {})}, rounds, settle, quiet=ours if peers else ())

    def make(self, workload: str) -> Call:
        return ALL[workload](Maker(self.shrink))

    def chosen(self, group: Workloads) -> Iterator[tuple[str, Call]]:
        return ((name, self.make(name)) for name in group if name in self.workloads)
