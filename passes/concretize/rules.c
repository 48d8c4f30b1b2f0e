// How each op's sizes follow from its operands', and what there is to decide about it.
#include "passes/concretize/analysis.h"

typedef struct {
  ShapeAnalysis *analysis;
  TermPool *pool;
  Arena *scratch;
  const Op *op;
  SizeTerms guards; // What the op checks, beyond what its sizes' terms do.
} Study;

static SizeTerm *term_of(const Study *study, const Value *value) {
  return analysis_term(study->analysis, value);
}

static SizeTerm *size_of(const Study *study, const Value *array, size_t axis) {
  return analysis_size(study->analysis, value_size(array, axis));
}

static bool are_all_known(SizeTerms terms) {
  for (size_t i = 0; i < terms.count; i++) {
    if (!terms.at[i]) {
      return false;
    }
  }
  return true;
}

static void give_size(const Study *study, const Value *array, size_t axis, SizeTerm *size) {
  if (value_owns_size(array, axis)) {
    map_put(&study->analysis->terms, value_size(array, axis), size);
  }
}

static void guard(Study *study, SizeTerm *term) {
  VECTOR_PUSH(study->scratch, &study->guards, term);
}

static void decide_extent(const Study *study, DecisionKind kind, size_t axis, SizeTerm *size) {
  if (!size || size->kind == TERM_CONSTANT || (kind == DECIDE_UNIT && size->has_extent)) {
    return;
  }
  Decision decision = {kind, .terms = {&size, 1, 0}, .guards = study->guards, .axis = axis};
  size->has_extent |= analysis_decide(study->analysis, decision) && kind == DECIDE_EXTENT;
}

static void study_scalar(const Study *study) {
  const Op *op = study->op;
  Values inputs = op_inputs(op);
  Value *result = op->results.at[0];
  if (!scalar_is(result->type.scalar, CLASS_BITS) || inputs.count > MAX_TERM_OPERANDS) {
    return;
  }
  SizeTerm shape = {TERM_SCALAR, op->code, inputs.at[0]->type.scalar, .to = result->type.scalar};
  for (size_t i = 0; i < inputs.count; i++) {
    shape.operands[i] = term_of(study, inputs.at[i]);
    if (!shape.operands[i]) {
      return;
    }
  }
  map_put(&study->analysis->terms, result, term_new(study->pool, shape));
}

static void study_map(const Study *study) {
  Values rows = study->op->regions.at[0]->yields;
  for (size_t i = 0; i < rows.count; i++) {
    for (size_t axis = 0; axis < value_rank(rows.at[i]); axis++) {
      give_size(study, study->op->results.at[i], axis + 1, size_of(study, rows.at[i], axis));
    }
  }
}

static void study_lengths(const Study *study) {
  Values arrays = op_inputs(study->op);
  for (size_t i = 0; i < arrays.count; i++) {
    decide_extent(study, DECIDE_UNIT, 0, size_of(study, arrays.at[i], 0));
  }
}

static void study_construction(const Study *study, Values shape) {
  for (size_t axis = 0; axis < shape.count; axis++) {
    decide_extent(study, DECIDE_EXTENT, axis, analysis_size(study->analysis, shape.at[axis]));
  }
}

static void study_topk(Study *study) {
  const Value *array = study->op->operands.at[0];
  size_t last = value_rank(array) - 1;
  SizeTerm *count = size_of(study, study->op->results.at[0], last);
  guard(study, term_binary(study->pool, TERM_AT_MOST, count, size_of(study, array, last)));
  decide_extent(study, DECIDE_EXTENT, last, count);
}

static void resize(const Study *study, size_t axis, SizeTerm *size) {
  give_size(study, study->op->results.at[0], axis, size);
  if (size != size_of(study, study->op->operands.at[0], axis)) {
    decide_extent(study, DECIDE_EXTENT, axis, size);
  }
}

static SizeTerm *sum_of(const Study *study, SizeTerm *first, SizeTerm *second, SizeTerm *third) {
  SizeTerm shape = {TERM_SUM, .operands = {first, second, third}};
  return first && second && third ? term_new(study->pool, shape) : NULL;
}

