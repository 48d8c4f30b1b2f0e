"""The bytes of loads that a warp has in flight: all it fetches, over its round trips to memory.

Let every load take the same time, and all else none. A warp then issues loads until an instruction
waits for one of them, and when that wait ends all have arrived. So a round trip starts at each load
that finds no other in flight, which is said to lead. By Little's law, bytes over round trips are
the mean in flight.

Whether a load leads may depend on the path to it. A basic block and what is in flight at its start
are therefore a state of a Markov chain, whose solution gives the chance that each load leads. The
profile says how often the load fetched, and how much.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from sass import SCOREBOARDS, Instruction
from sass_flow import Block, Lines, flow_graph, odds

# A little of the flow is lost at each step, so that a loop with no exit has a solution too.
SURVIVAL = 1 - 1e-9


@dataclass(frozen=True)
class Flight:
    """What has been issued since the latest round trip ended."""

    has_loads: bool = False
    has_open_group: bool = False  # Asynchronous copies that are not yet committed.
    # For each scoreboard, how many instructions hold it, from the oldest of those loads on.
    depths: tuple[int, ...] = (0,) * SCOREBOARDS


IDLE = Flight()
State = tuple[Block, Flight]
Chances = dict[Flight, float]


@dataclass
class Passage:
    """What becomes of a warp that enters a block in one state."""

    after: Chances
    leads: dict[int, float]  # For each load, by its place in the block, the chance that it leads.


@dataclass
class Copies:
    """The loads that one line of PTX has become in one block."""

    count: int = 0
    visits: float = 0
    leads: float = 0  # Summed over those visits, for the mean of the loads.


def allowances(instruction: Instruction) -> dict[int, int]:
    """For each scoreboard that it waits for, how many of the latest holders may remain."""
    allowed = dict.fromkeys(instruction.waits, 0)
    if instruction.opcode == "DEPBAR":
        if partial := re.match(r"SB(\d), (\w+)", instruction.operands):
            allowed.setdefault(int(partial[1]), int(partial[2], 16))
        for listed in re.findall(r"\{(.*)\}", instruction.operands):
            allowed |= dict.fromkeys(map(int, listed.split(",")), 0)
    return allowed


class Chain:
    def __init__(self, code: list[Instruction], lines: Lines) -> None:
        self.lines = lines
        self.blocks = flow_graph(code, lines)
        # No wait tells greater depths apart.
        self.max_depths = [1] * SCOREBOARDS
        for instruction in code:
            for board, allowed in allowances(instruction).items():
                self.max_depths[board] = max(self.max_depths[board], allowed + 1)

    def fetches(self, instruction: Instruction) -> bool:
        return instruction.is_load and self.lines[instruction.line].fetches > 0

    def issue(self, instruction: Instruction, flight: Flight) -> Flight:
        is_awaited = self.fetches(instruction)
        if is_awaited:
            is_open = flight.has_open_group or instruction.opcode == "LDGSTS"
            flight = replace(flight, has_loads=True, has_open_group=is_open)
        elif instruction.opcode == "LDGDEPBAR":
            is_awaited, flight = flight.has_open_group, replace(flight, has_open_group=False)
        board = instruction.holds
        if board is None or not (is_awaited or flight.depths[board]):
            return flight
        depths = list(flight.depths)
        depths[board] = min(depths[board] + 1, self.max_depths[board])
        return replace(flight, depths=tuple(depths))

    def chance_of_issue(self, instruction: Instruction, block: Block) -> float:
        """A load does nothing here if its guard is false, or if the L1 serves it."""
        if not self.fetches(instruction):
            return 1
        line = self.lines[instruction.line]
        reached = max(line.issued, block.heat if instruction.is_guarded else 0)
        return min(line.fetches / reached, 1)

    def pass_through(self, block: Block, start: Flight) -> Passage:
        chances: Chances = {start: 1}
        leads: dict[int, float] = {}
        for place, instruction in enumerate(block.code):
            allowed = allowances(instruction)
            issued = self.chance_of_issue(instruction, block)
            before, chances = chances, defaultdict(float)
            for flight, chance in before.items():
                if any(flight.depths[board] > most for board, most in allowed.items()):
                    flight = IDLE
                if self.fetches(instruction):
                    leads[place] = leads.get(place, 0) + (0 if flight.has_loads else chance)
                chances[self.issue(instruction, flight)] += chance * issued
                if issued < 1:
                    chances[flight] += chance * (1 - issued)
        return Passage(chances, leads)

    def solve(self) -> list[tuple[Block, Passage, float]]:
        """Gives each state's block, the passage through it, and how often a warp is in it."""
        states: list[State] = [(block, IDLE) for block in self.blocks if block.is_entry]
        entries = len(states)
        numbers = {state: number for number, state in enumerate(states)}
        branches = {block: odds(block, self.lines) for block in self.blocks}
        passages, steps = [], []
        for source, (block, start) in enumerate(states):
            passages.append(self.pass_through(block, start))
            for flight, chance in passages[-1].after.items():
                for successor, share in branches[block].items():
                    target = numbers.setdefault((successor, flight), len(states))
                    if target == len(states):
                        states.append((successor, flight))
                    steps.append((target, source, chance * share))
        balance = np.identity(len(states))
        for target, source, chance in steps:
            balance[target, source] -= chance * SURVIVAL
        visits = np.linalg.solve(balance, np.arange(len(states)) < entries)
        return [
            (block, passage, float(count))
            for (block, _), passage, count in zip(states, passages, visits, strict=True)
        ]

    def copies(self) -> dict[int, list[Copies]]:
        """For each line of PTX that fetched."""
        found: dict[int, dict[Block, Copies]] = defaultdict(lambda: defaultdict(Copies))
        for block, passage, visits in self.solve():
            by_line = defaultdict(list)
            for place, chance in passage.leads.items():
                by_line[block.code[place].line].append(chance)
            for line, chances in by_line.items():
                copies = found[line][block]
                copies.count = len(chances)
                copies.visits += visits
                copies.leads += visits * sum(chances) / len(chances)
        return {line: list(by_block.values()) for line, by_block in found.items()}


