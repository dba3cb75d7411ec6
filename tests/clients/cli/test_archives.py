"""import and export, against the safetensors library and NumPy."""

import contextlib
import json
import signal
import socket
import struct
import subprocess
import threading
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

TESTS = Path(__file__).parents[2]
PLAIN = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"]


@pytest.fixture(autouse=True)
def empty_daemon(ctl):
    yield
    if names := stored(ctl):
        ctl("rm", *names)


def stored(ctl):
    return {each.pop("name"): each for each in ctl.json("ls")["tensors"] if each.pop("etag")}


def contents(ctl):
    return {
        name: (said, ctl("get", name, "--format=raw").stdout) for name, said in stored(ctl).items()
    }


def assert_holds(ctl, arrays):
    assert contents(ctl) == {
        name: ({"dtype": a.dtype.name, "shape": list(a.shape), "bytes": a.nbytes}, a.tobytes())
        for name, a in arrays.items()
    }


def any_bits(dtypes):
    rng = np.random.default_rng(1)
    arrays = {"scalar": np.array(7, np.int16), "empty": np.zeros((0, 3), np.float32)}
    for dtype in map(np.dtype, dtypes):
        high = 2 if dtype.kind == "b" else 256
        arrays[dtype.name] = rng.integers(0, high, (3, 1001 * dtype.itemsize), np.uint8).view(dtype)
    return arrays


OURS = {"__metadata__": {"scatterd.format": "1"}}
EMPTY = b'{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'


def framed(text):
    return struct.pack("<Q", len(text)) + text


def write_safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("m.safetensors").write_bytes(framed(text) + data)


def entry(begin, end, **changes):
    return {"dtype": "U8", "shape": [end - begin], "data_offsets": [begin, end]} | changes


def test_safetensors_from_the_library(ctl):
    floats = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    arrays = any_bits(PLAIN + floats)
    safetensors.numpy.save_file(arrays, "m.safetensors", {"format": "pt"})
    lines = ctl("import", "m.safetensors", "--prefix", "m.").out.splitlines()
    assert lines[0].startswith("[1/18] stored m.") and lines[-1].startswith("imported 18 tensors")
    assert_holds(ctl, {f"m.{name}": array for name, array in arrays.items()})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_from_numpy(ctl, save):
    arrays = any_bits([*PLAIN, "c16", ml_dtypes.bfloat16])
    arrays["large"] = np.arange(300_000, dtype=np.int32).reshape(30, 100, 100)
    save("a.npz", **arrays | {"large": np.asfortranarray(arrays["large"].astype(">i4"))})
    assert 'tensor "bfloat16": it has a void type' in ctl("import", "a.npz", status=2).err
    assert stored(ctl) == {}
    assert len(ctl.json("import", "a.npz", "--dtype=bfloat16")["tensors"]) == len(arrays)
    assert_holds(ctl, arrays)


