// The device heap, where a launch's threads keep the arrays that they make.
//
// A launch gets a heap of the size that it is likely to need. If that is more than half of what the
// device has free, the heap is cut into arenas, each large enough for one element, and threads take
// turns at them. Where the host knows that the heap is large enough, that is all. Otherwise it
// waits for the launch and, if a thread was refused memory, undoes the launch's contributions and
// repeats it with a larger heap, or with fewer and larger arenas. It gives up only when a single
// arena of the size that one element has asked for cannot be had.
#include "runtime/internal.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum {
  // What a launch gets for arrays that it may not make, or whose sizes only its threads know.
  ALLOWANCE_PER_THREAD = 1024,
  MIN_ALLOWANCE = 64 << 10,
  MAX_ALLOWANCE = 32 << 20,
  GROWTH = 4,
  // A heap of which less than this share is used is not asked for again.
  WASTEFUL_SHARE = 16,
  // A caller's allocator may hold memory that the driver counts as taken, so it is asked for this
  // share of the device however little seems to be free.
  ALLOCATOR_SHARE = 16,
};

// More than any device has. Sums and products stop here, and so never overflow.
#define ENDLESS (UINT64_C(1) << 60)

static uint64_t smaller(uint64_t first, uint64_t second) {
  return first < second ? first : second;
}

static uint64_t larger(uint64_t first, uint64_t second) {
  return first > second ? first : second;
}

static uint64_t times(uint64_t first, uint64_t second) {
  uint64_t product = 0;
  return __builtin_mul_overflow(first, second, &product) ? ENDLESS : smaller(product, ENDLESS);
}

static uint64_t align_down(uint64_t bytes) {
  return bytes / HEDDLE_RT_HEAP_ALIGNMENT * HEDDLE_RT_HEAP_ALIGNMENT;
}

// What a heap may take while that is enough for one element.
static uint64_t find_budget(Runtime *runtime) {
  size_t available = 0;
  size_t total = 0;
  DRIVER_CALL(runtime, cuMemGetInfo, &available, &total);
  uint64_t budget = (available + pool_idle_bytes(runtime)) / 2;
  return runtime->pool.allocator.allocate ? larger(budget, total / ALLOCATOR_SHARE) : budget;
}

// Takes an allocation of `bytes` or, while memory is short, of half as many, but never fewer than
// `least`.
static bool take_allocation(Runtime *runtime, LaunchHeap *heap, uint64_t bytes, uint64_t least) {
  for (;; bytes /= 2) {
    heap->bytes = larger(align_down(bytes), least);
    heap->allocation = pool_allocate(runtime, heap->bytes);
    if (heap->allocation || heap->bytes == least || !pool_forget_shortage(runtime)) {
      return heap->allocation != NULL;
    }
  }
}

// The arenas' locks follow the arenas. A lone one uses the header's word.
static bool cut_into_arenas(Runtime *runtime, LaunchHeap *heap, uint64_t element_bytes) {
  heddle_rt_heap_header *header = &heap->header;
  uint64_t count = heap->bytes / (element_bytes + HEDDLE_RT_HEAP_ALIGNMENT);
  header->arenas = larger(smaller(count, heap->threads), 1);
  if (header->arenas == 1) {
    return true;
  }
  header->arena_bytes = align_down(heap->bytes / header->arenas - sizeof(uint64_t));
  header->counters = header->memory + header->arenas * header->arena_bytes;
  return transfer_zeros(runtime, heap->address + header->counters,
                        header->arenas * sizeof(uint64_t));
}

// Lays the allocation out for all threads at once if it has `total_bytes`, and otherwise for turns.
static bool publish(Runtime *runtime, LaunchHeap *heap, uint64_t total_bytes,
                    uint64_t element_bytes) {
  bool is_shared = heap->bytes >= total_bytes;
  heap->header = (heddle_rt_heap_header){
      .memory = heap->allocation->buffer.address - heap->address,
      .arena_bytes = heap->bytes,
      .counters = offsetof(heddle_rt_heap_header, counter),
      .counter = is_shared,
  };
  return (is_shared || cut_into_arenas(runtime, heap, element_bytes)) &&
         transfer_upload(runtime, heap->address, &heap->header, sizeof heap->header);
}

