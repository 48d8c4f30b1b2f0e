// The sizes of the arrays that a loop carries. Their types seldom show that they stay as they are,
// and often only the call does:
//
//   for(k; init: xs) |_, ys| { a, b = broadcast(ys, bias)  yield map(a, b) ... }
//
// Here `ys` keeps the size of `xs`, unless that is 1 and the bias is longer. So the analysis walks
// the entry again, assuming that every carried size is its initial one. It gives that up for each
// size that the body does not yield again, or yield broadcast with others, and repeats until the
// rest bear each other out. One decision then says whether those broadcasts leave them unchanged.
// If it does not, the variant uses only what was found with no assumption.
#include "passes/concretize/loops.h"

enum {
  MAX_WALKS = 8
};

typedef struct {
  ShapeAnalysis *analysis;
  const ShapeFacts *certain; // What is known with no assumption.
  Map changing;              // The sizes of loops' results that have been given up.
  // The rest is about the latest walk.
  SizeExpr *holds; // Whether the assumptions are true in a call.
  bool has_given_up;
  bool is_useful; // Some op that a variant can simplify has gained a size.
} Assumptions;

static SizeExpr *comparison(SizeExprPool *pool, Opcode code, SizeExpr *first, SizeExpr *second) {
  SizeExpr shape = {EXPR_SCALAR, code, SCALAR_I64, SCALAR_BOOL, .operands = {first, second}};
  return first && second ? expr_new(pool, shape) : NULL;
}

static SizeExpr *conjunction(SizeExprPool *pool, SizeExpr *first, SizeExpr *second) {
  if (!first || !second) {
    return NULL;
  }
  if (expr_is_constant(first, true) || expr_is_constant(second, true)) {
    return expr_is_constant(first, true) ? second : first;
  }
  return expr_new(
      pool, (SizeExpr){EXPR_SCALAR, OP_AND, SCALAR_BOOL, SCALAR_BOOL, .operands = {first, second}});
}

// Whether it is `initial`, or a broadcast of that with other sizes.
static bool stems_from(const SizeExpr *size, const SizeExpr *initial, int depth) {
  return size == initial || (size && size->kind == EXPR_BROADCAST && depth < MAX_WALKS &&
                             (stems_from(size->operands[0], initial, depth + 1) ||
                              stems_from(size->operands[1], initial, depth + 1)));
}

static void assume_size(Assumptions *assumptions, const Op *loop, size_t position, size_t axis) {
  ShapeAnalysis *analysis = assumptions->analysis;
  const Value *size = value_size(loop->results.at[position], axis);
  if (set_has(&assumptions->changing, size)) {
    return;
  }
  SizeExpr *initial = analysis_size(analysis, value_size(loop_inits(loop).at[position], axis));
  map_put(&analysis->facts.exprs, size, initial);
  for (size_t i = 0; i < loop->regions.count; i++) {
    const Value *carried = loop_carried(loop->regions.at[i]).at[position];
    if (value_owns_size(carried, axis)) {
      map_put(&analysis->facts.exprs, value_size(carried, axis), initial);
    }
  }
}

static void confirm_size(Assumptions *assumptions, const Op *loop, size_t position, size_t axis) {
  ShapeAnalysis *analysis = assumptions->analysis;
  const Value *size = value_size(loop->results.at[position], axis);
  SizeExpr *initial = analysis_expr(analysis, size);
  SizeExpr *next = analysis_expr(analysis, value_size(loop_body(loop)->yields.at[position], axis));
  if (!initial || next == initial) {
    return;
  }
  if (stems_from(next, initial, 0)) {
    SizeExpr *stays = comparison(&analysis->pool, OP_EQ, initial, next);
    assumptions->holds = conjunction(&analysis->pool, assumptions->holds, stays);
  } else {
    set_add(&assumptions->changing, size);
    assumptions->has_given_up = true;
  }
}

// Returns whether the loop has any size that its types leave open.
static bool visit_open_sizes(Assumptions *assumptions, const Op *loop,
                             void (*visit)(Assumptions *, const Op *, size_t, size_t)) {
  bool has_any = false;
  for (size_t i = 0; i < loop->results.count; i++) {
    for (size_t axis = 0; axis < value_rank(loop->results.at[i]); axis++) {
      if (value_owns_size(loop->results.at[i], axis)) {
        visit(assumptions, loop, i, axis);
        has_any = true;
      }
    }
  }
  return has_any;
}

static bool gains_size(const Assumptions *assumptions, const Op *op) {
  if (op->code != OP_BROADCAST && op->code != OP_EXPAND && op->code != OP_RESHAPE) {
    return false;
  }
  for (size_t i = 0; i < op->operands.count; i++) {
    for (size_t axis = 0; axis < value_rank(op->operands.at[i]); axis++) {
      const Value *size = value_size(op->operands.at[i], axis);
      if (map_get(&assumptions->analysis->facts.exprs, size) &&
          !map_get(&assumptions->certain->exprs, size)) {
        return true;
      }
    }
  }
  return false;
}

