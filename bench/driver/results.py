"""The files of results that the manual is drawn from: a line for each workload and contender."""

import csv
from collections.abc import Sequence
from pathlib import Path

from device import Bench
from measures import CUB, FUTHARK, Line, Measure
from verdicts import over_floor
from workloads import BENCH

MANUAL = BENCH.parent / "docs/using"
RESULTS = MANUAL / "results"

Record = dict[str, str]  # By column. A figure that was not taken is empty.
Results = dict[str, dict[str, Record]]  # By workload, and then by contender.


def results_path(name: str, is_timed: bool) -> Path:
    return RESULTS / f"{name}{'-timed' if is_timed else ''}.csv"


def rounded(value: float | None, scale: float = 1, digits: int = 0) -> str:
    return "" if value is None else f"{value * scale:.{digits}f}"


def record_of(contender: str, measure: Measure, bench: Bench) -> Record:
    if bench.is_timed:
        figures = {
            "microseconds": rounded(measure.microseconds, digits=1),
            "copy_microseconds": rounded(measure.copy_microseconds or None, digits=1),
            "driver_jit_ms": rounded(measure.jit_seconds, 1e3),
        }
    else:
        figures = {
            "megabytes": rounded(measure.bytes, 1e-6, 1),
            "bytes_over_floor": rounded(over_floor(measure), digits=2),
            "thousand_warp_instructions": rounded(measure.warp_instructions, 1e-3),
            "span": rounded(measure.span_instructions),
            "launches": rounded(measure.launches),
            "registers": rounded(measure.registers),
            "spilled_bytes": rounded(measure.spill_bytes),
        }
    build = "release" if bench.is_release else "default"
    return {
        **figures,
        "compile_ms": rounded(measure.compile_seconds, 1e3),
        "compile_from_ir_ms": rounded(measure.compile_seconds_from_ir, 1e3),
        "composition": measure.variant if contender == CUB else "",
        "build": "" if contender in (CUB, FUTHARK) else build,
        "device": bench.device.name,
    }


def read_results(path: Path) -> Results:
    results: Results = {}
    if path.exists():
        with path.open(newline="") as file:
            for record in csv.DictReader(file):
                results.setdefault(record["workload"], {})[record["contender"]] = record
    return results


def update_results(path: Path, rows: Sequence[Line], bench: Bench) -> None:
    """Keeps the lines of the workloads and contenders that did not run."""
    results = read_results(path)
    for row in rows:
        for contender, measure in row.measures.items():
            names = {"workload": row.name, "contender": contender}
            record = names | record_of(contender, measure, bench)
            results.setdefault(row.name, {})[contender] = record
    records = [record for contenders in results.values() for record in contenders.values()]
    columns = dict.fromkeys(column for record in records for column in record)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
