"""Copies or clears device memory, so that the simulator estimates the time that this takes.

Usage: fill.py copy|clear BYTES [copy|clear BYTES]...
"""

import ctypes
import sys

driver = ctypes.CDLL("libcuda.so.1")


def call(function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        sys.exit(f"{function} failed with error {status}")


def allocate(size: ctypes.c_size_t) -> ctypes.c_uint64:
    address = ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), size)
    return address


context = ctypes.c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
sizes = [ctypes.c_size_t(max(int(word), 1)) for word in sys.argv[2::2]]
steps = [(size, allocate(size), allocate(size)) for size in sizes]
for action, (size, target, source) in zip(sys.argv[1::2], steps, strict=True):
    if action == "copy":
        call("cuMemcpyDtoDAsync_v2", target, source, size, None)
    else:
        call("cuMemsetD8Async", target, 0, size, None)
call("cuCtxSynchronize")
