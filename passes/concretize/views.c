// Reshapes, expands and broadcasts whose structure the key gives. It also shows that they cannot
// fail, so what replaces them is unchecked.
#include "passes/concretize/variant.h"

typedef struct {
  Variant *variant;
  const Op *op;
  Value *array;
  const uint8_t *before; // The key's byte for each axis.
  const uint8_t *after;
  Values requested;
  uint8_t cut;
} Reshaping;

static Values sizes_in_run(Arena *scratch, Values sizes, const uint8_t *runs, uint8_t run) {
  Values members = NO_VALUES;
  for (size_t axis = 0; axis < sizes.count; axis++) {
    if (runs[axis] == run) {
      VECTOR_PUSH(scratch, &members, sizes.at[axis]);
    }
  }
  return members;
}

// A size in this form is never taken for the -1 that is inferred.
static Value *clamped(Builder *builder, Value *size) {
  return emit_immediate(builder, OP_MAX, size, 0);
}

// The size of a longer axis of the result. The key does not say which size is -1, if any, but one
// that is can be inferred from its own run alone.
static Value *size_in_run(const Reshaping *reshaping, size_t axis) {
  Builder *builder = reshaping->variant->builder;
  Arena *scratch = reshaping->variant->scratch;
  uint8_t run = reshaping->after[axis];
  Values sources = sizes_in_run(scratch, reshaping->array->type.sizes, reshaping->before, run);
  Values parts = sizes_in_run(scratch, reshaping->requested, reshaping->after, run);
  Value *count = emit_product(builder, sources);
  if (parts.count == 1) {
    return sources.count == 1 ? count : clamped(builder, count);
  }
  for (size_t i = 0; i < parts.count; i++) {
    parts.at[i] = emit_immediate(builder, OP_MAX, parts.at[i], 1);
  }
  Value *inferred = emit_binary(builder, OP_DIV, count, emit_product(builder, parts));
  Value *requested = reshaping->requested.at[axis];
  Value *is_inferred = emit_immediate(builder, OP_LT, requested, 0);
  return clamped(builder, emit_select(builder, is_inferred, inferred, requested));
}

static Values reshaped_shape(const Reshaping *reshaping) {
  Builder *builder = reshaping->variant->builder;
  Values shape = values_copy(reshaping->variant->scratch, reshaping->requested);
  for (size_t axis = 0; axis < shape.count; axis++) {
    uint8_t extent = reshaping->after[axis];
    bool may_be_inferred = value_owns_size(reshaping->op->results.at[0], axis);
    if (extent < EXTENT_LONGER) {
      shape.at[axis] = literal_i64(builder, extent == EXTENT_UNIT);
    } else if (may_be_inferred && reshaping->before[0] != EXTENT_EMPTY) {
      shape.at[axis] = size_in_run(reshaping, axis);
    }
  }
  return shape;
}

static bool changes_nothing(const Reshaping *reshaping) {
  bool is_same = value_rank(reshaping->array) == reshaping->requested.count;
  for (size_t axis = 0; axis < reshaping->requested.count && is_same; axis++) {
    uint8_t extent = reshaping->after[axis];
    Values run =
        sizes_in_run(reshaping->variant->scratch, reshaping->requested, reshaping->after, extent);
    is_same = reshaping->before[axis] == extent && (extent == EXTENT_UNIT || run.count == 1);
  }
  return is_same;
}

static bool merges_axes(const Reshaping *reshaping) {
  uint8_t last_run = EXTENT_UNIT;
  for (size_t axis = 0; axis < value_rank(reshaping->array); axis++) {
    uint8_t extent = reshaping->before[axis];
    if (extent != EXTENT_UNIT && extent == last_run) {
      return true;
    }
    last_run = extent == EXTENT_UNIT ? last_run : extent;
  }
  return false;
}

// Reshaping a dense array costs nothing, but one that is strided would be copied first.
static bool may_be_strided(const Variant *variant, const Value *old) {
  if (old->kind == VALUE_PARAMETER) {
    return old->region == variant->entry->body &&
           argument_layout(variant->entry, old) == LAYOUT_STRIDED;
  }
  Opcode code = old->op->code;
  return code == OP_TRANSPOSE || code == OP_VIEW || code == OP_EXPAND || code == OP_BROADCAST;
}