// A size that the kernel has had before is asked for as it is, so a repeated call finds its
// allocation in the pool and does not reach the driver.
static bool provide_first(heddle_rt_call *call, LaunchHeap *heap, uint64_t usual_bytes) {
  Runtime *runtime = call->runtime;
  uint64_t allowance =
      smaller(larger(times(heap->threads, ALLOWANCE_PER_THREAD), MIN_ALLOWANCE), MAX_ALLOWANCE);
  uint64_t total = larger(times(heap->threads, heap->likely_bytes) + allowance, usual_bytes);
  total = smaller(total, times(heap->threads, heap->most_bytes));
  uint64_t element = smaller(heap->likely_bytes + ALLOWANCE_PER_THREAD, heap->most_bytes);
  uint64_t bytes = smaller(total, heap->limit);
  if (bytes > larger(usual_bytes, MAX_ALLOWANCE)) {
    uint64_t budget = find_budget(runtime);
    bytes = smaller(bytes, budget);
    // No more than that is taken on an estimate. A thread will say what it needs.
    if (element > budget) {
      bytes = total = smaller(allowance, align_down(bytes));
    }
  }
  return take_allocation(runtime, heap, bytes, HEDDLE_RT_HEAP_ALIGNMENT) &&
         publish(runtime, heap, total, element);
}

uint64_t heddle_rt_heap(heddle_rt_call *call, int64_t threads, int64_t likely_bytes,
                        int64_t fixed_bytes, int64_t varying_bytes) {
  LaunchHeap *heap = &call->heap;
  *heap = (LaunchHeap){
      .address = area_reserve(call->runtime, &call->runtime->heap_header, sizeof heap->header),
      .threads = larger((uint64_t)threads, 1),
      .likely_bytes = (uint64_t)likely_bytes,
      .most_bytes = varying_bytes > 0 ? ENDLESS : (uint64_t)fixed_bytes,
      .varying_bytes = smaller((uint64_t)varying_bytes, ENDLESS),
  };
  heap->limit = times(heap->threads, (uint64_t)fixed_bytes) + heap->varying_bytes;
  return heap->address;
}

int32_t heddle_rt_preserve(heddle_rt_call *call, uint64_t address, int64_t bytes) {
  LaunchHeap *heap = &call->heap;
  Preserved *preserved = malloc(sizeof *preserved);
  if (!preserved) {
    heap_end_launch(call);
    return status_of(
        runtime_fail(call->runtime, STATUS_ENVIRONMENT, NOWHERE, "out of host memory"));
  }
  *preserved = (Preserved){heap->preserved, address, (uint64_t)bytes, NULL};
  heap->preserved = preserved;
  return status_of(true);
}

static bool is_surely_enough(const LaunchHeap *heap) {
  return heap->header.arenas > 0 ? heap->header.arena_bytes >= heap->most_bytes
                                 : heap->bytes >= times(heap->threads, heap->most_bytes);
}

bool heap_prepare(heddle_rt_call *call, const KernelSlot *kernel) {
  Runtime *runtime = call->runtime;
  LaunchHeap *heap = &call->heap;
  if (!provide_first(call, heap, kernel->usual_heap_bytes)) {
    return false;
  }
  for (Preserved *kept = heap->preserved; kept && !is_surely_enough(heap); kept = kept->next) {
    kept->copy = pool_allocate(runtime, kept->bytes);
    if (!kept->copy ||
        !transfer_copy(runtime, kept->copy->buffer.address, kept->address, kept->bytes)) {
      return false;
    }
  }
  return true;
}

