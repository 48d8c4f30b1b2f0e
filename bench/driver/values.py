"""Arguments and results, in Futhark's binary format, which all three contenders speak."""

import hashlib
import importlib.util
import itertools
import math
import os
import random
import struct
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from segments import draw_lengths
from workloads import Arguments, Elements

FORMATS = {"i8": "<b", "i32": "<i", "i64": "<q", "f32": "<f", "f64": "<d"}
HEADER = struct.Struct("<cBB4s")
CHUNK = 1 << 22
# Up to this power of two, elements are made without NumPy, and so are the same on every machine.
MAX_PLAIN_POWER = 24
# The code that decides what the arguments are.
RECIPES = tuple(Path(__file__).with_name(f"{name}.py") for name in ("values", "segments", "bulk"))


def has_numpy() -> bool:
    return importlib.util.find_spec("numpy") is not None


def write_header(file: BinaryIO, type_name: str, shape: tuple[int, ...]) -> None:
    file.write(HEADER.pack(b"b", 2, len(shape), type_name.rjust(4).encode()))
    file.write(struct.pack(f"<{len(shape)}q", *shape))


def draw(elements: Elements, count: int, generator: random.Random) -> bytearray:
    """Fills one byte of every element at a time, which is fast without NumPy."""
    layout = struct.Struct(FORMATS[elements.type])
    drawn = bytearray(count * layout.size)
    choices = generator.randbytes(count)
    for lane in range(layout.size):
        if elements.among:
            encoded = [layout.pack(value)[lane] for value in elements.among]
            table = bytes(encoded[choice % len(encoded)] for choice in range(256))
        else:
            mask = (elements.below or 0) - 1 >> 8 * lane
            table = bytes(choice & mask for choice in range(256))
            choices = generator.randbytes(count)
        drawn[lane :: layout.size] = choices.translate(table)
    return drawn


def cut(distribution: str, total: int, generator: random.Random) -> tuple[memoryview, int]:
    """Gives the offsets of the segments, and the number of the longest."""
    lengths = draw_lengths(distribution, total, generator)
    offsets = array("q", itertools.accumulate(lengths, initial=0))
    return memoryview(offsets), lengths.index(max(lengths))


def load_bulk() -> ModuleType:
    if not has_numpy():
        raise OSError(f"more than 2^{MAX_PLAIN_POWER} elements need NumPy")
    return importlib.import_module("bulk")


class Writer:
    def __init__(self, file: BinaryIO, count: int) -> None:
        self.file = file
        self.generator = random.Random(1)
        is_large = count > 2**MAX_PLAIN_POWER
        self.draw = load_bulk().draw if is_large else draw
        self.cut = load_bulk().cut if is_large else cut

    def write_drawn(self, elements: Elements, shape: tuple[int, ...]) -> None:
        write_header(self.file, elements.type, shape)
        count = math.prod(shape)
        for done in range(0, count, CHUNK):
            self.file.write(self.draw(elements, min(CHUNK, count - done), self.generator))

    def write_irregular(self, arrays: tuple[Elements, ...], distribution: str, total: int) -> None:
        offsets, longest = self.cut(distribution, total, self.generator)
        count = len(offsets) - 1
        write_header(self.file, "i64", (count + 1,))
        self.file.write(offsets)
        shapes = {"element": (total,), "segment": (count,), "call": ()}
        for elements in arrays:
            below = 1 << count.bit_length() - 1 if elements.is_segment_number else elements.below
            self.write_drawn(replace(elements, below=below), shapes[elements.per])
            if elements.of_longest is not None:
                encoded = struct.pack(FORMATS[elements.type], elements.of_longest)
                self.file.seek((longest - count) * len(encoded), os.SEEK_END)
                self.file.write(encoded)
                self.file.seek(0, os.SEEK_END)


def write_arguments(path: Path, arguments: Arguments) -> None:
    with path.open("wb") as file:
        writer = Writer(file, math.prod(arguments.shape))
        if arguments.lengths:
            writer.write_irregular(arguments.arrays, arguments.lengths, arguments.shape[0])
            return
        if arguments.bins is not None:
            write_header(file, "i64", ())
            file.write(struct.pack("<q", arguments.bins))
        for elements in arguments.arrays:
            writer.write_drawn(elements, arguments.shape)


def find_values(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Gives each value's header and size. The caller reads its elements, or seeks past them."""
    while mark := file.read(1):
        # Futhark ends each value with a line break.
        if mark.isspace():
            continue
        header = mark + file.read(HEADER.size - 1)
        _, _, rank, type_name = HEADER.unpack(header)
        sizes = file.read(8 * rank)
        count = math.prod(struct.unpack(f"<{rank}q", sizes))
        yield (
            header + sizes,
            count * (1 if type_name == b"bool" else int(type_name.strip()[1:]) // 8),
        )


def element_bytes(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        for _, size in find_values(file):
            file.seek(size, os.SEEK_CUR)
            total += size
    return total


def digest(path: Path) -> str:
    state = hashlib.sha256()
    with path.open("rb") as file:
        for header, size in find_values(file):
            state.update(header)
            for done in range(0, size, CHUNK):
                state.update(file.read(min(CHUNK, size - done)))
    return state.hexdigest()


def are_close(first: Path, second: Path, tolerance: float) -> bool:
    """Each file holds one array of f32."""
    with first.open("rb") as ours, second.open("rb") as theirs:
        header, size = next(find_values(ours))
        if next(find_values(theirs), None) != (header, size):
            return False
    return bool(load_bulk().are_close(first, second, len(header), size // 4, tolerance))
