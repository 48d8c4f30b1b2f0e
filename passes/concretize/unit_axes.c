// A reduction or a scan over one element is that element, since `init` is neutral. A reduction over
// none is `init`.
//
// Programs do get by with an `init` that is only nearly so: 0 for the max of what may be negative,
// -inf for a max that skips NaN, or 0.0 for a sum of -0.0. Their results must not change with the
// variant, so such operators are applied once.
#include "ir/walk.h"
#include "passes/concretize/variant.h"

// In an operator that makes a choice, `init` acts the same however often it is combined.
static bool makes_choice(Op *op, void *state) {
  (void)state;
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

static bool must_be_applied(Arena *scratch, const Region *combining) {
  return operator_may_fail(scratch, combining) || combines_float_arrays(combining) ||
         walk_region(combining, makes_choice, NULL);
}

static bool sums_floats(const Region *combining, size_t position) {
  const Op *op = operator_component(combining, position);
  return op && op->code == OP_ADD && scalar_is(op->results.at[0]->type.scalar, CLASS_FLOAT);
}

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

bool concretize_unit_axis(Variant *variant, Op *op) {
  Values arrays = rewritten_all(&variant->rewriter, op_inputs(op));
  Values neutral = rewritten_all(&variant->rewriter, op_group(op, LABEL_INIT));
  if (op->code == OP_REDUCE && have_length(arrays, 0, neutral)) {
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
