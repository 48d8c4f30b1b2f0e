// heddle bench. Its output is YAML.
#include "support/text.h"
#include "tools/heddle/timing.h"
#include "tools/heddle/values/values.h"

static size_t total_bytes(const heddle_value *values, size_t count) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) {
    bytes += element_count(&values[i]) * element_bytes(&values[i]);
  }
  return bytes;
}

// What is on the device, which must be released whatever happens.
typedef struct {
  Job *job;
  const EntryCall *call;
  heddle_value *arguments;
  heddle_value *results;
  heddle_value copied[2];
  size_t bytes;
  Microseconds calls;
  Microseconds copies;
  Text kernels;
} BenchRun;

static heddle_status call_once(void *data) {
  BenchRun *run = data;
  const heddle_entry *entry = run->call->entry;
  release_values(run->results, entry->result_count);
  return heddle_call(run->job->program, entry->name, run->arguments, entry->parameter_count,
                     run->results, entry->result_count);
}

static heddle_status copy_once(void *data) {
  BenchRun *run = data;
  return heddle_value_copy(run->job->context, &run->copied[0], &run->copied[1]);
}

static void time_kernels(BenchRun *run) {
  Job *job = run->job;
  heddle_timing timing;
  job_require(job, heddle_timing_start(job->context, true));
  job_require(job, call_once(run));
  job_require(job, heddle_timing_stop(job->context, &timing));
  for (size_t i = 0; i < timing.kernel_count; i++) {
    const heddle_kernel_time *kernel = &timing.kernels[i];
    text_format(&run->kernels, "  %s: %.1f us\n", kernel->name, 1e3 * kernel->milliseconds);
  }
}

static void run_trial(void *data) {
  BenchRun *run = data;
  Job *job = run->job;
  const heddle_entry *entry = run->call->entry;
  if (!heddle_device_name(job->context)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "timing needs a GPU or the simulator");
  }
  for (size_t i = 0; i < entry->parameter_count; i++) {
    upload_value(job, &run->call->arguments[i], &run->arguments[i]);
  }
  for (size_t i = 0; i < entry->result_count; i++) {
    run->results[i].flags = entry->results[i].rank > 0 ? HEDDLE_ON_DEVICE : 0;
  }
  run->calls = time_repeatedly(job, call_once, run);
  time_kernels(run);
  release_values(run->arguments, entry->parameter_count);
  release_values(run->results, entry->result_count);

  // A copy both reads and writes each of its bytes.
  int64_t half = (int64_t)run->bytes / 2;
  heddle_value zeros = {.scalar = HEDDLE_U8,
                        .rank = 1,
                        .sizes = &half,
                        .data = arena_allocate(&job->arena, (size_t)half, 1)};
  upload_value(job, &zeros, &run->copied[0]);
  run->copied[1].flags = HEDDLE_ON_DEVICE;
  run->copies = time_repeatedly(job, copy_once, run);
}

void command_bench(Job *job) {
  EntryCall call = call_entry(job);
  const heddle_entry *entry = call.entry;
  size_t bytes = total_bytes(call.arguments, entry->parameter_count) +
                 total_bytes(call.results, entry->result_count);
  BenchRun run = {.job = job,
                  .call = &call,
                  .arguments = ARENA_ARRAY(&job->arena, heddle_value, entry->parameter_count),
                  .results = ARENA_ARRAY(&job->arena, heddle_value, entry->result_count),
                  .bytes = bytes,
                  .kernels.arena = &job->arena};
  Status status = trap_run(&job->trap, run_trial, &run);
  release_values(run.arguments, entry->parameter_count);
  release_values(run.results, entry->result_count);
  release_values(run.copied, COUNT_OF(run.copied));
  if (status != STATUS_OK) {
    trap_raise_again(&job->trap);
  }
  Microseconds calls = run.calls;
  Microseconds copies = run.copies;

  FILE *stream = job_open_output(job, "-");
  bool is_simulated = heddle_device_is_simulated(job->context);
  if (is_simulated) {
    fputs("# These times are not speeds: they show only how long the simulation took.\n", stream);
  }
  fprintf(stream, "device: %s\n", heddle_device_name(job->context));
  fprintf(stream, "entry: %s\n", entry->name);
  fprintf(stream, "bytes: %zu # of the arguments and results\n", bytes);
  fprintf(stream, "median: %.1f us # of %d calls, from %.1f to %.1f\n", calls.median, TIMED_CALLS,
          calls.fastest, calls.slowest);
  fprintf(stream, "copy: %.1f us # the median of a copy that moves as many bytes\n", copies.median);
  if (!is_simulated) {
    fprintf(stream, "throughput: %.1f GB/s\n", (double)bytes / calls.median / 1e3);
  }
  fprintf(stream, "kernels: # in one more call, all launches of each\n%s",
          text_string(&run.kernels));
}
