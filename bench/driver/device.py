"""The device that all contenders run on, and how one run on it is timed or estimated."""

import ctypes
import json
import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cache import Cache, fingerprint
from draws import write_arguments
from measures import Measure
from process import Command, Finished, run
from values import are_close, digest, element_bytes
from workloads import Job, Program

COUNTERS = (
    "dram_bytes",
    "read_bytes",
    "write_bytes",
    "warp_instructions",
    "span_instructions",
    "launches",
)
CAPABILITY_ATTRIBUTES = (75, 76)
# The code that decides what the arguments are, and which results agree.
RECIPES = tuple(Path(__file__).with_name(f"{name}.py") for name in ("draws", "values"))
SIMULATOR = "ptxsim"  # How its name starts.
TIMING = {"PTXSIM_TIMING": "1"}

Stats = dict[str, Any]


@dataclass(frozen=True)
class Device:
    name: str
    architecture: int
    driver: ctypes.CDLL
    is_standing_in: bool = False  # For a GPU, whose code is built and not run.

    @property
    def is_simulated(self) -> bool:
        return self.name.startswith(SIMULATOR)

    @property
    def has_tensor_cores(self) -> bool:
        return self.is_standing_in or not self.is_simulated

    def standing_in_for(self, architecture: int) -> "Device":
        return replace(self, architecture=architecture, is_standing_in=True)

    def time_loading(self, modules: list[Path]) -> float:
        """The seconds that the driver takes to compile these PTX files."""
        context, module = ctypes.c_void_p(), ctypes.c_void_p()
        self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        self.driver.cuCtxSetCurrent(context)
        # The first load also starts the driver's compiler. A comment defeats the driver's cache.
        texts = [f"{path.read_text()}// {os.urandom(8).hex()}\n" for path in modules[:1] + modules]
        seconds = []
        for text in texts:
            start = time.perf_counter()
            if status := self.driver.cuModuleLoadData(ctypes.byref(module), text.encode()):
                raise ChildProcessError(f"the driver cannot load a kernel: error {status}")
            seconds.append(time.perf_counter() - start)
            self.driver.cuModuleUnload(module)
        return sum(seconds[1:])


def open_device(driver_path: str) -> Device | None:
    try:
        driver = ctypes.CDLL(driver_path)
    except OSError:
        return None
    name = ctypes.create_string_buffer(256)
    if driver.cuInit(0) != 0 or driver.cuDeviceGetName(name, len(name), 0) != 0:
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    for value, attribute in zip((major, minor), CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0)
    return Device(name.value.decode(), 10 * major.value + minor.value, driver)


def open_simulator(build: Path) -> Device:
    if device := open_device(str(build / "lib/ptxsim/libcuda.so.1")):
        return device
    raise OSError(f"there is no simulator in {build}; run tools/dev build")


