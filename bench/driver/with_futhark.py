"""Futhark as a peer: the program that `futhark cuda` builds."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from device import TIMING, median_of_lines, set_figures
from measures import FUTHARK, Measure
from peer import Peer
from process import run, say
from ptx_hash import hash_code
from with_cub import toolkit
from workloads import BENCH, Job, Workload

SOURCES = BENCH / "futhark"
TIMED_CALLS = 25


def entry_options(job: Job) -> list[str]:
    """A file of several workloads declares no entries, so that each is compiled alone."""
    is_declared = job.entry == "main" or not isinstance(job, Workload)
    return [] if is_declared else [f"--entry-point={job.entry}"]


class Futhark(Peer):
    name = FUTHARK
    tools = ("futhark", "nvcc")

    @property
    def target(self) -> str:
        return f"compute_{self.bench.device.architecture}"

    def variants(self, workload: Workload) -> Sequence[str]:
        source = workload.source.read_text() if workload.source.exists() else ""
        return [""] if re.search(rf"^(def|entry) {workload.entry}\b", source, re.MULTILINE) else []

    def key(self, workload: Job, variant: str = "") -> list[object]:
        source = workload.source
        imports = re.findall(r'^import "(.*)"', source.read_text(), re.MULTILINE)
        imported = (source.parent / f"{name}.fut" for name in imports)
        return [self.target, entry_options(workload), source, *imported]

    def ir(self, workload: Job) -> Path:
        return self.build(workload) / f"{workload.source.stem}.fut_soacs"

    def seconds(self, workload: Job) -> dict[str, float]:
        return dict(json.loads((self.build(workload) / "seconds.json").read_text()))

    def compile_seconds(self, workload: Job, best: Measure) -> float:
        seconds = self.seconds(workload)
        return seconds["to C"] + seconds["NVRTC"] + best.ptxas_seconds

    def call(self, workload: Job, variant: str = "") -> Measure:
        folder = self.build(workload)
        ptx = folder / "kernels.ptx"
        command = [folder / "program", "--binary-output", "--load-ptx", ptx, "-e", workload.entry]
        environment = self.environment()
        if self.bench.is_timed:
            times = self.bench.scratch / "times"
            command += ["--runs", str(TIMED_CALLS), "--write-runtime-to", times]
            measure, _ = self.bench.call(command, workload, environment)
            measure.microseconds = median_of_lines(times.read_text())
            return measure
        start_up = self.bench.stats_of(
            lambda variables: self.start(folder, ["--load-ptx", ptx], TIMING | variables)
        )
        environment["PTXSIM_START_UP"] = str(start_up["launches"])
        measure, stats = self.bench.estimate(command, workload, environment)
        set_figures(measure, stats, start_up)
        self.bench.assemble(measure, [ptx])
        return measure

    def modules(self, workload: Job, variant: str = "") -> list[Path]:
        return [self.build(workload) / "kernels.ptx"]

    def hash_of(self, workload: Job, variant: str = "") -> str:
        return hash_code(self.modules(workload), workload.inputs)

    def environment(self) -> dict[str, str]:
        return self.bench.environment(toolkit() / "lib64")

    def start(self, folder: Path, options: list[object], variables: dict[str, str]) -> float:
        """Told to dump its PTX, the program starts up, and exits without calling its entry."""
        command = [folder / "program", *options, "--dump-ptx", self.bench.scratch / "dumped.ptx"]
        return run(command, {**self.environment(), **variables}).seconds

    def build(self, workload: Job) -> Path:
        """Gives a folder with the program, its PTX, each step's time and a Program's IR."""

        def make(folder: Path) -> None:
            say(f"compiling {workload.entry} of {workload.source.name}")
            folder.mkdir()
            source = workload.source
            ir = folder / f"{workload.source.stem}.fut_soacs"
            seconds = {}
            if not isinstance(workload, Workload):
                seconds["to IR"] = run(["futhark", "dev", "--standard", source], stdout=ir).seconds
            # With a C compiler that does nothing, this takes only Futhark's own time.
            to_c = ["futhark", "cuda", *entry_options(workload), source, "-o", folder / "program"]
            seconds["to C"] = run(to_c, {"CC": "true"}).seconds
            self.compile_c(folder)
            seconds["NVRTC"] = self.compile_kernels(folder)
            (folder / "seconds.json").write_text(json.dumps(seconds))

        key = [*self.key(workload), self.bench.is_timed, isinstance(workload, Workload)]
        return self.cache.file(workload.source.stem, key, make)

    def compile_c(self, folder: Path) -> None:
        command = ["cc", "-O3" if self.bench.is_timed else "-O0", folder / "program.c"]
        command += ["-include", SOURCES / "cuda13.h", f"-I{toolkit()}/include"]
        command += [f"-L{toolkit()}/lib64", f"-L{toolkit()}/lib64/stubs", "-o", folder / "program"]
        run([*command, "-lcuda", "-lcudart", "-lnvrtc", "-lm", "-pthread"])

    def compile_kernels(self, folder: Path) -> float:
        """Gives NVRTC's time: that of a start which compiles, less that of one which does not."""
        ptx = folder / "kernels.ptx"
        # NVRTC must not answer from the driver's cache.
        uncached = {"CUDA_CACHE_DISABLE": "1"}
        compiling = self.start(folder, [f"--nvrtc-option=-arch={self.target}"], uncached)
        ptx.write_bytes((self.bench.scratch / "dumped.ptx").read_bytes())
        return compiling - self.start(folder, ["--load-ptx", ptx], uncached)
