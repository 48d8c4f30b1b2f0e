// Counted buffers of device memory, from a pool.
//
// All work is in one stream, so an allocation can be reused as soon as the host releases it, with
// no wait. A request takes the smallest idle allocation that it fills at least half of. If there is
// none, the new allocation replaces an idle one that is nearly large enough, and gets room to spare
// if the miss was narrow. So arrays of steady sizes get exact allocations and then never reach the
// driver again, while a growing array reaches it a logarithmic number of times and leaves no trail
// of outgrown allocations.
#include "runtime/internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
  WORD_BYTES = 4,
  GRAIN_BYTES = 256,
  // Giving an allocation back means waiting for the device, which a smaller one is not worth.
  MIN_REPLACED_BYTES = 64 * 1024,
};

// Far above any device's memory, and low enough that no arithmetic here overflows.
#define MAX_REQUEST_BYTES (UINT64_C(1) << 60)

static void push(Allocation **list, Allocation *allocation) {
  allocation->next = *list;
  allocation->link = list;
  if (allocation->next) {
    allocation->next->link = &allocation->next;
  }
  *list = allocation;
}

void pool_detach(Allocation *allocation) {
  *allocation->link = allocation->next;
  if (allocation->next) {
    allocation->next->link = allocation->link;
  }
}

void pool_attach(Runtime *runtime, Allocation *allocation) {
  push(&runtime->pool.live, allocation);
}

static bool has_allocator(const Runtime *runtime) {
  return runtime->pool.allocator.allocate != NULL;
}

// The driver does not promise to wait for work that still uses the memory.
static bool free_memory(Runtime *runtime, uint64_t address, uint64_t bytes) {
  if (has_allocator(runtime)) {
    heddle_allocator allocator = runtime->pool.allocator;
    allocator.deallocate(allocator.user, (void *)(uintptr_t)address, bytes, runtime->stream);
    return true;
  }
  bool has_waited = runtime_wait(runtime);
  return DRIVER_CALL(runtime, cuMemFree, address) && has_waited;
}

static DriverResult obtain_memory(Runtime *runtime, DeviceAddress *address, uint64_t bytes) {
  if (!has_allocator(runtime)) {
    return runtime->driver.call_cuMemAlloc(address, bytes);
  }
  heddle_allocator allocator = runtime->pool.allocator;
  *address = (uintptr_t)allocator.allocate(allocator.user, bytes, runtime->stream);
  return *address ? DRIVER_SUCCESS : DRIVER_OUT_OF_MEMORY;
}

static bool give_back(Runtime *runtime, Allocation *allocation) {
  bool is_freed = free_memory(runtime, allocation->buffer.address, allocation->capacity);
  pool_detach(allocation);
  free(allocation);
  return is_freed;
}

bool pool_trim(Runtime *runtime) {
  bool succeeded = true;
  for (Allocation *allocation = runtime->pool.idle, *next; allocation; allocation = next) {
    next = allocation->next;
    succeeded &= give_back(runtime, allocation);
  }
  return succeeded;
}

uint64_t pool_idle_bytes(const Runtime *runtime) {
  uint64_t bytes = 0;
  for (const Allocation *allocation = runtime->pool.idle; allocation;
       allocation = allocation->next) {
    bytes += allocation->capacity;
  }
  return bytes;
}

static inline void recycle(Runtime *runtime, Allocation *allocation) {
  if (runtime->is_checked || has_allocator(runtime)) {
    give_back(runtime, allocation);
  } else {
    pool_detach(allocation);
    push(&runtime->pool.idle, allocation);
  }
}

void pool_release_live(Runtime *runtime) {
  for (Allocation *allocation = runtime->pool.live, *next; allocation; allocation = next) {
    next = allocation->next;
    recycle(runtime, allocation);
  }
}

void pool_lend(Runtime *runtime, Allocation *allocation) {
  pool_detach(allocation);
  runtime->pool.holders++;
}

// The list is only ever taken whole, so pushing needs no more than a compare-and-swap.
void pool_let_go(Runtime *runtime, Allocation *allocation) {
  Pool *pool = &runtime->pool;
  if (allocation) {
    Allocation *first = pool->returned;
    do {
      allocation->next = first;
    } while (!atomic_compare_exchange_weak(&pool->returned, &first, allocation));
  }
  if (--pool->holders == 0) {
    runtime_destroy(runtime);
  }
}

