"""Keeps one daemon running at one address. `scatterd.ray` makes an actor of this."""

import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from scatterd._daemon import Process, find_program, follow, launch
from scatterd._errors import Error, invalid

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0


@dataclass(frozen=True)
class Settings:
    program: str
    flags: Sequence[str]
    token: str = field(repr=False)
    temporary: bool  # data folders lie in the node's temporary one, and go at the end
    follows: bool = False  # so it needs the token for its leader too

    def place_of(self, folder: str) -> Path:
        return Path(tempfile.gettempdir() if self.temporary else "", folder)


@dataclass(frozen=True)
class Daemon:
    url: str
    pid: int  # on its own node
    restarts: int  # under its present actor


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def require_private(host: str) -> None:
    if ip_address(host).is_global:
        raise invalid(None, f"{host} is a public address, and the token would travel unencrypted")


def free_port(host: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def match_shards(found: Sequence[Collection[int]]) -> list[int]:
    """Assigns a shard to each node, preferring one whose snapshots were `found` there."""
    free = set(range(len(found)))
    chosen = {}
    for node in sorted(range(len(found)), key=lambda node: (not found[node], len(found[node]))):
        chosen[node] = min(free.intersection(found[node]) or free)
        free.remove(chosen[node])
    return [chosen[node] for node in range(len(found))]


class Supervisor:
    def __init__(self, settings: Settings, folder: str, host: str, port: int) -> None:
        self._settings = settings
        self._host = host
        self._address = address_of(host, port)
        self._folder = settings.place_of(folder)
        self._process: Process | None = None
        self._url: str | None = None
        self._failure: Error | None = None  # of the last start
        self._starts = 0
        self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def peek(self) -> Daemon | Error | None:
        """The daemon, or else why its last start failed, or None while it starts."""
        with self._changed:
            if self._url and self._process:
                return Daemon(self._url, self._process.pid, self._starts - 1)
            return self._failure

    def status(self, patient: bool) -> Daemon:
        """Waits for the daemon.

        Raises if its last start failed. If `patient`, it first waits for another attempt.
        """
        with self._changed:
            if patient and self._failure:
                self._changed.wait_for(lambda: self._url, 2 * LONGEST_PAUSE)
            self._changed.wait_for(lambda: self._url or self._failure or self._stopping)
            if isinstance(state := self.peek(), Daemon):
                return state
            raise state or Error("the daemon has been stopped")

    def stop(self, seconds: float) -> int | None:
        """Gives the daemon that long to write its snapshot. Returns its status, if it ran."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            process = self._process
        if process:
            if self._settings.temporary:
                process.kill()  # nobody would read the snapshot
            process.terminate()
            self._thread.join(seconds)
            process.kill()
        self._thread.join()
        if self._settings.temporary:
            shutil.rmtree(self._folder, ignore_errors=True)
            return None
        return process.returncode if process else None

    def _supervise(self) -> None:
        pause = FIRST_PAUSE
        while not self._stopping:
            try:
                self._run_once()
                pause = FIRST_PAUSE
            except (Error, OSError) as error:
                pause = min(2 * pause, LONGEST_PAUSE)
                self._failure = Error(f"no daemon could start at {self._address}: {error}")
            with self._changed:
                self._url = self._process = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._stopping, pause)

    def _command(self) -> list[str]:
        require_private(self._host)
        program = find_program(self._settings.program)
        if not program:
            raise invalid("program", f"there is no program {self._settings.program} on that node")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        own = ["--listen", self._address, "--data-dir", str(self._folder)]
        return [program, *self._settings.flags, *own]

    def _run_once(self) -> None:
        command = self._command()
        environment = os.environ | {"SCATTERD_TOKEN": self._settings.token}
        environment.pop("SCATTERD_TOKEN_FILE", None)
        with self._changed, ExitStack() as cleanup:
            if self._stopping:
                return
            files = []
            if self._settings.follows:
                files.append(os.memfd_create("token"))  # which leaves nothing on a disk
                cleanup.callback(os.close, files[0])
                os.write(files[0], self._settings.token.encode())
                command += ["--follow-token-file", f"/dev/fd/{files[0]}"]
            process = self._process = launch(command, environment, files)
        ending = follow(process, self._note_ready)
        if not self._url:
            raise ending

    def _note_ready(self, url: str) -> None:
        with self._changed:
            self._url, self._failure = url, None
            self._starts += 1
            self._changed.notify_all()
