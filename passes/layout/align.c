// A warp that reads 32 neighbours from the middle of a sector touches one sector too many. If the
// operator commutes, the order of a row's elements is free, so each row is rotated by up to a
// sector, until its addresses are aligned as its points are:
//
//   segreduce(n) |i| { yield xs[i + 3] }    =>    segreduce(n) |i| { yield xs[(i + 5) % n + 3] }
//
// A row is a segment, or a part of one whose index the body splits into `div` and `rem`. The amount
// is computed from the row's first point alone, so the rotation is right whatever it comes to.
#include "passes/layout/align.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/segops.h"
#include "ir/hardware.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

enum {
  // A rotation splits one access in each row, which only a long row makes up for.
  SHORTEST_ROW = 128,
  MAX_POSITION_OPS = 64,
  MAX_READS = 4,
};

typedef struct {
  Arena *arena;
  const Op *op;
  const Region *body;
  AffineAnalysis affine;
  Value *index;  // Along the last axis.
  Value *column; // That index, or its remainder by the width.
  Value *row;    // The quotient that goes with the remainder, or null.
  Value *width;
  Ops reads; // Those that move one element with each column.
} ReductionRows;

static Value *find_remainder(const ReductionRows *rows, const Op *division) {
  FOR_EACH_OP (op, rows->body) {
    if (op->results.count == 1 && division_of_parts(division->results.at[0], op->results.at[0])) {
      return op->results.at[0];
    }
  }
  return NULL;
}

// Whether it relies on no check of the body, and so can run ahead of the body.
static bool is_guarded_from_outside(const ReductionRows *rows, const Op *op) {
  return op->parent == rows->body && !any_is_inside_op(op->guards, rows->op);
}

// Looks for a `div` and a `rem` that split the index into a row and a column.
static void find_split(ReductionRows *rows) {
  FOR_EACH_OP (op, rows->body) {
    if (op->code == OP_DIV && op->operands.at[0] == rows->index &&
        !value_is_inside_op(op->operands.at[1], rows->op) && is_guarded_from_outside(rows, op) &&
        find_remainder(rows, op)) {
      rows->row = op->results.at[0];
      rows->column = find_remainder(rows, op);
      rows->width = op->operands.at[1];
      return;
    }
  }
}

// Whether the value can be computed for a row's first point, ahead of the body. A division that
// relies on nothing in it is made at that point anyway.
static bool can_evaluate_ahead(const ReductionRows *rows, const Value *value, int *budget) {
  if (!value_is_inside_op(value, rows->op) || value->region == rows->body ||
      value == rows->column || value == rows->row) {
    return true;
  }
  const Op *op = value->op;
  if (!op || !opcode_is_scalar(op->code) || --*budget < 0 ||
      !(op_is_speculatable(op) || is_guarded_from_outside(rows, op))) {
    return false;
  }
  for (size_t i = 0; i < op->operands.count; i++) {
    if (!can_evaluate_ahead(rows, op->operands.at[i], budget)) {
      return false;
    }
  }
  return true;
}

static Value *last_of(Values values) {
  return values.at[values.count - 1];
}

static AffineForm last_position(const ReductionRows *rows, const Op *read) {
  return affine_form(&rows->affine, last_of(op_group(read, LABEL_AT)));
}

static bool note_read(Op *op, void *state) {
  ReductionRows *rows = state;
  Values at = op_group(op, LABEL_AT);
  if (op->code != OP_INDEX || value_is_inside_op(op->operands.at[0], rows->op) ||
      affine_shifted_variable(last_position(rows, op)) != rows->column) {
    return false;
  }
  int budget = MAX_POSITION_OPS;
  for (size_t axis = 0; axis < at.count; axis++) {
    if (!can_evaluate_ahead(rows, at.at[axis], &budget)) {
      return false;
    }
  }
  VECTOR_PUSH(rows->arena, &rows->reads, op);
  return false;
}

// Such a read gets vector accesses where it is aligned already.
static bool may_be_vectorised(const ReductionRows *rows, const Op *read) {
  return rows->column == rows->index && read->parent == rows->body;
}

