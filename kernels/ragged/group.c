// What each thread of a ragged kernel does for its own segment: it runs the prologue, then either
// goes through the elements alone or finds their place among the group's, and runs the epilogue.
#include "kernels/ragged/internal.h"

#include "ir/analysis/effort.h"
#include "ir/walk.h"
#include "kernels/common/sweep.h"

#include <math.h>

enum {
  // One scan sums the lengths and, in the bits below them, counts the segments that have elements.
  COUNT_BITS = 9,
  DEFAULT_THREAD_LENGTH = 1,
  // How many times longer a thread's segment may be if its accesses coalesce, and if it is also as
  // long as its neighbour's.
  COALESCED_FACTOR = 32,
  EQUAL_LENGTH_FACTOR = 256,
  // Threads that went through longer segments would often meet in one bank of shared memory.
  MAX_SHORT_SEGMENT = 8,
};

#define LENGTH_LIMIT (INT64_C(1) << 36)

bool is_in_prologue(const RaggedPlan *plan, const Op *op) {
  const Op *later = op ? op->next : NULL;
  while (later && later != plan->inner) {
    later = later->next;
  }
  return later != NULL;
}

void bind_prologue_values(Kernel *k, const PrologueValues *values, Values scalars) {
  bind_scalars(k->lowering, values->scalars, values_slice(scalars, 0, values->scalars.count));
  for (size_t i = 0; i < values->views.count; i++) {
    lower_op(k->lowering, values->views.at[i]);
  }
}

Values run_element(Kernel *k, const SegmentGroup *group, const Region *region, Values arguments) {
  bool is_body = region == group->plan->inner->regions.at[0];
  Sweep sweep = {.body = region, .neutral = is_body ? group->combiner.neutral : NO_VALUES};
  bind_scalars(k->lowering, region->parameters, arguments);
  return sweep_element(k, &sweep, (AffineReads){0}, NULL);
}

// The prologue.

// Makes one of the prologue's reads ahead of its checks, and binds the result. That is `otherwise`
// unless the read is wanted and in bounds.
static void read_early(Kernel *k, AffineRead read, Value *segment, Value *is_wanted,
                       Value *otherwise) {
  Array array = lowered_array(k, read.op->operands.at[0]);
  Values indices = read_indices(k, read, VALUES(segment));
  Value *element = otherwise;
  IF (k, both(k, is_wanted, array_holds(k->builder, array, indices)), VAR(element)) {
    element = load(k, array_element(k->builder, array, indices), 0);
  }
  bind_scalar(k->lowering, read.op->results.at[0], element);
}

// Takes the element from the lane that got it by the `earlier` read of the same array. Only the
// lanes for which that one is outside the warp go to memory.
static void read_by_shuffle(Kernel *k, AffineRead read, AffineRead earlier, Value *segment) {
  HostCode *host = k->host;
  Host distance = sub(host, read_shift(host, read), read_shift(host, earlier));
  distance = clamp(host, distance, -WARP_SIZE, WARP_SIZE);
  Value *source = add(k, lane_id(k), i32(k, distance));
  Value *lane = bit_and(k, source, WARP_SIZE - 1);
  Value *shuffled = shuffle(k, lowered(k, earlier.op->results.at[0]), lane);
  read_early(k, read, segment, ne(k, source, lane), shuffled);
}

// Reads offsets[i] and offsets[i + 1], and their like, with one load. Returns the set of the ops
// that it has lowered.
static Map share_neighbouring_reads(Kernel *k, const RaggedPlan *plan, Value *segment) {
  AffineReads reads = find_access_pattern(k->arena, plan->segmap->regions.at[0], 1).along;
  Map done = {.arena = k->arena};
  Map first_reads = {.arena = k->arena};
  for (size_t i = 0; i < reads.count; i++) {
    AffineRead *read = &reads.at[i];
    const Value *array = read->op->operands.at[0];
    if (value_rank(array) > 1 || !is_in_prologue(plan, read->op)) {
      continue;
    }
    const AffineRead *first = map_get(&first_reads, array);
    if (!first) {
      map_put(&first_reads, array, read);
      continue;
    }
    if (set_add(&done, first->op)) {
      read_early(k, *first, segment, boolean(k, true), cast(k, 0, array->type.scalar));
    }
    set_add(&done, read->op);
    read_by_shuffle(k, *read, *first, segment);
  }
  return done;
}

