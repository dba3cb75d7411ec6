"""Real daemons that follow one another."""

import os
import signal
import socket
import threading
from contextlib import suppress

from driver import KILL, STOP, Daemon, adding, wait_for

SANITIZED = bool(os.environ.get("SANITIZE"))


class Node(Daemon):
    """It keeps its address through restarts, on a host whose ports no client takes."""

    address = "127.0.0.27:0"

    def start(self, *flags):
        self.flags = flags
        super().start("--listen", self.address, "--workers=2", "--io-threads=2", *flags)
        self.address = self.url.removeprefix("http://")
        return self

    def again(self):
        return self.start(*self.flags)

    def stop(self):
        logged = self.end(STOP)
        assert self.process.returncode == 0, logged
        return logged

    def end(self, how=KILL):
        """A sanitizer's report is the only sign of some faults."""
        logged = super().end(how)
        assert "Sanitizer" not in logged, logged
        return logged

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def follow(self, leader, *flags):
        self.start("--follow", leader.url, *flags)
        wait_for(self.is_ready)
        return self

    def is_ready(self):
        return self.send("GET /readyz").status == 200

    def about(self):
        return self.ask("GET /v1").json()

    def error(self):
        """Why it does not follow, whether or not it has a copy."""
        about = self.send("GET /v1").json()
        return about["error"] if "error" in about else about["leader"]["error"] or ""

    def await_error(self, part):
        wait_for(lambda: part in self.error())

    def await_standby(self, state):
        wait_for(lambda: self.about()["standby"]["state"] == state)

    def appoint(self, standby, name="b"):
        standby.follow(self, "--follow-as", name)
        self.ask("PUT /v1/standby", {"name": name})
        self.await_standby("ready")
        return standby

    def catch_up(self, leader):
        position = str(leader.about()["position"])
        wait_for(lambda: self.send("GET /v1", Scatterd_Min_Position=position).status == 200)

    def equals(self, leader):
        self.catch_up(leader)
        assert self.store() == leader.store()
        assert self.everything() == leader.everything()
        assert self.send("GET /v1/export").data == leader.send("GET /v1/export").data

    def add(self, name="t", rows=(0,), **headers):
        return self.send("POST /v1/ops/ScatterNd", adding(name, rows), **headers)


class Relay:
    """Stands between a follower and its leader, whose replies pass through `change`."""

    def __init__(self, leader):
        self.leader, self.change = leader, lambda data: data
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            try:
                near = self.listener.accept()[0]
            except OSError:
                return
            threading.Thread(target=self.serve, args=(near,), daemon=True).start()

    def serve(self, near):
        host, port = self.leader.address.split(":")
        with near, suppress(OSError), socket.create_connection((host, int(port))) as far:
            threading.Thread(target=self.pump, args=(near, far, bytes), daemon=True).start()
            self.pump(far, near, lambda data: self.change(data))

    @staticmethod
    def pump(source, sink, change):
        """Cuts the connection once `change` has made a piece shorter."""
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(changed := change(data))
                if len(changed) < len(data):
                    break
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
