"""The tables, as Markdown whose columns also line up in a terminal."""

from collections import Counter
from collections.abc import Callable, Sequence

from device import Bench
from measures import CUB, FUTHARK, HEDDLE, HEDDLE_FROM_IR, PEERS, Line, Measure, Row
from verdicts import Verdict, judge, over_floor

CONTENDERS = (HEDDLE, *PEERS)
Cell = Callable[[Measure], str]


def table(header: list[str], lines: list[list[str]], text_columns: int = 1) -> str:
    widths = [max(len(line[i]) for line in [header, *lines]) for i in range(len(header))]

    def render(cells: list[str]) -> str:
        padded = [
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        return f"| {' | '.join(padded)} |"

    rule = [
        "-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)
    ]
    return "\n".join(map(render, [header, rule, *lines]))


def cell_of(row: Line, contender: str, cell: Cell) -> str:
    if contender in row.measures:
        return cell(row.measures[contender])
    return "failed" if contender in row.failures else "-"


def side_by_side(
    rows: Sequence[Line], columns: dict[str, Cell], contenders: tuple[str, ...]
) -> str:
    """Each column holds one figure of every contender."""
    lines = [[row.name] for row in rows]
    for cell in columns.values():
        figures = [[cell_of(row, contender, cell) for row in rows] for contender in contenders]
        padded = [[text.rjust(max(map(len, texts))) for text in texts] for texts in figures]
        for line, parts in zip(lines, zip(*padded, strict=True), strict=True):
            line.append(" / ".join(parts))
    return table(["Workload", *columns], lines)


def or_dash(value: float | None, scale: float = 1) -> str:
    return "-" if value is None else f"{value * scale:,.0f}"


TRAFFIC: dict[str, Cell] = {
    "Bytes over the floor": lambda measure: f"{over_floor(measure):.2f}",
    "Warp instructions, thousands": lambda measure: or_dash(measure.warp_instructions, 1e-3),
    "Span": lambda measure: or_dash(measure.span_instructions),
    "Launches": lambda measure: or_dash(measure.launches),
}
RESOURCES: dict[str, Cell] = {
    "Registers": lambda measure: or_dash(measure.registers),
    "Spilled bytes": lambda measure: or_dash(measure.spill_bytes),
}
COMPILING: dict[str, Cell] = {
    "Source to PTX, ms": lambda measure: or_dash(measure.compile_seconds, 1e3),
}
LOADING: dict[str, Cell] = {
    "The driver's JIT, ms": lambda measure: or_dash(measure.jit_seconds, 1e3),
}


def summary(row: Row) -> str:
    """The times of one workload, as a line."""
    parts = [f"{who} {measure.microseconds:,.1f} us" for who, measure in row.measures.items()]
    if ours := row.measures.get(HEDDLE):
        parts.append(f"copy {ours.copy_microseconds:,.1f} us")
        parts.append(f"to PTX {or_dash(ours.compile_seconds, 1e3)} ms")
        parts.append(f"the driver's JIT {or_dash(ours.jit_seconds, 1e3)} ms")
    if len(row.measures) > 1:
        parts.append("results agree" if row.agrees else "RESULTS DIFFER")
    else:
        parts.append("results unchecked")
    parts += [f"{who} FAILED: {why}" for who, why in row.failures.items()]
    return "; ".join(parts)


def speed_table(rows: list[Row]) -> str:
    def ratio(row: Row, peer: str) -> str:
        if HEDDLE not in row.measures:
            return "-"
        ours = row.measures[HEDDLE].microseconds
        return cell_of(row, peer, lambda measure: f"{measure.microseconds / ours:.2f}")

    header = ["Workload", *(f"{name}, us" for name in CONTENDERS)]
    header += [*(f"Speed over {peer}'s" for peer in PEERS), "Share of copy bandwidth"]
    lines = []
    for row in rows:
        times = [cell_of(row, name, lambda m: f"{m.microseconds:,.1f}") for name in CONTENDERS]
        share = cell_of(row, HEDDLE, lambda m: f"{m.copy_microseconds / m.microseconds:.0%}")
        lines.append([row.workload.name, *times, *(ratio(row, peer) for peer in PEERS), share])
    return table(header, lines)


def from_ir_table(rows: list[Row], is_timed: bool) -> str:
    def compiling(measure: Measure) -> str:
        return or_dash(measure.compile_seconds_from_ir or measure.compile_seconds, 1e3)

    timed: dict[str, Cell] = {"Time, us": lambda measure: f"{measure.microseconds:,.1f}"}
    counted = {name: cell for name, cell in TRAFFIC.items() if name != "Span"}
    columns = {**(timed if is_timed else counted), "IR to PTX, ms": compiling}
    return side_by_side(rows, columns, (HEDDLE_FROM_IR, FUTHARK))


def notes(rows: list[Row]) -> str:
    lines = []
    compared = [row for row in rows if len(row.measures.keys() & set(CONTENDERS)) > 1]
    agreeing = sum(row.agrees for row in compared)
    lines.append(f"Results are the same, bit for bit, on {agreeing} of {len(rows)} workloads.")
    if loose := [row.workload.name for row in compared if row.workload.tolerance]:
        lines.append(f"Those of {', '.join(loose)} need only be within their tolerance.")
    if len(compared) < len(rows):
        lines.append(
            f"**{len(rows) - len(compared)} had no other contender to be checked against.**"
        )
    for row in rows:
        name = row.workload.name
        if not row.agrees:
            digests = ", ".join(f"{who} {m.digest[:6]}" for who, m in row.measures.items())
            lines.append(f"**The results of {name} differ.** Their hashes: {digests}.")
        lines += [f"**{who} failed on {name}:** {why}" for who, why in row.failures.items()]
    skips = Counter(skip for row in rows for skip in row.skips.items())
    lines += [f"{who} was skipped on {count}: {why}." for (who, why), count in skips.items()]
    choices = [
        f"{row.workload.name} `{row.measures[CUB].variant}`"
        for row in rows
        if CUB in row.measures and row.measures[CUB].variant != row.workload.program
    ]
    if choices:
        lines.append(f"CUB's best compositions: {', '.join(choices)}.")
    return "\n".join(f"- {line}" for line in lines)


def verdict_lines(verdicts: list[Verdict]) -> str:
    words = {True: "met", False: "**missed**", None: "unmeasured"}
    lines = ["| Target | Verdict | Figures |", "|---|---|---|"]
    for verdict in verdicts:
        lines.append(f"| {verdict.target} | {words[verdict.is_met]} | {verdict.detail} |")
    return "\n".join(lines)


def write_report(rows: list[Row], bench: Bench, setting: str) -> str:
    order = f"Each cell reads {' / '.join(CONTENDERS)}."
    parts = [setting]
    if bench.is_timed:
        if bench.device.is_simulated:
            parts.append("**These times are not speeds: they show how long the simulation took.**")
        parts += ["### Times", speed_table(rows)]
        parts += ["### Compile time", order, side_by_side(rows, COMPILING | LOADING, CONTENDERS)]
    else:
        parts += ["### Counts", order, side_by_side(rows, TRAFFIC, CONTENDERS)]
        parts += ["### Registers and compile time", order]
        parts.append(side_by_side(rows, RESOURCES | COMPILING, CONTENDERS))
    if any(HEDDLE_FROM_IR in row.measures.keys() | row.failures.keys() for row in rows):
        parts += ["### From Futhark's IR", "Each cell reads heddle / Futhark, given the same IR."]
        parts.append(from_ir_table(rows, bench.is_timed))
    verdicts = judge(rows, bench.is_timed, bench.device.is_simulated)
    parts += ["### Checks", notes(rows), "### Verdicts", verdict_lines(verdicts)]
    return "\n\n".join(parts) + "\n"
