"""That no failure, hang or overrun of one step costs the others. test/lit/bench runs this."""

import contextlib
import io
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import steps
from main import choose_steps, conclude
from plan import FAMILIES, KIT, RESIDENT_COMMAND, SHARES, Step, catalogue, plan
from resident import serving
from steps import Report, Verdict, run_steps

HALVE = """entry main(xs: [n]i64) -> [n]i64 {
  yield map(xs) |x| {
    assert(ne(x, 7); message: "got ", x)
    _, half = while(x, 0) |rest, _| { yield ne(rest, 0) } do |rest, half| {
      yield sub(rest, 2), add(half, 1)
    }
    yield half
  }
}"""


def shell_step(name: str, script: str, seconds: float = 60) -> Step:
    return Step(name, ["sh", "-c", script], seconds, "^fine$")


class Kit(unittest.TestCase):
    def setUp(self) -> None:
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.report = Report(self.folder / "report.md")

    def test_each_step_has_its_own_verdict(self) -> None:
        chosen = [
            shell_step("a/status", "echo fine; exit 1"),
            shell_step("a/silent", "true"),
            shell_step("a/hangs", "sleep 60", seconds=0.1),
            Step("a/absent", ["/absent"], 60, ""),
            shell_step("a/sees-the-report", f"grep -q a/absent {self.report.path} && echo fine"),
        ]
        verdicts = run_steps(chosen, {"a": 1}, time.monotonic() + 600, self.report)
        failed, hung, passed = Verdict.FAILED, Verdict.HUNG, Verdict.PASSED
        self.assertEqual(list(verdicts.values()), [failed, failed, hung, failed, passed])
        self.assertEqual(conclude(self.report, chosen, verdicts), 1)

    def test_a_part_that_overruns_leaves_the_next_its_share(self) -> None:
        clock = mock.Mock(return_value=0)

        def execute(step: Step, seconds: float, _log: Path) -> tuple[int | None, str]:
            clock.return_value += seconds if step.name.endswith("slow") else 1
            return (None, "") if step.name.endswith("slow") else (0, "fine")

        chosen = [shell_step(name, "", 1000) for name in ("a/slow", "a/late", "b/quick", "c/last")]
        with mock.patch.multiple(steps, execute=execute, time=mock.Mock(monotonic=clock)):
            verdicts = run_steps(chosen, {"a": 1, "b": 1, "c": 1}, 300, self.report)
        self.assertIs(verdicts["b/quick"], Verdict.PASSED)
        self.assertEqual(conclude(self.report, chosen, verdicts), 3)
        self.assertIn("To go on: `run a c`", self.report.path.read_text())

    def test_going_on_keeps_the_first_report(self) -> None:
        for name in ("a/first", "a/second"):
            chosen = [shell_step(name, "echo fine")]
            run_steps(chosen, {"a": 1}, time.monotonic() + 600, Report(self.report.path))
        for path in (self.report.path, self.report.log):
            self.assertRegex(path.read_text(), "(?s)a/first.*a/second")

    def test_going_on_takes_no_scratch_file_for_a_test(self) -> None:
        test, scratch = self.folder / "area/sum.hed", self.folder / "area/Output/sum.hed.tmp.hed"
        scratch.parent.mkdir(parents=True)
        for path in (test, scratch):
            path.write_text("// RUN: %run %s")
        with mock.patch("plan.TESTS", self.folder):
            [step] = choose_steps(plan(2, self.folder, is_rehearsal=False), ["tests/lit"])
        self.assertIn(test, step.command)
        self.assertNotIn(scratch, step.command)

    def test_the_sanitizer_is_found_in_a_toolkit_that_is_not_on_the_path(self) -> None:
        sanitizer = self.folder / "bin/compute-sanitizer"
        sanitizer.parent.mkdir()
        sanitizer.touch(0o755)
        with mock.patch.dict(os.environ, PATH="/absent", CUDA_HOME=str(self.folder)):
            step = choose_steps(plan(2, self.folder, is_rehearsal=False), ["sanitizer"])[0]
        self.assertEqual(str(step.command[0]), str(sanitizer))

    def test_the_plan_names_what_exists(self) -> None:
        whole = plan(2, self.folder, is_rehearsal=False)
        self.assertEqual(list(dict.fromkeys(step.part for step in whole)), list(SHARES))
        timed = [s.name.partition("/")[2] for s in choose_steps(whole, ["families", "workloads"])]
        self.assertCountEqual(timed, [name for names in catalogue().values() for name in names])
        for family, names in catalogue().items():
            self.assertEqual(len(set(names) & set(FAMILIES)), 1, family)
        large = KIT / "test/lit/lower/large.hed"
        for step in choose_steps(whole, ["large/*"]):
            self.assertIn(f"entry {step.name.partition('/')[2]}(", large.read_text())
        self.assertRaises(ValueError, choose_steps, whole, ["absent"])

    def test_a_worker_is_replaced_only_after_a_hang(self) -> None:
        (self.folder / "halve.hed").write_text(HALVE)

        def halve(numbers: str, seconds: float = 60) -> tuple[int, str, str]:
            command = [str(RESIDENT_COMMAND), "run", "halve.hed", "--device=cuda"]
            done = subprocess.run(
                command,
                input=numbers,
                cwd=self.folder,
                capture_output=True,
                text=True,
                timeout=seconds,
            )
            return done.returncode, done.stdout, done.stderr.partition("\n")[0]

        with serving(Path(os.environ["LIBRARIES"], "libheddle_resident.so"), 1) as workers:
            self.assertEqual(halve("[4, 8]"), (0, "[2i64, 4i64]\n", ""))
            self.assertEqual(halve("[7]"), (1, "", "Error: got 7"))
            self.assertEqual(halve("[2]"), (0, "[1i64]\n", ""))
            self.assertEqual(len(workers.started), 1)
            self.assertRaises(subprocess.TimeoutExpired, halve, "[1]", 2)
            self.assertEqual(halve("[6]"), (0, "[3i64]\n", ""))


if __name__ == "__main__":
    unittest.main()
