// Gives a block its memory, and starts it. A launch reuses a few blocks for its whole grid.
#include "check/check.h"

#include <string.h>

// Fresh shared and local memory and registers hold this, so that no kernel is right by luck.
enum {
  JUNK = 0xA5
};

Dimensions coordinates(uint64_t serial, Dimensions extent) {
  if (serial < extent.x) {
    return (Dimensions){(uint32_t)serial, 0, 0};
  }
  uint64_t row = serial / extent.x;
  return (Dimensions){(uint32_t)(serial % extent.x), (uint32_t)(row % extent.y),
                      (uint32_t)(row / extent.y)};
}

// Hands out consecutive parts of one allocation. With no allocation yet, it only measures.
typedef struct {
  char *base;
  size_t used;
} Carver;

static void *carve(Carver *carver, size_t size) {
  void *part = carver->base ? carver->base + carver->used : NULL;
  carver->used += round_up(size, 64);
  return part;
}

static void carve_warp(Carver *carver, const Kernel *kernel, Warp *warp) {
  size_t local_bytes = (size_t)kernel->local_bytes * WARP_SIZE;
  warp->registers = carve(carver, kernel->slot_count * sizeof(Register));
  warp->exchange = carve(carver, sizeof(Exchange));
  warp->local = (Region){REGION_LOCAL, .size = kernel->local_bytes, .reach = kernel->local_bytes};
  warp->local.bytes = carve(carver, local_bytes);
  if (settings.check) {
    warp->local.written = carve(carver, local_bytes);
    warp->taints = carve(carver, kernel->slot_count * sizeof(Register));
    warp->tainted = carve(carver, kernel->slot_count * sizeof(Lanes));
    warp->order = carve(carver, sizeof(WarpOrder));
  }
}

static void carve_block(Carver *carver, const Launch *launch, Block *block) {
  block->shared.bytes = carve(carver, block->shared.size);
  if (settings.check) {
    block->shared.written = carve(carver, block->shared.size);
  }
  for (unsigned i = 0; i < launch->warp_count; i++) {
    carve_warp(carver, launch->kernel, &block->warps[i]);
  }
}

Block *block_create(Launch *launch) {
  Block *block = arena_allocate(&launch->storage, sizeof *block);
  block->warps = arena_allocate(&launch->storage, launch->warp_count * sizeof(Warp));
  block->shared.kind = REGION_SHARED;
  block->shared.start = RESERVED_SHARED_BYTES;
  block->shared.size = (uint64_t)launch->kernel->dynamic_shared_start +
                       launch->request.dynamic_shared_bytes - RESERVED_SHARED_BYTES;
  block->shared.reach = block->shared.size;
  Carver measure = {0};
  carve_block(&measure, launch, block);
  char *storage = arena_allocate(&launch->storage, measure.used + _Alignof(Register));
  carve_block(&(Carver){storage, -(uintptr_t)storage % _Alignof(Register)}, launch, block);
  for (unsigned i = 0; i < launch->warp_count; i++) {
    Warp *warp = &block->warps[i];
    warp->launch = launch;
    warp->block = block;
    warp->index = i;
    warp->present = (Lanes)low_bits(launch->block_threads - i * WARP_SIZE);
  }
  return block;
}

static void start_checking(Warp *warp) {
  const Kernel *kernel = warp->launch->kernel;
  memset(warp->local.written, 0, warp->local.size * WARP_SIZE);
  memset(warp->tainted, 0, kernel->slot_count * sizeof(Lanes));
  memset(warp->tainted + 1, 0xFF, kernel->undefined_slots * sizeof(Lanes));
  memset(warp->taints + 1, 0xFF, kernel->undefined_slots * sizeof(Register));
  memset(warp->order, 0, sizeof *warp->order);
  memset(warp->last_access, 0, sizeof warp->last_access);
}

static void start_warp(Warp *warp) {
  warp->live = warp->present;
  warp->paths[0] = (Path){0, warp->present, PATH_READY};
  warp->path_count = 1;
  warp->issued = 0;
  warp->recent.count = 0;
  warp->has_polled = false;
  warp->has_spinners = false;
  warp->stale_loops = 0;
  memset(warp->registers + 1, JUNK, warp->launch->kernel->undefined_slots * sizeof(Register));
  memset(warp->local.bytes, JUNK, warp->local.size * WARP_SIZE);
  if (settings.check) {
    start_checking(warp);
  }
}

void block_start(Launch *launch, Block *block, uint64_t serial) {
  block->serial = serial;
  block->index = coordinates(serial, launch->request.grid);
  block->live_threads = launch->block_threads;
  block->barrier_time = 0;
  memset(block->barriers, 0, sizeof block->barriers);
  memset(block->shared.bytes, JUNK, block->shared.size);
  if (settings.check) {
    memset(block->shared.written, 0, block->shared.size);
    forget_shared_history(block);
  }
  for (unsigned i = 0; i < launch->warp_count; i++) {
    start_warp(&block->warps[i]);
  }
}
