// The `concretize` pass: rewrites an entry for the key of some arguments. Sizes that the key shows
// to be 0 or 1 become literals, which types carry from producers to consumers. With c = 1:
//
//   entry main(xs: [a][b]f32, ys: [c][d]f32) ...      entry main(xs: [a][b]f32, ys: [1][d]f32) ...
//     l, r = broadcast(xs, ys)                   =>     r = view(ys; shape: a, b; step: 0, 1; ...)
//     s = map(transpose(ys)) |y| { reduce(y) }          s = map(transpose(ys)) |y| { y[0] }
//
// An entry that has no Specialization is left as it is.
#include "ir/typing.h"
#include "ir/walk.h"
#include "passes/concretize/loops.h"
#include "passes/concretize/variant.h"
#include "passes/passes.h"

// At the source level most checks are implicit, so code that a variant leaves out might have failed
// though it holds no `assert`.

static bool checks_operands(Arena *scratch, Op *op) {
  return type_op(scratch, op, STATUS_INTERNAL).agreements.count > 0;
}

static bool may_be_ragged(const Op *map) {
  for (size_t i = 0; i < map->results.count; i++) {
    for (size_t axis = 1; axis < value_rank(map->results.at[i]); axis++) {
      if (value_owns_size(map->results.at[i], axis)) {
        return true;
      }
    }
  }
  return false;
}

static bool may_change_sizes(const Region *combining) {
  for (size_t i = 0; i < combining->yields.count; i++) {
    if (!values_equal(combining->yields.at[i]->type.sizes,
                      combining->parameters.at[i]->type.sizes)) {
      return true;
    }
  }
  return false;
}

// Whether desugaring may give the op a check. When in doubt, it says yes.
static bool has_own_check(Op *op, void *scratch) {
  switch (op->code) {
  case OP_IF:
  case OP_SIZE:
  case OP_TRANSPOSE:
    return false;
  case OP_MAP:
    return checks_operands(scratch, op) || may_be_ragged(op);
  case OP_REDUCE:
  case OP_SCAN:
    return checks_operands(scratch, op) || may_change_sizes(op_operator(op));
  default:
    return !opcode_is_scalar(op->code) || !op_is_speculatable(op);
  }
}

static bool operator_may_fail(Arena *scratch, const Region *combining) {
  return may_change_sizes(combining) || walk_region(combining, has_own_check, scratch);
}

// Only ops that have regions count: the checks of the others stay even if their results go unused.
static bool nested_code_may_fail(Arena *scratch, const Region *body) {
  FOR_EACH_OP (op, body) {
    if (op->regions.count > 0 && walk_op(op, has_own_check, scratch)) {
      return true;
    }
  }
  return false;
}

// A reduction or a scan over one element is that element, since `init` is neutral. A reduction over
// none is `init`.
//
// Programs do get by with an `init` that is only nearly so: 0 for the max of what may be negative,
// -inf for a max that skips NaN, or 0.0 for a sum of -0.0. Their results must not change with the
// variant, so such operators are applied once.

// In an operator that makes a choice, `init` acts the same however often it is combined.
static bool makes_choice(const Op *op) {
  switch (op->code) {
  case OP_MIN:
  case OP_MAX:
  case OP_LT:
  case OP_LE:
  case OP_GT:
  case OP_GE:
  case OP_IS_NAN:
  case OP_AND:
  case OP_OR:
  case OP_SELECT:
    return true;
  default:
    return false;
  }
}

// Sums of floats are looked for only among scalars.
static bool combines_float_arrays(const Region *combining) {
  for (size_t i = 0; i < combining->yields.count; i++) {
    const Value *yield = combining->yields.at[i];
    if (value_is_array(yield) && scalar_is(yield->type.scalar, CLASS_FLOAT)) {
      return true;
    }
  }
  return false;
}

// Whether the operator has to run even for one element.
static bool must_be_applied(Arena *scratch, const Region *combining) {
  return operator_may_fail(scratch, combining) || combines_float_arrays(combining) ||
         region_holds(combining, makes_choice);
}

