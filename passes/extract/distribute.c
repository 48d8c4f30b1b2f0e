// Walks a region of a nest, and emits for each op what its role calls for.
#include "ir/analysis/queries.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/extract/extract.h"
#include "passes/extract/nest.h"

Nest nest_inside(const Nest *nest, const Op *segop) {
  Nest inner = *nest;
  Values space = rewritten_all(nest->host, op_inputs(segop));
  inner.sizes = values_concat(nest->pass->scratch, nest->sizes, space);
  inner.batch = (Ops){0};
  return inner;
}

void rely_as(const Nest *nest, const Op *op) {
  rely_on(nest->builder, rewritten_guards(nest->host, op->guards));
}

static void emit_on_host(Nest *nest, Op *op) {
  if (plan_step(nest->plan, op)->is_late) {
    expand_values(nest, NO_VALUES);
  }
  if (!op_is_guard(op)) {
    rewrite_op(nest->host, op);
    return;
  }
  Builder *builder = nest->builder;
  Value *is_empty = emit_unary(builder, OP_NOT, emit_non_empty(nest));
  Value *holds = emit_or(builder, rewritten(nest->host, op->operands.at[0]), is_empty);
  Op *clone = clone_op_begin(nest->host, op);
  clone->operands.at[0] = holds;
  op_end(builder, clone);
}

// A map's results are its own: returning an array from outside would make a later update of either
// one a copy.
static Values expand_yields(Nest *nest, const Region *region) {
  Values arrays = expand_values(nest, region->yields);
  for (size_t i = 0; i < arrays.count; i++) {
    Value *base = viewed_array(region->yields.at[i]);
    Place whole = {0};
    if (value_is_array(base) && !value_is_inside_op(base, nest->plan->root) &&
        find_whole(nest, region->yields.at[i], &whole) && whole.depth == nest->sizes.count) {
      arrays.at[i] = emit_gather(nest, region->yields.at[i]);
    }
  }
  return arrays;
}

Values distribute_mapped(Nest *nest, const Region *region) {
  Builder *builder = nest->builder;
  Value *non_empty = needs_guard(nest, region) ? emit_non_empty(nest) : NULL;
  Op *guard = non_empty && !value_is_integer(non_empty, true) ? if_begin(builder, non_empty) : NULL;
  if (non_empty) {
    nest->non_empty = nest->sizes.count;
  }
  distribute_ops(nest, region);
  Values arrays = expand_yields(nest, region);
  if (!guard) {
    return arrays;
  }
  if_else(builder, guard, arrays);
  for (size_t i = 0; i < arrays.count; i++) {
    arrays.at[i] = emit_scratch(builder, arrays.at[i]->type);
  }
  return body_end(builder, arrays);
}

Op *emit_as_one_kernel(const Nest *nest, const Nest *inner, const Op *segmap) {
  Op *op = segop_begin_like(nest->builder, segmap, inner->sizes, NO_VALUES);
  Kernel *kernel = kernel_at(nest, nest->builder->region->parameters);
  body_end(nest->builder,
           kernel_inline(kernel, segmap->regions.at[0], kernel_inner_indices(kernel)));
  return op;
}

static void distribute_map(const Nest *nest, const Op *op) {
  Nest inner = nest_inside(nest, op);
  place_values(nest, op->results, emit_versions(nest, &inner, op));
}

// Where in the destination the element at `indices` of an update_view's value goes.
static Values emit_window_position(Kernel *kernel, const Op *update, Values indices) {
  Window window = op_window(update);
  window.start = kernel_values(kernel, window.start);
  window.step = kernel_values(kernel, window.step);
  return position_behind_window(builder_arithmetic(kernel->nest->builder), window, indices);
}

// An update becomes a scatter into the expanded array, which leaves the rest of it where it is.
static Value *distribute_update(Nest *nest, const Op *op) {
  Builder *builder = nest->builder;
  Value *destination = expand_values(nest, op_inputs(op)).at[0];
  Value *accumulator = emit_open(builder, VALUES(destination), value_rank(destination));

  Value *value = op_value(op, LABEL_VALUE);
  Kernel *kernel = kernel_over_nest(nest, rewritten_all(nest->host, value->type.sizes));
  Values inner = kernel_inner_indices(kernel);
  Values position = op->code == OP_UPDATE ? kernel_values(kernel, op_group(op, LABEL_AT))
                                          : emit_window_position(kernel, op, inner);
  Value *element = emit_row(builder, kernel_value(kernel, value), inner);
  Values outer = values_slice(kernel->indices, 0, nest->sizes.count);
  emit_contribute(builder, accumulator, values_concat(nest->pass->scratch, outer, position),
                  VALUES(element));
  body_end(builder, NO_VALUES);
  return emit_unary(builder, OP_CLOSE, accumulator);
}

// A reshape or an opaque is applied to the whole array, without the axes that its operand does not
// depend on.
static void distribute_alias(Nest *nest, const Op *op) {
  Nest outer = *nest;
  Place whole = {0};
  if (find_whole(nest, op->operands.at[0], &whole)) {
    outer.sizes = values_slice(nest->sizes, 0, whole.depth);
  } else {
    whole.array = emit_gather(nest, op->operands.at[0]);
  }
  Values shape = NO_VALUES;
  if (op->code == OP_RESHAPE) {
    Values row_shape = rewritten_all(nest->host, op_group(op, LABEL_SHAPE));
    shape = values_concat(nest->pass->scratch, outer.sizes, row_shape);
  }
  Value *result = emit_with(nest->builder, op->code, VALUES(whole.array), LABEL_SHAPE, shape);
  place_values(&outer, op->results, VALUES(result));
}

