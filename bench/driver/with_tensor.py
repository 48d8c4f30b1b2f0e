"""Triton, torch.compile, PyTorch and cuBLAS, whose code is in ../tensor."""

import ast
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from cache import Cache, NotCached, fingerprint
from device import Bench
from measures import Measure
from peer import Peer
from process import run, say
from workloads import BENCH, Argument, Workload

SOURCES = BENCH / "tensor"
ENVIRONMENT = BENCH.parent / "build/tensor-venv"
PYTHON = ENVIRONMENT / "bin/python"
ABSENCE = "it is not installed; `tools/dev bench --install-torch` does that"
# Importing PyTorch takes as long as compiling about this many workloads.
WORKLOADS_PER_PROCESS = 10


def is_installed() -> bool:
    """tools/dev copies the requirements into an environment once it has them."""
    copy = ENVIRONMENT / "requirements.txt"
    return copy.exists() and copy.read_text() == (SOURCES / "requirements.txt").read_text()


@cache
def names_in(file: str, table: str) -> frozenset[str]:
    """The keys of a table of programs. Importing its file would need PyTorch."""
    for node in ast.parse((SOURCES / file).read_text()).body:
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == table:
            assert isinstance(node.value, ast.Dict)
            names: set[str] = set()
            for key, value in zip(node.value.keys, node.value.values, strict=True):
                names |= {ast.literal_eval(key)} if key else names_in(file, ast.unparse(value))
            return frozenset(names)
    raise ValueError(f"{file} has no table {table}")


def describe(argument: Argument) -> dict[str, object]:
    if argument.shape:
        return {"type": argument.type, "shape": argument.shape}
    number = int if argument.type[0] in "iu" else float
    return {"type": argument.type, "shape": (), "value": number(argument.words[0])}


def request_for(workload: Workload) -> dict[str, object]:
    return {"program": workload.program, "arguments": list(map(describe, workload.arguments))}


class Planned(Peer):
    """A compiler whose launches are recorded as plans, which then run without it."""

    compiler: str
    table: tuple[str, str]
    sources: tuple[str, ...]

    def __init__(self, bench: Bench, obstacle: str | None = None) -> None:
        super().__init__(bench, obstacle or (None if is_installed() else ABSENCE))
        self.options = [self.compiler, f"--architecture={bench.device.architecture}"]
        if bench.device.has_tensor_cores:
            self.options.append("--tensor-cores")
        patterns = ("requirements.txt", "prepare.py", "recording.py", "plan.py", *self.sources)
        self.version = fingerprint(path for name in patterns for path in sorted(SOURCES.glob(name)))

    def plans_key(self, workload: Workload) -> list[object]:
        return [self.version, self.options, request_for(workload)]

    def has_plans(self, workload: Workload) -> bool:
        try:
            self.folder(workload)
        except NotCached:
            return False
        return True

    def folder(self, workload: Workload) -> Path:
        finished = Cache(self.cache.folder, self.cache.obstacle or "its plans could not be made")
        return finished.file("plans", self.plans_key(workload), Path.mkdir)

    def prepare(self, workloads: Sequence[Workload]) -> None:
        known = [workload for workload in workloads if workload.program in names_in(*self.table)]
        missing = {fingerprint(self.plans_key(w)): w for w in known if not self.has_plans(w)}
        if not missing or self.cache.obstacle:
            return
        say(f"compiling {len(missing)} workloads with {self.name}")
        count = min(len(missing) // WORKLOADS_PER_PROCESS + 1, len(os.sched_getaffinity(0)))
        shares = [list(missing.values())[i::count] for i in range(count)]
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(self.make_plans, shares))

    def make_plans(self, workloads: list[Workload]) -> None:
        self.cache.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.cache.folder) as scratch:
            folders = [Path(scratch, str(i)) for i in range(len(workloads))]
            pairs = list(zip(workloads, folders, strict=True))
            requests = Path(scratch, "requests.json")
            listed = [request_for(workload) | {"folder": str(path)} for workload, path in pairs]
            requests.write_text(json.dumps(listed))
            run([PYTHON, SOURCES / "prepare.py", *self.options], stdin=requests)
            for workload, folder in pairs:
                if failure := read_index(folder).get("failure"):
                    say(f"{self.name} cannot compile {workload.name}: {failure}")
                else:
                    self.cache.file("plans", self.plans_key(workload), partial(os.rename, folder))

    def variants(self, workload: Workload) -> Sequence[str]:
        if workload.program not in names_in(*self.table):
            return []
        if not self.cache.obstacle and not self.has_plans(workload):
            raise ChildProcessError("it did not compile")
        return list(read_index(self.folder(workload))["variants"])

    def plan(self, workload: Workload, variant: str) -> Path:
        folder = self.folder(workload)
        return folder / str(read_index(folder)["variants"][variant])

    def key(self, workload: Workload, variant: str) -> list[object]:
        path = self.plan(workload, variant)
        plan = json.loads(path.read_text()) | {"compile_seconds": None}
        return [plan, *modules_of(path), SOURCES / "replay.py"]

    def call(self, workload: Workload, variant: str) -> Measure:
        path = self.plan(workload, variant)
        command = [sys.executable, "-S", SOURCES / "replay.py", path]
        measure = self.bench.measure(command, workload, self.bench.environment())
        self.bench.assemble(measure, modules_of(path))
        return measure

    def modules(self, workload: Workload, variant: str) -> list[Path]:
        return modules_of(self.plan(workload, variant))

    def compile_seconds(self, workload: Workload, best: Measure) -> float | None:
        return float(json.loads(self.plan(workload, best.variant).read_text())["compile_seconds"])


