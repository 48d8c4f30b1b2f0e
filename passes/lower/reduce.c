// Lowers a segreduce, choosing an algorithm from the shape at run time. A long segment is shared
// among blocks, and the last of them to finish combines their parts. A middling one gets a warp or
// part of one, and a short one a thread.
#include "passes/lower/reduce.h"

#include "ir/analysis/queries.h"

enum {
  // Four 128-bit loads in flight for each thread.
  COMMUTATIVE_ROUNDS = 4,
  // Scalar loads need more in flight.
  MIN_SCALAR_ITEMS = 8,
  TILES_PER_BLOCK = 4,
  LONGEST_SPAN = 1 << 30,
  LONGEST_FOR_WARP = 128 * WARP_SIZE,
};

size_t element_weight(const Op *op) {
  return region_weight(op->regions.at[0]) + region_weight(op_operator(op));
}

static size_t commutative_items(const Reduction *reduction) {
  size_t chosen = reduction->host->pass->settings->items_per_thread;
  size_t width = sweep_width(reduction->host->arena, &reduction->sweep);
  size_t items = width * COMMUTATIVE_ROUNDS;
  items = chosen ? chosen : (items < MIN_SCALAR_ITEMS ? MIN_SCALAR_ITEMS : items);
  while (items > 1 && items * element_weight(reduction->op) > MAX_UNROLLED_WEIGHT) {
    items /= 2;
  }
  return items;
}

// Only thread 0's `carried` means anything.
static Values reduce_tile_in_order(Combiner combiner, const Sweep *sweep, Tile tile,
                                   Values carried) {
  Kernel *kernel = combiner.kernel;
  Builder *builder = kernel->device->builder;
  sweep_tile(kernel, sweep, tile, NO_VALUES);
  emit(builder, OP_WARP_BARRIER, NO_VALUES);
  Values *tuples = load_blocked(kernel, sweep->outputs, sweep->items);
  Values own = combiner_fold(combiner, tuples, sweep->items);
  emit(builder, OP_WARP_BARRIER, NO_VALUES);
  Values total = combiner_collective(combiner, OP_BLOCK_REDUCE, own);
  Op *leader = first_thread_begin(kernel);
  if_else(builder, leader, combiner_apply(combiner, carried, total));
  return body_end(builder, carried);
}

// Gives thread 0 the combination of the positions from `first` to `end`.
static Values reduce_in_order(Combiner combiner, const Sweep *sweep, Value *first, Value *end) {
  Kernel *kernel = combiner.kernel;
  Builder *builder = kernel->device->builder;
  size_t tile_size = kernel->function->threads * sweep->items;
  Value *span = emit_sub(builder, end, emit_immediate(builder, OP_AND, first, -WARP_SIZE));
  for_begin(builder, emit_divide_up(builder, span, literal_i64(builder, (int64_t)tile_size)),
            combiner.neutral);
  const Region *loop = builder->region;
  Tile tile = tile_within(builder, loop->parameters.at[0], tile_size, first, end);
  return body_end(builder, reduce_tile_in_order(combiner, sweep, tile, loop_carried(loop)));
}

static Values reduce_in_any_order(Combiner combiner, const Sweep *sweep, Value *first, Value *end) {
  Kernel *kernel = combiner.kernel;
  Builder *builder = kernel->device->builder;
  Span span = {.start = first, .is_aligned = sweep->host_sizes.count == 1};
  span.count = emit_cast(builder, emit_sub(builder, end, first), SCALAR_I32);
  span.lane = kernel_thread(kernel);
  span.lanes = literal_i32(builder, kernel->function->threads);
  Values own = sweep_span(kernel, sweep, span, combiner.neutral);
  return combiner_collective(combiner, OP_BLOCK_REDUCE, own);
}

// The whole block reduces `count` tuples from `first`, each thread a contiguous run of them.
static Values reduce_parts(Combiner combiner, Values parts, Value *first, Value *count) {
  Kernel *kernel = combiner.kernel;
  Builder *builder = kernel->device->builder;
  Value *run = emit_divide_up(builder, count, literal_i64(builder, kernel->function->threads));
  Value *start = emit_mul(builder, emit_cast(builder, kernel_thread(kernel), SCALAR_I64), run);
  for_begin(builder, emit_binary(builder, OP_MIN, run, emit_sub(builder, count, start)),
            combiner.neutral);
  const Region *loop = builder->region;
  Value *position = emit_add(builder, emit_add(builder, first, start), loop->parameters.at[0]);
  Values part = partials_load(kernel, parts, combiner.neutral, position);
  Values own = body_end(builder, combiner_apply(combiner, loop_carried(loop), part));
  return combiner_collective(combiner, OP_BLOCK_REDUCE, own);
}

