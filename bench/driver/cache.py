"""Files that are made once, and named after all that went into them."""

import fcntl
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


class NotCached(Exception):
    """What is wanted is not in the cache, and must not be made now. Holds the reason."""


def fingerprint(key: Iterable[object]) -> str:
    """A path in the key stands for its contents."""
    state = hashlib.sha256()
    for part in key:
        state.update(part.read_bytes() if isinstance(part, Path) else repr(part).encode())
    return state.hexdigest()[:16]


class Cache:
    def __init__(self, folder: Path, obstacle: str | None = None) -> None:
        """If there is an `obstacle`, nothing new is made."""
        self.folder = folder
        self.obstacle = obstacle

    def file(self, name: str, key: Iterable[object], make: Callable[[Path], object]) -> Path:
        """Of several that want the same file at once, one makes it and the others wait."""
        path = self.folder / f"{fingerprint(key)}-{name}"
        if path.exists():
            return path
        if self.obstacle:
            raise NotCached(self.obstacle)
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        with (self.folder / "locks" / path.name).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                # An interrupted run must leave nothing that looks finished.
                with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                    make(Path(scratch) / name)
                    (Path(scratch) / name).replace(path)
        return path

    def record(self, name: str, key: Iterable[object], make: Callable[[], object]) -> Any:  # noqa: ANN401
        """The same, for a value that JSON can hold."""
        path = self.file(f"{name}.json", key, lambda path: path.write_text(json.dumps(make())))
        return json.loads(path.read_text())
