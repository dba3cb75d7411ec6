"""What every section of the benchmark is given."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from bench.call import Call
from bench.report import Verdicts
from bench.timing import Memcpy
from bench.workloads import ALL, Maker, Workloads
from support.daemon import Server, daemon


@dataclass
class Context:
    program: Path
    workers: int
    rounds: int
    shrink: int  # divides every size; 1 for real figures
    peers: list[str]
    workloads: list[str]
    chart: Path | None
    verdicts: Verdicts = field(default_factory=Verdicts)

    def daemon(self, workers: int | None = None) -> AbstractContextManager[Server]:
        return daemon(self.program, "--workers", str(workers or self.workers))

    def memcpy(self, threads: int | None = None) -> Memcpy:
        return Memcpy((256 << 20) // self.shrink, threads or self.workers)

    def make(self, workload: str) -> Call:
        return ALL[workload](Maker(self.shrink))

    def chosen(self, group: Workloads) -> Iterator[tuple[str, Call]]:
        return ((name, self.make(name)) for name in group if name in self.workloads)
