"""Looks for cliffs in the estimated cost of programs, and for defaults that a version beats."""

import argparse
import csv
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from patterns import matching
from process import say
from sweep_paths import Subject, describe_shape, load_subjects, shapes_along
from sweep_runs import Runner, caching_variables
from sweep_search import Point, Search
from workloads import BENCH

COLUMNS = ("program", "shape", "version", "kernels", "launches", "estimated_ns", "formula_ns")


@dataclass
class Outcome:
    subject: Subject
    points: list[Point] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def rows(self) -> list[list[object]]:
        return [
            [self.subject.name, describe_shape(at.shape), at.version, " ".join(at.kernels)]
            + [at.launches, at.nanoseconds, at.formula]
            for at in self.points
        ]

    def __str__(self) -> str:
        verdict = "FAILED" if self.faults else "passed"
        heading = f"{verdict}: {self.subject.name}, {len(self.points)} estimates"
        return "\n  ".join([heading, *self.faults])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev sweep", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PROGRAM", help="a name, or a pattern: 'generated-*'")
    add("--path", action="append", help="take this path instead: 'n=64..256 m=1K'")
    add("--tuning", type=Path, metavar="FILE", help="give heddle these tuning values")
    add("--csv", type=Path, metavar="FILE", help="write every estimate")
    add("--jobs", type=int, default=os.cpu_count(), help="how many programs to run at once")
    add("--listing", type=Path, default=BENCH / "sweep.yaml", help="the file of the programs")
    add("--build", type=Path, default=BENCH.parent / "build", help="the folder of heddle's build")
    add("--cache", type=Path, default=BENCH.parent / "build/bench", help="the folder of the cache")
    return parser.parse_args()


def chosen_subjects(options: argparse.Namespace, scratch: Path) -> list[Subject]:
    subjects = matching(options.patterns, load_subjects(options.listing, options.build, scratch))
    settings = (f"--tuning={options.tuning}",) if options.tuning else ()
    return [
        replace(each, options=each.options + settings, paths=tuple(options.path or each.paths))
        for each in subjects
    ]


def sweep(heddle: Path, variables: dict[str, str], subject: Subject) -> Outcome:
    outcome = Outcome(subject)
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(subject, heddle, variables, Path(scratch))
        for path in subject.paths:
            search = Search(shapes_along(path), runner)
            try:
                outcome.faults.extend(search.faults())
            except ChildProcessError as error:
                outcome.faults.append(str(error))
            outcome.points += search.points
    return outcome


def compare_formulas(points: list[Point]) -> None:
    ratios = [point.formula / point.nanoseconds for point in points if point.formula]
    if len(ratios) > 1:
        lowest, *_, highest = statistics.quantiles(ratios, n=20, method="inclusive")
        print(
            f"At {len(ratios)} shapes the scheduler's formulas gave {min(ratios):.2f} to "
            f"{max(ratios):.2f} times the estimate, "
            f"and {lowest:.2f} to {highest:.2f} at nine in ten."
        )


def sweep_all(options: argparse.Namespace) -> bool:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subjects = chosen_subjects(options, scratch)
        variables = caching_variables(options.cache / "sweep", scratch)
        file = stack.enter_context(Path(options.csv or os.devnull).open("w", buffering=1))
        table = csv.writer(file, lineterminator="\n")
        table.writerow(COLUMNS)
        pool = stack.enter_context(ThreadPoolExecutor(options.jobs))
        failed = 0
        points: list[Point] = []
        for outcome in pool.map(partial(sweep, options.build / "bin/heddle", variables), subjects):
            print(outcome, flush=True)
            table.writerows(outcome.rows())
            failed += bool(outcome.faults)
            points += outcome.points
    compare_formulas(points)
    print(f"Of {len(subjects)} programs, {len(subjects) - failed} passed and {failed} failed.")
    return failed == 0


def main() -> int:
    options = parse_options()
    # Another architecture or schedule would give other figures.
    for name in [name for name in os.environ if name.startswith("PTXSIM_")]:
        del os.environ[name]
    try:
        return 0 if sweep_all(options) else 1
    except (OSError, ValueError) as error:
        say(str(error))
        return 2


if __name__ == "__main__":
    sys.exit(main())
