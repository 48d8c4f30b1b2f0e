// The segops in a team's body. Neighbouring threads take neighbouring elements.
#include "passes/lower/team.h"

#include "ir/walk.h"

enum {
  UNROLLED_ELEMENTS = 4,
  MAX_UNROLLED_BODY = 48,
};

// One segop, as it is being generated. Positions are i32 if the host knows its sizes, else i64.
typedef struct {
  Team *team;
  Lowering *device;
  Builder *builder;
  const Op *op;
  Combiner combiner; // Empty for a segmap.
  Values sizes;
  Value *lane;
  Value *stride;
  Values leading; // For a reduction of several segments: the current one's indices.
  bool may_fail;
} Share;

static Value *as_position(const Share *share, Value *number) {
  return emit_cast(share->builder, number, share->lane->type.scalar);
}

static Value *count_points(const Share *share, Values sizes) {
  return as_position(share, emit_product(share->builder, sizes));
}

static void store_yields(const Share *share, Values results, Values indices, Values yields) {
  for (size_t i = 0; i < results.count; i++) {
    Array row = array_part(share->builder, lowered_array(share->device, results.at[i]), indices);
    if (value_is_array(yields.at[i])) {
      thread_copy(share->device, row, lowered_array(share->device, yields.at[i]));
    } else {
      emit_store(share->builder, row.address, VALUES(lowered(share->device, yields.at[i])));
    }
  }
}

// Runs a region, stores the yields that are the op's last results, and returns the `kept` first.
static Values run_region(const Share *share, const Region *region, Values arguments, size_t kept) {
  rewrite_bind_all(&share->device->rewriter, region->parameters, arguments);
  lower_ops(share->device, region);
  Values stored = values_drop(region->yields, kept);
  store_yields(share, values_drop(share->op->results, share->op->results.count - stored.count),
               values_slice(arguments, 0, share->sizes.count), stored);
  return lowered_all(share->device, values_slice(region->yields, 0, kept));
}

// A thread that fails skips to try_end, where the whole team leaves.
static void try_begin(const Share *share, Values fallback) {
  if (share->may_fail) {
    Values failed = VALUES(literal_bool(share->builder, true));
    Values results = values_concat(share->device->arena, failed, fallback);
    region_begin(share->builder, op_begin(share->builder, OP_ATTEMPT, results));
  }
}

static Values try_end(const Share *share, Values results) {
  Builder *builder = share->builder;
  if (!share->may_fail) {
    return results;
  }
  Values failed = VALUES(literal_bool(builder, false));
  results = body_end(builder, values_concat(share->device->arena, failed, results));
  // The thread's own failure is recorded first, so this message is never shown.
  Value *any_failed = emit_any_lane(builder, results.at[0], share->team->lanes);
  emit_check(builder, emit_unary(builder, OP_NOT, any_failed),
             VALUES(literal_string(builder, "another thread of the team failed")));
  return values_drop(results, 1);
}

// Runs the body at a position along the axes after the leading ones, and combines its operands.
static Values visit(const Share *share, Value *position, Values total) {
  Values inner =
      team_indices(share->team, values_drop(share->sizes, share->leading.count), position);
  Values indices = values_concat(share->device->arena, share->leading, inner);
  Values operands = run_region(share, share->op->regions.at[0], indices, total.count);
  return total.count > 0 ? combiner_apply(share->combiner, total, operands) : total;
}

// Visits `first + own`, and every `stride` from there that is below `end`.
static Values visit_all(const Share *share, Value *first, Value *own, Value *end, Value *stride) {
  Builder *builder = share->builder;
  Values total = share->combiner.neutral;
  first = emit_add(builder, first, own);
  if (region_weight(share->op->regions.at[0]) <= MAX_UNROLLED_BODY) {
    Value *step = emit_immediate(builder, OP_MUL, stride, UNROLLED_ELEMENTS);
    Range unrolled = whole_steps_begin(builder, first, own, end, step, total);
    total = unrolled.carried;
    for (int64_t i = 0; i < UNROLLED_ELEMENTS; i++) {
      Value *ahead = emit_immediate(builder, OP_MUL, stride, i);
      total = visit(share, emit_add(builder, unrolled.counter, ahead), total);
    }
    total = range_end(builder, &unrolled, total);
    first = unrolled.counter;
  }
  Range rest = range_begin(builder, first, end, stride, total);
  return range_end(builder, &rest, visit(share, rest.counter, rest.carried));
}

static Value *position_literal(const Share *share, int64_t number) {
  return literal_integer(share->builder, share->lane->type.scalar, number);
}

static void share_map(const Share *share) {
  Value *end = count_points(share, share->sizes);
  try_begin(share, NO_VALUES);
  visit_all(share, position_literal(share, 0), share->lane, end, share->stride);
  try_end(share, NO_VALUES);
}

