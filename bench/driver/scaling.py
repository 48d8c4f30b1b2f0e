"""How compile time and memory grow with a program. docs/using/limits.md has the results."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from device import Bench
from process import say
from report import table

SIZES = (1_000, 10_000, 100_000)
STATEMENTS_IN_KERNEL = 20
STATEMENTS_IN_FILTER = 100


def chain(count: int, first: int = 1) -> str:
    """Statements that turn x into another x, each from the last, which no rule can fold."""
    ops = itertools.cycle(["add(x, {}i32)", "mul(x, x)", "xor(x, {}i32)"])
    return "".join(f"x = {next(ops).format(first + i)}\n" for i in range(count))


def on_arrays(body: str) -> str:
    return f"entry main(xs: [n]i32) -> [n]i32 {{\n{body}yield xs\n}}\n"


def scalars(count: int) -> str:
    return f"entry main(x: i32) -> i32 {{\n{chain(count)}yield x\n}}\n"


def one_body(count: int) -> str:
    return on_arrays(f"xs = map(xs) |x| {{\n{chain(count)}yield x }}\n")


def maps(count: int) -> str:
    each = "xs = map(xs) |x| {{ yield add(mul(x, x), {}i32) }}\n"
    return on_arrays("".join(each.format(i) for i in range(count // 3)))


def kernels(count: int) -> str:
    """Each map reads two distant results of the last, so that they cannot be fused.

    Their literals differ, so that no two share a kernel.
    """
    each = "xs = map(xs) |x| {{\nx = add(xs[mod(cast(x; to: i64), n)], x)\n{}yield x }}\n"
    firsts = range(1, count, STATEMENTS_IN_KERNEL)
    return on_arrays("".join(each.format(chain(STATEMENTS_IN_KERNEL - 5, i)) for i in firsts))


def branches(count: int) -> str:
    each = "x = if(lt(x, {0}i32)) {{ yield div({0}i32, x) }} else {{ yield sub(x, 7i32) }}\n"
    body = "".join(each.format(i) for i in range(count // 4))
    return f"entry main(x: i32) -> i32 {{\n{body}yield x\n}}\n"


def updates(count: int) -> str:
    each = "xs = update(xs; at: {0}; value: {0}i32)\n"
    return on_arrays("".join(each.format(i) for i in range(count)))


def choices(count: int) -> str:
    """Each result may be in the memory of any array before it."""
    each = "xs = if(lt(n, {0})) {{ yield update(xs; at: 0; value: {0}i32) }} else {{ yield xs }}\n"
    return on_arrays("".join(each.format(i) for i in range(count // 3)))


def filters(count: int) -> str:
    each = (
        "count = size(xs; axis: 0)\n"
        "kept = map(xs) |x| {{\n{}yield cast(lt(x, 7i32); to: i64) }}\n"
        "ranks = scan(kept; init: 0) |a, b| {{ yield add(a, b) }}\n"
        "total = if(eq(count, 0)) {{ yield 0 }} else {{ yield ranks[sub(count, 1)] }}\n"
        "slots = map(kept, ranks) |k, rank| {{ yield select(eq(k, 1), sub(rank, 1), -1) }}\n"
        "xs = scatter(full(0i32; shape: total); at: slots; values: xs)\n"
    )
    firsts = range(1, count, STATEMENTS_IN_FILTER)
    body = "".join(each.format(chain(STATEMENTS_IN_FILTER - 17, i)) for i in firsts)
    return f"entry main(xs: [n]i32) -> [?]i32 {{\n{body}yield xs\n}}\n"


def functions(count: int) -> str:
    each = "fn step{}(x: i32) -> i32 {{\n{}yield x\n}}\n"
    calls = "".join(f"x = step{i}(x)\n" for i in range(count // 10))
    definitions = "".join(each.format(i, chain(9)) for i in range(count // 10))
    return f"{definitions}entry main(x: i32) -> i32 {{\n{calls}yield x\n}}\n"


def literal(count: int) -> str:
    elements = ",\n".join(f"{i * i % 1009}i32" for i in range(count))
    return on_arrays(f"table = array({elements})\nxs = map(xs) |x| {{ yield table[x] }}\n")


def computed(count: int) -> str:
    elements = ",\n".join(f"add(x, {i}i32)" for i in range(count // 2))
    return on_arrays(f"xs = map(xs) |x| {{\ntable = array({elements})\nyield table[x] }}\n")


def cases(count: int) -> str:
    labels = ", ".join(f"{i * 3}i32" for i in range(count // 4))
    arms = "".join(f"{{ yield mul(x, {i}i32) }}\n" for i in range(count // 4))
    return on_arrays(
        f"xs = map(xs) |x| {{ yield match(x; cases: {labels})\n{arms}else {{ yield x }} }}\n"
    )


@dataclass(frozen=True)
class Family:
    name: str
    write: Callable[[int], str]


WRITERS = (
    scalars,
    one_body,
    maps,
    kernels,
    filters,
    branches,
    updates,
    choices,
    functions,
    literal,
    computed,
    cases,
)
FAMILIES = [Family(write.__name__.replace("_", "-"), write) for write in WRITERS]


def compile_one(bench: Bench, family: Family, size: int) -> tuple[float, float]:
    """Gives the processor's seconds and the peak megabytes."""
    say(f"{family.name}, {size:,} statements")
    source = bench.scratch / "program.hed"
    source.write_text(family.write(size))
    heddle = str(bench.build / "bin/heddle")
    command = [heddle, "compile", str(source), "--emit=lib", "-o", str(source.with_suffix(""))]
    _, status, usage = os.wait4(os.posix_spawn(heddle, command, os.environ), 0)
    if status != 0:
        raise ChildProcessError(f"heddle failed on {family.name}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def describe(figures: Sequence[float], digits: int) -> list[str]:
    growth = max(large / small for small, large in itertools.pairwise(figures))
    return [" / ".join(f"{figure:,.{digits}f}" for figure in figures), f"{growth:.1f}"]


def write_scaling_report(bench: Bench, families: list[Family]) -> str:
    lines = []
    for family in families:
        runs = [compile_one(bench, family, size) for size in SIZES]
        seconds, megabytes = zip(*runs, strict=True)
        lines.append([family.name, *describe(seconds, 2), *describe(megabytes, 0)])
    return table(["Program", "Seconds", "Most growth", "Peak MB", "Most growth"], lines) + "\n"
