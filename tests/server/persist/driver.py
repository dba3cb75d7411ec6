"""A real daemon on a data folder, which a test can kill, stop and start again."""

import io
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import urllib3

from support.daemon import PATIENCE_SECONDS, READY, clean_environment

SCATTERD = Path(os.environ["SCATTERD_BIN"])
MIB = 1 << 20
MODES = ["sync", "lazy", "snapshot"]
KILL, STOP = signal.SIGKILL, signal.SIGTERM
DRAWS = {"normal": [0, 1], "seed": 7}


class Daemon:
    def __init__(self, folder):
        self.folder, self.process, self.launcher = folder, None, []
        self.environment, self.umask = clean_environment(), -1
        self.pool = urllib3.PoolManager(retries=False, timeout=PATIENCE_SECONDS, maxsize=8)

    def spawn(self, *flags):
        command = [*self.launcher, SCATTERD, "--listen=127.0.0.1:0", "--data-dir", self.folder]
        command += flags
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=self.environment, umask=self.umask, **pipes)
        return self.process.stdout.readline()

    def start(self, *flags):
        line = self.spawn(*flags)
        assert line.startswith(READY), self.process.stderr.read()
        self.url = line.removeprefix(READY).strip()

    def end(self, how=KILL):
        """Gives what it has logged."""
        self.process.send_signal(how)
        return self.process.communicate()[1]

    def close(self):
        if self.process and self.process.returncode is None:
            self.end()

    def restart(self, *flags, how=KILL):
        logged = self.end(how)
        assert self.process.returncode == (0 if how == STOP else -how), logged
        self.start(*flags)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)
        assert any("tokens read again" in line for line in self.process.stderr)

    def send(self, line, body=None, **headers):
        method, path = line.split()
        data = json.dumps(body) if isinstance(body, dict) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.pool.request(method, self.url + path, body=data, headers=headers)

    def ask(self, line, body=None, status=None, **headers):
        reply = self.send(line, body, **headers)
        assert reply.status == status or (not status and reply.status < 300), (line, reply.data)
        return reply

    def fill(self, name, shape, value=0, dtype="int32"):
        return self.ask(f"PUT /v1/tensors/{name}", {"dtype": dtype, "shape": shape, "fill": value})

    def use_up_memory(self, query=""):
        count = 0
        for size in MIB, 1 << 16:
            ballast = {"dtype": "uint8", "shape": [size], "fill": 1}
            while self.send(f"PUT /v1/tensors/ballast{count}{query}", ballast).status == 201:
                count += 1

    def array(self, name):
        return np.load(io.BytesIO(self.ask(f"GET /v1/tensors/{name}?format=npy").data))

    def listing(self):
        return self.ask("GET /v1/tensors").json()["tensors"]

    def names(self):
        return [each["name"] for each in self.listing()]

    def everything(self):
        """Each tensor's description, ETag and bytes."""
        listed = self.listing()
        replies = [self.ask(f"GET /v1/tensors/{each['name']}?format=raw") for each in listed]
        return listed, [(reply.headers["ETag"], reply.data) for reply in replies]

    def store(self):
        return self.ask("GET /v1").headers["Scatterd-Store"]

    def metric(self, name):
        return float(
            self.ask("GET /metrics").data.decode().split(f"\nscatterd_{name} ")[1].split()[0]
        )

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


def adding(name, rows, amount=1, **fields):
    fixed = {"input": name, "updates": amount, "reduce": "add", "inplace": True}
    return fixed | {"indices": [[row] for row in rows]} | fields


def uploading(name, size):
    """The line and body of an upload that nothing can shorten."""
    return f"PUT /v1/tensors/{name}?dtype=uint8&shape={size}", np.random.default_rng().bytes(size)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
