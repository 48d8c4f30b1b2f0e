// Gives each independent part of an operator an op of its own, so that each can get the algorithm
// that suits it:
//
//   sums, count = segreduce(n; init: zeros, 0) ... |a, u, b, v| { yield a + b, add(u, v) }
//
// becomes
//
//   sums = segreduce(n; init: zeros) ... |a, b| { yield a + b }
//   count = segreduce(n; init: 0) ... |u, v| { yield add(u, v) }
//
// A body that is costly, or has effects, runs once beforehand. An accumulator becomes several, and
// each contribution goes to all of them.
#include "passes/interchange/split.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/idioms.h"
#include "passes/common/operands.h"
#include "passes/interchange/parts.h"

typedef struct {
  const OperatorParts *parts;
  Values accumulators; // One for each part.
} SplitAccumulator;

typedef struct {
  Pass *pass;
  Map accumulators; // From an old one to its SplitAccumulator.
} Splitter;

// Null unless the op should be split.
static const OperatorParts *parts_to_split(Arena *arena, const Op *op) {
  if (!op_operator(op) || !values_contain_array(op_group(op, LABEL_INIT)) ||
      is_marked_sequential(op)) {
    return NULL;
  }
  const OperatorParts *parts = find_parts(arena, op_operator(op));
  return parts->parts.count > 1 ? parts : NULL;
}

static bool should_be_split(Op *op, void *arena) {
  return parts_to_split(arena, op) != NULL;
}

static void split_segop(Rewriter *rewriter, const Op *op, const OperatorParts *parts) {
  Builder *builder = rewriter->builder;
  emit_as_proved(builder);
  Operands operands = operands_prepare(rewriter, op);
  Values space = rewritten_all(rewriter, op_inputs(op));
  Values inits = rewritten_all(rewriter, op_group(op, LABEL_INIT));
  Values combined = values_copy(rewriter->values.arena, inits);
  for (size_t i = 0; i < parts->parts.count; i++) {
    const OperatorPart *part = parts->parts.at[i];
    Op *own = segop_begin_like(builder, op, space, values_of_part(parts, part, inits));
    Values yields = operands_at(&operands, builder->region->parameters);
    region_end(builder, values_of_part(parts, part, yields));
    add_operator_of_part(rewriter, own, parts, part);
    place_part(parts, part, segop_end_plainly(builder, own), combined);
  }
  rewrite_bind_all(rewriter, op->results, operands_finish(&operands, combined));
}

static void split_open(Rewriter *rewriter, const Op *open, const OperatorParts *parts) {
  Splitter *splitter = rewriter->state;
  Arena *arena = splitter->pass->scratch;
  Values destinations = rewritten_all(rewriter, op_inputs(open));
  Values inits = rewritten_all(rewriter, op_group(open, LABEL_INIT));
  SplitAccumulator *split = ARENA_NEW(arena, SplitAccumulator);
  split->parts = parts;
  for (size_t i = 0; i < parts->parts.count; i++) {
    const OperatorPart *part = parts->parts.at[i];
    Op *own = open_begin(rewriter->builder, values_of_part(parts, part, destinations),
                         op_index_count(open), values_of_part(parts, part, inits));
    own->attributes = open->attributes;
    add_operator_of_part(rewriter, own, parts, part);
    values_append(arena, &split->accumulators, op_end(rewriter->builder, own));
  }
  map_put(&splitter->accumulators, open->results.at[0], split);
}

static void split_contribution(Rewriter *rewriter, const Op *op, const SplitAccumulator *split) {
  Values position = rewritten_all(rewriter, op_group(op, LABEL_AT));
  Values values = rewritten_all(rewriter, op_group(op, LABEL_VALUES));
  for (size_t i = 0; i < split->accumulators.count; i++) {
    emit_contribute(rewriter->builder, split->accumulators.at[i], position,
                    values_of_part(split->parts, split->parts->parts.at[i], values));
  }
}

static void split_close(Rewriter *rewriter, const Op *op, const SplitAccumulator *split) {
  Values results = values_copy(rewriter->values.arena, op->results);
  for (size_t i = 0; i < split->accumulators.count; i++) {
    place_part(split->parts, split->parts->parts.at[i],
               emit_close(rewriter->builder, split->accumulators.at[i]), results);
  }
  rewrite_bind_all(rewriter, op->results, results);
}

static bool split_op(Rewriter *rewriter, Op *op) {
  Splitter *splitter = rewriter->state;
  if (op->code == OP_CONTRIBUTE || op->code == OP_CLOSE) {
    const SplitAccumulator *split = map_get(&splitter->accumulators, op->operands.at[0]);
    if (split) {
      (op->code == OP_CLOSE ? split_close : split_contribution)(rewriter, op, split);
    }
    return split != NULL;
  }
  const OperatorParts *parts = parts_to_split(splitter->pass->scratch, op);
  if (!parts) {
    return false;
  }
  pass_remark(splitter->pass, REMARK_DONE, op->attributes.location,
              "its operator has %zu independent parts, which are combined separately",
              parts->parts.count);
  (op->code == OP_OPEN ? split_open : split_segop)(rewriter, op, parts);
  return true;
}

bool split_operators(Pass *pass, Function *function) {
  if (!walk_region(function->body, should_be_split, pass->scratch)) {
    return false;
  }
  Splitter splitter = {pass, {.arena = pass->scratch}};
  rewrite_function(pass->module, function, pass->scratch, split_op, &splitter);
  remove_dead_code(function, pass->scratch);
  return true;
}
