// Lowers a segmap that contributes to histograms. If their bins fit in shared memory and get enough
// contributions to repay it, each block keeps private copies there. Otherwise contributions go
// straight to global memory. Where equal keys could collide, each warp samples its keys, and merges
// equal ones if it finds some.
//
// If the leading axes of the map are those of the bins, and its segments are long, each block stays
// within one segment and keeps only the bins of that one.
#include "passes/lower/map.h"

#include "ir/walk.h"
#include "passes/lower/bins.h"
#include "passes/lower/combine.h"

enum {
  // Few, large blocks leave the least to merge.
  LIGHT_BLOCK_SIZE = 1024,
  // A multiprocessor gets a second block only if each can make this many times as many.
  SECOND_BLOCK_MARGIN = 8,
  SPREADING_COPIES = 8,
  MAX_DOUBLED_ITEMS = 8,
  // How many elements a lane takes on the strength of one sample.
  MAX_PER_SAMPLE = 128,
  MAX_MERGING_ITEMS = 8,
  // A shorter segment would leave most of a block idle.
  SHORTEST_OWN_SEGMENT = 4 * LIGHT_BLOCK_SIZE,
  MAX_BYTES_IN_COPIES = 32 * 1024,
};

static bool is_light(const Sweep *sweep) {
  return sweep->items > 1;
}

// Runs the body on the lane's first element, with no effect.
static Value *sample_has_equal_keys(Kernel *kernel, Sweep sweep, Span span, Values handles) {
  Builder *builder = kernel->device->builder;
  sweep.results = NO_VALUES;
  sweep.items = 1;
  span.count = emit_immediate(builder, OP_MIN, span.count, WARP_SIZE);
  probe_begin(kernel, handles);
  sweep_span(kernel, &sweep, span, NO_VALUES);
  Value *found = probe_end(kernel, handles);
  // The ways differ in which lane takes which element, so the whole warp must go one of them.
  return emit_any_lane(builder, found, span.lanes);
}

static void sweep_merging(Kernel *kernel, Sweep sweep, Span span, Values handles) {
  streaks_begin(kernel, handles);
  sweep_span(kernel, &sweep, span, NO_VALUES);
  streaks_end(kernel, handles);
}

// For a heavy body, merging costs little and a sample would cost much.
static void sweep_by_sample(Kernel *kernel, Sweep sweep, Span span, Values handles,
                            Value *may_collide) {
  Builder *builder = kernel->device->builder;
  if (!is_light(&sweep)) {
    sweep_merging(kernel, sweep, span, handles);
    return;
  }
  Op *samples = if_begin(builder, may_collide);
  if_else(builder, samples, VALUES(sample_has_equal_keys(kernel, sweep, span, handles)));
  Op *merges = if_begin(builder, body_end(builder, VALUES(literal_bool(builder, false))).at[0]);
  Sweep shorter = sweep;
  shorter.items = sweep.items < MAX_MERGING_ITEMS ? sweep.items : MAX_MERGING_ITEMS;
  sweep_merging(kernel, shorter, span, handles);
  if_else(builder, merges, NO_VALUES);
  sweep.items *= sweep.items <= MAX_DOUBLED_ITEMS ? 2 : 1;
  sweep_span(kernel, &sweep, span, NO_VALUES);
  body_end(builder, NO_VALUES);
}

// The flat positions that some blocks share.
typedef struct {
  Value *host_length;
  Value *host_blocks;
  Value *start;  // Null for 0.
  Value *thread; // Its number among those of these blocks, as an i64.
} Stretch;

static Stretch whole_space(Kernel *kernel, const Sweep *sweep) {
  Value *total = emit_product(kernel->host->builder, sweep->host_sizes);
  return (Stretch){total, kernel->blocks, NULL, kernel_global_thread(kernel)};
}

