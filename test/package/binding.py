"""The Python package, as installed.

The simulator's schedule is hostile: work runs only when something waits for it, so a missing wait
gives wrong values. PyTorch and CuPy cannot run on it. TVM FFI is a real library at the other end of
DLPack, and stand-ins play their streams.
"""

import contextlib
import ctypes
import gc
import os
import sys
import unittest
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import heddle
import numpy as np
import tvm_ffi
from numpy.testing import assert_allclose, assert_array_equal

os.environ["PTXSIM_SEED"] = "1"
os.environ["PTXSIM_DEVICES"] = "2"
ROOT = Path(__file__).parents[2]

SOURCE = """
entry double(xs: [n]i32) -> [n]i32 { yield map(xs) |x| { yield add(x, x) } }
entry gather(xs: [n]i32, places: [m]i64) -> [m]i32 { yield map(places) |i| { yield xs[i] } }
entry flip(xs: [n][m]f32) -> [m][n]f32 { yield transpose(xs; perm: 1, 0) }
entry scalars(a: u8, b: f16, c: bool) -> u8, f16, bool { yield add(a, a), neg(b), not(c) }
entry ranges(counts: [n]i64, k: i64) -> [k][n]i64, [?]i64 {
  yield full(counts; shape: k), iota(counts[0])
}
"""

context = heddle.Context("sim", tuning={"block_size": 32})
program = context.parse(SOURCE, file="test.hed")
double, gather = program["double"], program["gather"]
driver = ctypes.CDLL("libptxsim.so.1")  # It is loaded by now.


def ints(*numbers: int) -> Any:
    return np.array(numbers, np.int32)


def address(array: heddle.DeviceArray) -> int:
    return tvm_ffi.from_dlpack(array).data_ptr()


def new_stream() -> int:
    stream = ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    return stream.value or 0


def wait_for(stream: int) -> None:
    assert driver.cuStreamSynchronize(ctypes.c_void_p(stream)) == 0


def peek(memory: int, count: int) -> list[int]:
    """What is there now, without waiting for any stream."""
    seen = (ctypes.c_int32 * count)()
    assert driver.cuMemcpyDtoH_v2(seen, ctypes.c_uint64(memory), 4 * count) == 0
    return list(seen)


def setUpModule() -> None:
    primary = ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 0) == 0
    assert driver.cuCtxSetCurrent(primary) == 0


class OldTensor:
    """A tensor of a library from before DLPack 1.0. It notes the streams that it is given."""

    def __init__(self, array: Any) -> None:
        self.tensor = tvm_ffi.from_dlpack(array)
        self.device = contextlib.nullcontext()
        self.streams: list[int | None] = []

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, stream: int | None = None) -> Any:
        self.streams.append(stream)
        return self.tensor.__dlpack__()


def identity(scalar: str, rank: int) -> heddle.Entry:
    kind = "".join(f"[n{axis}]" for axis in range(rank)) + scalar
    return heddle.Context("interp").parse(f"entry f(x: {kind}) -> {kind} {{ yield x }}")["f"]


