"""Measures heddle beside its peers: by time on a GPU, and by estimated time on the simulator."""

import argparse
import math
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from contenders import PEERS, Contenders, choose_contenders
from device import Bench, Device, open_device, open_simulator
from measurements import MEASUREMENTS, WORKLOADS, add_measurements, measurements_of
from measures import HEDDLE, Row
from model import MODEL_RESULTS, estimate, load_published, model_paragraphs
from model_programs import SUITES, program_of
from pages import with_generated_part, write_pages
from patterns import matching
from process import say
from programs import load_programs, measure_program, program_standings
from report import summary, write_report
from results import MANUAL, records_of, results_path, update_results
from scaling import FAMILIES, write_scaling_report
from shapes import write_shapes_report
from standings import standings_of
from with_cub import Cub
from with_heddle import Heddle
from with_tensor import export_plans
from workloads import BENCH, Program, Workload, load_workloads

REHEARSAL_POWER = 12
# Most of a timing goes to moving its data on the host, and the kit has only minutes.
KIT_POWER = 26

Named = TypeVar("Named", Workload, Program)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="WORKLOAD", help="a name, a family, or a pattern: 'hist-*'")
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
    names = [HEDDLE, *(peer.name.lower() for peer in PEERS)]
    add("--only", choices=names, help="take the others only from the cache")
    add(
        "--device",
        choices=("auto", "cuda", "sim"),
        default="auto",
        help="time on cuda, or estimate on sim; auto takes a GPU if there is one",
    )
    add("--rehearse", action="store_true", help="take the steps for a GPU, on the simulator")
    add("--brief", action="store_true", help="time only what needs no compiling, in a line each")
    add("--report", type=Path, metavar="FILE", help="with --brief, add the times to this report")
    add("--shapes", action="store_true", help="count what dynamic shapes cost, on the simulator")
    add("--model", action="store_true", help="compare the timing model with published times")
    add("--scaling", action="store_true", help="measure how compile time grows with a program")
    add(
        "--power",
        type=int,
        choices=range(10, 31),
        metavar="N",
        help="use 2^N elements, unless fixed",
    )
    add("--jobs", type=int, default=1, metavar="N", help="simulate N workloads at once")
    add("--timeout", type=float, default=600, help="a contender fails after so many seconds")
    add("--seconds", type=float, default=math.inf, help="start no workload after this long")
    add("--build", type=Path, default=BENCH.parent / "build", help="the folder of heddle's build")
    add("--cache", type=Path, default=BENCH.parent / "build/bench", help="the folder of the cache")
    add(
        "--write-docs",
        action="store_true",
        help="record the results in docs/, and redraw its pages",
    )
    add("--redraw-docs", action="store_true", help="only redraw those from the recorded results")
    add("--prepare", type=Path, metavar="CACHE", help="only put what --brief needs in a cache")
    # tools/dev acts on this one.
    add("--install-torch", action="store_true", help="first install PyTorch and Triton: 6 GB")
    options = parser.parse_args()
    if options.write_docs and (options.rehearse or options.futhark):
        parser.error("--write-docs cannot go with --rehearse or --futhark")
    if options.report and not options.brief:
        parser.error("--report needs --brief")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def choose_device(options: argparse.Namespace) -> tuple[Device, bool]:
    """Gives the device, and whether to time rather than estimate."""
    if (
        options.device != "sim"
        and not options.rehearse
        and not options.shapes
        and not options.model
    ):
        if device := open_device("libcuda.so.1"):
            return device, True
        if options.device == "cuda":
            raise OSError("there is no usable GPU")
    return open_simulator(options.build), options.rehearse


def measure_all(
    jobs: Sequence[Named],
    new_worker: Callable[[Bench], Callable[[Named], Row]],
    bench: Bench,
    options: argparse.Namespace,
) -> list[Row]:
    """A GPU takes one at a time, since they would slow each other."""
    deadline = time.monotonic() + options.seconds
    own = threading.local()

    def start() -> None:
        own.measure = new_worker(replace(bench, scratch=Path(tempfile.mkdtemp(dir=bench.scratch))))

    def measure(job: Named) -> Row | None:
        if time.monotonic() >= deadline:
            return None
        row: Row = own.measure(job)
        if bench.is_timed:
            say(summary(row))
        return row

    with ThreadPoolExecutor(1 if bench.is_timed else options.jobs, initializer=start) as workers:
        rows = list(workers.map(measure, jobs))
    if late := [job.name for job, row in zip(jobs, rows, strict=True) if not row]:
        say(f"there was no time for: {' '.join(late)}")
    return [row for row in rows if row]


def describe_setting(bench: Bench) -> str:
    setting = f"{'Timed' if bench.is_timed else 'Estimated'} on {bench.device.name}."
    if bench.is_timed and bench.device.is_simulated:
        setting += " **These times are not speeds: they show how long the simulation took.**"
    if not bench.is_release:
        setting += " heddle is not a release build, so its compile times include loading LLVM."
    return setting


