"""Runs a program in PyTorch, on the values of stdin, and writes the results to stdout."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import torch
from programs import EAGER, TYPE_NAMES, TYPES
from streams import Value, read_values, write_value
from timing import WARM_UP_CALLS, print_times
from torch import Tensor

Results: TypeAlias = Tensor | Sequence[Tensor]


def upload(value: Value, device: str) -> object:
    tensor = torch.frombuffer(bytearray(value.elements), dtype=TYPES[value.type]).view(value.shape)
    return tensor.to(device) if value.shape else tensor.item()


def download(tensor: Tensor) -> Value:
    elements = tensor.cpu().flatten().view(torch.uint8).numpy().tobytes()
    return Value(TYPE_NAMES[tensor.dtype], tuple(tensor.shape), elements)


def time_on_gpu(call: Callable[[], object]) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop))


def time_on_cpu(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def as_graph(call: Callable[[], Results]) -> Callable[[], Results]:
    """Leaves the library's kernels, without the time that PyTorch takes to reach them."""
    for _ in range(WARM_UP_CALLS):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = call()

    def replay() -> Results:
        graph.replay()
        return results

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=EAGER, metavar="PROGRAM")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses")
    parser.add_argument("--graph", action="store_true", help="replay a CUDA graph of the call")
    parser.add_argument("--time", action="store_true", help="print each call's microseconds")
    options = parser.parse_args()
    is_on_gpu = options.device == "cuda"
    # Convolutions of f32 would otherwise be rounded to TF32.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    arguments = [upload(value, options.device) for value in read_values(sys.stdin.buffer)]
    call: Callable[[], Results] = partial(EAGER[options.program], *arguments)
    if options.graph and is_on_gpu:
        call = as_graph(call)
    if options.time:
        print_times(partial(time_on_gpu if is_on_gpu else time_on_cpu, call))
    results = call()
    for result in [results] if isinstance(results, Tensor) else results:
        write_value(sys.stdout.buffer, download(result))


if __name__ == "__main__":
    main()
