"""The programs of bench/model/, each of which times itself: the probes, and the published ones."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from cache import Cache
from device import TIMING, Bench
from process import run, say
from ptx_hash import hash_code
from with_cub import Cub, runtime_of
from workloads import BENCH

SOURCES = BENCH / "model"
PROBES, PUBLISHED = SUITES = ("probes", "published")
REPETITIONS = 15


@dataclass(frozen=True)
class Case:
    """One thing that a program can time."""

    name: str
    count: int  # Of elements, or of a probe's operations.
    each: str = ""
    kernel: str = ""  # A part of its kernels' names. Without it, all of the program's count.
    parameters: tuple[str, ...] = ()
    architecture: int = 0
    most_simulated: int | None = None  # A prediction for a greater count is scaled up from this.


def load_cases(suite: str) -> list[Case]:
    listed = yaml.safe_load((SOURCES / f"{suite}.yaml").read_text())
    if suite == PUBLISHED:
        return [
            Case(name, 2 ** fields["power"], most_simulated=2 ** fields["simulated"])
            for name, fields in listed.items()
        ]
    return [
        Case(name, **fields | {"parameters": tuple(fields["parameters"])})
        for name, fields in listed.items()
    ]


class ModelProgram:
    def __init__(self, bench: Bench, source: Path, obstacle: str | None = None) -> None:
        self.bench = bench
        self.source = source
        self.cub = Cub(bench, obstacle)
        self.cache = Cache(bench.cache_folder / "model", self.cub.cache.obstacle)

    def build(self) -> Path:
        """Gives a folder with the program and its PTX."""

        def make(folder: Path) -> None:
            say(f"compiling model/{self.source.name}")
            self.cub.compile(self.source, folder / "program", ["-O2"])

        key = [self.cub.code, self.source, *sorted(SOURCES.glob("*.cuh"))]
        return self.cache.file(self.source.stem, key, make)

    def time(self, name: str, count: int) -> float:
        """In microseconds: timed on a GPU, and estimated on the simulator."""
        program, bench = self.build() / "program", self.bench
        is_simulated = bench.device.is_simulated
        library = (self.cub.stand_in if is_simulated else self.cub.runtime)(runtime_of(program))
        environment = bench.environment(library) | (TIMING if is_simulated else {})
        command = [program, name, count, 1 if is_simulated else REPETITIONS]
        return float(run(command, environment, most_seconds=bench.most_seconds).stdout)

    def hash_of(self, case: Case, count: int) -> str:
        return hash_code([self.build() / "program.ptx"], [case.name, count], case.kernel)


def program_of(suite: str, bench: Bench, obstacle: str | None = None) -> ModelProgram:
    return ModelProgram(bench, SOURCES / f"{suite}.cu", obstacle)
