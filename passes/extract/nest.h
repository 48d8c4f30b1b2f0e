// Carries out a plan. Code is emitted at the host's cursor, kernel by kernel, and each value of the
// old nest is found again in one of four ways: the host has it, it is an index of the nest, it is a
// row of a stored array, or the op that gives it is repeated. A token from an earlier batch becomes
// that of the batch's kernel.
#ifndef HEDDLE_PASSES_EXTRACT_NEST_H
#define HEDDLE_PASSES_EXTRACT_NEST_H

#include "ir/rewrite.h"
#include "passes/extract/plan.h"

// An array or an accumulator whose first `depth` axes are the nest's. With no array, the nest's
// index along axis `depth`.
typedef struct {
  Value *array;
  size_t depth;
} Place;

// The maps around the op that is being distributed.
typedef struct {
  Pass *pass;
  const Plan *plan;
  Rewriter *host;
  Builder *builder;
  Map *places;      // From old values. Shared by all levels of a nest.
  Values sizes;     // On the host, outermost first.
  size_t non_empty; // How many of the leading sizes are known to be positive here.
  Ops batch;        // Serial ops that are still to be emitted.
} Nest;

// One region of a kernel, at the nest's point `indices`.
typedef struct {
  const Nest *nest;
  Values indices;
  Rewriter rewriter;
} Kernel;

// kernel.c
Kernel *kernel_at(const Nest *nest, Values indices);
// Opens a segmap over the nest's axes, and then these.
Kernel *kernel_over_nest(const Nest *nest, Values inner_sizes);
// The indices beyond the nest's.
Values kernel_inner_indices(const Kernel *kernel);
Value *kernel_value(Kernel *kernel, Value *old);
Values kernel_values(Kernel *kernel, Values old);
Values kernel_inline(Kernel *kernel, const Region *region, Values arguments);
// Records where old values are: each is a row of a new array, unless it is invariant.
void place_values(const Nest *nest, Values old, Values arrays);
void place_indices(const Nest *nest, Values old);
// An array that already holds just this value, for every point of the nest's first few axes.
bool find_whole(const Nest *nest, Value *old, Place *whole);
// A new array that holds the value for every point of the nest.
Value *emit_gather(const Nest *nest, Value *old);
// Emits the pending batch, and returns arrays that hold the values for every point of the nest.
Values expand_values(Nest *nest, Values old);

// distribute.c
// Once the batch before the op has been emitted: what is emitted next relies on what the op does.
void rely_as(const Nest *nest, const Op *op);
// Emits all of a region's ops, but for a last batch.
void distribute_ops(Nest *nest, const Region *region);
// Runs a segop's region, whose parameters are placed, at every point; returns arrays of its yields.
Values distribute_mapped(Nest *nest, const Region *region);
// The nest that also has this segop's axes.
Nest nest_inside(const Nest *nest, const Op *segop);
// The segmap, over the axes of `inner`, with its body as it is.
Op *emit_as_one_kernel(const Nest *nest, const Nest *inner, const Op *segmap);

// versions.c
// The segmap over the axes of `inner`: distributed, and with its other versions, if it has any.
Values emit_versions(const Nest *nest, Nest *inner, const Op *op);
// For a nest that would otherwise have no version to fall back on. Its root is distributed between
// the last two, and so in the second arm of a branch.
bool needs_own_fallback(const Nest *nest);
Op *own_fallback_begin(const Nest *nest);
void own_fallback_end(const Nest *nest, const Op *branch);

// guard.c
// Whether the host code for a segop's region would go wrong if the nest were empty.
bool needs_guard(const Nest *nest, const Region *region);
Value *emit_non_empty(const Nest *nest);

// combine.c
void distribute_combining(Nest *nest, const Op *op);
void distribute_open(Nest *nest, const Op *op);

// control.c
void interchange_branch(Nest *nest, const Op *op);
void interchange_loop(Nest *nest, const Op *op);

#endif
