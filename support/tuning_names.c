// These lists only grow. A value that is dropped stays in them, and one that is renamed, or whose
// meaning changes, is added under a new name.
#include "support/tuning_names.h"

#include "support/vector.h"

#include <stdbool.h>
#include <string.h>

static const char *const COMPILE_TIME_NAMES[] = {
    "block_size", "contract", "items_per_thread", "scan", "totals_block_size", "versions"};

// A # stands for a number. The two in a nest's name are its line and column, and which nests have
// thresholds is up to the compiler, so any place will do.
static const char *const LAUNCH_TIME_NAMES[] = {
    "columns.chunk_rows",   "extract.chunks",
    "flatten.blocks",       "flatten.inner_length",
    "flatten.nest_length",  "flatten.shared_length",
    "flatten.step_length",  "flatten.thread_length",
    "for_#_#.team_from",    "heap_bytes",
    "histogram.blocks",     "histogram.sort_from",
    "layout.stage_rows",    "layout.thread_segments",
    "map.blocks",           "map_#_#.alone_from",
    "map_#_#.rows_from",    "map_#_#.strips_from",
    "map_#_#.team_from",    "map_#_#.thread_from",
    "map_#_#.tile_from",    "reduce.blocks",
    "reduce_#_#.rows_from", "reduce_#_#.thread_from",
    "reduce_#_#.tile_from", "scan.blocks",
    "select.blocks",        "sort.radix_from",
    "team.blocks_from",     "team.warp_width",
    "tile.blocks_from",     "tile.shape",
    "tile.splits",          "while_#_#.team_from",
};

static bool matches(const char *name, const char *pattern) {
  for (; *pattern; pattern++) {
    size_t length = *pattern == '#' ? strspn(name, "0123456789") : *name == *pattern;
    if (length == 0) {
      return false;
    }
    name += length;
  }
  return *name == '\0';
}

static bool matches_any(const char *name, const char *const *patterns, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (matches(name, patterns[i])) {
      return true;
    }
  }
  return false;
}

TuningNameKind tuning_name_kind(const char *name) {
  if (matches_any(name, COMPILE_TIME_NAMES, COUNT_OF(COMPILE_TIME_NAMES))) {
    return TUNING_NAME_COMPILE_TIME;
  }
  bool is_known = matches_any(name, LAUNCH_TIME_NAMES, COUNT_OF(LAUNCH_TIME_NAMES));
  return is_known ? TUNING_NAME_LAUNCH_TIME : TUNING_NAME_UNKNOWN;
}
