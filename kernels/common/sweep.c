// Each warp takes one contiguous share of a tile. If that share is whole and the arrays allow, a
// lane takes a *run* of neighbours at a time, in one 128-bit access for each array:
//
//   share = warp * 32 * ITEMS;
//   if (the arrays are contiguous and aligned && share + 32 * ITEMS <= tile.count) {
//     for (r < ITEMS / WIDTH) x[r] = load_vector(&xs[start + share + (r * 32 + lane) * WIDTH]);
//     for (r < ITEMS / WIDTH) {                       // both unrolled, so the loads fly together
//       for (j < WIDTH) y[j] = body(x[r][j]);
//       store_vector(&ys[start + share + (r * 32 + lane) * WIDTH], y);
//     }
//   } else {
//     for (slot = share + lane; slot < share + 32 * ITEMS; slot += 32)
//       if (slot < tile.count) ys[start + slot] = body(xs[start + slot]);
//   }
//
// A stretch, whose size is not fixed, has a loop over runs, and one over the elements around them.
#include "kernels/common/sweep.h"

#include "ir/walk.h"
#include "kernels/common/batches.h"
#include "kernels/common/small_rows.h"
#include "kernels/common/splits.h"

enum {
  RUNS_PER_SECTOR = SECTOR_BYTES / VECTOR_BYTES,
};

// One sweep, as it is being generated.
typedef struct {
  const Sweep *sweep;
  AccessPattern pattern;
  Splits splits; // Those that runs read through.
  bool divides;  // Whether the body divides the index to find where it reads.
  Value *start;
  // If all positions are in one segment: its indices, and how far into it `start` is.
  Values segment;
  Value *offset;
  size_t width;  // Of a run.
  bool has_runs; // Whether the body is light enough to be unrolled.
} SweepState;

static size_t wider(size_t bytes, Scalar scalar) {
  return scalar_bytes(scalar) > bytes ? scalar_bytes(scalar) : bytes;
}

// As many elements as fit a vector of the widest array.
static size_t run_width(const SweepState *state) {
  const Sweep *sweep = state->sweep;
  AccessPattern pattern = state->pattern;
  AffineReads split_reads = state->splits.reads;
  bool is_scattered = split_reads.count > 0 ? state->splits.has_other_reads : pattern.is_scattered;
  if (is_scattered || pattern.weight >= HEAVY_WEIGHT) {
    return 1;
  }
  size_t bytes = pattern.widest_bytes;
  for (size_t i = 0; i < split_reads.count; i++) {
    bytes = wider(bytes, split_reads.at[i].op->results.at[0]->type.scalar);
  }
  for (size_t i = 0; i < sweep->inputs.count; i++) {
    bytes = wider(bytes, sweep->inputs.at[i].scalar);
  }
  for (size_t i = 0; i < sweep->outputs.count; i++) {
    bytes = wider(bytes, sweep->outputs.at[i].scalar);
  }
  for (size_t i = 0; i < sweep->results.count; i++) {
    bytes = wider(bytes, sweep->results.at[i]->type.scalar);
  }
  size_t arrays =
      pattern.along.count + split_reads.count + sweep->outputs.count + sweep->results.count;
  size_t width = arrays > 0 ? VECTOR_BYTES / bytes : 1;
  for (size_t i = 0; split_reads.count > 0 && i < state->splits.divisions.count; i++) {
    const Value *divisor = state->splits.divisions.at[i]->operands.at[1];
    while (divisor->kind == VALUE_LITERAL && divisor->bits % width != 0) {
      width /= 2;
    }
  }
  return width;
}

static SweepState survey_sweep(Arena *arena, const Sweep *sweep) {
  SweepState state = {sweep,
                      .pattern = find_access_pattern(arena, sweep->body, sweep->sizes.count)};
  if (sweep->follows_splits) {
    state.splits = find_splits(arena, sweep->body, sweep->sizes.count, state.pattern.along);
  }
  state.width = run_width(&state);
  state.divides = state.splits.divisions.count > 0 && state.pattern.is_scattered;
  if (state.width == 1 || state.splits.reads.count == 0) {
    state.splits = (Splits){0};
  }
  return state;
}

size_t sweep_width(Arena *arena, const Sweep *sweep) {
  return survey_sweep(arena, sweep).width;
}

