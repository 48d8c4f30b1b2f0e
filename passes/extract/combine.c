// Distributes the ops that have an operator: reductions, scans and accumulators.
//
// A kernel has one operator and one neutral element for all of its segments. Where the old ones
// vary within the nest, each operand is *tagged*: it gains a flag, which only the new neutral
// element lacks, and if need be the nest's indices, from which the operator finds the values that
// it uses.
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/extract/nest.h"

static bool operator_varies(const Nest *nest, const Op *op) {
  Values free = region_free_values(nest->pass->scratch, op_operator(op));
  for (size_t i = 0; i < free.count; i++) {
    if (!value_is_token(free.at[i]) && !is_invariant(nest->plan, free.at[i]) &&
        value_is_inside_op(free.at[i], nest->plan->root)) {
      return true;
    }
  }
  return false;
}

// The tags of an operand at this point of the nest; none if the op needs none.
static Values tags_at(const Nest *nest, const Op *op, bool flag, Values indices) {
  Value *literal = literal_bool(nest->builder, flag);
  if (op->code != OP_OPEN && operator_varies(nest, op)) {
    Values outer = values_slice(indices, 0, nest->sizes.count);
    return values_concat(nest->pass->scratch, VALUES(literal), outer);
  }
  bool is_shared = are_invariant(nest->plan, op_group(op, LABEL_INIT));
  return values_repeat(nest->pass->scratch, literal, !is_shared);
}

static Values tagged_inits(const Nest *nest, const Op *op) {
  Arena *arena = nest->pass->scratch;
  Values zeros = values_repeat(arena, literal_i64(nest->builder, 0), nest->sizes.count);
  Values tags = tags_at(nest, op, false, zeros);
  Values inits = rewritten_all(nest->host, op_group(op, LABEL_INIT));
  for (size_t i = 0; i < inits.count && tags.count > 0; i++) {
    Type type = op_group(op, LABEL_INIT).at[i]->type;
    inits.at[i] = emit_filled(nest->builder, module_literal(nest->builder->module, type.scalar, 0),
                              rewritten_all(nest->host, type.sizes));
  }
  return values_concat(arena, inits, tags);
}

static Values emit_choice(const Nest *nest, Value *condition, Values if_true, Values if_false) {
  if (values_contain_array(if_true)) {
    if_else(nest->builder, if_begin(nest->builder, condition), if_true);
    return body_end(nest->builder, if_false);
  }
  return emit_selects(nest->builder, condition, if_true, if_false);
}

// Adds the operator to `wider`, which is the op with the nest's axes.
static void emit_operator(const Nest *nest, const Op *op, Op *wider) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  size_t count = op_group(op, LABEL_INIT).count;
  size_t tagged_count = op_group(wider, LABEL_INIT).count;
  Values parameters = region_begin(builder, wider);
  Values position = values_slice(parameters, 0, parameters.count - (2 * tagged_count));
  Values left = values_slice(parameters, position.count, tagged_count);
  Values right = values_drop(parameters, position.count + tagged_count);

  // An accumulator's operator is told the nest's indices, ahead of its own.
  Values arguments = NO_VALUES;
  Values indices = position;
  if (op->code == OP_OPEN) {
    arguments = values_drop(position, nest->sizes.count);
  } else if (tagged_count > count) {
    indices = values_drop(left, count + 1);
  }
  values_append(arena, &arguments, values_slice(left, 0, count));
  values_append(arena, &arguments, values_slice(right, 0, count));
  if (tagged_count == count) {
    region_end(builder, kernel_inline(kernel_at(nest, indices), op_operator(op), arguments));
    return;
  }
  Op *branch = if_begin(builder, emit_and(builder, left.at[count], right.at[count]));
  Values combined = kernel_inline(kernel_at(nest, indices), op_operator(op), arguments);
  if_else(builder, branch, values_concat(arena, combined, values_drop(left, count)));
  Values results = body_end(builder, emit_choice(nest, left.at[count], left, right));
  region_end(builder, results);
}

// Gives each segment that was empty its own neutral element.
static Values untag_reductions(const Nest *nest, const Op *op, Values tagged) {
  Values inits = op_group(op, LABEL_INIT);
  Values space = rewritten_all(nest->host, op_inputs(op));
  Kernel *kernel = kernel_over_nest(nest, values_slice(space, 0, space.count - 1));
  Values found =
      emit_rows(nest->builder, values_slice(tagged, 0, inits.count + 1), kernel->indices);
  Values neutral = kernel_values(kernel, inits);
  Values totals = values_slice(found, 0, inits.count);
  return body_end(nest->builder, emit_choice(nest, found.at[inits.count], totals, neutral));
}

