// The choices that a user fixes when compiling, which passes and kernels both follow.
#ifndef HEDDLE_KERNELS_SETTINGS_H
#define HEDDLE_KERNELS_SETTINGS_H

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  SCAN_SINGLE_PASS,
  SCAN_TWO_PASS
} ScanAlgorithm;

// Which code version a nest runs wherever it can.
typedef enum {
  VERSIONS_ALL,
  VERSIONS_THREAD,
  VERSIONS_WARP,
  VERSIONS_BLOCK,
  VERSIONS_TILED, // The flat version, with tiles at any size.
  VERSIONS_FLAT
} Versions;

const char *versions_name(Versions versions);

// A number that is 0 is left to the compiler.
typedef struct {
  ScanAlgorithm scan;
  Versions versions;
  bool deterministic;
  bool never_contracts; // Written contract=off.
  uint32_t block_size;
  uint32_t totals_block_size; // Of the middle kernel of a two-pass scan.
  uint32_t items_per_thread;
} Settings;

// Names every field, since the disk cache tells settings apart by this text.
const char *settings_describe(Arena *arena, const Settings *settings);

#endif
