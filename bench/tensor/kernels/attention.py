"""Attention with a running maximum, which stores no scores."""

import math

import torch
import triton
import triton.language as tl
from recording import has_tensor_cores
from torch import Tensor
from triton import cdiv

from kernels.common import Variants, below, block

# Scores are scaled by an eighth, and raised as powers of 2.
SCALE = tl.constexpr(0.125 * math.log2(math.e))
LOWEST = tl.constexpr(-float("inf"))


@triton.jit
def causal_tile(
    qs: tl.tensor, ks: tl.tensor, vs: tl.tensor, out: tl.tensor, N: tl.constexpr, D: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    # The last queries see the most keys, so they start first.
    tile = tl.num_programs(1) - 1 - tl.program_id(1)
    queries = block(tile, QUERIES)[:, None]
    head = tl.program_id(0) * N * D + tl.arange(0, D)[None, :]
    q = tl.load(qs + head + queries * D, below(queries, N, QUERIES), 0)
    tops, sums = tl.full([QUERIES], LOWEST, tl.float32), tl.zeros([QUERIES], tl.float32)
    totals = tl.zeros([QUERIES, D], tl.float32)
    for step in range(tl.cdiv(tl.minimum((tile + 1) * QUERIES, N), KEYS)):
        keys = block(step, KEYS)
        at, mask = head + keys[:, None] * D, below(keys, N, KEYS)[:, None]
        scores = tl.dot(q, tl.trans(tl.load(ks + at, mask, 0))) * SCALE
        scores = tl.where(keys[None, :] <= queries, scores, LOWEST)
        higher = tl.maximum(tops, tl.max(scores, 1))
        raised, decay = tl.exp2(scores - higher[:, None]), tl.exp2(tops - higher)
        totals = tl.dot(raised.to(q.dtype), tl.load(vs + at, mask, 0), totals * decay[:, None])
        tops, sums = higher, sums * decay + tl.sum(raised, 1)
    tl.store(out + head + queries * D, totals / sums[:, None], below(queries, N, QUERIES))


def causal(qs: Tensor, ks: Tensor, vs: Tensor) -> Variants:
    heads, n, d = qs.shape
    for queries, keys in ((64, 64), (64, 128)) if has_tensor_cores() else ((32, 32), (16, 64)):
        out = torch.empty_like(qs)
        causal_tile[heads, cdiv(n, queries)](qs, ks, vs, out, n, d, QUERIES=queries, KEYS=keys)
        yield out


@triton.jit
def decode_chunk(
    qs: tl.tensor, ks: tl.tensor, vs: tl.tensor, parts: tl.tensor, pairs: tl.tensor,
    N: tl.constexpr, D: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    head, keys, features = tl.program_id(1), block(tl.program_id(0), KEYS), tl.arange(0, D)
    at, mask = (head * N + keys[:, None]) * D + features[None, :], below(keys, N, KEYS)
    k, v = tl.load(ks + at, mask[:, None], 0), tl.load(vs + at, mask[:, None], 0)
    q = tl.load(qs + head * D + features[None, :]).to(tl.float32)
    scores = tl.where(mask, tl.sum(k * q, 1) * SCALE, LOWEST)
    top = tl.max(scores)
    raised = tl.exp2(scores - top)
    chunk = head * tl.num_programs(0) + tl.program_id(0)
    tl.store(parts + chunk * D + features, tl.sum(raised[:, None] * v, 0))
    tl.store(pairs + 2 * chunk, top)
    tl.store(pairs + 2 * chunk + 1, tl.sum(raised))


@triton.jit
def decode_finish(
    parts: tl.tensor, pairs: tl.tensor, out: tl.tensor,
    D: tl.constexpr, CHUNKS: tl.constexpr, PADDED: tl.constexpr,
) -> None:  # fmt: skip
    mask, features = tl.arange(0, PADDED) < CHUNKS, tl.arange(0, D)
    chunks = tl.program_id(0) * CHUNKS + tl.arange(0, PADDED)
    tops, sums = tl.load(pairs + 2 * chunks, mask, LOWEST), tl.load(pairs + 2 * chunks + 1, mask, 0)
    totals = tl.load(parts + chunks[:, None] * D + features[None, :], mask[:, None], 0)
    decay = tl.exp2(tops - tl.max(tops))
    result = tl.sum(totals * decay[:, None], 0) / tl.sum(sums * decay)
    tl.store(out + tl.program_id(0) * D + features, result)


def decode(qs: Tensor, ks: Tensor, vs: Tensor) -> Variants:
    heads, n, d = ks.shape
    for keys in (64, 128):
        out, chunks = torch.empty_like(qs), cdiv(n, keys)
        parts = qs.new_empty(heads, chunks, d, dtype=torch.float32)
        pairs = parts.new_empty(heads, chunks, 2)
        decode_chunk[chunks, heads](qs, ks, vs, parts, pairs, n, d, KEYS=keys)
        decode_finish[(heads,)](parts, pairs, out, d, chunks, triton.next_power_of_2(chunks))
        yield out
