// Lowers the user's own code, the bodies and operators of an op, inside a kernel. An algorithm says
// where a body runs and on which indices, and this folder writes what one thread does there.
//
// A *lowering* maps the values of the segop level to those of the code that is being written. Host
// code has one too, and its statements are lowered by the same functions; see statements.h.
#ifndef HEDDLE_KERNELS_THREAD_THREAD_H
#define HEDDLE_KERNELS_THREAD_THREAD_H

#include "ir/analysis/costs.h"
#include "ir/analysis/thread_rows.h"
#include "ir/rewrite.h"
#include "kernels/vocabulary/vocabulary.h"

// The kernel for an op, in which all that the op uses is bound. It is launched at the closing
// brace. `kind` becomes part of its name, as in main_scan_3.
#define KERNEL(k, host, op, kind, threads, blocks)                                                 \
  for (Kernel * (k) = kernel_begin(host, op, kind, threads, blocks); (k);                          \
       kernel_launch(k), (k) = NULL)

// If `may_fail`, a failed check in the body is recorded, and the thread goes on after the closing
// brace with the variables as they were before. The body has no barrier, and the arrays that it
// makes do not outlive it.
#define ATTEMPT(k, may_fail, ...)                                                                  \
  for (Nesting nesting = attempt_begin(k, may_fail, VARS(__VA_ARGS__)); attempt_next(k, &nesting);)

// What a scalar, a list of scalars or an array of the segop level is in this code: a Host, Hosts or
// a HostArray in host code, and a Value *, Values or an Array in a Kernel or a Lowering.
// clang-format off
#define lowered(code, scalar) RESULT(code, rewritten(&LOWERING(code)->rewriter, scalar))
#define lowered_all(code, scalars)                                                                 \
  _Generic((code), HostCode *: hosts_of, default: same_values)(                                    \
      rewritten_all(&LOWERING(code)->rewriter, scalars))
#define lowered_array(code, array)                                                                 \
  _Generic((code), HostCode *: host_array_of, default: same_array)(bound_array(LOWERING(code), array))
#define LOWERING(code)                                                                             \
  _Generic((code), HostCode *: host_lowering, Kernel *: kernel_lowering, Lowering *: same_lowering)(code)
// clang-format on

typedef struct Accumulator Accumulator;
typedef struct Executor Executor;
typedef struct Heap Heap;

// Code that all of a block's threads run last, such as the merging of private bins.
typedef struct {
  void (*emit)(Kernel *k, void *state);
  void *state;
} Epilogue;

struct Lowering {
  Arena *arena;
  Builder *builder;
  Rewriter rewriter; // Maps scalars.
  Map arrays;
  Map accumulators;
  const Executor *executor; // Who runs the statements now: the host, a thread or a team.
  void *executor_state;

  // In host code.
  HostCode *host;
  size_t trial_depth; // How many trials are around the cursor; see passes/lower/trial.c.
  // If not null, the kernels that are written now make these rows in their results.
  const ThreadRows *rows;

  // In a kernel.
  Kernel *kernel;
  bool is_narrow;           // Positions in read-only arrays are known to fit 32 bits here.
  bool skips_contributions; // For a run of a body that is run again later.
  Host workers;             // At most this many threads make arrays.
  Map places;               // What place_array has been told.
  size_t unrolling;         // The most iterations of a light loop that a thread takes at once.
  Heap *heap;               // Null until a thread needs one.
  Op *turn;                 // The outermost ATTEMPT around the cursor, or null.
  Pointers sites;           // A variable for each site in that ATTEMPT that takes heap memory.
  VECTOR(const Accumulator *) host_accumulators; // Those to which the kernel contributes.
  Epilogue epilogue;
};

// Bindings.

void bind_scalar(Lowering *lowering, Value *value, Value *scalar);
void bind_scalars(Lowering *lowering, Values values, Values scalars);
void bind_array(Lowering *lowering, Value *value, Array array);
// Finds what host code knows these scalars of the segop level to be, if it knows them all.
bool find_on_host(const Kernel *k, Values scalars, Hosts *found);

// The user's code.

void lower_op(Lowering *lowering, Op *op);
// Its parameters are bound, and its yields are left to the caller.
void lower_ops(Lowering *lowering, const Region *region);
// Whether a region needs an ATTEMPT around it: it has a check, or it can run out of heap.
bool may_fail_in_kernel(const Region *region);
// Applies an operator on scalars, whose parameters are `leading`, `left` and `right`. If it fails,
// the result is `left`.
Values apply_operator(Kernel *k, const Region *operator_region, Values leading, Values left,
                      Values right);

// Arrays.

// The address of an element that is to be read, computed in 32 bits where the lowering may.
Pointer element_to_read(const Lowering *lowering, Array array, Values indices);
// Gives a thread's array a place other than its usual one. The key is an `index`, `view` or `take`
// that is to read from there, or what an array is allocated for, once for each time that it is.
void place_array(Lowering *lowering, const void *key, Array array);
// One thread copies a whole array, or one element of it.
void thread_copy(Kernel *k, Array to, Array from);
void copy_element(Kernel *k, Array to, Array from, Values indices);
// The arrays of an op's results, which the caller has allocated. A scalar has one with no axes.
HostArrays result_arrays(HostCode *host, const Op *op);
// Stores a row that a body yields, at a flat position in one of those.
void store_row(Kernel *k, const Value *result, Value *position, Value *row);
// Whether every thread that this warp has waited for got the heap memory that it asked for. If not,
// the launch will be repeated. The whole warp takes part.
Value *heap_has_sufficed(Kernel *k);

// The rest is what the macros are made of.

Kernel *kernel_begin(HostCode *host, const Op *op, const char *kind, uint32_t threads, Host blocks);
void kernel_launch(Kernel *k);
Nesting attempt_begin(Kernel *k, bool may_fail, Vars variables);
bool attempt_next(Kernel *k, Nesting *attempt);
Array bound_array(Lowering *lowering, const Value *array);
Array same_array(Array array);
Lowering *host_lowering(HostCode *host);
Lowering *kernel_lowering(Kernel *k);
Lowering *same_lowering(Lowering *lowering);

#endif
