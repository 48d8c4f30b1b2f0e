// Walks the regions of a nest, and emits for each op what its role calls for.
#include "ir/analysis/aliases.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/extract/nest.h"

// Empty maps. One runs no body, so nothing in it can fail, and the sizes in it may even be
// negative. Distribution moves some of that body to the host, which may then have to test first
// that the map is not empty.

typedef struct {
  const Distribution *plan;
  Map sound_sizes; // Known not to be negative even when the nest is empty.
} EmptySearch;

static void trust_sizes_of(EmptySearch *search, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    set_add_all(&search->sound_sizes, arrays.at[i]->type.sizes);
  }
}

static bool is_sound(const EmptySearch *search, Value *size) {
  if (size->kind == VALUE_LITERAL) {
    return value_integer(size) >= 0;
  }
  return size->kind == VALUE_SIZE || set_has(&search->sound_sizes, size) || unclamped(size) != size;
}

static bool may_be_negative(const EmptySearch *search, Values sizes) {
  for (size_t i = 0; i < sizes.count; i++) {
    if (!is_sound(search, sizes.at[i])) {
      return true;
    }
  }
  return false;
}

static bool region_needs_test(const EmptySearch *search, const Region *region);

// A map that only computes, such as a fill, cannot go wrong where its size is sound.
static bool is_harmless_map(const EmptySearch *search, const Op *op) {
  return op->code == OP_SEGMAP && !may_be_negative(search, op_inputs(op)) &&
         region_is_speculatable(op->regions.at[0]);
}

// A check or an assert needs no test around it. Its condition is weakened instead, which keeps the
// kernels out of a branch, and so free to fuse.
static bool op_needs_test(const EmptySearch *search, const Op *op) {
  OpRole role = op_plan(search->plan, op)->role;
  if (role == ROLE_HOST) {
    return !op_is_guard(op) && !op_is_speculatable(op) && !is_harmless_map(search, op);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    const Value *result = op->results.at[i];
    bool is_expanded = role != ROLE_SEQUENTIAL || is_stored(search->plan, result);
    if (is_expanded && may_be_negative(search, result->type.sizes)) {
      return true;
    }
  }
  if (role != ROLE_DISTRIBUTED) {
    return false;
  }
  if (loan_of(search->plan, op)) {
    return false;
  }
  if (op->code == OP_IF) {
    return region_needs_test(search, op->regions.at[0]) ||
           region_needs_test(search, op->regions.at[1]);
  }
  return op_is_loop(op) || (op_is_segop(op) && may_be_negative(search, op_inputs(op)));
}

static bool region_needs_test(const EmptySearch *search, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (op_needs_test(search, op)) {
      return true;
    }
  }
  return false;
}

// Whether the host code for a segop's region would go wrong if the nest were empty.
static bool needs_non_empty_test(const MapNest *nest, const Region *region) {
  EmptySearch search = {nest->plan, {.arena = nest->pass->scratch}};
  set_add_all(&search.sound_sizes, op_inputs(nest->plan->root));
  trust_sizes_of(&search, region->function->body->parameters);
  trust_sizes_of(&search, op_free_values(nest->pass->scratch, region->parent));
  trust_sizes_of(&search, region->parent->results);
  return region_needs_test(&search, region);
}

static Value *emit_non_empty(const MapNest *nest) {
  Value *all = literal_bool(nest->builder, true);
  for (size_t axis = nest->non_empty; axis < nest->sizes.count; axis++) {
    Value *is_positive = emit_immediate(nest->builder, OP_GT, nest->sizes.at[axis], 0);
    all = emit_and(nest->builder, all, is_positive);
  }
  return all;
}

// The walk.

MapNest nest_inside(const MapNest *nest, const Op *segop) {
  MapNest inner = *nest;
  Values space = rewritten_all(nest->host, op_inputs(segop));
  inner.sizes = values_concat(nest->pass->scratch, nest->sizes, space);
  inner.batch = (Ops){0};
  return inner;
}

void rely_as(const MapNest *nest, const Op *op) {
  rely_on(nest->builder, rewritten_guards(nest->host, op->guards));
}

static void emit_on_host(MapNest *nest, Op *op) {
  if (op_plan(nest->plan, op)->is_cut) {
    expand_values(nest, NO_VALUES);
  }
  if (op_is_guard(op)) {
    clone_guard_if(nest->host, op, emit_non_empty(nest));
  } else {
    rewrite_op(nest->host, op);
  }
}

static void distribute_ops(MapNest *nest, const Region *region);

