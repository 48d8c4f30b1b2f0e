"""What the kit runs, in order of what a first run on a GPU most needs to know."""

import importlib.util
import itertools
import os
import re
import shlex
import shutil
import sys
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

KIT = Path(__file__).resolve().parents[2]
RESIDENT_COMMAND = Path(__file__).resolve().with_name("resident.py")
TESTS = KIT / "test/lit"
LARGE = TESTS / "lower/large.hed"

# The share of the time that each part gets. What one leaves goes to those after it.
SHARES = {
    "kernels": 6,
    "probes": 7,
    "large": 7,
    "families": 22,
    "published": 8,
    "tests": 9,
    "python": 3,
    "sanitizer": 5,
    "corpus": 7,
    "workloads": 1,
}
# The entries of large.hed, with a power of two for their size, and their rounds. An H100 holds at
# most 1,056 blocks of 256 threads, and each of these launches several times as many, or else as
# many as fit. None needs more than 3 GB.
LARGE_CASES = {
    "scan_bytes": (27, 100),
    "scan_pairs": (26, 200),
    "scan_rows": (26, 92),
    "reduce_pairs": (26, 100),
    "filter_odd": (26, 200),
    "sum_segments": (26, 100),
    "sort_keys": (25, 20),
    "count_keys": (25, 38),
    "swap_bins": (24, 13),
    "lock_few_bins": (23, 10),
    "lock_many_bins": (24, 10),
}
# One workload of each family in bench/workloads.yaml, with the most used families first.
FAMILIES = [
    "sum",
    "scan-i32",
    "softmax-1024",
    "segment-sums-power",
    "product-square",
    "sort-keys",
    "hist-256",
    "small-softmax-2^16",
    "saxpy",
    "transpose-square",
    "layer-norm-768",
    "filter",
    "spmv-power",
    "product-f16",
    "row-sums-1000",
    "row-scans-1000",
    "stencil-1-step",
    "ragged-scan-power",
    "ragged-softmax-power",
    "bfs-step-power",
    "suffix-sums",
    "column-scans",
    "swaps",
    "row-sweep",
]
PROGRAMS_IN_A_STEP = 250
# One command of a test counts as hung after these, and the other tests of its step go on.
COMMAND_SECONDS = 25
# The simulator gets this many times as long.
REHEARSAL_SLOWNESS = 10


@dataclass
class Step:
    name: str  # PART/STEP
    command: list[object]
    seconds: float  # After these it counts as hung.
    summary: str  # Matches what the report quotes of its output, without which it has failed.
    variables: dict[str, str] = field(default_factory=dict)
    obstacle: str | None = None  # Why it is skipped.

    @property
    def part(self) -> str:
        return self.name.partition("/")[0]


def lit_step(name: str, tests: list[Path], jobs: int, seconds: float) -> Step:
    command: list[object] = [sys.executable, "-c", "from lit.main import main; main()", "--verbose"]
    command += [f"--workers={jobs}", "-Dgpu=1", f"-Dbuild={KIT}", f"-Dllvm_tools={KIT}/bin"]
    return Step(name, [*command, *tests], seconds, r"^ +(?:Passed|Failed|Unsupported) *: +\d+")


def execution_tests(jobs: int) -> tuple[list[Step], list[Step]]:
    """Those of the kernel level and the backend, and the others."""
    on_device = re.compile(rb"(RUN|DEFINE):.*%(run|agree|fails|cases|compiled)\b")
    paths = [path for path in sorted(TESTS.rglob("*")) if path.suffix in (".hed", ".test")]
    paths += sorted(TESTS.rglob("*.fut_soacs"))
    # The kit's tests run in place, so an earlier run has left their scratch files among them.
    paths = [path for path in paths if "Output" not in path.relative_to(TESTS).parts]
    tests = [path for path in paths if on_device.search(path.read_bytes())]
    kernels = [path for path in tests if path.parent.name == "backend"]
    generated = [path for path in tests if path.parent.name == "generated-for-kit"]
    others = [path for path in tests if path not in kernels + generated]
    return [lit_step("kernels/lit", kernels, jobs, 90)], [
        lit_step("tests/lit", others, jobs, 180),
        lit_step("tests/generated", generated, jobs, 90),
    ]


def large_steps(is_rehearsal: bool) -> Iterator[Step]:
    for entry, (power, rounds) in LARGE_CASES.items():
        # An odd size leaves the last tile partly empty.
        arguments = [2**16 + 1, 2] if is_rehearsal else [2**power + 12345, rounds]
        command = [RESIDENT_COMMAND, "run", LARGE, "-e", entry, "--device=cuda", *arguments, -1]
        yield Step(f"large/{entry}", command, 20, r"^0i64$")


def timing_step(name: str, script: str, words: list[object], summary: str) -> Step:
    command: list[object] = [sys.executable, KIT / "bench" / script, *words, "--device=cuda"]
    command += ["--build", KIT, "--cache", KIT / "bench-cache"]
    obstacle = None if importlib.util.find_spec("numpy") else "there is no numpy"
    return Step(name, command, 150, summary, obstacle=obstacle)


