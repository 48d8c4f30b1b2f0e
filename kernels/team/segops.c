// The segops in a team's body, where neighbouring threads take neighbouring elements:
//
//   segmap:     for (i = lane; i < n; i += size) result[i] = body(i);
//
//   segreduce:  for (i = lane; i < n; i += size) own = own op body(i);
//               total = TeamReduce(own);                       // every thread gets it
//
//   segscan:    for (first = 0; first < n; first += size) {
//                 own = body(first + lane);
//                 before, total = TeamScan(own);
//                 result[first + lane] = last_region(prefix op before op own);
//                 prefix = prefix op total;
//               }
//
// A reduction of several segments gives each to a thread, or to a few if its reads go along the
// segments, unless they are few and long.
#include "kernels/team/internal.h"

#include "ir/walk.h"
#include "kernels/common/sweep.h"
#include "kernels/contraction/contraction.h"

enum {
  UNROLLED_ELEMENTS = 4,
  MAX_UNROLLED_BODY_WEIGHT = 48,
};

// A segop, as one thread of the team sees it.
typedef struct {
  const Team *team;
  const Op *op;
  Combiner combiner; // For a segmap it has no operands.
  Values sizes;
  Scalar position; // The type of positions: i32 if the host limits the sizes, and else i64.
  Value *lane;     // The thread's number and the team's size, in that type.
  Value *size;
  Values segment; // In a reduction of several segments: the indices of the current one.
  bool may_fail;
} TeamSegop;

// An ATTEMPT at whose closing brace the whole team fails if any of its threads has. So no thread is
// left waiting at a barrier for one that has gone.
#define TEAM_ATTEMPT(k, segop, ...)                                                                \
  for (Value *has_failed = boolean(k, true); has_failed;                                           \
       fail_together(k, segop, has_failed), has_failed = NULL)                                     \
    for (Nesting nesting =                                                                         \
             attempt_begin(k, (segop)->may_fail, VARS(VAR(has_failed), __VA_ARGS__));              \
         attempt_next(k, &nesting); has_failed = boolean(k, false))

static void fail_together(Kernel *k, const TeamSegop *segop, Value *has_failed) {
  if (segop->may_fail) {
    // The thread's own failure is recorded first, so this message is never shown.
    Value *message = literal_string(k->builder, "another thread of the team failed");
    Value *any_failed = any_lane(k, has_failed, segop->team->lanes);
    emit_check(k->builder, is_false(k, any_failed), VALUES(message));
  }
}

static Value *count_points(Kernel *k, const TeamSegop *segop, Values sizes) {
  return cast(k, product(k, sizes), segop->position);
}

static Value *segment_length(Kernel *k, const TeamSegop *segop) {
  return cast(k, segop->sizes.at[segop->sizes.count - 1], segop->position);
}

// Stores each yield, a scalar or a row, in the result beside it.
static void store_yields(Kernel *k, Values results, Values indices, Values yields) {
  for (size_t i = 0; i < yields.count; i++) {
    Array row = array_part(k->builder, lowered_array(k, results.at[i]), indices);
    if (value_is_array(yields.at[i])) {
      thread_copy(k, row, lowered_array(k, yields.at[i]));
    } else {
      array_store(k->builder, row, NO_VALUES, lowered(k, yields.at[i]));
    }
  }
}

// Runs a region and returns its first `kept` yields. The rest go to the op's last results.
static Values run_region(Kernel *k, const TeamSegop *segop, const Region *region, Values arguments,
                         size_t kept) {
  bind_scalars(k->lowering, region->parameters, arguments);
  lower_ops(k->lowering, region);
  Values stored = values_drop(region->yields, kept);
  Values results = values_drop(segop->op->results, segop->op->results.count - stored.count);
  store_yields(k, results, values_slice(arguments, 0, segop->sizes.count), stored);
  return lowered_all(k, values_slice(region->yields, 0, kept));
}

// Maps and reductions.

