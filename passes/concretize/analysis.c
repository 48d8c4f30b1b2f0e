// Walks an entry in program order, so that keys mean the same in every process. Each size gets a
// expression, and a rule for each op adds the decisions that its code depends on to the plan.
#include "passes/concretize/analysis.h"

#include "ir/walk.h"
#include "passes/concretize/loops.h"

#include <string.h>

SizeExpr *analysis_expr(ShapeAnalysis *analysis, const Value *value) {
  if (value->kind == VALUE_LITERAL && scalar_is(value->type.scalar, CLASS_BITS)) {
    return expr_constant(&analysis->pool, (int64_t)value->bits);
  }
  return map_get(&analysis->facts.exprs, value);
}

// An empty map's rows have the size 0 where theirs would be negative, so such calls get no key.
SizeExpr *analysis_size(ShapeAnalysis *analysis, const Value *size) {
  SizeExpr *expr = analysis_expr(analysis, size);
  if (!expr || (expr->kind == EXPR_CONSTANT && expr->number < 0)) {
    return NULL;
  }
  expr->is_size = true;
  expr->is_conditional |= analysis->pool.is_conditional;
  return expr;
}

void analysis_set_origin(ShapeAnalysis *analysis, const char *subject, Location location) {
  if (location.file && (!analysis->file || strcmp(analysis->file, location.file) != 0)) {
    analysis->file = arena_string(analysis->pool.arena, location.file, strlen(location.file));
  }
  location.file = location.file ? analysis->file : NULL;
  analysis->pool.origin = (SizeOrigin){subject, location};
}

static void want_exprs(Arena *scratch, SizeExprs *wanted, SizeExpr *const *exprs, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (exprs[i] && !exprs[i]->is_needed) {
      exprs[i]->is_needed = true;
      VECTOR_PUSH(scratch, wanted, exprs[i]);
    }
  }
}

// Marks the expressions that the decision needs, unless the plan would then have too many.
static bool reserve_exprs(ShapeAnalysis *analysis, const Decision *decision) {
  Arena *scratch = analysis->facts.exprs.arena;
  size_t room = MAX_KEY_EXPRS - analysis->plan.exprs.count;
  SizeExprs wanted = {0};
  want_exprs(scratch, &wanted, decision->exprs.at, decision->exprs.count);
  want_exprs(scratch, &wanted, decision->checks.at, decision->checks.count);
  for (size_t i = 0; i < wanted.count && wanted.count <= room; i++) {
    want_exprs(scratch, &wanted, wanted.at[i]->operands, MAX_EXPR_OPERANDS);
  }
  bool fits = wanted.count <= room;
  for (size_t i = 0; i < wanted.count; i++) {
    wanted.at[i]->is_needed = fits;
    if (fits) {
      VECTOR_PUSH(analysis->pool.arena, &analysis->plan.exprs, wanted.at[i]);
    }
  }
  return fits;
}

static Decision *add_decision(ShapeAnalysis *analysis, Decision decision) {
  Arena *arena = analysis->pool.arena;
  KeyPlan *plan = &analysis->plan;
  Decision *added = ARENA_NEW(arena, Decision);
  *added = decision;
  added->origin = analysis->pool.origin;
  added->checks = (SizeExprs){0};
  added->exprs = (SizeExprs){0};
  for (size_t i = 0; i < decision.exprs.count; i++) {
    VECTOR_PUSH(arena, &added->exprs, decision.exprs.at[i]);
  }
  plan->key_bytes += decision_bytes(added);
  VECTOR_PUSH(arena, &plan->decisions, added);
  return added;
}

