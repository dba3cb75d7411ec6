"""Runs the real scatterctl against a real daemon."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.daemon import clean_environment, daemon

DAEMON = Path(os.environ["SCATTERD_BIN"]).resolve()
PROGRAM = DAEMON.with_name("scatterctl")


class Scatterctl:
    program = PROGRAM

    def __init__(self, url):
        self.environment = clean_environment() | {"SCATTERD_URL": url}

    def __call__(self, *words, status=0, stdin=b"", **variables):
        done = subprocess.run(
            [PROGRAM, *map(str, words)],
            input=stdin,
            capture_output=True,
            env=self.environment | variables,
        )
        done.out = done.stdout.decode(errors="replace")
        done.err = done.stderr.decode(errors="replace")
        assert done.returncode == status, done.out + done.err
        assert "Sanitizer" not in done.err
        assert "runtime error" not in done.err
        return done

    def json(self, *words, **options):
        return json.loads(self("--json", *words, **options).out)


@pytest.fixture(scope="session")
def daemon_program():
    return DAEMON


@pytest.fixture(scope="module")
def server():
    with daemon(DAEMON) as started:
        yield started


@pytest.fixture
def ctl(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Scatterctl(server.url)
