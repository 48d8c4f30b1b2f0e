"""The hash of PTX, and the file of measurements. Every time in here is made up."""

import tempfile
import unittest
from pathlib import Path

from measurements import (
    COLUMNS,
    MEASUREMENTS,
    WORKLOADS,
    add_measurements,
    merged,
    read_measurements,
    results_on,
    write_measurements,
)
from measurements_page import measurement_paragraphs
from model_programs import PROBES, SOURCES, load_cases
from ptx_hash import kernel_hashes
from results import Record
from standings import AHEAD, UNDECIDED, Standing
from workloads import BENCH

MODULE = """// Compiled in /home/one
.version 8.0
.target sm_90
.address_size 64
.extern .func report (.param .b32 report_param_0);
.global .align 4 .u32 table_1f[2] = {1, 2};
.func (.param .b32 result) helper_1f (.param .b32 x) { st.param.b32 [result], 5; ret; }
.visible .entry first_1f(.param .u64 first_1f_param_0) .maxntid 256, 1, 1
{
  .shared .align 4 .b8 tile_1f[64];
  ld.param.u64 %rd1, [first_1f_param_0];
$L__BB0_1:
  ld.global.L1::evict_last.u32 %r1, [table_1f+4];
  st.shared.u32 [tile_1f], %r1;
  { .param .b32 got; call.uni (got), helper_1f, (%r1); call.uni report, (%r1); }
$L__BB0_2:
  @%p1 bra $L__BB0_1;
  @%p2 bra $L__BB0_2;
  ret;
}
.visible .entry second() { trap; }
"""
ONE, OTHER = "1" * 16, "2" * 16


def hash_of_first(text: str) -> list[str]:
    return kernel_hashes(text, "first")


def record(**fields: str) -> Record:
    usual = {"device": "Card A", "architecture": "90", "suite": WORKLOADS, "workload": "sum"}
    usual |= {"size": "[8]f32", "contender": "heddle", "ptx_hash": ONE, "ptx_hash_today": ONE}
    usual |= {"microseconds": "100.00", "date": "2026-02-01"}
    return dict.fromkeys(COLUMNS, "") | usual | fields


class Hash(unittest.TestCase):
    def test_what_is_not_code_is_left_out(self) -> None:
        debugging = '.file 1 "/a//b.py"\n.section .debug_info {\n.b8 47\n}\n.visible .entry second'
        for old, new in (
            ("/home/one", "/home/two { ;"),
            ("  ret;\n}", "\t/* a\nb */ ret ;\r\n}"),
            (".version 8.0", ".version 8.7"),
            ("sm_90", "sm_90a"),
            ("_1f", "_c0ffee"),
            ("BB0", "BB7"),
            ("  st.shared", "$L__tmp1:\n  .loc 1 20 4\n  st.shared"),
            (".visible .entry second", debugging),
            ("trap;", "exit;"),
        ):
            self.assertIn(old, MODULE)
            self.assertEqual(hash_of_first(MODULE.replace(old, new)), hash_of_first(MODULE), new)

    def test_all_that_a_kernel_reaches_counts(self) -> None:
        for old, new in (
            ("sm_90", "sm_80"),
            ("256", "128"),
            ("[64]", "[32]"),
            ("evict_last", "evict_first"),
            ("{1, 2}", "{1, 3}"),
            ("[result], 5", "[result], 6"),
            ("report", "complain"),
            ("%p1 bra $L__BB0_1", "%p1 bra $L__BB0_2"),
            ("[tile_1f], %r1", "[tile_1f], %r2"),
        ):
            self.assertNotEqual(hash_of_first(MODULE.replace(old, new)), hash_of_first(MODULE), new)

    def test_each_kernel_has_its_own(self) -> None:
        self.assertEqual(len(set(kernel_hashes(MODULE))), 2)


class Merging(unittest.TestCase):
    def test_a_rerun_replaces_only_its_own(self) -> None:
        others = [record(**{column: "other"}) for column in ("device", "suite", "workload", "size")]
        others.append(record(contender="CUB"))
        again = record(microseconds="90.00", ptx_hash=OTHER)
        self.assertEqual(merged([record(), *others], [again]), [again, *others])

    def test_a_prediction_stays_with_its_code(self) -> None:
        earlier = [record(predicted_microseconds="80.00")]
        for code, expected in ((ONE, "80.00"), (OTHER, "")):
            (result,) = merged(earlier, [record(ptx_hash=code)])
            self.assertEqual(result["predicted_microseconds"], expected)

    def test_a_time_gives_way_to_a_failure_and_not_to_a_skip_or_an_older_time(self) -> None:
        failed = record(microseconds="", problem="is wrong")
        self.assertEqual(merged([record()], [failed]), [failed])
        for fresh in (record(microseconds="", skipped="absent"), record(date="2026-01-31")):
            self.assertEqual(merged([record()], [fresh]), [record()])

    def test_tables_of_speed_get_one_card_and_one_size(self) -> None:
        latest = record(size="[9]f32", date="2026-03-01")
        others = [record(contender="CUB"), latest | {"suite": PROBES}, latest | {"device": "B"}]
        results = results_on("Card A", WORKLOADS, [latest, *others])
        self.assertEqual(results, {"sum": {"heddle": latest}})

    def test_a_stale_time_decides_nothing(self) -> None:
        slow = record(contender="Futhark", microseconds="900")
        for today, expected in ((ONE, (2, AHEAD)), (OTHER, (9, UNDECIDED))):
            best = record(contender="CUB", microseconds="200", ptx_hash_today=today)
            results = results_on("Card A", WORKLOADS, [record(), best, slow])
            standing = Standing("sum", "", results["sum"])
            self.assertEqual((standing.ratio, standing.outcome), expected)