def share_trips(trips: float, counts: set[int]) -> dict[int, float]:
    """Which share of a loop's trips the blocks with each count of copies do.

    ptxas unrolls a loop several ways, and the widest that fits does as many trips as it can.
    """
    shares = dict.fromkeys(counts, 0.0)
    whole = math.floor(trips)
    for left, chance in ((whole, whole + 1 - trips), (whole + 1, trips - whole)):
        for count in sorted(counts, reverse=True):
            done = left if count == min(counts) else left - left % count
            shares[count] += chance * done / trips
            left -= done
    return shares


def chance_of_leading(copies: list[Copies], trips: float) -> float:
    """The worst is assumed of a load that the chain did not reach, as after an indirect branch."""
    if not copies:
        return 1
    chance = 0.0
    for count, share in share_trips(trips, {each.count for each in copies}).items():
        alike = [each for each in copies if each.count == count]
        visits = sum(each.visits for each in alike)
        chance += share * (sum(each.leads for each in alike) / visits if visits > 0 else 1)
    return chance


def warp_bytes_in_flight(code: list[Instruction], lines: Lines) -> float:
    """A load of the PTX that ptxas has removed counts for nothing."""
    loads = {instruction.line for instruction in code if instruction.is_load}
    fetched_bytes = sum(lines[number].fetched_bytes for number in loads)
    copies = Chain(code, lines).copies()
    round_trips = sum(
        lines[number].fetches * chance_of_leading(copies.get(number, []), lines[number].mean_trips)
        for number in sorted(loads)
    )
    fetching_warps = sum(line.first_fetches for line in lines.values())
    return fetched_bytes / max(round_trips, fetching_warps, 1)
