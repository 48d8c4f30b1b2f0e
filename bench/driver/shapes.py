"""What dynamic shapes cost, counted on the simulator, for docs/using/dynamic-shapes.md."""

import json
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from device import Bench
from draws import write_arguments
from measures import Measure
from process import run, say
from report import table
from values import are_close, digest, element_bytes
from with_heddle import own_program
from workloads import BENCH, Argument, Workload

DYNAMIC = BENCH.parent / "examples/dynamic.hed"
SHAPES = BENCH / "heddle/shapes.hed"
FLOATS, DOUBLES, INTEGERS = "f32", "f64", "i32"
COUNTERS = ("read_bytes", "write_bytes", "warp_instructions", "span_instructions", "launches")
SQUARE = (2048, 2048)


@dataclass(frozen=True)
class Call:
    """Its arguments are arrays, given by their shapes, and i64 scalars."""

    program: Path
    entry: str
    type: str
    arguments: list[tuple[int, ...] | int]

    def __str__(self) -> str:
        words = [
            "".join(f"[{size}]" for size in argument)
            if isinstance(argument, tuple)
            else str(argument)
            for argument in self.arguments
        ]
        return f"`{self.entry} {' '.join(words)}`"

    def write_arguments(self, path: Path) -> Path:
        draw = "bits" if self.type == INTEGERS else "small"
        arguments = [
            Argument(self.type, argument, draw, ())
            if isinstance(argument, tuple)
            else Argument("i64", (), "=", (str(argument),))
            for argument in self.arguments
        ]
        return write_arguments(path, arguments)


BROADCASTS = [
    Call(SHAPES, "bias_add_by_hand", FLOATS, [SQUARE, (1, 2048)]),
    Call(DYNAMIC, "bias_add", FLOATS, [SQUARE, (1, 2048)]),
]
SUMS = [
    Call(SHAPES, "pad_sum", FLOATS, [SQUARE, 3]),
    Call(SHAPES, "slice_sum", FLOATS, [SQUARE, 3]),
    Call(SHAPES, "concat_sum", FLOATS, [(2048, 1027), (2048, 1021)]),
    Call(SHAPES, "reshape_sum", FLOATS, [SQUARE, 512]),
]
ORDERINGS = [
    Call(SHAPES, "largest", INTEGERS, [(32768, 32), 1]),
    Call(SHAPES, "largest", INTEGERS, [(32768, 32), 4]),
    Call(SHAPES, "largest", INTEGERS, [(1024, 1000), 10]),
    Call(SHAPES, "largest", INTEGERS, [(1, 2**22), 10]),
    Call(SHAPES, "largest", INTEGERS, [(1, 2**22), 500]),
    Call(SHAPES, "largest", INTEGERS, [(1, 2**22), 50000]),
    Call(SHAPES, "sorted", INTEGERS, [(32768, 32)]),
    Call(SHAPES, "sorted", INTEGERS, [(1024, 1000)]),
    Call(SHAPES, "sorted", INTEGERS, [(1, 2**20)]),
]
REPEATED = [
    Call(DYNAMIC, "bias_add", FLOATS, [(8, 8), (1, 8)]),
    Call(DYNAMIC, "group_sums", INTEGERS, [(4, 5, 6), 10]),
    Call(DYNAMIC, "pad_then_slice", INTEGERS, [(9,), 2, 3, 1, 12]),
    Call(DYNAMIC, "stack", INTEGERS, [(4, 8), (1, 8), 3]),
    Call(DYNAMIC, "best", FLOATS, [(4, 8), 3]),
    Call(DYNAMIC, "moments", DOUBLES, [(4, 8)]),
]


def count(bench: Bench, words: list[object], arguments: Path, specialize: str) -> Measure:
    results, stats = bench.results, bench.scratch / "stats.json"
    command = [bench.build / "bin/heddle", "run", *words, "--device=sim", "--binary"]
    run([*command, f"--specialize={specialize}"], {"PTXSIM_STATS": str(stats)}, arguments, results)
    measure = Measure(digest(results), element_bytes(arguments), element_bytes(results))
    counts = json.loads(stats.read_text())
    for counter in COUNTERS:
        setattr(measure, counter, counts[counter])
    return measure