static void store_from_first_thread(Kernel *kernel, Values addresses, Value *position,
                                    Values tuple) {
  Op *leader = first_thread_begin(kernel);
  partials_store(kernel, addresses, position, tuple);
  if_end_void(kernel->device->builder, leader);
}

// Stores a block's part of a segment, and the segment's total if this block is the last to finish.
static void join_blocks(const Reduction *reduction, Combiner combiner, Value *host_sharers,
                        Value *segment, Values part) {
  Kernel *kernel = combiner.kernel;
  Builder *host = reduction->host->builder;
  Builder *builder = kernel->device->builder;
  Value *is_shared = emit_cast(host, emit_immediate(host, OP_GT, host_sharers, 1), SCALAR_I64);
  Value *part_count = emit_mul(host, kernel->blocks, is_shared);
  Values parts = partials_allocate(reduction->host, part, part_count, &kernel->temporaries);
  Value *counters = kernel_counters(kernel, emit_mul(host, reduction->segments, is_shared));
  Value *sharers = kernel_import(kernel, host_sharers);

  Op *alone = if_begin(builder, emit_immediate(builder, OP_EQ, sharers, 1));
  store_from_first_thread(kernel, reduction->totals, segment, part);
  if_else(builder, alone, NO_VALUES);
  store_from_first_thread(kernel, parts, kernel_block(kernel), part);
  Value *counter = emit_offset(builder, counters, segment, SCALAR_U32);
  Value *expected = emit_cast(builder, sharers, SCALAR_I32);
  Op *last = if_begin(builder, emit_binary(builder, OP_ARRIVE, counter, expected));
  Values total = reduce_parts(combiner, parts, emit_mul(builder, segment, sharers), sharers);
  store_from_first_thread(kernel, reduction->totals, segment, total);
  if_end_void(builder, last);
  body_end(builder, NO_VALUES);
}

// A block's last steps cost as much as several tiles, so it takes several once a quarter of the
// device is busy.
static Value *wanted_blocks(Lowering *host, uint32_t threads, Value *tiles) {
  Builder *builder = host->builder;
  Value *resident = resident_blocks(host, threads, "reduce.blocks");
  Value *least = emit_divide_up(builder, resident, literal_i64(builder, TILES_PER_BLOCK));
  Value *paying = emit_immediate(builder, OP_DIV, tiles, TILES_PER_BLOCK);
  return emit_binary(builder, OP_MIN, resident, emit_binary(builder, OP_MAX, least, paying));
}

// How many elements of a segment each block takes: whole tiles.
static Value *choose_share(const Reduction *reduction, Blocking blocking) {
  Builder *builder = reduction->host->builder;
  int64_t tile_size = (int64_t)(blocking.threads * blocking.items);
  Value *length = emit_immediate(builder, OP_MAX, reduction->length, 1);
  Value *tiles = emit_divide_up(builder, length, literal_i64(builder, tile_size));
  Value *segments = emit_immediate(builder, OP_MAX, reduction->segments, 1);
  Value *wanted =
      wanted_blocks(reduction->host, blocking.threads, emit_mul(builder, segments, tiles));
  Value *sharers =
      emit_immediate(builder, OP_MAX, emit_binary(builder, OP_DIV, wanted, segments), 1);
  Value *share = emit_divide_up(builder, tiles, sharers);
  share = emit_immediate(builder, OP_MIN, share, LONGEST_SPAN / tile_size);
  return emit_immediate(builder, OP_MUL, share, tile_size);
}

