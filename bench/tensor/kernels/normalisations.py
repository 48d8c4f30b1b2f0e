"""Softmax, layer norm and their kin.

A row that fits in a program's registers is read once. A longer one is read twice: first for the
statistics of each chunk, and then for the results.
"""

import torch
import triton
import triton.language as tl
from recording import MULTIPROCESSORS
from torch import Tensor
from triton import cdiv, next_power_of_2

from kernels.common import Variants, as_rows, below, block, row_tiles, whole_rows
from kernels.reductions import add_parts

LONGEST_IN_REGISTERS = 32768
EPSILON = tl.constexpr(1e-5)
LOWEST = tl.constexpr(-float("inf"))


def by_whole_rows(kernel: triton.JITFunction, xs: Tensor) -> Variants:
    n, m = as_rows(xs)
    for tile in row_tiles(n, m) if m <= LONGEST_IN_REGISTERS else []:
        out = torch.empty_like(xs)
        kernel[(cdiv(n, tile["ROWS"]),)](xs, out, n, m, **tile)
        yield out


def by_chunks(measure: triton.JITFunction, finish: triton.JITFunction, xs: Tensor) -> Variants:
    n, m = as_rows(xs)
    for size in (4096, 8192) if m >= LONGEST_IN_REGISTERS else ():
        chunks = cdiv(m, size)
        out, pairs = torch.empty_like(xs), xs.new_empty(n * chunks, 2)
        measure[(n * chunks,)](xs, pairs, m, chunks, BLOCK=size, num_warps=8)
        finish[(n * chunks,)](xs, pairs, out, m, chunks, next_power_of_2(chunks), size, num_warps=8)
        yield out


