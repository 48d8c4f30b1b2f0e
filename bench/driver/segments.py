"""The lengths of the segments that an irregular workload cuts its elements into."""

import itertools
import math
import random
from array import array
from collections.abc import Callable, Iterable, Iterator

Distribution = Callable[[int, random.Random], Iterable[int]]

LONGEST_ORDINARY = 63
MEAN_OF_POWER_LAW = 16
EULER_GAMMA = 0.5772
SHARE_NOT_EMPTY = 0.1
UNIFORM = {"tiny": 4, "long": 1000}


def ordinary(generator: random.Random) -> Iterator[int]:
    while True:
        yield generator.randint(1, LONGEST_ORDINARY)


def power_law(total: int, generator: random.Random) -> Iterable[int]:
    """Zipf's law: the segment of rank k has a kth of the elements of the longest."""
    count = total // MEAN_OF_POWER_LAW
    longest = total / (math.log(count) + EULER_GAMMA)
    lengths = [int(longest / rank) for rank in range(1, count + 1)]
    lengths += [1] * (total - sum(lengths))
    generator.shuffle(lengths)
    return lengths


def mostly_empty(_: int, generator: random.Random) -> Iterable[int]:
    return (length if generator.random() < SHARE_NOT_EMPTY else 0 for length in ordinary(generator))


def one_half(total: int, generator: random.Random) -> Iterable[int]:
    before = up_to(total // 4, ordinary(generator))
    return itertools.chain(before, [total // 2], ordinary(generator))


DISTRIBUTIONS: dict[str, Distribution] = {
    "tiny": lambda *_: itertools.repeat(UNIFORM["tiny"]),
    "long": lambda *_: itertools.repeat(UNIFORM["long"]),
    "power": power_law,
    "empty": mostly_empty,
    "half": one_half,
}


def up_to(total: int, lengths: Iterable[int]) -> Iterator[int]:
    """The last length is cut short, so that they add up to the total."""
    for length in lengths:
        yield min(length, total)
        total -= length
        if total <= 0:
            return


def draw_lengths(distribution: str, total: int, generator: random.Random) -> "array[int]":
    return array("q", up_to(total, DISTRIBUTIONS[distribution](total, generator)))
