// Writes a crossing as one pass. Each team takes a *chunk* of the rows, one row at a time, and
// keeps a running total for every column in shared memory. A small reduction then joins the chunks:
//
//   #[team] segmap(chunks) |c| {
//     totals = for(rows of chunk c; init: full(neutral)) |i, totals| {
//       ... the body of the rows, whose results are contributed at i ...
//       yield segmap(d) |j| { yield totals[j] op (the element of column j at i) }
//     }
//     parts[c] = totals
//   }
//   segreduce(d, chunks) |j, c| { yield parts[c, j] }
//
// Rows that are too long or too few for that are cut into *strips*, if their body allows. There is
// then a team for each strip of each chunk, and another small reduction joins the strips.
//
// No atomics are used, and the operators need not commute.
#include "passes/fuse_columns/crossing.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"

enum {
  // A chunk's totals are written and read again, which costs as much as reading two more rows.
  MIN_CHUNK_ROWS = 8,
  STRIP_WIDTH = 1024,
  // Chunks grow once there are enough for this many threads, at the most that a team has.
  FILLING_THREADS = 1 << 18,
  MAX_TEAM_THREADS = 256,
  ELEMENTS_PER_THREAD = 4,
};

typedef struct {
  const Crossing *crossing;
  const RowNest *rows;
  Arena *arena;
  Builder *builder;
  Rewriter *rewriter;
  Ops reductions; // Of all the columns.
  Values neutral; // Of them all, as one tuple.
  bool commutes;

  Values sizes; // Of the rows' axes.
  Value *count; // Of the rows.
  Value *width;
  Value *chunk_rows;
  Value *chunks;
  Value *strips; // Null for whole rows.
  // Accumulators: for the results of the rows, and for the totals of chunks and of strips.
  Values results;
  Values column_parts;
  Values row_parts;

  // In the team: its columns, and the one at hand, counted from the first of those.
  Value *first_column;
  Value *columns;
  Value *column;
  Map kept; // From a matrix to the part of its row that the team has in shared memory.
} SinglePass;

// Cutting the matrix.

static bool add_bytes_read(Op *op, void *bytes) {
  *(size_t *)bytes += op->code == OP_INDEX ? scalar_bytes(op->results.at[0]->type.scalar) : 0;
  return false;
}

// Totals that are wider than the elements need more rows to repay them.
static int64_t fewest_chunk_rows(const SinglePass *pass) {
  size_t read = 0;
  size_t totals = 0;
  for (size_t i = 0; i < pass->reductions.count; i++) {
    walk_op(pass->reductions.at[i], add_bytes_read, &read);
  }
  for (size_t i = 0; i < pass->neutral.count; i++) {
    totals += scalar_bytes(pass->neutral.at[i]->type.scalar);
  }
  return (int64_t)(read > 0 && totals > read ? MIN_CHUNK_ROWS * totals / read : MIN_CHUNK_ROWS);
}

static void choose_chunks(SinglePass *pass, bool in_strips) {
  Builder *builder = pass->builder;
  Value *threads = emit_immediate(builder, OP_MAX, pass->width, 1);
  Value *work = pass->count;
  if (in_strips) {
    pass->strips = emit_divide_up(builder, threads, literal_i64(builder, STRIP_WIDTH));
    work = emit_mul(builder, work, pass->strips);
  }
  threads = emit_divide_up(builder, threads, literal_i64(builder, ELEMENTS_PER_THREAD));
  threads = emit_immediate(builder, OP_MIN, threads, MAX_TEAM_THREADS);
  Value *rows = emit_divide_up(builder, emit_mul(builder, work, threads),
                               literal_i64(builder, FILLING_THREADS));
  rows = emit_tuning(builder, "columns.chunk_rows",
                     emit_immediate(builder, OP_MAX, rows, fewest_chunk_rows(pass)));
  rows = emit_binary(builder, OP_MIN, rows, pass->count);
  pass->chunk_rows = emit_immediate(builder, OP_MAX, rows, 1);
  pass->chunks = emit_divide_up(builder, pass->count, pass->chunk_rows);
}