@triton.jit
def chunk_of_row(
    number: tl.tensor, M: tl.constexpr, CHUNKS: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    columns = block(number % CHUNKS, BLOCK)
    return number // CHUNKS * M + columns, below(columns, M, BLOCK)


@triton.jit
def latest_first() -> tl.tensor:
    """The second pass starts with the chunks that are still in the cache."""
    return tl.num_programs(0) - 1 - tl.program_id(0)


@triton.jit
def softmax_whole_rows(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    x = tl.load(xs + at, mask, LOWEST)
    raised = tl.exp(x - tl.max(x, 1)[:, None])
    tl.store(out + at, raised * (1 / tl.sum(raised, 1))[:, None], mask)


@triton.jit
def softmax_measure(
    xs: tl.tensor, pairs: tl.tensor, M: tl.constexpr, CHUNKS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at, mask = chunk_of_row(tl.program_id(0), M, CHUNKS, BLOCK)
    x = tl.load(xs + at, mask, LOWEST)
    top = tl.max(x)
    tl.store(pairs + 2 * tl.program_id(0), top)
    tl.store(pairs + 2 * tl.program_id(0) + 1, tl.sum(tl.exp(x - top)))


@triton.jit
def softmax_finish(
    xs: tl.tensor, pairs: tl.tensor, out: tl.tensor, M: tl.constexpr,
    CHUNKS: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = chunk_of_row(latest_first(), M, CHUNKS, BLOCK)
    x = tl.load(xs + at, mask)
    chunks = tl.arange(0, PADDED)
    pairs += 2 * (latest_first() // CHUNKS * CHUNKS + chunks)
    tops, sums = tl.load(pairs, chunks < CHUNKS, LOWEST), tl.load(pairs + 1, chunks < CHUNKS, 0)
    top = tl.max(tops)
    tl.store(out + at, tl.exp(x - top) * (1 / tl.sum(sums * tl.exp(tops - top))), mask)


@triton.jit
def softmax_online(xs: tl.tensor, out: tl.tensor, M: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """One program makes both passes, with a running maximum. The first block must be whole."""
    steps: tl.constexpr = (M + BLOCK - 1) // BLOCK
    start = tl.program_id(0) * M
    tops, sums = tl.full([BLOCK], LOWEST, tl.float32), tl.zeros([BLOCK], tl.float32)
    for step in range(steps):
        at = block(step, BLOCK)
        x = tl.load(xs + start + at, below(at, M, BLOCK), LOWEST, eviction_policy="evict_last")
        higher = tl.maximum(tops, x)
        sums = sums * tl.exp(tops - higher) + tl.exp(x - higher)
        tops = higher
    top = tl.max(tops)
    scale = 1 / tl.sum(sums * tl.exp(tops - top))
    for step in range(steps):
        at = block(steps - 1 - step, BLOCK)
        x = tl.load(xs + start + at, below(at, M, BLOCK), eviction_policy="evict_first")
        tl.store(out + start + at, tl.exp(x - top) * scale, below(at, M, BLOCK))


def softmax(xs: Tensor) -> Variants:
    yield from by_whole_rows(softmax_whole_rows, xs)
    yield from by_chunks(softmax_measure, softmax_finish, xs)
    n, m = as_rows(xs)
    if m > LONGEST_IN_REGISTERS and n >= MULTIPROCESSORS:
        out = torch.empty_like(xs)
        softmax_online[(n,)](xs, out, m, BLOCK=8192, num_warps=32)
        yield out


@triton.jit
def layer_norm_whole_rows(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    x = tl.load(xs + at, mask, 0)
    centred = tl.where(mask, x - tl.sum(x, 1)[:, None] / M, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1) / M + EPSILON)
    tl.store(out + at, centred * scale[:, None], mask)


@triton.jit
def layer_norm_measure(
    xs: tl.tensor, pairs: tl.tensor, M: tl.constexpr, CHUNKS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at, mask = chunk_of_row(tl.program_id(0), M, CHUNKS, BLOCK)
    x = tl.load(xs + at, mask, 0)
    mean = tl.sum(x) / tl.minimum(M - tl.program_id(0) % CHUNKS * BLOCK, BLOCK)
    centred = tl.where(mask, x - mean, 0)
    tl.store(pairs + 2 * tl.program_id(0), mean)
    tl.store(pairs + 2 * tl.program_id(0) + 1, tl.sum(centred * centred))


@triton.jit
def layer_norm_finish(
    xs: tl.tensor, pairs: tl.tensor, out: tl.tensor, M: tl.constexpr,
    CHUNKS: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = chunk_of_row(latest_first(), M, CHUNKS, BLOCK)
    x = tl.load(xs + at, mask)
    chunks = tl.arange(0, PADDED)
    pairs += 2 * (latest_first() // CHUNKS * CHUNKS + chunks)
    means, squares = tl.load(pairs, chunks < CHUNKS, 0), tl.load(pairs + 1, chunks < CHUNKS, 0)
    counts = tl.maximum(tl.minimum(M - chunks * BLOCK, BLOCK), 0)
    mean = tl.sum(counts * means) / M
    variance = tl.sum(squares + counts * (means - mean) * (means - mean)) / M
    tl.store(out + at, (x - mean) * tl.rsqrt(variance + EPSILON), mask)


def layer_norm(xs: Tensor) -> Variants:
    yield from by_whole_rows(layer_norm_whole_rows, xs)
    yield from by_chunks(layer_norm_measure, layer_norm_finish, xs)


@triton.jit
def centre_whole_rows(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    x = tl.load(xs + at, mask, 0)
    tl.store(out + at, x - tl.sum(x, 1)[:, None], mask)


def centre(xs: Tensor) -> Variants:
    return by_whole_rows(centre_whole_rows, xs)


@triton.jit
def layer_norm_backward_rows(
    gs: tl.tensor, xs: tl.tensor, ws: tl.tensor, means: tl.tensor, scales: tl.tensor,
    out: tl.tensor, parts: tl.tensor, N: tl.constexpr, D: tl.constexpr,
    STEPS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """Keeps its rows' share of the gradients of the weights and the biases in registers."""
    columns = tl.arange(0, WIDTH)
    is_column = below(columns, D, WIDTH)
    w = tl.load(ws + columns, is_column, 0)
    of_weights, of_biases = tl.zeros([WIDTH], tl.float32), tl.zeros([WIDTH], tl.float32)
    for step in tl.range(STEPS, num_stages=3):
        row = tl.program_id(0) * STEPS + step
        at, mask = row * D + columns, is_column & (row < N)
        g, scale = tl.load(gs + at, mask, 0), tl.load(scales + row, row < N, 0)
        normed = (tl.load(xs + at, mask, 0) - tl.load(means + row, row < N, 0)) * scale
        weighted = g * w
        slope, offset = tl.sum(weighted * normed) / D, tl.sum(weighted) / D
        tl.store(out + at, (weighted - (normed * slope + offset)) * scale, mask)
        of_weights += g * normed
        of_biases += g
    tl.store(parts + 2 * D * tl.program_id(0) + columns, of_weights, is_column)
    tl.store(parts + 2 * D * tl.program_id(0) + D + columns, of_biases, is_column)


def layer_norm_backward(
    gs: Tensor, xs: Tensor, ws: Tensor, means: Tensor, scales: Tensor
) -> Variants:
    n, d = xs.shape
    for programs, warps in ((2 * MULTIPROCESSORS, 8), (4 * MULTIPROCESSORS, 4), (1024, 2)):
        steps = cdiv(n, programs)
        out, parts = torch.empty_like(xs), xs.new_empty(cdiv(n, steps), 2, d)
        arrays = gs, xs, ws, means, scales, out, parts
        launch = layer_norm_backward_rows[(len(parts),)]
        launch(*arrays, n, d, STEPS=steps, WIDTH=next_power_of_2(d), num_warps=warps)
        yield out, *add_parts(parts)


@triton.jit
def moments_of_group(
    xs: tl.tensor, means: tl.tensor, variances: tl.tensor,
    S: tl.constexpr, C: tl.constexpr, GROUPS: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    channels: tl.constexpr = C // GROUPS
    image, group = tl.program_id(0) // GROUPS, tl.program_id(0) % GROUPS
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    mask = below(rows, S, ROWS) & below(columns, channels, WIDTH)
    x = tl.load(xs + (image * S + rows) * C + group * channels + columns, mask, 0)
    mean = tl.sum(x) / (S * channels)
    centred = tl.where(mask, x - mean, 0)
    tl.store(means + tl.program_id(0), mean)
    tl.store(variances + tl.program_id(0), tl.sum(centred * centred) / (S * channels))


def group_moments(xs: Tensor, groups: int) -> Variants:
    n, s, c = xs.shape
    tile = next_power_of_2(s), next_power_of_2(c // groups)
    for warps in (8, 16):
        means, variances = xs.new_empty(n, groups), xs.new_empty(n, groups)
        moments_of_group[(n * groups,)](xs, means, variances, s, c, groups, *tile, num_warps=warps)
        yield means, variances
