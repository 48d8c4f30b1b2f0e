"""Reads PTX, and prints the share of fma in the innermost loop that has the most of them."""

import re
import sys

labels: dict[str, int] = {}
instructions: list[str] = []
loops: list[list[str]] = []
latest_loop_start = -1
for line in map(str.strip, sys.stdin):
    if label := re.fullmatch(r"(\$\w+):.*", line):
        labels[label[1]] = len(instructions)
    elif line.endswith(";") and not line.startswith("."):
        instructions.append(line)
        branch = re.search(r"bra\S*\s+(\$\w+)", line)
        if branch and labels.get(branch[1], -1) > latest_loop_start:
            latest_loop_start = labels[branch[1]]
            loops.append(instructions[latest_loop_start:])
fmas, length = max((sum(line.startswith("fma") for line in loop), len(loop)) for loop in loops)
print(f"{fmas} fma in {length} instructions: {100 * fmas // length}%")
