"""The client of one daemon, or of a leader and its followers."""

import operator
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scatterd._arrays import (
    Array,
    DType,
    ShapeLike,
    as_array,
    as_elements,
    dtype_of,
    is_untyped,
    narrowed,
    shape_of,
)
from scatterd._batch import Batch
from scatterd._connection import Body
from scatterd._errors import Error, invalid
from scatterd._export import export
from scatterd._frame import call_request, call_route, conditions, json_bytes, number, route
from scatterd._handles import (
    Executor,
    Stream,
    Tensor,
    View,
    name_from,
    reference,
    result_from,
    tensor_from,
)
from scatterd._model_files import body_of
from scatterd._operands import NUMBER_TYPES, Prototype
from scatterd._operators import Operators
from scatterd._peers import Peers
from scatterd._reply import Json, Reply
from scatterd._transport import Request, Transport

DEFAULT_URL = "http://127.0.0.1:8470"
BINARY = {"Content-Type": "application/octet-stream"}
STORED = (str, Tensor, View, Mapping)  # the operands that are not arrays
# Ids are much of what these are sent, and their dtype has no bearing on the result.
ROW_OPERATORS = {"IndexReduce", "SegmentReduce"}


def _tensor_route(tensor: Tensor | str, *action: str, **query: object) -> str:
    return route("tensors", name_from(tensor), *action, **query)


def _raw_query(array: Array) -> Json:
    return {"dtype": array.dtype.name, "shape": ",".join(map(str, array.shape))}


def _filler(value: complex, random: Mapping[str, Any] | None) -> Json:
    if random is None:
        return {"fill": number(value)}
    if value != 0:
        raise invalid("random", "give a value to fill with or random, but not both")
    return {"random": dict(random)}


def range_request(name: Tensor | str, offset: int, into: Array, if_match: str | None) -> Request:
    headers = conditions(if_match) | {"Range": f"bytes={offset}-{offset + into.nbytes - 1}"}
    return Request("GET", _tensor_route(name, format="raw"), headers=headers, into=into)


def download_request(name: Tensor | str) -> Request:
    return Request("GET", _tensor_route(name, format="raw"))


def meta_request(name: Tensor | str, if_match: str | None = None) -> Request:
    return Request("GET", _tensor_route(name, format="meta"), headers=conditions(if_match))


def patch_request(name: Tensor | str, offset: int, body: Body, if_match: str | None) -> Request:
    headers = BINARY | conditions(if_match)
    return Request("PATCH", _tensor_route(name, offset=offset), body, headers).keyed()


def snapshot_request() -> Request:
    return Request("POST", route("snapshot"), is_slow=True).keyed()


