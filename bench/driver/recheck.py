"""Holds measurements against today's code, and asks the timing model what it predicts for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Protocol, TypeVar

from cache import NotCached
from contenders import PEERS, Contenders
from device import Bench
from measurements import WORKLOADS
from measures import FUTHARK, HEDDLE, HEDDLE_FROM_IR
from model_programs import SUITES, Case, ModelProgram, load_cases, program_of
from peer import Peer
from process import say
from programs import load_programs, measure_futhark
from results import Record, rounded
from with_futhark import Futhark
from with_heddle import Heddle, own_program
from workloads import Job, Program, Workload, load_workloads

GONE = "gone"

Named = TypeVar("Named", Workload, Program, Case)


class Gone(Exception):
    """What was measured no longer exists."""


class Code(Protocol):
    """What a measurement names, as it is today."""

    def hash(self) -> str: ...

    def estimate(self) -> float | None:
        """None if the simulator would run other kernels than the GPU did."""


@dataclass
class ModelCode:
    program: ModelProgram
    case: Case
    count: int

    def hash(self) -> str:
        return self.program.hash_of(self.case, self.count)

    def estimate(self) -> float:
        simulated = min(self.count, self.case.most_simulated or self.count)
        return self.program.time(self.case.name, simulated) * self.count / simulated


@dataclass
class HeddleCode:
    heddle: Heddle
    source: Path
    job: Job
    kernels: list[str]

    def hash(self) -> str:
        try:
            return self.heddle.hash_of(self.source, self.job, self.kernels)
        except ChildProcessError as error:
            raise Gone from error

    def estimate(self) -> float | None:
        measure = self.heddle.measure(self.source, self.job)
        return measure.microseconds if set(measure.kernels) == set(self.kernels) else None


@dataclass
class PeerCode:
    peer: Peer
    workload: Workload
    variant: str

    def hash(self) -> str:
        if self.variant not in self.peer.variants(self.workload):
            raise Gone
        return self.peer.hash_of(self.workload, self.variant)

    def estimate(self) -> float:
        return self.peer.measure(self.workload, self.variant).microseconds


@dataclass
class FutharkProgramCode:
    futhark: Futhark
    program: Program

    def hash(self) -> str:
        return self.futhark.hash_of(self.program, "")

    def estimate(self) -> float:
        return measure_futhark(self.futhark, self.program).microseconds


def find(name: str, listed: Sequence[Named]) -> Named:
    for each in listed:
        if each.name == name:
            return each
    raise Gone


@cache
def workloads_at(power: str) -> list[Workload]:
    return load_workloads(int(power) if power else None)


def workload_code(record: Record, bench: Bench) -> Code:
    workload = find(record["workload"], workloads_at(record["power"]))
    if record["contender"] == HEDDLE:
        return HeddleCode(Heddle(bench), own_program(workload), workload, record["kernels"].split())
    for peer in PEERS:
        if peer.name == record["contender"]:
            return PeerCode(peer(bench), workload, record["variant"])
    raise Gone


def program_code(record: Record, bench: Bench, listed: Path) -> Code:
    program, futhark = find(record["workload"], load_programs(listed)), Futhark(bench)
    if record["contender"] == FUTHARK:
        return FutharkProgramCode(futhark, program)
    source = futhark.ir(program) if record["contender"] == HEDDLE_FROM_IR else program.twin
    if not source:
        raise Gone
    return HeddleCode(Heddle(bench), source, program, record["kernels"].split())


def prepare_peers(bench: Bench, records: Sequence[Record]) -> None:
    for peer in PEERS:
        workloads = []
        for record in records:
            if (record["suite"], record["contender"]) == (WORKLOADS, peer.name):
                with suppress(Gone):
                    workloads.append(find(record["workload"], workloads_at(record["power"])))
        Contenders(bench, None, [peer(bench)]).prepare(workloads)


@contextmanager
def telling_trouble(record: Record, action: str) -> Iterator[None]:
    try:
        yield
    except (NotCached, ChildProcessError) as reason:
        say(f"cannot {action} {record['contender']} on {record['workload']}: {reason}")


@dataclass
class Today:
    bench: Bench  # That of the simulator.
    program_lists: Sequence[Path]

    def code_of(self, record: Record, bench: Bench) -> Code:
        suite = record["suite"]
        if suite == WORKLOADS:
            return workload_code(record, bench)
        if suite in SUITES:
            case = find(record["workload"], load_cases(suite))
            if not record["size"].isdigit():
                raise Gone
            return ModelCode(program_of(suite, bench), case, int(record["size"]))
        for path in self.program_lists:
            if path.stem == suite:
                return program_code(record, bench, path)
        raise NotCached(f"no list of programs called {suite} was given")

    def bench_for(self, architecture: str) -> Bench:
        """Builds code as it is built on that card, and must run none."""
        card = self.bench.device.standing_in_for(int(architecture))
        return replace(self.bench, device=card, is_timed=True)

    def check(self, records: Sequence[Record]) -> None:
        for architecture in {record["architecture"] for record in records}:
            own = [record for record in records if record["architecture"] == architecture]
            prepare_peers(self.bench_for(architecture), own)
        for record in records:
            record["ptx_hash_today"] = ""
            with telling_trouble(record, "check"):
                try:
                    code = self.code_of(record, self.bench_for(record["architecture"]))
                    record["ptx_hash_today"] = code.hash()
                except Gone:
                    record["ptx_hash_today"] = GONE

    def predict(self, record: Record) -> None:
        """Only the very code that was timed gets a prediction."""
        with telling_trouble(record, "predict"):
            try:
                code = self.code_of(record, self.bench)
                time = code.estimate() if code.hash() == record["ptx_hash"] else None
            except Gone:
                time = None
            if time is None:
                raise NotCached("the simulator does not run the code that the GPU ran")
            record["predicted_microseconds"] = rounded(time, digits=2)
