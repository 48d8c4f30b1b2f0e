// Brings the values of an old nest into new kernels, and stores them for later ones.
#include "ir/guards.h"
#include "ir/modest.h"
#include "ir/walk.h"
#include "passes/extract/nest.h"

enum {
  // Beside rows of this many elements, running their checks twice costs nothing.
  MIN_SUSPECT_SIZE = 1 << 24
};

static const Place *place_of(const Nest *nest, const Value *old) {
  return map_get(nest->places, old);
}

static void place(const Nest *nest, const Value *old, Value *array, size_t depth) {
  Place *place = ARENA_NEW(nest->pass->scratch, Place);
  *place = (Place){array, depth};
  map_put(nest->places, old, place);
}

void place_indices(const Nest *nest, Values old) {
  for (size_t i = 0; i < old.count; i++) {
    place(nest, old.at[i], NULL, nest->sizes.count - old.count + i);
  }
}

void place_values(const Nest *nest, Values old, Values arrays) {
  size_t depth = nest->sizes.count;
  for (size_t i = 0; i < old.count; i++) {
    Value *value = old.at[i];
    arrays.at[i]->name = arrays.at[i]->name ? arrays.at[i]->name : value->name;
    if (depth == 0 || is_invariant(nest->plan, value)) {
      rewrite_bind(nest->host, value, arrays.at[i]);
      continue;
    }
    place(nest, value, arrays.at[i], depth);
    for (size_t axis = 0; axis < value_rank(value); axis++) {
      if (value_owns_size(value, axis)) {
        rewrite_bind(nest->host, value_size(value, axis), value_size(arrays.at[i], depth + axis));
      }
    }
  }
}

// An accumulator that has gained the nest's axes takes the nest's indices first. One that has
// gained a last destination, for flags, takes a set flag too.
static bool widen_contribution(Rewriter *rewriter, Op *op) {
  const Kernel *kernel = rewriter->state;
  Builder *builder = rewriter->builder;
  const Place *wider =
      op->code == OP_CONTRIBUTE ? place_of(kernel->nest, op->operands.at[0]) : NULL;
  if (!wider) {
    return false;
  }
  Arena *arena = rewriter->values.arena;
  Values position = values_concat(arena, values_slice(kernel->indices, 0, wider->depth),
                                  rewritten_all(rewriter, op_group(op, LABEL_AT)));
  Values values = rewritten_all(rewriter, op_group(op, LABEL_VALUES));
  if (op_inputs(wider->array->op).count > values.count) {
    VECTOR_PUSH(arena, &values, literal_bool(builder, true));
  }
  emit_contribute(builder, wider->array, position, values);
  return true;
}

Kernel *kernel_at(const Nest *nest, Values indices) {
  Kernel *kernel = ARENA_NEW(nest->pass->scratch, Kernel);
  *kernel = (Kernel){nest, indices,
                     rewriter_new(nest->builder, nest->pass->scratch, widen_contribution, kernel)};
  kernel->rewriter.outer = nest->host;
  return kernel;
}

Kernel *kernel_over_nest(const Nest *nest, Values inner_sizes) {
  segmap_begin(nest->builder, values_concat(nest->pass->scratch, nest->sizes, inner_sizes));
  return kernel_at(nest, nest->builder->region->parameters);
}

Values kernel_inner_indices(const Kernel *kernel) {
  return values_drop(kernel->indices, kernel->nest->sizes.count);
}

static const Op *repeated_op(const Nest *nest, const Value *old) {
  const Step *step = old->op ? plan_step(nest->plan, old->op) : NULL;
  return step && step->role == ROLE_REPEATED ? old->op : NULL;
}

Value *kernel_value(Kernel *kernel, Value *old) {
  const Nest *nest = kernel->nest;
  Value *value = map_get(&kernel->rewriter.values, old);
  if (value || value_is_token(old)) {
    return value ? value : old;
  }
  if (repeated_op(nest, old)) {
    kernel_values(kernel, old->op->operands);
    rewrite_op(&kernel->rewriter, old->op);
    return rewritten(&kernel->rewriter, old);
  }
  const Place *found = place_of(nest, old);
  if (!found) {
    value = rewritten(nest->host, old);
  } else if (!found->array) {
    value = kernel->indices.at[found->depth];
    value->name = value->name ? value->name : old->name;
  } else if (old->type.scalar == SCALAR_ACC) {
    value = found->array;
  } else {
    value = emit_row(nest->builder, found->array, values_slice(kernel->indices, 0, found->depth));
  }
  rewrite_bind(&kernel->rewriter, old, value);
  return value;
}

