"""The compiled part of scatterd. Use it through `scatterd.local` and `scatterd.serve`."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PROGRAMS = Path(__file__).with_name("bin")


def _become(program: str) -> NoReturn:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PROGRAMS / program, [program, *sys.argv[1:]])


def scatterctl() -> NoReturn:
    _become("scatterctl")


def scatterd() -> NoReturn:
    _become("scatterd")
