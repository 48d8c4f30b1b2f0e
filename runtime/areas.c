// Counters and look-back descriptors. Kernels leave counters at 0, and descriptors carry an epoch,
// so both are cleared only when they grow, when the epochs run out, and after a failure.
#include "runtime/internal.h"

enum {
  FIRST_AREA_BYTES = 4096,
  AREA_ALIGNMENT = 256,
};

// A launch that is being prepared may already point into the allocation, so the call keeps it.
void area_discard(Runtime *runtime, Area *area) {
  if (area->allocation) {
    pool_attach(runtime, area->allocation);
  }
  *area = (Area){0};
}

static uint64_t larger(uint64_t first, uint64_t second) {
  return first > second ? first : second;
}

uint64_t area_reserve(Runtime *runtime, Area *area, uint64_t bytes) {
  if (area->allocation && bytes <= area->allocation->capacity) {
    return area->allocation->buffer.address;
  }
  uint64_t roomy = area->allocation ? 2 * area->allocation->capacity : FIRST_AREA_BYTES;
  Allocation *allocation = pool_allocate(runtime, larger(bytes, roomy));
  if (!allocation || !transfer_zeros(runtime, allocation->buffer.address, allocation->capacity)) {
    return 0;
  }
  if (area->allocation) {
    pool_attach(runtime, area->allocation);
  }
  pool_detach(allocation);
  area->allocation = allocation;
  return allocation->buffer.address;
}

// Gives the next launch `count` words of the area. If it asks again, it gets other words.
static uint64_t lend(Runtime *runtime, Area *area, int64_t count, uint64_t word_bytes) {
  uint64_t start = (area->lent_bytes + AREA_ALIGNMENT - 1) / AREA_ALIGNMENT * AREA_ALIGNMENT;
  uint64_t end = 0;
  if (__builtin_mul_overflow(count > 0 ? (uint64_t)count : 0, word_bytes, &end) ||
      __builtin_add_overflow(start, end, &end)) {
    end = UINT64_MAX;
  }
  uint64_t address = area_reserve(runtime, area, end);
  if (address == 0) {
    return 0;
  }
  area->lent_bytes = end;
  return address + start;
}

void areas_end_launch(Runtime *runtime) {
  runtime->counters.lent_bytes = 0;
  runtime->descriptors.lent_bytes = 0;
}

void areas_discard(Runtime *runtime) {
  area_discard(runtime, &runtime->records.area);
  area_discard(runtime, &runtime->counters);
  area_discard(runtime, &runtime->descriptors);
  area_discard(runtime, &runtime->heap_header);
}

uint64_t heddle_rt_counters(heddle_rt_call *call, int64_t count) {
  return lend(call->runtime, &call->runtime->counters, count, sizeof(uint32_t));
}

uint64_t heddle_rt_descriptors(heddle_rt_call *call, int64_t count, uint32_t *epoch) {
  Runtime *runtime = call->runtime;
  bool is_new_launch = runtime->descriptors.lent_bytes == 0;
  if (is_new_launch && runtime->epoch == LAST_EPOCH) {
    area_discard(runtime, &runtime->descriptors);
    runtime->epoch = 0;
  }
  if (is_new_launch) {
    runtime->epoch++;
  }
  *epoch = runtime->epoch;
  return lend(runtime, &runtime->descriptors, count, sizeof(uint64_t));
}
