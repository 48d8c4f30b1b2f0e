// Interchanges a reduction, a scan or an accumulator with the map that is its operator, so that
// what is combined are scalars:
//
//   segreduce(n; init: zeros) |i| { yield row i of xs } |a, b| {
//     yield segmap(m) |j| { yield add(a[j], b[j]) }
//   }
//
// becomes
//
//   segmap(m) |j| {
//     yield segreduce(n; init: 0) |i| { yield xs[i, j] } |a, b| { yield add(a, b) }
//   }
//
// An accumulator gains an axis instead, and each contribution becomes a map of contributions. Each
// round takes one axis off the operands, so the rounds end. An operator that is not a map may have
// parts that are, which split.c takes apart.
//
// A `for` loop whose body is such a map goes inside it too: if it cannot run on the host and the
// map holds a reduction, or if the map only combines a row with what each step reads. Each element
// then keeps its own total, and tiles can share the loop. The other interchanges of a map with
// loops and branches depend on what is invariant in a nest, and are in extract/distribute.c.
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/axes.h"
#include "passes/common/distribution/plan.h"
#include "passes/common/idioms.h"
#include "passes/common/operands.h"
#include "passes/common/positions.h"
#include "passes/interchange/split.h"
#include "passes/passes.h"

enum {
  // How far a loop's count is followed back.
  MAX_COUNT_STEPS = 6
};

typedef struct {
  Pass *pass;
  Map rows;    // From an array of an operator to the row of it that is being combined.
  Map widened; // The accumulators that have gained an axis.
} Interchange;

// The search for a use of an operator's arrays that strays from row `index`.
typedef struct {
  Map arrays;
  const Value *index;
  bool must_be_uniform; // Every row must have the same operator, so `index` may have no other use.
} RowSearch;

static bool view_stays_in_row(const Op *view, const Value *index) {
  Window window = op_window(view);
  for (size_t k = 0; k < window.axes.count; k++) {
    if (value_is_integer(window.axes.at[k], 0)) {
      return false;
    }
  }
  return window.start.at[0] == index;
}

// Whether these values make the operator of one row differ from that of another, where it must not.
static bool tells_rows_apart(const RowSearch *search, Values used) {
  return search->must_be_uniform && values_contain(used, search->index);
}

static bool strays_from_row(Op *op, void *state) {
  const RowSearch *search = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    Values yields = op->regions.at[i]->yields;
    if (set_has_any(&search->arrays, yields) || tells_rows_apart(search, yields)) {
      return true;
    }
  }
  if (!set_has_any(&search->arrays, op->operands)) {
    return tells_rows_apart(search, op->operands);
  }
  if (op->code == OP_INDEX) {
    return op_value(op, LABEL_AT) != search->index;
  }
  return op->code != OP_VIEW || !view_stays_in_row(op, search->index);
}

// The length that all the arrays have, or null.
static Value *common_length(Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    if (!value_is_array(arrays.at[i]) ||
        value_size(arrays.at[i], 0) != value_size(arrays.at[0], 0)) {
      return NULL;
    }
  }
  return value_size(arrays.at[0], 0);
}

// The scalar that an array is filled with, or null if that is not known.
static Value *filling_of(Value *array) {
  const Op *op = array->op;
  while (op && (op->code == OP_VIEW || op->code == OP_COPY || op->code == OP_RESHAPE)) {
    array = op->operands.at[0];
    op = array->op;
  }
  if (!op || op->code != OP_SEGMAP) {
    return NULL;
  }
  Value *row = op->regions.at[0]->yields.at[array->position];
  Value *filling = value_is_array(row) ? filling_of(row) : row;
  return filling && !value_is_inside_op(filling, op) ? filling : NULL;
}

static bool are_filled(Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    if (!filling_of(arrays.at[i])) {
      return false;
    }
  }
  return true;
}

// An op's operator or a loop's body, and those of its parameters that are operands or are carried.
static const Region *combining_region(const Op *op) {
  return op->code == OP_FOR ? loop_body(op) : op_operator(op);
}

static Values combined_parameters(const Op *op) {
  Values parameters = combining_region(op)->parameters;
  size_t count = op_group(op, LABEL_INIT).count * (op->code == OP_FOR ? 1 : 2);
  return values_drop(parameters, parameters.count - count);
}