static void run_prologue(Kernel *k, SegmentGroup *group) {
  const RaggedPlan *plan = group->plan;
  const Region *body = plan->segmap->regions.at[0];
  bind_scalar(k->lowering, body->parameters.at[0], group->segment);
  Map done = share_neighbouring_reads(k, plan, group->segment);

  group->is_valid = boolean(k, false);
  group->length = i64(k, 0);
  group->scalars = literal_zeros(k->builder, plan->for_epilogue.scalars);
  Value *exists = lt(k, group->segment, lowered(k, plan->segmap->operands.at[0]));
  IF (k, exists, VAR(group->is_valid), VAR(group->length), VAR(group->scalars)) {
    ATTEMPT (k, true, VAR(group->is_valid), VAR(group->length), VAR(group->scalars)) {
      for (Op *op = body->first; op != plan->inner; op = op->next) {
        if (!set_has(&done, op)) {
          lower_op(k->lowering, op);
        }
      }
      group->is_valid = boolean(k, true);
      group->length = lowered(k, plan->inner->operands.at[0]);
      group->scalars = lowered_all(k, plan->for_epilogue.scalars);
      Value *message = literal_string(k->builder, "a size that varies within a map is too large: ");
      emit_check(k->builder, in_range(k, group->length, LENGTH_LIMIT),
                 VALUES(message, group->length));
    }
  }
}

static Value *find_first_address(Kernel *k, const SegmentGroup *group) {
  AffineReads reads = find_access_pattern(k->arena, group->plan->inner->regions.at[0], 1).along;
  if (reads.count == 0) {
    return NULL;
  }
  bind_prologue_values(k, &group->plan->for_elements, group->scalars);
  Array array = lowered_array(k, reads.at[0].op->operands.at[0]);
  Pointer first = array_element(k->builder, array, read_indices(k, reads.at[0], VALUES(i64(k, 0))));
  return i32(k, divide(k, bitcast(k, first.address, SCALAR_U64), scalar_bytes(array.scalar)));
}

SegmentGroup begin_group(Kernel *k, const RaggedPlan *plan, Value *number) {
  SegmentGroup group = {.plan = plan, .combiner = combiner_of(k, plan->inner, false)};
  group.sharers = i32(k, 1);
  group.sharer = i32(k, 0);
  group.segment = add(k, mul(k, number, plan->threads), i64(k, thread_id(k)));
  run_prologue(k, &group);
  group.first_address = find_first_address(k, &group);
  return group;
}

// A thread for each segment.

static Value *of_neighbour(Kernel *k, Value *value) {
  return shuffle(k, value, bit_xor(k, lane_id(k), 1));
}

// Whether a warp's accesses would coalesce, as they do for sliding windows.
static Value *threads_coalesce(Kernel *k, const SegmentGroup *group) {
  const Op *inner = group->plan->inner;
  for (size_t i = 0; i < inner->regions.count; i++) {
    if (region_contains(inner->regions.at[i], OP_CONTRIBUTE)) {
      return boolean(k, false);
    }
  }
  if (!group->first_address) {
    return boolean(k, true);
  }
  Value *distance = sub(k, of_neighbour(k, group->first_address), group->first_address);
  return le(k, UNARY(k, OP_ABS, distance), 1);
}

// Up to this length a thread always works alone. If it is 0, none does.
static Host thread_length(HostCode *host) {
  return tuning(host, "flatten.thread_length", i64(host, DEFAULT_THREAD_LENGTH));
}

static Value *segment_suits_thread(Kernel *k, const SegmentGroup *group) {
  HostCode *host = k->host;
  if (host->settings->versions == VERSIONS_FLAT) {
    return eq(k, group->length, 0);
  }
  Host longest = min(host, thread_length(host), LENGTH_LIMIT);
  Value *length = i32(k, group->length);
  Value *is_as_long = eq(k, of_neighbour(k, length), length);
  Value *factor = choose(k, is_as_long, EQUAL_LENGTH_FACTOR, COALESCED_FACTOR);
  factor = choose(k, threads_coalesce(k, group), factor, 1);
  return le(k, group->length, mul(k, longest, factor));
}

// The bits that any thread has set in its u32.
static Value *votes_of_block(Kernel *k, Value *own) {
  return team_reduce(combiner_for(k, OP_OR, SCALAR_U32), VALUES(own), NULL).at[0];
}

// How many elements each thread gets through in the time that a full work item takes, or the queue,
// if its block has a multiprocessor to itself.
static int64_t break_even_length(HostCode *host, const RaggedPlan *plan) {
  Estimator *numbers = estimator_of_numbers(host->builder->module, host->arena);
  Effort element = effort_of_iteration(effort_meter(numbers, plan->segmap), plan->inner);
  double issue = formula_constant(element.instructions) / INSTRUCTIONS_PER_CYCLE;
  double work = fmax(issue, formula_constant(element.access_cycles)) * plan->threads / WARP_SIZE;
  return (int64_t)(RAGGED_DEPTH / fmax(fmax(work, formula_constant(element.depth)), 1));
}

