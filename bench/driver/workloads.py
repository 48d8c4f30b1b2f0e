"""The workloads of workloads.yaml, at one size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

BENCH = Path(__file__).resolve().parent.parent
LAST_EXACT_F32 = 2**24
KINDS = (
    "scan",
    "reduction",
    "histogram",
    "large histogram",
    "filter",
    "segmented sum",
    "irregular",
)


@dataclass(frozen=True)
class Elements:
    type: str
    among: list[int] | None = None
    below: int | None = None
    # Of an irregular workload.
    per: str = "element"
    is_segment_number: bool = False
    of_longest: int | None = None


@dataclass(frozen=True)
class Arguments:
    bins: int | None
    shape: tuple[int, ...]
    arrays: tuple[Elements, ...]
    lengths: str | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str
    program: str
    compositions: tuple[str, ...]
    arguments: Arguments
    entry: str = "main"
    tolerance: float = 0

    @property
    def source(self) -> Path:
        return BENCH / "futhark" / f"{self.program}.fut"


@dataclass(frozen=True)
class Program:
    name: str
    source: Path
    arguments: Path | tuple[str, ...]  # A file of values, or words for `futhark dataset`.
    entry: str = "main"
    twin: Path | None = None  # The same program in heddle's own IR.


Job = Workload | Program


def shape_of(count: int, row: int | None) -> tuple[int, ...]:
    if row is None:
        return (count,)
    columns = min(row, count)
    return (count // columns, columns)


def describe(name: str, fields: dict[str, Any], power: int, histogram_power: int) -> Workload:
    if fields["kind"] not in KINDS:
        raise ValueError(f"the kind of {name} must be one of: {', '.join(KINDS)}")
    count = 2 ** (histogram_power if "bins" in fields else power)
    arrays = tuple(Elements(**array) for array in fields["arrays"])
    shape = shape_of(count, fields.get("row"))
    arguments = Arguments(fields.get("bins"), shape, arrays, fields.get("lengths"))
    compositions = tuple(fields.get("cub", [fields["program"]]))
    tolerance = fields.get("tolerance", 0) if count > LAST_EXACT_F32 else 0
    kind, program = fields["kind"], fields["program"]
    return Workload(name, kind, program, compositions, arguments, tolerance=tolerance)


def load_workloads(power: int, histogram_power: int) -> list[Workload]:
    listed = yaml.safe_load((BENCH / "workloads.yaml").read_text())["workloads"]
    return [describe(name, fields, power, histogram_power) for name, fields in listed.items()]
