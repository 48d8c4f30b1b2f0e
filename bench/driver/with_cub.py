"""CUB as a contender: the best of a workload's compositions."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from device import Bench
from measures import CUB, Measure
from peer import Peer
from process import run, say
from workloads import BENCH, Workload

SOURCES = BENCH / "cub"
NVCC = ["nvcc", "-std=c++17"]


def toolkit() -> Path:
    return Path(shutil.which("nvcc") or "nvcc").resolve().parent.parent


def with_headers(source: Path) -> list[Path]:
    names = re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
    return [source, *(path for name in names for path in with_headers(SOURCES / name))]


class Cub(Peer):
    name = CUB
    tools = ("nvcc",)

    def __init__(self, bench: Bench, obstacle: str | None = None) -> None:
        super().__init__(bench, obstacle)
        self.target = f"compute_{bench.device.architecture}"
        # Without machine code, a GPU's driver would compile all the compositions as it starts.
        machine_code = f",sm_{bench.device.architecture}" if bench.is_timed else ""
        self.code = self.target + machine_code

    def variants(self, workload: Workload) -> Sequence[str]:
        patterns = (f"{workload.program}.cu", f"{workload.program}_*.cu")
        return sorted(path.stem for pattern in patterns for path in SOURCES.glob(pattern))

    def key(self, workload: Workload, variant: str) -> list[object]:
        return [self.target, *with_headers(SOURCES / f"{variant}.cu")]

    def call(self, workload: Workload, variant: str) -> Measure:
        folder = self.build()
        stand_in = [self.build_stand_in()] if self.bench.device.is_simulated else []
        environment = self.bench.environment(*stand_in, folder)
        measure = self.bench.measure([folder / "cub", variant], workload, environment)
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

    def compile_seconds(self, workload: Workload, best: Measure) -> float:
        name = best.variant

        def make() -> float:
            say(f"timing nvcc on {name}.cu")
            options = ["--ptx", f"-arch={self.target}", "-o", self.bench.scratch / "timed.ptx"]
            return run([*NVCC, *options, SOURCES / f"{name}.cu"]).seconds

        seconds = float(self.cache.record("seconds", self.key(workload, name), make))
        return seconds + best.ptxas_seconds


def runtime_of(program: Path) -> str:
    """The file name under which a program asks for the CUDA runtime."""
    return str(re.findall(rb"libcudart\.so\.\d+", program.read_bytes())[0].decode())