static Value *segment_length(const Share *share) {
  return as_position(share, share->sizes.at[share->sizes.count - 1]);
}

// In order, each thread takes a run of elements: an odd number, so that they use different banks.
static Values visit_own_part(const Share *share) {
  Builder *builder = share->builder;
  Value *length = segment_length(share);
  Value *zero = position_literal(share, 0);
  if (op_has_flag(share->op, FLAG_COMMUTATIVE)) {
    return visit_all(share, zero, share->lane, length, share->stride);
  }
  Value *shift = emit_unary(builder, OP_CTZ, share->stride);
  Value *run = emit_binary(builder, OP_SHR, emit_immediate(builder, OP_SUB, length, 1), shift);
  run = emit_immediate(builder, OP_OR, emit_immediate(builder, OP_ADD, run, 1), 1);
  Value *first = emit_mul(builder, share->lane, run);
  Value *end = emit_binary(builder, OP_MIN, emit_add(builder, first, run), length);
  return visit_all(share, first, zero, end, position_literal(share, 1));
}

static Values team_collective(const Share *share, Combiner combiner, Opcode code, Values tuple) {
  Value *lanes = share->team->lanes;
  Op *op = op_begin(share->builder, code == OP_TEAM_SCAN && !lanes ? OP_BLOCK_SCAN : code, tuple);
  if (lanes) {
    op_add(share->builder->module, op, LABEL_LANES, VALUES(lanes));
  }
  return combiner_finish(combiner, op);
}

static Values reduce_together(const Share *share) {
  try_begin(share, share->combiner.neutral);
  Values own = try_end(share, visit_own_part(share));
  return team_collective(share, share->combiner, OP_TEAM_REDUCE, own);
}

static void store_totals(const Share *share, Values totals) {
  store_yields(share, values_slice(share->op->results, 0, totals.count), share->leading, totals);
}

static void reduce_a_segment_each(Share share, Values leading_sizes, Value *segments) {
  Builder *builder = share.builder;
  try_begin(&share, NO_VALUES);
  Range range = range_begin(builder, share.lane, segments, share.stride, NO_VALUES);
  share.leading = team_indices(share.team, leading_sizes, range.counter);
  Value *zero = position_literal(&share, 0);
  store_totals(&share,
               visit_all(&share, zero, zero, segment_length(&share), position_literal(&share, 1)));
  range_end(builder, &range, NO_VALUES);
  try_end(&share, NO_VALUES);
}

static void reduce_segments_in_turn(Share share, Values leading_sizes, Value *segments) {
  Builder *builder = share.builder;
  for_begin(builder, segments, NO_VALUES);
  share.leading = team_indices(share.team, leading_sizes, builder->region->parameters.at[0]);
  Values totals = reduce_together(&share);
  Op *leader = if_begin(builder, emit_immediate(builder, OP_EQ, share.lane, 0));
  store_totals(&share, totals);
  if_end_void(builder, leader);
  body_end(builder, NO_VALUES);
}

// Taking segments in turn pays only if they are fewer than the threads, and longer than they are
// many.
static void share_segments(const Share *share) {
  Builder *builder = share->builder;
  Values leading_sizes = values_slice(share->sizes, 0, share->sizes.count - 1);
  Value *segments = count_points(share, leading_sizes);
  Value *most = emit_binary(builder, OP_MIN, share->stride, segment_length(share));
  Value *are_few = emit_binary(builder, OP_LT, segments, emit_immediate(builder, OP_SHR, most, 3));
  Op *choice = if_begin(builder, are_few);
  reduce_segments_in_turn(*share, leading_sizes, segments);
  if_else(builder, choice, NO_VALUES);
  reduce_a_segment_each(*share, leading_sizes, segments);
  body_end(builder, NO_VALUES);
}

// What the scan's body yields at this point, or stand-ins if there is none.
static Values scan_element(const Share *share, Value *in_bounds, Values indices) {
  Builder *builder = share->builder;
  const Region *body = share->op->regions.at[0];
  Values neutral = combiner_plain(share->combiner).neutral;
  Values others = literal_zeros(builder, values_drop(body->yields, neutral.count));
  Values absent = values_concat(share->device->arena, neutral, others);
  try_begin(share, absent);
  Op *guard = if_begin(builder, in_bounds);
  if_else(builder, guard, run_region(share, body, indices, body->yields.count));
  return try_end(share, body_end(builder, absent));
}

