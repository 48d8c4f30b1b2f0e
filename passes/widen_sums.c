// Keeps sums of f16 and bf16 in f32, and rounds each result once.
//
//   s = reduce(xs; init: 0.0f16) |a, b| {         wide = map(xs) |x| { yield cast(x; to: f32) }
//     yield add(a, b)                       =>    t = reduce(wide; init: 0.0f32) |a, b| {
//   }                                               yield add(a, b)
//                                                 }
//                                                 s = cast(t; to: f16)
//
// Scans, histograms and accumulators go the same way, and fusion removes the maps. docs/using/ir.md
// says what counts as a sum. In an operator that has one, every 16-bit float is held in an f32, so
// ops that only move values need no change. The sum's additions are done in f32, and each other op
// is still done in 16 bits, between casts.
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/passes.h"

static bool is_half(const Value *value) {
  return scalar_is_half(value->type.scalar);
}

// Whether the op gives the same whether its 16-bit operands are rounded before it or after it.
static bool passes_values_on(const Op *op) {
  if (opcode_is_scalar(op->code)) {
    return op->code == OP_SELECT || op->code == OP_MIN || op->code == OP_MAX ||
           op->code == OP_NEG || op->code == OP_ABS;
  }
  return !op_may_assert(op);
}

static void add_carried(Arena *arena, Values *sources, const Op *loop, size_t position) {
  values_append(arena, sources,
                VALUES(loop_inits(loop).at[position], loop_body(loop)->yields.at[position]));
}

// Adds the values that this one is a sum of, or takes its elements from.
static void add_sources(Arena *arena, Values *sources, const Value *value) {
  const Op *op = value->op ? value->op : value->region->parent;
  if (op_is_loop(op)) {
    add_carried(arena, sources, op, value->op ? value->position : carried_position(value));
  } else if (op->code == OP_MAP && !value->op) {
    VECTOR_PUSH(arena, sources, op->operands.at[value->position]);
  } else if (op->code == OP_MAP || op->code == OP_IF || op->code == OP_MATCH) {
    for (size_t i = 0; i < op->regions.count; i++) {
      VECTOR_PUSH(arena, sources, op->regions.at[i]->yields.at[value->position]);
    }
  } else if (op_is_addition(op) || passes_values_on(op)) {
    values_append(arena, sources, op->operands);
  }
}

// The additions that make one result of an operator a sum; none if it is not one.
static Values component_additions(Arena *arena, const Region *combine, size_t position) {
  Map reached = {.arena = arena};
  Values additions = NO_VALUES;
  Values pending = values_repeat(arena, combine->yields.at[position], 1);
  while (pending.count > 0) {
    Value *value = pending.at[--pending.count];
    if (!is_half(value) || !value_is_inside(value, combine) || !set_add(&reached, value) ||
        value->region == combine) {
      continue;
    }
    if (op_is_addition(value->op)) {
      VECTOR_PUSH(arena, &additions, value);
    }
    add_sources(arena, &pending, value);
  }
  size_t count = combine->yields.count;
  Values operands = values_drop(combine->parameters, combine->parameters.count - 2 * count);
  bool has_both =
      set_has(&reached, operands.at[position]) && set_has(&reached, operands.at[count + position]);
  return has_both ? additions : NO_VALUES;
}

// The set of the results of the additions in an op's 16-bit sums.
static Map find_additions(Arena *arena, const Op *op) {
  Map additions = {.arena = arena};
  const Region *combine = op_operator(op);
  for (size_t i = 0; combine && i < combine->yields.count; i++) {
    if (is_half(combine->yields.at[i])) {
      set_add_all(&additions, component_additions(arena, combine, i));
    }
  }
  return additions;
}

static bool has_half_sum(Op *op, void *arena) {
  return find_additions(arena, op).count > 0;
}

// Casts a scalar, or each element of an array. `schedule` has the flags of the op that it is for.
static Value *convert(Builder *builder, Value *value, Scalar to, unsigned schedule) {
  if (value->type.scalar == to) {
    return value;
  }
  if (!value_is_array(value)) {
    return emit_cast(builder, value, to);
  }
  Op *map = op_begin(builder, OP_MAP, VALUES(value));
  map->attributes.flags |= schedule & FLAG_SEQUENTIAL;
  Value *row = convert(builder, region_begin(builder, map).at[0], to, 0);
  if (to == SCALAR_F32 && !value_is_array(row)) {
    row->op->attributes.flags |= FLAG_SUMMED; // The contract pass looks through it.
  }
  return body_end(builder, VALUES(row)).at[0];
}

