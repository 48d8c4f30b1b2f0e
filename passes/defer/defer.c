// Keeps on the device the scalars that only kernels use, so that the host does not wait for them.
// Such a scalar is *deferred*, and lives in a *cell*, an array of one element:
//
//   sum = segreduce(n) ...                      cell = array(segreduce(n) ...)
//   mean = div(sum, count)                =>    segmap(n) |i| {
//   segmap(n) |i| { sub(xs[i], mean) }            yield sub(xs[i], div(cell[0], count))
//                                               }
//
// Every kernel that needs a cheap scalar op, such as that division, repeats it, and so it does with
// a read of an array that is still as it was; see reads.c. Costlier scalar ops and the other reads
// are collected, and run together in a kernel of one thread. deferred.c finds the scalars, and this
// file rewrites the host's code.
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/defer/deferred.h"
#include "passes/defer/reads.h"
#include "passes/passes.h"

enum {
  MAX_REPEATED_COST = 12,
  DIVISION_COST = 8,
  READ_COST = 2,
};

typedef struct {
  Pass *pass;
  Rewriter rewriter;
  Map deferred;
  Map repeatable_reads;
  Map cells;
  Map costs;   // Of repeating each value that kernels compute for themselves.
  Map uses;    // How many uses of each deferred value are still to be emitted.
  Ops pending; // Scalar ops that wait for a kernel of one thread.
} Deferrer;

static bool is_deferred(const Deferrer *deferrer, const Value *value) {
  return set_has(&deferrer->deferred, value);
}

static Value *read_cell(Builder *builder, Value *cell) {
  return emit_index(builder, cell, VALUES(literal_i64(builder, 0)));
}

// Binds the deferred ones among these values at the cursor, which is in a kernel. `bound` has those
// that are bound there already.
static void bind_in_kernel(Deferrer *deferrer, Values values, Map *bound) {
  Rewriter *rewriter = &deferrer->rewriter;
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (!is_deferred(deferrer, value) || !set_add(bound, value)) {
      continue;
    }
    Value *cell = map_get(&deferrer->cells, value);
    if (cell) {
      rewrite_bind(rewriter, value, read_cell(rewriter->builder, cell));
    } else {
      bind_in_kernel(deferrer, op_free_values(deferrer->pass->scratch, value->op), bound);
      clone_op(rewriter, value->op);
    }
  }
}

// Opens a kernel of one thread, in which the deferred ones among `inputs` are bound.
static void one_thread_begin(Deferrer *deferrer, const Op *cause, Values inputs) {
  Builder *builder = deferrer->rewriter.builder;
  segmap_begin(builder, VALUES(literal_i64(builder, 1)))->attributes.location =
      cause->attributes.location;
  bind_in_kernel(deferrer, inputs, &(Map){.arena = deferrer->pass->scratch});
}

// Emits a kernel that computes some values, in order, and gives cells to those that are kept.
static void store_in_cells(Deferrer *deferrer, Values computed, Values kept) {
  one_thread_begin(deferrer, computed.at[0]->op, computed);
  Values cells = body_end(deferrer->rewriter.builder, rewritten_all(&deferrer->rewriter, kept));
  inherit_names(cells, kept);
  for (size_t i = 0; i < kept.count; i++) {
    map_put(&deferrer->cells, kept.at[i], cells.at[i]);
  }
}

static ptrdiff_t *use_count(Deferrer *deferrer, const Value *value) {
  ptrdiff_t *count = map_get(&deferrer->uses, value);
  if (!count) {
    count = ARENA_NEW(deferrer->pass->scratch, ptrdiff_t);
    map_put(&deferrer->uses, value, count);
  }
  return count;
}

static void count_uses(Deferrer *deferrer, Values used, ptrdiff_t change) {
  for (size_t i = 0; i < used.count; i++) {
    if (is_deferred(deferrer, used.at[i])) {
      *use_count(deferrer, used.at[i]) += change;
    }
  }
}

static void count_uses_by(Deferrer *deferrer, const Op *op, ptrdiff_t change) {
  count_uses(deferrer, op->operands, change);
  for (size_t i = 0; i < op->regions.count; i++) {
    FOR_EACH_OP (inner, op->regions.at[i]) {
      count_uses_by(deferrer, inner, change);
    }
    count_uses(deferrer, op->regions.at[i]->yields, change);
  }
}

