// Emits a planned nest as a series of kernels over the segments. Each has at most one ragged op.
// The checks before that op run in the same kernel, and so does the batch after it where that is
// safe.
#include "passes/flatten/flatten.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"

// Batches.

NestPoint *segment_begin(Flattener *flattener, Value *segment) {
  Values indices = values_repeat(flattener->arena, segment, 1);
  NestPoint *point = point_new(
      (NestPoint){flattener->plan, &flattener->host, indices, read_home, .state = flattener},
      redirect_contribution);
  flattener->point = point;
  flattener->parts = flattener->numbers = (Map){.arena = flattener->arena};
  for (const Segments *segments = flattener->segments; segments; segments = segments->outer) {
    map_put(&flattener->numbers, segments, segment);
    if (segments->outer) {
      segment = emit_index(flattener->builder, segments->positions, VALUES(segment));
    }
  }
  rewrite_bind(&point->rewriter, flattener->plan->root->regions.at[0]->parameters.at[0], segment);
  point_run(point, flattener->batch);
  return point;
}

Flattener *operator_segment_begin(const Flattener *flattener, Value *segment) {
  Flattener *own = ARENA_NEW(flattener->arena, Flattener);
  *own = *flattener;
  own->batch = (Ops){0};
  segment_begin(own, segment);
  return own;
}

Value *segment_number(const Flattener *flattener, const Segments *segments) {
  return map_get(&flattener->numbers, segments);
}

NestPoint *batch_begin(Flattener *flattener) {
  segmap_begin(flattener->builder, VALUES(flattener->segments->count));
  return segment_begin(flattener, flattener->builder->region->parameters.at[0]);
}

// The values of the batch that later kernels need, and that have no home yet. One that cannot have
// one is needed only for the nest's results, which the batch then writes itself.
static Values values_to_store(const Flattener *flattener, size_t end) {
  Values needed = results_needed_after(flattener->plan, flattener->batch, end);
  Values stored = NO_VALUES;
  for (size_t i = 0; i < needed.count; i++) {
    if (!home_of(flattener, needed.at[i]) &&
        !has_irregular_array(values_slice(needed, i, 1), flattener->plan->root)) {
      VECTOR_PUSH(flattener->arena, &stored, needed.at[i]);
    }
  }
  return stored;
}

Values batch_end(Flattener *flattener, size_t end, Values wanted) {
  Arena *arena = flattener->arena;
  Values stored = values_to_store(flattener, end);
  Values yields = values_copy(arena, stored);
  for (size_t i = 0; i < wanted.count; i++) {
    if (!has_own_rows(flattener, wanted.at[i]) && !values_contain(yields, wanted.at[i])) {
      VECTOR_PUSH(arena, &yields, wanted.at[i]);
    }
  }
  Values arrays = NO_VALUES;
  if (yields.count > 0 || flattener->point->ops.count > 0) {
    arrays = point_end(flattener->point, yields);
  } else {
    region_end(flattener->builder, NO_VALUES);
  }
  flattener->batch = (Ops){0};
  set_regular_homes(flattener, stored, arrays);
  Map made = {.arena = arena};
  for (size_t i = 0; i < yields.count; i++) {
    map_put(&made, yields.at[i], arrays.at[i]);
  }
  Values given = values_copy(arena, wanted);
  for (size_t i = 0; i < wanted.count; i++) {
    given.at[i] = has_own_rows(flattener, wanted.at[i]) ? home_of(flattener, wanted.at[i])->array
                                                        : map_get(&made, wanted.at[i]);
  }
  return given;
}

void emit_batch(Flattener *flattener, size_t end) {
  batch_begin(flattener);
  batch_end(flattener, end, NO_VALUES);
}

size_t position_before(const Flattener *flattener, const Op *op) {
  return op_plan(flattener->plan, op)->position - 1;
}

// A batch of nothing but checks and asserts stays pending, and runs in each kernel that relies on
// it.
static void emit_batch_unless_guards(Flattener *flattener, const Op *op) {
  for (size_t i = 0; i < flattener->batch.count; i++) {
    if (!op_is_guard(flattener->batch.at[i])) {
      emit_batch(flattener, position_before(flattener, op));
      return;
    }
  }
}

