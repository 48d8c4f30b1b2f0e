"""The driver's arithmetic, on figures that are made up."""

import ctypes
import tempfile
import unittest
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from cache import Cache, NotCached
from contenders import keep_best
from counts import dram_ratio
from cub_variants import RANGES, sources, text_with_only, variants_of
from device import COUNTERS, Bench, Device, set_figures
from draws import Drawer, draw_lengths, write_arguments
from measures import CUB, FUTHARK, HEDDLE, Measure, Row
from model import MODEL, known_error, load_published
from numpy.typing import NDArray
from pages import render_pages
from patterns import matching
from process import run
from report import checks, family_table, workload_table
from results import TIMING_MODEL, Results, read_results, records_of, update_results
from standings import AHEAD, BEHIND, LEVEL, UNDECIDED, Standing, mean_ratio
from values import are_close, digest, element_bytes, narrow, widen, write_value
from with_heddle import own_program
from workloads import Workload, load_workloads, parse_argument


def bench_in(folder: Path) -> Bench:
    return Bench(folder, Device("none", 90, ctypes.CDLL(None)), False, folder, folder)


def taking(microseconds: float, result: str = "right", variant: str = "") -> Measure:
    return Measure(result, 100, 100, variant, microseconds)


def records(*rows: Row) -> Results:
    return records_of(rows, bench_in(Path("/absent")))


def standing(ours: float, theirs: float, doubt: str = "") -> Standing:
    row = Row("one", "", {HEDDLE: taking(ours), CUB: taking(theirs)})
    row.problems = {who: "failed" for who in (CUB, FUTHARK) if doubt == f"{who} failed"}
    row.skips = {FUTHARK: "absent"} if doubt == "Futhark skipped" else {}
    return Standing("one", "family", records(row)["one"], doubt == "no tensor cores")


def drawn(line: str) -> NDArray[Any]:
    return Drawer().draw(parse_argument(line, None))


class Choice(unittest.TestCase):
    def test_the_fastest_variant_that_is_right_is_kept(self) -> None:
        row = Row("one")
        variants = [
            taking(9, "right", "slow"),
            taking(1, "other", "rash"),
            taking(5, "right", "ok"),
        ]
        keep_best(row, [(HEDDLE, taking(7)), *((CUB, each) for each in variants)])
        self.assertEqual(row.measures[CUB].variant, "ok")
        self.assertEqual(row.problems, {CUB: "`rash` is wrong"})

    def test_heddle_can_be_outvoted(self) -> None:
        row = Row("one")
        keep_best(row, [(HEDDLE, taking(1, "other")), (CUB, taking(2)), (FUTHARK, taking(3))])
        self.assertEqual(Standing("one", "", records(row)["one"]).outcome, BEHIND)
        self.assertIn("**heddle on one:** is wrong", checks(records(row)))

    def test_variants_have_one_vote_between_them(self) -> None:
        row = Row("one")
        keep_best(row, [(HEDDLE, taking(1, "other")), (CUB, taking(2)), (CUB, taking(3))])
        self.assertEqual((row.measures, set(row.problems)), ({}, {HEDDLE, CUB}))

    def test_start_up_is_taken_off(self) -> None:
        def stats(nanoseconds: int, *names: str) -> dict[str, Any]:
            kernels = [
                {"name": n, "launches": 1, "estimated_ns": len(n), "limit": n} for n in names
            ]
            counts = dict.fromkeys(COUNTERS, len(names))
            return {"estimated_ns": nanoseconds, "kernels": kernels, **counts}

        measure = taking(0)
        set_figures(
            measure, stats(9000, "first of all", "short", "longer"), stats(2000, "first of all")
        )
        self.assertEqual((measure.microseconds, measure.launches, measure.limit), (9, 2, "longer"))


class Standings(unittest.TestCase):
    def test_outcomes(self) -> None:
        outcomes = [standing(100, theirs).outcome for theirs in (90, 92, 109, 111)]
        self.assertEqual(outcomes, [BEHIND, LEVEL, LEVEL, AHEAD])

    def test_a_doubt_takes_away_a_win_and_not_a_loss(self) -> None:
        for doubt in ("no tensor cores", "CUB failed", "Futhark failed", "Futhark skipped"):
            self.assertEqual(standing(1, 4, doubt).doubts, [doubt])
            self.assertEqual(standing(1, 4, doubt).outcome, UNDECIDED)
            self.assertEqual(standing(4, 1, doubt).outcome, BEHIND)
            self.assertEqual(mean_ratio([standing(1, 4, doubt), standing(2, 1)]), 0.5)

    def test_a_few_bytes_win_nothing(self) -> None:
        for ours, theirs, ratio in (256, 900_000, 1), (256, 2e6, 2), (8e6, 2e6, 0.25):
            moving = standing(1, 1)
            moving.records[HEDDLE]["dram_bytes"] = str(ours)
            moving.records[CUB]["dram_bytes"] = str(theirs)
            self.assertEqual(dram_ratio(moving), ratio)

    def test_tables_mark_losses_and_doubts(self) -> None:
        three = [standing(4, 1), standing(1, 16), standing(1, 9, "no tensor cores")]
        self.assertRegex(workload_table(three), r"(?s)\*\*0.25\*\*.* 16.00 .*\(9.00\).* no tensor")
        self.assertRegex(family_table(three), r"family .* 2.00 \| +0.25 \| +1 / 0 / 1 / 1 ")


