"""What is read from the machine code of a call's kernels, given the simulator's profile of it."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from in_flight import warp_bytes_in_flight
from sass import WARP_THREADS, Assembler
from sass_flow import Line, Lines


@dataclass(frozen=True)
class Figures:
    registers: int
    spill_bytes: int
    stack_bytes: int
    resident_warps: int
    thread_bytes_in_flight: float
    multiprocessor_bytes_in_flight: int


@dataclass(frozen=True)
class Reading:
    figures: Figures
    profile: dict[str, Any]
    sass: str
    instructions: int


def lines_of(profile: dict[str, Any]) -> Lines:
    """A line of a function has counts for each call of it."""
    totals: dict[int, Counter[str]] = defaultdict(Counter)
    for counts in profile["instructions"]:
        totals[counts["line"]].update({name: counts[name] for name in counts if name != "line"})
    return defaultdict(Line, {number: Line(**counts) for number, counts in totals.items()})


def read_kernel(profile: dict[str, Any], assembler: Assembler) -> Reading:
    kernel = assembler.kernel(profile["ptx"], profile["name"])
    code, lines = kernel.instructions(), lines_of(profile)
    resident_warps = kernel.resident_warps(profile["threads"], profile["dynamic_shared_bytes"])
    fetching_share = sum(line.first_fetches for line in lines.values()) / profile["warps"]
    warp_bytes = warp_bytes_in_flight(code, lines)
    figures = Figures(
        kernel.registers,
        kernel.spill_bytes,
        kernel.stack_bytes,
        resident_warps,
        thread_bytes_in_flight=float(f"{warp_bytes / WARP_THREADS:.3g}"),
        multiprocessor_bytes_in_flight=round(warp_bytes * resident_warps * fetching_share),
    )
    instructions = sum(instruction.opcode != "NOP" for instruction in code)
    return Reading(figures, profile, kernel.listing, instructions)


def read_profile(path: Path) -> list[dict[str, Any]]:
    with suppress(ValueError):
        kernels = json.loads(path.read_text())
        if isinstance(kernels, list) and all(isinstance(k, dict) and "ptx" in k for k in kernels):
            return kernels
    raise ValueError(f"{path} is not a file that PTXSIM_PROFILE wrote")


def read_kernels(profile: Path, assembler: Assembler) -> dict[str, Reading]:
    """By name, in the order of their first launches. A second kernel of one name gets `#2`."""
    readings = {}
    seen: Counter[str] = Counter()
    for kernel in read_profile(profile):
        name = kernel["name"]
        seen[name] += 1
        key = name if seen[name] == 1 else f"{name}#{seen[name]}"
        readings[key] = read_kernel(kernel, assembler)
    return readings
