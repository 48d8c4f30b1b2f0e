"""Usage: twins.py PROGRAM SCRATCH_PREFIX PTXAS:ARCHITECTURE...

Compiles a program, and its twin that has a plus for each minus, to machine code. Each map, scan and
reduction of the program must negate more operands there than that of its twin does.
"""

import re
import subprocess
import sys
from pathlib import Path

PLUSES = {r"\bsub\(": "add(", r"\b(neg|not)\(": "copy(", r"-1i32": "1i32"}
# A negated register, a product with -1, or a truth table that complements.
NEGATION = re.compile(r"-U?R\d|IMAD\S* .*, -0x1,|LOP3.LUT .*, 0x.?[13579bdf], !PT")


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def compile_twin(source: str, path: Path) -> Path:
    """With one element for each thread, no second copy of the code can supply the minus."""
    path.write_text(source)
    ptx = path.with_suffix(".ptx")
    output("heddle", "compile", path, "--set", "items_per_thread=1", "-o", ptx)
    return ptx


def count_negations(ptx: Path, ptxas: str, architecture: str) -> dict[str, int]:
    """By entry. Kernels that only copy belong to none."""
    kernels = re.findall(r"\.entry (kernel_\w+_(?:map|scan|reduce)_\d+)\(", ptx.read_text())
    cubin = ptx.with_suffix(".cubin")
    output(ptxas, f"-arch={architecture}", "--entry", ",".join(kernels), "-o", cubin, ptx)
    counts: dict[str, int] = {}
    for code in output("nvdisasm", "--print-code", cubin).split("\n.text.kernel_")[1:]:
        entry = code.partition(":")[0].rsplit("_", 2)[0]
        counts[entry] = counts.get(entry, 0) + len(NEGATION.findall(code))
    return counts


def main(program: str, scratch: str, *assemblers: str) -> int:
    source = twin = Path(program).read_text()
    for minus, plus in PLUSES.items():
        twin = re.sub(minus, plus, twin)
    with_minus = compile_twin(source, Path(f"{scratch}.minus.hed"))
    with_plus = compile_twin(twin, Path(f"{scratch}.plus.hed"))
    faults = 0
    for assembler in assemblers:
        ptxas, _, architecture = assembler.rpartition(":")
        minuses = count_negations(with_minus, ptxas, architecture)
        pluses = count_negations(with_plus, ptxas, architecture)
        for entry in re.findall(r"^entry (\w+)", source, re.MULTILINE):
            if minuses[entry] <= pluses[entry]:
                print(f"{entry} has lost its minus, with {assembler}")
                faults += 1
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