static SweepState sweep_begin(Arena *arena, const Sweep *sweep, Value *start) {
  SweepState state = survey_sweep(arena, sweep);
  while (sweep->items % state.width != 0) {
    state.width /= 2;
  }
  size_t weight = state.pattern.weight + (sweep->operator ? region_weight(sweep->operator) : 0);
  state.has_runs = sweep->items > 1 && weight * sweep->items <= MAX_UNROLLED_WEIGHT;
  state.start = start;
  return state;
}

// The indices of the element at a slot, which is also at this position.
static Values indices_of_slot(Kernel *k, const SweepState *state, Value *slot, Value *position) {
  if (!state->offset) {
    return indices_at(k, state->sweep->sizes, position);
  }
  Value *last = k->lowering->is_narrow ? widen(k, add(k, i32(k, state->offset), slot))
                                       : add(k, state->offset, widen(k, slot));
  return values_concat(k->arena, state->segment, VALUES(last));
}

// One element.

// The result that a yield goes to, or null.
static const Value *result_of_yield(const Sweep *sweep, size_t yield) {
  size_t first = sweep->body->yields.count - sweep->results.count;
  return yield >= first ? sweep->results.at[yield - first] : NULL;
}

// What stands in for the scalars that the body yields, if it fails.
static Values failure_values(Kernel *k, const Sweep *sweep) {
  Values scalars = values_copy(k->arena, sweep->neutral);
  for (size_t i = scalars.count; i < sweep->body->yields.count; i++) {
    const Value *yield = sweep->body->yields.at[i];
    if (!value_is_array(yield)) {
      VECTOR_PUSH(k->arena, &scalars, literal_integer(k->builder, yield->type.scalar, 0));
    }
  }
  return scalars;
}

Values sweep_element(Kernel *k, const Sweep *sweep, AffineReads reads, Value *position) {
  Values yields = sweep->body->yields;
  Values scalars = failure_values(k, sweep);
  ATTEMPT (k, may_fail_in_kernel(sweep->body), VAR(scalars)) {
    lower_body(k, sweep->body, reads);
    scalars = NO_VALUES;
    for (size_t i = 0; i < yields.count; i++) {
      if (!value_is_array(yields.at[i])) {
        VECTOR_PUSH(k->arena, &scalars, lowered(k, yields.at[i]));
      } else if (result_of_yield(sweep, i)) {
        store_row(k, result_of_yield(sweep, i), position, yields.at[i]);
      }
    }
  }
  Values element = values_repeat(k->arena, NULL, yields.count);
  for (size_t i = 0; scalars.count > 0; i++) {
    element.at[i] = value_is_array(yields.at[i]) ? NULL : values_take(&scalars, 1).at[0];
  }
  return element;
}

// Narrow elements that are only passed on are read again as words, and so never unpacked.
static Values packed_if_passed_on(Kernel *k, Values run) {
  const Op *read = run.at[0] ? value_defined_by(run.at[0], OP_LOAD) : NULL;
  size_t bytes = read ? scalar_bytes(run.at[0]->type.scalar) : 0;
  size_t word_count = run.count * bytes / sizeof(uint32_t);
  if (word_count == 0 || bytes >= sizeof(uint32_t) || !values_equal(read->results, run)) {
    return run;
  }
  Pointer words = {read->operands.at[0], SCALAR_U32, op_has_flag(read, FLAG_READ_ONLY)};
  return load_vector(k, words, 0, word_count);
}

// &array[start + slot], added up so that a literal part of the slot becomes the offset of an
// access, and the rest is shared between a lane's runs.
static Pointer at_slot(Kernel *k, const SweepState *state, Pointer array, Value *slot) {
  Pointer p = advance(k, array, state->start);
  const Op *sum = value_defined_by(slot, OP_ADD);
  if (sum && sum->operands.at[1]->kind == VALUE_LITERAL) {
    p = advance(k, p, sum->operands.at[0]);
    slot = sum->operands.at[1];
  }
  return advance(k, p, slot);
}

// Stores the yields of `count` neighbouring elements, with one access for each array.
static void store_run(Kernel *k, const SweepState *state, const Values *elements, size_t count,
                      Value *slot) {
  const Sweep *sweep = state->sweep;
  for (size_t i = 0; i < sweep->body->yields.count; i++) {
    Values run = values_repeat(k->arena, NULL, count);
    for (size_t j = 0; j < count; j++) {
      run.at[j] = elements[j].at[i];
    }
    run = packed_if_passed_on(k, run);
    if (i < sweep->outputs.count) {
      store_vector(k, sweep->outputs.at[i], slot, run);
    } else if (result_of_yield(sweep, i) && run.at[0]) {
      Pointer result = imported_pointer(k, lowered_array(k->host, result_of_yield(sweep, i)));
      store_vector(k, at_slot(k, state, result, slot), 0, run);
    }
  }
}

