// Promotes rows to shared memory, which is called staging them. Each row of a team's input that the
// team would read more than once is copied there first:
//
//   #[team] segmap(n) |i| {                     #[team] segmap(n) |i| {
//     top = segreduce(m) |j| { xs[i, j] }   =>    row = copy(view(xs; start: i, 0; ...))
//     segmap(m) |j| { sub(xs[i, j], top) }        top = segreduce(m) |j| { row[j] }
//   }                                             segmap(m) |j| { sub(row[j], top) }
//                                               }
//
// A row is staged only if it certainly exists, and is no larger than what the team iterates over.
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/common/positions.h"
#include "passes/passes.h"

typedef struct {
  Value *array;
  Values leading; // The indices that select the row.
  Values shape;   // Under the names that the team has for its sizes.
  Values guards;  // The checks which show that those are the array's.
  size_t reads; // How often the team reads all of it. A read inside a further loop counts for two.
  // Of a *stretch*, which is part of a row: where it starts, and the first read of all of it.
  Value *start;
  const Op *witness;
  Value *copy;
} StagedRow;

typedef struct {
  Pass *pass;
  const Op *team;
  Values extents; // The sizes of the team's segops and loops.
  VECTOR(StagedRow *) rows;
  Map row_of_read;
} Stager;

static bool note_extents(Op *op, void *state) {
  Stager *stager = state;
  if (op_is_segop(op) || op->code == OP_FOR) {
    values_append(stager->pass->scratch, &stager->extents, op_inputs(op));
  }
  return false;
}

// Whether the read's array has this size on an axis. Where it takes one of the host's checks to
// show that, as for an argument that is declared with a literal size, `guards` gains it.
static bool has_size(const Stager *stager, const Op *read, size_t axis, Value *size,
                     Values *guards) {
  Value *own = value_size(read->operands.at[0], axis);
  for (size_t i = 0; i < read->guards.count && size != own; i++) {
    const Op *check = read->guards.at[i]->op;
    const Op *test = op_is_guard(check) ? value_defined_by(check->operands.at[0], OP_EQ) : NULL;
    if (test && values_contain(test->operands, own) &&
        values_contain(test->operands, unclamped(size)) &&
        !value_is_inside_op(check->token, stager->team) &&
        !value_is_inside_op(size, stager->team)) {
      *guards = guards_union(stager->pass->scratch, *guards, VALUES(check->token));
      return true;
    }
  }
  Arena *arena = stager->pass->scratch;
  return size == own || (!value_is_inside_op(size, stager->team) &&
                         size_products_equal(arena, size_product(arena, VALUES(size)),
                                             size_product(arena, VALUES(own))));
}

// The read's leading indices that are indices of the team's segmap, and run over just the array's
// size on their axis. The row that they select is in bounds.
static Values leading_indices(const Stager *stager, const Op *read, Values *guards) {
  Values indices = op_group(read, LABEL_AT);
  size_t count = 0;
  while (count < indices.count && indices.at[count]->region == stager->team->regions.at[0] &&
         has_size(stager, read, count, counter_limit(indices.at[count]), guards)) {
    count++;
  }
  return values_slice(indices, 0, count);
}

// How many axes of segops and loops in the team are around the op.
static size_t depth_in_team(const Stager *stager, const Op *op) {
  size_t depth = 0;
  for (const Op *outer = op->parent->parent; outer != stager->team; outer = outer->parent->parent) {
    depth += op_is_segop(outer) ? op_inputs(outer).count : op_has_trait(outer, TRAIT_REPEATS);
  }
  return depth;
}

// Whether the first array is the second, with all axes after the leading ones joined.
static bool is_joined(const Value *joined, const Value *array, size_t leading) {
  const Op *reshape = value_defined_by(joined, OP_RESHAPE);
  return reshape && reshape->operands.at[0] == array && value_rank(joined) == leading + 1 &&
         value_rank(array) > leading &&
         values_equal(values_slice(joined->type.sizes, 0, leading),
                      values_slice(array->type.sizes, 0, leading));
}

