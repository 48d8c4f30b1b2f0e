"""Fails if C code uses what its folder may not, or if a type's name is defined twice.

Usage: check_layers.py FILE..., from the project's root, with all of its C files and headers.

Code *uses* a folder if it includes one of its headers, or names a function or a variable that is
defined there, whichever header declares that. The rules:

- Each top-level folder uses only those that MAY_USE lists for it.
- Each folder or file directly in kernels/ or passes/ is a *part*. No parts form a circle.
- A pass uses no other pass. Only the pipeline uses them all.
- A part of kernels/ uses another only through that one's public headers: kernels/NAME/NAME.h, or
  any header of the folders that all algorithms share.

The code must be formatted, so that each declaration, and the brace that ends it, starts a line.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

COMPILER = {"support", "ir", "frontend", "kernels", "passes", "backend", "runtime", "api"}

# What each folder may use, besides itself. Tests may use anything.
MAY_USE = {
    "include": {"heddle"},
    "support": {"heddle"},
    "ir": {"heddle", "support"},
    "frontend": {"heddle", "support", "ir"},
    "kernels": {"heddle", "support", "ir"},
    "passes": {"heddle", "support", "ir", "kernels"},
    "backend": {"heddle", "support", "ir", "llvm-c"},
    "runtime": {"heddle", "support"},
    "api": {"heddle", *COMPILER},
    "tools/heddle": {"heddle", "support"},
    "tools/generate": {"heddle", *COMPILER},
    "tools/ptxsim": set(),
    "examples": {"heddle"},
}
GUARDED = {"heddle", "llvm-c", "..", *COMPILER}

PIPELINE = "passes/pipeline"
SHARED_BY_PASSES = {"passes/common", "passes/passes"}
SHARED_BY_KERNELS = {"kernels/vocabulary", "kernels/thread", "kernels/common"}

COMMENT_OR_STRING = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""")
ATTRIBUTE = re.compile(r"(?:__attribute__\(\(.*?\)\)|PRINTF_LIKE\(\d\)) *")
INCLUDE = re.compile(r'^#\s*include\s*[<"]([^>"]+)', re.MULTILINE)
# A function or a variable that other files can see. It is defined if `end` is not a semicolon.
EXTERNAL = re.compile(
    r"^(?!static\b|typedef\b)\w[\w\s*]*?\b(?P<name>\w+)"
    r"(?=\(|\[| =|;)[^;{=]*(?P<end>[;{=])",
    re.MULTILINE,
)
NAME = re.compile(r"(?<![.\w])(?<!->)[A-Za-z_]\w*")
TYPE = re.compile(
    r"^(?:\}|typedef (?!(?:struct|union) \w+ \w+;)[^;{]*?)\s*\b(\w+)(?:\[\w*\])?;"
    r"|^typedef [^;{]*?\(\*(\w+)\)\(|^(?:struct|union|enum) (\w+) \{",
    re.MULTILINE,
)


@dataclass
class Source:
    """What a file has. Each name or path comes with the first line that it is on."""

    includes: dict[Path, int] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)
    defined: set[str] = field(default_factory=set)
    mentioned: dict[str, int] = field(default_factory=dict)
    types: list[tuple[str, int]] = field(default_factory=list)


class Use(NamedTuple):
    user: Path
    line: int
    used: Path
    name: str | None = None  # None for an include.

    def fault(self, rule: str) -> str:
        what = f"uses {self.name} of" if self.name else "includes"
        return f"{self.user}:{self.line}: {what} {self.used}: {rule}"


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.end()) + 1