static Values open_arrays(SinglePass *pass, Values like, Values sizes) {
  Values handles = values_copy(pass->arena, like);
  for (size_t i = 0; i < like.count; i++) {
    handles.at[i] = open_new_array(pass->builder, (Type){like.at[i]->type.scalar, sizes});
  }
  return handles;
}

// With strips, a row's scalars are known only afterwards, and get no accumulator.
static void open_accumulators(SinglePass *pass) {
  Values yields = pass->rows->yields;
  Values matrix = values_concat(pass->arena, pass->sizes, VALUES(pass->width));
  pass->results = values_repeat(pass->arena, NULL, yields.count);
  for (size_t i = 0; i < yields.count; i++) {
    if (value_is_array(yields.at[i]) || !pass->strips) {
      Values sizes = value_is_array(yields.at[i]) ? matrix : pass->sizes;
      pass->results.at[i] = open_new_array(pass->builder, (Type){yields.at[i]->type.scalar, sizes});
    }
  }
  pass->column_parts = open_arrays(pass, pass->neutral, VALUES(pass->chunks, pass->width));
  if (pass->strips) {
    pass->row_parts = open_arrays(pass, op_group(pass->rows->segops.at[0], LABEL_INIT),
                                  values_concat(pass->arena, pass->sizes, VALUES(pass->strips)));
  }
}

static Values close_all(SinglePass *pass, Values handles) {
  Values arrays = values_copy(pass->arena, handles);
  for (size_t i = 0; i < arrays.count; i++) {
    arrays.at[i] = handles.at[i] ? emit_close(pass->builder, handles.at[i]).at[0] : NULL;
  }
  return arrays;
}

// The team.

// Opens a segmap over the team's columns, and returns the column's index in the whole row.
static Value *columns_begin(SinglePass *pass) {
  segmap_begin(pass->builder, VALUES(pass->columns));
  pass->column = pass->builder->region->parameters.at[0];
  return emit_add(pass->builder, pass->first_column, pass->column);
}

// Stores a scalar, or the team's part of a row.
static void store_at(SinglePass *pass, Value *handle, Values at, Value *value) {
  Builder *builder = pass->builder;
  if (value_is_array(value)) {
    contribute_part(builder, handle, values_concat(pass->arena, at, VALUES(pass->first_column)),
                    value);
  } else {
    emit_contribute(builder, handle, at, VALUES(value));
  }
}

// Binds the indices of the rows' nest, and clones its code up to the first segop along the row.
static void enter_row(SinglePass *pass, Values indices) {
  Ops levels = pass->rows->levels;
  rewrite_bind_all(pass->rewriter, pass->rows->indices, indices);
  for (size_t i = 0; i < levels.count; i++) {
    for (Op *op = levels.at[i]->regions.at[0]->first; !op_is_segop(op); op = op->next) {
      rewrite_op(pass->rewriter, op);
    }
  }
}

// Takes an element from the row at hand, if the team has made or kept that.
static bool read_row_at_hand(Rewriter *rewriter, Op *op) {
  const SinglePass *pass = rewriter->state;
  const Value *array = map_get(&pass->crossing->reads, op);
  Value *yield = row_yield_read_by(pass->crossing, op);
  Value *row = yield ? rewritten(rewriter, yield) : NULL;
  row = array && !row ? map_get(&pass->kept, array) : row;
  if (row) {
    Values at = value_is_array(row) ? VALUES(pass->column) : NO_VALUES;
    rewrite_bind(rewriter, op->results.at[0], emit_row(rewriter->builder, row, at));
  }
  return row != NULL;
}

