"""CUB as a contender: the best of a workload's compositions."""

import re
import shutil
from pathlib import Path

from cache import Cache, NotCached
from device import Bench, median_of_lines
from measures import MAX_SPAN_PER_LAUNCH, Measure
from process import run, say
from workloads import BENCH, Workload

SOURCES = BENCH / "cub"
NVCC = ["nvcc", "-std=c++17"]


def toolkit() -> Path:
    return Path(shutil.which("nvcc") or "nvcc").resolve().parent.parent


def with_headers(source: Path) -> list[Path]:
    names = re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
    return [source, *(path for name in names for path in with_headers(SOURCES / name))]


def cost(measure: Measure) -> tuple[float, bool, int]:
    """Time where there is one. Otherwise bytes and instructions weigh alike, given enough warps."""
    is_underused = measure.span_per_launch > MAX_SPAN_PER_LAUNCH
    return (measure.microseconds, is_underused, measure.bytes * measure.warp_instructions)


class Cub:
    def __init__(self, bench: Bench, obstacle: str | None) -> None:
        self.bench = bench
        self.cache = Cache(bench.cache_folder / "cub", obstacle)
        self.target = f"compute_{bench.device.architecture}"
        # Without machine code, a GPU's driver would compile all the compositions as it starts.
        machine_code = f",sm_{bench.device.architecture}" if bench.is_timed else ""
        self.code = self.target + machine_code

    def measure(self, workload: Workload) -> Measure:
        measures = [self.measure_composition(name, workload) for name in workload.compositions]
        if len({measure.digest for measure in measures}) > 1:
            raise ChildProcessError("its compositions disagree")
        best = min(measures, key=cost)
        best.compile_seconds = self.time_compiling(best.variant)
        return best

    def key(self, name: str) -> list[object]:
        return [self.target, *with_headers(SOURCES / f"{name}.cu")]

    def measure_composition(self, name: str, workload: Workload) -> Measure:
        key = [*self.key(name), workload.arguments]
        measure = self.bench.remember(self.cache, key, lambda: self.call(name, workload))
        measure.variant = name
        return measure

    def call(self, name: str, workload: Workload) -> Measure:
        folder = self.build()
        stand_in = [self.build_stand_in()] if self.bench.device.is_simulated else []
        environment = self.bench.environment(*stand_in, folder)
        if self.bench.is_timed:
            command = [folder / "cub", name, "--time"]
            measure, finished = self.bench.call(command, workload, environment)
            measure.microseconds = median_of_lines(finished.stderr)
        else:
            measure, _ = self.bench.count([folder / "cub", name], workload, environment)
            self.bench.assemble(measure, [folder / "main.ptx"])
        return measure

    def build(self) -> Path:
        """Gives a folder with the program, its PTX, and the CUDA runtime that it was built for."""

        def make(folder: Path) -> None:
            say("compiling CUB's compositions")
            folder.mkdir()
            # The stand-in runtime needs the PTX uncompressed.
            options = ["--cudart=shared", "--no-compress", f"-arch={self.target}"]
            options += [f"-code={self.code}", "--keep", f"--keep-dir={folder.parent}"]
            run([*NVCC, *options, SOURCES / "main.cu", "-o", folder / "cub"])
            shutil.copy(folder.parent / "main.ptx", folder)
            shutil.copy(toolkit() / "lib64" / runtime_of(folder / "cub"), folder)

        return self.cache.file("program", [self.code, *sorted(SOURCES.glob("*.cu*"))], make)

    def build_stand_in(self) -> Path:
        source = BENCH / "cudart.c"
        name = runtime_of(self.build() / "cub")

        def make(folder: Path) -> None:
            folder.mkdir()
            command = ["cc", "-O1", "-shared", "-fPIC", f"-I{toolkit()}/include", source]
            command += [f"-Wl,-soname,{name},--default-symver", "-o", folder / name]
            run([*command, self.bench.build / "lib/ptxsim/libcuda.so.1"])

        return self.cache.file("runtime", [source, name], make)

    def time_compiling(self, name: str) -> float | None:
        def make() -> float:
            say(f"timing nvcc on {name}.cu")
            options = ["--ptx", f"-arch={self.target}", "-o", self.bench.scratch / "timed.ptx"]
            return run([*NVCC, *options, SOURCES / f"{name}.cu"]).seconds

        try:
            return float(self.cache.record("seconds", self.key(name), make))
        except NotCached:
            return None


def runtime_of(program: Path) -> str:
    """The file name under which a program asks for the CUDA runtime."""
    return str(re.findall(rb"libcudart\.so\.\d+", program.read_bytes())[0].decode())
