// The device's memory: regions, found by address.
#ifndef PTXSIM_MEMORY_H
#define PTXSIM_MEMORY_H

#include "base.h"

typedef enum {
  REGION_DEVICE, // From cuMemAlloc.
  REGION_HOST,   // Pinned or managed: its address is the host's own.
  REGION_GLOBAL, // A module's variables.
  REGION_CONSTANT,
  REGION_SHARED, // These three belong to a launch, and are not in the address space.
  REGION_LOCAL,
  REGION_PARAMETERS,
} RegionKind;

// Where a kernel was when it did something.
typedef struct {
  char text[544];
} Place;

typedef struct Region {
  RegionKind kind;
  uint64_t start, size;
  uint64_t reach; // How far a kernel may go: without checks, into the padding, as on a GPU.
  uint8_t *bytes;
  const uint8_t **saved_pages; // See journal.c.
  // These are for PTXSIM_CHECK.
  uint8_t *written;       // A bit for each bit of `bytes`; null if all count as written.
  struct Page **history;  // The accesses of the running launch.
  Place *unwritten_store; // The first store of unwritten data by the latest launch to make one.
  uint64_t unwritten_launch;
} Region;

// Returns null if the device is full.
Region *region_allocate(RegionKind kind, uint64_t size);
void region_free(Region *region);
void region_free_all(void);

// The region that can be reached at this address, or null.
Region *region_find(uint64_t address);
// The region that starts closest to this address, for a message; or null.
const Region *region_nearest(uint64_t address);

void region_mark_written(Region *region, uint64_t offset, uint64_t size);
const char *region_name(const Region *region);

uint64_t device_bytes_in_use(void);
uint64_t device_bytes_at_peak(void);

#endif
