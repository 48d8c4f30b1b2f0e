"""The benchmark's programs as a user of PyTorch would write them."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

TYPE_NAMES = {
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
}
TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}

Program = Callable[..., Tensor | Sequence[Tensor]]


def total(xs: Tensor, axis: int = -1) -> Tensor:
    return xs.sum(axis, dtype=xs.dtype)


def cumsum(xs: Tensor, axis: int = -1) -> Tensor:
    return xs.cumsum(axis, dtype=xs.dtype)


def centre(xs: Tensor) -> Tensor:
    return xs - xs.sum(-1, keepdim=True)


def stencil(steps: int, grid: Tensor) -> Tensor:
    for _ in range(steps):
        p = F.pad(grid[None], (1, 1, 1, 1), mode="replicate")[0]
        grid = 0.2 * (grid + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])
    return grid


def group_moments(xs: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    variances, means = torch.var_mean(xs.unflatten(2, (groups, -1)), (1, 3), correction=0)
    return means, variances


def layer_norm_backward(
    gs: Tensor, xs: Tensor, ws: Tensor, means: Tensor, scales: Tensor
) -> Sequence[Tensor]:
    """What autograd calls. It looks only at the shape of the bias."""
    statistics = means[:, None], scales[:, None]
    backward = torch.ops.aten.native_layer_norm_backward
    return tuple(backward(gs, xs, ws.shape, *statistics, ws, ws, [True] * 3))


def histogram(bins: int, keys: Tensor) -> Tensor:
    return keys.new_zeros(bins).index_add_(0, keys, torch.ones_like(keys))


def many_tensors(*tensors: Tensor) -> Sequence[Tensor]:
    return tuple(torch._foreach_add(tensors[::2], tensors[1::2], alpha=-0.5))


def triangular(tiles: Tensor) -> Tensor:
    return torch.stack([(tile @ tiles[: i + 1].mT).sum(0) for i, tile in enumerate(tiles)])


def convolve_nhwc(xs: Tensor, filters: Tensor) -> Tensor:
    return F.conv2d(xs.movedim(3, 1), filters.movedim(3, 1), padding=1).movedim(1, 3).contiguous()


def causal_attention(qs: Tensor, ks: Tensor, vs: Tensor) -> Tensor:
    places = torch.arange(qs.shape[1], device=qs.device)
    scores = (qs @ ks.mT / 8).masked_fill(places > places[:, None], -torch.inf)
    return scores.softmax(-1) @ vs


def decode_attention(qs: Tensor, ks: Tensor, vs: Tensor) -> Tensor:
    return ((qs[:, None] @ ks.mT / 8).softmax(-1) @ vs).squeeze(1)


def fused_attention(qs: Tensor, ks: Tensor, vs: Tensor) -> Tensor:
    queries, is_causal = qs.view(1, len(qs), -1, qs.shape[-1]), qs.dim() == 3
    attend = F.scaled_dot_product_attention
    return attend(queries, ks[None], vs[None], is_causal=is_causal, scale=1 / 8).reshape(qs.shape)


def experts(xs: Tensor, which: Tensor, wss: Tensor) -> Tensor:
    groups = xs.split(torch.bincount(which, minlength=len(wss)).tolist())
    return torch.cat([F.linear(group, ws) for group, ws in zip(groups, wss, strict=True)])


def suffix_sums(xs: Tensor, count: int) -> Tensor:
    return total(torch.stack([total(xs[:, i:]) for i in range(count)]), 0)


def part_sums(xs: Tensor, count: int) -> Tensor:
    part = xs[:, : xs.shape[1] // count]
    return total(part + total(part)[:, None])


def cluster_totals(xs: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
    totals = xs.new_zeros(10, xs.shape[1]).index_add_(0, clusters, xs)
    return totals, xs.new_zeros(10).index_add_(0, clusters, xs.new_ones(len(xs)))


def few_costly(ps: Tensor, qs: Tensor) -> Tensor:
    xs = qs.expand(len(ps), -1)
    for _ in range(20):
        xs = torch.exp(-xs * ps[:, None]) + torch.log(1 + xs)
    return xs.sum(1)


# These are nothing but calls of cuBLAS.
PRODUCTS: dict[str, Program] = {
    "matmul": torch.mm,
    "products.linear": F.linear,
    "products.two_layers": lambda xs, first, second: F.linear(F.linear(xs, first), second),
    "products.weight_gradient": lambda gs, xs: gs.T @ xs,
    "tensor.product": torch.mm,
}

# For torch.compile.
COMPILED: dict[str, Program] = {
    **PRODUCTS,
    "argmax": lambda xs: tuple(xs.max(0)),
    "column_sums": lambda xs: xs.sum(0),
    "histogram": histogram,
    "images.channels_flat": lambda xs: xs.sum((0, 2, 3)),
    "images.channels_nested": lambda xs: xs.sum((0, 2, 3)),
    "images.convolve_nested": lambda xs, filters: F.conv2d(xs, filters, padding=1).contiguous(),
    "images.fours": lambda xs: xs + xs,
    "images.group_moments": group_moments,
    "images.pool_flat": lambda xs: F.max_pool2d(xs, 3, stride=2, padding=1),
    "images.transposed": lambda xs: xs.T.contiguous(),
    "images.turned": lambda xs: xs.transpose(0, 1).contiguous(),
    "layer_norm": lambda xs: F.layer_norm(xs, xs.shape[1:]),
    "loops.many_tensors": many_tensors,
    "map_scan_map": lambda xs: cumsum(xs * xs).clamp(min=0),
    "maps.bias_add": torch.add,
    "maps.gelu": lambda xs: F.gelu(xs, approximate="tanh"),
    "maps.saxpy": lambda a, xs, ys: torch.add(ys, xs, alpha=a),
    "maps.scale_rows": lambda xs, scales: xs * scales[:, None],
    "nests.few_costly": few_costly,
    "order.sorted": lambda xs: xs.sort().values,
    "order.sorted_rows": lambda xs: xs.sort().values,
    "parallel.cluster_totals": cluster_totals,
    "parallel.column_scans": lambda xs: cumsum(xs, 0),
    "parallel.part_sums": part_sums,
    "parallel.suffix_sums": suffix_sums,
    "parallel.sums_and_count": lambda xs: (total(xs, 0), xs.new_full((), len(xs))),
    "products.centred": lambda xs, ws: centre(F.linear(xs, ws)),
    "products.nearest": lambda ps, centres: (ps[:, None] - centres).square().sum(2).amin(1),
    "products.triangular": triangular,
    "row_scans": cumsum,
    "row_sums": total,
    "rows.batch_of_one": centre,
    "rows.layer_norm_backward": layer_norm_backward,
    "rows.sizes_first": lambda b, n, d, xs: centre(xs),
    "scan_f32": cumsum,
    "scan_i32": cumsum,
    "scan_i64": cumsum,
    "scan_i8": cumsum,
    "softmax": lambda xs: xs.softmax(1),
    "stencil": stencil,
    "sum": total,
    "tensor.batched_relu": lambda xss, wss, bias: (xss @ wss.mT + bias).relu(),
    "tensor.causal_attention": causal_attention,
    "tensor.convolve": convolve_nhwc,
    "tensor.decode_attention": decode_attention,
}

# Without a compiler, a library's fused kernel is the better spelling, and sizes may depend on data.
EAGER: dict[str, Program] = {
    **COMPILED,
    "filter": lambda xs: xs[xs > 0],
    "histogram": lambda bins, keys: torch.bincount(keys, minlength=bins).int(),
    "order.largest": lambda xs, k: tuple(xs.topk(k)),
    "order.positions": lambda keys: keys.argsort(stable=True),
    "order.positives": lambda xs: xs[xs > 0],
    "products.experts": experts,
    "rows.embedding_backward": lambda words, ids, gs: torch.ops.aten.embedding_dense_backward(
        gs, ids, words, -1, False
    ),
    "segment_sums": lambda offsets, xs: torch.segment_reduce(xs, "sum", offsets=offsets),
    "tensor.causal_attention": fused_attention,
    "tensor.decode_attention": fused_attention,
}