void pool_collect(Runtime *runtime) {
  Allocation *returned = atomic_exchange(&runtime->pool.returned, NULL);
  for (Allocation *allocation = returned, *next; allocation; allocation = next) {
    next = allocation->next;
    runtime->has_queued_work = true; // The caller's own work may be using it.
    pool_attach(runtime, allocation);
    recycle(runtime, allocation);
  }
}

static uint64_t round_up(uint64_t bytes, uint64_t grain) {
  return bytes == 0 ? grain : (bytes + grain - 1) / grain * grain;
}

// The idle allocation whose capacity is nearest to `best`, of those from `least` to `most`.
static Allocation *find_idle(const Pool *pool, uint64_t least, uint64_t most, uint64_t best) {
  Allocation *found = NULL;
  uint64_t found_distance = UINT64_MAX;
  for (Allocation *allocation = pool->idle; allocation && found_distance > 0;
       allocation = allocation->next) {
    uint64_t capacity = allocation->capacity;
    uint64_t distance = capacity > best ? capacity - best : best - capacity;
    if (capacity >= least && capacity <= most && distance < found_distance) {
      found = allocation;
      found_distance = distance;
    }
  }
  return found;
}

__attribute__((cold, noinline)) static Allocation *run_out(Runtime *runtime, uint64_t bytes) {
  uint64_t held = 0;
  for (const Allocation *allocation = runtime->pool.live; allocation;
       allocation = allocation->next) {
    held += allocation->capacity;
  }
  runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
               OUT_OF_DEVICE_MEMORY ": asked for %" PRIu64 " bytes, with %" PRIu64
                                    " already in use by this call",
               bytes, held);
  return NULL;
}

bool pool_forget_shortage(Runtime *runtime) {
  RuntimeFailure *failure = &runtime->failure;
  bool is_shortage =
      failure->status == STATUS_ENVIRONMENT &&
      strncmp(failure->message, OUT_OF_DEVICE_MEMORY, strlen(OUT_OF_DEVICE_MEMORY)) == 0;
  if (is_shortage) {
    failure->status = STATUS_OK;
  }
  return is_shortage;
}

// A new live allocation of the `wanted` capacity or, if memory is short, of the `needed` one.
static Allocation *new_allocation(Runtime *runtime, uint64_t bytes, uint64_t needed,
                                  uint64_t wanted) {
  DeviceAddress address = 0;
  uint64_t capacity = wanted;
  DriverResult result = obtain_memory(runtime, &address, capacity);
  if (result == DRIVER_OUT_OF_MEMORY && pool_trim(runtime)) {
    capacity = needed;
    result = obtain_memory(runtime, &address, capacity);
  }
  if (result == DRIVER_OUT_OF_MEMORY) {
    return run_out(runtime, bytes);
  }
  if (!runtime_check(runtime, result, "cuMemAlloc", "")) {
    return NULL;
  }
  if (address % GRAIN_BYTES != 0) {
    runtime_fail(runtime, STATUS_REJECTED, NOWHERE,
                 "the allocator gave the address %#llx, which is not a multiple of %d", address,
                 GRAIN_BYTES);
    free_memory(runtime, address, capacity);
    return NULL;
  }
  Allocation *allocation = malloc(sizeof *allocation);
  if (!allocation) {
    runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
    free_memory(runtime, address, capacity);
    return NULL;
  }
  *allocation = (Allocation){.buffer.address = address, .capacity = capacity, .references = 1};
  pool_attach(runtime, allocation);
  return allocation;
}

// An atomic on a narrow element reads its whole word, so the padding must count as written.
__attribute__((cold, noinline)) static Allocation *allocate_exactly(Runtime *runtime,
                                                                    uint64_t bytes) {
  uint64_t capacity = round_up(bytes, WORD_BYTES);
  Allocation *allocation = new_allocation(runtime, bytes, capacity, capacity);
  return allocation && transfer_zeros(runtime, allocation->buffer.address + bytes, capacity - bytes)
             ? allocation
             : NULL;
}

__attribute__((cold, noinline)) static Allocation *grow_pool(Runtime *runtime, uint64_t bytes) {
  uint64_t needed = round_up(bytes, GRAIN_BYTES);
  Allocation *outgrown = find_idle(&runtime->pool, needed / 2, needed, needed);
  bool is_growing = outgrown && outgrown->capacity >= needed - needed / 4;
  if (outgrown && outgrown->capacity >= MIN_REPLACED_BYTES && !give_back(runtime, outgrown)) {
    return NULL;
  }
  uint64_t wanted = is_growing ? round_up(needed + needed / 4, GRAIN_BYTES) : needed;
  return new_allocation(runtime, bytes, needed, wanted);
}