def test_names_are_mended_aloud(ctl):
    np.savez("a.npz", **{"dense/kernel:0": [1], "größe": [2], ".hidden": [3], "a.b-c": [4]})
    said = ctl("import", "a.npz", "--quiet")
    assert set(stored(ctl)) == {"dense_kernel_0", "gr__e", "_hidden", "a.b-c"}
    assert 'renamed "dense/kernel:0" to "dense_kernel_0"' in said.err
    assert (said.out, said.err.count("renamed")) == ("", 3)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"a/b": entry(4, 8)}, 'tensor "a/b": it and "a_b" would both be stored as "a_b"'),
        ({"x" * 129: entry(4, 8)}, "1 to 128 characters"),
        ({"": entry(4, 8)}, "1 to 128 characters"),
        ({"w": entry(4, 9)}, 'tensor "w": the file is cut short'),
        ({"w": entry(3, 8)}, 'tensor "w": its bytes overlap'),
        ({"w": entry(5, 8)}, 'tensor "w": there is a gap'),
        ({"w": entry(4, 7)}, "its last 1 bytes belong to no tensor"),
        ({"w": entry(4, 8, dtype="F32")}, 'tensor "w": its dtype and shape make 16 bytes'),
        ({"w": entry(4, 8, dtype="F4")} | OURS, 'tensor "w": its dtype is "F4"'),
        ({"w": entry(4, 8, shape=[2**62, 2**62])}, 'tensor "w": '),
        ({"w": entry(4, 8, shape=[-2, -2])}, 'tensor "w": '),
        ({"w": entry(4, 8, shape=[4.5])}, 'tensor "w": its shape must hold whole numbers'),
        ({"w": entry(4, 8, shape=[1] * 8 + [4])} | OURS, 'tensor "w": it has 9 axes'),
        ({"w": entry(4, 8, data_offsets=[-4, 0])}, 'tensor "w": '),
        ({"w": entry(4, 8, shape=[1] * 400_000)}, 'tensor "w": its description has over 1 MiB'),
        ({"w": 1}, 'tensor "w": it must have a dtype'),
        ({"w": entry(4, 8), "__metadata__": {"scatterd.metadata.w": "[]"}}, '"w": its metadata'),
    ],
)
def test_a_bad_entry_is_named_before_anything_is_stored(ctl, second, message):
    write_safetensors({"a_b": entry(0, 4)} | second, bytes(8))
    error = ctl("import", "m.safetensors", status=2).err
    assert "m.safetensors: " in error and message in error
    assert stored(ctl) == {}


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"", "too short"),
        (b"\xff" * 16, "its header claims 18446744073709551615 bytes"),
        (struct.pack("<Q", 99_000_000) + b"{}", "cut short"),
        (struct.pack("<Q", 2) + b"{]", "its header is damaged"),
        (framed(b'{"a":%s,"\\u0061":%s}' % (EMPTY, EMPTY)), "duplicate"),
        (framed(b'{"a":%s,}' % EMPTY), "the JSON is invalid at byte 61"),
        (framed(b'{"a":%s} x' % EMPTY), "the JSON should end"),
        (framed(b'{"\xff":%s}' % EMPTY), "an invalid string"),
        (framed(b'{"a":{"shape":[0],%s}' % EMPTY[1:]), 'tensor "a": it must have a dtype'),
        (framed(b"[]"), "a JSON object should start"),
        (b"version https://git-lfs", "Git LFS pointer"),
        (b"\x93NUMPY\1\0", "use scatterctl put"),
        (b"PK\3\4" + bytes(40), "damaged or cut short"),
    ],
)
def test_a_bad_header_is_named(ctl, start, message):
    Path("m.safetensors").write_bytes(start)
    error = ctl("import", "m.safetensors", status=2).err
    assert "m.safetensors: " in error and message in error


def test_a_header_may_have_any_layout_and_fields_of_its_own(ctl):
    notes = {"n": [{"}": None}], "scatterd.metadata.é": '{"k": "\\u00e9"}', "scatterd.dtype.x": "?"}
    header = {"__metadata__": notes, "é": {"more": {"a": ["]", -1.5e3]}} | entry(0, 4)}
    write_safetensors(json.dumps(header, indent=2).encode() + b"  ", bytes(4))
    (tensor,) = ctl.json("import", "m.safetensors")["tensors"]
    assert (tensor["shape"], tensor["metadata"]) == ([4], {"k": "é"})


def test_a_bad_array_is_named(ctl):
    np.save("whole.npy", np.arange(4))
    whole = Path("whole.npy").read_bytes()
    for member, message in [
        (whole[:-1], "make 32 bytes, but it has 31"),
        (whole[:20], "cut short"),
        (b"\x80\2data", "not a .npy file"),
    ]:
        with zipfile.ZipFile("a.npz", "w") as file:
            file.writestr("first.npy", whole)
            file.writestr("second.npy", member)
        error = ctl("import", "a.npz", status=2).err
        assert 'a.npz: tensor "second": ' in error and message in error
        assert stored(ctl) == {}

    np.savez("a.npz", first=[1], flipped=np.full(100_000, 7, np.uint8))
    Path("a.npz").write_bytes(Path("a.npz").read_bytes().replace(b"\7" * 8, b"\6" * 8, 1))
    assert 'tensor "flipped": CRC error' in ctl("import", "a.npz", status=2).err
    assert stored(ctl) == {}


def test_get_writes_what_the_extension_says(ctl):
    array = np.arange(6, dtype=np.uint16).reshape(2, 3)
    np.save("t.npy", array)
    ctl("put", "t", "t.npy", "-m", "unit=m")
    before = contents(ctl)
    ctl("get", "t", "t.npz")
    with np.load("t.npz") as file:
        np.testing.assert_array_equal(file["t"], array, strict=True)
    ctl("get", "t", "t.safetensors")
    np.testing.assert_array_equal(safetensors.numpy.load_file("t.safetensors")["t"], array)
    assert "scatterctl import" in ctl("put", "t", "t.safetensors", status=2).err
    ctl("rm", "t")
    ctl("import", "t.safetensors")
    assert contents(ctl) == before
    assert "no/t.npz: " in ctl("get", "t", "no/t.npz", status=2).err


