"""Triton kernels, and the host code that launches them.

Sizes are constants of each kernel, as they are of those that torch.compile generates. A host
function takes a program's arguments, and yields its results once for each variant: the launches
since the last `yield` are that variant.
"""

from collections.abc import Callable

from kernels import attention, maps, normalisations, products, reductions, scans
from kernels.common import Variants

PROGRAMS: dict[str, Callable[..., Variants]] = {
    "argmax": reductions.argmax,
    "column_sums": reductions.column_sums,
    "images.channels_flat": reductions.channel_sums,
    "images.channels_nested": reductions.channel_sums,
    "images.convolve_nested": products.convolve_nchw,
    "images.fours": maps.double,
    "images.group_moments": normalisations.group_moments,
    "images.pool_flat": maps.max_pool,
    "images.transposed": maps.transpose,
    "images.turned": maps.transpose,
    "layer_norm": normalisations.layer_norm,
    "loops.discounted": scans.discounted,
    "loops.many_tensors": maps.many_tensors,
    "maps.bias_add": maps.bias_add,
    "maps.gelu": maps.gelu,
    "maps.saxpy": maps.saxpy,
    "maps.scale_rows": maps.scale_rows,
    "matmul": products.product,
    "order.sorted": scans.sort,
    "order.sorted_rows": scans.sort,
    "parallel.column_scans": scans.column_scans,
    "products.centred": products.centred,
    "products.experts": products.experts,
    "products.linear": products.linear,
    "products.nearest": reductions.nearest,
    "products.triangular": products.triangular,
    "products.two_layers": products.two_layers,
    "products.weight_gradient": products.weight_gradient,
    "row_scans": scans.cumsum,
    "row_sums": reductions.row_sums,
    "rows.batch_of_one": normalisations.centre,
    "rows.embedding_backward": reductions.embedding_backward,
    "rows.layer_norm_backward": normalisations.layer_norm_backward,
    "rows.sizes_first": lambda b, n, d, xs: normalisations.centre(xs),
    "scan_f32": scans.cumsum,
    "scan_i32": scans.cumsum,
    "scan_i64": scans.cumsum,
    "scan_i8": scans.cumsum,
    "softmax": normalisations.softmax,
    "stencil": maps.stencil,
    "sum": reductions.row_sums,
    "tensor.batched_relu": products.batched_relu,
    "tensor.causal_attention": attention.causal,
    "tensor.convolve": products.convolve_nhwc,
    "tensor.decode_attention": attention.decode,
    "tensor.product": products.product,
}
