"""Launches kernels whose loads in flight are known, on the driver that the argument names."""

import ctypes
import sys

THREADS = 256
STRIDE = THREADS * 16
ZERO_BYTES = 1200 * STRIDE
# Each thread has 16 bytes at %a, and more at each STRIDE from there. They are all 0.
FRAME = """
.visible .entry {name}(.param .u64 data, .param .u32 trips) .maxntid 256 {limits} {{
  .reg .pred %p;
  .reg .b32 %t, %i, %s, %sum, %v<64>;
  .reg .b64 %data, %a, %b;
  ld.param.u64 %data, [data];
  ld.param.u32 %i, [trips];
  mov.u32 %t, %tid.x;
  mad.wide.u32 %a, %t, 16, %data;
  mov.u32 %s, staged;
  mad.lo.u32 %s, %t, 16, %s;
  mov.u32 %sum, 0;
  {body}
  mad.wide.u32 %a, %t, 16, %data;
  st.global.u32 [%a+{result}], %sum;
}}"""
HEADING = ".version 7.8\n.target sm_90\n.address_size 64\n.extern .shared .align 16 .b8 staged[];"
ONWARD = f"add.u64 %a, %a, {4 * STRIDE};\n"
ROLLED = '.pragma "nounroll";\n'


def use(count: int) -> str:
    return "".join(f"mad.lo.u32 %sum, %sum, %sum, %v{i};\n" for i in range(count))


def load(count: int, guard: str = "", base: str = "%a") -> str:
    return "".join(f"{guard} ld.global.u32 %v{i}, [{base}+{i * STRIDE}];\n" for i in range(count))


def load_vectors(count: int) -> str:
    vectors = (", ".join(f"%v{4 * i + lane}" for lane in range(4)) for i in range(count))
    return "".join(
        f"ld.global.v4.u32 {{{vector}}}, [%a+{i * STRIDE}];\n" for i, vector in enumerate(vectors)
    )


def loop(body: str, pragma: str = ROLLED) -> str:
    step = f"{ONWARD}sub.u32 %i, %i, 1;\nsetp.gt.s32 %p, %i, 0;\n"
    return f"again:\n{pragma}{body}{step}@%p bra again;\n"


def unless(condition: str, body: str, label: str = "skip") -> str:
    return f"setp.{condition};\n@%p bra {label};\n{body}{label}:\n"


ONE = load(1) + use(1)
WIDE = load_vectors(4) + use(16)
FOLLOW = ONWARD + "mad.wide.u32 %b, %v0, 4, %a;\nld.global.u32 %v0, [%b];\n"
# The address seems to depend on the sum, so ptxas keeps the load.
AGAIN = "mad.wide.u32 %b, %sum, 4, %a;\nld.global.u32 %v0, [%b];\n" + use(1)
NEIGHBOURS = "".join(AGAIN.replace("[%b]", f"[%b+{offset}]") for offset in (4, 8, 12))
COPY = "cp.async.cg.shared.global [%s], [%a], 16;\n"
COMMIT = "cp.async.commit_group;\n"
FINISH = "cp.async.wait_all;\nld.shared.u32 %sum, [%s];\n"
# A loop keeps ptxas from turning the branch around it into guards.
DETOUR = f"""{{ round:
{ROLLED} mad.lo.u32 %sum, %sum, 3, 1;
setp.lt.u32 %p, %sum, %i;
@%p bra round; }}
"""
BRANCHES = "".join(
    unless(
        f"eq.u32 %p, %i, {100 + i}", f"ld.global.u32 %v{i}, [%a+{i * STRIDE}];\n" + DETOUR, f"s{i}"
    )
    for i in range(4)
)
# Every value is used again after the last has been used once.
CROWDED = load_vectors(16) + use(64) + use(64)

# The body, the trips of its loop, and the bytes of dynamic shared memory.
KERNELS = {
    "one_at_a_time": (loop(ONE), 8, 0),
    "batch": (loop(WIDE), 8, 0),
    "dependent": (load(1) + FOLLOW * 3 + use(1), 1, 0),
    "wide_prologue": (WIDE + ONWARD + loop(ONE), 14, 0),
    "wide_branch_not_taken": (loop(unless("lt.u32 %p, %i, 99", WIDE + DETOUR) + ONE), 8, 0),
    "wide_branch_taken_once": (
        unless("eq.u32 %p, %i, 0", WIDE + DETOUR) + ONWARD + loop(ONE),
        4,
        0,
    ),
    "guards_false": ("setp.eq.u32 %p, %i, 0;\n" + load(4, "@%p") + load(1) + use(4), 1, 0),
    "across_branches": (BRANCHES + use(4), 1, 0),
    "unrolled": (loop(ONE, ""), 64, 0),
    "unrolled_with_a_rest": (loop(ONE, ""), 7, 0),
    "unrolled_in_vain": (loop(ONE, ""), 1, 0),
    "same_address": (load(4, base="%data") + use(4), 1, 0),
    "reads_again": (loop(WIDE + AGAIN * 2), 8, 0),
    "overlapping": (load_vectors(1) + "ld.global.u32 %v4, [%a+4];\n" + use(5), 1, 0),
    "one_sector_in_steps": (ONE + NEIGHBOURS, 1, 0),
    "half_of_the_lanes": ("and.b32 %v9, %t, 1;\n" + unless("eq.u32 %p, %v9, 0", WIDE), 1, 0),
    "one_warp": (unless("ge.u32 %p, %t, 32", loop(WIDE)), 8, 0),
    "unused": (load(4) + use(1), 1, 0),
    "copies_one_at_a_time": (loop(COPY + COMMIT + "cp.async.wait_group 0;\n") + FINISH, 8, STRIDE),
    "copies_in_three_stages": (loop(COPY + COMMIT + "cp.async.wait_group 2;\n"), 300, STRIDE),
    "copies_all_at_once": (loop(COPY) + FINISH, 8, STRIDE),
    "copies_unrolled": (loop(COPY, "") + FINISH, 32, STRIDE),
    "large_shared": (ONE, 1, 48 * 1024),
    "many_registers": (CROWDED, 1, 0),
    "spills": (CROWDED, 1, 0),
}
LIMITS = {"spills": ".minnctapersm 8"}


def main() -> None:
    driver = ctypes.CDLL(sys.argv[1])

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"{name} failed: {status}")

    context, module, function, data = (ctypes.c_void_p() for _ in range(4))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    size = ctypes.c_size_t(ZERO_BYTES + STRIDE)
    call("cuMemAlloc_v2", ctypes.byref(data), size)
    call("cuMemsetD8_v2", data, 0, size)

    def launch(bodies: dict[str, tuple[str, int, int]]) -> None:
        texts = [
            FRAME.format(name=name, body=body, limits=LIMITS.get(name, ""), result=ZERO_BYTES)
            for name, (body, _, _) in bodies.items()
        ]
        call("cuModuleLoadData", ctypes.byref(module), "\n".join([HEADING, *texts]).encode())
        for name, (_, count, shared) in bodies.items():
            trips = ctypes.c_int(count)
            arguments = (ctypes.c_void_p * 2)(ctypes.addressof(data), ctypes.addressof(trips))
            call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
            call("cuLaunchKernel", function, 1, 1, 1, THREADS, 1, 1, shared, None, arguments, None)
        call("cuModuleUnload", module)

    launch(KERNELS)
    launch({"batch": (loop(load_vectors(2) + use(8)), 8, 0)})


main()
