"""Tests of the sweep's search, on made-up costs."""

import math
import unittest
from collections.abc import Callable
from itertools import pairwise

from sweep_paths import Shape, argument_at, shapes_along
from sweep_search import DEFAULT, Point, Search

Cost = Callable[[int], float]


class MadeUp:
    """Costs by the first size. The default has other kernels from `threshold` on."""

    def __init__(self, default: Cost, threshold: float = math.inf, **forced: Cost) -> None:
        self.default, self.threshold, self.forced = default, threshold, forced
        self.runs = 0

    def estimate(self, shape: Shape) -> Point:
        self.runs += 1
        kernel = "small" if shape[0][1] < self.threshold else "large"
        return Point(shape, DEFAULT, (kernel,), round(self.default(shape[0][1])))

    def versions(self, _shape: Shape) -> list[str]:
        return list(self.forced)

    def launches(self, _shape: Shape, _version: str) -> str | None:
        return None

    def estimate_against(self, default: Point, version: str) -> Point | None:
        self.runs += 1
        return Point(default.shape, version, (), round(self.forced[version](default.shape[0][1])))


def faults(costs: MadeUp, path: str = "n=1..4K") -> list[str]:
    return list(Search(shapes_along(path), costs).faults())


def constant(nanoseconds: int) -> Cost:
    return lambda _: nanoseconds


def stepped(threshold: int, before: Cost, after: Cost) -> Cost:
    return lambda n: before(n) if n < threshold else after(n)


class Paths(unittest.TestCase):
    def test_a_step_changes_one_size_by_about_a_tenth(self) -> None:
        shapes = shapes_along("n=64..4K k=3 m=1M..100")
        self.assertEqual(shapes[0], (("n", 64), ("k", 3), ("m", 2**20)))
        self.assertEqual(shapes[-1], (("n", 4096), ("k", 3), ("m", 100)))
        for one, other in pairwise(shapes):
            (change,) = (a[1] / b[1] for a, b in zip(one, other, strict=True) if a != b)
            self.assertLess(max(change, 1 / change), 1.12)

    def test_arguments_take_the_sizes(self) -> None:
        sizes = {"n": 3, "m": 5}
        self.assertEqual(argument_at("[n*m][m]f32 normal", sizes).shape, (15, 5))
        self.assertEqual(argument_at("offsets n m", sizes).words, ("0", "5", "10", "15"))
        self.assertRaises(ValueError, argument_at, "[k]f32 normal", sizes)


class Cliffs(unittest.TestCase):
    def test_costs_that_follow_the_work_pass(self) -> None:
        self.assertEqual(faults(MadeUp(lambda n: 1000 * n)), [])
        flat = MadeUp(lambda n: 7000 + n)
        self.assertEqual(faults(flat), [])
        self.assertLess(flat.runs, 10)

    def test_a_jump_is_found_wherever_it_is(self) -> None:
        for threshold in range(11, 4096, 13):
            for after in (600, 1600):
                cost = stepped(threshold, constant(1000), constant(after))
                self.assertEqual(len(faults(MadeUp(cost))), 1, threshold)

    def test_a_drop_that_growth_makes_up_for_is_found_by_its_kernels(self) -> None:
        cost = stepped(128, lambda n: 1000 * n, lambda n: 400 * n)
        (fault,) = faults(MadeUp(cost, threshold=128))
        self.assertIn("cliff of 0.44 from n=116 to n=128", fault)


class Choices(unittest.TestCase):
    def test_a_threshold_that_comes_late_is_found_just_before_it(self) -> None:
        costs = MadeUp(constant(1000), 128, flat=lambda n: 600 if 110 < n < 128 else 1000)
        (fault,) = faults(costs)
        self.assertIn("choice of 1.67 times versions=flat at n=116", fault)

    def test_a_version_that_fell_behind_is_tried_again_when_the_default_is_dear(self) -> None:
        costs = MadeUp(lambda n: 1000 + 10 * n, flat=lambda n: min(1000 * n, 9000))
        self.assertIn("versions=flat at n=4096", faults(costs)[-1])


if __name__ == "__main__":
    unittest.main()
