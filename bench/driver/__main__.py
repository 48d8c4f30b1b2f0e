"""Measures heddle beside CUB and Futhark: by time on a GPU, and by counts on the simulator."""

import argparse
import math
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

from cache import NotCached
from device import Bench, Device, open_device
from measures import CUB, FUTHARK, HEDDLE, HEDDLE_FROM_IR, Line, Row
from pages import with_generated_part, write_pages
from process import say
from programs import load_programs, measure_program, report_programs
from report import summary, write_report
from results import MANUAL, results_path, update_results
from scaling import FAMILIES, Family, write_scaling_report
from shapes import write_shapes_report
from values import MAX_PLAIN_POWER, has_numpy
from with_cub import Cub
from with_futhark import Futhark
from with_heddle import Heddle
from workloads import BENCH, Program, Workload, load_workloads

# Powers of two: the elements of most workloads, and of the histograms.
GPU_POWERS = (28, 28)
COUNTED_POWERS = (22, 24)
REHEARSAL_POWERS = (12, 12)

Contender = Heddle | Cub | Futhark
Named = TypeVar("Named", Workload, Program, Family)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="WORKLOAD", help="a name, or a pattern such as 'hist-*'")
    add(
        "--programs",
        nargs="?",
        type=Path,
        const=BENCH / "programs.yaml",
        metavar="LIST",
        help="compare whole programs with Futhark: those of bench/programs.yaml, or of LIST",
    )
    add("--futhark", type=Path, metavar="FILE", help="compare this Futhark program; needs --input")
    add("--input", type=Path, metavar="FILE", help="its arguments, as Futhark text or binary")
    add("--entry", default="main", metavar="NAME", help="its entry")
    add("--only", choices=("heddle", "cub", "futhark"), help="take the others only from the cache")
    add(
        "--device",
        choices=("auto", "cuda", "sim"),
        default="auto",
        help="time on cuda, or count on sim; auto takes a GPU if there is one",
    )
    add("--rehearse", action="store_true", help="take the steps for a GPU, on the simulator")
    add("--brief", action="store_true", help="time only heddle and a prepared CUB, in a line each")
    add("--shapes", action="store_true", help="count what dynamic shapes cost, on the simulator")
    add("--scaling", action="store_true", help="measure how compile time grows with a program")
    add("--power", type=int, choices=range(10, 31), metavar="N", help="use 2^N elements")
    add("--seconds", type=float, default=math.inf, help="start no workload after this long")
    add("--build", type=Path, default=BENCH.parent / "build", help="the folder of heddle's build")
    add("--cache", type=Path, default=BENCH.parent / "build/bench", help="the folder of the cache")
    add(
        "--write-docs",
        action="store_true",
        help="record the results in docs/, and redraw its pages",
    )
    add("--redraw-docs", action="store_true", help="only redraw those from the recorded results")
    add("--prepare", type=Path, metavar="CACHE", help="only put CUB's program in another cache")
    options = parser.parse_args()
    if options.write_docs and (options.rehearse or options.power or options.futhark):
        parser.error("--write-docs cannot go with --rehearse, --power or --futhark")
    return options


def choose_device(options: argparse.Namespace) -> tuple[Device, bool]:
    """Gives the device, and whether to time rather than count."""
    if options.device != "sim" and not options.rehearse and not options.shapes:
        if device := open_device("libcuda.so.1"):
            return device, True
        if options.device == "cuda":
            raise OSError("there is no usable GPU")
    if device := open_device(str(options.build / "lib/ptxsim/libcuda.so.1")):
        return device, options.rehearse
    raise OSError(f"there is no simulator in {options.build}; run tools/dev build")


def matching(patterns: list[str], workloads: list[Named]) -> list[Named]:
    for pattern in patterns:
        if not any(fnmatch(workload.name, pattern) for workload in workloads):
            names = " ".join(workload.name for workload in workloads)
            raise ValueError(f"no workload matches '{pattern}'; there are: {names}")
    return [w for w in workloads if any(fnmatch(w.name, pattern) for pattern in patterns or ["*"])]


def choose_contenders(bench: Bench, only: str | None) -> dict[str, Contender]:
    def obstacle(peer: str, *tools: str) -> str | None:
        if only not in (None, peer):
            return f"--only {only} was given, and the cache does not have it"
        return next((f"{tool} is not on PATH" for tool in tools if not shutil.which(tool)), None)

    futhark = Futhark(bench, obstacle("futhark", "futhark", "nvcc"))
    contenders: dict[str, Contender] = {
        HEDDLE: Heddle(bench),
        CUB: Cub(bench, obstacle("cub", "nvcc")),
        FUTHARK: futhark,
        HEDDLE_FROM_IR: Heddle(bench, futhark.ir),
    }
    if only is None:
        return contenders
    # Only counts are cached, and only the peers'.
    return {
        name: contender
        for name, contender in contenders.items()
        if name.lower() == only or not (bench.is_timed or isinstance(contender, Heddle))
    }