// `seen` is the header as the launch left it. `place` is where a thread was refused.
static bool provide_more(heddle_rt_call *call, const heddle_rt_heap_header *seen, Location place) {
  Runtime *runtime = call->runtime;
  LaunchHeap *heap = &call->heap;
  uint64_t needed = seen->wanted;
  if (needed > heap->limit) {
    return runtime_fail(runtime, STATUS_FAILED, place,
                        "out of device heap: a thread asked for %" PRIu64
                        " bytes, and the heap has %" PRIu64 " in all; raise the tuning value "
                        "heap_bytes",
                        needed, heap->varying_bytes);
  }
  uint64_t element = smaller(times(larger(needed, heap->likely_bytes), 2), heap->most_bytes);
  uint64_t total = ENDLESS;
  uint64_t bytes = times(heap->threads, element + HEDDLE_RT_HEAP_ALIGNMENT);
  if (seen->arenas == 0) {
    // The counter has the refused requests too, some of them several times.
    uint64_t demand = smaller(times(seen->counter, 2), times(heap->threads, element));
    total = larger(larger(align_down(demand), element), times(heap->bytes, GROWTH));
    bytes = total = smaller(total, times(heap->threads, heap->most_bytes));
  }
  heddle_rt_release(call, &heap->allocation->buffer);
  heap->allocation = NULL;
  bytes = smaller(smaller(bytes, larger(find_budget(runtime), element)), heap->limit);
  if (take_allocation(runtime, heap, bytes, needed)) {
    return publish(runtime, heap, total, element);
  }
  return pool_forget_shortage(runtime) &&
         runtime_fail(runtime, STATUS_ENVIRONMENT, place,
                      OUT_OF_DEVICE_MEMORY ": the arrays of a single element need %" PRIu64
                                           " bytes or more",
                      needed);
}

static bool restore(heddle_rt_call *call) {
  Runtime *runtime = call->runtime;
  for (const Preserved *kept = call->heap.preserved; kept; kept = kept->next) {
    if (!transfer_copy(runtime, kept->address, kept->copy->buffer.address, kept->bytes)) {
      return false;
    }
  }
  return true;
}

bool heap_calls_for_repeat(heddle_rt_call *call, KernelSlot *kernel) {
  Runtime *runtime = call->runtime;
  LaunchHeap *heap = &call->heap;
  kernel->usual_heap_bytes = heap->bytes;
  heddle_rt_heap_header seen;
  if (is_surely_enough(heap) || !DRIVER_QUEUE(runtime, cuMemcpyDtoHAsync, runtime->pinned->mailbox,
                                              heap->address, sizeof seen)) {
    return false;
  }
  // The tables do not count a refusal among the ways in which a kernel can fail.
  call->may_have_failed = true;
  uint64_t record = call->record;
  bool has_succeeded = failure_wait(call);
  memcpy(&seen, runtime->pinned->mailbox, sizeof seen);
  if (has_succeeded) {
    if (seen.arenas == 0 && seen.counter < heap->bytes / WASTEFUL_SHARE) {
      kernel->usual_heap_bytes = 0;
    }
    return false;
  }
  kernel->usual_heap_bytes = 0;
  // Only the first failure is recorded. If that is not a refusal, it is the program's own.
  if (seen.wanted == 0 || strcmp(runtime->failure.message, HEDDLE_RT_HEAP_REFUSAL) != 0) {
    return false;
  }
  runtime->failure.status = STATUS_OK;
  return transfer_zeros(runtime, record, sizeof(heddle_rt_failure)) &&
         provide_more(call, &seen, runtime->failure.location) && restore(call);
}

void heap_end_launch(heddle_rt_call *call) {
  LaunchHeap *heap = &call->heap;
  heddle_rt_release(call, (heddle_rt_buffer *)heap->allocation);
  for (Preserved *kept = heap->preserved, *next; kept; kept = next) {
    next = kept->next;
    heddle_rt_release(call, (heddle_rt_buffer *)kept->copy);
    free(kept);
  }
  *heap = (LaunchHeap){0};
}
