"""The device that all contenders run on, and how one run on it is timed or counted."""

import ctypes
import json
import os
import re
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cache import Cache
from measures import Measure
from process import Command, Finished, run
from values import RECIPES, are_close, digest, element_bytes, write_arguments
from workloads import Job, Program, Workload

COUNTERS = ("read_bytes", "write_bytes", "warp_instructions", "span_instructions", "launches")
CAPABILITY_ATTRIBUTES = (75, 76)

Stats = dict[str, Any]


@dataclass(frozen=True)
class Device:
    name: str
    architecture: int
    driver: ctypes.CDLL

    @property
    def is_simulated(self) -> bool:
        return self.name.startswith("ptxsim")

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


@dataclass(frozen=True)
class Bench:
    """What every contender needs to know."""

    build: Path
    device: Device
    is_timed: bool
    cache_folder: Path
    scratch: Path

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
        # Those for a GPU run to gigabytes, so only the latest are kept.
        folder = self.scratch if self.is_timed else self.cache_folder
        path = Cache(folder / "arguments").file(
            "values",
            [workload.arguments, *RECIPES],
            lambda path: write_arguments(path, workload.arguments),
        )
        if self.is_timed:
            for other in set(path.parent.iterdir()) - {path}:
                other.unlink()
        return path

    def call(
        self, command: Command, workload: Job, environment: dict[str, str]
    ) -> tuple[Measure, Finished]:
        arguments = self.arguments(workload)
        results = self.results
        finished = run(command, environment, arguments, results)
        sizes = element_bytes(arguments), element_bytes(results)
        return Measure(self.digest_results(workload), *sizes), finished

    def digest_results(self, workload: Job) -> str:
        if not isinstance(workload, Workload) or not workload.tolerance:
            return digest(self.results)
        first = self.scratch / f"{workload.name}.first"
        if not first.exists():
            for earlier in self.scratch.glob("*.first"):
                earlier.unlink()
            shutil.copy(self.results, first)
        return digest(first if are_close(self.results, first, workload.tolerance) else self.results)

    def count(
        self, command: Command, workload: Job, environment: dict[str, str]
    ) -> tuple[Measure, Stats]:
        path = self.scratch / "stats.json"
        measure, _ = self.call(command, workload, {**environment, "PTXSIM_STATS": str(path)})
        stats = json.loads(path.read_text())
        set_counts(measure, stats)
        return measure, stats

    def remember(self, cache: Cache, key: list[object], make: Callable[[], Measure]) -> Measure:
        """Counts are the same on every run, so they are cached. Times never are."""
        if self.is_timed:
            return make()
        key = [*key, *RECIPES]
        return Measure(**cache.record("counts", key, lambda: vars(make())))

    def assemble(self, measure: Measure, modules: list[Path]) -> None:
        """Adds the most registers of any kernel that was launched, and the spills of them all."""
        if not shutil.which("ptxas") or not measure.kernels:
            return
        cache = Cache(self.cache_folder / "ptxas")
        log = ""
        for module in modules:
            entries = re.findall(r"\.entry\s+([\w$]+)", module.read_text())
            command = ["ptxas", "--verbose", f"-arch=sm_{self.device.architecture}"]
            command += ["--entry", ",".join(name for name in entries if name in measure.kernels)]
            log += self.ptxas_log(cache, command, module)
        measure.registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
        measure.spill_bytes = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))

    def ptxas_log(self, cache: Cache, command: list[str], module: Path) -> str:
        whole = [*command, module, "-o", self.scratch / "cubin"]
        return str(cache.record("log", [command, module], lambda: run(whole).stderr))


def set_counts(measure: Measure, stats: Stats, start_up: Stats | None = None) -> None:
    """Sets the counts to those of `stats`, less those of `start_up`."""
    for counter in COUNTERS:
        setattr(measure, counter, stats[counter] - (start_up[counter] if start_up else 0))
    earlier = {kernel["name"]: kernel["launches"] for kernel in (start_up or {}).get("kernels", [])}
    launched = [k for k in stats["kernels"] if k["launches"] > earlier.get(k["name"], 0)]
    measure.kernels = [kernel["name"] for kernel in launched]
    measure.longest_span = max(
        (k["span_instructions"] / k["launches"] for k in launched), default=0
    )


def median_of_lines(text: str) -> float:
    return statistics.median(float(line) for line in text.split())
