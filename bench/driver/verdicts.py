"""The targets that heddle sets itself, and whether a run meets each."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from measures import (
    CUB,
    FUTHARK,
    HEDDLE,
    HEDDLE_FROM_IR,
    MAX_SPAN_PER_LAUNCH,
    PEERS,
    Line,
    Measure,
    Row,
)

# A peer whose span is longer than ours by more than this buys its counts by idling the device.
MAX_SPAN_RATIO = 4

Figure = Callable[[Measure], float | None]
Figures = dict[str, float]  # By workload.


@dataclass(frozen=True)
class Verdict:
    target: str
    is_met: bool | None  # None if nothing was measured.
    detail: str = ""


def over_floor(measure: Measure) -> float:
    return measure.bytes / measure.floor


def instructions(measure: Measure) -> float:
    return measure.warp_instructions


def fair_peers(row: Row) -> list[Measure]:
    most = MAX_SPAN_RATIO * row.measures[HEDDLE].span_instructions
    peers = [row.measures[peer] for peer in PEERS if peer in row.measures]
    return [peer for peer in peers if peer.span_instructions <= most]


def own(rows: Iterable[Row], figure: Figure) -> Figures:
    figures = {row.workload.name: figure(row.measures[HEDDLE]) for row in rows}
    return {name: value for name, value in figures.items() if value is not None}


def over_better_peer(rows: Iterable[Row], figure: Callable[[Measure], float]) -> Figures:
    return {
        row.workload.name: figure(row.measures[HEDDLE]) / min(map(figure, fair_peers(row)))
        for row in rows
        if fair_peers(row)
    }


def ratios(rows: Iterable[Line], above: tuple[str, Figure], below: tuple[str, Figure]) -> Figures:
    found = {}
    for row in rows:
        top, bottom = (
            figure(row.measures[contender]) if contender in row.measures else None
            for contender, figure in (above, below)
        )
        if top and bottom:
            found[row.name] = top / bottom
    return found


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.2f}"


def each_at_most(target: str, figures: Figures, limit: float) -> Verdict:
    target = f"{target}: at most {limit:,}"
    if not figures:
        return Verdict(target, None)
    ranked = sorted(figures, key=figures.__getitem__, reverse=True)
    losses = [f"{name} {number(figures[name])}" for name in ranked if figures[name] > limit]
    if losses:
        return Verdict(target, False, f"{len(losses)} of {len(figures)} miss: {', '.join(losses)}")
    return Verdict(target, True, f"the most of {len(figures)} is {number(figures[ranked[0]])}")


def mean_within(target: str, figures: Figures, least: float = 0, most: float = 0) -> Verdict:
    target = f"{target}: at most {most}" if most else f"{target}: at least {least}"
    if not figures:
        return Verdict(target, None)
    mean = statistics.geometric_mean(figures.values())
    is_met = mean <= most if most else mean >= least
    return Verdict(target, is_met, f"{number(mean)}, the geometric mean of {len(figures)}")


def floor_verdicts(rows: list[Row]) -> list[Verdict]:
    def of_kind(*kinds: str) -> list[Row]:
        return [row for row in rows if row.workload.kind in kinds]

    folds = of_kind("scan", "reduction")
    filters = of_kind("filter")
    histograms = of_kind("histogram")
    reads = own(filters, lambda measure: measure.read_bytes / measure.argument_bytes)
    return [
        each_at_most("Scans and reductions, bytes over the floor", own(folds, over_floor), 1.1),
        each_at_most("Scans and reductions, launches", own(folds, lambda m: m.launches), 1),
        each_at_most("Scans and reductions, spilled bytes", own(folds, lambda m: m.spill_bytes), 0),
        each_at_most("Filter, bytes read over the input's (one pass)", reads, 1.25),
        each_at_most("Filter, bytes over the floor", own(filters, over_floor), 1.25),
        each_at_most(
            "Histograms to 8,192 bins, bytes over the floor", own(histograms, over_floor), 1.25
        ),
    ]


def peer_verdicts(rows: list[Row]) -> list[Verdict]:
    limits: list[tuple[str, Callable[[Measure], float], float]] = [
        ("Bytes", over_floor, 1.05),
        ("Warp instructions", instructions, 1.15),
        ("Launches", lambda measure: measure.launches, 1),
    ]
    verdicts = [
        each_at_most(f"{name} over the better peer's", over_better_peer(rows, figure), limit)
        for name, figure, limit in limits
    ]
    spans = own(rows, lambda measure: measure.span_per_launch)
    verdicts.append(each_at_most("Span per launch", spans, MAX_SPAN_PER_LAUNCH))
    for peer in PEERS:
        figures = ratios(rows, (HEDDLE, instructions), (peer, instructions))
        verdicts.append(mean_within(f"Warp instructions over {peer}'s", figures, most=0.7))
    return verdicts


def irregular_verdicts(rows: list[Row]) -> list[Verdict]:
    sums = [row for row in rows if row.workload.kind == "segmented sum"]

    def over_cub(figure: Figure, *lengths: str) -> Figures:
        chosen = [row for row in sums if row.workload.arguments.lengths in lengths]
        return ratios(chosen, (HEDDLE, figure), (CUB, figure))

    limits = [
        ("bytes over the floor", own(sums, over_floor), 1.3),
        ("long, warp instructions over CUB's", over_cub(instructions, "long"), 1.25),
        ("tiny, warp instructions over CUB's", over_cub(instructions, "tiny"), 0.2),
        ("skewed, span over CUB's", over_cub(lambda m: m.span_instructions, "power", "half"), 0.1),
    ]
    spans = own(rows, lambda measure: measure.longest_span)
    return [
        *(each_at_most(f"Segmented sums, {name}", found, most) for name, found, most in limits),
        each_at_most("Irregular nests, the longest span of a launch", spans, 10_000),
    ]


def compile_verdicts(rows: list[Row]) -> list[Verdict]:
    def seconds(measure: Measure) -> float | None:
        return measure.compile_seconds

    futhark = ratios(
        rows, (FUTHARK, lambda m: m.compile_seconds_from_ir), (HEDDLE_FROM_IR, seconds)
    )
    nvcc = ratios(rows, (CUB, seconds), (HEDDLE, seconds))
    return [
        mean_within("Compile time of Futhark over heddle's, from the same IR", futhark, least=5),
        mean_within("Compile time of nvcc over heddle's", nvcc, least=20),
    ]


def speed_verdicts(rows: list[Row]) -> list[Verdict]:
    def speeds(chosen: list[Row], peer: str) -> Figures:
        return ratios(chosen, (peer, lambda m: m.microseconds), (HEDDLE, lambda m: m.microseconds))

    verdicts = []
    for name in ("sum", "scan-i32"):
        figures = speeds([row for row in rows if row.workload.name == name], CUB)
        verdicts.append(mean_within(f"On a GPU, speed of {name} over CUB's", figures, least=0.97))
    for peer in PEERS:
        figures = speeds(rows, peer)
        verdicts.append(mean_within(f"On a GPU, speed over {peer}'s", figures, least=1.5))
    return verdicts


def judge(rows: list[Row], is_timed: bool, is_simulated: bool) -> list[Verdict]:
    rows = [row for row in rows if HEDDLE in row.measures]
    regular = [row for row in rows if not row.workload.arguments.lengths]
    irregular = [row for row in rows if row.workload.arguments.lengths]
    counted = []
    if not is_timed:
        counted = floor_verdicts(regular) + peer_verdicts(regular) + irregular_verdicts(irregular)
    return counted + compile_verdicts(rows) + speed_verdicts([] if is_simulated else rows)
