// What private bins add to a kernel:
//
//   __shared__ T mine[BINS][COPIES];
//   for (i = thread; i < BINS * COPIES; i += THREADS) mine[i] = neutral;
//   __syncthreads();
//   ... the kernel, in which a contribution goes to mine[key][thread % COPIES] ...
//   __syncthreads();
//   for (bin = thread; bin < BINS; bin += THREADS) {
//     T total = mine[bin][0] op ... op mine[bin][COPIES - 1];
//     if (total != neutral) contribute(&real[bin], total);
//   }
#include "kernels/common/private_bins.h"

#include "ir/walk.h"

enum {
  // A block makes at least this many contributions for each bin of each of its copies.
  CONTRIBUTIONS_PER_BIN = 4,
  // Beside another algorithm's shared memory, more would leave too few blocks resident.
  MAX_BYTES_BESIDE = 16 * 1024,
  MAX_STATIC_BYTES = 48 * 1024,
  LOCK_COUNT = 1024,
  LOCK_BYTES = LOCK_COUNT * sizeof(uint32_t),
};

// A block's copies of one histogram.
typedef struct {
  Values segment; // The leading indices, which all of the block's bins have.
  Hosts sizes;    // Of the other axes.
  Accumulator *real;
  Values neutral;
  Pointers memory; // Bin after bin, each with all its copies.
  Value *bins;     // An i32, as is the next. Both are 0 if contributions go to the real bins.
  Value *copies;
} PrivateBins;

typedef VECTOR(PrivateBins) AllPrivateBins;

Values find_histograms(Arena *arena, const Op *op) {
  Values used = op_free_values(arena, op);
  Values handles = NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    const Op *open = value_defined_by(used.at[i], OP_OPEN);
    Values neutral = open ? op_group(open, LABEL_INIT) : NO_VALUES;
    if (neutral.count > 0 && !values_contain_array(neutral)) {
      VECTOR_PUSH(arena, &handles, used.at[i]);
    }
  }
  return handles;
}

static Hosts bin_sizes(HostCode *host, const Value *handle, size_t segment_axes) {
  Array destination = accumulator_of(host->lowering, handle)->destinations[0];
  return hosts_drop(host_array_of(destination).sizes, segment_axes);
}

// The block fills new shared memory with `count` of a value, in whole vectors. Narrow bins need
// those: each is swapped along with the rest of its word.
static Pointer filled_shared(Kernel *k, Host count, Value *value) {
  Scalar scalar = value->type.scalar;
  Pointer memory = dynamic_shared(k, scalar, vector_bytes(k->host, count, scalar));
  size_t width = VECTOR_BYTES / scalar_bytes(scalar);
  FOR (k, i, thread_id(k), divide_up(k, i32(k, count), width), k->threads) {
    store_vector(k, memory, mul(k, i, width), values_repeat(k->arena, value, width));
  }
  return memory;
}

// The accumulator whose destinations are this lane's copy.
static Accumulator *own_copy(Kernel *k, const PrivateBins *bins) {
  Accumulator *own = ARENA_NEW(k->arena, Accumulator);
  *own = *bins->real;
  own->is_in_block = true;
  own->destinations = ARENA_ARRAY(k->arena, Array, bins->memory.count);
  Value *copy = bit_and(k, thread_id(k), sub(k, bins->copies, 1));
  Value *step = widen(k, bins->copies);
  size_t axes = bins->segment.count;
  for (size_t i = 0; i < bins->memory.count; i++) {
    Values sizes = bins->real->destinations[i].sizes;
    Pointer first = advance(k, bins->memory.at[i], copy);
    Array array = array_packed(k->builder, first, values_drop(sizes, axes), step);
    // It keeps the segment's axes, which move nothing.
    array.sizes = sizes;
    array.strides =
        values_concat(k->arena, values_repeat(k->arena, i64(k, 0), axes), array.strides);
    array.is_packed = axes == 0;
    own->destinations[i] = array;
  }
  return own;
}

static Value *differs_in_bits(Kernel *k, Values first, Values second) {
  Value *differs = boolean(k, false);
  for (size_t i = 0; i < first.count; i++) {
    Scalar scalar = first.at[i]->type.scalar;
    Scalar bits = scalar_is(scalar, CLASS_FLOAT) ? scalar_unsigned(scalar_bytes(scalar)) : scalar;
    differs =
        either(k, differs, ne(k, bitcast(k, first.at[i], bits), bitcast(k, second.at[i], bits)));
  }
  return differs;
}

static void merge_copies(Kernel *k, const PrivateBins *bins) {
  FOR (k, bin, thread_id(k), bins->bins, k->threads) {
    Values indices =
        values_concat(k->arena, bins->segment, indices_at(k, bins->sizes, i64(k, bin)));
    // Each thread starts at another copy of its bin, so that they read different banks.
    Value *first = add(k, mul(k, bin, bins->copies), bit_and(k, bin, sub(k, bins->copies, 1)));
    Values total = bins->neutral;
    REPEAT (k, copy, bins->copies, VAR(total)) {
      Values part = load_tuple(k, bins->memory, bit_xor(k, first, copy));
      total = apply_operator(k, op_operator(bins->real->open), indices, total, part);
    }
    IF (k, differs_in_bits(k, total, bins->neutral)) {
      contribute_at(k, bins->real, indices, total);
    }
  }
}

