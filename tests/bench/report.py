"""Markdown tables on standard output, a row at a time."""


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds >= 0.01 else 2}f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *headings: str) -> None:
    print(f"\n### {title}\n")
    row(*headings)
    print("|" + "---|" * len(headings), flush=True)
