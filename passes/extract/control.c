// Interchanges a nest with a loop or a branch that goes the same way at all of its points:
//
//   segmap(n) |i| { yield for(k; init: x) |t, y| { yield f(y) } }
//
// becomes
//
//   for(k; init: segmap(n) |i| { yield x }) |t, ys| { yield segmap(n) |i| { yield f(ys[i]) } }
//
// What is carried or yielded gains the nest's axes, unless it is invariant.
#include "passes/extract/nest.h"

// The host's form of the values that become `results`.
static Values expand_for(Nest *nest, Values values, Values results) {
  Values varying = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    if (!is_invariant(nest->plan, results.at[i])) {
      VECTOR_PUSH(nest->pass->scratch, &varying, values.at[i]);
    }
  }
  Values arrays = expand_values(nest, varying);
  Values expanded = rewritten_all(nest->host, values);
  for (size_t i = 0, next = 0; i < values.count; i++) {
    if (!is_invariant(nest->plan, results.at[i])) {
      expanded.at[i] = arrays.at[next++];
    }
  }
  return expanded;
}

static void distribute_region(Nest *nest, const Region *region, Values results) {
  distribute_ops(nest, region);
  region_end(nest->builder, expand_for(nest, region->yields, results));
}

void interchange_branch(Nest *nest, const Op *op) {
  Op *branch = clone_op_begin(nest->host, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    region_begin(nest->builder, branch);
    distribute_region(nest, op->regions.at[i], op->results);
  }
  place_values(nest, op->results, op_end(nest->builder, branch));
}

static void loop_region_begin(Nest *nest, Op *loop, const Region *region) {
  Values parameters = region_begin(nest->builder, loop);
  for (size_t i = 0; i < parameters.count; i++) {
    const Value *old = region->parameters.at[i];
    size_t gained = value_rank(parameters.at[i]) - value_rank(old);
    for (size_t axis = 0; axis < value_rank(old); axis++) {
      if (value_owns_size(old, axis)) {
        value_own_size(nest->builder->module, parameters.at[i], gained + axis);
      }
    }
  }
  place_values(nest, region->parameters, parameters);
}

void interchange_loop(Nest *nest, const Op *op) {
  Values inits = expand_for(nest, loop_inits(op), op->results);
  bool is_counted = op->code == OP_FOR;
  Op *loop = op_begin(nest->builder, op->code,
                      is_counted ? rewritten_all(nest->host, op_inputs(op)) : inits);
  loop->attributes = op->attributes;
  loop->guards = rewritten_guards(nest->host, op->guards);
  if (is_counted) {
    op_add(nest->builder->module, loop, LABEL_INIT, inits);
  } else {
    const Region *condition = op->regions.at[0];
    loop_region_begin(nest, loop, condition);
    distribute_region(nest, condition, condition->yields);
  }
  loop_region_begin(nest, loop, loop_body(op));
  distribute_region(nest, loop_body(op), op->results);
  place_values(nest, op->results, op_end(nest->builder, loop));
}
