"""The Python package on a GPU, checked by other libraries. Usage: python_checks.py numpy|torch N"""

import doctest
import importlib
import os
import re
import sys
from collections.abc import Iterator

import heddle
import numpy as np
from plan import KIT

Check = tuple[str, bool]

# A sum of positive f32 errs by at most 2^-24 of itself for each addition on its longest chain. This
# allows 1,677, and 2^26 elements over the 40,960 threads of a small GPU make chains of 1,639.
SUM_TOLERANCE = 1e-4
SORT = "entry main(xs: [n]i32) -> [n]i32 { yield sort(xs) }"


def with_numpy(count: int) -> Iterator[Check]:
    context = heddle.Context()

    def run(name: str, *arguments: object) -> np.ndarray:
        return np.asarray(context.load(f"bench/heddle/{name}.hed")["main"](*arguments))

    source = np.random.default_rng(1)
    xs = source.integers(-(2**31), 2**31, count, np.int32)
    yield "scan", np.array_equal(run("scan_i32", xs), np.cumsum(xs, dtype=np.int32))
    yield "filter", np.array_equal(run("filter", xs), xs[xs > 0])
    keys = xs & 1023
    yield "hist", np.array_equal(run("histogram", 1024, keys), np.bincount(keys, minlength=1024))
    some = xs[: count // 4]
    yield "sort", np.array_equal(context.parse(SORT)["main"](some), np.sort(some))
    reals = source.random(count, np.float32)
    yield "sum", bool(abs(run("sum", reals) / reals.sum(dtype=np.float64) - 1) < SUM_TOLERANCE)


def with_torch(count: int) -> Iterator[Check]:
    page = (KIT / "docs/embedding/python.md").read_text(encoding="utf-8")
    blocks = "\n".join(re.findall(r"^```pycon\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(blocks, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    yield "the examples of python.md", attempted > 0 and failed == 0

    torch = importlib.import_module("torch")
    scan = heddle.Context().load("bench/heddle/scan_i32.hed")["main"]
    xs = torch.randint(-1000, 1000, (count,), dtype=torch.int32, device="cuda")
    wanted = torch.cumsum(xs * 2, 0, dtype=torch.int32)
    yield "the current stream", torch.equal(torch.from_dlpack(scan(xs * 2)), wanted)

    # PyTorch would give the argument's memory to the zeros, if heddle had let go of it.
    stream = torch.cuda.Stream()
    sums = scan(xs * 2, stream=stream)
    torch.zeros_like(xs)
    yield "another stream", torch.equal(torch.from_dlpack(sums), wanted)


def main(library: str, count: str) -> int:
    os.chdir(KIT)
    verdicts = []
    for name, is_right in {"numpy": with_numpy, "torch": with_torch}[library](int(count)):
        print(f"{name}: {'right' if is_right else 'WRONG'}")
        verdicts.append(is_right)
    print(f"{sum(verdicts)} of {len(verdicts)} checks passed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
