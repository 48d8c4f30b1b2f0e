// Reduces short segments. As many as fit are swept into one tile of shared memory, and each is then
// reduced from there by a group of 1 to 32 lanes.
#include "passes/lower/reduce.h"

// How short segments are packed; host values, i32 but for the first.
typedef struct {
  Value *segments_per_tile;
  Value *lanes_log2; // For each segment.
  Value *run;        // Elements for each lane.
} Packing;

static Packing choose_packing(const Reduction *reduction) {
  Builder *builder = reduction->host->builder;
  Blocking blocking = reduction->blocking;
  Value *length = emit_immediate(builder, OP_MAX, reduction->length, 1);
  Value *tile_size = literal_i64(builder, (int64_t)(blocking.threads * blocking.items));
  // A tile of whole segments starts on a multiple of 32 only if they fill it.
  Value *fills = emit_immediate(builder, OP_EQ, emit_binary(builder, OP_REM, tile_size, length), 0);
  Value *room =
      emit_select(builder, fills, tile_size, emit_immediate(builder, OP_SUB, tile_size, WARP_SIZE));
  Packing packing = {.segments_per_tile = emit_binary(builder, OP_DIV, room, length)};
  Value *spare = emit_binary(builder, OP_DIV, literal_i64(builder, blocking.threads),
                             packing.segments_per_tile);
  Value *lanes_log2 = lanes_log2_within(builder, spare);
  Value *lanes = power_of_two(builder, lanes_log2);
  // An odd run puts a group's lanes in different banks.
  Value *run = emit_immediate(builder, OP_OR, emit_divide_up(builder, length, lanes), 1);
  packing.lanes_log2 = emit_cast(builder, lanes_log2, SCALAR_I32);
  packing.run = emit_cast(builder, run, SCALAR_I32);
  return packing;
}

// Reduces `count` elements of the tile from `slot`. When the operator allows, each thread starts at
// another place in its run, since runs of even length would otherwise collide in the same banks.
static Values reduce_run(Combiner combiner, Columns columns, Value *slot, Value *count) {
  Kernel *kernel = combiner.kernel;
  Builder *builder = kernel->device->builder;
  Value *turn = literal_i32(builder, 0);
  if (op_has_flag(kernel->op, FLAG_COMMUTATIVE)) {
    Value *lowest_bit = emit_and(builder, count, emit_unary(builder, OP_NEG, count));
    turn = emit_and(builder, kernel_thread(kernel), emit_immediate(builder, OP_SUB, lowest_bit, 1));
  }
  for_begin(builder, count, combiner.neutral);
  const Region *loop = builder->region;
  slot = emit_add(builder, slot, emit_binary(builder, OP_XOR, loop->parameters.at[0], turn));
  Values element = load_tuple(kernel, columns, slot);
  return body_end(builder, combiner_apply(combiner, loop_carried(loop), element));
}

// The tile holds `count` segments from `first_segment`, starting at `skipped`.
static void reduce_packed(const Reduction *reduction, Combiner combiner, Columns columns,
                          Packing packing, Value *first_segment, Value *count, Value *skipped) {
  Kernel *kernel = combiner.kernel;
  Builder *builder = kernel->device->builder;
  Value *lanes_log2 = kernel_import(kernel, packing.lanes_log2);
  Value *lanes = power_of_two(builder, lanes_log2);
  Value *threads = literal_i32(builder, kernel->function->threads);
  Value *run = kernel_import(kernel, packing.run);
  Value *length = emit_cast(builder, kernel_import(kernel, reduction->length), SCALAR_I32);
  Value *thread = kernel_thread(kernel);
  Value *lane = emit_and(builder, thread, emit_immediate(builder, OP_SUB, lanes, 1));
  Value *start = emit_mul(builder, lane, run);
  Value *own_count = emit_binary(builder, OP_MIN, run, emit_sub(builder, length, start));

  for_begin(builder, emit_divide_up(builder, emit_mul(builder, count, lanes), threads), NO_VALUES);
  Value *round = emit_mul(builder, builder->region->parameters.at[0], threads);
  Value *segment = emit_binary(builder, OP_SHR, emit_add(builder, round, thread), lanes_log2);
  Value *in_bounds = emit_binary(builder, OP_LT, segment, count);
  Value *slot = emit_add(builder, emit_mul(builder, segment, length), start);
  slot = emit_add(builder, slot, skipped);
  Values own = reduce_run(combiner, columns, slot,
                          emit_select(builder, in_bounds, own_count, literal_i32(builder, 0)));
  Values total = combiner_reduce_lanes(combiner, own, lanes);
  Op *leader =
      if_begin(builder, emit_and(builder, in_bounds, emit_immediate(builder, OP_EQ, lane, 0)));
  Value *position = emit_add(builder, first_segment, emit_cast(builder, segment, SCALAR_I64));
  partials_store(kernel, reduction->totals, position, total);
  if_end_void(builder, leader);
  body_end(builder, NO_VALUES);
}

void reduce_short_segments(const Reduction *reduction) {
  Lowering *host = reduction->host;
  Blocking blocking = reduction->blocking;
  Packing packing = choose_packing(reduction);
  Value *blocks = emit_divide_up(host->builder, reduction->segments, packing.segments_per_tile);
  Kernel *kernel = kernel_begin(host, reduction->op, "reduce_short", blocking.threads, blocks);
  privatise_histograms(kernel);
  Builder *builder = kernel->device->builder;
  Combiner combiner = combiner_new(kernel, false);
  Sweep sweep = reduction->sweep;
  sweep.items = blocking.items;
  sweep.neutral = combiner.neutral;
  sweep.outputs = shared_columns(kernel, reduction->neutral, sweep.items);

  Value *length = kernel_import(kernel, reduction->length);
  Value *capacity = kernel_import(kernel, packing.segments_per_tile);
  Value *first_segment = emit_mul(builder, kernel_block(kernel), capacity);
  Value *remaining = emit_sub(builder, kernel_import(kernel, reduction->segments), first_segment);
  Value *count = emit_binary(builder, OP_MIN, capacity, remaining);
  Value *first = emit_mul(builder, first_segment, length);
  Value *end = emit_add(builder, first, emit_mul(builder, count, length));
  Tile tile =
      tile_within(builder, literal_i64(builder, 0), blocking.threads * blocking.items, first, end);
  sweep_tile(kernel, &sweep, tile, NO_VALUES);
  emit(builder, OP_BARRIER, NO_VALUES);
  reduce_packed(reduction, combiner, sweep.outputs, packing, first_segment,
                emit_cast(builder, count, SCALAR_I32),
                tile.skipped ? tile.skipped : literal_i32(builder, 0));
  kernel_launch(kernel);
}
