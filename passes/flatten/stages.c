// Carries out a plan, as a series of kernels over the segments. Each has at most one ragged op,
// with the guards before it and, where they may be, the serial ops after it.
#include "passes/flatten/flatten.h"

#include "ir/analysis/queries.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"

static Part part_of(const Flattener *flattener, const Op *op) {
  return casting_of(flattener->plan, op)->part;
}

Value *stage_value(Stage *stage, Value *old) {
  Flattener *flattener = stage->flattener;
  Value *value = map_get(&stage->rewriter.values, old);
  if (value || value_is_token(old) || !varies(flattener->plan, old)) {
    return value ? value : old;
  }
  const Home *home = map_get(&flattener->homes, old);
  value = home ? read_home(stage, old, *home) : map_get(&flattener->counters, old);
  if (value) {
    rewrite_bind(&stage->rewriter, old, value);
    return value;
  }
  INVARIANT(flattener->arena->trap, old->op && part_of(flattener, old->op) == PART_REPEATED);
  stage_values(stage, op_free_values(flattener->arena, old->op));
  rewrite_op(&stage->rewriter, old->op);
  return rewritten(&stage->rewriter, old);
}

Values stage_values(Stage *stage, Values old) {
  Values values = values_copy(stage->flattener->arena, old);
  for (size_t i = 0; i < old.count; i++) {
    values.at[i] = stage_value(stage, old.at[i]);
  }
  return values;
}

static void run_serially(Stage *stage, Ops ops) {
  for (size_t i = 0; i < ops.count; i++) {
    stage_values(stage, op_free_values(stage->flattener->arena, ops.at[i]));
    rewrite_op(&stage->rewriter, ops.at[i]);
    VECTOR_PUSH(stage->flattener->arena, &stage->ops, ops.at[i]);
  }
}

static Stage *stage_begin_at(Flattener *flattener, Value *segment) {
  Builder *builder = flattener->builder;
  Stage *stage = ARENA_NEW(flattener->arena, Stage);
  *stage =
      (Stage){.flattener = flattener,
              .builder = builder,
              .segment = segment,
              .rewriter = rewriter_new(builder, flattener->arena, redirect_contribution, stage),
              .starts.arena = flattener->arena};
  stage->rewriter.outer = &flattener->emitted;
  rewrite_bind(&stage->rewriter, flattener->plan->root->regions.at[0]->parameters.at[0],
               stage->segment);
  run_serially(stage, flattener->pending);
  return stage;
}

Stage *stage_begin(Flattener *flattener) {
  return stage_begin_at(flattener, flattener->builder->region->parameters.at[0]);
}

static Stage *map_begin(Flattener *flattener) {
  segmap_begin(flattener->builder, VALUES(flattener->count));
  return stage_begin(flattener);
}

static bool is_stored(const Flattener *flattener, const Value *old) {
  const Home *home = map_get(&flattener->homes, old);
  return home && !home->ends;
}

// Stores the values that are `wanted`, and those of the pending ops that are needed after `end`.
static void map_end(Stage *stage, size_t end, Values wanted) {
  Flattener *flattener = stage->flattener;
  Values stored = NO_VALUES;
  for (size_t i = 0; i < flattener->pending.count; i++) {
    Values results = flattener->pending.at[i]->results;
    for (size_t k = 0; k < results.count; k++) {
      if (last_needed(flattener->plan, results.at[k]) > end &&
          !map_get(&flattener->homes, results.at[k])) {
        VECTOR_PUSH(flattener->arena, &stored, results.at[k]);
      }
    }
  }
  for (size_t i = 0; i < wanted.count; i++) {
    if (!is_stored(flattener, wanted.at[i]) && !values_contain(stored, wanted.at[i])) {
      VECTOR_PUSH(flattener->arena, &stored, wanted.at[i]);
    }
  }
  Values arrays = body_end(flattener->builder, stage_values(stage, stored));
  const Op *kernel = builder_previous(flattener->builder);
  for (size_t i = 0; i < stage->ops.count; i++) {
    rewrite_bind_emitted(&flattener->emitted, stage->ops.at[i], kernel->previous);
  }
  for (size_t i = 0; i < stored.count; i++) {
    set_home(flattener, stored.at[i], (Home){arrays.at[i], NULL});
  }
  flattener->pending = (Ops){0};
}