def model_step(name: str, words: list[object], times: Path, is_rehearsal: bool) -> Step:
    """Times programs of bench/model/."""
    words = [*words, "--prepared", "--report", times, *(["--count=16384"] if is_rehearsal else [])]
    step = timing_step(name, "driver/measurements_command.py", words, r"^\S+: [\d,.]+ us .*")
    if not (KIT / "bench-cache/model").exists():
        step.obstacle = "there was no nvcc when the kit was packed"
    return step


def published_steps(times: Path, is_rehearsal: bool) -> Iterator[Step]:
    for name in yaml.safe_load((KIT / "bench/model/published.yaml").read_text()):
        yield model_step(f"published/{name}", ["published", name], times, is_rehearsal)


def catalogue() -> dict[str, dict[str, Any]]:
    """The workloads of each family."""
    return dict(yaml.safe_load((KIT / "bench/workloads.yaml").read_text())["families"])


def workload_steps(part: str, names: list[str], times: Path, is_rehearsal: bool) -> Iterator[Step]:
    workloads = ChainMap(*catalogue().values())
    for name in names:
        words: list[object] = ["--brief", name, "--report", times]
        step = timing_step(f"{part}/{name}", "driver", words, r"(?<=, )\S.*: heddle .*")
        if is_rehearsal and "power" not in workloads[name]:
            step.obstacle = "its size is fixed, and a rehearsal is for small ones"
        yield step


def other_workloads() -> list[str]:
    """The families take turns, so that a run which is cut short has some of each."""
    rest = [[name for name in names if name not in FAMILIES] for names in catalogue().values()]
    return [name for turn in itertools.zip_longest(*rest) for name in turn if name]


def python_steps(is_rehearsal: bool) -> Iterator[Step]:
    script = Path(__file__).with_name("python_checks.py")
    for library in ("numpy", "torch"):
        missing = [name for name in ("numpy", library) if not importlib.util.find_spec(name)]
        obstacle = f"there is no {missing[0]}" if missing else None
        yield Step(
            f"python/{library}",
            [sys.executable, script, library, 2**16 if is_rehearsal else 2**26],
            60,
            r"^\d+ of \d+ checks passed$",
            {"HEDDLE_LIBRARY": str(KIT / "lib/libheddle.so.0")},
            "it needs a GPU" if is_rehearsal and library == "torch" else obstacle,
        )


def sanitizer_steps(is_rehearsal: bool) -> Iterator[Step]:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(toolkit / "bin/compute-sanitizer")
    obstacle = None if sanitizer else "there is no compute-sanitizer"
    for tool in ("memcheck", "racecheck", "synccheck"):
        command: list[object] = [sanitizer, "--tool", tool, "--error-exitcode", 1]
        # The runtime recovers from some of the driver's errors.
        command += ["--report-api-errors", "no", "--print-limit", 20]
        command += [KIT / "bin/heddle", "run", LARGE, "--device=cuda", 70001, 2, -1]
        yield Step(
            f"sanitizer/{tool}",
            command,
            45,
            r"(?:ERROR|RACECHECK) SUMMARY.*",
            obstacle="it needs a GPU" if is_rehearsal else obstacle,
        )


def corpus_steps(jobs: int, command_seconds: float) -> Iterator[Step]:
    """The corpus's runner says nothing until it ends, so it gets some programs at a time."""
    runner = KIT / "corpus/run"
    if not runner.exists():
        yield Step("corpus/all", [], 0, "", obstacle="it was not there when the kit was packed")
        return
    heddle = f"{shlex.quote(str(RESIDENT_COMMAND))} run {{ir}} -e {{entry}} -b --device=cuda"
    for folder in sorted(path for path in runner.parent.iterdir() if path.is_dir()):
        cases = sorted(folder.rglob("*.cases.json"))
        names = [str(path.relative_to(folder)).removesuffix(".cases.json") for path in cases]
        for number, start in enumerate(range(0, len(names), PROGRAMS_IN_A_STEP), 1):
            only = "|".join(map(re.escape, names[start : start + PROGRAMS_IN_A_STEP]))
            command: list[object] = [sys.executable, runner, "--cmd", heddle, "--jobs", jobs]
            yield Step(
                f"corpus/{folder.name}-{number}",
                [*command, "--timeout", command_seconds, "--only", f"^({only})$", folder],
                90,
                r"^\d+ passed, \d+ failed$",
                obstacle="its runner needs Python 3.11" if sys.version_info < (3, 11) else None,
            )


def plan(jobs: int, times: Path, is_rehearsal: bool) -> list[Step]:
    """All that is timed goes into the file `times`."""
    slowness = REHEARSAL_SLOWNESS if is_rehearsal else 1
    command_seconds = COMMAND_SECONDS * slowness
    kernel_tests, other_tests = execution_tests(jobs)
    for step in kernel_tests + other_tests:
        step.variables["HEDDLE_TEST_SECONDS"] = str(command_seconds)
    steps = [
        *kernel_tests,
        model_step("probes/all", ["probes"], times, is_rehearsal),
        *large_steps(is_rehearsal),
        *workload_steps("families", FAMILIES, times, is_rehearsal),
        *published_steps(times, is_rehearsal),
        *other_tests,
        *python_steps(is_rehearsal),
        *sanitizer_steps(is_rehearsal),
        *corpus_steps(jobs, command_seconds),
        *workload_steps("workloads", other_workloads(), times, is_rehearsal),
    ]
    return [replace(step, seconds=step.seconds * slowness) for step in steps]