// Whether row j of each result depends only on row j of the operands.
static bool is_elementwise(Arena *arena, const Op *op) {
  const Region *combine = combining_region(op);
  Values inits = op_group(op, LABEL_INIT);
  const Value *length = common_length(inits);
  if (!length) {
    return false;
  }
  RowSearch search = {.arrays.arena = arena,
                      .must_be_uniform = op->code == OP_OPEN && !are_filled(inits)};
  set_add_all(&search.arrays, combined_parameters(op));
  FOR_EACH_OP (inner, combine) {
    if (inner->code == OP_SEGMAP && inner->operands.at[0] == length) {
      search.index = inner->regions.at[0]->parameters.at[0];
      if (op_has_flag(inner, FLAG_SEQUENTIAL) || walk_op(inner, strays_from_row, &search)) {
        return false;
      }
      set_add_all(&search.arrays, inner->results);
    } else if (inner->code == OP_COPY && set_has_any(&search.arrays, inner->operands)) {
      set_add_all(&search.arrays, inner->results);
    } else if (inner->regions.count > 0 || set_has_any(&search.arrays, inner->operands) ||
               inner->code == OP_CONTRIBUTE) {
      return false;
    }
  }
  for (size_t i = 0; i < combine->yields.count; i++) {
    if (!set_has(&search.arrays, combine->yields.at[i])) {
      return false;
    }
  }
  return true;
}

// The inits' rows, which are made afresh where that keeps them independent of the index.
static Values emit_init_rows(Rewriter *rewriter, const Op *op, Value *index) {
  Values inits = op_group(op, LABEL_INIT);
  Values rows = rewritten_all(rewriter, inits);
  for (size_t i = 0; i < rows.count; i++) {
    Value *filling = filling_of(inits.at[i]);
    if (filling) {
      Values shape = values_drop(rows.at[i]->type.sizes, 1);
      rows.at[i] = emit_filled(rewriter->builder, rewritten(rewriter, filling), shape);
    } else {
      rows.at[i] = emit_row(rewriter->builder, rows.at[i], VALUES(index));
    }
  }
  return rows;
}

static void bind_rows(Interchange *interchange, Values arrays, Values rows) {
  for (size_t i = 0; i < arrays.count; i++) {
    map_put(&interchange->rows, arrays.at[i], rows.at[i]);
  }
}

static void forget_rows(Interchange *interchange, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    map_put(&interchange->rows, arrays.at[i], NULL);
  }
}

// Row `index` of a map's results, without the other rows.
static Values emit_row_of_map(Rewriter *rewriter, const Op *map, Value *index) {
  Builder *builder = rewriter->builder;
  Values inner_space = rewritten_all(rewriter, values_drop(op_inputs(map), 1));
  if (inner_space.count == 0) {
    return inline_region(rewriter, map->regions.at[0], VALUES(index));
  }
  const Op *inner = segop_begin_like(builder, map, inner_space, NO_VALUES);
  Values indices =
      values_concat(rewriter->values.arena, VALUES(index), inner->regions.at[0]->parameters);
  return body_end(builder, inline_region(rewriter, map->regions.at[0], indices));
}

// Fills the operator that the cursor is in with row `index` of an elementwise one, and ends it.
static void emit_row_operator(Rewriter *rewriter, const Op *op, Value *index) {
  Interchange *interchange = rewriter->state;
  const Region *combine = combining_region(op);
  Values combined = combined_parameters(op);
  Values parameters = rewriter->builder->region->parameters;
  size_t leading = combine->parameters.count - combined.count;
  rewrite_bind_all(rewriter, values_slice(combine->parameters, 0, leading),
                   values_slice(parameters, 0, leading));
  bind_rows(interchange, combined, values_drop(parameters, parameters.count - combined.count));
  FOR_EACH_OP (inner, combine) {
    Value *row = inner->code == OP_COPY ? map_get(&interchange->rows, inner->operands.at[0]) : NULL;
    if (row) {
      Value *copy = value_is_array(row) ? emit_unary(rewriter->builder, OP_COPY, row) : row;
      map_put(&interchange->rows, inner->results.at[0], copy);
    } else if (inner->code == OP_SEGMAP) {
      const Op *previous = builder_previous(rewriter->builder);
      bind_rows(interchange, inner->results, emit_row_of_map(rewriter, inner, index));
      rewrite_bind_emitted(rewriter, inner, previous);
    } else {
      rewrite_op(rewriter, inner);
    }
  }
  Values yields = values_copy(interchange->pass->scratch, combine->yields);
  for (size_t i = 0; i < yields.count; i++) {
    yields.at[i] = map_get(&interchange->rows, yields.at[i]);
  }
  region_end(rewriter->builder, yields);
  forget_rows(interchange, combine->parameters);
  FOR_EACH_OP (inner, combine) {
    forget_rows(interchange, inner->results);
  }
}

