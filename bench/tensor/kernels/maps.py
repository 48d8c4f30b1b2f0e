"""Maps, transposes and stencils."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv, next_power_of_2

from kernels.common import Variants, below, block


def flat_blocks(count: int) -> list[tuple[tuple[int], dict[str, int]]]:
    """Grids and settings, for one and for two 16-byte loads of each array in a thread."""
    return [((cdiv(count, 1024),), {"BLOCK": 1024, "num_warps": warps}) for warps in (8, 4)]


@triton.jit
def saxpy_block(
    a: tl.tensor, xs: tl.tensor, ys: tl.tensor, out: tl.tensor, N: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at = block(tl.program_id(0), BLOCK)
    mask = below(at, N, BLOCK)
    tl.store(out + at, a * tl.load(xs + at, mask) + tl.load(ys + at, mask), mask)


def saxpy(a: float, xs: Tensor, ys: Tensor) -> Variants:
    for grid, settings in flat_blocks(len(xs)):
        out = torch.empty_like(xs)
        saxpy_block[grid](a, xs, ys, out, len(xs), **settings)
        yield out


@triton.jit
def map_block(
    xs: tl.tensor, out: tl.tensor, F: tl.constexpr, N: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at = block(tl.program_id(0), BLOCK)
    mask = below(at, N, BLOCK)
    tl.store(out + at, F(tl.load(xs + at, mask)), mask)


def map_elements(function: triton.JITFunction, xs: Tensor) -> Variants:
    for grid, settings in flat_blocks(xs.numel()):
        out = torch.empty_like(xs)
        map_block[grid](xs, out, function, xs.numel(), **settings)
        yield out


@triton.jit
def gelu_of(x: tl.tensor) -> tl.tensor:
    # (1 + tanh(y)) / 2 is the sigmoid of 2y.
    return x * tl.sigmoid(2 * 0.7978845608 * (x + 0.044715 * x * x * x))


@triton.jit
def twice(x: tl.tensor) -> tl.tensor:
    return x + x


def gelu(xs: Tensor) -> Variants:
    return map_elements(gelu_of, xs)


def double(xs: Tensor) -> Variants:
    return map_elements(twice, xs)


@triton.jit
def broadcast_block(
    xs: tl.tensor, ys: tl.tensor, out: tl.tensor,
    N: tl.constexpr, M: tl.constexpr, IS_BIAS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The matrix is taken as flat, so that its loads are wide whatever the length of a row."""
    at = block(tl.program_id(0), BLOCK)
    mask = below(at, N, BLOCK)
    x = tl.load(xs + at, mask)
    if IS_BIAS:
        tl.store(out + at, x + tl.load(ys + at % M, eviction_policy="evict_last"), mask)
    else:
        tl.store(out + at, x * tl.load(ys + at // M, mask), mask)


def broadcast(xs: Tensor, ys: Tensor, is_bias: bool) -> Variants:
    for grid, settings in flat_blocks(xs.numel()):
        out = torch.empty_like(xs)
        broadcast_block[grid](xs, ys, out, xs.numel(), xs.shape[1], is_bias, **settings)
        yield out


def bias_add(xs: Tensor, bias: Tensor) -> Variants:
    return broadcast(xs, bias, True)


def scale_rows(xs: Tensor, scales: Tensor) -> Variants:
    return broadcast(xs, scales, False)


@triton.jit
def descend_block(
    ps: tl.tuple, gs: tl.tuple, outs: tl.tuple, sizes: tl.tuple, BLOCK: tl.constexpr
) -> None:
    at = block(tl.program_id(0), BLOCK)
    for i in tl.static_range(len(ps)):
        if tl.program_id(1) == i:
            mask = at < sizes[i]
            step = 0.5 * tl.load(gs[i] + at, mask)
            tl.store(outs[i] + at, tl.load(ps[i] + at, mask) - step, mask)


def many_tensors(*tensors: Tensor) -> Variants:
    ps, gs = tensors[::2], tensors[1::2]
    sizes = tuple(len(p) for p in ps)
    for (blocks,), settings in flat_blocks(max(sizes)):
        outs = tuple(torch.empty_like(p) for p in ps)
        descend_block[blocks, len(ps)](ps, gs, outs, sizes, **settings)
        yield outs


@triton.jit
def transpose_tile(
    xs: tl.tensor, out: tl.tensor, H: tl.constexpr, W: tl.constexpr, C: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """From [H][W][C] to [W][H * C], of which this is a tile."""
    across: tl.constexpr = (H * C + WIDTH - 1) // WIDTH
    rows = block(tl.program_id(0) // across, ROWS)[:, None]
    columns = block(tl.program_id(0) % across, WIDTH)[None, :]
    mask = below(rows, W, ROWS) & below(columns, H * C, WIDTH)
    source = columns * W + rows if C == 1 else (columns // C * W + rows) * C + columns % C
    tl.store(out + rows * (H * C) + columns, tl.load(xs + source, mask), mask)


def transpose(xs: Tensor) -> Variants:
    h, w = xs.shape[:2]
    c = xs.numel() // (h * w)
    for side, area, warps in ((32, 1024, 4), (64, 4096, 8), (32, 2048, 4)):
        rows = min(next_power_of_2(w), max(side, area // next_power_of_2(h * c)))
        width = min(next_power_of_2(h * c), area // rows)
        out = xs.new_empty(w, h, *xs.shape[2:])
        grid = (cdiv(w, rows) * cdiv(h * c, width),)
        transpose_tile[grid](xs, out, h, w, c, ROWS=rows, WIDTH=width, num_warps=warps)
        yield out


@triton.jit
def stencil_tile(
    grid: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    across: tl.constexpr = (M + WIDTH - 1) // WIDTH
    i = block(tl.program_id(0) // across, ROWS)[:, None]
    j = block(tl.program_id(0) % across, WIDTH)[None, :]
    mask = below(i, N, ROWS) & below(j, M, WIDTH)
    cell = grid + i * M + j
    centre = tl.load(cell, mask)
    up = tl.load(grid + tl.maximum(i - 1, 0) * M + j, mask)
    down = tl.load(grid + tl.minimum(i + 1, N - 1) * M + j, mask)
    left = tl.load(cell - 1, mask & (j > 0))
    right = tl.load(cell + 1, mask & (j < M - 1))
    total = centre + up + down + tl.where(j > 0, left, centre) + tl.where(j < M - 1, right, centre)
    tl.store(out + i * M + j, 0.2 * total, mask)


def stencil(steps: int, first: Tensor) -> Variants:
    n, m = first.shape
    for rows, width, warps in ((8, 128, 4), (4, 256, 8), (16, 128, 4)):
        grid, spares = first, (torch.empty_like(first), torch.empty_like(first))
        for step in range(steps):
            launch = stencil_tile[(cdiv(n, rows) * cdiv(m, width),)]
            launch(grid, spares[step % 2], n, m, ROWS=rows, WIDTH=width, num_warps=warps)
            grid = spares[step % 2]
        yield grid


@triton.jit
def pool_block(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, H: tl.constexpr, W: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    height: tl.constexpr = (H + 1) // 2
    width: tl.constexpr = (W + 1) // 2
    at = block(tl.program_id(0), BLOCK)
    mask = below(at, N, BLOCK)
    y, x = at // width % height * 2, at % width * 2
    centre = xs + (at // (height * width) * H + y) * W + x
    top = tl.full([BLOCK], -float("inf"), tl.float32)
    for i in tl.static_range(-1, 2):
        for j in tl.static_range(-1, 2):
            is_inside = mask & (y + i >= 0) & (y + i < H) & (x + j >= 0) & (x + j < W)
            top = tl.maximum(top, tl.load(centre + (i * W + j), is_inside, -float("inf")))
    tl.store(out + at, top, mask)


def max_pool(xs: Tensor) -> Variants:
    n, c, h, w = xs.shape
    for size in (256, 512):
        out = xs.new_empty(n, c, cdiv(h, 2), cdiv(w, 2))
        pool_block[(cdiv(out.numel(), size),)](xs, out, out.numel(), h, w, BLOCK=size, num_warps=8)
        yield out
