"""Arguments and results, in Futhark's binary format, which all contenders speak."""

import hashlib
import math
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

HEADER = struct.Struct("<cBB4s")
CHUNK = 1 << 22
SAMPLE = 1 << 20


@dataclass(frozen=True)
class Value:
    type: str
    shape: tuple[int, ...]
    elements: NDArray[Any]  # Flat, and mapped from the file.


def element_type(name: str) -> np.dtype[Any]:
    """NumPy lacks bf16, so its bits are kept."""
    if name in ("bf16", "bool"):
        return np.dtype("<u2" if name == "bf16" else "u1")
    return np.dtype(f"<{name[0]}{int(name[1:]) // 8}")


def narrow(elements: NDArray[Any], type_name: str) -> NDArray[Any]:
    if type_name == "bf16":
        elements = elements.astype(np.float32).view(np.uint32) >> 16
    return elements.astype(element_type(type_name), copy=False)


def widen(elements: NDArray[Any], type_name: str) -> NDArray[Any]:
    if type_name == "bf16":
        return (elements.astype(np.uint32) << 16).view(np.float32)
    return elements.astype(np.promote_types(elements.dtype, np.float32), copy=False)


def write_value(file: BinaryIO, type_name: str, elements: NDArray[Any]) -> None:
    file.write(HEADER.pack(b"b", 2, elements.ndim, type_name.rjust(4).encode()))
    file.write(struct.pack(f"<{elements.ndim}q", *elements.shape))
    file.write(elements.reshape(-1).data)


def read_values(path: Path) -> Iterator[Value]:
    """Raises ChildProcessError if the file is malformed, since a contender wrote it."""
    with path.open("rb") as file:
        while mark := file.read(1):
            # Futhark ends each value with a line break.
            if mark.isspace():
                continue
            try:
                _, _, rank, padded_name = HEADER.unpack(mark + file.read(HEADER.size - 1))
                shape = struct.unpack(f"<{rank}q", file.read(8 * rank))
                name = padded_name.decode().strip()
                whole = np.memmap(path, np.uint8, "r")
                elements = np.frombuffer(whole, element_type(name), math.prod(shape), file.tell())
            except (struct.error, ValueError, TypeError, IndexError, OverflowError) as error:
                raise ChildProcessError(f"its results are not binary values: {error}") from error
            file.seek(elements.nbytes, os.SEEK_CUR)
            yield Value(name, shape, elements)


def element_bytes(path: Path) -> int:
    return sum(value.elements.nbytes for value in read_values(path))


def digest(path: Path) -> str:
    state = hashlib.sha256()
    for value in read_values(path):
        state.update(repr((value.type, value.shape)).encode())
        state.update(value.elements.data)
    return state.hexdigest()


def typical_magnitude(value: Value, quantile: float) -> float:
    """Of the finite elements that are not 0. An odd stride meets every column."""
    sample = np.abs(widen(value.elements[:: len(value.elements) // SAMPLE | 1], value.type))
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.quantile(sample, quantile)) if len(sample) else 0


def is_close(ours: Value, theirs: Value, tolerance: float, quantile: float) -> bool:
    if (ours.type, ours.shape) != (theirs.type, theirs.shape):
        return False
    if "f" not in ours.type:
        return np.array_equal(ours.elements, theirs.elements)
    slack = tolerance * typical_magnitude(theirs, quantile)
    for at in range(0, len(ours.elements), CHUNK):
        one, other = (widen(each.elements[at : at + CHUNK], each.type) for each in (ours, theirs))
        if not np.allclose(one, other, rtol=tolerance, atol=slack, equal_nan=True):
            return False
    return True


def are_close(first: Path, second: Path, tolerance: float, quantile: float) -> bool:
    """Integers must be equal. A float may differ by a share of itself and of a typical element.

    The latter allows for sums that cancel. It is at this quantile of its array's magnitudes.
    """
    ours, theirs = list(read_values(first)), list(read_values(second))
    return len(ours) == len(theirs) and all(
        is_close(one, other, tolerance, quantile) for one, other in zip(ours, theirs, strict=True)
    )
