"""Sums along rows and down columns, and other reductions.

A reduction that is too long for one program leaves partial results for a second launch.
"""

import torch
import triton
import triton.language as tl
from recording import MULTIPROCESSORS
from torch import Tensor
from triton import cdiv, next_power_of_2

from kernels.common import (
    Variants,
    as_rows,
    below,
    block,
    clamp,
    row_tiles,
    whole_rows,
)


@triton.jit
def sum_whole_rows(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    rows = block(tl.program_id(0), ROWS)
    tl.store(out + rows, tl.sum(tl.load(xs + at, mask, 0), 1), below(rows, N, ROWS))


@triton.jit
def sum_chunk(
    xs: tl.tensor, out: tl.tensor, M: tl.constexpr, STEPS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    chunks: tl.constexpr = (M + STEPS * BLOCK - 1) // (STEPS * BLOCK)
    row, chunk = tl.program_id(0) // chunks, tl.program_id(0) % chunks
    totals = tl.zeros([BLOCK], out.dtype.element_ty)
    for step in tl.range(STEPS, loop_unroll_factor=min(STEPS, 4)):
        at = block(chunk * STEPS + step, BLOCK)
        totals += tl.load(xs + row * M + at, below(at, M, STEPS * BLOCK), 0)
    tl.store(out + tl.program_id(0), tl.sum(totals))


def sum_chunks(xs: Tensor, steps: int, size: int, warps: int) -> Tensor:
    """Gives the sum of each chunk of each row."""
    n, m = as_rows(xs)
    out = xs.new_empty(n, cdiv(m, steps * size))
    sum_chunk[(out.numel(),)](xs, out, m, STEPS=steps, BLOCK=size, num_warps=warps)
    return out


def sum_short_rows(xs: Tensor, tile: dict[str, int]) -> Tensor:
    n, m = as_rows(xs)
    out = xs.new_empty(n)
    sum_whole_rows[(cdiv(n, tile["ROWS"]),)](xs, out, n, m, **tile)
    return out


def row_sums(xs: Tensor) -> Variants:
    n, m = as_rows(xs)
    shape = xs.shape[:-1]
    if m <= 2048:
        for tile in row_tiles(n, m):
            yield sum_short_rows(xs, tile).view(shape)
        return
    if m <= 2**16 or n >= MULTIPROCESSORS:
        for size, warps in ((1024, 8), (512, 4)) if m <= 8192 else ((8192, 32), (4096, 16)):
            yield sum_chunks(xs, cdiv(m, size), size, warps).view(shape)
    if m > 8192:
        for programs in (4 * MULTIPROCESSORS, 16 * MULTIPROCESSORS):
            steps = next_power_of_2(clamp(n * m // programs, 2048, m // 2) // 2048)
            parts = sum_chunks(xs, steps, 2048, 8)
            yield sum_short_rows(parts, row_tiles(*parts.shape)[0]).view(shape)


@triton.jit
def sum_column_tile(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    STEPS: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    columns = block(tl.program_id(0), WIDTH)
    totals = tl.zeros([ROWS, WIDTH], xs.dtype.element_ty)
    for step in tl.range(STEPS, loop_unroll_factor=min(STEPS, 4)):
        rows = block(tl.program_id(1) * STEPS + step, ROWS)[:, None]
        mask = below(rows, N, STEPS * ROWS) & below(columns, M, WIDTH)[None, :]
        totals += tl.load(xs + rows * M + columns[None, :], mask, 0)
    tl.store(out + tl.program_id(1) * M + columns, tl.sum(totals, 0), below(columns, M, WIDTH))


def sum_column_parts(xs: Tensor, parts: int, rows: int, width: int) -> Tensor:
    n, m = xs.shape
    steps = cdiv(n, parts * rows)
    out = xs.new_empty(cdiv(n, steps * rows), m)
    launch = sum_column_tile[cdiv(m, width), len(out)]
    launch(
        xs,
        out,
        n,
        m,
        STEPS=steps,
        ROWS=rows,
        WIDTH=width,
        num_warps=clamp(rows * width // 128, 1, 8),
    )
    return out


def add_parts(parts: Tensor) -> Tensor:
    """Sums over the first axis, in at most one launch."""
    if len(parts) == 1:
        return parts[0]
    flat = parts.view(len(parts), -1)
    n, m = flat.shape
    width = clamp(next_power_of_2(m // (2 * MULTIPROCESSORS) + 1), 8, 256)
    rows = min(next_power_of_2(n), 4096 // width)
    return sum_column_parts(flat, 1, rows, width).view(parts.shape[1:])


def column_sums(xs: Tensor) -> Variants:
    m = xs.shape[1]
    width = min(next_power_of_2(m), 128)
    for programs in (2 * MULTIPROCESSORS, 4 * MULTIPROCESSORS, 8 * MULTIPROCESSORS):
        parts = max(programs // cdiv(m, width), 1)
        yield add_parts(sum_column_parts(xs, parts, 2048 // width, width))


@triton.jit
def sum_channel(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, C: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    images, at = tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    mask = below(images, N, ROWS) & below(at, M, WIDTH)
    tile = tl.load(xs + (images * C + tl.program_id(0)) * M + at, mask, 0)
    tl.store(out + tl.program_id(0), tl.sum(tl.sum(tile, 0)))


def channel_sums(xs: Tensor) -> Variants:
    n, c, h, w = xs.shape
    rows, width = next_power_of_2(n), next_power_of_2(h * w)
    for warps in (8, 32):
        out = xs.new_empty(c)
        sum_channel[(c,)](xs, out, n, c, h * w, ROWS=rows, WIDTH=width, num_warps=warps)
        yield out
    planes = sum_short_rows(xs.view(n * c, -1), row_tiles(n * c, h * w)[0])
    yield add_parts(planes.view(n, c))


@triton.jit
def argmax_chunk(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, STEPS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Leaves a key: the element, above the complement of its index. The largest key wins."""
    tops = tl.full([BLOCK], -(2**31), tl.int32)
    steps = tl.zeros([BLOCK], tl.int32)
    for step in tl.range(STEPS, loop_unroll_factor=min(STEPS, 4)):
        at = block(tl.program_id(0) * STEPS + step, BLOCK)
        x = tl.load(xs + at, below(at, N, STEPS * BLOCK), -(2**31))
        steps = tl.where(x > tops, step, steps)
        tops = tl.maximum(x, tops)
    places = block(tl.program_id(0) * STEPS, BLOCK) + steps * BLOCK
    keys = (tops.to(tl.int64) << 32) | (2**31 - 1 - places)
    tl.store(out + tl.program_id(0), tl.max(keys))


@triton.jit
def argmax_finish(
    keys: tl.tensor, top: tl.tensor, place: tl.tensor, N: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at = tl.arange(0, BLOCK)
    key = tl.max(tl.load(keys + at, below(at, N, BLOCK), -(2**63)))
    tl.store(top, (key >> 32).to(tl.int32))
    tl.store(place, 2**31 - 1 - key.to(tl.int32))


def argmax(xs: Tensor) -> Variants:
    for programs in (4 * MULTIPROCESSORS, 16 * MULTIPROCESSORS):
        steps = next_power_of_2(cdiv(len(xs), programs * 2048))
        count = cdiv(len(xs), steps * 2048)
        keys = xs.new_empty(count, dtype=torch.int64)
        top, place = xs.new_empty(()), keys.new_empty(())
        argmax_chunk[(count,)](xs, keys, len(xs), STEPS=steps, BLOCK=2048, num_warps=8)
        argmax_finish[(1,)](keys, top, place, count, next_power_of_2(count))
        yield top, place


@triton.jit
def nearest_chunk(
    points: tl.tensor, centres: tl.tensor, out: tl.tensor, M: tl.constexpr, K: tl.constexpr,
    STEPS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    least = tl.full([BLOCK], float("inf"), tl.float32)
    for step in tl.range(STEPS, loop_unroll_factor=min(STEPS, 4)):
        at = block(tl.program_id(1) * STEPS + step, BLOCK)
        squares = tl.zeros([BLOCK], tl.float32)
        for k in tl.static_range(K):
            centre = tl.load(centres + at * K + k, at < M, float("inf"))
            difference = tl.load(points + tl.program_id(0) * K + k) - centre
            squares += difference * difference
        least = tl.minimum(least, squares)
    tl.store(out + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.min(least))


@triton.jit
def least_of_row(xs: tl.tensor, out: tl.tensor, M: tl.constexpr) -> None:
    tl.store(out + tl.program_id(0), tl.min(tl.load(xs + block(tl.program_id(0), M))))


def nearest(points: Tensor, centres: Tensor) -> Variants:
    n, (m, k) = len(points), centres.shape
    for parts, size, warps in ((1, 2048, 32), (8, 1024, 8), (16, 512, 8)):
        out = partial = points.new_empty(n * parts)
        launch, steps = nearest_chunk[n, parts], cdiv(m, parts * size)
        launch(points, centres, partial, m, k, STEPS=steps, BLOCK=size, num_warps=warps)
        if parts > 1:
            out = points.new_empty(n)
            least_of_row[(n,)](partial, out, parts, num_warps=1)
        yield out


@triton.jit
def gather_word(
    ids: tl.tensor, gs: tl.tensor, out: tl.tensor, N: tl.constexpr, D: tl.constexpr,
    TOKENS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """Adds the rows of one word's tokens in their order, so that the result is deterministic."""
    tokens, columns = tl.arange(0, TOKENS), tl.arange(0, WIDTH)
    words = tl.load(ids + tokens, below(tokens, N, TOKENS), -1)
    matches = tl.where(words == tl.program_id(0), tokens, N)
    total = tl.zeros([WIDTH], tl.float32)
    token = tl.min(matches)
    while token < N:
        total += tl.load(gs + token * D + columns, below(columns, D, WIDTH), 0)
        token = tl.min(tl.where(matches > token, matches, N))
    tl.store(out + tl.program_id(0) * D + columns, total, below(columns, D, WIDTH))


def embedding_backward(words: int, ids: Tensor, gs: Tensor) -> Variants:
    n, d = gs.shape
    for warps in (1, 4):
        out = gs.new_empty(words, d)
        sizes = n, d, next_power_of_2(n), next_power_of_2(d)
        gather_word[(words,)](ids, gs, out, *sizes, num_warps=warps)
        yield out