Values kernel_values(Kernel *kernel, Values old) {
  Values values = values_copy(kernel->nest->pass->scratch, old);
  for (size_t i = 0; i < old.count; i++) {
    values.at[i] = kernel_value(kernel, old.at[i]);
  }
  return values;
}

Values kernel_inline(Kernel *kernel, const Region *region, Values arguments) {
  kernel_values(kernel, region_free_values(kernel->nest->pass->scratch, region));
  for (size_t i = 0; i < arguments.count; i++) {
    Value *argument = arguments.at[i];
    argument->name = argument->name ? argument->name : region->parameters.at[i]->name;
  }
  return inline_region(&kernel->rewriter, region, arguments);
}

// Whether the view is the row of a whole array at the next indices of the nest. If so, adds those.
static bool descend_to_row(const Nest *nest, const Op *view, Place *whole) {
  Window window = op_window(view);
  if (window.shape.count > window.start.count) {
    return false;
  }
  size_t fixed = window.start.count - window.shape.count;
  Values sizes = values_drop(whole->array->type.sizes, whole->depth);
  for (size_t axis = 0; axis < fixed; axis++) {
    const Place *index = place_of(nest, window.start.at[axis]);
    if (!index || index->array || index->depth != whole->depth + axis ||
        nest->sizes.at[index->depth] != sizes.at[axis]) {
      return false;
    }
  }
  for (size_t k = 0; k < window.shape.count; k++) {
    if (!value_is_integer(window.start.at[fixed + k], 0) ||
        !value_is_integer(window.step.at[k], 1) ||
        !value_is_integer(window.axes.at[k], (int64_t)(fixed + k)) ||
        rewritten(nest->host, window.shape.at[k]) != sizes.at[fixed + k]) {
      return false;
    }
  }
  whole->depth += fixed;
  return true;
}

// A window that is the same for every row is a window onto the whole array.
static void view_all_rows(const Nest *nest, const Op *view, Place *whole) {
  Arena *arena = nest->pass->scratch;
  Window rows = op_window(view);
  Window window = window_of_row(nest->builder, whole->array, NO_VALUES);
  size_t depth = whole->depth;
  window.start = values_concat(arena, values_slice(window.start, 0, depth),
                               rewritten_all(nest->host, rows.start));
  window.shape = values_concat(arena, values_slice(window.shape, 0, depth),
                               rewritten_all(nest->host, rows.shape));
  window.step = values_concat(arena, values_slice(window.step, 0, depth),
                              rewritten_all(nest->host, rows.step));
  window.axes = values_slice(window.axes, 0, depth);
  for (size_t k = 0; k < rows.axes.count; k++) {
    int64_t axis = (int64_t)depth + value_integer(rows.axes.at[k]);
    VECTOR_PUSH(arena, &window.axes, literal_i64(nest->builder, axis));
  }
  Builder outer = *nest->builder;
  rewrite_stand_in_for(nest->host, view);
  whole->array = emit_view(nest->builder, whole->array, window);
  *nest->builder = outer;
}

bool find_whole(const Nest *nest, Value *old, Place *whole) {
  const Place *found = place_of(nest, old);
  if (found) {
    *whole = *found;
    return found->array != NULL;
  }
  const Op *op = repeated_op(nest, old);
  if (!op) {
    const Step *step = old->op ? plan_step(nest->plan, old->op) : NULL;
    *whole = (Place){rewritten(nest->host, old), 0};
    return value_is_array(old) && (!step || step->role != ROLE_SERIAL);
  }
  if (op->code != OP_VIEW || !find_whole(nest, op->operands.at[0], whole)) {
    return false;
  }
  if (descend_to_row(nest, op, whole)) {
    return true;
  }
  if (whole->depth == 0 || !are_on_host(nest->plan, values_drop(op->operands, 1)) ||
      !are_on_host(nest->plan, op->guards)) {
    return false;
  }
  view_all_rows(nest, op, whole);
  return true;
}

Value *emit_gather(const Nest *nest, Value *old) {
  Kernel *kernel = kernel_over_nest(nest, rewritten_all(nest->host, old->type.sizes));
  Value *row = kernel_value(kernel, old);
  Value *element = emit_row(nest->builder, row, kernel_inner_indices(kernel));
  return body_end(nest->builder, VALUES(element)).at[0];
}

static Values stored_results(const Nest *nest) {
  Values stored = NO_VALUES;
  for (size_t i = 0; i < nest->batch.count; i++) {
    Values results = with_owned_sizes(nest->pass->scratch, nest->batch.at[i]->results);
    for (size_t k = 0; k < results.count; k++) {
      if (set_has(&nest->plan->stored, results.at[k])) {
        VECTOR_PUSH(nest->pass->scratch, &stored, results.at[k]);
      }
    }
  }
  return stored;
}

