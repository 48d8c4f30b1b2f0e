"""Compares the timing model with the times that others have published."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml
from device import Bench
from model_programs import PUBLISHED, SOURCES, program_of
from report import number, table
from results import RESULTS, Results

MODEL = "model"
MODEL_RESULTS = RESULTS / "model.csv"
# Two times that differ by more than this share should come out in the right order.
CLEAR_DIFFERENCE = 0.25


@dataclass(frozen=True)
class Published:
    name: str
    use: str
    power: int
    simulated: int
    microseconds: float
    what: str


def load_published() -> list[Published]:
    listed = yaml.safe_load((SOURCES / f"{PUBLISHED}.yaml").read_text())
    return [Published(name, **fields) for name, fields in listed.items()]


def estimate(bench: Bench, row: Published, power: int | None) -> Results:
    """Simulates 2^power elements, or else the row's own choice, and scales the time up."""
    power = min(power or row.simulated, row.power)
    time = program_of(PUBLISHED, bench).time(row.name, 2**power) * 2 ** (row.power - power)
    record = {"workload": row.name, "contender": MODEL, "size": f"2^{power}"}
    return {row.name: {MODEL: record | {"microseconds": f"{time:.0f}", "skipped": ""}}}


def order_sentence(checks: Sequence[tuple[Published, float]]) -> str:
    pairs = [
        (slow.name, fast.name, slow_estimate > fast_estimate)
        for (slow, slow_estimate), (fast, fast_estimate) in itertools.permutations(checks, 2)
        if slow.microseconds > (1 + CLEAR_DIFFERENCE) * fast.microseconds
    ]
    wrong = [f"`{slow}` and `{fast}`" for slow, fast, is_right in pairs if not is_right]
    return (
        f"Of the {len(pairs)} pairs of checks whose published times differ by more than a quarter, "
        f"{len(pairs) - len(wrong)} come out in the right order."
        + (f" The others are {'; '.join(wrong)}." if wrong else "")
    )


def known_error(results: Results) -> Iterator[str]:
    errors = [
        float(results[row.name][MODEL]["microseconds"]) / row.microseconds - 1
        for row in load_published()
        if row.use == "check" and row.name in results
    ]
    if errors:
        yield (
            f"**The model's known error** is from {min(errors):+.0%} to {max(errors):+.0%}, with a "
            f"median size of {statistics.median(map(abs, errors)):.0%}, on the {len(errors)} "
            "published times that it is checked on. On other kernels it may be greater."
        )


def model_paragraphs(results: Results) -> Iterator[str]:
    lines, checks = [], []
    for row in load_published():
        if record := results.get(row.name, {}).get(MODEL):
            time = float(record["microseconds"])
            lines.append(
                [f"`{row.name}`", row.what, row.use, f"2^{row.power}", record["size"]]
                + [
                    number(row.microseconds, 0),
                    number(time, 0),
                    f"{time / row.microseconds - 1:+.0%}",
                ]
            )
            checks += [(row, time)] if row.use == "check" else []
    header = ["Program", "What", "Use", "Elements", "Simulated", "Published, µs", "Estimate, µs"]
    yield table([*header, "Error"], lines, text_columns=3)
    yield order_sentence(checks)
