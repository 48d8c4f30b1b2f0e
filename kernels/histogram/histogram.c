// A map that contributes to histograms. If their bins fit in shared memory, and that is cheaper
// (see atomics.c), each block keeps private copies there:
//
//   extern __shared__ T private[BINS][copies] = neutral;
//   __syncthreads();
//   for (stretch = the warp's first; stretch < n; stretch += those of all warps) {
//     if (the body is heavy || the first 32 keys have so many repeats that they are dear) {
//       for (i in stretch) body(i), with contributions to one bin aggregated first;
//     } else {
//       for (i in stretch) body(i), which does atomicAdd(&private[key][lane % copies], x);
//     }
//   }
//   __syncthreads();
//   for (bin = threadIdx.x; bin < BINS; bin += blockDim.x)
//     atomicAdd(&bins[bin], private[bin][0] + ... + private[bin][copies - 1]);
//
// Bins that do not fit may be cut into *slabs* that do. The blocks of each slab go through all the
// elements, and drop the contributions to other slabs.
//
// Otherwise the kernel is just the loop, and contributions go straight to global memory.
//
// If the leading axes of the map are those of the bins, and the segments that they make are long,
// each block stays within one segment and copies only the bins of that one.
#include "kernels/histogram/histogram.h"

#include "ir/walk.h"
#include "kernels/common/collectives.h"
#include "kernels/common/private_bins.h"
#include "kernels/histogram/atomics.h"

enum {
  // For a light body. Few, large blocks leave the fewest copies to merge.
  LARGE_BLOCK_SIZE = 1024,
  // Each copy must be cleared and merged, so the elements can *afford* one for every few
  // contributions to each bin. The device is filled only if that leaves each block this many
  // copies, and is otherwise half filled.
  MIN_COPIES_TO_FILL = 8,
  // A warp aggregates if this many keys of its sample repeat another. Fewer may be chance.
  SEVERAL_REPEATS = 4,
  // With this many copies, equal keys collide too seldom for that, unless all in a copy are equal.
  MIN_SPARING_COPIES = 8,
  NEVER_AGGREGATES = WARP_SIZE,
  // Copies that spare the aggregating are worth this many times as much as others.
  WORTH_OF_SPARING = 4,
  MAX_BYTES_IN_COPIES = 32 * 1024,
  // How many elements a lane takes on the strength of one sample.
  MAX_PER_SAMPLE = 128,
  // The most elements that a lane has in flight while it aggregates.
  MAX_AGGREGATED_ITEMS = 8,
  // When it does not aggregate, a lane takes twice the items of a plain map, if those are this few.
  MAX_DOUBLED_ITEMS = 8,
  // A shorter segment would leave most of a block idle.
  MIN_SEGMENT_LENGTH = 4 * LARGE_BLOCK_SIZE,
};

typedef struct {
  Op *op;
  Sweep sweep;
  Values handles; // The accumulators that it contributes to.
  bool is_light;  // Its body is short enough to unroll.
} HistogramMap;

// The flat positions that some blocks divide among themselves.
typedef struct {
  Value *start; // Null for 0.
  Host length;
  Host blocks;
  Value *thread; // This one's number among those of the blocks, as an i64.
} HistogramRange;

// Runs the body on the stretch's first 32 elements as a *probe*, in which keys are compared and no
// contribution is made. Gives the whole warp whether at least so many keys were repeats.
static Value *sample_has_equal_keys(Kernel *k, const HistogramMap *map, Stretch stretch,
                                    Host repeats) {
  Sweep sample = {map->sweep.body, map->sweep.sizes, .items = 1};
  stretch.count = min(k, stretch.count, WARP_SIZE);
  probe_begin(k, map->handles);
  sweep_stretch(k, &sample, stretch, NO_VALUES);
  return any_lane(k, ge(k, probe_end(k, map->handles), i32(k, repeats)), stretch.lanes);
}

static void sweep_aggregating(Kernel *k, const HistogramMap *map, Stretch stretch) {
  Sweep sweep = map->sweep;
  sweep.items = sweep.items < MAX_AGGREGATED_ITEMS ? sweep.items : MAX_AGGREGATED_ITEMS;
  aggregation_begin(k, map->handles);
  sweep_stretch(k, &sweep, stretch, NO_VALUES);
  aggregation_end(k, map->handles);
}

