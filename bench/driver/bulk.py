"""What plain Python would take minutes to do at a GPU's sizes, done with NumPy.

`draw` and `cut` give what their namesakes in values.py do, though from other random numbers.
"""

import math
import random
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from segments import EULER_GAMMA, LONGEST_ORDINARY, MEAN_OF_POWER_LAW, SHARE_NOT_EMPTY, UNIFORM
from workloads import Elements

Lengths = NDArray[np.int64]
TYPES = {"i8": "<i1", "i32": "<i4", "i64": "<i8", "f32": "<f4", "f64": "<f8"}
CHUNK = 1 << 22


def seeded(generator: random.Random) -> np.random.Generator:
    return np.random.default_rng(generator.getrandbits(64))


def draw(elements: Elements, count: int, generator: random.Random) -> bytes:
    kind = np.dtype(TYPES[elements.type])
    size = 1 if elements.among else kind.itemsize
    bits = seeded(generator).bit_generator.random_raw(count * size // 8 + 1).view(np.uint8)
    if elements.among:
        return np.resize(np.array(elements.among, kind), 256).take(bits[:count]).tobytes()
    drawn = bits[: count * size].view(kind)
    return (drawn & (elements.below - 1) if elements.below else drawn).tobytes()


def up_to(total: int, lengths: Lengths) -> Lengths:
    """The last length is cut short, so that they add up to the total."""
    ends = np.cumsum(lengths)
    last = int(np.searchsorted(ends, total))
    lengths[last] -= ends[last] - total
    return lengths[: last + 1]


def ordinary(total: int, source: np.random.Generator) -> Lengths:
    """Their mean is 32, so these are more than enough."""
    return up_to(total, source.integers(1, LONGEST_ORDINARY + 1, total // 30 + 1000))


def draw_lengths(distribution: str, total: int, source: np.random.Generator) -> Lengths:
    if length := UNIFORM.get(distribution):
        return up_to(total, np.full(total // length + 1, length))
    if distribution == "half":
        before, after = ordinary(total // 4, source), ordinary(total // 4, source)
        return np.concatenate([before, [total - total // 4 * 2], after])
    if distribution == "empty":
        filled = ordinary(total, source)
        positions = np.cumsum(source.geometric(SHARE_NOT_EMPTY, len(filled))) - 1
        lengths = np.zeros(positions[-1] + 1, np.int64)
        lengths[positions] = filled
        return lengths
    count = total // MEAN_OF_POWER_LAW
    longest = total / (math.log(count) + EULER_GAMMA)
    ranked = (longest / np.arange(1, count + 1)).astype(np.int64)
    return source.permutation(np.concatenate([ranked, np.ones(total - ranked.sum(), np.int64)]))


def cut(distribution: str, total: int, generator: random.Random) -> tuple[memoryview, int]:
    lengths = draw_lengths(distribution, total, seeded(generator))
    return np.cumsum(np.concatenate([[0], lengths])).data, int(lengths.argmax())


def are_close(first: Path, second: Path, start: int, count: int, tolerance: float) -> bool:
    """Whether each of `count` f32, from byte `start`, differs by at most this share of itself."""
    ours, theirs = (np.memmap(path, "<f4", "r", start, count) for path in (first, second))
    return all(
        np.allclose(ours[at : at + CHUNK], theirs[at : at + CHUNK], rtol=tolerance, atol=0)
        for at in range(0, count, CHUNK)
    )