// A row that is also read with its axes joined is staged in that shape.
static StagedRow *row_for(Stager *stager, Value *array, Values leading) {
  for (size_t i = 0; i < stager->rows.count; i++) {
    StagedRow *row = stager->rows.at[i];
    if (!row->witness && values_equal(row->leading, leading)) {
      row->array = is_joined(array, row->array, leading.count) ? array : row->array;
      if (row->array == array || is_joined(row->array, array, leading.count)) {
        return row;
      }
    }
  }
  StagedRow *row = ARENA_NEW(stager->pass->scratch, StagedRow);
  *row = (StagedRow){.array = array, .leading = leading};
  VECTOR_PUSH(stager->pass->scratch, &stager->rows, row);
  return row;
}

// Counts a read towards its row of the array, and returns whether that row may be staged.
static bool note_row_read(Stager *stager, Op *op) {
  Value *array = op->operands.at[0];
  Values guards = NO_VALUES;
  Values leading = leading_indices(stager, op, &guards);
  Values row_sizes =
      values_copy(stager->pass->scratch, values_drop(array->type.sizes, leading.count));
  size_t depth = depth_in_team(stager, op);
  if (leading.count == 0 || row_sizes.count == 0) {
    return false;
  }
  for (size_t axis = 0; axis < row_sizes.count; axis++) {
    size_t i = 0;
    while (i < stager->extents.count &&
           !has_size(stager, op, leading.count + axis, stager->extents.at[i], &guards)) {
      i++;
    }
    if (i == stager->extents.count) {
      return false;
    }
    row_sizes.at[axis] = stager->extents.at[i];
  }
  StagedRow *row = row_for(stager, array, leading);
  row->shape = row->array == array ? row_sizes : row->shape;
  row->guards = guards_union(stager->pass->scratch, row->guards, guards);
  // With a loop around it for each axis of the row, a read covers the row once. With more, it
  // covers it repeatedly.
  if (depth >= row_sizes.count) {
    row->reads += depth == row_sizes.count ? 1 : 2;
  }
  map_put(&stager->row_of_read, op, row);
  return true;
}

// If the read is xs[..., start + j] in one of the team's own segops, whose index j is, and the team
// has the rest before that segop: `start`. Otherwise null. A row of the team's own that is chosen
// in another way than by its indices, as xs[k, i, j] is, counts as a stretch from 0.
static Value *stretch_start(const Stager *stager, const Op *read) {
  const Op *segop = read->parent->parent;
  Values leading = read->operands;
  const Value *last = leading.at[--leading.count];
  if (!op_is_segop(segop) || segop->parent->parent != stager->team ||
      read->parent != segop->regions.at[0] || op_inputs(segop).count > 1 ||
      value_is_inside_op(segop->operands.at[0], stager->team) || any_is_inside_op(leading, segop) ||
      any_is_inside_op(read->guards, segop)) {
    return NULL;
  }
  Value *index = read->parent->parameters.at[0];
  if (last == index && any_is_inside_op(leading, stager->team)) {
    return module_literal(stager->pass->module, SCALAR_I64, 0);
  }
  const Op *sum = value_defined_by(last, OP_ADD);
  if (!sum || !values_contain(sum->operands, index)) {
    return NULL;
  }
  Value *start = sum->operands.at[sum->operands.at[0] == index];
  return value_is_inside_op(start, segop) ? NULL : start;
}

// Counts a read towards its stretch, which is how the row of a reshaped vector is read.
static void note_stretch_read(Stager *stager, Op *read, Value *start) {
  Values at = op_group(read, LABEL_AT);
  StagedRow own = {read->operands.at[0], values_slice(at, 0, at.count - 1),
                   op_inputs(read->parent->parent), .start = start, .witness = read};
  StagedRow *row = NULL;
  for (size_t i = 0; i < stager->rows.count && !row; i++) {
    StagedRow *other = stager->rows.at[i];
    bool is_same = other->array == own.array && other->start == start &&
                   values_equal(other->leading, own.leading) &&
                   values_equal(other->shape, own.shape);
    row = is_same ? other : NULL;
  }
  if (!row) {
    row = ARENA_NEW(stager->pass->scratch, StagedRow);
    *row = own;
    VECTOR_PUSH(stager->pass->scratch, &stager->rows, row);
  }
  row->reads++;
  map_put(&stager->row_of_read, read, row);
}

