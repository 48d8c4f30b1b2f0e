"""Stands in for the GPU under Triton and PyTorch, and writes what a call does into a plan.

Tensors are on PyTorch's `meta` device, so they have shapes and no elements. Triton compiles and
launches as it always does, through a driver that only takes notes. This leans on private names,
which is why requirements.txt pins both versions.
"""

import os
import re
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.backends.nvidia.compiler as nvidia
import triton.language as tl
from plan import Address, Array, Clear, Launch, Plan, Scalar, modules_of
from programs import TYPE_NAMES
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel
from triton.language.semantic import TritonSemantic

# Those of an H100.
MULTIPROCESSORS = 132
MAX_SHARED_BYTES = 232448
# The PTX of CUDA 12.4 has all that an H100 needs, and older drivers can load it.
HOPPER_PTX_VERSION = 84
FORMATS = {"i1": "b", "u1": "b", "i32": "i", "u32": "I", "i64": "q", "fp32": "f", "fp64": "d"}
NULL: Scalar = {"format": "Q", "value": 0}

# Each step makes one variant's launches, and gives its results.
Calls = Iterator[Tensor | Sequence[Tensor]]


class NeedsLibrary(Exception):
    """The call leaves work to a library, which has no PTX to give."""


@dataclass(frozen=True)
class Compiled:
    kernel: CompiledKernel
    seconds: float


@dataclass
class Notes:
    """Of the call that is being recorded."""

    storages: list[torch.UntypedStorage] = field(default_factory=list)
    steps: list[Launch | Clear] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)

    def address(self, tensor: Tensor) -> Address:
        storage = tensor.untyped_storage()
        if storage not in self.storages:
            self.storages.append(storage)
        offset = tensor.storage_offset() * tensor.element_size()
        return {"buffer": self.storages.index(storage), "offset": offset}

    def array(self, tensor: Tensor) -> Array:
        if not tensor.is_contiguous():
            raise ValueError("a result is not contiguous")
        name = TYPE_NAMES[tensor.dtype]
        return {"type": name, "shape": list(tensor.shape), "at": self.address(tensor)}


@dataclass
class State:
    has_tensor_cores: bool = False
    notes: Notes = field(default_factory=Notes)
    compiled: dict[str, Compiled] = field(default_factory=dict)  # By the name of its PTX file.


state = State()


def has_tensor_cores() -> bool:
    return state.has_tensor_cores


def processor_seconds() -> float:
    """Those of ptxas count too."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def module_name(digest: str) -> str:
    return f"{digest[:16]}.ptx"


def flatten(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from flatten(kind, value)
        elif kind != "constexpr":
            yield kind, value


def describe(source: ASTSource, warps: int) -> str:
    """Such as `softmax_whole_rows 2x512 w4`, from the constants that size a kernel's tile."""
    names = source.fn.arg_names
    sizes = [
        str(value)
        for (index, *_), value in sorted(source.constants.items())
        if re.fullmatch(r"\w*BLOCK\w*|ROWS|WIDTH|DEPTH|STEPS|QUERIES|KEYS", names[index])
    ]
    sizes += re.findall(r"BLOCK_[MNK] ?: tl.constexpr = (\d+)", source.fn.src)
    # Inductor lists all that it fused in a kernel's name.
    name = re.sub(r"^triton_|fused_?.*?(?=\d+$)", "", source.name)
    return " ".join(filter(None, [name, "x".join(sizes), f"w{warps}"]))


class Launcher:
    def __init__(self, source: ASTSource, metadata: SimpleNamespace) -> None:
        self.source = source
        self.metadata = metadata

    def __call__(self, *words: Any) -> None:  # noqa: ANN401
        # Between the grid and the kernel's own arguments are a stream, a function and hooks.
        grid, arguments = words[:3], words[9:]
        notes, metadata = state.notes, self.metadata
        parameters: list[Address | Scalar] = [
            notes.address(value) if kind[0] == "*" else {"format": FORMATS[kind], "value": value}
            for kind, value in flatten(list(self.source.signature.values()), arguments)
        ]
        assert not metadata.global_scratch_size and not metadata.launch_cooperative_grid
        launch: Launch = {
            "module": module_name(metadata.hash),
            "kernel": metadata.name,
            "grid": list(grid),
            "threads": 32 * metadata.num_warps,
            "shared_bytes": metadata.shared,
            "parameters": [*parameters, NULL, NULL],  # Two kinds of scratch memory.
        }
        notes.steps.append(launch)
        notes.settings.append(describe(self.source, metadata.num_warps))


