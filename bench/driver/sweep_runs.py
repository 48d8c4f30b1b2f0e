"""Estimates one program of the sweep on the simulator, at any shape and in any version."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from cache import fingerprint
from device import TIMING, Stats
from draws import write_arguments
from process import run
from sweep_paths import Shape, Subject, describe_shape
from sweep_search import DEFAULT, Point
from values import read_values
from with_heddle import describe

VERSIONS = ("thread", "warp", "block", "tiled", "flat")
# The most instructions that the modelled H100 issues in a nanosecond: for one warp, and for all.
WARP_RATE = 2
DEVICE_RATE = WARP_RATE * 4 * 132
LIMITS = {"PTXSIM_SPAN_LIMIT": WARP_RATE, "PTXSIM_INSTRUCTION_LIMIT": DEVICE_RATE}
MOST_SECONDS = 600
MOST_DRY_SECONDS = 10


def caching_variables(cache: Path, scratch: Path) -> dict[str, str]:
    """With these, each kernel is compiled once in a sweep, and assembled once for good."""
    variables = {"XDG_CACHE_HOME": str(scratch), "HEDDLE_CACHE": "on"}
    if ptxas := shutil.which("ptxas"):
        reports = cache.resolve() / fingerprint([os.stat(ptxas).st_mtime_ns])
        reports.mkdir(parents=True, exist_ok=True)
        path = f"{Path(__file__).resolve().with_name('caching')}:{os.environ['PATH']}"
        variables |= {"PATH": path, "REAL_PTXAS": ptxas, "PTXAS_REPORTS": str(reports)}
    return variables


class Runner:
    def __init__(
        self, subject: Subject, heddle: Path, variables: dict[str, str], scratch: Path
    ) -> None:
        self.subject = subject
        self.heddle = heddle
        self.stats = scratch / "stats.json"
        self.profile = scratch / "profile.json"
        self.results = scratch / "results"
        self.variables = variables | TIMING | {"PTXSIM_STATS": str(self.stats)}
        self.arguments_file = scratch / "arguments"
        self.written: Shape | None = None
        self.distinct: dict[tuple[bool, ...], list[str]] = {}

    def arguments(self, shape: Shape) -> Path:
        if shape != self.written:
            write_arguments(self.arguments_file, self.subject.arguments_at(shape))
            self.written = shape
        return self.arguments_file

    def command(self, action: str, version: str) -> list[object]:
        program = [self.subject.source, *self.subject.options]
        return [self.heddle, action, *program, "--set", f"versions={version}"]

    def simulate(
        self, shape: Shape, version: str, variables: dict[str, str], most_seconds: float
    ) -> Stats:
        command = [*self.command("run", version), "--device=sim", "--binary"]
        try:
            run(command, variables, self.arguments(shape), self.results, most_seconds)
        except ChildProcessError as error:
            where = f"versions={version} at {describe_shape(shape)}"
            raise ChildProcessError(f"{where}: {error}") from None
        return dict(json.loads(self.stats.read_text()))

    def estimate(
        self, shape: Shape, version: str = DEFAULT, limits: dict[str, str] | None = None
    ) -> Point:
        stats = self.simulate(shape, version, self.variables | (limits or {}), MOST_SECONDS)
        if "REAL_PTXAS" in self.variables and stats["registers_from"] != "ptxas":
            raise ChildProcessError(f"ptxas refused a kernel at {describe_shape(shape)}")
        kernels = [f"{k['name'].removeprefix('kernel_')}/{k['threads']}" for k in stats["kernels"]]
        point = Point(shape, version, tuple(kernels), stats["estimated_ns"], stats["launches"])
        return replace(point, formula=self.formula(shape)) if version == DEFAULT else point

    def types(self, shape: Shape) -> list[str]:
        return [describe(value) for value in read_values(self.arguments(shape))]

    def formula(self, shape: Shape) -> int | None:
        options = ["--stop-after=schedule", "--pass-remarks=schedule"]
        remarks = run([*self.command("opt", DEFAULT), *options, *self.types(shape)]).stderr
        found = re.search(r"the call costs ([\d.]+) us", remarks)
        return round(1000 * float(found[1])) if found else None

    def versions(self, shape: Shape) -> list[str]:
        """Those whose code differs from the default's, and from each other's.

        Shapes with the same sizes of 1 are taken to share a variant.
        """
        if (key := tuple(size == 1 for _, size in shape)) not in self.distinct:
            types = self.types(shape)
            firsts: dict[str, str] = {}
            for version in (DEFAULT, *VERSIONS):
                code = run([*self.command("opt", version), "--passes=default", *types]).stdout
                firsts.setdefault(code, version)
            self.distinct[key] = list(firsts.values())[1:]
        return self.distinct[key]

    def launches(self, shape: Shape, version: str) -> str | None:
        """A digest of the code and the grids of a dry run, unless the host waits before its end."""
        variables = self.variables | {"PTXSIM_DRY_RUN": "1", "PTXSIM_PROFILE": str(self.profile)}
        try:
            stats = self.simulate(shape, version, variables, MOST_DRY_SECONDS)
        except ChildProcessError:
            return None  # The host has read what no kernel wrote.
        if stats["host_syncs"] > len(list(read_values(self.results))):
            return None
        grids = [(each["blocks"], each["threads"], each["launches"]) for each in stats["kernels"]]
        profiles = json.loads(self.profile.read_text())
        code = [re.sub(r"\bkernel_\w+", "", each["ptx"]) for each in profiles]
        return fingerprint([stats["launches"], grids, code])

    def estimate_against(self, default: Point, version: str) -> Point | None:
        """Gives up once there are more instructions than fit into the default's time."""
        limits = {name: str(rate * default.nanoseconds) for name, rate in LIMITS.items()}
        try:
            return self.estimate(default.shape, version, limits)
        except ChildProcessError as error:
            if not any(name in str(error) for name in LIMITS):
                raise
        return None