static Values accumulate(Kernel *k, const Sweep *sweep, Values carried, Values element) {
  if (!sweep->operator) {
    return carried;
  }
  Values operands = values_slice(element, 0, carried.count);
  return apply_operator(k, sweep->operator, NO_VALUES, carried, operands);
}

static Values sweep_single(Kernel *k, const SweepState *state, Value *slot, Values carried) {
  const Sweep *sweep = state->sweep;
  Value *position = add(k, state->start, i64(k, slot));
  Values indices = indices_of_slot(k, state, slot, position);
  Values inputs = load_tuple(k, sweep->inputs, slot);
  bind_scalars(k->lowering, sweep->body->parameters, values_concat(k->arena, indices, inputs));
  Values element = sweep_element(k, sweep, (AffineReads){0}, position);
  store_run(k, state, &element, 1, slot);
  return accumulate(k, sweep, carried, element);
}

// Runs.

// A lane's `width` neighbours.
typedef struct {
  Value *slot;
  Values indices; // Of the first.
  Values *reads;  // A vector for each read along the space.
  Values *inputs; // A tuple for each element.
  SplitRun split;
} Run;

static Run load_run(Kernel *k, const SweepState *state, Value *slot, Value *position) {
  AffineReads reads = state->pattern.along;
  Run run = {slot, indices_of_slot(k, state, slot, position),
             .reads = ARENA_ARRAY(k->arena, Values, reads.count)};
  for (size_t i = 0; i < reads.count; i++) {
    if (state->pattern.is_flat) {
      Array array = lowered_array(k, reads.at[i].op->operands.at[0]);
      Pointer first = array_element(k->builder, array, NO_VALUES);
      run.reads[i] = load_vector(k, at_slot(k, state, first, slot), 0, state->width);
    } else {
      run.reads[i] = read_vector(k, reads.at[i], run.indices, state->width);
    }
  }
  if (state->splits.divisions.count > 0) {
    Values indices = values_slice(state->sweep->body->parameters, 0, run.indices.count);
    bind_scalars(k->lowering, indices, run.indices);
    run.split = load_split_run(k, &state->splits, state->width);
  }
  run.inputs = load_tuples(k, state->sweep->inputs, slot, state->width);
  return run;
}

static Values compute_run(Kernel *k, const SweepState *state, Run run, Values carried) {
  const Sweep *sweep = state->sweep;
  AffineReads reads = state->pattern.along;
  size_t last = run.indices.count - 1;
  Values *elements = ARENA_ARRAY(k->arena, Values, state->width);
  for (size_t j = 0; j < state->width; j++) {
    Values arguments = values_concat(k->arena, run.indices, run.inputs[j]);
    arguments.at[last] = add(k, arguments.at[last], j);
    bind_scalars(k->lowering, sweep->body->parameters, arguments);
    AffineReads bound = {0};
    for (size_t i = 0; i < reads.count; i++) {
      bind_scalar(k->lowering, reads.at[i].op->results.at[0], run.reads[i].at[j]);
      VECTOR_PUSH(k->arena, &bound, reads.at[i]);
    }
    bind_split_run(k, &state->splits, run.split, j, &bound);
    elements[j] = sweep_element(k, sweep, bound, NULL);
    carried = accumulate(k, sweep, carried, elements[j]);
  }
  store_run(k, state, elements, state->width, run.slot);
  return carried;
}

static bool needs_indices(const SweepState *state) {
  return (!state->pattern.is_flat && state->sweep->sizes.count > 1) || state->divides;
}

// Takes `count` runs that are `distance` slots apart. All loads come first, so that they are in
// flight together.
static Values sweep_runs(Kernel *k, const SweepState *state, Value *slot, Value *distance,
                         size_t count, Values carried) {
  Run *runs = ARENA_ARRAY(k->arena, Run, count);
  k->lowering->is_narrow = needs_indices(state);
  Scalar scalar = k->lowering->is_narrow ? SCALAR_I32 : SCALAR_I64;
  Value *position = add(k, cast(k, state->start, scalar), cast(k, slot, scalar));
  for (size_t i = 0; i < count; i++) {
    Value *ahead = mul(k, distance, i);
    Value *own_slot = add(k, slot, ahead);
    runs[i] = load_run(k, state, own_slot, add(k, position, cast(k, ahead, scalar)));
  }
  for (size_t i = 0; i < count; i++) {
    carried = compute_run(k, state, runs[i], carried);
  }
  k->lowering->is_narrow = false;
  return carried;
}