// Segops.

// Whether the batch after a ragged op can run in the same kernel. It cannot if it needs the op's
// arrays, makes large ones, or could fault or hang on the total of a segment in which a check
// failed.
static bool may_have_epilogue(const Flattener *flattener, Op *ragged) {
  if (values_contain_array(ragged->results)) {
    return false;
  }
  bool may_fail = false;
  for (size_t i = 0; i < ragged->regions.count; i++) {
    may_fail = may_fail || region_can_fail(ragged->regions.at[i]);
  }
  for (Op *op = ragged->next; op && !op_plan(flattener->plan, op)->is_cut; op = op->next) {
    if (makes_large_arrays(op) || (may_fail && op_holds(op, op_trusts_operands))) {
      return false;
    }
  }
  return true;
}

// The yields that the kernel of the region's last op can store by the way.
static Values small_yields(const Flattener *flattener, const Region *region) {
  Values small = NO_VALUES;
  for (size_t i = 0; i < region->yields.count; i++) {
    Value *yield = region->yields.at[i];
    bool is_root = region->parent == flattener->plan->root;
    if (fits_registers(yield->type) && (is_root || value_region(yield) == region)) {
      VECTOR_PUSH(flattener->arena, &small, yield);
    }
  }
  return small;
}

// The homes of the op's arrays are open. Returns the op that comes next.
static Op *emit_ragged_kernel(Flattener *flattener, Op *op, Values operands, bool has_epilogue) {
  batch_begin(flattener);
  emit_ragged(flattener, op, operands);
  size_t end = op_plan(flattener->plan, op)->position;
  Op *next = op->next;
  flattener->batch = (Ops){0};
  for (; has_epilogue && next && !op_plan(flattener->plan, next)->is_cut; next = next->next) {
    end = op_plan(flattener->plan, next)->position;
    if (has_role(flattener->plan, next, ROLE_SEQUENTIAL)) {
      VECTOR_PUSH(flattener->arena, &flattener->batch, next);
    }
  }
  point_run(flattener->point, flattener->batch);
  VECTOR_PUSH(flattener->arena, &flattener->batch, op);
  bool is_last = has_epilogue && !next;
  Values wanted = is_last ? small_yields(flattener, op->parent) : NO_VALUES;
  bool has_all = is_last && wanted.count == op->parent->yields.count;
  set_regular_homes(flattener, wanted, batch_end(flattener, has_all ? SIZE_MAX : end, wanted));
  return next;
}

static Values array_results(const Op *segop) {
  return values_drop(segop->results, reduction_count(segop));
}

// Returns the op that comes next.
static Op *emit_one_level(Flattener *flattener, Op *op, bool has_epilogue) {
  open_homes(flattener, op, array_results(op));
  Op *next = emit_ragged_kernel(flattener, op, NO_VALUES, has_epilogue);
  close_homes(flattener, array_results(op));
  return next;
}

static void emit_with_sequential_body(Flattener *flattener, Op *op) {
  emit_one_level(flattener, op, false);
}

// Pending checks run on their own, since the new nest may have no points.
static void emit_with_flattened_body(Flattener *flattener, Op *op) {
  emit_batch(flattener, position_before(flattener, op));
  rely_as_host(flattener, op);
  open_homes(flattener, op, array_results(op));
  if (op->code == OP_SEGMAP) {
    emit_inner_nest(flattener, op, op->results);
  } else {
    emit_ragged_kernel(flattener, op, emit_operands(flattener, op), false);
  }
  close_homes(flattener, array_results(op));
}

// The walk.

static void emit_storage(Flattener *flattener, Op *scratch) {
  open_homes(flattener, scratch, scratch->results);
  close_homes(flattener, scratch->results);
}