// Emits the pending ops, if there is anything to do, and gives arrays of the wanted values.
static Values flush(Flattener *flattener, size_t end, Values wanted) {
  bool has_work = flattener->pending.count > 0;
  for (size_t i = 0; i < wanted.count; i++) {
    has_work = has_work || !is_stored(flattener, wanted.at[i]);
  }
  if (has_work) {
    map_end(map_begin(flattener), end, wanted);
  }
  Values arrays = values_copy(flattener->arena, wanted);
  for (size_t i = 0; i < wanted.count; i++) {
    arrays.at[i] = ((const Home *)map_get(&flattener->homes, wanted.at[i]))->array;
  }
  return arrays;
}

// Leaves only guards pending, since those can run in every kernel that relies on them.
static void settle_before(Flattener *flattener, const Op *op) {
  for (size_t i = 0; i < flattener->pending.count; i++) {
    if (!op_is_guard(flattener->pending.at[i])) {
      flush(flattener, casting_of(flattener->plan, op)->position - 1, NO_VALUES);
    }
  }
}

// The serial ops up to the next kernel cannot join a ragged op's if they need all of its elements,
// or if they might go astray on what stands in for one that has failed.
static bool may_have_epilogue(const Flattener *flattener, Op *ragged) {
  if (values_contain_array(ragged->results)) {
    return false;
  }
  bool may_fail = false;
  for (size_t i = 0; i < ragged->regions.count; i++) {
    may_fail = may_fail || region_can_fail(ragged->regions.at[i]);
  }
  for (Op *op = ragged->next; op && part_of(flattener, op) < PART_RAGGED; op = op->next) {
    if (makes_large_arrays(op) || (may_fail && op_holds_trusting_code(op))) {
      return false;
    }
  }
  return true;
}

// The storage waits for the op's guards. Those that are still pending run in the scan that sizes
// it.
static void open_homes(Flattener *flattener, const Op *op, Values arrays) {
  Builder *builder = flattener->builder;
  Values outer = builder->guards;
  Values guards = rewritten_guards(&flattener->emitted, op->guards);
  for (size_t i = 0; i < guards.count; i++) {
    rely_on(builder,
            varies(flattener->plan, guards.at[i]) ? NO_VALUES : values_slice(guards, i, 1));
  }
  for (size_t i = 0; i < arrays.count; i++) {
    set_home(flattener, arrays.at[i], open_storage(flattener, arrays.at[i]));
  }
  builder->guards = outer;
}

static void close_homes(Flattener *flattener, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    Home *home = map_get(&flattener->homes, arrays.at[i]);
    home->array = emit_close(flattener->builder, home->array).at[0];
  }
}

// Pending guards run on their own, since the new nest may have no points.
static void emit_nest(Flattener *flattener, const Op *op) {
  Builder *builder = flattener->builder;
  flush(flattener, casting_of(flattener->plan, op)->position - 1, NO_VALUES);
  open_homes(flattener, op, op->results);
  Values space = values_concat(flattener->arena, VALUES(flattener->count), op_inputs(op));
  Op *nest = segop_begin_like(builder, op, space, NO_VALUES);
  Values indices = values_drop(builder->region->parameters, 1);
  emit_point(stage_begin(flattener), op, indices);
  body_end(builder, NO_VALUES);
  flatten_segmap(flattener->plan->pass, builder, nest);
  close_homes(flattener, op->results);
}

// Returns the op that comes next.
static Op *emit_ragged_stage(Flattener *flattener, Op *op) {
  settle_before(flattener, op);
  Values arrays = values_drop(op->results, reduction_count(op));
  open_homes(flattener, op, arrays);
  Stage *stage = map_begin(flattener);
  emit_ragged(stage, op);

  bool has_epilogue = may_have_epilogue(flattener, op);
  size_t end = casting_of(flattener->plan, op)->position;
  Op *next = op->next;
  flattener->pending = (Ops){0};
  for (; has_epilogue && next && part_of(flattener, next) < PART_RAGGED; next = next->next) {
    end = casting_of(flattener->plan, next)->position;
    if (part_of(flattener, next) == PART_SERIAL) {
      VECTOR_PUSH(flattener->arena, &flattener->pending, next);
    }
  }
  run_serially(stage, flattener->pending);
  VECTOR_PUSH(flattener->arena, &flattener->pending, op);
  bool is_last = has_epilogue && !next;
  map_end(stage, is_last ? end + 1 : end, is_last ? op->parent->yields : NO_VALUES);
  close_homes(flattener, arrays);
  return next;
}

static Values emit_region(Flattener *flattener, const Region *region);

