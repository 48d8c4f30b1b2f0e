// Emits a planned nest as a series of kernels over the segments. Each has at most one ragged op.
// The checks before that op run in the same kernel, and so does the batch after it where that is
// safe.
#include "passes/flatten/flatten.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"

NestPoint *segment_begin(Flattener *flattener, Value *segment) {
  Values indices = values_repeat(flattener->arena, segment, 1);
  NestPoint *point = point_new(
      (NestPoint){flattener->plan, &flattener->host, indices, read_home, .state = flattener},
      redirect_contribution);
  flattener->point = point;
  flattener->starts = (Map){.arena = flattener->arena};
  rewrite_bind_all(&point->rewriter, flattener->plan->root->regions.at[0]->parameters, indices);
  point_run(point, flattener->batch);
  return point;
}

static void map_begin(Flattener *flattener) {
  segmap_begin(flattener->builder, VALUES(flattener->count));
  segment_begin(flattener, flattener->builder->region->parameters.at[0]);
}

static bool has_regular_home(const Flattener *flattener, const Value *old) {
  const Home *home = home_of(flattener, old);
  return home && !home->ends;
}

static void set_homes(Flattener *flattener, Values old, Values arrays) {
  for (size_t i = 0; i < old.count; i++) {
    set_home(flattener, old.at[i], (Home){arrays.at[i], NULL});
  }
}

// Stores the values that are `wanted`, and those of the batch that are needed after position `end`.
static void map_end(Flattener *flattener, size_t end, Values wanted) {
  Values needed = results_needed_after(flattener->plan, flattener->batch, end);
  Values stored = NO_VALUES;
  for (size_t i = 0; i < needed.count; i++) {
    if (!home_of(flattener, needed.at[i])) {
      VECTOR_PUSH(flattener->arena, &stored, needed.at[i]);
    }
  }
  for (size_t i = 0; i < wanted.count; i++) {
    if (!has_regular_home(flattener, wanted.at[i]) && !values_contain(stored, wanted.at[i])) {
      VECTOR_PUSH(flattener->arena, &stored, wanted.at[i]);
    }
  }
  set_homes(flattener, stored, point_end(flattener->point, stored));
  flattener->batch = (Ops){0};
}

// Emits the batch before the op `next`, or the last one if that is null, and gives arrays of the
// wanted values. No kernel is emitted if there is nothing to do.
static Values emit_batch(Flattener *flattener, const Op *next, Values wanted) {
  bool has_work = flattener->batch.count > 0;
  for (size_t i = 0; i < wanted.count; i++) {
    has_work = has_work || !has_regular_home(flattener, wanted.at[i]);
  }
  if (has_work) {
    map_begin(flattener);
    map_end(flattener, next ? op_plan(flattener->plan, next)->position - 1 : SIZE_MAX, wanted);
  }
  Values arrays = values_copy(flattener->arena, wanted);
  for (size_t i = 0; i < wanted.count; i++) {
    arrays.at[i] = home_of(flattener, wanted.at[i])->array;
  }
  return arrays;
}

// A batch of nothing but checks and asserts stays pending, and runs in each kernel that relies on
// it.
static void emit_batch_unless_guards(Flattener *flattener, const Op *op) {
  for (size_t i = 0; i < flattener->batch.count; i++) {
    if (!op_is_guard(flattener->batch.at[i])) {
      emit_batch(flattener, op, NO_VALUES);
    }
  }
}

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

// Allocates storage for the op's arrays, after the checks that the op relies on. Those that are
// still pending run in the scan that sizes the storage.
static void open_homes(Flattener *flattener, const Op *op, Values arrays) {
  Builder *builder = flattener->builder;
  Values outer = builder->guards;
  Values guards = rewritten_guards(&flattener->host, op->guards);
  for (size_t i = 0; i < guards.count; i++) {
    rely_on(builder, value_is_inside_op(guards.at[i], flattener->plan->root)
                         ? NO_VALUES
                         : values_slice(guards, i, 1));
  }
  for (size_t i = 0; i < arrays.count; i++) {
    set_home(flattener, arrays.at[i], open_storage(flattener, arrays.at[i]));
  }
  builder->guards = outer;
}

static void close_homes(Flattener *flattener, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    Home *home = home_of(flattener, arrays.at[i]);
    home->array = emit_close(flattener->builder, home->array).at[0];
  }
}

// Joins a regular map's axes to the segments', and flattens the new nest. Pending checks run on
// their own, since it may have no points.
static void emit_nest(Flattener *flattener, const Op *op) {
  Builder *builder = flattener->builder;
  emit_batch(flattener, op, NO_VALUES);
  open_homes(flattener, op, op->results);
  Values space = values_concat(flattener->arena, VALUES(flattener->count), op_inputs(op));
  Op *nest = segop_begin_like(builder, op, space, NO_VALUES);
  Values indices = builder->region->parameters;
  segment_begin(flattener, indices.at[0]);
  emit_nest_element(flattener, op, values_drop(indices, 1));
  body_end(builder, NO_VALUES);
  flatten_segmap(flattener->plan->pass, builder, nest);
  close_homes(flattener, op->results);
}