static bool has_own_asserts(const Region *combine) {
  FOR_EACH_OP (op, combine) {
    if (op_may_assert(op)) {
      return true;
    }
  }
  return false;
}

// An assert beside the operator's maps moves into the operator on rows, which never runs if there
// are no rows. So then the old operator runs once, if `is_used`, for the sake of its asserts alone.
static void keep_asserts(Rewriter *rewriter, const Region *combine, Value *is_used, Values position,
                         Values operands) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Value *has_no_rows = emit_immediate(builder, OP_EQ, value_size(operands.at[0], 0), 0);
  Op *branch = if_begin(builder, emit_and(builder, is_used, has_no_rows));
  inline_region(rewriter, combine,
                values_concat(arena, position, values_concat(arena, operands, operands)));
  if_end_void(builder, branch);
}

// Gives arrays whose axes are the op's segments, the operands' rows, and for a scan its last axis.
static Values emit_map_of_rows(Rewriter *rewriter, const Operands *operands) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  const Op *op = operands->op;
  Values space = rewritten_all(rewriter, op_inputs(op));
  size_t last = space.count - 1;
  Value *length = value_size(rewritten(rewriter, op_value(op, LABEL_INIT)), 0);
  const Op *map =
      segmap_begin(builder, values_concat(arena, values_slice(space, 0, last), VALUES(length)));
  Values outer = map->regions.at[0]->parameters;
  Value *index = outer.at[last];

  Values inits = emit_init_rows(rewriter, op, index);
  Op *inner = segop_begin_like(builder, op, values_drop(space, last), inits);
  Values point = values_concat(arena, values_slice(outer, 0, last), builder->region->parameters);
  Values arrays = values_slice(operands_at(operands, point), 0, inits.count);
  region_end(builder, emit_rows(builder, arrays, VALUES(index)));
  region_begin(builder, inner);
  emit_row_operator(rewriter, op, index);
  return body_end(builder, segop_end_plainly(builder, inner));
}

static void interchange_segop(Rewriter *rewriter, const Op *op) {
  Operands operands = operands_prepare(rewriter, op);
  if (has_own_asserts(op_operator(op))) {
    Builder *builder = rewriter->builder;
    Values space = rewritten_all(rewriter, op_inputs(op));
    Values origin = values_repeat(rewriter->values.arena, literal_i64(builder, 0), space.count);
    keep_asserts(rewriter, op_operator(op), emit_all_in_range(builder, origin, space), NO_VALUES,
                 rewritten_all(rewriter, op_group(op, LABEL_INIT)));
  }
  Values results = values_copy(rewriter->values.arena, emit_map_of_rows(rewriter, &operands));
  if (op->code == OP_SEGSCAN) {
    size_t rank = op_inputs(op).count;
    results = emit_all_permuted(rewriter->builder, results, axes_moving(rank - 1, rank));
  }
  rewrite_bind_all(rewriter, op->results, operands_finish(&operands, results));
}

// An accumulator has one neutral element for all of its bins. Here either the old one is filled
// with one scalar, or all rows have the same operator, so its first row serves. If it has no rows,
// nothing is ever combined.
static Values emit_shared_init(Rewriter *rewriter, const Op *open, Value *length) {
  Builder *builder = rewriter->builder;
  Values inits = op_group(open, LABEL_INIT);
  Value *zero = literal_i64(builder, 0);
  if (are_filled(inits)) {
    return emit_init_rows(rewriter, open, zero);
  }
  Op *branch = if_begin(builder, emit_binary(builder, OP_GT, length, zero));
  Values rows = emit_init_rows(rewriter, open, zero);
  if_else(builder, branch, rows);
  for (size_t i = 0; i < rows.count; i++) {
    rows.at[i] = emit_zeros(builder, rows.at[i]->type.scalar, rows.at[i]->type.sizes);
  }
  return body_end(builder, rows);
}

static void widen_accumulator(Rewriter *rewriter, const Op *open) {
  Interchange *interchange = rewriter->state;
  Builder *builder = rewriter->builder;
  size_t rank = op_index_count(open);
  Values destinations = rewritten_all(rewriter, op_inputs(open));
  Values inits = emit_shared_init(rewriter, open, value_size(destinations.at[0], rank));
  Op *wider = open_begin(builder, destinations, rank + 1, inits);
  wider->attributes = open->attributes;
  emit_row_operator(rewriter, open, region_begin(builder, wider).at[rank]);
  rewrite_bind_all(rewriter, open->results, op_end(builder, wider));
  set_add(&interchange->widened, open->results.at[0]);
}