// Emits the pending ops as one kernel. A value that only they use needs no cell.
static void run_pending(Deferrer *deferrer) {
  Arena *arena = deferrer->pass->scratch;
  Values computed = NO_VALUES;
  for (size_t i = 0; i < deferrer->pending.count; i++) {
    values_append(arena, &computed, deferrer->pending.at[i]->results);
    count_uses_by(deferrer, deferrer->pending.at[i], -1);
  }
  deferrer->pending.count = 0;
  Values kept = NO_VALUES;
  for (size_t i = 0; i < computed.count; i++) {
    if (*use_count(deferrer, computed.at[i]) > 0) {
      VECTOR_PUSH(arena, &kept, computed.at[i]);
    }
  }
  if (computed.count > 0) {
    store_in_cells(deferrer, computed, kept);
  }
}

// The result is 0 if kernels should not repeat the op.
static size_t repetition_cost(const Deferrer *deferrer, const Op *op) {
  bool is_read = set_has(&deferrer->repeatable_reads, op);
  if (!is_read && (!opcode_is_scalar(op->code) || op_calls_library(op))) {
    return 0;
  }
  size_t cost = op_has_trait(op, TRAIT_DIVIDES) || op->code == OP_SQRT ? DIVISION_COST : 1;
  cost = is_read ? READ_COST : cost;
  for (size_t i = 0; i < op->operands.count; i++) {
    const Value *operand = op->operands.at[i];
    const size_t *known = map_get(&deferrer->costs, operand);
    if (is_deferred(deferrer, operand) && !known && !map_get(&deferrer->cells, operand)) {
      return 0;
    }
    cost += known ? *known : 0;
  }
  return cost <= MAX_REPEATED_COST ? cost : 0;
}

static void defer_scalar_op(Deferrer *deferrer, Op *op) {
  // What a team of one point gives is in a cell already.
  Value *array = op->code == OP_INDEX ? op->operands.at[0] : NULL;
  if (array && array->op && op_is_team(array->op) && register_count(array->type) == 1 &&
      value_rank(array) == 1) {
    map_put(&deferrer->cells, op->results.at[0], rewritten(&deferrer->rewriter, array));
    return;
  }
  size_t cost = repetition_cost(deferrer, op);
  if (cost == 0) {
    VECTOR_PUSH(deferrer->pass->scratch, &deferrer->pending, op);
    return;
  }
  size_t *known = ARENA_NEW(deferrer->pass->scratch, size_t);
  *known = cost;
  map_put(&deferrer->costs, op->results.at[0], known);
}

// A cell that holds any scalar, deferred or not. A cell that is made here is not remembered, since
// it may be out of scope at the value's next use.
static Value *cell_of(Deferrer *deferrer, Value *value) {
  Builder *builder = deferrer->rewriter.builder;
  if (!is_deferred(deferrer, value)) {
    return emit_unary(builder, OP_ARRAY, rewritten(&deferrer->rewriter, value));
  }
  Value *cell = map_get(&deferrer->cells, value);
  if (!cell) {
    store_in_cells(deferrer, VALUES(value), VALUES(value));
    cell = map_get(&deferrer->cells, value);
    map_put(&deferrer->cells, value, NULL);
  }
  return cell;
}

// Clones a segop, which reads the cells that it needs, and puts its deferred totals in new ones.
static void rewrite_kernel(Deferrer *deferrer, const Op *op) {
  Rewriter *rewriter = &deferrer->rewriter;
  Arena *arena = deferrer->pass->scratch;
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    clone_region_begin(rewriter, clone, op->regions.at[i]);
    bind_in_kernel(deferrer, region_free_values(arena, op->regions.at[i]), &(Map){.arena = arena});
    region_end(rewriter->builder, rewrite_ops(rewriter, op->regions.at[i]));
  }
  Values results = op_end(rewriter->builder, clone);
  inherit_names(results, op->results);
  rewrite_bind_all(rewriter, op->results, results);
  for (size_t i = 0; i < results.count; i++) {
    if (is_deferred(deferrer, op->results.at[i])) {
      map_put(&deferrer->cells, op->results.at[i],
              emit_unary(rewriter->builder, OP_ARRAY, results.at[i]));
      pass_remark(deferrer->pass, REMARK_DONE, op->attributes.location,
                  "the total of %s stays on the device", source_name(op));
    }
  }
}

// An update whose index or value is on the device becomes a scatter by one thread.
static void update_on_device(Deferrer *deferrer, const Op *op) {
  Rewriter *rewriter = &deferrer->rewriter;
  Builder *builder = rewriter->builder;
  Value *array = rewritten(rewriter, op->operands.at[0]);
  Value *accumulator = emit_open(builder, VALUES(array), value_rank(array));
  one_thread_begin(deferrer, op, op->operands);
  emit_contribute(builder, accumulator, rewritten_all(rewriter, op_group(op, LABEL_AT)),
                  rewritten_all(rewriter, op_group(op, LABEL_VALUE)));
  body_end(builder, NO_VALUES);
  rewrite_bind_all(rewriter, op->results, emit_close(builder, accumulator));
}

