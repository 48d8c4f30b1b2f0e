"""Between Python's arrays and heddle_values."""

import ctypes
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _dlpack
from ._c import ON_DEVICE, READ_ONLY, SCALARS, Value, library
from ._errors import CallError
from ._numbers import as_array, numpy_type
from ._session import Session
from ._streams import as_stream


class Owned:
    """A value that heddle has made, and releases when this is collected."""

    def __init__(self, value: Value) -> None:
        self._value = Value.from_buffer_copy(value)
        self.shape: tuple[int, ...] = tuple(value.sizes[: value.rank])
        self.dtype: str = SCALARS[value.scalar]
        release = library().heddle_value_release
        weakref.finalize(self, release, ctypes.pointer(self._value)).atexit = False


class HostArray(Owned):
    """The base of a NumPy array whose elements are a result."""

    def numpy(self) -> NDArray[Any]:
        dtype = numpy_type(self.dtype)
        self.__array_interface__ = {
            "version": 3,
            "shape": self.shape,
            "typestr": dtype.str,
            "data": (self._value.data, False),
        }
        return np.asarray(self).view(dtype)


class DeviceArray(Owned):
    """A dense array in a GPU's memory, which work that is still queued may be writing.

    `torch.from_dlpack` and `cupy.from_dlpack` share it with no copy, and so does any entry.
    """

    def __init__(self, session: Session, value: Value) -> None:
        super().__init__(value)
        self._session = session

    def __repr__(self) -> str:
        return f"<heddle.DeviceArray of {self.dtype}, with the shape {self.shape}>"

    def numpy(self) -> NDArray[Any]:
        """Waits, raises the first failure of a call that did not wait, and gives a copy."""
        session, copy = self._session, Value()
        with session.exclusive():
            source, target = ctypes.byref(self._value), ctypes.byref(copy)
            session.check(library().heddle_value_copy(session.handle, source, target))
        return HostArray(copy).numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray is on a GPU, so NumPy can only have a copy of it")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA, self._session.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported only where it is; numpy() makes a copy")
        _dlpack.delete_abandoned_offers()
        with self._session.exclusive():
            if stream != -1:
                self._session.raise_kept_failure()
                self._make_visible_in(stream or 0)
            return self._export(max_version is not None and max_version >= _dlpack.VERSION)

    def _make_visible_in(self, stream: int) -> None:
        ours = self._session.stream
        self._session.use_stream(as_stream(stream))
        self._session.use_stream(ours)

    def _export(self, is_versioned: bool) -> object:
        heddle, tensor = library(), ctypes.c_void_p()
        convert = (
            heddle.heddle_value_to_dlpack if is_versioned else heddle.heddle_value_to_legacy_dlpack
        )
        shared = ctypes.pointer(Value.from_buffer_copy(self._value))
        heddle.heddle_value_retain(shared)
        status = convert(self._session.handle, shared, ctypes.byref(tensor))
        heddle.heddle_value_release(shared)  # It is empty, unless that failed.
        self._session.check(status)
        return _dlpack.offer(tensor, _dlpack.VERSIONED if is_versioned else _dlpack.LEGACY)


def integers(numbers: Sequence[int]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(numbers))(*numbers)


class Loan:
    """An object whose memory is lent to a call, for as long as this lives."""

    def __init__(self, session: Session, item: object, scalar: str, stream: int) -> None:
        """A tensor's library may call back into heddle, so the session must not be locked."""
        self._session = session
        self._tensor: _dlpack.ManagedTensor | None = None
        self._value = Value()
        self._memory = item
        if isinstance(item, DeviceArray) and item._session is session:
            self._value = item._value
        elif hasattr(item, "__dlpack__") and not isinstance(item, np.ndarray):
            self._tensor, self._memory = _dlpack.borrow(item, stream)
        else:
            self._describe(as_array(item, scalar))

    def _describe(self, array: NDArray[Any]) -> None:
        if array.dtype.name not in SCALARS:
            raise CallError(f"heddle has no type for elements of {array.dtype}")
        flags = 0 if array.flags.writeable else READ_ONLY
        # heddle counts strides in elements, which a field of a record array may not allow.
        if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
            array, flags = array.astype(array.dtype.newbyteorder("=")), READ_ONLY
        self._memory = array
        sizes = integers(array.shape)
        strides = integers([stride // array.itemsize for stride in array.strides])
        scalar = SCALARS.index(array.dtype.name)
        self._value = Value(scalar, array.ndim, sizes, array.ctypes.data, strides, flags)

    def value(self, cleanups: ExitStack) -> Value:
        """It is valid until the cleanups have run. The session must be locked."""
        if self._tensor:
            session, value = self._session, ctypes.byref(self._value)
            tensor = ctypes.byref(self._tensor)
            session.check(library().heddle_value_from_dlpack(session.handle, tensor, value))
            cleanups.callback(library().heddle_value_release, value)
        return self._value


def adopt(session: Session, value: Value) -> DeviceArray | HostArray:
    return DeviceArray(session, value) if value.flags & ON_DEVICE else HostArray(value)