// A contribution of rows becomes a map of contributions of their elements.
static void spread_contribution(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Values rows = rewritten_all(rewriter, op_group(op, LABEL_VALUES));
  Values position = rewritten_all(rewriter, op_group(op, LABEL_AT));
  const Op *open = accumulator_scope(op->operands.at[0]);
  if (has_own_asserts(op_operator(open))) {
    Values sizes = rewritten(rewriter, open->operands.at[0])->type.sizes;
    keep_asserts(rewriter, op_operator(open), emit_all_in_range(builder, position, sizes), position,
                 rows);
  }
  Values index =
      segmap_begin(builder, VALUES(value_size(rows.at[0], 0)))->regions.at[0]->parameters;
  values_append(rewriter->values.arena, &position, index);
  emit_contribute(builder, rewritten(rewriter, op->operands.at[0]), position,
                  emit_rows(builder, rows, index));
  body_end(builder, NO_VALUES);
}

static bool has_map_as_operator(Op *op, void *arena) {
  return op_operator(op) && !is_marked_sequential(op) && is_elementwise(arena, op);
}

// Loops.

static bool is_large_reduction(const Op *op) {
  return op->code == OP_SEGREDUCE && !is_tiny_segop(op);
}

// Whether it is computed from an index of a segop around it.
static bool follows_index(const Value *value, size_t steps_left) {
  const Op *op = value_binder(value)->op;
  if (!op || !op_is_inside_segop(op)) {
    return counter_limit(value) && op_is_segop(value->region->parent);
  }
  for (size_t i = 0; steps_left > 0 && i < op->operands.count; i++) {
    if (follows_index(op->operands.at[i], steps_left - 1)) {
      return true;
    }
  }
  return false;
}

static bool is_uneven_with_reduction(const Op *loop) {
  return follows_index(loop->operands.at[0], MAX_COUNT_STEPS) &&
         region_holds(loop_body(loop), is_large_reduction);
}

static bool reads_at_counter(Op *op, void *counter) {
  return op->code == OP_INDEX && values_contain(op->operands, counter);
}

static bool is_not_long_map(const Op *op) {
  return op_is_kernel(op) && (op->code != OP_SEGMAP || is_tiny_segop(op));
}

// Whether the loop only maps over the long rows of a matrix, and reads other elements in each step,
// as in a product that adds up the rows of one operand. The host's math functions must stay there,
// since the device's give other bits.
static bool sweeps_rows(const Op *loop) {
  const Region *body = loop_body(loop);
  bool is_nested = op_is_inside_segop(loop);
  FOR_EACH_OP (op, body) {
    if (!is_nested && (op_calls_library(op) || op->callee)) {
      return false;
    }
  }
  return (is_nested || value_rank(loop->results.at[0]) > 1) &&
         !region_holds(body, is_not_long_map) &&
         walk_region(body, reads_at_counter, body->parameters.at[0]);
}

// A segop whose sizes are the same in all steps does not. An access that is guarded in the loop is
// taken to rely on that guard alone.
static bool trusts_earlier_steps(Op *op, void *loop) {
  if (op_is_segop(op) && !any_is_inside_op(op_inputs(op), loop)) {
    return false;
  }
  return op_may_overrun(op) || (op_trusts_operands(op) && !any_is_inside_op(op->guards, loop));
}

// Once the elements go round on their own, one that fails no longer stops the others. So none may
// hang or fault in a step that such a failure should have kept from running.
static bool needs_steps_together(Op *loop) {
  const Region *body = loop_body(loop);
  FOR_EACH_OP (map, body) {
    if (map->code == OP_SEGMAP &&
        ((op_can_fail(map) && region_holds(body, op_may_not_end)) ||
         (op_can_fail_assert(map) && walk_region(body, trusts_earlier_steps, loop)))) {
      return true;
    }
  }
  return false;
}

