#include "kernels/settings.h"

const char *versions_name(Versions versions) {
  static const char *const names[] = {"all", "thread", "warp", "block", "tiled", "flat"};
  return names[versions];
}

static const char *describe_count(Arena *arena, uint32_t count) {
  return count == 0 ? "auto" : arena_format(arena, "%u", count);
}

const char *settings_describe(Arena *arena, const Settings *settings) {
  return arena_format(arena,
                      "scan=%s versions=%s deterministic=%s block_size=%s items_per_thread=%s "
                      "contract=%s totals_block_size=%s",
                      settings->scan == SCAN_TWO_PASS ? "two-pass" : "single-pass",
                      versions_name(settings->versions), settings->deterministic ? "on" : "off",
                      describe_count(arena, settings->block_size),
                      describe_count(arena, settings->items_per_thread),
                      settings->never_contracts ? "off" : "on",
                      describe_count(arena, settings->totals_block_size));
}