Decision *analysis_decide(ShapeAnalysis *analysis, Decision decision) {
  uintptr_t question[4 + 2 * MAX_RANK] = {decision.kind, decision.rank, decision.word,
                                          decision.has_cut};
  for (size_t i = 0; i < decision.exprs.count; i++) {
    question[4 + i] = (uintptr_t)decision.exprs.at[i];
  }
  size_t length = (4 + decision.exprs.count) * sizeof question[0];
  Decision *earlier = dictionary_get(&analysis->questions, question, length);
  bool has_room = earlier || analysis->plan.key_bytes + decision_bytes(&decision) <= MAX_KEY_BYTES;
  if (analysis->is_trial || !has_room || !reserve_exprs(analysis, &decision)) {
    return NULL;
  }
  if (!earlier) {
    earlier = add_decision(analysis, decision);
    dictionary_put(&analysis->questions, question, length, earlier);
  }
  return earlier;
}

static void bind_word(ShapeAnalysis *analysis, const Value *value, size_t word, const char *name) {
  analysis->pool.origin.subject = name;
  map_put(&analysis->facts.exprs, value, expr_word(&analysis->pool, word));
}

static const char *copy_name(Arena *arena, const Value *value, const char *fallback) {
  return value->name ? arena_string(arena, value->name, strlen(value->name)) : fallback;
}

static void analyse_parameter(ShapeAnalysis *analysis, const Value *parameter) {
  Arena *arena = analysis->pool.arena;
  size_t word = analysis->plan.word_count;
  size_t rank = value_rank(parameter);
  analysis->plan.word_count += argument_word_count(rank);
  const char *name =
      copy_name(arena, parameter, arena_format(arena, "argument %zu", parameter->position + 1));
  if (rank == 0) {
    if (scalar_is(parameter->type.scalar, CLASS_BITS)) {
      bind_word(analysis, parameter, word, name);
    }
    return;
  }
  analysis->pool.origin.subject = name;
  Decision layout = {DECIDE_LAYOUT, .rank = rank, .word = word};
  map_put(&analysis->facts.decisions, parameter, analysis_decide(analysis, layout));
  for (size_t axis = 0; axis < rank; axis++) {
    const Value *size = value_size(parameter, axis);
    if (value_owns_size(parameter, axis)) {
      const char *unnamed = arena_format(arena, "size %zu of %s", axis, name);
      bind_word(analysis, size, word + SIZE_WORDS + axis, copy_name(arena, size, unnamed));
    }
  }
}

void analyse_parameters(ShapeAnalysis *analysis, const Function *entry) {
  Arena *scratch = analysis->questions.map.arena;
  analysis->facts = (ShapeFacts){.exprs.arena = scratch, .decisions.arena = scratch};
  analysis->plan.word_count = 0;
  analysis_set_origin(analysis, "", entry->attributes.location);
  for (size_t i = 0; i < entry->body->parameters.count; i++) {
    analyse_parameter(analysis, entry->body->parameters.at[i]);
  }
}

// The rules: how each op's sizes follow from its operands', and what there is to decide about it.

typedef struct {
  ShapeAnalysis *analysis;
  SizeExprPool *pool;
  Arena *scratch;
  const Op *op;
  SizeExprs checks; // What the op checks, beyond what its sizes' expressions do.
} SizeRule;

static SizeExpr *expr_of(const SizeRule *rule, const Value *value) {
  return analysis_expr(rule->analysis, value);
}

static SizeExpr *size_of(const SizeRule *rule, const Value *array, size_t axis) {
  return analysis_size(rule->analysis, value_size(array, axis));
}

static bool are_all_known(SizeExprs exprs) {
  for (size_t i = 0; i < exprs.count; i++) {
    if (!exprs.at[i]) {
      return false;
    }
  }
  return true;
}

// Records the expression of a size, if the array owns that size.
static void give_size(const SizeRule *rule, const Value *array, size_t axis, SizeExpr *size) {
  if (value_owns_size(array, axis)) {
    map_put(&rule->analysis->facts.exprs, value_size(array, axis), size);
  }
}

static void require(SizeRule *rule, SizeExpr *expr) {
  VECTOR_PUSH(rule->scratch, &rule->checks, expr);
}