// The team scans as many elements at a time as it has threads.
static void share_scan(const Share *share) {
  Builder *builder = share->builder;
  Arena *arena = share->device->arena;
  Combiner combiner = share->combiner;
  size_t count = combiner_plain(combiner).neutral.count;
  Value *end = count_points(share, share->sizes);
  Range range =
      range_begin(builder, position_literal(share, 0), end, share->stride, combiner.neutral);
  Value *position = emit_add(builder, range.counter, share->lane);
  Value *in_bounds = emit_binary(builder, OP_LT, position, end);
  Values indices = team_indices(share->team, share->sizes, position);
  Values element = scan_element(share, in_bounds, indices);
  Values own = values_slice(element, 0, count);
  if (combiner.is_segmented) {
    Value *starts = emit_immediate(builder, OP_EQ, indices.at[indices.count - 1], 0);
    own = values_concat(arena, VALUES(starts), own);
  }
  Values scanned = team_collective(share, combiner, OP_TEAM_SCAN, own);
  Values before = combiner_apply(combiner, range.carried, values_slice(scanned, 0, own.count));
  Values inclusive = values_drop(combiner_apply(combiner, before, own), combiner.is_segmented);

  try_begin(share, NO_VALUES);
  Op *guard = if_begin(builder, in_bounds);
  Values given = values_concat(arena, inclusive, values_drop(element, count));
  run_region(share, scan_last_region(share->op), values_concat(arena, indices, given), 0);
  if_end_void(builder, guard);
  try_end(share, NO_VALUES);
  range_end(builder, &range,
            combiner_apply(combiner, range.carried, values_drop(scanned, own.count)));
}

// Returns whether any of the results is in shared memory.
static bool allocate_in_team(Team *team, Values results) {
  Lowering *device = team->kernel->device;
  bool uses_shared = false;
  for (size_t i = 0; i < results.count; i++) {
    Value *result = results.at[i];
    const Array *row = map_get(&team->rows, result);
    if (value_is_array(result)) {
      Values sizes = lowered_all(device, result->type.sizes);
      bind_array(device, result, row ? *row : team_allocate(team, result->type, sizes));
      uses_shared |= !row;
    }
  }
  return uses_shared;
}

// A reduction's segments are what threads share, if it has several.
static Scalar measure(Team *team, const Op *segop) {
  Builder *host = team->kernel->host->builder;
  Values sizes = NO_VALUES;
  if (!find_on_host(team->kernel, op_inputs(segop), &sizes)) {
    return SCALAR_I64;
  }
  team->work = emit_binary(host, OP_MAX, team->work, count_team_elements(host, sizes));
  sizes.count -= segop->code == OP_SEGREDUCE && sizes.count > 1;
  team->width = emit_binary(host, OP_MAX, team->width, count_team_elements(host, sizes));
  return SCALAR_I32;
}

static void find_obstacles(Team *team, Op *segop) {
  if (needs_scratch(segop)) {
    team->obstacle = "its threads make large arrays of their own";
  }
  if (op_operator(segop) && region_can_fail(op_operator(segop))) {
    team->obstacle = "an operator in it can fail";
  }
  // A tuple and a few flags for each warp, with room for alignment.
  size_t warps = team->kernel->function->threads / WARP_SIZE;
  team->collective_bytes += (warps + 1) * (tuple_bytes(op_group(segop, LABEL_INIT)) + VECTOR_BYTES);
  if (team->collective_bytes > MAX_TILE_BYTES) {
    team->obstacle = "its operators' tuples are too wide";
  }
}

void lower_segop_in_team(Team *team, Op *segop) {
  Lowering *device = team->kernel->device;
  Builder *builder = device->builder;
  Share share = {.team = team, .device = device, .builder = builder, .op = segop};
  Scalar position = measure(team, segop);
  find_obstacles(team, segop);
  share.sizes = lowered_all(device, op_inputs(segop));
  share.lane = emit_cast(builder, team->lane, position);
  share.stride = emit_cast(builder, team->size, position);
  for (size_t i = 0; i < segop->regions.count; i++) {
    share.may_fail |= region_can_fail(segop->regions.at[i]);
  }
  bool is_segmented = share.sizes.count > 1;
  if (segop->code != OP_SEGMAP) {
    share.combiner = combiner_of(team->kernel, segop, is_segmented && segop->code == OP_SEGSCAN);
  }
  bool uses_shared = allocate_in_team(team, segop->results);

  device->team = NULL;
  if (segop->code == OP_SEGMAP) {
    share_map(&share);
  } else if (segop->code == OP_SEGSCAN) {
    share_scan(&share);
  } else if (is_segmented) {
    share_segments(&share);
  } else {
    Values totals = reduce_together(&share);
    rewrite_bind_all(&device->rewriter, values_slice(segop->results, 0, totals.count), totals);
  }
  device->team = team;
  if (uses_shared) {
    team_barrier(team);
  }
}