// Returns the op that comes next.
static Op *emit_ragged_kernel(Flattener *flattener, Op *op) {
  emit_batch_unless_guards(flattener, op);
  Values arrays = values_drop(op->results, reduction_count(op));
  open_homes(flattener, op, arrays);
  map_begin(flattener);
  emit_ragged(flattener, op);

  bool has_epilogue = may_have_epilogue(flattener, op);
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
  map_end(flattener, is_last ? end + 1 : end, is_last ? op->parent->yields : NO_VALUES);
  close_homes(flattener, arrays);
  return next;
}

static Values emit_region(Flattener *flattener, const Region *region);

// What is stored inside the loop, even of values from outside it, is out of scope afterwards.
static void emit_loop_body(void *state, const Region *body) {
  Flattener *flattener = state;
  size_t layout_count = flattener->layouts.count;
  Values unstored = NO_VALUES;
  for (size_t i = 0; i < body->yields.count; i++) {
    if (!home_of(flattener, body->yields.at[i])) {
      VECTOR_PUSH(flattener->arena, &unstored, body->yields.at[i]);
    }
  }
  set_homes(flattener, loop_carried(body), loop_carried(flattener->builder->region));
  region_end(flattener->builder, emit_region(flattener, body));
  flattener->layouts.count = layout_count;
  for (size_t i = 0; i < unstored.count; i++) {
    map_put(&flattener->homes, unstored.at[i], NULL);
  }
}

// Returns the op that comes next.
static Op *emit_op(Flattener *flattener, Op *op) {
  OpRole role = op_plan(flattener->plan, op)->role;
  if (role == ROLE_SEQUENTIAL) {
    VECTOR_PUSH(flattener->arena, &flattener->batch, op);
  }
  if (role != ROLE_DISTRIBUTED) {
    return op->next;
  }
  const Op *previous = builder_previous(flattener->builder);
  if (op->code == OP_FOR) {
    Values inits = emit_batch(flattener, op, loop_inits(op));
    set_homes(flattener, op->results,
              rebuild_control(&flattener->host, op, inits, emit_loop_body, flattener));
  } else if (op->code == OP_OPEN) {
    share_accumulator(flattener, op);
  } else if (op->code == OP_CLOSE) {
    emit_batch_unless_guards(flattener, op);
    close_accumulator(flattener, op);
  } else if (is_inner_nest(flattener->plan, op)) {
    emit_nest(flattener, op);
  } else {
    return emit_ragged_kernel(flattener, op);
  }
  rewrite_bind_emitted(&flattener->host, op, previous);
  return op->next;
}

static Values emit_region(Flattener *flattener, const Region *region) {
  Builder *builder = flattener->builder;
  Location outer = builder->attributes.location;
  for (Op *op = region->first; op;) {
    builder->attributes.location = op->attributes.location;
    op = emit_op(flattener, op);
  }
  builder->attributes.location = outer;
  return emit_batch(flattener, NULL, region->yields);
}

static Flattener flattener_new(Builder *builder, const Distribution *plan) {
  return (Flattener){.plan = plan,
                     .arena = plan->arena,
                     .builder = builder,
                     .count = plan->root->operands.at[0],
                     .host = rewriter_new(builder, plan->arena, NULL, NULL),
                     .homes.arena = plan->arena};
}

Values emit_flattened(Builder *builder, const Distribution *plan) {
  Flattener flattener = flattener_new(builder, plan);
  return emit_region(&flattener, plan->root->regions.at[0]);
}

Value *emit_longest(Builder *builder, const Distribution *plan, Value *stride) {
  Flattener flattener = flattener_new(builder, plan);
  Ops ragged = find_spread_work(plan).ragged;
  Map early = {.arena = plan->arena}; // The leading ops, which can run once more for this.
  Op *op = plan->root->regions.at[0]->first;
  for (; op_is_guard(op) || is_repeatable(op); op = op->next) {
    set_add(&early, op);
    if (!has_role(plan, op, ROLE_REPEATED)) {
      VECTOR_PUSH(plan->arena, &flattener.batch, op);
    }
  }
  for (size_t i = 0; i < ragged.count; i++) {
    Values space = op_inputs(ragged.at[i]);
    for (size_t axis = 0; axis < space.count; axis++) {
      const Value *size = space.at[axis];
      if (value_is_inside_op(size, plan->root) && !(size->op && set_has(&early, size->op))) {
        return NULL;
      }
    }
  }

  Value *longest = literal_i64(builder, 0);
  Value *count = emit_binary(builder, OP_DIV, flattener.count, stride);
  Op *reduction = combining_begin(builder, OP_SEGREDUCE, VALUES(count), VALUES(longest));
  NestPoint *point =
      segment_begin(&flattener, emit_mul(builder, builder->region->parameters.at[0], stride));
  for (size_t i = 0; i < ragged.count; i++) {
    Value *size = emit_product(builder, point_values(point, op_inputs(ragged.at[i])));
    longest = emit_binary(builder, OP_MAX, longest, size);
  }
  combining_add_operator(builder, VALUES(longest), OP_MAX);
  return op_end(builder, reduction).at[0];
}
