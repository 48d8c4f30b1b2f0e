"""Runs steps within their time, and reports each as it ends."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from plan import Step

# No step starts with less time than this.
MIN_SECONDS = 5
MAX_QUOTED_LINES = 60
MAX_QUOTED_COLUMNS = 300


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "**failed**"
    HUNG = "**hung**"
    SKIPPED = "skipped"
    UNFINISHED = "unfinished"


@dataclass
class Outcome:
    step: Step
    verdict: Verdict
    seconds: float = 0
    output: str = ""


class Report:
    """A Markdown file, and beside it a log of all output. Neither is ever held back.

    A run adds to what earlier ones wrote, since it may be going on where they stopped.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path.with_name(f"{path.stem}.log")
        path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            print(text, file=file)
        print(text, flush=True)

    def add(self, outcome: Outcome) -> None:
        step = outcome.step
        quoted = step.obstacle or "; ".join(re.findall(step.summary, outcome.output, re.MULTILINE))
        line = f"- `{step.name}` {outcome.verdict.value}, in {outcome.seconds:.1f} s"
        self.write(f"{line}: {' '.join(quoted.split())}" if quoted else line)
        if outcome.verdict in (Verdict.FAILED, Verdict.HUNG):
            lines = outcome.output.splitlines()[-MAX_QUOTED_LINES:]
            with self.path.open("a", encoding="utf-8") as file:
                print("", *(f"      {x[:MAX_QUOTED_COLUMNS]}" for x in lines), sep="\n", file=file)


def execute(step: Step, seconds: float, log: Path) -> tuple[int | None, str]:
    """Gives the exit status, or None if time ran out, and the output."""
    # A step that is killed leaves its temporary files, which may be gigabytes.
    with (
        log.open("a+b") as file,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
    ):
        file.write(f"=== {step.name}\n".encode())
        file.flush()
        start = file.tell()
        process = subprocess.Popen(
            [str(word) for word in step.command],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=os.environ | step.variables | {"TMPDIR": scratch},
            start_new_session=True,
        )
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        file.seek(start)
        return status, file.read().decode(errors="replace")


def run_step(step: Step, seconds_left: float, log: Path) -> Outcome:
    if step.obstacle:
        return Outcome(step, Verdict.SKIPPED)
    start = time.monotonic()
    try:
        status, output = execute(step, min(step.seconds, seconds_left), log)
    except OSError as error:
        return Outcome(step, Verdict.FAILED, output=str(error))
    if status is None:
        verdict = Verdict.HUNG if step.seconds <= seconds_left else Verdict.UNFINISHED
    elif status == 0 and re.search(step.summary, output, re.MULTILINE):
        verdict = Verdict.PASSED
    else:
        verdict = Verdict.FAILED
    return Outcome(step, verdict, time.monotonic() - start, output)


def run_steps(
    steps: list[Step], shares: Mapping[str, int], deadline: float, report: Report
) -> dict[str, Verdict]:
    """Each part gets its share. Unfinished steps get another turn before the last part."""
    verdicts = dict.fromkeys((step.name for step in steps), Verdict.UNFINISHED)

    def run_until(stop: float, heading: str, chosen: list[Step]) -> None:
        for number, step in enumerate(chosen):
            seconds_left = stop - time.monotonic()
            if seconds_left < MIN_SECONDS:
                return
            if number == 0:
                report.write(f"\n## {heading}\n")
            outcome = run_step(step, seconds_left, report.log)
            verdicts[step.name] = outcome.verdict
            report.add(outcome)

    parts = list(dict.fromkeys(step.part for step in steps))
    for number, part in enumerate(parts):
        if part == parts[-1]:
            earlier = [step for step in steps if step.part != part]
            late = [step for step in earlier if verdicts[step.name] is Verdict.UNFINISHED]
            run_until(deadline, "What had no time before", late)
        share = shares[part] / sum(shares[later] for later in parts[number:])
        now = time.monotonic()
        run_until(now + share * (deadline - now), part, [s for s in steps if s.part == part])
    return verdicts
