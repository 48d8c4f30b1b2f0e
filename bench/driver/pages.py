"""Draws the manual's plots, and writes the generated parts of its pages, from the results files."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from measures import CUB, FUTHARK, HEDDLE, HEDDLE_FROM_IR, PEERS
from plot import Figure, draw_plot
from report import table
from results import MANUAL, Results, read_results, results_path
from workloads import load_workloads

GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
# A workload is listed as a loss if heddle's figure is more than this many times a peer's.
LOSS = 1.1
NAMED_LOSSES = 3

BYTES_OVER_FLOOR = Figure("Bytes", "Bytes over the floor", "bytes_over_floor")
MEGABYTES = Figure("Bytes", "Bytes", "megabytes", 1e6)
INSTRUCTIONS = Figure("Instructions", "Warp instructions", "thousand_warp_instructions", 1e3)
SPAN = Figure("Span", "Span", "span")
LAUNCHES = Figure("Launches", "Launches", "launches")
TIME = Figure("Time", "Microseconds", "microseconds")


def ratios(results: Results, ours: tuple[str, str], theirs: tuple[str, str]) -> dict[str, float]:
    """One contender's figure over another's, by workload. Each is given with its column."""
    found = {}
    for name, contenders in results.items():
        top, bottom = (
            float(contenders.get(contender, {}).get(column) or 0)
            for contender, column in (ours, theirs)
        )
        if top and bottom:
            found[name] = top / bottom
    return found


def over_peer(results: Results, figure: Figure, peer: str) -> dict[str, float]:
    return ratios(results, (HEDDLE, figure.column), (peer, figure.column))


def mean(found: dict[str, float], digits: int = 2) -> str:
    return f"{statistics.geometric_mean(found.values()):.{digits}f}" if found else "-"


def summary_table(groups: dict[str, Results], figures: list[Figure], peers: tuple[str, ...]) -> str:
    def cell(group: Results, figure: Figure) -> str:
        return " / ".join(mean(over_peer(group, figure, peer)) for peer in peers)

    lines = [
        [f"{name} ({len(group)})", *(cell(group, figure) for figure in figures)]
        for name, group in groups.items()
        if group
    ]
    return table(["Workloads", *(figure.name for figure in figures)], lines)


def losses(results: Results, figures: list[Figure], peers: tuple[str, ...]) -> str:
    lines = []
    for figure in figures:
        for peer in peers:
            found = over_peer(results, figure, peer)
            lost = [name for name in found if found[name] > LOSS]
            lost.sort(key=found.__getitem__, reverse=True)
            worst = ", ".join(f"`{name}` {found[name]:.2f}" for name in lost[:NAMED_LOSSES])
            if lost:
                lines.append([figure.name, peer, f"{len(lost)} of {len(found)}", worst])
    if not lines:
        return f"No figure of heddle's is over {LOSS} times a peer's."
    opening = (
        f"**Losses.** These are the cases in which heddle's figure is over {LOSS} times a peer's."
    )
    return f"{opening}\n\n{table(['Figure', 'Peer', 'Workloads', 'The worst ratios'], lines, 4)}"


def column_values(results: Results, column: str) -> list[str]:
    records = [record for contenders in results.values() for record in contenders.values()]
    return sorted({record[column] for record in records} - {""})


def build_note(results: Results) -> str:
    if "default" in column_values(results, "build"):
        return " heddle was not a release build, so its times include loading LLVM."
    return ""


def present(
    results: Results,
    groups: dict[str, Results],
    figures: list[Figure],
    peers: tuple[str, ...],
    plot: Path,
    files: dict[Path, str],
) -> list[str]:
    """Gives the paragraphs that show some results, and adds their plot to the files."""
    verb = "Measured" if TIME in figures else "Counted"
    setting = f"{verb} on {' and '.join(column_values(results, 'device'))}"
    panels = [figure for figure in figures if figure != LAUNCHES]
    files[plot] = draw_plot(results, panels, f"{setting}. Less is better.")
    others = ", and then over ".join(f"{peer}'s" for peer in peers)
    return [
        f"![A plot of each workload's figures]({plot.relative_to(MANUAL)})",
        f"{setting}. Each cell is heddle's figure over {others}, so less than 1 is better. "
        "It is a geometric mean, over the number of workloads in brackets.",
        summary_table(groups, figures, peers),
        losses(results, figures, peers),
    ]


def by_family(results: Results) -> dict[str, Results]:
    """Workloads that share a program are a family, and the others are grouped by their kind."""
    workloads = [each for each in load_workloads(10, 10) if each.name in results]
    uses = Counter(workload.program for workload in workloads)
    groups: dict[str, Results] = {}
    for shape, is_irregular in (("regular", False), ("irregular", True)):
        chosen = [each for each in workloads if bool(each.arguments.lengths) == is_irregular]
        for workload in chosen:
            family = workload.program if uses[workload.program] > 1 else workload.kind
            group = groups.setdefault(family.replace("_", " "), {})
            group[workload.name] = results[workload.name]
        groups[f"**all {shape}**"] = {each.name: results[each.name] for each in chosen}
    return groups


def workload_paragraphs(is_timed: bool, files: dict[Path, str]) -> Iterator[str]:
    path = results_path("workloads", is_timed)
    if not (results := read_results(path)):
        return
    figures = [TIME] if is_timed else [BYTES_OVER_FLOOR, INSTRUCTIONS, SPAN, LAUNCHES]
    yield from present(results, by_family(results), figures, PEERS, path.with_suffix(".svg"), files)
    times = [int(each[HEDDLE]["compile_ms"]) for each in results.values() if HEDDLE in each]
    if times and not is_timed:
        nvcc = ratios(results, (CUB, "compile_ms"), (HEDDLE, "compile_ms"))
        futhark = ratios(results, (FUTHARK, "compile_from_ir_ms"), (HEDDLE_FROM_IR, "compile_ms"))
        yield (
            f"**Compile time** is measured. heddle takes from {min(times)} to {max(times)} ms, "
            f"with a median of {statistics.median(times):.0f}. In the geometric mean, nvcc takes "
            f"{mean(nvcc, 0)} times as long on CUB's code, and Futhark {mean(futhark, 0)} times "
            f"as long as heddle on the same IR.{build_note(results)}"
        )


def read_programs(name: str, is_timed: bool) -> Results:
    """On this page, "heddle" is heddle on Futhark's IR."""
    return {
        program: {HEDDLE: contenders[HEDDLE_FROM_IR], FUTHARK: contenders[FUTHARK]}
        for program, contenders in read_results(results_path(name, is_timed)).items()
        if {HEDDLE_FROM_IR, FUTHARK} <= contenders.keys()
    }