def count_both(
    bench: Bench, words: list[object], arguments: Path, tolerance: float = 0
) -> tuple[Measure, Measure]:
    """Gives the counts of the variant, and of the generic code."""
    variant = count(bench, words, arguments, "on")
    first = bench.results.replace(bench.scratch / "results of the variant")
    generic = count(bench, words, arguments, "off")
    if not are_close(bench.results, first, tolerance, Workload.quantile):
        raise ChildProcessError(f"the variant and the generic code disagree on {words[0]}")
    return variant, generic


def kernel_table(bench: Bench) -> str:
    lines = []
    for call in [*BROADCASTS, *SUMS, *ORDERINGS]:
        say(str(call))
        arguments = call.write_arguments(bench.scratch / "arguments")
        variant, generic = count_both(bench, [call.program, "-e", call.entry], arguments)
        elements = variant.argument_bytes / 4
        lines.append(
            [
                str(call),
                f"{variant.bytes / variant.floor:.2f}",
                f"{variant.warp_instructions / elements:.3f}",
                f"{generic.warp_instructions / elements:.3f}",
                str(variant.launches),
                str(variant.span_instructions),
            ]
        )
    header = ["Call", "Bytes over the floor", "Instructions", "Generic", "Launches", "Span"]
    return table(header, lines)


def generic_table(bench: Bench, workloads: list[Workload]) -> str:
    lines = []
    for workload in workloads:
        say(workload.name)
        words: list[object] = [own_program(workload), "-e", workload.entry, *workload.options]
        variant, generic = count_both(bench, words, bench.arguments(workload), workload.tolerance)
        # A workload may consist of copies alone.
        if issued := variant.warp_instructions:
            lines.append([workload.name, f"{generic.warp_instructions / issued:.3f}"])
    return table(["Workload", "Generic code's instructions over the variant's"], lines)


def read_profile(text: str) -> tuple[int, Counter[str]]:
    """Gives the instructions outside the driver, and the calls into it, from callgrind's dump."""
    outside = int(re.findall(r"^summary: (\d+)", text, re.MULTILINE)[0])
    calls: Counter[str] = Counter()
    for caller in text.split("\nob=")[1:]:
        if "libptxsim" in caller.partition("\n")[0]:
            continue
        into_driver = r"^cob=.*libptxsim.*\n(?:cf[il]=.*\n)?cfn=(.*)\ncalls=(\d+) .*\n\S+ (\d+)"
        for name, times, instructions in re.findall(into_driver, caller, re.MULTILINE):
            calls[name] += int(times)
            outside -= int(instructions)
    return outside, calls


def profile_warm_call(bench: Bench, call: Call) -> tuple[int, Counter[str]]:
    """`heddle bench` keeps its arguments on the device, and calls the entry again and again."""
    arguments = call.write_arguments(bench.scratch / "arguments")
    command = [bench.build / "bin/heddle", "bench", call.program, "-e", call.entry, "--device=sim"]
    # With estimates it would make only two calls.
    variables = {"XDG_CACHE_HOME": str(bench.scratch), "PTXSIM_TIMING": "0"}
    # Under valgrind, compiling takes long.
    run(command, variables, arguments)
    output = bench.scratch / f"{call.entry}.profile"
    options = ["--zero-before=heddle_call", "--dump-after=heddle_call", "--compress-strings=no"]
    valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={output}", *options]
    run([*valgrind, *command], variables, arguments)
    # The first calls load the code, and the last time each kernel.
    dumps = sorted(bench.scratch.glob(f"{output.name}.*"), key=lambda dump: int(dump.suffix[1:]))
    return read_profile(dumps[len(dumps) // 2].read_text())


def host_table(bench: Bench) -> str:
    if not shutil.which("valgrind"):
        return "Host instructions were not counted, since valgrind is not on PATH."
    lines = []
    for call in REPEATED:
        say(str(call))
        instructions, calls = profile_warm_call(bench, call)
        lines.append([str(call), ", ".join(sorted(calls)), str(instructions)])
    return table(["Call", "Driver functions called", "Host instructions"], lines, 2)


def write_shapes_report(bench: Bench, workloads: list[Workload]) -> str:
    tables = [kernel_table(bench), generic_table(bench, workloads), host_table(bench)]
    return "\n\n".join(tables)