// Asks whether a size is 0, 1 or more, or only whether it is 1, unless the key says that already.
static void decide_extent(const SizeRule *rule, DecisionKind kind, size_t axis, SizeExpr *size) {
  if (!size || size->kind == EXPR_CONSTANT || (kind == DECIDE_UNIT && size->has_extent)) {
    return;
  }
  Decision decision = {kind, .exprs = {&size, 1, 0}, .checks = rule->checks, .axis = axis};
  size->has_extent |= analysis_decide(rule->analysis, decision) && kind == DECIDE_EXTENT;
}

static void analyse_scalar_op(const SizeRule *rule) {
  const Op *op = rule->op;
  Values inputs = op_inputs(op);
  Value *result = op->results.at[0];
  if (!scalar_is(result->type.scalar, CLASS_BITS) || inputs.count > MAX_EXPR_OPERANDS) {
    return;
  }
  SizeExpr shape = {EXPR_SCALAR, op->code, inputs.at[0]->type.scalar, .to = result->type.scalar};
  for (size_t i = 0; i < inputs.count; i++) {
    shape.operands[i] = expr_of(rule, inputs.at[i]);
    if (!shape.operands[i]) {
      return;
    }
  }
  map_put(&rule->analysis->facts.exprs, result, expr_new(rule->pool, shape));
}

static void analyse_map(const SizeRule *rule) {
  Values rows = rule->op->regions.at[0]->yields;
  for (size_t i = 0; i < rows.count; i++) {
    for (size_t axis = 0; axis < value_rank(rows.at[i]); axis++) {
      give_size(rule, rule->op->results.at[i], axis + 1, size_of(rule, rows.at[i], axis));
    }
  }
}

static void analyse_lengths(const SizeRule *rule) {
  Values arrays = op_inputs(rule->op);
  for (size_t i = 0; i < arrays.count; i++) {
    decide_extent(rule, DECIDE_UNIT, 0, size_of(rule, arrays.at[i], 0));
  }
}

static void analyse_construction(const SizeRule *rule, Values shape) {
  for (size_t axis = 0; axis < shape.count; axis++) {
    decide_extent(rule, DECIDE_EXTENT, axis, analysis_size(rule->analysis, shape.at[axis]));
  }
}

static void analyse_topk(SizeRule *rule) {
  const Value *array = rule->op->operands.at[0];
  size_t last = value_rank(array) - 1;
  SizeExpr *count = size_of(rule, rule->op->results.at[0], last);
  require(rule, expr_binary(rule->pool, EXPR_AT_MOST, count, size_of(rule, array, last)));
  decide_extent(rule, DECIDE_EXTENT, last, count);
}

// For an op that gives its first operand a new size along an axis.
static void resize(const SizeRule *rule, size_t axis, SizeExpr *size) {
  give_size(rule, rule->op->results.at[0], axis, size);
  if (size != size_of(rule, rule->op->operands.at[0], axis)) {
    decide_extent(rule, DECIDE_EXTENT, axis, size);
  }
}

static SizeExpr *sum_of(const SizeRule *rule, SizeExpr *first, SizeExpr *second, SizeExpr *third) {
  SizeExpr shape = {EXPR_SUM, .operands = {first, second, third}};
  return first && second && third ? expr_new(rule->pool, shape) : NULL;
}

static void analyse_pad(const SizeRule *rule) {
  const Op *op = rule->op;
  Values before = op_group(op, LABEL_BEFORE);
  Values after = op_group(op, LABEL_AFTER);
  for (size_t axis = 0; axis < before.count; axis++) {
    SizeExpr *size = size_of(rule, op->operands.at[0], axis);
    SizeExpr *leading = expr_of(rule, before.at[axis]);
    resize(rule, axis, sum_of(rule, size, leading, expr_of(rule, after.at[axis])));
  }
}

static void analyse_concat(const SizeRule *rule) {
  Values pieces = op_inputs(rule->op);
  size_t axis = op_axis(rule->op);
  SizeExpr *total = size_of(rule, pieces.at[0], axis);
  for (size_t i = 1; i < pieces.count; i++) {
    total = sum_of(rule, total, size_of(rule, pieces.at[i], axis), expr_constant(rule->pool, 0));
  }
  resize(rule, axis, total);
}

