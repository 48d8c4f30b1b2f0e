"""Runs heddle programs on NumPy arrays, and on GPU tensors through DLPack.

    softmax = heddle.Context().load("softmax.hed")["main"]
    weights = softmax(numpy.zeros((2, 3), numpy.float32))

docs/embedding/python.md is the manual.
"""

from ._context import Context, version
from ._errors import CallError, DeviceError, Error, InternalError, Location, ProgramError
from ._program import Binder, Entry, Program, Remark
from ._values import DeviceArray

__all__ = [
    "Binder",
    "CallError",
    "Context",
    "DeviceArray",
    "DeviceError",
    "Entry",
    "Error",
    "InternalError",
    "Location",
    "Program",
    "ProgramError",
    "Remark",
    "version",
]
