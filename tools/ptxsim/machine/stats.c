// Keeps the totals, for the process and for each kernel name, and writes them as JSON at exit.
#include "machine/stats.h"

#include "machine/memory.h"
#include "timing/timing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char *name;
  uint64_t blocks, threads, peak_device_bytes;
  Counters counters;
  Estimate sum;     // Only its time and bytes,
  Estimate longest; // and the rest is told of its longest launch.
} KernelStats;

static Counters totals;
static VECTOR(KernelStats) kernels;
static Estimate estimated, latest_launch;
static bool has_estimated_registers;

static void accumulate(Counters *sum, const Counters *more) {
#define X(name) sum->name += more->name;
  COUNTERS(X)
#undef X
}

static void add_estimate(Estimate *sum, const Estimate *more) {
  sum->nanoseconds += more->nanoseconds;
  sum->dram_bytes += more->dram_bytes;
  sum->l2_bytes += more->l2_bytes;
}

static KernelStats *stats_of(const char *name) {
  for (uint32_t i = kernels.count; i-- > 0;) {
    if (strcmp(kernels.at[i].name, name) == 0) {
      return &kernels.at[i];
    }
  }
  size_t size = strlen(name) + 1;
  APPEND(kernels, (KernelStats){.name = memcpy(allocate_zeroed(size, 1), name, size)});
  return &kernels.at[kernels.count - 1];
}

// For a launch that is not yet in the totals. Those of start-up stay off the timeline.
static double queue_launch(double duration) {
  return totals.launches < settings.start_up_launches ? duration : timeline_add_work(duration);
}

void stats_add_launch(const char *kernel, uint64_t blocks, uint64_t threads, Counters counters,
                      Estimate estimate) {
  counters.launches = 1;
  if (!settings.stats_path && !settings.timing) {
    accumulate(&totals, &counters);
    return;
  }
  KernelStats *stats = stats_of(kernel);
  if (settings.timing) {
    estimate.nanoseconds = queue_launch(estimate.nanoseconds);
    latest_launch = estimate;
    add_estimate(&stats->sum, &estimate);
    add_estimate(&estimated, &estimate);
    stats->longest = estimate.nanoseconds > stats->longest.nanoseconds ? estimate : stats->longest;
    has_estimated_registers |= !estimate.allocation.is_exact;
  }
  stats->blocks = larger(stats->blocks, blocks);
  stats->threads = larger(stats->threads, threads);
  stats->peak_device_bytes = larger(stats->peak_device_bytes, device_bytes_in_use());
  accumulate(&stats->counters, &counters);
  accumulate(&totals, &counters);
}

uint64_t stats_span(void) {
  return totals.span_instructions;
}

uint64_t stats_instructions(void) {
  return totals.warp_instructions;
}

Estimate stats_latest_launch(void) {
  return latest_launch;
}

static uint64_t covering_sector_bytes(uint64_t address, uint64_t size) {
  return round_up(address % SECTOR_BYTES + size, SECTOR_BYTES);
}

void stats_add_transfer(uint64_t destination, uint64_t source, uint64_t size) {
  Counters counters = {.launches = 1,
                       .read_bytes = source != 0 ? covering_sector_bytes(source, size) : 0,
                       .write_bytes = covering_sector_bytes(destination, size)};
  if (settings.timing) {
    Estimate estimate = time_transfer(destination, source, size);
    queue_launch(estimate.nanoseconds);
    add_estimate(&estimated, &estimate);
  }
  accumulate(&totals, &counters);
}

void stats_add_host_sync(void) {
  totals.host_syncs++;
  timeline_add_host_wait();
}

static void print_counters(FILE *file, const Counters *counters, uint64_t peak, const char *gap) {
#define X(name) fprintf(file, "\"" #name "\": %" PRIu64 ",%s", counters->name, gap);
  COUNTERS(X)
#undef X
  fprintf(file, "\"peak_device_bytes\": %" PRIu64, peak);
}

static void print_estimate(FILE *file, const Estimate *sum, bool is_exact, const char *gap) {
  fprintf(file, ",%s\"dram_bytes\": %" PRIu64, gap, sum->dram_bytes);
  fprintf(file, ",%s\"l2_bytes\": %" PRIu64, gap, sum->l2_bytes);
  fprintf(file, ",%s\"estimated_ns\": %lld", gap, llround(sum->nanoseconds));
  fprintf(file, ",%s\"registers_from\": \"%s\"", gap, is_exact ? "ptxas" : "estimate");
}

const char *limit_name(Limit limit) {
#define X(limit, name) name,
  static const char *const names[] = {LIMITS(X)};
#undef X
  return names[limit];
}

static void print_causes(FILE *file, const Estimate *launch) {
  fprintf(file, ", \"registers\": %" PRIu32, launch->allocation.registers);
  fprintf(file, ", \"resident_warps\": %" PRIu64, launch->resident_warps);
  fprintf(file, ", \"bytes_in_flight\": %" PRIu64, launch->bytes_in_flight);
  fprintf(file, ", \"limit\": \"%s\"", limit_name(launch->limit));
}

static void print_stats(FILE *file) {
  fputs("{\n  ", file);
  print_counters(file, &totals, device_bytes_at_peak(), "\n  ");
  if (settings.timing) {
    estimated.nanoseconds = timeline_length();
    print_estimate(file, &estimated, !has_estimated_registers, "\n  ");
  }
  fputs(",\n  \"kernels\": [", file);
  for (uint32_t i = 0; i < kernels.count; i++) {
    const KernelStats *stats = &kernels.at[i];
    // A PTX name has no character that JSON would need escaped.
    fprintf(file, "%s\n    {\"name\": \"%s\", \"blocks\": %" PRIu64 ", \"threads\": %" PRIu64 ", ",
            i > 0 ? "," : "", stats->name, stats->blocks, stats->threads);
    print_counters(file, &stats->counters, stats->peak_device_bytes, " ");
    if (settings.timing) {
      print_estimate(file, &stats->sum, stats->longest.allocation.is_exact, " ");
      print_causes(file, &stats->longest);
    }
    fputs("}", file);
  }
  fputs("\n  ]\n}\n", file);
}

__attribute__((destructor)) static void write_stats(void) {
  write_file(settings.stats_path, print_stats);
}
