"""The distribution of the speed-ups in SVG: a bar for each call, on a logarithmic scale."""

import math
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

AHEAD, BEHIND = "#1f6fb2", "#c8502d"
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 340, 56, 20, 60, 36


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{style and " "}{style}>{text}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def _elements(speedups: Sequence[float]) -> Iterator[str]:
    lowest = min(-1, math.floor(math.log2(speedups[0])))
    highest = max(1, math.ceil(math.log2(speedups[-1])))
    plot_width = WIDTH - LEFT - RIGHT

    def y_of(speedup: float) -> float:
        return TOP + (highest - math.log2(speedup)) / (highest - lowest) * (HEIGHT - TOP - BOTTOM)

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="12" fill="#222">'
    )
    yield _box(0, 0, WIDTH, HEIGHT, "#fff")
    title = "Times as fast as the fastest peer, both in-process"
    yield _text(LEFT, 22, title, 'font-size="15" font-weight="bold"')
    extent = f"from {speedups[0]:.2f} to {speedups[-1]:.1f}"
    yield _text(LEFT, 42, f"Geometric mean {geometric_mean(speedups):.2f}, {extent}")
    for tick in (2.0**power for power in range(lowest, highest + 1)):
        yield _box(LEFT, y_of(tick), plot_width, 1, "#222" if tick == 1 else "#e2e2e2")
        label = "peer" if tick == 1 else f"{tick:g}x"
        yield _text(LEFT - 8, y_of(tick) + 4, label, 'text-anchor="end"')
    pitch = plot_width / len(speedups)
    for rank, speedup in enumerate(speedups):
        top, bottom = sorted((y_of(speedup), y_of(1)))
        colour = BEHIND if speedup < 1 else AHEAD
        yield _box(LEFT + rank * pitch, top, 0.8 * pitch, bottom - top, colour)
    caption = f"{len(speedups)} calls drawn at random, from the worst to the best"
    yield _text(LEFT + plot_width / 2, HEIGHT - 12, caption, 'text-anchor="middle"')
    yield "</svg>\n"


def draw(speedups: Sequence[float]) -> str:
    return "\n".join(_elements(sorted(speedups)))