class Catalogue(unittest.TestCase):
    def test_each_workload_is_there_once_and_has_its_entry(self) -> None:
        workloads = load_workloads()
        self.assertEqual(len({each.name for each in workloads}), len(workloads))
        self.assertEqual(
            len({(each.program, each.arguments) for each in workloads}), len(workloads)
        )
        for each in workloads:
            self.assertRegex(own_program(each).read_text(), rf'entry[ ("]+{each.entry}\b')

    def test_a_family_is_chosen_only_by_its_whole_name(self) -> None:
        choose = partial(matching, items=load_workloads(), group_of=lambda each: each.family)
        names = [each.name for each in choose(["stencil*", "filters"])]
        self.assertEqual(names, ["stencil-1-step", "stencil-4-steps", "filter", "filter-counted"])
        self.assertRaisesRegex(ValueError, "nothing matches 'none'", choose, ["sum", "none"])

    def test_a_power_scales_only_what_has_one(self) -> None:
        sizes = {each.name: each.size for each in load_workloads(12)}
        names = ("row-sums-33", "row-sums-2^21", "transpose-square", "small-sum-2^16")
        expected = ["[124][33]f32", "[1][4096]f32", "[64][64]f32", "[65536]f32"]
        self.assertEqual([sizes[name] for name in names], expected)

    def test_lengths_fit_their_names(self) -> None:
        total, source = 1 << 16, np.random.default_rng(1)
        names = ("tiny", "long", "half", "empty", "power")
        lengths = {name: draw_lengths(name, total, source) for name in names}
        self.assertEqual({each.sum() for each in lengths.values()}, {total})
        self.assertEqual(lengths["half"].max(), total // 2)
        self.assertAlmostEqual((lengths["empty"] == 0).mean(), 0.9, delta=0.01)
        ranked = sorted(lengths["power"], reverse=True)
        self.assertAlmostEqual(ranked[0] / ranked[9], 10, delta=0.1)

    def test_elements_fit_their_draws(self) -> None:
        self.assertEqual(set(drawn("[9000]i32 range -2 500")), set(range(-2, 500)))
        self.assertEqual(set(drawn("[90]f32 among -5 1 8")), {-5, 1, 8})
        self.assertEqual(list(drawn("[3]i64 = 0 2 3")), [0, 2, 3])
        self.assertAlmostEqual(widen(drawn("[9000]bf16 normal"), "bf16").std(), 1, delta=0.05)
        counts = np.sort(np.bincount(drawn("[200000]i32 zipf 256")))
        self.assertAlmostEqual(counts[-1] / counts[-4], 4, delta=0.3)


class Files(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "file"

    def written(self, name: str, *elements: float, type_name: str = "f32") -> Path:
        with (self.folder / name).open("wb") as file:
            write_value(file, type_name, narrow(np.array(elements), type_name))
        return self.folder / name

    def test_small_elements_are_checked_beside_large_ones(self) -> None:
        first = self.written("first", 1, 1, 1e-8, 1e-8, 0)
        for last_three, expected in (
            ((1e-8, 1.0001e-8, 1e-13), True),
            ((1e-8, 1.001e-8, 0), False),
            ((1e-8, 1e-8, np.nan), False),
            ((1e-8, 1e-8), False),
        ):
            second = self.written("second", 1, 1, *last_three)
            self.assertEqual(are_close(second, first, 1e-4, Workload.quantile), expected)

    def test_integers_have_no_tolerance(self) -> None:
        both = [self.written(str(n), n, type_name="i32") for n in (100_000, 100_001)]
        self.assertFalse(are_close(both[0], both[1], 0.1, 1))

    def test_close_results_share_a_digest(self) -> None:
        bench, workload = bench_in(self.folder), Workload("one", "", "one", (), tolerance=1e-3)
        digests = []
        for element in (1, 2, 1.0001, 2.0001):
            self.written("results", element)
            digests.append(bench.digest_results(workload))
        self.assertEqual(digests[:2], digests[2:])
        self.assertNotEqual(digests[0], digests[1])

    def test_the_digest_sees_elements_and_not_line_breaks(self) -> None:
        lines = ("i64 = 3", "[2][5]i8 among 10")
        write_arguments(self.path, [parse_argument(line, None) for line in lines])
        self.assertEqual(element_bytes(self.path), 18)
        original, expected = self.path.read_bytes(), digest(self.path)
        self.path.write_bytes(original + b"\n")
        self.assertEqual(digest(self.path), expected)
        self.path.write_bytes(original[:-1] + b"\0")
        self.assertNotEqual(digest(self.path), expected)
        for broken in (original[:-1], b"[1, 2, 3]\n"):
            self.path.write_bytes(broken)
            self.assertRaises(ChildProcessError, digest, self.path)

    def test_a_contender_that_hangs_fails(self) -> None:
        with self.assertRaisesRegex(ChildProcessError, "did not finish"):
            run(["sleep", 60], most_seconds=0.01)

    def test_a_new_simulator_makes_estimates_stale(self) -> None:
        library = self.folder / "lib/ptxsim/libcuda.so.1"
        library.parent.mkdir(parents=True)
        times = []
        for time, text in enumerate(("old", "old", "new")):
            library.write_text(text)
            kept = bench_in(self.folder).remember(Cache(self.folder), [], partial(taking, time))
            times.append(kept.microseconds)
        self.assertEqual(times, [0, 0, 2])

    def test_the_cache_follows_its_source(self) -> None:
        self.path.write_text("first")
        self.assertEqual(Cache(self.folder).record("count", [self.path], lambda: 1), 1)
        closed = Cache(self.folder, "the tool is missing")
        self.assertEqual(closed.record("count", [self.path], lambda: 2), 1)
        self.path.write_text("second")
        self.assertRaises(NotCached, closed.record, "count", [self.path], lambda: 2)

    def test_a_partial_run_keeps_the_other_results_of_its_size(self) -> None:
        both = {HEDDLE: taking(1), CUB: taking(4)}
        update_results(self.path, records(*(Row(name, "[8]", both) for name in "abc")))
        again = Row("b", "[8]", {HEDDLE: taking(8)}, skips={CUB: "absent"})
        update_results(self.path, records(again, replace(again, name="c", size="[9]")))
        ratios = [Standing("", "", each).ratio for each in read_results(self.path).values()]
        self.assertEqual(ratios, [4, 0.5, None])

    def test_a_peer_that_is_kept_from_another_model_gives_no_win(self) -> None:
        alone = Row("one", "", {HEDDLE: taking(1)}, skips={CUB: "absent"})
        outcomes = []
        for model in (TIMING_MODEL, self.folder):
            update_results(self.path, records(Row("one", "", {HEDDLE: taking(4), CUB: taking(4)})))
            with mock.patch("results.TIMING_MODEL", model):
                update_results(self.path, records(alone))
            outcomes.append(Standing("", "", read_results(self.path)["one"]).outcome)
        self.assertEqual(outcomes, [AHEAD, UNDECIDED])


class CubVariants(unittest.TestCase):
    def methods(self, program: str, count: int, *lines: str) -> list[str]:
        arguments = tuple(parse_argument(line, count) for line in lines)
        workload = Workload("", "", program, arguments)
        return [variant.partition("_by_")[2] for variant in variants_of(workload)]

    def test_teams_are_tried_on_segments_that_suit_them(self) -> None:
        teams = ["thread", "8_lanes", "warp", "block"]
        for lengths, tried in (("long", teams), ("tiny", teams[:1]), ("half", [])):
            methods = self.methods("ragged_scan", 2**21, f"offsets {lengths}")
            self.assertEqual(methods, [*tried, "merge_path", "flags"])

    def test_every_length_of_a_row_has_a_variant(self) -> None:
        programs = ("row_sums", "row_scans", "softmax", "layer_norm", "sorted_rows", "transposed")
        for program in programs:
            for length in (2**power + extra for power in range(22) for extra in (0, 1)):
                self.assertTrue(self.methods(program, 2**28, f"[{length}][{length}]f32 normal"))

    def test_ranges_name_variants(self) -> None:
        self.assertLessEqual(set(RANGES), set(sources()))

    def test_a_variant_is_compiled_without_the_others(self) -> None:
        text = text_with_only("largest_by_sort")
        self.assertEqual(text.count("VARIANT("), 1)
        self.assertIn("VARIANT(largest_by_sort)", text)
        self.assertEqual(text.count("{"), text.count("}"))


class Manual(unittest.TestCase):
    def test_the_known_error_leaves_out_what_was_fitted(self) -> None:
        factors = {"copy-1": 9, "scan-8": 0.8, "scan-12": 1.1, "cub-sort": 1.5}
        published = {row.name: row.microseconds for row in load_published()}
        results = {n: {MODEL: {"microseconds": str(published[n] * f)}} for n, f in factors.items()}
        self.assertRegex(next(known_error(results)), r"-20% to \+50%.* size of 20%, on the 3 ")

    def test_pages_and_plots_are_those_of_the_recorded_results(self) -> None:
        stale = [path for path, text in render_pages().items() if path.read_text("utf-8") != text]
        self.assertEqual(stale, [], "run tools/dev bench --redraw-docs")


if __name__ == "__main__":
    unittest.main()
