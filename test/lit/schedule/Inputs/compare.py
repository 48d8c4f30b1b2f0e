"""compare.py PROGRAM SCRATCH SHAPE...: holds a call's cost by `explain` against its estimate."""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

program, scratch, *shapes = sys.argv[1:]
kinds = set()
for shape in shapes:
    rows, columns = map(int, shape.split("x"))
    explained = subprocess.check_output(
        ["heddle", "explain", program, f"[{rows}][{columns}]f32"],
        env=os.environ | {"PTXSIM_TIMING": "0"},
        text=True,
    )
    formula = 1000 * float(re.findall(r"the call costs ([\d.]+) us", explained)[0])
    kinds.add(re.findall(r"schedule: (.*) is cheapest", explained)[0])
    zeros = b"b\2\2 f32" + struct.pack("<2q", rows, columns) + bytes(4 * rows * columns)
    subprocess.run(
        ["heddle", "run", program, "--device=sim", "-b"],
        env=os.environ | {"PTXSIM_TIMING": "1", "PTXSIM_STATS": scratch},
        input=zeros,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    estimate = json.loads(Path(scratch).read_text())["estimated_ns"]
    assert 2 / 3 < formula / estimate < 4 / 3, (shape, formula, estimate)
assert len(kinds) == len(shapes), kinds
