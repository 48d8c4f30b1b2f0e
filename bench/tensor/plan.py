"""A plan: all that one call does on the device, for arguments of given shapes.

prepare.py writes plans, and needs PyTorch and Triton. replay.py runs them, and needs only Python.
A plan is a JSON file, beside the PTX files that it names.
"""

from typing import TypedDict, cast


class Address(TypedDict):
    buffer: int
    offset: int


class Scalar(TypedDict):
    format: str  # A letter of Python's `struct`.
    value: int | float


class Array(TypedDict):
    type: str
    shape: list[int]
    at: Address | None  # A scalar argument has none, since its value is part of the plan.


class Launch(TypedDict):
    module: str
    kernel: str
    grid: list[int]
    threads: int
    shared_bytes: int
    parameters: list[Address | Scalar]


class Clear(TypedDict):
    clear: Address
    bytes: int


class Plan(TypedDict):
    buffers: list[int]  # The bytes of each.
    arguments: list[Array]
    steps: list[Launch | Clear]
    results: list[Array]
    compile_seconds: float  # From Python to machine code, without imports.


def modules_of(plan: Plan) -> list[str]:
    return sorted({cast(Launch, step)["module"] for step in plan["steps"] if "module" in step})
