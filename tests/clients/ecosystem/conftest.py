from contextlib import closing

import pytest
from plain import Connection
from rig import PROGRAM

from support.daemon import daemon


@pytest.fixture
def http(url):
    with closing(Connection(url)) as connection:
        yield connection


@pytest.fixture
def start(cleanup):
    """Starts a daemon with flags of its own, and connects to it."""

    def connect(*flags):
        server = cleanup.enter_context(daemon(PROGRAM, "--workers", "2", *map(str, flags)))
        return cleanup.enter_context(closing(Connection(server.url)))

    return connect
