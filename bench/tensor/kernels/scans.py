"""Running sums, and sorts of rows that fit in registers."""

import torch
import triton
import triton.language as tl
from recording import MULTIPROCESSORS
from torch import Tensor
from triton import cdiv, next_power_of_2

from kernels.common import Variants, as_rows, below, block, row_tiles, whole_rows
from kernels.reductions import sum_chunks, sum_column_parts

# What the upper half of a tile's status says of the sum in its lower half. Until then it is 0.
OWN_SUM = tl.constexpr(1)
RUNNING_SUM = tl.constexpr(2)


@triton.jit
def scan_whole_rows(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    tl.store(out + at, tl.cumsum(tl.load(xs + at, mask, 0), 1), mask)


@triton.jit
def scan_chunk(
    xs: tl.tensor, sums: tl.tensor, out: tl.tensor, M: tl.constexpr,
    STEPS: tl.constexpr, BLOCK: tl.constexpr, CHUNKS: tl.constexpr,
) -> None:  # fmt: skip
    """Starts from the sums of the row's earlier chunks, if it has any."""
    chunks: tl.constexpr = (M + STEPS * BLOCK - 1) // (STEPS * BLOCK)
    row, chunk = tl.program_id(0) // chunks, tl.program_id(0) % chunks
    earlier = tl.arange(0, CHUNKS)
    carry = tl.sum(tl.load(sums + row * chunks + earlier, earlier < chunk, 0))
    for step in tl.range(STEPS, num_stages=2):
        at = block(chunk * STEPS + step, BLOCK)
        mask = below(at, M, STEPS * BLOCK)
        x = tl.load(xs + row * M + at, mask, 0)
        tl.store(out + row * M + at, carry + tl.cumsum(x, 0), mask)
        carry += tl.sum(x)


@triton.jit
def publish(status: tl.tensor, KIND: tl.constexpr, total: tl.tensor) -> None:
    word = total.to(tl.uint32, bitcast=True).to(tl.int64) | (KIND << 32)
    tl.atomic_xchg(status, word, sem="relaxed")


@triton.jit
def scan_looking_back(
    xs: tl.tensor, statuses: tl.tensor, out: tl.tensor, M: tl.constexpr,
    BLOCK: tl.constexpr, THREADS: tl.constexpr,
) -> None:  # fmt: skip
    """One pass, for sums of 32 bits. Each thread reads the status of one earlier tile."""
    tiles: tl.constexpr = (M + BLOCK - 1) // BLOCK
    row, tile = tl.program_id(0) // tiles, tl.program_id(0) % tiles
    statuses += row * tiles
    at = block(tile, BLOCK)
    x = tl.load(xs + row * M + at, below(at, M, BLOCK), 0)
    total = tl.sum(x)
    publish(statuses + tile, OWN_SUM, total)
    distances = tl.arange(0, THREADS)
    carry = tl.zeros([], total.dtype)
    left = tile
    while left > 0:
        others = left - 1 - distances
        words = tl.load(statuses + others, others >= 0, RUNNING_SUM << 32, volatile=True)
        kinds = (words >> 32).to(tl.int32)
        # The nearest tile that has no sum yet, or whose running sum ends the search.
        stop = tl.min(tl.where(kinds == OWN_SUM, 2 * THREADS, 2 * distances + kinds // RUNNING_SUM))
        sums = words.to(tl.int32).to(total.dtype, bitcast=True)
        carry += tl.sum(tl.where(2 * distances < stop, sums, 0))
        left = tl.where(stop % 2 == 1, 0, left - stop // 2)
    publish(statuses + tile, RUNNING_SUM, carry + total)
    tl.store(out + row * M + at, carry + tl.cumsum(x, 0), below(at, M, BLOCK))


def scan_in_chunks(xs: Tensor, steps: int, size: int, warps: int) -> Tensor:
    n, m = as_rows(xs)
    out, chunks = torch.empty_like(xs), cdiv(m, steps * size)
    sums = sum_chunks(xs, steps, size, warps) if chunks > 1 else xs
    settings = {"STEPS": steps, "BLOCK": size, "CHUNKS": next_power_of_2(chunks)}
    scan_chunk[(n * chunks,)](xs, sums, out, m, **settings, num_warps=warps)
    return out


def cumsum(xs: Tensor) -> Variants:
    n, m = as_rows(xs)
    if m <= 2048:
        for tile in row_tiles(n, m):
            out = torch.empty_like(xs)
            scan_whole_rows[(cdiv(n, tile["ROWS"]),)](xs, out, n, m, **tile)
            yield out
        return
    if m <= 8192:
        for size, warps in ((512, 4), (1024, 4)):
            yield scan_in_chunks(xs, cdiv(m, size), size, warps)
        return
    if n >= MULTIPROCESSORS:
        yield scan_in_chunks(xs, cdiv(m, 4096), 4096, 16)
    yield scan_in_chunks(xs, next_power_of_2(cdiv(n * m, 2048 * 1024)), 2048, 8)
    if xs.element_size() <= 4:
        out, tiles = torch.empty_like(xs), n * cdiv(m, 8192)
        statuses = xs.new_empty(tiles, dtype=torch.int64).zero_()
        scan_looking_back[(tiles,)](xs, statuses, out, m, BLOCK=8192, THREADS=256, num_warps=8)
        yield out


@triton.jit
def scan_column_tile(
    xs: tl.tensor, sums: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, TILES: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    tiles, columns = tl.arange(0, TILES)[:, None], tl.arange(0, WIDTH)[None, :]
    earlier = tl.load(sums + tiles * M + columns, (tiles < tl.program_id(0)) & (columns < M), 0)
    x = tl.load(xs + at, mask, 0)
    tl.store(out + at, tl.sum(earlier, 0)[None, :] + tl.cumsum(x, 0), mask)


def column_scans(xs: Tensor) -> Variants:
    n, m = xs.shape
    width = next_power_of_2(m)
    for rows in (8192 // width, 16384 // width):
        out, tiles = torch.empty_like(xs), cdiv(n, rows)
        sums = sum_column_parts(xs, tiles, rows, width)
        settings = {"ROWS": rows, "WIDTH": width, "TILES": next_power_of_2(tiles)}
        scan_column_tile[(tiles,)](xs, sums, out, n, m, **settings, num_warps=16)
        yield out


@triton.jit
def compose(
    factor: tl.tensor, term: tl.tensor, next_factor: tl.tensor, next_term: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return factor * next_factor, term * next_factor + next_term


@triton.jit
def discount_column(
    rewards: tl.tensor, out: tl.tensor, T: tl.constexpr, M: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    steps = tl.arange(0, BLOCK)
    at = steps * M + tl.program_id(0)
    terms = tl.load(rewards + at, steps < T, 0)
    _, totals = tl.associative_scan((tl.full([BLOCK], 0.5, tl.float32), terms), 0, compose)
    tl.store(out + at, totals, steps < T)


def discounted(rewards: Tensor) -> Variants:
    t, m = rewards.shape
    for warps in (4, 16):
        out = torch.empty_like(rewards)
        discount_column[(m,)](rewards, out, t, m, next_power_of_2(t), num_warps=warps)
        yield out


@triton.jit
def sort_whole_rows(
    xs: tl.tensor, out: tl.tensor, N: tl.constexpr, M: tl.constexpr, LAST: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    at, mask = whole_rows(N, M, ROWS, WIDTH)
    tl.store(out + at, tl.sort(tl.load(xs + at, mask, LAST), 1), mask)


def sort(xs: Tensor) -> Variants:
    n, m = as_rows(xs)
    last = float("inf") if xs.is_floating_point() else torch.iinfo(xs.dtype).max
    for tile in row_tiles(n, m)[:2] if m <= 4096 else []:
        out = torch.empty_like(xs)
        sort_whole_rows[(cdiv(n, tile["ROWS"]),)](xs, out, n, m, last, **tile)
        yield out