inline Allocation *pool_allocate(Runtime *runtime, uint64_t bytes) {
  if (bytes > MAX_REQUEST_BYTES) {
    return run_out(runtime, bytes);
  }
  if (runtime->is_checked) {
    return allocate_exactly(runtime, bytes);
  }
  uint64_t needed = round_up(bytes, GRAIN_BYTES);
  // In a repeated call, the allocation released last nearly always fits.
  Allocation *reused = runtime->pool.idle;
  if (!reused || reused->capacity != needed) {
    reused = find_idle(&runtime->pool, needed, 2 * needed, needed);
  }
  if (!reused) {
    return grow_pool(runtime, bytes);
  }
  pool_detach(reused);
  pool_attach(runtime, reused);
  reused->references = 1;
  return reused;
}

static double estimate_bytes(uint64_t element_bytes, uint32_t rank, const int64_t *sizes) {
  double estimate = (double)element_bytes;
  for (uint32_t axis = 0; axis < rank; axis++) {
    estimate *= (double)sizes[axis];
  }
  return estimate;
}

// An array with a size of 0 is empty, however large its other sizes are.
static bool count_bytes(Runtime *runtime, uint64_t element_bytes, uint32_t rank,
                        const int64_t *sizes, uint64_t *bytes) {
  bool overflows = false;
  bool is_empty = false;
  *bytes = element_bytes;
  for (uint32_t axis = 0; axis < rank; axis++) {
    if (sizes[axis] < 0) {
      return runtime_fail(runtime, STATUS_FAILED, NOWHERE,
                          "an array cannot have the negative size %" PRId64, sizes[axis]);
    }
    is_empty |= sizes[axis] == 0;
    overflows |= __builtin_mul_overflow(*bytes, (uint64_t)sizes[axis], bytes);
  }
  return is_empty || !overflows ||
         runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                      OUT_OF_DEVICE_MEMORY ": asked for about %.0e bytes",
                      estimate_bytes(element_bytes, rank, sizes));
}

heddle_rt_buffer *heddle_rt_allocate(heddle_rt_call *call, uint64_t element_bytes, uint32_t rank,
                                     const int64_t *sizes) {
  Destination *aim = call->aim;
  call->aim = NULL;
  uint64_t bytes = 0;
  if (!count_bytes(call->runtime, element_bytes, rank, sizes, &bytes)) {
    return NULL;
  }
  if (aim && aim->bytes == bytes && aim->allocation.references == 0) {
    aim->allocation.references = 1;
    return &aim->allocation.buffer;
  }
  return (heddle_rt_buffer *)pool_allocate(call->runtime, bytes);
}

static bool is_within(uint64_t address, uint64_t bytes, const Allocation *allocation,
                      uint64_t capacity) {
  return bytes <= capacity && address - allocation->buffer.address <= capacity - bytes;
}

static bool list_holds(const Allocation *list, uint64_t address, uint64_t bytes) {
  while (list && !is_within(address, bytes, list, list->capacity)) {
    list = list->next;
  }
  return list != NULL;
}

bool pool_holds(const heddle_rt_call *call, uint64_t address, uint64_t bytes) {
  for (size_t i = 0; i < call->destination_count; i++) {
    if (is_within(address, bytes, &call->destinations[i].allocation, call->destinations[i].bytes)) {
      return true;
    }
  }
  return list_holds(call->runtime->pool.live, address, bytes) ||
         list_holds(call->donations, address, bytes);
}

void heddle_rt_aim(heddle_rt_call *call, uint32_t word) {
  for (size_t i = 0; i < call->destination_count; i++) {
    if (call->destinations[i].word == word) {
      call->aim = &call->destinations[i];
    }
  }
}

void heddle_rt_retain(heddle_rt_call *call, heddle_rt_buffer *buffer) {
  (void)call;
  if (buffer) {
    ((Allocation *)buffer)->references++;
  }
}

void heddle_rt_release(heddle_rt_call *call, heddle_rt_buffer *buffer) {
  Allocation *allocation = (Allocation *)buffer;
  if (allocation && --allocation->references == 0 && !allocation->is_foreign) {
    recycle(call->runtime, allocation);
  }
}

int32_t heddle_rt_is_unique(heddle_rt_call *call, heddle_rt_buffer *buffer) {
  (void)call;
  return buffer && ((Allocation *)buffer)->references == 1;
}