// A segop of the rows, over the team's columns. It also gives what it is the first to read of each
// matrix, and the simplifier drops those rows that nothing reads again.
static Values emit_sweep(SinglePass *pass, const Op *segop) {
  Builder *builder = pass->builder;
  Rewriter *rewriter = pass->rewriter;
  const Region *body = segop->regions.at[0];
  Op *clone = clone_op_begin(rewriter, segop);
  clone->operands.at[0] = pass->columns;
  pass->column = region_begin(builder, clone).at[0];
  Values yields =
      inline_region(rewriter, body, VALUES(emit_add(builder, pass->first_column, pass->column)));
  Values matrices = NO_VALUES;
  FOR_EACH_OP (op, body) {
    Value *matrix = segop->code != OP_SEGSCAN ? map_get(&pass->crossing->reads, op) : NULL;
    if (matrix && !map_get(&pass->kept, matrix)) {
      VECTOR_PUSH(pass->arena, &matrices, matrix);
      values_append(pass->arena, &yields, rewritten_all(rewriter, op->results));
    }
  }
  region_end(builder, yields);
  for (size_t i = 1; i < segop->regions.count; i++) {
    clone_region(rewriter, clone, segop->regions.at[i]);
  }
  Values rows = op_end(builder, clone);
  Values results = values_take(&rows, segop->results.count);
  rewrite_bind_all(rewriter, segop->results, results);
  for (size_t i = 0; i < matrices.count; i++) {
    map_put(&pass->kept, matrices.at[i], rows.at[i]);
  }
  return results;
}

// Runs the rows' body, or with strips as much as comes before its totals are used.
static void emit_row_body(SinglePass *pass, Values indices, Values strip) {
  enter_row(pass, indices);
  Op *first = pass->rows->segops.at[0];
  if (pass->strips) {
    Values totals = emit_sweep(pass, first);
    for (size_t i = 0; i < pass->row_parts.count; i++) {
      store_at(pass, pass->row_parts.at[i], values_concat(pass->arena, indices, strip),
               totals.at[i]);
    }
  }
  for (Op *op = first; op && !pass->strips; op = op->next) {
    if (op_is_segop(op)) {
      emit_sweep(pass, op);
    } else {
      rewrite_op(pass->rewriter, op);
    }
  }
  for (size_t i = 0; i < pass->results.count; i++) {
    if (pass->results.at[i]) {
      store_at(pass, pass->results.at[i], indices,
               rewritten(pass->rewriter, pass->rows->yields.at[i]));
    }
  }
}

// Applies each reduction's operator to its part of two tuples.
static Values combine_tuples(SinglePass *pass, Ops reductions, Values left, Values right) {
  Values results = NO_VALUES;
  for (size_t i = 0; i < reductions.count; i++) {
    size_t count = reduction_count(reductions.at[i]);
    Values operands =
        values_concat(pass->arena, values_take(&left, count), values_take(&right, count));
    values_append(pass->arena, &results,
                  inline_region(pass->rewriter, op_operator(reductions.at[i]), operands));
  }
  return results;
}

// The totals of the team's columns, with one more row in them.
static Values add_row_to_totals(SinglePass *pass, Value *row, Values totals) {
  Rewriter *rewriter = pass->rewriter;
  Value *column = columns_begin(pass);
  Values elements = NO_VALUES;
  for (size_t i = 0; i < pass->crossing->columns.count; i++) {
    ColumnMap map = pass->crossing->columns.at[i];
    rewrite_bind(rewriter, map.segmap->regions.at[0]->parameters.at[0], column);
    for (size_t k = 0; k < map.prologue.count; k++) {
      rewrite_op(rewriter, map.prologue.at[k]);
    }
    for (size_t k = 0; k < map.reductions.count; k++) {
      values_append(pass->arena, &elements,
                    inline_region(rewriter, map.reductions.at[k]->regions.at[0], VALUES(row)));
    }
  }
  Values before = emit_rows(pass->builder, totals, VALUES(pass->column));
  return body_end(pass->builder, combine_tuples(pass, pass->reductions, before, elements));
}