static bool note_read(Op *op, void *state) {
  Stager *stager = state;
  if (op->code != OP_INDEX || value_is_inside_op(op->operands.at[0], stager->team)) {
    return false;
  }
  Value *start = note_row_read(stager, op) ? NULL : stretch_start(stager, op);
  if (start) {
    note_stretch_read(stager, op, start);
  }
  return false;
}

// A stretch is as safe as the reads that its witness makes of all of it.
static void emit_staging(Rewriter *rewriter, StagedRow *row) {
  Builder *builder = rewriter->builder;
  Builder before = *builder;
  Value *array = rewritten(rewriter, row->array);
  Window window = window_of_row(builder, array, rewritten_all(rewriter, row->leading));
  window.shape = rewritten_all(rewriter, row->shape);
  if (row->witness) {
    window.start.at[row->leading.count] = rewritten(rewriter, row->start);
    rewrite_stand_in_for(rewriter, row->witness);
    rely_on(builder, rewritten_guards(rewriter, row->witness->parent->parent->guards));
  }
  rely_on(builder, rewritten_guards(rewriter, row->guards));
  Value *view = emit_view(builder, array, window);
  *builder = before;
  row->copy = emit_unary(builder, OP_COPY, view);
}

// Stages the stretches that this op is the first to read, or for null the rows.
static void stage_before(Rewriter *rewriter, const Op *op) {
  const Stager *stager = rewriter->state;
  for (size_t i = 0; i < stager->rows.count; i++) {
    StagedRow *row = stager->rows.at[i];
    if (row->reads > 1 && op == (row->witness ? row->witness->parent->parent : NULL)) {
      emit_staging(rewriter, row);
    }
  }
}

static void stage_team(Rewriter *rewriter, const Op *team) {
  Stager *stager = rewriter->state;
  Builder *builder = rewriter->builder;
  const Region *body = team->regions.at[0];
  *stager = (Stager){.pass = stager->pass, .team = team, .row_of_read = stager->row_of_read};
  walk_region(body, note_extents, stager);
  walk_region(body, note_read, stager);
  Op *clone = clone_op_begin(rewriter, team);
  clone_region_begin(rewriter, clone, body);
  stage_before(rewriter, NULL);
  FOR_EACH_OP (op, body) {
    stage_before(rewriter, op);
    rewrite_op(rewriter, op);
  }
  Values results = body_end(builder, rewritten_all(rewriter, body->yields));
  inherit_names(results, team->results);
  rewrite_bind_all(rewriter, team->results, results);
}

static bool stage_op(Rewriter *rewriter, Op *op) {
  const Stager *stager = rewriter->state;
  if (op_is_team(op)) {
    stage_team(rewriter, op);
    return true;
  }
  const StagedRow *row = map_get(&stager->row_of_read, op);
  if (!row || !row->copy) {
    return false;
  }
  Values indices = rewritten_all(rewriter, values_drop(op_group(op, LABEL_AT), row->leading.count));
  if (row->witness) {
    indices = rewritten_all(rewriter, op->parent->parameters);
  } else if (indices.count > row->shape.count) {
    Values sizes = values_drop(op->operands.at[0]->type.sizes, row->leading.count);
    Value *position =
        emit_flat_position(rewriter->builder, rewritten_all(rewriter, sizes), indices);
    indices = values_repeat(stager->pass->scratch, position, 1);
  }
  rewrite_bind(rewriter, op->results.at[0], emit_index(rewriter->builder, row->copy, indices));
  return true;
}

void pass_stage(Pass *pass, Function *function) {
  if (region_holds(function->body, op_is_team)) {
    Stager stager = {.pass = pass, .row_of_read.arena = pass->scratch};
    rewrite_function(pass->module, function, pass->scratch, stage_op, &stager);
  }
}