// Whether positions in the space, and in every array that the body reads, fit 32 bits.
static Host positions_are_narrow(HostCode *host, const Sweep *sweep) {
  Host most = product(host, sweep->sizes);
  Values used = region_free_values(host->arena, sweep->body);
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i])) {
      Array array = plain_array(lowered_array(host, used.at[i]));
      most = max(host, most, as_host(array_extent(host->builder, array)));
    }
  }
  return le(host, most, INT32_MAX);
}

// Whether the arrays are contiguous, aligned and small enough for sweep_runs.
static Host allows_runs(HostCode *host, const SweepState *state) {
  Hosts sizes = state->sweep->sizes;
  AccessPattern pattern = state->pattern;
  Host allowed = boolean(host, true);
  if (needs_indices(state)) {
    // A run must not reach into the next row.
    allowed = both(host, is_multiple(host, hosts_last(sizes), state->width),
                   positions_are_narrow(host, state->sweep));
  }
  for (size_t i = 0; i < pattern.along.count; i++) {
    Host suits =
        read_is_vectorisable(host, pattern.along.at[i], sizes, pattern.is_flat, state->width);
    allowed = both(host, allowed, suits);
  }
  return both(host, allowed, splits_allow_runs(host, &state->splits, state->width));
}

Host sweep_takes_runs(HostCode *host, const Sweep *sweep) {
  SweepState state = sweep_begin(host->arena, sweep, NULL);
  return state.has_runs ? allows_runs(host, &state) : boolean(host, false);
}

// Tiles.

static Value *clamp_to_tile(Kernel *k, Value *count, size_t tile_size) {
  return i32(k, max(k, min(k, count, tile_size), 0));
}

Tile tile_at(Kernel *k, Value *number, size_t tile_size, Value *end) {
  Value *start = mul(k, number, tile_size);
  return (Tile){start, .count = clamp_to_tile(k, sub(k, end, start), tile_size)};
}

Tile tile_within(Kernel *k, Value *number, size_t tile_size, Value *first, Value *end) {
  Value *origin = round_down(k, first, WARP_SIZE);
  Tile tile = tile_at(k, number, tile_size, sub(k, end, origin));
  tile.start = add(k, origin, tile.start);
  if (origin != first) {
    tile.skipped = clamp_to_tile(k, sub(k, first, tile.start), tile_size);
  }
  return tile;
}

// Whether the tile has `count` slots from this one.
static Value *tile_holds(Kernel *k, Tile tile, Value *slot, size_t count) {
  Value *ends_inside = le(k, add(k, slot, count), tile.count);
  return tile.skipped ? both(k, ends_inside, ge(k, slot, tile.skipped)) : ends_inside;
}

static Values sweep_slot(Kernel *k, const SweepState *state, Tile tile, Value *slot,
                         Values carried) {
  IF (k, tile_holds(k, tile, slot, 1), VAR(carried)) {
    carried = sweep_single(k, state, slot, carried);
  } else {
    store_tuple(k, state->sweep->outputs, slot, state->sweep->neutral);
  }
  return carried;
}

// A lane's part of its warp's share, an element at a time.
static Values sweep_singly(Kernel *k, const SweepState *state, Tile tile, Value *first,
                           Values carried) {
  const Sweep *sweep = state->sweep;
  if (sweep->items == 1) {
    return sweep_slot(k, state, tile, first, carried);
  }
  if (state->has_runs && suits_batches(sweep)) {
    sweep_in_batches(k, sweep, tile, first);
    return carried;
  }
  Value *end = add(k, first, sweep->items * WARP_SIZE);
  // What is outside the tile needs a visit only to fill the outputs.
  end = sweep->outputs.count == 0 ? min(k, end, tile.count) : end;
  FOR (k, slot, first, end, WARP_SIZE, VAR(carried)) {
    carried = sweep_slot(k, state, tile, slot, carried);
  }
  return carried;
}

