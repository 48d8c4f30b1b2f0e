"""Draws the plots, and writes the generated parts of the manual, the README and bench/estimates.md.

The manual and the README get counts, and times that a GPU has measured. Estimated times have a page
of their own, for tuning, since the model misses one of its checks.
"""

import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from counts import family_counts, read_launched, workload_counts
from measurements import MEASUREMENTS, WORKLOADS, read_measurements, results_on
from measurements_page import measurement_paragraphs
from measures import FUTHARK, HEDDLE
from model import MODEL_RESULTS, known_error, model_paragraphs
from plot import draw_plot
from programs import program_standings
from report import RATIO, checks, family_table, number, ratio_text, table, time_text, workload_table
from results import ESTIMATES, MANUAL, RESULTS, Record, Results, read_results, results_path
from standings import BEHIND, Standing, figure, mean, standings_of
from workloads import BENCH, load_workloads

GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
README = BENCH.parent / "README.md"
PROGRAM_LISTS = {"programs": "the project's own", "public": "public benchmarks"}
COUNTS = {
    "DRAM bytes": "dram_bytes",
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
        return (RESULTS if self.card else ESTIMATES) / f"{'-'.join(words)}.svg"


def setting(standings: Sequence[Standing], is_timed: bool) -> str:
    devices = {record["device"] for each in standings for record in each.records.values()}
    return f"{'Measured' if is_timed else 'Estimated'} on {' and '.join(sorted(devices))}"


def plot(standings: Sequence[Standing], name: str, source: Source, files: Files) -> str:
    path = source.plot_path(name)
    caption = f"Each peer's time over heddle's. {setting(standings, source.is_timed)}."
    files[path] = draw_plot(standings, f"{caption} A bar ends at the best peer.")
    return f"![{caption}]({path.relative_to(path.parent.parent)})"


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


def family_paragraphs(source: Source, _: Files) -> Iterator[str]:
    if standings := read_standings(source):
        yield coverage(standings, source.is_timed)
        yield family_table(standings)


def read_programs(source: Source) -> dict[str, list[Standing]]:
    lists = {family: source.results(name) for name, family in PROGRAM_LISTS.items()}
    return {family: program_standings(each, family) for family, each in lists.items() if each}


def program_line(standing: Standing) -> list[str]:
    ratio = ratio_text(standing.ratio)
    line = [standing.name, time_text(standing.ours), time_text(standing.records.get(FUTHARK, {}))]
    return [*line, f"**{ratio}**" if standing.outcome == BEHIND else ratio]


def program_paragraphs(source: Source, files: Files) -> Iterator[str]:
    lists, lines = read_programs(source), []
    for family, standings in lists.items():
        overall = ratio_text(mean(each.ratio for each in standings))
        lines += [[f"**{family}**, geometric mean", "", "", overall], *map(program_line, standings)]
    if timed := [each for standings in lists.values() for each in standings if each.ratio]:
        yield plot(timed, "programs", source, files)
        yield f"{setting(timed, source.is_timed)}."
        header = ["Program", f"{HEDDLE}, µs", f"{FUTHARK}, µs", RATIO.replace("Peer", FUTHARK)]
        yield table(header, lines)


def program_ratios(standing: Standing) -> list[float | None]:
    counts = [over(standing, FUTHARK, column, column) for column in COUNTS.values()]
    return [*counts, over(standing, FUTHARK, "compile_from_ir_ms", "compile_ms")]


def program_counts() -> Iterator[str]:
    lists, lines = read_programs(Source()), []
    for family, standings in lists.items():
        ratios = {each.name: program_ratios(each) for each in standings}
        means = map(mean, zip(*ratios.values(), strict=True))
        lines.append([f"**{family}**, geometric mean", *map(ratio_text, means)])
        lines += [[name, *map(ratio_text, own)] for name, own in ratios.items()]
    everything = [each for standings in lists.values() for each in standings]
    yield table(["Program", *COUNTS, "Compile time"], lines)
    yield checks({each.name: each.records for each in everything}) + build_note(everything)


def with_generated_part(page: Path, part: str) -> str:
    return GENERATED.sub(lambda _: part, page.read_text("utf-8"))


def render_pages() -> Files:
    """Gives the text of each page and plot. Times on a GPU come first, if there are any."""
    measurements = read_measurements(MEASUREMENTS)
    cards = sorted({record["device"] for record in measurements})
    files: Files = {}

    def measured(write: Callable[[Source, Files], Iterator[str]]) -> list[str]:
        return [each for card in cards for each in write(Source(card, measurements), files)]

    standings, kernels = read_standings(Source()), read_launched()
    model = read_results(MODEL_RESULTS)
    pages = {
        README: [
            *measured(family_paragraphs),
            family_counts(standings, kernels),
            *compile_times(standings),
        ],
        MANUAL / "performance.md": [
            *measured(workload_paragraphs),
            workload_counts(standings, kernels),
            checks({each.name: each.records for each in standings}),
        ],
        MANUAL / "programs.md": [*measured(program_paragraphs), *program_counts()],
        MANUAL / "measurements.md": list(measurement_paragraphs(measurements)),
        MANUAL / "timing.md": list(model_paragraphs(model)),
        BENCH / "estimates.md": [
            *known_error(model),
            "## Families",
            *family_paragraphs(Source(), files),
            "## Workloads",
            *workload_paragraphs(Source(), files),
            "## Whole programs",
            *program_paragraphs(Source(), files),
        ],
    }
    for page, paragraphs in pages.items():
        files[page] = with_generated_part(page, "\n\n".join(paragraphs) + "\n")
    return files


def write_pages() -> None:
    for path, text in render_pages().items():
        path.write_text(text, "utf-8")
