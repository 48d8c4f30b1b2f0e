// Which of a producer's elements a read takes. A read is an `index` of one of the producer's
// results, or of a chain of views and reshapes that starts at one.
#include "passes/fuse/fuse.h"

#include "ir/analysis/affine.h"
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

// Whether the views under a read stay fixed in the loop, and repeat no element.
static bool is_chain_one_to_one(const Op *read, const Op *outermost_loop) {
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    bool moves = value_is_inside_op(op->results.at[0], outermost_loop);
    if (op->code == OP_VIEW && (moves || !window_is_one_to_one(op_window(op)))) {
      return false;
    }
  }
  return true;
}

// Many reads may ask about one body, which is analysed once.
static const AffineAnalysis *analysis_of(Fusion *fusion, const Region *body) {
  AffineAnalysis *analysis = map_get(&fusion->affine, body);
  if (!analysis) {
    analysis = ARENA_NEW(fusion->pass->scratch, AffineAnalysis);
    *analysis = affine_analyse(fusion->pass->scratch, body);
    map_put(&fusion->affine, body, analysis);
  }
  return analysis;
}

// It does if the indices of all the loops around it can be worked out from its position.
bool reads_each_point_once(Fusion *fusion, const Op *read, const Op *outermost_loop) {
  if (!outermost_loop) {
    return true;
  }
  const Region *body = read->parent;
  while (body->parent != outermost_loop) {
    body = body->parent->parent;
  }
  Values known = affine_recoverable(analysis_of(fusion, body), read_point(read));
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
