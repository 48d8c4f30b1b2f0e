"""The driver's arithmetic, on figures that are made up."""

import ctypes
import random
import struct
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from cache import Cache, NotCached
from device import Bench, Device
from measures import CUB, FUTHARK, HEDDLE, Line, Measure, Row
from pages import INSTRUCTIONS, losses, render_pages, summary_table
from results import read_results, update_results
from segments import DISTRIBUTIONS, draw_lengths
from values import (
    are_close,
    digest,
    element_bytes,
    has_numpy,
    load_bulk,
    write_arguments,
    write_header,
)
from verdicts import judge
from workloads import Arguments, Elements, load_workloads

SCAN = load_workloads(10, 10)[0]
AT_THE_FLOOR = Measure(
    "same",
    argument_bytes=100,
    result_bytes=100,
    read_bytes=100,
    write_bytes=100,
    warp_instructions=1000,
    span_instructions=50,
    launches=1,
)


def is_met(target: str, *measures: dict[str, Measure], is_timed: bool = False) -> bool | None:
    verdicts = judge(
        [Row(SCAN.name, each, workload=SCAN) for each in measures], is_timed, not is_timed
    )
    (verdict,) = (verdict for verdict in verdicts if verdict.target.startswith(target))
    return verdict.is_met


class Verdicts(unittest.TestCase):
    def test_floor(self) -> None:
        target = "Scans and reductions, bytes"
        self.assertIs(is_met(target, {HEDDLE: replace(AT_THE_FLOOR, write_bytes=119)}), True)
        self.assertIs(is_met(target, {HEDDLE: replace(AT_THE_FLOOR, write_bytes=121)}), False)

    def test_a_peer_with_a_long_span_is_ignored(self) -> None:
        for span, expected in ((200, False), (201, True)):
            frugal = replace(AT_THE_FLOOR, warp_instructions=500, span_instructions=span)
            measures = {HEDDLE: AT_THE_FLOOR, CUB: frugal, FUTHARK: AT_THE_FLOOR}
            self.assertIs(is_met("Warp instructions over the better", measures), expected)

    def test_speed_is_the_inverse_of_time(self) -> None:
        fast, slow = (Measure("same", 100, 100, microseconds=time) for time in (10, 20))
        target = "On a GPU, speed over CUB"
        self.assertIs(is_met(target, {HEDDLE: fast, CUB: slow}, is_timed=True), True)
        self.assertIs(is_met(target, {HEDDLE: slow, CUB: fast}, is_timed=True), False)
        counted = [replace(AT_THE_FLOOR, microseconds=time) for time in (10, 20)]
        self.assertIsNone(is_met(target, {HEDDLE: counted[0], CUB: counted[1]}))

    def test_results_must_agree(self) -> None:
        other = replace(AT_THE_FLOOR, digest="other")
        self.assertTrue(
            Row(SCAN.name, {HEDDLE: AT_THE_FLOOR, CUB: AT_THE_FLOOR}, workload=SCAN).agrees
        )
        self.assertFalse(Row(SCAN.name, {HEDDLE: AT_THE_FLOOR, CUB: other}, workload=SCAN).agrees)