// Runs the body at a position in the current segment, or else in the whole space, and adds its
// operands to the total.
static Values visit(Kernel *k, const TeamSegop *segop, Value *position, Values total) {
  Values within = indices_within(k, values_drop(segop->sizes, segop->segment.count), position);
  Values indices = values_concat(k->arena, segop->segment, within);
  Values operands = run_region(k, segop, segop->op->regions.at[0], indices, total.count);
  return total.count > 0 ? combine(segop->combiner, total, operands) : total;
}

// Visits a position and the next few that are `stride` apart.
static Values visit_several(Kernel *k, const TeamSegop *segop, Value *position, Value *stride,
                            Values total) {
  TeamRuns runs = find_team_runs(k->arena, segop->op);
  Values indices = NO_VALUES;
  for (int64_t i = 0; i < UNROLLED_ELEMENTS; i++) {
    Value *next = add(k, position, mul(k, stride, i));
    if (runs.width > 1) {
      VECTOR_PUSH(k->arena, &indices, segop->position == SCALAR_I32 ? widen(k, next) : next);
    } else {
      total = visit(k, segop, next, total);
    }
  }
  return visit_apart(k, segop->op, &runs, segop->combiner, indices, total);
}

// Visits `first + ahead` and every `stride`th position from there to `end`, and gives their total.
// Threads that differ only in `ahead` leave the unrolled loop together.
static Values visit_strided(Kernel *k, const TeamSegop *segop, Value *first, Value *ahead,
                            Value *end, Value *stride) {
  Values total = segop->combiner.neutral;
  Value *position = add(k, first, ahead);
  if (region_weight(segop->op->regions.at[0]) <= MAX_UNROLLED_BODY_WEIGHT) {
    Value *step = mul(k, stride, UNROLLED_ELEMENTS);
    FOR_WHOLE_STEPS (k, position, ahead, end, step, VAR(total)) {
      total = visit_several(k, segop, position, stride, total);
    }
  }
  FOR_FROM (k, position, end, stride, VAR(total)) {
    total = visit(k, segop, position, total);
  }
  return total;
}

// The threads take the positions below `end` in turn, a run at a time if they can.
static Values visit_together(Kernel *k, const TeamSegop *segop, Value *end) {
  TeamRuns runs = find_team_runs(k->arena, segop->op);
  Values total = segop->combiner.neutral;
  IF (k, allows_team_runs(k, segop->team, segop->op, &runs), VAR(total)) {
    Value *step = mul(k, segop->size, runs.width);
    FOR (k, first, mul(k, segop->lane, runs.width), end, step, VAR(total)) {
      Value *index = segop->position == SCALAR_I32 ? widen(k, first) : first;
      total = visit_run(k, segop->op, &runs, segop->combiner, index, total);
    }
  } else {
    total = visit_strided(k, segop, cast(k, 0, segop->position), segop->lane, end, segop->size);
  }
  return total;
}

// One thread takes all the positions from `first` to `end`.
static Values visit_alone(Kernel *k, const TeamSegop *segop, Value *first, Value *end) {
  return visit_strided(k, segop, first, cast(k, 0, segop->position), end,
                       cast(k, 1, segop->position));
}

static void map_together(Kernel *k, const TeamSegop *segop) {
  Value *end = count_points(k, segop, segop->sizes);
  TEAM_ATTEMPT (k, segop) {
    visit_together(k, segop, end);
  }
}

// The whole team reduces one segment, and every thread gets the total.
static Values reduce_together(Kernel *k, const TeamSegop *segop) {
  Values own = segop->combiner.neutral;
  TEAM_ATTEMPT (k, segop, VAR(own)) {
    Value *length = segment_length(k, segop);
    if (op_has_flag(segop->op, FLAG_COMMUTATIVE)) {
      own = visit_together(k, segop, length);
    } else {
      // To keep the order, each thread takes ceil(length / size) neighbours. That is rounded up to
      // an odd number, so that threads use different banks.
      Value *size_log2 = UNARY(k, OP_CTZ, segop->size);
      Value *run = bit_or(k, add(k, shr(k, sub(k, length, 1), size_log2), 1), 1);
      Value *first = mul(k, segop->lane, run);
      own = visit_alone(k, segop, first, min(k, add(k, first, run), length));
    }
  }
  return team_reduce(segop->combiner, own, segop->team->lanes);
}

