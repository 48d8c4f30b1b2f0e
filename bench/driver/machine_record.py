"""The record of each benchmark kernel's figures, and how new figures differ from it."""

import csv
import math
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import get_type_hints

from machine_figures import Figures
from workloads import BENCH

RECORD = BENCH / "machine-code.csv"
NAMES = [field.name for field in fields(Figures)]
MORE_IS_WORSE = ("registers", "spill_bytes", "stack_bytes")
# These are means over a run, which move a little with whatever changes the count of a rare load.
MEANS = ("thread_bytes_in_flight", "multiprocessor_bytes_in_flight")
TOLERANCE = 0.02

Kernels = dict[str, Figures]


@dataclass
class Record:
    tools: str
    workloads: dict[str, Kernels]


def read_record(path: Path) -> Record:
    first, *rest = path.read_text("utf-8-sig").splitlines() or [""]
    if not first.startswith("# ") or rest[:1] != [",".join(["workload", "kernel", *NAMES])]:
        raise ValueError(f"{path}:1: this is not the heading of a record")
    record = Record(first[2:].strip(), {})
    types = get_type_hints(Figures).values()
    for number, row in enumerate(csv.reader(rest[1:]), start=3):
        try:
            workload, kernel, *cells = row
            figures = Figures(*(kind(cell) for kind, cell in zip(types, cells, strict=True)))
        except ValueError:
            raise ValueError(f"{path}:{number}: expected two names and their figures") from None
        record.workloads.setdefault(workload, {})[kernel] = figures
    return record


def write_record(path: Path, record: Record) -> None:
    with path.open("w") as file:
        file.write(f"# {record.tools}\n")
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["workload", "kernel", *NAMES])
        for workload, kernels in sorted(record.workloads.items()):
            writer.writerows([workload, name, *astuple(each)] for name, each in kernels.items())


def changes(old: Figures, new: Figures) -> list[tuple[str, str]]:
    found = []
    for name, before, after in zip(NAMES, astuple(old), astuple(new), strict=True):
        if not math.isclose(before, after, rel_tol=TOLERANCE if name in MEANS else 0):
            is_worse = (after > before) == (name in MORE_IS_WORSE)
            found.append(("worse" if is_worse else "better", f"{name} was {before}, is {after}"))
    return found


def differences(old: Kernels, new: Kernels) -> list[tuple[str, str]]:
    """Each is a verdict (worse, better, new or gone) and a description."""

    def summary(figures: Figures) -> str:
        return ", ".join(f"{name} {value}" for name, value in asdict(figures).items())

    found = [("gone", f"{name}: {summary(old[name])}") for name in old if name not in new]
    for name, figures in new.items():
        if name in old:
            found += [(verdict, f"{name}: {text}") for verdict, text in changes(old[name], figures)]
        else:
            found.append(("new", f"{name}: {summary(figures)}"))
    return found


def updated(old: Kernels, new: Kernels) -> Kernels:
    """Figures within the tolerance stay as they were, so that small losses cannot add up."""
    return {
        name: old[name] if name in old and not changes(old[name], figures) else figures
        for name, figures in new.items()
    }
