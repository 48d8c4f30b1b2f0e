"""Where heddle stands against the best peer, on one workload and on many."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from measures import HEDDLE
from results import Record, Results
from workloads import Workload

# Times within this factor of each other are level.
MARGIN = 1.1
AHEAD, LEVEL, BEHIND, UNDECIDED = OUTCOMES = ("ahead", "level", "behind", "undecided")


def figure(record: Record | None, column: str) -> float | None:
    return float((record or {}).get(column) or 0) or None


def mean(ratios: Iterable[float | None]) -> float | None:
    known = [ratio for ratio in ratios if ratio]
    return statistics.geometric_mean(known) if known else None


@dataclass(frozen=True)
class Standing:
    name: str
    family: str
    records: dict[str, Record]  # By contender.
    lacks_tensor_cores: bool = False  # The peers would have used them, and could not.

    @property
    def ours(self) -> Record:
        return self.records.get(HEDDLE, {})

    @property
    def peers(self) -> dict[str, Record]:
        return {who: record for who, record in self.records.items() if who != HEDDLE}

    @property
    def best_peer(self) -> str | None:
        times = {who: time for who in self.peers if (time := self.time_of(who))}
        return min(times, key=times.__getitem__, default=None)

    def time_of(self, contender: str | None) -> float | None:
        return figure(self.records.get(contender or ""), "microseconds")

    def ratio_to(self, peer: str | None) -> float | None:
        """The peer's time over heddle's, so that more is better."""
        theirs, ours = self.time_of(peer), self.time_of(HEDDLE)
        return theirs / ours if theirs and ours else None

    @property
    def ratio(self) -> float | None:
        return self.ratio_to(self.best_peer)

    @property
    def doubts(self) -> list[str]:
        """Why a peer might have done better than its best time here."""
        found = ["no tensor cores"] if self.lacks_tensor_cores else []
        found += [f"{who} failed" for who, record in self.peers.items() if record.get("problem")]
        found += [f"{who} skipped" for who, record in self.peers.items() if record.get("skipped")]
        models = {record["model"] for record in self.records.values() if record.get("model")}
        found += ["timing models differ"] if len(models) > 1 else []
        return found if self.peers else ["no peer"]

    @property
    def outcome(self) -> str:
        """A doubt takes away a win or a draw, and never a loss."""
        if self.ours.get("problem") or (self.ratio and self.ratio < 1 / MARGIN):
            return BEHIND
        if not self.ratio or self.doubts:
            return UNDECIDED
        return AHEAD if self.ratio > MARGIN else LEVEL


def mean_ratio(standings: Iterable[Standing]) -> float | None:
    return mean(standing.ratio for standing in standings if standing.outcome != UNDECIDED)


def count_outcomes(standings: Iterable[Standing]) -> Counter[str]:
    return Counter(standing.outcome for standing in standings)


def by_family(standings: Iterable[Standing]) -> dict[str, list[Standing]]:
    families: dict[str, list[Standing]] = {}
    for standing in standings:
        families.setdefault(standing.family, []).append(standing)
    return families


def standings_of(results: Results, workloads: list[Workload], is_timed: bool) -> list[Standing]:
    """In the order of the catalogue."""
    return [
        Standing(each.name, each.family, results[each.name], each.tensor_cores and not is_timed)
        for each in workloads
        if each.name in results
    ]