// A map's results are its own: returning an array from outside would make a later update of either
// one a copy.
static Values expand_yields(MapNest *nest, const Region *region) {
  Values arrays = expand_values(nest, region->yields);
  for (size_t i = 0; i < arrays.count; i++) {
    Value *base = viewed_array(region->yields.at[i]);
    NestPlace whole = {0};
    if (value_is_array(base) && !value_is_inside_op(base, nest->plan->root) &&
        find_whole(nest, region->yields.at[i], &whole) && whole.depth == nest->sizes.count) {
      arrays.at[i] = emit_gather(nest, region->yields.at[i]);
    }
  }
  return arrays;
}

Values distribute_mapped(MapNest *nest, const Region *region) {
  Builder *builder = nest->builder;
  Value *non_empty = needs_non_empty_test(nest, region) ? emit_non_empty(nest) : NULL;
  Op *test = non_empty && !value_is_integer(non_empty, true) ? if_begin(builder, non_empty) : NULL;
  if (non_empty) {
    nest->non_empty = nest->sizes.count;
  }
  distribute_ops(nest, region);
  Values arrays = expand_yields(nest, region);
  return test ? if_end_or_scratch(builder, arrays) : arrays;
}

static void distribute_map(const MapNest *nest, const Op *op) {
  MapNest inner = nest_inside(nest, op);
  place_values(nest, op->results, emit_versions(nest, &inner, op));
}

// Where in the destination the element at `indices` of an update_view's value goes.
static Values emit_window_position(NestPoint *point, const Op *update, Values indices) {
  Window window = op_window(update);
  window.start = point_values(point, window.start);
  window.step = point_values(point, window.step);
  return position_behind_window(builder_arithmetic(point->host->builder), window, indices);
}

// An update becomes a scatter into the expanded array, which leaves the rest of it where it is.
static Value *distribute_update(MapNest *nest, const Op *op) {
  Builder *builder = nest->builder;
  Value *destination = expand_values(nest, op_inputs(op)).at[0];
  Value *accumulator = emit_open(builder, VALUES(destination), value_rank(destination));

  Value *value = op_value(op, LABEL_VALUE);
  NestPoint *point = point_begin(nest, rewritten_all(nest->host, value->type.sizes));
  Values inner = point_inner_indices(point);
  Values position = op->code == OP_UPDATE ? point_values(point, op_group(op, LABEL_AT))
                                          : emit_window_position(point, op, inner);
  Value *element = emit_row(builder, point_value(point, value), inner);
  Values outer = values_slice(point->indices, 0, nest->sizes.count);
  emit_contribute(builder, accumulator, values_concat(nest->pass->scratch, outer, position),
                  VALUES(element));
  body_end(builder, NO_VALUES);
  return emit_unary(builder, OP_CLOSE, accumulator);
}