static void reduce_long_segments(const Reduction *reduction) {
  Lowering *host = reduction->host;
  Builder *builder = host->builder;
  bool commutes = op_has_flag(reduction->op, FLAG_COMMUTATIVE);
  Blocking blocking = reduction->blocking;
  if (commutes) {
    blocking = (Blocking){block_size(host), commutative_items(reduction)};
  }
  Value *share = choose_share(reduction, blocking);
  Value *sharers = emit_divide_up(builder, reduction->length, share);
  sharers = emit_immediate(builder, OP_MAX, sharers, 1);
  Value *blocks = emit_mul(builder, reduction->segments, sharers);

  Kernel *kernel = kernel_begin(host, reduction->op, "reduce", blocking.threads, blocks);
  privatise_histograms(kernel);
  Builder *device = kernel->device->builder;
  Combiner combiner = combiner_new(kernel, false);
  Sweep sweep = reduction->sweep;
  sweep.items = blocking.items;
  sweep.neutral = combiner.neutral;
  Values place = VALUES(literal_i64(device, 0), kernel_block(kernel));
  if (sweep.host_sizes.count > 1) {
    place =
        space_indices(device, space_new(kernel, VALUES(reduction->segments, sharers)), place.at[1]);
  }
  Value *length = kernel_import(kernel, reduction->length);
  Value *origin = emit_mul(device, place.at[0], length);
  Value *skipped = emit_mul(device, place.at[1], kernel_import(kernel, share));
  Value *first = emit_add(device, origin, skipped);
  Value *remaining = emit_sub(device, length, skipped);
  Value *end =
      emit_add(device, first, emit_binary(device, OP_MIN, kernel_import(kernel, share), remaining));
  Values part = NO_VALUES;
  if (commutes) {
    sweep.operator = combiner.region;
    part = reduce_in_any_order(combiner, &sweep, first, end);
  } else {
    sweep.outputs = shared_columns(kernel, reduction->neutral, sweep.items);
    part = reduce_in_order(combiner, &sweep, first, end);
  }
  join_blocks(reduction, combiner, sharers, place.at[0], part);
  kernel_launch(kernel);
}

// Each segment gets a group of 2 to 32 lanes, which between them read whole sectors.
static void reduce_by_groups(const Reduction *reduction) {
  Lowering *host = reduction->host;
  Sweep sweep = reduction->sweep;
  sweep.items = commutative_items(reduction);
  uint32_t threads = block_size(host);
  Value *busy = emit_immediate(host->builder, OP_DIV, reduction->length, (int64_t)sweep.items);
  Value *lanes_log2 =
      lanes_log2_within(host->builder, emit_immediate(host->builder, OP_MAX, busy, 2));
  Value *lanes = emit_binary(host->builder, OP_SHL, literal_i64(host->builder, 1), lanes_log2);
  Value *blocks = emit_divide_up(host->builder, emit_mul(host->builder, reduction->segments, lanes),
                                 literal_i64(host->builder, threads));
  Kernel *kernel = kernel_begin(host, reduction->op, "reduce_by_group", threads, blocks);
  privatise_histograms(kernel);
  Builder *builder = kernel->device->builder;
  Combiner combiner = combiner_new(kernel, false);
  sweep.neutral = combiner.neutral;
  sweep.operator = combiner.region;

  Value *shift = emit_immediate(builder, OP_AND, kernel_import(kernel, lanes_log2), WARP_SIZE - 1);
  Value *segment = emit_binary(builder, OP_SHR, kernel_global_thread(kernel), shift);
  Value *in_bounds =
      emit_binary(builder, OP_LT, segment, kernel_import(kernel, reduction->segments));
  Span span = {.start = emit_mul(builder, segment, kernel_import(kernel, reduction->length))};
  span.count = emit_select(builder, in_bounds, kernel_import_i32(kernel, reduction->length),
                           literal_i32(builder, 0));
  span.lanes = kernel_import_i32(kernel, lanes);
  Value *last_lane = emit_immediate(builder, OP_SUB, span.lanes, 1);
  span.lane = emit_and(builder, kernel_thread(kernel), last_lane);
  Values own = sweep_span(kernel, &sweep, span, combiner.neutral);
  Values total = combiner_reduce_lanes(combiner, own, span.lanes);
  Op *leader =
      if_begin(builder, emit_and(builder, in_bounds, emit_immediate(builder, OP_EQ, span.lane, 0)));
  partials_store(kernel, reduction->totals, segment, total);
  if_end_void(builder, leader);
  kernel_launch(kernel);
}

static void reduce_by_groups_or_blocks(const Reduction *reduction) {
  Builder *builder = reduction->host->builder;
  Op *choice =
      if_begin(builder, emit_immediate(builder, OP_LE, reduction->length, LONGEST_FOR_WARP));
  reduce_by_groups(reduction);
  if_else(builder, choice, NO_VALUES);
  reduce_long_segments(reduction);
  body_end(builder, NO_VALUES);
}