class Reading(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name, "report.csv")
        self.records = [record(), record(workload="scan", problem='`a` failed: "b", µ')]
        write_measurements(self.path, self.records)
        self.text = self.path.read_text("utf-8")

    def test_a_file_that_an_editor_saved_reads_the_same(self) -> None:
        saved = "\ufeff" + self.text.replace("\n", "\r\n\r\n").replace(",90,", ", 90 ,") + ",,,"
        saved = saved.replace("device", "Device")
        self.path.write_bytes(saved.encode())
        self.assertEqual(read_measurements(self.path), self.records)

    def test_errors_have_a_line_and_a_cause(self) -> None:
        for old, new, message in (
            (self.text, "", ":1: the file is empty"),
            (self.text, "# heddle on a GPU", ":1: expected the names .* found '# heddle"),
            (",", ";", ":1: expected the names .* with commas .* found 'device;arch"),
            (",date", "", ":1: the column 'date' is missing"),
            (",date", ",date,date", ":1: column 21, 'date', is there twice"),
            (",date", ",date,notes", ":1: column 21, 'notes', is unknown"),
            ("100.00", "100,00", ":2: expected 20 cells, found 21"),
            ("100.00", "nan", ":2: microseconds is 'nan'"),
            ("100.00", "-1", ":2: microseconds is '-1'"),
            ("100.00", "", ":2: there is no time"),
            (f"{ONE},{ONE}", ",", ":2: a time needs the hash"),
            (ONE, "1.11111E+15", ":2: ptx_hash is '1.11111E.15'"),
            ("2026-02-01", "01/02/2026", ":2: date is '01/02/2026'"),
            ("scan", "sum", ":3: an earlier line has the same"),
            ('µ"', "µ", ":3: unexpected end of data"),
            ("Card A", "ptxsim (H100)", ":2: this is from a rehearsal"),
        ):
            self.path.write_text(self.text.replace(old, new), "utf-8")
            self.assertRaisesRegex(ValueError, f"report.csv{message}", read_measurements, self.path)
        self.path.write_text(self.text, "latin-1")
        self.assertRaisesRegex(ValueError, ":3: this is not UTF-8", read_measurements, self.path)

    def test_only_a_report_takes_a_rehearsal(self) -> None:
        rehearsed = [record(device="ptxsim")]
        add_measurements(self.path, rehearsed)
        self.assertEqual(len(read_measurements(self.path, may_be_rehearsed=True)), 3)
        self.assertRaisesRegex(ValueError, "simulator", add_measurements, MEASUREMENTS, rehearsed)


class Page(unittest.TestCase):
    def test_only_current_measurements_have_an_error(self) -> None:
        records = [
            record(workload="a", predicted_microseconds="110"),
            record(workload="b", predicted_microseconds="70"),
            record(workload="c"),
            record(workload="d", predicted_microseconds="900", ptx_hash_today=OTHER),
            record(workload="e", predicted_microseconds="900", ptx_hash_today=""),
            record(device="Card B", ptx_hash_today="gone"),
        ]
        page = " ".join(" ".join(measurement_paragraphs(records)).split())
        self.assertRegex(page, r"Card A .* workloads \| 3 \| 1 \| 1 \| 2 \| 1 \| 20% \| -30% ")
        self.assertIn("current | 100.0 | 110.0 | +10% |", page)
        self.assertIn("**stale** | 100.0 | 900.0 | - |", page)
        self.assertRegex(page, r"Card B .* workloads \| 0 \| 1 \| 0 \| 0 \| - ")
        self.assertNotIn("Nothing has been timed", page)
        self.assertIn("Nothing has been timed", " ".join(measurement_paragraphs([])))

    def test_the_probes_name_what_exists(self) -> None:
        parameters = (BENCH.parent / "tools/ptxsim/timing/parameters.h").read_text()
        source, cases = (SOURCES / "probes.cu").read_text(), load_cases(PROBES)
        self.assertEqual(source.count('\n      {"'), len(cases))
        for case in cases:
            self.assertIn(f'{{"{case.name}", ', source)
            for name in case.parameters:
                self.assertTrue(f" {name} " in parameters, f"{case.name} names {name}")


if __name__ == "__main__":
    unittest.main()
