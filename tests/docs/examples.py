"""Runs the examples of one Markdown page against a real daemon. docs/development.md has the rules.

Usage: examples.py PREFIX PAGE, where PREFIX is the folder that the project is installed in.
"""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support.daemon import Server, clean_environment, daemon

ROOT = Path(__file__).resolve().parents[2]
SOURCE_FOLDERS = ("clients", "core", "deploy", "docs", "proto", "server", "tests")
SHOWN_ADDRESS = "127.0.0.1:8470"
BLOCK_SECONDS = 300

FENCE = re.compile(r"^( *)```(?P<info>[^\n]*)\n(?P<text>.*?)^\1```$", re.MULTILINE | re.DOTALL)
OUTPUT_INFOS = (["text"], ["json"])
COMPILERS = {"c": "cc", "cpp": "c++"}
PACKAGES = {"scatter/": "scatter", "scatterd/": "scatterd-client", "acl": "scatterd-acl"}

# Each reads the name of a file, runs it with its output in NAME.out, and answers with a line.
SHELL = """
set -e -o pipefail
while read -r example_file; do source "$example_file" </dev/null >"$example_file.out"; echo; done
"""
PYTHON = """
import contextlib, pathlib, sys
names = {"__name__": "__main__"}
for file in map(str.strip, sys.stdin):
    with open(file + ".out", "w") as out, contextlib.redirect_stdout(out):
        exec(compile(pathlib.Path(file).read_text(), file, "exec"), names)
    print(flush=True)
"""


class ExampleError(Exception):
    pass


@dataclass
class Example:
    line: int
    language: str
    text: str
    file: str | None
    shown_output: str | None = None


def parse(page: str) -> list[Example]:
    examples: list[Example] = []
    last_end = None  # of the latest example
    for fence in FENCE.finditer(page):
        info, text = fence["info"].split(), textwrap.dedent(fence["text"])
        file = next((word[5:] for word in info if word.startswith("file=")), None)
        follows = last_end is not None and not page[last_end : fence.start()].strip()
        if follows and info in OUTPUT_INFOS:
            examples[-1].shown_output = text
        elif file or (
            info and info[0] in ("sh", "bash", "python", *COMPILERS) and "skip" not in info
        ):
            examples.append(Example(page.count("\n", 0, fence.start()) + 1, info[0], text, file))
            last_end = None if file else fence.end()
    return examples


def matches(shown: str, printed: str) -> bool:
    """White space is ignored, and ... stands for anything."""
    pattern = ".*".join(re.escape("".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(pattern, "".join(printed.split())) is not None


Interpreter = Callable[[Path], str]


@contextmanager
def interpreter(command: list[str], folder: Path, env: dict[str, str]) -> Iterator[Interpreter]:
    """Runs files in one process, and afterwards ends whatever they left running."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, cwd=folder, env=env, bufsize=0, start_new_session=True
    ) as process:

        def run(file: Path) -> str:
            assert process.stdin
            assert process.stdout
            process.stdin.write(bytes(file) + b"\n")
            answered = select.select([process.stdout], [], [], BLOCK_SECONDS)[0]
            printed = Path(f"{file}.out").read_text(errors="replace")
            if not answered or not process.stdout.readline():
                raise ExampleError(f"it {'failed' if answered else 'hangs'} after\n{printed}")
            return printed

        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def environment(prefix: Path, server: Server) -> dict[str, str]:
    programs = (prefix / "bin", Path(sys.executable).parent, os.environ["PATH"])
    return clean_environment() | {
        "PATH": os.pathsep.join(map(str, programs)),
        "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig"))),
        "CMAKE_PREFIX_PATH": str(prefix),
        "SCATTERD_URL": server.url,
    }


def as_shell(example: Example, source: Path) -> str:
    """The commands that save or build and run `source`, so that they follow the page's `cd`."""
    quoted = shlex.quote(str(source))
    if example.file:
        return f"install -D -m 644 {quoted} {shlex.quote(example.file)}"
    includes = re.findall(r'#include [<"](.*)[>"]', example.text)
    used = [name for start, name in PACKAGES.items() if any(i.startswith(start) for i in includes)]
    flags = f"$(pkg-config --cflags --libs {' '.join(used)})" if used else ""
    compiler = f"{COMPILERS[example.language]} -Wall -Wextra -Werror"
    return f"{compiler} {quoted} -o {quoted}.bin {flags} -lm\n{quoted}.bin"


def run_example(example: Example, folder: Path, shell: Interpreter, python: Interpreter) -> None:
    source = folder / f"line-{example.line}.{example.language}"
    source.write_text(example.text)
    if example.file or example.language in COMPILERS:
        script = Path(f"{source}.sh")
        script.write_text(as_shell(example, source))
        printed = shell(script)
    else:
        printed = (python if example.language == "python" else shell)(source)
    if example.shown_output is not None and not matches(example.shown_output, printed):
        raise ExampleError(f"the page shows\n{example.shown_output}but it printed\n{printed}")


def main() -> None:
    prefix, page = map(Path, sys.argv[1:])
    prefix = prefix.resolve()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work = scratch / "work"
        for name in SOURCE_FOLDERS:
            shutil.copytree(ROOT / name, work / name)
        server = stack.enter_context(daemon(prefix / "bin" / "scatterd"))
        shell, python = (
            stack.enter_context(interpreter(command, work, environment(prefix, server)))
            for command in (["bash", "-c", SHELL], [sys.executable, "-c", PYTHON])
        )
        examples = parse(page.read_text().replace(SHOWN_ADDRESS, server.address))
        for example in examples:
            try:
                run_example(example, scratch, shell, python)
            except ExampleError as error:
                sys.exit(f"{page}:{example.line}: {error}")
    print(f"{page}: {len(examples)} examples ran")


if __name__ == "__main__":
    main()
