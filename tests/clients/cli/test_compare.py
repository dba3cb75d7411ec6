"""scatterctl compare."""

import ml_dtypes
import numpy as np
import pytest


def compare(ctl, actual, expected, *options, status):
    np.save("actual.npy", actual)
    np.save("expected.npy", expected)
    return ctl.json("compare", "actual.npy", "expected.npy", *options, status=status)


def test_the_worst_errors_are_placed(ctl):
    expected = np.full((4, 5), 8, np.float32)
    actual = expected.copy()
    actual[2:, 1:] += np.array([[1, 2, 3, 8], [4, 5, 6, 7]])
    found = compare(ctl, actual, expected, status=1)
    assert (found["mismatches"], found["share"]) == (8, 0.4)
    assert found["worst"][0] == {"index": [2, 4], "actual": 16, "expected": 8, "error": 1}
    assert [each["actual"] for each in found["worst"]] == [16, 15, 14, 13, 12]
    text = ctl("compare", "actual.npy", "expected.npy", status=1).out
    assert "8 of 20 elements (40%)" in text
    assert "[2, 4] is 16, expected 8" in text


@pytest.mark.parametrize(
    ("actual", "expected", "threshold", "matches"),
    [
        ([np.nan, np.inf], [-np.nan, np.inf], None, True),
        ([0.0], [-0.0], None, False),
        ([0.0], [-0.0], "0,0", True),
        ([2**62 + 1], [2**62], None, False),
        ([2**62 + 1], [2**62], "0,0", False),
        ([np.nan], [1.0], "1e300,0", False),
        ([1.0], [np.inf], "1e300,0", False),
        ([1.7e308], [-1.7e308], "2,0", True),
        ([1010.0], [1000.0], "0.01,0", True),
        ([1011.0], [1000.0], "0.01,0", False),
        ([0.009], [0.0001], "0.01,0", True),
        ([0.52], [0.5], "0.01,0", False),
        ([1.0, 2, 3, 9], [1.0, 2, 3, 4], "[0, 0.25]", True),
        ([1.0, 2, 9, 9], [1.0, 2, 3, 4], "[0, 0.25]", False),
        ([3 + 4.4j], [3 + 4j], "0.09,0", True),
        ([3 + 4.5j], [3 + 4j], "0.09,0", False),
        ([], [], None, True),
        ([1.0], [1], "1,1", False),
        ([[1]], [1], "1,1", False),
    ],
)
def test_thresholds(ctl, actual, expected, threshold, matches):
    options = ["--error-threshold", threshold] if threshold else []
    assert compare(ctl, actual, expected, *options, status=int(not matches))["match"] is matches


@pytest.mark.parametrize(
    ("dtype", "limit"),
    [
        *((dtype, 1e-4) for dtype in ["f4", "f8", "i4", "i8", "c8", "c16"]),
        ("f2", 1e-3),
        (ml_dtypes.bfloat16, 4e-3),
        *((dtype, 0) for dtype in ["?", "u1", "i1", "i2"]),
    ],
)
def test_ascend_defaults(ctl, dtype, limit):
    expected = np.ones(10_000, dtype)
    allowed = round(limit * expected.size)
    for wrong in (allowed, allowed + 1):
        actual = expected.copy()
        actual[:wrong] = 0
        options = ["--ascend", "--dtype=bfloat16"]
        found = compare(ctl, actual, expected, *options, status=wrong - allowed)
        assert found.get("error_threshold", [0, 0]) == [limit, limit]


def test_a_dump_takes_its_layout_from_the_other_and_needs_no_daemon(ctl):
    array = np.arange(6, dtype=np.float16).reshape(2, 3)
    np.save("golden.npy", array)
    array.tofile("dump.bin")
    offline = ["compare", "--url=unix:nobody.sock"]
    ctl(*offline, "dump.bin", "golden.npy")
    ctl(*offline, "golden.npy", "dump.bin")
    ctl(*offline, "dump.bin", '{"dtype": "half", "data": [0, 1, 2, 3, 4, 5]}')
    ctl(*offline, "dump.bin", "dump.bin", status=2)
    ctl(*offline, "dump.bin", "dump.bin", "--dtype=half", "--shape=6")
    for threshold in ("x", "1,", "-1,0", "1,2", "nan,0"):
        ctl(*offline, "dump.bin", "golden.npy", "-e", threshold, status=2)
    ctl(*offline, "dump.bin", "golden.npy", "-e1,0", "--ascend", status=2)