static void study_pad(const Study *study) {
  const Op *op = study->op;
  Values before = op_group(op, LABEL_BEFORE);
  Values after = op_group(op, LABEL_AFTER);
  for (size_t axis = 0; axis < before.count; axis++) {
    SizeTerm *size = size_of(study, op->operands.at[0], axis);
    SizeTerm *leading = term_of(study, before.at[axis]);
    resize(study, axis, sum_of(study, size, leading, term_of(study, after.at[axis])));
  }
}

static void study_concat(const Study *study) {
  Values pieces = op_inputs(study->op);
  size_t axis = op_axis(study->op);
  SizeTerm *total = size_of(study, pieces.at[0], axis);
  for (size_t i = 1; i < pieces.count; i++) {
    total = sum_of(study, total, size_of(study, pieces.at[i], axis), term_constant(study->pool, 0));
  }
  resize(study, axis, total);
}

static void study_slice(const Study *study) {
  static const Label BOUNDS[] = {LABEL_START, LABEL_STOP, LABEL_STEP};
  const Op *op = study->op;
  size_t axis = op_axis(op);
  SizeTerm shape = {TERM_SLICE, .operands = {size_of(study, op->operands.at[0], axis), NULL, NULL,
                                             term_constant(study->pool, 1)}};
  bool is_known = shape.operands[0] != NULL;
  for (size_t i = 0; i < COUNT_OF(BOUNDS); i++) {
    const Value *bound = op_value(op, BOUNDS[i]);
    if (bound) {
      shape.operands[i + 1] = term_of(study, bound);
      is_known &= shape.operands[i + 1] != NULL;
    }
  }
  resize(study, axis, is_known ? term_new(study->pool, shape) : NULL);
}

// Only a size that is owned or a literal is certain not to be -1.
static SizeTerm *requested_or(const Study *study, const Value *requested, SizeTerm *fallback) {
  SizeTerm *size = term_of(study, requested);
  if (requested->kind == VALUE_SIZE || (size && size->kind == TERM_CONSTANT && size->number >= 0)) {
    return size;
  }
  return term_binary(study->pool, TERM_OR_ELSE, size, fallback);
}

static SizeTerm *product_of(const Study *study, SizeTerms sizes) {
  SizeTerm *product = term_constant(study->pool, 1);
  for (size_t i = 0; i < sizes.count; i++) {
    product = term_binary(study->pool, TERM_PRODUCT, product, sizes.at[i]);
  }
  return product;
}

static SizeTerms reshaped_sizes(Study *study, SizeTerm *count) {
  TermPool *pool = study->pool;
  Values requested = op_group(study->op, LABEL_SHAPE);
  SizeTerms sizes = {0};
  SizeTerm *tally = term_constant(pool, 0);
  for (size_t k = 0; k < requested.count; k++) {
    const Value *size = requested.at[k];
    VECTOR_PUSH(study->scratch, &sizes, requested_or(study, size, term_constant(pool, 1)));
    if (sizes.at[k] != term_of(study, size)) {
      tally = term_binary(pool, TERM_TALLY, tally, term_of(study, size));
    }
  }
  SizeTerm *inferred = term_binary(pool, TERM_QUOTIENT, count, product_of(study, sizes));
  for (size_t k = 0; k < requested.count; k++) {
    sizes.at[k] = requested_or(study, requested.at[k], inferred);
  }
  guard(study, tally);
  guard(study, term_binary(pool, TERM_EQUAL, count, product_of(study, sizes)));
  return sizes;
}

static void study_reshape(Study *study) {
  const Op *op = study->op;
  Decision decision = {DECIDE_RESHAPE, .rank = value_rank(op->operands.at[0])};
  for (size_t axis = 0; axis < decision.rank; axis++) {
    VECTOR_PUSH(study->scratch, &decision.terms, size_of(study, op->operands.at[0], axis));
  }
  SizeTerms sizes = reshaped_sizes(study, product_of(study, decision.terms));
  for (size_t k = 0; k < sizes.count; k++) {
    give_size(study, op->results.at[0], k, sizes.at[k]);
    VECTOR_PUSH(study->scratch, &decision.terms, sizes.at[k]);
  }
  decision.guards = study->guards;
  if (!are_all_known(decision.terms) || !are_all_known(decision.guards)) {
    return;
  }
  Decision *taken = analysis_decide(study->analysis, decision);
  map_put(&study->analysis->decisions, op, taken);
  for (size_t k = 0; taken && k < sizes.count; k++) {
    sizes.at[k]->has_extent = true;
  }
}

