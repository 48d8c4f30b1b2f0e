#include "passes/compact/form.h"

#include "ir/walk.h"

enum {
  LAST_REGION_OPS = 6
};

// Nothing here folds, whatever the length, so that compaction_match finds every op.
static Value *exactly(Builder *builder, Opcode code, Values operands) {
  return op_end(builder, op_begin(builder, code, operands)).at[0];
}

void compaction_finish(Builder *builder, Value *keep, Values values, Value *survivors,
                       Value *count) {
  Op *scan = builder->region->parent;
  Value *one = literal_i64(builder, 1);
  Value *flag = emit_cast(builder, keep, SCALAR_I64);
  region_end(builder, values_concat(&builder->module->arena, VALUES(flag, keep), values));
  Values operands = region_begin(builder, scan);
  region_end(builder, VALUES(exactly(builder, OP_ADD, operands)));

  Values given = region_begin(builder, scan);
  Value *place = exactly(builder, OP_SUB, VALUES(given.at[1], one));
  place = exactly(builder, OP_SELECT, VALUES(given.at[2], place, literal_i64(builder, -1)));
  emit_contribute(builder, survivors, VALUES(place), values_drop(given, 3));
  Value *next = exactly(builder, OP_ADD, VALUES(given.at[0], one));
  Value *from_end = exactly(builder, OP_SUB, VALUES(next, scan->operands.at[0]));
  emit_contribute(builder, count, VALUES(from_end), values_slice(given, 1, 1));
  body_end(builder, NO_VALUES);
}

static bool is_op(const Value *value, Opcode code, Values operands) {
  const Op *op = value_defined_by(value, code);
  return op && values_equal(op_inputs(op), operands);
}

// The index of a contribution of these values to a new array of this length, or null.
static Value *index_of(const Op *op, Values values, const Value *length) {
  if (op->code != OP_CONTRIBUTE || !values_equal(op_group(op, LABEL_VALUES), values) ||
      op_group(op, LABEL_AT).count != 1) {
    return NULL;
  }
  const Op *open = accumulator_scope(op->operands.at[0]);
  bool is_plain = !op_operator(open) && value_size(open->operands.at[0], 0) == length;
  return is_plain ? op_value(op, LABEL_AT) : NULL;
}

bool compaction_match(const Op *segscan, Compaction *form) {
  Module *module = segscan->parent->function->module;
  Value *one = module_literal(module, SCALAR_I64, 1);
  Value *length = segscan->operands.at[0];
  Values yields = segscan->regions.at[0]->yields;
  const Region *operator = op_operator(segscan);
  const Region *last = scan_last_region(segscan);
  Values given = last->parameters;
  if (!values_equal(segscan->operands, VALUES(length, module_literal(module, SCALAR_I64, 0))) ||
      yields.count < 3 || !is_op(yields.at[0], OP_CAST, VALUES(yields.at[1])) ||
      region_op_count(operator) != 1 ||
      !is_op(operator->yields.at[0], OP_ADD, operator->parameters) ||
      region_op_count(last) != LAST_REGION_OPS || last->yields.count > 0 ||
      region_contains_trait(last, TRAIT_REPEATS) || region_contains(last, OP_IF)) {
    return false;
  }
  const Op *first = last->first;
  *form = (Compaction){first->next->next, last->last};
  const Op *next = form->survivors->next;
  const Value *place = index_of(form->survivors, values_drop(given, 3), length);
  const Value *end = index_of(form->count, values_slice(given, 1, 1), one);
  Value *none = module_literal(module, SCALAR_I64, UINT64_MAX);
  return place && end && first->code == OP_SUB && next->code == OP_ADD &&
         values_equal(first->operands, VALUES(given.at[1], one)) &&
         is_op(place, OP_SELECT, VALUES(given.at[2], first->results.at[0], none)) &&
         values_equal(next->operands, VALUES(given.at[0], one)) &&
         is_op(end, OP_SUB, VALUES(next->results.at[0], length));
}