def read_source(file: Path) -> Source:
    text = file.read_text("utf-8")
    source = Source({Path(match[1]): line_of(match) for match in INCLUDE.finditer(text)})
    code = COMMENT_OR_STRING.sub(lambda match: "\n" * match[0].count("\n"), text)
    code = ATTRIBUTE.sub("", code)
    source.types = [(match[match.lastindex or 0], line_of(match)) for match in TYPE.finditer(code)]
    for match in EXTERNAL.finditer(code):
        (source.declared if match["end"] == ";" else source.defined).add(match["name"])
    # To declare a function is not to use it.
    code = EXTERNAL.sub(lambda match: "\n" * match[0].count("\n"), code)
    for number, line in enumerate(code.splitlines(), start=1):
        for name in NAME.findall(line):
            source.mentioned.setdefault(name, number)
    return source


def visible_names(sources: dict[Path, Source], file: Path) -> set[str]:
    """The functions and variables that the file, or anything that it includes, declares."""
    reached = [file]
    for path in reached:
        reached += [each for each in sources[path].includes if each in sources.keys() - reached]
    return {name for path in reached for name in sources[path].declared}


def find_uses(sources: dict[Path, Source]) -> Iterator[Use]:
    homes = {
        name: file
        for file, source in sources.items()
        for name in source.defined
        if file.parts[0] in COMPILER
    }
    for file, source in sources.items():
        yield from (Use(file, line, header) for header, line in source.includes.items())
        for name in sorted(visible_names(sources, file) & source.mentioned.keys() & homes.keys()):
            yield Use(file, source.mentioned[name], homes[name], name)


def part_of(file: Path) -> str | None:
    if file.parts[0] not in {"kernels", "passes"}:
        return None
    return f"{file.parts[0]}/{Path(file.parts[1]).stem}"


def is_public(sources: dict[Path, Source], use: Use) -> bool:
    """Whether what is used, in a part of kernels/, is in one of that part's public headers."""
    part = part_of(use.used) or ""
    if part in SHARED_BY_KERNELS:
        headers = [file for file in sources if part_of(file) == part and file.suffix == ".h"]
    else:
        headers = [Path(f"{part}.h"), Path(part, f"{Path(part).name}.h")]
    if use.name is None:
        return use.used in headers
    return any(use.name in sources[header].declared for header in headers if header in sources)


def broken_rule(sources: dict[Path, Source], use: Use) -> str | None:
    folder = next((name for name in MAY_USE if use.user.is_relative_to(name)), None)
    if folder and use.used.parts[0] in GUARDED - MAY_USE[folder] - {folder}:
        return f"{folder}/ may not use {use.used.parts[0]}/"
    user, used = part_of(use.user), part_of(use.used)
    if not user or not used or user == used or folder != use.used.parts[0]:
        return None
    if folder == "passes" and user != PIPELINE and used not in SHARED_BY_PASSES:
        return "only the pipeline may use a pass"
    if folder == "kernels" and not is_public(sources, use):
        return f"that is not in a public header of {used}"
    return None


def find_circles(uses: list[Use]) -> Iterator[str]:
    graph: defaultdict[str, dict[str, Use]] = defaultdict(dict)
    for use in uses:
        user, used = part_of(use.user), part_of(use.used)
        if user and used and user != used:
            graph[user].setdefault(used, use)
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            for user, used in pairwise(circle):
                yield graph[user].pop(used).fault(f"a circle, {' -> '.join(circle)}")
        else:
            return


def find_repeated_types(sources: dict[Path, Source]) -> Iterator[str]:
    first_places: dict[str, str] = {}
    for file, source in sources.items():
        for name, line in source.types if file.parts[0] in {"include", *COMPILER} else []:
            first = first_places.setdefault(name, f"{file}:{line}")
            if first != f"{file}:{line}":
                yield f"{file}:{line}: the type {name} is also defined at {first}"


def find_faults(files: list[Path]) -> list[str]:
    sources = {file: read_source(file) for file in sorted(files)}
    uses = list(find_uses(sources))
    faults = [use.fault(rule) for use in uses if (rule := broken_rule(sources, use))]
    return [*faults, *find_circles(uses), *find_repeated_types(sources)]


if __name__ == "__main__":
    sys.exit("\n".join(find_faults([Path(name) for name in sys.argv[1:]])) or None)
