"""Replies as a gateway may frame them."""

import socket
import threading

import pytest
from rig import assert_same, refused

import scatterd

HEAD = b"scatterd-instance: i\r\nSCATTERD-DTYPE:uint8\r\nScatterd-Shape:  3 \r\n"
OK, CHUNKED = b"HTTP/1.1 200 OK\r\n" + HEAD, b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def answering(cleanup):
    """A client of a server that gives this reply twice, on one connection or on two."""

    def start(reply, connections):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))

        def answer():
            for _ in range(connections):
                with listener.accept()[0] as line:
                    for _ in range(2 // connections):
                        line.recv(4096)
                        line.sendall(reply)

        server = threading.Thread(target=answer, daemon=True)
        server.start()
        cleanup.callback(server.join, 60)
        return scatterd.Client(f"http://127.0.0.1:{listener.getsockname()[1]}", retries=0)

    return start


@pytest.mark.parametrize(
    ("reply", "connections"),
    [
        (OK + b"Content-Length: 3\r\n\r\nabc", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Content-Length: 3\r\n\r\nabc", 1),
        (OK + CHUNKED + b"1;x=y\r\na\r\n02\r\nbc\r\n0\r\nTrailer: t\r\n\r\n", 1),
        (OK + b"Connection: Close\r\nContent-Length: 3\r\n\r\nabc", 2),
        (b"HTTP/1.0 200 OK\r\n" + HEAD + b"\r\nabc", 2),
    ],
)
def test_every_framing(answering, reply, connections):
    client = answering(reply, connections)
    for _ in range(2):
        assert_same(client.get("x"), list(b"abc"), "uint8")


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0\r\n",
        OK + b"Content-Le",
        OK + b"A: b\r\n" * 100 + b"\r\nabc",
        OK + b"Content-Length: 3\r\n\r\nab",
        OK + b"Content-Length: 2\r\n\r\nabc",
        OK + b"\r\nab",
        OK + CHUNKED + b"3\r\nab",
        OK + CHUNKED + b"3\r\nabc\r\n",
        OK + CHUNKED + b"-3\r\nabc\r\n0\r\n\r\n",
    ],
)
def test_a_broken_reply_is_never_taken_for_an_answer(answering, reply):
    client = answering(reply, 2)
    for _ in range(2):
        with refused("no answer came", status=None):
            client.get("x")


def test_a_header_cannot_hold_another(client):
    with refused("If-Match .* one line of ASCII"):
        client.get("x", if_match='"1"\r\nRange: bytes=0-0')
