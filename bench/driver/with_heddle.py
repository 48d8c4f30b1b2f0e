"""heddle as a contender, on its own programs or on Futhark's IR. Nothing of it is cached."""

import os
import re
from pathlib import Path

from device import Bench, Stats
from measures import Measure
from process import Command, least_seconds, run
from ptx_hash import hash_code
from values import Value, read_values
from workloads import BENCH, Job, Program, Workload

COMPILE_RUNS = 3


def own_program(workload: Workload) -> Path:
    """Its .hed source, or the IR that Futhark printed for it."""
    own = (BENCH / "heddle").glob(f"{workload.stem}.*")
    return next(own, BENCH.parent / "examples" / f"{workload.stem}.hed")


def options_for(job: Job) -> list[str]:
    """Whole programs run the generic code, as Futhark's do."""
    own = ["--specialize=off"] if isinstance(job, Program) else job.options
    return ["-e", job.entry, "--device=cuda", *own]


def describe(argument: Value) -> str:
    """As `heddle compile` takes it: an array by its type, and a scalar by its value."""
    sizes = "".join(f"[{size}]" for size in argument.shape)
    return f"{sizes or argument.elements[0]}{argument.type}"


def outside_kernels(stats: Stats, counter: str) -> int:
    """The part of a count that is due to copies and memsets."""
    return int(stats[counter] - sum(kernel[counter] for kernel in stats["kernels"]))


class Heddle:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.command = bench.build / "bin/heddle"
        # The GPU kit has a command that does not start the driver each time.
        self.on_device = os.environ.get("HEDDLE_RESIDENT_COMMAND", self.command)
        self.seconds_to_ptx: dict[tuple[object, ...], float] = {}

    def measure(self, program: Path, job: Job) -> Measure:
        command = [self.on_device, "run", program, *options_for(job), "--binary"]
        if self.bench.is_timed:
            measure, _ = self.bench.call(command, job, self.bench.environment())
            self.time(measure, program, job)
        else:
            measure = self.estimate(command, job)
        self.add_compile_times(measure, program, job)
        return measure

    def time(self, measure: Measure, program: Path, workload: Job) -> None:
        command = [self.on_device, "bench", program, *options_for(workload)]
        # A rehearsal on the simulator takes the steps for a GPU.
        environment = self.bench.environment() | {"PTXSIM_TIMING": "0"}
        report = run(command, environment, self.bench.arguments(workload)).stdout
        times = dict(re.findall(r"^(\w+): ([\d.]+) us", report, re.MULTILINE))
        measure.microseconds = float(times["median"])
        measure.copy_microseconds = float(times["copy"])
        measure.kernels = re.findall(r"^  (kernel_\w+):", report, re.MULTILINE)

    def estimate(self, command: Command, job: Job) -> Measure:
        measure, once = self.bench.estimate(command, job, self.bench.environment())
        if outside_kernels(once, "launches"):
            self.take_off_start_up(measure, once, command, job)
        # A copy both reads and writes each of its bytes.
        measure.copy_microseconds = self.bench.estimate_filling("copy", measure.floor // 2)
        return measure

    def take_off_start_up(self, measure: Measure, once: Stats, command: Command, job: Job) -> None:
        """A first call may clear the runtime's scratch memory, and a second tells whether it did.

        The second finds the caches warm, so its own time is of no use.
        """
        bench = self.bench
        twice = bench.stats_of(
            lambda variables: run(
                [*command, "--repeat", 2],
                bench.environment() | variables,
                bench.arguments(job),
                bench.results,
            )
        )
        memsets, cleared = (
            2 * outside_kernels(once, counter) - outside_kernels(twice, counter)
            for counter in ("launches", "write_bytes")
        )
        if memsets > 0:
            # What they add to other work, without the wait that ends a run.
            other, own = ["clear", 1], ["clear", cleared // memsets] * memsets
            added = bench.estimate_filling(*own, *other) - bench.estimate_filling(*other)
            measure.microseconds -= added
            measure.launches -= memsets
            measure.write_bytes -= cleared

    def compile_command(self, program: Path, job: Job, kernels: list[str], joined: Path) -> Command:
        command: list[object] = [self.command, "compile", program, "-e", job.entry, "-o", joined]
        command += [f"--arch=sm_{self.bench.device.architecture}", "--no-cache"]
        if isinstance(job, Workload):
            # The arguments choose the variant whose kernels were launched.
            command += [*job.options, *map(describe, read_values(self.bench.arguments(job)))]
        return command + [f"--kernel={name}" for name in kernels]

    def hash_of(self, program: Path, job: Job, kernels: list[str]) -> str:
        joined = self.bench.scratch / "hashed.ptx"
        run(self.compile_command(program, job, kernels, joined))
        return hash_code(split_modules(joined), job.inputs)

    def add_compile_times(self, measure: Measure, program: Path, job: Job) -> None:
        joined = self.bench.scratch / "launched.ptx"
        command = self.compile_command(program, job, measure.kernels, joined)
        seconds = run(command).seconds
        if (key := tuple(command)) not in self.seconds_to_ptx:
            self.seconds_to_ptx[key] = min(seconds, least_seconds(command, COMPILE_RUNS - 1))
        if self.bench.is_timed:
            measure.ptx_hash = hash_code(split_modules(joined), job.inputs)
            measure.jit_seconds = self.bench.device.time_loading(split_modules(joined))
        else:
            self.bench.assemble(measure, split_modules(joined))
        measure.compile_seconds = self.seconds_to_ptx[key] + measure.ptxas_seconds


def split_modules(joined: Path) -> list[Path]:
    """The command writes one for each kernel, one after another."""
    texts = re.split(r"^(?=\.version)", joined.read_text(), flags=re.MULTILINE)[1:]
    paths = [joined.with_suffix(f".{number}.ptx") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths
