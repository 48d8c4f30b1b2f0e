"""Holds the machine code of each workload's kernels against bench/machine-code.csv."""

import argparse
import csv
import json
import os
import re
import sys
import sysconfig
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import TextIO

from cache import Cache
from draws import write_arguments
from machine_figures import Reading, read_kernels
from machine_record import NAMES, RECORD, Record, differences, read_record, updated, write_record
from pages import write_pages
from patterns import matches, matching
from process import run, say
from sass import Assembler
from with_heddle import options_for, own_program
from workloads import BENCH, Workload, load_workloads

PACKAGES = Path(sysconfig.get_path("purelib"), "nvidia")
# heddle prefers libdevice, which only some machines have.
LIBCLC = Path("/usr/lib/clc/nvptx64--.bc")
MOST_SECONDS = 600

Readings = dict[str, dict[str, Reading]]  # By workload and by kernel.


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev machine-code", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="WORKLOAD", help="a name, a family, or a pattern: 'hist-*'")
    add("--update", action="store_true", help="record the figures")
    add("--show", action="store_true", help="only print them")
    add("--profile", type=Path, metavar="FILE", help="only print those of this PTXSIM_PROFILE")
    add("--keep", type=Path, metavar="FOLDER", help="write each kernel's PTX, SASS and profile")
    add("--record", type=Path, default=RECORD, help="the file of the record")
    add("--ptxas", type=Path, default=PACKAGES / "cuda_nvcc/bin/ptxas", help="the assembler")
    add("--build", type=Path, default=BENCH.parent / "build", help="the folder of heddle's build")
    add("--cache", type=Path, default=BENCH.parent / "build/bench", help="the folder of the cache")
    return parser.parse_args()


def describe_tools(build: Path, assembler: Assembler) -> str:
    settings = (build / "CMakeCache.txt").read_text()
    llvm = re.findall(r"^HEDDLE_LLVM_VERSION:\w+=(\d+)", settings, re.MULTILINE)[0]
    return f"sm_90 by ptxas {assembler.version} from LLVM {llvm} and its libclc"


def read_workload(build: Path, assembler: Assembler, workload: Workload) -> dict[str, Reading]:
    own_libclc = build / "lib/heddle" / LIBCLC.name
    with tempfile.TemporaryDirectory() as scratch:
        arguments, results, profile = (Path(scratch, name) for name in ("in", "out", "profile"))
        write_arguments(arguments, workload.arguments)
        environment = {
            "LD_LIBRARY_PATH": str(build.resolve() / "lib/ptxsim"),
            "HEDDLE_MATH_LIBRARY": str(own_libclc if own_libclc.exists() else LIBCLC),
            "PTXSIM_PROFILE": str(profile),
        }
        command = [build / "bin/heddle", "run", own_program(workload), *options_for(workload)]
        try:
            run([*command, "--binary", "--no-cache"], environment, arguments, results, MOST_SECONDS)
            return read_kernels(profile, assembler)
        except ChildProcessError as error:
            raise ChildProcessError(f"{workload.name}: {error}") from None


def read_workloads(options: argparse.Namespace, assembler: Assembler) -> Readings:
    workloads = matching(options.patterns, load_workloads(), group_of=lambda each: each.family)
    with ProcessPoolExecutor() as pool:
        readings = pool.map(partial(read_workload, options.build, assembler), workloads)
        return {workload.name: each for workload, each in zip(workloads, readings, strict=True)}


def write_table(file: TextIO, readings: Readings) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["workload", "kernel", *NAMES, "instructions"])
    for workload, kernels in readings.items():
        for name, reading in kernels.items():
            writer.writerow([workload, name, *astuple(reading.figures), reading.instructions])


def keep(folder: Path, readings: Readings) -> None:
    for workload, kernels in readings.items():
        (folder / workload).mkdir(parents=True, exist_ok=True)
        for name, reading in kernels.items():
            (folder / workload / f"{name}.ptx").write_text(reading.profile["ptx"])
            (folder / workload / f"{name}.json").write_text(json.dumps([reading.profile]))
            (folder / workload / f"{name}.sass").write_text(reading.sass)


def compare(record: Record, readings: Readings, patterns: list[str]) -> Counter[str]:
    """Prints each difference, brings `record` up to date, and counts the verdicts."""
    verdicts: Counter[str] = Counter()
    recorded = {workload for workload in record.workloads if matches(patterns, workload)}
    for workload in sorted(recorded | set(readings)):
        old = record.workloads.get(workload, {})
        new = {name: reading.figures for name, reading in readings.get(workload, {}).items()}
        for verdict, text in differences(old, new):
            print(f"{verdict}: {workload}, {text}")
            verdicts[verdict] += 1
        record.workloads[workload] = updated(old, new)
    return verdicts


def read_wanted(options: argparse.Namespace, assembler: Assembler) -> Readings:
    if options.profile:
        readings = {options.profile.stem: read_kernels(options.profile, assembler)}
    else:
        readings = read_workloads(options, assembler)
    if options.keep:
        keep(options.keep, readings)
    return readings


def check(options: argparse.Namespace, assembler: Assembler) -> bool:
    tools = describe_tools(options.build, assembler)
    is_new = options.update and not options.record.exists()
    record = Record(tools, {}) if is_new else read_record(options.record)
    if record.tools != tools:
        if not options.update or options.patterns:
            mismatch = f"the record is for {record.tools}, and this is {tools}"
            raise ValueError(f"{mismatch}; to record these, give --update and no workload")
        record.tools = tools
    readings = read_wanted(options, assembler)
    verdicts = compare(record, readings, options.patterns)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    kernels = sum(map(len, readings.values()))
    print(f"Kernels: {kernels}. Differences from the record: {counts or 'none'}.")
    if options.update:
        write_record(options.record, record)
        if options.record == RECORD:
            write_pages()
    elif verdicts:
        print(
            f"If they are meant, run `tools/dev machine-code --update`, and commit {options.record}"
        )
    return bool(options.update or not verdicts)


def main() -> int:
    options = parse_options()
    # Another architecture or schedule would give other figures.
    for name in [name for name in os.environ if name.startswith("PTXSIM_")]:
        del os.environ[name]
    try:
        cache = Cache(options.cache / "machine-code")
        assembler = Assembler(options.ptxas, PACKAGES / "cu13/bin/nvdisasm", cache)
        if options.show or options.profile:
            write_table(sys.stdout, read_wanted(options, assembler))
            return 0
        return 0 if check(options, assembler) else 1
    except (OSError, ValueError) as error:
        say(str(error))
        return 2


if __name__ == "__main__":
    sys.exit(main())
