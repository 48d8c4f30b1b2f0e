// The op table: every op of every level, with its spelling, traits and labels. It drives the
// parser, the printer and the generic analyses. docs/using/ir.md describes the source level to
// users; the two lower levels are described here.
#ifndef HEDDLE_IR_OPS_H
#define HEDDLE_IR_OPS_H

#include "support/scalar_type.h"

typedef enum {
  LEVEL_SOURCE,
  LEVEL_SEGOP,
  LEVEL_KERNEL
} Level;

typedef enum {
  // Where the op may appear. The kernel level has host code and device code.
  IN_SOURCE = 1 << 0,
  IN_SEGOP = 1 << 1,
  IN_HOST = 1 << 2,
  IN_DEVICE = 1 << 3,
  IN_ARRAYS = IN_SOURCE | IN_SEGOP,
  IN_KERNEL = IN_HOST | IN_DEVICE,
  IN_ALL = IN_ARRAYS | IN_KERNEL,

  TRAIT_COMMUTES = 1 << 4, // Its two operands may be swapped.
  TRAIT_COMPARES = 1 << 5, // Its result is a bool.
  TRAIT_DIVIDES = 1 << 6,  // On integers, its second operand must not be 0.
  TRAIT_LIBRARY = 1 << 7,  // On floats, it is a call to the math library.
  TRAIT_EFFECT = 1 << 8,   // It runs exactly as often as written, whether or not it is used.
  TRAIT_UNSAFE = 1 << 9,   // It may fail, hang or be undefined, so it never runs before its guards.
  TRAIT_DISTINCT = 1 << 10, // Two of it with the same operands are not interchangeable.
  TRAIT_PARALLEL = 1 << 11, // Its first region runs once for each of many independent elements.
  TRAIT_REPEATS = 1 << 12,  // Its regions may run more than once.

  // Combinations that recur in the table.
  TRAITS_FRESH = TRAIT_UNSAFE | TRAIT_DISTINCT,
  TRAITS_LOOP = TRAITS_FRESH | TRAIT_REPEATS,
  TRAITS_PARALLEL = TRAITS_LOOP | TRAIT_PARALLEL,
  TRAITS_ACTION = TRAITS_FRESH | TRAIT_EFFECT,
  TRAITS_COLLECTIVE = IN_DEVICE | TRAITS_ACTION | TRAIT_REPEATS,
} Traits;

#define LABELS(X)                                                                                  \
  X(NONE, "")                                                                                      \
  X(AFTER, "after")                                                                                \
  X(AT, "at")                                                                                      \
  X(AXES, "axes")                                                                                  \
  X(AXIS, "axis")                                                                                  \
  X(BEFORE, "before")                                                                              \
  X(BLOCKS, "blocks")                                                                              \
  X(CASES, "cases")                                                                                \
  X(COUNT, "count")                                                                                \
  X(INIT, "init")                                                                                  \
  X(K, "k")                                                                                        \
  X(KIND, "kind")                                                                                  \
  X(LANES, "lanes")                                                                                \
  X(MESSAGE, "message")                                                                            \
  X(NAME, "name")                                                                                  \
  X(PERM, "perm")                                                                                  \
  X(RANK, "rank")                                                                                  \
  X(RING, "ring")                                                                                  \
  X(SEGMENT, "segment")                                                                            \
  X(SHAPE, "shape")                                                                                \
  X(SHARED, "shared")                                                                              \
  X(START, "start")                                                                                \
  X(STEP, "step")                                                                                  \
  X(STOP, "stop")                                                                                  \
  X(TILES, "tiles")                                                                                \
  X(TO, "to")                                                                                      \
  X(TYPE, "type")                                                                                  \
  X(VALUE, "value")                                                                                \
  X(VALUES, "values")

typedef enum {
#define X(name, spelling) LABEL_##name,
  LABELS(X)
#undef X
} Label;