static bool sums_floats(const Region *combining, size_t position) {
  const Op *op = operator_component(combining, position);
  return op && op->code == OP_ADD && scalar_is(op->results.at[0]->type.scalar, CLASS_FLOAT);
}

// Whether combining `init` with an element can be left out altogether.
static bool is_plain_move(Arena *scratch, const Region *combining) {
  for (size_t i = 0; i < combining->yields.count; i++) {
    if (sums_floats(combining, i)) {
      return false;
    }
  }
  return !must_be_applied(scratch, combining);
}

static Values combine_with_init(Variant *variant, const Op *op, Values elements) {
  const Region *combining = op_operator(op);
  Values neutral = rewritten_all(&variant->rewriter, op_group(op, LABEL_INIT));
  if (must_be_applied(variant->scratch, combining)) {
    return inline_region(&variant->rewriter, combining,
                         values_concat(variant->scratch, neutral, elements));
  }
  Values results = values_copy(variant->scratch, elements);
  for (size_t i = 0; i < results.count; i++) {
    if (sums_floats(combining, i)) {
      results.at[i] = emit_add(variant->builder, neutral.at[i], results.at[i]);
    }
  }
  return results;
}

// Where rows are arrays, the op checks their sizes against `init`.
static bool have_length(Values arrays, int64_t length, Values neutral) {
  for (size_t i = 0; i < arrays.count; i++) {
    Type row = type_row(arrays.at[i]->type, 1);
    if (!value_is_integer(value_size(arrays.at[i], 0), length) ||
        !values_equal(row.sizes, neutral.at[i]->type.sizes)) {
      return false;
    }
  }
  return true;
}

static Values reduce_one(Variant *variant, const Op *op, Values arrays) {
  Builder *builder = variant->builder;
  Values elements = NO_VALUES;
  for (size_t i = 0; i < arrays.count; i++) {
    Value *first = literal_i64(builder, 0);
    VECTOR_PUSH(variant->scratch, &elements, emit_index(builder, arrays.at[i], VALUES(first)));
  }
  return combine_with_init(variant, op, elements);
}

static Values scan_one(Variant *variant, const Op *op, Values arrays) {
  Builder *builder = variant->builder;
  if (is_plain_move(variant->scratch, op_operator(op))) {
    return arrays;
  }
  Values elements = region_begin(builder, op_begin(builder, OP_MAP, arrays));
  return body_end(builder, combine_with_init(variant, op, elements));
}

static bool is_in_map(const Op *op) {
  const Op *outer = op->parent->parent;
  return outer && (outer->code == OP_MAP || outer->code == OP_FLAT_MAP || is_in_map(outer));
}

static bool concretize_unit_axis(Variant *variant, Op *op) {
  Values arrays = rewritten_all(&variant->rewriter, op_inputs(op));
  Values neutral = rewritten_all(&variant->rewriter, op_group(op, LABEL_INIT));
  // A map around it could take its inner sizes from `init`, which generic code would not.
  if (op->code == OP_REDUCE && !is_in_map(op) && have_length(arrays, 0, neutral)) {
    rewrite_bind_all(&variant->rewriter, op->results, neutral);
    return true;
  }
  // The op also checks the sizes of the arrays that its operator gives.
  if (!have_length(arrays, 1, neutral) ||
      (values_contain_array(neutral) && operator_may_fail(variant->scratch, op_operator(op)))) {
    return false;
  }
  Values results =
      op->code == OP_SCAN ? scan_one(variant, op, arrays) : reduce_one(variant, op, arrays);
  rewrite_bind_all(&variant->rewriter, op->results, results);
  return true;
}

// The rewriting.

static void learn_extent(Variant *variant, const SizeExpr *size, uint8_t extent) {
  if (extent == EXTENT_EMPTY || extent == EXTENT_UNIT) {
    map_put(&variant->literals, size, literal_i64(variant->builder, extent == EXTENT_UNIT));
  }
}

