"""The records that all tables are drawn from: one for each workload and contender."""

import csv
from collections.abc import Sequence
from pathlib import Path

from cache import fingerprint
from device import Bench
from measures import HEDDLE, Measure, Row
from workloads import BENCH

MANUAL = BENCH.parent / "docs/using"
RESULTS = MANUAL / "results"
ESTIMATES = BENCH / "results"
TIMING_MODEL = BENCH.parent / "tools/ptxsim/timing"

Record = dict[str, str]  # By column. A figure that was not taken is empty or absent.
Results = dict[str, dict[str, Record]]  # By workload, and then by contender.


def results_path(name: str) -> Path:
    """That of estimates. measurements.py keeps the times of GPUs."""
    return ESTIMATES / f"{name}.csv"


def rounded(value: float | None, scale: float = 1, digits: int = 0) -> str:
    return "" if value is None else f"{value * scale:.{digits}f}"


def figures_of(measure: Measure, is_timed: bool) -> Record:
    times = {
        "variant": measure.variant,
        "microseconds": rounded(measure.microseconds, digits=2),
        "copy_microseconds": rounded(measure.copy_microseconds or None, digits=2),
    }
    if is_timed:
        return times | {
            "to_ptx_ms": rounded(measure.compile_seconds, 1e3),
            "driver_jit_ms": rounded(measure.jit_seconds, 1e3),
            "ptx_hash": measure.ptx_hash,
            "kernels": " ".join(measure.kernels),
        }
    # Without ptxas, a time would not be up to machine code.
    is_whole = measure.ptxas_seconds > 0
    return times | {
        "limit": measure.limit,
        "dram_bytes": rounded(measure.dram_bytes),
        "megabytes": rounded(measure.bytes, 1e-6, 2),
        "bytes_over_floor": rounded(measure.bytes / max(measure.floor, 1), digits=2),
        "thousand_warp_instructions": rounded(measure.warp_instructions, 1e-3, 1),
        "span": rounded(measure.span_instructions),
        "launches": rounded(measure.launches),
        "registers": rounded(measure.registers),
        "spilled_bytes": rounded(measure.spill_bytes),
        "compile_ms": rounded(measure.compile_seconds if is_whole else None, 1e3),
        "compile_from_ir_ms": rounded(measure.compile_seconds_from_ir if is_whole else None, 1e3),
        # By its sources, so that all builds of one model have one name.
        "model": fingerprint(sorted(TIMING_MODEL.glob("*.[ch]"))),
    }


def records_of(rows: Sequence[Row], bench: Bench) -> Results:
    results: Results = {row.name: {} for row in rows}
    build = "release" if bench.is_release else "default"
    for row in rows:
        for contender in sorted({*row.measures, *row.problems, *row.skips}, key=str.swapcase):
            measure = row.measures.get(contender)
            results[row.name][contender] = {
                "workload": row.name,
                "contender": contender,
                "size": row.size,
                **(figures_of(measure, bench.is_timed) if measure else {}),
                "problem": row.problems.get(contender, ""),
                "skipped": row.skips.get(contender, ""),
                "build": build if contender.startswith(HEDDLE) else "",
                "device": bench.device.name,
            }
    return results


def read_results(path: Path) -> Results:
    results: Results = {}
    if path.exists():
        with path.open(newline="") as file:
            for record in csv.DictReader(file):
                results.setdefault(record["workload"], {})[record["contender"]] = record
    return results


def update_results(path: Path, fresh: Results) -> None:
    """Keeps the records of whatever did not run, unless they are of another size or device."""

    def setting(record: Record) -> tuple[str | None, ...]:
        return record.get("size"), record.get("device")

    results = read_results(path)
    for name, contenders in fresh.items():
        settings = {setting(record) for record in contenders.values()}
        earlier = results.get(name, {})
        kept = {who: record for who, record in earlier.items() if settings <= {setting(record)}}
        ran = {who: record for who, record in contenders.items() if not record["skipped"]}
        results[name] = contenders | kept | ran
    records = [record for contenders in results.values() for record in contenders.values()]
    widest_first = sorted(records, key=len, reverse=True)
    columns = dict.fromkeys(column for record in widest_first for column in record)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