// With nothing in shared memory, it does not matter which warp takes an element. So all threads
// share what is left after the whole shares, and the warp at the edge takes no longer than the
// rest.
static void sweep_freely(Kernel *k, const SweepState *state, Tile tile, Value *share) {
  size_t share_size = WARP_SIZE * state->sweep->items;
  Value *whole = mul(k, i32(k, divide(k, u32(k, tile.count), share_size)), share_size);
  whole = choose(k, allows_runs(k->host, state), whole, 0);
  IF (k, lt(k, share, whole)) {
    Value *first = add(k, share, mul(k, lane_id(k), state->width));
    sweep_runs(k, state, first, i32(k, WARP_SIZE * state->width),
               state->sweep->items / state->width, NO_VALUES);
  }
  FOR (k, slot, add(k, whole, thread_id(k)), tile.count, k->threads) {
    sweep_single(k, state, slot, NO_VALUES);
  }
}

Values sweep_tile(Kernel *k, const Sweep *sweep, Tile tile, Values carried) {
  SweepState state = sweep_begin(k->arena, sweep, tile.start);
  Value *lane = lane_id(k);
  Value *share = mul(k, round_down(k, thread_id(k), WARP_SIZE), sweep->items);
  if (has_small_rows(k->arena, sweep)) {
    IF (k, both(k, small_rows_are_dense(k->host, sweep),
                tile_holds(k, tile, share, WARP_SIZE * sweep->items))) {
      sweep_small_rows(k, sweep, tile, share);
    } else {
      sweep_singly(k, &state, tile, add(k, share, lane), NO_VALUES);
    }
    return carried;
  }
  if (state.has_runs && !tile.skipped && !sweep->operator &&
      sweep->inputs.count + sweep->outputs.count == 0) {
    sweep_freely(k, &state, tile, share);
    return carried;
  }
  Value *takes_runs = state.has_runs ? both(k, allows_runs(k->host, &state),
                                            tile_holds(k, tile, share, WARP_SIZE * sweep->items))
                                     : boolean(k, false);
  IF (k, takes_runs, VAR(carried)) {
    Value *first = add(k, share, mul(k, lane, state.width));
    carried = sweep_runs(k, &state, first, i32(k, WARP_SIZE * state.width),
                         sweep->items / state.width, carried);
  } else {
    carried = sweep_singly(k, &state, tile, add(k, share, lane), carried);
  }
  return carried;
}

// Stretches.

// How many elements come before the first run. Runs start on a sector of memory, so that no two
// accesses share one. For single elements, whose size is not known, that takes a multiple of 32.
static Value *count_head(Kernel *k, const SweepState *state, Stretch stretch) {
  if (stretch.starts_aligned) {
    return i32(k, 0);
  }
  size_t alignment = state->width > 1 ? RUNS_PER_SECTOR * state->width : WARP_SIZE;
  Value *short_of = bit_and(k, UNARY(k, OP_NEG, i32(k, stretch.start)), alignment - 1);
  return min(k, short_of, stretch.count);
}

// The slots from `first` to `end`, which are whole runs.
static Values sweep_middle(Kernel *k, const SweepState *state, Stretch stretch, Value *first,
                           Value *end, Values carried) {
  size_t runs = state->sweep->items / state->width;
  Value *distance = mul(k, stretch.lanes, state->width);
  Value *ahead = mul(k, stretch.lane, state->width);
  Value *slot = add(k, first, ahead);
  if (runs > 1) {
    Value *step = mul(k, distance, runs);
    FOR_WHOLE_STEPS (k, slot, ahead, end, step, VAR(carried)) {
      carried = sweep_runs(k, state, slot, distance, runs, carried);
    }
  }
  FOR_FROM (k, slot, end, distance, VAR(carried)) {
    carried = sweep_runs(k, state, slot, distance, 1, carried);
  }
  return carried;
}

// Where rows are not whole vectors, a lane still has several elements in flight. It takes whole
// steps of `rounds` from `first` towards `end`, and adds to `*taken` how many elements that made in
// all.
static Values sweep_unaligned(Kernel *k, SweepState state, Stretch stretch, Value *first,
                              Value *end, size_t rounds, Value **taken, Values carried) {
  state.width = 1;
  state.splits = (Splits){0};
  end = choose(k, allows_runs(k->host, &state), end, first);
  Value *start = add(k, first, stretch.lane);
  Value *slot = start;
  FOR_WHOLE_STEPS (k, slot, stretch.lane, end, mul(k, stretch.lanes, rounds), VAR(carried)) {
    carried = sweep_runs(k, &state, slot, stretch.lanes, rounds, carried);
  }
  *taken = add(k, *taken, sub(k, slot, start));
  return carried;
}

