// Distributes the ops that have an operator: reductions, scans and accumulators.
//
// A kernel has one operator and one neutral element for all of its segments. Where the old ones
// vary within the nest, the operator is tagged (see ir/tagged.h). Its context is then the nest's
// indices, from which it finds the values that it uses.
#include "ir/tagged.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/extract/nest.h"

static bool operator_varies(const MapNest *nest, const Op *op) {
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
static Values tags_at(const MapNest *nest, const Op *op, bool flag, Values indices) {
  Value *literal = literal_bool(nest->builder, flag);
  if (op->code != OP_OPEN && operator_varies(nest, op)) {
    Values outer = values_slice(indices, 0, nest->sizes.count);
    return values_concat(nest->pass->scratch, VALUES(literal), outer);
  }
  bool is_shared = are_invariant(nest->plan, op_group(op, LABEL_INIT));
  return values_repeat(nest->pass->scratch, literal, !is_shared);
}

// The neutral element that all segments share: the old one, or with tags zeros and a clear flag.
static Values tagged_inits(const MapNest *nest, const Op *op) {
  Arena *arena = nest->pass->scratch;
  Values zeros = values_repeat(arena, literal_i64(nest->builder, 0), nest->sizes.count);
  Values tags = tags_at(nest, op, false, zeros);
  Values inits = rewritten_all(nest->host, op_group(op, LABEL_INIT));
  for (size_t i = 0; i < inits.count && tags.count > 0; i++) {
    Type type = op_group(op, LABEL_INIT).at[i]->type;
    inits.at[i] = emit_zeros(nest->builder, type.scalar, rewritten_all(nest->host, type.sizes));
  }
  return values_concat(arena, inits, tags);
}

// Adds the operator to `wider`, which is the op with the nest's axes.
static void emit_operator(const MapNest *nest, const Op *op, Op *wider) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  Values operands = region_begin(builder, wider);
  // An accumulator's operator is first given the indices of its bin, which start with the nest's.
  Values bin = values_take(&operands, op->code == OP_OPEN ? op_index_count(wider) : 0);
  FlaggedPair pair = tagged_begin(builder, operands, op_group(op, LABEL_INIT).count);
  Values indices = pair.right_tags.count > 1 ? values_drop(pair.right_tags, 1) : bin;
  Values own_bin = op->code == OP_OPEN ? values_drop(bin, nest->sizes.count) : NO_VALUES;
  Values arguments = values_concat(arena, own_bin, values_concat(arena, pair.left, pair.right));
  Values combined = point_inline(point_at(nest, indices), op_operator(op), arguments);
  region_end(builder, tagged_end(builder, pair, combined));
}

// Gives each segment that was empty its own neutral element.
static Values untag_reductions(const MapNest *nest, const Op *op, Values tagged) {
  Values inits = op_group(op, LABEL_INIT);
  Values space = rewritten_all(nest->host, op_inputs(op));
  NestPoint *point = point_begin(nest, values_slice(space, 0, space.count - 1));
  Values found = emit_rows(nest->builder, values_slice(tagged, 0, inits.count + 1), point->indices);
  return body_end(nest->builder, emit_untagged(nest->builder, found, point_values(point, inits)));
}

// Ends `wider`, and returns arrays of the op's results. `arrays` are the body's, if that ran first.
static Values finish_reduction(const MapNest *nest, const Op *op, Op *wider, Values arrays) {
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
static Values finish_scan(const MapNest *nest, const Op *op, Op *wider) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  const Region *post = scan_last_region(op);
  MapNest inner = nest_inside(nest, op);
  Values parameters = region_begin(builder, wider);
  Values indices = values_slice(parameters, 0, inner.sizes.count);
  Values scanned = values_slice(parameters, indices.count, op_group(op, LABEL_INIT).count);
  Values passed = values_drop(parameters, indices.count + op_group(wider, LABEL_INIT).count);
  Values given = values_concat(arena, scanned, passed);
  if (region_plan(nest->plan, post)->is_flat) {
    NestPoint *point = point_at(nest, indices);
    Values arguments = values_concat(arena, point_inner_indices(point), given);
    return body_end(builder, point_inline(point, post, arguments));
  }
  size_t rank = op_inputs(op).count;
  place_indices(&inner, values_slice(post->parameters, 0, rank));
  place_values(&inner, values_drop(post->parameters, rank), body_end(builder, given));
  return distribute_mapped(&inner, post);
}

// Where threads would loop over arrays that other kernels make, the body has the versions of a map.
static Values distribute_body(const MapNest *nest, MapNest *inner, const Op *op) {
  const Region *body = op->regions.at[0];
  if (loops_over_own_arrays(nest->plan, body)) {
    Op as_map = *op;
    as_map.code = OP_SEGMAP;
    as_map.regions.count = 1;
    as_map.attributes.flags &= ~(unsigned)FLAG_COMMUTATIVE;
    return emit_versions(nest, inner, &as_map);
  }
  place_indices(inner, body->parameters);
  return distribute_mapped(inner, body);
}

void distribute_combining(MapNest *nest, const Op *op) {
  Builder *builder = nest->builder;
  Arena *arena = nest->pass->scratch;
  const Region *body = op->regions.at[0];
  size_t count = op_group(op, LABEL_INIT).count;
  MapNest inner = nest_inside(nest, op);
  // A body that has parallelism of its own runs first, as a map.
  Values arrays = NO_VALUES;
  if (!region_plan(nest->plan, body)->is_flat) {
    arrays = distribute_body(nest, &inner, op);
  }

  Op *wider = segop_begin_like(builder, op, inner.sizes, tagged_inits(nest, op));
  NestPoint *point = point_at(nest, builder->region->parameters);
  Values yields = NO_VALUES;
  if (arrays.count > 0) {
    size_t needed = op->code == OP_SEGSCAN ? arrays.count : count;
    yields = emit_rows(builder, values_slice(arrays, 0, needed), point->indices);
  } else {
    yields = point_inline(point, body, point_inner_indices(point));
  }
  Values tags = tags_at(nest, op, true, point->indices);
  Values operands = values_concat(arena, values_slice(yields, 0, count), tags);
  region_end(builder, values_concat(arena, operands, values_drop(yields, count)));
  emit_operator(nest, op, wider);
  place_values(nest, op->results,
               op->code == OP_SEGSCAN ? finish_scan(nest, op, wider)
                                      : finish_reduction(nest, op, wider, arrays));
}

void distribute_open(MapNest *nest, const Op *op) {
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
