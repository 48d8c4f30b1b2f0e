"""Gets the code that torch.compile generates for an H100, and runs it under recording.py.

The mode is the default one, except that products take Inductor's Triton templates, as they may
under max-autotune. Where Inductor would time several candidates, each becomes a variant.
"""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from types import ModuleType, SimpleNamespace
from typing import NoReturn

import torch
from programs import Program
from recording import (
    MAX_SHARED_BYTES,
    MULTIPROCESSORS,
    Calls,
    NeedsLibrary,
    has_tensor_cores,
    processor_seconds,
)
from torch import Tensor
from torch._dynamo.device_interface import CudaInterface
from torch._inductor import config, scheduler, select_algorithm
from torch._inductor.codecache import PyCodeCache
from torch._inductor.compile_fx import compile_fx
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch._inductor.select_algorithm import TritonTemplateCaller
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

# Of a template's twenty or so tiles, those that are compiled and tried.
TEMPLATE_TILES = 3
# A step of a tile is unrolled. With more than this in a thread, it spills and compiles slowly.
MAX_UNROLLED_FMAS = 2048
# Up to this many, all combinations of the kernels' candidates are tried.
MAX_COMBINATIONS = 6

SETTINGS = {
    "benchmark_template_fusion": False,
    "compile_threads": 1,
    "force_disable_caches": True,
    "joint_graph_constant_folding": False,  # It would run on the GPU.
    "max_autotune_conv_backends": "TRITON",
    "max_autotune_gemm": True,
    "max_autotune_gemm_backends": "TRITON",
    "shape_padding": False,  # It is decided by timing.
    "use_static_triton_launcher": False,
}


class Generated(BaseException):
    """Carries the wrapper's source out of Inductor, past its handlers."""


def stop_with_source(graph: GraphLowering) -> NoReturn:
    raise Generated(graph.codegen()[0].value)


def install(architecture: int) -> None:
    major, minor = divmod(architecture, 10)
    properties = SimpleNamespace(
        name="NVIDIA H100",
        major=major,
        minor=minor,
        multi_processor_count=MULTIPROCESSORS,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        warp_size=32,
        shared_memory_per_block=49152,
        shared_memory_per_block_optin=MAX_SHARED_BYTES,
        shared_memory_per_multiprocessor=MAX_SHARED_BYTES + 1024,
        L2_cache_size=50 << 20,
        total_memory=80 << 30,
    )
    for owner in (torch.cuda, CudaInterface, CudaInterface.Worker):
        owner.get_device_properties = lambda device=None: properties
        owner.is_bf16_supported = lambda including_emulation=True: major >= 8
        owner.current_device = lambda: 0
        owner.set_device = owner.exchange_device = owner.maybe_exchange_device = lambda _: 0
    torch.cuda._DeviceGuard = contextlib.nullcontext
    scheduler.has_triton = lambda: True
    triton_helpers.set_driver_to_gpu = lambda: None
    GraphLowering.compile_to_module = stop_with_source
    for name, value in SETTINGS.items():
        setattr(config, name, value)


def tile_of(choice: TritonTemplateCaller) -> tuple[int, ...]:
    sizes = dict(re.findall(r"BLOCK_(\w)=(\d+)", choice.description))
    return tuple(int(sizes[axis]) for axis in "MNK")


def shortlist(choices: Sequence[object]) -> list[TritonTemplateCaller]:
    """One choice for each shape of tile, by a rough cost: its waves, times its sums and loads."""

    def cost(choice: TritonTemplateCaller) -> tuple[float, int]:
        rows, columns, depth = tile_of(choice)
        waves = math.ceil(math.prod(choice.layout.size) / (rows * columns * MULTIPROCESSORS))
        work = waves * (rows * columns + 16 * (rows + columns))
        warps = int(re.findall(r"num_warps=(\d+)", choice.description)[0])
        unrolled = rows * columns * depth // (32 * warps)
        is_too_deep = unrolled > MAX_UNROLLED_FMAS and not has_tensor_cores()
        return work * (4 if is_too_deep else 1), -depth

    best: dict[tuple[int, ...], TritonTemplateCaller] = {}
    for choice in sorted((c for c in choices if isinstance(c, TritonTemplateCaller)), key=cost):
        best.setdefault(tile_of(choice)[:2], choice)
    if not best:
        raise NeedsLibrary("a product")
    return list(best.values())


def generate(program: Program, arguments: Sequence[object], rank: int) -> str:
    """Gives the wrapper's source, with the tile of that rank in each template."""
    select_algorithm.clear_preprocessing_fns()
    select_algorithm.add_preprocessing_fn(lambda choices: shortlist(choices)[: rank + 1][-1:])

    def with_scalars(*tensors: Tensor) -> list[Tensor]:
        rest = iter(tensors)
        results = program(*(next(rest) if isinstance(a, Tensor) else a for a in arguments))
        return [results] if isinstance(results, Tensor) else list(results)

    kinds = [(a.shape, a.dtype) for a in arguments if isinstance(a, Tensor)]
    with FakeTensorMode(), torch.no_grad():
        tensors = [torch.empty(shape, dtype=dtype, device="cuda:0") for shape, dtype in kinds]
        graph = make_fx(with_scalars)(*tensors)
        try:
            compile_fx(graph, tensors)
        except Generated as generated:
            return str(generated)
    raise AssertionError("Inductor generated no code")


def load(source: str) -> ModuleType:
    if library := re.search(r"= torch\.ops\.([\w.]+)\(|extern_kernels\.(\w+)\(", source):
        raise NeedsLibrary(library[1] or library[2])
    wrapper: ModuleType = PyCodeCache.load(source)
    vars(wrapper).update(
        empty_strided_cuda=lambda *layout: torch.empty_strided(
            *layout[:2], dtype=layout[2], device="meta"
        ),
        get_raw_stream=lambda _: 0,
    )
    return wrapper


def combinations(counts: list[int]) -> list[tuple[int, ...]]:
    if math.prod(counts) <= MAX_COMBINATIONS:
        return list(itertools.product(*map(range, counts)))
    return [tuple(min(i, count - 1) for count in counts) for i in range(max(counts))]


def call_candidates(wrapper: ModuleType, arguments: Sequence[object]) -> Calls:
    kernels = [value for value in vars(wrapper).values() if isinstance(value, CachingAutotuner)]
    for kernel in kernels:
        kernel.precompile()
    for choices in combinations([len(kernel.launchers) for kernel in kernels]):
        for kernel, choice in zip(kernels, choices, strict=True):
            kernel.run = kernel.launchers[choice]
        yield wrapper.call([argument for argument in arguments if isinstance(argument, Tensor)])


def compile_variants(
    program: Program, arguments: Sequence[object]
) -> Iterator[tuple[Calls, float]]:
    """With the seconds that it took to trace the program and generate the wrapper."""
    for rank in range(TEMPLATE_TILES):
        start = processor_seconds()
        source = generate(program, arguments, rank)
        seconds = processor_seconds() - start
        yield call_candidates(load(source), arguments), seconds
        if "triton_heuristics.template(" not in source:
            return