bool team_groups_segments(Arena *arena, const Op *segop) {
  const Region *body = segop->regions.at[0];
  if (!op_has_flag(segop, FLAG_COMMUTATIVE) || region_can_fail(body)) {
    return false;
  }
  AccessPattern pattern = find_access_pattern(arena, body, op_inputs(segop).count);
  bool reads_rows = false;
  for (size_t i = 0; i < pattern.along.count; i++) {
    Values at = op_group(pattern.along.at[i].op, LABEL_AT);
    reads_rows |= any_is_inside_op(values_slice(at, 0, at.count - 1), segop);
  }
  return reads_rows && pattern.across.count == 0;
}

// Each segment goes to a group of lanes, which is a power of two and has a few elements for each.
static void reduce_in_groups(Kernel *k, TeamSegop *segop, Values sizes, Value *segments) {
  Value *length = segment_length(k, segop);
  Value *most = min(k, min(k, shr(k, length, 2), segop->size), LANES_PER_SEGMENT);
  Value *log2 = cast(k, lanes_log2_within(k, i64(k, most)), segop->position);
  Value *lanes = shl(k, cast(k, 1, segop->position), log2);
  Value *lane = bit_and(k, segop->lane, sub(k, lanes, 1));
  FOR (k, number, shr(k, segop->lane, log2), segments, shr(k, segop->size, log2)) {
    segop->segment = indices_within(k, sizes, number);
    Values own = visit_strided(k, segop, cast(k, 0, segop->position), lane, length, lanes);
    Values totals = team_reduce(segop->combiner, own, i32(k, lanes));
    IF (k, eq(k, lane, 0)) {
      store_yields(k, segop->op->results, segop->segment, totals);
    }
  }
}

// The team takes the segments one at a time if that pays, which is when they are far fewer than
// both its threads and their own elements. Otherwise each segment goes to a group or a thread.
static void reduce_segments(Kernel *k, TeamSegop *segop) {
  Values sizes = values_slice(segop->sizes, 0, segop->sizes.count - 1);
  Value *segments = count_points(k, segop, sizes);
  Value *length = segment_length(k, segop);
  IF (k, lt(k, segments, shr(k, min(k, segop->size, length), 3))) {
    REPEAT (k, number, segments) {
      segop->segment = indices_within(k, sizes, number);
      Values totals = reduce_together(k, segop);
      IF (k, eq(k, segop->lane, 0)) {
        store_yields(k, segop->op->results, segop->segment, totals);
      }
    }
  } else if (team_groups_segments(k->arena, segop->op)) {
    reduce_in_groups(k, segop, sizes, segments);
  } else {
    TEAM_ATTEMPT (k, segop) {
      FOR (k, number, segop->lane, segments, segop->size) {
        segop->segment = indices_within(k, sizes, number);
        Values totals = visit_alone(k, segop, cast(k, 0, segop->position), length);
        store_yields(k, segop->op->results, segop->segment, totals);
      }
    }
  }
}

// Scans.

// The team scans as many elements at a time as it has threads.
static void scan_together(Kernel *k, const TeamSegop *segop) {
  const Region *body = segop->op->regions.at[0];
  Combiner combiner = segop->combiner;
  Values neutral = unsegmented(combiner).neutral;
  Values passed_on = literal_zeros(k->builder, values_drop(body->yields, neutral.count));
  Value *end = count_points(k, segop, segop->sizes);
  Values prefix = combiner.neutral;
  FOR (k, first, cast(k, 0, segop->position), end, segop->size, VAR(prefix)) {
    Value *position = add(k, first, segop->lane);
    Value *in_bounds = lt(k, position, end);
    Values indices = indices_within(k, segop->sizes, position);
    Values element = values_concat(k->arena, neutral, passed_on);
    TEAM_ATTEMPT (k, segop, VAR(element)) {
      IF (k, in_bounds, VAR(element)) {
        element = run_region(k, segop, body, indices, body->yields.count);
      }
    }

    Value *starts_segment = eq(k, indices.at[indices.count - 1], 0);
    Values own = with_flag(combiner, starts_segment, values_slice(element, 0, neutral.count));
    Scanned threads = team_scan(combiner, own, segop->team->lanes);
    Values inclusive = combine(combiner, combine(combiner, prefix, threads.before), own);

    Values given = values_concat(k->arena, indices, without_flag(combiner, inclusive));
    given = values_concat(k->arena, given, values_drop(element, neutral.count));
    TEAM_ATTEMPT (k, segop) {
      IF (k, in_bounds) {
        run_region(k, segop, scan_last_region(segop->op), given, 0);
      }
    }
    prefix = combine(combiner, prefix, threads.total);
  }
}