// Whether, on an idle device, the threads would be done with their own segments before those could
// be shared out. An empty work item takes half as long as a full one. Short segments are cheap to
// share out, and so is a map. A fixed order of combining must not depend on the device.
static Value *threads_are_sooner(Kernel *k, const SegmentGroup *group, Value *group_end) {
  HostCode *host = k->host;
  const RaggedPlan *plan = group->plan;
  Value *are_sooner = boolean(k, false);
  int64_t longest = break_even_length(host, plan);
  if (host->settings->versions == VERSIONS_FLAT || longest <= MAX_SHORT_SEGMENT ||
      plan->inner->code == OP_SEGMAP || plan->has_fixed_order) {
    return are_sooner;
  }
  Host segments = lowered(host, plan->segmap->operands.at[0]);
  Host is_idle = le(host, segments, mul(host, multiprocessors(host), plan->threads));
  Value *is_possible = imported(k, both(host, is_idle, gt(host, thread_length(host), 0)));
  IF (k, both(k, is_possible, is_false(k, group->is_short)), VAR(are_sooner)) {
    Value *time = add(k, min(k, group_end, plan->slots), plan->slots);
    Value *is_late = gt(k, mul(k, group->length, 2 * plan->slots), mul(k, time, longest));
    are_sooner = eq(k, votes_of_block(k, u32(k, is_late)), 0);
  }
  return are_sooner;
}

SegmentPlacement survey_group(Kernel *k, SegmentGroup *group) {
  Value *objects = u32(k, is_false(k, segment_suits_thread(k, group)));
  Value *is_long = u32(k, gt(k, group->length, MAX_SHORT_SEGMENT));
  Value *own = bit_or(k, objects, shl(k, is_long, 1));
  Value *votes = votes_of_block(k, own);
  group->suits_threads = eq(k, bit_and(k, votes, 1), 0);
  group->is_short = eq(k, bit_and(k, votes, 2), 0);

  SegmentPlacement place = {i64(k, 0), i32(k, 0), i64(k, 0), i32(k, 0)};
  IF (k, is_false(k, group->suits_threads), VAR(group->suits_threads), VAR(place.begin),
      VAR(place.rank), VAR(place.group_end), VAR(place.nonempty)) {
    place = place_segments(k, group, SCALAR_I32);
    group->suits_threads = threads_are_sooner(k, group, place.group_end);
  }
  return place;
}

Values run_in_threads(Kernel *k, const SegmentGroup *group) {
  const Op *inner = group->plan->inner;
  bind_prologue_values(k, &group->plan->for_elements, group->scalars);
  Values running = group->combiner.neutral;
  REPEAT (k, j, group->length, VAR(running)) {
    Values element = run_element(k, group, inner->regions.at[0], VALUES(j));
    if (inner->code != OP_SEGMAP) {
      running = combine(group->combiner, running, values_slice(element, 0, running.count));
    }
    if (inner->code == OP_SEGSCAN) {
      Values given = values_concat(k->arena, running, values_drop(element, running.count));
      run_element(k, group, scan_last_region(inner), values_concat(k->arena, VALUES(j), given));
    }
  }
  return values_slice(running, 0, inner->results.count);
}

// The segments end to end.

// The empty places before the thread's segment. Only the group's first has any: as many as put its
// aligned addresses at multiples of 32. In a matrix of compressed rows each segment follows the one
// before in memory, so that aligns the reads of them all.
static Value *gap_before_segment(Kernel *k, const SegmentGroup *group) {
  if (!group->first_address || group->plan->has_fixed_order) {
    return i32(k, 0);
  }
  return choose(k, is_first_thread(k), bit_and(k, group->first_address, WARP_SIZE - 1), 0);
}

SegmentPlacement place_segments(Kernel *k, const SegmentGroup *group, Scalar scalar) {
  Value *length = group->length;
  if (scalar == SCALAR_I32) {
    length = i32(k, min(k, length, group->plan->slots + 1));
  }
  Value *gap = cast(k, gap_before_segment(k, group), scalar);
  Value *count = cast(k, gt(k, group->length, 0), scalar);
  Value *word = bit_or(k, shl(k, add(k, length, gap), COUNT_BITS), count);

  Scanned sums = block_scan(combiner_for(k, OP_ADD, scalar), VALUES(word));
  SegmentPlacement placement;
  placement.begin = add(k, i64(k, shr(k, sums.before.at[0], COUNT_BITS)), i64(k, gap));
  placement.rank = bit_and(k, i32(k, sums.before.at[0]), (1 << COUNT_BITS) - 1);
  placement.group_end = i64(k, shr(k, sums.total.at[0], COUNT_BITS));
  placement.nonempty = bit_and(k, i32(k, sums.total.at[0]), (1 << COUNT_BITS) - 1);
  return placement;
}

// The epilogue.

void finish_segment(Kernel *k, const SegmentGroup *group, Value *is_complete, Values totals) {
  const RaggedPlan *plan = group->plan;
  IF (k, both(k, is_complete, group->is_valid)) {
    bind_prologue_values(k, &plan->for_epilogue, group->scalars);
    bind_scalars(k->lowering, plan->inner->results, totals);
    for (Op *op = plan->inner->next; op; op = op->next) {
      lower_op(k->lowering, op);
    }
    Values yields = plan->segmap->regions.at[0]->yields;
    for (size_t i = 0; i < yields.count; i++) {
      store_row(k, plan->segmap->results.at[i], group->segment, yields.at[i]);
    }
  }
}