// Aggregates only if a sample shows the need. The two arms give an element to different lanes, so
// the whole warp must take the same one.
static void sweep_by_sample(Kernel *k, const HistogramMap *map, Stretch stretch, Host repeats) {
  Value *has_equal_keys = boolean(k, false);
  IF (k, lt(k->host, repeats, NEVER_AGGREGATES), VAR(has_equal_keys)) {
    has_equal_keys = sample_has_equal_keys(k, map, stretch, repeats);
  }
  IF (k, has_equal_keys) {
    sweep_aggregating(k, map, stretch);
  } else {
    Sweep sweep = map->sweep;
    sweep.items *= sweep.items <= MAX_DOUBLED_ITEMS ? 2 : 1;
    sweep_stretch(k, &sweep, stretch, NO_VALUES);
  }
}

// The warps take equal stretches in turn, each a whole number of vectors for every lane. `repeats`
// is how many a sample must have for its warp to aggregate.
static void sweep_range(Kernel *k, const HistogramMap *map, HistogramRange range, Host repeats) {
  HostCode *host = k->host;
  size_t items = map->sweep.items;
  Host threads = mul(host, range.blocks, k->threads);
  Host rounds = divide_up(host, range.length, max(host, mul(host, threads, items), 1));
  Host per_lane = min(host, mul(host, rounds, items), MAX_PER_SAMPLE);
  Host per_warp = mul(host, per_lane, WARP_SIZE);
  Value *first = mul(k, shr(k, range.thread, LOG_WARP_SIZE), per_warp);
  FOR (k, offset, first, range.length, mul(host, threads, per_lane)) {
    Stretch stretch = {.start = range.start ? add(k, range.start, offset) : offset,
                       .count = i32(k, min(k, per_warp, sub(k, range.length, offset))),
                       .lane = lane_id(k),
                       .lanes = i32(k, WARP_SIZE),
                       .starts_aligned = !range.start};
    // Beside a heavy body, aggregating costs little and a sample would cost much.
    if (map->is_light) {
      sweep_by_sample(k, map, stretch, repeats);
    } else {
      sweep_aggregating(k, map, stretch);
    }
  }
}

static HistogramRange whole_space(Kernel *k, const HistogramMap *map) {
  return (HistogramRange){NULL, product(k->host, map->sweep.sizes), k->blocks, global_thread_id(k)};
}

// The range of a block that stays within a segment, with `sharers` blocks for each. Sets `indices`
// to those of the segment on the first `axes` axes.
static HistogramRange own_segment(Kernel *k, const HistogramMap *map, size_t axes, Host sharers,
                                  Values *indices) {
  Hosts leading = hosts_slice(map->sweep.sizes, 0, axes);
  Host segments = product(k->host, leading);
  Host length = product(k->host, hosts_drop(map->sweep.sizes, axes));
  Values at = indices_at(k, HOSTS(segments, sharers), block_id(k));
  *indices = indices_at(k, leading, at.at[0]);
  return (HistogramRange){mul(k, at.at[0], length), length, sharers,
                          add(k, mul(k, at.at[1], k->threads), widen(k, thread_id(k)))};
}

// How many blocks of this size it takes for each thread to have `items` elements.
static Host blocks_for(HostCode *host, const HistogramMap *map, uint32_t threads, size_t items) {
  return divide_up(host, product(host, map->sweep.sizes), threads * items);
}

static void launch_global(HostCode *host, const HistogramMap *map) {
  uint32_t threads = block_size(host);
  Host blocks = blocks_for(host, map, threads, map->sweep.items);
  // Once the device is full, lanes take more elements, so that each sample serves more of them.
  if (map->is_light) {
    Host fewest = blocks_for(host, map, threads, MAX_PER_SAMPLE);
    blocks =
        min(host, blocks, max(host, fewest, resident_blocks(host, threads, "histogram.blocks")));
  }
  KERNEL (k, host, map->op, "histogram_global", threads, blocks) {
    sweep_range(k, map, whole_space(k, map), i64(host, SEVERAL_REPEATS));
  }
}

static uint32_t private_block_size(HostCode *host, const HistogramMap *map) {
  return map->is_light && !host->settings->block_size ? LARGE_BLOCK_SIZE : block_size(host);
}

// Each block needs some elements. Multiprocessors clear and merge their copies side by side, so
// only blocks that share one need to be `affordable`.
static Host choose_private_blocks(HostCode *host, const HistogramMap *map, uint32_t threads,
                                  Host affordable) {
  Host resident = resident_blocks(host, threads, "histogram.blocks");
  Host has_few_copies = lt(host, divide(host, affordable, MIN_COPIES_TO_FILL), resident);
  Host blocks = choose(host, has_few_copies, divide_up(host, resident, 2), resident);
  blocks = min(host, blocks, max(host, affordable, multiprocessors(host)));
  return min(host, blocks, blocks_for(host, map, threads, map->sweep.items));
}