static Values finish_reduction(const Nest *nest, const Op *op, Op *wider, Values arrays) {
  size_t count = op_group(op, LABEL_INIT).count;
  size_t tagged_count = op_group(wider, LABEL_INIT).count;
  Values results = op_end(nest->builder, wider);
  Values totals = values_slice(results, 0, tagged_count);
  if (tagged_count > count) {
    totals = untag_reductions(nest, op, totals);
  }
  Values mapped =
      arrays.count > 0 ? values_drop(arrays, count) : values_drop(results, tagged_count);
  return values_concat(nest->pass->scratch, totals, mapped);
}

// A last region that has parallelism of its own is split off, as a map over what was scanned.
static Values finish_scan(const Nest *nest, const Op *op, Op *wider) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  const Region *post = scan_last_region(op);
  Nest inner = nest_inside(nest, op);
  Values parameters = region_begin(builder, wider);
  Values indices = values_slice(parameters, 0, inner.sizes.count);
  Values scanned = values_slice(parameters, indices.count, op_group(op, LABEL_INIT).count);
  Values passed = values_drop(parameters, indices.count + op_group(wider, LABEL_INIT).count);
  Values given = values_concat(arena, scanned, passed);
  if (plan_scope(nest->plan, post)->is_flat) {
    Kernel *kernel = kernel_at(nest, indices);
    Values arguments = values_concat(arena, kernel_inner_indices(kernel), given);
    return body_end(builder, kernel_inline(kernel, post, arguments));
  }
  size_t rank = op_inputs(op).count;
  place_indices(&inner, values_slice(post->parameters, 0, rank));
  place_values(&inner, values_drop(post->parameters, rank), body_end(builder, given));
  return distribute_mapped(&inner, post);
}

void distribute_combining(Nest *nest, const Op *op) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  const Region *body = op->regions.at[0];
  size_t count = op_group(op, LABEL_INIT).count;
  Nest inner = nest_inside(nest, op);
  // A body that has parallelism of its own runs first, as a map.
  Values arrays = NO_VALUES;
  if (!plan_scope(nest->plan, body)->is_flat) {
    place_indices(&inner, body->parameters);
    arrays = distribute_mapped(&inner, body);
  }

  Op *wider = segop_begin_like(builder, op, inner.sizes, tagged_inits(nest, op));
  Kernel *kernel = kernel_at(nest, builder->region->parameters);
  Values yields = NO_VALUES;
  if (arrays.count > 0) {
    size_t needed = op->code == OP_SEGSCAN ? arrays.count : count;
    yields = emit_rows(builder, values_slice(arrays, 0, needed), kernel->indices);
  } else {
    yields = kernel_inline(kernel, body, kernel_inner_indices(kernel));
  }
  Values tags = tags_at(nest, op, true, kernel->indices);
  Values operands = values_concat(arena, values_slice(yields, 0, count), tags);
  region_end(builder, values_concat(arena, operands, values_drop(yields, count)));
  emit_operator(nest, op, wider);
  place_values(nest, op->results,
               op->code == OP_SEGSCAN ? finish_scan(nest, op, wider)
                                      : finish_reduction(nest, op, wider, arrays));
}

void distribute_open(Nest *nest, const Op *op) {
  Builder *builder = nest->builder;
  Values destinations = expand_values(nest, op_inputs(op));
  rely_as(nest, op);
  Values inits = op_operator(op) ? tagged_inits(nest, op) : NO_VALUES;
  size_t rank = nest->sizes.count + op_index_count(op);
  if (inits.count > destinations.count) {
    Values bins = values_slice(destinations.at[0]->type.sizes, 0, rank);
    Value *flags = emit_filled(builder, literal_bool(builder, true), bins);
    VECTOR_PUSH(nest->pass->scratch, &destinations, flags);
  }
  Op *wider = open_begin(builder, destinations, rank, inits);
  wider->attributes = op->attributes;
  if (op_operator(op)) {
    emit_operator(nest, op, wider);
  }
  place_values(nest, op->results, op_end(builder, wider));
}