// Converts what is contributed to the types that its accumulator now has.
static void rewrite_contribution(Rewriter *rewriter, const Op *op) {
  Op *clone = clone_op_begin(rewriter, op);
  Values destinations = op_inputs(accumulator_scope(clone->operands.at[0]));
  Values values = op_group(clone, LABEL_VALUES);
  for (size_t i = 0; i < values.count; i++) {
    values.at[i] = convert(rewriter->builder, values.at[i], destinations.at[i]->type.scalar, 0);
  }
  op_end(rewriter->builder, clone);
}

static void bind_widened(Rewriter *rewriter, Value *old, Value *value) {
  rewrite_bind(rewriter, old,
               is_half(old) ? convert(rewriter->builder, value, SCALAR_F32, 0) : value);
}

// Runs a scalar op, a call or an assert on the types that it was written with.
static void keep_rounding(Rewriter *rewriter, const Op *op) {
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->operands.count; i++) {
    Value *old = op->operands.at[i];
    clone->operands.at[i] =
        value_is_constant(old)
            ? old
            : convert(rewriter->builder, clone->operands.at[i], old->type.scalar, 0);
  }
  Values results = op_end(rewriter->builder, clone);
  for (size_t i = 0; i < results.count; i++) {
    bind_widened(rewriter, op->results.at[i], results.at[i]);
  }
}

static bool widen_in_operator(Rewriter *rewriter, Op *op) {
  const Map *additions = rewriter->state;
  if (op->code == OP_CONTRIBUTE) {
    rewrite_contribution(rewriter, op);
    return true;
  }
  if (passes_values_on(op) || set_has_any(additions, op->results)) {
    return false;
  }
  keep_rounding(rewriter, op);
  return true;
}

static void widen_constants(Rewriter *rewriter, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (value->kind == VALUE_LITERAL) {
      bind_widened(rewriter, value, value);
    } else if (value->kind == VALUE_TYPE && is_half(value)) {
      rewrite_bind(rewriter, value, module_type(rewriter->builder->module, SCALAR_F32));
    }
  }
}

static bool widen_constants_of(Op *op, void *rewriter) {
  widen_constants(rewriter, op->operands);
  for (size_t i = 0; i < op->regions.count; i++) {
    widen_constants(rewriter, op->regions.at[i]->yields);
  }
  return false;
}

// Gives `wide` a copy of the operator in which each 16-bit float is held in an f32.
static void add_wide_operator(Rewriter *outer, Op *wide, const Region *combine, Map *additions) {
  Rewriter rewriter = rewriter_new(outer->builder, additions->arena, widen_in_operator, additions);
  Values free = region_free_values(additions->arena, combine);
  for (size_t i = 0; i < free.count; i++) {
    bind_widened(&rewriter, free.at[i], rewritten(outer, free.at[i]));
  }
  walk_region(combine, widen_constants_of, &rewriter);
  widen_constants(&rewriter, combine->yields);
  clone_region(&rewriter, wide, combine);
}

static void widen_sum(Rewriter *rewriter, const Op *op, Map *additions) {
  Builder *builder = rewriter->builder;
  unsigned schedule = op->attributes.flags;
  Op *wide = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->operands.count; i++) {
    if (is_half(op->operands.at[i])) {
      wide->operands.at[i] = convert(builder, wide->operands.at[i], SCALAR_F32, schedule);
    }
  }
  if (op->code == OP_ACCUMULATE) {
    clone_region(rewriter, wide, op->regions.at[0]);
  }
  add_wide_operator(rewriter, wide, op_operator(op), additions);
  Values results = op_end(builder, wide);
  for (size_t i = 0; i < results.count; i++) {
    Value *old = op->results.at[i];
    rewrite_bind(rewriter, old, convert(builder, results.at[i], old->type.scalar, schedule));
  }
}

static bool widen_op(Rewriter *rewriter, Op *op) {
  Arena *arena = rewriter->values.arena;
  if (op->code == OP_CONTRIBUTE) {
    rewrite_contribution(rewriter, op);
    return true;
  }
  Map additions = find_additions(arena, op);
  if (additions.count == 0 || walk_region(op_operator(op), has_half_sum, arena)) {
    return false;
  }
  widen_sum(rewriter, op, &additions);
  return true;
}

// A sum whose operator has another in it waits for a later round.
void pass_widen_sums(Pass *pass, Function *function) {
  while (walk_region(function->body, has_half_sum, pass->scratch)) {
    rewrite_function(pass->module, function, pass->scratch, widen_op, NULL);
  }
}
