"""How the elements of a workload's arguments are drawn.

| In workloads.yaml  | Elements                                                              |
|--------------------|-----------------------------------------------------------------------|
| = A B ...          | These                                                                 |
| bits               | Random bits                                                           |
| normal             | Normally distributed                                                  |
| among A B ...      | Each is one of these                                                  |
| small              | Small integers, which as floats add up alike in every order           |
| range LOW HIGH     | Uniform, up to but not including HIGH, which may be `segments`        |
| ascending LOW HIGH | The same, sorted                                                      |
| zipf COUNT         | COUNT keys, of which the kth commonest has a kth of the first's share |
| invertible         | Square matrices that are odd on the diagonal and even off it          |
| levels             | A search's levels: half are 1, that of the longest segment among them |

`offsets LENGTHS` is a whole argument: it cuts `n` elements into segments.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from values import element_type, narrow, write_value
from workloads import SEGMENTS, Argument

Lengths = NDArray[np.int64]

SMALL = (-8, -5, -2, -1, 1, 2, 5, 8)
LEVELS = (-1, 0, 1, 1)
UNIFORM_LENGTHS = {"tiny": 4, "long": 1000}
LONGEST_ORDINARY = 63
MEAN_OF_POWER_LAW = 16
SHARE_NOT_EMPTY = 0.1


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
    match distribution:
        case "tiny" | "long":
            length = UNIFORM_LENGTHS[distribution]
            return up_to(total, np.full(total // length + 1, length))
        case "half":
            before, after = ordinary(total // 4, source), ordinary(total // 4, source)
            return np.concatenate([before, [total - total // 4 * 2], after])
        case "empty":
            filled = ordinary(total, source)
            positions = np.cumsum(source.geometric(SHARE_NOT_EMPTY, len(filled))) - 1
            lengths = np.zeros(positions[-1] + 1, np.int64)
            lengths[positions] = filled
            return lengths
        case "power":
            count = total // MEAN_OF_POWER_LAW
            longest = total / (math.log(count) + np.euler_gamma)
            ranked = (longest / np.arange(1, count + 1)).astype(np.int64)
            ones = np.ones(total - ranked.sum(), np.int64)
            return source.permutation(np.concatenate([ranked, ones]))
    raise ValueError(f"there are no lengths called '{distribution}'")


class Drawer:
    """Draws the arguments of one call, in order."""

    def __init__(self) -> None:
        self.source = np.random.default_rng(1)
        self.lengths: Lengths = np.zeros(0, np.int64)

    def among(self, choices: Sequence[float], count: int) -> NDArray[np.float32]:
        picks = self.source.integers(len(choices), size=count, dtype=np.uint8)
        return np.array(choices, np.float32)[picks]

    def uniform(self, argument: Argument, count: int) -> NDArray[Any]:
        low, high = (len(self.lengths) if w == "segments" else int(w) for w in argument.words)
        if "f" in argument.type:
            return low + (high - low) * self.source.random(count, np.float32)
        return self.source.integers(low, high, count, element_type(argument.type))

    def zipf(self, keys: int, count: int) -> NDArray[Any]:
        """The common keys are scattered among the others."""
        shares = 1 / np.arange(1, keys + 1)
        counts = self.source.multinomial(count, shares / shares.sum())
        return self.source.permutation(self.source.permutation(keys).repeat(counts))

    def elements(self, argument: Argument, shape: tuple[int, ...]) -> NDArray[Any]:
        count, kind = math.prod(shape), element_type(argument.type)
        drawn: NDArray[Any]
        match argument.draw:
            case "=":
                drawn = np.array(argument.words).astype(kind)
            case "bits":
                words = self.source.bit_generator.random_raw(count * kind.itemsize // 8 + 1)
                drawn = words.view(kind)[:count]
            case "normal":
                drawn = self.source.standard_normal(count, np.float32)
            case "among":
                drawn = self.among([float(word) for word in argument.words], count)
            case "small":
                drawn = self.among(SMALL, count)
            case "range":
                drawn = self.uniform(argument, count)
            case "ascending":
                drawn = np.sort(self.uniform(argument, count))
            case "zipf":
                drawn = self.zipf(int(argument.words[0]), count)
            case "invertible":
                drawn = 2 * self.among(SMALL, count).reshape(shape) + np.eye(shape[-1])
            case "levels":
                drawn = self.among(LEVELS, count)
                drawn[self.lengths.argmax()] = 1
            case _:
                raise ValueError(f"there is no draw called '{argument.draw}'")
        return drawn

    def draw(self, argument: Argument) -> NDArray[Any]:
        if argument.draw == "offsets":
            self.lengths = draw_lengths(argument.words[0], int(argument.words[1]), self.source)
            return np.cumsum(np.concatenate([[0], self.lengths]))
        shape = tuple(len(self.lengths) if size == SEGMENTS else size for size in argument.shape)
        return narrow(self.elements(argument, shape), argument.type).reshape(shape)


def write_arguments(path: Path, arguments: Sequence[Argument]) -> Path:
    drawer = Drawer()
    with path.open("wb") as file:
        for argument in arguments:
            write_value(file, argument.type, drawer.draw(argument))
    return path