// Scalar ops whose operands all have one type: name, spelling, operands, types, traits.
#define SCALAR_OPS(X)                                                                              \
  X(ADD, "add", 2, CLASS_NUMBER, TRAIT_COMMUTES)                                                   \
  X(SUB, "sub", 2, CLASS_NUMBER, 0)                                                                \
  X(MUL, "mul", 2, CLASS_NUMBER, TRAIT_COMMUTES)                                                   \
  X(MUL_HI, "mul_hi", 2, CLASS_INTEGER, TRAIT_COMMUTES)                                            \
  X(DIV, "div", 2, CLASS_NUMBER, TRAIT_DIVIDES)                                                    \
  X(REM, "rem", 2, CLASS_NUMBER, TRAIT_DIVIDES | TRAIT_LIBRARY)                                    \
  X(FLOOR_DIV, "floor_div", 2, CLASS_NUMBER, TRAIT_DIVIDES)                                        \
  X(MOD, "mod", 2, CLASS_NUMBER, TRAIT_DIVIDES | TRAIT_LIBRARY)                                    \
  X(POW, "pow", 2, CLASS_NUMBER, TRAIT_LIBRARY)                                                    \
  X(MIN, "min", 2, CLASS_DATA, TRAIT_COMMUTES)                                                     \
  X(MAX, "max", 2, CLASS_DATA, TRAIT_COMMUTES)                                                     \
  X(NEG, "neg", 1, CLASS_NUMBER, 0)                                                                \
  X(ABS, "abs", 1, CLASS_NUMBER, 0)                                                                \
  X(SIGN, "sign", 1, CLASS_NUMBER, 0)                                                              \
  X(AND, "and", 2, CLASS_BITS, TRAIT_COMMUTES)                                                     \
  X(OR, "or", 2, CLASS_BITS, TRAIT_COMMUTES)                                                       \
  X(XOR, "xor", 2, CLASS_BITS, TRAIT_COMMUTES)                                                     \
  X(NOT, "not", 1, CLASS_BITS, 0)                                                                  \
  X(SHL, "shl", 2, CLASS_INTEGER, 0)                                                               \
  X(SHR, "shr", 2, CLASS_INTEGER, 0)                                                               \
  X(POPC, "popc", 1, CLASS_INTEGER, 0)                                                             \
  X(CLZ, "clz", 1, CLASS_INTEGER, 0)                                                               \
  X(CTZ, "ctz", 1, CLASS_INTEGER, 0)                                                               \
  X(EQ, "eq", 2, CLASS_STORABLE, TRAIT_COMPARES | TRAIT_COMMUTES)                                  \
  X(NE, "ne", 2, CLASS_STORABLE, TRAIT_COMPARES | TRAIT_COMMUTES)                                  \
  X(LT, "lt", 2, CLASS_DATA, TRAIT_COMPARES)                                                       \
  X(LE, "le", 2, CLASS_DATA, TRAIT_COMPARES)                                                       \
  X(GT, "gt", 2, CLASS_DATA, TRAIT_COMPARES)                                                       \
  X(GE, "ge", 2, CLASS_DATA, TRAIT_COMPARES)                                                       \
  X(IS_NAN, "is_nan", 1, CLASS_FLOAT, TRAIT_COMPARES)                                              \
  X(IS_INF, "is_inf", 1, CLASS_FLOAT, TRAIT_COMPARES)                                              \
  X(FMA, "fma", 3, CLASS_FLOAT, 0)                                                                 \
  X(SQRT, "sqrt", 1, CLASS_FLOAT, 0)                                                               \
  X(FLOOR, "floor", 1, CLASS_FLOAT, 0)                                                             \
  X(CEIL, "ceil", 1, CLASS_FLOAT, 0)                                                               \
  X(TRUNC, "trunc", 1, CLASS_FLOAT, 0)                                                             \
  X(ROUND, "round", 1, CLASS_FLOAT, 0)                                                             \
  X(COPYSIGN, "copysign", 2, CLASS_FLOAT, 0)                                                       \
  X(NEXTAFTER, "nextafter", 2, CLASS_FLOAT, 0)                                                     \
  X(RSQRT, "rsqrt", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(CBRT, "cbrt", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(HYPOT, "hypot", 2, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(EXP, "exp", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                     \
  X(EXP2, "exp2", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(EXPM1, "expm1", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(LOG, "log", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                     \
  X(LOG2, "log2", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(LOG10, "log10", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(LOG1P, "log1p", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(SIN, "sin", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                     \
  X(COS, "cos", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                     \
  X(TAN, "tan", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                     \
  X(ASIN, "asin", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(ACOS, "acos", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(ATAN, "atan", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(ATAN2, "atan2", 2, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(SINH, "sinh", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(COSH, "cosh", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(TANH, "tanh", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(ASINH, "asinh", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(ACOSH, "acosh", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(ATANH, "atanh", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(ERF, "erf", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                     \
  X(ERFC, "erfc", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                   \
  X(GAMMA, "gamma", 1, CLASS_FLOAT, TRAIT_LIBRARY)                                                 \
  X(LGAMMA, "lgamma", 1, CLASS_FLOAT, TRAIT_LIBRARY)

// The other ops: name, spelling, traits, and labels in the order in which they print.

// Scalar ops with operands of several types, and control flow.
//   call(x...)               is written with the function's name. A call of a kernel is a launch,
//                            and takes `blocks` and, optionally, bytes of dynamic `shared` memory.
//   check(c; message: ...)   is an assert that the compiler made. It guards the ops that take its
//                            token, and may vanish with the unused segop that it is in.
//   tuning(default; name: s) is a launch-time tuning value, an i64. Only the host reads one.
#define COMMON_OPS(X)                                                                              \
  X(SELECT, "select", IN_ALL, LABEL_NONE)                                                          \
  X(LDEXP, "ldexp", IN_ALL | TRAIT_LIBRARY, LABEL_NONE)                                            \
  X(CAST, "cast", IN_ALL, LABEL_TO)                                                                \
  X(BITCAST, "bitcast", IN_ALL, LABEL_TO)                                                          \
  X(IF, "if", IN_ALL | TRAITS_FRESH, LABEL_NONE)                                                   \
  X(FOR, "for", IN_ALL | TRAITS_LOOP, LABEL_INIT)                                                  \
  X(WHILE, "while", IN_ALL | TRAITS_LOOP, LABEL_NONE)                                              \
  X(CALL, "call", IN_ALL | TRAITS_ACTION, LABEL_BLOCKS, LABEL_SHARED)                              \
  X(ASSERT, "assert", IN_ALL | TRAITS_ACTION, LABEL_MESSAGE)                                       \
  X(CHECK, "check", IN_SEGOP | IN_KERNEL | TRAITS_ACTION, LABEL_MESSAGE)                           \
  X(TUNING, "tuning", IN_SEGOP | IN_HOST, LABEL_NAME)

// Ops that only the source level has. Those beyond the basic set:
//   match(x; cases: literals...) {...} ... else {...}
//   stream(xs...; init: c...) |size, c..., chunks...| { yield c..., chunks... }
//   coerce(xs; shape: ...)   is xs, once its sizes are checked to be these.
//   accumulate(dest...; rank: k; init: e...) |acc| { yield x... } |i..., a..., b...| { operator }
//                            gives the destinations, then x. Without `init` it has no operator.
#define SOURCE_OPS(X)                                                                              \
  X(MAP, "map", IN_SOURCE | TRAITS_PARALLEL, LABEL_NONE)                                           \
  X(FLAT_MAP, "flat_map", IN_SOURCE | TRAITS_PARALLEL, LABEL_NONE)                                 \
  X(FILTER, "filter", IN_SOURCE | TRAITS_PARALLEL, LABEL_NONE)                                     \
  X(REDUCE, "reduce", IN_SOURCE | TRAITS_PARALLEL, LABEL_INIT)                                     \
  X(SCAN, "scan", IN_SOURCE | TRAITS_PARALLEL, LABEL_INIT)                                         \
  X(SCATTER, "scatter", IN_SOURCE | TRAITS_PARALLEL, LABEL_AT, LABEL_VALUES)                       \
  X(HIST, "hist", IN_SOURCE | TRAITS_PARALLEL, LABEL_AT, LABEL_VALUES, LABEL_INIT)                 \
  X(STREAM, "stream", IN_SOURCE | TRAITS_LOOP, LABEL_INIT)                                         \
  X(ACCUMULATE, "accumulate", IN_SOURCE | TRAITS_LOOP, LABEL_RANK, LABEL_INIT)                     \
  X(MATCH, "match", IN_SOURCE | TRAITS_FRESH, LABEL_CASES)                                         \
  X(IOTA, "iota", IN_SOURCE | TRAITS_FRESH, LABEL_NONE)                                            \
  X(FULL, "full", IN_SOURCE | TRAITS_FRESH, LABEL_SHAPE)                                           \
  X(SIZE, "size", IN_SOURCE, LABEL_AXIS)                                                           \
  X(TRANSPOSE, "transpose", IN_SOURCE, LABEL_PERM)                                                 \
  X(CONCAT, "concat", IN_SOURCE | TRAITS_FRESH, LABEL_AXIS)                                        \
  X(EXPAND, "expand", IN_SOURCE | TRAIT_UNSAFE, LABEL_SHAPE)                                       \
  X(BROADCAST, "broadcast", IN_SOURCE | TRAIT_UNSAFE, LABEL_NONE)                                  \
  X(PAD, "pad", IN_SOURCE | TRAITS_FRESH, LABEL_BEFORE, LABEL_AFTER, LABEL_VALUE)                  \
  X(SLICE, "slice", IN_SOURCE | TRAIT_UNSAFE, LABEL_AXIS, LABEL_START, LABEL_STOP, LABEL_STEP)     \
  X(COERCE, "coerce", IN_SOURCE | TRAIT_UNSAFE, LABEL_SHAPE, LABEL_NAME)

// Array ops of both the source and the segop level. At the segop level nothing is checked
// implicitly, indices are i64, `index`, `update` and `array` handle single scalars, and no size is
// -1.
//   view(xs; start: s...; shape: n...; axes: a...; step: t...)
//       has one start for each axis of xs, and one size, literal axis and step for each axis of the
//       result. Moving along the result's axis k moves t[k] along axis a[k] of xs. So it is every
//       slice, row, transpose, reversal, window and broadcast, and a view of a view is a view.
//   update_view(xs; start: ...; axes: ...; step: ...; value: vs) is xs with that view replaced.
//   contribute(acc; at: i...; values: v...) combines v into the accumulator, or overwrites if it
//       has no operator. Indices out of range are ignored. Contributions have no order.
//   scratch(; type: T; shape: ...) has unspecified contents.
//   copy(xs) has storage of its own. opaque(x) hides x from the optimiser.
#define ARRAY_OPS(X)                                                                               \
  X(INDEX, "index", IN_ARRAYS | TRAIT_UNSAFE, LABEL_AT)                                            \
  X(UPDATE, "update", IN_ARRAYS | TRAITS_FRESH, LABEL_AT, LABEL_VALUE)                             \
  X(VIEW, "view", IN_ARRAYS | TRAIT_UNSAFE, LABEL_START, LABEL_SHAPE, LABEL_AXES, LABEL_STEP)      \
  X(UPDATE_VIEW, "update_view", IN_ARRAYS | TRAITS_FRESH, LABEL_START, LABEL_AXES, LABEL_STEP,     \
    LABEL_VALUE)                                                                                   \
  X(RESHAPE, "reshape", IN_ARRAYS | TRAIT_UNSAFE, LABEL_SHAPE)                                     \
  X(ARRAY, "array", IN_ARRAYS | TRAITS_FRESH, LABEL_NONE)                                          \
  X(SCRATCH, "scratch", IN_ARRAYS | TRAITS_FRESH, LABEL_TYPE, LABEL_SHAPE)                         \
  X(COPY, "copy", IN_ARRAYS | TRAITS_FRESH, LABEL_NONE)                                            \
  X(OPAQUE, "opaque", IN_ARRAYS | TRAITS_FRESH, LABEL_NONE)                                        \
  X(TOPK, "topk", IN_ARRAYS | TRAITS_FRESH, LABEL_K)                                               \
  X(SORT, "sort", IN_ARRAYS | TRAITS_FRESH, LABEL_VALUES)                                          \
  X(CONTRIBUTE, "contribute", IN_ARRAYS | TRAITS_ACTION, LABEL_AT, LABEL_VALUES)

// Segmented ops run a body for each point of an index space n... (no size is negative), and read
// their inputs by indexing. Operators combine along the last axis. One that is in no other is a
// kernel. The sizes of whatever a body yields are defined outside the op.
//   segmap(n...) |i...| { yield x... }
//       If it is a #[team] one, `lanes: t` gives a team up to t threads of a warp, or beyond 32 a
//       block. With 0 it is a block whose arrays are in global memory.
//   segreduce(n...; init: e...) |i...| { yield operands..., x... } |a..., b...| { operator }
//       gives the reductions, whose shape lacks the last axis, then the arrays of x.
//       On either, if it is #[tiled], `tiles: geometry, splits, groups` is a TileChoice.
//   segscan(n...; init: e...) |i...| { yield operands..., passed... } |a..., b...| { operator }
//                             |i..., scanned..., passed...| { yield x... }
//       gives the arrays of x. What is passed is scalar.
//   segfilter(n; count: k) |i| { yield keep, x..., y... }
//       gives the number of points whose `keep` is true, then the k arrays of x, then those of y.
//       Each x is *packed*: its array starts with the kept elements, in order, and the rest is
//       unspecified. All yields are scalars. It is always a kernel, and has no segop or sort
//       inside.
//   acc = open(dest...; rank: k; init: e...) |i..., a..., b...| { operator }, and close(acc) in the
//       same region, bracket the contributions to an accumulator. Scatters and histograms are
//       segmented ops that contribute. Without `init` there is no operator.
//   xs = take(acc; start: ...; shape: ...; axes: ...; step: ...)
//       is that view of a #[lent] accumulator's one destination, which may be updated in place.
//   put(acc; start: ...; axes: ...; step: ...; value: ys)
//       replaces the view, whose contents are unspecified since it was taken. Windows are in bounds
//       and disjoint. Each is taken once at most, and so not in a body that a kernel may run twice.
//   together { xs = segmap ...; ys = segmap ...; yield xs, ys }
//       is one launch of the host's. It holds only segmaps, which do not depend on each other, and
//       yields all their results in order.
#define SEGOP_OPS(X)                                                                               \
  X(SEGMAP, "segmap", IN_SEGOP | TRAITS_PARALLEL, LABEL_LANES, LABEL_TILES)                        \
  X(SEGREDUCE, "segreduce", IN_SEGOP | TRAITS_PARALLEL, LABEL_INIT, LABEL_TILES)                   \
  X(SEGSCAN, "segscan", IN_SEGOP | TRAITS_PARALLEL, LABEL_INIT)                                    \
  X(SEGFILTER, "segfilter", IN_SEGOP | TRAITS_PARALLEL, LABEL_COUNT)                               \
  X(TOGETHER, "together", IN_SEGOP | TRAITS_FRESH, LABEL_NONE)                                     \
  X(OPEN, "open", IN_SEGOP | TRAITS_LOOP, LABEL_RANK, LABEL_INIT)                                  \
  X(TAKE, "take", IN_SEGOP | TRAITS_FRESH, LABEL_START, LABEL_SHAPE, LABEL_AXES, LABEL_STEP)       \
  X(PUT, "put", IN_SEGOP | TRAITS_ACTION, LABEL_START, LABEL_AXES, LABEL_STEP, LABEL_VALUE)        \
  X(CLOSE, "close", IN_SEGOP | TRAITS_FRESH, LABEL_NONE)

// The kernel level has scalars and pointers, and no arrays. A bool takes one byte in memory.
//   offset(p, i; type: T)       is p moved by i elements; i is any integer, signed or not.
//   load(p; type: T; count: k)  gives k consecutive elements (1 if left out), and
//   store(p; values: v...)      writes some. Both are one access of a power of two bytes, at most
//                               16, aligned to its size. #[read_only] marks a load of global memory
//                               that the launch never writes.
//   local(bytes)                is memory private to the thread, 16-aligned, that lasts as long as
//                               the function; the same memory each time the op runs.
//   table(literals...)          is constant memory: the host's in host code, the device's in device
//                               code.
//   attempt(fallback...) { yield x... }
//                               gives x, or the fallback if an assert or check inside fails. The
//                               failure is recorded either way. With no attempt around it, a
//                               failure ends the thread, or the call if it is on the host. There it
//                               also catches the runtime's failures, and an end_trial must follow.
#define MEMORY_OPS(X)                                                                              \
  X(OFFSET, "offset", IN_KERNEL, LABEL_TYPE)                                                       \
  X(LOAD, "load", IN_KERNEL | TRAITS_FRESH, LABEL_TYPE, LABEL_COUNT)                               \
  X(STORE, "store", IN_KERNEL | TRAITS_ACTION, LABEL_VALUES)                                       \
  X(LOCAL, "local", IN_KERNEL | TRAIT_DISTINCT, LABEL_NONE)                                        \
  X(TABLE, "table", IN_KERNEL, LABEL_NONE)                                                         \
  X(ATTEMPT, "attempt", IN_KERNEL | TRAITS_FRESH, LABEL_NONE)

// Host code's calls to the runtime, which include/heddle/abi.h describes. The two that describe the
// device are also in the host code of the segop level.
//   buffer, p = allocate(n...; type: T)   retain(buffer)   release(buffer)   is_unique(buffer)
//   read(p; type: T)   write(p; value: v)   upload(p, host_p, bytes)   copy_bytes(to, from, bytes)
//   p = counters(count)   p, epoch = descriptors(count)   multiprocessors()   shared_limit()
//   multiplier, shift = reciprocal(d), both u64
//   p = heap(threads, likely_bytes, fixed_bytes, varying_bytes)   preserve(p, bytes)
//   begin_trial()   overwrite(buffer)   end_trial()   poll(period)   await_arguments()
#define HOST_OPS(X)                                                                                \
  X(ALLOCATE, "allocate", IN_HOST | TRAITS_ACTION, LABEL_TYPE)                                     \
  X(RETAIN, "retain", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                         \
  X(RELEASE, "release", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                       \
  X(IS_UNIQUE, "is_unique", IN_HOST | TRAITS_FRESH, LABEL_NONE)                                    \
  X(READ, "read", IN_HOST | TRAITS_FRESH, LABEL_TYPE)                                              \
  X(WRITE, "write", IN_HOST | TRAITS_ACTION, LABEL_VALUE)                                          \
  X(UPLOAD, "upload", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                         \
  X(COPY_BYTES, "copy_bytes", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                 \
  X(COUNTERS, "counters", IN_HOST | TRAITS_FRESH, LABEL_NONE)                                      \
  X(DESCRIPTORS, "descriptors", IN_HOST | TRAITS_FRESH, LABEL_NONE)                                \
  X(HEAP, "heap", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                             \
  X(PRESERVE, "preserve", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                     \
  X(BEGIN_TRIAL, "begin_trial", IN_HOST | TRAITS_ACTION, LABEL_NONE)                               \
  X(OVERWRITE, "overwrite", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                   \
  X(END_TRIAL, "end_trial", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                   \
  X(AWAIT_ARGUMENTS, "await_arguments", IN_HOST | TRAITS_ACTION, LABEL_NONE)                       \
  X(POLL, "poll", IN_HOST | TRAITS_ACTION, LABEL_NONE)                                             \
  X(MULTIPROCESSORS, "multiprocessors", IN_SEGOP | IN_HOST, LABEL_NONE)                            \
  X(SHARED_LIMIT, "shared_limit", IN_SEGOP | IN_HOST, LABEL_NONE)                                  \
  X(RECIPROCAL, "reciprocal", IN_HOST, LABEL_NONE)

// Device code. Grids and blocks have one axis; ids and counts are i32.
//   shared(bytes) is static shared memory, and dynamic_shared() the launch's; both 16-aligned.
//   has_failed() is whether an earlier launch has. A kernel that never asks ends at once if so.
//   shuffle(x, lane) is that lane's x. The whole warp takes part.
//   atomic(p; kind: "add"; value: v) is one relaxed atomic instruction, and gives the old value.
//       Kinds: add, min, max, and, or, xor on 32- and 64-bit integers; add on f32 and f64.
//   atomic_update(p; type: T) |old| { yield new } retries until its compare-and-swap succeeds.
//   locked(p) { ... } runs its region while holding the u32 lock at p, which is 0 when free.
//   turn(fallback...; at: p, c) { yield x... } is an attempt that, if c holds, first waits until it
//       can swap the u64 at p from 0 to 1, and afterwards sets that to 0 again.
//   old = claim(p, n) adds n, a multiple of 16 that is not negative, to the i64 at p, as an atomic
//       does. The lanes that happen to reach it together with that p share one instruction.
//   old, rank, count = reserve(p, n) adds n to the i64 at p for each of the `count` lanes that
//       happen to reach it together with that p and one n, in a single atomic. `rank` numbers those
//       lanes.
// Every thread of the block, or of the warp, reaches a collective together; it may be reached again
// at once. Operand order is kept, and an operator that can fail has an attempt inside it.
//   ticket(counter, total)  gives the block the next i32 of 0 to total - 1; the last leaves the u32
//                           counter at 0.
//   arrive(counter, total)  is true in the last of `total` blocks to get there, which then sees all
//                           that the others wrote before; it leaves the counter at 0.
//   warp_reduce(x...; lanes: g) |a..., b...|
//       combines each group of g lanes into the group's first lane. g is an i32 power of two, up
//       to 32, and the same in the whole warp.
//   team_reduce(x...; init: e...; lanes: g) |a..., b...| gives the total to each of a group of g
//       lanes, or without `lanes` to the whole block.
//   team_scan(x...; init: e...; lanes: g) |a..., b...| is block_scan for such a group.
//       Only the group need reach these two, or a warp_barrier(; lanes: g).
//   merge_equal(x...; at: key) |a..., b...| combines, in any order, the lanes that happen to reach
//       it together with one u64 key. It gives whether the lane is the first of its key, how many
//       lanes were not, as an i32, and in first lanes the combination.
//   block_reduce(x...; init: e...) |a..., b...| gives the total in thread 0.
//   block_scan(x...; init: e...) |a..., b...| gives the thread's exclusive prefix, then the total.
//   look_back(total...; init: e...; at: descriptors, epoch, tile; segment: starts, holds_start)
//       |a..., b...| gives every thread the combination of the tiles before this one, and publishes
//       this one's. If the tile `starts` a segment (tile 0 does), that is `init`, and nothing is
//       awaited. If it `holds_start` anywhere, `total` covers only the last segment, and is final
//       at once. Each tile has look_back_words descriptors: 64-bit words of (epoch << 2 | status)
//       and 32 bits of the value, each valid on its own, so no fence and no clearing is needed.
//       If it is #[sequential], each tile awaits the one before, so the association is fixed.
//       With `lanes: 32` a tile belongs to a warp, and only that warp need reach the op.
//       With `ring: places, tiles, counter`, any number of `tiles` share the descriptors of
//       `places`, an i32 power of two. The u32 counter is 0, and is left so.
#define DEVICE_OPS(X)                                                                              \
  X(THREAD_ID, "thread_id", IN_DEVICE, LABEL_NONE)                                                 \
  X(BLOCK_ID, "block_id", IN_DEVICE, LABEL_NONE)                                                   \
  X(BLOCK_COUNT, "block_count", IN_DEVICE, LABEL_NONE)                                             \
  X(SHARED, "shared", IN_DEVICE | TRAIT_DISTINCT, LABEL_NONE)                                      \
  X(DYNAMIC_SHARED, "dynamic_shared", IN_DEVICE, LABEL_NONE)                                       \
  X(BARRIER, "barrier", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                     \
  X(WARP_BARRIER, "warp_barrier", IN_DEVICE | TRAITS_ACTION, LABEL_LANES)                          \
  X(HAS_FAILED, "has_failed", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                               \
  X(SHUFFLE, "shuffle", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                     \
  X(ATOMIC, "atomic", IN_DEVICE | TRAITS_ACTION, LABEL_KIND, LABEL_VALUE)                          \
  X(ATOMIC_UPDATE, "atomic_update", TRAITS_COLLECTIVE, LABEL_TYPE)                                 \
  X(LOCKED, "locked", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                       \
  X(TURN, "turn", IN_DEVICE | TRAITS_ACTION, LABEL_AT)                                             \
  X(CLAIM, "claim", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                         \
  X(RESERVE, "reserve", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                     \
  X(TICKET, "ticket", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                       \
  X(ARRIVE, "arrive", IN_DEVICE | TRAITS_ACTION, LABEL_NONE)                                       \
  X(WARP_REDUCE, "warp_reduce", TRAITS_COLLECTIVE, LABEL_LANES)                                    \
  X(TEAM_REDUCE, "team_reduce", TRAITS_COLLECTIVE, LABEL_INIT, LABEL_LANES)                        \
  X(TEAM_SCAN, "team_scan", TRAITS_COLLECTIVE, LABEL_INIT, LABEL_LANES)                            \
  X(MERGE_EQUAL, "merge_equal", TRAITS_COLLECTIVE, LABEL_AT)                                       \
  X(BLOCK_REDUCE, "block_reduce", TRAITS_COLLECTIVE, LABEL_INIT)                                   \
  X(BLOCK_SCAN, "block_scan", TRAITS_COLLECTIVE, LABEL_INIT)                                       \
  X(LOOK_BACK, "look_back", TRAITS_COLLECTIVE, LABEL_INIT, LABEL_AT, LABEL_SEGMENT, LABEL_LANES,   \
    LABEL_RING)

#define OTHER_OPS(X)                                                                               \
  COMMON_OPS(X) SOURCE_OPS(X) ARRAY_OPS(X) SEGOP_OPS(X) MEMORY_OPS(X) HOST_OPS(X) DEVICE_OPS(X)

typedef enum {
#define X(name, ...) OP_##name,
  SCALAR_OPS(X) OTHER_OPS(X)
#undef X
} Opcode;

enum {
  MAX_LABELS = 5
};

typedef struct {
  const char *name;
  unsigned traits;
  // For SCALAR_OPS. The arity of any other is 0.
  size_t arity;
  ScalarClass operand_classes;
  // Padded with LABEL_NONE.
  Label labels[MAX_LABELS];
} OpInfo;

const OpInfo *opcode_info(Opcode code);
size_t opcode_count(void);
bool opcode_from_name(const char *name, size_t length, Opcode *code);
// Whether it is a function of scalars alone: one of SCALAR_OPS, select, ldexp, cast or bitcast.
bool opcode_is_scalar(Opcode code);

const char *label_name(Label label);
const char *level_name(Level level);
// An op belongs to a level if it has any of these traits.
Traits level_places(Level level);

#endif
