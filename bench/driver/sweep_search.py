"""Finds the faults along one path of shapes, from as few estimates as it can.

estimate the default at every rung of a ladder
between neighbours whose kernels or costs differ, estimate the middle, and so on down to one step
a step whose cost is out of proportion is a cliff
at each rung, and on both sides of each step that changes the kernels, try the forced versions
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from sweep_paths import Shape, describe_shape

MOST_RATIO = 1.5
TENTH_MORE = 1.1
# While the same kernels run, cost mostly moves one way, so a change below this hides no cliff.
SUSPECT_RATIO = 1.4
# In steps. Of the sizes that grow alone, every other rung is then a power of two.
RUNG_DISTANCE = 10.5
FAR_BEHIND = 2
DEFAULT = "all"


@dataclass(frozen=True)
class Point:
    shape: Shape
    version: str
    kernels: tuple[str, ...]  # Each as NAME/THREADS.
    nanoseconds: int
    launches: int = 0
    formula: int | None = None  # The nanoseconds that the scheduler expects, if it says.

    @property
    def work(self) -> int:
        return math.prod(size for _, size in self.shape)

    def __str__(self) -> str:
        return f"{self.nanoseconds / 1e3:.1f} us ({' '.join(self.kernels)})"


def is_cliff(less: Point, more: Point) -> bool:
    """The step from 2 to 3 is more than a tenth, and may cost in proportion more."""
    ratio = more.nanoseconds / less.nanoseconds
    step = more.work / less.work
    allowance = step / TENTH_MORE if more.work - less.work >= less.work / 9 else 1
    return not 1 / MOST_RATIO <= ratio <= MOST_RATIO * allowance


def may_hide_cliff(one: Point, other: Point) -> bool:
    cheaper, dearer = sorted((one.nanoseconds, other.nanoseconds))
    return one.kernels != other.kernels or dearer > SUSPECT_RATIO * cheaper


class Estimator(Protocol):
    def estimate(self, shape: Shape) -> Point: ...

    def versions(self, shape: Shape) -> list[str]:
        """Those that can be forced."""

    def launches(self, shape: Shape, version: str) -> str | None:
        """Is equal for versions that launch the same kernels, and None where that is unknown."""

    def estimate_against(self, default: Point, version: str) -> Point | None:
        """Is None if the version is bound to be slower."""


@dataclass
class Rival:
    """A forced version. Once it falls far behind, it rests until the default has got dearer."""

    ratio: float = math.inf  # Of its latest time to the default's.
    rests_up_to: float = 0

    def record(self, default: Point, own: Point | None) -> None:
        ratio = own.nanoseconds / default.nanoseconds if own else math.inf
        is_falling_behind = ratio > max(self.ratio, FAR_BEHIND)
        self.rests_up_to = MOST_RATIO * default.nanoseconds if is_falling_behind else 0
        self.ratio = ratio


class Search:
    def __init__(self, shapes: Sequence[Shape], estimator: Estimator) -> None:
        self.shapes = shapes
        self.estimator = estimator
        self.rivals: defaultdict[str, Rival] = defaultdict(Rival)
        self.defaults: dict[int, Point] = {}
        self.forced: list[Point] = []

    @property
    def points(self) -> list[Point]:
        places = {shape: place for place, shape in enumerate(self.shapes)}
        return sorted([*self.defaults.values(), *self.forced], key=lambda at: places[at.shape])

    def default_at(self, place: int) -> Point:
        if place not in self.defaults:
            self.defaults[place] = self.estimator.estimate(self.shapes[place])
        return self.defaults[place]

    def rungs(self) -> list[int]:
        last = len(self.shapes) - 1
        count = math.ceil(last / RUNG_DISTANCE)
        return sorted({*(int(rung * RUNG_DISTANCE) for rung in range(count)), last})

    def suspect_steps(self, low: int, high: int) -> Iterator[int]:
        """Gives the place from which each starts."""
        if not may_hide_cliff(self.default_at(low), self.default_at(high)):
            return
        if high - low == 1:
            yield low
            return
        middle = (low + high) // 2
        yield from self.suspect_steps(low, middle)
        yield from self.suspect_steps(middle, high)

    def check_step(self, place: int) -> Iterator[str]:
        ends = self.default_at(place), self.default_at(place + 1)
        less, more = sorted(ends, key=lambda end: end.work)
        if is_cliff(less, more):
            ratio = more.nanoseconds / less.nanoseconds
            shapes = f"from {describe_shape(less.shape)} to {describe_shape(more.shape)}"
            yield f"cliff of {ratio:.2f} {shapes}: {less}, then {more}"

    def estimate_forced(self, default: Point) -> Iterator[Point]:
        shape, estimator = default.shape, self.estimator
        versions = estimator.versions(shape)
        versions = [v for v in versions if default.nanoseconds > self.rivals[v].rests_up_to]
        tried: dict[str, Point | None] = {}
        if versions and (launches := estimator.launches(shape, DEFAULT)):
            tried[launches] = default
        for version in versions:
            launches = estimator.launches(shape, version) or version
            if launches not in tried:
                tried[launches] = point = estimator.estimate_against(default, version)
                yield from [point] if point else []
            self.rivals[version].record(default, tried[launches])

    def check_choice(self, place: int) -> Iterator[str]:
        default = self.default_at(place)
        forced = list(self.estimate_forced(default))
        self.forced += forced
        best = min([default, *forced], key=lambda point: point.nanoseconds)
        if (ratio := default.nanoseconds / best.nanoseconds) > MOST_RATIO:
            where = f"versions={best.version} at {describe_shape(default.shape)}"
            yield f"choice of {ratio:.2f} times {where}: {default}, against {best}"

    def faults(self) -> Iterator[str]:
        rungs = self.rungs()
        places = set(rungs)
        for low, high in pairwise(rungs):
            for place in self.suspect_steps(low, high):
                yield from self.check_step(place)
                if self.default_at(place).kernels != self.default_at(place + 1).kernels:
                    places |= {place, place + 1}
        for place in sorted(places):
            yield from self.check_choice(place)
