#!/usr/bin/env python3
"""Runs the `heddle` command in processes that keep the CUDA driver started.

Starting the driver takes up to a second, and the kit has thousands of commands to run. So workers
hold the device's primary context, and call the command's own `main` for one client after another.
Run as a program, this file is a client, and behaves as `heddle` does.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

STANDARD_FILES = [0, 1, 2]
# With this status the context may be broken for good, so the worker makes way for a new one.
ENVIRONMENT_FAILED = 3
PR_SET_PDEATHSIG = 1
WORKER_DIED = 128 + signal.SIGKILL


def ask(words: list[str]) -> int:
    # A client that outlived its step would keep a worker busy.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    request = {"words": words, "folder": os.getcwd(), "environment": dict(os.environ)}
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(os.environ["HEDDLE_RESIDENT_SOCKET"])
        socket.send_fds(worker, [b"."], STANDARD_FILES)
        worker.sendall(json.dumps(request).encode() + b"\n")
        with contextlib.suppress(ConnectionResetError):
            if status := worker.recv(1):
                return status[0]
    print("heddle: the command crashed, or ran out of time", file=sys.stderr)
    return WORKER_DIED


def start_driver() -> None:
    """Whatever fails here fails again in the command, which explains it."""
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def die_with(client: socket.socket, is_done: threading.Event) -> None:
    """A client is killed when it runs out of time. Only the worker's death stops its kernel."""
    with contextlib.suppress(OSError):
        client.recv(1)
    if not is_done.is_set():
        os.kill(os.getpid(), signal.SIGKILL)


def answer(client: socket.socket, command: ctypes.CDLL) -> int:
    _, files, _, _ = socket.recv_fds(client, 1, len(STANDARD_FILES))
    with client.makefile("rb") as lines:
        request = json.loads(lines.readline())
    is_done = threading.Event()
    watcher = threading.Thread(target=die_with, args=(client, is_done), daemon=True)
    watcher.start()
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    own_files = [os.dup(number) for number in STANDARD_FILES]
    replace_standard_files(files)

    words = [os.fsencode(word) for word in ["heddle", *request["words"]]]
    status = int(command.main(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))

    ctypes.CDLL(None).fflush(None)
    replace_standard_files(own_files)
    is_done.set()
    client.sendall(bytes([status]))
    watcher.join()
    return status


def replace_standard_files(files: list[int]) -> None:
    for number, file in zip(STANDARD_FILES, files, strict=True):
        os.dup2(file, number)
        os.close(file)


def work(listener: socket.socket, library: str) -> None:
    command = None
    while True:
        client, _ = listener.accept()
        with client:
            if not command:
                start_driver()
                command = ctypes.CDLL(library)
            if answer(client, command) == ENVIRONMENT_FAILED:
                return


class Workers:
    """Each worker that ends is replaced."""

    def __init__(self, library: Path, listener: socket.socket) -> None:
        self.library = library
        self.listener = listener
        self.started: list[subprocess.Popen[bytes]] = []
        self.lock = threading.Lock()
        self.is_stopped = False

    def keep_one(self) -> None:
        number = self.listener.fileno()
        command = [sys.executable, "-S", __file__, "--work", str(number), str(self.library)]
        while True:
            with self.lock:
                if self.is_stopped:
                    return
                worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[number])
                self.started.append(worker)
            worker.wait()

    def stop(self) -> None:
        with self.lock:
            self.is_stopped = True
            for worker in self.started:
                worker.kill()


@contextlib.contextmanager
def serving(library: Path, count: int) -> Iterator[Workers]:
    """Meanwhile $HEDDLE_RESIDENT_COMMAND is a command that the workers carry out."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        os.environ["HEDDLE_RESIDENT_SOCKET"] = address = f"{folder}/socket"
        os.environ["HEDDLE_RESIDENT_COMMAND"] = __file__
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        workers = Workers(library, listener)
        for _ in range(count):
            threading.Thread(target=workers.keep_one, daemon=True).start()
        try:
            yield workers
        finally:
            workers.stop()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(socket.socket(fileno=int(sys.argv[2])), sys.argv[3])
    else:
        sys.exit(ask(sys.argv[1:]))
