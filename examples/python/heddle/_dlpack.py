"""DLPack's capsules. libheddle reads and fills in the tensors inside them."""

import ctypes
import sys
import threading
from ctypes import c_char_p, c_int, c_uint32, c_uint64, c_void_p, py_object
from typing import Any

from ._streams import on_gpu_of

VERSION = (1, 0)
CUDA = 2
GPU_MEMORIES = (CUDA, 13)  # The second is managed memory.
VERSIONED = b"dltensor_versioned"
LEGACY = b"dltensor"

DLTensor = c_uint64 * 6
Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    ]


class LegacyTensor(ctypes.Structure):
    _fields_ = [("tensor", DLTensor), ("manager", c_void_p), ("deleter", Deleter)]


# Prototypes of our own, since other modules may set other types on ctypes.pythonapi's.
capsule_new = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_is_named = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_gpu(tensor: Any) -> bool:
    return hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] in GPU_MEMORIES


def ask_for_capsule(tensor: Any, stream: int | None) -> object:
    try:
        return tensor.__dlpack__(stream=stream, max_version=VERSION)
    except TypeError:
        return tensor.__dlpack__(stream=stream)


def borrow(tensor: Any, gpu_stream: int) -> tuple[ManagedTensor, object]:
    """Gives a description with no deleter, and the capsule, which still owns the memory."""
    if is_on_gpu(tensor):
        with on_gpu_of(tensor):
            capsule = ask_for_capsule(tensor, gpu_stream)
    else:
        capsule = ask_for_capsule(tensor, None)
    if not capsule_is_named(capsule, VERSIONED):
        fields = DLTensor.from_address(capsule_pointer(capsule, LEGACY))
        return ManagedTensor(version=VERSION, tensor=fields), capsule
    theirs = ManagedTensor.from_address(capsule_pointer(capsule, VERSIONED))
    if theirs.version[0] != VERSION[0]:
        raise BufferError(f"the tensor is of DLPack version {theirs.version[0]}, and not 1")
    return ManagedTensor(theirs.version, flags=theirs.flags, tensor=theirs.tensor), capsule


# A capsule that no consumer takes must delete its tensor. A destructor written in Python would
# destroy any exception that is in flight, so capsules have none, and are watched from here.
offered: list[object] = []
offered_lock = threading.Lock()


def offer(tensor: c_void_p, name: bytes) -> object:
    capsule: object = capsule_new(tensor, name, None)
    with offered_lock:
        offered.append(capsule)
    return capsule


def delete_abandoned_offers() -> None:
    with offered_lock:
        for position in reversed(range(len(offered))):
            # One reference is the list's, and one the argument's.
            if sys.getrefcount(offered[position]) > 2:
                continue
            capsule = offered.pop(position)
            for name, form in ((VERSIONED, ManagedTensor), (LEGACY, LegacyTensor)):
                if capsule_is_named(capsule, name):  # A consumer would have renamed it.
                    tensor = capsule_pointer(capsule, name)
                    form.from_address(tensor).deleter(tensor)