def test_an_export_has_the_same_bits_and_is_restored_whole(ctl):
    arrays = any_bits([*PLAIN[:-1], ml_dtypes.bfloat16]) | {"large": np.arange(300_000)}
    safetensors.numpy.save_file(arrays, "m.safetensors")
    ctl("import", "m.safetensors")
    ctl("put", "passing", '{"dtype": "int8", "data": [1]}', "--ttl=600")
    assert ctl.json("export", "out.safetensors")["bytes"] == Path("out.safetensors").stat().st_size
    ctl("rm", "passing")
    assert_holds(ctl, safetensors.numpy.load_file("out.safetensors"))

    for name, dtype in ("__metadata__", "complex128"), ("c", "complex64"):
        tensor = {"dtype": dtype, "shape": [1] * 8, "fill": [1, 2], "metadata": {'é"': name}}
        ctl("put", name, json.dumps(tensor))
    before = contents(ctl)
    ctl("export", "out.safetensors")
    assert ctl("export", "-").stdout == Path("out.safetensors").read_bytes()
    ctl("rm", *before)
    ctl("import", "out.safetensors")
    assert contents(ctl) == before

    ctl("export", "out.safetensors", "--prefix", "float")
    assert set(safetensors.numpy.load_file("out.safetensors")) == {"float16", "float32", "float64"}


def store_samples(ctl):
    ctl("put", "pairs", '{"dtype": "complex64", "shape": [2], "data": [[1, 2], [3, 4]]}')
    ctl("put", "table", '{"dtype": "int32", "data": [[1, 2], [3, 4]]}', "-m", "unit=metres")
    ctl("put", "void", '{"dtype": "uint8", "shape": [0, 3], "fill": 0}')


def flip_bit(path, position):
    damaged = bytearray(Path(path).read_bytes())
    damaged[position] ^= 1
    Path("damaged.safetensors").write_bytes(damaged)
    return "damaged.safetensors"


def test_a_flipped_bit_is_refused_before_anything_is_stored(ctl):
    store_samples(ctl)
    ctl("export", "all.safetensors")
    ctl("get", "table", "one.safetensors")
    ctl("rm", *stored(ctl))
    (snapshot,) = (TESTS / "server/persist/format-2/tensors").glob("table.*")
    for path in "all.safetensors", "one.safetensors", snapshot:
        error = ctl("import", flip_bit(path, -1), status=2).err
        assert 'tensor "table": it is damaged' in error
    export = Path("all.safetensors").read_bytes()
    for word in b"metres", b"complex64", b'void":{', b"3],", b"scatterd.metadata":
        error = ctl("import", flip_bit("all.safetensors", export.index(word)), status=2).err
        assert "its header is damaged" in error
    assert stored(ctl) == {}


def test_an_export_that_the_library_saved_again_imports(ctl):
    store_samples(ctl)
    before = contents(ctl)
    ctl("export", "a.safetensors")
    ctl("rm", *before)
    with safetensors.safe_open("a.safetensors", "numpy") as file:
        notes = file.metadata()
    assert notes["format"] == "pt"
    safetensors.numpy.save_file(safetensors.numpy.load_file("a.safetensors"), "b", notes)
    ctl("import", "b")
    assert contents(ctl) == before


def test_the_files_of_version_0_2_import(ctl):
    store_samples(ctl)
    expected = contents(ctl)
    ctl("rm", *expected)
    ctl("import", TESTS / "clients/cli/export-0.2.safetensors")
    assert contents(ctl) == expected
    for path in (TESTS / "server/persist").glob("format-?/tensors/*"):
        ctl("import", path)
    assert stored(ctl)["complex128"]["dtype"] == "complex128"


def test_an_export_of_nothing_fails_and_leaves_the_file(ctl, server):
    Path("old.safetensors").write_text("old")
    assert "nothing to export" in ctl("export", "old.safetensors", status=3).err
    ctl("put", "passing", '{"dtype": "int8", "data": [1]}', "--ttl=600")
    assert ctl("export", "-", status=3).stdout == b""
    store_samples(ctl)
    assert 'prefix "typo"' in ctl("export", "old.safetensors", "--prefix=typo", status=3).err
    curl = ["curl", "-sf", "--noproxy", "*", "-o", "old.safetensors"]
    assert subprocess.run([*curl, f"{server.url}/v1/export?prefix=typo"]).returncode == 22
    assert files_here() == {"old.safetensors": "old"}


