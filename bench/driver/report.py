"""The tables, as Markdown whose columns also line up in a terminal."""

import math
from collections import Counter
from collections.abc import Sequence

from measures import HEDDLE, Row
from results import Record, Results
from standings import (
    BEHIND,
    OUTCOMES,
    UNDECIDED,
    Standing,
    by_family,
    count_outcomes,
    figure,
    mean,
    mean_ratio,
)

RATIO = "Peer's time over heddle's"
# The columns of the records that a terminal shows, with their headings.
DETAILS = {
    "microseconds": "Time, µs",
    "limit": "Limit",
    "dram_bytes": "DRAM bytes",
    "bytes_over_floor": "Bytes over the floor",
    "thousand_warp_instructions": "Instructions, thousands",
    "span": "Span",
    "launches": "Launches",
    "registers": "Registers",
    "spilled_bytes": "Spills",
    "compile_ms": "Compiling, ms",
    "compile_from_ir_ms": "From the IR, ms",
    "to_ptx_ms": "To PTX, ms",
    "driver_jit_ms": "The driver's JIT, ms",
}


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


def number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def ratio_text(ratio: float | None) -> str:
    """A small ratio keeps two significant digits."""
    return number(ratio, max(2, 1 - math.floor(math.log10(ratio))) if ratio else 2)


def time_text(record: Record) -> str:
    time = figure(record, "microseconds")
    return "failed" if not time and record.get("problem") else number(time)


def workload_table(standings: Sequence[Standing]) -> str:
    """Losses are bold. A ratio in brackets is in doubt, and the last column says why."""
    lines = []
    for family, members in by_family(standings).items():
        lines.append([f"**{family}**", *[""] * 8])
        for each in members:
            marks = {BEHIND: "**{}**", UNDECIDED: "({})"} if each.ratio else {}
            size = next((record.get("size") for record in each.records.values()), "")
            lines.append(
                [
                    each.name,
                    f"`{size}`" if size else "",
                    each.ours.get("limit", ""),
                    each.best_peer or "-",
                    time_text(each.ours),
                    number(each.time_of(each.best_peer)),
                    marks.get(each.outcome, "{}").format(ratio_text(each.ratio)),
                    number(figure(each.ours, "copy_microseconds")),
                    ", ".join(each.doubts),
                ]
            )
    header = ["Workload", "Largest argument", "heddle's limit", "Best peer", "heddle, µs"]
    return table([*header, "Peer, µs", RATIO, "Copy, µs", "Doubts"], lines, 4)


def family_line(name: str, members: Sequence[Standing]) -> list[str]:
    compared = [each for each in members if each.ratio]
    counted = [each for each in compared if each.outcome != UNDECIDED]
    shown = counted or compared
    ratio = ratio_text(mean(each.ratio for each in shown))
    peers = Counter(str(each.best_peer) for each in shown)
    outcomes = count_outcomes(members)
    return [
        name,
        ", ".join(peer for peer, _ in peers.most_common()) or "-",
        number(mean(each.time_of(HEDDLE) for each in shown)),
        number(mean(each.time_of(each.best_peer) for each in shown)),
        f"({ratio})" if compared and not counted else ratio,
        ratio_text(min((each.ratio for each in counted if each.ratio), default=None)),
        " / ".join(str(outcomes[outcome]) for outcome in OUTCOMES),
    ]


def family_table(standings: Sequence[Standing]) -> str:
    """The best family comes first."""
    families = sorted(by_family(standings).items(), key=lambda pair: -(mean_ratio(pair[1]) or 0))
    lines = [family_line(name, members) for name, members in families]
    lines.append(["**all**", "", "", "", *family_line("", standings)[4:]])
    header = ["Family", "Best peers", "heddle, µs", "Peer, µs", RATIO, "Worst"]
    return table([*header, " / ".join(OUTCOMES).capitalize()], lines, 2)


def detail_table(results: Results) -> str:
    records = [
        record
        for contenders in results.values()
        for record in contenders.values()
        if record.get("microseconds")
    ]
    columns = [column for column in DETAILS if any(record.get(column) for record in records)]
    lines = [
        [
            record["workload"],
            f"{record['contender']} {record['variant']}".strip(),
            *(record.get(column) or "-" for column in columns),
        ]
        for record in records
    ]
    return table(["Workload", "Contender", *(DETAILS[column] for column in columns)], lines, 2)


def checks(results: Results) -> str:
    """What was checked against what, and all that failed or was skipped."""
    records = [record for contenders in results.values() for record in contenders.values()]
    right = Counter(record["workload"] for record in records if record.get("microseconds"))
    alone = sum(count == 1 for count in right.values())
    lines = [f"Two or more contenders agree on {len(right) - alone} of {len(results)} workloads."]
    if alone:
        lines.append(f"**{alone} had no other contender to be checked against.**")
    lines += [
        f"**{record['contender']} on {record['workload']}:** {record['problem']}"
        for record in records
        if record.get("problem")
    ]
    skips = Counter((each["contender"], each["skipped"]) for each in records if each.get("skipped"))
    lines += [f"{who} was skipped on {count}: {why}." for (who, why), count in skips.items()]
    return "\n".join(f"- {line}" for line in lines)


def summary(row: Row) -> str:
    """The times of one workload on a GPU, as a line."""
    heddle_first = sorted(row.measures.items(), key=lambda pair: pair[0] != HEDDLE)
    parts = [f"{who} {measure.microseconds:,.1f} us" for who, measure in heddle_first]
    if ours := row.measures.get(HEDDLE):
        parts.append(f"copy {ours.copy_microseconds:,.1f} us")
        parts.append(f"to PTX {number(1e3 * (ours.compile_seconds or 0), 0)} ms")
        parts.append(f"the driver's JIT {number(1e3 * (ours.jit_seconds or 0), 0)} ms")
    if not row.problems:
        parts.append("results agree" if len(row.measures) > 1 else "results unchecked")
    parts += [f"{who} FAILED: {why}" for who, why in row.problems.items()]
    return "; ".join(parts)


def write_report(results: Results, standings: Sequence[Standing], setting: str) -> str:
    parts = [setting, "### Every contender", detail_table(results)]
    parts += ["### Beside the best peer", workload_table(standings)]
    parts += ["### Families", family_table(standings), "### Checks", checks(results)]
    return "\n\n".join(parts) + "\n"
