"""Whole programs: heddle beside `futhark cuda`, on any Futhark source with any input."""

from pathlib import Path
from typing import Any

import yaml
from contenders import noting_trouble
from device import Bench
from measures import FUTHARK, HEDDLE, HEDDLE_FROM_IR, Measure, Row
from process import say
from results import Results
from standings import Standing
from with_futhark import Futhark
from with_heddle import Heddle
from workloads import Program


def load_programs(path: Path) -> list[Program]:
    """Paths in the list are relative to its folder."""

    def describe(name: str, fields: dict[str, Any]) -> Program:
        given = fields["input"]
        return Program(
            name,
            path.parent / fields["futhark"],
            path.parent / given if isinstance(given, str) else tuple(map(str, given)),
            fields.get("entry", "main"),
            path.parent / fields["heddle"] if "heddle" in fields else None,
        )

    try:
        listed = yaml.safe_load(path.read_text())["programs"]
        return [describe(name, fields) for name, fields in listed.items()]
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a list like bench/programs.yaml: {error}") from error


def measure_futhark(futhark: Futhark, program: Program) -> Measure:
    key = [*futhark.key(program), *program.key]
    measure = futhark.bench.remember(futhark.cache, key, lambda: futhark.call(program))
    measure.compile_seconds = futhark.compile_seconds(program, measure)
    measure.compile_seconds_from_ir = measure.compile_seconds - futhark.seconds(program)["to IR"]
    if futhark.bench.is_timed:
        measure.ptx_hash = futhark.hash_of(program)
    return measure


def measure_program(bench: Bench, program: Program) -> Row:
    """Futhark's results are taken to be right."""
    say(program.name)
    row, futhark = Row(program.name), Futhark(bench)
    with noting_trouble(row, FUTHARK):
        expected = row.measures[FUTHARK] = measure_futhark(futhark, program)
        sources = {HEDDLE_FROM_IR: futhark.ir(program), HEDDLE: program.twin}
        for contender, source in sources.items():
            with noting_trouble(row, contender):
                if source:
                    measure = Heddle(bench).measure(source, program)
                    if measure.digest != expected.digest:
                        raise ChildProcessError("its results differ from Futhark's")
                    row.measures[contender] = measure
    return row


def program_standings(results: Results, family: str) -> list[Standing]:
    """Here "heddle" is heddle on Futhark's IR."""
    names = {HEDDLE_FROM_IR: HEDDLE, FUTHARK: FUTHARK}
    return [
        Standing(name, family, {names[who]: records[who] for who in records if who in names})
        for name, records in results.items()
    ]
