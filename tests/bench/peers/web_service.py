"""The small scatter as one would serve it with FastAPI and NumPy. The argument is the workers."""

import multiprocessing
import signal
import socket
import sys
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from bench.arrays import Array, along_axis
from support.daemon import READY


def _array(tensor: dict[str, Any]) -> Array:
    return np.array(tensor["data"], tensor["dtype"])


async def scatter_add(request: Request) -> JSONResponse:
    call = await request.json()
    result, index = _array(call["self"]), _array(call["index"])
    np.add.at(result, along_axis(index, call["dim"]), _array(call["src"]))
    output = {"dtype": result.dtype.name, "shape": result.shape, "data": result.ravel().tolist()}
    return JSONResponse({"output": output})


def main() -> None:
    app = FastAPI()
    app.add_api_route("/v1/ops/Scatter", scatter_add, methods=["POST"])
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    for _ in range(int(sys.argv[1])):
        fork = multiprocessing.get_context("fork")
        fork.Process(target=server.run, args=([listener],), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which also ends the workers
    print(f"{READY}http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
