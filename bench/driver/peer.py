"""What a peer gives the driver.

A peer has variants of a workload, such as several ways to write it or several block sizes. The
driver runs each, checks its results, caches its estimates, and shows the fastest that is right.

A variant is a program that reads the arguments on stdin and writes the results on stdout, in
Futhark's binary format. It uploads, makes one call, waits for it and downloads: all that it
launches counts, memsets included, so it must not warm up or tune itself. With `--time`, which is
for a GPU, it warms up, and prints the microseconds of each of 25 calls on stderr, one on a line.

Workloads run in several threads at once. Each thread has its own instance of a peer and its own
`bench.scratch`, and they share the files of the cache.
"""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from cache import Cache
from device import Bench
from measures import Measure
from ptx_hash import hash_code
from workloads import Workload


class Peer(ABC):
    name: str  # As tables show it. In lower case, it names the peer for --only, and its cache.
    tools: tuple[str, ...] = ()  # Without these on PATH, only the cache is asked.

    def __init__(self, bench: Bench, obstacle: str | None = None) -> None:
        self.bench = bench
        missing = (f"{tool} is not on PATH" for tool in self.tools if not shutil.which(tool))
        self.cache = Cache(bench.cache_folder / self.name.lower(), obstacle or next(missing, None))

    def prepare(self, workloads: Sequence[Workload]) -> None:  # noqa: B027
        """Fills the cache with what is cheaper to build at once. One instance is asked, first."""

    @abstractmethod
    def variants(self, workload: Workload) -> Sequence[str]:
        """Empty if the peer has no code for this workload, or none that runs on this device."""

    @abstractmethod
    def key(self, workload: Workload, variant: str) -> list[object]:
        """The sources and versions that decide its code. This must build nothing.

        The driver adds the variant's name, the arguments and the simulator.
        """

    @abstractmethod
    def call(self, workload: Workload, variant: str) -> Measure:
        """Builds it, through `self.cache`, and gives it to `self.bench.measure`.

        Raises ChildProcessError if it fails, and NotCached if it cannot be built here.
        """

    @abstractmethod
    def modules(self, workload: Workload, variant: str) -> list[Path]:
        """The PTX files that hold its kernels. This builds them, and runs none."""

    @abstractmethod
    def compile_seconds(self, workload: Workload, best: Measure) -> float | None:
        """Processor time from source to machine code, for the kernels that `best` launched.

        `self.bench.assemble` gives the part of ptxas. Cache the rest.
        """

    def measure(self, workload: Workload, variant: str) -> Measure:
        key = [*self.key(workload, variant), variant, *workload.key]
        measure = self.bench.remember(self.cache, key, lambda: self.call(workload, variant))
        measure.variant = variant
        return measure

    def hash_of(self, workload: Workload, variant: str) -> str:
        return hash_code(self.modules(workload, variant), [variant, *workload.inputs])