// Notes the sizes that the answer to a decision shows to be 0 or 1.
static void learn_from(Variant *variant, const Decision *decision) {
  const uint8_t *bytes = variant->key + decision->offset;
  SizeExprs exprs = decision->exprs;
  switch (decision->kind) {
  case DECIDE_EXTENT:
    learn_extent(variant, exprs.at[0], *bytes);
    break;
  case DECIDE_UNIT:
  case DECIDE_EXPAND:
    learn_extent(variant, exprs.at[0], *bytes ? EXTENT_UNIT : EXTENT_LONGER);
    break;
  case DECIDE_RESHAPE:
    for (size_t i = *bytes == EXTENT_EMPTY ? decision->rank : 0; i < exprs.count; i++) {
      learn_extent(variant, exprs.at[i], bytes[i]);
    }
    break;
  case DECIDE_RESULTS:
  case DECIDE_LAYOUT:
  case DECIDE_LOOPS:
    break;
  }
}

// Null unless the key gives the value of this scalar or size of the old code.
static Value *known_literal(Variant *variant, const Value *value) {
  const SizeExpr *expr = analysis_expr(variant->analysis, value);
  if (!expr || value->type.scalar != SCALAR_I64) {
    return NULL;
  }
  return expr->kind == EXPR_CONSTANT ? literal_i64(variant->builder, expr->number)
                                     : map_get(&variant->literals, expr);
}

static void bind_if_known(Variant *variant, Value *scalar) {
  Value *literal = known_literal(variant, scalar);
  if (literal) {
    rewrite_bind(&variant->rewriter, scalar, literal);
  }
}

Value *emit_known_shape(Builder *builder, Value *array, Values shape) {
  if (values_equal(shape, array->type.sizes)) {
    return array;
  }
  Op *coerce = op_begin(builder, OP_COERCE, VALUES(array));
  coerce->attributes.flags |= FLAG_UNCHECKED;
  op_add(builder->module, coerce, LABEL_SHAPE, shape);
  return op_end(builder, coerce).at[0];
}

Value *emit_empty_array(Builder *builder, Scalar scalar, Values shape) {
  Value *zero = module_literal(builder->module, scalar, 0);
  return emit_with(builder, OP_FULL, VALUES(zero), LABEL_SHAPE, shape);
}

// Gives a result's type the sizes that the key knows. Its op stays, for its checks and other sizes.
static void refine_array(Variant *variant, Value *old) {
  Builder *builder = variant->builder;
  Value *array = rewritten(&variant->rewriter, old);
  Values shape = values_copy(variant->scratch, array->type.sizes);
  bool became_empty = false;
  for (size_t axis = 0; axis < shape.count; axis++) {
    Value *literal = known_literal(variant, value_size(old, axis));
    if (literal && literal != shape.at[axis] && value_integer(literal) >= 0) {
      shape.at[axis] = literal;
      became_empty |= value_is_integer(literal, 0);
    }
  }
  rewrite_bind(&variant->rewriter, old,
               became_empty ? emit_empty_array(builder, array->type.scalar, shape)
                            : emit_known_shape(builder, array, shape));
}

static bool replace_op(Variant *variant, Op *op) {
  switch (op->code) {
  case OP_RESHAPE:
    return concretize_reshape(variant, op);
  case OP_EXPAND:
  case OP_BROADCAST:
    return concretize_expansion(variant, op);
  case OP_REDUCE:
  case OP_SCAN:
    return concretize_unit_axis(variant, op);
  case OP_FOR:
  case OP_WHILE:
    concretize_loop(variant, op);
    return true;
  default:
    return false;
  }
}

static bool concretize_op(Rewriter *rewriter, Op *op) {
  Variant *variant = rewriter->state;
  if (!replace_op(variant, op)) {
    clone_op(rewriter, op);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    if (value_is_array(op->results.at[i])) {
      refine_array(variant, op->results.at[i]);
    } else {
      bind_if_known(variant, op->results.at[i]);
    }
  }
  return true;
}

// The same for the types of parameters or declared results, which are changed in place.
static void refine_binders(Variant *variant, Values binders) {
  for (size_t i = 0; i < binders.count; i++) {
    Values sizes = binders.at[i]->type.sizes;
    for (size_t axis = 0; axis < sizes.count; axis++) {
      Value *literal = known_literal(variant, sizes.at[axis]);
      if (literal) {
        rewrite_bind(&variant->rewriter, sizes.at[axis], literal);
        sizes.at[axis] = literal;
      }
    }
  }
}