@contextlib.contextmanager
def exporting(*replies):
    """A server that gives these bodies, each under the length that it claims. Yields its option."""

    def answer():
        for body, length in replies:
            with listener.accept()[0] as connection:
                connection.recv(4096)
                head = b"HTTP/1.1 200 OK\r\nScatterd-Instance: 1\r\nContent-Length: %d\r\n\r\n"
                connection.sendall(head % length + body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"--url=http://127.0.0.1:{listener.getsockname()[1]}"


FOUR_BYTES = framed(json.dumps({"a": entry(0, 4)}).encode()) + bytes(4)


@pytest.mark.parametrize("body", [framed(b"{}"), FOUR_BYTES[:-1]], ids=["empty", "short"])
def test_an_export_that_arrives_empty_or_short_leaves_the_file(ctl, body):
    Path("old.safetensors").write_text("old")
    with exporting((body, len(body))) as url:
        ctl("export", "old.safetensors", url, status=2)
    assert files_here() == {"old.safetensors": "old"}


def test_an_export_that_is_cut_starts_again(ctl):
    cut = bytes(500), 1000
    with exporting(cut, cut, (FOUR_BYTES, len(FOUR_BYTES))) as url:
        ctl("export", "a.safetensors", url, "--retries=0", status=4)
        ctl("export", "a.safetensors", url)
    assert Path("a.safetensors").read_bytes() == FOUR_BYTES


def test_import_reads_a_pipe(ctl):
    np.savez("a.npz", large=np.arange(100_000))
    ctl("import", "-", stdin=Path("a.npz").read_bytes())
    export = ctl("export", "-").stdout
    ctl("rm", "large")
    assert "cut short" in ctl("import", "-", stdin=export[:-1], status=2).err
    assert "TMPDIR" in ctl("import", "-", stdin=export, status=2, TMPDIR="absent").err
    ctl("import", "-", stdin=export)
    assert_holds(ctl, {"large": np.arange(100_000)})


WRITERS = [
    *(
        f"get t old.{extension}"
        for extension in ("npy", "json", "bin", "csv", "npz", "safetensors")
    ),
    "get t old.data --format=base64",
    "run IndexSelect self=t dim=0 index=[0] -o old.npy",
    "export old.safetensors",
]


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize(("trap", "status"), [("''", 2), ("-", -signal.SIGXFSZ)])
def test_a_file_that_cannot_be_finished_leaves_the_old_one(ctl, command, trap, status):
    ctl("put", "t", '{"dtype": "int32", "shape": [1, 9000], "fill": 1}')
    (name,) = (word for word in command.split() if word.startswith("old."))
    Path(name).write_text("old")
    script = f'trap {trap} XFSZ; ulimit -c 0 -f 4; exec "$@"'
    limited = ["bash", "-c", script, "-", ctl.program, *command.split()]
    assert subprocess.run(limited, env=ctl.environment).returncode == status
    assert Path(name).read_text() == "old"
    if status == 2 or name != "old.npz":  # libzip has a temporary file of its own
        assert files_here() == {name: "old"}


@pytest.mark.parametrize("command", WRITERS)
def test_a_replaced_file_keeps_its_mode_and_its_links(ctl, command):
    ctl("put", "t", '{"dtype": "int32", "data": [[1]]}')
    (name,) = (word for word in command.split() if word.startswith("old."))
    Path("real").touch(0o640)
    Path(name).symlink_to("real")
    ctl(*command.split())
    status = Path("real").stat()
    assert (Path(name).is_symlink(), status.st_mode & 0o777) == (True, 0o640)
    assert status.st_size > 0


def files_here():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_a_failed_export_leaves_the_old_file(ctl):
    store_samples(ctl)
    Path("old.safetensors").write_text("old")
    ctl("export", "old.safetensors", "--url=unix:nobody.sock", status=4)
    assert "is a safetensors file" in ctl("export", "old.npz", status=2).err
    assert "No space left" in ctl("export", "/dev/full", status=2).err
    assert files_here() == {"old.safetensors": "old"}


def test_an_interrupted_export_leaves_no_file(ctl):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        url = f"--url=http://127.0.0.1:{silent.getsockname()[1]}"
        command = [ctl.program, "export", "a", url]
        with subprocess.Popen(command, env=ctl.environment) as export, silent.accept()[0]:
            assert list(Path().iterdir())
            export.terminate()
            assert export.wait() == -signal.SIGTERM
    assert not list(Path().iterdir())
