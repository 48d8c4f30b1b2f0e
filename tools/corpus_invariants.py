"""Checks two properties of the compiler over a folder of programs.

Printing a program, parsing that and printing again gives the same text. And the optimising passes
add no copy to an update inside a loop: there are no more such copies after them than without them.
Of the versions of a nest, which are alternatives, the one with the most counts.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

UNOPTIMISED = "inline,desugar,place-copies"
LOOP = re.compile(r"\b(for|while)\(")
VERSIONS = re.compile(r"#\[(versions|fallback)\]")


def opt(heddle: str, *arguments: str, text: str | None = None) -> str:
    command = [heddle, "opt", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def optimising_passes(heddle: str, program: Path) -> str:
    """The default pipeline up to place-copies, less the pass that makes loops of parallel ops."""
    passes = re.findall(r"[\w-]+", opt(heddle, str(program), "--print-pipeline-passes"))
    chosen = passes[: passes.index("place-copies") + 1]
    return ",".join(name for name in chosen if name != "sequentialize")


def count_copies(lines: Iterator[str], is_in_loop: bool) -> tuple[int, bool]:
    """Reads one region. Also says whether its op has another."""
    count = 0
    for line in lines:
        if line.lstrip().startswith("}"):
            return count, line.endswith("{")
        count += is_in_loop and "#[for_update]" in line
        regions = []
        has_region = line.endswith("{")
        while has_region:
            inside, has_region = count_copies(lines, is_in_loop or bool(LOOP.search(line)))
            regions.append(inside)
        count += max(regions) if VERSIONS.search(line) else sum(regions)
    return count, False


def copies_in_loops(text: str) -> int:
    return count_copies(iter(text.splitlines()), is_in_loop=False)[0]


def faults_of(heddle: str, passes: str, program: Path) -> list[str]:
    try:
        printed = opt(heddle, str(program))
        reprinted = opt(heddle, "-", text=printed)
        before = after = 0
        if LOOP.search(printed):
            before = copies_in_loops(opt(heddle, str(program), f"--passes={UNOPTIMISED}"))
            after = copies_in_loops(opt(heddle, str(program), f"--passes={passes}"))
    except subprocess.CalledProcessError as error:
        return [f"{program}: {error.stderr}"]
    faults = []
    if printed != reprinted:
        faults.append(f"{program}: prints differently once it is parsed again")
    if after > before:
        faults.append(f"{program}: the passes raise its copies in loops from {before} to {after}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heddle")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    programs = sorted([*options.folder.rglob("*.fut_soacs"), *options.folder.rglob("*.hed")])
    if not programs:
        parser.error(f"no programs in {options.folder}")
    check = partial(faults_of, options.heddle, optimising_passes(options.heddle, programs[0]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = [faults for faults in pool.map(check, programs) if faults]
    for faults in failed:
        print(*faults, sep="\n")
    print(f"{len(programs) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