def record(rows: Sequence[Row], suite: str, bench: Bench) -> None:
    if bench.is_timed:
        add_measurements(MEASUREMENTS, measurements_of(rows, suite, bench))
    else:
        update_results(results_path(suite), records_of(rows, bench))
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
    rows = measure_all(programs, lambda own: partial(measure_program, own), bench, options)
    results = records_of(rows, bench)
    standings = program_standings(results, "on the same IR")
    print(write_report(results, standings, describe_setting(bench)), end="")
    if options.write_docs:
        record(rows, options.programs.stem, bench)
    return not any(row.problems for row in rows)


def compare_workloads(options: argparse.Namespace, bench: Bench, workloads: list[Workload]) -> bool:
    only = options.only
    choose_contenders(bench, only).prepare(workloads)
    rows = measure_all(workloads, lambda own: choose_contenders(own, only).measure, bench, options)
    if results := records_of(rows, bench):
        standings = standings_of(results, workloads, bench.is_timed)
        print(write_report(results, standings, describe_setting(bench)), end="")
        if options.write_docs:
            record(rows, WORKLOADS, bench)
    return not any(row.problems for row in rows)


def prepare_kit(bench: Bench, workloads: list[Workload], cache_folder: Path) -> None:
    if not bench.is_timed:
        card = bench.device.standing_in_for(bench.device.architecture)
        bench = replace(bench, device=card, is_timed=True)
    if shutil.which("nvcc"):
        programs = [program_of(suite, bench).build() for suite in SUITES]
        for folder in [*programs, *Cub(bench).build_all()]:
            shutil.copytree(folder, cache_folder / folder.relative_to(bench.cache_folder))
    export_plans(bench, workloads, cache_folder)


def report_briefly(options: argparse.Namespace, bench: Bench, workloads: list[Workload]) -> bool:
    """Runs no peer's compiler, whose minutes would be the GPU's."""
    if not bench.is_timed:
        raise ValueError("--brief needs a GPU, or --rehearse")
    peers = [peer for peer in PEERS if options.only in (None, peer.name.lower())]
    contenders = Contenders(bench, Heddle(bench), [peer(bench, "not prepared") for peer in peers])
    has_passed = True
    for workload in workloads:
        row = contenders.measure(workload)
        size = f"2^{workload.power} elements" if workload.power else workload.size
        print(f"{row.name}, {size}: {summary(row)}", flush=True)
        has_passed &= not row.problems
        if options.report:
            add_measurements(options.report, measurements_of([row], WORKLOADS, bench))
    return has_passed


def check_model(options: argparse.Namespace, bench: Bench) -> None:
    rows = matching(options.patterns, load_published())
    with ThreadPoolExecutor(options.jobs) as workers:
        parts = workers.map(lambda row: estimate(bench, row, options.power), rows)
        results = {name: records for part in parts for name, records in part.items()}
    print("\n\n".join(model_paragraphs(results)))
    if options.write_docs:
        update_results(MODEL_RESULTS, results)
        write_pages()


def run_benchmarks(options: argparse.Namespace, scratch: Path) -> bool:
    if options.redraw_docs:
        write_pages()
        return True
    device, is_timed = choose_device(options)
    build, cache = options.build.resolve(), options.cache.resolve()
    bench = Bench(build, device, is_timed, cache, scratch, options.timeout)
    if options.programs or options.futhark:
        return compare_programs(options, bench)
    if options.model:
        check_model(options, bench)
        return True
    if options.scaling:
        report = write_scaling_report(bench, matching(options.patterns, FAMILIES))
        print(report, end="")
        if options.write_docs:
            page = MANUAL / "limits.md"
            page.write_text(with_generated_part(page, report), "utf-8")
        return True
    is_rehearsal = is_timed and device.is_simulated
    power = options.power or (REHEARSAL_POWER if is_rehearsal else None)
    if (options.brief or options.prepare) and not power:
        listed = load_workloads(is_on_gpu=True, most_power=KIT_POWER)
    else:
        listed = load_workloads(power, is_timed)
    workloads = matching(options.patterns, listed, group_of=lambda workload: workload.family)
    if options.prepare:
        prepare_kit(bench, workloads, options.prepare)
        return True
    if options.shapes:
        print(write_shapes_report(bench, workloads))
        return True
    if options.brief:
        return report_briefly(options, bench, workloads)
    return compare_workloads(options, bench, workloads)


def main() -> int:
    """Exits with 1 if a contender failed or results differ."""
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return 0 if run_benchmarks(options, Path(scratch)) else 1
    except (OSError, ValueError) as error:
        say(str(error))
        return 2


if __name__ == "__main__":
    sys.exit(main())
