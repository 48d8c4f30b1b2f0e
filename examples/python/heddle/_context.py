"""Contexts, which make programs."""

import ctypes
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from ._c import DEVICES, FORMATS, ON_DEVICE, Value, choose, integer, library, string
from ._dlpack import is_on_gpu
from ._program import Program
from ._session import Session
from ._streams import Stream
from ._values import DeviceArray, Loan

Settings = Mapping[str, str | int | bool]


def version() -> str:
    """The version of the libheddle that is in use."""
    return str(library().heddle_version().decode())


def spell(setting: str | int | bool) -> bytes:
    if isinstance(setting, bool):
        return b"on" if setting else b"off"
    return string(str(setting))


class Context:
    """A device and a stream. Threads may share one, and then take turns.

    With no device, programs can be compiled and not called.
    """

    def __init__(
        self,
        device: Literal["cuda", "sim", "interp"] | None = "cuda",
        ordinal: int = 0,
        *,
        options: Settings | None = None,
        tuning: Settings | None = None,
    ) -> None:
        self._session = session = Session(integer("the ordinal", ordinal, ctypes.c_int))
        for name, value in (options or {}).items():
            session.check(library().heddle_set_option(session.handle, string(name), spell(value)))
        for name, value in (tuning or {}).items():
            session.check(library().heddle_set_tuning(session.handle, string(name), spell(value)))
        if device is not None:
            kind = choose("device", device, DEVICES)
            session.check(library().heddle_context_open(session.handle, kind, ordinal, None))
            session.stream = Stream(library().heddle_stream(session.handle) or 0)

    @property
    def device_name(self) -> str | None:
        name: bytes | None = library().heddle_device_name(self._session.handle)
        return name.decode() if name else None

    def parse(
        self, text: str | bytes, format: Literal["hed", "futhark"] = "hed", file: str = "<text>"
    ) -> Program:
        """`file` is only a name for errors."""
        source = text.encode() if isinstance(text, str) else text
        kind = choose("format", format, FORMATS)
        parse = library().heddle_program_parse
        return self._make_program(parse, kind, string(file), source, len(source))

    def load(self, path: str | os.PathLike[str]) -> Program:
        """Parses a .hed file, or a .fut_soacs file from Futhark."""
        path = Path(path)
        is_futhark = path.suffix == ".fut_soacs"
        return self.parse(path.read_bytes(), "futhark" if is_futhark else "hed", str(path))

    def restore(self, saved: bytes) -> Program:
        """Takes what `Program.save` gave. That holds native code, so it must be trusted."""
        return self._make_program(library().heddle_program_load, saved, len(saved))

    def to_device(self, array: NDArray[Any]) -> DeviceArray:
        session, copy = self._session, Value(flags=ON_DEVICE)
        loan = Loan(session, array, array.dtype.name, session.stream.number)
        with session.exclusive(), ExitStack() as cleanups:
            source, target = ctypes.byref(loan.value(cleanups)), ctypes.byref(copy)
            session.check(library().heddle_value_copy(session.handle, source, target))
            made = DeviceArray(session, copy)
            if is_on_gpu(array):
                session.hold([loan])
        return made

    def sync(self) -> None:
        """Waits for the stream, and raises the first failure of a call that did not wait."""
        with self._session.exclusive():
            self._session.sync()

    def _make_program(self, function: Any, *arguments: object) -> Program:
        session, handle = self._session, ctypes.c_void_p()
        with session.exclusive():
            session.check(function(session.handle, *arguments, ctypes.byref(handle)))
        return Program(session, handle.value or 0)
