"""The control flow of machine code, and how likely each branch is.

The simulator counts the lines of the PTX, and each machine instruction knows its line. Since ptxas
unrolls loops and moves instructions, the odds of a branch are estimated from those counts.
"""

import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sass import Instruction

ENDS_BLOCK = {"BRA", "BRX", "JMP", "JMX", "CALL", "EXIT", "RET", "BPT"}
# These say nothing of how often their block runs.
FILLERS = {"BRA", "BSSY", "BSYNC", "NOP"}
# ptxas cannot move these to a block that runs more or less often, except under a guard.
ANCHORS = {"LDG", "LDGSTS", "STG", "STS", "ATOMG", "ATOMS", "REDG", "BAR"}
# The weight of an edge that was never taken.
NEVER = 1e-6


@dataclass
class Line:
    """The counts of PTXSIM_PROFILE for one line."""

    issued: int = 0
    fetches: int = 0
    first_fetches: int = 0
    fetched_bytes: int = 0
    loop_trips: int = 0
    loop_starts: int = 0

    @property
    def mean_trips(self) -> float:
        return self.loop_trips / self.loop_starts if self.loop_starts else 1


Lines = defaultdict[int, Line]


@dataclass(eq=False)
class Block:
    code: list[Instruction] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)
    may_exit: bool = False
    loop: frozenset["Block"] = frozenset()  # The innermost.
    heat: float = 0  # How often it ran, together with any copies that unrolling made of it.

    @property
    def is_entry(self) -> bool:
        """Whether the kernel or a subroutine starts here."""
        return any(not label.startswith(".L_") for label in self.code[0].labels)


def split(code: list[Instruction]) -> list[Block]:
    blocks: list[Block] = []
    for instruction in code:
        if not blocks or instruction.labels or blocks[-1].code[-1].opcode in ENDS_BLOCK:
            blocks.append(Block())
        blocks[-1].code.append(instruction)
    return blocks


def connect(blocks: list[Block]) -> None:
    """A call of a subroutine is stepped over, and a warp is taken to be whole at `BRA.DIV`."""
    labelled = {label: block for block in blocks for label in block.code[0].labels}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        last = block.code[-1]
        is_call = last.opcode == "CALL" and not last.targets
        goes_on = last.opcode not in ENDS_BLOCK or is_call or ".DIV" in last.mnemonic
        if not goes_on:
            block.successors = [labelled[label] for label in dict.fromkeys(last.targets)]
            block.may_exit = not block.successors
        is_conditional = last.is_guarded or re.match(r"!?U?P\d|UR\d|~", last.operands)
        if following and (goes_on or is_conditional) and following not in block.successors:
            block.successors.append(following)


def search(entries: list[Block]) -> tuple[list[Block], dict[Block, list[Block]]]:
    """Sets predecessors. Gives the reachable blocks, and each loop's head with its latches."""
    reached = dict.fromkeys(entries)
    latches = defaultdict(list)
    for entry in entries:
        path = {entry: iter(entry.successors)}
        while path:
            block = next(reversed(path))
            successor = next(path[block], None)
            if successor is None:
                del path[block]
                continue
            successor.predecessors.append(block)
            if successor in path:
                latches[successor].append(block)
            elif successor not in reached:
                reached[successor] = None
                path[successor] = iter(successor.successors)
    return list(reached), latches


def natural_loop(head: Block, latches: list[Block]) -> frozenset[Block]:
    body, waiting = {head}, list(latches)
    while waiting:
        if (block := waiting.pop()) not in body:
            body.add(block)
            waiting += block.predecessors
    return frozenset(body)


def heat_of(block: Block, lines: Lines) -> float:
    """That of most of its instructions, since some have come from other blocks."""
    plain = [each for each in block.code if not each.is_guarded and each.opcode not in FILLERS]
    witnesses = [each for each in plain if each.opcode in ANCHORS] or plain or block.code
    return statistics.median_high(lines[each.line].issued for each in witnesses)


def flow_graph(code: list[Instruction], lines: Lines) -> list[Block]:
    blocks = split(code)
    connect(blocks)
    blocks, latches = search([block for block in blocks if block.is_entry])
    for loop in sorted((natural_loop(*each) for each in latches.items()), key=len, reverse=True):
        for block in loop:
            block.loop = loop
    for block in blocks:
        block.heat = heat_of(block, lines)
    return blocks


def chance_of_leaving(block: Block, lines: Lines) -> float:
    """That a branch out of a loop is taken. One trip may do several of the PTX's."""
    branch = block.code[-1]
    own = lines[branch.line]
    body = [each for inside in block.loop if inside.loop is block.loop for each in inside.code]
    loads = Counter(
        each.line
        for each in body
        if each.is_load
        and lines[each.line].fetches
        and lines[each.line].loop_trips == own.loop_trips
    )
    tests = sum(each.line == branch.line and each.opcode == branch.opcode for each in body)
    return min(max(loads.values(), default=1) / tests / own.mean_trips, 1)


def odds(block: Block, lines: Lines) -> dict[Block, float]:
    """The chance of going on to each successor. The rest is that of ending."""
    if len(block.successors) + block.may_exit == 1:
        return dict.fromkeys(block.successors, 1)
    inside = [successor for successor in block.successors if successor in block.loop]
    outside = [successor for successor in block.successors if successor not in block.loop]
    if len(inside) == 1:
        is_taken = block.may_exit or any(successor.heat for successor in outside)
        leaving = min(chance_of_leaving(block, lines), 1 - NEVER) if is_taken else NEVER
        return {inside[0]: 1 - leaving} | {each: leaving / len(outside) for each in outside}
    # A successor with no other way in has the branch's own count. A join gets what remains.
    own = {each: each.heat for each in block.successors if len(each.predecessors) == 1}
    rest = max(block.heat - sum(own.values()), 0)
    weights = {each: own.get(each, min(rest, each.heat)) + NEVER for each in block.successors}
    total = sum(weights.values()) + (rest if block.may_exit else 0)
    return {successor: weight / total for successor, weight in weights.items()}
