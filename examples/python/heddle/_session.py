"""A heddle_context, made safe to share between Python's threads and its garbage collector."""

import ctypes
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ._c import library
from ._errors import BY_STATUS, DeviceError, InternalError
from ._streams import Stream

# Enough to keep the device busy, without the host piling up temporaries far ahead of it.
MAX_HOLDS = 16


class Hold(NamedTuple):
    """Keeps what was lent to queued work alive until the fence after that work is passed."""

    fence: ctypes.c_void_p
    lent: object


def is_passed(fence: ctypes.c_void_p) -> bool:
    """If the driver has faulted the answer is no, and the next call raises that."""
    answer = ctypes.c_int(0)
    library().heddle_fence_query(fence, ctypes.byref(answer))
    return bool(answer)


def free(handle: int, dropped_programs: list[int], holds: deque[Hold]) -> None:
    while holds:
        library().heddle_fence_free(holds[0].fence)
        holds.popleft()
    while dropped_programs:
        library().heddle_program_free(dropped_programs.pop())
    library().heddle_context_free(handle)


class Session:
    def __init__(self, ordinal: int) -> None:
        self.handle: int = library().heddle_context_new()
        if not self.handle:
            raise DeviceError("out of host memory")
        self.ordinal = ordinal
        self.stream = Stream(0)
        self._lock = threading.Lock()
        self._dropped_programs: list[int] = []
        self._holds: deque[Hold] = deque()
        # At exit the driver may already be gone, and the process frees everything anyway.
        weakref.finalize(
            self, free, self.handle, self._dropped_programs, self._holds
        ).atexit = False

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self._free_dropped_programs()
                ended = self._end_holds()
        # A tensor's library may call back into heddle as it frees one, so the lock goes first.
        ended.clear()

    def drop_program(self, program: int) -> None:
        """The collector may call this on any thread, even in a call, so it must never wait."""
        self._dropped_programs.append(program)
        if self._lock.acquire(blocking=False):
            self._free_dropped_programs()
            self._lock.release()

    def _free_dropped_programs(self) -> None:
        while self._dropped_programs:
            library().heddle_program_free(self._dropped_programs.pop())

    def _end_holds(self) -> list[Hold]:
        ended: list[Hold] = []
        while len(self._holds) > MAX_HOLDS or (self._holds and is_passed(self._holds[0].fence)):
            ended.append(self._holds.popleft())
            library().heddle_fence_free(ended[-1].fence)
        return ended

    # The rest are for the holder of the lock.

    def check(self, status: int) -> None:
        if status != 0:
            message = library().heddle_error_message(self.handle).decode(errors="replace")
            location = library().heddle_error_location(self.handle).read()
            raise BY_STATUS.get(status, InternalError)(message, location)

    def sync(self) -> None:
        self.check(library().heddle_sync(self.handle))

    def raise_kept_failure(self) -> None:
        """Comes before another library gets a result, and waits only if a call may have failed."""
        if library().heddle_may_have_failed(self.handle):
            self.sync()

    def hold(self, lent: object) -> None:
        """Keeps the object alive until all the work that is now queued is done."""
        fence = ctypes.c_void_p()
        self.check(library().heddle_fence_new(self.handle, ctypes.byref(fence)))
        self._holds.append(Hold(fence, lent))

    def use_stream(self, stream: Stream) -> None:
        """Later work follows all that is in the old stream, which is kept alive until now."""
        self.check(library().heddle_set_stream(self.handle, stream.handle))
        self.stream = stream