static Values rewrite_host_ops(Deferrer *deferrer, const Region *region);

static bool is_carried_in_cell(const Deferrer *deferrer, const Op *op, size_t position) {
  Values carried = op->code == OP_IF ? op->results : loop_carried(loop_body(op));
  return is_deferred(deferrer, carried.at[position]);
}

static void rewrite_control_region(void *state, const Region *old) {
  Deferrer *deferrer = state;
  Builder *builder = deferrer->rewriter.builder;
  const Op *op = old->parent;
  inherit_parameters(&deferrer->rewriter, old);
  for (size_t i = 0; i < op->results.count; i++) {
    if (op_is_loop(op) && is_carried_in_cell(deferrer, op, i)) {
      map_put(&deferrer->cells, loop_carried(old).at[i], loop_carried(builder->region).at[i]);
    }
  }
  Values yields = rewrite_host_ops(deferrer, old);
  for (size_t i = 0; i < op->results.count; i++) {
    if (is_carried_in_cell(deferrer, op, i) && (op->code == OP_IF || old == loop_body(op))) {
      yields.at[i] = cell_of(deferrer, old->yields.at[i]);
    }
  }
  region_end(builder, yields);
}

// For a loop or a branch around kernels. A loop carries each deferred scalar in a cell.
static void rewrite_control(Deferrer *deferrer, const Op *op) {
  Rewriter *rewriter = &deferrer->rewriter;
  Values inits = op_is_loop(op) ? rewritten_all(rewriter, loop_inits(op)) : NO_VALUES;
  for (size_t i = 0; i < inits.count; i++) {
    if (is_carried_in_cell(deferrer, op, i)) {
      inits.at[i] = cell_of(deferrer, loop_inits(op).at[i]);
    }
  }
  Values results = rebuild_control(rewriter, op, inits, rewrite_control_region, deferrer);
  inherit_names(results, op->results);
  for (size_t i = 0; i < results.count; i++) {
    Value *old = op->results.at[i];
    if (is_deferred(deferrer, old)) {
      map_put(&deferrer->cells, old, results.at[i]);
    } else if (is_carried_in_cell(deferrer, op, i)) {
      rewrite_bind(rewriter, old, read_cell(rewriter->builder, results.at[i]));
    } else {
      rewrite_bind(rewriter, old, results.at[i]);
    }
  }
}

static void rewrite_host_op(Deferrer *deferrer, Op *op) {
  bool is_control = directs_kernels(op);
  if (!op_is_segop(op) && !is_control && op->results.count > 0 &&
      is_deferred(deferrer, op->results.at[0])) {
    defer_scalar_op(deferrer, op);
    return;
  }
  // Anything else may use what is pending, or update what that reads.
  if (!opcode_is_scalar(op->code) && op->code != OP_VIEW && !op_is_guard(op)) {
    run_pending(deferrer);
  }
  deferrer->rewriter.builder->attributes.location = op->attributes.location;
  if (op_is_segop(op)) {
    rewrite_kernel(deferrer, op);
  } else if (is_control) {
    rewrite_control(deferrer, op);
  } else if (op->code == OP_UPDATE && set_has_any(&deferrer->deferred, op->operands)) {
    update_on_device(deferrer, op);
  } else {
    rewrite_op(&deferrer->rewriter, op);
  }
}

static Values rewrite_host_ops(Deferrer *deferrer, const Region *region) {
  FOR_EACH_OP (op, region) {
    rewrite_host_op(deferrer, op);
  }
  run_pending(deferrer);
  return rewritten_all(&deferrer->rewriter, region->yields);
}

void pass_defer(Pass *pass, Function *function) {
  Arena *arena = pass->scratch;
  Deferrer deferrer = {pass, .deferred = find_deferred(arena, function), .cells.arena = arena,
                       .costs.arena = arena, .uses.arena = arena};
  if (!function->is_entry || deferrer.deferred.count == 0) {
    return;
  }
  deferrer.repeatable_reads = find_repeatable_reads(arena, function, &deferrer.deferred);
  FOR_EACH_OP (op, function->body) {
    count_uses_by(&deferrer, op, 1);
  }
  Region old = detach_body(function);
  Builder builder = builder_at_end(pass->module, function->body);
  deferrer.rewriter = rewriter_new(&builder, arena, NULL, NULL);
  region_end(&builder, rewrite_host_ops(&deferrer, &old));
}