static bool has_atomics(const HistogramMap *map) {
  for (size_t i = 0; i < map->handles.count; i++) {
    if (!accumulator_has_atomics(map->handles.at[i]->op)) {
      return false;
    }
  }
  return true;
}

// Shared memory has them only for 32-bit integers. Even a whole warp's equal keys then take their
// turns in less time than aggregating would.
static bool has_shared_atomics(const HistogramMap *map) {
  for (size_t i = 0; i < map->handles.count; i++) {
    Values neutral = op_group(map->handles.at[i]->op, LABEL_INIT);
    for (size_t j = 0; j < neutral.count; j++) {
      Scalar scalar = neutral.at[j]->type.scalar;
      if (scalar != SCALAR_I32 && scalar != SCALAR_U32) {
        return false;
      }
    }
  }
  return has_atomics(map);
}

// Only lanes that share a copy can repeat a key, so there are at most WARP_SIZE - copies repeats.
static Host repeats_to_aggregate(HostCode *host, const HistogramMap *map, Host copies) {
  if (has_shared_atomics(map)) {
    return i64(host, NEVER_AGGREGATES);
  }
  Host spared =
      choose(host, lt(host, copies, WARP_SIZE), sub(host, WARP_SIZE, copies), NEVER_AGGREGATES);
  return choose(host, lt(host, copies, MIN_SPARING_COPIES), SEVERAL_REPEATS, spared);
}

// `axes` is how many leading axes make the segments that blocks stay within, or 0.
static void launch_private(HostCode *host, const HistogramMap *map, size_t axes) {
  uint32_t threads = private_block_size(host, map);
  BinFootprint footprint = measure_histograms(host, map->handles, axes);
  Host affordable = affordable_copies(host, map->op, footprint);
  Host segments = product(host, hosts_slice(map->sweep.sizes, 0, axes));
  Host wanted = choose_private_blocks(host, map, threads, affordable);
  Host sharers = max(host, divide(host, wanted, segments), 1);
  Host blocks = mul(host, segments, sharers);
  Host fitting = divide(host, MAX_BYTES_IN_COPIES, footprint.bytes);
  Host copies = divide(host, affordable, blocks);
  if (!has_shared_atomics(map)) {
    copies = max(host, copies, min(host, mul(host, copies, WORTH_OF_SPARING), MIN_SPARING_COPIES));
  }
  copies = round_copies(host, min(host, fitting, copies));
  Host repeats = repeats_to_aggregate(host, map, copies);

  KERNEL (k, host, map->op, "histogram", threads, blocks) {
    Values segment = NO_VALUES;
    HistogramRange range =
        axes > 0 ? own_segment(k, map, axes, sharers, &segment) : whole_space(k, map);
    // From here the body contributes to the private bins, which are merged at the kernel's end.
    for (size_t i = 0; i < map->handles.count; i++) {
      Value *handle = map->handles.at[i];
      map_put(&k->lowering->accumulators, handle, begin_private_bins(k, handle, copies, segment));
    }
    sync_block(k);
    sweep_range(k, map, range, repeats);
  }
}

static Host bins_fit(HostCode *host, BinFootprint footprint) {
  return le(host, footprint.bytes, room_for_bins(host, footprint));
}

// Whether a contribution's last index is not the map's, so that neighbours go to unrelated bins.
static bool is_scattered(Op *op, void *state) {
  const HistogramMap *map = state;
  if (op->code != OP_CONTRIBUTE || !values_contain(map->handles, op->operands.at[0])) {
    return false;
  }
  Values indices = map->sweep.body->parameters;
  Values bin = op_group(op, LABEL_AT);
  return bin.count == 0 || bin.at[bin.count - 1] != indices.at[indices.count - 1];
}

static Host suits_private_bins(HostCode *host, HistogramMap *map) {
  Hosts sizes = map->sweep.sizes;
  BinFootprint footprint = measure_histograms(host, map->handles, 0);
  Host row_length =
      walk_region(map->sweep.body, is_scattered, map) ? i64(host, 1) : sizes.at[sizes.count - 1];
  Contributions contributions = {product(host, sizes), footprint, row_length, has_atomics(map)};
  Host blocks = choose_private_blocks(host, map, private_block_size(host, map),
                                      affordable_copies(host, map->op, footprint));
  return both(host, bins_fit(host, footprint), prefers_private_bins(host, contributions, blocks));
}