static void run_batch(Kernel *kernel) {
  const Nest *nest = kernel->nest;
  for (size_t i = 0; i < nest->batch.count; i++) {
    kernel_values(kernel, plan_step(nest->plan, nest->batch.at[i])->free);
    rewrite_op(&kernel->rewriter, nest->batch.at[i]);
  }
}

// Whether the batch can fail, and could run twice with no other effect.
static bool is_worth_a_dry_run(const Nest *nest) {
  bool can_fail = false;
  for (size_t i = 0; i < nest->batch.count; i++) {
    Values used = plan_step(nest->plan, nest->batch.at[i])->free;
    for (size_t k = 0; k < used.count; k++) {
      const Op *open = value_defined_by(used.at[k], OP_OPEN);
      const Step *step = open ? plan_step(nest->plan, open) : NULL;
      if (open && (!step || step->role != ROLE_SERIAL)) {
        return false;
      }
    }
    can_fail = can_fail || op_can_fail(nest->batch.at[i]);
  }
  return can_fail;
}

// A kernel's results are allocated before it runs, and so before the checks that may bound their
// sizes. Where one of those is huge, the batch first runs for its checks alone.
static void check_before_allocating(const Nest *nest, Values values) {
  Builder *builder = nest->builder;
  if (!is_worth_a_dry_run(nest)) {
    return;
  }
  Value *is_suspect = literal_bool(builder, false);
  for (size_t i = 0; i < values.count; i++) {
    Values sizes = rewritten_all(nest->host, values.at[i]->type.sizes);
    for (size_t axis = 0; axis < sizes.count; axis++) {
      if (!count_is_modest(sizes.at[axis])) {
        is_suspect = emit_or(builder, is_suspect,
                             emit_immediate(builder, OP_GE, sizes.at[axis], MIN_SUSPECT_SIZE));
      }
    }
  }
  if (!value_is_integer(is_suspect, false)) {
    Op *branch = if_begin(builder, is_suspect);
    run_batch(kernel_over_nest(nest, NO_VALUES));
    body_end(builder, NO_VALUES);
    if_end_void(builder, branch);
    rely_on(builder, VALUES(op_token(branch)));
  }
}

// Emits the batch as one kernel, which gives arrays of the values.
static Values emit_batch(Nest *nest, Values values) {
  if (nest->batch.count == 0 && values.count == 0) {
    return NO_VALUES;
  }
  Values outer_guards = nest->builder->guards;
  check_before_allocating(nest, values);
  const Op *previous = builder_previous(nest->builder);
  Kernel *kernel = kernel_over_nest(nest, NO_VALUES);
  nest->builder->guards = outer_guards;
  run_batch(kernel);
  Values arrays = body_end(nest->builder, kernel_values(kernel, values));
  for (size_t i = 0; i < nest->batch.count; i++) {
    rewrite_bind_emitted(nest->host, nest->batch.at[i], previous);
  }
  nest->batch.count = 0;
  return arrays;
}

Values expand_values(Nest *nest, Values old) {
  Arena *arena = nest->pass->scratch;
  size_t batch = nest->batch.count > 0 ? plan_step(nest->plan, nest->batch.at[0])->batch : 0;
  Values stored = stored_results(nest);
  Values yielded = values_copy(arena, stored);
  Values arrays = values_repeat(arena, NULL, old.count);
  for (size_t i = 0; i < old.count; i++) {
    Place whole = {0};
    if (find_whole(nest, old.at[i], &whole) && whole.depth == nest->sizes.count) {
      arrays.at[i] = whole.array;
    } else if (!is_gathered(nest->plan, old.at[i], batch) && !values_contain(yielded, old.at[i])) {
      VECTOR_PUSH(arena, &yielded, old.at[i]);
    }
  }
  Values results = emit_batch(nest, yielded);
  place_values(nest, stored, values_slice(results, 0, stored.count));
  Map made = {.arena = arena};
  for (size_t i = 0; i < yielded.count; i++) {
    map_put(&made, yielded.at[i], results.at[i]);
  }
  for (size_t i = 0; i < old.count; i++) {
    arrays.at[i] = arrays.at[i] ? arrays.at[i] : map_get(&made, old.at[i]);
    arrays.at[i] = arrays.at[i] ? arrays.at[i] : emit_gather(nest, old.at[i]);
  }
  return arrays;
}
