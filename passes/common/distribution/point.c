#include "passes/common/distribution/point.h"

#include "ir/walk.h"

NestPoint *point_new(NestPoint fields, RewriteHook hook) {
  NestPoint *point = ARENA_NEW(fields.plan->arena, NestPoint);
  *point = fields;
  point->rewriter = rewriter_new(fields.host->builder, fields.plan->arena, hook, point);
  point->rewriter.outer = fields.host;
  return point;
}

Value *point_value(NestPoint *point, Value *old) {
  Value *value = map_get(&point->rewriter.values, old);
  if (value || value_is_token(old)) {
    return value ? value : old;
  }
  value = point->fetch(point, old);
  if (!value && has_role(point->plan, old->op, ROLE_REPEATED)) {
    point_values(point, op_plan(point->plan, old->op)->free);
    rewrite_op(&point->rewriter, old->op);
  } else {
    rewrite_bind(&point->rewriter, old, value ? value : rewritten(point->host, old));
  }
  return rewritten(&point->rewriter, old);
}

Values point_values(NestPoint *point, Values old) {
  Values values = values_copy(point->plan->arena, old);
  for (size_t i = 0; i < old.count; i++) {
    values.at[i] = point_value(point, old.at[i]);
  }
  return values;
}

Values point_inline(NestPoint *point, const Region *region, Values arguments) {
  point_values(point, region_free_values(point->plan->arena, region));
  for (size_t i = 0; i < arguments.count; i++) {
    Value *argument = arguments.at[i];
    argument->name = argument->name ? argument->name : region->parameters.at[i]->name;
  }
  return inline_region(&point->rewriter, region, arguments);
}

void point_run(NestPoint *point, Ops batch) {
  for (size_t i = 0; i < batch.count; i++) {
    point_values(point, op_plan(point->plan, batch.at[i])->free);
    rewrite_op(&point->rewriter, batch.at[i]);
    VECTOR_PUSH(point->plan->arena, &point->ops, batch.at[i]);
  }
}

// A loop may also read the arrays that it starts from, which must then be the old ones.
Values point_run_on_loan(NestPoint *point, Op *op, Values borrowed, Values taken) {
  for (size_t i = 0; !op_is_loop(op) && i < taken.count; i++) {
    if (taken.at[i]) {
      rewrite_bind(&point->rewriter, borrowed.at[i], taken.at[i]);
    }
  }
  point_values(point, op_plan(point->plan, op)->free);
  Op *clone = clone_op(&point->rewriter, op);
  VECTOR_PUSH(point->plan->arena, &point->ops, op);
  for (size_t i = 0; op_is_loop(op) && i < taken.count; i++) {
    if (taken.at[i]) {
      loop_inits(clone).at[i] = taken.at[i];
    }
  }
  return clone->results;
}

Values point_end(NestPoint *point, Values yields) {
  Builder *builder = point->host->builder;
  const Op *kernel = builder->region->parent;
  Values arrays = body_end(builder, point_values(point, yields));
  for (size_t i = 0; i < point->ops.count; i++) {
    rewrite_bind_emitted(point->host, point->ops.at[i], kernel->previous);
  }
  return arrays;
}
