"""Small calls: how many a second."""

import json
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from bench.arrays import WrongResultError
from bench.connection import Connection
from bench.context import Context
from bench.report import row, table, times
from support.daemon import Server, daemon, serve

PATH = "/v1/ops/Scatter?format=values"
REQUEST = {
    "self": {"dtype": "float32", "data": [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]},
    "dim": 1,
    "index": {"dtype": "int64", "data": [[0, 0, 2], [1, 0, 2]]},
    "src": {"dtype": "float32", "data": [[-1, -2, -3], [-4, -5, -6]]},
    "reduce": "add",
}
ANSWER = [-3, 1, -1, 3, -1, 1, 0, 7, 8, 9, 10, 11]
TURN_SECONDS = 1
TOKENS = 1000


def _wrk(url: str, *body: str) -> float:
    """Requests a second."""
    script = Path(__file__).with_name("wrk.lua")
    command = ["wrk", "-t1", "-c16", f"-d{TURN_SECONDS}s", "--timeout=60s", f"-s{script}", url]
    output = subprocess.check_output([*command, "--", *body], text=True)
    summary = json.loads(output.splitlines()[-1])
    if summary["errors"] or not summary["requests"]:
        raise WrongResultError(f"wrk saw errors or no replies:\n{output}")
    return float(summary["requests"] / summary["microseconds"] * 1e6)


def _checked_load(server: Server) -> tuple[str, str]:
    with closing(Connection(server)) as connection:
        if (data := connection.json("POST", PATH, REQUEST)["output"]["data"]) != ANSWER:
            raise WrongResultError(f"the small call gave {data}")
    return server.url + PATH, json.dumps(REQUEST)


def rate(bench: Context) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(bench.daemon())
        loads = {"/healthz": (server.url + "/healthz",), "Inline Scatter": _checked_load(server)}
        if "fastapi" in bench.peers:
            peer = serve(sys.executable, "-m", "bench.peers.web_service", str(bench.workers))
            loads["FastAPI and NumPy"] = _checked_load(stack.enter_context(peer))
        turns = [[_wrk(*load) for load in loads.values()] for _ in range(bench.rounds)]

    rates = dict(zip(loads, map(median, zip(*turns, strict=True)), strict=True))
    table("Small calls, from wrk on 16 connections", "Request", "A second")
    for name, value in rates.items():
        row(name, f"{value:,.0f}")


def tokens(bench: Context) -> None:
    """Both daemons are sent the token, so that only its check differs."""
    made = [secrets.token_hex(32) for _ in range(TOKENS)]
    call = json.dumps(REQUEST | {"self": "team0.x", "inplace": True})
    with ExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "access")
        file.write_text("".join(f"t{i} {each} write team{i}.\n" for i, each in enumerate(made)))
        flags = ("--workers", str(bench.workers), "--access-file", str(file))
        servers = [
            stack.enter_context(bench.daemon()),
            stack.enter_context(daemon(bench.program, *flags)),
        ]
        for server in servers:
            with closing(Connection(server, made[0])) as connection:
                connection.fill("team0.x", "float32", (3, 4))
        turns = [
            [_wrk(server.url + PATH, call, made[0]) for server in servers]
            for _ in range(3 * bench.rounds)
        ]

    table("A small update in place, with and without tokens", "Tokens", "A second", "Ratio")
    for i, count in enumerate((0, TOKENS)):
        ratio = median(turn[i] / turn[0] for turn in turns)
        row(f"{count:,}", f"{median(turn[i] for turn in turns):,.0f}", times(ratio))
