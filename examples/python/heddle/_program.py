"""Programs, and calling their entries."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple

from . import _c, _dlpack
from ._c import ON_DEVICE, OUTPUTS, SCALARS, Value, choose, integer, library, string
from ._errors import CallError, Location
from ._session import Session
from ._streams import Stream, as_stream, current_stream
from ._values import DeviceArray, HostArray, Loan, adopt


class Binder(NamedTuple):
    declaration: str
    dtype: str
    rank: int


class Remark(NamedTuple):
    """Something that a pass did, or could not do."""

    pass_name: str
    is_missed: bool
    location: Location | None
    message: str


def read_binders(binders: Sequence[_c.Binder]) -> tuple[Binder, ...]:
    return tuple(Binder(one.declaration.decode(), SCALARS[one.scalar], one.rank) for one in binders)


def value_array(values: Sequence[Value]) -> "ctypes.Array[Value]":
    return (Value * len(values))(*values)


class Program:
    """Made by a Context. Indexing gives an entry, and iterating gives their names."""

    def __init__(self, session: Session, handle: int) -> None:
        self._session = session
        self._handle = handle
        weakref.finalize(self, session.drop_program, handle).atexit = False

    def __iter__(self) -> Iterator[str]:
        for index in itertools.count():
            entry = library().heddle_program_entry_at(self._handle, index)
            if not entry:
                return
            yield entry.contents.name.decode()

    def __getitem__(self, name: str) -> "Entry":
        entry = ctypes.POINTER(_c.Entry)()
        with self._session.exclusive():
            self._ask(library().heddle_program_entry, string(name), ctypes.byref(entry))
        return Entry(self, entry.contents)

    def emit(self, output: Literal["ir", "ptx", "llvm", "manifest"]) -> str:
        text = ctypes.c_char_p()
        kind = choose("output", output, OUTPUTS)
        with self._session.exclusive():
            self._ask(library().heddle_program_emit, kind, ctypes.byref(text))
            return (text.value or b"").decode()

    def save(self) -> bytes:
        """Compiles every kernel, for `Context.restore`."""
        saved, size = ctypes.c_void_p(), ctypes.c_size_t()
        with self._session.exclusive():
            self._ask(library().heddle_program_save, ctypes.byref(saved), ctypes.byref(size))
            return ctypes.string_at(saved, size.value)

    def tune(self, name: str, value: int) -> None:
        """Sets a tuning value that is read at launch."""
        value = integer(name, value, ctypes.c_int64)
        with self._session.exclusive():
            self._ask(library().heddle_program_tune, string(name), value)

    def warnings(self) -> list[str]:
        """Such as why a restored program's code was compiled again."""
        messages: list[str] = []
        found = ctypes.pointer(_c.Notice())
        with self._session.exclusive():
            while library().heddle_program_warning(self._handle, len(messages), found):
                messages.append(found.contents.message.decode(errors="replace"))
        return messages

    def remarks(self) -> list[Remark]:
        remarks: list[Remark] = []
        found = _c.Remark()
        with self._session.exclusive():
            self._ask(library().heddle_program_lower)
            while library().heddle_program_remark(self._handle, len(remarks), ctypes.byref(found)):
                name, message = found.source.decode(), found.message.decode()
                remarks.append(Remark(name, bool(found.is_missed), found.location.read(), message))
        return remarks

    def _ask(self, function: Any, *arguments: object) -> None:
        self._session.check(function(self._handle, *arguments))


class Entry:
    def __init__(self, program: Program, entry: _c.Entry) -> None:
        self._program = program
        self._session = program._session
        self.name: str = entry.name.decode()
        self.parameters = read_binders(entry.parameters[: entry.parameter_count])
        self.results = read_binders(entry.results[: entry.result_count])

    def __call__(
        self, *arguments: object, out: Sequence[object] = (), stream: object = None
    ) -> Any:
        """Gives the result, or a tuple of several.

        If any argument is on the GPU, they are DeviceArrays, and the call does not wait for them.
        Otherwise they are NumPy's. `out` is a tuple with a dense array to take each result.
        """
        if not isinstance(out, tuple | list) or not all(hasattr(to, "__dlpack__") for to in out):
            raise TypeError("out must be a tuple of arrays")
        _dlpack.delete_abandoned_offers()
        tensors = [item for item in (*arguments, *out) if _dlpack.is_on_gpu(item)]
        foreign = [tensor for tensor in tensors if not self._is_own(tensor)]
        chosen, must_wait = self._choose_stream(foreign, stream)
        lent = self._lend("takes", "argument", self.parameters, arguments, chosen)
        buffers = self._lend("gives", "result", self.results, out, chosen) if out else []
        with self._session.exclusive(), ExitStack() as cleanups:
            blanks = [Value(flags=ON_DEVICE if tensors else 0)] * len(self.results)
            values = value_array([loan.value(cleanups) for loan in lent])
            results = value_array([loan.value(cleanups) for loan in buffers] or blanks)
            if tensors or stream is not None:
                self._session.use_stream(chosen)
            self._ask(library().heddle_call, values, results)
            made = out or [adopt(self._session, result) for result in results]
            if must_wait:
                self._session.sync()
            elif foreign and stream is not None:
                # Their libraries do not know of this stream, and would reuse the memory at once.
                self._session.hold(lent + buffers)
            elif out and stream is None and not all(map(self._is_own, out)):
                self._session.raise_kept_failure()
        given = tuple(item.numpy()[()] if isinstance(item, HostArray) else item for item in made)
        return given[0] if len(given) == 1 else given

    def result_shapes(self, *arguments: object) -> list[tuple[int | None, ...]]:
        """Runs no kernel. A size that depends on the elements of an argument is None."""
        lent = self._lend("takes", "argument", self.parameters, arguments, self._session.stream)
        sizes = (ctypes.c_int64 * sum(result.rank for result in self.results))()
        with self._session.exclusive(), ExitStack() as cleanups:
            values = value_array([loan.value(cleanups) for loan in lent])
            self._ask(library().heddle_result_sizes, values, sizes)
        known = (size if size >= 0 else None for size in sizes)
        return [tuple(itertools.islice(known, result.rank)) for result in self.results]

    def _is_own(self, tensor: object) -> bool:
        return isinstance(tensor, DeviceArray) and tensor._session is self._session

    def _choose_stream(self, foreign: list[object], wanted: object) -> tuple[Stream, bool]:
        """Also says whether to wait, as a library on another stream might reuse a tensor early."""
        if wanted is not None:
            return as_stream(wanted), False
        streams = [current_stream(tensor) for tensor in foreign]
        chosen = next((stream for stream in streams if stream is not None), self._session.stream)
        return chosen, any(stream is None or stream.handle != chosen.handle for stream in streams)

    def _lend(
        self,
        verb: str,
        noun: str,
        binders: Sequence[Binder],
        items: Sequence[object],
        stream: Stream,
    ) -> list[Loan]:
        if len(items) != len(binders):
            plural = "" if len(binders) == 1 else "s"
            raise CallError(f"'{self.name}' {verb} {len(binders)} {noun}{plural}, not {len(items)}")
        return [
            Loan(self._session, item, binder.dtype, stream.number)
            for item, binder in zip(items, binders, strict=True)
        ]

    def _ask(self, function: Any, arguments: "ctypes.Array[Any]", out: "ctypes.Array[Any]") -> None:
        self._program._ask(function, self.name.encode(), arguments, len(arguments), out, len(out))
