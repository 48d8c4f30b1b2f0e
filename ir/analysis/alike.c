#include "ir/analysis/alike.h"

#include "support/floats.h"

bool op_is_float_product(const Op *op) {
  if ((op->code != OP_MUL && op->code != OP_POW) ||
      !scalar_is(op->results.at[0]->type.scalar, CLASS_FLOAT)) {
    return false;
  }
  const Value *right = op->operands.at[1];
  return op->code == OP_MUL ||
         (right->kind == VALUE_LITERAL && float_to_double(right->type.scalar, right->bits) == 2);
}

Value *product_factor(const Op *product, size_t position) {
  return product->operands.at[product->code == OP_MUL ? position : 0];
}

Likeness likeness_new(Arena *arena) {
  return (Likeness){arena, .classes.arena = arena, .expressions.map.arena = arena};
}

static ValueClass *new_class(Likeness *likeness) {
  ValueClass *alike = ARENA_NEW(likeness->arena, ValueClass);
  alike->number = likeness->count++;
  return alike;
}

ValueClass *likeness_class(Likeness *likeness, const Value *value) {
  ValueClass *alike = map_get(&likeness->classes, value);
  if (!alike) {
    alike = new_class(likeness);
    map_put(&likeness->classes, value, alike);
  }
  return alike;
}

// The key is an opcode, and the numbers of its operands' classes.
static ValueClass *find_class(Likeness *likeness, const size_t *key, size_t count) {
  size_t bytes = count * sizeof *key;
  ValueClass *alike = dictionary_get(&likeness->expressions, key, bytes);
  if (!alike) {
    alike = new_class(likeness);
    dictionary_put(&likeness->expressions, key, bytes, alike);
  }
  return alike;
}

static ValueClass *expression_class(Likeness *likeness, Opcode code, Values operands) {
  size_t *key = ARENA_ARRAY(likeness->arena, size_t, 1 + operands.count);
  key[0] = code;
  for (size_t i = 0; i < operands.count; i++) {
    key[1 + i] = likeness_class(likeness, operands.at[i])->number;
  }
  if ((opcode_info(code)->traits & TRAIT_COMMUTES) && key[1] > key[2]) {
    size_t greater = key[1];
    key[1] = key[2];
    key[2] = greater;
  }
  return find_class(likeness, key, 1 + operands.count);
}

// All loop counters are in this one class.
static ValueClass *counter_class(Likeness *likeness) {
  return expression_class(likeness, OP_FOR, NO_VALUES);
}

static ValueClass *row_class(Likeness *likeness, const ValueClass *array, const ValueClass *index) {
  size_t key[] = {OP_INDEX, array->number, index->number};
  return find_class(likeness, key, COUNT_OF(key));
}

// That of array[i], for a counter i.
static ValueClass *any_row_class(Likeness *likeness, const Value *array) {
  ValueClass *counter = counter_class(likeness);
  return value_defined_by(array, OP_IOTA)
             ? counter
             : row_class(likeness, likeness_class(likeness, array), counter);
}

// Gives null for an op whose first result is like no other value.
static ValueClass *result_class(Likeness *likeness, const Op *op) {
  if (op->code == OP_REDUCE) {
    const Value *combined = op_operator(op)->yields.at[0];
    bool picks = value_defined_by(combined, OP_MAX) || value_defined_by(combined, OP_MIN);
    return picks ? any_row_class(likeness, op->operands.at[0]) : NULL;
  }
  if (op->regions.count > 0 || op->results.count != 1 || op->callee) {
    return NULL;
  }
  if (op_is_float_product(op)) {
    return expression_class(likeness, OP_MUL, VALUES(product_factor(op, 0), product_factor(op, 1)));
  }
  if (op->code != OP_INDEX && op->code != OP_COERCE) {
    return expression_class(likeness, op->code, op->operands);
  }
  ValueClass *alike = likeness_class(likeness, op->operands.at[0]);
  for (size_t i = 1; op->code == OP_INDEX && i < op->operands.count; i++) {
    alike = row_class(likeness, alike, likeness_class(likeness, op->operands.at[i]));
  }
  return alike;
}

// Any integer that a `while` carries may be its counter.
static void add_parameters(Likeness *likeness, const Op *op, Values parameters) {
  for (size_t i = 0; i < parameters.count; i++) {
    const Value *parameter = parameters.at[i];
    bool is_integer =
        !value_is_array(parameter) && scalar_is(parameter->type.scalar, CLASS_INTEGER);
    if (op->code == OP_MAP || op->code == OP_FLAT_MAP || op->code == OP_FILTER) {
      map_put(&likeness->classes, parameter, any_row_class(likeness, op->operands.at[i]));
    } else if (op->code == OP_FOR ? i == 0 : op->code == OP_WHILE && is_integer) {
      map_put(&likeness->classes, parameter, counter_class(likeness));
    }
  }
}

void likeness_add(Likeness *likeness, const Op *op) {
  for (size_t i = 0; i < op->regions.count; i++) {
    add_parameters(likeness, op, op->regions.at[i]->parameters);
  }
  ValueClass *alike = result_class(likeness, op);
  if (alike) {
    map_put(&likeness->classes, op->results.at[0], alike);
  }
}