@dataclass(frozen=True)
class Bench:
    """What every contender needs to know. Each of the workers has one, with its own scratch."""

    build: Path
    device: Device
    is_timed: bool
    cache_folder: Path
    scratch: Path
    most_seconds: float | None = None  # For one run of a contender.

    def environment(self, *libraries: Path) -> dict[str, str]:
        """The simulator poses as the system's driver, so each contender has one way to run."""
        folders = [*libraries, self.build / "lib"]
        if self.device.is_simulated:
            folders.append(self.build / "lib/ptxsim")
        inherited = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        return {"LD_LIBRARY_PATH": ":".join(str(path) for path in [*folders, *inherited] if path)}

    @property
    def is_release(self) -> bool:
        """The GPU kit has no CMake files, and holds a release build."""
        settings = self.build / "CMakeCache.txt"
        return not settings.exists() or "CMAKE_BUILD_TYPE:STRING=Release" in settings.read_text()

    @cached_property
    def simulator(self) -> str:
        """Changes with whatever decides an estimate. Without ptxas, registers are guessed."""
        return fingerprint([self.build / "lib/ptxsim/libcuda.so.1", bool(shutil.which("ptxas"))])

    @property
    def results(self) -> Path:
        """Those of the latest call."""
        return self.scratch / "results"

    def program_arguments(self, given: Path | tuple[str, ...]) -> Path:
        """Futhark makes them, or converts them to its binary format."""

        def make(path: Path) -> None:
            command = ["futhark", "dataset", "--binary"]
            if isinstance(given, Path):
                run(command, stdin=given, stdout=path)
                return
            words = [word if word.startswith("--") else f"--generate={word}" for word in given]
            run([*command, *words], stdout=path)

        return Cache(self.cache_folder / "arguments").file("values", [given], make)

    def arguments(self, workload: Job) -> Path:
        if isinstance(workload, Program):
            return self.program_arguments(workload.arguments)
        path = self.scratch / f"{fingerprint(workload.arguments)}.arguments"
        if not path.exists():
            # They may run to gigabytes, so only the latest are kept.
            for earlier in self.scratch.glob("*.arguments"):
                earlier.unlink()
            write_arguments(path, workload.arguments)
        return path

    def call(
        self, command: Command, workload: Job, environment: dict[str, str]
    ) -> tuple[Measure, Finished]:
        arguments = self.arguments(workload)
        finished = run(command, environment, arguments, self.results, self.most_seconds)
        sizes = element_bytes(arguments), element_bytes(self.results)
        return Measure(self.digest_results(workload), *sizes), finished

    def digest_results(self, workload: Job) -> str:
        """Close results get one digest: the first of each kind is kept, to compare with."""
        own = digest(self.results)
        if not workload.tolerance:
            return own
        kept = (self.scratch if self.is_timed else self.cache_folder) / "distinct-results"
        folder = kept / fingerprint([*workload.key, *RECIPES])
        if self.is_timed and not folder.exists():
            shutil.rmtree(kept, ignore_errors=True)
        for earlier in sorted(folder.glob("*-results"), key=os.path.getmtime):
            if are_close(self.results, earlier, workload.tolerance, workload.quantile):
                return earlier.name
        return Cache(folder).file("results", [own], lambda to: shutil.copy(self.results, to)).name

    def stats_of(self, action: Callable[[dict[str, str]], object]) -> Stats:
        """Gives the action the variables under which the simulator writes its counts."""
        path = self.scratch / "stats.json"
        path.unlink(missing_ok=True)
        action({"PTXSIM_STATS": str(path)})
        if not path.exists():
            raise ChildProcessError("it did not run on the simulator")
        return dict(json.loads(path.read_text()))

    def estimate(
        self, command: Command, workload: Job, environment: dict[str, str]
    ) -> tuple[Measure, Stats]:
        """One cold call on the simulator."""
        measures: list[Measure] = []

        def call(variables: dict[str, str]) -> None:
            measures.append(self.call(command, workload, environment | TIMING | variables)[0])

        stats = self.stats_of(call)
        set_figures(measures[0], stats)
        return measures[0], stats

    def measure(self, command: Command, workload: Job, environment: dict[str, str]) -> Measure:
        """Estimates or times a program that behaves as peer.py describes."""
        if not self.is_timed:
            return self.estimate(command, workload, environment)[0]
        measure, finished = self.call([*command, "--time"], workload, environment)
        measure.microseconds = median_of_lines(finished.stderr)
        return measure

    def remember(self, cache: Cache, key: list[object], make: Callable[[], Measure]) -> Measure:
        """Estimates are the same on every run, so they are cached. Times never are."""
        if self.is_timed:
            return make()
        key = [*key, self.simulator, *RECIPES]
        return Measure(**cache.record("estimate", key, lambda: vars(make())))

    def estimate_filling(self, *steps: object) -> float:
        """The microseconds that fill.py takes for these steps."""

        def fill(variables: dict[str, str]) -> None:
            command = [sys.executable, "-S", Path(__file__).with_name("fill.py"), *steps]
            run(command, self.environment() | TIMING | variables)

        cache, key = Cache(self.cache_folder / "fills"), [self.simulator, steps]
        return float(cache.record("stats", key, lambda: self.stats_of(fill))["estimated_ns"]) / 1e3

    def assemble(self, measure: Measure, modules: list[Path]) -> None:
        """Adds the time of ptxas on the launched kernels, their most registers and their spills."""
        if not shutil.which("ptxas") or not measure.kernels:
            return
        log, measure.ptxas_seconds = "", 0
        for module in modules:
            entries = re.findall(r"\.entry\s+([\w$]+)", module.read_text())
            if launched := [name for name in entries if name in measure.kernels]:
                finished = self.run_ptxas(module, launched)
                log += finished.stderr
                measure.ptxas_seconds += finished.seconds
        measure.registers = max(map(int, re.findall(r"Used (\d+) registers", log)), default=None)
        measure.spill_bytes = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))

    def run_ptxas(self, module: Path, entries: list[str]) -> Finished:
        target = re.findall(r"^\.target (sm_\d+a)\b", module.read_text(), re.MULTILINE)
        architecture = target[0] if target else f"sm_{self.device.architecture}"
        command = ["ptxas", "--verbose", f"-arch={architecture}", "--entry", ",".join(entries)]
        whole = [*command, module, "-o", self.scratch / "cubin"]
        cache = Cache(self.cache_folder / "ptxas")
        return Finished(**cache.record("run", [command, module], lambda: vars(run(whole))))


def set_figures(measure: Measure, stats: Stats, start_up: Stats | None = None) -> None:
    """Takes the counts of `start_up` off. The simulator has left it out of the time already."""
    start_up = start_up or {"kernels": []}
    for counter in COUNTERS:
        setattr(measure, counter, stats[counter] - start_up.get(counter, 0))
    measure.microseconds = stats["estimated_ns"] / 1e3
    earlier = {kernel["name"]: kernel["launches"] for kernel in start_up["kernels"]}
    launched = [k for k in stats["kernels"] if k["launches"] > earlier.get(k["name"], 0)]
    measure.kernels = [kernel["name"] for kernel in launched]
    if launched:
        measure.limit = max(launched, key=lambda kernel: kernel["estimated_ns"])["limit"]


def median_of_lines(text: str) -> float:
    """Libraries may print warnings among the times."""
    if times := re.findall(r"^[\d.]+$", text, re.MULTILINE):
        return statistics.median(map(float, times))
    raise ChildProcessError("it printed no times")
