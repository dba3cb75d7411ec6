"""The runner must notice each way in which an example can be wrong."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

C_PROGRAM = (
    "#include <stdio.h>\n#include <scatter/scatter.h>\n"
    "int main(void) { puts(sc_dtype_name(SC_INT8)); return %d; }"
)


def run(folder, *blocks):
    page = folder / "page.md"
    page.write_text("\n".join(f"```{info}\n{text}\n```\n" for info, text in blocks))
    command = [sys.executable, Path(__file__).with_name("examples.py"), os.environ["PREFIX"], page]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_right_examples_pass(tmp_path):
    result = run(
        tmp_path,
        ("sh", "mkdir sub && cd sub; U=http://127.0.0.1:8470"),
        ("ini file=a/b.ini", "[x]"),
        ("sh", "cat ../sub/a/b.ini; curl -sf $U/v1"),
        ("text", '[ x ] {..."workers"...}'),
        ("python", "x = 6"),
        ("python", "print(x * 7)"),
        ("text", "42"),
        ("c", C_PROGRAM % 0),
        ("text", "int8"),
        ("sh skip", "false"),
        ("text", "not the output of anything"),
    )
    assert result.returncode == 0, result.stderr
    assert "6 examples ran" in result.stdout


@pytest.mark.parametrize(
    "blocks",
    [
        [("sh", "false\ntrue")],
        [("sh", "false | cat")],
        [("sh", "sleep 600 &\nfalse")],
        [("sh", "echo 12"), ("text", "1")],
        [("python", "1 / 0")],
        [("python", "print([1])"), ("json", "[2]")],
        [("c", "int main(void) { int unused; }")],
        [("c", C_PROGRAM % 1)],
    ],
)
def test_a_wrong_example_fails_with_its_line(tmp_path, blocks):
    result = run(tmp_path, *blocks)
    assert result.returncode == 1
    assert "page.md:1: " in result.stderr