static void reduce_short_or_long(const Reduction *reduction) {
  Builder *builder = reduction->host->builder;
  size_t tile_size = reduction->blocking.threads * reduction->blocking.items;
  int64_t longest_packed = (int64_t)(tile_size - WARP_SIZE) / 2;
  if (longest_packed == 0) {
    reduce_long_segments(reduction);
    return;
  }
  Op *choice = if_begin(builder, emit_immediate(builder, OP_LE, reduction->length, longest_packed));
  reduce_short_segments(reduction);
  if_else(builder, choice, NO_VALUES);
  reduce_long_segments(reduction);
  body_end(builder, NO_VALUES);
}

// The streams that move with the segments, if they outnumber those that move along them.
static Streams streams_across(const Reduction *reduction) {
  Arena *arena = reduction->host->arena;
  size_t rank = reduction->sweep.host_sizes.count;
  Accesses accesses = analyse_accesses(arena, reduction->sweep.body, rank);
  Streams across = {0};
  for (size_t i = 0; i < accesses.across.count; i++) {
    if (accesses.across.at[i].axis == rank - 2) {
      VECTOR_PUSH(arena, &across, accesses.across.at[i]);
    }
  }
  return across.count > accesses.along.count ? across : (Streams){0};
}

static void reduce_by_shape(const Reduction *reduction) {
  Builder *builder = reduction->host->builder;
  Streams across = streams_across(reduction);
  if (reduction->sweep.host_sizes.count == 1) {
    reduce_long_segments(reduction);
  } else if (needs_scratch(reduction->op)) {
    reduce_short_or_long(reduction);
  } else if (across.count > 0) {
    reduce_columns(reduction, across);
  } else {
    Op *choice = if_begin(builder, rows_are_short(reduction->host, reduction->op));
    reduce_short_rows(reduction->host, reduction->op, reduction->totals);
    if_else(builder, choice, NO_VALUES);
    if (op_has_flag(reduction->op, FLAG_COMMUTATIVE)) {
      reduce_by_groups_or_blocks(reduction);
    } else {
      reduce_short_or_long(reduction);
    }
    body_end(builder, NO_VALUES);
  }
}

static bool is_cell_of_total(const Op *op, const Op *segreduce) {
  return op && op->code == OP_ARRAY && op->operands.count == 1 &&
         op->operands.at[0]->op == segreduce;
}

// A read that nothing uses is removed later, so a total that only becomes a cell costs no wait.
static void hand_over_totals(Lowering *host, const Op *segreduce) {
  Map taken = {.arena = host->arena};
  for (const Op *op = segreduce->next;
       is_cell_of_total(op, segreduce) && set_add(&taken, op->operands.at[0]); op = op->next) {
    Array cell = lowered_array(host, op->operands.at[0]);
    Value *one = literal_i64(host->builder, 1);
    cell.sizes = cell.strides = values_copy(host->arena, VALUES(one));
    retain_array(host, cell);
    bind_array(host, op->results.at[0], cell);
  }
  for (size_t i = 0; i < reduction_count(segreduce); i++) {
    Array total = lowered_array(host, segreduce->results.at[i]);
    Value *scalar = emit_typed(host->builder, OP_READ, VALUES(total.address), total.scalar);
    rewrite_bind(&host->rewriter, segreduce->results.at[i], scalar);
    release_array(host, total);
  }
}

void lower_segreduce(Lowering *host, Op *segreduce) {
  Values sizes = lowered_all(host, op_inputs(segreduce));
  Reduction reduction = {.host = host,
                         .op = segreduce,
                         .neutral = op_group(segreduce, LABEL_INIT),
                         .length = sizes.at[sizes.count - 1]};
  reduction.segments = emit_product(host->builder, values_slice(sizes, 0, sizes.count - 1));
  reduction.sweep = (Sweep){.body = segreduce->regions.at[0],
                            .host_sizes = sizes,
                            .results = values_drop(segreduce->results, reduction.neutral.count)};
  reduction.blocking =
      choose_blocking(host, reduction.neutral, reduction.neutral, element_weight(segreduce));
  allocate_results(host, segreduce->results);
  for (size_t i = 0; i < reduction.neutral.count; i++) {
    VECTOR_PUSH(host->arena, &reduction.totals,
                lowered_array(host, segreduce->results.at[i]).address);
  }
  reduce_by_shape(&reduction);

  if (sizes.count == 1) {
    hand_over_totals(host, segreduce);
  }
}