class Segments(unittest.TestCase):
    def test_lengths_fit_their_names(self) -> None:
        total = 1 << 16
        drawn = {name: draw_lengths(name, total, random.Random(1)) for name in DISTRIBUTIONS}
        self.assertEqual({sum(lengths) for lengths in drawn.values()}, {total})
        self.assertEqual(max(drawn["half"]), total // 2)
        self.assertAlmostEqual(drawn["empty"].count(0) / len(drawn["empty"]), 0.9, delta=0.01)
        ranked = sorted(drawn["power"], reverse=True)
        self.assertAlmostEqual(ranked[0] / ranked[9], 10, delta=0.1)

    def test_span_is_judged_on_skewed_lengths_alone(self) -> None:
        workloads = {workload.name: workload for workload in load_workloads(10, 10)}
        measures = {HEDDLE: AT_THE_FLOOR, CUB: AT_THE_FLOOR}
        for lengths, expected in (("half", False), ("tiny", None)):
            verdicts = judge(
                [Row("", measures, workload=workloads[f"segment-sums-{lengths}"])], False, True
            )
            self.assertEqual([v.is_met for v in verdicts if "skewed" in v.target], [expected])


@unittest.skipUnless(has_numpy(), "there is no NumPy")
class Bulk(unittest.TestCase):
    def test_segments_are_like_the_plain_ones(self) -> None:
        total = 1 << 18
        for name in DISTRIBUTIONS:
            plain = draw_lengths(name, total, random.Random(1))
            offsets, longest = load_bulk().cut(name, total, random.Random(1))
            self.assertEqual((offsets[0], offsets[-1]), (0, total))
            self.assertEqual(offsets[longest + 1] - offsets[longest], max(plain))
            self.assertAlmostEqual(len(offsets) / len(plain), 1, delta=0.05)

    def test_elements_cover_their_range(self) -> None:
        for elements, code, wanted in (
            (Elements("i32", below=512), "i", set(range(512))),
            (Elements("f32", among=[-5, 1, 8]), "f", {-5, 1, 8}),
        ):
            drawn = load_bulk().draw(elements, 20_000, random.Random(1))
            self.assertEqual(set(struct.unpack(f"<20000{code}", drawn)), wanted)

    def test_each_element_must_be_within_the_tolerance(self) -> None:
        def write(path: Path, *elements: float) -> Path:
            with path.open("wb") as file:
                write_header(file, "f32", (len(elements),))
                file.write(struct.pack(f"<{len(elements)}f", *elements))
            return path

        with tempfile.TemporaryDirectory() as folder:
            first, second = write(Path(folder, "first"), 1, 1e-8, 0), Path(folder, "second")
            self.assertTrue(are_close(first, write(second, 1, 1.00005e-8, 0), 1e-4))
            self.assertFalse(are_close(first, write(second, 1, 1.0002e-8, 0), 1e-4))
            self.assertFalse(are_close(first, write(second, 1, 1e-8), 1e-4))


class Files(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "file"

    def drawn(self, elements: Elements, code: str) -> set[float]:
        write_arguments(self.path, Arguments(None, (20_000,), (elements,)))
        return set(struct.unpack(f"<20000{code}", self.path.read_bytes()[-80_000:]))

    def test_elements_cover_their_range(self) -> None:
        self.assertEqual(self.drawn(Elements("i32", below=512), "i"), set(range(512)))
        self.assertEqual(self.drawn(Elements("f32", among=[-5, 1, 8]), "f"), {-5, 1, 8})

    def test_the_digest_sees_elements_and_not_line_breaks(self) -> None:
        write_arguments(self.path, Arguments(3, (2, 5), (Elements("i8", among=[10]),)))
        self.assertEqual(element_bytes(self.path), 18)
        original, expected = self.path.read_bytes(), digest(self.path)
        self.path.write_bytes(original + b"\n")
        self.assertEqual(digest(self.path), expected)
        self.path.write_bytes(original[:-1] + b"\0")
        self.assertNotEqual(digest(self.path), expected)

    def test_the_cache_follows_its_source(self) -> None:
        self.path.write_text("first")
        self.assertEqual(Cache(self.folder).record("count", [self.path], lambda: 1), 1)
        closed = Cache(self.folder, "the tool is missing")
        self.assertEqual(closed.record("count", [self.path], lambda: 2), 1)
        self.path.write_text("second")
        self.assertRaises(NotCached, closed.record, "count", [self.path], lambda: 2)


class Manual(unittest.TestCase):
    def test_pages_and_plots_are_those_of_the_recorded_results(self) -> None:
        stale = [path for path, text in render_pages().items() if path.read_text("utf-8") != text]
        self.assertEqual(stale, [], "run tools/dev bench --redraw-docs")

    def test_a_partial_run_keeps_the_other_results(self) -> None:
        def issuing(thousands: int) -> Measure:
            return replace(AT_THE_FLOOR, warp_instructions=1000 * thousands)

        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            bench = Bench(folder, Device("none", 90, ctypes.CDLL(None)), False, folder, folder)
            path = folder / "results.csv"
            both = {HEDDLE: issuing(1), CUB: issuing(4)}
            update_results(path, [Line("first", both), Line("second", both)], bench)
            update_results(path, [Line("second", {HEDDLE: issuing(9)})], bench)
            results = read_results(path)
        self.assertRegex(summary_table({"all": results}, [INSTRUCTIONS], (CUB,)), r"\(2\) .* 0.75 ")
        self.assertRegex(losses(results, [INSTRUCTIONS], (CUB,)), r"1 of 2 .* `second` 2.25 ")


if __name__ == "__main__":
    unittest.main()
