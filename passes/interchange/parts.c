// Every result starts as a part of its own, with the two operands at its position. An op merges the
// parts of all that it uses, its guards included, so an assert or a check goes with what it tests.
// Fusion leaves unrelated code side by side in one map, so maps and branches are looked into.
#include "passes/interchange/parts.h"

#include "ir/guards.h"
#include "ir/walk.h"

static OperatorPart *resolved(OperatorPart *part) {
  while (part && part->merged_into) {
    part = part->merged_into;
  }
  return part;
}

// Either may be null.
static OperatorPart *merge(OperatorPart *first, OperatorPart *second) {
  first = resolved(first);
  second = resolved(second);
  if (first && second && first != second) {
    second->merged_into = first;
  }
  return first ? first : second;
}

static OperatorPart *owner_of(const OperatorParts *parts, const void *value_or_op) {
  return resolved(map_get(&parts->owners, value_or_op));
}

static OperatorPart *merge_owners(const OperatorParts *parts, Values values) {
  OperatorPart *part = NULL;
  for (size_t i = 0; i < values.count; i++) {
    part = merge(part, owner_of(parts, value_binder(values.at[i])));
  }
  return part;
}

static void assign_values(OperatorParts *parts, Values values, OperatorPart *part) {
  for (size_t i = 0; i < values.count; i++) {
    map_put(&parts->owners, values.at[i], part);
  }
}

// Whether each result depends only on what the regions yield at its position. A token stands for
// all that is inside the op.
static bool can_be_shared(const OperatorParts *parts, const Op *op) {
  return (op->code == OP_SEGMAP || op->code == OP_IF) && !op->token &&
         !merge_owners(parts, op->operands) && !merge_owners(parts, op->guards);
}

static void assign_ops(OperatorParts *parts, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (!can_be_shared(parts, op)) {
      OperatorPart *part = merge_owners(parts, op_free_values(parts->owners.arena, op));
      map_put(&parts->owners, op, part);
      assign_values(parts, op->results, part);
      assign_values(parts, op->token ? VALUES(op->token) : NO_VALUES, part);
      continue;
    }
    set_add(&parts->shared_ops, op);
    for (size_t i = 0; i < op->regions.count; i++) {
      assign_ops(parts, op->regions.at[i]);
      for (size_t k = 0; k < op->results.count; k++) {
        Values both = VALUES(op->results.at[k], op->regions.at[i]->yields.at[k]);
        map_put(&parts->owners, op->results.at[k], merge_owners(parts, both));
      }
    }
  }
}

// Scalars share one kernel at no cost, and it then reads its inputs once.
static void merge_scalar_parts(OperatorParts *parts) {
  Values results = parts->combine->yields;
  Map has_arrays = {.arena = parts->owners.arena};
  for (size_t i = 0; i < results.count; i++) {
    if (value_is_array(results.at[i])) {
      set_add(&has_arrays, resolved(&parts->of_result[i]));
    }
  }
  OperatorPart *scalars = NULL;
  for (size_t i = 0; i < results.count; i++) {
    if (!set_has(&has_arrays, resolved(&parts->of_result[i]))) {
      scalars = merge(scalars, &parts->of_result[i]);
    }
  }
}

OperatorParts *find_parts(Arena *arena, const Region *combine) {
  size_t count = combine->yields.count;
  OperatorParts *parts = ARENA_NEW(arena, OperatorParts);
  *parts = (OperatorParts){combine, .owners.arena = arena, .shared_ops.arena = arena,
                           .of_result = ARENA_ARRAY(arena, OperatorPart, count)};
  Values operands = values_drop(combine->parameters, combine->parameters.count - (2 * count));
  for (size_t i = 0; i < count; i++) {
    assign_values(parts, VALUES(operands.at[i], operands.at[count + i]), &parts->of_result[i]);
  }
  assign_ops(parts, combine);
  // A contribution would be made once for each part that has it.
  bool is_one_piece = region_contains(combine, OP_CONTRIBUTE);
  for (size_t i = 0; i < count; i++) {
    merge(&parts->of_result[i], owner_of(parts, combine->yields.at[i]));
    merge(&parts->of_result[i], is_one_piece ? &parts->of_result[0] : NULL);
  }
  merge_scalar_parts(parts);
  Map seen = {.arena = arena};
  for (size_t i = 0; i < count; i++) {
    if (set_add(&seen, resolved(&parts->of_result[i]))) {
      VECTOR_PUSH(arena, &parts->parts, resolved(&parts->of_result[i]));
    }
  }
  return parts;
}

Values values_of_part(const OperatorParts *parts, const OperatorPart *part, Values values) {
  Values own = NO_VALUES;
  for (size_t i = 0; i < parts->combine->yields.count; i++) {
    if (resolved(&parts->of_result[i]) == part) {
      VECTOR_PUSH(parts->owners.arena, &own, values.at[i]);
    }
  }
  return own;
}

void place_part(const OperatorParts *parts, const OperatorPart *part, Values own, Values values) {
  for (size_t i = 0; i < parts->combine->yields.count; i++) {
    if (resolved(&parts->of_result[i]) == part) {
      values.at[i] = values_take(&own, 1).at[0];
    }
  }
}

// Copying one part's code. Code that belongs to no part goes into all of them.

typedef struct {
  const OperatorParts *parts;
  const OperatorPart *part;
} PartSlice;

static bool is_foreign(const PartSlice *slice, const void *value_or_op) {
  const OperatorPart *owner = owner_of(slice->parts, value_or_op);
  return owner && owner != slice->part;
}

// Of one value for each result of a shared op, those that the part may need.
static Values without_foreign(const PartSlice *slice, const Op *op, Values values) {
  Values kept = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    if (!is_foreign(slice, op->results.at[i])) {
      VECTOR_PUSH(slice->parts->owners.arena, &kept, values.at[i]);
    }
  }
  return kept;
}

static bool is_own_op(Op *op, void *state) {
  const PartSlice *slice = state;
  return owner_of(slice->parts, op) == slice->part;
}

static bool slice_op(Rewriter *rewriter, Op *op) {
  PartSlice *slice = rewriter->state;
  if (!set_has(&slice->parts->shared_ops, op)) {
    return is_foreign(slice, op);
  }
  Values results = without_foreign(slice, op, op->results);
  if (results.count == 0 && op->results.count > 0 && !walk_op(op, is_own_op, slice)) {
    return true;
  }
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    clone_region_begin(rewriter, clone, op->regions.at[i]);
    Values yields = rewrite_ops(rewriter, op->regions.at[i]);
    region_end(rewriter->builder, without_foreign(slice, op, yields));
  }
  rewrite_bind_all(rewriter, results, op_end(rewriter->builder, clone));
  return true;
}

void add_operator_of_part(Rewriter *rewriter, Op *op, const OperatorParts *parts,
                          const OperatorPart *part) {
  Arena *arena = parts->owners.arena;
  size_t count = parts->combine->yields.count;
  Values right = parts->combine->parameters;
  Values own = values_copy(arena, values_take(&right, right.count - (2 * count)));
  values_append(arena, &own, values_of_part(parts, part, values_take(&right, count)));
  values_append(arena, &own, values_of_part(parts, part, right));
  rewrite_bind_all(rewriter, own, region_begin(rewriter->builder, op));

  RewriteHook hook = rewriter->hook;
  void *state = rewriter->state;
  rewriter->hook = slice_op;
  rewriter->state = &(PartSlice){parts, part};
  Values yields = rewrite_ops(rewriter, parts->combine);
  rewriter->hook = hook;
  rewriter->state = state;
  region_end(rewriter->builder, values_of_part(parts, part, yields));
}