// Any segop.

// Adds the segop to what the team needs, and returns whether the host knows limits to its sizes.
static bool add_needs(Kernel *k, Team *team, Op *op) {
  TeamNeeds *needs = &team->needs;
  if (needs_scratch(op)) {
    needs->obstacle = "its threads make large arrays of their own";
  }
  if (op_operator(op) && region_can_fail(op_operator(op))) {
    needs->obstacle = "an operator in it can fail";
  }
  // A tuple and a few flags for each warp, with room for alignment.
  needs->warp_bytes += tuple_bytes(op_group(op, LABEL_INIT)) + VECTOR_BYTES;
  if (collective_bytes(*needs, k->threads) > MAX_TILE_BYTES) {
    needs->obstacle = "its operators' tuples are too wide";
  }

  HostCode *host = k->host;
  Hosts sizes;
  if (!find_size_limits(k, team, op_inputs(op), &sizes)) {
    return false;
  }
  needs->work = max(host, needs->work, count_team_elements(host, sizes));
  return true;
}

static Array place_in_shared(Kernel *k, Team *team, const Value *result) {
  const Value *carried = team_overwrites_carried(result);
  if (!carried) {
    return team_allocate(k, team, result->type, lowered_all(k, result->type.sizes));
  }
  sync_team(k, team);
  return lowered_array(k, carried);
}

// Binds the results that are arrays, and returns whether any of them is in shared memory.
static bool place_results(Kernel *k, Team *team, Values results) {
  bool uses_shared = false;
  for (size_t i = 0; i < results.count; i++) {
    Value *result = results.at[i];
    const Array *row = map_get(&team->rows, result);
    if (value_is_array(result)) {
      bind_array(k->lowering, result, row ? *row : place_in_shared(k, team, result));
      uses_shared |= !row;
    }
  }
  return uses_shared;
}

void lower_segop_in_team(Kernel *k, Team *team, Op *op) {
  TeamSegop segop = {.team = team, .op = op, .sizes = lowered_all(k, op_inputs(op))};
  bool has_segments = segop.sizes.count > 1;
  segop.combiner = combiner_of(k, op, has_segments && op->code == OP_SEGSCAN);
  segop.position = add_needs(k, team, op) ? SCALAR_I32 : SCALAR_I64;
  segop.lane = cast(k, team->lane, segop.position);
  segop.size = cast(k, team->size, segop.position);
  for (size_t i = 0; i < op->regions.count; i++) {
    segop.may_fail |= region_can_fail(op->regions.at[i]);
  }
  bool uses_shared = place_results(k, team, op->results);

  // Inside the segop's regions each thread is on its own.
  k->lowering->executor = &THREAD_EXECUTOR;
  const Tiling *tiling = segop.position == SCALAR_I32 ? find_direct_tiling(k->arena, op) : NULL;
  IF (k, tiling ? repays_direct_tiles(k, tiling, team->size) : boolean(k, false)) {
    contract_directly(k, tiling, team->lane, team->size);
  } else if (op->code == OP_SEGMAP) {
    map_together(k, &segop);
  } else if (op->code == OP_SEGSCAN) {
    scan_together(k, &segop);
  } else if (has_segments) {
    reduce_segments(k, &segop);
  } else {
    Values totals = reduce_together(k, &segop);
    bind_scalars(k->lowering, values_slice(op->results, 0, totals.count), totals);
  }
  k->lowering->executor = &TEAM_EXECUTOR;
  if (uses_shared) {
    sync_team(k, team);
  }
}