// Opens the loop over a chunk's rows, and returns the row. If the operators commute, the chunks
// take rows in turn, so that neighbouring teams read neighbouring memory.
static Value *rows_begin(SinglePass *pass, Value *chunk, Values totals) {
  Builder *builder = pass->builder;
  Value *first = pass->commutes ? chunk : emit_mul(builder, chunk, pass->chunk_rows);
  Value *step = pass->commutes ? pass->chunks : literal_i64(builder, 1);
  Value *left = emit_sub(builder, pass->count, first);
  left = emit_divide_up(builder, left, emit_immediate(builder, OP_MAX, step, 1));
  for_begin(builder, emit_binary(builder, OP_MIN, left, pass->chunk_rows), totals);
  return emit_add(builder, first, emit_mul(builder, builder->region->parameters.at[0], step));
}

static void emit_team(SinglePass *pass) {
  Builder *builder = pass->builder;
  Values space = pass->strips ? VALUES(pass->chunks, pass->strips) : VALUES(pass->chunks);
  segmap_begin(builder, space)->attributes.flags |= FLAG_TEAM;
  Values point = builder->region->parameters;
  pass->first_column = literal_i64(builder, 0);
  pass->columns = pass->width;
  if (pass->strips) {
    pass->first_column = emit_immediate(builder, OP_MUL, point.at[1], STRIP_WIDTH);
    Value *left = emit_sub(builder, pass->width, pass->first_column);
    pass->columns = emit_immediate(builder, OP_MIN, left, STRIP_WIDTH);
  }
  columns_begin(pass);
  Value *row = rows_begin(pass, point.at[0], body_end(builder, pass->neutral));
  Values totals = loop_carried(builder->region);
  Values indices = position_behind_reshape(builder_arithmetic(builder), pass->sizes,
                                           VALUES(pass->count), VALUES(row));
  emit_row_body(pass, indices, values_drop(point, 1));
  totals = body_end(builder, add_row_to_totals(pass, row, totals));
  for (size_t i = 0; i < totals.count; i++) {
    store_at(pass, pass->column_parts.at[i], values_slice(point, 0, 1), totals.at[i]);
  }
  body_end(builder, NO_VALUES);
}

// Joining the parts.

// Reduces the parts along the last axis of `space`, which is their own first if `is_transposed`.
static Values join_parts(SinglePass *pass, Ops reductions, Values parts, Values space,
                         bool is_transposed) {
  Builder *builder = pass->builder;
  Op *join = op_begin(builder, OP_SEGREDUCE, space);
  for (size_t i = 0; i < reductions.count; i++) {
    op_add(builder->module, join, LABEL_INIT,
           rewritten_all(pass->rewriter, op_group(reductions.at[i], LABEL_INIT)));
  }
  join->attributes.flags |= is_transposed && pass->commutes ? FLAG_COMMUTATIVE : 0;
  Values at = region_begin(builder, join);
  region_end(builder, emit_rows(builder, parts, is_transposed ? VALUES(at.at[1], at.at[0]) : at));
  Values right = region_begin(builder, join);
  Values left = values_take(&right, parts.count);
  region_end(builder, combine_tuples(pass, reductions, left, right));
  return op_end(builder, join);
}

// Fills in the rows' scalar results, from the totals of their strips.
static void finish_rows(SinglePass *pass, Values results) {
  Builder *builder = pass->builder;
  const Op *segop = pass->rows->segops.at[0];
  Values totals = close_all(pass, pass->row_parts);
  if (totals.count > 0) {
    Values space = values_concat(pass->arena, pass->sizes, VALUES(pass->strips));
    totals = join_parts(pass, pass->rows->segops, totals, space, false);
  }
  segmap_begin(builder, pass->sizes);
  Values indices = builder->region->parameters;
  enter_row(pass, indices);
  rewrite_bind_all(pass->rewriter, values_slice(segop->results, 0, totals.count),
                   emit_rows(builder, totals, indices));
  rewrite_bind_token(pass->rewriter, segop, builder->guards);
  for (Op *op = segop->next; op; op = op->next) {
    rewrite_op(pass->rewriter, op);
  }
  Values scalars = NO_VALUES;
  for (size_t i = 0; i < results.count; i++) {
    if (!results.at[i]) {
      VECTOR_PUSH(pass->arena, &scalars, rewritten(pass->rewriter, pass->rows->yields.at[i]));
    }
  }
  Values arrays = body_end(builder, scalars);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = results.at[i] ? results.at[i] : values_take(&arrays, 1).at[0];
  }
}