// A reshape or an opaque is applied to the whole array. The result gains only those axes of the
// nest that the operand has.
static void distribute_alias(MapNest *nest, const Op *op) {
  MapNest outer = *nest;
  NestPlace whole = {0};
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

static Value *distribute_scratch(const MapNest *nest, const Op *op) {
  Type row = op->results.at[0]->type;
  row.sizes = rewritten_all(nest->host, row.sizes);
  return emit_scratch(nest->builder, type_array_of(nest->pass->scratch, nest->sizes, row));
}

static void distribute_close(const MapNest *nest, const Op *op) {
  const NestPlace *accumulator = map_get(nest->places, op->operands.at[0]);
  place_values(nest, op->results, emit_close(nest->builder, accumulator->array));
}

// A sort or a topk works along the last axis, whatever axes come before it.
static void distribute_ordering(MapNest *nest, const Op *op) {
  Values arrays = expand_values(nest, op->code == OP_TOPK ? op_inputs(op) : op->operands);
  Op *whole = clone_op_begin(nest->host, op);
  for (size_t i = 0; i < arrays.count; i++) {
    whole->operands.at[i] = arrays.at[i];
  }
  place_values(nest, op->results, op_end(nest->builder, whole));
}

// The host's form of the values that become the `results` of a loop or a branch.
static Values expand_for(MapNest *nest, Values values, Values results) {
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

static void interchange_region(void *state, const Region *old) {
  MapNest *nest = state;
  Builder *builder = nest->builder;
  inherit_owned_sizes(builder->module, builder->region->parameters, old->parameters);
  place_values(nest, old->parameters, builder->region->parameters);
  distribute_ops(nest, old);
  bool is_condition = old->parent->code == OP_WHILE && old != loop_body(old->parent);
  region_end(builder,
             expand_for(nest, old->yields, is_condition ? old->yields : old->parent->results));
}

// Interchanges the nest with a loop or a branch that goes the same way at all of its points:
//
//   segmap(n) |i| { yield for(k; init: x) |t, y| { yield f(y) } }
//
// becomes
//
//   for(k; init: segmap(n) |i| { yield x }) |t, ys| { yield segmap(n) |i| { yield f(ys[i]) } }
//
// What is carried or yielded gains the nest's axes, unless it is invariant.
static void interchange_control(MapNest *nest, const Op *op) {
  Values inits = expand_for(nest, op_is_loop(op) ? loop_inits(op) : NO_VALUES, op->results);
  place_values(nest, op->results, rebuild_control(nest->host, op, inits, interchange_region, nest));
}

// The kernel of an op that has a loan; loans.c shows it.
static void distribute_loan(MapNest *nest, Op *op, const Loan *loan) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  size_t count = op->results.count;
  Values lenders = values_repeat(arena, NULL, count);
  for (size_t i = 0; i < count; i++) {
    if (loan->rows.at[i]) {
      lenders.at[i] = expand_values(nest, values_slice(loan->rows, i, 1)).at[0];
    }
  }
  rely_as(nest, op);
  for (size_t i = 0; i < count; i++) {
    lenders.at[i] = lenders.at[i] ? emit_open_to_lend(builder, lenders.at[i]) : NULL;
  }

  NestPoint *point = point_begin(nest, NO_VALUES);
  Values taken = values_repeat(arena, NULL, count);
  for (size_t i = 0; i < count; i++) {
    if (lenders.at[i]) {
      Value *whole = lenders.at[i]->op->operands.at[0];
      taken.at[i] =
          emit_take(builder, lenders.at[i], window_of_row(builder, whole, point->indices));
    }
  }
  Values results = point_run_on_loan(point, op, loan->rows, taken);
  Values yields = NO_VALUES;
  for (size_t i = 0; i < count; i++) {
    if (lenders.at[i]) {
      emit_put(builder, lenders.at[i], op_window(taken.at[i]->op), results.at[i]);
    } else {
      VECTOR_PUSH(arena, &yields, results.at[i]);
    }
  }
  Values stored = body_end(builder, yields);

  for (size_t i = 0; i < count; i++) {
    Values array = lenders.at[i] ? emit_close(builder, lenders.at[i]) : values_take(&stored, 1);
    place_values(nest, values_slice(op->results, i, 1), array);
  }
}

// The ops that have operands to expand emit the pending batch themselves, along with those.
static void distribute_op(MapNest *nest, Op *op) {
  if (loan_of(nest->plan, op)) {
    distribute_loan(nest, op, loan_of(nest->plan, op));
    return;
  }
  if (op_is_loop(op)) {
    interchange_control(nest, op);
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
    interchange_control(nest, op);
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

// What is emitted takes the op's location. It is #[proved], since the arrays that extraction makes
// are read only at the indices that they were made for.
static void distribute_in_place_of(MapNest *nest, Op *op) {
  Builder *builder = nest->builder;
  Builder outer = *builder;
  const Op *previous = builder_previous(builder);
  unsigned kept = op->attributes.flags & (FLAG_UNCHECKED | FLAG_LOCATED);
  builder->attributes = (Attributes){.flags = kept, .location = op->attributes.location};
  emit_as_proved(builder);
  distribute_op(nest, op);
  rewrite_bind_emitted(nest->host, op, previous);
  *builder = outer;
}

// Emits all of a region's ops, but for the last batch, which is left pending.
static void distribute_ops(MapNest *nest, const Region *region) {
  FOR_EACH_OP (op, region) {
    switch (op_plan(nest->plan, op)->role) {
    case ROLE_SEQUENTIAL:
      VECTOR_PUSH(nest->pass->scratch, &nest->batch, op);
      break;
    case ROLE_REPEATED:
      break;
    case ROLE_HOST:
      emit_on_host(nest, op);
      break;
    case ROLE_DISTRIBUTED:
      distribute_in_place_of(nest, op);
      break;
    }
  }
}

void distribute_nest(const Distribution *plan, Rewriter *host) {
  Map places = {.arena = plan->arena};
  MapNest nest = {
      .pass = plan->pass, .plan = plan, .host = host, .builder = host->builder, .places = &places};
  const Op *fallback = own_fallback_begin(&nest);
  distribute_in_place_of(&nest, plan->root);
  if (fallback) {
    own_fallback_end(&nest, fallback);
  }
}
