"""Starts a real daemon on a free loopback port, for the tests and tools written in Python."""

import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

READY = "listening on "
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    @property
    def address(self) -> str:
        """HOST:PORT."""
        return self.url.partition("://")[2]


def clean_environment() -> dict[str, str]:
    """This process's environment, without the settings meant for somebody's own daemon."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SCATTERD_")}


@contextmanager
def serve(*command: str | Path) -> Iterator[Server]:
    """Runs a program that prints the daemon's ready line, and requires it to stop cleanly."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=clean_environment(),
        text=True,
    ) as process:
        assert process.stdout
        try:
            spoke = select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]
            line = process.stdout.readline() if spoke else ""
            if not line.startswith(READY):
                raise RuntimeError(f"{command[0]} did not start; it printed {line!r}")
            yield Server(line.removeprefix(READY).strip(), process.pid)
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
    if process.returncode != 0:
        raise RuntimeError(f"{command[0]} ended with status {process.returncode}")


@contextmanager
def daemon(program: Path, *flags: str) -> Iterator[Server]:
    with serve(program, "--listen", "127.0.0.1:0", "--log-level", "warning", *flags) as server:
        yield server