static bool is_unshifted(const ReductionRows *rows, const Op *read) {
  return read->parent == rows->body && last_position(rows, read).count == 1;
}

static bool needs_aligning(const ReductionRows *rows) {
  for (size_t i = 0; i < rows->reads.count; i++) {
    if (is_unshifted(rows, rows->reads.at[i])) {
      return false;
    }
  }
  return rows->reads.count > 0 && rows->reads.count <= MAX_READS;
}

// Computes values of the old body at another point than the one that the body is rewritten for.
typedef struct {
  const ReductionRows *rows;
  Rewriter inside; // Its outer one is that of the code around the reduction.
} PointEvaluator;

static Value *evaluate_ahead(PointEvaluator *evaluator, Value *value) {
  if (!value_is_inside_op(value, evaluator->rows->op)) {
    map_put(&evaluator->inside.values, value, rewritten(evaluator->inside.outer, value));
  } else if (!map_get(&evaluator->inside.values, value)) {
    for (size_t i = 0; i < value->op->operands.count; i++) {
      evaluate_ahead(evaluator, value->op->operands.at[i]);
    }
    clone_op(&evaluator->inside, value->op);
  }
  return rewritten(&evaluator->inside, value);
}

// How far to rotate the row that starts at `first`: so far that the largest array is aligned.
static Value *emit_amount(const ReductionRows *rows, Rewriter *rewriter, Values first, Value *row) {
  Builder *builder = rewriter->builder;
  PointEvaluator evaluator = {rows, rewriter_new(builder, rows->arena, NULL, NULL)};
  evaluator.inside.outer = rewriter;
  rewrite_bind_all(&evaluator.inside, rows->body->parameters, first);
  rewrite_bind(&evaluator.inside, rows->column, literal_i64(builder, 0));
  if (rows->row) {
    rewrite_bind(&evaluator.inside, rows->row, row);
  }
  Value *start = emit_flat_position(builder, rewritten_all(rewriter, op_inputs(rows->op)), first);
  Value *amount = NULL;
  Value *largest = NULL;
  for (size_t i = 0; i < rows->reads.count; i++) {
    const Op *read = rows->reads.at[i];
    Type type = rewritten(rewriter, read->operands.at[0])->type;
    Values at = values_copy(rows->arena, op_group(read, LABEL_AT));
    for (size_t axis = 0; axis < at.count; axis++) {
      at.at[axis] = evaluate_ahead(&evaluator, at.at[axis]);
    }
    Value *distance = emit_sub(builder, start, emit_flat_position(builder, type.sizes, at));
    distance = emit_immediate(builder, OP_AND, distance,
                              (SECTOR_BYTES / (int64_t)scalar_bytes(type.scalar)) - 1);
    Value *count = emit_product(builder, type.sizes);
    amount = i == 0 ? distance
                    : emit_select(builder, emit_binary(builder, OP_GT, count, largest), distance,
                                  amount);
    largest = i == 0 ? count : emit_binary(builder, OP_MAX, largest, count);
  }
  return amount;
}

// Binds the body's indices, and their parts, to those of the point that takes the place of `point`.
static void bind_rotated(const ReductionRows *rows, Rewriter *rewriter, Values point,
                         Value *is_enabled) {
  Builder *builder = rewriter->builder;
  Value *width = rewritten(rewriter, rows->width);
  Value *index = last_of(point);
  Value *row = literal_i64(builder, 0);
  Values first = values_copy(rows->arena, point);
  if (rows->row) {
    Builder at_row = *builder;
    rewrite_stand_in_for(rewriter, rows->row->op);
    row = emit_binary(builder, OP_DIV, index, width);
    *builder = at_row;
  }
  Value *start = emit_mul(builder, row, width);
  first.at[first.count - 1] = start;
  Value *zero = literal_i64(builder, 0);
  Value *amount = emit_select(builder, is_enabled, emit_amount(rows, rewriter, first, row), zero);
  Value *column = emit_add(builder, emit_sub(builder, index, start), amount);
  Value *wraps = emit_and(builder, is_enabled, emit_binary(builder, OP_GE, column, width));
  column = emit_sub(builder, column, emit_select(builder, wraps, width, zero));

  rewrite_bind_all(rewriter, rows->body->parameters, point);
  rewrite_bind(rewriter, rows->index, emit_add(builder, start, column));
  if (rows->row) {
    rewrite_bind(rewriter, rows->row, row);
    rewrite_bind(rewriter, rows->column, column);
  }
}