class Numbers(unittest.TestCase):
    def check(self, scalar: str, taken: list[Any], refused: list[Any]) -> None:
        """Alone, and beside a 1 in lists, which NumPy might give another type."""
        shapes: list[Any] = [lambda x: x, lambda x: [x, 1], lambda x: [[1, 1], (1, x)]]
        for rank, shape in enumerate(shapes):
            entry = identity(scalar, rank)
            for number in taken:
                wanted = np.array(shape(number), object).tolist()
                self.assertEqual(entry(shape(number)).tolist(), wanted, scalar)
            for number in refused:
                self.assertRaisesRegex(heddle.CallError, "does not fit", entry, shape(number))

    def test_every_integer_type_takes_just_its_range(self) -> None:
        self.check("bool", [False, True, 0, 1], [-1, 2])
        for bits in (8, 16, 32, 64):
            half = 2 ** (bits - 1)
            self.check(f"i{bits}", [-half, half - 1], [-half - 1, half, 2**64 + 1])
            self.check(f"u{bits}", [0, 2 * half - 1], [-1, 2 * half, 2**64 + 1])

    def test_no_finite_number_becomes_infinite(self) -> None:
        self.check("f16", [65504, -65504.0, np.inf], [65520, -1e5, 1e300])
        self.check("f32", [2**127, -(2.0**127), -np.inf], [2**128, -1e39, 1e300, 10**400])
        self.check("f64", [2**1023, 1e300, np.inf], [2**1024, -(10**400)])
        self.assertTrue(np.isnan(identity("f32", 0)(float("nan"))))

    def test_a_long_integer_is_rounded_once(self) -> None:
        just_past_a_tie = 2**60 + 2**36 + 1
        found = identity("f32", 1)([just_past_a_tie, -just_past_a_tie, 0.5])
        self.assertEqual(found.tolist(), [2**60 + 2**37, -(2**60) - 2**37, 0.5])

    def test_a_list_may_hold_numpys_values(self) -> None:
        rows = [np.array([2**64 - 1, 0], np.uint64), [np.int8(1), np.array(2)]]
        self.assertEqual(identity("u64", 2)(rows).tolist(), [[2**64 - 1, 0], [1, 2]])
        self.assertRaisesRegex(heddle.CallError, "a float", identity("i8", 1), [np.float32(1)])

    def test_a_ragged_list_is_an_error(self) -> None:
        for ragged in ([[1, 2], [3]], [[1], 2], [np.zeros((1, 2)), np.zeros((1, 3))]):
            self.assertRaisesRegex(heddle.CallError, "one length", identity("f32", 2), ragged)

    def test_nothing_is_cut_short_on_its_way_to_c(self) -> None:
        knob = context.parse('#[level(segop)] entry f() -> i64 { yield tuning(7; name: "knob") }')
        for attempt in [
            lambda: knob.tune("knob", 2**64 + 1),
            lambda: knob.tune("knob", 2**63),
            lambda: knob.tune("knob\0s", 1),
            lambda: knob["f\0g"],
            lambda: knob["f"](stream=2**64),
            lambda: heddle.Context("sim", 2**32),
            lambda: heddle.Context("sim", tuning={"knob": 2**64 + 1}),
            lambda: heddle.Context("sim", options={"cache": "on\0ly"}),
        ]:
            self.assertRaises(heddle.ProgramError, attempt)
        knob.tune("knob", 2**63 - 1)
        self.assertEqual(knob["f"](), 2**63 - 1)


class OnTheHost(unittest.TestCase):
    def test_a_file_runs_on_each_device(self) -> None:
        scores = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
        wanted = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        for place in (context, heddle.Context("interp")):
            assert_allclose(place.load(ROOT / "examples/softmax.hed")["main"](scores), wanted, 1e-5)

    def test_futhark_runs(self) -> None:
        shifted = context.load(ROOT / "test/lit/futhark/Inputs/parallel.fut_soacs")["shifted"]
        self.assertEqual(shifted(ints(1, 2, 3)), 4 + 10 + 19)

    def test_any_layout_will_do(self) -> None:
        grid = np.arange(24, dtype=np.float32).reshape(4, 6)
        records = np.zeros((2, 3), [("tag", np.uint8), ("x", np.float32)])
        records["x"] = grid[:2, :3]
        stretched = np.broadcast_to(grid[0], (2, 6))
        for view in (grid, grid.T, grid[::-2, 1::2], stretched, records["x"], grid[:0]):
            assert_array_equal(program["flip"](view), view.T, strict=True)

    def test_a_big_endian_array_is_read_but_not_written(self) -> None:
        swapped = np.array([1, 2], ">i4")
        assert_array_equal(double(swapped), ints(2, 4), strict=True)
        self.assertRaisesRegex(heddle.CallError, "read-only", double, [1, 2], out=(swapped,))

    def test_host_tensors_of_other_libraries_are_taken(self) -> None:
        for tensor in (tvm_ffi.from_dlpack(ints(1, 2)), OldTensor(ints(1, 2))):
            assert_array_equal(double(tensor), ints(2, 4), strict=True)

    def test_numbers_and_lists_take_the_parameters_type(self) -> None:
        results = program["scalars"](200, 1.5, True)
        self.assertEqual(results, (144, -1.5, False))
        self.assertEqual([type(result) for result in results], [np.uint8, np.float16, np.bool_])
        assert_array_equal(double([4, 5]), ints(8, 10), strict=True)
        assert_array_equal(double([]), ints(), strict=True)

    def test_results_go_into_buffers(self) -> None:
        buffer = ints(0, 0)
        self.assertIs(double(ints(1, 2), out=(buffer,)), buffer)
        assert_array_equal(buffer, [2, 4])
        buffer.flags.writeable = False
        self.assertRaisesRegex(heddle.CallError, "read-only", double, [1, 2], out=(buffer,))
        self.assertRaisesRegex(TypeError, "tuple of arrays", double, [1, 2], out=([0, 0],))

    def test_bad_arguments_are_errors(self) -> None:
        for arguments, message in [
            ((np.zeros(2),), "has rank 1 and type f64"),
            (([[1]],), "has rank 2"),
            (([1.5],), "a float cannot be passed as int32"),
            (([2**31],), "does not fit in int32"),
            (("text",), "a str cannot be passed"),
            ((np.zeros(1, complex),), "no type for elements of complex128"),
            (([1], [2]), "takes 1 argument, not 2"),
        ]:
            self.assertRaisesRegex(heddle.CallError, message, double, *arguments)

    def test_errors_have_places(self) -> None:
        with self.assertRaisesRegex(heddle.CallError, "^test.hed:3:.*out of bounds"):
            gather([1], [5])
        with self.assertRaises(heddle.ProgramError) as caught:
            context.parse("entry main() -> i64 {\n  yield x\n}", file="bad.hed")
        self.assertEqual(caught.exception.location, ("bad.hed", 2, 9))
        self.assertRaisesRegex(heddle.ProgramError, "'double'", program.__getitem__, "doubel")
        self.assertRaisesRegex(heddle.DeviceError, "ordinal", heddle.Context, "sim", 7)

    def test_a_program_describes_itself(self) -> None:
        self.assertEqual(list(program), ["double", "gather", "flip", "scalars", "ranges"])
        self.assertEqual(gather.parameters[1], ("places: [m]i64", "int64", 1))
        self.assertEqual(program["ranges"].result_shapes([4, 5, 6], 2), [(2, 3), (None,)])

    def test_code_is_compiled_with_no_device_and_run_elsewhere(self) -> None:
        compiler = heddle.Context(None, options={"arch": "sm_80"}, tuning={"block_size": 32})
        compiled = compiler.load(ROOT / "examples/line_ends.hed")
        self.assertIn(".target sm_80", compiled.emit("ptx"))
        self.assertIn("fuse", [remark.pass_name for remark in compiled.remarks()])
        restored = context.restore(compiled.save())
        assert_array_equal(restored["main"](np.frombuffer(b"a\nbc\n", np.uint8)), [1, 4])
        self.assertRaisesRegex(heddle.ProgramError, "nonsense", restored.tune, "nonsense", 1)

    def test_threads_share_a_context(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda number: double([number])[0], range(64)))
        self.assertEqual(results, list(range(0, 128, 2)))