// The inputs' axes are matched with the last of the sizes.
static void decide_expansions(const Study *study, SizeTerms sizes) {
  Values inputs = op_inputs(study->op);
  if (sizes.count == 0 || !are_all_known(sizes) || !are_all_known(study->guards)) {
    return;
  }
  VECTOR(Decision *) decisions = {0};
  bool has_any = false;
  for (size_t i = 0; i < inputs.count; i++) {
    size_t rank = value_rank(inputs.at[i]);
    for (size_t axis = 0; axis < rank; axis++) {
      SizeTerm *pair[] = {size_of(study, inputs.at[i], axis), sizes.at[sizes.count - rank + axis]};
      Decision question = {DECIDE_EXPAND, .terms = {pair, 2, 0}, .guards = study->guards,
                           .operand = inputs.count > 1 ? i + 1 : 0, .axis = axis};
      bool is_open = pair[0] != pair[1] && !term_is_constant(pair[0], 1);
      Decision *decision = is_open ? analysis_decide(study->analysis, question) : NULL;
      if (is_open && !decision) {
        return;
      }
      has_any |= is_open;
      VECTOR_PUSH(study->scratch, &decisions, decision);
    }
  }
  map_put(&study->analysis->decisions, study->op, has_any ? (void *)decisions.at : NULL);
}

static void study_expand(Study *study) {
  const Value *input = study->op->operands.at[0];
  Values requested = op_group(study->op, LABEL_SHAPE);
  size_t added = requested.count - value_rank(input);
  SizeTerms sizes = {0};
  for (size_t k = 0; k < requested.count; k++) {
    SizeTerm *old = k < added ? term_constant(study->pool, -1) : size_of(study, input, k - added);
    SizeTerm *size = requested_or(study, requested.at[k], old);
    SizeTerm *common = k < added ? size : term_binary(study->pool, TERM_BROADCAST, old, size);
    guard(study, term_binary(study->pool, TERM_EQUAL, common, size));
    give_size(study, study->op->results.at[0], k, size);
    VECTOR_PUSH(study->scratch, &sizes, size);
  }
  decide_expansions(study, sizes);
}

static void study_broadcast(Study *study) {
  const Op *op = study->op;
  size_t rank = value_rank(op->results.at[0]);
  SizeTerms sizes = {0};
  for (size_t k = 0; k < rank; k++) {
    SizeTerm *size = term_constant(study->pool, 1);
    for (size_t i = 0; i < op->operands.count; i++) {
      size_t added = rank - value_rank(op->operands.at[i]);
      if (k >= added) {
        SizeTerm *other = size_of(study, op->operands.at[i], k - added);
        size = term_binary(study->pool, TERM_BROADCAST, size, other);
      }
    }
    for (size_t i = 0; i < op->results.count; i++) {
      give_size(study, op->results.at[i], k, size);
    }
    VECTOR_PUSH(study->scratch, &sizes, size);
  }
  decide_expansions(study, sizes);
}

void analyse_op(ShapeAnalysis *analysis, const Op *op) {
  Study study = {analysis, &analysis->pool, analysis->terms.arena, .op = op};
  switch (op->code) {
  case OP_SIZE:
    map_put(&analysis->terms, op->results.at[0], size_of(&study, op->operands.at[0], op_axis(op)));
    break;
  case OP_MAP:
    study_map(&study);
    break;
  case OP_REDUCE:
  case OP_SCAN:
    study_lengths(&study);
    break;
  case OP_IOTA:
    study_construction(&study, op_inputs(op));
    break;
  case OP_FULL:
    study_construction(&study, op_group(op, LABEL_SHAPE));
    break;
  case OP_TOPK:
    study_topk(&study);
    break;
  case OP_PAD:
    study_pad(&study);
    break;
  case OP_CONCAT:
    study_concat(&study);
    break;
  case OP_SLICE:
    study_slice(&study);
    break;
  case OP_RESHAPE:
    study_reshape(&study);
    break;
  case OP_EXPAND:
    study_expand(&study);
    break;
  case OP_BROADCAST:
    study_broadcast(&study);
    break;
  default:
    if (opcode_is_scalar(op->code)) {
      study_scalar(&study);
    }
    break;
  }
}
