// Expands the values of a nest: stores each for all points, as the rows of one array, and reads it
// again in later kernels. No kernel is spent on a value that some array already holds in that form.
#include "ir/guards.h"
#include "ir/modest.h"
#include "passes/extract/nest.h"

enum {
  // From this size on, the checks that may bound it run before anything is allocated by it.
  MIN_SUSPECT_SIZE = 1 << 24
};

static const NestPlace *place_of(const MapNest *nest, const Value *old) {
  return map_get(nest->places, old);
}

static void place(const MapNest *nest, const Value *old, Value *array, size_t depth) {
  NestPlace *place = ARENA_NEW(nest->pass->scratch, NestPlace);
  *place = (NestPlace){array, depth};
  map_put(nest->places, old, place);
}

void place_indices(const MapNest *nest, Values old) {
  for (size_t i = 0; i < old.count; i++) {
    place(nest, old.at[i], NULL, nest->sizes.count - old.count + i);
  }
}

void place_values(const MapNest *nest, Values old, Values arrays) {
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

// A contribution to an expanded accumulator starts with the nest's indices. If the accumulator's
// operator is tagged, it also ends with a set flag.
static bool widen_contribution(Rewriter *rewriter, Op *op) {
  const NestPoint *point = rewriter->state;
  Builder *builder = rewriter->builder;
  const NestPlace *wider =
      op->code == OP_CONTRIBUTE ? place_of(point->state, op->operands.at[0]) : NULL;
  if (!wider) {
    return false;
  }
  Arena *arena = rewriter->values.arena;
  Values position = values_concat(arena, values_slice(point->indices, 0, wider->depth),
                                  rewritten_all(rewriter, op_group(op, LABEL_AT)));
  Values values = rewritten_all(rewriter, op_group(op, LABEL_VALUES));
  if (op_inputs(wider->array->op).count > values.count) {
    VECTOR_PUSH(arena, &values, literal_bool(builder, true));
  }
  emit_contribute(builder, wider->array, position, values);
  return true;
}

static Value *read_place(NestPoint *point, Value *old) {
  const MapNest *nest = point->state;
  const NestPlace *found = place_of(nest, old);
  if (!found) {
    return NULL;
  }
  if (!found->array) {
    Value *index = point->indices.at[found->depth];
    index->name = index->name ? index->name : old->name;
    return index;
  }
  if (old->type.scalar == SCALAR_ACC) {
    return found->array;
  }
  return emit_row(nest->builder, found->array, values_slice(point->indices, 0, found->depth));
}

NestPoint *point_at(const MapNest *nest, Values indices) {
  return point_new((NestPoint){nest->plan, nest->host, indices, read_place, .state = (void *)nest},
                   widen_contribution);
}

NestPoint *point_begin(const MapNest *nest, Values inner_sizes) {
  segmap_begin(nest->builder, values_concat(nest->pass->scratch, nest->sizes, inner_sizes));
  return point_at(nest, nest->builder->region->parameters);
}

Values point_inner_indices(const NestPoint *point) {
  const MapNest *nest = point->state;
  return values_drop(point->indices, nest->sizes.count);
}

// Whether the view is the row of a whole array at the next indices of the nest. If so, adds those.
static bool descend_to_row(const MapNest *nest, const Op *view, NestPlace *whole) {
  Window window = op_window(view);
  if (window.shape.count > window.start.count) {
    return false;
  }
  size_t fixed = window.start.count - window.shape.count;
  Values sizes = values_drop(whole->array->type.sizes, whole->depth);
  for (size_t axis = 0; axis < fixed; axis++) {
    const NestPlace *index = place_of(nest, window.start.at[axis]);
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
static void view_all_rows(const MapNest *nest, const Op *view, NestPlace *whole) {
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

bool find_whole(const MapNest *nest, Value *old, NestPlace *whole) {
  const NestPlace *found = place_of(nest, old);
  if (found) {
    *whole = *found;
    return found->array != NULL;
  }
  const Op *op = old->op;
  if (!has_role(nest->plan, op, ROLE_REPEATED)) {
    *whole = (NestPlace){rewritten(nest->host, old), 0};
    return value_is_array(old) && !has_role(nest->plan, op, ROLE_SEQUENTIAL);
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

Value *emit_gather(const MapNest *nest, Value *old) {
  NestPoint *point = point_begin(nest, rewritten_all(nest->host, old->type.sizes));
  Value *row = point_value(point, old);
  Value *element = emit_row(nest->builder, row, point_inner_indices(point));
  return body_end(nest->builder, VALUES(element)).at[0];
}

// Whether the batch can fail, and could run twice with no other effect.
static bool is_worth_a_dry_run(const MapNest *nest) {
  bool can_fail = false;
  for (size_t i = 0; i < nest->batch.count; i++) {
    Values used = op_plan(nest->plan, nest->batch.at[i])->free;
    for (size_t k = 0; k < used.count; k++) {
      const Op *open = value_defined_by(used.at[k], OP_OPEN);
      if (open && !has_role(nest->plan, open, ROLE_SEQUENTIAL)) {
        return false;
      }
    }
    can_fail = can_fail || op_can_fail(nest->batch.at[i]);
  }
  return can_fail;
}

// A kernel's results are allocated before it runs, and so before the checks that may bound their
// sizes. Where one of those is huge, the batch first runs for its checks alone.
static void check_before_allocating(const MapNest *nest, Values values) {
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
    point_run(point_begin(nest, NO_VALUES), nest->batch);
    body_end(builder, NO_VALUES);
    if_end_void(builder, branch);
    rely_on(builder, VALUES(op_token(branch)));
  }
}

// Emits the batch as one kernel, which gives arrays of the values.
static Values emit_batch(MapNest *nest, Values values) {
  if (nest->batch.count == 0 && values.count == 0) {
    return NO_VALUES;
  }
  Values outer_guards = nest->builder->guards;
  check_before_allocating(nest, values);
  NestPoint *point = point_begin(nest, NO_VALUES);
  nest->builder->guards = outer_guards;
  point_run(point, nest->batch);
  nest->batch.count = 0;
  return point_end(point, values);
}

// Each value is an array that exists already, or a result of the batch's kernel, or is gathered.
Values expand_values(MapNest *nest, Values old) {
  Arena *arena = nest->pass->scratch;
  const OpPlan *first = nest->batch.count > 0 ? op_plan(nest->plan, nest->batch.at[0]) : NULL;
  size_t batch = first ? first->batch : 0;
  Values stored =
      first ? results_needed_after(nest->plan, nest->batch, first->next_cut - 1) : NO_VALUES;
  Values yielded = values_copy(arena, stored);
  Values arrays = values_repeat(arena, NULL, old.count);
  for (size_t i = 0; i < old.count; i++) {
    NestPlace whole = {0};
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
