"""Matrix products and convolutions. Those of f32 use no tensor cores, which would round them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from recording import MULTIPROCESSORS, has_tensor_cores
from torch import Tensor
from triton import cdiv, next_power_of_2

from kernels.common import Variants, below, block, clamp, row_tiles
from kernels.normalisations import centre_whole_rows
from kernels.reductions import add_parts


class Tile(NamedTuple):
    ROWS: int
    WIDTH: int
    DEPTH: int
    num_warps: int
    num_stages: int = 3


# From large to small. A thread of the first holds 8 x 8 results.
FMA_TILES = (
    Tile(128, 128, 16, 8),
    Tile(64, 128, 32, 8),
    Tile(64, 64, 32, 4),
    Tile(32, 64, 32, 4),
    Tile(32, 32, 32, 4),
    Tile(16, 32, 32, 4),
    Tile(16, 16, 64, 4, 4),
)
TENSOR_CORE_TILES = (Tile(128, 128, 64, 8), Tile(64, 128, 64, 4, 4), Tile(64, 64, 64, 4, 4))


def tiles_for(xs: Tensor, n: int, m: int, batch: int = 1) -> tuple[Tile, ...]:
    """The largest that nearly fills the device with an n x m result, and the next smaller."""
    if xs.element_size() == 2 and has_tensor_cores():
        return TENSOR_CORE_TILES
    fitting = tuple(tile for tile in FMA_TILES if max(next_power_of_2(n), 16) >= tile.ROWS)
    for i, tile in enumerate(fitting):
        if batch * cdiv(n, tile.ROWS) * cdiv(m, tile.WIDTH) >= 0.9 * MULTIPROCESSORS:
            return fitting[i : i + 2]
    return fitting[-2:]


@triton.jit
def add_product(
    totals: tl.tensor, lefts: tl.tensor, rights: tl.tensor, is_row: tl.tensor, is_column: tl.tensor,
    LEFT_STEP: tl.constexpr, RIGHT_STEP: tl.constexpr, K: tl.constexpr, DEPTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """`lefts` points to the start of each row, and `rights` to that of each column."""
    ks = tl.arange(0, DEPTH)
    lefts = lefts[:, None] + ks[None, :] * LEFT_STEP
    rights = rights[None, :] + ks[:, None] * RIGHT_STEP
    for start in range(0, K, DEPTH):
        is_term = below(start + ks, K, DEPTH)
        left = tl.load(lefts, is_row[:, None] & is_term[None, :], 0)
        right = tl.load(rights, is_term[:, None] & is_column[None, :], 0)
        totals = tl.dot(left, right, totals, input_precision="ieee")
        lefts += DEPTH * LEFT_STEP
        rights += DEPTH * RIGHT_STEP
    return totals


@triton.jit
def product_tile(
    xs: tl.tensor, ys: tl.tensor, bias: tl.tensor, out: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, M: tl.constexpr, XS: tl.constexpr, YS: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """XS and YS are strides. With a bias, it adds that and clips at 0."""
    rows, columns = block(tl.program_id(0), ROWS), block(tl.program_id(1), WIDTH)
    is_row, is_column = below(rows, N, ROWS), below(columns, M, WIDTH)
    batch = tl.program_id(2)
    lefts, rights = xs + batch * XS[0] + rows * XS[1], ys + batch * YS[0] + columns * YS[2]
    totals = tl.zeros([ROWS, WIDTH], tl.float32)
    totals = add_product(totals, lefts, rights, is_row, is_column, XS[2], YS[1], K, DEPTH)
    if bias is not None:
        totals = tl.maximum(totals + tl.load(bias + columns, is_column).to(tl.float32)[None, :], 0)
    at = (batch * N + rows[:, None]) * M + columns[None, :]
    tl.store(out + at, totals, is_row[:, None] & is_column[None, :])


def multiply_batch(xs: Tensor, ys: Tensor, tile: Tile, bias: Tensor | None = None) -> Tensor:
    (batch, n, k), m = xs.shape, ys.shape[2]
    out = xs.new_empty(batch, n, m)
    launch = product_tile[cdiv(n, tile.ROWS), cdiv(m, tile.WIDTH), batch]
    launch(xs, ys, bias, out, n, k, m, xs.stride(), ys.stride(), **tile._asdict())
    return out


def multiply(xs: Tensor, ys: Tensor, tile: Tile, parts: int = 1) -> Tensor:
    """The parts of a long sum are a batch of products, which a second launch adds up."""
    lefts = xs.unflatten(1, (parts, -1)).transpose(0, 1)
    return add_parts(multiply_batch(lefts, ys.unflatten(0, (parts, -1)), tile))


@triton.jit
def vector_times_tile(
    xs: tl.tensor, ys: tl.tensor, out: tl.tensor, K: tl.constexpr, M: tl.constexpr,
    YS: tl.constexpr, STEPS: tl.constexpr, DEPTH: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    columns = block(tl.program_id(0), WIDTH)
    is_column = below(columns, M, WIDTH)
    totals = tl.zeros([DEPTH, WIDTH], tl.float32)
    for step in tl.range(STEPS, loop_unroll_factor=min(STEPS, 4)):
        ks = block(tl.program_id(1) * STEPS + step, DEPTH)[:, None]
        is_term = below(ks, K, STEPS * DEPTH)
        y = tl.load(ys + ks * YS[0] + columns[None, :] * YS[1], is_term & is_column[None, :], 0)
        totals += tl.load(xs + ks, is_term, 0) * y
    tl.store(out + tl.program_id(1) * M + columns, tl.sum(totals, 0), is_column)


def vector_times(xs: Tensor, ys: Tensor) -> Variants:
    k, m = ys.shape
    for width, parts in ((16, 1), (32, 1), (128, cdiv(4 * MULTIPROCESSORS * 128, m))):
        depth = 4096 // width
        steps = cdiv(k, parts * depth)
        out = xs.new_empty(cdiv(k, steps * depth), 1, m)
        settings = {"STEPS": steps, "DEPTH": depth, "WIDTH": width, "num_warps": 8}
        vector_times_tile[cdiv(m, width), len(out)](xs, ys, out, k, m, ys.stride(), **settings)
        yield add_parts(out)


def schedules(xs: Tensor, m: int) -> Iterator[tuple[Tile, int]]:
    """Tiles, and into how many parts the sum is split where they leave the device idle."""
    n, k = xs.shape
    for tile in tiles_for(xs, n, m):
        yield tile, 1
    most = min(k & -k, k // 64)
    if n * m <= 2**17 and most > 1 and xs.dtype == torch.float32:
        for tile in tiles_for(xs, n, m, most):
            wanted = cdiv(2 * MULTIPROCESSORS, cdiv(n, tile.ROWS) * cdiv(m, tile.WIDTH))
            yield tile, next_power_of_2(clamp(wanted, 2, most) + 1) // 2


def product(xs: Tensor, ys: Tensor) -> Variants:
    if len(xs) == 1:
        yield from vector_times(xs, ys)
        return
    for tile, parts in schedules(xs, ys.shape[1]):
        yield multiply(xs, ys, tile, parts)


def linear(xs: Tensor, ws: Tensor) -> Variants:
    return product(xs, ws.T)


def weight_gradient(gs: Tensor, xs: Tensor) -> Variants:
    return product(gs.T, xs)


def two_layers(xs: Tensor, first: Tensor, second: Tensor) -> Variants:
    for tile, parts in schedules(xs, len(first)):
        yield multiply(multiply(xs, first.T, tile, parts), second.T, tile)


def centred(xs: Tensor, ws: Tensor) -> Variants:
    n, m = len(xs), len(ws)
    tile = row_tiles(n, m)[0]
    for out in linear(xs, ws):
        centre_whole_rows[(cdiv(n, tile["ROWS"]),)](out, out, n, m, **tile)
        yield out


def batched_relu(xss: Tensor, wss: Tensor, bias: Tensor) -> Variants:
    for tile in tiles_for(xss, xss.shape[1], wss.shape[1], len(xss)):
        yield multiply_batch(xss, wss.mT, tile, bias)


@triton.jit
def triangular_tile(
    tiles: tl.tensor, out: tl.tensor, N: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns = block(tl.program_id(0), ROWS)[:, None], block(tl.program_id(1), WIDTH)[None, :]
    number, ks = tl.program_id(2), tl.arange(0, N)
    left = tl.load(tiles + (number * N + rows) * N + ks[None, :])
    totals = tl.zeros([ROWS, WIDTH], tl.float32)
    for other in range(number + 1):
        right = tl.load(tiles + (other * N + columns) * N + ks[:, None])
        totals = tl.dot(left, right, totals, input_precision="ieee")
    tl.store(out + (number * N + rows) * N + columns, totals)


def triangular(tiles: Tensor) -> Variants:
    count, n, _ = tiles.shape
    for side in (16, 32):
        out = torch.empty_like(tiles)
        triangular_tile[n // side, n // side, count](tiles, out, n, ROWS=side, WIDTH=side)
        yield out


@triton.jit
def experts_tile(
    xs: tl.tensor, which: tl.tensor, wss: tl.tensor, out: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """Takes a turn for each expert among its rows. They are sorted, so most tiles have one."""
    rows, columns = block(tl.program_id(0), ROWS), block(tl.program_id(1), WIDTH)
    is_column = below(columns, M, WIDTH)
    chosen = tl.load(which + tl.minimum(rows, N - 1)).to(tl.int32)
    totals = tl.zeros([ROWS, WIDTH], tl.float32)
    for expert in range(tl.min(chosen), tl.max(chosen) + 1):
        is_row, rights = below(rows, N, ROWS) & (chosen == expert), wss + (expert * M + columns) * K
        totals = add_product(totals, xs + rows * K, rights, is_row, is_column, 1, 1, K, DEPTH)
    mask = below(rows, N, ROWS)[:, None] & is_column[None, :]
    tl.store(out + rows[:, None] * M + columns[None, :], totals, mask)


def experts(xs: Tensor, which: Tensor, wss: Tensor) -> Variants:
    (n, k), m = xs.shape, wss.shape[1]
    for tile in tiles_for(xs, n, m):
        out = xs.new_empty(n, m)
        launch = experts_tile[cdiv(n, tile.ROWS), cdiv(m, tile.WIDTH)]
        launch(xs, which, wss, out, n, k, m, **tile._asdict())
        yield out


@triton.jit
def convolve_tile(
    xs: tl.tensor, filters: tl.tensor, out: tl.tensor,
    N: tl.constexpr, H: tl.constexpr, W: tl.constexpr, C: tl.constexpr, K: tl.constexpr,
    XS: tl.constexpr, FILTERS: tl.constexpr, OUT: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """A product of pixels and 3 x 3 filters. The strides are in the order of NHWC."""
    pixels, ks = block(tl.program_id(0), ROWS), block(tl.program_id(1), WIDTH)[None, :]
    image, y, x = (pixels // (H * W))[:, None], (pixels // W % H)[:, None], (pixels % W)[:, None]
    is_pixel, is_filter = below(pixels, N * H * W, ROWS)[:, None], below(ks, K, WIDTH)
    steps: tl.constexpr = (C + DEPTH - 1) // DEPTH
    totals = tl.zeros([ROWS, WIDTH], tl.float32)
    for step in range(9 * steps):
        i, j, channels = step // steps // 3, step // steps % 3, block(step % steps, DEPTH)
        is_channel = below(channels, C, DEPTH)
        row, column = y + i - 1, x + j - 1
        is_inside = is_pixel & (row >= 0) & (row < H) & (column >= 0) & (column < W)
        at = image * XS[0] + row * XS[1] + column * XS[2] + channels[None, :] * XS[3]
        left = tl.load(xs + at, is_inside & is_channel[None, :], 0)
        tap = ks * FILTERS[0] + i * FILTERS[1] + j * FILTERS[2] + channels[:, None] * FILTERS[3]
        right = tl.load(filters + tap, is_channel[:, None] & is_filter, 0)
        totals = tl.dot(left, right, totals, input_precision="ieee")
    place = image * OUT[0] + (pixels % (H * W))[:, None] * OUT[2] + ks * OUT[3]
    tl.store(out + place, totals, is_pixel & is_filter)


def convolve(xs: Tensor, filters: Tensor, out: Tensor, tile: Tile) -> None:
    (n, h, w, c), k = xs.shape, len(filters)
    launch = convolve_tile[cdiv(n * h * w, tile.ROWS), cdiv(k, tile.WIDTH)]
    strides = xs.stride(), filters.stride(), out.stride()
    launch(xs, filters, out, n, h, w, c, k, *strides, **tile._asdict())


def convolve_nhwc(xs: Tensor, filters: Tensor) -> Variants:
    (n, h, w, _), k = xs.shape, len(filters)
    for tile in tiles_for(xs, n * h * w, k):
        out = xs.new_empty(n, h, w, k)
        convolve(xs, filters, out, tile._replace(WIDTH=min(tile.WIDTH, next_power_of_2(k))))
        yield out


def convolve_nchw(xs: Tensor, filters: Tensor) -> Variants:
    (n, _, h, w), k = xs.shape, len(filters)
    for tile in tiles_for(xs, n * h * w, k):
        out = xs.new_empty(n, k, h, w)
        convolve(xs.movedim(1, 3), filters.movedim(1, 3), out.movedim(1, 3), tile)
        yield out