// An empty map gives its rows the size 0 where a loop's types leave it open, and a variant must not
// change that. So nothing is assumed unless the maps around a loop are known to have elements.
static SizeExpr *has_elements(ShapeAnalysis *analysis, const Op *op) {
  if (op_is_loop(op) || op->code == OP_IF || op->code == OP_MATCH) {
    return expr_constant(&analysis->pool, true);
  }
  Values arrays = op_inputs(op);
  if (arrays.count == 0 || !value_is_array(arrays.at[0])) {
    return NULL;
  }
  SizeExpr *length = analysis_expr(analysis, value_size(arrays.at[0], 0));
  return comparison(&analysis->pool, OP_NE, length, expr_constant(&analysis->pool, 0));
}

static void walk_assuming(Assumptions *assumptions, const Region *region, SizeExpr *is_in_rows) {
  ShapeAnalysis *analysis = assumptions->analysis;
  FOR_EACH_OP (op, region) {
    bool assumes = is_in_rows && op_is_loop(op) && visit_open_sizes(assumptions, op, assume_size);
    for (size_t i = 0; i < op->regions.count; i++) {
      walk_assuming(assumptions, op->regions.at[i],
                    conjunction(&analysis->pool, is_in_rows, has_elements(analysis, op)));
    }
    if (assumes) {
      visit_open_sizes(assumptions, op, confirm_size);
      assumptions->holds = conjunction(&analysis->pool, assumptions->holds, is_in_rows);
    }
    assumptions->is_useful |= gains_size(assumptions, op);
    analyse_op(analysis, op);
  }
}

static void walk_entry(Assumptions *assumptions, const Function *entry) {
  SizeExpr *always = expr_constant(&assumptions->analysis->pool, true);
  assumptions->holds = always;
  assumptions->has_given_up = false;
  assumptions->is_useful = false;
  analyse_parameters(assumptions->analysis, entry);
  walk_assuming(assumptions, entry->body, always);
}

// Returns whether some assumptions are left that bear each other out, and are of use.
static bool settle_assumptions(Assumptions *assumptions, const Function *entry) {
  assumptions->analysis->is_trial = true;
  size_t walks = 0;
  do {
    walk_entry(assumptions, entry);
  } while (assumptions->is_useful && assumptions->has_given_up && ++walks < MAX_WALKS);
  assumptions->analysis->is_trial = false;
  return assumptions->is_useful && !assumptions->has_given_up;
}

void analyse_loops(ShapeAnalysis *analysis, const Function *entry) {
  ShapeFacts certain = analysis->facts;
  size_t certain_count = analysis->pool.all.count;
  Assumptions assumptions = {analysis, &certain, .changing.arena = certain.exprs.arena};
  if (settle_assumptions(&assumptions, entry)) {
    analysis_set_origin(analysis, "loops", entry->attributes.location);
    Decision question = {DECIDE_LOOPS, .exprs = {&assumptions.holds, 1, 0}};
    analysis->loops_keep_sizes = analysis_decide(analysis, question);
  }
  if (analysis->loops_keep_sizes) {
    walk_entry(&assumptions, entry);
    analysis->assumed = analysis->facts;
  }
  analysis->facts = certain;
  // An expression that rests on a false assumption may have no value in a call that succeeds.
  for (size_t i = certain_count; i < analysis->pool.all.count; i++) {
    analysis->pool.all.at[i]->is_conditional = true;
  }
}

// The rewriting.

static bool is_kept(Variant *variant, const Op *loop, size_t position, size_t axis) {
  const Value *result = loop->results.at[position];
  return value_owns_size(result, axis) &&
         analysis_expr(variant->analysis, value_size(result, axis));
}

static void begin_loop_region(Variant *variant, Op *clone, const Region *region) {
  Builder *builder = variant->builder;
  Values parameters = region_begin(builder, clone);
  Values carried = loop_carried(region);
  for (size_t i = 0; i < carried.count; i++) {
    for (size_t axis = 0; axis < value_rank(carried.at[i]); axis++) {
      if (value_owns_size(carried.at[i], axis) && !is_kept(variant, region->parent, i, axis)) {
        value_own_size(builder->module, loop_carried(builder->region).at[i], axis);
      }
    }
  }
  inherit_names(parameters, region->parameters);
  rewrite_bind_all(&variant->rewriter, region->parameters, parameters);
}

static Values with_kept_sizes(Variant *variant, const Op *loop, Values yields) {
  Values carried = loop_carried(variant->builder->region);
  for (size_t i = 0; i < yields.count; i++) {
    Values shape = values_copy(variant->scratch, yields.at[i]->type.sizes);
    for (size_t axis = 0; axis < shape.count; axis++) {
      if (is_kept(variant, loop, i, axis)) {
        shape.at[axis] = value_size(carried.at[i], axis);
      }
    }
    yields.at[i] = emit_known_shape(variant->builder, yields.at[i], shape);
  }
  return yields;
}

void concretize_loop(Variant *variant, const Op *loop) {
  Op *clone = clone_op_begin(&variant->rewriter, loop);
  for (size_t i = 0; i < loop->regions.count; i++) {
    const Region *region = loop->regions.at[i];
    begin_loop_region(variant, clone, region);
    Values yields = rewrite_ops(&variant->rewriter, region);
    region_end(variant->builder,
               region == loop_body(loop) ? with_kept_sizes(variant, loop, yields) : yields);
  }
  Values results = op_end(variant->builder, clone);
  inherit_names(results, loop->results);
  rewrite_bind_all(&variant->rewriter, loop->results, results);
}
