"""CUDA streams, as other libraries name them."""

import ctypes
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from ._c import integer

# DLPack may not say 0 for CUDA's default stream.
LEGACY_DEFAULT = 1


class Stream(NamedTuple):
    handle: int
    owner: object = None

    @property
    def number(self) -> int:
        return self.handle or LEGACY_DEFAULT


def as_stream(stream: Any) -> Stream:
    """Takes a CUstream's address, or a stream of PyTorch, CuPy or cuda.core."""
    if isinstance(stream, int):
        handle = stream
    elif hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        raise TypeError(f"a {type(stream).__name__} is not a CUDA stream")
    handle = integer("the stream's address", handle, ctypes.c_size_t)
    return Stream(0 if handle == LEGACY_DEFAULT else handle, stream)


def on_gpu_of(tensor: Any) -> AbstractContextManager[object]:
    """Makes the tensor's GPU the current one of its library, which exports only from there."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    guard: AbstractContextManager[object] = nullcontext()
    if torch and isinstance(tensor, torch.Tensor):
        guard = torch.cuda.device(tensor.device)
    elif cupy and isinstance(tensor, cupy.ndarray):
        guard = tensor.device
    return guard


def current_stream(tensor: Any) -> Stream | None:
    """The stream that the tensor's own library is queueing work in, if that is known."""
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor):
        return as_stream(torch.cuda.current_stream(tensor.device))
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(tensor, cupy.ndarray):
        with tensor.device:
            return as_stream(cupy.cuda.get_current_stream())
    return None