static void analyse_slice(const SizeRule *rule) {
  static const Label BOUNDS[] = {LABEL_START, LABEL_STOP, LABEL_STEP};
  const Op *op = rule->op;
  size_t axis = op_axis(op);
  SizeExpr shape = {EXPR_SLICE, .operands = {size_of(rule, op->operands.at[0], axis), NULL, NULL,
                                             expr_constant(rule->pool, 1)}};
  bool is_known = shape.operands[0] != NULL;
  for (size_t i = 0; i < COUNT_OF(BOUNDS); i++) {
    const Value *bound = op_value(op, BOUNDS[i]);
    if (bound) {
      shape.operands[i + 1] = expr_of(rule, bound);
      is_known &= shape.operands[i + 1] != NULL;
    }
  }
  resize(rule, axis, is_known ? expr_new(rule->pool, shape) : NULL);
}

// A requested size, or `fallback` where that is -1. An owned size or a literal shows that it is
// not.
static SizeExpr *requested_or(const SizeRule *rule, const Value *requested, SizeExpr *fallback) {
  SizeExpr *size = expr_of(rule, requested);
  if (requested->kind == VALUE_SIZE || (size && size->kind == EXPR_CONSTANT && size->number >= 0)) {
    return size;
  }
  return expr_binary(rule->pool, EXPR_OR_ELSE, size, fallback);
}

static SizeExpr *product_of(const SizeRule *rule, SizeExprs sizes) {
  SizeExpr *product = expr_constant(rule->pool, 1);
  for (size_t i = 0; i < sizes.count; i++) {
    product = expr_binary(rule->pool, EXPR_PRODUCT, product, sizes.at[i]);
  }
  return product;
}

// The sizes of a reshape of `count` elements, with the one that is -1 inferred.
static SizeExprs reshaped_sizes(SizeRule *rule, SizeExpr *count) {
  SizeExprPool *pool = rule->pool;
  Values requested = op_group(rule->op, LABEL_SHAPE);
  SizeExprs sizes = {0};
  SizeExpr *inferred_count = expr_constant(pool, 0);
  for (size_t k = 0; k < requested.count; k++) {
    const Value *size = requested.at[k];
    VECTOR_PUSH(rule->scratch, &sizes, requested_or(rule, size, expr_constant(pool, 1)));
    if (sizes.at[k] != expr_of(rule, size)) {
      inferred_count = expr_binary(pool, EXPR_TALLY, inferred_count, expr_of(rule, size));
    }
  }
  SizeExpr *inferred = expr_binary(pool, EXPR_QUOTIENT, count, product_of(rule, sizes));
  for (size_t k = 0; k < requested.count; k++) {
    sizes.at[k] = requested_or(rule, requested.at[k], inferred);
  }
  require(rule, inferred_count);
  require(rule, expr_binary(pool, EXPR_EQUAL, count, product_of(rule, sizes)));
  return sizes;
}

static void analyse_reshape(SizeRule *rule) {
  const Op *op = rule->op;
  Decision decision = {DECIDE_RESHAPE, .rank = value_rank(op->operands.at[0])};
  for (size_t axis = 0; axis < decision.rank; axis++) {
    VECTOR_PUSH(rule->scratch, &decision.exprs, size_of(rule, op->operands.at[0], axis));
  }
  SizeExprs sizes = reshaped_sizes(rule, product_of(rule, decision.exprs));
  for (size_t k = 0; k < sizes.count; k++) {
    give_size(rule, op->results.at[0], k, sizes.at[k]);
    VECTOR_PUSH(rule->scratch, &decision.exprs, sizes.at[k]);
  }
  decision.checks = rule->checks;
  decision.has_cut = sizes.count > 1 && value_defined_by(op->operands.at[0], OP_TRANSPOSE);
  if (!are_all_known(decision.exprs) || !are_all_known(decision.checks)) {
    return;
  }
  Decision *taken = analysis_decide(rule->analysis, decision);
  map_put(&rule->analysis->facts.decisions, op, taken);
  for (size_t k = 0; taken && k < sizes.count; k++) {
    sizes.at[k]->has_extent = true;
  }
}

