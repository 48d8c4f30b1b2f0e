"""What is measured of one contender on one workload."""

from dataclasses import dataclass, field

HEDDLE = "heddle"
HEDDLE_FROM_IR = "heddle-ir"
CUB = "CUB"
FUTHARK = "Futhark"


@dataclass
class Measure:
    digest: str  # Of the results, or of earlier ones that are within the tolerance of them.
    argument_bytes: int
    result_bytes: int
    variant: str = ""

    # Measured on a GPU, and estimated on the simulator.
    microseconds: float = 0
    copy_microseconds: float = 0  # Of a copy that moves the floor. Only heddle's has it.

    # On a GPU.
    jit_seconds: float | None = None  # What the driver takes to compile the launched kernels.
    ptx_hash: str = ""  # Of its kernels, and of what they ran on.

    # On the simulator.
    limit: str = ""  # What bounds the kernel that takes longest.
    dram_bytes: int = 0
    read_bytes: int = 0
    write_bytes: int = 0
    warp_instructions: int = 0
    span_instructions: int = 0
    launches: int = 0
    kernels: list[str] = field(default_factory=list)
    registers: int | None = None
    spill_bytes: int | None = None

    # Processor time, from the contender's source and from Futhark's IR. On the simulator both
    # include that of ptxas.
    ptxas_seconds: float = 0
    compile_seconds: float | None = None
    compile_seconds_from_ir: float | None = None

    @property
    def floor(self) -> int:
        return self.argument_bytes + self.result_bytes

    @property
    def bytes(self) -> int:
        return self.read_bytes + self.write_bytes


@dataclass
class Row:
    """What all contenders did with one workload or program. Each dict is by contender."""

    name: str
    size: str = ""
    measures: dict[str, Measure] = field(default_factory=dict)  # The best variant that is right.
    problems: dict[str, str] = field(default_factory=dict)  # Of any variant.
    skips: dict[str, str] = field(default_factory=dict)
    power: int | None = None  # That to which the workload was scaled.

    def add_problem(self, contender: str, variant: str, problem: str) -> None:
        found = [self.problems.get(contender), f"`{variant}` {problem}" if variant else problem]
        self.problems[contender] = "; ".join(filter(None, found))