class Client(Operators[Array, Tensor]):
    """Talks to one daemon. It may be shared by threads, inherited by a fork, and pickled.

    Args:
        url: `http://HOST:PORT`, `https://HOST:PORT` or `unix:PATH`. Default: SCATTERD_URL. Several,
            separated by commas, are a leader and its followers. Calls then go to the leader with
            the highest term, and reads to a follower only until a leader has been found.
        token: The bearer token. Default: SCATTERD_TOKEN. A pickled client contains it.
        ca_file: The authorities to trust. Default: SCATTERD_CA_FILE, or else the system's.
        timeout: Seconds of silence after which an attempt fails. None waits for ever.
        retries: Further attempts after a broken connection, a time-out or a 503. By default 4, and
            once a daemon has answered, as many as fit in `timeout`, to wait through its restart.
        pinned: Raise RestartError from every call once the daemon has restarted.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float | None = 60,
        retries: int | None = None,
        pinned: bool = False,
    ) -> None:
        url = (url or os.getenv("SCATTERD_URL") or DEFAULT_URL).strip()
        token = os.getenv("SCATTERD_TOKEN", "") if token is None else token
        ca_file = os.fspath(ca_file or os.getenv("SCATTERD_CA_FILE") or "") or None
        self._transport = Transport(Peers(url, ca_file, timeout), token.strip(), retries, pinned)
        self._prototypes: dict[str, Prototype] = {}

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the idle connections. A later call opens a new one."""
        self._transport.peers.close()

    def _send(self, request: Request) -> Reply:
        return self._transport.send(request)

    def _get(self, target: str) -> Json:
        return self._send(Request("GET", target)).json

    # The daemon

    @property
    def url(self) -> str:
        return self._transport.peers.url

    def info(self) -> Json:
        """Version, instance, role, term, position, lag, workers, limits and memory in use."""
        return self._send(Request("GET", route(), is_about_daemon=True)).json

    def healthy(self) -> bool:
        return self._transport.answers("/healthz")

    def ready(self) -> bool:
        """False while the daemon is loading or draining, and if none answers."""
        return self._transport.answers("/readyz")

    def metrics(self) -> str:
        """In Prometheus's text format."""
        return self._send(Request("GET", "/metrics", is_about_daemon=True)).text.decode()

    def openapi(self) -> Json:
        return self._get(route("openapi.json"))

    def snapshot(self) -> Json:
        """Returns once the tensors without a ttl are on the daemon's disk."""
        return self._send(snapshot_request()).json

    def export(self, path: str | os.PathLike[str], prefix: str = "") -> None:
        """Saves the tensors without a ttl as one safetensors file, all as of one moment.

        An existing file is replaced only once the new one is whole and on the disk. It is an error
        if there is no such tensor.
        """
        export(self._send, Path(path), prefix)

    def load(
        self, path: str | os.PathLike[str], prefix: str = "", *, ttl: float | None = None
    ) -> int:
        """Stores all the tensors of a safetensors file at one instant, and says how many they are.

        `path` may also be the `.index.json` of a model in several such files.
        Tensors of the same names are replaced, and must fit in memory beside the new ones.
        """
        return self._load(body_of(Path(path)), prefix, ttl)

    def _load(self, file: Body, prefix: str = "", ttl: float | None = None) -> int:
        target = route("import", prefix=prefix or None, ttl=ttl)
        request = Request("POST", target, file, BINARY, is_slow=True)
        said = self._send(request.keyed()).json
        for name, reason in said.get("left_out", {}).items():
            warnings.warn(f"left out {name!r}: {reason}", stacklevel=3)
        return int(said["tensors"])

    def accept_restart(self) -> None:
        """Pins a pinned client to the daemon that answers now."""
        self._transport.refresh()

    # Followers

    @property
    def position(self) -> int:
        """The furthest place in the log that a reply has shown. It covers this client's writes."""
        return self._transport.seen.position

    @property
    def min_position(self) -> int:
        """Set it to a writer's `position`, and reads wait for a follower to get that far."""
        return self._transport.min_position

    @min_position.setter
    def min_position(self, position: int) -> None:
        if operator.index(position) < 0:
            raise invalid("min_position", f"min_position is {position}, but must be 0 or more")
        self._transport.min_position = operator.index(position)

    def promote(self) -> Json:
        """Makes this follower a leader, and gives its role and term. It needs a single URL."""
        self._transport.peers.require_one("promote")
        return self._send(Request("POST", route("promote"), is_about_daemon=True)).json

    def set_standby(self, name: str | None, *, discarded: bool = False) -> Json:
        """Has this leader's writes wait for the follower of that name. It needs a single URL.

        None ends that. Dismissing or replacing a standby that cannot be told gives a new store id,
        unless `discarded` is your word that its folder will never be promoted.
        """
        self._transport.peers.require_one("set_standby")
        text = json_bytes({"name": name} | ({"discarded": True} if discarded else {}))
        headers = {"Content-Type": "application/json"}
        return self._send(
            Request("PUT", route("standby"), [text], headers, is_about_daemon=True)
        ).json

    # Tensors

    def put(
        self,
        name: Tensor | str | None,
        data: ArrayLike,
        *,
        dtype: Any = None,
        ttl: float | None = None,
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = True,
        if_match: str | None = None,
    ) -> Tensor:
        """Stores `data`, as `dtype` if given. For None the daemon picks a name, and a ttl."""
        array = as_array(data, "data", None if dtype is None else dtype_of(dtype))
        query = _raw_query(array) | {
            "ttl": ttl,
            "metadata": json_bytes(dict(metadata)) if metadata else None,
        }
        return self._upload(
            name, query, array, BINARY | conditions(if_match, None if overwrite else "*")
        )

    def fill(
        self,
        name: Tensor | str | None,
        shape: ShapeLike,
        dtype: Any = "float32",
        value: complex = 0,
        *,
        random: Mapping[str, Any] | None = None,
        keyed: Mapping[str, Any] | None = None,
        ttl: float | None = None,
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = True,
        if_match: str | None = None,
    ) -> Tensor:
        """As `put`, for a tensor that the daemon makes with `value` in every cell.

        Or it draws the cells by `random`, which is `{"normal": (MEAN, STD), "seed": N}` or
        `{"uniform": (LOW, HIGH), "seed": N}`. With `keyed`, such as `{}` or `{"max_rows": N}`, it
        is a keyed table: `shape` starts with 0, and those are the initial values of its rows.
        """
        tensor = {"dtype": dtype_of(dtype).name, "shape": shape_of(shape)} | _filler(value, random)
        tensor |= {} if keyed is None else {"keyed": keyed}
        text = json_bytes(tensor | ({"metadata": dict(metadata)} if metadata else {}))
        headers = {"Content-Type": "application/json"} | conditions(
            if_match, None if overwrite else "*"
        )
        return self._upload(name, {"ttl": ttl}, text, headers)

    def _upload(
        self, name: Tensor | str | None, query: Json, body: bytes | Array, headers: dict[str, str]
    ) -> Tensor:
        if name is None:
            request = Request("POST", route("tensors", **query), [body], headers)
        else:
            request = Request("PUT", _tensor_route(name, **query), [body], headers)
        return self._handle(request.keyed())

    def _handle(self, request: Request) -> Tensor:
        reply = self._send(request)
        return tensor_from(self, reply.json, reply.headers.get("etag"))

    def tensor(self, name: Tensor | str) -> Tensor:
        """A fresh handle, without the contents. This renews the ttl."""
        return self._handle(meta_request(name))

    def get(
        self, name: Tensor | str, *, out: Array | None = None, if_match: str | None = None
    ) -> Array:
        """Downloads into a new array, or into `out`, which must have the same dtype and shape."""
        return self._download(_tensor_route(name, format="raw"), out, if_match)

    def read_rows(
        self,
        name: Tensor | str,
        start: int = 0,
        stop: int | None = None,
        *,
        out: Array | None = None,
        if_match: str | None = None,
    ) -> Array:
        """As `get`, for the rows from `start` up to `stop`."""
        rows = f"{start}:{'' if stop is None else stop}"
        return self._download(_tensor_route(name, rows=rows, format="raw"), out, if_match)

    def write_rows(
        self, name: Tensor | str, start: int, rows: ArrayLike, *, if_match: str | None = None
    ) -> Tensor:
        """Overwrites the rows from `start` on. A list takes the tensor's dtype."""
        array = as_array(rows, "rows", self.tensor(name).dtype if is_untyped(rows) else None)
        target = _tensor_route(name, row=start, **_raw_query(array))
        return self._handle(
            Request("PATCH", target, [array], BINARY | conditions(if_match)).keyed()
        )

    def _download(self, target: str, out: Array | None, if_match: str | None) -> Array:
        if out is not None and not (isinstance(out, np.ndarray) and out.flags.writeable):
            raise invalid("out", "out must be a writable NumPy array")
        array = self._send(Request("GET", target, headers=conditions(if_match), into=out)).array
        assert array is not None
        return array

    def read(
        self, name: Tensor | str, offset: int, size: int, *, if_match: str | None = None
    ) -> Array:
        """`size` bytes from byte `offset` on, as uint8. All must lie within the tensor."""
        if offset < 0 or size < 0:
            raise invalid("offset", f"offset is {offset} and size {size}, but must be 0 or more")
        into = np.empty(size, np.uint8)
        if size:
            self._send(range_request(name, offset, into, if_match))
        elif if_match is not None:  # HTTP has no empty range
            self._send(meta_request(name, if_match))
        return into

    def patch(
        self,
        name: Tensor | str,
        offset: int,
        data: bytes | bytearray | memoryview | ArrayLike,
        *,
        if_match: str | None = None,
    ) -> Tensor:
        """Overwrites from byte `offset` on, with bytes, a uint8 array, or the tensor's elements.

        A list takes the tensor's dtype, and any other array must have it.
        """
        body: bytes | Array
        if isinstance(data, bytes):
            body = data
        elif is_untyped(data) or (body := as_array(data, "data")).dtype != np.uint8:
            body = as_elements(data, "data", self.tensor(name).dtype)
            if offset % body.itemsize:
                rule = f"a {body.dtype.name} starts at a multiple of {body.itemsize}"
                raise invalid("offset", f"offset is {offset} bytes, but {rule}")
        return self._handle(patch_request(name, offset, [body], if_match))

    def resize(
        self,
        name: Tensor | str,
        rows: int,
        fill: complex = 0,
        *,
        random: Mapping[str, Any] | None = None,
        if_match: str | None = None,
    ) -> Tensor:
        """Drops rows from the end, or adds rows there, which are made as `Client.fill` does."""
        request = call_request(
            _tensor_route(name, "resize"), {"rows": rows} | _filler(fill, random)
        )
        request.headers |= conditions(if_match)
        return self._handle(request.keyed())

    def rename(
        self,
        name: Tensor | str,
        to: Tensor | str,
        *,
        ttl: float | None = None,
        overwrite: bool = True,
        if_match: str | None = None,
    ) -> Tensor:
        """Gives a handle under the new name. A tensor called `to` is replaced in the same step.

        It loses any ttl that it had, and expires only if `ttl` is given.
        """
        fields = {"to": to.name if isinstance(to, Tensor) else to, "ttl": ttl}
        request = call_request(_tensor_route(name, "rename"), fields)
        request.headers |= conditions(if_match, None if overwrite else "*")
        return self._handle(request.keyed())

    def delete(
        self, name: Tensor | str, *, missing_ok: bool = False, if_match: str | None = None
    ) -> None:
        try:
            self._send(Request("DELETE", _tensor_route(name), (), conditions(if_match)).keyed())
        except Error as error:
            if not (missing_ok and error.status == 404):
                raise

    def tensors(self, prefix: str = "") -> Iterator[Tensor]:
        """The stored tensors in the order of their names, fetched a page at a time."""
        after = None
        while True:
            page = self._get(route("tensors", prefix=prefix or None, after=after))
            yield from (tensor_from(self, entry, entry["etag"]) for entry in page["tensors"])
            if (after := page["next"]) is None:
                return

    # Operators

    def ops(self) -> list[Json]:
        """The prototype of each operator, plug-ins included."""
        return list(self._get(route("ops"))["ops"])

    def op(self, name: str) -> Json:
        return self._get(route("ops", name))

    def _fields(self, op: str, inputs: tuple[Any, ...], named: Json) -> Json:
        if op not in self._prototypes:
            self._prototypes[op] = Prototype(self.op(op))
        prototype = self._prototypes[op]
        operands = prototype.bind(inputs, named, STORED, self._dtype_of_stored)
        fields: Json = {}
        for port, value in zip(prototype.ports, operands, strict=True):
            if isinstance(value, np.ndarray):
                is_ids = port.is_index and prototype.name in ROW_OPERATORS
                fields[port.name] = narrowed(value) if is_ids else value
            elif isinstance(value, NUMBER_TYPES):
                fields[port.name] = {"value": number(value)}
            elif value is not None:
                fields[port.name] = reference(value)
        for name, value in named.items():
            fields[name] = reference(value)
        return fields

    def _dtype_of_stored(self, operand: Tensor | View | str | Json) -> DType | None:
        if isinstance(operand, Tensor):
            return operand.dtype
        said = {"tensor": operand} if isinstance(operand, str) else reference(operand)
        if "dtype" in said:
            return dtype_of(said["dtype"])
        return self.tensor(said["tensor"]).dtype if "tensor" in said else None

    def _stores(self, op: str, fields: Json) -> bool:
        return "out" in fields or bool(fields.get("inplace") or self._prototypes[op].written)

    def run(self, op: str, /, *inputs: Any, **fields: Any) -> Array | Tensor:
        """Calls any operator. Inputs go by position or by name, and all else by name.

        Gives a handle if the result is stored, and else an array. `if_match` and `if_none_match`
        are about the tensor that the call writes, or else its first stored operand.
        """
        headers = conditions(fields.pop("if_match", None), fields.pop("if_none_match", None))
        fields = self._fields(op, inputs, fields)
        stores = self._stores(op, fields)
        request = call_request(call_route(op, stores), fields)
        request.headers |= headers
        if stores or "workspace" in fields or "stream" in fields:
            request.keyed()
        return result_from(self, self._send(request))

    def plan(self, op: str, /, *inputs: Any, **fields: Any) -> Executor:
        """Phase one, with the arguments of `run`. `repeatable=True` keeps it after use."""
        fields = self._fields(op, inputs, fields)
        said = self._send(call_request(route("ops", op, "workspace-size"), fields).keyed()).json
        plan = said["workspace_size"], said["output"], said["tiling"]
        return Executor(self, said["executor"], *plan, self._stores(op, fields))

    def batch(self) -> Batch:
        """Collects calls in a `with` block, whose end sends them as one atomic change."""
        return Batch(self)

    def stream(self) -> Stream:
        return Stream(self, self._send(Request("POST", route("streams")).keyed()).json["stream"])