def measure(workload: Workload, contenders: dict[str, Contender]) -> Row:
    say(workload.name)
    row = Row(workload.name, workload=workload)
    for name, contender in contenders.items():
        try:
            row.measures[name] = contender.measure(workload)
        except NotCached as reason:
            row.skips[name] = str(reason)
        except ChildProcessError as error:
            say(str(error))
            row.failures[name] = str(error).splitlines()[0]
    return row


def describe_setting(bench: Bench, sizes: str) -> str:
    verb = "Timed" if bench.is_timed else "Counted"
    setting = f"{verb} on {bench.device.name}{sizes}."
    if not bench.is_release:
        setting += " heddle is not a release build, so its compile times include loading LLVM."
    return setting


def publish(name: str, rows: Sequence[Line], bench: Bench, has_passed: bool) -> None:
    if not has_passed:
        say("the manual is left as it was, since a contender failed or results differ")
        return
    update_results(results_path(name, bench.is_timed), rows, bench)
    write_pages()


def compare_programs(options: argparse.Namespace, bench: Bench) -> bool:
    if options.programs:
        programs = matching(options.patterns, load_programs(options.programs))
    elif options.input:
        programs = [Program(options.futhark.stem, options.futhark, options.input, options.entry)]
    else:
        raise ValueError("--futhark needs --input")
    if missing := [tool for tool in ("futhark", "nvcc") if not shutil.which(tool)]:
        raise OSError(f"whole programs are compared with Futhark, and {missing[0]} is not on PATH")
    futhark = Futhark(bench, None)
    rows = [measure_program(bench, futhark, program) for program in programs]
    report = f"{describe_setting(bench, '')}\n\n{report_programs(rows, bench)}"
    print(report, end="")
    has_passed = not any(row.failures for row in rows)
    if options.write_docs:
        publish(options.programs.stem, rows, bench, has_passed)
    return has_passed


def default_powers(bench: Bench) -> tuple[int, int]:
    if not bench.is_timed:
        return COUNTED_POWERS
    if bench.device.is_simulated:
        return REHEARSAL_POWERS
    return GPU_POWERS if has_numpy() else (MAX_PLAIN_POWER, MAX_PLAIN_POWER)


def report_briefly(bench: Bench, workloads: list[Workload], power: int) -> bool:
    """Runs no nvcc, whose minutes would be the GPU's."""
    if not bench.is_timed:
        raise ValueError("--brief needs a GPU, or --rehearse")
    contenders: dict[str, Contender] = {HEDDLE: Heddle(bench), CUB: Cub(bench, "not prepared")}
    has_passed = True
    for workload in workloads:
        row = measure(workload, contenders)
        print(f"{row.name}, 2^{power} elements: {summary(row)}", flush=True)
        has_passed &= row.agrees and not row.failures
    return has_passed


def run_benchmarks(options: argparse.Namespace, scratch: Path) -> bool:
    if options.redraw_docs:
        write_pages()
        return True
    device, is_timed = choose_device(options)
    bench = Bench(options.build.resolve(), device, is_timed, options.cache.resolve(), scratch)
    if options.prepare:
        cub = Cub(replace(bench, is_timed=True), None)
        for folder in (cub.build(), cub.build_stand_in()):
            shutil.copytree(folder, options.prepare / folder.relative_to(bench.cache_folder))
        return True
    if options.programs or options.futhark:
        return compare_programs(options, bench)
    if options.scaling:
        report = write_scaling_report(bench, matching(options.patterns, FAMILIES))
        print(report, end="")
        if options.write_docs:
            page = MANUAL / "limits.md"
            page.write_text(with_generated_part(page, report), "utf-8")
        return True
    powers = (options.power, options.power) if options.power else default_powers(bench)
    workloads = matching(options.patterns, load_workloads(*powers))
    if options.shapes:
        print(write_shapes_report(bench, workloads))
        return True
    if options.brief:
        return report_briefly(bench, workloads, powers[0])
    contenders = choose_contenders(bench, options.only)
    deadline = time.monotonic() + options.seconds
    rows = []
    for workload in workloads:
        if time.monotonic() < deadline:
            rows.append(measure(workload, contenders))
            if is_timed:
                say(summary(rows[-1]))
    if late := workloads[len(rows) :]:
        say(f"there was no time for: {' '.join(workload.name for workload in late)}")
    if not rows:
        return True
    sizes = f", with 2^{powers[0]} elements (histograms 2^{powers[1]})"
    report = write_report(rows, bench, describe_setting(bench, sizes))
    print(report, end="")
    has_passed = all(row.agrees and not row.failures for row in rows)
    if options.write_docs:
        publish("workloads", rows, bench, has_passed)
    return has_passed


def main() -> int:
    """Exits with 1 if a contender failed or results differ. A missed target is only reported."""
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return 0 if run_benchmarks(options, Path(scratch)) else 1
    except (OSError, ValueError) as error:
        say(str(error))
        return 2


if __name__ == "__main__":
    sys.exit(main())
