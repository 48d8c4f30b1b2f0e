"""The plot: a line for each workload, and on it a mark for each contender, on log scales."""

import math
from dataclasses import dataclass
from html import escape

from measures import CUB, FUTHARK, HEDDLE
from results import Results

LABEL_WIDTH = 140
PANEL_WIDTH = 220
GAP = 30
TOP = 76
LINE_HEIGHT = 15
MAX_PANELS = 3
MAX_TICKS = 6
# heddle comes last, so that it is drawn on top. Shapes differ too, for those who see no colour.
MARKS = {
    FUTHARK: '<path d="M0,-6 6,5 -6,5z" fill="#e69f00" transform="translate({x:.1f},{y})"/>',
    CUB: '<path d="M-5,-5h10v10h-10z" fill="#009e73" transform="translate({x:.1f},{y})"/>',
    HEDDLE: '<circle r="4" cx="{x:.1f}" cy="{y}" fill="#0b3c8c" stroke="white"/>',
}


@dataclass(frozen=True)
class Figure:
    name: str  # In a table.
    title: str  # Of its panel.
    column: str
    unit: float = 1  # What 1 in that column stands for.


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f},{y1} {x2:.1f},{y2}" stroke="#e4e4e4"/>'


def tick_label(value: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= unit:
            return f"{value / unit:g}{suffix}"
    return f"{value:g}"


def choose_ticks(least: float, greatest: float) -> list[float]:
    """Powers of the first base of which a few enclose the values."""
    for base in (2, 10, 100, 1000):
        first = math.floor(math.log2(least) / math.log2(base))
        last = math.floor(math.log2(greatest) / math.log2(base)) + 1
        if last - first < MAX_TICKS:
            break
    return [base**power for power in range(first, last + 1)]


def draw_panel(results: Results, figure: Figure, left: int) -> list[str]:
    ys = [TOP + line * LINE_HEIGHT for line in range(len(results))]
    points = [
        (mark, y, figure.unit * float(contenders[contender][figure.column]))
        for contender, mark in MARKS.items()
        for y, contenders in zip(ys, results.values(), strict=True)
        if contender in contenders and float(contenders[contender][figure.column]) > 0
    ]
    values = [value for _, _, value in points] or [1]
    ticks = choose_ticks(min(values), max(values))

    def x_of(value: float) -> float:
        return left + PANEL_WIDTH * math.log(value / ticks[0], ticks[-1] / ticks[0])

    shapes = [text(left, TOP - 34, figure.title)]
    shapes += [rule(left, y, left + PANEL_WIDTH, y) for y in ys]
    for tick in ticks:
        shapes.append(rule(x_of(tick), TOP - 10, x_of(tick), ys[-1] + 8))
        shapes.append(text(x_of(tick), TOP - 15, tick_label(tick), "middle"))
    return shapes + [mark.format(x=x_of(value), y=y) for mark, y, value in points]


def draw_plot(results: Results, panels: list[Figure], caption: str) -> str:
    width = LABEL_WIDTH + MAX_PANELS * (PANEL_WIDTH + GAP)
    height = TOP + len(results) * LINE_HEIGHT
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    present = [name for name in reversed(MARKS) if any(name in each for each in results.values())]
    for place, contender in enumerate(present):
        x = LABEL_WIDTH + 80 * place
        shapes += [MARKS[contender].format(x=x, y=14), text(x + 10, 18, contender)]
    shapes.append(text(width - GAP, 18, caption, "end"))
    for line, name in enumerate(results):
        shapes.append(text(LABEL_WIDTH - 14, TOP + line * LINE_HEIGHT + 4, name, "end"))
    for place, figure in enumerate(panels):
        shapes += draw_panel(results, figure, LABEL_WIDTH + place * (PANEL_WIDTH + GAP))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="12"'
    return "\n".join([f"{opening} {font}>", *shapes, "</svg>\n"])