// The warps take equal spans in turn, each a whole number of vectors for every lane.
static void sweep_all_spans(Kernel *kernel, Sweep sweep, Stretch stretch, Values handles,
                            Value *may_collide) {
  Builder *host = kernel->host->builder;
  Builder *builder = kernel->device->builder;
  Value *threads = emit_immediate(host, OP_MUL, stretch.host_blocks, kernel->function->threads);
  Value *step = emit_immediate(host, OP_MUL, threads, (int64_t)sweep.items);
  Value *per_lane =
      emit_divide_up(host, stretch.host_length, emit_immediate(host, OP_MAX, step, 1));
  per_lane = emit_immediate(host, OP_MUL, per_lane, (int64_t)sweep.items);
  per_lane = emit_immediate(host, OP_MIN, per_lane, MAX_PER_SAMPLE);
  Value *length = kernel_import(kernel, emit_immediate(host, OP_MUL, per_lane, WARP_SIZE));
  Value *stride = kernel_import(kernel, emit_mul(host, threads, per_lane));

  Value *warp = emit_immediate(builder, OP_SHR, stretch.thread, LOG_WARP_SIZE);
  Value *end = kernel_import(kernel, stretch.host_length);
  Range range = range_begin(builder, emit_mul(builder, warp, length), end, stride, NO_VALUES);
  Span span = {.lanes = literal_i32(builder, WARP_SIZE), .is_aligned = !stretch.start};
  span.start = stretch.start ? emit_add(builder, stretch.start, range.counter) : range.counter;
  Value *count = emit_binary(builder, OP_MIN, length, emit_sub(builder, end, range.counter));
  span.count = emit_cast(builder, count, SCALAR_I32);
  span.lane = emit_immediate(builder, OP_AND, kernel_thread(kernel), WARP_SIZE - 1);
  sweep_by_sample(kernel, sweep, span, handles, may_collide);
  range_end(builder, &range, NO_VALUES);
}

static Value *blocks_for(Lowering *host, const Sweep *sweep, size_t elements_per_block) {
  Value *total = emit_product(host->builder, sweep->host_sizes);
  return emit_divide_up(host->builder, total,
                        literal_i64(host->builder, (int64_t)elements_per_block));
}

static void lower_globally(Lowering *host, Op *segmap, Sweep sweep, Values handles) {
  Builder *builder = host->builder;
  uint32_t threads = block_size(host);
  Value *blocks = blocks_for(host, &sweep, threads * sweep.items);
  if (is_light(&sweep)) {
    Value *paying = blocks_for(host, &sweep, (size_t)threads * MAX_PER_SAMPLE);
    Value *resident = resident_blocks(host, threads, "histogram.blocks");
    blocks = emit_binary(builder, OP_MIN, blocks, emit_binary(builder, OP_MAX, paying, resident));
  }
  Kernel *kernel = kernel_begin(host, segmap, "histogram_global", threads, blocks);
  sweep_all_spans(kernel, sweep, whole_space(kernel, &sweep), handles, literal_bool(builder, true));
  kernel_launch(kernel);
}

static Value *choose_blocks(Lowering *host, const Sweep *sweep, uint32_t threads,
                            Value *affordable) {
  Builder *builder = host->builder;
  Value *resident = resident_blocks(host, threads, "histogram.blocks");
  Value *blocks = emit_immediate(builder, OP_DIV, affordable, SECOND_BLOCK_MARGIN);
  Value *half = emit_divide_up(builder, resident, literal_i64(builder, 2));
  blocks = emit_select(builder, emit_binary(builder, OP_LT, blocks, resident), half, resident);
  blocks = emit_binary(builder, OP_MIN, blocks, affordable);
  return emit_binary(builder, OP_MIN, blocks, blocks_for(host, sweep, threads * sweep->items));
}

// Sets `indices` to those of the block's segment.
static Stretch own_segment(Kernel *kernel, const Sweep *sweep, size_t axes, Value *sharers,
                           Values *indices) {
  Builder *builder = kernel->device->builder;
  Values sizes = values_slice(sweep->host_sizes, 0, axes);
  Value *segments = emit_product(kernel->host->builder, sizes);
  Value *length = emit_product(kernel->host->builder, values_drop(sweep->host_sizes, axes));
  Space grid = space_new(kernel, VALUES(segments, sharers));
  Values place = space_indices(builder, grid, kernel_block(kernel));
  *indices = space_indices(builder, space_new(kernel, sizes), place.at[0]);
  Value *start = emit_mul(builder, place.at[0], kernel_import(kernel, length));
  Value *first = emit_immediate(builder, OP_MUL, place.at[1], kernel->function->threads);
  Value *thread = emit_add(builder, first, emit_widened(builder, kernel_thread(kernel)));
  return (Stretch){length, sharers, start, thread};
}

