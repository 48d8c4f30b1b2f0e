// Which of a producer's elements a read takes. A read is an `index` of one of the producer's
// results, or of a chain of views and reshapes that starts at one.
#include "passes/fuse/fuse.h"

#include "ir/guards.h"
#include "passes/common/positions.h"

bool is_rearrangement(const Op *op) {
  return op && (op->code == OP_VIEW || op->code == OP_RESHAPE);
}

const Value *rearranged_array(const Value *value) {
  while (is_rearrangement(value->op)) {
    value = value->op->operands.at[0];
  }
  return value;
}

static const Op *source_of(const Op *op) {
  return op->operands.at[0]->op;
}

Values read_point(const Op *read) {
  Values at = op_group(read, LABEL_AT);
  const Op *source = source_of(read);
  return is_rearrangement(source) ? at : values_slice(at, 0, op_inputs(source).count);
}

Values read_address(Arena *arena, const Op *read) {
  Values address = values_copy(arena, read_point(read));
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    values_append(arena, &address, values_drop(op->operands, 1));
  }
  return address;
}

Values emit_read_position(Rewriter *rewriter, const Op *read) {
  Arithmetic arithmetic = builder_arithmetic(rewriter->builder);
  Values at = rewritten_all(rewriter, op_group(read, LABEL_AT));
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    rewriter->builder->attributes.flags |= op->attributes.flags & FLAG_UNCHECKED;
    rely_on(rewriter->builder, rewritten_guards(rewriter, op->guards));
    Values shape = rewritten_all(rewriter, op_group(op, LABEL_SHAPE));
    if (op->code == OP_VIEW) {
      Window window = op_window(op);
      window.start = rewritten_all(rewriter, window.start);
      window.step = rewritten_all(rewriter, window.step);
      at = position_behind_window(arithmetic, window, at);
    } else {
      Values old_shape = rewritten_all(rewriter, op->operands.at[0]->type.sizes);
      at = position_behind_reshape(arithmetic, old_shape, shape, at);
    }
  }
  return at;
}

bool read_hides_transposition(const Op *read, bool is_source_transposed) {
  bool has_joined = false;
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    if (op->code == OP_RESHAPE) {
      has_joined |= reshape_joins_axes(op->operands.at[0]->type.sizes, op_group(op, LABEL_SHAPE));
    } else if (has_joined && view_is_transposing(op)) {
      return true;
    }
  }
  return has_joined && is_source_transposed;
}

// The values that can be worked out from a read's position. What is outside `loop` stays fixed.
typedef struct {
  const Op *loop;
  Arena *arena;
  Values known;
} Deduction;

static bool is_fixed(const Deduction *deduction, const Value *value) {
  return !value_is_inside_op(value, deduction->loop);
}

static void learn(Deduction *deduction, Value *value) {
  if (!values_contain(deduction->known, value)) {
    VECTOR_PUSH(deduction->arena, &deduction->known, value);
  }
}

// In row * width + column, where the column counts up to the width: the row. Otherwise null.
static Value *row_in_sum(const Value *product, const Value *column) {
  const Op *mul = value_defined_by(product, OP_MUL);
  const Value *width = counter_limit(column);
  if (!mul || !width || !values_contain(mul->operands, width)) {
    return NULL;
  }
  return mul->operands.at[mul->operands.at[0] == width];
}

static void learn_operands(Deduction *deduction, const Op *op) {
  for (size_t side = 0; side < 2; side++) {
    Value *part = op->operands.at[side];
    Value *other = op->operands.at[1 - side];
    Value *row = op->code == OP_ADD ? row_in_sum(part, other) : NULL;
    if (op->code == OP_MUL ? other->kind == VALUE_LITERAL && other->bits != 0
                           : is_fixed(deduction, other)) {
      learn(deduction, part);
    } else if (row) {
      learn(deduction, row);
      learn(deduction, other);
    }
  }
}

// A quotient and its remainder give the dividend.
static void learn_dividend(Deduction *deduction, const Op *op) {
  Opcode partner = op->code == OP_DIV ? OP_REM : OP_DIV;
  for (size_t i = 0; i < deduction->known.count; i++) {
    const Op *other = value_defined_by(deduction->known.at[i], partner);
    if (other && values_equal(other->operands, op->operands) &&
        is_fixed(deduction, op->operands.at[1])) {
      learn(deduction, op->operands.at[0]);
    }
  }
}

static Values deduce(Arena *arena, Values positions, const Op *loop) {
  Deduction deduction = {loop, arena, values_copy(arena, positions)};
  for (size_t i = 0; i < deduction.known.count; i++) {
    const Value *value = deduction.known.at[i];
    const Op *op = value->op;
    if (!op || is_fixed(&deduction, value)) {
      continue;
    }
    if (op->code == OP_NEG) {
      learn(&deduction, op->operands.at[0]);
    } else if (op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL) {
      learn_operands(&deduction, op);
    } else if (op->code == OP_DIV || op->code == OP_REM) {
      learn_dividend(&deduction, op);
    }
  }
  return deduction.known;
}

static bool is_chain_one_to_one(const Op *read, const Op *outermost_loop) {
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    bool moves = value_is_inside_op(op->results.at[0], outermost_loop);
    if (op->code == OP_VIEW && (moves || !window_is_one_to_one(op_window(op)))) {
      return false;
    }
  }
  return true;
}

bool reads_each_point_once(Arena *arena, const Op *read, const Op *outermost_loop) {
  if (!outermost_loop) {
    return true;
  }
  Values known = deduce(arena, read_point(read), outermost_loop);
  for (const Region *region = read->parent; region != outermost_loop->parent;
       region = region->parent->parent) {
    const Op *op = region->parent;
    if (op->code == OP_WHILE || region == op_operator(op)) {
      return false;
    }
    for (size_t i = 0; op->code != OP_IF && i < op_inputs(op).count; i++) {
      if (!values_contain(known, region->parameters.at[i])) {
        return false;
      }
    }
  }
  return is_chain_one_to_one(read, outermost_loop);
}
