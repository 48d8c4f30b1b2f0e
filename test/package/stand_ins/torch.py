"""As much of PyTorch as docs/embedding/python.md uses. Its memory is in a context of its own."""

from contextlib import nullcontext
from types import SimpleNamespace

import heddle
import numpy as np

context = heddle.Context()
cuda = SimpleNamespace(
    current_stream=lambda _device: SimpleNamespace(cuda_stream=0), device=nullcontext
)


class Tensor:
    device = "cuda"

    def __init__(self, array: heddle.DeviceArray) -> None:
        self.array = array
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__

    def tolist(self) -> object:
        return self.array.numpy().tolist()


from_dlpack = Tensor


def zeros(*shape: int, device: str) -> Tensor:
    assert device == Tensor.device
    return Tensor(context.to_device(np.zeros(shape, np.float32)))
