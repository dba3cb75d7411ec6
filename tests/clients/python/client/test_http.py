"""Replies as a gateway may frame them."""

import gzip
import socket
import threading
import zlib

import numpy as np
import pytest
import safetensors.numpy
from rig import assert_same, refused

import scatterd

FOUND = b"HTTP/1.1 200 OK\r\nscatterd-instance: i\r\n"
HEAD = b"scatterd-instance: i\r\nSCATTERD-DTYPE:uint8\r\nScatterd-Shape:  3 \r\n"
OK, CHUNKED = b"HTTP/1.1 200 OK\r\n" + HEAD, b"Transfer-Encoding: chunked\r\n\r\n"
EXPORT = safetensors.numpy.save({"a": np.arange(5), "b": np.ones(3, np.uint8)})


def sized(body):
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def in_chunks(body):
    return CHUNKED + (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"


def until_closed(body):
    return b"\r\n" + body


def gzipped(body):
    return b"Content-Encoding: gzip\r\n" + sized(gzip.compress(body))


every_framing = pytest.mark.parametrize("framed", [sized, in_chunks, until_closed, gzipped])


@pytest.fixture
def answering(cleanup):
    """A client of a server that gives these replies, and hangs up after each or after all."""

    def start(*replies, keep_alive=False):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))

        def answer():
            for some in [replies] if keep_alive else [[reply] for reply in replies]:
                with listener.accept()[0] as line:
                    for reply in some:
                        line.recv(4096)
                        line.sendall(reply)

        threading.Thread(target=answer, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return cleanup.enter_context(scatterd.Client(url, retries=0, timeout=10))

    return start


@pytest.mark.parametrize(
    ("reply", "keep_alive"),
    [
        (OK + sized(b"abc"), True),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK + sized(b"abc"), True),
        (b"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + OK + sized(b"abc"), True),
        (OK + CHUNKED + b"1;x=y\r\na\r\n02\r\nbc\r\n0\r\nTrailer: t\r\n\r\n", True),
        (OK + gzipped(b"abc"), True),
        (OK + b"Content-Encoding: deflate\r\n" + in_chunks(zlib.compress(b"abc")), True),
        (OK + b"Connection: Close\r\n" + sized(b"abc"), False),
        (b"HTTP/1.0 200 OK\r\n" + HEAD + b"\r\nabc", False),
    ],
)
def test_every_framing(answering, reply, keep_alive):
    client = answering(reply, reply, keep_alive=keep_alive)
    for _ in range(2):
        assert_same(client.get("x"), list(b"abc"), "uint8")


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0\r\n",
        FOUND,
        OK + b"Content-Le",
        OK + b"A: b\r\n" * 100 + b"\r\nabc",
        OK + b"Content-Length: 3\r\n\r\nab",
        OK + b"Content-Length: 2\r\n\r\nabc",
        OK + CHUNKED + b"3\r\nab",
        OK + CHUNKED + b"3\r\nabc\r\n",
        OK + CHUNKED + b"-3\r\nabc\r\n0\r\n\r\n",
        OK + b"Content-Encoding: gzip\r\n" + sized(b"abc"),
        *(
            OK + framed(body)
            for framed in (sized, in_chunks, until_closed, gzipped)
            for body in (b"ab", b"abcd")
        ),
    ],
)
def test_a_broken_reply_is_never_taken_for_an_answer(answering, reply):
    with refused("no answer came", status=None):
        answering(reply).get("x")


@pytest.mark.parametrize("header", [b"Content-Encoding: compress", b"Transfer-Encoding: gzip"])
def test_an_encoding_that_cannot_be_undone_is_refused(answering, header):
    with refused(header.decode().replace(":", "")):
        answering(OK + header + b"\r\n" + sized(b"abc")).get("x")


@every_framing
def test_a_range(answering, framed):
    start = b"HTTP/1.1 206 Partial Content\r\n" + HEAD + b"Content-Range: bytes 1-2/3\r\n"
    assert_same(answering(start + framed(b"bc")).read("x", 1, 2), list(b"bc"), "uint8")
    with refused("cut short"):
        answering(start + framed(b"b")).read("x", 1, 2)


@every_framing
def test_json(answering, framed):
    assert answering(FOUND + framed(b'{"workers": 12}')).info() == {"workers": 12}
    with refused("cut short"):
        answering(FOUND + framed(b'{"workers": 1')).info()


@every_framing
def test_an_export_that_was_cut_leaves_the_file(answering, framed, tmp_path):
    path = tmp_path / "backup.safetensors"
    path.write_text("old")
    for end in 0, 4, 20, -4, -1:
        with refused("cut short"):
            answering(FOUND + framed(EXPORT[:end])).export(path)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with refused("with a tensor in it"):
        answering(FOUND + framed(safetensors.numpy.save({}))).export(path)
    answering(FOUND + framed(EXPORT)).export(path)
    assert path.read_bytes() == EXPORT


@pytest.mark.parametrize("chunks", [b"", b"0\r\n\r\n"])
def test_a_204_has_no_body_whatever_its_head_says(answering, chunks):
    reply = b"HTTP/1.1 204 No Content\r\nScatterd-Instance: i\r\n" + CHUNKED + chunks
    client = answering(reply, reply)
    assert client.healthy() and client.healthy()


def test_a_header_cannot_hold_another(client):
    with refused("If-Match .* one line of ASCII"):
        client.get("x", if_match='"1"\r\nRange: bytes=0-0')
