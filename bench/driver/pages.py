"""Draws the plots, and writes the generated parts of the manual and the README."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from measurements import MEASUREMENTS, WORKLOADS, read_measurements, results_on
from measurements_page import measurement_paragraphs
from measures import FUTHARK, HEDDLE
from model import MODEL, known_error, model_paragraphs
from plot import draw_plot
from programs import program_standings
from report import RATIO, checks, family_table, number, ratio_text, table, time_text, workload_table
from results import MANUAL, RESULTS, Record, Results, read_results, results_path
from standings import BEHIND, Standing, figure, mean, standings_of
from workloads import BENCH, load_workloads

GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
README = BENCH.parent / "README.md"
PROGRAM_LISTS = {"programs": "the project's own", "public": "public benchmarks"}
COUNTS = {
    "Bytes": "megabytes",
    "Instructions": "thousand_warp_instructions",
    "Span": "span",
    "Launches": "launches",
}

Files = dict[Path, str]


@dataclass(frozen=True)
class Source:
    """Where the times of a table come from: a card, or the simulator if there is none."""

    card: str = ""
    measurements: Sequence[Record] = ()

    @property
    def is_timed(self) -> bool:
        return bool(self.card)

    def results(self, suite: str) -> Results:
        if self.card:
            return results_on(self.card, suite, self.measurements)
        return read_results(results_path(suite))

    def plot_path(self, suite: str) -> Path:
        words = [suite, *re.findall(r"[a-z0-9]+", self.card.lower())]
        return RESULTS / f"{'-'.join(words)}.svg"


def setting(standings: Sequence[Standing], is_timed: bool) -> str:
    devices = {record["device"] for each in standings for record in each.records.values()}
    return f"{'Measured' if is_timed else 'Estimated'} on {' and '.join(sorted(devices))}"


def plot(standings: Sequence[Standing], name: str, source: Source, files: Files) -> str:
    path = source.plot_path(name)
    caption = f"Each peer's time over heddle's. {setting(standings, source.is_timed)}."
    files[path] = draw_plot(standings, f"{caption} A bar ends at the best peer.")
    return f"![{caption}]({path.relative_to(MANUAL)})"


def over(standing: Standing, peer: str, theirs: str, ours: str) -> float | None:
    """A column of the peer's record over one of heddle's."""
    top, bottom = figure(standing.records.get(peer), theirs), figure(standing.ours, ours)
    return top / bottom if top and bottom else None


def build_note(standings: Sequence[Standing]) -> str:
    if any(each.ours.get("build") == "default" for each in standings):
        return " heddle was not a release build, so its times include loading LLVM."
    return ""


def compile_times(standings: Sequence[Standing]) -> Iterator[str]:
    times = [time for each in standings if (time := figure(each.ours, "compile_ms"))]
    if not times:
        return
    peers = sorted({peer for each in standings for peer in each.peers})
    ratios = {
        peer: mean(over(each, peer, "compile_ms", "compile_ms") for each in standings)
        for peer in peers
    }
    others = ", ".join(f"{peer} {number(ratio)}" for peer, ratio in ratios.items() if ratio)
    yield (
        "**Compile time** is measured, from source to machine code, with `ptxas` on every side. "
        f"heddle takes from {min(times):,.0f} to {max(times):,.0f} ms, with a median of "
        f"{statistics.median(times):,.0f}. A peer's time over heddle's, in the geometric mean over "
        f"the workloads that it has: {others or 'none was measured'}.{build_note(standings)}"
    )


def read_standings(source: Source) -> list[Standing]:
    return standings_of(source.results(WORKLOADS), load_workloads(), source.is_timed)


def coverage(standings: Sequence[Standing], is_timed: bool) -> str:
    count = f"{len(standings)} of the {len(load_workloads())} workloads"
    return f"{setting(standings, is_timed)}, for {count}."


def workload_paragraphs(source: Source, files: Files) -> Iterator[str]:
    if standings := read_standings(source):
        yield plot(standings, WORKLOADS, source, files)
        yield coverage(standings, source.is_timed)
        yield workload_table(standings)
        yield checks({each.name: each.records for each in standings})


def readme_paragraphs(source: Source, _: Files) -> Iterator[str]:
    if standings := read_standings(source):
        yield coverage(standings, source.is_timed)
        yield family_table(standings)
        if not source.is_timed:
            yield from known_error(read_results(results_path(MODEL)))
        yield from compile_times(standings)


def program_line(standing: Standing, is_timed: bool) -> list[str]:
    ratio = ratio_text(standing.ratio)
    line = [standing.name, time_text(standing.ours), time_text(standing.records.get(FUTHARK, {}))]
    line.append(f"**{ratio}**" if standing.outcome == BEHIND else ratio)
    return line + [ratio_text(each) for each in program_ratios(standing, is_timed).values()]


def program_ratios(standing: Standing, is_timed: bool) -> dict[str, float | None]:
    if is_timed:
        return {}
    counts = {name: over(standing, FUTHARK, column, column) for name, column in COUNTS.items()}
    return counts | {"Compile time": over(standing, FUTHARK, "compile_from_ir_ms", "compile_ms")}


def program_paragraphs(source: Source, files: Files) -> Iterator[str]:
    everything, lines, is_timed = [], [], source.is_timed
    for name, family in PROGRAM_LISTS.items():
        standings = program_standings(source.results(name), family)
        if standings:
            ratios = [[s.ratio, *program_ratios(s, is_timed).values()] for s in standings]
            means = [ratio_text(mean(column)) for column in zip(*ratios, strict=True)]
            lines.append([f"**{family}**, geometric mean", "", "", *means])
            lines += [program_line(each, is_timed) for each in standings]
            everything += standings
    if not everything:
        return
    if timed := [each for each in everything if each.ratio]:
        yield plot(timed, "programs", source, files)
    yield f"{setting(everything, is_timed)}.{'' if is_timed else build_note(everything)}"
    header = ["Program", f"{HEDDLE}, µs", f"{FUTHARK}, µs", RATIO.replace("Peer", FUTHARK)]
    yield table([*header, *program_ratios(everything[0], is_timed)], lines)


def with_generated_part(page: Path, part: str) -> str:
    return GENERATED.sub(lambda _: part, page.read_text("utf-8"))


def render_pages() -> Files:
    """Gives the text of each page and plot. Times on a GPU come first, if there are any."""
    measurements = read_measurements(MEASUREMENTS)
    cards = sorted({record["device"] for record in measurements})
    sources = [*(Source(card, measurements) for card in cards), Source()]
    files = {
        page: with_generated_part(page, "\n\n".join(paragraphs) + "\n")
        for page, paragraphs in (
            (MANUAL / "measurements.md", measurement_paragraphs(measurements)),
            (MANUAL / "timing.md", model_paragraphs(read_results(results_path(MODEL)))),
        )
    }
    for page, write in (
        (MANUAL / "performance.md", workload_paragraphs),
        (MANUAL / "programs.md", program_paragraphs),
        (README, readme_paragraphs),
    ):
        paragraphs = [each for source in sources for each in write(source, files)]
        files[page] = with_generated_part(page, "\n\n".join(paragraphs) + "\n")
    return files


def write_pages() -> None:
    for path, text in render_pages().items():
        path.write_text(text, "utf-8")
