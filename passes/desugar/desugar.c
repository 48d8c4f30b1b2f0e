// Rewrites the source level as the segop level, where nothing is checked implicitly, a few general
// ops stand for the many that front ends use, and no size in a type is ever negative.
//
//   zs = map(xs, ys) |x, y| {          s: token = check(eq(n, m); message: "sizes differ")
//     yield div(x, y)           =>     zs = segmap(n) |i| {
//   }                                    y = ys[i; guards: s]
//                                        t: token = check(ne(y, 0); message: "division by zero")
//                                        yield div(xs[i], y; guards: t)
//                                      }
//
// This file has functions, control flow and the choice of rule for each op.
#include "passes/desugar/desugar.h"

#include "ir/guards.h"
#include "ir/modest.h"
#include "passes/common/trust.h"
#include "passes/passes.h"

Values new_operands(Desugarer *desugarer, const Op *op, Label label) {
  return rewritten_all(&desugarer->rewriter, op_group(op, label));
}

Value *new_operand(Desugarer *desugarer, const Op *op, Label label) {
  Value *value = op_value(op, label);
  return value ? rewritten(&desugarer->rewriter, value) : NULL;
}

Op *begin_replacement(Desugarer *desugarer, const Op *old, Opcode code, Values inputs) {
  Op *op = op_begin(desugarer->builder, code, inputs);
  op->attributes = old->attributes;
  // Only the compiler knows where these are true, so they come from the builder.
  op->attributes.flags &= ~(unsigned)COMPILER_FLAGS;
  op->attributes.flags |= desugarer->builder->attributes.flags;
  return op;
}

Values desugar_region(Desugarer *desugarer, const Region *region, Values expected) {
  Values yields = rewrite_ops(&desugarer->rewriter, region);
  for (size_t i = 0; i < expected.count; i++) {
    require_equal_sizes(desugarer, expected.at[i]->type.sizes, yields.at[i]->type.sizes);
  }
  return yields;
}

// Checks the sizes that a binder takes from elsewhere.
static void require_declared_sizes(Desugarer *desugarer, const Value *declared, Value *value) {
  for (size_t axis = 0; axis < value_rank(declared); axis++) {
    if (!value_owns_size(declared, axis)) {
      Value *size = rewritten(&desugarer->rewriter, value_size(declared, axis));
      require_equal_sizes(desugarer, VALUES(size), VALUES(value_size(value, axis)));
    }
  }
}

// Gives a loop's result its initial value's sizes, along the axes that the loop does not change. A
// loop around it can then be seen to keep those too.
static Value *with_kept_sizes(Desugarer *desugarer, const Op *loop, Value *result) {
  Values shape = values_copy(desugarer->scratch, result->type.sizes);
  for (size_t axis = 0; axis < shape.count; axis++) {
    if (loop_keeps_size(loop, result->position, axis)) {
      shape.at[axis] = value_size(loop_inits(loop).at[result->position], axis);
    }
  }
  return emit_with_shape(desugarer->builder, result, shape);
}

static bool is_directly_in_loop(const Op *op) {
  const Op *outer = op->parent->parent;
  return outer && (outer->code == OP_IF ? is_directly_in_loop(outer) : op_is_loop(outer));
}

static Values desugar_loop(Desugarer *desugarer, const Op *op) {
  Rewriter *rewriter = &desugarer->rewriter;
  Op *loop = clone_op_begin(rewriter, op);
  if (op->code == OP_WHILE) {
    clone_region(rewriter, loop, op->regions.at[0]);
  }
  clone_region_begin(rewriter, loop, loop_body(op));
  Values yields = rewrite_ops(rewriter, loop_body(op));
  Values carried = loop_carried(loop_body(loop));
  for (size_t i = 0; i < carried.count; i++) {
    require_declared_sizes(desugarer, carried.at[i], yields.at[i]);
  }
  Values results = values_copy(desugarer->scratch, body_end(desugarer->builder, yields));
  for (size_t i = 0; is_directly_in_loop(loop) && i < results.count; i++) {
    results.at[i] = with_kept_sizes(desugarer, loop, results.at[i]);
  }
  return results;
}