def load_binary(name: str, cubin: bytes, *_: int) -> tuple[str, str, int, int, int]:
    """Gives a module, a function, the registers and spills, and the most threads of a block."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = map(int, re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0])
    return name, name, registers, stack // 4, 1024


class OnlyKernels(TorchDispatchMode):  # type: ignore[misc]
    """Lets host code allocate, take views and clear."""

    def __torch_dispatch__(
        self,
        operator: OpOverload,
        _: object,
        arguments: Sequence[Tensor] = (),
        options: dict[str, object] | None = None,
    ) -> object:
        if operator == torch.ops.aten.zero_.default:
            at, size = state.notes.address(arguments[0]), arguments[0].nbytes
            state.notes.steps.append({"clear": at, "bytes": size})
        elif not operator.is_view and "empty" not in operator.name():
            raise NeedsLibrary(operator.name())
        return operator(*arguments, **(options or {}))


def timed(compile_kernel: Callable[..., CompiledKernel]) -> Callable[..., CompiledKernel]:
    def compile_and_note(*arguments: object, **options: object) -> CompiledKernel:
        start = processor_seconds()
        kernel = compile_kernel(*arguments, **options)
        compiled = Compiled(kernel, processor_seconds() - start)
        # A second time it comes from Triton's cache.
        state.compiled.setdefault(module_name(kernel.hash), compiled)
        return kernel

    return compile_and_note


def avoid_tensor_cores() -> None:
    """Triton makes a product of exact f32 from FMA instructions, so all operands are widened."""
    dot = TritonSemantic.dot

    def widened_dot(
        self: TritonSemantic, left: tl.tensor, right: tl.tensor, totals: tl.tensor | None,
        _: str | None, *rest: object,
    ) -> tl.tensor:  # fmt: skip
        left, right = self.cast(left, tl.float32), self.cast(right, tl.float32)
        return dot(self, left, right, totals, "ieee", *rest)

    TritonSemantic.dot = widened_dot
    nvidia.sm_arch_from_capability = lambda capability: f"sm_{capability}"


def install(architecture: int, with_tensor_cores: bool) -> None:
    state.has_tensor_cores = with_tensor_cores
    if not with_tensor_cores:
        avoid_tensor_cores()
    if architecture <= 90:
        nvidia.ptx_get_version = lambda _: HOPPER_PTX_VERSION
    triton.knobs.compilation.disable_line_info = True
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
    triton.compile = triton.compiler.compile = timed(triton.compile)
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        launcher_cls=Launcher,
        utils=SimpleNamespace(
            load_binary=load_binary,
            unload_module=lambda _: None,
            get_device_properties=lambda _: {"max_shared_mem": MAX_SHARED_BYTES},
        ),
    )
    triton.runtime.driver.set_active(driver)


def record_next(calls: Calls, arguments: Sequence[Tensor | Array]) -> tuple[str, Plan] | None:
    """Gives the name and the plan of the next variant, if there is one."""
    notes = state.notes = Notes()
    given = [notes.array(value) if isinstance(value, Tensor) else value for value in arguments]
    with OnlyKernels():
        results = next(calls, None)
    if results is None:
        return None
    returned = [
        notes.array(each) for each in ([results] if isinstance(results, Tensor) else results)
    ]
    plan: Plan = {
        "buffers": [storage.nbytes() for storage in notes.storages],
        "arguments": given,
        "steps": notes.steps,
        "results": returned,
        "compile_seconds": 0,
    }
    plan["compile_seconds"] = sum(state.compiled[name].seconds for name in modules_of(plan))
    return ", ".join(dict.fromkeys(notes.settings)), plan
