"""The tables of what is counted and not estimated: bytes from DRAM, and the machine code."""

import statistics
from collections.abc import Sequence

from machine_figures import Figures
from machine_record import RECORD, read_record
from report import number, ratio_text, table
from standings import Standing, by_family, figure, mean

# The loads that a multiprocessor of an H100 must have in flight to keep DRAM busy.
ENOUGH_IN_FLIGHT = 32 << 10
# Fewer bytes count as this many. They take less time than a launch, so their ratio means nothing.
LEAST_DRAM_BYTES = 1e6
DRAM_RATIO = "Peer's DRAM bytes over heddle's"

Launched = dict[str, list[Figures]]  # The kernels of each workload.


def read_launched() -> Launched:
    return {name: list(kernels.values()) for name, kernels in read_record(RECORD).workloads.items()}


def dram_bytes(standing: Standing, contender: str | None) -> float | None:
    return figure(standing.records.get(contender or ""), "dram_bytes")


def thriftiest_peer(standing: Standing) -> str | None:
    counts = {who: count for who in standing.peers if (count := dram_bytes(standing, who))}
    return min(counts, key=counts.__getitem__, default=None)


def dram_ratio(standing: Standing) -> float | None:
    theirs = dram_bytes(standing, thriftiest_peer(standing))
    ours = figure(standing.ours, "dram_bytes")
    if not (theirs and ours):
        return None
    return max(theirs, LEAST_DRAM_BYTES) / max(ours, LEAST_DRAM_BYTES)


def in_flight(kernels: Sequence[Figures]) -> list[int]:
    """Of those that load anything."""
    return [count for each in kernels if (count := each.multiprocessor_bytes_in_flight)]


def kibibytes(count: float | None) -> str:
    return number(count / 1024 if count else None, 0)


def megabytes(count: float | None) -> str:
    return number(count / 1e6 if count else None, 2)


def workload_counts(standings: Sequence[Standing], kernels: Launched) -> str:
    lines = []
    for family, members in by_family(standings).items():
        lines.append([f"**{family}**", *[""] * 7])
        for each in members:
            own, peer = kernels.get(each.name, []), thriftiest_peer(each)
            ends = [min(in_flight(own), default=None), max(in_flight(own), default=None)]
            size = each.ours.get("size")
            lines.append(
                [
                    each.name,
                    f"`{size}`" if size else "",
                    peer or "-",
                    megabytes(figure(each.ours, "dram_bytes")),
                    megabytes(dram_bytes(each, peer)),
                    " to ".join(dict.fromkeys(map(kibibytes, ends))),
                    number(min((kernel.resident_warps for kernel in own), default=None), 0),
                    number(sum(kernel.spill_bytes for kernel in own), 0),
                ]
            )
    header = ["Workload", "Largest argument", "Peer with least DRAM", "heddle, MB", "Peer, MB"]
    return table([*header, "KiB in flight", "Fewest warps", "Spills"], lines, 3)


def family_line(name: str, members: Sequence[Standing], kernels: Launched) -> list[str]:
    ratios = [ratio for each in members if (ratio := dram_ratio(each))]
    own = [kernel for each in members for kernel in kernels.get(each.name, [])]
    loads = in_flight(own)
    return [
        name,
        ratio_text(mean(ratios)),
        ratio_text(min(ratios, default=None)),
        kibibytes(statistics.median(loads) if loads else None),
        f"{sum(count < ENOUGH_IN_FLIGHT for count in loads)} of {len(loads)}",
        str(sum(kernel.spill_bytes > 0 for kernel in own)),
    ]


def family_counts(standings: Sequence[Standing], kernels: Launched) -> str:
    lines = [family_line(name, members, kernels) for name, members in by_family(standings).items()]
    lines.append(family_line("**all**", standings, kernels))
    header = ["Family", DRAM_RATIO, "Worst", "Median KiB in flight", "Kernels under 32 KiB"]
    return table([*header, "Kernels that spill"], lines)
