#!/usr/bin/env python3
"""Tests and times heddle on a GPU, and writes a report as it goes.

The exit status is 1 if a step failed or hung, 3 if none did but some had no time, and else 0.
"""

import argparse
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from plan import KIT, REHEARSAL_SLOWNESS, SHARES, Step, plan
from resident import serving
from steps import Report, Verdict, run_step, run_steps

DEFAULT_SECONDS = 540
# Each holds a context, which takes some hundreds of megabytes of the device's memory.
MAX_WORKERS = 16


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"a step, a pattern or a part: {' '.join(SHARES)}")
    add("--device", choices=("cuda", "sim"), default="cuda", help="sim rehearses the run")
    add("--report", type=Path, default=Path("gpu-report.md"), metavar="FILE", help="gpu-report.md")
    add("--seconds", type=float, help=f"stop after this long; {DEFAULT_SECONDS} on a GPU")
    add("--list", action="store_true", help="only list the steps")
    return parser.parse_args()


def is_named(step: Step, name: str) -> bool:
    return name == step.part or fnmatch(step.name, name)


def choose_steps(steps: list[Step], names: list[str]) -> list[Step]:
    for name in names:
        if not any(is_named(step, name) for step in steps):
            raise ValueError(f"there is no part or step '{name}'; --list shows them")
    return [step for step in steps if any(is_named(step, name) for name in names or ["*"])]


def prepend(variable: str, *folders: Path) -> None:
    inherited = [os.environ[variable]] if os.environ.get(variable) else []
    os.environ[variable] = os.pathsep.join([*map(str, folders), *inherited])


def prepare_environment(is_rehearsal: bool) -> None:
    prepend("PYTHONPATH", KIT / "lib/python", KIT / "examples/python")
    os.environ |= {"PYTHONUNBUFFERED": "1", "XDG_CACHE_HOME": str(KIT / "cache")}
    # The simulator poses as the system's driver, so a rehearsal takes the steps of a real run.
    if is_rehearsal:
        prepend("LD_LIBRARY_PATH", KIT / "lib/ptxsim")


def describe_host(report: Report, cores: int, is_rehearsal: bool) -> bool:
    """Gives whether the device works at all."""
    report.write("\n# heddle on a GPU\n")
    report.write(f"- Commit: {(KIT / 'commit').read_text().strip()}")
    report.write(f"- Date: {time.strftime('%F %R UTC', time.gmtime())}")
    libc = " ".join(platform.libc_ver())
    report.write(f"- Host: {cores} cores, {libc}, Python {platform.python_version()}")
    if is_rehearsal:
        report.write(
            "- Device: the simulator. This is a rehearsal, and says nothing about any GPU."
        )
    elif shutil.which("nvidia-smi"):
        query = "timeout 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader"
        report.write(f"- Device and driver: {subprocess.getoutput(query)}")
    command = [
        KIT / "bin/heddle",
        "run",
        KIT / "examples/prefix_sum.hed",
        "--device=cuda",
        "[1, 2]",
    ]
    outcome = run_step(Step("first call", command, 60, r"^\[1i32, 3i32\]$"), 60, report.log)
    report.add(outcome)
    # A wrong answer is a finding, and the tests will say more about it.
    return outcome.verdict is Verdict.PASSED or outcome.output.startswith("[")


def conclude(report: Report, steps: list[Step], verdicts: dict[str, Verdict]) -> int:
    counts = Counter(verdicts.values())
    report.write(f"Steps: {', '.join(f'{n} {verdict.value}' for verdict, n in counts.items())}.")
    left = [name for name, verdict in verdicts.items() if verdict is Verdict.UNFINISHED]
    begun = {step.part for step in steps if step.name not in left}
    names = [name if (part := name.partition("/")[0]) in begun else part for name in left]
    if names:
        report.write(f"\nTo go on: `run {shlex.join(dict.fromkeys(names))}`")
    if counts[Verdict.FAILED] or counts[Verdict.HUNG]:
        return 1
    return 3 if left else 0


def run_kit(options: argparse.Namespace) -> int:
    start = time.monotonic()
    cores = len(os.sched_getaffinity(0))
    is_rehearsal = options.device == "sim"
    slowness = REHEARSAL_SLOWNESS if is_rehearsal else 1
    # Kept apart, a rehearsal's times cannot spoil those of a real run in the same folder.
    times = options.report.with_name(f"{options.report.stem}{'-rehearsal' * is_rehearsal}.csv")
    all_steps = plan(cores, times.resolve(), is_rehearsal)
    steps = choose_steps(all_steps, options.names)
    if options.list:
        print(*(step.name for step in steps), sep="\n")
        return 0
    prepare_environment(is_rehearsal)
    report = Report(options.report)
    if not describe_host(report, cores, is_rehearsal):
        return 1
    deadline = start + (options.seconds or DEFAULT_SECONDS * slowness)
    with serving(KIT / "lib/libheddle_resident.so", min(cores, MAX_WORKERS)) as workers:
        verdicts = run_steps(steps, SHARES, deadline, report)
    seconds = time.monotonic() - start
    report.write(f"\n## In all\n\nThat took {seconds:.0f} s, and {len(workers.started)} workers.")
    if times.exists() and not is_rehearsal:
        report.write(f"To keep the times: `tools/dev measurements merge {times.name}`\n")
    return conclude(report, all_steps, verdicts)


def main() -> int:
    # This unwinds, and so stops the step and the workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return run_kit(parse_options())
    except (OSError, ValueError) as error:
        print(f"run: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