// Asks of each axis of each input whether it is stretched. The inputs' axes line up with the last
// of the result's sizes.
static void decide_expansions(const SizeRule *rule, SizeExprs sizes) {
  Values inputs = op_inputs(rule->op);
  if (sizes.count == 0 || !are_all_known(sizes) || !are_all_known(rule->checks)) {
    return;
  }
  VECTOR(Decision *) decisions = {0};
  bool has_any = false;
  for (size_t i = 0; i < inputs.count; i++) {
    size_t rank = value_rank(inputs.at[i]);
    for (size_t axis = 0; axis < rank; axis++) {
      SizeExpr *pair[] = {size_of(rule, inputs.at[i], axis), sizes.at[sizes.count - rank + axis]};
      Decision question = {DECIDE_EXPAND, .exprs = {pair, 2, 0}, .checks = rule->checks,
                           .operand = inputs.count > 1 ? i + 1 : 0, .axis = axis};
      bool is_open = pair[0] != pair[1] && !expr_is_constant(pair[0], 1);
      Decision *decision = is_open ? analysis_decide(rule->analysis, question) : NULL;
      if (is_open && !decision) {
        return;
      }
      has_any |= is_open;
      VECTOR_PUSH(rule->scratch, &decisions, decision);
    }
  }
  map_put(&rule->analysis->facts.decisions, rule->op, has_any ? (void *)decisions.at : NULL);
}

static void analyse_expand(SizeRule *rule) {
  const Value *input = rule->op->operands.at[0];
  Values requested = op_group(rule->op, LABEL_SHAPE);
  size_t added = requested.count - value_rank(input);
  SizeExprs sizes = {0};
  for (size_t k = 0; k < requested.count; k++) {
    SizeExpr *old = k < added ? expr_constant(rule->pool, -1) : size_of(rule, input, k - added);
    SizeExpr *size = requested_or(rule, requested.at[k], old);
    SizeExpr *common = k < added ? size : expr_binary(rule->pool, EXPR_BROADCAST, old, size);
    require(rule, expr_binary(rule->pool, EXPR_EQUAL, common, size));
    give_size(rule, rule->op->results.at[0], k, size);
    VECTOR_PUSH(rule->scratch, &sizes, size);
  }
  decide_expansions(rule, sizes);
}

static void analyse_broadcast(SizeRule *rule) {
  const Op *op = rule->op;
  size_t rank = value_rank(op->results.at[0]);
  SizeExprs sizes = {0};
  for (size_t k = 0; k < rank; k++) {
    SizeExpr *size = expr_constant(rule->pool, 1);
    for (size_t i = 0; i < op->operands.count; i++) {
      size_t added = rank - value_rank(op->operands.at[i]);
      if (k >= added) {
        SizeExpr *other = size_of(rule, op->operands.at[i], k - added);
        size = expr_binary(rule->pool, EXPR_BROADCAST, size, other);
      }
    }
    for (size_t i = 0; i < op->results.count; i++) {
      give_size(rule, op->results.at[i], k, size);
    }
    VECTOR_PUSH(rule->scratch, &sizes, size);
  }
  decide_expansions(rule, sizes);
}

void analyse_op(ShapeAnalysis *analysis, const Op *op) {
  analysis_set_origin(analysis, opcode_info(op->code)->name, op->attributes.location);
  // An empty map may give its rows sizes that they could not have.
  analysis->pool.is_conditional = op->parent->parent || op->code == OP_MAP;
  SizeRule rule = {analysis, &analysis->pool, analysis->facts.exprs.arena, .op = op};
  switch (op->code) {
  case OP_SIZE:
    map_put(&analysis->facts.exprs, op->results.at[0],
            size_of(&rule, op->operands.at[0], op_axis(op)));
    break;
  case OP_MAP:
    analyse_map(&rule);
    break;
  case OP_REDUCE:
  case OP_SCAN:
    analyse_lengths(&rule);
    break;
  case OP_IOTA:
    analyse_construction(&rule, op_inputs(op));
    break;
  case OP_FULL:
    analyse_construction(&rule, op_group(op, LABEL_SHAPE));
    break;
  case OP_TOPK:
    analyse_topk(&rule);
    break;
  case OP_PAD:
    analyse_pad(&rule);
    break;
  case OP_CONCAT:
    analyse_concat(&rule);
    break;
  case OP_SLICE:
    analyse_slice(&rule);
    break;
  case OP_RESHAPE:
    analyse_reshape(&rule);
    break;
  case OP_EXPAND:
    analyse_expand(&rule);
    break;
  case OP_BROADCAST:
    analyse_broadcast(&rule);
    break;
  default:
    if (opcode_is_scalar(op->code)) {
      analyse_scalar_op(&rule);
    }
    break;
  }
}

