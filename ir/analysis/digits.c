#include "ir/analysis/digits.h"

#include "ir/analysis/segops.h"
#include "ir/modest.h"

enum {
  // How far the definition of a size is followed.
  MAX_DEPTH = 10
};

bool is_known_on_host(const Value *value) {
  const Op *around = value_is_constant(value) ? NULL : value_region(value)->parent;
  return !around || !(op_is_segop(around) || op_is_in_thread(around));
}

bool divides_index_by_size(const Op *op) {
  return (op->code == OP_DIV || op->code == OP_REM) &&
         op->results.at[0]->type.scalar == SCALAR_I64 && is_plainly_natural(op->operands.at[0]) &&
         is_plainly_natural(op->operands.at[1]) && is_known_on_host(op->operands.at[1]);
}

// Products.

// Returns false unless the value is a product of naturals.
static bool multiply_by(Arena *arena, SizeProduct *product, Value *value, int depth) {
  const Op *multiplication = depth > 0 ? value_defined_by(unclamped(value), OP_MUL) : NULL;
  SizeProduct longer = {product->scale, values_copy(arena, product->factors)};
  if (multiplication && multiply_by(arena, &longer, multiplication->operands.at[0], depth - 1) &&
      multiply_by(arena, &longer, multiplication->operands.at[1], depth - 1)) {
    *product = longer;
    return true;
  }
  int64_t scale = 0;
  if (value->kind == VALUE_LITERAL &&
      !__builtin_mul_overflow(product->scale, value_integer(value), &scale)) {
    product->scale = scale;
  } else {
    VECTOR_PUSH(arena, &product->factors, value);
  }
  return is_plainly_natural(value);
}

SizeProduct size_product(Arena *arena, Values sizes) {
  SizeProduct product = {.scale = 1};
  for (size_t i = 0; i < sizes.count; i++) {
    multiply_by(arena, &product, sizes.at[i], MAX_DEPTH);
  }
  return product;
}

bool size_product_divide(Arena *arena, SizeProduct dividend, SizeProduct divisor,
                         SizeProduct *quotient) {
  if (divisor.scale <= 0 || dividend.scale % divisor.scale != 0) {
    return false;
  }
  Values left = values_copy(arena, dividend.factors);
  for (size_t i = 0; dividend.scale != 0 && i < divisor.factors.count; i++) {
    size_t found = 0;
    while (found < left.count && left.at[found] != divisor.factors.at[i]) {
      found++;
    }
    if (found == left.count) {
      return false;
    }
    left = values_concat(arena, values_slice(left, 0, found), values_drop(left, found + 1));
  }
  *quotient = (SizeProduct){dividend.scale / divisor.scale, left};
  return true;
}

bool size_products_equal(Arena *arena, SizeProduct first, SizeProduct second) {
  SizeProduct rest = {0};
  return size_product_divide(arena, first, second, &rest) && rest.scale == 1 &&
         rest.factors.count == 0;
}

// Digits.

// The first division of the number by a factor of its size, as the digits that it gives.
static bool find_split(Arena *arena, Digit number, Digit *high, Digit *low) {
  Value *divisor = NULL;
  const Region *body = value_region(number.index);
  FOR_EACH_OP (op, body) {
    if ((op->code != OP_DIV && op->code != OP_REM) || op->operands.at[0] != number.index) {
      continue;
    }
    SizeProduct size = {.scale = 1};
    if (!divisor && !value_is_inside(op->operands.at[1], body) &&
        multiply_by(arena, &size, op->operands.at[1], MAX_DEPTH) &&
        size_product_divide(arena, number.size, size, &high->size)) {
      divisor = op->operands.at[1];
      low->size = size;
    }
    Digit *part = op->code == OP_DIV ? high : low;
    if (op->operands.at[1] == divisor && !part->index) {
      part->index = op->results.at[0];
    }
  }
  return divisor != NULL;
}

static void add_digits(Arena *arena, Digits *digits, Digit number) {
  size_t first = digits->list.count;
  Digit high = {0};
  Digit low = {0};
  if (number.index && digits->list.count < MAX_RANK && find_split(arena, number, &high, &low)) {
    add_digits(arena, digits, high);
    add_digits(arena, digits, low);
  } else {
    VECTOR_PUSH(arena, &digits->list, number);
  }
  if (number.index) {
    DigitGroup group = {number.index, first, digits->list.count - first};
    VECTOR_PUSH(arena, &digits->groups, group);
  }
}

static Digit last_index(Arena *arena, const Op *segop) {
  size_t last = op_inputs(segop).count - 1;
  return (Digit){segop->regions.at[0]->parameters.at[last],
                 size_product(arena, values_slice(segop->operands, last, 1))};
}

Digits find_digits(Arena *arena, const Op *segop) {
  Digits digits = {0};
  add_digits(arena, &digits, last_index(arena, segop));
  return digits;
}

Digits find_digits_of_multiple(Arena *arena, const Op *segop) {
  Digits digits = {0};
  add_digits(arena, &digits, (Digit){.index = last_index(arena, segop).index});
  return digits;
}

Digits whole_index(Arena *arena, const Op *segop) {
  Digits digits = {0};
  VECTOR_PUSH(arena, &digits.list, last_index(arena, segop));
  VECTOR_PUSH(arena, &digits.groups, (DigitGroup){digits.list.at[0].index, .count = 1});
  return digits;
}

Values emit_digit_sizes(Rewriter *rewriter, const Digits *digits) {
  Builder *builder = rewriter->builder;
  Values sizes = values_repeat(rewriter->values.arena, NULL, digits->list.count);
  for (size_t i = 0; i < sizes.count; i++) {
    SizeProduct size = digits->list.at[i].size;
    Value *product = emit_product(builder, rewritten_all(rewriter, size.factors));
    product = emit_immediate(builder, OP_MUL, product, size.scale);
    sizes.at[i] =
        value_defined_by(product, OP_MUL) ? emit_immediate(builder, OP_MAX, product, 0) : product;
  }
  return sizes;
}

static bool gives_group(const Digits *digits, const Op *op) {
  for (size_t i = 0; i < digits->groups.count; i++) {
    if (digits->groups.at[i].value->op == op) {
      return true;
    }
  }
  return false;
}

Values inline_at_digits(Rewriter *rewriter, const Op *segop, const Digits *digits, Values leading,
                        Values sizes, Values indices) {
  Builder *builder = rewriter->builder;
  const Region *body = segop->regions.at[0];
  rewrite_bind_all(rewriter, values_slice(body->parameters, 0, leading.count), leading);
  for (size_t i = 0; i < digits->groups.count; i++) {
    DigitGroup group = digits->groups.at[i];
    Value *number = indices.at[group.first];
    for (size_t k = group.first + 1; k < group.first + group.count; k++) {
      number = emit_add(builder, emit_mul(builder, number, sizes.at[k]), indices.at[k]);
    }
    rewrite_bind(rewriter, group.value, number);
  }
  FOR_EACH_OP (op, body) {
    if (!gives_group(digits, op)) {
      rewrite_op(rewriter, op);
    }
  }
  return rewritten_all(rewriter, body->yields);
}