static Value *desugar_index_or_update(Desugarer *desugarer, const Op *op) {
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  Values indices = checked_indices(desugarer, array, new_operands(desugarer, op, LABEL_AT));
  if (op->code == OP_INDEX) {
    return emit_row(desugarer->builder, array, indices);
  }
  Value *value = new_operand(desugarer, op, LABEL_VALUE);
  return emit_update_row(desugarer->builder, array, indices, value);
}

static Value *desugar_coerce(Desugarer *desugarer, const Op *op) {
  Values shape = as_shape(desugarer, new_operands(desugarer, op, LABEL_SHAPE));
  return emit_with_shape(desugarer->builder, new_operand(desugarer, op, LABEL_NONE), shape);
}

static Value *desugar_size(Desugarer *desugarer, const Op *op) {
  return value_size(new_operand(desugarer, op, LABEL_NONE), op_axis(op));
}

static void require_divisor(Desugarer *desugarer, const Op *op) {
  Value *divisor = new_operands(desugarer, op, LABEL_NONE).at[1];
  if (scalar_is(divisor->type.scalar, CLASS_INTEGER) && !op_has_flag(op, FLAG_UNCHECKED)) {
    require_that(desugarer, emit_immediate(desugarer->builder, OP_NE, divisor, 0),
                 VALUES(message_text(desugarer, "division by zero")));
  }
}

// An op is replaced by one value or by several.
typedef struct {
  Opcode code;
  Value *(*one)(Desugarer *desugarer, const Op *op);
  Values (*several)(Desugarer *desugarer, const Op *op);
} DesugarRule;

static const DesugarRule RULES[] = {
    {OP_INDEX, .one = desugar_index_or_update},
    {OP_UPDATE, .one = desugar_index_or_update},
    {OP_SIZE, .one = desugar_size},
    {OP_COERCE, .one = desugar_coerce},
    {OP_VIEW, .one = desugar_view},
    {OP_UPDATE_VIEW, .one = desugar_update_view},
    {OP_TRANSPOSE, .one = desugar_transpose},
    {OP_SLICE, .one = desugar_slice},
    {OP_RESHAPE, .one = desugar_reshape},
    {OP_EXPAND, .one = desugar_expand},
    {OP_IOTA, .one = desugar_iota},
    {OP_FULL, .one = desugar_full},
    {OP_SCRATCH, .one = desugar_scratch},
    {OP_PAD, .one = desugar_pad},
    {OP_CONCAT, .one = desugar_concat},
    {OP_ARRAY, .one = desugar_array},
    {OP_BROADCAST, .several = desugar_broadcast},
    {OP_SORT, .several = desugar_sort},
    {OP_TOPK, .several = desugar_topk},
    {OP_FOR, .several = desugar_loop},
    {OP_WHILE, .several = desugar_loop},
    {OP_MATCH, .several = desugar_match},
    {OP_MAP, .several = desugar_map},
    {OP_FLAT_MAP, .several = desugar_flat_map},
    {OP_FILTER, .several = desugar_filter},
    {OP_REDUCE, .several = desugar_reduce_or_scan},
    {OP_SCAN, .several = desugar_reduce_or_scan},
    {OP_STREAM, .several = desugar_stream},
    {OP_SCATTER, .several = desugar_scatter_or_hist},
    {OP_HIST, .several = desugar_scatter_or_hist},
    {OP_ACCUMULATE, .several = desugar_accumulate},
};

static const DesugarRule *rule_for(Opcode code) {
  for (size_t i = 0; i < COUNT_OF(RULES); i++) {
    if (RULES[i].code == code) {
      return &RULES[i];
    }
  }
  return NULL;
}

// Whether only checks keep an array's sizes within those of the array that it is taken from.
static bool has_checked_sizes(const Value *array) {
  return array->op && (op_gives_alias(array->op) || array->op->code == OP_TOPK) &&
         !counts_are_modest(array->type.sizes);
}

