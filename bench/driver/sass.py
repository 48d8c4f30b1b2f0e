"""Assembles PTX for sm_90, and reads the machine code (SASS) and the resources of its kernels."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cache import Cache
from process import run

WARP_THREADS = 32
SCOREBOARDS = 6

# What one multiprocessor has.
MAX_WARPS = 64
MAX_BLOCKS = 32
SCHEDULERS = 4
SCHEDULER_REGISTERS = 16384
SHARED_BYTES = 228 * 1024
# How it hands that out.
WARP_REGISTER_UNIT = 256
SHARED_UNIT = 128
RESERVED_SHARED_BYTES = 1024

# Of an instruction's upper 64 bits: the number of the scoreboard that it holds until its result is
# there, or 7, and a mask of those that it waits for before it issues.
HOLDS_SHIFT = 46
WAITS_SHIFT = 52

STATEMENT = re.compile(
    r"""//\#\#\ File\ "[^"]*",\ line\ (?P<line>\d+)
    | ^(?P<label>[.$\w]+):
    | /\*\w+\*/\s+ (?P<guard>@\S+\ )? (?P<mnemonic>[\w.]+) (?P<operands>[^;]*);
      \s*/\*\ \w+\ \*/ \s*/\*\ (?P<upper>\w+)\ \*/""",
    re.VERBOSE | re.MULTILINE,
)


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str
    is_guarded: bool
    holds: int | None
    waits: tuple[int, ...]
    line: int  # Of the PTX.
    labels: tuple[str, ...]

    @property
    def opcode(self) -> str:
        return self.mnemonic.partition(".")[0]

    @property
    def is_load(self) -> bool:
        """Whether it may fetch from global memory. An atomic does if its result is wanted."""
        is_atomic = self.opcode in ("ATOM", "ATOMG") and self.holds is not None
        return is_atomic or self.opcode in ("LD", "LDG", "LDGSTS")

    @property
    def targets(self) -> list[str]:
        return re.findall(r"\.L_\w+", self.operands)


@dataclass(frozen=True)
class Kernel:
    listing: str
    registers: int
    spill_bytes: int
    stack_bytes: int
    static_shared_bytes: int

    def instructions(self) -> list[Instruction]:
        code = []
        line = 0
        labels: tuple[str, ...] = ()
        for found in STATEMENT.finditer(self.listing):
            if found["line"]:
                line = int(found["line"])
            elif found["label"]:
                labels += (found["label"],)
            else:
                code.append(decode(found, line, labels))
                labels = ()
        return code

    def resident_warps(self, threads: int, dynamic_shared_bytes: int) -> int:
        block_warps = round_up(threads, WARP_THREADS) // WARP_THREADS
        warp_registers = round_up(self.registers * WARP_THREADS, WARP_REGISTER_UNIT)
        warps = min(SCHEDULER_REGISTERS // warp_registers * SCHEDULERS, MAX_WARPS)
        shared = self.static_shared_bytes + dynamic_shared_bytes + RESERVED_SHARED_BYTES
        by_shared = SHARED_BYTES // round_up(shared, SHARED_UNIT)
        return min(warps // block_warps, by_shared, MAX_BLOCKS) * block_warps


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def decode(found: re.Match[str], line: int, labels: tuple[str, ...]) -> Instruction:
    upper = int(found["upper"], 16)
    holds = upper >> HOLDS_SHIFT & 7
    return Instruction(
        mnemonic=found["mnemonic"],
        operands=found["operands"].strip(),
        is_guarded=found["guard"] is not None,
        holds=holds if holds < SCOREBOARDS else None,
        waits=tuple(board for board in range(SCOREBOARDS) if upper >> WAITS_SHIFT + board & 1),
        line=line,
        labels=labels,
    )


def part_of(text: str, heading: str, name: str) -> str:
    """From the heading that this name follows, to the next heading."""
    for part in re.split(heading, text)[1:]:
        if re.match(rf"{re.escape(name)}[',]", part):
            return part
    raise ValueError(f"the machine code has no kernel {name}")


class Assembler:
    def __init__(self, ptxas: Path, nvdisasm: Path, cache: Cache) -> None:
        self.ptxas = ptxas
        self.nvdisasm = nvdisasm
        self.cache = cache
        self.version = re.findall(r", V([\d.]+)", run([ptxas, "--version"]).stdout)[0]

    def assemble(self, ptx: str) -> tuple[str, str]:
        """Gives the log of ptxas and the listing. Line numbers do not change the code."""
        with tempfile.TemporaryDirectory() as scratch:
            source, cubin = Path(scratch, "module.ptx"), Path(scratch, "module.cubin")
            source.write_text(ptx)
            log = run([self.ptxas, "-arch=sm_90", "-lineinfo", "-v", source, "-o", cubin]).stderr
            return log, run([self.nvdisasm, "-c", "-hex", "-gp", cubin]).stdout

    def kernel(self, ptx: str, name: str) -> Kernel:
        log, listing = self.cache.record("sass", [self.version, ptx], lambda: self.assemble(ptx))
        log = part_of(log, "Compiling entry function '", name)

        def total(what: str) -> int:
            return sum(map(int, re.findall(rf"(\d+) {what}", log)))

        return Kernel(
            listing=part_of(listing, r"\.section\s+\.text\.", name),
            registers=total("registers"),
            spill_bytes=total("bytes spill stores"),
            stack_bytes=total("bytes stack frame"),
            static_shared_bytes=total("bytes smem"),
        )