// Returns the op that comes next.
static Op *emit_distributed(Flattener *flattener, Op *op) {
  if (has_unchecked_rows(flattener->plan, op)) {
    emit_batch(flattener, position_before(flattener, op));
  }
  emit_batch_unless_guards(flattener, op);
  Treatment treatment = treatment_of(flattener->plan, op);
  const Op *previous = builder_previous(flattener->builder);
  bool has_versions = treatment == AS_NEST || treatment == AS_HOST_LOOP || treatment == AS_SORT;
  Value *test = has_versions ? emit_op_suits_threads(flattener, op) : NULL;
  if (test && value_is_integer(test, true)) {
    remark_on_small_work(flattener->plan->pass, op, flattener->plan->root);
    treatment = treatment == AS_NEST ? AS_RAGGED : AS_SEQUENTIAL;
  }
  remark_on_flattened(flattener->plan, op, treatment);
  if (treatment == AS_RAGGED) {
    return emit_one_level(flattener, op, may_have_epilogue(flattener, op));
  }
  switch (treatment) {
  case AS_NEST:
    emit_op_versions(flattener, op, test, emit_with_sequential_body, emit_with_flattened_body);
    break;
  case AS_HOST_LOOP:
    emit_op_versions(flattener, op, test, emit_in_threads, emit_host_loop);
    break;
  case AS_SORT:
    emit_op_versions(flattener, op, test, emit_in_threads, emit_segmented_sort);
    break;
  case AS_ACCUMULATOR:
    (op->code == OP_OPEN ? share_accumulator : close_accumulator)(flattener, op);
    break;
  case AS_STORAGE:
    emit_storage(flattener, op);
    break;
  default:
    emit_in_threads(flattener, op);
  }
  rewrite_bind_emitted(&flattener->host, op, previous);
  return op->next;
}

void emit_flattened_ops(Flattener *flattener, const Region *region) {
  Builder *builder = flattener->builder;
  Location outer = builder->attributes.location;
  for (Op *op = region->first; op;) {
    builder->attributes.location = op->attributes.location;
    if (has_role(flattener->plan, op, ROLE_SEQUENTIAL)) {
      VECTOR_PUSH(flattener->arena, &flattener->batch, op);
    }
    op = has_role(flattener->plan, op, ROLE_DISTRIBUTED) ? emit_distributed(flattener, op)
                                                         : op->next;
  }
  builder->attributes.location = outer;
}

// Whether a row of the results is worth a copying kernel of its own.
static bool is_gathered(const Flattener *flattener, Value *row) {
  const Op *maker = viewed_array(row)->op;
  bool is_in_last_batch =
      has_role(flattener->plan, maker, ROLE_SEQUENTIAL) && !home_of(flattener, viewed_array(row));
  return !fits_registers(row->type) && !has_own_rows(flattener, row) && !is_in_last_batch &&
         is_stored_in_rows(flattener, row->type);
}

Values emit_flattened(Flattener *flattener) {
  const Region *body = flattener->plan->root->regions.at[0];
  emit_flattened_ops(flattener, body);
  Values written = NO_VALUES;
  Map gathered = {.arena = flattener->arena};
  for (size_t i = 0; i < body->yields.count; i++) {
    if (is_gathered(flattener, body->yields.at[i])) {
      set_add(&gathered, body->yields.at[i]);
    } else {
      VECTOR_PUSH(flattener->arena, &written, body->yields.at[i]);
    }
  }
  batch_begin(flattener);
  size_t end = gathered.count > 0 ? region_plan(flattener->plan, body)->op_count : SIZE_MAX;
  written = batch_end(flattener, end, written);
  Values results = values_copy(flattener->arena, body->yields);
  for (size_t i = 0; i < results.count; i++) {
    Value *row = results.at[i];
    results.at[i] = set_has(&gathered, row) ? emit_stored_copy(flattener, row, row->type).array
                                            : values_take(&written, 1).at[0];
  }
  return results;
}

Flattener *flattener_new(Builder *builder, const Distribution *plan) {
  Segments *all = ARENA_NEW(plan->arena, Segments);
  all->count = plan->root->operands.at[0];
  Flattener *flattener = ARENA_NEW(plan->arena, Flattener);
  *flattener = (Flattener){.plan = plan,
                           .arena = plan->arena,
                           .builder = builder,
                           .host = rewriter_new(builder, plan->arena, NULL, NULL),
                           .segments = all,
                           .homes.arena = plan->arena};
  return flattener;
}
