// heddle bench. Its output is YAML.
#include "support/text.h"
#include "tools/heddle/made_up.h"
#include "tools/heddle/timing.h"

#include <inttypes.h>

typedef struct {
  Job *job;
  int64_t size;
  heddle_value ends[2]; // They are on the device, and must be released whatever happens.
  Microseconds times;
} CopyTimer;

static heddle_status copy_once(void *data) {
  CopyTimer *timer = data;
  return heddle_value_copy(timer->job->context, &timer->ends[0], &timer->ends[1]);
}

static void time_copies(void *data) {
  CopyTimer *timer = data;
  Job *job = timer->job;
  heddle_value zeros = {.scalar = HEDDLE_U8,
                        .rank = 1,
                        .sizes = &timer->size,
                        .data = arena_allocate(&job->arena, (size_t)timer->size, 1)};
  upload_value(job, &zeros, &timer->ends[0]);
  timer->ends[1].flags = HEDDLE_ON_DEVICE;
  job_require(job, copy_once(timer));
  timer->times = time_repeatedly(job, copy_once, timer);
}

static Microseconds time_moving(Job *job, size_t bytes) {
  // A copy both reads and writes each of its bytes.
  CopyTimer timer = {.job = job, .size = (int64_t)bytes / 2};
  Status status = trap_run(&job->trap, time_copies, &timer);
  release_values(timer.ends, COUNT_OF(timer.ends));
  if (status != STATUS_OK) {
    trap_raise_again(&job->trap);
  }
  return timer.times;
}

static void describe_limits(Text *text, const heddle_kernel_time *kernel,
                            const heddle_kernel_estimate *estimate) {
  text_format(text, "  - kernel: %s\n", kernel->name);
  text_format(text, "    launches: %" PRIu64 "\n", kernel->launches);
  text_format(text, "    limit: %s # %s\n", estimate->limit, estimate->meaning);
  text_format(text, "    registers: %" PRIu32 "\n", estimate->registers);
  text_format(text, "    registers_from: %s\n",
              estimate->registers_are_exact ? "ptxas" : "estimate");
  text_format(text, "    resident_warps: %" PRIu32 "\n", estimate->resident_warps);
  text_format(text, "    bytes_in_flight: %" PRIu64 "\n", estimate->bytes_in_flight);
  text_format(text, "    dram_bytes: %" PRIu64 "\n", estimate->dram_bytes);
  text_format(text, "    l2_bytes: %" PRIu64 "\n", estimate->l2_bytes);
}

static const char *describe_kernels(Job *job, const EntryTimes *times) {
  Text text = {.arena = &job->arena};
  const heddle_timing *call = &times->one_call;
  text_format(&text, "kernels: # %sall launches of each\n",
              times->is_estimated ? "" : "in one more call, ");
  for (size_t i = 0; i < call->kernel_count; i++) {
    double milliseconds =
        times->is_estimated ? times->estimates[i].milliseconds : call->kernels[i].milliseconds;
    text_format(&text, "  %s: %.1f us\n", call->kernels[i].name, 1e3 * milliseconds);
  }
  if (times->is_estimated) {
    text_append(&text, "limits: # warps and bytes in flight are those of one multiprocessor\n");
    for (size_t i = 0; i < call->kernel_count; i++) {
      describe_limits(&text, &call->kernels[i], &times->estimates[i]);
    }
  }
  return text_string(&text);
}

void command_bench(Job *job) {
  ask_for_estimates();
  EntryCall call = prepare_call(job);
  if (!heddle_device_name(job->context)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "timing needs a GPU or the simulator");
  }
  EntryTimes times = time_entry(job, call.entry, make_up_elements(job, call, stderr));
  const char *kernels = describe_kernels(job, &times);
  Microseconds calls = times.calls;
  Microseconds copies = time_moving(job, times.bytes);

  FILE *stream = job_open_output(job, "-");
  bool is_simulated = heddle_device_is_simulated(job->context);
  if (is_simulated) {
    fprintf(stream, "# These times are not speeds: they %s.\n",
            times.is_estimated ? "are the simulator's estimates for an H100"
                               : "show only how long the simulation took");
  }
  fprintf(stream, "device: %s\n", heddle_device_name(job->context));
  fprintf(stream, "entry: %s\n", call.entry->name);
  fprintf(stream, "bytes: %zu # of the arguments and results\n", times.bytes);
  fprintf(stream, "median: %.1f us # ", calls.median);
  if (times.is_estimated) {
    fputs("estimated for a repeated call, which finds in the L2 cache what fits there\n", stream);
  } else {
    fprintf(stream, "of %d calls, from %.1f to %.1f\n", TIMED_CALLS, calls.fastest, calls.slowest);
  }
  fprintf(stream, "copy: %.1f us # %s a copy that moves as many bytes\n", copies.median,
          times.is_estimated ? "estimated for" : "the median of");
  if (!is_simulated) {
    fprintf(stream, "throughput: %.1f GB/s\n", (double)times.bytes / calls.median / 1e3);
  }
  fputs(kernels, stream);
}
