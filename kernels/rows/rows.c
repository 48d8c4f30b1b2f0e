// A warp whose threads each go along a row of a row-major array touches a sector for each thread in
// each step. There are two ways round that, and the host takes the cheaper:
//
//   - the rows are staged in shared memory, which staged.c does;
//   - the kernel works on transposed copies, in which the rows lie side by side:
//
//       columns = copy(transpose(xs))
//       the kernel, with transpose(columns) for xs, and transpose(made) for its result ys
//       ys = copy(transpose(made))
#include "kernels/rows/rows.h"

#include "kernels/common/reads.h"
#include "kernels/common/small_rows.h"
#include "kernels/copy/copy.h"
#include "kernels/rows/staged.h"

// An array that may be transposed for one launch.
typedef struct {
  Transposable plan;
  bool is_result;
  HostArray original;
  HostArray stand_in;
  Host is_copied;
} Transposition;

// Transposed copies.

static Host count_rows(HostCode *host, const Transposition *array) {
  return product(host, hosts_slice(array->original.sizes, 0, array->plan.leading));
}

static Host row_length(HostCode *host, const Transposition *array) {
  return product(host, hosts_drop(array->original.sizes, array->plan.leading));
}

static Values transposed_strides(HostCode *host, const Transposition *array) {
  Values sizes = values_of(array->original.sizes);
  Values leading = values_slice(sizes, 0, array->plan.leading);
  Array across = array_dense(host->builder, (Pointer){0}, leading);
  Array along = array_packed(host->builder, (Pointer){0}, values_drop(sizes, array->plan.leading),
                             product(host->builder, leading));
  return values_concat(host->arena, across.strides, along.strides);
}

// Binds the array to a transposed one, if that repays and the device has room for it.
static void begin_transposition(HostCode *host, Transposition *array) {
  HostArray original = array->original = lowered_array(host, array->plan.array);
  Host is_dense = as_host(array_is_dense(host->builder, plain_array(original)));
  HostArray copy = {0};
  array->is_copied = host_try_to_allocate(host, both(host, as_host(array->plan.repays), is_dense),
                                          original.scalar, original.sizes, &copy);
  if (!array->is_result) {
    IF (host, array->is_copied) {
      Host rows = count_rows(host, array);
      host_transpose(host, host_pointer(copy), host_pointer(original), rows,
                     row_length(host, array));
    }
  }
  array->stand_in = copy;
  array->stand_in.is_packed = false;
  array->stand_in.address = choose(host, array->is_copied, copy.address, original.address);
  array->stand_in.strides =
      hosts_of(emit_selects(host->builder, array->is_copied.value, transposed_strides(host, array),
                            values_of(original.strides)));
  bind_array(host->lowering, array->plan.array, plain_array(array->stand_in));
}

static void end_transposition(HostCode *host, const Transposition *array) {
  IF (host, array->is_copied) {
    if (array->is_result) {
      Host columns = count_rows(host, array);
      host_transpose(host, host_pointer(array->original), host_pointer(array->stand_in),
                     row_length(host, array), columns);
    }
    host_release(host, array->stand_in);
  }
  bind_array(host->lowering, array->plan.array, plain_array(array->original));
}

typedef VECTOR(Transposition) Transpositions;

// For the arrays that are staged, or else for all the others.
static Transpositions begin_transpositions(HostCode *host, Transposables plans, const Op *op,
                                           const ThreadRows *rows, bool are_staged) {
  Transpositions arrays = {0};
  for (size_t i = 0; i < plans.count; i++) {
    bool is_on_stage = can_be_staged(op, rows) && has_rows_moved(rows, plans.at[i].array, true);
    if (is_on_stage == are_staged && !stages_small_rows(host->arena, op, plans.at[i].array)) {
      Transposition array = {plans.at[i], .is_result = plans.at[i].array->op == op};
      begin_transposition(host, &array);
      VECTOR_PUSH(host->arena, &arrays, array);
    }
  }
  return arrays;
}

static void end_transpositions(HostCode *host, Transpositions arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    end_transposition(host, &arrays.at[i]);
  }
}

// The choice.

static Host prefers_stage(HostCode *host, Estimator *estimator, const Op *segmap,
                          const ThreadRows *rows, StageEstimate stage) {
  Value *is_cheaper =
      emit_is_cheaper(estimator, stage.cost, transposed_cost(estimator, segmap, rows));
  Host wins = both(host, as_host(stage.repays), as_host(is_cheaper));
  return ne(host, tuning(host, "layout.stage_rows", i64(host, wins)), 0);
}

static void place_rows(HostCode *host, Op *op, Algorithm algorithm, const ThreadRows *rows) {
  Estimator *estimator = estimator_on_host(host->builder, host->arena, op);
  estimator->rewriter = &host->lowering->rewriter;
  Transposables plans = list_transposables(estimator, op, rows);
  Stage stage = {0};
  Host is_staged = boolean(host, false);
  if (can_be_staged(op, rows)) {
    StageEstimate estimate = estimate_stage(estimator, op, rows);
    stage = plan_stage(host, op, rows, estimator, estimate);
    is_staged = both(host, stage.can_run, prefers_stage(host, estimator, op, rows, estimate));
  }
  Transpositions others = begin_transpositions(host, plans, op, rows, false);
  IF (host, is_staged) {
    map_on_stage(host, &stage);
  } else {
    Transpositions rest = begin_transpositions(host, plans, op, rows, true);
    host->lowering->rows = rows;
    algorithm(host, op);
    host->lowering->rows = NULL;
    end_transpositions(host, rest);
  }
  end_transpositions(host, others);
}

// Tiles, and reductions of columns, do not lay their lanes along the last axis of the space.
static bool places_own_lanes(Arena *arena, const Op *segop) {
  size_t rank = op_inputs(segop).count;
  return op_has_flag(segop, FLAG_TILED) ||
         (segop->code == OP_SEGREDUCE && rank > 1 &&
          find_column_reads(arena, segop->regions.at[0], rank).count > 0);
}

void lower_with_rows(HostCode *host, Op *segop, Algorithm algorithm) {
  ThreadRows rows =
      places_own_lanes(host->arena, segop) ? (ThreadRows){0} : find_thread_rows(host->arena, segop);
  if (can_be_staged(segop, &rows) || rows.following.count > 0) {
    place_rows(host, segop, algorithm, &rows);
  } else {
    algorithm(host, segop);
  }
}