// Whether a copy of a segment's bins fits, and the elements pay for one in each segment.
static Host suits_segments(HostCode *host, const HistogramMap *map, size_t axes) {
  if (axes == 0) {
    return boolean(host, false);
  }
  Host length = product(host, hosts_drop(map->sweep.sizes, axes));
  BinFootprint footprint = measure_histograms(host, map->handles, axes);
  Host segments = max(host, product(host, hosts_slice(map->sweep.sizes, 0, axes)), 1);
  Host pays = ge(host, affordable_copies(host, map->op, footprint), segments);
  return both(host, ge(host, length, MIN_SEGMENT_LENGTH),
              both(host, pays, bins_fit(host, footprint)));
}

// Slabs.

static bool is_other_effect(Op *op, void *handle) {
  return op->code == OP_PUT || (op->code == OP_CONTRIBUTE && op->operands.at[0] != handle);
}

// The body runs once for each slab, so it must do little, and nothing but contribute.
static bool allows_slabs(const HistogramMap *map) {
  Value *handle = map->handles.at[0];
  return map->is_light && map->op->results.count == 0 && has_shared_atomics(map) &&
         value_rank(handle->op->operands.at[0]) == 1 &&
         !walk_region(map->sweep.body, is_other_effect, handle);
}

static void launch_slabs(HostCode *host, const HistogramMap *map, Host slabs, Host length,
                         Host sharers) {
  KERNEL (k, host, map->op, "histogram_slabs", private_block_size(host, map),
          mul(host, slabs, sharers)) {
    Values at = indices_at(k, HOSTS(sharers, slabs), block_id(k));
    Value *handle = map->handles.at[0];
    map_put(&k->lowering->accumulators, handle,
            begin_private_slab(k, handle, mul(k, at.at[1], length), length));
    sync_block(k);
    HistogramRange range = {NULL, product(host, map->sweep.sizes), sharers,
                            add(k, mul(k, at.at[0], k->threads), widen(k, thread_id(k)))};
    sweep_range(k, map, range, i64(host, NEVER_AGGREGATES));
  }
}

static void launch_slabs_or_global(HostCode *host, const HistogramMap *map) {
  BinFootprint footprint = measure_histograms(host, map->handles, 0);
  // Each value's copy is rounded up to a vector.
  size_t values = op_inputs(map->handles.at[0]->op).count;
  Host room = sub(host, room_for_bins(host, footprint), 2 * values * VECTOR_BYTES);
  Host slabs = divide_up(host, footprint.bytes, room);
  Host length = divide_up(host, footprint.bins, slabs);
  Host sharers = max(host, divide(host, multiprocessors(host), slabs), 1);
  Host is_cheaper = prefers_slabs(host, sharers, slabs, product(host, map->sweep.sizes), length);
  IF (host, both(host, gt(host, slabs, 1), is_cheaper)) {
    launch_slabs(host, map, slabs, length, sharers);
  } else {
    launch_global(host, map);
  }
}

// The choice.

typedef struct {
  const HistogramMap *map;
  size_t axes; // How many of the map's indices every contribution so far begins with.
} SegmentAxesSearch;

// A segment leaves out at least the last axis of the map, and that of the bins.
static bool narrow_segment_axes(Op *op, void *state) {
  SegmentAxesSearch *search = state;
  if (op->code == OP_CONTRIBUTE && values_contain(search->map->handles, op->operands.at[0])) {
    Values indices = search->map->sweep.body->parameters;
    Values bin = op_group(op, LABEL_AT);
    size_t common = 0;
    while (common < search->axes && common + 1 < bin.count &&
           bin.at[common] == indices.at[common]) {
      common++;
    }
    search->axes = common;
  }
  return false;
}

void lower_histograms(HostCode *host, Op *segmap, Sweep sweep, Values handles) {
  HistogramMap map = {segmap, sweep, handles, .is_light = sweep.items > 1};
  SegmentAxesSearch search = {&map, sweep.body->parameters.count - 1};
  walk_region(sweep.body, narrow_segment_axes, &search);
  IF (host, suits_segments(host, &map, search.axes)) {
    launch_private(host, &map, search.axes);
  } else IF (host, suits_private_bins(host, &map)) {
    launch_private(host, &map, 0);
  } else if (allows_slabs(&map)) {
    launch_slabs_or_global(host, &map);
  } else {
    launch_global(host, &map);
  }
}