static bool is_loop_of_maps(Op *op, void *arena) {
  if (op->code != OP_FOR || op->results.count == 0 || is_marked_sequential(op) ||
      op_is_in_operator(op) || !(is_uneven_with_reduction(op) || sweeps_rows(op))) {
    return false;
  }
  const Region *body = loop_body(op);
  for (size_t i = 0; i < op->results.count; i++) {
    Values sizes = loop_inits(op).at[i]->type.sizes;
    if (!values_equal(loop_carried(body).at[i]->type.sizes, sizes) ||
        !values_equal(body->yields.at[i]->type.sizes, sizes)) {
      return false;
    }
  }
  FOR_EACH_OP (inner, body) {
    // Code beside the maps is repeated for each element, so it must be light and need none of them.
    bool is_light = !values_contain_array(inner->results) || inner->code == OP_VIEW;
    if (inner->code == OP_SEGMAP ? inner->token != NULL : !is_light) {
      return false;
    }
  }
  return is_elementwise(arena, op) && !region_holds(body, op_uses_accumulator) &&
         !needs_steps_together(op);
}

// What is beside the body's maps never runs if there are no rows. So then its checks run alone.
static void keep_checks(Rewriter *rewriter, const Op *loop, Value *length) {
  Builder *builder = rewriter->builder;
  const Region *body = loop_body(loop);
  Op *branch = if_begin(builder, emit_immediate(builder, OP_EQ, length, 0));
  for_begin(builder, rewritten(rewriter, loop->operands.at[0]), NO_VALUES);
  rewrite_bind(rewriter, body->parameters.at[0], builder->region->parameters.at[0]);
  FOR_EACH_OP (op, body) {
    if (op->code != OP_SEGMAP) {
      rewrite_op(rewriter, op);
    }
  }
  body_end(builder, NO_VALUES);
  if_end_void(builder, branch);
}

static bool has_own_checks(const Region *body) {
  FOR_EACH_OP (op, body) {
    if (op->code != OP_SEGMAP && op_can_fail(op)) {
      return true;
    }
  }
  return false;
}

static void interchange_loop(Rewriter *rewriter, const Op *loop) {
  Builder *builder = rewriter->builder;
  Value *length = value_size(rewritten(rewriter, loop_inits(loop).at[0]), 0);
  if (has_own_checks(loop_body(loop))) {
    keep_checks(rewriter, loop, length);
  }
  Value *index = segmap_begin(builder, VALUES(length))->regions.at[0]->parameters.at[0];
  Values inits = emit_init_rows(rewriter, loop, index);
  Op *inner = for_begin(builder, rewritten(rewriter, loop->operands.at[0]), inits);
  emit_row_operator(rewriter, loop, index);
  rewrite_bind_all(rewriter, loop->results, body_end(builder, op_end(builder, inner)));
}

static bool can_interchange(Op *op, void *arena) {
  return has_map_as_operator(op, arena) || is_loop_of_maps(op, arena);
}

static bool interchange_op(Rewriter *rewriter, Op *op) {
  Interchange *interchange = rewriter->state;
  Pass *pass = interchange->pass;
  if (op->code == OP_INDEX || op->code == OP_VIEW) {
    Value *row = map_get(&interchange->rows, op->operands.at[0]);
    if (row) {
      rewrite_bind(rewriter, op->results.at[0], emit_read_of_row(rewriter, op, row));
    }
    return row != NULL;
  }
  // The rows of operands, inits and destinations have one length.
  if (!op_is_access_or_division(op)) {
    emit_as_proved(rewriter->builder);
  }
  if (op->code == OP_CONTRIBUTE && set_has(&interchange->widened, op->operands.at[0])) {
    spread_contribution(rewriter, op);
    return true;
  }
  if (is_loop_of_maps(op, pass->scratch)) {
    pass_remark(pass, REMARK_DONE, op->attributes.location,
                "its body is a map, so each element goes round the loop on its own");
    interchange_loop(rewriter, op);
    return true;
  }
  if (!has_map_as_operator(op, pass->scratch)) {
    return false;
  }
  pass_remark(pass, REMARK_DONE, op->attributes.location,
              "its operator is a map, so rows are combined element by element, in parallel");
  if (op->code == OP_OPEN) {
    widen_accumulator(rewriter, op);
  } else {
    interchange_segop(rewriter, op);
  }
  return true;
}

void pass_interchange(Pass *pass, Function *function) {
  do {
    while (walk_region(function->body, can_interchange, pass->scratch)) {
      Interchange interchange = {pass, {.arena = pass->scratch}, {.arena = pass->scratch}};
      rewrite_function(pass->module, function, pass->scratch, interchange_op, &interchange);
    }
  } while (split_operators(pass, function));
}
