"""heddle as a contender, on its own programs or on Futhark's IR. Nothing of it is cached."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from device import Bench, set_counts
from measures import Measure
from process import Command, least_seconds, run
from workloads import BENCH, Job, Program, Workload

COMPILE_RUNS = 3

Entry = tuple[Path, str]


def own_program(workload: Workload) -> Path:
    path = BENCH / "heddle" / f"{workload.program}.hed"
    return path if path.exists() else BENCH.parent / "examples" / path.name


def options_for(job: Job) -> list[str]:
    """Whole programs run the generic code, as Futhark's do."""
    generic = ["--specialize=off"] if isinstance(job, Program) else []
    return ["-e", job.entry, "--device=cuda", *generic]


class Heddle:
    def __init__(self, bench: Bench, program_of: Callable[[Workload], Path] = own_program) -> None:
        self.bench = bench
        self.program_of = program_of
        self.command = bench.build / "bin/heddle"
        # The GPU kit has a command that does not start the driver each time.
        self.on_device = os.environ.get("HEDDLE_RESIDENT_COMMAND", self.command)
        self.compile_seconds: dict[tuple[Entry, tuple[str, ...]], float] = {}

    def measure(self, workload: Workload) -> Measure:
        return self.measure_file(self.program_of(workload), workload)

    def measure_file(self, program: Path, workload: Job) -> Measure:
        entry = (program, workload.entry)
        command = [self.on_device, "run", program, *options_for(workload), "--binary"]
        if self.bench.is_timed:
            measure, _ = self.bench.call(command, workload, self.bench.environment())
            self.time(measure, program, workload)
            modules = self.modules(entry, tuple(measure.kernels))
            measure.jit_seconds = self.bench.device.time_loading(modules)
        else:
            measure = self.count(command, workload)
            self.bench.assemble(measure, self.modules(entry, tuple(measure.kernels)))
        measure.compile_seconds = self.time_compiling(entry, tuple(measure.kernels))
        return measure

    def time(self, measure: Measure, program: Path, workload: Job) -> None:
        command = [self.on_device, "bench", program, *options_for(workload)]
        report = run(command, self.bench.environment(), self.bench.arguments(workload)).stdout
        times = dict(re.findall(r"^(\w+): ([\d.]+) us", report, re.MULTILINE))
        measure.microseconds = float(times["median"])
        measure.copy_microseconds = float(times["copy"])
        measure.kernels = re.findall(r"^  (kernel_\w+):", report, re.MULTILINE)

    def count(self, command: Command, workload: Job) -> Measure:
        measure, once = self.bench.count(command, workload, self.bench.environment())
        # A first call may clear the runtime's scratch memory. What a second call adds tells that
        # apart from the copies and memsets that every call makes.
        if once["launches"] > sum(kernel["launches"] for kernel in once["kernels"]):
            repeated = [*command, "--repeat", 2]
            measure, twice = self.bench.count(repeated, workload, self.bench.environment())
            set_counts(measure, twice, once)
        return measure

    def compile_command(self, entry: Entry, kernels: tuple[str, ...], ptx: Path) -> list[object]:
        command = [self.command, "compile", entry[0], "-e", entry[1], "-o", ptx]
        command.append(f"--arch=sm_{self.bench.device.architecture}")
        return [*command, *(f"--kernel={name}" for name in kernels)]

    def modules(self, entry: Entry, kernels: tuple[str, ...]) -> list[Path]:
        """The command writes one for each kernel, one after another."""
        joined = self.bench.scratch / "launched.ptx"
        run(self.compile_command(entry, kernels, joined))
        texts = re.split(r"^(?=\.version)", joined.read_text(), flags=re.MULTILINE)[1:]
        paths = [joined.with_suffix(f".{number}.ptx") for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    def time_compiling(self, entry: Entry, kernels: tuple[str, ...]) -> float:
        if (entry, kernels) not in self.compile_seconds:
            command = self.compile_command(entry, kernels, self.bench.scratch / "timed.ptx")
            self.compile_seconds[entry, kernels] = least_seconds(command, COMPILE_RUNS)
        return self.compile_seconds[entry, kernels]