static Values emit_rotated(const ReductionRows *rows, Rewriter *rewriter, Value *is_enabled) {
  Builder *builder = rewriter->builder;
  Op *clone = clone_op_begin(rewriter, rows->op);
  bind_rotated(rows, rewriter, clone_region_begin(rewriter, clone, rows->body), is_enabled);
  FOR_EACH_OP (op, rows->body) {
    if (!rows->row || (op != rows->row->op && op != rows->column->op)) {
      rewrite_op(rewriter, op);
    }
  }
  region_end(builder, rewritten_all(rewriter, rows->body->yields));
  clone_region(rewriter, clone, op_operator(rows->op));
  return op_end(builder, clone);
}

// Whether to rotate at all: the rows must be whole, and longer than any rotation.
static Value *emit_is_enabled(const ReductionRows *rows, Rewriter *rewriter) {
  Builder *builder = rewriter->builder;
  Value *width = rewritten(rewriter, rows->width);
  Value *is_long = emit_immediate(builder, OP_GE, width, SHORTEST_ROW);
  if (!rows->row) {
    return is_long;
  }
  Value *length = rewritten(rewriter, last_of(op_inputs(rows->op)));
  Value *rest = emit_binary(builder, OP_REM, length, emit_immediate(builder, OP_MAX, width, 1));
  return emit_and(builder, is_long, emit_immediate(builder, OP_EQ, rest, 0));
}

// Whether a read that could have vector accesses starts off their alignment; null if there is no
// such read.
static Value *emit_is_misaligned(const ReductionRows *rows, Rewriter *rewriter) {
  Builder *builder = rewriter->builder;
  for (size_t i = 0; i < rows->reads.count; i++) {
    const Op *read = rows->reads.at[i];
    if (may_be_vectorised(rows, read)) {
      Value *shift = emit_affine_coefficient(rewriter, last_position(rows, read), NULL);
      int64_t bytes = (int64_t)scalar_bytes(read->results.at[0]->type.scalar);
      Value *rest = emit_immediate(builder, OP_AND, shift, (VECTOR_BYTES / bytes) - 1);
      return emit_immediate(builder, OP_NE, rest, 0);
    }
  }
  return NULL;
}

Values emit_aligned_reduction(Rewriter *rewriter, Op *op) {
  if (op->code != OP_SEGREDUCE || !op_has_flag(op, FLAG_COMMUTATIVE) ||
      op_has_flag(op, FLAG_SEQUENTIAL | FLAG_TILED) || op->results.count > reduction_count(op)) {
    return NO_VALUES;
  }
  Builder *builder = rewriter->builder;
  const Region *body = op->regions.at[0];
  ReductionRows rows = {.arena = rewriter->values.arena,
                        .op = op,
                        .body = body,
                        .affine = affine_analyse(rewriter->values.arena, body),
                        .index = last_of(body->parameters),
                        .column = last_of(body->parameters),
                        .width = last_of(op_inputs(op))};
  find_split(&rows);
  walk_region(body, note_read, &rows);
  if (!needs_aligning(&rows)) {
    return NO_VALUES;
  }
  Value *is_enabled = emit_is_enabled(&rows, rewriter);
  Value *is_misaligned = emit_is_misaligned(&rows, rewriter);
  if (!is_misaligned) {
    return emit_rotated(&rows, rewriter, is_enabled);
  }
  Op *branch = if_begin(builder, emit_and(builder, is_enabled, is_misaligned));
  if_else(builder, branch, emit_rotated(&rows, rewriter, literal_bool(builder, true)));
  return body_end(builder, clone_op(rewriter, op)->results);
}