static void merge_all(Kernel *k, void *state) {
  const AllPrivateBins *all = state;
  sync_block(k);
  for (size_t i = 0; i < all->count; i++) {
    merge_copies(k, &all->at[i]);
  }
}

static void merge_at_end(Kernel *k, PrivateBins bins) {
  Epilogue *epilogue = &k->lowering->epilogue;
  if (!epilogue->emit) {
    *epilogue = (Epilogue){merge_all, ARENA_NEW(k->arena, AllPrivateBins)};
  }
  AllPrivateBins *all = epilogue->state;
  VECTOR_PUSH(k->arena, all, bins);
}

// The bins have their segment, their sizes and their real accumulator.
static Accumulator *begin_copies(Kernel *k, Value *handle, PrivateBins bins, Host copies) {
  HostCode *host = k->host;
  Host count = product(host, bins.sizes);
  Host slots = mul(host, count, copies);
  bins.neutral = imported_all(k, lowered_all(host, op_group(handle->op, LABEL_INIT)));
  bins.bins = i32(k, min(host, count, slots));
  bins.copies = i32(k, copies);
  for (size_t i = 0; i < bins.neutral.count; i++) {
    VECTOR_PUSH(k->arena, &bins.memory, filled_shared(k, slots, bins.neutral.at[i]));
  }
  Accumulator *own = own_copy(k, &bins);
  if (accumulator_needs_locks(handle->op)) {
    own->locks = filled_shared(k, mul(host, min(host, copies, 1), LOCK_COUNT), u32(k, 0));
    own->lock_count = LOCK_COUNT;
  }
  merge_at_end(k, bins);
  return own;
}

Accumulator *begin_private_bins(Kernel *k, Value *handle, Host copies, Values segment) {
  PrivateBins bins = {segment, bin_sizes(k->host, handle, segment.count),
                      .real = accumulator_of(k->lowering, handle)};
  return begin_copies(k, handle, bins, copies);
}

Accumulator *begin_private_slab(Kernel *k, Value *handle, Value *first, Host length) {
  const Accumulator *whole = accumulator_of(k->lowering, handle);
  size_t count = op_inputs(handle->op).count;
  Accumulator *slab = ARENA_NEW(k->arena, Accumulator);
  *slab = *whole;
  slab->first_bin = first;
  slab->destinations = ARENA_ARRAY(k->arena, Array, count);
  for (size_t i = 0; i < count; i++) {
    Array array = whole->destinations[i];
    array.address = array_element(k->builder, array, VALUES(first)).address;
    array.sizes = values_repeat(k->arena, min(k, sub(k, array.sizes.at[0], first), length), 1);
    slab->destinations[i] = array;
  }
  PrivateBins bins = {.real = slab};
  VECTOR_PUSH(k->arena, &bins.sizes, length);
  return begin_copies(k, handle, bins, i64(k->host, 1));
}

BinFootprint measure_histograms(HostCode *host, Values handles, size_t segment_axes) {
  BinFootprint footprint = {i64(host, 0), i64(host, 0), 0};
  for (size_t i = 0; i < handles.count; i++) {
    Host bins = product(host, bin_sizes(host, handles.at[i], segment_axes));
    Values neutral = op_group(handles.at[i]->op, LABEL_INIT);
    footprint.bins = add(host, footprint.bins, bins);
    footprint.lock_bytes += accumulator_needs_locks(handles.at[i]->op) ? LOCK_BYTES : 0;
    for (size_t j = 0; j < neutral.count; j++) {
      Host bytes = vector_bytes(host, bins, neutral.at[j]->type.scalar);
      footprint.bytes = add(host, footprint.bytes, bytes);
    }
  }
  footprint.bytes = max(host, footprint.bytes, 1);
  return footprint;
}

Host affordable_copies(HostCode *host, const Op *op, BinFootprint footprint) {
  Host cost = max(host, mul(host, footprint.bins, CONTRIBUTIONS_PER_BIN), 1);
  return divide(host, product(host, lowered_all(host, op_inputs(op))), cost);
}

Host room_for_bins(HostCode *host, BinFootprint footprint) {
  return sub(host, shared_limit(host), footprint.lock_bytes);
}

Host round_copies(HostCode *host, Host most) {
  return power_of_two(host, lanes_log2_within(host, most));
}

void privatise_histograms(Kernel *k) {
  HostCode *host = k->host;
  Values handles = find_histograms(k->arena, k->op);
  if (handles.count == 0) {
    return;
  }
  BinFootprint footprint = measure_histograms(host, handles, 0);
  Host taken = add(host, k->shared_bytes, MAX_STATIC_BYTES);
  Host room = min(host, sub(host, room_for_bins(host, footprint), taken), MAX_BYTES_BESIDE);
  Host affordable =
      divide(host, affordable_copies(host, k->op, footprint), max(host, k->blocks, 1));
  Host most = min(host, divide(host, room, footprint.bytes), affordable);
  Host pays = gt(host, most, 0);
  Host copies = choose(host, pays, round_copies(host, most), 0);
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *real = accumulator_of(k->lowering, handles.at[i]);
    real->private = begin_private_bins(k, handles.at[i], copies, NO_VALUES);
    real->prefers_private = imported(k, pays);
    // Any thread may run the operator when the copies are merged.
    if (region_needs_scratch(op_operator(handles.at[i]->op))) {
      k->lowering->workers = mul(host, k->blocks, k->threads);
    }
  }
  sync_block(k);
}