// `axes` is how many leading axes make a segment that blocks stay within, or 0.
static void lower_privately(Lowering *host, Op *segmap, Sweep sweep, Values handles, size_t axes) {
  Builder *builder = host->builder;
  uint32_t threads =
      is_light(&sweep) && !host->pass->settings->block_size ? LIGHT_BLOCK_SIZE : block_size(host);
  Footprint footprint = measure_histograms(host, handles, axes);
  Value *affordable = affordable_copies(host, segmap, footprint);
  Value *segments = emit_product(builder, values_slice(sweep.host_sizes, 0, axes));
  Value *sharers = choose_blocks(host, &sweep, threads, affordable);
  sharers = emit_immediate(builder, OP_MAX, emit_binary(builder, OP_DIV, sharers, segments), 1);
  Value *blocks = emit_mul(builder, segments, sharers);
  Value *fitting =
      emit_binary(builder, OP_DIV, literal_i64(builder, MAX_BYTES_IN_COPIES), footprint.bytes);
  Value *copies =
      emit_binary(builder, OP_MIN, fitting, emit_binary(builder, OP_DIV, affordable, blocks));
  copies = round_copies(builder, copies);

  Kernel *kernel = kernel_begin(host, segmap, "histogram", threads, blocks);
  kernel->shared_bytes = literal_i64(builder, 0);
  Values segment = NO_VALUES;
  Stretch stretch =
      axes > 0 ? own_segment(kernel, &sweep, axes, sharers, &segment) : whole_space(kernel, &sweep);
  for (size_t i = 0; i < handles.count; i++) {
    map_put(&kernel->device->accumulators, handles.at[i],
            begin_private_bins(kernel, handles.at[i], copies, segment));
  }
  emit(kernel->device->builder, OP_BARRIER, NO_VALUES);
  Value *may_collide = emit_immediate(builder, OP_LT, copies, SPREADING_COPIES);
  sweep_all_spans(kernel, sweep, stretch, handles, kernel_import(kernel, may_collide));
  kernel_launch(kernel);
}

// Whether a copy fits, and the elements pay for one in each segment.
static Value *suits_copies(Lowering *host, const Op *segmap, Values handles, size_t axes) {
  Builder *builder = host->builder;
  Footprint footprint = measure_histograms(host, handles, axes);
  Values sizes = lowered_all(host, op_inputs(segmap));
  Value *segments = emit_product(builder, values_slice(sizes, 0, axes));
  Value *least = emit_immediate(builder, OP_MAX, segments, 1);
  Value *pays = emit_binary(builder, OP_GE, affordable_copies(host, segmap, footprint), least);
  Value *room = room_for_bins(builder, footprint);
  return emit_and(builder, pays, emit_binary(builder, OP_LE, footprint.bytes, room));
}

static void lower_as_one_segment(Lowering *host, Op *segmap, Sweep sweep, Values handles) {
  Op *choice = if_begin(host->builder, suits_copies(host, segmap, handles, 0));
  lower_privately(host, segmap, sweep, handles, 0);
  if_else(host->builder, choice, NO_VALUES);
  lower_globally(host, segmap, sweep, handles);
  body_end(host->builder, NO_VALUES);
}

typedef struct {
  Values handles;
  Values indices; // The leading ones of the map that every contribution so far begins with.
} Segmenting;

static bool note_contribution(Op *op, void *state) {
  Segmenting *search = state;
  if (op->code == OP_CONTRIBUTE && values_contain(search->handles, op->operands.at[0])) {
    Values at = op_group(op, LABEL_AT);
    size_t common = 0;
    while (common < search->indices.count && common + 1 < at.count &&
           at.at[common] == search->indices.at[common]) {
      common++;
    }
    search->indices.count = common;
  }
  return false;
}

void lower_histograms(Lowering *host, Op *segmap, Sweep sweep, Values handles) {
  Builder *builder = host->builder;
  Values indices = sweep.body->parameters;
  Segmenting search = {handles, values_slice(indices, 0, indices.count - 1)};
  walk_region(sweep.body, note_contribution, &search);
  size_t axes = search.indices.count;
  if (axes == 0) {
    lower_as_one_segment(host, segmap, sweep, handles);
    return;
  }
  Value *length = emit_product(builder, values_drop(sweep.host_sizes, axes));
  Value *is_long = emit_immediate(builder, OP_GE, length, SHORTEST_OWN_SEGMENT);
  Op *choice =
      if_begin(builder, emit_and(builder, is_long, suits_copies(host, segmap, handles, axes)));
  lower_privately(host, segmap, sweep, handles, axes);
  if_else(builder, choice, NO_VALUES);
  lower_as_one_segment(host, segmap, sweep, handles);
  body_end(builder, NO_VALUES);
}
