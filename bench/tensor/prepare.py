"""Compiles programs with Triton or torch.compile, with no GPU, and writes their plans.

Reads a JSON list of requests on stdin. Each has a `program`, its `arguments` and a `folder`. That
gets the plans, their PTX and an index.json, which gives the file of each variant, or says why there
are none. An argument has a `type` and a `shape`, and a scalar also a `value`.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import inductor
import recording
import torch
from plan import Array, Plan, modules_of
from programs import COMPILED, TYPES
from recording import Calls

from kernels import PROGRAMS

Request = dict[str, Any]
# Gives runs of variants, each with the seconds that it took to generate their kernels' source.
Compiler = Callable[[str, Sequence[object]], Iterator[tuple[Calls, float]]]


def with_triton(program: str, arguments: Sequence[object]) -> Iterator[tuple[Calls, float]]:
    yield PROGRAMS[program](*arguments), 0


def with_inductor(program: str, arguments: Sequence[object]) -> Iterator[tuple[Calls, float]]:
    return inductor.compile_variants(COMPILED[program], arguments)


def plans_for(compiler: Compiler, request: Request) -> Iterator[tuple[str, Plan]]:
    arguments: list[object] = []
    described: list[torch.Tensor | Array] = []
    for argument in request["arguments"]:
        name, shape = argument["type"], argument["shape"]
        tensor = torch.empty(shape, dtype=TYPES[name], device="meta")
        arguments.append(tensor if shape else argument["value"])
        described.append(tensor if shape else Array(type=name, shape=[], at=None))
    for calls, seconds in compiler(request["program"], arguments):
        while variant := recording.record_next(calls, described):
            variant[1]["compile_seconds"] += seconds
            yield variant


def write_plans(plans: Iterator[tuple[str, Plan]], folder: Path) -> dict[str, str]:
    files: dict[str, str] = {}
    written = []
    for name, plan in plans:
        if plan["steps"] in written:
            continue
        written.append(plan["steps"])
        file = f"{len(files)}.json"
        files[f"{name} ({len(written)})" if name in files else name] = file
        (folder / file).write_text(json.dumps(plan))
        for module in modules_of(plan):
            (folder / module).write_text(recording.state.compiled[module].kernel.asm["ptx"])
    return files


def serve(compiler: Compiler, request: Request) -> None:
    folder = Path(request["folder"])
    folder.mkdir(parents=True, exist_ok=True)
    index: dict[str, object] = {"variants": {}}
    try:
        index["variants"] = write_plans(plans_for(compiler, request), folder)
    except recording.NeedsLibrary as operator:
        index["library"] = str(operator)
    except Exception as error:
        # One program's failure must not cost the others their plans.
        index["failure"] = f"{type(error).__name__}: {error}"
    (folder / "index.json").write_text(json.dumps(index))


def warm_up(compiler: Compiler) -> None:
    """A first compilation also imports and sets up, which is not a program's own cost."""
    matrix = {"type": "f32", "shape": [3, 3]}
    for program, arguments in (("softmax", [matrix]), ("matmul", [matrix, matrix])):
        next(plans_for(compiler, {"program": program, "arguments": arguments}))


def main() -> None:
    compilers = {"triton": with_triton, "inductor": with_inductor}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", choices=compilers)
    parser.add_argument("--architecture", type=int, default=90)
    parser.add_argument("--tensor-cores", action="store_true")
    options = parser.parse_args()
    compiler = compilers[options.compiler]
    # Compile times must not come from an earlier run's cache.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, TORCHINDUCTOR_CACHE_DIR=cache)
        recording.install(options.architecture, options.tensor_cores)
        inductor.install(options.architecture)
        warm_up(compiler)
        for request in json.load(sys.stdin):
            serve(compiler, request)


if __name__ == "__main__":
    main()
