"""Arguments and results, in Futhark's binary format."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

HEADER = struct.Struct("<cBB4s")


@dataclass(frozen=True)
class Value:
    type: str
    shape: tuple[int, ...]
    elements: bytes


def size_in_bytes(type_name: str, shape: Sequence[int]) -> int:
    return math.prod(shape) * int(type_name.lstrip("biuf")) // 8


def read_exactly(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) != size:
        raise ValueError("the input ends too soon")
    return data


def read_values(file: BinaryIO) -> Iterator[Value]:
    while mark := file.read(1):
        if mark != b"b":
            raise ValueError("the input is not in Futhark's binary format")
        _, _, rank, padded = HEADER.unpack(mark + read_exactly(file, HEADER.size - 1))
        name = padded.decode().strip()
        shape = struct.unpack(f"<{rank}q", read_exactly(file, 8 * rank))
        yield Value(name, shape, read_exactly(file, size_in_bytes(name, shape)))


def write_value(file: BinaryIO, value: Value) -> None:
    file.write(HEADER.pack(b"b", 2, len(value.shape), value.type.rjust(4).encode()))
    file.write(struct.pack(f"<{len(value.shape)}q", *value.shape))
    file.write(value.elements)
