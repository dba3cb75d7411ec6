import http.client
import json
import os
import signal
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass
from email.message import Message

import pytest

from support.daemon import PATIENCE_SECONDS, READY, clean_environment

ACCESS = """\
ann    secret-of-ann     write  a.
bob    secret-of-bob     write  b.
twin   secret-of-twin    write  a.
reader secret-of-reader  read   a.
all    secret-of-all     write
viewer secret-of-viewer  read
"""


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Team:
    """A daemon that several people share. The token of NAME is secret-of-NAME."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.access_file, self.token_file = folder / "access", folder / "token"
        self.access_file.write_text(ACCESS)
        self.token_file.write_text("secret-of-root\n")
        self.tokens = ["--access-file", self.access_file, "--token-file", self.token_file]

    def launch(self, *flags):
        command = [os.environ["SCATTERD_BIN"], "--listen=127.0.0.1:0", *self.tokens, *flags]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, env=clean_environment(), text=True
            )

    def spawn(self, *flags):
        """Whether it has started."""
        self.launch(*flags)
        with self.process.stdout as output:
            self.url = output.readline().removeprefix(READY).strip()
        return self.url != ""

    def start(self, *flags):
        assert self.spawn(*flags), self.log()
        return self

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.01)
        return result

    def reload(self):
        """Gives the line that it logs."""
        before = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        return self.wait_for(lambda: self.log()[before:])

    def connect(self):
        address = self.url.removeprefix("http://")
        return closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS))

    def ask(self, who, line, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if who:
            headers["Authorization"] = f"Bearer secret-of-{who}"
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with self.connect() as connection:
            connection.request(*line.split(" ", 1), data, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def expect(self, status, who, line, body=None, **headers):
        reply = self.ask(who, line, body, **headers)
        assert reply.status == status, (who, line, body, reply.body)
        return reply

    def put(self, *names, who="root", query=""):
        for name in names:
            body = {"dtype": "int32", "data": [1, 2]}
            assert self.ask(who, f"PUT /v1/tensors/{name}{query}", body).status in (200, 201)


@pytest.fixture
def team(tmp_path):
    made = Team(tmp_path)
    yield made
    if made.process and made.process.returncode is None:
        assert made.end() == 0, made.log()