static Value *distribute_scratch(const Nest *nest, const Op *op) {
  Type row = op->results.at[0]->type;
  row.sizes = rewritten_all(nest->host, row.sizes);
  return emit_scratch(nest->builder, type_array_of(nest->pass->scratch, nest->sizes, row));
}

static void distribute_close(const Nest *nest, const Op *op) {
  const Place *accumulator = map_get(nest->places, op->operands.at[0]);
  place_values(nest, op->results, emit_close(nest->builder, accumulator->array));
}

// A sort or a topk works along the last axis, whatever axes come before it.
static void distribute_ordering(Nest *nest, const Op *op) {
  Values arrays = expand_values(nest, op->code == OP_TOPK ? op_inputs(op) : op->operands);
  Op *whole = clone_op_begin(nest->host, op);
  for (size_t i = 0; i < arrays.count; i++) {
    whole->operands.at[i] = arrays.at[i];
  }
  place_values(nest, op->results, op_end(nest->builder, whole));
}

// The ops that have operands to expand emit the pending batch themselves, along with those.
static void distribute_op(Nest *nest, const Op *op) {
  if (op_is_loop(op)) {
    interchange_loop(nest, op);
    return;
  }
  if (op->code == OP_OPEN) {
    distribute_open(nest, op);
    return;
  }
  if (op_is_ordering(op)) {
    distribute_ordering(nest, op);
    return;
  }
  expand_values(nest, NO_VALUES);
  rely_as(nest, op);
  switch (op->code) {
  case OP_SEGMAP:
    distribute_map(nest, op);
    break;
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
    distribute_combining(nest, op);
    break;
  case OP_IF:
    interchange_branch(nest, op);
    break;
  case OP_CLOSE:
    distribute_close(nest, op);
    break;
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
    place_values(nest, op->results, VALUES(distribute_update(nest, op)));
    break;
  case OP_COPY:
    place_values(nest, op->results, VALUES(emit_gather(nest, op->operands.at[0])));
    break;
  case OP_SCRATCH:
    place_values(nest, op->results, VALUES(distribute_scratch(nest, op)));
    break;
  default:
    distribute_alias(nest, op);
  }
}

// The arrays that extraction makes are read only at the indices that they were made for.
static void distribute_in_place_of(Nest *nest, const Op *op) {
  Builder *builder = nest->builder;
  Builder outer = *builder;
  const Op *previous = builder_previous(builder);
  unsigned kept = op->attributes.flags & (FLAG_UNCHECKED | FLAG_LOCATED);
  builder->attributes =
      (Attributes){.flags = kept | FLAG_PROVED, .location = op->attributes.location};
  distribute_op(nest, op);
  rewrite_bind_emitted(nest->host, op, previous);
  *builder = outer;
}

void distribute_ops(Nest *nest, const Region *region) {
  FOR_EACH_OP (op, region) {
    switch (plan_step(nest->plan, op)->role) {
    case ROLE_SERIAL:
      VECTOR_PUSH(nest->pass->scratch, &nest->batch, op);
      break;
    case ROLE_REPEATED:
      break;
    case ROLE_HOST:
      emit_on_host(nest, op);
      break;
    case ROLE_PARALLEL:
      distribute_in_place_of(nest, op);
      break;
    }
  }
}

static void remark_on_region(Pass *pass, const Plan *plan, const Region *region);

static void remark_on_op(Pass *pass, const Plan *plan, Op *op) {
  const Step *step = plan_step(plan, op);
  Location location = op->attributes.location;
  if (!op_contains_kernel(op) || (step && step->role == ROLE_HOST)) {
    return;
  }
  if (!step || step->role == ROLE_SERIAL) {
    pass_remark(pass, REMARK_MISSED, location, "%s runs sequentially in a thread: %s",
                source_name(op),
                step ? step->reason : "the op around it is marked #[sequential_inner]");
    return;
  }
  if (op_is_segop(op) || op_is_ordering(op)) {
    pass_remark(pass, REMARK_DONE, location, "%s runs in parallel across the enclosing map",
                source_name(op));
  } else if (step->is_worthwhile) {
    pass_remark(pass, REMARK_DONE, location, "%s is interchanged with the enclosing map",
                source_name(op));
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    remark_on_region(pass, plan, op->regions.at[i]);
  }
}

static void remark_on_region(Pass *pass, const Plan *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (region != op_operator(region->parent)) {
      remark_on_op(pass, plan, op);
    } else if (op_contains_kernel(op)) {
      pass_remark(pass, REMARK_MISSED, op->attributes.location,
                  "%s runs sequentially in a thread: it is part of an operator", source_name(op));
    }
  }
}

void extract_nest(Pass *pass, Rewriter *host, Op *root) {
  const Plan *plan = plan_nest(pass->scratch, root);
  for (size_t i = 0; i < root->regions.count; i++) {
    remark_on_region(pass, plan, root->regions.at[i]);
  }
  Map places = {.arena = pass->scratch};
  Nest nest = {
      .pass = pass, .plan = plan, .host = host, .builder = host->builder, .places = &places};
  const Op *fallback = needs_own_fallback(&nest) ? own_fallback_begin(&nest) : NULL;
  distribute_in_place_of(&nest, root);
  if (fallback) {
    own_fallback_end(&nest, fallback);
  }
}
