"""Runs a plan through the CUDA driver, on the values of stdin, and writes the results to stdout."""

import argparse
import ctypes
import json
import struct
import sys
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from functools import partial
from pathlib import Path
from typing import cast

from plan import Address, Array, Clear, Launch, Plan, Scalar
from streams import Value, read_values, size_in_bytes, write_value
from timing import print_times

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class Replay:
    """Does all that it can beforehand, so that a call is only its launches."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.plan: Plan = json.loads(path.read_text())
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.ask("cuInit", 0)
        self.ask("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", 0))
        self.buffers = [
            self.create("cuMemAlloc_v2", c_size_t(max(size, 1))).value or 0
            for size in self.plan["buffers"]
        ]
        self.modules: dict[str, c_void_p] = {}
        self.steps = [
            self.bind_clear(cast(Clear, step)) if "clear" in step else self.bind_launch(step)
            for step in self.plan["steps"]
        ]

    def ask(self, function: str, *arguments: object) -> None:
        if status := getattr(self.driver, function)(*arguments):
            name = ctypes.c_char_p()
            self.driver.cuGetErrorName(status, byref(name))
            raise OSError(f"{function}: {name.value.decode() if name.value else status}")

    def create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.ask(function, byref(handle), *arguments)
        return handle

    def address(self, at: Address) -> c_uint64:
        return c_uint64(self.buffers[at["buffer"]] + at["offset"])

    def encode(self, parameter: Address | Scalar) -> bytes:
        if "buffer" in parameter:
            return bytes(self.address(cast(Address, parameter)))
        return struct.pack(parameter["format"], parameter["value"])

    def bind_clear(self, step: Clear) -> Callable[[], None]:
        start, size = self.address(step["clear"]), c_size_t(step["bytes"])
        return partial(self.ask, "cuMemsetD8Async", start, 0, size, None)

    def bind_launch(self, step: Launch) -> Callable[[], None]:
        name, shared = step["module"], step["shared_bytes"]
        if name not in self.modules:
            self.modules[name] = self.create("cuModuleLoadData", (self.folder / name).read_bytes())
        kernel = self.create("cuModuleGetFunction", self.modules[name], step["kernel"].encode())
        self.ask("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        encoded = [self.encode(parameter) for parameter in step["parameters"]]
        parameters = (ctypes.c_char_p * len(encoded))(*encoded)
        sizes = (*step["grid"], step["threads"], 1, 1, shared)
        return partial(self.ask, "cuLaunchKernel", kernel, *sizes, None, parameters, None)

    def upload(self, values: list[Value]) -> None:
        expected = [(array["type"], tuple(array["shape"])) for array in self.plan["arguments"]]
        given = [(value.type, value.shape) for value in values]
        if given != expected:
            raise ValueError(f"the plan is for the arguments {expected}, and not for {given}")
        for array, value in zip(self.plan["arguments"], values, strict=True):
            if array["at"]:
                size = c_size_t(len(value.elements))
                self.ask("cuMemcpyHtoD_v2", self.address(array["at"]), value.elements, size)

    def download(self, array: Array) -> Value:
        assert array["at"]
        size = size_in_bytes(array["type"], array["shape"])
        elements = ctypes.create_string_buffer(size)
        self.ask("cuMemcpyDtoH_v2", elements, self.address(array["at"]), c_size_t(size))
        return Value(array["type"], tuple(array["shape"]), elements.raw)

    def call(self) -> None:
        for step in self.steps:
            step()

    def time_call(self, start: c_void_p, stop: c_void_p) -> float:
        self.ask("cuEventRecord", start, None)
        self.call()
        self.ask("cuEventRecord", stop, None)
        self.ask("cuEventSynchronize", stop)
        milliseconds = c_float()
        self.ask("cuEventElapsedTime", byref(milliseconds), start, stop)
        return milliseconds.value


def run(path: Path, is_timed: bool) -> None:
    replay = Replay(path)
    replay.upload(list(read_values(sys.stdin.buffer)))
    if is_timed:
        events = [replay.create("cuEventCreate", 0) for _ in range(2)]
        print_times(partial(replay.time_call, *events))
    else:
        replay.call()
        replay.ask("cuCtxSynchronize")
    for array in replay.plan["results"]:
        write_value(sys.stdout.buffer, replay.download(array))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--time", action="store_true", help="print each call's microseconds")
    options = parser.parse_args()
    try:
        run(options.plan, options.time)
    except (OSError, ValueError) as error:
        sys.exit(f"{options.plan.name}: {error}")


if __name__ == "__main__":
    main()
