"""The declarations of heddle.h and runtime.h, and finding the library that has them."""

import ctypes
import functools
import operator
import os
import shutil
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from ._errors import DeviceError, ProgramError
from ._errors import Location as SourceLocation

SONAME = "libheddle.so.0"
ON_DEVICE = 1
READ_ONLY = 4

# Each is in the order of its enumeration.
DEVICES = ("cuda", "sim", "interp")
FORMATS = ("hed", "futhark")
OUTPUTS = ("ir", "ptx", "llvm", "manifest")
SCALARS = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)


class Location(ctypes.Structure):
    _fields_ = [("file", c_char_p), ("line", c_uint32), ("column", c_uint32)]

    def read(self) -> SourceLocation | None:
        return SourceLocation(os.fsdecode(self.file), self.line, self.column) if self.file else None


class Value(ctypes.Structure):
    _fields_ = [
        ("scalar", c_int),
        ("rank", c_size_t),
        ("sizes", POINTER(c_int64)),
        ("data", c_void_p),
        ("strides", POINTER(c_int64)),
        ("flags", c_uint32),
        ("owner", c_void_p),
    ]


class Binder(ctypes.Structure):
    _fields_ = [("declaration", c_char_p), ("scalar", c_int), ("rank", c_size_t)]


class Entry(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("parameter_count", c_size_t),
        ("parameters", POINTER(Binder)),
        ("result_count", c_size_t),
        ("results", POINTER(Binder)),
    ]


class Remark(ctypes.Structure):
    _fields_ = [
        ("source", c_char_p),
        ("is_missed", c_int),
        ("location", Location),
        ("message", c_char_p),
    ]


class Notice(ctypes.Structure):
    """A heddle_warning."""

    _fields_ = [("location", Location), ("message", c_char_p)]


# The result of each function, and then its parameters. `c_void_p` stands for any pointer.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "context_new": (c_void_p,),
    "context_free": (None, c_void_p),
    "context_open": (c_int, c_void_p, c_int, c_int, c_void_p),
    "error_message": (c_char_p, c_void_p),
    "error_location": (Location, c_void_p),
    "device_name": (c_char_p, c_void_p),
    "set_option": (c_int, c_void_p, c_char_p, c_char_p),
    "set_tuning": (c_int, c_void_p, c_char_p, c_char_p),
    "stream": (c_void_p, c_void_p),
    "set_stream": (c_int, c_void_p, c_void_p),
    "sync": (c_int, c_void_p),
    "may_have_failed": (c_int, c_void_p),
    "fence_new": (c_int, c_void_p, c_void_p),
    "fence_query": (c_int, c_void_p, c_void_p),
    "fence_free": (None, c_void_p),
    "value_retain": (None, c_void_p),
    "value_release": (None, c_void_p),
    "value_copy": (c_int, c_void_p, c_void_p, c_void_p),
    "value_from_dlpack": (c_int, c_void_p, c_void_p, c_void_p),
    "value_to_dlpack": (c_int, c_void_p, c_void_p, c_void_p),
    "value_to_legacy_dlpack": (c_int, c_void_p, c_void_p, c_void_p),
    "program_parse": (c_int, c_void_p, c_int, c_char_p, c_char_p, c_size_t, c_void_p),
    "program_load": (c_int, c_void_p, c_char_p, c_size_t, c_void_p),
    "program_save": (c_int, c_void_p, c_void_p, c_void_p),
    "program_free": (None, c_void_p),
    "program_lower": (c_int, c_void_p),
    "program_emit": (c_int, c_void_p, c_int, c_void_p),
    "program_remark": (c_int, c_void_p, c_size_t, c_void_p),
    "program_warning": (c_int, c_void_p, c_size_t, c_void_p),
    "program_entry": (c_int, c_void_p, c_char_p, c_void_p),
    "program_entry_at": (POINTER(Entry), c_void_p, c_size_t),
    "program_tune": (c_int, c_void_p, c_char_p, c_int64),
    "call": (c_int, c_void_p, c_char_p, c_void_p, c_size_t, c_void_p, c_size_t),
    "result_sizes": (c_int, c_void_p, c_char_p, c_void_p, c_size_t, c_void_p, c_size_t),
}


def find_library() -> str:
    """$HEDDLE_LIBRARY, else the library of the heddle command on PATH, else the system's."""
    if chosen := os.environ.get("HEDDLE_LIBRARY"):
        return chosen
    if command := shutil.which("heddle"):
        prefix = Path(command).resolve().parent.parent
        for path in prefix.glob(f"lib*/{SONAME}"):
            return str(path)
    return SONAME


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(find_library())
    except OSError as error:
        raise DeviceError(
            f"cannot load libheddle ({error}); put the heddle command on PATH, or set "
            f"HEDDLE_LIBRARY to the path of {SONAME}"
        ) from None
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(loaded, f"heddle_{name}")
        function.restype = result
        function.argtypes = parameters
    return loaded


def integer(what: str, number: int, kind: Any) -> int:
    """ctypes itself would drop the bits that do not fit."""
    number = operator.index(number)
    if kind(number).value != number:
        raise ProgramError(f"{what} is out of range: {number}")
    return number


def string(text: str) -> bytes:
    """C would take a null character for the end."""
    if "\0" in text:
        raise ProgramError(f"{text!r} has a null character")
    return os.fsencode(text)


def choose(what: str, word: str, choices: tuple[str, ...]) -> int:
    if word not in choices:
        raise ValueError(f"unknown {what} {word!r}; there are {', '.join(choices)}")
    return choices.index(word)
