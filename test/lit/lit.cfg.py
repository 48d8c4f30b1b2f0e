"""The lit suite. `ctest -R lit` runs all of it, and `lit-22 -v test/lit/AREA` a part.

Tests are .hed, .fut_soacs and .test files, outside folders named Inputs. heddle, FileCheck, not and
split-file are on PATH. Parameters, given as -DNAME=VALUE: `build`, the build folder; `llvm_tools`,
the folder of FileCheck; `gpu=1`, to require a GPU and use it in place of the simulator, for the
variant and the generic code. That passes over the RUN lines that check something without a GPU.

These run `heddle run FILE ARG...` on every device: the interpreter, the simulator with
PTXSIM_CHECK, the simulator on a hostile PTXSIM_SEED schedule, and a GPU if there is one. The
hostile schedule runs the generic code on the oldest GPU, and the others the variant for the
arguments.

  %run FILE ARG... | FileCheck %s   Every device succeeds and agrees with the interpreter, whose
                                    results are printed. Integers are equal, and floats close.
  %agree FILE ARG...                The same for large results, which are not printed.
  %fails PREFIX FILE ARG...         Every device exits with status 1, and its stderr matches this
                                    test's PREFIX lines.
  %cases FILE CASES.json [OPTION...]  Every device passes a list of cases, each with an `entry`, an
                                    `input`, and an `output` (and a `tolerance`) or an `error`.

Others:

  %compiled STATUS PREFIX FILE ARG...  For the kernel level, which the interpreter cannot run: each
                                    other device exits with STATUS, and prints the PREFIX lines.
  %stats FILE ARG... -- CLAIM...    Runs on the simulator, compares with the interpreter, and checks
                                    each claim, a Python expression over the counts of PTXSIM_STATS:
                                    'launches == 1' 'read_bytes + write_bytes <= 1.05 * 8 * 2**22'
                                    'all(k.blocks >= 128 for k in kernels)'
  %ptx FILE OPTION... | FileCheck %s   Prints what `heddle compile` does.
  %resources FILE OPTION...         Prints `ptxas -v` on that. Needs "REQUIRES: ptxas".
  %exits STATUS COMMAND...          Checks a command's exit status, and joins its stderr to stdout.
  %ptxas12                          The ptxas of CUDA 12.9. Needs "REQUIRES: ptxas12".
  %python, %examples                The Python that runs lit; the folder of examples.
  %venv                             The Python of tools/dev, which has NumPy and PyYAML.

An ARG may be generated, the same on every run: 'random:[4][1000]f32' has floats from -1 to 1, or
integers of the type's whole range, and 'random:[1000]i32:-5:5' names the least and the greatest.
'repeat:[1000]i64:7' has one value. `--tolerance=1e-3` among the ARGs loosens the comparison of
floats, which by default may differ by 1e-4 of the array's greatest magnitude (f16 and bf16: 2e-2).

All of these have ptxas check the program's PTX. With HEDDLE_TEST_THOROUGH set, as in the soak, it
also assembles that, for each setting that a test uses. Where there is no ptxas, lit says so as it
starts, and lists the tests that require it as unsupported. Features: ptxas, ptxas12, nvdisasm, gpu,
futhark, yaml, venv, and sanitize and llvm-N, which -Dsanitize=1 and -Dllvm=N set.
"""

import ctypes
import importlib.util
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lit.formats

if TYPE_CHECKING:
    config: Any = None
    lit_config: Any = None


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


suite = Path(__file__).resolve().parent
project = suite.parent.parent
build = Path(lit_config.params.get("build", project / "build")).resolve()
llvm_tools = lit_config.params.get("llvm_tools", "/usr/lib/llvm-22/bin")

config.name = "heddle"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".hed", ".fut_soacs", ".test"]
config.excludes = ["Inputs", "harness"]
config.test_source_root = str(suite)
config.test_exec_root = str(build / "test" / "lit")

config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]])
config.environment["PYTHONPYCACHEPREFIX"] = str(build / "test" / "pycache")
# The tests share a disk cache, which starts empty and is not the user's.
caches = build / "test" / "caches"
shutil.rmtree(caches, ignore_errors=True)
config.environment["XDG_CACHE_HOME"] = str(caches)
for name, value in os.environ.items():
    if name.startswith(("CUDA_", "HEDDLE_MATH_", "HEDDLE_RESIDENT_", "HEDDLE_TEST_")):
        config.environment[name] = value

if shutil.which("ptxas"):
    config.available_features.add("ptxas")
else:
    lit_config.note("there is no ptxas, so no PTX is assembled")

# tools/dev installs these two with pip.
for packages in project.glob("build/venv/lib/python*/site-packages/nvidia"):
    config.environment["PATH"] += os.pathsep + str(packages / "cu13/bin")
    if (ptxas12 := packages / "cuda_nvcc/bin/ptxas").exists():
        config.available_features.add("ptxas12")
        config.substitutions.append(("%ptxas12", shlex.quote(str(ptxas12))))
if shutil.which("nvdisasm", path=config.environment["PATH"]):
    config.available_features.add("nvdisasm")

config.available_features.add(f"llvm-{lit_config.params.get('llvm', 22)}")
if lit_config.params.get("sanitize") == "1":
    config.available_features.add("sanitize")

if shutil.which("futhark"):
    config.available_features.add("futhark")

if importlib.util.find_spec("yaml"):
    config.available_features.add("yaml")

if (own_python := project / "build/venv/bin/python").exists():
    config.available_features.add("venv")
    config.substitutions.append(("%venv", shlex.quote(str(own_python))))

if has_gpu():
    config.available_features.add("gpu")
    config.environment["HEDDLE_TEST_GPU"] = "only" if lit_config.params.get("gpu") else "too"
elif lit_config.params.get("gpu"):
    lit_config.fatal("there is no GPU")

if lit_config.params.get("gpu"):
    # The other lines that have no action for a device make the files of those that have one.
    on_device = r"%(run|agree|fails|compiled|cases)\b"
    checks = r"%(stats|ptx|resources|exits)\b|FileCheck|\b(count|diff|cmp|grep)\b"
    config.substitutions.append((rf"^(?!.*{on_device}).*({checks}).*", "true"))

python = shlex.quote(sys.executable)
harness = f"{python} -S {shlex.quote(str(suite / 'harness' / 'main.py'))} %s %t"
for action in ("run", "agree", "fails", "compiled", "cases", "stats", "ptx", "resources", "exits"):
    config.substitutions.append((rf"%{action}\b", f"{harness} {action}"))
config.substitutions.append(("%python", python))
config.substitutions.append(("%examples", shlex.quote(str(project / "examples"))))
