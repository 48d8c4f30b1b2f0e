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
  return (Likeness){arena, .kinds.arena = arena, .expressions.map.arena = arena};
}

static Kind *new_kind(Likeness *likeness) {
  Kind *kind = ARENA_NEW(likeness->arena, Kind);
  kind->number = likeness->count++;
  return kind;
}

Kind *likeness_kind(Likeness *likeness, const Value *value) {
  Kind *kind = map_get(&likeness->kinds, value);
  if (!kind) {
    kind = new_kind(likeness);
    map_put(&likeness->kinds, value, kind);
  }
  return kind;
}

// The key is an opcode, and the numbers of its operands' kinds.
static Kind *find_kind(Likeness *likeness, const size_t *key, size_t count) {
  size_t bytes = count * sizeof *key;
  Kind *kind = dictionary_get(&likeness->expressions, key, bytes);
  if (!kind) {
    kind = new_kind(likeness);
    dictionary_put(&likeness->expressions, key, bytes, kind);
  }
  return kind;
}

static Kind *expression_kind(Likeness *likeness, Opcode code, Values operands) {
  size_t *key = ARENA_ARRAY(likeness->arena, size_t, 1 + operands.count);
  key[0] = code;
  for (size_t i = 0; i < operands.count; i++) {
    key[1 + i] = likeness_kind(likeness, operands.at[i])->number;
  }
  if ((opcode_info(code)->traits & TRAIT_COMMUTES) && key[1] > key[2]) {
    size_t greater = key[1];
    key[1] = key[2];
    key[2] = greater;
  }
  return find_kind(likeness, key, 1 + operands.count);
}

static Kind *counter_kind(Likeness *likeness) {
  return expression_kind(likeness, OP_FOR, NO_VALUES);
}

static Kind *row_kind(Likeness *likeness, const Kind *array, const Kind *index) {
  size_t key[] = {OP_INDEX, array->number, index->number};
  return find_kind(likeness, key, COUNT_OF(key));
}

static Kind *any_row_kind(Likeness *likeness, const Value *array) {
  Kind *counter = counter_kind(likeness);
  return value_defined_by(array, OP_IOTA)
             ? counter
             : row_kind(likeness, likeness_kind(likeness, array), counter);
}

// Gives null for an op whose first result is like no other value.
static Kind *result_kind(Likeness *likeness, const Op *op) {
  if (op->code == OP_REDUCE) {
    const Value *combined = op_operator(op)->yields.at[0];
    bool picks = value_defined_by(combined, OP_MAX) || value_defined_by(combined, OP_MIN);
    return picks ? any_row_kind(likeness, op->operands.at[0]) : NULL;
  }
  if (op->regions.count > 0 || op->results.count != 1 || op->callee) {
    return NULL;
  }
  if (op_is_float_product(op)) {
    return expression_kind(likeness, OP_MUL, VALUES(product_factor(op, 0), product_factor(op, 1)));
  }
  if (op->code != OP_INDEX && op->code != OP_COERCE) {
    return expression_kind(likeness, op->code, op->operands);
  }
  Kind *kind = likeness_kind(likeness, op->operands.at[0]);
  for (size_t i = 1; op->code == OP_INDEX && i < op->operands.count; i++) {
    kind = row_kind(likeness, kind, likeness_kind(likeness, op->operands.at[i]));
  }
  return kind;
}

// Any integer that a `while` carries may be its counter.
static void add_parameters(Likeness *likeness, const Op *op, Values parameters) {
  for (size_t i = 0; i < parameters.count; i++) {
    const Value *parameter = parameters.at[i];
    bool is_integer =
        !value_is_array(parameter) && scalar_is(parameter->type.scalar, CLASS_INTEGER);
    if (op->code == OP_MAP || op->code == OP_FLAT_MAP || op->code == OP_FILTER) {
      map_put(&likeness->kinds, parameter, any_row_kind(likeness, op->operands.at[i]));
    } else if (op->code == OP_FOR ? i == 0 : op->code == OP_WHILE && is_integer) {
      map_put(&likeness->kinds, parameter, counter_kind(likeness));
    }
  }
}

void likeness_add(Likeness *likeness, const Op *op) {
  for (size_t i = 0; i < op->regions.count; i++) {
    add_parameters(likeness, op, op->regions.at[i]->parameters);
  }
  Kind *kind = result_kind(likeness, op);
  if (kind) {
    map_put(&likeness->kinds, op->results.at[0], kind);
  }
}
