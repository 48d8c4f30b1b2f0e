"""The plot: a line for each workload, and on it each peer's time over heddle's, on a log scale."""

import math
from collections.abc import Sequence
from html import escape

from standings import AHEAD, BEHIND, LEVEL, UNDECIDED, Standing, by_family

LABEL_WIDTH = 135
PANEL_WIDTH = 280
GAP = 30
COLUMN_WIDTH = LABEL_WIDTH + PANEL_WIDTH + GAP
TOP = 100
LINE_HEIGHT = 14
MOST_LINES_IN_ONE_COLUMN = 40
# The scale runs from 2 to minus this power to 2 to this power.
OCTAVES = 4
BARS = {AHEAD: "#56a0d3", LEVEL: "#8c8c8c", BEHIND: "#e8743b", UNDECIDED: "#dcdcdc"}
# Peers differ in shape alone, since colour tells the outcome.
MARKS = (
    "M-3,-3h6v6h-6z",
    "M0,-4 4,3 -4,3z",
    "M0,-4 4,0 0,4 -4,0z",
    "M-3,-3 3,3M-3,3 3,-3",
    "M0,-4v8M-4,0h8",
    "M0,4 4,-3 -4,-3z",
)

Line = str | Standing  # A family's heading, or one of its workloads.


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{y + 4}" {style}>{escape(words)}</text>'


def box(x1: float, x2: float, y: float, height: float, colour: str) -> str:
    place = f'x="{min(x1, x2):.1f}" y="{y - height / 2}" width="{abs(x2 - x1):.1f}"'
    return f'<rect {place} height="{height}" fill="{colour}"/>'


def mark(place: int, x: float, y: float, is_filled: bool) -> str:
    style = f'fill="{"#222" if is_filled else "white"}" stroke="{"#222" if is_filled else "#777"}"'
    return f'<path d="{MARKS[place % len(MARKS)]}" {style} transform="translate({x:.1f},{y})"/>'


def offset(ratio: float) -> float:
    """From the middle of the panel. What is beyond the scale is drawn at its end."""
    return PANEL_WIDTH / 2 * max(-1, min(1, math.log2(ratio) / OCTAVES))


def draw_workload(standing: Standing, peers: list[str], middle: float, y: float) -> list[str]:
    shapes = [text(middle - PANEL_WIDTH / 2 - 10, y, standing.name, "end")]
    if not (best := standing.ratio):
        reason = "heddle failed" if standing.ours.get("problem") else ", ".join(standing.doubts)
        return [*shapes, text(middle + 8, y, reason)]
    shapes.append(box(middle, middle + offset(best), y, 9, BARS[standing.outcome]))
    for peer in sorted(standing.peers, key=lambda peer: peer == standing.best_peer):
        if ratio := standing.ratio_to(peer):
            is_best = peer == standing.best_peer
            shapes.append(mark(peers.index(peer), middle + offset(ratio), y, is_best))
    if math.log2(best) > OCTAVES:
        shapes.append(text(middle - 6, y, f"{best:,.0f}", "end"))
    elif math.log2(best) < -OCTAVES:
        shapes.append(text(middle + 6, y, f"1/{1 / best:,.0f}"))
    return shapes


def draw_column(lines: Sequence[Line], peers: list[str], left: float) -> list[str]:
    middle = left + LABEL_WIDTH + PANEL_WIDTH / 2
    height = len(lines) * LINE_HEIGHT
    shapes = [text(middle - 10, TOP - 34, "the peer takes less time", "end")]
    shapes.append(text(middle + 10, TOP - 34, "heddle takes less time"))
    for power in range(-OCTAVES, OCTAVES + 1):
        x = middle + offset(2**power)
        colour = "#555" if power == 0 else "#e8e8e8"
        shapes.append(box(x - 0.5, x + 0.5, TOP - 7 + height / 2, height, colour))
        shapes.append(text(x, TOP - 17, f"1/{2**-power}" if power < 0 else str(2**power), "middle"))
    for place, line in enumerate(lines):
        y = TOP + place * LINE_HEIGHT
        if isinstance(line, str):
            shapes.append(box(left + 4, middle + PANEL_WIDTH / 2, y, LINE_HEIGHT - 1, "#f1f1f1"))
            shapes.append(text(left + 8, y, line, weight="bold"))
        else:
            shapes += draw_workload(line, peers, middle, y)
    return shapes


def draw_legend(peers: list[str], caption: str) -> list[str]:
    shapes = [text(8, 12, caption, weight="bold")]
    x = 8
    for outcome, colour in BARS.items():
        shapes += [box(x, x + 16, 36, 9, colour), text(x + 21, 36, outcome)]
        x += 40 + 6 * len(outcome)
    for place, peer in enumerate(peers):
        shapes += [mark(place, x + 12, 36, True), text(x + 21, 36, peer)]
        x += 36 + 7 * len(peer)
    return shapes


def in_columns(standings: Sequence[Standing]) -> list[list[Line]]:
    """A long list is cut in two, between families."""
    families: list[list[Line]] = [[name, *each] for name, each in by_family(standings).items()]
    total = sum(map(len, families))
    columns: list[list[Line]] = [[], []]
    for family in families:
        is_past_half = 2 * len(columns[0]) + len(family) > total > MOST_LINES_IN_ONE_COLUMN
        columns[bool(columns[1] or is_past_half)] += family
    return [column for column in columns if column]


def draw_plot(standings: Sequence[Standing], caption: str) -> str:
    columns = in_columns(standings)
    peers = sorted({peer for each in standings for peer in each.peers if each.time_of(peer)})
    width, height = 2 * COLUMN_WIDTH, TOP + max(map(len, columns)) * LINE_HEIGHT
    shapes = [box(0, width, height / 2, height, "white"), *draw_legend(peers, caption)]
    for place, lines in enumerate(columns):
        shapes += draw_column(lines, peers, place * COLUMN_WIDTH)
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="11"'
    return "\n".join([f"{opening} {font}>", *shapes, "</svg>\n"])
