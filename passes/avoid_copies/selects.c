#include "passes/avoid_copies/selects.h"

#include "ir/analysis/costs.h"
#include "ir/rewrite.h"
#include "ir/walk.h"

enum {
  MAX_UPDATES_FOLLOWED = 64
};

// The array that a chain of updates in place starts from.
static const Value *first_version(const Value *array) {
  for (size_t i = 0; i < MAX_UPDATES_FOLLOWED && array->op; i++) {
    const Value *earlier = updated_in_place(array->op, array->position);
    if (!earlier) {
      break;
    }
    array = earlier;
  }
  return array;
}

// The array from outside the map, if the value is its element at the map's own indices. Or null.
static Value *array_read_in_step(const Op *segmap, const Value *element) {
  const Op *read = value_defined_by(element, OP_INDEX);
  Value *array = read ? read->operands.at[0] : NULL;
  if (!array || value_is_inside_op(array, segmap) ||
      !values_equal(array->type.sizes, segmap->results.at[0]->type.sizes)) {
    return NULL;
  }
  Values at = op_group(read, LABEL_AT);
  for (const Op *level = segmap; at.count > 0; level = level->regions.at[0]->yields.at[0]->op) {
    Values indices = level->regions.at[0]->parameters;
    if (!values_equal(indices, values_take(&at, indices.count))) {
      return NULL;
    }
  }
  return array;
}

// The `select` that gives the elements of such a map, or null.
static const Op *whole_select(const Op *segmap) {
  if (segmap->code != OP_SEGMAP || segmap->results.count != 1 ||
      fits_registers(segmap->results.at[0]->type)) {
    return NULL;
  }
  const Op *op = segmap;
  while (op && op->code == OP_SEGMAP && op->results.count == 1) {
    op = op->regions.at[0]->yields.at[0]->op;
  }
  if (!op || op->code != OP_SELECT || value_is_inside_op(op->operands.at[0], segmap) ||
      region_contains_trait(segmap->regions.at[0], TRAIT_EFFECT)) {
    return NULL;
  }
  const Value *first = array_read_in_step(segmap, op->operands.at[1]);
  const Value *second = array_read_in_step(segmap, op->operands.at[2]);
  return first && second && first_version(first) == first_version(second) ? op : NULL;
}

static bool is_whole_select(const Op *op) {
  return whole_select(op) != NULL;
}

static bool branch_on_select(Rewriter *rewriter, Op *op) {
  const Op *select = whole_select(op);
  if (!select) {
    return false;
  }
  Value *first = rewritten(rewriter, array_read_in_step(op, select->operands.at[1]));
  Value *second = rewritten(rewriter, array_read_in_step(op, select->operands.at[2]));
  Builder *builder = rewriter->builder;
  if_else(builder, if_begin(builder, rewritten(rewriter, select->operands.at[0])), VALUES(first));
  rewrite_bind_all(rewriter, op->results, body_end(builder, VALUES(second)));
  return true;
}

bool branch_on_selects(Pass *pass, Function *function) {
  bool has_any = region_holds(function->body, is_whole_select);
  if (has_any) {
    rewrite_function(pass->module, function, pass->scratch, branch_on_select, NULL);
  }
  return has_any;
}
