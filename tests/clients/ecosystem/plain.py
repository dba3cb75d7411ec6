"""HTTP without a client library in between."""

import http.client
import json
from dataclasses import dataclass
from email.message import Message

import numpy as np


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Connection(http.client.HTTPConnection):
    """The daemon has counted and logged a request by the time it reads this connection's next."""

    def __init__(self, url):
        super().__init__(url.removeprefix("http://"), timeout=120)

    def ask(self, line, body=None, headers=None):
        method, path = line.split(" ", 1)
        if isinstance(body, dict):
            body = json.dumps(body, default=tensor).encode()
        self.request(method, path, body, headers or {})
        reply = self.getresponse()
        return Reply(reply.status, reply.headers, reply.read())

    def expect(self, status, line, body=None, headers=None):
        reply = self.ask(line, body, headers)
        assert reply.status == status, reply.body
        return reply

    def read(self, name):
        return array(self.expect(200, f"GET /v1/tensors/{name}?format=values").json)


def tensor(values):
    return {"dtype": values.dtype.name, "shape": values.shape, "data": values.ravel().tolist()}


def array(tensor):
    return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])