// Clones a map of columns, whose reductions take their totals from the front of the list.
static Values finish_columns(SinglePass *pass, ColumnMap map, Values *totals) {
  Rewriter *rewriter = pass->rewriter;
  const Region *body = map.segmap->regions.at[0];
  Values at = clone_region_begin(rewriter, clone_op_begin(rewriter, map.segmap), body);
  size_t done = 0;
  FOR_EACH_OP (op, body) {
    if (done < map.reductions.count && op == map.reductions.at[done]) {
      Values own = values_take(totals, op->results.count);
      rewrite_bind_all(rewriter, op->results, emit_rows(pass->builder, own, at));
      rewrite_bind_token(rewriter, op, pass->builder->guards);
      done++;
    } else {
      rewrite_op(rewriter, op);
    }
  }
  return body_end(pass->builder, rewritten_all(rewriter, body->yields));
}

static void list_reductions(SinglePass *pass) {
  pass->commutes = true;
  for (size_t i = 0; i < pass->crossing->columns.count; i++) {
    Ops reductions = pass->crossing->columns.at[i].reductions;
    for (size_t k = 0; k < reductions.count; k++) {
      Op *op = reductions.at[k];
      VECTOR_PUSH(pass->arena, &pass->reductions, op);
      values_append(pass->arena, &pass->neutral,
                    rewritten_all(pass->rewriter, op_group(op, LABEL_INIT)));
      pass->commutes &= op_has_flag(op, FLAG_COMMUTATIVE);
    }
  }
}

void single_pass_begin(Rewriter *rewriter, const Crossing *crossing, bool in_strips) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  SinglePass pass = {crossing, &crossing->rows,      arena,
                     builder,  .rewriter = rewriter, .kept.arena = arena};
  pass.sizes = rewritten_all(rewriter, crossing->rows.sizes);
  pass.count = emit_product(builder, pass.sizes);
  pass.width = rewritten(rewriter, crossing->rows.width);
  list_reductions(&pass);
  choose_chunks(&pass, in_strips);
  Op *branch = if_begin(builder, emit_threshold(builder, crossing->rows.levels.at[0],
                                                in_strips ? "strips" : "rows", pass.count, 2));
  branch->attributes.flags |= FLAG_VERSIONS;
  Values guards = builder->guards;
  open_accumulators(&pass);
  RewriteHook hook = rewriter->hook;
  void *state = rewriter->state;
  rewriter->hook = read_row_at_hand;
  rewriter->state = &pass;
  emit_team(&pass);
  rewriter->hook = hook;
  rewriter->state = state;
  Op *team = builder_previous(builder);
  if (op_can_fail(team)) {
    rely_on(builder, VALUES(op_token(team)));
  }

  Values row_results = close_all(&pass, pass.results);
  Values totals = join_parts(&pass, pass.reductions, close_all(&pass, pass.column_parts),
                             VALUES(pass.width, pass.chunks), true);
  if (in_strips) {
    finish_rows(&pass, row_results);
  }
  Values results = NO_VALUES;
  for (size_t i = 0, k = 0; i < crossing->gathering.members.count; i++) {
    bool is_rows = crossing->gathering.members.at[i] == crossing->rows.levels.at[0];
    values_append(arena, &results,
                  is_rows ? row_results
                          : finish_columns(&pass, crossing->columns.at[k++], &totals));
  }
  if_else(builder, branch, results);
  builder->guards = guards;
}
