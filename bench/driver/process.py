"""Runs other programs, and measures their processor time."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[object]

TIMED_OUT = 124  # The exit status of `timeout`.


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    seconds: float


def say(message: str) -> None:
    sys.stderr.write(f"bench: {message}\n")


def run(
    command: Command,
    environment: Mapping[str, str] | None = None,
    stdin: Path = Path(os.devnull),
    stdout: Path | None = None,
    most_seconds: float | None = None,
) -> Finished:
    """Raises ChildProcessError if the command fails, or is stopped after `most_seconds`."""
    words = [str(word) for word in command]
    limit = ["timeout", "--foreground", str(most_seconds)] if most_seconds else []
    with (
        stdin.open("rb") as source,
        stdout.open("wb") if stdout else tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
    ):
        variables = {**os.environ, **(environment or {})}
        process = subprocess.Popen(
            [*limit, *words], stdin=source, stdout=output, stderr=errors, env=variables
        )
        # Unlike getrusage, this leaves out what other threads have run.
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        printed = "" if stdout else output.read().decode(errors="replace")
        complaints = errors.read().decode(errors="replace")
    if limit and process.returncode == TIMED_OUT:
        raise ChildProcessError(f"it did not finish in {most_seconds:g} seconds")
    if process.returncode != 0:
        problem = complaints.strip() or f"exit status {process.returncode}"
        raise ChildProcessError(f"{Path(words[0]).name}: {problem}")
    return Finished(printed, complaints, usage.ru_utime + usage.ru_stime)


def least_seconds(
    command: Command, runs: int, environment: Mapping[str, str] | None = None
) -> float:
    return min(run(command, environment).seconds for _ in range(runs))