static void set_homes(Flattener *flattener, Values old, Values arrays) {
  for (size_t i = 0; i < old.count; i++) {
    set_home(flattener, old.at[i], (Home){arrays.at[i], NULL});
  }
}

// What is stored inside the loop, even of values from outside it, is not there afterwards.
static void emit_loop(Flattener *flattener, const Op *loop) {
  Builder *builder = flattener->builder;
  const Region *body = loop_body(loop);
  Values inits =
      flush(flattener, casting_of(flattener->plan, loop)->position - 1, loop_inits(loop));
  size_t layout_count = flattener->layouts.count;
  Values unstored = NO_VALUES;
  for (size_t i = 0; i < body->yields.count; i++) {
    if (!map_get(&flattener->homes, body->yields.at[i])) {
      VECTOR_PUSH(flattener->arena, &unstored, body->yields.at[i]);
    }
  }
  for_begin(builder, loop->operands.at[0], inits)->guards =
      rewritten_guards(&flattener->emitted, loop->guards);
  map_put(&flattener->counters, body->parameters.at[0], builder->region->parameters.at[0]);
  set_homes(flattener, loop_carried(body), loop_carried(builder->region));
  set_homes(flattener, loop->results, body_end(builder, emit_region(flattener, body)));
  flattener->layouts.count = layout_count;
  for (size_t i = 0; i < unstored.count; i++) {
    map_put(&flattener->homes, unstored.at[i], NULL);
  }
}

static Op *emit_op(Flattener *flattener, Op *op) {
  const Op *previous = builder_previous(flattener->builder);
  switch (part_of(flattener, op)) {
  case PART_SERIAL:
    VECTOR_PUSH(flattener->arena, &flattener->pending, op);
    return op->next;
  case PART_REPEATED:
    return op->next;
  case PART_RAGGED:
    return emit_ragged_stage(flattener, op);
  case PART_NEST:
    emit_nest(flattener, op);
    break;
  case PART_LOOP:
    emit_loop(flattener, op);
    break;
  case PART_OPEN:
    share_accumulator(flattener, op);
    break;
  case PART_CLOSE:
    settle_before(flattener, op);
    close_accumulator(flattener, op);
    break;
  }
  rewrite_bind_emitted(&flattener->emitted, op, previous);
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
  return flush(flattener, SIZE_MAX, region->yields);
}

static Flattener flattener_new(Builder *builder, const Flattening *plan) {
  return (Flattener){.plan = plan,
                     .arena = plan->arena,
                     .builder = builder,
                     .count = plan->root->operands.at[0],
                     .emitted = rewriter_new(builder, plan->arena, NULL, NULL),
                     .homes.arena = plan->arena,
                     .counters.arena = plan->arena};
}

Values emit_flattened(Builder *builder, const Flattening *plan) {
  Flattener flattener = flattener_new(builder, plan);
  return emit_region(&flattener, plan->root->regions.at[0]);
}

Value *emit_longest(Builder *builder, const Flattening *plan, Value *stride) {
  Flattener flattener = flattener_new(builder, plan);
  Map early = {.arena = plan->arena};
  Op *op = plan->root->regions.at[0]->first;
  for (; op_is_guard(op) || casting_of(plan, op)->chain > 0; op = op->next) {
    set_add(&early, op);
    if (part_of(&flattener, op) != PART_REPEATED) {
      VECTOR_PUSH(plan->arena, &flattener.pending, op);
    }
  }
  for (size_t i = 0; i < plan->ragged.count; i++) {
    Values space = op_inputs(plan->ragged.at[i]);
    for (size_t axis = 0; axis < space.count; axis++) {
      const Value *size = space.at[axis];
      if (varies(plan, size) && !(size->op && set_has(&early, size->op))) {
        return NULL;
      }
    }
  }

  Value *longest = literal_i64(builder, 0);
  Value *count = emit_binary(builder, OP_DIV, flattener.count, stride);
  Op *reduction = combining_begin(builder, OP_SEGREDUCE, VALUES(count), VALUES(longest));
  Stage *stage =
      stage_begin_at(&flattener, emit_mul(builder, builder->region->parameters.at[0], stride));
  for (size_t i = 0; i < plan->ragged.count; i++) {
    Value *size = emit_product(builder, stage_values(stage, op_inputs(plan->ragged.at[i])));
    longest = emit_binary(builder, OP_MAX, longest, size);
  }
  combining_add_operator(builder, VALUES(longest), OP_MAX);
  return op_end(builder, reduction).at[0];
}