// The walk.

static void analyse_region(ShapeAnalysis *analysis, const Region *region) {
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      analyse_region(analysis, op->regions.at[i]);
    }
    analyse_op(analysis, op);
  }
}

// The min or the max of two expressions, leaving out one that is null.
static SizeExpr *extreme(SizeExprPool *pool, Opcode code, SizeExpr *first, SizeExpr *second) {
  if (!first || !second || first == second) {
    return first ? first : second;
  }
  return expr_new(
      pool, (SizeExpr){EXPR_SCALAR, code, SCALAR_I64, SCALAR_I64, .operands = {first, second}});
}

// An expression that is 0 if the array is empty along an axis whose size is known. Null if none can
// be.
static SizeExpr *least_size(ShapeAnalysis *analysis, const Value *array) {
  SizeExpr *least = NULL;
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    SizeExpr *size = analysis_size(analysis, value_size(array, axis));
    if (size && (size->kind != EXPR_CONSTANT || size->number == 0)) {
      least = extreme(&analysis->pool, OP_MIN, least, size);
    }
  }
  return least;
}

// Asks whether every result is empty. That comes first in the key, since it overrides all others.
static void decide_results(ShapeAnalysis *analysis, Values results) {
  SizeExpr *largest = NULL;
  for (size_t i = 0; i < results.count; i++) {
    SizeExpr *least = least_size(analysis, results.at[i]);
    if (!least) {
      return;
    }
    largest = extreme(&analysis->pool, OP_MAX, largest, least);
  }
  Decision question = {DECIDE_RESULTS, .exprs = {&largest, 1, 0}};
  Decision *decision = largest ? analysis_decide(analysis, question) : NULL;
  Decision **decisions = analysis->plan.decisions.at;
  for (size_t i = analysis->plan.decisions.count; decision && i-- > 1;) {
    decisions[i] = decisions[i - 1];
    decisions[i - 1] = decision;
  }
}

// Gives each needed expression its slot, and each decision its place in the key.
static void lay_out(ShapeAnalysis *analysis) {
  KeyPlan *plan = &analysis->plan;
  size_t slot = 0;
  for (size_t i = 0; i < analysis->pool.all.count; i++) {
    SizeExpr *expr = analysis->pool.all.at[i];
    if (expr->is_needed) {
      plan->exprs.at[slot] = expr;
      expr_set_slot(expr, (uint8_t)slot++);
    }
  }
  size_t offset = 0;
  for (size_t i = 0; i < plan->decisions.count; i++) {
    plan->decisions.at[i]->offset = offset;
    offset += decision_bytes(plan->decisions.at[i]);
  }
}

ShapeAnalysis analyse_shapes(Arena *arena, Arena *scratch, const Function *entry) {
  ShapeAnalysis analysis = {.pool = {.arena = arena, .known.map.arena = scratch},
                            .questions.map.arena = scratch};
  const Region *body = entry->body;
  analyse_parameters(&analysis, entry);
  analyse_region(&analysis, body);
  analysis_set_origin(&analysis, "yield", entry->attributes.location);
  analysis.pool.is_conditional = false;
  decide_results(&analysis, body->yields);
  if (region_holds(body, op_is_loop)) {
    analyse_loops(&analysis, entry);
  }
  lay_out(&analysis);
  return analysis;
}