// Replaces an op by what its rule emits, after checking the sizes that must agree. Whatever a rule
// does not check is safe by construction.
static void apply_rule(Desugarer *desugarer, const DesugarRule *rule, const Op *op) {
  require_agreements(desugarer, op);
  Values results = rule->one ? VALUES(rule->one(desugarer, op)) : rule->several(desugarer, op);
  rewrite_bind_all(&desugarer->rewriter, op->results, results);
  if (results.count > 0 && has_checked_sizes(results.at[0])) {
    mark_trusted(desugarer->builder->guards);
  }
  for (size_t i = 0; i < results.count; i++) {
    if (results.at[i]->kind == VALUE_RESULT && !results.at[i]->name) {
      results.at[i]->name = op->results.at[i]->name;
    }
  }
}

static bool desugar_op(Rewriter *rewriter, Op *op) {
  Desugarer *desugarer = rewriter->state;
  const char *outer_subject = desugarer->subject;
  desugarer->subject = op_subject(op);
  emit_as_proved(desugarer->builder);
  // A checked op relies on its own checks, whatever asserts it names.
  if (!op_has_flag(op, FLAG_UNCHECKED)) {
    desugarer->builder->guards = op->guards = NO_VALUES;
  }
  const DesugarRule *rule = rule_for(op->code);
  if (rule) {
    apply_rule(desugarer, rule, op);
  } else if (op->code == OP_CONTRIBUTE) {
    desugar_contribute(desugarer, op);
  } else if (op_has_trait(op, TRAIT_DIVIDES)) {
    require_divisor(desugarer, op);
  }
  desugarer->subject = outer_subject;
  return rule || op->code == OP_CONTRIBUTE;
}

// Makes a parameter own all of its sizes, checks them against the declared ones, and lets the code
// see the array under those. An earlier parameter that gives a size is from here on that size, so
// that the code is the same as if it had not been passed.
static void desugar_parameter(Desugarer *desugarer, Value *parameter) {
  Values declared = rewritten_all(&desugarer->rewriter, parameter->type.sizes);
  for (size_t axis = 0; axis < declared.count; axis++) {
    if (!value_owns_size(parameter, axis)) {
      value_own_size(desugarer->builder->module, parameter, axis);
    }
  }
  require_equal_sizes(desugarer, declared, parameter->type.sizes);
  for (size_t axis = 0; axis < declared.count; axis++) {
    if (declared.at[axis]->kind == VALUE_PARAMETER) {
      Value *passed = declared.at[axis];
      declared.at[axis] = value_size(parameter, axis);
      rewrite_bind(&desugarer->rewriter, passed, declared.at[axis]);
    }
  }
  Value *seen = emit_with_shape(desugarer->builder, parameter, as_shape(desugarer, declared));
  map_put(&desugarer->rewriter.values, parameter, seen);
  desugarer->builder->guards = NO_VALUES;
}

void pass_desugar(Pass *pass, Function *function) {
  Region *body = function->body;
  Region old = detach_body(function);
  function->level = LEVEL_SEGOP;

  Builder builder = builder_at_end(pass->module, body);
  builder.attributes.location = function->attributes.location;
  // What a size depends on decides its value in an empty map; see row_sizes.c.
  builder.keeps_dependences = true;
  emit_as_proved(&builder);
  Desugarer desugarer = {.builder = &builder,
                         .scratch = pass->scratch,
                         .subject = function->name,
                         .sizes.arena = pass->scratch,
                         .accumulators.arena = pass->scratch,
                         .marked.arena = pass->scratch};
  desugarer.rewriter = rewriter_new(&builder, pass->scratch, desugar_op, &desugarer);
  for (size_t i = 0; i < body->parameters.count; i++) {
    desugar_parameter(&desugarer, body->parameters.at[i]);
  }
  Values results = rewrite_ops(&desugarer.rewriter, &old);
  for (size_t i = 0; i < results.count; i++) {
    rewrite_bind(&desugarer.rewriter, function->results.at[i], results.at[i]);
    require_declared_sizes(&desugarer, function->results.at[i], results.at[i]);
  }
  region_end(&builder, results);
  wait_for_asserts(function, pass->scratch);
  wait_for_trusted_checks(function, pass->scratch);
}