// A reshape that only splits axes, as a view. The parts of an axis all move along it, each by the
// product of the sizes of the parts after it.
static Value *emit_split(const Reshaping *reshaping, Values shape) {
  Builder *builder = reshaping->variant->builder;
  Arena *scratch = reshaping->variant->scratch;
  Value *zero = literal_i64(builder, 0);
  Window window = {values_repeat(scratch, zero, value_rank(reshaping->array)), shape,
                   values_repeat(scratch, zero, shape.count),
                   values_repeat(scratch, zero, shape.count)};
  for (size_t axis = 0; axis < shape.count; axis++) {
    uint8_t run = reshaping->after[axis];
    if (run == EXTENT_UNIT) {
      continue;
    }
    size_t source = 0;
    while (reshaping->before[source] != run) {
      source++;
    }
    Values later =
        sizes_in_run(scratch, values_drop(shape, axis + 1), reshaping->after + axis + 1, run);
    window.axes.at[axis] = literal_i64(builder, (int64_t)source);
    window.step.at[axis] = emit_product(builder, later);
  }
  return emit_view(builder, reshaping->array, window);
}

// Where the result's last axis starts inside an axis of the array, a view cuts that axis in two, so
// that the reshape joins whole axes. From [c][s] to [g][c / g * s], the view is [g][c / g][s].
static Value *emit_cut_and_joined(const Reshaping *reshaping, Values shape, size_t axis) {
  Builder *builder = reshaping->variant->builder;
  Arena *scratch = reshaping->variant->scratch;
  Values sizes = reshaping->array->type.sizes;
  Value *later = emit_product(builder, values_drop(sizes, axis + 1));
  Value **last = &shape.at[shape.count - 1];
  Value *low = clamped(
      builder, emit_binary(builder, OP_DIV, *last, emit_immediate(builder, OP_MAX, later, 1)));
  Value *high = clamped(builder, emit_binary(builder, OP_DIV, sizes.at[axis],
                                             emit_immediate(builder, OP_MAX, low, 1)));
  Window window = {.start = values_repeat(scratch, literal_i64(builder, 0), sizes.count)};
  for (size_t k = 0; k < sizes.count; k++) {
    Value *number = literal_i64(builder, (int64_t)k);
    if (k == axis) {
      VECTOR_PUSH(scratch, &window.shape, high);
      VECTOR_PUSH(scratch, &window.axes, number);
      VECTOR_PUSH(scratch, &window.step, low);
    }
    VECTOR_PUSH(scratch, &window.shape, k == axis ? low : sizes.at[k]);
    VECTOR_PUSH(scratch, &window.axes, number);
    VECTOR_PUSH(scratch, &window.step, literal_i64(builder, 1));
  }
  *last = clamped(builder, emit_mul(builder, low, later));
  Value *view = emit_view(builder, reshaping->array, window);
  return emit_with(builder, OP_RESHAPE, VALUES(view), LABEL_SHAPE, shape);
}

static Value *emit_reshaped(const Reshaping *reshaping, Values shape) {
  Builder *builder = reshaping->variant->builder;
  Value *array = reshaping->array;
  if (reshaping->before[0] == EXTENT_EMPTY) {
    return emit_empty_array(builder, array->type.scalar, shape);
  }
  if (changes_nothing(reshaping)) {
    return emit_known_shape(builder, array, shape);
  }
  if (!merges_axes(reshaping) &&
      may_be_strided(reshaping->variant, reshaping->op->operands.at[0])) {
    return emit_split(reshaping, shape);
  }
  if (reshaping->cut > 0 && value_owns_size(reshaping->op->results.at[0], shape.count - 1)) {
    return emit_cut_and_joined(reshaping, shape, reshaping->cut - 1);
  }
  return emit_with(builder, OP_RESHAPE, VALUES(array), LABEL_SHAPE, shape);
}

