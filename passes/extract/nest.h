// Emits a planned nest at the host's cursor, kernel by kernel. distribute.c walks the ops, expand.c
// keeps values between kernels, combine.c handles operators, and versions.c adds other versions.
#ifndef HEDDLE_PASSES_EXTRACT_NEST_H
#define HEDDLE_PASSES_EXTRACT_NEST_H

#include "passes/common/distribution/point.h"
#include "passes/extract/rules.h"

// Where a value of the old nest is now: in an array or an accumulator whose first `depth` axes are
// the nest's. With no array, it is the nest's index along axis `depth`.
typedef struct {
  Value *array;
  size_t depth;
} NestPlace;

// The maps around the op that is being distributed.
typedef struct {
  Pass *pass;
  const Distribution *plan;
  Rewriter *host;
  Builder *builder;
  Map *places;      // From old values. Shared by all levels of a nest.
  Values sizes;     // On the host, outermost first.
  size_t non_empty; // How many of the leading sizes are known to be positive here.
  Ops batch;        // Sequential ops that are still to be emitted.
} MapNest;

// distribute.c

// Emits what replaces the plan's root, and binds its results. The root is left as it is. Code that
// moves to the host goes through the rewriter's hook.
void distribute_nest(const Distribution *plan, Rewriter *host);
// Runs a segop's region, whose parameters are placed, at every point; returns arrays of its yields.
Values distribute_mapped(MapNest *nest, const Region *region);
// The nest that also has this segop's axes.
MapNest nest_inside(const MapNest *nest, const Op *segop);
// Makes what is emitted next rely on the checks that the op relies on. Their batch must have run.
void rely_as(const MapNest *nest, const Op *op);

// expand.c

NestPoint *point_at(const MapNest *nest, Values indices);
// Opens a segmap over the nest's axes, and then these.
NestPoint *point_begin(const MapNest *nest, Values inner_sizes);
// The indices beyond the nest's.
Values point_inner_indices(const NestPoint *point);
// Records where old values are: each is a row of a new array, unless it is invariant.
void place_values(const MapNest *nest, Values old, Values arrays);
// Records that these old values are the nest's last indices.
void place_indices(const MapNest *nest, Values old);
// Finds an array that already holds just this value, for every point of the nest's first few axes.
bool find_whole(const MapNest *nest, Value *old, NestPlace *whole);
// A new array that holds the value for every point of the nest.
Value *emit_gather(const MapNest *nest, Value *old);
// Emits the pending batch, and returns arrays that hold the values for every point of the nest.
Values expand_values(MapNest *nest, Values old);

// combine.c

void distribute_combining(MapNest *nest, const Op *op);
void distribute_open(MapNest *nest, const Op *op);

// versions.c

// The segmap over the axes of `inner`: distributed, and with its other versions, if it has any.
Values emit_versions(const MapNest *nest, MapNest *inner, const Op *op);
// A nest that has no versions may still need a fallback. If it does, this emits that as the first
// arm of a branch, which it returns with the cursor in the second arm. Otherwise it returns null.
Op *own_fallback_begin(const MapNest *nest);
void own_fallback_end(const MapNest *nest, const Op *branch);

#endif
