"""CUB, and kernels written with it, as a peer. Each file of bench/cub/ is built as a program."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from cub_variants import SOURCES, sources, text_with_only, variants_of
from device import Bench
from measures import CUB, Measure
from peer import Peer
from process import Command, run, say
from workloads import BENCH, Workload

NVCC = ["nvcc", "-std=c++17", "--extended-lambda", f"-I{SOURCES}"]
MAIN = SOURCES / "main.cc"


def toolkit() -> Path:
    return Path(shutil.which("nvcc") or "nvcc").resolve().parent.parent


def with_headers(source: Path) -> list[Path]:
    names = re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
    return [source, *(path for name in names for path in with_headers(SOURCES / name))]


def runtime_of(program: Path) -> str:
    """The file name under which a program asks for the CUDA runtime."""
    return str(re.findall(rb"libcudart\.so\.\d+", program.read_bytes())[0].decode())


class Cub(Peer):
    name = CUB
    tools = ("nvcc",)

    def __init__(self, bench: Bench, obstacle: str | None = None) -> None:
        super().__init__(bench, obstacle)
        self.target = f"compute_{bench.device.architecture}"
        # Without machine code, a GPU's driver would compile the program as it starts.
        machine_code = f",sm_{bench.device.architecture}" if bench.is_timed else ""
        self.code = self.target + machine_code

    def variants(self, workload: Workload) -> Sequence[str]:
        return variants_of(workload)

    def key(self, workload: Workload, variant: str) -> list[object]:
        return [self.target, MAIN, *with_headers(sources()[variant])]

    def call(self, workload: Workload, variant: str) -> Measure:
        folder = self.build(sources()[variant])
        name = runtime_of(folder / "cub")
        runtime = self.stand_in(name) if self.bench.device.is_simulated else self.runtime(name)
        environment = self.bench.environment(runtime)
        measure = self.bench.measure([folder / "cub", variant], workload, environment)
        self.bench.assemble(measure, [folder / "cub.ptx"])
        return measure

    def modules(self, workload: Workload, variant: str) -> list[Path]:
        return [self.build(sources()[variant]) / "cub.ptx"]

    def build_all(self) -> list[Path]:
        """Gives the folders of the cache that a host without the toolkit needs."""
        programs = [self.build(source) for source in sorted(set(sources().values()))]
        name = runtime_of(programs[0] / "cub")
        return [*programs, self.runtime(name), self.stand_in(name)]

    def build(self, source: Path) -> Path:
        """Gives a folder with the program and its PTX."""

        def make(folder: Path) -> None:
            say(f"compiling cub/{source.name}")
            # The host's part of a launch is timed on a GPU.
            options = ["-O2"] if self.bench.is_timed else []
            self.compile(source, folder / "cub", [*options, self.main()])

        return self.cache.file(source.stem, [self.code, MAIN, *with_headers(source)], make)

    def compile(self, source: Path, program: Path, more: Command) -> None:
        """Makes the program's folder, and leaves its PTX there too."""
        program.parent.mkdir()
        scratch = program.parent.parent
        # The stand-in runtime needs the PTX uncompressed.
        options = ["--cudart=shared", "--no-compress", f"-arch={self.target}", f"-code={self.code}"]
        run([*NVCC, *options, "--keep", f"--keep-dir={scratch}", source, *more, "-o", program])
        shutil.copy(scratch / f"{source.stem}.ptx", program.with_suffix(".ptx"))

    def main(self) -> Path:
        return self.cache.file(
            "main.o", with_headers(MAIN), lambda path: run([*NVCC, "-c", MAIN, "-o", path])
        )

    def runtime(self, name: str) -> Path:
        def make(folder: Path) -> None:
            folder.mkdir()
            shutil.copy(toolkit() / "lib64" / name, folder)

        return self.cache.file("runtime", [name], make)

    def stand_in(self, name: str) -> Path:
        source = BENCH / "cudart.c"

        def make(folder: Path) -> None:
            folder.mkdir()
            command = ["cc", "-O1", "-shared", "-fPIC", f"-I{toolkit()}/include", source]
            command += [f"-Wl,-soname,{name},--default-symver", "-o", folder / name]
            run([*command, self.bench.build / "lib/ptxsim/libcuda.so.1"])

        return self.cache.file("stand-in", [source, name], make)

    def compile_seconds(self, workload: Workload, best: Measure) -> float:
        def make() -> float:
            say(f"timing nvcc on {best.variant}")
            alone = self.bench.scratch / "alone.cu"
            alone.write_text(text_with_only(best.variant))
            options = ["--ptx", f"-arch={self.target}", "-o", alone.with_suffix(".ptx")]
            return run([*NVCC, *options, alone]).seconds

        key = [*self.key(workload, best.variant), best.variant]
        return float(self.cache.record("seconds", key, make)) + best.ptxas_seconds