bool concretize_reshape(Variant *variant, const Op *op) {
  const Decision *decision = map_get(&variant->analysis->facts.decisions, op);
  if (!decision) {
    return false;
  }
  Rewriter *rewriter = &variant->rewriter;
  const uint8_t *bytes = variant->key + decision->offset;
  Reshaping reshaping = {variant,
                         op,
                         rewritten(rewriter, op->operands.at[0]),
                         bytes,
                         bytes + decision->rank,
                         rewritten_all(rewriter, op_group(op, LABEL_SHAPE)),
                         decision->has_cut ? bytes[decision->exprs.count] : 0};
  variant->builder->attributes.flags |= FLAG_UNCHECKED;
  rewrite_bind(rewriter, op->results.at[0], emit_reshaped(&reshaping, reshaped_shape(&reshaping)));
  return true;
}

// An operand of an expand or a broadcast.
typedef struct {
  Value *value;
  bool moves[MAX_RANK]; // For each axis of the result: whether the operand has it in full.
} Stretched;

static Stretched *stretch_operands(Variant *variant, const Op *op, Decision *const *decisions) {
  Values inputs = op_inputs(op);
  size_t rank = value_rank(op->results.at[0]);
  Stretched *operands = ARENA_ARRAY(variant->scratch, Stretched, inputs.count);
  for (size_t i = 0; i < inputs.count; i++) {
    Value *value = rewritten(&variant->rewriter, inputs.at[i]);
    operands[i].value = value;
    for (size_t axis = 0; axis < value_rank(value); axis++) {
      const Decision *decision = *decisions++;
      bool expands =
          decision ? variant->key[decision->offset] : value_is_integer(value_size(value, axis), 1);
      operands[i].moves[rank - value_rank(value) + axis] = !expands;
    }
  }
  return operands;
}

static Values stretched_shape(Variant *variant, const Op *op, const Stretched *operands) {
  Builder *builder = variant->builder;
  const Value *result = op->results.at[0];
  size_t rank = value_rank(result);
  Values shape = op->code == OP_EXPAND
                     ? rewritten_all(&variant->rewriter, op_group(op, LABEL_SHAPE))
                     : values_repeat(variant->scratch, literal_i64(builder, 1), rank);
  for (size_t k = 0; k < rank; k++) {
    if (!value_owns_size(result, k)) {
      continue;
    }
    size_t leader = 0;
    while (leader < op_inputs(op).count && !operands[leader].moves[k]) {
      leader++;
    }
    if (leader < op_inputs(op).count) {
      const Value *value = operands[leader].value;
      shape.at[k] = value_size(value, k - (rank - value_rank(value)));
    } else {
      // A unit axis that is asked for as -1 stays.
      shape.at[k] = emit_unary(builder, OP_ABS, shape.at[k]);
    }
  }
  return shape;
}

static Value *emit_stretched(Variant *variant, const Stretched *operand, Values shape) {
  Builder *builder = variant->builder;
  Value *value = operand->value;
  if (!value_is_array(value)) {
    return emit_with(builder, OP_FULL, VALUES(value), LABEL_SHAPE, shape);
  }
  Value *zero = literal_i64(builder, 0);
  Window window = {values_repeat(variant->scratch, zero, value_rank(value)), shape,
                   values_repeat(variant->scratch, zero, shape.count),
                   values_repeat(variant->scratch, zero, shape.count)};
  size_t added = shape.count - value_rank(value);
  bool is_same = added == 0;
  for (size_t k = added; k < shape.count; k++) {
    window.axes.at[k] = literal_i64(builder, (int64_t)(k - added));
    bool is_kept = operand->moves[k] || value_is_integer(shape.at[k], 1);
    window.step.at[k] = literal_i64(builder, is_kept);
    is_same &= is_kept;
  }
  return is_same ? emit_known_shape(builder, value, shape) : emit_view(builder, value, window);
}

bool concretize_expansion(Variant *variant, const Op *op) {
  Decision *const *decisions = (Decision *const *)map_get(&variant->analysis->facts.decisions, op);
  if (!decisions) {
    return false;
  }
  variant->builder->attributes.flags |= FLAG_UNCHECKED;
  const Stretched *operands = stretch_operands(variant, op, decisions);
  Values shape = stretched_shape(variant, op, operands);
  for (size_t i = 0; i < op->results.count; i++) {
    rewrite_bind(&variant->rewriter, op->results.at[i],
                 emit_stretched(variant, &operands[i], shape));
  }
  return true;
}
