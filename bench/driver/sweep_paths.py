"""The programs of sweep.yaml, and the paths along which their shapes change."""

import math
import re
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import yaml
from process import run
from with_heddle import own_program
from workloads import Argument, Workload, parse_argument

# A step multiplies a size by 1.104, and every seventh size is a power of two if the least is.
STEPS_PER_DOUBLING = 7
UNITS = {"": 1, "K": 2**10, "M": 2**20}

Shape = tuple[tuple[str, int], ...]  # Each size, after its name.


@dataclass(frozen=True)
class Subject:
    """A program, with the arguments that it takes at any shape."""

    name: str
    source: Path
    options: tuple[str, ...]
    arguments: tuple[str, ...]
    paths: tuple[str, ...]

    def arguments_at(self, shape: Shape) -> list[Argument]:
        return [argument_at(line, dict(shape)) for line in self.arguments]


def argument_at(line: str, sizes: dict[str, int]) -> Argument:
    def multiply_out(product: re.Match[str]) -> str:
        names = product[0].split("*")
        if missing := set(names) - set(sizes):
            raise ValueError(f"the path gives no size {missing.pop()} for '{line}'")
        return str(math.prod(sizes[name] for name in names))

    line = re.sub(r"\b[a-z](\*[a-z])*\b", multiply_out, line)
    match line.split():
        case ["offsets", rows, length] if rows.isdigit():
            offsets = tuple(str(row * int(length)) for row in range(int(rows) + 1))
            return Argument("i64", (len(offsets),), "=", offsets)
        case ["offsets", lengths, total]:
            return parse_argument(f"offsets {lengths}", int(total))
    return parse_argument(line, None)


def describe_shape(shape: Shape) -> str:
    return " ".join(f"{name}={size}" for name, size in shape)


def parse_size(word: str) -> int:
    if not (parts := re.fullmatch(r"([1-9]\d*)([KM]?)", word)):
        raise ValueError(f"'{word}' is not a size")
    return int(parts[1]) * UNITS[parts[2]]


def sizes_between(first: int, last: int) -> list[int]:
    least, most = sorted((first, last))
    growing = (round(least * 2 ** (step / STEPS_PER_DOUBLING)) for step in count())
    return sorted({*takewhile(lambda size: size < most, growing), most}, reverse=first > last)


def shapes_along(path: str) -> list[Shape]:
    """Neighbours differ in one size, by one step. Sizes that both change take turns."""
    sizes: dict[str, int] = {}
    steps: list[tuple[float, str, int]] = []
    for word in path.split():
        name, _, ends = word.partition("=")
        first, last = (parse_size(end) for end in (ends.split("..") * 2)[:2])
        sizes[name] = first
        for size in sizes_between(first, last)[1:]:
            steps.append((math.log(size / first) / math.log(last / first), name, size))
    shapes = [tuple(sizes.items())]
    for _, name, size in sorted(steps):
        sizes[name] = size
        shapes.append(tuple(sizes.items()))
    return shapes


def written_subject(name: str, fields: dict[str, Any]) -> Subject:
    workload = Workload(name, "", fields["program"], ())
    options = ("-e", workload.entry, *fields.get("options", ()))
    arguments, paths = tuple(fields["arguments"]), tuple(fields["paths"])
    return Subject(name, own_program(workload), options, arguments, paths)


def generated_subject(seed: int, paths: list[str], build: Path, scratch: Path) -> Subject:
    source = scratch / f"generated-{seed}.hed"
    generator = build / "bin/heddle-generate"
    run([generator, "--span", "--print", "--seed", seed, "--count", 1], stdout=source)
    return Subject(source.stem, source, (), ("i64 = n", "i64 = m", "i64 = k"), tuple(paths))


def load_subjects(listing: Path, build: Path, scratch: Path) -> list[Subject]:
    """Generated programs are written into `scratch`."""
    fields = yaml.safe_load(listing.read_text())
    subjects = [written_subject(name, own) for name, own in fields["programs"].items()]
    if generated := fields.get("generated"):
        seeds = range(generated["count"])
        subjects += [generated_subject(seed, generated["paths"], build, scratch) for seed in seeds]
    return subjects