def read_index(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "index.json").read_text()))


def modules_of(plan: Path) -> list[Path]:
    steps = json.loads(plan.read_text())["steps"]
    return sorted({plan.with_name(step["module"]) for step in steps if "module" in step})


class Triton(Planned):
    name = "Triton"
    compiler = "triton"
    table = ("kernels/__init__.py", "PROGRAMS")
    sources = ("kernels/*.py",)


class Inductor(Planned):
    name = "torch.compile"
    compiler = "inductor"
    table = ("programs.py", "COMPILED")
    sources = ("programs.py", "inductor.py")


def export_plans(bench: Bench, workloads: Sequence[Workload], cache_folder: Path) -> None:
    """Puts plans into another cache, from which they run on a host that lacks PyTorch."""
    for peer in (Triton(bench), Inductor(bench)):
        peer.prepare(workloads)
        for folder in map(peer.folder, filter(peer.has_plans, workloads)):
            copy = cache_folder / folder.relative_to(bench.cache_folder)
            shutil.copytree(folder, copy, dirs_exist_ok=True)


class PyTorch(Peer):
    """Its kernels come only as machine code, so it needs a GPU. A rehearsal runs it on the CPU."""

    name = "PyTorch"
    table = "EAGER"
    variant = "eager"
    options: tuple[str, ...] = ()

    def variants(self, workload: Workload) -> Sequence[str]:
        is_known = workload.program in names_in("programs.py", self.table)
        return [self.variant] if self.bench.is_timed and is_known else []

    def key(self, workload: Workload, variant: str) -> list[object]:
        return []

    def call(self, workload: Workload, variant: str) -> Measure:
        if not is_installed() and not importlib.util.find_spec("torch"):
            raise NotCached(ABSENCE)
        python = PYTHON if is_installed() else sys.executable
        device = "cpu" if self.bench.device.is_simulated else "cuda"
        command = [python, SOURCES / "eager.py", workload.program, "--device", device]
        return self.bench.measure([*command, *self.options], workload, {})

    def modules(self, workload: Workload, variant: str) -> list[Path]:
        return []

    def compile_seconds(self, workload: Workload, best: Measure) -> float | None:
        return None


class Cublas(PyTorch):
    """PyTorch's calls of it are captured in a CUDA graph, which leaves out PyTorch's own time."""

    name = "cuBLAS"
    table = "PRODUCTS"
    variant = "graph"
    options = ("--graph",)
