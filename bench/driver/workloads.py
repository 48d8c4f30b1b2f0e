"""The workloads of workloads.yaml, at one size."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml

BENCH = Path(__file__).resolve().parent.parent
GPU_POWER = 28
# The size of an axis with an element for each segment, which is known once the offsets are drawn.
SEGMENTS = -1


@dataclass(frozen=True)
class Argument:
    type: str
    shape: tuple[int, ...]  # A scalar has no axes.
    draw: str  # One of draws.py, such as `range`, or `=` for elements that are spelled out.
    words: tuple[str, ...]  # What follows it.

    def __str__(self) -> str:
        sizes = "".join("[]" if size == SEGMENTS else f"[{size}]" for size in self.shape)
        return sizes + self.type


@dataclass(frozen=True)
class Workload:
    name: str
    family: str
    program: str
    arguments: tuple[Argument, ...]
    power: int | None = None
    tolerance: float = 0
    options: tuple[str, ...] = ()
    tensor_cores: bool = False
    quantile: ClassVar[float] = 0.25  # For values.are_close.

    @property
    def key(self) -> list[object]:
        """All that decides its results."""
        return [self.program, self.arguments, self.tolerance]

    @property
    def inputs(self) -> list[object]:
        """What it runs on. Recorded hashes depend on this spelling."""
        return [" ".join([str(each), each.draw, *each.words]) for each in self.arguments]

    @property
    def stem(self) -> str:
        """That of its source files."""
        return self.program.partition(".")[0]

    @property
    def entry(self) -> str:
        return self.program.partition(".")[2] or "main"

    @property
    def source(self) -> Path:
        return BENCH / "futhark" / f"{self.stem}.fut"

    @property
    def size(self) -> str:
        """Its largest argument, or its scalars if it has no arrays."""
        arrays = [argument for argument in self.arguments if argument.shape]
        if not arrays:
            return ", ".join(argument.words[0] for argument in self.arguments)
        return str(max(arrays, key=lambda argument: math.prod(argument.shape)))


@dataclass(frozen=True)
class Program:
    name: str
    source: Path
    arguments: Path | tuple[str, ...]  # A file of values, or words for `futhark dataset`.
    entry: str = "main"
    twin: Path | None = None  # The same program in heddle's own IR.
    # Of an unknown program, any float may be what is left of a long sum that cancels.
    tolerance: ClassVar[float] = 1e-3
    quantile: ClassVar[float] = 1

    @property
    def key(self) -> list[object]:
        return [self.source, self.entry, self.arguments]

    @property
    def inputs(self) -> list[object]:
        return [self.arguments]


Job = Workload | Program


def size_of(word: str, count: int | None) -> int:
    """No axis is longer than `n`, so that long rows shrink with a small power."""
    if word == "segments":
        return SEGMENTS
    if word.isdigit():
        return min(int(word), count or int(word))
    if count and word == "side":
        return math.isqrt(count)
    if count and (share := re.fullmatch(r"n(?:/(\d+))?", word)):
        return max(count // int(share[1] or 1), 1)
    raise ValueError(f"the size '{word}' is unknown, or needs a power")


def parse_argument(line: str, count: int | None) -> Argument:
    kind, draw, *words = line.split()
    if kind == "offsets":
        return Argument("i64", (SEGMENTS,), kind, (draw, str(size_of("n", count))))
    shape = tuple(size_of(word, count) for word in re.findall(r"\[(.*?)\]", kind))
    return Argument(kind.rpartition("]")[2], shape, draw, tuple(words))


def describe(name: str, family: str, fields: dict[str, Any], power: int | None) -> Workload:
    arguments = tuple(parse_argument(line, power and 2**power) for line in fields["arguments"])
    tolerance, options = fields.get("tolerance", 0), tuple(fields.get("options", ()))
    tensor_cores = fields.get("tensor_cores", False)
    program = fields["program"]
    return Workload(name, family, program, arguments, power, tolerance, options, tensor_cores)


def load_workloads(
    power: int | None = None, is_on_gpu: bool = False, most_power: int = GPU_POWER
) -> list[Workload]:
    """A power replaces that of each workload which has one."""

    def power_of(fields: dict[str, Any]) -> int | None:
        if "power" not in fields:
            return None
        own = fields.get("gpu_power", GPU_POWER) if is_on_gpu else fields["power"]
        return power or min(int(own), most_power)

    families = yaml.safe_load((BENCH / "workloads.yaml").read_text())["families"]
    return [
        describe(name, family, fields, power_of(fields))
        for family, workloads in families.items()
        for name, fields in workloads.items()
    ]
