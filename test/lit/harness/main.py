"""The substitutions that lit.cfg.py describes. Usage: main.py TEST SCRATCH_PREFIX ACTION WORD..."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from values import Value, difference, generate, parse_binary, parse_text, to_npy

Process = subprocess.CompletedProcess[bytes]


class Device(NamedTuple):
    title: str
    name: str
    variables: dict[str, str]


INTERPRETER = Device("the interpreter", "interp", {})
SIMULATORS = [
    Device("the checked simulator", "sim", {"PTXSIM_CHECK": "1"}),
    Device(
        "a hostile schedule of an sm_75",
        "sim",
        {"PTXSIM_CHECK": "1", "PTXSIM_SEED": "7", "PTXSIM_ARCH": "75", "HEDDLE_SPECIALIZE": "off"},
    ),
]
GPU = Device("the GPU", "cuda", {})
GENERIC_GPU = Device("the GPU's generic code", "cuda", {"HEDDLE_SPECIALIZE": "off"})
GPU_USES = {"never": SIMULATORS, "too": [*SIMULATORS, GPU], "only": [GPU, GENERIC_GPU]}
GPU_USE = os.environ.get("HEDDLE_TEST_GPU", "never")
# A test that sets up the simulator, say with little memory, means nothing on a GPU.
IS_FOR_SIMULATOR = any(name.startswith("PTXSIM_") for name in os.environ)
COMPILED_DEVICES = [d for d in GPU_USES[GPU_USE] if d.name == "sim" or not IS_FOR_SIMULATOR]
# The GPU kit has a command that does not start the driver each time.
GPU_COMMAND = os.environ.get("HEDDLE_RESIDENT_COMMAND", "heddle")
TIMEOUT_SECONDS = float(os.environ.get("HEDDLE_TEST_SECONDS", "300"))
IS_THOROUGH = "HEDDLE_TEST_THOROUGH" in os.environ
# The options of `heddle run` that change the PTX, and whether each takes a value. Only a thorough
# run compiles a whole program again for each setting. Others compile the kernels that they launch.
SETTINGS = {"--set": True, "--tuning": True, "--deterministic": False}
COMPILE_OPTIONS = {"--format": True} | (SETTINGS if IS_THOROUGH else {})
# A float instruction that names no rounding.
CONTRACTIBLE = re.compile(rb"\s(add|sub|mul)(\.ftz|\.sat)*\.(b?f16(x2)?|f32(x2)?|f64)\s")
REPORTS = Path(__file__).resolve().parents[3] / "build/test/ptxas-reports"

TEST, SCRATCH = sys.argv[1:3]


def fail(message: str) -> NoReturn:
    sys.exit(f"FAILED: {message}")


def execute(
    command: list[str], stdin: bytes = b"", variables: dict[str, str] | None = None
) -> Process:
    return subprocess.run(
        command,
        input=stdin,
        env=os.environ | (variables or {}),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def require_status(process: Process, status: int, where: str = "") -> Process:
    if process.returncode != status:
        fail(
            f"exit status {process.returncode}, not {status}{where}: {shlex.join(process.args)}\n"
            + process.stderr.decode(errors="replace")
        )
    return process


def assemble(ptx: bytes, kind: str = "sm") -> bytes:
    """Returns the report of ptxas. It is kept, since other tests and builds give the same PTX.

    For the kind "compute", ptxas only checks the PTX, which takes a twentieth of the time.
    """
    target = re.search(rb"^\.target sm_(\d+)", ptx, re.MULTILINE)
    if not target:
        fail("the PTX names no target")
    version = str(os.stat(shutil.which("ptxas") or "").st_mtime_ns).encode()
    report = REPORTS / hashlib.sha256(version + kind.encode() + ptx).hexdigest()[:32]
    if not report.exists():
        source = Path(f"{SCRATCH}.ptx")
        source.write_bytes(ptx)
        architecture = f"-arch={kind}_{target[1].decode()}"
        command = ["ptxas", "-v", architecture, "-o", os.devnull, str(source)]
        REPORTS.mkdir(parents=True, exist_ok=True)
        unfinished = report.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(require_status(execute(command), 0).stderr)
        unfinished.replace(report)
    return report.read_bytes()


def compile_program(words: list[str]) -> bytes:
    code = require_status(execute(["heddle", "compile", *words]), 0).stdout
    if loose := CONTRACTIBLE.search(code):
        fail(f"ptxas may contract {loose[0].decode().strip()}, which the simulator would not show")
    if shutil.which("ptxas") and b"target triple" not in code:
        assemble(code, "sm" if IS_THOROUGH else "compute")
    return code


def assemble_once(words: list[str]) -> None:
    """Many RUN lines share a program. The marks are in a folder that each run of lit empties."""
    key = hashlib.sha256(Path(words[0]).read_bytes() + shlex.join(words).encode()).hexdigest()
    mark = Path(os.environ["XDG_CACHE_HOME"]) / "assembled" / key
    if not mark.exists():
        compile_program(words)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


class Program:
    """The words after `heddle run`, with generated arguments written out."""

    def __init__(self, words: list[str]) -> None:
        self.words: list[str] = []
        self.tolerance: float | None = None
        for word in words:
            if word.startswith("--tolerance="):
                self.tolerance = float(word.partition("=")[2])
            elif word.startswith(("random:", "repeat:")):
                path = Path(f"{SCRATCH}.{len(self.words)}.npy")
                path.write_bytes(to_npy(generate(word, seed=f"{len(self.words)} {word}")))
                self.words.append(str(path))
            else:
                self.words.append(word)
        if shutil.which("ptxas") and GPU_USE != "only":
            assemble_once([self.words[0], *self.compile_options()])

    def compile_options(self) -> list[str]:
        options = []
        for previous, word in zip(self.words, self.words[1:], strict=False):
            if word.partition("=")[0] in COMPILE_OPTIONS or COMPILE_OPTIONS.get(previous):
                options.append(word)
        return options

    def run(self, device: Device, *more: str, stdin: bytes = b"", status: int = 0) -> Process:
        heddle = GPU_COMMAND if device.name == "cuda" else "heddle"
        command = [heddle, "run", *self.words, "--device", device.name, *more]
        settings = "".join(f" {name}={value}" for name, value in device.variables.items())
        process = execute(command, stdin, device.variables)
        return require_status(process, status, f", on {device.title}{settings}")

    def expect(self, device: Device, wanted: list[Value], *more: str, stdin: bytes = b"") -> None:
        got = parse_binary(self.run(device, "-b", *more, stdin=stdin).stdout)
        if problem := difference(got, wanted, self.tolerance):
            fail(f"on {device.title}, {problem}: {shlex.join([*self.words, *more])} {stdin[:99]!r}")

    def compare_with_interpreter(self, devices: list[Device]) -> None:
        wanted = parse_binary(self.run(INTERPRETER, "-b").stdout)
        for device in devices:
            self.expect(device, wanted)


def action_run(words: list[str]) -> None:
    program = Program(words)
    program.compare_with_interpreter(COMPILED_DEVICES)
    sys.stdout.buffer.write(program.run(INTERPRETER).stdout)


def action_agree(words: list[str]) -> None:
    Program(words).compare_with_interpreter(COMPILED_DEVICES)


def action_fails(words: list[str]) -> None:
    program = Program(words[1:])
    for device in [INTERPRETER, *COMPILED_DEVICES]:
        message = program.run(device, status=1).stderr
        file_check = execute(["FileCheck", TEST, f"--check-prefix={words[0]}"], message)
        require_status(file_check, 0, f", for the message of {device.title}")


def action_compiled(words: list[str]) -> None:
    program = Program(words[2:])
    for device in COMPILED_DEVICES:
        process = program.run(device, status=int(words[0]))
        command = ["FileCheck", TEST, f"--check-prefix={words[1]}"]
        file_check = execute(command, process.stdout + process.stderr)
        require_status(file_check, 0, f", for the output of {device.title}")


def run_case(program: Program, device: Device, case: dict[str, Any]) -> None:
    stdin = case["input"].encode()
    if "error" in case:
        message = program.run(device, "-e", case["entry"], stdin=stdin, status=1).stderr.decode()
        if not re.search(case["error"], message, re.DOTALL):
            fail(f"on {device.title}, /{case['error']}/ does not match: {message}")
    else:
        program.tolerance = case.get("tolerance")
        program.expect(device, parse_text(case["output"]), "-e", case["entry"], stdin=stdin)


def action_cases(words: list[str]) -> None:
    cases = json.loads(Path(words[1]).read_text(encoding="utf-8"))
    if not cases:
        fail(f"{words[1]} has no cases")
    program = Program([words[0], *words[2:]])
    for case in cases:
        for device in [INTERPRETER, *COMPILED_DEVICES]:
            run_case(program, device, case)


def action_stats(words: list[str]) -> None:
    if "--" not in words[:-1]:
        fail("%stats needs claims, after --")
    split = words.index("--")
    path = Path(f"{SCRATCH}.stats.json")
    path.unlink(missing_ok=True)
    counting = Device("the simulator", "sim", {"PTXSIM_STATS": str(path)})
    Program(words[:split]).compare_with_interpreter([counting])
    text = path.read_text(encoding="utf-8")
    counts = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
    for claim in words[split + 1 :]:
        if eval(claim, dict(vars(counts))) is not True:
            fail(f"it is not so that {claim}\n{text}")


def action_ptx(words: list[str]) -> None:
    sys.stdout.buffer.write(compile_program(words))


def action_resources(words: list[str]) -> None:
    sys.stdout.buffer.write(assemble(compile_program(words)))


def action_exits(words: list[str]) -> None:
    process = subprocess.run(words[1:], stderr=subprocess.STDOUT, check=False)
    if process.returncode != int(words[0]):
        fail(f"exit status {process.returncode}, not {words[0]}: {shlex.join(words[1:])}")


ACTIONS: dict[str, Callable[[list[str]], None]] = {
    "run": action_run,
    "agree": action_agree,
    "fails": action_fails,
    "compiled": action_compiled,
    "cases": action_cases,
    "stats": action_stats,
    "ptx": action_ptx,
    "resources": action_resources,
    "exits": action_exits,
}

if __name__ == "__main__":
    ACTIONS[sys.argv[3]](sys.argv[4:])