static void rewrite_for_key(Variant *variant, Function *entry) {
  const KeyPlan *plan = &variant->analysis->plan;
  size_t count = key_decision_count(plan, variant->key);
  for (size_t i = 0; i < count; i++) {
    learn_from(variant, plan->decisions.at[i]);
  }
  Values parameters = entry->body->parameters;
  for (size_t i = 0; i < parameters.count; i++) {
    bind_if_known(variant, parameters.at[i]);
  }
  refine_binders(variant, parameters);
  refine_binders(variant, entry->results);
  Region old = detach_body(entry);
  region_end(variant->builder, rewrite_ops(&variant->rewriter, &old));
}

// Only the results' sizes are wanted. The simplifier removes the rest, with any check in it.
static void yield_empty_results(Builder *builder, Values results) {
  for (size_t i = 0; i < results.count; i++) {
    Value *result = results.at[i];
    Type type = {result->type.scalar, values_copy(&builder->module->arena, result->type.sizes)};
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      Value *number = literal_i64(builder, (int64_t)axis);
      type.sizes.at[axis] = emit_with(builder, OP_SIZE, VALUES(result), LABEL_AXIS, VALUES(number));
    }
    results.at[i] = emit_scratch(builder, type);
  }
}

static void record_layouts(Variant *variant, Function *entry) {
  Arena *arena = &variant->builder->module->arena;
  Values parameters = entry->body->parameters;
  ArgumentLayout *layouts = ARENA_ARRAY(arena, ArgumentLayout, parameters.count);
  for (size_t i = 0; i < parameters.count; i++) {
    const Decision *decision = map_get(&variant->analysis->facts.decisions, parameters.at[i]);
    layouts[i] = decision ? (ArgumentLayout)variant->key[decision->offset] : LAYOUT_STRIDED;
  }
  Specialization *specialization = ARENA_NEW(arena, Specialization);
  *specialization = (Specialization){entry->specialization->arguments, layouts};
  entry->specialization = specialization;
}

// The name of the remark's file is copied, since it must last as long as the module.
static void add_remark(Pass *pass, Remark remark) {
  if (remark.location.file) {
    remark.location.file = arena_format(&pass->module->arena, "%s", remark.location.file);
  }
  pass_remark(pass, remark.kind, remark.location, "%s", remark.message);
}

static void remark_on_key(Pass *pass, const Function *entry, const KeyPlan *plan, const Key *key) {
  size_t count = key_decision_count(plan, key->bytes);
  for (size_t i = 0; i < count; i++) {
    add_remark(pass, key_describe_decision(pass->scratch, plan->decisions.at[i], key->bytes));
  }
  const char *inputs = key_describe_inputs(pass->scratch, plan);
  if (inputs) {
    pass_remark(pass, REMARK_DONE, entry->attributes.location, "the key is worked out from %s",
                inputs);
  }
}

void pass_concretize(Pass *pass, Function *function) {
  if (!function->specialization) {
    return;
  }
  Arena *scratch = pass->scratch;
  ShapeAnalysis analysis = analyse_shapes(scratch, scratch, function);
  Key *key = ARENA_NEW(scratch, Key);
  if (!key_evaluate(&analysis.plan, function->specialization->arguments, key)) {
    add_remark(pass, key_describe_misfit(scratch, key));
    return;
  }
  remark_on_key(pass, function, &analysis.plan, key);
  if (analysis.loops_keep_sizes && key->bytes[analysis.loops_keep_sizes->offset]) {
    analysis.facts = analysis.assumed;
  }

  Builder builder = builder_at_end(pass->module, function->body);
  builder.attributes.location = function->attributes.location;
  Variant variant = {scratch,           &builder,          .analysis = &analysis,
                     .key = key->bytes, .entry = function, .literals.arena = scratch};
  variant.rewriter = rewriter_new(&builder, scratch, concretize_op, &variant);
  record_layouts(&variant, function);
  if (!key_has_empty_results(&analysis.plan, key->bytes)) {
    rewrite_for_key(&variant, function);
  } else if (!nested_code_may_fail(scratch, function->body)) {
    yield_empty_results(&builder, function->body->yields);
  }
}