class OnTheDevice(unittest.TestCase):
    def test_results_stay_there_and_a_failure_comes_at_the_next_wait(self) -> None:
        doubled = double(context.to_device(ints(1, 2, 3)))
        self.assertEqual((doubled.shape, doubled.dtype), ((3,), "int32"))
        assert_array_equal(gather(doubled, [2, 0]).numpy(), [6, 2])
        gather(doubled, [3])
        self.assertRaisesRegex(heddle.CallError, "of 'gather'.*out of bounds", context.sync)
        context.sync()

    def test_a_failure_comes_before_anything_made_from_its_result(self) -> None:
        items, elsewhere = context.to_device(ints(1)), heddle.Context("sim").parse(SOURCE)["double"]
        ways: list[Any] = [np.asarray, elsewhere, tvm_ffi.from_dlpack]
        for deliver in [*ways, lambda spoilt: double(spoilt, out=(ints(0),))]:
            self.assertRaisesRegex(heddle.CallError, "of 'gather'", deliver, gather(items, [3]))
        context.sync()

    def test_a_failure_comes_before_another_library_reads_its_buffer(self) -> None:
        items, buffer = context.to_device(ints(1)), OldTensor(context.to_device(ints(0)))
        cuda = SimpleNamespace(get_current_stream=lambda: 0)
        with mock.patch.dict(sys.modules, cupy=SimpleNamespace(ndarray=OldTensor, cuda=cuda)):
            self.assertRaisesRegex(
                heddle.CallError, "of 'gather'", gather, items, [3], out=[buffer]
            )

    def test_numpy_takes_a_copy(self) -> None:
        array = double(context.to_device(ints(1, 2)))
        assert_array_equal(np.asarray(array), ints(2, 4), strict=True)
        assert_array_equal(np.array([array], float), np.array([[2.0, 4.0]]), strict=True)
        self.assertRaisesRegex(ValueError, "only have a copy", np.asarray, array, copy=False)

    def test_a_tensor_is_held_until_the_given_stream_is_done_with_it(self) -> None:
        stream, producer = new_stream(), heddle.Context("sim")

        def temporary(*numbers: int) -> OldTensor:
            tensor = OldTensor(producer.to_device(ints(*numbers)))
            producer.sync()
            return tensor

        argument = temporary(1, 2)
        memory = argument.tensor.data_ptr()
        result = double(argument, stream=stream)
        del argument
        overwriter = temporary(50, 60)
        self.assertNotEqual(overwriter.tensor.data_ptr(), memory)
        assert_array_equal(result.numpy(), [2, 4])
        self.assertEqual(temporary(0, 0).tensor.data_ptr(), memory)

    def test_the_host_gets_only_so_many_holds_ahead(self) -> None:
        stream, held = new_stream(), []
        for number in range(40):
            array = ints(number)
            held.append(weakref.ref(array))
            double(array, out=(OldTensor(context.to_device(ints(0))),), stream=stream)
        del array
        self.assertIn(sum(reference() is not None for reference in held), range(1, 17))
        context.sync()
        self.assertFalse(any(reference() is not None for reference in held))

    def test_a_tensors_gpu_need_not_be_its_librarys_current_one(self) -> None:
        second, current = heddle.Context("sim", 1), [0]

        @contextlib.contextmanager
        def device(ordinal: int) -> Iterator[None]:
            current.append(ordinal)
            yield
            current.pop()

        class Tensor(OldTensor):
            def __dlpack__(self, stream: int | None = None) -> Any:
                if current[-1] != 1:
                    raise BufferError("the tensor is not on the current device")
                return super().__dlpack__(stream)

        tensor: Any = Tensor(second.to_device(ints(3, 4)))
        tensor.device = 1
        cuda = SimpleNamespace(current_stream=lambda _: 0, device=device)
        with mock.patch.dict(sys.modules, torch=SimpleNamespace(Tensor=Tensor, cuda=cuda)):
            assert_array_equal(second.parse(SOURCE)["double"](tensor).numpy(), [6, 8])
        self.assertEqual(current, [0])

    def test_a_tensor_is_read_and_written_where_it_is(self) -> None:
        source, target = context.to_device(ints(1, 2)), context.to_device(ints(0, 0))
        tensors = tvm_ffi.from_dlpack(source), tvm_ffi.from_dlpack(target)
        double(tensors[0], out=tensors[1:])
        # Its library's stream is not known, so the call has waited.
        self.assertEqual(peek(tensors[1].data_ptr(), 2), [2, 4])
        assert_array_equal(target.numpy(), [2, 4])

    def test_a_call_is_queued_in_the_stream_of_the_tensors_library(self) -> None:
        stream = new_stream()
        torch = SimpleNamespace(
            current_stream=lambda _: SimpleNamespace(cuda_stream=stream),
            device=contextlib.nullcontext,
        )
        cupy = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=stream))
        for name, library in [
            ("torch", SimpleNamespace(Tensor=OldTensor, cuda=torch)),
            ("cupy", SimpleNamespace(ndarray=OldTensor, cuda=cupy)),
        ]:
            source, target = (OldTensor(context.to_device(ints(5, 6))) for _ in range(2))
            context.sync()
            with mock.patch.dict(sys.modules, {name: library}):
                double(source, out=(target,))
            self.assertEqual(source.streams, [stream])
            self.assertEqual(peek(target.tensor.data_ptr(), 2), [5, 6])
            wait_for(stream)
            self.assertEqual(peek(target.tensor.data_ptr(), 2), [10, 12])

    def test_a_consumers_stream_waits_for_the_result(self) -> None:
        ours, theirs = new_stream(), new_stream()
        result = double(context.to_device(ints(70, 80)), stream=ours)
        memory = tvm_ffi.from_dlpack(result.__dlpack__(stream=-1, max_version=(1, 0))).data_ptr()
        wait_for(theirs)
        self.assertNotEqual(peek(memory, 2), [140, 160])
        result.__dlpack__(stream=theirs, max_version=(1, 0))
        wait_for(theirs)
        self.assertEqual(peek(memory, 2), [140, 160])

    def test_memory_lasts_as_long_as_any_tensor_and_no_longer(self) -> None:
        fresh = heddle.Context("sim")
        array = fresh.to_device(ints(7, 8))
        tensor = tvm_ffi.from_dlpack(array)
        memory = tensor.data_ptr()
        for version in (None, (1, 0)):
            array.__dlpack__(max_version=version)  # Nothing takes these.
        del array
        double([1])
        self.assertNotEqual(address(fresh.to_device(ints(0, 0))), memory)
        self.assertEqual(peek(memory, 2), [7, 8])
        del tensor
        kept = [fresh.to_device(ints(0, 0)) for _ in range(2)]
        self.assertIn(memory, [address(array) for array in kept])

    def test_a_result_outlives_its_program_and_serves_another_context(self) -> None:
        result = heddle.Context("sim").parse(SOURCE)["double"](context.to_device(ints(4)))
        gc.collect()
        assert_array_equal(double(result).numpy(), [16])

    def test_a_consumer_that_refuses_keeps_its_own_error(self) -> None:
        array = context.to_device(ints(1))
        self.assertRaisesRegex(Exception, "(?i)unsupported device", np.from_dlpack, array)
        self.assertRaisesRegex(BufferError, "only where it is", array.__dlpack__, copy=True)


if __name__ == "__main__":
    unittest.main()