// Takes the slots from `first` to `end`, several at a time. One that is past the end reads the last
// element again, and counts as neutral. Positions must be narrow.
static Values sweep_clamped(Kernel *k, const SweepState *state, Stretch stretch, Value *first,
                            Value *end, Values carried) {
  const Sweep *sweep = state->sweep;
  Value *step = mul(k, stretch.lanes, SINGLE_ROUNDS);
  k->lowering->is_narrow = true;
  FOR (k, lowest, add(k, first, stretch.lane), end, step, VAR(carried)) {
    for (size_t i = 0; i < SINGLE_ROUNDS; i++) {
      Value *slot = add(k, lowest, mul(k, stretch.lanes, i));
      Value *nearest = i > 0 ? min(k, slot, sub(k, end, 1)) : slot;
      Value *position = add(k, i32(k, state->start), nearest);
      bind_scalars(k->lowering, sweep->body->parameters,
                   indices_of_slot(k, state, nearest, position));
      Values element = sweep_element(k, sweep, (AffineReads){0}, NULL);
      element = emit_selects(k->builder, eq(k, slot, nearest), element, sweep->neutral);
      carried = accumulate(k, sweep, carried, element);
    }
  }
  k->lowering->is_narrow = false;
  return carried;
}

// A reduction over several axes is often short, as a window is, and its rows are not aligned. So
// where it has no vectors, no element is left to wait for memory on its own. This takes the whole
// stretch and empties it, or takes nothing.
static Values sweep_digits_singly(Kernel *k, const SweepState *state, Stretch *stretch,
                                  Values carried) {
  HostCode *host = k->host;
  Host has_vectors = state->width > 1 ? allows_runs(host, state) : boolean(host, false);
  Host suits = both(host, is_false(host, has_vectors), positions_are_narrow(host, state->sweep));
  Value *end = choose(k, suits, stretch->count, 0);
  Value *taken = i32(k, 0);
  if (state->width == 1 && state->sweep->items > SINGLE_ROUNDS) {
    carried =
        sweep_unaligned(k, *state, *stretch, i32(k, 0), end, state->sweep->items, &taken, carried);
  }
  stretch->count = sub(k, stretch->count, end);
  return sweep_clamped(k, state, *stretch, taken, end, carried);
}

Values sweep_stretch(Kernel *k, const Sweep *sweep, Stretch stretch, Values carried) {
  SweepState state = sweep_begin(k->arena, sweep, stretch.start);
  if (stretch.segment && sweep->sizes.count > 1) {
    state.segment = indices_at(k, hosts_leading(sweep->sizes), stretch.segment);
    state.offset = sub(k, stretch.start, mul(k, stretch.segment, hosts_last(sweep->sizes)));
  }
  bool clamps = state.has_runs && state.divides && sweep->operator && sweep->results.count == 0 &&
                only_reads(sweep->body);
  if (clamps) {
    carried = sweep_digits_singly(k, &state, &stretch, carried);
  }
  Value *head = i32(k, 0);
  Value *middle = i32(k, 0);
  if (state.has_runs && (state.width > 1 || !clamps)) {
    head = count_head(k, &state, stretch);
    Host allowed = allows_runs(k->host, &state);
    Value *mask = choose(k, allowed, -(int64_t)state.width, middle);
    middle = bit_and(k, sub(k, stretch.count, head), mask);
    carried = sweep_middle(k, &state, stretch, head, add(k, head, middle), carried);
    bool awaits_reads = sweep->operator || sweep->outputs.count > 0;
    if (state.width > 1 && !clamps && awaits_reads && needs_indices(&state)) {
      Value *end = choose(k, allowed, head, stretch.count);
      carried = sweep_unaligned(k, state, stretch, head, end, SINGLE_ROUNDS, &middle, carried);
    }
  }
  // One loop takes the elements before and after the runs, or all of them if there are no runs.
  FOR (k, i, stretch.lane, sub(k, stretch.count, middle), stretch.lanes, VAR(carried)) {
    Value *slot = add(k, i, middle);
    slot = stretch.starts_aligned ? slot : choose(k, lt(k, i, head), i, slot);
    carried = sweep_single(k, &state, slot, carried);
  }
  return carried;
}
