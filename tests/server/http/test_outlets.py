"""Standard error and standard output, when nobody reads them."""

import json
import os
import pty
import re
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support.daemon import READY, clean_environment

SECONDS = 20
LONG_PATH = "/" + "x" * 500
FLOOD = 8000  # such lines are more than the daemon queues


def a_pipe():
    return os.pipe()


def a_non_blocking_pipe():
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    return ours, theirs


def a_socket():
    return [each.detach() for each in socket.socketpair()]


def a_stopped_terminal():
    ours, theirs = pty.openpty()
    termios.tcflow(theirs, termios.TCOOFF)
    return ours, theirs


@pytest.fixture
def launch():
    started = []

    def run(*flags, prefix=(), **streams):
        command = [*prefix, os.environ["SCATTERD_BIN"], "--listen=127.0.0.1:0", *flags]
        streams.setdefault("stdout", subprocess.PIPE)
        started.append(subprocess.Popen(command, env=clean_environment(), text=True, **streams))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def flood(process, count):
    """Has that many requests logged, and one more. Returns how many lines were dropped."""
    address = process.stdout.readline().removeprefix(f"{READY}http://").strip()
    with closing(HTTPConnection(address, timeout=SECONDS)) as connection:
        for path in [LONG_PATH] * count + ["/metrics"]:
            connection.request("GET", path)
            text = connection.getresponse().read().decode()
    return int(re.search(r"^scatterd_stderr_lines_dropped_total (\d+)", text, re.MULTILINE)[1])


def stop(process):
    process.terminate()
    assert process.wait(SECONDS) == 0


@pytest.mark.parametrize("make", [a_pipe, a_non_blocking_pipe, a_socket, a_stopped_terminal])
def test_it_serves_and_stops_while_nobody_reads(launch, make):
    ours, theirs = make()
    was_blocking = os.get_blocking(theirs)
    process = launch("--log-requests", stderr=theirs)
    assert flood(process, 1000) == 0  # more than the system holds, so the rest are queued
    stop(process)
    assert os.get_blocking(theirs) == was_blocking
    os.close(ours)
    os.close(theirs)


def test_a_late_reader_gets_whole_lines_and_the_count_of_the_rest(launch):
    process = launch("--log-requests", "--log-format=json", stderr=subprocess.PIPE)
    dropped = flood(process, FLOOD)
    messages = []
    while not messages or not messages[-1].startswith("lines dropped"):
        messages.append(json.loads(process.stderr.readline())["message"])
    reported = int(messages[-1].rpartition(" ")[2])
    assert 0 < dropped <= reported == FLOOD + 1 - messages.count("request")
    stop(process)
    assert json.loads(process.stderr.readline())["message"] == "draining"


def test_a_reader_that_keeps_up_loses_nothing(launch):
    process = launch("--log-requests", stderr=subprocess.PIPE)
    with ThreadPoolExecutor() as pool:
        text = pool.submit(process.stderr.read)
        try:
            assert flood(process, FLOOD) == 0
        finally:
            stop(process)
    assert text.result().count(" info: request ") == FLOOD + 1


def test_the_last_words_reach_a_terminal(launch):
    ours, theirs = pty.openpty()
    assert launch("--durability=some", stderr=theirs).wait(SECONDS) == 1
    os.close(theirs)
    assert b"--durability" in os.read(ours, 1000)
    os.close(ours)


def test_a_pipe_without_a_reader_only_loses_lines(launch):
    ours, theirs = os.pipe()
    os.close(ours)
    process = launch("--log-requests", stderr=theirs)
    os.close(theirs)
    assert flood(process, 100) > 0
    stop(process)


def test_it_stops_although_standard_output_is_full(launch):
    ours, theirs = a_non_blocking_pipe()
    with suppress(BlockingIOError):
        while os.write(theirs, b"."):
            pass
    os.set_blocking(theirs, True)
    process = launch(stdout=theirs, stderr=subprocess.PIPE)
    assert "is ready" in process.stderr.readline()
    stop(process)
    os.close(ours)
    os.close(theirs)


def test_a_closed_standard_error_is_given_to_nothing_else(launch, tmp_path):
    process = launch("--data-dir", tmp_path, prefix=("sh", "-c", 'exec "$@" <&- 2>&-', "sh"))
    assert process.stdout.readline().startswith(READY)
    assert Path(f"/proc/{process.pid}/fd/2").samefile(os.devnull)
    stop(process)
