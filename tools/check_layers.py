"""Fails if a C file includes a header from a folder that its own may not use.

docs/internals/architecture.md has the table.
Usage: check_layers.py FILE..., from the project's root.
"""

import re
import sys
from pathlib import Path

COMPILER = {"support", "ir", "frontend", "kernels", "passes", "backend", "runtime", "api"}

# What each folder may include, besides itself. Tests may include anything.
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
GUARDED = {"heddle", "llvm-c", *COMPILER}


def find_faults(file: Path) -> list[str]:
    folder = next((name for name in MAY_USE if file.is_relative_to(name)), None)
    if folder is None:
        return []
    forbidden = GUARDED - MAY_USE[folder] - {folder}
    faults = []
    for number, line in enumerate(file.read_text("utf-8").splitlines(), start=1):
        included = re.match(r'#\s*include\s*[<"]([^/>"]+)/', line)
        if included and included[1] in {"..", *forbidden}:
            faults.append(f"{file}:{number}: {folder}/ may not use {included[1]}/")
    return faults


if __name__ == "__main__":
    found = [fault for name in sys.argv[1:] for fault in find_faults(Path(name))]
    sys.exit("\n".join(found) or None)