def program_paragraphs(is_timed: bool, files: dict[Path, str]) -> Iterator[str]:
    own, public = (read_programs(name, is_timed) for name in ("programs", "public"))
    if not (results := own | public):
        return
    groups = {"the project's own": own, "public benchmarks": public}
    figures = [TIME] if is_timed else [MEGABYTES, INSTRUCTIONS, SPAN, LAUNCHES]
    plot = results_path("programs", is_timed).with_suffix(".svg")
    yield from present(results, groups, figures, (FUTHARK,), plot, files)
    if not is_timed:
        on_own, on_public = (
            mean(ratios(group, (FUTHARK, "compile_from_ir_ms"), (HEDDLE, "compile_ms")), 0)
            for group in (own, public)
        )
        yield (
            f"**Compile time** is measured. In the geometric mean, Futhark takes {on_own} times "
            f"as long as heddle on the project's programs, and {on_public} times as long on the "
            f"public ones.{build_note(results)}"
        )


def with_generated_part(page: Path, part: str) -> str:
    return GENERATED.sub(lambda _: part, page.read_text("utf-8"))


def render_pages() -> dict[Path, str]:
    """Gives the text of each page and plot. Times on a GPU come first, if there are any."""
    files: dict[Path, str] = {}
    for name, write in (("performance", workload_paragraphs), ("programs", program_paragraphs)):
        page = MANUAL / f"{name}.md"
        paragraphs = [*write(True, files), *write(False, files)]
        files[page] = with_generated_part(page, "\n\n".join(paragraphs) + "\n")
    return files


def write_pages() -> None:
    for path, text in render_pages().items():
        path.write_text(text, "utf-8")
