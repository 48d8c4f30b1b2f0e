"""Keeps the file of times on a GPU, and the pages that are drawn from it."""

import argparse
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from cache import NotCached
from device import Bench, open_device, open_simulator
from measurements import (
    CURRENT,
    MEASUREMENTS,
    STATES,
    add_measurements,
    merged,
    new_record,
    read_measurements,
    state_of,
    write_measurements,
)
from model_programs import PROBES, SUITES, Case, load_cases, program_of
from pages import write_pages
from patterns import matching
from process import say
from recheck import Today, prepare_peers
from results import Record, rounded
from workloads import BENCH

MOST_SECONDS_ON_A_GPU = 60


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev measurements", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    merge = commands.add_parser("merge", help="add the reports of runs on a GPU, and check them")
    merge.add_argument("reports", nargs="+", type=Path, metavar="REPORT", help="a gpu-report.csv")
    check = commands.add_parser("check", help="find which measurements today's code still matches")
    predict = commands.add_parser("predict", help="simulate those that are current, at their sizes")
    predict.add_argument("--again", action="store_true", help="also those that have a prediction")
    predict.add_argument("--seconds", type=float, default=math.inf, help="start none after this")
    for command in (check, predict):
        command.add_argument("patterns", nargs="*", metavar="NAME", help="a suite, or a pattern")
    for command in (merge, check, predict):
        add = command.add_argument
        add("--file", type=Path, default=MEASUREMENTS, help="keep this file, and draw no pages")
        add("--programs", type=Path, action="append", metavar="LIST", help="a list of programs")
        lists = [BENCH / "programs.yaml"]
        command.set_defaults(device="sim", programs=lists, reports=[], patterns=[])
    for suite in SUITES:
        add = commands.add_parser(suite, help=f"time bench/model/{suite}.cu").add_argument
        add("patterns", nargs="*", metavar="NAME", help="a name, or a pattern: 'match-*'")
        add("--device", choices=("cuda", "sim"), default="sim", help="sim estimates")
        add("--count", type=int, metavar="N", help="use at most this many elements or operations")
        add("--report", type=Path, metavar="FILE", help="add the times to this report")
        add("--prepared", action="store_true", help="take the program only from the cache")
    for command in commands.choices.values():
        add = command.add_argument
        add("--build", type=Path, default=BENCH.parent / "build", help="the folder of the build")
        add("--cache", type=Path, default=BENCH.parent / "build/bench", help="that of the cache")
    return parser.parse_args()


def open_bench(options: argparse.Namespace, scratch: Path) -> Bench:
    build, cache = options.build.resolve(), options.cache.resolve()
    if options.device == "cuda":
        if device := open_device("libcuda.so.1"):
            return Bench(build, device, True, cache, scratch, MOST_SECONDS_ON_A_GPU)
        raise OSError("there is no usable GPU")
    return Bench(build, open_simulator(build), False, cache, scratch)


def time_case(options: argparse.Namespace, bench: Bench, case: Case) -> Record:
    suite, count = options.command, min(case.count, options.count or case.count)
    program = program_of(suite, bench, "it was not prepared" if options.prepared else None)
    fields = {"workload": case.name, "size": str(count), "contender": f"{suite}.cu"}
    try:
        # A probe's time is a difference, which noise can take below zero.
        microseconds = max(program.time(case.name, count), 0)
    except ChildProcessError as error:
        fields["problem"] = str(error).splitlines()[0]
        print(f"{case.name} FAILED: {error}", flush=True)
    else:
        fields["microseconds"] = rounded(microseconds, digits=2)
        fields["ptx_hash"] = program.hash_of(case, count)
        each = f", or {1e3 * microseconds / count:,.3f} ns each" if suite == PROBES else ""
        print(f"{case.name}: {microseconds:,.1f} us for {count:,}{each}", flush=True)
    return new_record(bench.device, suite, fields)


def time_suite(options: argparse.Namespace, bench: Bench) -> bool:
    cases = matching(options.patterns, load_cases(options.command))
    print(f"{'Estimated' if bench.device.is_simulated else 'Timed'} on {bench.device.name}.")
    has_passed = True
    for case in cases:
        if case.architecture <= bench.device.architecture:
            record = time_case(options, bench, case)
            has_passed &= not record["problem"]
            if options.report:
                add_measurements(options.report, [record])
    return has_passed


def predict(
    options: argparse.Namespace, today: Today, chosen: Sequence[Record], records: Sequence[Record]
) -> None:
    deadline = time.monotonic() + options.seconds
    current = [record for record in chosen if state_of(record) == CURRENT]
    wanted = [each for each in current if options.again or not each["predicted_microseconds"]]
    prepare_peers(today.bench, wanted)
    for record in wanted:
        if time.monotonic() < deadline:
            say(f"{record['contender']} on {record['workload']}")
            today.predict(record)
            # Each may take minutes, which an interrupted run must not lose.
            write_measurements(options.file, records)


def keep_file(options: argparse.Namespace, bench: Bench) -> None:
    records = read_measurements(options.file)
    for report in options.reports:
        records = merged(records, read_measurements(report))
    timed = [record for record in records if record["microseconds"]]
    chosen = matching(options.patterns, timed, itemgetter("workload"), itemgetter("suite"))
    today = Today(bench, options.programs)
    today.check(chosen)
    if options.command == "predict":
        predict(options, today, chosen, records)
    write_measurements(options.file, records)
    if options.file.resolve() == MEASUREMENTS:
        write_pages()
    states = Counter(map(state_of, timed))
    predicted = sum(bool(record["predicted_microseconds"]) for record in timed)
    print(*(f"{states[state]} {state}," for state in STATES), f"{predicted} with a prediction")


def main() -> int:
    """Exits with 1 if a timed program failed."""
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            bench = open_bench(options, Path(scratch))
            if options.command in SUITES:
                return 0 if time_suite(options, bench) else 1
            keep_file(options, bench)
            return 0
    except (OSError, ValueError, NotCached) as error:
        say(str(error))
        return 2


if __name__ == "__main__":
    sys.exit(main())
