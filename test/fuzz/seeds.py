"""Usage: seeds.py HEDDLE OUT. Writes seeds into OUT/TARGET, from the project's own files."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
MAX_SEED_BYTES = 3000
CHECKSUM_BYTES = 16
SCALARS = (
    "bool",
    "i8",
    "i16",
    "i32",
    "i64",
    "u8",
    "u16",
    "u32",
    "u64",
    "f16",
    "bf16",
    "f32",
    "f64",
)


def output_of(*command: object) -> bytes:
    return subprocess.run([*map(str, command)], capture_output=True, check=False).stdout


def programs() -> Iterator[bytes]:
    """Single entries, without the comments, which would take most of the mutations."""
    for file in [PROJECT / "docs/using/ir.md", *PROJECT.glob("[et]*/**/*.hed")]:
        text = re.sub(rb" *//.*\n", b"", file.read_bytes())
        yield from re.findall(rb"^entry .*?^}\n", text, re.MULTILINE | re.DOTALL)


def futhark_programs() -> Iterator[bytes]:
    for file in PROJECT.glob("test/lit/**/*.fut_soacs"):
        text = re.sub(rb"(?m)^ *(--.*\n)?", b"", file.read_bytes())
        yield text
        for entry in re.split(rb"(?m)^(?=entry\(|fun )", text)[1:]:
            yield b"types {\n}\n" + entry


def values(heddle: Path, scratch: Path, suffix: str) -> Iterator[bytes]:
    program, result = scratch / "same.hed", scratch / f"result{suffix}"
    for (number, scalar), rank in itertools.product(enumerate(SCALARS), range(4)):
        element = "true" if scalar == "bool" else "2.5e1" if "f" in scalar else "0x17"
        text = element if rank == 0 else f"{'[' * rank}{element}, {element}{']' * rank}"
        kind = "[?]" * rank + scalar
        program.write_text(f"entry main(x: {kind}) -> {kind} {{ yield x }}")
        for flags in ([], ["-b"]) if suffix != ".npy" else ([],):
            output_of(heddle, "run", program, "--device=interp", text, "-o", result, *flags)
            yield bytes([number, rank]) + result.read_bytes()
        if suffix != ".npy":
            yield bytes([number, rank]) + f"-- note\nempty({'[0]' * rank}{scalar})".encode()


def yaml_files() -> Iterator[bytes]:
    for file in [*PROJECT.glob("examples/*.yaml"), *PROJECT.glob("test/**/*.yaml")]:
        yield file.read_bytes()
    for page in PROJECT.glob("docs/**/*.md"):
        yield from re.findall(rb"```yaml\n(.*?)```", page.read_bytes(), re.DOTALL)
    yield b"- {entry: pad_then_slice, arguments: [[9], -2, 3, 0.5, true]}\n"


def saved_programs(heddle: Path, scratch: Path) -> Iterator[bytes]:
    os.environ["XDG_CACHE_HOME"] = str(scratch)
    for name, argument in (("prefix_sum", "[1]"), ("collatz", "[3]")):
        output_of(heddle, "run", PROJECT / f"examples/{name}.hed", "--device=sim", argument)
    for file in scratch.glob("heddle/*.heddle"):
        yield file.read_bytes()[CHECKSUM_BYTES:-CHECKSUM_BYTES]


def ptx_modules(heddle: Path) -> Iterator[bytes]:
    """Each kernel is cut into pieces, which keep its declarations."""
    for file in [*PROJECT.glob("examples/*.hed"), *PROJECT.glob("test/lit/backend/*.hed")]:
        head, *kernels = re.split(rb"(?=\.visible \.entry)", output_of(heddle, "compile", file))
        for kernel in kernels[:3]:
            lines = kernel.splitlines(keepends=True)
            yield head + kernel
            start = next((i for i, line in enumerate(lines) if b"ld.param" in line), 0)
            body = [line for line in lines[start:-2] if b"bra" not in line]
            for first in range(0, len(body), 400):
                yield b"".join([head, *lines[:start], *body[first : first + 30], b"}\n"])


def main(heddle: Path, out: Path) -> None:
    scratch = out / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    seeds = {
        "hed": programs(),
        "compiler": programs(),
        "futhark": futhark_programs(),
        "values": values(heddle, scratch, ".value"),
        "npy": values(heddle, scratch, ".npy"),
        "yaml": yaml_files(),
        "saved": saved_programs(heddle, scratch),
        "ptx": ptx_modules(heddle),
    }
    for target, texts in seeds.items():
        (out / target).mkdir(exist_ok=True)
        for number, text in enumerate(texts):
            if len(text) <= MAX_SEED_BYTES or target == "saved":
                (out / target / f"seed-{number}").write_bytes(text)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
