"""What many kernels need."""

from collections.abc import Iterator

import triton
import triton.language as tl
from recording import MULTIPROCESSORS
from torch import Tensor
from triton import next_power_of_2

Variants = Iterator[Tensor | tuple[Tensor, ...]]


@triton.jit
def block(number: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    return number * SIZE + tl.arange(0, SIZE)


@triton.jit
def below(indexes: tl.tensor, LIMIT: tl.constexpr, STEP: tl.constexpr) -> tl.tensor:
    """A mask that costs nothing where the steps end at the limit."""
    return tl.full(indexes.shape, True, tl.int1) if LIMIT % STEP == 0 else indexes < LIMIT


@triton.jit
def whole_rows(
    N: tl.constexpr, M: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The offsets and the mask of this program's rows."""
    rows, columns = block(tl.program_id(0), ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    return rows * M + columns, below(rows, N, ROWS) & below(columns, M, WIDTH)


def clamp(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def as_rows(xs: Tensor) -> tuple[int, int]:
    return xs.numel() // xs.shape[-1], xs.shape[-1]


def row_tiles(count: int, length: int) -> list[dict[str, int]]:
    """Ways to keep whole rows in registers, with 8 to 32 elements in a thread where they can."""
    width = next_power_of_2(length)
    # Few rows are spread over the device.
    most_rows = next_power_of_2(max(count // MULTIPROCESSORS, 1))
    tiles = []
    for threads, each in ((128, 8), (128, 16), (64, 32)):
        rows = clamp(threads * each // width, 1, most_rows)
        tile = {"ROWS": rows, "WIDTH": width, "num_warps": clamp(rows * width // each // 32, 1, 32)}
        if tile not in tiles:
            tiles.append(tile)
    return tiles
