"""What is measured of one contender on one workload."""

from dataclasses import dataclass, field

from workloads import Workload

HEDDLE = "heddle"
HEDDLE_FROM_IR = "heddle-ir"
CUB = "CUB"
FUTHARK = "Futhark"
PEERS = (CUB, FUTHARK)

# A launch in which one warp issues more instructions than this leaves the device underused.
MAX_SPAN_PER_LAUNCH = 5000


@dataclass
class Measure:
    digest: str  # Of the results, or of the first contender's if they are within its tolerance.
    argument_bytes: int
    result_bytes: int
    variant: str = ""

    # On a GPU.
    microseconds: float = 0
    copy_microseconds: float = 0
    jit_seconds: float | None = None  # What the driver takes to compile the launched kernels.

    # On the simulator.
    read_bytes: int = 0
    write_bytes: int = 0
    warp_instructions: int = 0
    span_instructions: int = 0
    longest_span: float = 0  # Of any kernel, for each of its launches.
    launches: int = 0
    kernels: list[str] = field(default_factory=list)
    registers: int | None = None
    spill_bytes: int | None = None

    # Processor time to PTX, from the contender's source and from Futhark's IR.
    compile_seconds: float | None = None
    compile_seconds_from_ir: float | None = None

    @property
    def floor(self) -> int:
        return self.argument_bytes + self.result_bytes

    @property
    def bytes(self) -> int:
        return self.read_bytes + self.write_bytes

    @property
    def span_per_launch(self) -> float:
        return self.span_instructions / max(self.launches, 1)


@dataclass
class Line:
    """What all contenders did with one workload or program."""

    name: str
    measures: dict[str, Measure] = field(default_factory=dict)  # By contender.
    failures: dict[str, str] = field(default_factory=dict)
    skips: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Row(Line):
    workload: Workload

    @property
    def agrees(self) -> bool:
        return len({measure.digest for measure in self.measures.values()}) <= 1
