"""Starts a daemon that does not outlive this process."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from scatterd._client import Client
from scatterd._errors import INSTALL_NATIVE, Error, invalid
from scatterd._transport import FEW_RETRIES

READY = "listening on "
LONGEST_SOCKET_FOLDER = 70  # a socket's whole path may have 107 bytes

# Asks Linux for a SIGTERM when the thread that started it ends, and then becomes the daemon.
LAUNCHER = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""

Process = subprocess.Popen[str]


def find_program(name: str) -> str | None:
    """A path as it is. A bare name is looked for in the native wheel, and then on PATH."""
    with suppress(ImportError):
        from scatterd_native import PROGRAMS

        if found := shutil.which(name, path=PROGRAMS):
            return found
    return shutil.which(name)


def launch(
    command: Sequence[str], environment: Mapping[str, str], files: Sequence[int] = ()
) -> Process:
    """The calling thread must go on to `follow` it. It inherits the descriptors in `files`."""
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", LAUNCHER, str(os.getpid()), *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        pass_fds=files,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C and Ray both signal a whole process group
    )


def follow(process: Process, on_ready: Callable[[str], None]) -> Error:
    """Passes on the daemon's URL and its log until it ends, and gives its last words."""
    last_lines: deque[str] = deque(maxlen=3)
    with process:
        for line in process.stdout or ():
            if line.startswith(READY):
                on_ready(line.removeprefix(READY).strip())
            else:
                last_lines.append(line.strip())
                with suppress(OSError, ValueError):  # a log without a reader is no reason to stop
                    sys.stderr.write(line)
    return Error(f"{' '.join(last_lines)} (status {process.returncode})".lstrip())


class _Private(threading.Thread):
    """A thread of its own keeps the daemon alive, whichever thread asked for it."""

    def __init__(self, command: list[str]) -> None:
        super().__init__(name="scatterd", daemon=True)
        self._command = command
        self._process: Future[Process] = Future()
        self._ending: Error | None = None
        self.url: Future[str] = Future()

    def run(self) -> None:
        # These variables are the settings of somebody's own daemon.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SCATTERD_")}
        try:
            process = launch(self._command, environment)
        except (OSError, ValueError) as error:
            self._ending = Error(str(error))
            self._process.set_exception(self._ending)
        else:
            self._process.set_result(process)
            self._ending = follow(process, self.url.set_result)
        if not self.url.done():
            self.url.set_exception(Error(f"the daemon did not start: {self._ending}"))

    def stop(self) -> Error | None:
        """Waits for the daemon's last snapshot, and gives its failure, if any."""
        if self._process.exception():
            return self._ending
        process = self._process.result()
        process.terminate()
        self.join()
        return self._ending if process.returncode else None


def _socket_folder() -> str:
    is_short = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_SOCKET_FOLDER
    return tempfile.mkdtemp(prefix="scatterd-", dir=None if is_short else "/tmp")


@contextmanager
def serve(
    data_dir: str | os.PathLike[str] | None = None,
    flags: Sequence[object] = (),
    **client_options: Any,
) -> Iterator[Client]:
    """Runs a daemon for the length of a `with` block, and gives a client of it.

    It listens on a Unix socket that only this user can reach, unless `flags` has `--listen`.

    Args:
        data_dir: Keeps the tensors from one run to the next. Without it they go with the daemon.
        flags: Further words for the daemon's command line, such as `["--workers", 4]`.
        client_options: Those of `Client`.
    """
    if isinstance(flags, str):
        raise invalid("flags", f"flags is one string, but must be a list: {flags.split()}")
    program = find_program("scatterd")
    if not program:
        raise Error(f"there is no scatterd on PATH, nor the package with one: {INSTALL_NATIVE}")
    owner, folder = os.getpid(), _socket_folder()
    own = ["--listen", f"unix:{folder}/socket", "--log-level", "warning"]
    kept = [] if data_dir is None else ["--data-dir", str(Path(data_dir).expanduser())]
    daemon = _Private([program, *own, *kept, *map(str, flags)])
    failure = None
    daemon.start()
    try:
        defaults: dict[str, Any] = {"token": "", "retries": FEW_RETRIES}  # nobody restarts it
        with Client(daemon.url.result(), **(defaults | client_options)) as client:
            yield client
    finally:
        if os.getpid() == owner:  # a fork's child leaves the daemon to its parent
            failure = daemon.stop()
            shutil.rmtree(folder, ignore_errors=True)
    if failure:
        raise Error(f"the daemon did not end cleanly: {failure}")
