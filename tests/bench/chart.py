"""The speed-ups as a bar chart in SVG."""

import math
from collections.abc import Iterator

COLOURS = ("#1f6fb2", "#8fc1e8")
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 720, 110, 50, 64, 30
BAR, GAP = 12, 9


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{style and " "}{style}>{text}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _elements(series: dict[str, dict[str, float]]) -> Iterator[str]:
    workloads = list(next(iter(series.values())))
    largest = math.ceil(max(max(ratios.values()) for ratios in series.values()))
    unit = (WIDTH - LEFT - RIGHT) / largest
    pitch = len(series) * BAR + GAP
    plot = len(workloads) * pitch
    height = TOP + plot + BOTTOM

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="12" fill="#222">'
    )
    yield _box(0, 0, WIDTH, height, "#fff")
    title = "Times faster over HTTP than the fastest in-process peer"
    yield _text(LEFT, 22, title, 'font-size="15" font-weight="bold"')
    step = math.ceil(largest / 10)
    for tick in sorted({1, *range(step, largest + 1, step)}):
        x = LEFT + tick * unit
        yield _box(x, TOP - GAP, 1, plot + GAP, "#222" if tick == 1 else "#e2e2e2")
        yield _text(x, TOP + plot + 16, "peer" if tick == 1 else f"{tick}x", 'text-anchor="middle"')
    for line, name in enumerate(workloads):
        yield _text(LEFT - 8, TOP + line * pitch + BAR + 4, name, 'text-anchor="end"')
    for number, (label, ratios) in enumerate(series.items()):
        yield _box(LEFT + number * 100, 34, BAR, BAR, COLOURS[number])
        yield _text(LEFT + number * 100 + BAR + 5, 44, label)
        for line, name in enumerate(workloads):
            y, length = TOP + line * pitch + number * BAR, ratios[name] * unit
            yield _box(LEFT, y, length, BAR - 1, COLOURS[number])
            yield _text(LEFT + length + 4, y + BAR - 3, f"{ratios[name]:.1f}", 'font-size="10"')
    yield "</svg>\n"


def draw(series: dict[str, dict[str, float]]) -> str:
    """`series` maps a legend's label to a ratio for each workload."""
    return "\n".join(_elements(series))
